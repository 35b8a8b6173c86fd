"""What a program adds to a prompt state, besides text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from pando.errors import ProgramError, callers_line
from pando.media import File, PillowImage, to_content
from pando.nodes import Gen, Media, Select, Turn
from pando.sampling import Sampling, to_settings

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, slots=True)
class EndTurn:
    pass


Item = str | Gen | Select | Media | Turn | EndTurn


@dataclass(frozen=True, slots=True)
class Expression:
    """Text and primitives, joined with `+`. Nothing runs until it is added to a state."""

    items: tuple[tuple[Item, str], ...]  # With the line of each. That of text is empty.

    def __add__(self, other: "str | Expression") -> "Expression":
        return Expression(self.items + as_expression(other, callers_line()).items)

    def __radd__(self, other: str) -> "Expression":
        return Expression(as_expression(other, callers_line()).items + self.items)

    def __format__(self, spec: str) -> str:
        raise ProgramError(f"{callers_line()}: join a primitive to text with +, not in a format")


def plain(text: str) -> str:
    """The characters of a str's subclass, or of what stands for a str in a trace."""
    return str.__str__(text) if issubclass(type(text), str) else str(text)


def as_expression(value: object, source: str) -> Expression:
    if isinstance(value, Expression):
        return value
    if isinstance(value, str):
        return Expression(((plain(value), ""),))
    raise TypeError(f"{source}: a prompt takes text and primitives, not {type(value).__name__}")


def _checked_name(name: object, source: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"{source}: a variable's name is text, not {type(name).__name__}")
    return plain(name)


def gen(name: str = "", **sampling: "Unpack[Sampling]") -> Expression:
    """Has the model go on with the prompt, and keeps what it writes as the variable `name`."""
    source = callers_line()
    step = Gen(_checked_name(name, source), to_settings(sampling, source))
    return Expression(((step, source),))


def select(
    name: str = "", choices: Iterable[str] = (), *, method: Literal["mean", "sum"] = "mean"
) -> Expression:
    """Appends the likeliest choice, and keeps it as the variable `name`.

    Choices are ranked by the mean log-probability of their tokens, which does not favour short
    ones, or by the sum. Each is tokenized together with the prompt.
    """
    source = callers_line()
    listed = [] if isinstance(choices, str) else list(choices)
    texts = [plain(choice) for choice in listed if isinstance(choice, str)]
    if not texts or len(texts) < len(listed) or "" in texts:
        raise ProgramError(f"{source}: select needs a list of choices that are text, none empty")
    if method not in ("mean", "sum"):
        raise ProgramError(f'{source}: method is {method!r} but must be "mean" or "sum"')
    step = Select(_checked_name(name, source), tuple((text,) for text in texts), method)
    return Expression(((step, source),))


def _message(role: str, content: str | Expression, source: str) -> Expression:
    inner = as_expression(content, source).items
    return Expression(((Turn(role), source), *inner, (EndTurn(), source)))


def system(content: str | Expression) -> Expression:
    """A system message, which the model's own chat template writes."""
    return _message("system", content, callers_line())


def user(content: str | Expression) -> Expression:
    """A user's message."""
    return _message("user", content, callers_line())


def assistant(content: str | Expression) -> Expression:
    """An assistant's message."""
    return _message("assistant", content, callers_line())


def image(content: File | PillowImage) -> Expression:
    """A picture: a path, which this process reads, a file's bytes, a URL or a Pillow image."""
    source = callers_line()
    return Expression(((Media("image", to_content(content, "image", source)), source),))


def video(content: File, frames: int | None = None) -> Expression:
    """A clip, named as a picture is. The model sees so many evenly spaced frames, by default 8."""
    source = callers_line()
    if frames is not None and (type(frames) is not int or not 0 < frames < 2**31):
        raise ProgramError(f"{source}: frames is {frames!r} but must be a whole number from 1")
    return Expression(((Media("video", to_content(content, "video", source), frames), source),))
