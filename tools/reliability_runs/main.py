"""Puts a real cluster under strain, and exits with 1 if it breaks a promise."""

import argparse
import asyncio
import resource
import signal
import tempfile
from pathlib import Path

from tools.comparisons.report import Report
from tools.reliability_runs import overload, streams
from tools.reliability_runs.chaos import command as chaos
from tools.reliability_runs.server import Servers
from tools.reliability_runs.soak import command as soak

# Each has add_arguments(parser), and run(arguments, servers), which gives a Report.
_RUNS = {"chaos": chaos, "overload": overload, "streams": streams, "soak": soak}


async def _run(arguments: argparse.Namespace) -> Report:
    with tempfile.TemporaryDirectory(prefix="pando-reliability-") as scratch:
        servers = Servers(Path(scratch), logs=arguments.logs or Path(scratch))
        running = asyncio.create_task(_RUNS[arguments.name].run(arguments, servers))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
        try:
            report: Report = await running
            return report
        finally:
            servers.kill_all()


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/reliability", description=__doc__)
    names = parser.add_subparsers(dest="name", required=True)
    for name, run in _RUNS.items():
        options = names.add_parser(
            name,
            help=run.__doc__,
            description=run.__doc__,
            formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        )
        options.add_argument("--json", action="store_true", help="print one JSON object")
        options.add_argument("--logs", type=Path, help="a folder that keeps the servers' logs")
        run.add_arguments(options)
    arguments = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        report = asyncio.run(_run(arguments))
    except OSError as error:
        raise SystemExit(f"tools/reliability: {error}") from None
    except asyncio.CancelledError:
        raise SystemExit("tools/reliability: terminated") from None
    print(report.to_json() if arguments.json else report.to_text())
    if report.failures:
        raise SystemExit("\n".join(f"tools/reliability: {failure}" for failure in report.failures))


if __name__ == "__main__":
    main()
