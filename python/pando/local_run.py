"""A run whose calls this process makes, one request for each."""

import contextlib
from functools import partial

from pando import speculation
from pando.backends.backend import Backend
from pando.errors import CallError
from pando.nodes import Append, Fork, Gen, Join, Select
from pando.run import Cell, Run
from pando.sampling import Settings, merged
from pando.variables import Variable


class LocalRun(Run):
    def __init__(self, backend: Backend, defaults: Settings, stream: bool) -> None:
        super().__init__(backend)
        self._defaults = defaults
        self._stream = stream
        self._ahead: dict[int, speculation.Ahead] = {}  # What the model wrote past each gen.

    async def _call(self, cell: Cell, step: Gen | Select) -> Variable:
        if isinstance(step, Gen):
            return await self._gen(cell, merged(self._defaults, step.settings))
        return await self._select(cell, step)

    async def _gen(self, cell: Cell, settings: Settings) -> Variable:
        if self.backend.speculate and speculation.allows(settings):
            if (ahead := self._ahead_of(cell)) and (taken := ahead.take(settings)):
                variable, self._ahead[cell.node.id] = taken
                return variable
            if "stop" in settings:
                return await self._speculate(cell, settings)
        return await self._generate(cell, settings, self._stream and not cell.node.branch)

    async def _speculate(self, cell: Cell, settings: Settings) -> Variable:
        longer = speculation.past_stop(settings, self.backend.speculate)
        try:
            reply = await self._generate(cell, longer, stream=False)
        except CallError as error:
            # It may be too long for the model, or be filtered for what follows the stop.
            if error.code not in ("INVALID_ARGUMENT", "ABORTED"):
                raise
            return await self._generate(cell, settings, stream=False)
        if taken := speculation.Ahead(reply, settings).take(settings):
            variable, self._ahead[cell.node.id] = taken
        else:
            variable = await self._generate(cell, settings, stream=False)
        return speculation.charged(variable, reply.usage)

    def _ahead_of(self, cell: Cell) -> speculation.Ahead | None:
        """What is left of the last gen's text, if all that came since agrees with it."""
        since: list[str] = []
        earlier = cell.after
        while earlier and isinstance(earlier.node.step, Append | Join):
            since.append(earlier.text)
            earlier = earlier.after
        ahead = self._ahead.get(earlier.node.id) if earlier else None
        return ahead.skip("".join(reversed(since))) if ahead else None

    async def _generate(self, cell: Cell, settings: Settings, stream: bool) -> Variable:
        on_text = partial(self._add_text, cell) if stream else None
        async with self.backend.slots:
            variable = await self.backend.generate(cell.prompt(), settings, on_text)
        self.usage += variable.usage
        return variable

    def _add_text(self, cell: Cell, text: str) -> None:
        cell.text += text
        self.changed.fire()

    async def _select(self, cell: Cell, step: Select) -> Variable:
        choices = [self._resolve(choice) for choice in step.choices]
        async with self.backend.slots:
            tokens, usage = await self.backend.score(cell.prompt(), choices)
        self.usage += usage
        scores = [
            sum(t.logprob for t in each) / (max(1, len(each)) if step.method == "mean" else 1)
            for each in tokens
        ]
        best = scores.index(max(scores))
        return Variable(choices[best], usage, tokens[best], scores=tuple(scores))

    async def _fork(self, cell: Cell, step: Fork) -> None:
        # What is wrong with the prompt will be raised by the branches' own calls.
        with contextlib.suppress(CallError):
            if step.count > 1 and not (prompt := cell.prompt()).is_empty:
                async with self.backend.slots:
                    usage = await self.backend.warm(prompt)
                self.usage += usage
