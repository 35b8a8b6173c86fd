"""A reader's terminal, in which one page is followed from top to bottom."""

import contextlib
import os
import re
import signal
import subprocess
import sys

import harness
import requests
from manual.exceptions import STAND_INS
from manual.existence import programs_of

HARMLESS = {"cat", "chmod", "curl", "echo", "grep", "grpcurl", "mkdir", "openssl", "pando", "sed"}
SERVER = re.compile(r"(?:tools/)?pando (serve|router|worker)\b")
CLIENT = re.compile(r"pando (generate|chat|status|cache)\b|:(8000|50051)\b")
ADDRESS = re.compile(r"(?:\w+://([\w.-]+)(?::(\d+))?|\b([\w.-]+):(\d{4,5})\b)")


class Terminal(contextlib.ExitStack):
    """A server goes to the background, where it replaces any that had its ports.

    `model` is a folder with a config.json. With `default_model` None, a server that names no
    model has the real one.
    """

    def __init__(self, folder, model):
        super().__init__()
        self.model = self.default_model = model
        self._folder = folder
        self._ports = {usual: harness.free_port() for usual in ("8000", "8001", "50051", "50052")}
        self._servers = {}
        self._printed = ""
        (folder / "tools").mkdir()
        (folder / "tools/pando").symlink_to(harness.BINARY)
        (folder / "deploy").symlink_to(harness.ROOT / "deploy")
        only_here = f'connect-to "::127.0.0.1:{self._ports["8000"]}"'
        (folder / ".curlrc").write_text(f"fail\nshow-error\n{only_here}\n")
        path = f"{folder}/tools:{os.environ['PATH']}"
        self._env = harness.environment({"PATH": path, "CURL_HOME": folder, "HF_HUB_OFFLINE": 1})
        self._env |= {"no_proxy": "*", "PANDO_SERVER": self._localised("127.0.0.1:50051")}

    @property
    def request_id(self):
        url = self._localised("http://127.0.0.1:8000/v1/completions")
        return requests.post(url, json={"prompt": "Hi"}, timeout=60).headers["pando-request-id"]

    @property
    def layout(self):
        return re.search(r'"layout": ?"(.*?)"', self._printed)[1]

    def sh(self, command):
        """Returns all that it printed."""
        programs = {program.removeprefix("tools/") for program in programs_of(command)}
        assert programs <= HARMLESS, f"list this in exceptions.py, or let it run: {command}"
        if server := SERVER.match(command):
            return self._serve(server[1], command)
        return self._run(["bash", "-euo", "pipefail", "-c"], command)

    def python(self, code):
        return self._run([sys.executable, "-c"], code)

    def _localised(self, text):
        for pattern, stand_in in STAND_INS:
            text = re.sub(pattern, lambda _, stand_in=stand_in: stand_in.format(self), text)
        text = re.sub(r"(?<=:)\d+\b", lambda port: str(self._ports.get(port[0], port[0])), text)
        ours = {f"{host}:{n}" for host in ("127.0.0.1", "localhost") for n in self._ports.values()}
        for address in ADDRESS.findall(text):
            assert ":".join(filter(None, address)) in ours, f"{address} needs a stand-in: {text}"
        return text

    def _run(self, interpreter, text):
        if CLIENT.search(text) and "front" not in self._servers:
            self._serve("serve", "pando serve")
        result = subprocess.run(
            [*interpreter, self._localised(text)],
            cwd=self._folder,
            env=self._env,
            input="Hello\n",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        assert result.returncode == 0, f"{text}\n{result.stdout}"
        self._printed = result.stdout
        return result.stdout

    def _serve(self, kind, command):
        if kind == "router" and "worker" not in self._servers:
            self._serve("worker", "pando worker")
        role, http, grpc = (
            ("worker", "8001", "50052") if kind == "worker" else ("front", "8000", "50051")
        )
        self._stop(role)
        flags = {"HTTP_PORT": self._ports[http], "GRPC_PORT": self._ports[grpc], "THREADS": 1}
        if "--model" in command or self.default_model:
            flags |= {"MODEL": self.model, "RANDOM_WEIGHTS": 1}
        log = self._folder / f"{role}.log"
        with log.open("w") as file:
            self._servers[role] = process = subprocess.Popen(
                ["bash", "-c", "exec " + re.sub(r"&\s*(#.*)?$", "", self._localised(command))],
                cwd=self._folder,
                env=self._env | {f"PANDO_{name}": str(value) for name, value in flags.items()},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        self.callback(self._stop, role)

        def ready():
            assert process.poll() is None, f"{command}\n{log.read_text()}"
            signs = {"serve": "Pando is ready", "router": "state=ready", "worker": "worker ready"}
            return signs[kind] in log.read_text()

        harness.wait_until(ready, 120)
        return log.read_text()

    def _stop(self, role):
        if process := self._servers.pop(role, None):
            process.send_signal(signal.SIGTERM)
            process.wait(60)
