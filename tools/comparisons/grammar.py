"""Times compiling JSON Schemas and filling masks, beside llguidance, xgrammar and outlines-core."""

import argparse
import json
import multiprocessing
import os
import random
import resource
import subprocess
import sys
import tempfile
from importlib.metadata import version
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from referencing.exceptions import Unresolvable

from tools.comparisons.arguments import positive
from tools.comparisons.grammar_peers import PEERS, Outcome, Peer
from tools.comparisons.instances import Inventor, validator
from tools.comparisons.packages import llama3_tokenizer
from tools.comparisons.report import Report
from tools.comparisons.schemas import SOURCES, real_schemas

_PANDO = os.environ.get("PANDO_BINARY") or str(Path(__file__).resolve().parents[1] / "pando")
_TEXTS_PER_SCHEMA = 2
_SLOW_PEER_MEMORY = 4 << 30

# A line of `pando grammar --cases`.
_Case = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--schemas", type=positive, default=200, help="how many to draw (default 200)")
    add("--repeats", type=positive, default=3, help="turns for Pando and llguidance (default 3)")
    add("--peers", nargs="*", choices=list(PEERS), default=list(PEERS), help="besides llguidance")
    add(
        "--peer-seconds",
        type=positive,
        default=40,
        help="the time that each other peer gets, and at most a tenth for a schema (default 40)",
    )
    add("--keep-cases", type=Path, metavar="FILE", help="save the cases, for `pando grammar`")


def _cases(count: int) -> list[_Case]:
    """Schemas from each source, mixed, each with valid texts."""
    rng = random.Random(0)
    cases = []
    for source in SOURCES:
        for name, schema in real_schemas(source, -(-count // len(SOURCES))).items():
            values = (Inventor(schema, rng).value(schema) for _ in range(6))
            try:
                valid = list(filter(validator(schema).is_valid, values))[:_TEXTS_PER_SCHEMA]
            except Unresolvable:
                continue
            if texts := [json.dumps(value, ensure_ascii=False) for value in valid]:
                cases.append({"name": name, "json_schema": schema, "texts": texts})
    rng.shuffle(cases)
    return cases


def _run_pando(folder: Path, file: Path) -> list[Outcome]:
    command = [_PANDO, "grammar", "--json", "--model", str(folder), "--cases", str(file)]
    result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if result.returncode != 0:
        raise OSError(f"pando grammar ended with status {result.returncode}")
    cases = json.loads(result.stdout)["cases"]
    return [Outcome(c["error"], c["accepted"], c["compile_us"], c["mask_us"]) for c in cases]


def _serve(peer: Peer, cases: list[_Case], results: Connection) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # Their warnings and panics.
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + _SLOW_PEER_MEMORY,) * 2)
    for case in cases:
        results.send(peer.run(case["json_schema"], case["texts"]))


def _run_within(peer: Peer, cases: list[_Case], seconds: float) -> list[Outcome]:
    """The first cases, for as long as time lasts. One that hangs or crashes counts as refused."""
    context = multiprocessing.get_context("fork")
    deadline = os.times().elapsed + seconds
    outcomes: list[Outcome] = []

    def goes_on() -> bool:
        return len(outcomes) < len(cases) and os.times().elapsed < deadline

    while goes_on():
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_serve, args=(peer, cases[len(outcomes) :], sender))
        child.start()
        sender.close()
        try:
            while goes_on():
                if not receiver.poll(seconds / 10):
                    raise EOFError
                outcomes.append(receiver.recv())
        except EOFError:
            outcomes.append(Outcome("out of time or memory", [False], 0))
        finally:
            child.kill()
            child.join()
    return outcomes


def _passed(outcome: Outcome) -> bool:
    return outcome.error is None and all(outcome.accepted)


def _times(outcomes: list[Outcome]) -> dict[str, float]:
    masks = [time for outcome in outcomes for time in outcome.mask_us]
    return {
        "mask_p50": float(np.percentile(masks, 50)),
        "mask_p99": float(np.percentile(masks, 99)),
        "compile_p50": float(np.percentile([outcome.compile_us for outcome in outcomes], 50)),
    }


def _record(report: Report, name: str, ours: list[Outcome], theirs: list[Outcome]) -> None:
    """Times count only for schemas whose texts both sides accept, so both take the same steps."""
    pairs = [pair for pair in zip(ours, theirs, strict=False) if all(map(_passed, pair))]
    report.settings[name] = (
        f"{version(name)}; passed {sum(map(_passed, theirs))} of the {len(theirs)} schemas that it "
        f"tried, where Pando passed {sum(map(_passed, ours[: len(theirs)]))}; "
        f"{sum(len(own.mask_us) for own, _ in pairs):,} steps compared"
    )
    if not pairs:
        return
    own, other = (_times(list(side)) for side in zip(*pairs, strict=True))
    key = name.replace("-", "_")
    for figure in own:
        report.samples[f"{figure}_over_{key}"].append(own[figure] / other[figure])
        report.samples[f"{key}_{figure}_us"].append(other[figure])
        if name == "llguidance":
            report.samples[f"{figure}_us"].append(own[figure])


def run(arguments: argparse.Namespace) -> Report:
    folder = llama3_tokenizer()
    cases = _cases(arguments.schemas)
    report = Report(
        "grammar",
        {
            "vocabulary": "Llama 3's, 128,000 tokens",
            "schemas": f"{len(cases)}, from {', '.join(SOURCES)}; each compiled cold",
            "step": "fill the mask and accept the token, on one thread",
        },
    )
    llguidance = PEERS["llguidance"](folder)
    with tempfile.NamedTemporaryFile() as scratch:
        file = arguments.keep_cases or Path(scratch.name)
        file.write_text("".join(json.dumps(case) + "\n" for case in cases))
        for repeat in range(arguments.repeats):
            print(f"Pando and llguidance, {repeat + 1} of {arguments.repeats}", file=sys.stderr)
            ours = _run_pando(folder, file)
            theirs = [llguidance.run(case["json_schema"], case["texts"]) for case in cases]
            _record(report, "llguidance", ours, theirs)
    for name in arguments.peers:
        if name != "llguidance":
            print(name, file=sys.stderr)
            outcomes = _run_within(PEERS[name](folder), cases, arguments.peer_seconds)
            _record(report, name, ours, outcomes)
    return report
