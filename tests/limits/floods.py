"""Requests that are each within the limits, and together far larger than a router's memory cap."""

import concurrent.futures

from limit_table import GZIP, body, field, send

LARGE = 60 << 20
CLIENTS = 40


def _at_once(router, path, payload, clients=CLIENTS):
    with concurrent.futures.ThreadPoolExecutor(clients) as threads:
        return list(threads.map(lambda _: send(router, path, payload), range(clients)))


def large_bodies(router):
    return _at_once(router, "/v1/completions", b'{"prompt": "%s"}' % (b"x" * LARGE))


def large_messages(router):
    return _at_once(router, "Inference/Generate", field(2, b"x" * LARGE))


def small_messages_that_inflate(router):
    return _at_once(router, "Inference/Generate" + GZIP, field(2, b"x" * LARGE))


def prompts_that_each_copy_a_long_list(router):
    payload = body(prompt=["x"] * 256, choices=["a"] * 1_000_000)
    return _at_once(router, "/v1/completions", payload, clients=2)


FLOODS = [
    large_bodies,
    large_messages,
    small_messages_that_inflate,
    prompts_that_each_copy_a_long_list,
]
