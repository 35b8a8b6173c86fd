"""Runs media_probe.cc, which stands between these tests and media/."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

BINARY = os.environ.get(
    "PANDO_MEDIA_PROBE", Path(__file__).parents[2] / "bazel-bin/tests/media/media_probe"
)


class RefusedError(Exception):
    """Its text is the status's code, a colon, and the message."""


class Probe:
    """One process, with `environment` added to its own. A `with` block ends it."""

    def __init__(self, scratch, **environment):
        self.file, self.out = scratch / "file", scratch / "out"
        self.process = subprocess.Popen(
            [BINARY],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {name: str(value) for name, value in environment.items()},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def send(self, action, data, **request):
        self.file.write_bytes(data)
        request |= {"do": action, "file": self.file, "out": self.out}
        print(json.dumps(request, default=str), file=self.process.stdin, flush=True)

    def ask(self, action, data=b"", **request):
        self.send(action, data, **request)
        line = self.process.stdout.readline()
        assert line, f"the probe ended with status {self.process.wait()}"
        answer = json.loads(line)
        if "error" in answer:
            raise RefusedError(f"{answer['code']}: {answer['error']}")
        return answer

    def frames(self, data, frames=8, action="clip", **request):
        """[frame][y][x][channel], before any preprocessing."""
        size = self.ask(action, data, frames=frames, **request)
        return np.fromfile(self.out, np.uint8).reshape(-1, size["height"], size["width"], 3)

    def picture(self, data, **request):
        return self.frames(data, action="picture", **request)[0]

    def decode(self, folder, data, **request):
        """What the processor says of the file, and its tiles as [tile][channel][y][x]."""
        answer = self.ask("decode", data, folder=folder, **request)
        side = answer["tile_size"]
        return answer, np.fromfile(self.out, np.float32).reshape(-1, 3, side, side)

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024
