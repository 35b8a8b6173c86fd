"""Keeps a cluster under mixed load, and watches each process's memory, threads and descriptors."""

import argparse
import asyncio
import random
import time
from collections import defaultdict

import psutil

from tools.comparisons.arguments import positive
from tools.comparisons.report import Report
from tools.reliability_runs import tiny_model
from tools.reliability_runs.certificate import Certificate
from tools.reliability_runs.server import Servers
from tools.reliability_runs.soak.trend import trend
from tools.reliability_runs.soak.visitors import Visitors

_READINGS = 120
# Past this, visits are put off, so that a pause of the machine is not taken for a change of load.
_MOST_OPEN = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", type=positive, default=1800, help="the first third warms up")
    parser.add_argument("--rate", type=positive, default=30, help="requests a second")
    parser.add_argument("--seed", type=int, default=1, help="decides the requests")
    parser.add_argument("--tls", action="store_true", help="for clients, and among the servers")


async def _send_visitors(visitors: Visitors, arguments: argparse.Namespace) -> None:
    dice, seats = random.Random(arguments.seed), asyncio.Semaphore(_MOST_OPEN)
    end = time.monotonic() + arguments.seconds
    async with asyncio.TaskGroup() as visits:
        while time.monotonic() < end:
            # In bursts, so that requests share steps.
            count = dice.randint(1, _MOST_OPEN)
            for _ in range(count):
                await seats.acquire()
                visits.create_task(visitors.visit()).add_done_callback(lambda _: seats.release())
            await asyncio.sleep(count / arguments.rate)


def _read(process: psutil.Process) -> dict[str, float]:
    memory = process.memory_info().rss / 1e6
    return {"memory_mb": memory, "threads": process.num_threads(), "descriptors": process.num_fds()}


async def run(arguments: argparse.Namespace, servers: Servers) -> Report:
    certificate = Certificate(servers.scratch) if arguments.tls else None
    mutual = certificate.cluster_flags if certificate else []
    flags = [*tiny_model.worker_arguments(servers.scratch), *mutual]
    flags += tiny_model.small_tiers(servers.scratch / "disk")
    groups = [servers.start(f"tp{tp}", [*flags, f"--tp={tp}"]) for tp in (1, 2)]
    router = await servers.start_router(
        "router", [group.address for group in groups], mutual, certificate
    )
    processes = {"router": router.processes()[0]}
    for group in groups:
        processes |= {f"{group.name}_rank{i}": each for i, each in enumerate(group.processes())}

    visitors = Visitors(router, arguments.seed)
    load = asyncio.create_task(_send_visitors(visitors, arguments))
    start = time.monotonic()
    seconds: list[float] = []
    series: dict[tuple[str, str], list[float]] = defaultdict(list)
    for reading in range(1, _READINGS + 1):
        await asyncio.sleep(start + arguments.seconds * reading / _READINGS - time.monotonic())
        seconds.append(time.monotonic() - start)
        if ended := [server for server in (router, *groups) if not server.is_running()]:
            raise ChildProcessError(f"{ended[0].name} exited: {ended[0].log.read_text()[-1000:]}")
        for name, process in processes.items():
            for quantity, value in _read(process).items():
                series[name, quantity].append(value)
    await load
    await visitors.client.channel.close()

    settings = {
        "cluster": "a router, and groups with --tp 1 and 2, with host and disk tiers",
        "model": tiny_model.DESCRIPTION,
        "load": f"{arguments.rate} requests a second for {arguments.seconds} s",
        "tls": "on every link" if arguments.tls else "off",
    }
    report = Report("soak", settings)
    report.samples["requests"] = [visitors.visits]
    report.failures += [f"{n} times, {what}" for what, n in visitors.surprises.most_common(20)]
    warm = _READINGS // 3
    for (name, quantity), values in series.items():
        found = trend(quantity, seconds[warm:], values[warm:])
        report.samples[f"{name}_{quantity}_warm"] = [found.first]
        report.samples[f"{name}_{quantity}_end"] = [found.last]
        report.samples[f"{name}_{quantity}_per_hour"] = [found.per_hour]
        report.results.append({"process": name, "quantity": quantity, "readings": values})
        if not found.is_flat:
            report.failures.append(
                f"{name}'s {quantity} grew from {found.first:g} to {found.last:g}"
            )
    return report
