"""Rewrites a page's results, and the plot beside it, from `tools/compare engines --json`."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

from tools.comparisons.engines.figures import PANDO, Result, best_peer, find
from tools.comparisons.engines.plot import plot

_BEGIN, _END = "<!-- results -->\n", "<!-- end of results -->\n"
_RATIOS = [f"{measure}_over_best" for measure in ("decode", "prefill", "serving", "programs")]


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _ratio(report: dict[str, Any], name: str) -> str:
    if name not in report["figures"]:
        return ""
    low, high = report["spread"][name]["min"], report["spread"][name]["max"]
    return f"{report['figures'][name]:.2f}" + (f" ({low:.2f} to {high:.2f})" if low < high else "")


def _rate(result: Result | None) -> str:
    if result is None or not result.tokens_per_s:
        return "stopped" if result and result.options else ""
    rates = result.tokens_per_s
    spread = f"{min(rates):,.0f} to {max(rates):,.0f}" if len(rates) > 1 else "once"
    return f"{statistics.median(rates):,.0f} ({spread})"


def _losses(results: list[Result]) -> str:
    losses = []
    for ours in (r for r in results if r.engine == PANDO and r.tokens_per_s):
        if peer := best_peer(results, ours.bits, ours.workload):
            pairs = zip(peer.tokens_per_s, ours.tokens_per_s, strict=False)
            lead = statistics.median(theirs / rate for theirs, rate in pairs)
            if lead > 1:
                losses.append(
                    f"- {peer.engine} is {lead:.2f} times as fast on `{ours.workload}` at "
                    f"{ours.bits} bits."
                )
    return "\n".join(["Where a peer wins:\n", *losses]) if losses else "No peer is faster on any."


def _machine_rows(report: dict[str, Any], results: list[Result]) -> list[list[str]]:
    rows = []
    for engine, bits in dict.fromkeys((r.engine, r.bits) for r in results if r.tokens_per_s):
        whose = f"{bits}_{engine}".replace(".", "_")
        names = (f"decode_of_bandwidth_{whose}", f"prefill_of_peak_{whose}")
        shares = [f"{report['figures'][n]:.2f}" if n in report["figures"] else "" for n in names]
        prefill = find(results, engine, bits, "prefill")
        memory = f"{prefill.peak_memory_mb:,.0f}" if prefill and prefill.peak_memory_mb else ""
        own = [r.agreement for r in results if (r.engine, r.bits) == (engine, bits)]
        agreements = [share for share in own if share is not None]
        least = f"{min(agreements):.3f}" if agreements else ""
        rows.append([engine, str(bits), *shares, memory, least])
    return rows


def markdown(report: dict[str, Any], picture: str) -> str:
    results = [Result(**each) for each in report["results"]]
    settings, figures = report["settings"], report["figures"]
    engines = list(dict.fromkeys(result.engine for result in results))
    precisions = sorted({result.bits for result in results}, reverse=True)
    cases = dict.fromkeys((result.workload, result.bits) for result in results)
    ratios = [
        [f"`{name}`", *(_ratio(report, f"{name}_{bits}") for bits in precisions)]
        for name in [*_RATIOS, "memory_over_llama_cpp"]
    ]
    rates = [
        [f"`{workload}`", str(bits), *(_rate(find(results, e, bits, workload)) for e in engines)]
        for workload, bits in cases
    ]
    machine = ["Engine", "Bits", "Decode, of bandwidth", "Prefill, of peak", "Peak MB", "Agreement"]
    limits = (
        f"The machine read {figures['bandwidth_gb_per_s']:.0f} GB/s and did "
        f"{figures['peak_gflop_per_s']:.0f} GFLOP/s."
        if "bandwidth_gb_per_s" in figures
        else "The machine's limits were not measured."
    )
    blocks = [
        f"{settings['model']} on {report['hardware']}.\nThreads: {settings['threads']}. "
        f"Repeats: {settings['repeats']}. Prompts: {settings['prompts']}.",
        _table(["Median and range", *(f"{bits} bits" for bits in precisions)], ratios),
        f"![Each engine's tokens a second on each workload]({picture})",
        _table(["Tokens a second", "Bits", *engines], rates),
        _losses(results),
        limits,
        _table(machine, _machine_rows(report, results)),
        _table(["Peer", "Version"], [[e, settings[e]] for e in engines if e != PANDO]),
        *(f"**This run failed: {failure}.**" for failure in report.get("failures", [])),
    ]
    return "\n\n".join(blocks) + "\n"


def rewrite(report: dict[str, Any], page: Path) -> None:
    before, _, rest = page.read_text().partition(_BEGIN)
    _, end, after = rest.partition(_END)
    if not end:
        raise ValueError(f"{page} lacks the lines {_BEGIN.strip()} and {_END.strip()}")
    picture = page.with_suffix(".svg")
    page.write_text(f"{before}{_BEGIN}\n{markdown(report, picture.name)}\n{_END}{after}")
    picture.write_text(plot([Result(**each) for each in report["results"]]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("page", type=Path)
    arguments = parser.parse_args()
    try:
        rewrite(json.loads(arguments.report.read_text()), arguments.page)
    except KeyError as error:
        raise SystemExit(f"{arguments.report} has no {error}: is it from `engines`?") from None
    except (OSError, ValueError) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
