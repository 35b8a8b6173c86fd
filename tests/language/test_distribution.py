"""The descriptors that the package ships, and its manual. tests/install installs it."""

import json
import re
import subprocess
import sys

import harness
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

MANUAL = (harness.ROOT / "docs/language.md").read_text()


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_its_descriptors_are_those_of_the_proto_file(tmp_path):
    protoc = ["-m", "grpc_tools.protoc", "-Iproto", "pando/v1/inference.proto"]
    python(*protoc, f"-o{tmp_path}/new", cwd=harness.ROOT)
    shipped, new = (
        FileDescriptorSet.FromString(path.read_bytes())
        for path in (harness.ROOT / "python/pando/inference.binpb", tmp_path / "new")
    )
    assert shipped == new, f"run: python {' '.join(protoc)} -opython/pando/inference.binpb"


@pytest.fixture
def blocks(smollm_router):
    text = MANUAL.replace("http://127.0.0.1:8000", smollm_router.url)
    text = text.replace("127.0.0.1:50051", smollm_router.address)
    return lambda language: re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_manual(blocks, tmp_path):
    code = "\n".join(block for block in blocks("python") if "dspy" not in block)
    (tmp_path / "triage.py").write_text(code)
    environment = harness.environment({"PYTHONPATH": harness.ROOT / "python"})
    lines = python("triage.py", cwd=tmp_path, env=environment).splitlines()
    topic, cached = lines[0].split()
    assert (topic, lines[-1]) == ("billing", " Cairo True")
    assert int(cached) > 10

    (command,) = (block for block in blocks("sh") if "grpcurl" in block)
    output = subprocess.check_output(command, shell=True, cwd=tmp_path, text=True)
    *variables, last = json.loads("[" + output.replace("}\n{", "},{") + "]")
    names = [each["variable"]["name"] for each in variables]
    assert names == ["topic", "reply", "reply", "priority"]
    assert variables[0]["variable"]["text"] == " billing"
    assert last["usage"]["cached_tokens"] > 0
