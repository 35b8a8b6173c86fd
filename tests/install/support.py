"""Runs an installed Pando, which need not be the binary that the other tests run."""

import contextlib
import subprocess
import tempfile

import harness


def output(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Serving(harness.Server):
    """`PROGRAM serve` on free ports, with just the variables in `env`."""

    def __init__(self, program, *args, env, cwd):
        http_port, grpc_port = harness.free_port(), harness.free_port()
        self.url, self.address = f"http://127.0.0.1:{http_port}", f"127.0.0.1:{grpc_port}"
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        command = [program, "serve", "--http-port", http_port, "--grpc-port", grpc_port, *args]
        streams = {"stdin": subprocess.DEVNULL, "stdout": self._log, "stderr": self._log}
        self.process = subprocess.Popen([*map(str, command)], env=env, cwd=cwd, **streams)


@contextlib.contextmanager
def serving(*command, timeout=120, **options):
    with Serving(*command, **options) as server:
        server.wait_ready(timeout=timeout)
        yield server
