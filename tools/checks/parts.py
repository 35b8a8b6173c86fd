"""Runs the named parts of the tests, or all of them."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tools.checks import linters
from tools.checks.checkout import BAZEL, HAS_NVCC, ROOT
from tools.checks.clang_tidy import run_clang_tidy
from tools.checks.tally import Tally

_CORES = len(os.sched_getaffinity(0))
_CUDA = ["//kernels/cuda/...", "//tests/gpu/..."]
_QUIET = ["--noshow_progress", "--show_result=0", "--keep_going"]
_SANITIZED = [
    "//base/...",
    "//grammar/...",
    "//kernels/cpu/...",
    "//net:net_test",
    "//router/index/...",
    "//router/policy/...",
    "//router/program/...",
    "//text/...",
    "//worker/cache/...",
    "//worker/scheduler/...",
    "//worker/service/...",
    "//worker/store/...",
    "//worker/vision/...",
]
_CONCURRENT = [
    "//net:net_test",
    "//router/index:index_test",
    "//tests/threads:threads_test",
    "//worker/service:service_test",
    "//worker/vision:vision_test",
]


def _bazel_test(tally: Tally, *arguments: str) -> None:
    with tempfile.NamedTemporaryFile("r") as events:
        options = [*_QUIET, "--build_tests_only", f"--build_event_json_file={events.name}"]
        status = subprocess.run([BAZEL, "test", *options, *arguments]).returncode
        words = events.read().split('"')
    reports = {w.removeprefix("file://") for w in words if w.endswith("/test.xml")}
    tally.add_reports(" ".join(arguments), status, map(Path, sorted(reports)))


def _pytest(tally: Tally, environment: str, *folders: str, programs: tuple[str, ...] = ()) -> None:
    if subprocess.run([BAZEL, "build", *_QUIET, "//cli:pando", *programs]).returncode != 0:
        tally.record(f"building for {' '.join(folders)}", False)
        return
    with tempfile.TemporaryDirectory() as scratch:
        options = ["-q", f"--junitxml={scratch}/report.xml", f"--basetemp={scratch}/files"]
        command = ["tools/with", environment, "pytest", *options, *folders]
        status = subprocess.run(command, cwd=ROOT).returncode
        tally.add_reports(" ".join(folders), status, Path(scratch).glob("*.xml"))


def unit(tally: Tally) -> None:
    """the C++ tests that sit beside their code"""
    _bazel_test(tally, "--", "//...", *(f"-{targets}" for targets in _CUDA))


def asan(tally: Tally) -> None:
    """those of the core again, under AddressSanitizer"""
    _bazel_test(tally, "--config=asan", *_SANITIZED)


def tsan(tally: Tally) -> None:
    """those with threads, under ThreadSanitizer"""
    _bazel_test(tally, "--config=tsan", *_CONCURRENT)


def fuzz(tally: Tally) -> None:
    """a short seeded pass of each parser's fuzzer"""
    tally.check("fuzzing", [str(ROOT / "tools/fuzz")])


def text(tally: Tally) -> None:
    """tokenizers and chat templates against the Python originals"""
    _pytest(tally, "test", "tests/text", programs=("//tests/text:text_probe",))


def models(tally: Tally) -> None:
    """every family against transformers, and exactness"""
    _pytest(tally, "test", "tests/models")


def serving(tally: Tally) -> None:
    """workers, routers, the APIs, the commands and the examples"""
    folders = ["tests/worker", "tests/router", "tests/cli", "tests/bench", "tests/compare"]
    _pytest(tally, "test", *folders, programs=("//examples:client",))


def vision(tally: Tally) -> None:
    """pictures and clips: against Pillow and transformers, in every API, and in the cache"""
    _pytest(tally, "test", "tests/media", "tests/vision", programs=("//tests/media:media_probe",))


def grammar(tally: Tally) -> None:
    """constraints against re, jsonschema and llguidance"""
    _pytest(tally, "test", "tests/grammar")


def dialects(tally: Tally) -> None:
    """Anthropic's, OpenAI's and SGLang's own clients"""
    _pytest(tally, "test", "tests/dialects")


def fleet(tally: Tally) -> None:
    """tiers, saved caches, transfers and the simulator"""
    _pytest(tally, "test", "tests/tiers", "tests/sim", programs=("//tests/tiers:stuck_disk.so",))


