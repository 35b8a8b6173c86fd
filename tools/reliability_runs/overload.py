"""Offers a cluster ten times what it can serve, and measures what it still delivers."""

import argparse
import asyncio
import contextlib
import random
import statistics
import time
from collections.abc import Coroutine
from dataclasses import dataclass, field

from tools.comparisons.arguments import positive
from tools.comparisons.report import Report
from tools.reliability_runs.client import Attempt, Client, Request
from tools.reliability_runs.health_probes import HealthProbes
from tools.reliability_runs.server import Server, Servers

_FACTOR = 10
# A CPU group has 64 seats. Peak throughput is the better of these numbers of clients.
_CLIENTS = (32, 80)
_QUEUE = 16
_LEAST_RATIO = 0.9
_SLOWEST_HEALTH_MS = 100
_REFUSALS = ("429", "RESOURCE_EXHAUSTED")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="an id or folder"
    )
    parser.add_argument("--random-weights", action="store_true", help="as for a worker")
    parser.add_argument("--threads", type=positive, default=1, help="the group's")
    parser.add_argument("--seconds", type=positive, default=24, help="measured in each phase")
    parser.add_argument("--settle", type=positive, default=12, help="seconds before that")
    parser.add_argument("--repeats", type=positive, default=2, help="of each phase, in turn")
    parser.add_argument("--patience", type=positive, default=30, help="seconds a client waits")
    parser.add_argument(
        "--default-queues",
        action="store_true",
        help=f"leave out --max-queue {_QUEUE} and --max-waiting {_QUEUE}; needs a longer --settle",
    )


@dataclass
class _Phase:
    """A stretch of steady load."""

    began: float
    ended: float
    # How many the group used. If it differs between phases, something else was taking them.
    cores: float

    @property
    def seconds(self) -> float:
        return self.ended - self.began


@dataclass
class _Traffic:
    client: Client
    patience: float
    dice: random.Random = field(default_factory=lambda: random.Random(1))
    attempts: list[Attempt] = field(default_factory=list)
    # For each answer that came whole and in time: its tokens, and when each message arrived.
    useful: list[tuple[int, list[float]]] = field(default_factory=list)
    tasks: set[asyncio.Task[Attempt]] = field(default_factory=set)

    def _request(self) -> Request:
        """Short, distinct, and of many lengths, so that requests do not move in waves."""
        tokens = [self.dice.randrange(10, 250) for _ in range(self.dice.randint(4, 12))]
        sampling = {"max_tokens": self.dice.randint(4, 20), "ignore_eos": True, "seed": 1}
        if self.dice.random() < 0.5:
            return Request("Inference/GenerateStream", {"token_ids": tokens, "sampling": sampling})
        stream = {"stream": True, "stream_options": {"include_usage": True}}
        return Request("/v1/completions", {"prompt": tokens, **sampling, **stream})

    async def _ask(self) -> Attempt:
        arrivals: list[float] = []
        attempt = Attempt(self._request(), on_message=lambda: arrivals.append(time.monotonic()))
        self.attempts.append(attempt)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.patience):
                await self.client.send(attempt)
            if not attempt.error:
                self.useful.append((attempt.answer["all.usage"][1], arrivals))
        return attempt

    def _start(self) -> asyncio.Task[Attempt]:
        task = asyncio.create_task(self._ask())
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    async def keep_open(self, clients: int) -> None:
        """Counts what an earlier phase has left open."""
        while True:
            for _ in range(clients - len(self.tasks)):
                self._start()
            await asyncio.sleep(0.02)

    async def offer(self, per_second: float) -> None:
        """Poisson arrivals, whatever becomes of them."""
        due = time.monotonic()
        while True:
            due += self.dice.expovariate(per_second)
            await asyncio.sleep(due - time.monotonic())
            self._start()

    def rates(self, phase: _Phase) -> tuple[float, float]:
        """Useful tokens and answers a second. An answer counts as far as it arrived meanwhile."""
        tokens = answers = 0.0
        for length, arrivals in self.useful:
            share = sum(phase.began <= at < phase.ended for at in arrivals) / len(arrivals)
            tokens, answers = tokens + share * length, answers + share
        return tokens / phase.seconds, answers / phase.seconds

    def started_in(self, phases: list[_Phase]) -> list[Attempt]:
        return [a for a in self.attempts if any(p.began <= a.started < p.ended for p in phases)]


async def _hold(
    load: Coroutine[None, None, None], group: Server, arguments: argparse.Namespace
) -> _Phase:
    def clocks() -> tuple[float, float]:
        return time.monotonic(), sum(group.processes()[0].cpu_times()[:2])

    loading = asyncio.create_task(load)
    await asyncio.sleep(arguments.settle)
    began, used_before = clocks()
    await asyncio.sleep(arguments.seconds)
    ended, used = clocks()
    loading.cancel()
    return _Phase(began, ended, (used - used_before) / (ended - began))


