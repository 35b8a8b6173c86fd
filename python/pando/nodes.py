"""The steps of a program. The interpreter runs them as they come, and the compiler keeps them."""

from dataclasses import dataclass
from typing import Literal

from pando.sampling import Settings


@dataclass(frozen=True, slots=True)
class ArgumentText:
    name: str


@dataclass(frozen=True, slots=True)
class VariableText:
    node: int


Text = tuple[str | ArgumentText | VariableText, ...]


@dataclass(frozen=True, slots=True)
class Append:
    text: Text


@dataclass(frozen=True, slots=True)
class Turn:
    role: str


@dataclass(frozen=True, slots=True)
class Media:
    kind: Literal["image", "video"]
    # A file's bytes, a URL, or in a graph an argument. Until a state has taken it, also a path.
    content: bytes | str | ArgumentText
    frames: int | None = None


@dataclass(frozen=True, slots=True)
class Gen:
    name: str
    settings: Settings


@dataclass(frozen=True, slots=True)
class Select:
    name: str
    choices: tuple[Text, ...]
    method: Literal["mean", "sum"]


@dataclass(frozen=True, slots=True)
class Fork:
    count: int


@dataclass(frozen=True, slots=True)
class Join:
    nodes: tuple[int, ...]


Step = Append | Turn | Media | Gen | Select | Fork | Join


@dataclass(frozen=True, slots=True)
class Node:
    """As in inference.proto: it takes the prompt of the node `after`, or with 0 an empty one."""

    id: int
    after: int
    step: Step
    source: str
    branch: str

    def parts(self) -> Text:
        if isinstance(self.step, Select):
            return tuple(part for choice in self.step.choices for part in choice)
        return self.step.text if isinstance(self.step, Append) else ()

    def reads(self) -> list[int]:
        """The nodes whose variables it uses."""
        return [part.node for part in self.parts() if isinstance(part, VariableText)]

    def needs(self) -> list[int]:
        """The nodes without which it fails."""
        return [self.after, *self.reads()] if self.after else self.reads()

    def joins(self) -> tuple[int, ...]:
        """The nodes for which it only waits."""
        return self.step.nodes if isinstance(self.step, Join) else ()
