"""Prompts and answers for the tests of tiers. An answer from a cold group is the reference."""

import random

DISK_TOKENS = "pando_worker_disk_kv_tokens"
DISK_ON = "pando_worker_disk_cache_on"
HITS = "pando_worker_cached_prompt_tokens_total"
# Of the tiny model: keys and values, 2 layers, 2 heads of 32, f16.
TOKEN_BYTES = 2 * 2 * 2 * 32 * 2


def prompt(seed, length=600):
    """Its first token is its seed, so that two prompts share nothing."""
    return [seed, *random.Random(seed).choices(range(256), k=length - 1)]


def ask(router, tokens, **fields):
    """The answer with all bits of its log-probabilities, and the number of cached tokens."""
    body = router.complete(tokens, max_tokens=4, logprobs=5, ignore_eos=True, **fields)
    return body["choices"][0]["logprobs"], body["usage"]["prompt_tokens_details"]["cached_tokens"]


def flood(router, count=3):
    for seed in range(200, 200 + count):
        ask(router, prompt(seed))


def segments(folder):
    return sorted(folder.rglob("*.kv"))
