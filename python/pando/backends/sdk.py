"""What the backends that use a vendor's SDK have in common."""

import base64
import contextlib
import importlib
from collections.abc import Collection, Iterator
from typing import Any

from pando import loop
from pando.backends.backend import Backend
from pando.errors import CallError
from pando.nodes import Media
from pando.prompt import Prompt
from pando.sampling import Settings

_CODES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    413: "INVALID_ARGUMENT",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
    529: "UNAVAILABLE",
}
_PICTURE_TYPES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


class SdkBackend(Backend):
    def __init__(
        self, package: str, client: str, options: dict[str, Any], max_calls: int, speculate: int
    ) -> None:
        super().__init__(max_calls, speculate)
        try:
            self._sdk: Any = importlib.import_module(package)
        except ImportError as error:
            raise ImportError(f"this backend needs: pip install 'pando-lm[{package}]'") from error
        self._client = getattr(self._sdk, client)(**options)

    def close(self) -> None:
        loop.wait(self._client.close())

    @contextlib.contextmanager
    def _sdk_errors(self) -> Iterator[None]:
        try:
            yield
        except self._sdk.APITimeoutError as error:
            raise CallError(str(error), "DEADLINE_EXCEEDED") from error
        except self._sdk.APIConnectionError as error:
            raise CallError(f"{error} ({self._client.base_url})", "UNAVAILABLE") from error
        except self._sdk.APIError as error:
            code = _CODES.get(getattr(error, "status_code", 0), "UNKNOWN")
            raise CallError(str(error), code) from error

    def _check(self, prompt: Prompt, settings: Settings, known: Collection[str]) -> None:
        if "video" in prompt.media_kinds():
            raise self._lacks("video")
        for name in settings:
            if name not in known:
                raise self._lacks(name)


def picture_url(media: Media) -> str:
    """Its own URL, which the API fetches, or a `data:` one."""
    content = media.content
    if isinstance(content, str):
        return content
    assert isinstance(content, bytes)
    for magic, kind in _PICTURE_TYPES.items():
        if content.startswith(magic):
            return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    raise CallError("an image must be PNG, JPEG, GIF or WebP", "INVALID_ARGUMENT")
