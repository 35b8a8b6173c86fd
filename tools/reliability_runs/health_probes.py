"""Times servers' health checks, over HTTP and gRPC, each on a new connection as a kubelet's is."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from tools.comparisons.report import Report
from tools.reliability_runs.client import Client
from tools.reliability_runs.server import Server


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[len(values) * percent // 100]


async def _over_http(server: Server) -> bool:
    return await server.get("/healthz") is not None


async def _over_grpc(server: Server) -> bool:
    client = Client(server)
    async with client.channel:
        return await client.is_serving()


class HealthProbes:
    def __init__(self, servers: Sequence[Server]) -> None:
        self._servers = servers
        self._milliseconds: dict[str, list[float]] = defaultdict(list)
        self._unhealthy = 0

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        ways = {"http": _over_http, "grpc": _over_grpc}
        probes = [
            asyncio.create_task(self._probe(f"{server.name}_{name}", server, check))
            for server in self._servers
            for name, check in ways.items()
        ]
        try:
            yield
        finally:
            for probe in probes:
                probe.cancel()

    def add_to(self, report: Report, slowest_ms: float) -> None:
        for name, times in self._milliseconds.items():
            report.samples[f"health_{name}_p99_ms"] = [percentile(times, 99)]
            report.samples[f"health_{name}_max_ms"] = [max(times)]
            if max(times) > slowest_ms:
                report.failures.append(f"a health check took {max(times):.0f} ms ({name})")
        if self._unhealthy:
            report.failures.append(f"{self._unhealthy} health checks failed")

    async def _probe(
        self, name: str, server: Server, check: Callable[[Server], Awaitable[bool]]
    ) -> None:
        while True:
            start = time.monotonic()
            is_healthy = await check(server)
            self._milliseconds[name].append(1000 * (time.monotonic() - start))
            self._unhealthy += not is_healthy
            await asyncio.sleep(0.2)
