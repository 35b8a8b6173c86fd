"""A router in front of several real groups."""

import concurrent.futures
import itertools
import json
import random
import signal
import string
import subprocess

import harness
import pytest
from harness import Server, wait_until

RANDOM = random.Random(1)
LETTERS = {str(byte): 100 for byte in b"abcdefgh"}


def text(size):
    return "".join(RANDOM.choices(string.ascii_lowercase, k=size))


def send(router, prompt, **fields):
    """The group that answered, and the tokens that it had cached."""
    response = router.post("/v1/completions", {"prompt": prompt, "max_tokens": 1, **fields})
    assert response.ok, response.text
    usage = response.json()["usage"]
    return response.headers["pando-worker"], usage["prompt_tokens_details"]["cached_tokens"]


def predicted(router):
    return router.metric("pando_router_predicted_cached_tokens_total")


def wait_for_ready_groups(router, count):
    wait_until(lambda: router.metric("pando_router_workers", state="ready") == count)


@pytest.fixture
def pair(tiny):
    """New for each test: a router goes by a group's measured speed only after 4,096 tokens."""
    with harness.cluster(tiny(), tiny()) as router:
        yield router


@pytest.mark.parametrize("system_size", [0, 400])
@pytest.mark.parametrize("at_once", [1, 6])
def test_interleaved_conversations_return_to_their_groups(pair, system_size, at_once):
    system = [{"role": "system", "content": text(system_size)}] if system_size else []
    chats = [list(system) for _ in range(6)]

    def take_turn(chat):
        request = {"messages": chat, "max_tokens": 12, "logit_bias": LETTERS}
        response = pair.post("/v1/chat/completions", request)
        chat.append(response.json()["choices"][0]["message"])
        return response.headers["pando-worker"], response.json()["usage"]

    turns = []
    with concurrent.futures.ThreadPoolExecutor(at_once) as pool:
        for turn in range(4):
            for chat in chats:
                chat.append({"role": "user", "content": text(30 if turn else 200)})
            turns.append(list(pool.map(take_turn, chats)))
    assert {worker for worker, _ in turns[0]} == {worker.address for worker in pair.workers}
    for conversation in zip(*turns, strict=True):
        assert len({worker for worker, _ in conversation}) == 1
        for (_, before), (_, after) in itertools.pairwise(conversation):
            assert after["prompt_tokens_details"]["cached_tokens"] >= before["prompt_tokens"]


def test_question_behind_a_system_prompt_seen_once_computes_only_itself(pair):
    def computed():
        return sum(
            worker.metric("pando_worker_prompt_tokens_total")
            - worker.metric("pando_worker_cached_prompt_tokens_total")
            for worker in pair.workers
        )

    system = text(399)  # 400 tokens, with the start token.
    home, _ = send(pair, system + "1" * 8)
    assert send(pair, system + "2" * 8) == (home, 400)
    wait_until(lambda: computed() == 408 + 8)


def test_one_system_prompt_spreads_over_the_groups(pair):
    system = text(399)
    answers = [send(pair, system + text(8)) for _ in range(200)]
    # The second group computes it too, unless it pulls it from the first.
    assert sum(cached < 400 for _, cached in answers) in (1, 2)
    workers = [worker for worker, _ in answers]
    assert min(workers.count(worker.address) for worker in pair.workers) >= 20


def test_flush_reaches_every_group(pair):
    prompts = [text(99), text(99)]
    assert len({send(pair, prompt)[0] for prompt in prompts}) == 2
    assert pair.post("/flush_cache").json() == {"dropped_tokens": 200}
    assert [send(pair, prompt)[1] for prompt in prompts] == [0, 0]


def test_metrics_agree_with_responses_and_pass_promtool(tiny):
    with harness.cluster(tiny(), tiny(), router=["--policy", "round-robin"]) as router:
        assert (
            'pando_router_requests_total{code="OK",model="tiny"} 0' in router.get("/metrics").text
        )
        prompt = text(99)
        answers = [send(router, prompt) for _ in range(4)]
        assert [cached for _, cached in answers] == [0, 0, 99, 99]
        router.post("/v1/completions", {"prompt": "x", "model": "made-up"})
        for worker in router.workers:
            labels = {"model": "tiny", "worker": worker.address}
            assert router.metric("pando_router_prompt_tokens_total", **labels) == 200
            assert router.metric("pando_router_cached_prompt_tokens_total", **labels) == 99
        assert 2 * 96 <= predicted(router) <= 2 * 99
        assert router.metric("pando_router_requests_total", model="tiny", code="OK") == 4
        assert router.metric("pando_router_requests_total", model="unknown", code="NOT_FOUND") == 1
        assert router.metric("pando_router_decisions_total", reason="round_robin") == 4
        assert router.metric("pando_router_time_to_first_token_seconds_count") == 4
        assert router.metric("pando_router_route_seconds_count") == 4
        assert router.metric("pando_build_info") == 1
        check = [harness.ROOT / "tools/promtool", "check", "metrics"]
        subprocess.run(check, input=router.get("/metrics").content, check=True)


