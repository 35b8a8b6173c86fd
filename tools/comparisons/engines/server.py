"""An engine's processes, and HTTP to them on loopback."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from typing import Any

import psutil

from tools.comparisons.engines import memory

_START_SECONDS = 600


def environment() -> dict[str, str]:
    """This process's, without the variables that an engine would read as flags."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PANDO_", "LLAMA_ARG_"))}
    return kept | {k: v for k, v in os.environ.items() if k == "PANDO_CACHE"}


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Server:
    """Starts `command(port)` and waits until `ready_path` answers. Close it to end it."""

    def __init__(self, command: Callable[[int], list[str]], ready_path: str) -> None:
        self._port = _free_port()
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._process = subprocess.Popen(
            command(self._port),
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
        )
        try:
            self._wait(ready_path)
        except BaseException:
            self.close()
            raise

    def _wait(self, path: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                if self._exchange("GET", path, None, _START_SECONDS)[0] == 200:
                    return
            time.sleep(0.05)
        raise OSError(f"{self._process.args!r} did not start:\n{self._log_end()}")

    def _log_end(self) -> str:
        self._log.seek(0)
        return self._log.read()[-2000:].decode(errors="replace")

    def _exchange(
        self, method: str, path: str, body: bytes | None, timeout: float | None
    ) -> tuple[int, bytes]:
        headers = {"Content-Type": "application/json", "Connection": "close"}
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def post(self, path: str, body: object, timeout: float | None = None) -> Any:
        try:
            status, text = self._exchange("POST", path, json.dumps(body).encode(), timeout)
        except (ConnectionError, http.client.HTTPException) as error:
            raise OSError(f"{path} failed ({error}):\n{self._log_end()}") from None
        if status != 200:
            raise OSError(f"{path} gave {status}: {text[:500].decode(errors='replace')}")
        return json.loads(text)

    def _processes(self) -> list[psutil.Process]:
        if self._process.poll() is not None:
            return []
        first = psutil.Process(self._process.pid)
        return [first, *first.children(recursive=True)]

    def cpu_seconds(self) -> float:
        return float(sum(sum(process.cpu_times()[:2]) for process in self._processes()))

    def peak_bytes(self) -> int:
        return memory.peak_bytes([process.pid for process in self._processes()])

    def close(self) -> None:
        for process in self._processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        self._process.wait()
        self._log.close()
