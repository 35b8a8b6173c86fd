"""A Pando cluster, over gRPC."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import grpc

from pando import wire
from pando.backends.backend import Backend, OnText, Scores
from pando.backends.grpc_channel import Channel
from pando.errors import CallError
from pando.media import source_fields, to_fields
from pando.nodes import Media
from pando.prompt import Message, Prompt
from pando.sampling import Settings
from pando.variables import Usage, Variable

_FINISH_REASONS: dict[int, Literal["stop", "length"]] = {1: "stop", 2: "length"}
_PIN_TIMES = {None: None, "5m": "PIN_TIME_5_MINUTES", "1h": "PIN_TIME_1_HOUR"}
_CODES = {code.value[0]: code.name for code in grpc.StatusCode}


class Runtime(Backend):
    """A router at its gRPC address.

    Args:
        model: may be left out if one is served.
        api_key: sent with every call.
        tls: True to trust the usual authorities, or a PEM file of those to trust.
        tls_name: the name to expect in the certificate, if not the host of `address`.
        timeout: seconds for each RPC.
        cache_salt: only calls with equal salts share cache entries.
        pin: holds a compiled program's constant prefix in the cache for so long after each run.
        logprobs: whether variables get log-probabilities without asking.
        max_calls: how many RPCs may be under way. Further ones wait.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        model: str = "",
        api_key: str | None = None,
        tls: bool | str | os.PathLike[str] = False,
        tls_name: str | None = None,
        timeout: float | None = None,
        cache_salt: str = "",
        pin: Literal["5m", "1h"] | None = None,
        logprobs: bool = True,
        max_calls: int = 128,
    ) -> None:
        super().__init__(max_calls)
        if pin not in _PIN_TIMES:
            raise ValueError(f'pin is {pin!r} but must be "5m", "1h" or None')
        self._pin = _PIN_TIMES[pin]
        self._common = {"model": model, "cache_salt": cache_salt}
        self._defaults = {"logprobs": 0} if logprobs else {}
        self._channel = Channel(address, api_key, tls, tls_name, timeout)
        self._placeholders: dict[str, str] = {}  # By kind, once the router has named them.

    def close(self) -> None:
        self._channel.close()

    async def generate(
        self, prompt: Prompt, settings: Settings, on_text: OnText | None
    ) -> Variable:
        sampling = {**self._defaults, **settings}
        request = self._common | await self._fields(prompt) | {"sampling": sampling}
        responses = []

        def receive(response: Any) -> None:
            responses.append(response)
            if on_text and response.choices:
                on_text(response.choices[0].text)

        if on_text:
            await self._channel.stream("GenerateStream", request, receive)
        else:
            receive(await self._channel.call("Generate", request))
        parts = [choice for response in responses for choice in response.choices]
        return Variable(
            "".join(part.text for part in parts),
            wire.read_usage(responses[-1].usage),
            wire.read_logprobs(entry for part in parts for entry in part.logprobs),
            _FINISH_REASONS.get(parts[-1].finish_reason),
        )

    async def score(self, prompt: Prompt, choices: Sequence[str]) -> Scores:
        fields = await self._fields(prompt)
        if fields.get("continue_final_message"):
            # Many templates trim a message, which would lose the space before a choice.
            last = fields["messages"][-1]
            space = _final_space(prompt.messages[-1])
            choices = [space + choice for choice in choices]
            last["content"] = last["content"].removesuffix(space)
        reply = await self._channel.call("Score", self._common | fields | {"candidates": choices})
        return [wire.read_logprobs(s.tokens) for s in reply.scores], wire.read_usage(reply.usage)

    async def warm(self, prompt: Prompt) -> Usage:
        request = self._common | await self._fields(prompt) | {"sampling": {"max_tokens": 0}}
        return wire.read_usage((await self._channel.call("Generate", request)).usage)

    async def run_program(
        self,
        program: Any,
        arguments: Mapping[str, str],
        defaults: Settings,
        on_response: Callable[[Any], None],
        media: Mapping[str, str | bytes] | None = None,
    ) -> None:
        """Has the router run a `pando.v1.Program`."""
        request = {
            **self._common,
            "program": program,
            "arguments": arguments,
            "media": {name: source_fields(content) for name, content in (media or {}).items()},
            "defaults": {**self._defaults, **defaults},
            "pin": self._pin,
        }
        await self._channel.stream("RunProgram", request, on_response)

    async def _fields(self, prompt: Prompt) -> dict[str, Any]:
        if prompt.messages:
            messages = list(map(_write, prompt.sent_messages))
            return {"messages": messages, "continue_final_message": not prompt.opens_turn}
        parts = prompt.raw.parts
        pieces = [
            each if isinstance(each, str) else await self._placeholder(each) for each in parts
        ]
        media = [to_fields(each) for each in parts if isinstance(each, Media)]
        return {"prompt": "".join(pieces), "media": media}

    async def _placeholder(self, media: Media) -> str:
        """If there is none, the router will say why."""
        if not self._placeholders.get(media.kind):
            for model in (await self._channel.call("ListModels", {})).models:
                if self._common["model"] in ("", model.name):
                    self._placeholders = {"image": model.image_token, "video": model.video_token}
        return self._placeholders.get(media.kind) or f"<{media.kind}>"


def _write(message: Message) -> dict[str, Any]:
    media, offset = [], 0
    for part in message.parts:
        if isinstance(part, Media):
            media.append(to_fields(part) | {"offset": offset})
        else:
            offset += len(part.encode(errors="surrogatepass"))
    return {"role": message.role, "content": message.text, "media": media}


def _final_space(message: Message) -> str:
    """The whitespace that ends it, after any picture."""
    text = ""
    for part in message.parts:
        text = text + part if isinstance(part, str) else ""
    return text[len(text.rstrip(" \t\n\r")) :]


def read_variable(message: Any) -> Variable:
    """Raises its failure, if it has one."""
    if message.HasField("failure"):
        failure = message.failure
        raise CallError(failure.message, _CODES.get(failure.code, "UNKNOWN"), failure.source)
    return Variable(
        message.text,
        wire.read_usage(message.usage),
        wire.read_logprobs(message.logprobs),
        _FINISH_REASONS.get(message.finish_reason),
        tuple(message.scores),
    )
