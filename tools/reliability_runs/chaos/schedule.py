"""Strikes each burst of requests with one fault. Faults overlap, but always spare one group."""

import asyncio
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

from tools.reliability_runs.chaos.cluster import Cluster, Group
from tools.reliability_runs.chaos.faults import KINDS, Blow, BrokenPromise
from tools.reliability_runs.chaos.load import Load
from tools.reliability_runs.chaos.verdicts import Strike
from tools.reliability_runs.client import Request
from tools.reliability_runs.request_mix import RequestMix


@dataclass
class Round:
    kind: str
    requests: list[Request]
    seed: int


def plan(seed: int, faults: int, requests: int, kinds: Sequence[str]) -> list[Round]:
    """Every kind comes once, and then each by its share."""
    dice, mix = random.Random(seed), RequestMix(seed)
    turns = sorted((turn / KINDS[kind].share, kind) for kind in kinds for turn in range(faults))
    order = dice.sample([kind for _, kind in turns[:faults]], faults)
    rounds = []
    for number, kind in enumerate(order):
        burst = [mix.draw() for _ in range(number, requests, faults)]
        if kind == "stop_reading":
            burst[0] = mix.bulky()
        rounds.append(Round(kind, burst, dice.getrandbits(32)))
    return rounds


class Schedule:
    def __init__(self, cluster: Cluster, load: Load) -> None:
        self.strikes: list[Strike] = []
        # If there is one, the cluster is not whole again, and no further fault is made.
        self.problems: list[str] = []
        self._cluster = cluster
        self._load = load
        self._running: set[asyncio.Task[None]] = set()

    async def play(self, rounds: Sequence[Round]) -> None:
        for each in rounds:
            await self._load.wait_in_flight(len(each.requests))
            while not self.problems and not self._has_room(each.kind):
                await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
            self._check_servers()
            if self.problems:
                break
            dice = random.Random(each.seed)
            burst = self._load.send(each.requests)
            await self._load.wait_answering(burst, int(dice.uniform(0.05, 0.5) * len(burst)))
            task = asyncio.create_task(self._inflict(self._aim(each.kind, dice)))
            self._running.add(task)
            task.add_done_callback(self._running.discard)
            await (task if each.kind == "isolate_router" else asyncio.sleep(0))
        await asyncio.gather(*self._running)
        await self._load.wait_in_flight(0)
        self._check_servers()

    def _targets(self, kind: str) -> list[Group]:
        any_will_do = KINDS[kind].strikes != "rank"
        whole = [group for group in self._cluster.groups if not group.is_struck]
        return [group for group in whole if any_will_do or group.has_two_ranks]

    def _has_room(self, kind: str) -> bool:
        if kind == "isolate_router":
            return not self._running
        if KINDS[kind].strikes == "router":
            return not any(router.is_struck for router in self._cluster.routers)
        whole = sum(not group.is_struck for group in self._cluster.groups)
        return KINDS[kind].strikes == "clients" or (whole > 1 and bool(self._targets(kind)))

    def _aim(self, kind: str, dice: random.Random) -> Blow:
        """Where requests are open, as far as it has the choice."""
        routers = [router for router in self._cluster.routers if not router.is_struck]
        pairs = [(group, router) for group in self._targets(kind) for router in routers]
        weights = [router.links[group].open_calls() + 0.001 for group, router in pairs]
        group, router = dice.choices(pairs, weights)[0]
        group.is_struck = KINDS[kind].strikes in ("group", "rank")
        router.is_struck = KINDS[kind].strikes == "router"
        self.strikes.append(Strike(kind))
        return Blow(self._cluster, self._load, dice, self.strikes[-1], group, router)

    async def _inflict(self, blow: Blow) -> None:
        kind = KINDS[blow.strike.kind]
        try:
            await kind.inflict(blow)
            if kind.strikes == "router":
                await self._cluster.wait_finding(blow.router)
                blow.router.is_struck, blow.router.takes_requests = False, True
            elif kind.strikes != "clients":
                await self._cluster.wait_found(blow.group)
                blow.group.is_struck = False
        except (BrokenPromise, OSError) as error:
            self.problems.append(f"after {blow.strike.kind} on {blow.strike.victim}: {error}")
        blow.strike.ended = min(blow.strike.ended, time.monotonic())

    def _check_servers(self) -> None:
        whole = [group.server for group in self._cluster.groups if not group.is_struck]
        whole += [router.server for router in self._cluster.routers if not router.is_struck]
        for server in whole:
            if not server.is_running() and not self.problems:
                self.problems.append(
                    f"{server.name} exited unasked, with {server.process.returncode}:"
                    f" {server.log.read_text(errors='replace')[-1000:]}"
                )
