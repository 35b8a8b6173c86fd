"""Measures the memory of one router that holds thousands of open streams."""

import argparse
import asyncio
import itertools
import random
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import grpc

from tools.comparisons.arguments import positive
from tools.comparisons.report import Report
from tools.reliability_runs import messages
from tools.reliability_runs.certificate import Certificate
from tools.reliability_runs.client import Attempt, Client, Request
from tools.reliability_runs.server import Server, Servers, polls

_MOST_MB = 500
_PROMPT_TOKENS = 2000
_FIRST_TOKENS = 500
_GAP_SECONDS = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--streams", type=positive, default=5000, help="how many")
    parser.add_argument("--tls", action="store_true", help="between the clients and the router")
    parser.add_argument(
        "--messages", type=positive, default=3, help="that each gets once all are open"
    )


class _EndlessGroup:
    """Stands in for the 80 CPU groups that 5,000 streams would take. No answer of its ends."""

    def __init__(self) -> None:
        self.running = 0
        self.server = grpc.aio.server()
        handlers = {}
        for name, serve in {
            "Describe": self._describe,
            "Watch": self._watch,
            "Run": self._run,
        }.items():
            request, response, streams = messages.of_method(f"Worker/{name}")
            make = (
                grpc.unary_stream_rpc_method_handler
                if streams
                else grpc.unary_unary_rpc_method_handler
            )
            handlers[name] = make(
                serve,
                request.FromString,
                lambda fields, kind=response: kind(**fields).SerializeToString(),
            )
        self.server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler("pando.v1.Worker", handlers)]
        )
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"

    async def _describe(self, *_: Any) -> dict[str, Any]:
        identity = {"model": "scripted", "fingerprint": 1, "epoch": 1}
        return identity | {"context_tokens": 8192, "vocabulary_size": 258}

    async def _watch(self, *_: Any) -> AsyncIterator[dict[str, Any]]:
        for sequence in itertools.count():
            load = {"running_requests": self.running}
            yield {"epoch": 1, "sequence": sequence, "snapshot": sequence == 0, "load": load}
            await asyncio.sleep(0.1)

    async def _run(self, *_: Any) -> AsyncIterator[dict[str, Any]]:
        self.running += 1
        sent, tokens = 0, _FIRST_TOKENS
        try:
            while True:
                choice = {"text": "a" * tokens, "token_ids": b"a" * tokens}
                usage = {"prompt_tokens": _PROMPT_TOKENS, "completion_tokens": sent + tokens}
                yield {"chunks": [{"choice": choice, "text_offset": sent}], "usage": usage}
                sent, tokens = sent + tokens, 1
                await asyncio.sleep(_GAP_SECONDS)
        finally:
            self.running -= 1


def _megabytes(server: Server, field: str) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def _request(protocol: str) -> Request:
    prompt = random.randbytes(_PROMPT_TOKENS // 2).hex()
    if protocol == "grpc":
        return Request("Inference/GenerateStream", {"prompt": prompt})
    return Request("/v1/completions", {"prompt": prompt, "max_tokens": 4000, "stream": True})


def _length(attempt: Attempt) -> int:
    return len(attempt.answer.get("0.text", ()))


async def _measure(
    protocol: str, arguments: argparse.Namespace, servers: Servers, report: Report
) -> None:
    group = _EndlessGroup()
    await group.server.start()
    certificate = Certificate(servers.scratch) if arguments.tls else None
    router = await servers.start_router(f"router-{protocol}", [group.address], (), certificate)
    report.samples["idle_mb"].append(_megabytes(router, "VmRSS"))
    clients, attempts, tasks = [], [], []
    try:
        for first in range(0, arguments.streams, 100):
            clients.append(Client(router))
            batch = [
                Attempt(_request(protocol)) for _ in range(min(100, arguments.streams - first))
            ]
            tasks += [asyncio.create_task(clients[-1].send(attempt)) for attempt in batch]
            attempts += batch
            async for _ in polls("streams to open"):
                if all(attempt.answer or attempt.ended for attempt in batch):
                    break
        goals = [(attempt, _length(attempt) + arguments.messages) for attempt in attempts]
        deadline = time.monotonic() + 60 + arguments.messages * _GAP_SECONDS
        while time.monotonic() < deadline and any(not a.ended and _length(a) < n for a, n in goals):
            await asyncio.sleep(0.5)
        held = sum(not attempt.ended and _length(attempt) >= goal for attempt, goal in goals)
        peak = _megabytes(router, "VmHWM")
        report.samples[f"{protocol}_streams"] = [held]
        report.samples[f"{protocol}_peak_mb"] = [peak]
        report.samples[f"{protocol}_threads"] = [router.processes()[0].num_threads()]
        if held < arguments.streams:
            cause = next((attempt.error for attempt in attempts if attempt.error), "they stalled")
            report.failures.append(f"only {held} {protocol} streams were held: {cause}")
        if peak >= _MOST_MB:
            report.failures.append(f"the router took {peak:.0f} MB for {protocol} streams")
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*(client.channel.close() for client in clients))
        servers.kill_all()
        await group.server.stop(None)


async def run(arguments: argparse.Namespace, servers: Servers) -> Report:
    settings = {
        "cluster": "a real router with default flags, and a scripted group",
        "streams": f"{_PROMPT_TOKENS} tokens of prompt and {_FIRST_TOKENS} of answer,"
        f" and then one every {_GAP_SECONDS} s",
        "connections": "one for each HTTP stream, and one for each 100 gRPC streams",
        "tls": "for clients" if arguments.tls else "off",
    }
    report = Report("streams", settings)
    for protocol in ("http", "grpc"):
        await _measure(protocol, arguments, servers, report)
    return report
