"""One engine, started for one workload, and timed on it by the client that all engines share."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from tools.comparisons.engines.engine import FIRST_ALONE, ONE_BY_ONE, Engine, Settings
from tools.comparisons.engines.workloads import Call, Tokens, Workload, Workloads

# Every prompt of a turn starts with a token of the turn's own, so that no engine can have any of
# it cached. These are ordinary tokens in any vocabulary.
_WARM_UP_TOKEN = 1000


@dataclass
class Turn:
    seconds: float = 0
    answers: list[tuple[Call, Tokens]] = field(default_factory=list)

    def rate(self, workload: str) -> float:
        """Tokens a second: of the prompt for `prefill`, and otherwise of the outputs."""
        counted = (c.prompt if workload == "prefill" else output for c, output in self.answers)
        return sum(map(len, counted)) / self.seconds


class Runner:
    """Close it to end the engine."""

    def __init__(self, engine: Engine, bits: int, workload: Workload, settings: Settings) -> None:
        self.engine = engine
        self.workload = workload
        self.options = engine.options(bits, workload, settings)
        self.pacing = settings.get("pacing")
        self.server = engine.start(bits, self.options)

    def close(self) -> None:
        self.server.close()

    def warm_up(self, workloads: Workloads, limit: float | None = None) -> bool:
        """False if it ran past `limit`."""
        small = workloads.get(self.workload.name, 1 / 16)
        return self._run(replace(small, programs=small.programs[:2]), -1, limit) is not None

    def run(self, number: int, limit: float | None = None) -> Turn | None:
        """None if it ran past `limit` seconds. The engine may then still be at work."""
        self.engine.forget(self.server, self.options)
        return self._run(self.workload, number, limit)

    def _run(self, workload: Workload, number: int, limit: float | None) -> Turn | None:
        turn = Turn()
        # Even a program's forks take turns: llama.cpp keeps the KV of only one of a call's samples.
        in_flight = threading.Semaphore(1 if self.pacing == ONE_BY_ONE else workload.sequences)

        def generate(call: Call) -> list[Tokens]:
            call = replace(call, prompt=[_WARM_UP_TOKEN + 1 + number, *call.prompt])
            with in_flight:
                left = None if limit is None else max(start + limit - time.perf_counter(), 1e-3)
                outputs = self.engine.generate(self.server, call, left)
            lengths = [len(output) for output in outputs]
            if call.schema is None and lengths != [call.new_tokens] * call.samples:
                raise OSError(f"{self.engine.name} gave {lengths} tokens, not {call.new_tokens}")
            turn.answers += [(call, output) for output in outputs]
            return outputs

        programs = workload.programs
        alone = {ONE_BY_ONE: len(programs), FIRST_ALONE: 1}.get(self.pacing or "", 0)
        start = time.perf_counter()
        try:
            for program in programs[:alone]:
                program(generate)
            with ThreadPoolExecutor(len(programs)) as pool:
                list(pool.map(lambda program: program(generate), programs[alone:]))
        except TimeoutError:
            return None
        turn.seconds = time.perf_counter() - start
        return turn
