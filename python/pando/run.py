"""One run of a program: each node starts when those that it needs have ended."""

import asyncio
import contextlib
import itertools
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from pando import loop
from pando.backends.backend import Backend
from pando.errors import CallError
from pando.media import with_file_read
from pando.nodes import Append, ArgumentText, Fork, Gen, Media, Node, Select, Step, Text, Turn
from pando.prompt import Prompt
from pando.variables import Usage, Variable

T = TypeVar("T")
_current: "ContextVar[Run | None]" = ContextVar("pando_run", default=None)


@dataclass(eq=False, slots=True)
class Cell:
    """A node, and what has become of it."""

    node: Node
    after: "Cell | None" = field(repr=False)
    text: str = ""  # What it adds to the prompt, so far.
    media: Media | None = None  # With its argument's content, if it shows one.
    variable: Variable | None = None
    error: CallError | None = None
    ended: bool = False
    signal: loop.Signal = field(default_factory=loop.Signal)

    @property
    def name(self) -> str | None:
        return self.node.step.name if isinstance(self.node.step, Gen | Select) else None

    async def wait(self) -> None:
        await self.signal.until(lambda: self.ended)

    def check(self) -> None:
        """Raises a copy of its error, so that readers do not share a traceback."""
        if error := self.error:
            raise type(error)(error.reason, error.code, error.source) from error.__cause__

    def chain(self) -> "list[Cell]":
        """The cells that make up its prompt, ending with itself."""
        cells = [self]
        while cells[-1].after:
            cells.append(cells[-1].after)
        return cells[::-1]

    def prompt(self) -> Prompt:
        return Prompt.of(
            cell.node.step if isinstance(cell.node.step, Turn) else cell.media or cell.text
            for cell in self.chain()
        )


class Run(ABC):
    """Any thread may call the methods that are no coroutines. The rest is for the loop's thread."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.arguments: Mapping[str, str] = {}
        self.media_arguments: Mapping[str, str | bytes] = {}
        self.cells: dict[int, Cell] = {}
        self.main: list[Cell] = []  # Those outside any fork, in order.
        self.usage = Usage()
        self.failure: CallError | None = None  # Of the run as a whole, and so of no one line.
        self.changed = loop.Signal()
        self.closed = False  # No more nodes will come.
        self._loop = loop.get()
        self._ids = itertools.count(1)
        self._tasks: set[asyncio.Task[None]] = set()
        self._cancelled = False
        self._children: weakref.WeakSet[Run] | None = None
        if parent := _current.get():
            self._loop.call_soon_threadsafe(parent._adopt, self)

    @contextlib.contextmanager
    def as_parent(self) -> Iterator[None]:
        """Runs that start in the block are cancelled with this one."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def add(self, after: int, step: Step, source: str, branch: str) -> int:
        if isinstance(step, Media):
            step = with_file_read(step, source)
        node = Node(next(self._ids), after, step, source, branch)
        self.submit(node, is_main=not branch)
        return node.id

    def submit(self, node: Node, is_main: bool) -> None:
        """Does not block. The nodes that it names must have been submitted."""
        cell = self.cells[node.id] = Cell(node, self.cells.get(node.after))
        self._loop.call_soon_threadsafe(self._start, cell, is_main)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._close)

    def cancel(self) -> None:
        """Ends the calls under way, and fails every node that has not ended or is yet to come."""
        self._cancelled = True
        self._loop.call_soon_threadsafe(self._cancel_tasks)

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """As `loop.wait`, but Ctrl-C cancels the run."""
        try:
            return loop.wait(coroutine)
        except KeyboardInterrupt:
            self.cancel()
            raise

    def live(self, source: str) -> "Run":
        return self

    def read(self, node: int, source: str) -> str:
        return self.ended_cell(node).text

    async def read_async(self, node: int, source: str) -> str:
        await loop.wait_async(self.cells[node].wait())
        return self.read(node, source)

    def ended_cell(self, node: int) -> Cell:
        """Waits for it, and raises its error."""
        cell = self.cells[node]
        if not cell.ended:
            self.wait(cell.wait())
        cell.check()
        return cell

    @property
    def done(self) -> bool:
        return self.closed and not self._tasks

    @abstractmethod
    async def _call(self, cell: Cell, step: Gen | Select) -> Variable: ...

    @abstractmethod
    async def _fork(self, cell: Cell, step: Fork) -> None: ...

    def _resolve(self, text: Text) -> str:
        return "".join(map(self._resolve_part, text))

    def _resolve_part(self, part: Any) -> str:
        if isinstance(part, str):
            return part
        if isinstance(part, ArgumentText):
            return self.arguments[part.name]
        return self.cells[part.node].text

    def _close(self) -> None:
        self.closed = True
        self.changed.fire()

    def _cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        for child in list(self._children or ()):
            child.cancel()

    def _adopt(self, child: "Run") -> None:
        self._children = self._children or weakref.WeakSet()
        self._children.add(child)
        if self._cancelled:
            child.cancel()

    def _start(self, cell: Cell, is_main: bool) -> None:
        if is_main:
            self.main.append(cell)
        self._spawn(self._execute(cell), partial(self._end, cell))

    def _spawn(
        self, work: Coroutine[Any, Any, None], on_end: Callable[[CallError | None], None]
    ) -> None:
        def finish(task: asyncio.Task[None]) -> None:
            on_end(_failure(task))  # First, since other threads may read the cells once `done`.
            self._tasks.remove(task)
            self.changed.fire()

        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finish)
        if self._cancelled:
            task.cancel()

    async def _execute(self, cell: Cell) -> None:
        for node in cell.node.needs():
            await self.cells[node].wait()
            if error := self.cells[node].error:
                cell.error = error
                return
        for node in cell.node.joins():
            await self.cells[node].wait()
        step = cell.node.step
        if isinstance(step, Append):
            cell.text = self._resolve(step.text)
        elif isinstance(step, Media):
            cell.media = step
            if isinstance(step.content, ArgumentText):
                cell.media = replace(step, content=self.media_arguments[step.content.name])
        elif isinstance(step, Fork):
            await self._fork(cell, step)
        elif isinstance(step, Gen | Select):
            variable = await self._call(cell, step)
            cell.variable = replace(variable, name=step.name, branch=cell.node.branch)
            cell.text = variable.text

    def _end(self, cell: Cell, error: CallError | None) -> None:
        if error and error is self.failure:
            cell.error = error
        elif error:
            cell.error = type(error)(error.reason, error.code, error.source or cell.node.source)
            cell.error.__cause__ = error.__cause__
        cell.ended = True
        cell.signal.fire()


def _failure(task: "asyncio.Task[None]") -> CallError | None:
    if task.cancelled():
        return CallError("the program was cancelled", "CANCELLED")
    error = task.exception()
    if error is None or isinstance(error, CallError):
        return error
    failure = CallError(f"{type(error).__name__}: {error}")
    failure.__cause__ = error
    return failure