def _p99(values: list[float]) -> float:
    return sorted(values)[len(values) * 99 // 100]


def _report_health(report: Report, probes: HealthProbes) -> None:
    for name, times in probes.milliseconds.items():
        report.samples[f"health_{name}_p99_ms"] = [_p99(times)]
        report.samples[f"health_{name}_max_ms"] = [max(times)]
        if max(times) > _SLOWEST_HEALTH_MS:
            report.failures.append(f"a health check took {max(times):.0f} ms ({name})")
    if probes.unhealthy or not probes.milliseconds:
        report.failures.append("a health check failed, or none was answered")


def _report_refusals(report: Report, offered: list[Attempt]) -> None:
    refused = [attempt for attempt in offered if attempt.error.startswith(_REFUSALS)]
    failed = [a.error for a in offered if a.error and not a.error.startswith(_REFUSALS)]
    whole = sum("all.usage" in attempt.answer for attempt in offered)
    report.samples["refused_share"] = [len(refused) / len(offered)]
    report.samples["given_up_by_clients"] = [len(offered) - len(refused) - len(failed) - whole]
    if failed:
        report.failures.append(f"{len(failed)} requests failed, such as with {failed[0]}")
    if not refused:
        report.failures.append("nothing was refused, so the queue's bound was not reached")
        return
    waits = [1000 * (attempt.ended - attempt.started) for attempt in refused]
    report.samples["refusal_p50_ms"] = [statistics.median(waits)]
    report.samples["refusal_p99_ms"] = [_p99(waits)]
    if untimed := sum(not attempt.has_retry_time for attempt in refused):
        report.failures.append(f"{untimed} of {len(refused)} refusals gave no time to retry")


async def run(arguments: argparse.Namespace, servers: Servers) -> Report:
    flags = [f"--model={arguments.model}", f"--threads={arguments.threads}", "--device=cpu"]
    flags += ["--random-weights"] * arguments.random_weights
    bounded = not arguments.default_queues
    group = servers.start("group", ["worker", *flags, *[f"--max-queue={_QUEUE}"] * bounded])
    await group.wait_ready(seconds=3600)
    router = await servers.start_router(
        "router", [group.address], [f"--max-waiting={_QUEUE}"] * bounded
    )
    traffic = _Traffic(Client(router), arguments.patience)
    probes = HealthProbes([router, group])

    light = [await _hold(traffic.keep_open(_CLIENTS[0]), group, arguments)]
    full: list[_Phase] = []
    overloaded: list[_Phase] = []
    for _ in range(arguments.repeats):
        for _ in range(5):  # A phase may be shorter than a slow group's first answers.
            phase = await _hold(traffic.keep_open(_CLIENTS[1]), group, arguments)
            # Some of the phase's answers have yet to end, so this is low, and a tenth is added.
            if capacity := max(traffic.rates(each)[1] for each in [*light, *full, phase]):
                break
        else:
            raise TimeoutError("no answer ended in time; raise --seconds, --settle or --patience")
        full.append(phase)
        async with probes.running():
            overloaded.append(
                await _hold(traffic.offer(_FACTOR * 1.1 * capacity), group, arguments)
            )
    await asyncio.gather(*traffic.tasks)
    await traffic.client.channel.close()

    def tokens(phases: list[_Phase]) -> list[float]:
        return [traffic.rates(phase)[0] for phase in phases]

    peak = max(light, full, key=lambda phases: statistics.mean(tokens(phases)))
    capacity = statistics.mean(traffic.rates(phase)[1] for phase in peak)
    offered = traffic.started_in(overloaded)
    settings = {
        "cluster": f"a router and one group, with {' '.join(flags)}",
        "queues": f"--max-queue {_QUEUE} --max-waiting {_QUEUE}" if bounded else "the defaults",
        "requests": "4 to 12 tokens in and 4 to 20 out, streamed, half HTTP and half gRPC",
        "useful": f"answered in full within {arguments.patience} s",
        "phases": f"{arguments.seconds} s each, after {arguments.settle} s to settle",
    }
    report = Report("overload", settings)
    ratio = statistics.mean(tokens(overloaded)) / statistics.mean(tokens(peak))
    report.samples["useful_over_peak"] = [ratio]
    for name, phases in {"peak": peak, "overloaded": overloaded}.items():
        report.samples[f"{name}_tokens_per_s"] = tokens(phases)
        report.samples[f"{name}_group_cores"] = [phase.cores for phase in phases]
    report.samples["capacity_requests_per_s"] = [capacity]
    seconds = sum(phase.seconds for phase in overloaded)
    report.samples["offered_over_capacity"] = [len(offered) / seconds / capacity]
    _report_refusals(report, offered)
    _report_health(report, probes)
    if ratio < _LEAST_RATIO:
        report.failures.append(f"useful throughput fell to {ratio:.0%} of its peak")
    return report
