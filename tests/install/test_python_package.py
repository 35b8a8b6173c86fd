"""The Python package, in new virtual environments that get their dependencies from PyPI."""

import importlib.metadata
import re
import subprocess
import sys

import harness
import pytest
import tomllib
from install.support import output

PIP = [sys.executable, "-m", "pip", "--quiet"]
NEEDS = tomllib.loads((harness.ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
OLDEST = [need.replace(">=", "==") for need in NEEDS]
# A release that came out today is no fault of the package.
TESTED = [f"{name}<={importlib.metadata.version(name)}" for name in ("grpcio", "protobuf")]

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def router(tiny):
    with harness.cluster(tiny(max_position_embeddings=32768)) as started:
        yield started


@pytest.fixture(scope="module", autouse=True)
def _index(tmp_path_factory):
    command = [*PIP, "download", "--retries=1", "--no-deps", "tqdm"]
    result = subprocess.run(command, cwd=tmp_path_factory.mktemp("pip"), capture_output=True)
    if result.returncode:
        pytest.skip(f"pip cannot download: {result.stderr[-200:]}")


def install(folder, *requirements):
    """Returns a function that runs the new environment's Python, with no variables."""
    output(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    python = folder / "venv/bin/python"
    output(*PIP, "--python", python, "install", "--no-compile", *requirements, cwd=folder)
    return lambda *arguments: output(python, *arguments, env={}, cwd=folder)


def grades(python, router):
    example = ["-m", "pando.examples", "judge", "--server", router.address]
    return all('"grade": "' in python(*example, *mode) for mode in ([], ["--compiled"]))


def test_a_wheel_runs_programs_with_the_oldest_dependencies(git_url, router, tmp_path):
    output(*PIP, "wheel", "--no-deps", f"git+{git_url}", cwd=tmp_path)
    version = re.search(r"\d+\.\d+\.\d+", harness.pando("version").stdout)[0]
    python = install(tmp_path, f"pando_lm-{version}-py3-none-any.whl", *OLDEST)
    assert grades(python, router)
    assert list(tmp_path.glob("venv/lib/*/site-packages/pando/py.typed"))


def test_a_git_url_runs_programs_and_leaves_room_for_stubs(git_url, router, stubs, tmp_path):
    python = install(tmp_path, f"git+{git_url}", *TESTED)
    assert grades(python, router)
    python("-c", f"import sys, pando; sys.path.append('{stubs}'); import pando.v1.inference_pb2")

    attempt = "import pando\ntry: pando.OpenAI('m')\nexcept Exception as error: print(error)"
    assert "pando-lm[openai]" in python("-c", attempt)
