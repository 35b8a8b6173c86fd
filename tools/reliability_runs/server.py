"""The routers and worker groups that a run starts, all on loopback."""

import asyncio
import contextlib
import os
import random
import socket
import subprocess
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

import psutil

from tools.reliability_runs import http_call
from tools.reliability_runs.certificate import Certificate

# What a wait allows before it calls something hung. It is not a promise of speed.
PATIENCE_SECONDS = 60


async def polls(awaited: str, seconds: float = PATIENCE_SECONDS) -> AsyncIterator[None]:
    """For a loop that breaks once `awaited` has happened. Raises TimeoutError if it does not."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        await asyncio.sleep(0.05)
    raise TimeoutError(f"waited {seconds:g} s for {awaited}")


class Server:
    """`pando router` or `pando worker`. It keeps its ports and its log when it starts again."""

    def __init__(
        self,
        name: str,
        arguments: list[str],
        variables: Mapping[str, str],
        ports: list[int],
        log: Path,
    ) -> None:
        self.name = name
        self.http_port, self.grpc_port = ports
        self.address = f"127.0.0.1:{self.grpc_port}"
        self.log = log
        self.certificate: Certificate | None = None  # Of a router that speaks TLS to clients.
        self._command = [os.environ["PANDO_BINARY"], *arguments]
        self._command += [f"--http-port={self.http_port}", f"--grpc-port={self.grpc_port}"]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PANDO_")}
        self._environment = {**inherited, **variables}
        log.write_bytes(b"")
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def is_running(self) -> bool:
        return self.process.poll() is None

    def processes(self) -> list[psutil.Process]:
        """Its own, and then a group's other ranks."""
        if not self.is_running():
            return []
        own = psutil.Process(self.process.pid)
        return [own, *own.children()]

    def call(
        self, path: str, body: bytes | None = None
    ) -> contextlib.AbstractAsyncContextManager[http_call.Response]:
        tls = self.certificate.context if self.certificate else None
        return http_call.call(self.http_port, tls, path, body)

    async def get(self, path: str) -> str | None:
        """None unless it answers with 200."""
        with contextlib.suppress(ConnectionError):
            async with asyncio.timeout(PATIENCE_SECONDS), self.call(path) as response:
                return (await response.body()).decode() if response.status == 200 else None
        return None

    async def metric(self, name: str, label: str = "") -> float:
        """The sum of the series whose labels have `label`, such as `state="free"`."""
        page = await self.get("/metrics")
        if page is None:
            raise ConnectionError(f"{self.name} gives no metrics")
        series = (line.rpartition(" ") for line in page.splitlines() if line.startswith(name))
        return sum(float(v) for k, _, v in series if k.partition("{")[0] == name and label in k)

    async def wait_ready(self, seconds: float = PATIENCE_SECONDS) -> None:
        async for _ in polls(f"{self.name} to be ready", seconds):
            if not self.is_running():
                raise ChildProcessError(f"{self.name} exited: {self.log.read_text()[-1000:]}")
            if await self.get("/readyz"):
                return

    async def wait_exit(self) -> int:
        async for _ in polls(f"{self.name} to exit"):
            if not self.is_running():
                break
        return self.process.returncode


class Servers:
    """Starts servers, and sees that none outlasts the run."""

    def __init__(self, scratch: Path, logs: Path) -> None:
        self.scratch = scratch
        self._logs = logs
        self._started: list[Server] = []
        # Below the range that the system gives to outgoing connections.
        self._ports = random.sample(range(10000, 30000), 1000)
        logs.mkdir(parents=True, exist_ok=True)

    def start(
        self, name: str, arguments: Sequence[str], variables: Mapping[str, str] = {}
    ) -> Server:
        ports = [self._free_port(), self._free_port()]
        self._started.append(
            Server(name, [*arguments], variables, ports, self._logs / f"{name}.log")
        )
        return self._started[-1]

    async def start_router(
        self,
        name: str,
        groups: Sequence[str],
        flags: Sequence[str] = (),
        certificate: Certificate | None = None,
        variables: Mapping[str, str] = {},
    ) -> Server:
        """Returns once it finds all of the groups, which are given by address, ready."""
        workers = [f"--worker={address}" for address in groups]
        tls = certificate.router_flags if certificate else []
        router = self.start(name, ["router", *workers, *flags, *tls], variables)
        router.certificate = certificate
        await router.wait_ready()
        async for _ in polls(f"{name} to find its groups"):
            if await router.metric("pando_router_workers", 'state="ready"') == len(groups):
                break
        return router

    def kill_all(self) -> None:
        for server in self._started:
            for process in server.processes():
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            server.process.wait()

    def _free_port(self) -> int:
        while True:
            port = self._ports.pop()
            with socket.socket() as probe, contextlib.suppress(OSError):
                probe.bind(("127.0.0.1", port))
                return port
