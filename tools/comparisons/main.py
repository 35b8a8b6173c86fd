"""Measures Pando and its peers in one run."""

import argparse
import importlib
import signal
import sys

# Modules here. Each has add_arguments(parser), and run(arguments), which gives a Report.
_COMPARISONS = {"engines": "engines.command", "grammar": "grammar", "vision": "vision"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/compare", description=__doc__)
    names = parser.add_subparsers(dest="name", required=True)
    # Only the one that is asked for is imported, since their peers take seconds to import.
    asked = [name for name in sys.argv[1:2] if name in _COMPARISONS]
    for name in asked or _COMPARISONS:
        comparison = importlib.import_module(f"tools.comparisons.{_COMPARISONS[name]}")
        options = names.add_parser(name, help=comparison.__doc__, description=comparison.__doc__)
        options.add_argument("--json", action="store_true", help="print one JSON object")
        options.set_defaults(run=comparison.run)
        comparison.add_arguments(options)
    arguments = parser.parse_args()
    # So that the servers that a comparison has started are ended.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("tools/compare: terminated"))
    try:
        report = arguments.run(arguments)
    except OSError as error:
        raise SystemExit(f"tools/compare: {error}") from None
    print(report.to_json() if arguments.json else report.to_text())
    if report.failures:
        raise SystemExit("\n".join(f"tools/compare: {failure}" for failure in report.failures))


if __name__ == "__main__":
    main()
