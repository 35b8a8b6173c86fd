"""The classes of the messages in proto/, compiled when first asked for."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_PROTO = Path(__file__).resolve().parents[2] / "proto"


@functools.cache
def _pool() -> Any:
    pool = descriptor_pool.DescriptorPool()
    with tempfile.NamedTemporaryFile() as compiled:
        options = [f"-I{_PROTO}", "--include_imports", f"--descriptor_set_out={compiled.name}"]
        protoc = [sys.executable, "-m", "grpc_tools.protoc"]
        subprocess.run([*protoc, *options, "pando/v1/worker.proto"], check=True)
        for file in descriptor_pb2.FileDescriptorSet.FromString(compiled.read()).file:
            pool.Add(file)
    return pool


@functools.cache
def of_method(name: str) -> tuple[Any, Any, bool]:
    """The request's and the response's class, and whether it streams, for `Service/Method`."""
    method = _pool().FindMethodByName("pando.v1." + name.replace("/", "."))
    request, response = map(
        message_factory.GetMessageClass, (method.input_type, method.output_type)
    )
    return request, response, method.server_streaming
