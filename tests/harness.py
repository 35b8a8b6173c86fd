"""Starts pando processes on loopback for the tests, and talks to them."""

import contextlib
import importlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import requests

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("PANDO_BINARY", ROOT / "bazel-bin/cli/pando"))

_given_ports = set()


def free_port():
    """A new port, below the range that the system gives to outgoing connections."""
    while True:
        port = 10000 + int.from_bytes(os.urandom(2), "big") % 20000
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _given_ports:
                _given_ports.add(port)
                return port


def environment(changes=None):
    """This process's, without variables that pando would read as flags. None removes one."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith("PANDO_")}
    return {k: str(v) for k, v in {**kept, **(changes or {})}.items() if v is not None}


def pando(*args, env=None, timeout=120, **options):
    """Runs a command to its end."""
    command = [BINARY, *map(str, args)]
    return subprocess.run(
        command, env=environment(env), capture_output=True, text=True, timeout=timeout, **options
    )


def wait_until(condition, timeout=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.02)
    return value


def has_ended(process):
    """Of a psutil.Process, which its parent may have yet to reap."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Server:
    """`pando worker`, `router` or `serve`, on free ports. A `with` block stops it."""

    def __init__(
        self, command, *args, env=None, http_port=None, grpc_port=None, ready=True, **popen
    ):
        self.http_port = http_port or free_port()
        self.grpc_port = grpc_port or free_port()
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.address = f"127.0.0.1:{self.grpc_port}"
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        ports = ["--http-port", self.http_port, "--grpc-port", self.grpc_port]
        self.process = subprocess.Popen(
            [BINARY, command, *map(str, [*ports, *args])],
            env=environment(env),
            **{"stdin": subprocess.DEVNULL, "stdout": self._log, "stderr": self._log, **popen},
        )
        if ready:
            try:
                self.wait_ready()
            except BaseException:
                self.kill()
                raise

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.stop()
        if kind:
            print(self.log()[-4000:])

    def log(self):
        return os.pread(self._log.fileno(), 1 << 26, 0).decode(errors="replace")

    def wait_ready(self, path="/readyz", timeout=120):
        def ready():
            assert self.process.poll() is None, f"pando exited:\n{self.log()}"
            with contextlib.suppress(requests.ConnectionError):
                return self.get(path).ok

        wait_until(ready, timeout)

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(30)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def get(self, path):
        return requests.get(self.url + path, timeout=60)

    def post(self, path, body=None, **options):
        return requests.post(self.url + path, json=body, **{"timeout": 200, **options})

    def complete(self, prompt, **fields):
        """The body of a successful /v1/completions, greedy unless told otherwise."""
        response = self.post("/v1/completions", {"prompt": prompt, "temperature": 0, **fields})
        assert response.ok, response.text
        return response.json()

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        total = 0.0
        for line in self.get("/metrics").text.splitlines():
            series, _, value = line.rpartition(" ")
            if series.partition("{")[0] == name and all(
                f'{key}="{text}"' in series for key, text in labels.items()
            ):
                total += float(value)
        return total


@contextlib.contextmanager
def cluster(*workers, router=(), env=None):
    """Yields a ready router. Each argument lists one worker's flags; `.workers` has the workers."""
    with contextlib.ExitStack() as stack:
        groups = [stack.enter_context(Server("worker", *f, env=env, ready=False)) for f in workers]
        for group in groups:
            group.wait_ready()
        flags = [flag for group in groups for flag in ("--worker", group.address)]
        front = stack.enter_context(Server("router", *flags, *router, env=env))
        wait_until(lambda: front.metric("pando_router_workers", state="ready") == len(groups))
        front.workers = groups
        yield front


def generate_stubs(folder):
    """Compiles the .proto files, so that `from pando.v1 import inference_pb2` works."""
    files = [str(path) for path in (ROOT / "proto").rglob("*.proto")]
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}"]
    subprocess.run([*protoc, *outputs, *files], check=True)
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
