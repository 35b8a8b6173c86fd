"""A Runtime that notes its calls, so that an ideal cache can be given the same ones."""

import uuid
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from pando.backends.backend import OnText, Scores
from pando.backends.grpc_channel import access_from_variables
from pando.backends.runtime import Runtime
from pando.prompt import Prompt
from pando.sampling import Settings
from pando.variables import Usage, Variable


class Recorder(Runtime):
    """Without `cache`, each call has a salt of its own.

    A fork's warming is no request of the program's: it counts only as hits that were not had.
    """

    def __init__(self, address: str, model: str, cache: bool, max_calls: int) -> None:
        super().__init__(address, model=model, max_calls=max_calls, **access_from_variables())
        self._cache = cache
        self.restart()

    def restart(self) -> None:
        """Forgets its calls, and goes on with a cold cache."""
        self._common["cache_salt"] = uuid.uuid4().hex
        self._calls: list[tuple[Prompt, list[int | None]]] = []
        self.prompt_tokens = 0
        self.cached_tokens = 0

    async def generate(
        self, prompt: Prompt, settings: Settings, on_text: OnText | None
    ) -> Variable:
        self._renew_salt()
        variable = await super().generate(prompt, settings, on_text)
        self._calls.append((prompt, [entry.token_id for entry in variable.logprobs]))
        self._count(variable.usage)
        return variable

    async def score(self, prompt: Prompt, choices: Sequence[str]) -> Scores:
        self._renew_salt()
        tokens, usage = await super().score(prompt, choices)
        for choice in choices:
            longer = deepcopy(prompt)
            (longer.messages or [longer.raw])[-1].parts.append(choice)
            self._calls.append((longer, []))
        self._count(usage)
        return tokens, usage

    async def warm(self, prompt: Prompt) -> Usage:
        usage = await super().warm(prompt) if self._cache else Usage()
        self.cached_tokens -= usage.prompt_tokens - usage.cached_tokens
        return usage

    async def exchanges(self) -> list[dict[str, Any]]:
        """The tokens of each call, in the order in which they ended."""
        exchanges = []
        for prompt, output in self._calls:
            request = {"model": self._common["model"], **await self._fields(prompt)}
            reply = await self._channel.call("Tokenize", request)
            exchanges.append({"prompt": list(reply.tokens), "output": output})
        return exchanges

    def _renew_salt(self) -> None:
        if not self._cache:
            self._common["cache_salt"] = uuid.uuid4().hex

    def _count(self, usage: Usage) -> None:
        self.prompt_tokens += usage.prompt_tokens
        self.cached_tokens += usage.cached_tokens
