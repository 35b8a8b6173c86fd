"""Calls to the service Inference, as coroutines.

They use gRPC's threaded API, since `grpc.aio` cannot serve two event loops, and the application
may have one.
"""

import asyncio
import functools
import json
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc

from pando import wire
from pando.errors import CallError

# A request changes nothing but the cache, so a retry is safe.
_SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "methodConfig": [
        {
            "name": [{"service": "pando.v1.Inference"}],
            "retryPolicy": {
                "maxAttempts": 4,
                "initialBackoff": "0.25s",
                "maxBackoff": "2s",
                "backoffMultiplier": 2,
                "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED"],
            },
        }
    ],
    "retryThrottling": {"maxTokens": 100, "tokenRatio": 0.1},
}
_OPTIONS = [
    ("grpc.service_config", json.dumps(_SERVICE_CONFIG)),
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.per_rpc_retry_buffer_size", 1 << 30),  # By default, no call over 256 KiB is retried.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_reconnect_backoff_ms", 2_000),
]


@functools.cache
def _types(method: str) -> tuple[str, Any, Any]:
    """Its path, and the classes of its request and response."""
    found = wire.method(method)
    request, response = (wire.message_type(t.name) for t in (found.input_type, found.output_type))
    return f"/{found.containing_service.full_name}/{method}", request, response


def _error(call: Any) -> CallError:
    return CallError(call.details() or call.code().name, call.code().name)


def access_from_variables() -> dict[str, Any]:
    """A Runtime's key and TLS, from the variables that the `pando` command reads."""
    name = os.environ.get("PANDO_TLS_NAME")
    asked = os.environ.get("PANDO_TLS", "").lower() in ("1", "t", "true", "y", "yes")
    tls = os.environ.get("PANDO_TLS_CA") or asked or bool(name)
    if tls is True:
        tls = os.environ.get("SSL_CERT_FILE") or True
    return {"api_key": os.environ.get("PANDO_API_KEY"), "tls": tls, "tls_name": name}


class Channel:
    def __init__(
        self,
        address: str,
        api_key: str | None,
        tls: bool | str | os.PathLike[str],
        tls_name: str | None,
        timeout: float | None,
    ) -> None:
        if address.startswith(("http://", "https://")):
            raise ValueError(f"{address} is a URL; give the router's gRPC address, as HOST:PORT")
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise ValueError("api_key has a character that is not printable ASCII")
        if tls is False:
            if tls_name:
                raise ValueError("tls_name needs tls")
            self._channel = grpc.insecure_channel(address, _OPTIONS)
        else:
            roots = None if tls is True else Path(tls).read_bytes()
            credentials = grpc.ssl_channel_credentials(roots)
            name = [("grpc.ssl_target_name_override", tls_name)] if tls_name else []
            self._channel = grpc.secure_channel(address, credentials, [*_OPTIONS, *name])
        metadata = [("authorization", f"Bearer {api_key}")] if api_key else None
        self._options: dict[str, Any] = {"metadata": metadata, "timeout": timeout}

    def close(self) -> None:
        self._channel.close()

    async def call(self, method: str, fields: dict[str, Any]) -> Any:
        stub, request = self._prepare(self._channel.unary_unary, method, fields)
        call = stub.future(request, **self._options)
        ended, loop = asyncio.Event(), asyncio.get_running_loop()
        call.add_done_callback(lambda _: loop.call_soon_threadsafe(ended.set))
        try:
            await ended.wait()
        finally:
            call.cancel()
        if call.code() != grpc.StatusCode.OK:
            raise _error(call)
        return call.result()

    async def stream(
        self, method: str, fields: dict[str, Any], on_response: Callable[[Any], None]
    ) -> None:
        """Takes a thread while it lasts."""
        stub, request = self._prepare(self._channel.unary_stream, method, fields)
        call = stub(request, **self._options)
        responses: asyncio.Queue[Any] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def read() -> None:
            try:
                for response in call:
                    loop.call_soon_threadsafe(responses.put_nowait, response)
            except grpc.RpcError:
                pass  # The call has its status.
            finally:
                loop.call_soon_threadsafe(responses.put_nowait, None)

        try:
            threading.Thread(target=read, name="pando-stream", daemon=True).start()
            while (response := await responses.get()) is not None:
                on_response(response)
        finally:
            call.cancel()
        if call.code() != grpc.StatusCode.OK:
            raise _error(call)

    @staticmethod
    def _prepare(make_stub: Any, method: str, fields: dict[str, Any]) -> tuple[Any, Any]:
        path, request, response = _types(method)
        try:
            message = request(**fields)
        except ValueError as error:
            raise CallError(f"the request cannot be encoded: {error}", "INVALID_ARGUMENT") from None
        return make_stub(path, request.SerializeToString, response.FromString), message
