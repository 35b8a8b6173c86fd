"""Times the engines on one workload, in turns."""

import math
import statistics
import sys
import time
from dataclasses import dataclass, field

from tools.comparisons.engines.figures import PANDO, Result
from tools.comparisons.engines.runner import Runner
from tools.comparisons.engines.workloads import Call, Tokens, Workloads

# Against the best peer, a peer is stopped at so many times its time, and under this share of its
# rate is not repeated.
_STOP_AT = 3
_FAR_BEHIND = 0.75
_SETTLE_SECONDS = 0.25  # For the last engine's threads to stop spinning.


@dataclass
class Entrant:
    runner: Runner
    result: Result
    first_answers: list[tuple[Call, Tokens]] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    others_cpu_seconds: float = 0


def _retire(entrant: Entrant, running: list[Entrant], note: str) -> None:
    entrant.result.note = note
    entrant.runner.close()
    running.remove(entrant)


def _take_turn(entrant: Entrant, running: list[Entrant], number: int) -> None:
    result = entrant.result
    peers = [e.seconds[0] for e in running if e.seconds and e.result.engine != PANDO]
    limit = _STOP_AT * min(peers) if peers and number == 0 and result.engine != PANDO else None
    others = [each.runner.server for each in running if each is not entrant]
    time.sleep(_SETTLE_SECONDS)
    before = sum(server.cpu_seconds() for server in others)
    turn = entrant.runner.run(number, limit)
    if turn is None:
        _retire(entrant, running, f"stopped at {_STOP_AT} times the best peer's time")
        return
    entrant.others_cpu_seconds += sum(server.cpu_seconds() for server in others) - before
    entrant.seconds.append(turn.seconds)
    entrant.first_answers = entrant.first_answers or turn.answers
    result.tokens_per_s.append(turn.rate(result.workload))
    result.others_cpu_share = entrant.others_cpu_seconds / math.fsum(entrant.seconds)
    result.peak_memory_mb = entrant.runner.server.peak_bytes() / 1e6
    rate = f"{result.tokens_per_s[-1]:.1f} tokens/s in {turn.seconds:.1f} s"
    print(f"{result.workload}, {result.bits} bits, {result.engine}: {rate}", file=sys.stderr)


def _retire_stragglers(running: list[Entrant]) -> None:
    peers = [each for each in running if each.result.engine != PANDO]
    rates = [statistics.median(peer.result.tokens_per_s) for peer in peers]
    for peer, rate in zip(peers, rates, strict=True):
        if rate < _FAR_BEHIND * max(rates):
            _retire(peer, running, f"not repeated: under {_FAR_BEHIND} of the best peer's rate")


def race(entrants: list[Entrant], workloads: Workloads, repeats: int) -> None:
    """Fills in each entrant's result. Every other turn is taken in reverse order."""
    running = list(entrants)
    for entrant in running:
        entrant.runner.warm_up(workloads)
    turns = running[0].runner.workload.turns if running else 0
    for number in range(repeats * turns):
        if number == turns:
            _retire_stragglers(running)
        for entrant in running[:: -1 if number % 2 else 1]:
            _take_turn(entrant, running, number)
