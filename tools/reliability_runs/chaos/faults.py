"""What can be done to a cluster. A fault ends when what it struck serves again."""

import asyncio
import random
import resource
import signal
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from tools.reliability_runs.chaos.cluster import Cluster, Group, Router
from tools.reliability_runs.chaos.load import Load
from tools.reliability_runs.chaos.verdicts import Effect, Strike
from tools.reliability_runs.client import Client
from tools.reliability_runs.server import polls

# The longest that a router leaves between two attempts to reach a group.
_REDIAL_SECONDS = 0.5


class BrokenPromise(Exception):
    pass


@dataclass
class Blow:
    """One fault's means. Of `group` and `router`, it may harm only what its kind strikes."""

    cluster: Cluster
    load: Load
    dice: random.Random
    strike: Strike
    group: Group
    router: Router

    def record(self, victim: Group | Router | None, touched: int) -> None:
        self.strike.victim = victim.server.name if victim else "clients"
        self.strike.began, self.strike.touched = time.monotonic(), touched

    def record_on_group(self, effect: Effect = Effect.NONE) -> None:
        self.record(self.group, self.cluster.open_calls(self.group))
        self.strike.effect = effect

    def record_on_router(self, effect: Effect = Effect.NONE) -> None:
        name = self.router.server.name
        self.record(self.router, sum(sent.router == name for sent in self.load.in_flight.values()))
        self.strike.effect = effect

    async def hold(self, shortest: float, longest: float) -> None:
        await asyncio.sleep(self.dice.uniform(shortest, longest))

    async def wait_missed(self) -> None:
        async for _ in polls(f"{self.router.server.name} to miss {self.group.server.name}"):
            if not await self.router.finds_ready(self.group):
                return

    async def replace_group(self) -> int:
        """Once it has exited. Gives its exit status."""
        status = await self.group.server.wait_exit()
        await self.cluster.restart(self.group.server)
        return status

    async def replace_router(self) -> int:
        status = await self.router.server.wait_exit()
        await self.cluster.restart(self.router.server)
        await self.router.client.channel.close()
        self.router.client = Client(self.router.server)
        return status


async def kill_group(blow: Blow) -> None:
    blow.record_on_group(Effect.GROUP_DIED)
    blow.group.server.process.kill()
    await blow.replace_group()


async def kill_rank(blow: Blow) -> None:
    blow.record_on_group(Effect.GROUP_DIED)
    blow.group.server.processes()[1].kill()
    await blow.replace_group()


async def stop_group(blow: Blow) -> None:
    blow.record_on_group()
    blow.group.server.process.terminate()
    if status := await blow.replace_group():
        raise BrokenPromise(f"it exited with {status} after SIGTERM")


async def freeze_rank(blow: Blow) -> None:
    """For good. The other rank must notice, and end the group."""
    blow.record_on_group(Effect.GROUP_DIED)
    blow.dice.choice(blow.group.server.processes()).suspend()
    await blow.replace_group()


async def freeze_group(blow: Blow) -> None:
    """For a moment, or until a router gives it up. It wakes with its old work, or is killed."""
    blow.record_on_group()
    processes = blow.group.server.processes()
    for process in processes:
        process.suspend()
    ending = blow.dice.choice(("soon", "late", "never"))
    await (blow.hold(0.1, 0.8) if ending == "soon" else blow.wait_missed())
    if ending == "never":
        blow.strike.effect = Effect.GROUP_DIED
        blow.group.server.process.kill()
        await blow.replace_group()
    else:
        for process in processes:
            process.resume()


async def fill_disk(blow: Blow) -> None:
    """No file of the group's can grow, its log among them."""
    blow.record_on_group()
    pid = blow.group.server.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (100, limits[1]))
    await blow.hold(0.5, 1.5)
    is_on = await blow.group.server.metric("pando_worker_disk_cache_on")
    blow.cluster.counts["disk_tiers_turned_off"] += not is_on
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)


