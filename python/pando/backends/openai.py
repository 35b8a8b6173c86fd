"""OpenAI's API, through its SDK: chat completions for messages, and completions for raw text."""

import json
import os
from collections.abc import Sequence
from typing import Any

from pando.backends.backend import OnText, Scores
from pando.backends.sdk import SdkBackend, picture_url
from pando.errors import CallError
from pando.prompt import Message, Prompt
from pando.sampling import Settings
from pando.variables import TokenLogprob, Usage, Variable

_SAME_NAME = (
    "temperature",
    "top_p",
    "presence_penalty",
    "frequency_penalty",
    "logit_bias",
    "seed",
    "stop",
)
_COMPLETION_SETTINGS = (*_SAME_NAME, "max_tokens", "logprobs")


class OpenAI(SdkBackend):
    """Needs the extra `openai`.

    Args:
        speculate: how many tokens a gen may run past its stop, to fill later variables.
        logprobs: whether variables get log-probabilities without asking. Some models have none.
        max_tokens: for a gen on raw text that sets none, where the API's own default is 16.
        max_calls: how many requests may be under way. Further ones wait.
        client_options: for `openai.AsyncOpenAI`, such as `api_key`, `base_url` and `timeout`.
    """

    def __init__(
        self,
        model: str,
        *,
        speculate: int = 0,
        logprobs: bool = True,
        max_tokens: int = 1024,
        max_calls: int = 16,
        **client_options: Any,
    ) -> None:
        super().__init__("openai", "AsyncOpenAI", client_options, max_calls, speculate)
        self._model = model
        self._defaults = {"logprobs": 0} if logprobs else {}
        self._max_tokens = max_tokens

    async def generate(
        self, prompt: Prompt, settings: Settings, on_text: OnText | None
    ) -> Variable:
        settings = {**self._defaults, **settings}
        chat = bool(prompt.messages)
        request = self._chat(prompt, settings) if chat else self._completion(prompt, settings)
        request |= {name: settings[name] for name in _SAME_NAME if name in settings}
        endpoint = self._client.chat.completions if chat else self._client.completions
        text, usage, finish = "", Usage(), None
        logprobs: list[TokenLogprob] = []
        with self._sdk_errors():
            async with await endpoint.create(
                model=self._model, stream=True, stream_options={"include_usage": True}, **request
            ) as chunks:
                async for chunk in chunks:
                    usage = _read_usage(chunk.usage) if chunk.usage else usage
                    for choice in chunk.choices:
                        text += (piece := (choice.delta.content if chat else choice.text) or "")
                        logprobs += (_chat_logprobs if chat else _text_logprobs)(choice.logprobs)
                        finish = choice.finish_reason or finish
                        if chat and choice.delta.refusal:
                            raise CallError("the model refused to answer", "ABORTED")
                        if on_text and piece:
                            on_text(piece)
        if finish not in ("stop", "length"):
            raise CallError(f"the answer was cut off: {finish or 'its stream ended'}", "ABORTED")
        return Variable(text, usage, tuple(logprobs), "stop" if finish == "stop" else "length")

    async def score(self, prompt: Prompt, choices: Sequence[str]) -> Scores:
        if prompt.messages:
            raise self._lacks("select in a message", "chat gives no log-probabilities of a prompt")
        text = self._completion(prompt, {})["prompt"]
        with self._sdk_errors():
            reply = await self._client.completions.create(
                model=self._model,
                prompt=[text, *(text + choice for choice in choices)],
                max_tokens=0,
                echo=True,
                logprobs=0,
            )
        answers = sorted(reply.choices, key=lambda answer: answer.index)
        alone, *joined = [_text_logprobs(answer.logprobs) for answer in answers]
        if not alone or len(joined) != len(choices):
            raise self._lacks("select", "the model gives no log-probabilities of a prompt")
        spellings: Any = [[entry.token for entry in each] for each in [alone, *joined]]
        first = min(len(os.path.commonprefix(spellings)), *(len(each) - 1 for each in joined))
        if first == 0:
            raise self._lacks("select", "a choice changes the prompt's first token")
        return [tuple(each[first:]) for each in joined], _read_usage(reply.usage)

    def _completion(self, prompt: Prompt, settings: Settings) -> dict[str, Any]:
        if "json_schema" in settings:
            raise self._lacks("json_schema outside a message")
        self._check(prompt, settings, _COMPLETION_SETTINGS)
        if prompt.media_kinds():
            raise self._lacks("image outside a message")
        limits = {name: settings[name] for name in ("max_tokens", "logprobs") if name in settings}
        return {"prompt": prompt.raw.text, "max_tokens": self._max_tokens, **limits}

    def _chat(self, prompt: Prompt, settings: Settings) -> dict[str, Any]:
        self._check(prompt, settings, (*_COMPLETION_SETTINGS, "json_schema"))
        if not prompt.opens_turn:
            raise self._lacks(
                "a gen that continues a message", "it must stand first in an assistant's answer"
            )
        request: dict[str, Any] = {"messages": [_write(m) for m in prompt.sent_messages]}
        if "max_tokens" in settings:
            request["max_completion_tokens"] = settings["max_tokens"]
        if "logprobs" in settings:
            request |= {"logprobs": True, "top_logprobs": settings["logprobs"]}
        if "json_schema" in settings:
            form = {"name": "answer", "strict": True, "schema": json.loads(settings["json_schema"])}
            request["response_format"] = {"type": "json_schema", "json_schema": form}
        return request


def _write(message: Message) -> dict[str, Any]:
    if all(isinstance(part, str) for part in message.parts):
        return {"role": message.role, "content": message.text}
    parts = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": picture_url(part)}}
        for part in message.parts
    ]
    return {"role": message.role, "content": parts}


def _read_usage(usage: Any) -> Usage:
    cached = usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
    return Usage(usage.prompt_tokens, cached or 0, usage.completion_tokens or 0)


def _chat_logprobs(logprobs: Any) -> list[TokenLogprob]:
    def read(entry: Any) -> TokenLogprob:
        top = tuple(map(read, getattr(entry, "top_logprobs", None) or ()))
        return TokenLogprob(bytes(entry.bytes or entry.token.encode()), entry.logprob, top=top)

    return [read(entry) for entry in (logprobs and logprobs.content) or ()]


def _text_logprobs(logprobs: Any) -> list[TokenLogprob]:
    if not logprobs or not logprobs.tokens:
        return []
    tops = logprobs.top_logprobs or [None] * len(logprobs.tokens)
    return [
        TokenLogprob(
            _token_bytes(token),
            logprob or 0.0,
            top=tuple(TokenLogprob(_token_bytes(t), p) for t, p in (top or {}).items()),
        )
        for token, logprob, top in zip(logprobs.tokens, logprobs.token_logprobs, tops, strict=True)
    ]


def _token_bytes(token: str) -> bytes:
    """A token that is not whole characters is written as in `bytes:\\xe2\\x80`."""
    if token.startswith("bytes:") and "\\x" in token:
        return token.removeprefix("bytes:").encode().decode("unicode_escape").encode("latin-1")
    return token.encode()
