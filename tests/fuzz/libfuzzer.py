"""Runs one target under libFuzzer, and reads what it reports."""

import os
import re
import resource
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_SEEDS = ROOT / "tests/fuzz/seeds"
_SANITIZERS = {
    # The prebuilt protobuf does not mark its containers, as its headers do under the sanitizer.
    "ASAN_OPTIONS": "detect_container_overflow=0:quarantine_size_mb=16:malloc_context_size=8"
    ":detect_stack_use_after_return=0",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}
_LIMITS = ["-max_len=4096", "-rss_limit_mb=2048", "-timeout=1200"]


@dataclass(frozen=True)
class Target:
    name: str
    sources: tuple[str, ...]  # Whose strings make its dictionary.
    short_runs: int  # A few seconds' worth.


TARGETS = [
    Target("safetensors", ("worker/model/*.cc", "media/processor_config.cc"), 8_000),
    Target("tokenizer", ("text/tokenizer*.cc",), 10_000),
    Target("template", ("text/jinja/*.cc", "text/chat_input.cc"), 20_000),
    Target("regex", ("grammar/regex*.cc", "grammar/unicode_sets.cc"), 8_000),
    Target("grammar", ("grammar/gbnf.cc",), 25_000),
    Target("schema", ("grammar/schema/*.cc",), 6_000),
    Target("cache_file", ("worker/store/record_file.cc",), 10_000),
    Target("program", (), 25_000),
    Target("request", ("router/api/*/*.cc", "router/request/*.cc"), 18_000),
]


@dataclass(frozen=True)
class Outcome:
    cpu_seconds: float
    executions: int
    edges: int  # Of the control flow, that some input has reached.
    finding: str | None  # The report, which names the file that holds the input.


def _write_dictionary(target: Target, path: Path) -> None:
    text = "".join(file.read_text() for each in target.sources for file in sorted(ROOT.glob(each)))
    words = sorted(set(re.findall(r'"[!#-\[\]-~]{2,40}"', text)))
    path.write_text("".join(f"{word}\n" for word in words if not word.endswith('.h"')) + '"0"\n')


def _write_seeds(target: Target, folder: Path) -> None:
    folder.mkdir()
    for number, seed in enumerate((_SEEDS / f"{target.name}.txt").read_text().split("\n\n")):
        (folder / str(number)).write_text(seed.strip("\n"))


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _wait(process: subprocess.Popen[bytes], seconds: float | None) -> float:
    """Gives the CPU time that the process took, and stops it once that is `seconds`."""
    if seconds is not None:  # In case this process is killed first.
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (int(seconds) + 120,) * 2)
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if seconds is not None and _cpu_seconds(process.pid) >= seconds:
            os.kill(process.pid, signal.SIGUSR1)
        time.sleep(0.2)
    spent = _cpu_seconds(process.pid)
    process.wait()
    return spent


def fuzz(program: Path, target: Target, home: Path, seconds: float | None) -> Outcome:
    """Runs for `seconds` of CPU time, and grows the corpus in `home`. Without them it makes a
    short run from the seeds alone. Either ends at a finding, whose input is kept in `home`."""
    findings = home / "findings"
    findings.mkdir(parents=True, exist_ok=True)
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=memory) as name, tempfile.TemporaryFile() as log:
        scratch = Path(name)
        _write_dictionary(target, scratch / "words")
        _write_seeds(target, scratch / "seeds")
        corpus = (home if seconds else scratch) / "corpus" / target.name
        corpus.mkdir(parents=True, exist_ok=True)
        options = [] if seconds else ["-seed=1", f"-runs={target.short_runs}"]
        options += [f"-dict={scratch}/words", f"-artifact_prefix={findings}/{target.name}-"]
        options += ["-close_fd_mask=2", "-print_final_stats=1", "-print_funcs=0", "-reload=0"]
        options += ["-report_slow_units=100000", *_LIMITS]
        process = subprocess.Popen(
            # Addresses steer libFuzzer's mutations, so a seed alone does not repeat a run.
            [
                ROOT / "tests/threads/fixed_addresses.sh",
                program,
                *options,
                corpus,
                scratch / "seeds",
            ],
            env={**os.environ, **_SANITIZERS, "PANDO_FUZZ_TARGET": target.name, "TMPDIR": name},
            stdout=log,
            stderr=log,
        )
        spent = _wait(process, seconds)
        log.seek(0)
        text = log.read().decode(errors="replace")

    def last(pattern: str) -> int:
        return int(["0", *re.findall(pattern, text)][-1])

    report = re.split(r"^#\d+\t.*\n", text, flags=re.MULTILINE)[-1]
    return Outcome(
        cpu_seconds=spent,
        executions=last(r"number_of_executed_units: *(\d+)"),
        edges=last(r" cov: (\d+)"),
        finding=report if process.returncode != 0 else None,
    )
