"""Finds a peer's best settings for a workload, by changing one knob at a time."""

import contextlib
import hashlib
import json
import sys
from collections.abc import Callable
from typing import Any

from tools.comparisons.engines.engine import Engine, Knob, Settings
from tools.comparisons.engines.installs import PEERS, fingerprint
from tools.comparisons.engines.runner import Runner
from tools.comparisons.engines.workloads import Workloads
from tools.comparisons.report import hardware

_SCALE = 0.5
# {"settings": the best, "trials": [{"settings", "seconds"}]}. Seconds are null for a trial that
# was stopped when it could no longer win.
Choice = dict[str, Any]


def search(
    start: Settings, knobs: list[Knob], time: Callable[[Settings, float | None], float | None]
) -> Choice:
    """`time(settings, limit)` gives seconds, or None if they pass the limit."""
    changes = [{knob.name: value} for knob in knobs for value in knob.values[1:]]
    best, least, trials = start, None, []
    for change in [{}, *changes] if changes else []:
        settings = best | change
        seconds = time(settings, least)
        trials.append({"settings": settings, "seconds": seconds})
        if seconds is not None and (least is None or seconds < least):
            best, least = settings, seconds
    return {"settings": best, "trials": trials}


class Trials:
    """Keeps its choices on disk, for this processor, model, thread count and peer."""

    def __init__(self, workloads: Workloads, again: bool) -> None:
        self._workloads = workloads
        self._again = again
        self._fresh: set[str] = set()

    def choose(self, engine: Engine, bits: int, workload: str) -> Choice:
        knobs = engine.knobs(bits)
        if not knobs:
            return {"settings": {}, "trials": []}
        tried = [knob for knob in knobs if workload in knob.workloads]
        start = {knob.name: knob.values[0] for knob in [*knobs, *tried]}
        for knob in knobs:
            if knob not in tried and knob.elsewhere and len(knob.values) > 1:
                start[knob.name] = self.choose(engine, bits, knob.elsewhere)["settings"][knob.name]

        setup = (hardware(), fingerprint(engine.setup.model), engine.setup.threads)
        key = repr((setup, engine.version(), start, [(k.name, k.values) for k in tried]))
        name = f"{engine.name}-{bits}-{workload}-{hashlib.sha256(key.encode()).hexdigest()[:12]}"
        file = PEERS / "trials" / f"{name}.json"
        if not file.exists() or (self._again and name not in self._fresh):
            choice = search(start, tried, lambda *trial: self._time(engine, bits, workload, *trial))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(choice))
            self._fresh.add(name)
        return dict(json.loads(file.read_text()))

    def _time(
        self, engine: Engine, bits: int, workload: str, settings: Settings, limit: float | None
    ) -> float | None:
        short = self._workloads.get(workload, _SCALE)
        with contextlib.closing(Runner(engine, bits, short, settings)) as runner:
            warm = runner.warm_up(self._workloads, limit and 3 * limit)
            turns: list[float] = []
            while warm and len(turns) < short.turns and (turn := runner.run(len(turns), limit)):
                turns.append(turn.seconds)
        seconds = min(turns, default=None)
        outcome = "slower" if seconds is None else f"{seconds:.2f} s"
        print(
            f"trial: {engine.name}, {bits} bits, {workload}, {settings}: {outcome}", file=sys.stderr
        )
        return seconds