def test_one_id_and_trace_join_the_routers_log_to_the_groups(tiny):
    trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    with harness.cluster(tiny(), env={"PANDO_LOG_FORMAT": "json"}) as router:
        body = {"prompt": "secret words", "max_tokens": 1}
        response = router.post("/v1/completions", body, headers={"traceparent": trace})
    for server in (router, *router.workers):
        lines = [json.loads(line) for line in server.log().splitlines()]
        (line,) = (line for line in lines if "request_id" in line)
        assert line["request_id"] == response.headers["pando-request-id"]
        assert (line["traceparent"], line["code"], int(line["prompt_tokens"])) == (trace, "OK", 13)
        assert "secret" not in server.log()


def test_two_models(tiny):
    with harness.cluster(tiny("one"), tiny("two", max_position_embeddings=64)) as router:
        one, two = router.workers
        assert [model["id"] for model in router.get("/v1/models").json()["data"]] == ["one", "two"]
        assert send(router, "x" * 99, model="one") == (one.address, 0)
        assert send(router, "x", model="two") == (two.address, 0)
        for fields, message in [({}, "use one of: one, two"), ({"model": "two"}, "context is 64")]:
            response = router.post("/v1/completions", {"prompt": "x" * 99, **fields})
            assert response.status_code == 400
            assert message in response.text

        two.kill()
        wait_for_ready_groups(router, 1)
        response = router.post("/v1/completions", {"prompt": "x", "model": "two"})
        assert response.status_code == 503
        assert two.address in response.text
        assert router.get("/readyz").ok
        assert router.metric("pando_router_model_ready_workers", model="two") == 0


def test_other_weights_under_one_name_share_no_cache_entry(tiny):
    old, new = tiny(), tiny(num_hidden_layers=1, max_position_embeddings=128)
    with harness.cluster(old, new, router=["--policy", "round-robin"]) as router:
        prompt = text(99)
        assert [send(router, prompt)[1] for _ in range(2)] == [0, 0]
        assert predicted(router) == 0
        assert {send(router, text(200))[0] for _ in range(4)} == {router.workers[0].address}


def test_worker_restart_on_the_same_address_forgets_its_tree(tiny):
    with harness.cluster(tiny()) as router:
        (worker,) = router.workers
        prompt = text(200)
        send(router, prompt)
        worker.kill()
        wait_for_ready_groups(router, 0)
        assert worker.address in router.get("/readyz").text
        assert router.post("/v1/completions", {"prompt": "x"}).status_code == 503
        with Server("worker", *tiny(), grpc_port=worker.grpc_port):
            router.wait_ready()
            assert send(router, prompt)[1] == predicted(router) == 0


def test_new_router_learns_the_caches_from_snapshots(pair):
    prompts = [text(200) for _ in range(6)]
    homes = [send(pair, prompt)[0] for prompt in prompts]
    flags = [flag for worker in pair.workers for flag in ("--worker", worker.address)]
    with Server("router", *flags) as router:
        wait_for_ready_groups(router, 2)
        assert [send(router, prompt) for prompt in prompts[::-1]] == [(h, 200) for h in homes[::-1]]


def test_draining_group_finishes_its_stream_and_gets_no_more(tiny):
    with harness.cluster(tiny(), tiny()) as router:
        request = {"prompt": "x" * 99, "max_tokens": 2000, "ignore_eos": True, "stream": True}
        stream = router.post("/v1/completions", request, stream=True)
        (leaving,) = (w for w in router.workers if w.address == stream.headers["pando-worker"])
        leaving.process.send_signal(signal.SIGTERM)
        while router.metric("pando_router_workers", state="ready") == 2:
            send(router, "x" * 99)
        assert send(router, "x" * 99)[0] != leaving.address
        assert stream.text.endswith("data: [DONE]\n\n")
        assert leaving.process.wait(30) == 0


@pytest.mark.parametrize("taken", ["--http-port", "--grpc-port"])
def test_port_in_use(pair, taken):
    ports = {"--http-port": 0, "--grpc-port": 0, taken: pair.http_port}
    flags = [word for flag in ports.items() for word in flag]
    result = harness.pando("router", "--worker", pair.workers[0].address, *flags)
    assert result.returncode == 1
    assert f"{pair.http_port}" in result.stderr
    assert "in use" in result.stderr


@pytest.mark.parametrize(
    "flags", [[], ["--worker", "no-port"], ["--discover", "name:x"], ["--policy", "random"]]
)
def test_wrong_call(flags):
    result = harness.pando("router", *flags)
    assert result.returncode == 2
    assert (flags or ["--worker"])[0] in result.stderr


@pytest.mark.parametrize("takes_some", [False, True])
def test_candidates_are_scored_by_one_set_of_weights(scripted, connect, pb, takes_some):
    old, new = scripted.ScriptedGroup(1), scripted.ScriptedGroup(2, draining=True)
    turns = itertools.count()

    def script(context):
        if takes_some and next(turns) == 0:
            yield old.chunk("", "FINISH_REASON_LENGTH")
            return
        old.proceed.wait(60)
        old.end(context, "ENDING_REFUSED")

    old.script = script
    old.proceed.clear()
    with scripted.routed(old, new, ready=False) as router:
        router.wait_ready()
        call = connect(router).Score.future(pb.ScoreRequest(prompt="x", candidates=list("abcd")))
        harness.wait_until(lambda: len(old.runs) == 4)
        new.state["draining"] = False
        harness.wait_until(lambda: router.metric("pando_router_workers", state="ready") == 2)
        old.proceed.set()
        assert call.code().name == ("UNAVAILABLE" if takes_some else "OK")
        assert len(new.runs) == (0 if takes_some else 4)
