"""Two routers and their groups, with a link of its own between each router and each group."""

import contextlib
import json
import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tools.reliability_runs import tiny_model
from tools.reliability_runs.chaos.link import Link
from tools.reliability_runs.client import Client
from tools.reliability_runs.server import Server, Servers, polls

GROUPS = 4
# Below the defaults, so that hundreds of faults fit in minutes. They are given as variables, which
# an older release ignores.
DEADLINES = {"PANDO_SILENCE_SECONDS": "3", "PANDO_HANG_SECONDS": "3"}
_COUNTERS = {
    "failovers": ("pando_router_failovers_total", ""),
    "retries": ("pando_router_retries_total", ""),
    "prefix_pulls": ("pando_router_decisions_total", 'reason="transfer"'),
}


@dataclass(eq=False)
class Group:
    server: Server
    has_two_ranks: bool
    # From when a fault strikes it or one of its links until every router finds it ready again.
    is_struck: bool = False


@dataclass(eq=False)
class Router:
    server: Server
    links: dict[Group, Link]
    client: Client
    is_struck: bool = False
    # As a load balancer would know.
    takes_requests: bool = True

    async def finds_ready(self, group: Group) -> bool:
        page = await self.server.get("/status.json")
        states = {g["address"]: g["state"] for g in json.loads(page)["groups"]} if page else {}
        return states.get(self.links[group].address) == "ready"


@dataclass
class Cluster:
    groups: list[Group] = field(default_factory=list)
    routers: list[Router] = field(default_factory=list)
    # Evidence that the faults took effect.
    counts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    _processes: set[psutil.Process] = field(default_factory=set)
    _segments: set[str] = field(default_factory=set)

    async def start(self, servers: Servers) -> None:
        for number in range(GROUPS):
            tp = 1 + number % 2
            arguments = [*tiny_model.worker_arguments(servers.scratch), f"--tp={tp}"]
            arguments += tiny_model.small_tiers(servers.scratch / f"disk-{number}")
            server = servers.start(f"group-{number}", arguments, DEADLINES)
            self.groups.append(Group(server, has_two_ranks=tp == 2))
        for group in self.groups:
            await group.server.wait_ready()
            self._note_resources(group.server)
        for number in range(2):
            links = {group: Link(group.server.grpc_port) for group in self.groups}
            for link in links.values():
                await link.listen()
            addresses = [link.address for link in links.values()]
            server = await servers.start_router(f"router-{number}", addresses, variables=DEADLINES)
            self.routers.append(Router(server, links, Client(server)))

    def open_calls(self, group: Group) -> int:
        return sum(router.links[group].open_calls() for router in self.routers)

    def names_by_address(self) -> dict[str, str]:
        links = (pair for router in self.routers for pair in router.links.items())
        return {link.address: group.server.name for group, link in links}

    async def restart(self, server: Server) -> None:
        server.start()
        await server.wait_ready()
        self._note_resources(server)

    async def wait_found(self, group: Group) -> None:
        async for _ in polls(f"the routers to find {group.server.name} ready"):
            if all([await router.finds_ready(group) for router in self.routers]):
                return

    async def wait_finding(self, router: Router) -> None:
        async for _ in polls(f"{router.server.name} to find its groups ready"):
            if all([group.is_struck or await router.finds_ready(group) for group in self.groups]):
                return

    async def collect_counts(self, router: Router) -> None:
        """Call it just before a router ends."""
        for name, series in _COUNTERS.items():
            self.counts[name] += await router.server.metric(*series)

    async def held_at_rest(self) -> dict[str, float]:
        """What is still in use once cancellations have had time to arrive."""
        groups, routers = ([each.server for each in kind] for kind in (self.groups, self.routers))
        with contextlib.suppress(TimeoutError):
            async for _ in polls("the cluster to come to rest"):
                locked = [await s.metric("pando_worker_kv_tokens", '"locked"') for s in groups]
                requests = [await s.metric("pando_worker_requests") for s in groups]
                requests += [await s.metric("pando_router_requests_in_flight") for s in routers]
                if not any(locked + requests):
                    break
        return {"locked_slots": sum(locked), "leftover_requests": sum(requests)}

    async def kill_and_count_leftovers(self) -> dict[str, float]:
        """Kills only each group's first process, as every fault did."""
        for router in self.routers:
            await self.collect_counts(router)
            await router.client.channel.close()
            for link in router.links.values():
                link.close()
        for server in [*(r.server for r in self.routers), *(g.server for g in self.groups)]:
            server.process.kill()
        with contextlib.suppress(TimeoutError):
            async for _ in polls("every rank to end", 10):
                if not any(map(_is_alive, self._processes)):
                    break
        left = list(filter(_is_alive, self._processes))
        for process in left:
            process.kill()
        segments = sum(map(os.path.exists, self._segments))
        return {"leftover_processes": len(left), "leftover_shared_memory": segments}

    def _note_resources(self, server: Server) -> None:
        """Shared memory with no name goes with the last process that maps it."""
        for process in server.processes():
            self._processes.add(process)
            words = Path(f"/proc/{process.pid}/maps").read_text().split()
            self._segments.update(word for word in words if word.startswith("/dev/shm/"))


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
