"""A graph for people: as a listing, and in Graphviz's DOT."""

from pando.compiler.graph import Graph
from pando.nodes import (
    Append,
    ArgumentText,
    Fork,
    Gen,
    Join,
    Media,
    Node,
    Select,
    Text,
    Turn,
    VariableText,
)

_EXCERPT = 40


def to_listing(graph: Graph) -> str:
    lines = [f"{graph.name}({', '.join(graph.arguments)})"]
    for _, node in sorted(graph.nodes.items()):
        indent = "  " * (node.branch.count(".") + 1 if node.branch else 0)
        lines.append(f"{node.id:4} after {node.after:<4}{indent}{_label(node)}  # {node.source}")
    return "\n".join(lines)


def to_dot(graph: Graph) -> str:
    """A solid arrow hands on a prompt, a dashed one a variable, and a dotted one is a join's."""
    lines = [f"digraph {_quoted(graph.name)} {{", '  node [shape=box, fontname="monospace"];']
    for _, node in sorted(graph.nodes.items()):
        fill = ', style=filled, fillcolor="#d9ead3"' if isinstance(node.step, Gen | Select) else ""
        lines.append(f"  {node.id} [label={_quoted(f'{node.id}: {_label(node)}')}{fill}];")
        lines += [f"  {node.after} -> {node.id};"] if node.after else []
        lines += [f"  {other} -> {node.id} [style=dashed];" for other in node.reads()]
        lines += [f"  {other} -> {node.id} [style=dotted];" for other in node.joins()]
    return "\n".join([*lines, "}\n"])


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'


def _excerpt(value: object) -> str:
    if isinstance(value, str) and len(value) > _EXCERPT:
        return f"{value[:_EXCERPT]!r}..."
    return repr(value)


def _text(text: Text) -> str:
    def show(part: str | ArgumentText | VariableText) -> str:
        if isinstance(part, str):
            return _excerpt(part)
        return part.name if isinstance(part, ArgumentText) else f"${part.node}"

    return " + ".join(map(show, text))


def _label(node: Node) -> str:
    match node.step:
        case Append(text):
            return _text(text)
        case Turn(role):
            return f"turn {role!r}"
        case Gen(name, settings):
            shown = [f"{key}={_excerpt(value)}" for key, value in sorted(settings.items())]
            return f"gen({', '.join([repr(name), *shown])})"
        case Select(name, choices):
            return f"select({name!r}, [{', '.join(map(_text, choices))}])"
        case Fork(count):
            return f"fork({count})"
        case Join(nodes):
            return f"join({', '.join(map(str, nodes))})"
    return _media(node.step)


def _media(media: Media) -> str:
    content = media.content
    shown = f"{len(content):,} bytes" if isinstance(content, bytes) else _text((content,))
    return f"{media.kind}({shown}{f', frames={media.frames}' if media.frames else ''})"