async def cut_link(blow: Blow) -> None:
    link = blow.router.links[blow.group]
    blow.record(blow.group, link.open_calls())
    link.cut()
    await blow.hold(0.01, 1.5)
    link.mend()


async def silence_link(blow: Blow) -> None:
    """For a moment, or until the router gives the group up."""
    link = blow.router.links[blow.group]
    blow.record(blow.group, link.open_calls())
    link.silence()
    await (blow.hold(0.1, 0.8) if blow.dice.random() < 0.3 else blow.wait_missed())
    link.mend()


async def delay_link(blow: Blow) -> None:
    link = blow.router.links[blow.group]
    blow.record(blow.group, link.open_calls())
    link.delay_seconds = blow.dice.uniform(0.02, 0.3)
    await blow.hold(1, 2)
    link.mend()


async def kill_router(blow: Blow) -> None:
    blow.router.takes_requests = False
    await blow.cluster.collect_counts(blow.router)
    blow.record_on_router(Effect.ROUTER_DIED)
    blow.router.server.process.kill()
    await blow.replace_router()


async def stop_router(blow: Blow) -> None:
    """As a load balancer would, the clients send it nothing more from just before its SIGTERM."""
    blow.router.takes_requests = False
    # A round trip on each port, behind the requests that are on their way.
    await blow.router.client.is_serving()
    await blow.cluster.collect_counts(blow.router)
    blow.record_on_router(Effect.ROUTER_STOPPED)
    blow.router.server.process.terminate()
    if status := await blow.replace_router():
        raise BrokenPromise(f"it exited with {status} after SIGTERM")


async def freeze_router(blow: Blow) -> None:
    """At times for longer than it allows a group to be silent."""
    blow.router.takes_requests = False
    blow.record_on_router()
    blow.router.server.process.send_signal(signal.SIGSTOP)
    await blow.hold(0.2, 5)
    blow.router.server.process.send_signal(signal.SIGCONT)


async def isolate_router(blow: Blow) -> None:
    """Cuts all of its links."""
    blow.router.takes_requests = False
    blow.record_on_router(Effect.ROUTER_ISOLATED)
    for link in blow.router.links.values():
        link.cut()
    await blow.hold(0.05, 2)
    for link in blow.router.links.values():
        link.mend()
    blow.strike.ended = time.monotonic() + _REDIAL_SECONDS


async def cancel(blow: Blow) -> None:
    tasks = [task for task in blow.load.in_flight if blow.dice.random() < 0.5]
    blow.record(None, len(tasks))
    for task in tasks:
        task.cancel()


async def stop_reading(blow: Blow) -> None:
    """Other faults strike while the streams are stuck."""
    streams = [
        sent.attempt for sent in blow.load.in_flight.values() if sent.attempt.request.streams
    ]
    blow.record(None, len(streams))
    for attempt in blow.dice.sample(streams, len(streams)):
        attempt.reads_from = time.monotonic() + blow.dice.uniform(1, 4)


@dataclass(frozen=True)
class Kind:
    inflict: Callable[[Blow], Awaitable[None]]
    # Of each hundred faults.
    share: int
    # "group" (or one of its links), "rank", "router" or "clients".
    strikes: str


KINDS = {
    kind.inflict.__name__: kind
    for kind in (
        Kind(kill_group, 16, "group"),
        Kind(kill_rank, 8, "rank"),
        Kind(stop_group, 6, "group"),
        Kind(freeze_rank, 6, "rank"),
        Kind(freeze_group, 8, "group"),
        Kind(fill_disk, 6, "group"),
        Kind(cut_link, 12, "group"),
        Kind(silence_link, 8, "group"),
        Kind(delay_link, 6, "group"),
        Kind(kill_router, 4, "router"),
        Kind(stop_router, 3, "router"),
        Kind(freeze_router, 4, "router"),
        Kind(isolate_router, 2, "router"),
        Kind(cancel, 6, "clients"),
        Kind(stop_reading, 5, "clients"),
    )
}
