"""The cache and the scheduler, as a client of the router sees them. A byte is a token."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import harness
import pytest
from harness import wait_until

POOL = 1000
LETTERS = {str(token): 100 for token in b"abcdefgh"}


@pytest.fixture(scope="module")
def running(tiny):
    with harness.cluster([*tiny(), "--kv-tokens", POOL, "--step-tokens", 64]) as front:
        yield front


@pytest.fixture
def router(running):
    assert running.post("/flush_cache").ok
    return running


@pytest.fixture
def worker(router):
    return router.workers[0]


def prompt(size, start=0):
    return [(start + i * 7) % 250 for i in range(size)]


def cached(answer):
    return answer["usage"]["prompt_tokens_details"]["cached_tokens"]


def is_idle(worker):
    return (
        worker.metric("pando_worker_requests") == 0
        and worker.metric("pando_worker_kv_tokens", state="locked") == 0
    )


def test_question_behind_a_seen_system_prompt_computes_only_itself(router, worker):
    system = prompt(400)
    assert cached(router.complete(system + prompt(8, 1), max_tokens=1)) == 0
    steps = worker.metric("pando_worker_forward_steps_total")
    assert cached(router.complete(system + prompt(8, 2), max_tokens=1)) == 400
    assert worker.metric("pando_worker_forward_steps_total") == steps + 1
    assert worker.metric("pando_worker_kv_tokens", state="evictable") == 416


def test_wholly_cached_prompt_gives_the_same_bits_and_holds_no_slot_twice(router, worker):
    cold, warm = (router.complete(prompt(100), max_tokens=9, logprobs=3) for _ in range(2))
    assert (cached(cold), cached(warm)) == (0, 99)
    assert warm["choices"] == cold["choices"]
    assert worker.metric("pando_worker_kv_tokens", state="evictable") == 108


def test_generated_text_is_cached(router):
    first = router.complete("Say something: ", max_tokens=30, logit_bias=LETTERS)
    second = router.complete("Say something: " + first["choices"][0]["text"] + "?", max_tokens=1)
    assert cached(second) == first["usage"]["total_tokens"] - 1


def test_salts_share_nothing(router):
    hits = [cached(router.complete(prompt(50), max_tokens=0, cache_salt=s)) for s in "aba"]
    assert hits == [0, 0, 49]


def test_burst_computes_its_prefix_once(router):
    def ask(number):
        return cached(router.complete([*prompt(600), number], max_tokens=2))

    with ThreadPoolExecutor(12) as pool:
        assert sorted(pool.map(ask, range(12))) == [0] + [600] * 11


def test_choices_share_one_prompt_and_follow_the_seed(router):
    # The pool could not hold two copies of this prompt.
    fields = {"n": 128, "temperature": 1, "max_tokens": 6, "logit_bias": LETTERS}
    one, again, other = (router.complete(prompt(700), seed=s, **fields) for s in (1, 1, 2))
    assert one["usage"]["completion_tokens"] == 128 * 6
    assert len({choice["text"] for choice in one["choices"]}) > 64
    assert one["choices"] == again["choices"] != other["choices"]


def test_prompt_logprobs_are_whole_on_a_cached_prompt(router):
    fields = {"max_tokens": 0, "echo": True, "logprobs": 2}
    cold, warm = (router.complete(prompt(300), **fields)["choices"][0] for _ in range(2))
    first, *others = cold["logprobs"]["token_logprobs"]
    assert first is None
    assert len(others) == 299
    assert max(others) < 0
    assert warm == cold


def test_preempted_requests_give_the_same_bits(router, worker):
    def ask(number):
        fields = {"temperature": 1, "seed": number, "logprobs": 1, "repetition_penalty": 1.2}
        answer = router.complete(prompt(50, number), max_tokens=800, ignore_eos=True, **fields)
        return answer["choices"]

    before = worker.metric("pando_worker_preemptions_total")
    alone = [ask(number) for number in range(4)]
    assert worker.metric("pando_worker_preemptions_total") == before

    def together():
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(ask, range(4))) == alone
        return worker.metric("pando_worker_preemptions_total") > before

    # Drafted from its earlier answer, one request can end before the next arrives.
    wait_until(together)


@pytest.mark.parametrize("output", [0, 1, 300])
def test_request_as_large_as_the_pool_is_served_and_one_larger_refused(router, output):
    answer = router.complete(prompt(POOL - output), max_tokens=output, ignore_eos=True)
    assert answer["usage"]["total_tokens"] == POOL
    refusal = router.post(
        "/v1/completions", {"prompt": prompt(POOL - output + 1), "max_tokens": output}
    )
    assert refusal.status_code == 400
    assert "1,001" in refusal.text
    assert "1,000" in refusal.text


def test_client_that_hangs_up_frees_its_slots_and_leaves_its_prompt_cached(router, worker):
    before = worker.metric("pando_worker_generated_tokens_total")
    body = {"prompt": prompt(20), "max_tokens": 900, "n": 128, "ignore_eos": True, "stream": True}
    with router.post("/v1/completions", body, stream=True) as response:
        assert json.loads(next(response.iter_lines()).removeprefix(b"data: "))["choices"]
    wait_until(lambda: is_idle(worker))
    assert worker.metric("pando_worker_generated_tokens_total") - before < 128 * 900
    assert cached(router.complete(prompt(20), max_tokens=1)) == 19


def test_deadline_reaches_the_scheduler(router, worker, stubs):
    import grpc
    from pando.v1 import inference_pb2, inference_pb2_grpc

    before = worker.metric("pando_worker_generated_tokens_total")
    sampling = {"max_tokens": 900, "n": 128, "ignore_eos": True}
    request = inference_pb2.GenerateRequest(prompt="Hello", sampling=sampling)
    with grpc.insecure_channel(router.address) as channel, pytest.raises(grpc.RpcError) as error:
        inference_pb2_grpc.InferenceStub(channel).Generate(request, timeout=1)
    assert error.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    wait_until(lambda: is_idle(worker))
    assert 0 < worker.metric("pando_worker_generated_tokens_total") - before < 128 * 900


def test_metrics_pass_promtool_and_agree_with_responses(router, worker):
    names = ["prompt_tokens_total", "cached_prompt_tokens_total", "generated_tokens_total"]
    names += ["queue_seconds_count", "inter_token_seconds_count", "evicted_tokens_total"]

    def totals():
        return [worker.metric(f"pando_worker_{name}", model="tiny") for name in names]

    before = totals()
    for start in (0, 0, 1):
        router.complete(prompt(600, start), max_tokens=5, ignore_eos=True)
    evicted = 2 * 604 - POOL
    assert [b - a for a, b in zip(before, totals(), strict=True)] == [1800, 599, 15, 3, 12, evicted]
    assert worker.metric("pando_worker_kv_tokens") == POOL
    assert worker.metric("pando_build_info") == 1
    assert worker.metric("pando_worker_prefill_seconds_saved_total") > 0
    scheduling = worker.metric("pando_worker_scheduler_seconds_total")
    assert 0 < scheduling < worker.metric("pando_worker_step_seconds_total")

    command = [harness.ROOT / "tools/promtool", "check", "metrics"]
    subprocess.run(command, input=worker.get("/metrics").content, check=True)


def test_no_prefix_cache_reuses_and_keeps_nothing(tiny, router):
    with harness.cluster([*tiny(), "--no-prefix-cache"]) as plain:
        answers = [plain.complete(prompt(100), max_tokens=4, logprobs=1) for _ in range(2)]
        assert [cached(answer) for answer in answers] == [0, 0]
        assert plain.workers[0].metric("pando_worker_kv_tokens", state="evictable") == 0
    assert (
        answers[1]["choices"] == router.complete(prompt(100), max_tokens=4, logprobs=1)["choices"]
    )