def limits(tally: Tally) -> None:
    """input at and past each limit, overload, and tenants' limits"""
    _pytest(tally, "test", "tests/limits")


def security(tally: Tally) -> None:
    """TLS, mutual TLS and keys"""
    _pytest(tally, "test", "tests/security")


def reliability(tally: Tally) -> None:
    """short runs of chaos, overload, many streams and the soak"""
    _pytest(tally, "test", "tests/reliability")


def compatibility(tally: Tally) -> None:
    """the protos, names and stored files of the last release"""
    _pytest(tally, "test", "tests/compatibility")


def install(tally: Tally) -> None:
    """from a clone, the archive, a wheel and a git URL"""
    _pytest(tally, "test", "tests/install")


def manual(tally: Tally) -> None:
    """the docs' commands, links and flags"""
    _pytest(tally, "test", "tests/manual")


def language(tally: Tally) -> None:
    """the Python package, and DSPy"""
    _pytest(tally, "test", "tests/language")
    _pytest(tally, "dspy", "tests/dspy_programs")


def browser(tally: Tally) -> None:
    """the status page in a browser"""
    _pytest(tally, "browser", "tests/browser")


def deploy(tally: Tally) -> None:
    """the manifests, rollouts and the dashboard"""
    _pytest(tally, "test", "tests/deploy")


def cuda(tally: Tally) -> None:
    """the CUDA back end on its emulator; with nvcc, also compiled, and run if there is a GPU"""
    if HAS_NVCC:
        build = [BAZEL, "build", *_QUIET, "--config=cuda", "//cli:pando"]
        tally.check("compiling and linking with CUDA", build)
        _bazel_test(tally, "--config=cuda", *_CUDA)
    else:
        tally.skip("compiling and linking with CUDA", "there is no nvcc on PATH")
        _bazel_test(tally, "--", *_CUDA, "-//kernels/cuda:gpu_test")


def bundle(tally: Tally) -> None:
    """the GPU bundle: built, and rehearsed on the CPU"""
    _pytest(tally, "test", "tests/gpu")


def tidy(tally: Tally, jobs: int = _CORES) -> None:
    """clang-tidy"""
    tally.record("clang-tidy", run_clang_tidy(jobs))


_Part = Callable[[Tally], None]
_ON_ALL_CORES: list[_Part] = [linters.lint, unit, asan, tsan, fuzz, cuda]
_ON_ONE_CORE: list[_Part] = [
    text,
    models,
    serving,
    vision,
    grammar,
    dialects,
    fleet,
    limits,
    security,
    reliability,
    compatibility,
    install,
    manual,
    language,
    browser,
    deploy,
    bundle,
]


def _run(name: str, part: _Part, tally: Tally) -> None:
    print(f"== {name}", flush=True)
    start = time.monotonic()
    try:
        part(tally)
    except subprocess.CalledProcessError as error:
        tally.record(f"{name}: {error}", False)
    print(f"== {name} took {time.monotonic() - start:.0f} s", flush=True)


def _run_all(tally: Tally) -> None:
    for part in _ON_ALL_CORES:
        _run(part.__name__, part, tally)
    # clang-tidy takes the cores that the other parts leave idle.
    beside = Tally()
    with ThreadPoolExecutor() as pool:
        tidying = pool.submit(_run, "tidy", partial(tidy, jobs=max(1, _CORES - 1)), beside)
        for part in _ON_ONE_CORE:
            _run(part.__name__, part, tally)
        tidying.result()
    tally.record("clang-tidy", not beside.failed)


def main() -> int:
    parts = {part.__name__: part for part in [*_ON_ALL_CORES, *_ON_ONE_CORE, tidy]}
    parser = argparse.ArgumentParser(
        prog="tools/test",
        description=__doc__,
        epilog="\n".join(f"  {name:15}{part.__doc__}" for name, part in parts.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    names = parser.parse_args().parts
    if unknown := [name for name in names if name not in parts]:
        parser.error(f"there is no part {unknown[0]}; the parts are {', '.join(parts)}")

    tally = Tally()
    for name in names:
        _run(name, parts[name], tally)
    if not names:
        _run_all(tally)
    print(tally.summary())
    return 1 if tally.failed else 0


if __name__ == "__main__":
    sys.exit(main())
