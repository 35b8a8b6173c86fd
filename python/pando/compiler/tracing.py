"""Runs a function with placeholders for its arguments and variables, and keeps its steps."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any, NoReturn

from pando.compiler.graph import MAX_NODES, Graph
from pando.compiler.placeholders import (
    DAMAGED_MARK,
    MARK,
    JoinablePandoPlaceholder,
    PandoPlaceholder,
    mark,
)
from pando.errors import ProgramError, TraceError, line
from pando.media import with_file_read
from pando.nodes import Append, ArgumentText, Gen, Media, Node, Select, Step, Text, VariableText
from pando.primitives import plain
from pando.state import State


def trace(name: str, function: Callable[..., Any], constants: Mapping[str, Any]) -> Graph:
    def unless_joined(is_opaque: Callable[[str], bool]) -> Graph | None:
        try:
            return _Trace(function, is_opaque).graph(name, constants)
        except TraceError as error:
            if not str(error.__cause__).startswith("sequence item"):
                raise
            return None

    if graph := unless_joined(lambda origin: True):
        return graph
    # str.join takes only a real str, which hides other uses. So each origin is also tried opaque.
    joinable = _Trace(function, lambda origin: False)
    graph = joinable.graph(name, constants)
    for origin in joinable.origins():
        unless_joined(origin.__eq__)
    return graph


@dataclass
class _Read:
    part: ArgumentText | VariableText
    source: str
    reached_prompt: bool = False

    @property
    def origin(self) -> str:
        """An argument's name, or the line that read a variable."""
        return self.part.name if isinstance(self.part, ArgumentText) else self.source


