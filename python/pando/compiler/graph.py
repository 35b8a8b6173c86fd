"""A whole program, known before it runs."""

import graphlib
from collections.abc import Iterable, Mapping, Sequence

from pando.errors import ProgramError
from pando.media import to_content, with_file_read
from pando.nodes import Append, ArgumentText, Fork, Gen, Media, Node, Select, Turn
from pando.primitives import plain
from pando.prompt import Prompt
from pando.sampling import Sampling
from pando.state import MAX_BRANCHES

# The router's limits too.
MAX_NODES = 4096
MAX_PARTS = 65536
MAX_CHOICES = 256


class Graph:
    """Immutable. Raises ProgramError for one that is malformed or over the limits."""

    def __init__(
        self, name: str, arguments: Mapping[str, str | None], nodes: Iterable[Node], result: int
    ) -> None:
        self.name = name
        self.arguments = dict(arguments)  # With their defaults.
        self.result = result
        self.nodes: dict[int, Node] = {}  # Each after all for which it waits.
        for node in nodes:
            if node.id < 1 or node.id in self.nodes:
                raise _refusal(node, "needs an id above 0 that no other node has")
            self.nodes[node.id] = node
        self._check_size()
        self._shown: dict[str, Node] = {}  # For each argument that is a picture, a node with it.
        self._written: set[str] = set()  # The arguments that stand in some text.
        for node in self.nodes.values():
            self._check_names(node)
            self._note_arguments(node)
            _check_step(node)
        if result not in self.nodes and (result or self.nodes):
            raise ProgramError(f"the result is node {result}, which does not exist")
        self._sort()

    def main(self) -> list[Node]:
        """The nodes that make the result's prompt, in order."""
        chain, node = [], self.result
        while node:
            chain.append(self.nodes[node])
            node = chain[-1].after
        return chain[::-1]

    def constant_prefix(self) -> Prompt:
        """What stands before any argument, variable or fork."""
        pieces: list[str | Media | Turn] = []
        for node in self.main():
            if isinstance(node.step, Turn | Media) and not _shown_argument(node):
                pieces.append(node.step)
                continue
            if not isinstance(node.step, Append):
                break
            for part in node.step.text:
                if not isinstance(part, str):
                    return Prompt.of(pieces)
                pieces.append(part)
        return Prompt.of(pieces)

    def bind(
        self, values: Sequence[object], named: Mapping[str, object]
    ) -> tuple[dict[str, str], dict[str, str | bytes]]:
        """The arguments' texts, and the bytes or URLs of those that are pictures or clips."""
        given = dict(zip(self.arguments, values, strict=False))
        if len(given) < len(values) or given.keys() & named.keys():
            raise TypeError(f"{self.name} takes each of {list(self.arguments)} once")
        bound = {name: text for name, text in self.arguments.items() if text is not None}
        media: dict[str, str | bytes] = {}
        for name, value in {**given, **named}.items():
            if name not in self.arguments:
                raise TypeError(f"{self.name} has no argument {name!r}: {list(self.arguments)}")
            if name in self._shown:
                media[name] = _read_argument(self._shown[name], value)
                if name not in self._written:
                    continue
            if not isinstance(value, str):
                raise TypeError(
                    f"{name} is {type(value).__name__}, but a compiled program's arguments are "
                    f"text; convert it, or fix it with compile({name}=...)"
                )
            bound[name] = plain(value)
        if missing := [name for name in self.arguments if name not in bound | media]:
            raise TypeError(f"{self.name} needs the argument {missing[0]!r}")
        return bound, media

    def _check_size(self) -> None:
        nodes = self.nodes.values()
        branches = sum(node.step.count for node in nodes if isinstance(node.step, Fork))
        for what, count, limit in [
            ("nodes", len(nodes), MAX_NODES),
            ("branches in its forks", branches, MAX_BRANCHES),
            ("parts of text", sum(len(node.parts()) for node in nodes), MAX_PARTS),
        ]:
            if count > limit:
                raise ProgramError(f"the program has {count:,} {what} but the limit is {limit:,}")

    def _check_names(self, node: Node) -> None:
        for read in node.reads():
            if read not in self.nodes or not isinstance(self.nodes[read].step, Gen | Select):
                raise _refusal(node, f"uses an unknown variable: node {read} is no gen or select")
        for other in [*node.needs(), *node.joins()]:
            if other not in self.nodes:
                raise _refusal(node, f"follows node {other}, which does not exist")

    def _note_arguments(self, node: Node) -> None:
        names = [part.name for part in node.parts() if isinstance(part, ArgumentText)]
        self._written.update(names)
        if shown := _shown_argument(node):
            names.append(shown.name)
            self._shown[shown.name] = node
            if self.arguments.get(shown.name) is not None:
                remedy = f"drop it, or use compile({shown.name}=...)"
                raise _refusal(node, f"shows {shown.name!r}, which cannot have a default; {remedy}")
        for name in names:
            if name not in self.arguments:
                raise _refusal(node, f"uses the unknown argument {name!r}")

    def _sort(self) -> None:
        waits = {node.id: [*node.needs(), *node.joins()] for node in self.nodes.values()}
        try:
            order = list(graphlib.TopologicalSorter(waits).static_order())
        except graphlib.CycleError as error:
            raise _refusal(self.nodes[error.args[1][0]], "is on a cycle") from None
        self.nodes = {node: self.nodes[node] for node in order}


def _shown_argument(node: Node) -> ArgumentText | None:
    content = node.step.content if isinstance(node.step, Media) else None
    return content if isinstance(content, ArgumentText) else None


def _read_argument(node: Node, value: object) -> str | bytes:
    assert isinstance(node.step, Media)
    media = Media(node.step.kind, to_content(value, node.step.kind, node.source))
    content = with_file_read(media, node.source).content
    assert not isinstance(content, ArgumentText)
    return content


def _check_step(node: Node) -> None:
    step = node.step
    if isinstance(step, Fork) and step.count < 1:
        raise _refusal(node, "is a fork with no branch")
    if isinstance(step, Select) and not 1 <= len(step.choices) <= MAX_CHOICES:
        raise _refusal(node, f"has {len(step.choices)} choices but must have 1 to {MAX_CHOICES}")
    if isinstance(step, Gen) and (others := step.settings.keys() - Sampling.__annotations__):
        raise _refusal(node, f"sets {min(others)}, which a gen cannot")


def _refusal(node: Node, problem: str) -> ProgramError:
    return ProgramError(f"{node.source}: node {node.id} {problem}".removeprefix(": "))
