"""The clients of a chaos run."""

import asyncio
import contextlib
import random
from collections.abc import Iterable

from tools.reliability_runs.chaos.cluster import Router
from tools.reliability_runs.chaos.verdicts import Sent
from tools.reliability_runs.client import Attempt, Request
from tools.reliability_runs.server import PATIENCE_SECONDS


class Load:
    def __init__(self, routers: list[Router], seed: int) -> None:
        self.sent: list[Sent] = []
        self.in_flight: dict[asyncio.Task[None], Sent] = {}
        self._routers = routers
        self._random = random.Random(seed)
        self._heard = asyncio.Event()

    def send(self, requests: Iterable[Request]) -> list[Sent]:
        """All at once, each to any router that takes requests."""
        routers = [router for router in self._routers if router.takes_requests]
        first = len(self.sent)
        for request in requests:
            router = self._random.choice(routers)
            sent = Sent(len(self.sent), router.server.name, Attempt(request))
            sent.attempt.on_message = self._heard.set
            self.sent.append(sent)
            task = asyncio.create_task(self._follow(router, sent))
            self.in_flight[task] = sent
            task.add_done_callback(self._end)
        return self.sent[first:]

    async def wait_answering(self, requests: list[Sent], count: int) -> None:
        """Until so many of them have had output, or have ended."""
        while sum(bool(s.attempt.answer or s.attempt.ended) for s in requests) < count:
            await self._wait_news()

    async def wait_in_flight(self, most: int) -> None:
        while len(self.in_flight) > most:
            await self._wait_news()

    async def _wait_news(self) -> None:
        self._heard.clear()
        await self._heard.wait()

    async def _follow(self, router: Router, sent: Sent) -> None:
        sent.has_hung = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await router.client.send(sent.attempt)
                sent.has_hung = False

    def _end(self, task: asyncio.Task[None]) -> None:
        self.in_flight.pop(task).is_cancelled = task.cancelled()
        self._heard.set()
        if not task.cancelled():
            task.result()
