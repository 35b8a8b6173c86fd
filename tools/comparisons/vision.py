"""Times ten short questions about a picture, beside transformers on the same weights."""

import argparse
import base64
import contextlib
import io
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from PIL import Image

from tools.comparisons.arguments import positive
from tools.comparisons.engines.installs import ROOT
from tools.comparisons.engines.server import Server
from tools.comparisons.report import Report
from tools.comparisons.vision_peer import MADE_UP_MODEL, Transformers, write_made_up_model

_BINARY = os.environ.get("PANDO_BINARY") or str(ROOT / "tools/pando")
# Those of `pando bench vision`.
_QUESTIONS = (
    "What is in this picture?",
    "Which colour covers most of it?",
    "How many circles are there?",
    "Is it a photograph or a drawing?",
    "Where is its brightest part?",
    "Does it show any people?",
    "Give it a title.",
    "Can you read any text in it?",
    "Describe its top left corner.",
    "Would it suit a book cover?",
)
_NEW_TOKENS = 8
# In log-probability, by the bytes of the peer's type.
_TOLERANCES = {4: 0.05, 2: 0.5}

# Each token, with its log-probability.
Answer = list[tuple[int, float]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", help=f"a LLaVA's folder or hub id (default: {MADE_UP_MODEL})")
    add("--repeats", type=positive, default=3, help="turns, each with a new picture (default 3)")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="default: all")


def _draw(seed: int) -> bytes:
    bands = [
        Image.effect_mandelbrot((640, 480), (-2 + (seed + band) / 50, -1.2, 1, 1.2), 20 + 20 * band)
        for band in range(3)
    ]
    Image.merge("RGB", bands).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def _ask_pando(server: Server, file: bytes, prompts: Sequence[str]) -> list[Answer]:
    body = {
        "image_data": f"data:image/jpeg;base64,{base64.b64encode(file).decode()}",
        "sampling_params": {"max_new_tokens": _NEW_TOKENS, "temperature": 0, "ignore_eos": True},
        "return_logprob": True,
    }

    def ask(prompt: str) -> Answer:
        entries = server.post("/generate", body | {"text": prompt})["meta_info"]
        return [(token, logprob) for logprob, token, _ in entries["output_token_logprobs"]]

    with ThreadPoolExecutor(len(prompts)) as pool:
        return list(pool.map(ask, prompts))


def departure(answer: Answer, reference: Any) -> tuple[bool, float]:
    """Whether the tokens are the reference's, and the largest difference in log-probability.

    A token that the reference did not choose must have nearly tied, and ends the comparison.
    """
    largest = 0.0
    for (token, logprob), theirs in zip(answer, reference, strict=True):
        own = float(theirs[token])
        largest = max(largest, abs(logprob - own), float(theirs.max()) - own)
        if token != int(theirs.argmax()):
            return False, largest
    return True, largest


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    time.sleep(0.25)  # For the other side's threads to stop spinning.
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def _race(server: Server, peer: Transformers, repeats: int, report: Report) -> None:
    prompts = [peer.prompt(question) for question in _QUESTIONS]
    ask_peer = partial(peer.answer, prompts=prompts, new_tokens=_NEW_TOKENS)
    peer.answer(file := _draw(0), prompts[:1], 1, 1)  # To warm both up.
    _ask_pando(server, file, prompts)
    batch = min((len(prompts), 1), key=lambda n: _timed(partial(ask_peer, file, batch=n))[0])
    report.settings["transformers"] = (
        f"{version('transformers')} on torch {version('torch')}: {peer.dtype}, SDPA and batches of "
        f"{batch}, the fastest tried. It computes the picture for each question"
    )
    for repeat in range(repeats):
        file = _draw(1 + repeat)
        server.post("/flush_cache", {})
        ours = partial(_ask_pando, server, file, prompts)
        theirs = partial(ask_peer, file, batch=batch)
        if repeat % 2:
            (peer_seconds, references), (seconds, answers) = _timed(theirs), _timed(ours)
        else:
            (seconds, answers), (peer_seconds, references) = _timed(ours), _timed(theirs)
        same, differences = zip(*map(departure, answers, references), strict=True)
        for name, value in {
            "throughput_over_transformers": peer_seconds / seconds,
            "requests_per_s": len(prompts) / seconds,
            "transformers_requests_per_s": len(prompts) / peer_seconds,
            "same_answers": sum(same) / len(same),
            "logprob_difference": max(differences),
        }.items():
            report.samples[name].append(value)
    largest, allowed = max(report.samples["logprob_difference"]), _TOLERANCES[peer.dtype.itemsize]
    if not largest <= allowed:
        report.failures.append(f"log-probabilities differ by {largest:.3g}, more than {allowed}")


def run(arguments: argparse.Namespace) -> Report:
    report = Report(
        "vision",
        {
            "model": arguments.model or MADE_UP_MODEL,
            "threads": str(arguments.threads),
            "workload": f"{len(_QUESTIONS)} questions at once about a new JPEG of 640 by 480, "
            f"{_NEW_TOKENS} new tokens each, without speculation",
        },
    )
    with tempfile.TemporaryDirectory() as folder:
        if not arguments.model:
            write_made_up_model(Path(folder))
        model = arguments.model or folder
        command = [_BINARY, "serve", f"--model={model}", f"--threads={arguments.threads}"]
        command += ["--device=cpu", "--no-speculation", "--grpc-port=0"]
        server = Server(lambda port: [*command, f"--http-port={port}"], "/readyz")
        with contextlib.closing(server):
            _race(server, Transformers(model, arguments.threads), arguments.repeats, report)
    return report
