"""Fuzzes the parsers under AddressSanitizer and UndefinedBehaviorSanitizer."""

import argparse
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz.libfuzzer import ROOT, TARGETS, fuzz


def _build() -> Path:
    options = ["--noshow_progress", "--show_result=0", f"--define=clang={shutil.which('clang')}"]
    if subprocess.run([ROOT / "tools/bazelw", "build", *options, "//tests/fuzz:fuzzer"]).returncode:
        sys.exit("tools/fuzz: the fuzzer could not be built")
    return ROOT / "bazel-bin/tests/fuzz/fuzzer"


def main() -> int:
    names = [target.name for target in TARGETS]
    parser = argparse.ArgumentParser(prog="tools/fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(names))
    parser.add_argument(
        "--seconds", type=int, help="of CPU time for each target; by default, a short seeded pass"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.targets if name not in names]:
        parser.error(f"there is no target {unknown[0]}; the targets are {', '.join(names)}")
    if arguments.seconds is not None and arguments.seconds < 1:
        parser.error("--seconds must be at least 1")

    program = _build()
    home = Path(os.environ["PANDO_CACHE"]) / "fuzz"
    chosen = [target for target in TARGETS if target.name in (arguments.targets or names)]
    print(f"{'target':12}{'CPU seconds':>12}{'executions':>12}{'edges':>8}", flush=True)
    found = False
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = pool.map(lambda target: fuzz(program, target, home, arguments.seconds), chosen)
        for target, outcome in zip(chosen, outcomes, strict=True):
            figures = f"{outcome.cpu_seconds:12.0f}{outcome.executions:12,}{outcome.edges:8,}"
            print(f"{target.name:12}{figures}", flush=True)
            if outcome.finding is not None:
                found = True
                print(outcome.finding, flush=True)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
