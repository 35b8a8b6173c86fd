"""`tools/pando`, from a new clone."""

import os
import shutil
import subprocess

import pytest
from harness import ROOT, environment
from install.support import output, serving

# Where this checkout has not been built, neither can the clone take its objects from the cache.
BUILD_SECONDS = 3000
BASICS = ["bash", "cut", "dirname", "flock", "head", "mkdir", "readlink", "sha256sum", "uname"]


@pytest.mark.timeout(BUILD_SECONDS)
def test_a_clone_builds_once_serves_and_stays_clean(git_url, tiny, tmp_path):
    clone = tmp_path / "my projects/pando"
    # As git for Windows would, beside WSL.
    output("git", "-c", "core.autocrlf=true", "clone", git_url, clone)
    env = environment({"PANDO_CUDA": 0, "PANDO_CACHE": os.environ.get("PANDO_CACHE")})
    (link := tmp_path / "pando").symlink_to(clone / "tools/pando")
    try:
        with serving(link, *tiny(), env=env, cwd=tmp_path, timeout=BUILD_SECONDS) as server:
            assert "pando: building" in server.log()
            ask = [link, "generate", "Hi", "--max-tokens", "4", "--ignore-eos"]
            again = subprocess.run([*ask, "--server", server.address], env=env, capture_output=True)
            assert b"4 generated" in again.stderr
            assert b"pando: building" not in again.stderr
        assert output("git", "status", "--porcelain", cwd=clone) == ""
    finally:
        subprocess.run([clone / "tools/bazelw", "clean", "--expunge"], env=env)


@pytest.mark.parametrize(
    ("cache", "message"),
    [
        ("{}/cache", "install micromamba, mamba or conda first"),
        ("{}/my cache", "set PANDO_CACHE to an absolute path with no spaces"),
        ("cache", "set PANDO_CACHE to an absolute path with no spaces"),
    ],
)
def test_a_host_that_cannot_build_is_told_why(tmp_path, cache, message):
    (programs := tmp_path / "bin").mkdir()
    for name in BASICS:
        (programs / name).symlink_to(shutil.which(name))
    env = {"PATH": programs, "PANDO_CACHE": cache.format(tmp_path)}
    command = [ROOT / "tools/pando", "version"]
    result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
