"""Requests with pictures over gRPC, and what groups did for them. Needs the `stubs` fixture."""

import contextlib
import importlib
from dataclasses import dataclass

import grpc
from vision.checkpoints import draw_picture, file_bytes

INTRODUCTION = "Look at this: "
QUESTION = INTRODUCTION + "<image> What is it?"
FOLLOW_UP = INTRODUCTION + "<image> Is it old?"
ELSEWHERE = "Another start. <image> What is it?"


@dataclass
class Answer:
    bits: list  # The tokens with their log-probabilities, the prompt's first if it was scored.
    prompt_tokens: int
    cached: int
    written: int
    worker: str


def picture(seed, width=120, height=90):
    return file_bytes(draw_picture(seed, width, height))


def messages(name):
    return importlib.import_module(f"pando.v1.{name}_pb2")


@contextlib.contextmanager
def connect(server, name, service):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        module = importlib.import_module(f"pando.v1.{name}_pb2_grpc")
        yield getattr(module, service + "Stub")(channel)


def request(prompt, *files, fields=None, **sampling):
    """A file is a picture's bytes, or the fields of a Media."""
    return messages("inference").GenerateRequest(
        **{"prompt" if isinstance(prompt, str) else "token_ids": prompt},
        media=[{"data": file} if isinstance(file, bytes) else file for file in files],
        sampling={"temperature": 0, "max_tokens": 4, "logprobs": 5, "ignore_eos": True} | sampling,
        **(fields or {}),
    )


def ask(router, *arguments, **options):
    with connect(router, "inference", "Inference") as stub:
        response, call = stub.Generate.with_call(request(*arguments, **options), timeout=120)
    return Answer(
        bits=[*response.prompt_logprobs, *(p for c in response.choices for p in c.logprobs)],
        prompt_tokens=response.usage.prompt_tokens,
        cached=response.usage.cached_tokens,
        written=response.usage.cache_write_tokens,
        worker=dict(call.trailing_metadata())["pando-worker"],
    )


def total(router, name, **labels):
    return sum(worker.metric(f"pando_worker_{name}", **labels) for worker in router.workers)


@contextlib.contextmanager
def expect(router, **counts):
    """The block must add these to `decoded_pictures`, `encoded_tiles` or other counters."""
    before = {name: total(router, f"{name}_total") for name in counts}
    yield
    assert {name: total(router, f"{name}_total") - before[name] for name in counts} == counts


def after_picture(answer, prompt=QUESTION):
    """How many tokens the prompt has up to the end of its last picture. A byte is a token."""
    return answer.prompt_tokens - len(prompt.rpartition("<image>")[2])
