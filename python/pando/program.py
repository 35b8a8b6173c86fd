"""A Python function as a program."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from pando.backends.backend import Backend
from pando.compiler.compiled import Compiled
from pando.compiler.tracing import trace
from pando.local_run import LocalRun
from pando.run import Run
from pando.runnable import RESERVED_ARGUMENTS, Runnable
from pando.sampling import Settings
from pando.state import State

P = ParamSpec("P")
R = TypeVar("R")


class Function(Runnable, Generic[P, R]):
    """A program that the interpreter runs, with all of Python's control flow."""

    def __init__(self, body: Callable[Concatenate[State, P], R]) -> None:
        functools.update_wrapper(self, body, updated=())
        self.name = getattr(body, "__name__", "program")
        self._function: Callable[..., R] = body
        parameters = list(inspect.signature(body).parameters)
        if not parameters:
            raise TypeError(f"{self.name} needs a first parameter, for the prompt state")
        if taken := [name for name in parameters[1:] if name in RESERVED_ARGUMENTS]:
            raise TypeError(f"{self.name} has a parameter {taken[0]!r}, which is one of run's own")

    def __call__(self, s: State, /, *values: P.args, **arguments: P.kwargs) -> R:
        """Runs it as a part of another program, on that program's state."""
        if not isinstance(s, State):
            raise TypeError(f"call {self.name} with a program's state, or use {self.name}.run")
        return self._function(s, *values, **arguments)

    def compile(self, /, **constants: Any) -> Compiled:
        """Traces it into a graph. Raises TraceError if its steps depend on a variable's value.

        The graph's arguments are text. Any other parameter is fixed, by `constants` or its default.
        """
        return Compiled(trace(self.name, self._function, constants))

    def _new_run(self, backend: Backend, defaults: Settings, stream: bool) -> Run:
        return LocalRun(backend, defaults, stream)

    def _body(self, run: Run, values: Sequence[Any], arguments: Mapping[str, Any]) -> Any:
        with run.as_parent():
            returned = self._function(State(run), *values, **arguments)
            return asyncio.run(returned) if inspect.iscoroutine(returned) else returned

    async def _body_async(
        self, run: Run, values: Sequence[Any], arguments: Mapping[str, Any]
    ) -> Any:
        if inspect.iscoroutinefunction(self._function):
            with run.as_parent():
                return await self._function(State(run), *values, **arguments)
        return await super()._body_async(run, values, arguments)

    def _before_batch(self, backend: Backend) -> None:
        """Its prefix is not known until it runs."""


def function(body: Callable[Concatenate[State, P], R]) -> Function[P, R]:
    """Makes a program of a function, or an `async def`, whose first parameter is the state."""
    return Function(body)
