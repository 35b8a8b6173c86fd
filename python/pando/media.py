"""Pictures and clips: from what a program names to what a request carries."""

import importlib
import io
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from pando.errors import ProgramError
from pando.nodes import Media

_URL_STARTS = ("http://", "https://", "data:")
VIDEO_KIND = 1  # In the message Media.


class PillowImage(Protocol):
    def convert(self, mode: str) -> Any: ...


File = str | os.PathLike[str] | bytes | bytearray | memoryview


def to_content(value: object, kind: str, source: str) -> str | bytes:
    """A file's bytes, or else the URL or the path."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, os.PathLike):
        return str(Path(value).absolute())
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    pillow = sys.modules.get("PIL.Image")
    if kind == "image" and pillow and isinstance(value, pillow.Image):
        # As transformers loads it, and then with no loss.
        upright = importlib.import_module("PIL.ImageOps").exif_transpose(value)
        upright.convert("RGB").save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()
    raise TypeError(f"{source}: {kind} takes a path, a URL or bytes, not {type(value).__name__}")


def with_file_read(media: Media, source: str) -> Media:
    """Only for what the user's own code names: a saved program must not choose a file to send."""
    content = media.content
    if not isinstance(content, str) or content.lower().startswith(_URL_STARTS):
        return media
    try:
        return replace(media, content=Path(content).read_bytes())
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        problem = f"cannot read the {media.kind} {content[:200]!r}: {why}"
        raise ProgramError(f"{source}: {problem}".removeprefix(": ")) from error


def source_fields(content: object) -> dict[str, Any]:
    """Of the message Media. An argument has none."""
    if isinstance(content, bytes):
        return {"data": content}
    return {"url": content} if isinstance(content, str) else {}


def to_fields(media: Media) -> dict[str, Any]:
    """Of the message Media."""
    kind = VIDEO_KIND if media.kind == "video" else 0
    return {"kind": kind, "frames": media.frames, **source_fields(media.content)}
