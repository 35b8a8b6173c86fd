"""Serves a library's engine on loopback: `python -m HOST MODEL PORT NAME=VALUE...`.

One thread takes calls between the engine's steps, so that it never competes with them.
"""

import http.client
import itertools
import json
import select
import socket
import sys
from collections.abc import Callable
from typing import Any, Protocol

# The fields of a workloads.Call.
Call = dict[str, Any]
# Each finished call's samples, by its number.
Finished = dict[int, list[list[int]]]


class Backend(Protocol):
    def add(self, number: int, call: Call) -> None: ...

    def step(self) -> Finished: ...


def _read(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as stream:
        stream.readline()
        return stream.read(int(http.client.parse_headers(stream).get("Content-Length", 0)))


def _answer(connection: socket.socket, value: object) -> None:
    body = json.dumps(value).encode()
    with connection:
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))


def serve(load: Callable[[str, dict[str, str]], Backend]) -> None:
    model, port, *options = sys.argv[1:]
    backend = load(model, dict(option.split("=") for option in options))
    listener = socket.create_server(("127.0.0.1", int(port)))
    waiting: dict[int, socket.socket] = {}
    numbers = itertools.count()
    while True:
        # When idle, it lingers so that a burst of calls starts together.
        linger = 0 if waiting else 0.002
        while not waiting or select.select([listener], [], [], linger)[0]:
            connection = listener.accept()[0]
            if body := _read(connection):
                number = next(numbers)
                waiting[number] = connection
                backend.add(number, json.loads(body))
            else:
                _answer(connection, None)
        for number, samples in backend.step().items():
            _answer(waiting.pop(number), samples)
