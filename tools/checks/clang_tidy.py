"""clang-tidy on every C++ source, in the units that Bazel compiles. Passes are kept by content."""

import functools
import hashlib
import re
import subprocess
import tempfile
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

from tools.checks.checkout import CACHE, ROOT, files
from tools.checks.compile_commands import compile_commands

_INCLUDE = re.compile(r'^#include ([<"](.+)[>"])', re.MULTILINE)
# Most of a file's time would go to parsing these libraries, so they are precompiled together.
_PRECOMPILED = re.compile(r'<\w+>|"(absl|gmock|grpcpp|gtest|nlohmann|prometheus)/.*|.*\.pb\.h"')
_LARGE = ("grpc", "gtest", "nlohmann", ".pb.h")
_FEWEST_TO_PRECOMPILE = 3
_PASSED = CACHE / "clang-tidy"


@functools.cache
def _includes(name: str) -> list[tuple[str, str]]:
    """Each as it is spelled, and as a path."""
    return _INCLUDE.findall((ROOT / name).read_text())


def _inputs(source: str) -> list[str]:
    """The source, and all files of the checkout that it includes."""
    found = [source]
    for name in found:
        for _, path in _includes(name):
            header = "proto/" + path.split(".")[0] + ".proto" if path.endswith(".pb.h") else path
            if header not in found and (ROOT / header).is_file():
                found.append(header)
    return found


def _marker(source: str) -> Path:
    """A file that exists if this content has passed."""
    digest = hashlib.sha256()
    for name in [*_inputs(source), ".clang-tidy", "environment.yml", "tools/environments/lint.yml"]:
        digest.update(Path(name).name.encode() + b"\0" + (ROOT / name).read_bytes())
    return _PASSED / digest.hexdigest()


def _options(command: list[str]) -> list[str]:
    """A precompiled header fits only sources with the same code generation settings."""
    varying = re.compile(r"-O\d|-W|-[DU]_FORTIFY_SOURCE|-m|-fsanitize|--param")
    kept = [word for word in command[1:] if not varying.match(word)]
    return [*kept, "--no-default-config", "-w", "-xc++"]


def _libraries(source: str) -> set[str]:
    spellings = (spelling for name in _inputs(source) for spelling, _ in _includes(name))
    return set(filter(_PRECOMPILED.fullmatch, spellings))


def _kind(source: str) -> tuple[str, ...]:
    """Which of the large libraries it uses. Some checks walk all of a precompiled header."""
    used = " ".join(_libraries(source))
    return tuple(library for library in _LARGE if library in used)


def _precompile(sources: list[str], options: list[str], header: Path) -> Path:
    spellings = {spelling for source in sources for spelling in _libraries(source)}
    header.write_text("".join(f"#include {spelling}\n" for spelling in sorted(spellings)))
    output = header.with_suffix(".pch")
    options = [*options, "-xc++-header", "-fpch-instantiate-templates"]
    subprocess.run(["clang", *options, header, "-o", output], cwd=ROOT, check=True)
    return output


def _passes(source: str, options: list[str]) -> bool:
    command = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", source, "--", *options]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if result.returncode == 0:
        _marker(source).touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def _all_pass(sources: list[str], commands: dict[str, list[str]], pool: Executor) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        shared = []
        if len(sources) >= _FEWEST_TO_PRECOMPILE:
            options = _options(commands["cli/main.cc"])
            shared = ["-include-pch", str(_precompile(sources, options, Path(folder, "all.h")))]
        return all(list(pool.map(lambda s: _passes(s, _options(commands[s]) + shared), sources)))


def run_clang_tidy(jobs: int) -> bool:
    commands = compile_commands(units=True)
    covered = {name for source in commands for name in _inputs(source)}
    for source in sorted(set(files("*.cc", "*.cu")) - covered):
        print(f"clang-tidy: skipped {source}, which only nvcc can compile here")
    _PASSED.mkdir(parents=True, exist_ok=True)
    due = sorted((s for s in commands if not _marker(s).exists()), key=_kind)
    print(f"clang-tidy: {len(due)} of {len(commands)} units are new or changed", flush=True)
    with ThreadPoolExecutor(jobs) as pool:
        results = [_all_pass(list(alike), commands, pool) for _, alike in groupby(due, _kind)]
    return all(results)
