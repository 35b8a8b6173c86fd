"""One HTTP request on a connection of its own, light enough to leave the cores to the servers."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator
from dataclasses import dataclass


@dataclass
class Response:
    """Reading raises ConnectionError if the body is cut short."""

    status: int
    headers: dict[str, str]
    reader: asyncio.StreamReader

    async def pieces(self) -> AsyncIterator[bytes]:
        if "content-length" in self.headers:
            yield await self.reader.readexactly(int(self.headers["content-length"]))
            return
        while size := int(await self.reader.readuntil(b"\r\n"), 16):
            yield (await self.reader.readexactly(size + 2))[:-2]

    async def body(self) -> bytes:
        return b"".join([piece async for piece in self.pieces()])

    async def events(self) -> AsyncIterator[bytes]:
        """The data of each server-sent event."""
        rest = b""
        async for piece in self.pieces():
            *lines, rest = (rest + piece).split(b"\n")
            for line in lines:
                if line.startswith(b"data: "):
                    yield line[6:]


@contextlib.asynccontextmanager
async def call(
    port: int, tls: ssl.SSLContext | None, path: str, body: bytes | None
) -> AsyncIterator[Response]:
    """A POST if there is a body. Leaving the block closes the connection."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
    try:
        head = f"{'GET' if body is None else 'POST'} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        if body is not None:
            head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        writer.write(f"{head}\r\n".encode() + (body or b""))
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        fields = (line.partition(": ") for line in lines)
        yield Response(int(first.split()[1]), {k.lower(): v for k, _, v in fields}, reader)
    except asyncio.IncompleteReadError:
        raise ConnectionError("the connection closed before the answer's end") from None
    finally:
        writer.transport.abort()
