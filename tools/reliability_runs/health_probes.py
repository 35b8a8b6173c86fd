"""Times servers' health checks, over HTTP and gRPC, each on a new connection as a kubelet's is.

They are made from a process of their own, so that none waits behind the clients of a load.
"""

import asyncio
import contextlib
import http.client
import json
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

import grpc

from tools.reliability_runs.client import HEALTH_CHECK, SERVING
from tools.reliability_runs.server import PATIENCE_SECONDS, Server


class HealthProbes:
    def __init__(self, servers: Sequence[Server]) -> None:
        # By server and protocol.
        self.milliseconds: dict[str, list[float]] = defaultdict(list)
        self.unhealthy = 0
        self._ports = {server.name: (server.http_port, server.grpc_port) for server in servers}

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        command = [sys.executable, "-m", __name__, json.dumps(self._ports)]
        prober = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        assert prober.stdout
        try:
            await prober.stdout.readline()  # It has started.
            output = asyncio.create_task(prober.stdout.read())
            yield
        finally:
            prober.kill()
            await prober.wait()
        for name, is_healthy, milliseconds in map(json.loads, (await output).splitlines()):
            self.milliseconds[name].append(milliseconds)
            self.unhealthy += not is_healthy


def _over_http(port: int) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    with contextlib.closing(connection):
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200


def _over_grpc(port: int) -> bool:
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        return bool(channel.unary_unary(HEALTH_CHECK)(b"", timeout=PATIENCE_SECONDS) == SERVING)


def _probe_forever(ports: dict[str, list[int]]) -> None:
    # An idle channel keeps gRPC from starting afresh for each check, which would be timed too.
    with grpc.insecure_channel(f"127.0.0.1:{next(iter(ports.values()))[1]}"):
        print(flush=True)
        while True:
            for server, (http_port, grpc_port) in ports.items():
                for way, check, port in (
                    ("http", _over_http, http_port),
                    ("grpc", _over_grpc, grpc_port),
                ):
                    is_healthy, start = False, time.monotonic()
                    with contextlib.suppress(OSError, grpc.RpcError):
                        is_healthy = check(port)
                    result = [f"{server}_{way}", is_healthy, 1000 * (time.monotonic() - start)]
                    sys.stdout.write(json.dumps(result) + "\n")
                    sys.stdout.flush()
                    time.sleep(0.05)


if __name__ == "__main__":
    _probe_forever(json.loads(sys.argv[1]))