class _Trace:
    def __init__(self, function: Callable[..., Any], is_opaque: Callable[[str], bool]) -> None:
        self._function = function
        self._is_opaque = is_opaque
        self._nodes: list[Node] = []
        self._reads: list[_Read] = []  # By the number in their marks.
        self._sources = {line(inspect.getfile(inspect.unwrap(function)), 0).rpartition(":")[0]}
        self._refusal: TraceError | None = None  # Kept, since the function may catch it.

    def graph(self, name: str, constants: Mapping[str, Any]) -> Graph:
        state = State(self)
        call, arguments = self._bind(state, constants)
        try:
            returned = _finish(self._function(*call.args, **call.kwargs))
        except Exception as error:
            self._explain(error)
            raise
        self._note_returned(returned)
        self._check_reads()
        return Graph(name, arguments, self._nodes, state._last)

    def origins(self) -> list[str]:
        return list(dict.fromkeys(read.origin for read in self._reads))

    def add(self, after: int, step: Step, source: str, branch: str) -> int:
        if len(self._nodes) == MAX_NODES:
            raise ProgramError(f"{source}: the program has more than {MAX_NODES:,} nodes")
        if isinstance(step, Gen | Select) and DAMAGED_MARK.search(step.name):
            self._refuse(step.name, source)
        if isinstance(step, Gen) and DAMAGED_MARK.search(settings := str(step.settings)):
            self._refuse(settings, source)
        if isinstance(step, Append):
            step = Append(self._split(step.text, source))
        elif isinstance(step, Media):
            step = self._show(step, source)
        elif isinstance(step, Select):
            step = replace(step, choices=tuple(self._split(c, source) for c in step.choices))
        self._nodes.append(Node(len(self._nodes) + 1, after, step, source, branch))
        return len(self._nodes)

    def read(self, node: int, source: str) -> str:
        self._sources.add(source.rpartition(":")[0])
        text: str = self._stand_in(VariableText(node), source)
        return text

    async def read_async(self, node: int, source: str) -> str:
        return self.read(node, source)

    def live(self, source: str) -> NoReturn:
        self._raise(f"{source}: cannot trace a program that looks at its own run")

    def _bind(
        self, state: State, constants: Mapping[str, Any]
    ) -> tuple[inspect.BoundArguments, dict[str, str | None]]:
        signature = inspect.signature(self._function)
        call = signature.bind_partial(state, **constants)
        arguments: dict[str, str | None] = {}
        for name, parameter in signature.parameters.items():
            variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            required = parameter.default is parameter.empty
            is_text = required or isinstance(parameter.default, str)
            if is_text and not variadic and name not in call.arguments:
                arguments[name] = None if required else parameter.default
                call.arguments[name] = self._stand_in(ArgumentText(name), "")
        call.apply_defaults()
        return call, arguments

    def _stand_in(self, part: ArgumentText | VariableText, source: str) -> Any:
        self._reads.append(read := _Read(part, source))
        placeholder = PandoPlaceholder if self._is_opaque(read.origin) else JoinablePandoPlaceholder
        return placeholder(mark(len(self._reads) - 1), self._refuse)

    def _split(self, text: Text, source: str) -> Text:
        parts: list[str | ArgumentText | VariableText] = []
        for index, piece in enumerate(MARK.split(str(text[0]))):
            if index % 2:
                self._reads[int(piece)].reached_prompt = True
                parts.append(self._reads[int(piece)].part)
            elif DAMAGED_MARK.search(piece) or "\ud800" in piece or "\ud801" in piece:
                self._refuse(piece, source)
            elif piece:
                parts.append(piece)
        return tuple(parts)

    def _show(self, media: Media, source: str) -> Media:
        """What it shows is an argument, whole, or else is read now and kept in the graph."""
        if isinstance(media.content, str):
            parts = self._split((media.content,), source)
            if len(parts) == 1 and isinstance(parts[0], ArgumentText):
                return replace(media, content=parts[0])
            if MARK.search(media.content):
                self._refuse(media.content, source)
        return with_file_read(media, source)

    def _note_returned(self, value: object) -> None:
        """A variable that is only returned had no say in the steps."""
        if isinstance(value, str):
            for number in MARK.findall(plain(value)):
                self._reads[int(number)].reached_prompt = True
        elif isinstance(value, dict | list | tuple):
            for item in value.values() if isinstance(value, dict) else value:
                self._note_returned(item)

    def _check_reads(self) -> None:
        """A variable that was read and reached no prompt was used by Python in some other way."""
        if self._refusal:
            raise self._refusal
        for number, read in enumerate(self._reads):
            if isinstance(read.part, VariableText) and not read.reached_prompt:
                self._refuse(mark(number), read.source)

    def _explain(self, error: Exception) -> None:
        """Raises TraceError if the function failed for want of a real value."""
        if self._refusal:
            raise self._refusal
        if DAMAGED_MARK.search(str(error)):
            frames = reversed(list(traceback.walk_tb(error.__traceback__)))
            cause = None if "\\ud800" in ascii(str(error)) else error  # A mark would fill pages.
            raise TraceError(self._describe(str(error), self._own_line(frames))) from cause
        if not isinstance(error, ProgramError):
            self._check_reads()

    def _own_line(self, frames: Iterable[tuple[FrameType, int]]) -> str:
        """The first that is the program's, and not a library's."""
        lines = (line(frame.f_code.co_filename, number) for frame, number in frames)
        return next((each for each in lines if each.rpartition(":")[0] in self._sources), "")

    def _refuse(self, text: str, source: str = "") -> NoReturn:
        source = source or self._own_line(traceback.walk_stack(sys._getframe()))
        self._raise(self._describe(text, source))

    def _describe(self, text: str, source: str) -> str:
        what, remedy = "an argument or a generated value", "run it without compile()"
        found = DAMAGED_MARK.search(text)
        if found and found[1] and int(found[1]) < len(self._reads):
            part = self._reads[int(found[1])].part
            if isinstance(part, ArgumentText):
                what = f"the argument {part.name!r}"
                remedy = f"fix it with compile({part.name}=...), or {remedy}"
            elif isinstance(step := self._nodes[part.node - 1].step, Gen | Select):
                what = f"the generated value {step.name!r}"
        return (
            f"{source}: cannot trace a program that branches on or computes with {what}; {remedy}"
        )

    def _raise(self, message: str) -> NoReturn:
        self._refusal = self._refusal or TraceError(message)
        raise self._refusal


def _finish(returned: Any) -> Any:
    """Runs an `async def` to its end, which it reaches at once if it awaits only its variables."""
    if not inspect.iscoroutine(returned):
        return returned
    try:
        returned.send(None)
    except StopIteration as end:
        return end.value
    frame = returned.cr_frame
    source = line(frame.f_code.co_filename, frame.f_lineno) if frame else ""
    returned.close()
    raise TraceError(f"{source}: cannot trace a program that awaits anything but its variables")
