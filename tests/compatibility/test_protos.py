"""`buf breaking` holds the protos to the descriptors of the last release."""

import shutil
import subprocess

import pytest
from harness import ROOT

BUF = [ROOT / "tools/with", "lint", "buf"]


def breaking(protos, released):
    command = [*BUF, "breaking", protos, "--against", released / "protos.binpb"]
    return subprocess.run(command, capture_output=True, text=True)


def test_no_change_breaks_a_released_client_or_peer(released, renew):
    result = breaking(ROOT / "proto", released)
    assert result.returncode == 0, result.stdout + result.stderr
    build = [*BUF, "build", ROOT / "proto", "--exclude-source-info", "--output=-"]
    renew("protos.binpb", subprocess.check_output(build))


@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        ("inference", " max_tokens = ", " token_limit = ", 'changed name from "max_tokens"'),
        ("inference", "int32 max_tokens = ", "string max_tokens = ", "changed type"),
        ("inference", "rpc Tokenize(", "rpc Split(", 'RPC "Tokenize"'),
        ("worker", "rpc Run(", "rpc Start(", 'RPC "Run"'),
        ("inference", "message Sampling {", "message Sampling { bool added = 999;", None),
    ],
)
def test_what_counts_as_breaking(released, tmp_path, file, old, new, complaint):
    protos = shutil.copytree(ROOT / "proto", tmp_path / "proto")
    path = protos / f"pando/v1/{file}.proto"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    result = breaking(protos, released)
    assert result.returncode == (100 if complaint else 0), result.stderr
    assert (complaint or "") in result.stdout
