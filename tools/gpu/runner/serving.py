"""The steps that serve small models: against transformers, through the router, and on two ranks."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from . import dimensions
from .cluster import serve
from .host import Failed, Figures, Host, require


def small_models(host: Host, figures: Figures) -> None:
    from . import accuracy  # PyTorch is slow to load, and other steps can do without it.

    problems = []
    for family in accuracy.HEADS:
        try:
            accuracy.check_family(host, family, figures)
        except Failed as failure:
            problems.append(str(failure))
    require(not problems, "\n".join(problems))


def router(host: Host, figures: Figures) -> None:
    """One request, and then the same from the cache as a stream."""
    prompt = [i * 37 % 251 for i in range(300)]
    fields = {"max_tokens": 16, "logprobs": 0}
    with serve(host, [*dimensions.small_llama(host), "--kv-tokens", 1024]) as cluster:
        cold = cluster.complete(prompt, **fields)
        stream = cluster.post_completion(
            prompt, **fields, stream=True, stream_options={"include_usage": True}
        )
        events = [
            json.loads(line[6:]) for line in stream.splitlines() if line.startswith("data: {")
        ]
        require(all("error" not in event for event in events), f"the stream failed: {events[-1]}")
    choices = [choice for event in events for choice in event["choices"] if choice["logprobs"]]
    warm = [value for choice in choices for value in choice["logprobs"]["token_logprobs"]]
    cached = events[-1]["usage"]["prompt_tokens_details"]["cached_tokens"]
    require(len(warm) == fields["max_tokens"], f"the stream had {len(warm)} tokens")
    # Later tokens may differ, once rounding has broken a tie the other way.
    difference = abs(warm[0] - cold["choices"][0]["logprobs"]["token_logprobs"][0])
    figures.update(prompt_tokens=len(prompt), cached_tokens=cached, logprob_difference=difference)
    require(cached == len(prompt) - 1, f"{cached} of {len(prompt)} tokens came from the cache")
    require(difference < 0.02, f"the cache moved a log-probability by {difference:.3g}")


def two_ranks(host: Host, figures: Figures) -> None:
    from . import accuracy

    if host.rehearsal:
        figures["ranks"] = "on the CPU, through shared memory and not NCCL"
    else:
        figures["ranks"] = "on two GPUs" if len(host.gpus) > 1 else "sharing one GPU"
    variables = {} if len(host.gpus) > 1 else {"PANDO_TEST_SHARE_GPU": "1"}
    for family in ("llama3", "mixtral"):
        accuracy.check_family(host, family, figures, tp=2, variables=variables)
    hang_a_rank(host, figures, variables)


def hang_a_rank(host: Host, figures: Figures, variables: dict[str, str]) -> None:
    """The watchdog must turn it into an error, and end the group."""
    deadline = 3 if host.rehearsal else 20  # Joining the group has to fit in it too.
    flags = [*dimensions.small_llama(host), "--kv-tokens", 1024, "--tp", 2]
    flags += ["--hang-seconds", 600]  # Or the rank's silence would end the group first.
    with serve(host, flags, variables | {"PANDO_TEST_RANK_DEADLINE": f"{deadline}s"}) as cluster:
        cluster.complete("a", max_tokens=4)
        [rank] = children_of(cluster.worker.pid)
        os.kill(rank, signal.SIGSTOP)
        try:
            cluster.complete("b", max_tokens=4)
        except Failed as refusal:
            figures["with_a_hung_rank"] = str(refusal)
        require("with_a_hung_rank" in figures, "a group with a hung rank gave an answer")
        with contextlib.suppress(subprocess.TimeoutExpired):
            cluster.worker.wait(30)
        status = cluster.worker.returncode
        require(status == 1, f"30 s after the error, the worker's exit status is {status}, not 1")


def children_of(parent: int) -> list[int]:
    children = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{parent}\n" in status.read_text(errors="replace"):
                children.append(int(status.parent.name))
    return children
