"""Anthropic's Messages API, through its SDK."""

import json
from typing import Any, Literal

from pando.backends.backend import OnText
from pando.backends.sdk import SdkBackend, picture_url
from pando.errors import CallError
from pando.nodes import Media
from pando.prompt import Message, Prompt
from pando.sampling import Settings
from pando.variables import Usage, Variable

# Not every version of the SDK has parameters for these.
_BODY_SETTINGS = ("temperature", "top_p", "top_k")
_SETTINGS = (*_BODY_SETTINGS, "max_tokens", "stop", "json_schema")
_FINISH_REASONS: dict[str, Literal["stop", "length"]] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}
_COUNTS = (
    "input_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "output_tokens",
)


class Anthropic(SdkBackend):
    """Needs the extra `anthropic`.

    Args:
        speculate: how many tokens a gen may run past its stop, to fill later variables.
        max_tokens: for a gen that sets none.
        max_calls: how many requests may be under way. Further ones wait.
        client_options: for `anthropic.AsyncAnthropic`, such as `api_key`, `base_url` and `timeout`.
    """

    def __init__(
        self,
        model: str,
        *,
        speculate: int = 0,
        max_tokens: int = 1024,
        max_calls: int = 16,
        **client_options: Any,
    ) -> None:
        super().__init__("anthropic", "AsyncAnthropic", client_options, max_calls, speculate)
        self._model = model
        self._max_tokens = max_tokens

    async def generate(
        self, prompt: Prompt, settings: Settings, on_text: OnText | None
    ) -> Variable:
        request = self._request(prompt, settings)
        # The API refuses a stop that is only whitespace. With one, stops are looked for here.
        stops = settings.get("stop", [])
        own_stops = stops if any(stop.isspace() for stop in stops) else []
        if stops and not own_stops:
            request["stop_sequences"] = stops
        text, reason = _StoppedText(own_stops, on_text), ""
        counts = dict.fromkeys(_COUNTS, 0)
        with self._sdk_errors():
            async with await self._client.messages.create(stream=True, **request) as events:
                async for event in events:
                    if event.type == "message_start":
                        counts |= _read_counts(event.message.usage)
                    elif event.type == "message_delta":
                        counts |= _read_counts(event.usage)
                        reason = event.delta.stop_reason
                    elif event.type == "content_block_delta" and text.add(
                        getattr(event.delta, "text", "")
                    ):
                        reason = "stop_sequence"
                        break
        if reason not in _FINISH_REASONS:
            raise CallError(f"the answer was cut off: {reason or 'its stream ended'}", "ABORTED")
        fresh, written, cached, output = counts.values()
        usage = Usage(fresh + written + cached, cached, output)
        return Variable(text.finish(), usage, finish_reason=_FINISH_REASONS[reason])

    def _request(self, prompt: Prompt, settings: Settings) -> dict[str, Any]:
        self._check(prompt, settings, _SETTINGS)
        if not prompt.messages:
            raise self._lacks("text outside a message", "put it in pando.user and pando.assistant")
        last = prompt.messages[-1]
        if last.role != "assistant":
            raise self._lacks(f"a gen in a {last.role} message")
        if last.text != last.text.rstrip():
            raise self._lacks("a gen after whitespace", "leave that for the model to write")
        messages, system = list(prompt.sent_messages), []
        while messages[0].role == "system" and len(messages) > 1:
            if any(isinstance(part, Media) for part in messages[0].parts):
                raise self._lacks("image in a system message")
            system.append({"type": "text", "text": messages.pop(0).text})
        if any(message.role == "system" for message in messages):
            raise self._lacks("a system message here", "it must come before the others")
        request = {
            "model": self._model,
            "messages": [_write(message) for message in messages],
            "max_tokens": settings.get("max_tokens", self._max_tokens),
            "extra_body": {name: settings[name] for name in _BODY_SETTINGS if name in settings},
        }
        if system:
            request["system"] = system
        if "json_schema" in settings:
            form = {"type": "json_schema", "schema": json.loads(settings["json_schema"])}
            request["output_config"] = {"format": form}
        return request


class _StoppedText:
    """Collects text up to the first stop, and passes on what cannot be a stop's beginning."""

    def __init__(self, stops: list[str], on_text: OnText | None) -> None:
        self._stops = stops
        self._held = max(map(len, stops), default=1) - 1
        self._on_text = on_text
        self._text = ""
        self._passed = 0

    def add(self, piece: str) -> bool:
        """Whether a stop was found."""
        self._text += piece
        found = [at for stop in self._stops if (at := self._text.find(stop, self._passed)) >= 0]
        if found:
            self._text = self._text[: min(found)]
        else:
            self._pass(len(self._text) - self._held)
        return bool(found)

    def finish(self) -> str:
        self._pass(len(self._text))
        return self._text

    def _pass(self, end: int) -> None:
        if end > self._passed:
            if self._on_text:
                self._on_text(self._text[self._passed : end])
            self._passed = end


def _read_counts(usage: Any) -> dict[str, int]:
    return {name: count for name in _COUNTS if (count := getattr(usage, name, None)) is not None}


def _write(message: Message) -> dict[str, Any]:
    if all(isinstance(part, str) for part in message.parts):
        return {"role": message.role, "content": message.text}
    return {"role": message.role, "content": [_write_part(part) for part in message.parts]}


def _write_part(part: str | Media) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    url = picture_url(part)
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    kind, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}
