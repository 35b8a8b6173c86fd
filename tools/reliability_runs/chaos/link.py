"""The network between one router and one group: a TCP proxy that can fail."""

import asyncio
import contextlib

_PREFACE_BYTES, _FRAME_HEADER_BYTES = 24, 9
_HEADERS, _RST_STREAM, _END_STREAM = 1, 3, 1


class _Frames:
    """Follows one direction of an HTTP/2 connection, to keep the set of its open calls."""

    def __init__(self, calls: set[bytes], from_client: bool) -> None:
        self._calls = calls
        self._from_client = from_client
        self._skip = _PREFACE_BYTES if from_client else 0
        self._rest = b""

    def feed(self, data: bytes) -> None:
        data, at = self._rest + data, self._skip
        while at + _FRAME_HEADER_BYTES <= len(data):
            kind, flags, stream = data[at + 3], data[at + 4], data[at + 5 : at + 9]
            if kind == _HEADERS and self._from_client:
                self._calls.add(stream)
            elif kind == _RST_STREAM or (kind == _HEADERS and flags & _END_STREAM):
                self._calls.discard(stream)
            at += _FRAME_HEADER_BYTES + int.from_bytes(data[at : at + 3], "big")
        self._rest, self._skip = data[at:], max(0, at - len(data))


class Link:
    """Groups dial each other at the addresses that a router uses, so transfers pass here too."""

    def __init__(self, group_port: int) -> None:
        self.delay_seconds = 0.0
        self._group_port = group_port
        self._is_cut = False
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._calls: dict[asyncio.Task[None], set[bytes]] = {}

    async def listen(self) -> None:
        self._listener = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"

    def open_calls(self) -> int:
        """Less one for each connection, which may be the router's watch on the group."""
        return sum(max(0, len(calls) - 1) for calls in self._calls.values())

    def cut(self) -> None:
        """Closes every connection, and each new one."""
        self._is_cut = True
        for connection in self._calls:
            connection.cancel()

    def silence(self) -> None:
        """Passes nothing on, not even the end of a connection."""
        self._flowing.clear()

    def mend(self) -> None:
        self._is_cut, self.delay_seconds = False, 0
        self._flowing.set()

    def close(self) -> None:
        self._listener.close()
        self.cut()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._is_cut:
            writer.transport.abort()
            return
        calls: set[bytes] = set()
        connection = asyncio.create_task(self._connect(reader, writer, calls))
        self._calls[connection] = calls
        connection.add_done_callback(self._calls.pop)
        connection.add_done_callback(lambda _: writer.close())

    async def _connect(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, calls: set[bytes]
    ) -> None:
        await self._flowing.wait()
        try:
            from_group, to_group = await asyncio.open_connection("127.0.0.1", self._group_port)
        except ConnectionError:
            return
        with contextlib.closing(to_group):
            await asyncio.gather(
                self._pass_on(reader, to_group, _Frames(calls, from_client=True)),
                self._pass_on(from_group, writer, _Frames(calls, from_client=False)),
            )

    async def _pass_on(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, frames: _Frames
    ) -> None:
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 18):
                if self.delay_seconds:
                    await asyncio.sleep(self.delay_seconds)
                await self._flowing.wait()
                frames.feed(data)
                writer.write(data)
                await writer.drain()
        await self._flowing.wait()
        writer.close()
