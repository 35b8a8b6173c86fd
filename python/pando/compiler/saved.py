"""A graph as the message `Program`, and as a file: that message in JSON."""

import json
from collections.abc import Iterable
from typing import Any

from google.protobuf import json_format

from pando import wire
from pando.compiler.graph import Graph
from pando.errors import ProgramError
from pando.media import VIDEO_KIND, to_fields
from pando.nodes import (
    Append,
    ArgumentText,
    Fork,
    Gen,
    Join,
    Media,
    Node,
    Select,
    Step,
    Text,
    Turn,
    VariableText,
)
from pando.sampling import read_settings

# A program is written in the oldest version that can hold it. 2 adds pictures and clips.
VERSION = 2
_Program = wire.message_type("Program")
_METHOD_SUM = 1


def to_message(graph: Graph) -> Any:
    return _Program(
        version=_version_for(graph.nodes.values()),
        name=graph.name,
        arguments=[{"name": k, "default_value": v} for k, v in graph.arguments.items()],
        nodes=[
            {"id": n.id, "after": n.after, "source": n.source, "branch": n.branch}
            | _write_step(n.step)
            for _, n in sorted(graph.nodes.items())
        ],
        result=graph.result,
    )


def to_json(graph: Graph) -> str:
    record = json_format.MessageToDict(to_message(graph), preserving_proto_field_name=True)
    return json.dumps(record, indent=1, ensure_ascii=False) + "\n"


def from_json(content: bytes) -> Graph:
    try:
        record = json.loads(content)
        version = record.get("version") if isinstance(record, dict) else None
        if version not in range(1, VERSION + 1):
            raise ProgramError(f"its version is {version!r}, and this package reads 1 to {VERSION}")
        message = json_format.ParseDict(record, _Program())
    except (ValueError, TypeError, RecursionError, json_format.ParseError) as error:
        raise ProgramError(f"not a saved program that can be read: {error}") from None
    arguments = {
        each.name: each.default_value if each.HasField("default_value") else None
        for each in message.arguments
    }
    nodes = [Node(n.id, n.after, _read_step(n), n.source, n.branch) for n in message.nodes]
    if message.version < (needed := _version_for(nodes)):
        raise ProgramError(f"its version is {message.version}, but a show needs {needed}")
    return Graph(message.name, arguments, nodes, message.result)


def _version_for(nodes: Iterable[Node]) -> int:
    return 2 if any(isinstance(node.step, Media) for node in nodes) else 1


def _write_text(text: Text) -> dict[str, Any]:
    def write(part: str | ArgumentText | VariableText) -> dict[str, Any]:
        if isinstance(part, str):
            return {"literal": part}
        return (
            {"argument": part.name} if isinstance(part, ArgumentText) else {"variable": part.node}
        )

    return {"parts": list(map(write, text))}


def _write_step(step: Step) -> dict[str, Any]:
    match step:
        case Append(text):
            return {"append": _write_text(text)}
        case Turn(role):
            return {"turn": {"role": role}}
        case Gen(name, settings):
            return {"gen": {"name": name, "sampling": settings}}
        case Select(name, choices, method):
            texts = list(map(_write_text, choices))
            number = _METHOD_SUM if method == "sum" else 0
            return {"select": {"name": name, "choices": texts, "method": number}}
        case Fork(count):
            return {"fork": {"count": count}}
        case Join(nodes):
            return {"join": {"nodes": nodes}}
    argument = step.content.name if isinstance(step.content, ArgumentText) else ""
    return {"show": {"media": to_fields(step), "argument": argument}}


def _read_text(text: Any, node: int) -> Text:
    def read(part: Any) -> str | ArgumentText | VariableText:
        match part.WhichOneof("kind"):
            case "literal":
                return str(part.literal)
            case "argument":
                return ArgumentText(part.argument)
            case "variable":
                return VariableText(part.variable)
        raise ProgramError(f"node {node} has an empty part")

    return tuple(map(read, text.parts))


def _read_show(show: Any, node: int) -> Media:
    media = show.media
    source = media.WhichOneof("source")
    if bool(source) == bool(show.argument):
        raise ProgramError(f"node {node} must show one of data, a URL and an argument")
    if media.kind not in (0, VIDEO_KIND) or media.offset:
        raise ProgramError(f"node {node} shows an unknown kind, or has an offset")
    return Media(
        "video" if media.kind else "image",
        getattr(media, source) if source else ArgumentText(show.argument),
        media.frames if media.HasField("frames") else None,
    )


def _read_step(node: Any) -> Step:
    match node.WhichOneof("step"):
        case "append":
            return Append(_read_text(node.append, node.id))
        case "turn":
            return Turn(node.turn.role)
        case "gen":
            return Gen(node.gen.name, read_settings(node.gen.sampling))
        case "select" if node.select.method in (0, _METHOD_SUM):
            choices = tuple(_read_text(choice, node.id) for choice in node.select.choices)
            return Select(node.select.name, choices, "sum" if node.select.method else "mean")
        case "show":
            return _read_show(node.show, node.id)
        case "fork":
            return Fork(node.fork.count)
        case "join":
            return Join(tuple(node.join.nodes))
    raise ProgramError(f"node {node.id} has no step that this package knows")
