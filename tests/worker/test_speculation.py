"""A worker that drafts gives the bits of one that does not."""

import itertools

import harness
import pytest
from worker_client import WorkerClient, choices, text, tokens

PROMPT = b"one two three four, one two three four, one two"
ACCEPTED = "pando_worker_accepted_tokens_total"
DRAFTED = "pando_worker_drafted_tokens_total"


@pytest.fixture(scope="module")
def flags(tiny):
    """Wide enough that reading the weights is most of a step, so that drafts pay."""
    return [*tiny(hidden_size=512, intermediate_size=1024), "--kv-tokens", 400]


@pytest.fixture(scope="module")
def drafting(stubs, flags):
    with harness.Server("worker", *flags) as worker:
        yield WorkerClient(worker)


@pytest.fixture(scope="module")
def plain(stubs, flags):
    with harness.Server("worker", *flags, "--no-speculation") as worker:
        yield WorkerClient(worker)
        assert worker.metric(DRAFTED) == 0


def answer(client, prompt=PROMPT, **settings):
    """Each choice's tokens, text, log-probabilities and reason to end."""
    responses = list(client.run(prompt, **{"max_tokens": 48, "logprobs": 2} | settings))
    return [
        (
            tokens(responses, index),
            text(responses, index),
            [entry for choice in choices(responses, index) for entry in choice.logprobs],
            choices(responses, index)[-1].finish_reason,
        )
        for index in range(settings.get("n", 1))
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 1, "seed": 1},
        {"temperature": 0.7, "top_k": 20, "top_p": 0.9, "seed": 2, "n": 2},
        {"repetition_penalty": 1.3, "presence_penalty": 0.5, "frequency_penalty": 0.5},
        {"temperature": 1, "seed": 3, "logit_bias": {97: 12, 98: 12}, "stop": ["abbab", "baaab"]},
    ],
    ids=["greedy", "sampled", "choices", "penalties", "stop"],
)
def test_drafts_change_no_bit(drafting, plain, settings):
    expected = answer(plain, **settings)
    before = drafting.worker.metric(ACCEPTED)

    def check():
        # The second time, the tree has the answer.
        assert answer(drafting, **settings) == expected
        assert answer(drafting, **settings) == expected
        return drafting.worker.metric(ACCEPTED) > before

    # Whether a step drafts depends on how long steps have taken.
    harness.wait_until(check)


def test_rejected_drafts_leave_the_cache_right(drafting, plain):
    seeds = itertools.count()

    def rejected():
        return drafting.worker.metric(DRAFTED) - drafting.worker.metric(ACCEPTED)

    def check():
        # Mostly one letter, so that guesses are worth making and often wrong.
        settings = {"temperature": 1, "seed": next(seeds), "logit_bias": {97: 15, 98: 13}}
        first = answer(drafting, **settings)
        assert first == answer(plain, **settings)
        longer = [*PROMPT, *first[0][0]]
        assert answer(drafting, longer, max_tokens=4) == answer(plain, longer, max_tokens=4)
        return rejected() > before

    before = rejected()
    harness.wait_until(check)


def test_preempted_choices_are_the_same(drafting, plain):
    # Each choice nearly fills the pool, so one is preempted however unevenly drafts advance them.
    settings = {"temperature": 1, "seed": 4, "n": 3, "max_tokens": 340, "logit_bias": {97: 9}}
    before = drafting.worker.metric("pando_worker_preemptions_total")
    assert answer(drafting, **settings) == answer(plain, **settings)
    assert drafting.worker.metric("pando_worker_preemptions_total") > before


def test_constrained_choices_do_not_draft(drafting, plain):
    settings = {"regex": "([ab]c){12}", "ignore_eos": False}
    before = drafting.worker.metric(DRAFTED)
    assert answer(drafting, **settings) == answer(drafting, **settings) == answer(plain, **settings)
    assert drafting.worker.metric(DRAFTED) == before
