"""Sends a request over HTTP or gRPC, and keeps what arrives in a form that can be compared."""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import grpc

from tools.reliability_runs import messages
from tools.reliability_runs.server import PATIENCE_SECONDS, Server

HEALTH_CHECK = "/grpc.health.v1.Health/Check"
SERVING = b"\x08\x01"  # A HealthCheckResponse.

Json = dict[str, Any]
# Sequences that only grow as an answer arrives, such as "0.text" and "1.logprobs". How it was cut
# into messages leaves no trace, and nor does what may differ between runs: ids and cached tokens.
Answer = dict[str, list[Any]]


@dataclass(frozen=True)
class Request:
    # A path of OpenAI's completions or chat, or else a gRPC method, as in `Inference/Generate`.
    route: str
    body: Json

    @property
    def is_http(self) -> bool:
        return self.route.startswith("/")

    @property
    def streams(self) -> bool:
        return bool(self.body.get("stream")) if self.is_http else messages.of_method(self.route)[2]


@dataclass
class Attempt:
    request: Request
    answer: Answer = field(default_factory=lambda: defaultdict(list))
    started: float = field(default_factory=time.monotonic)
    ended: float = 0
    # An HTTP status or a gRPC code, and the message. Empty if it has not failed.
    error: str = ""
    # Whether a refusal came with a time to retry.
    has_retry_time: bool = False
    # The client reads nothing while `time.monotonic()` is less.
    reads_from: float = 0
    on_message: Callable[[], None] = lambda: None

    def add(self, owner: object, **parts: Iterable[Any]) -> None:
        for name, items in parts.items():
            if added := list(items):
                self.answer[f"{owner}.{name}"] += added

    async def took_message(self) -> None:
        self.on_message()
        while (pause := self.reads_from - time.monotonic()) > 0:
            await asyncio.sleep(pause)


def _read_json(attempt: Attempt, message: Json) -> None:
    if "error" in message:
        attempt.error = f"in the stream: {message['error']['message']}"
        return
    for choice in message["choices"]:
        turn = choice.get("delta") or choice.get("message") or {}
        calls = [call["function"] for call in turn.get("tool_calls", ())]
        scores = choice["logprobs"] or {}
        attempt.add(
            choice["index"],
            role=turn.get("role", ""),
            text=choice.get("text") or turn.get("content") or "",
            calls="".join(call.get("name", "") + call["arguments"] for call in calls),
            finish=choice["finish_reason"] or "",
            **{name: map(str, entries) for name, entries in scores.items()},
        )
    if usage := message.get("usage"):
        attempt.add("all", usage=(usage["prompt_tokens"], usage["completion_tokens"]))


def _serialized(entries: Iterable[Any]) -> list[bytes]:
    return [entry.SerializeToString() for entry in entries]


def _read_proto(attempt: Attempt, message: Any) -> None:
    if attempt.request.route == "Inference/Score":
        attempt.add("all", scores=_serialized(message.scores))
    elif attempt.request.route == "Inference/RunProgram":
        variable = message.variable
        if variable.HasField("failure"):
            attempt.error = attempt.error or f"in a variable: {variable.failure.message}"
        elif message.HasField("variable"):
            usage = (variable.usage.prompt_tokens, variable.usage.completion_tokens)
            scores = _serialized(variable.logprobs)
            attempt.add(variable.node, text=variable.text, logprobs=scores, usage=usage)
        return  # The total has calls that only warm the cache, and those may fail unseen.
    else:
        attempt.add("prompt", logprobs=_serialized(message.prompt_logprobs))
        for choice in message.choices:
            attempt.add(
                choice.index,
                text=choice.text,
                token_ids=choice.token_ids,
                logprobs=_serialized(choice.logprobs),
                stop_string=choice.stop_string,
                finish=[choice.finish_reason] if choice.finish_reason else [],
            )
    if message.HasField("usage"):
        attempt.add("all", usage=(message.usage.prompt_tokens, message.usage.completion_tokens))


class Client:
    """Of one server. It never retries."""

    def __init__(self, server: Server) -> None:
        self._server = server
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        options += [("grpc.max_receive_message_length", -1)]
        if server.certificate:
            trust = grpc.ssl_channel_credentials(server.certificate.file.read_bytes())
            self.channel = grpc.aio.secure_channel(server.address, trust, options)
        else:
            self.channel = grpc.aio.insecure_channel(server.address, options)

    async def send(self, attempt: Attempt) -> Attempt:
        """Returns when it has ended. Cancelling the task cancels the request."""
        try:
            await (self._send_http if attempt.request.is_http else self._send_grpc)(attempt)
        except ConnectionError as error:
            attempt.error = f"no connection: {error}"
        except grpc.aio.AioRpcError as error:
            attempt.error = attempt.error or f"{error.code().name}: {error.details()}"
            attempt.has_retry_time = "grpc-retry-pushback-ms" in error.trailing_metadata()
        finally:
            attempt.ended = time.monotonic()
        return attempt

    async def is_serving(self) -> bool:
        """By gRPC's health check."""
        check = self.channel.unary_unary(HEALTH_CHECK)
        try:
            return bool(await check(b"", timeout=PATIENCE_SECONDS) == SERVING)
        except grpc.aio.AioRpcError:
            return False

    async def _send_http(self, attempt: Attempt) -> None:
        route, body = attempt.request.route, attempt.request.body
        async with self._server.call(route, json.dumps(body).encode()) as response:
            if response.status != 200:
                message = json.loads(await response.body())["error"]["message"]
                attempt.error = f"{response.status}: {message}"
                attempt.has_retry_time = "retry-after" in response.headers
            elif not attempt.request.streams:
                _read_json(attempt, json.loads(await response.body()))
            else:
                async for event in response.events():
                    if event == b"[DONE]":
                        attempt.add("all", done=[True])
                    else:
                        _read_json(attempt, json.loads(event))
                        await attempt.took_message()

    async def _send_grpc(self, attempt: Attempt) -> None:
        route = attempt.request.route
        request, response, streams = messages.of_method(route)
        make = self.channel.unary_stream if streams else self.channel.unary_unary
        method = make(f"/pando.v1.{route}", request.SerializeToString, response.FromString)
        call = method(request(**attempt.request.body))
        try:
            if not streams:
                _read_proto(attempt, await call)
                return
            async for message in call:
                _read_proto(attempt, message)
                await attempt.took_message()
        finally:
            call.cancel()
