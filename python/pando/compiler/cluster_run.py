"""A run whose calls the router makes. This side follows along, and so has the same text."""

from typing import Any

from pando import wire
from pando.backends.runtime import Runtime, read_variable
from pando.errors import CallError
from pando.nodes import Fork, Gen, Select
from pando.run import Cell, Run
from pando.sampling import Settings
from pando.variables import Variable


class ClusterRun(Run):
    def __init__(self, backend: Runtime, program: Any, defaults: Settings) -> None:
        super().__init__(backend)
        self._runtime = backend
        self._program = program
        self._defaults = defaults
        self._received: dict[int, Any] = {}
        self._rpc_end: CallError | None = None

    def send(self) -> None:
        """Does not block."""
        self._loop.call_soon_threadsafe(lambda: self._spawn(self._rpc(), self._end_rpc))

    async def _rpc(self) -> None:
        async with self.backend.slots:
            await self._runtime.run_program(
                self._program, self.arguments, self._defaults, self._receive, self.media_arguments
            )

    def _receive(self, response: Any) -> None:
        if response.HasField("variable"):
            self._received[response.variable.node] = response.variable
            self.changed.fire()
        if response.HasField("usage"):
            self.usage = wire.read_usage(response.usage)

    def _end_rpc(self, error: CallError | None) -> None:
        self.failure = error
        self._rpc_end = error or CallError("the router sent no value", "INTERNAL")

    async def _call(self, cell: Cell, step: Gen | Select) -> Variable:
        await self.changed.until(lambda: cell.node.id in self._received or self._rpc_end)
        if cell.node.id not in self._received:
            assert self._rpc_end
            raise self._rpc_end
        return read_variable(self._received.pop(cell.node.id))

    async def _fork(self, cell: Cell, step: Fork) -> None:
        """The router warms the prefix."""
