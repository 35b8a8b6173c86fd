"""The arithmetic: from each engine's rates to Pando's over the best peer's."""

import statistics
from dataclasses import dataclass, field
from typing import Any

from tools.comparisons.engines.workloads import MEASURES

PANDO = "pando"


@dataclass
class Result:
    """Of one engine, at one precision, on one workload."""

    engine: str
    bits: int
    workload: str
    tokens_per_s: list[float] = field(default_factory=list)  # In each turn.
    note: str = ""  # Why it has fewer turns than the rest.
    options: list[str] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    trials: list[dict[str, Any]] = field(default_factory=list)
    peak_memory_mb: float | None = None
    others_cpu_share: float = 0  # The idle engines' CPU time, over the time of its turns.
    agreement: float | None = None


@dataclass(frozen=True)
class Ceilings:
    """Tokens a second that the machine allows at best."""

    decode: dict[int, float]  # By bits.
    prefill: float


def best_peer(results: list[Result], bits: int, workload: str) -> Result | None:
    """Among those that took every turn, since the machine's speed drifts between turns."""
    peers = [
        each
        for each in results
        if (each.bits, each.workload) == (bits, workload)
        and each.engine != PANDO
        and each.tokens_per_s
    ]
    return max(
        peers, key=lambda p: (len(p.tokens_per_s), statistics.median(p.tokens_per_s)), default=None
    )


def find(results: list[Result], engine: str, bits: int, workload: str) -> Result | None:
    wanted = (engine, bits, workload)
    return next((r for r in results if (r.engine, r.bits, r.workload) == wanted), None)


def _over_best(results: list[Result], bits: int, workload: str) -> list[float]:
    ours, peer = find(results, PANDO, bits, workload), best_peer(results, bits, workload)
    if ours is None or peer is None:
        return []
    return [a / b for a, b in zip(ours.tokens_per_s, peer.tokens_per_s, strict=False)]


def _measure(results: list[Result], bits: int, workloads: tuple[str, ...]) -> list[float]:
    ratios = [_over_best(results, bits, workload) for workload in workloads]
    return [statistics.geometric_mean(turn) for turn in zip(*ratios, strict=False)]


def _memory(results: list[Result], bits: int) -> list[float]:
    """During `prefill`, which fills the KV pool."""
    ours, theirs = (find(results, engine, bits, "prefill") for engine in (PANDO, "llama.cpp"))
    if ours and theirs and ours.peak_memory_mb and theirs.peak_memory_mb:
        return [ours.peak_memory_mb / theirs.peak_memory_mb]
    return []


def figures(results: list[Result], ceilings: Ceilings | None) -> dict[str, list[float]]:
    """Each figure's value in each turn. One with no bits in its name is the worse precision's."""
    precisions = sorted({result.bits for result in results}, reverse=True)
    ratios = {
        f"{name}_over_best": {bits: _measure(results, bits, workloads) for bits in precisions}
        for name, workloads in MEASURES.items()
    }
    ratios["memory_over_llama_cpp"] = {bits: _memory(results, bits) for bits in precisions}
    samples: dict[str, list[float]] = {}
    for name, by_bits in ratios.items():
        if all(by_bits.values()):
            worse = max if name.startswith("memory") else min
            samples[name] = worse(by_bits.values(), key=statistics.median)
        samples |= {f"{name}_{bits}": values for bits, values in by_bits.items()}
    for each in results:
        whose = f"{each.bits}_{each.engine}".replace(".", "_")
        rates = each.tokens_per_s
        samples[f"{each.workload}_tokens_per_s_{whose}".replace("-", "_")] = rates
        if ceilings and each.workload == "decode":
            samples[f"decode_of_bandwidth_{whose}"] = [
                r / ceilings.decode[each.bits] for r in rates
            ]
        if ceilings and each.workload == "prefill":
            samples[f"prefill_of_peak_{whose}"] = [r / ceilings.prefill for r in rates]
    return {name: values for name, values in samples.items() if values}
