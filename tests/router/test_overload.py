"""What a router that is full says, and how little it does to say it."""

import concurrent.futures
import contextlib
import http.client
import json
import socket

import anthropic
import grpc
import harness
import openai
import pytest
from harness import wait_until

Code = grpc.StatusCode
FULL = 100  # Waiting requests.
USER = [{"role": "user", "content": "x"}]
REFUSALS = "pando_router_refusals_total"
WAITING = "pando_router_waiting_prompts"


def two_gens(pb):
    steps = [
        {"append": {"parts": [{"literal": "x"}]}},
        {"gen": {"name": "a"}},
        {"gen": {"name": "b"}},
    ]
    nodes = [{"id": i + 1, "after": i, **step} for i, step in enumerate(steps)]
    return pb.RunProgramRequest(program={"version": 1, "nodes": nodes, "result": 3})


def enqueue(router, stub, pb, count=1, model=""):
    before = router.metric(WAITING)
    calls = [
        stub.Generate.future(pb.GenerateRequest(prompt="x", model=model)) for _ in range(count)
    ]
    wait_until(lambda: router.metric(WAITING) == before + count)
    return calls


@pytest.fixture
def full(scripted, group, connect, pb):
    """A router whose one place in the queue is taken."""
    with scripted.routed(group, flags=["--max-waiting", 1]) as router:
        group.set_waiting(FULL, router)
        (waiting,) = enqueue(router, connect(router), pb)
        yield router
        waiting.cancel()


def test_every_dialect_is_refused_unread_and_with_no_line_of_its_own(full):
    paths = [
        "/v1/completions",
        "/v1/chat/completions",
        "/v1/responses",
        "/generate",
        "/v1/messages",
    ]
    delays = set()
    for path in paths:
        response = full.post(path, data="not even JSON")
        assert (response.status_code, response.headers["retry-after"]) == (429, "1")
        assert response.json()["error"]["type"] == "rate_limit_error"
        assert response.json().get("type") == ("error" if path == "/v1/messages" else None)
        assert "--max-waiting" in response.json()["error"]["message"]
        assert response.headers["pando-request-id"]
        delays.add(int(response.headers["retry-after-ms"]))
    assert 1000 <= min(delays) < max(delays) <= 1500
    assert full.metric(REFUSALS, limit="max_waiting", tenant="default") == 5
    assert full.metric("pando_router_requests_total", model="scripted") == 5
    assert "request finished" not in full.log()
    assert 1 <= full.log().count("refusing requests") < 5
    assert full.post("/tokenize", {"prompt": "x"}).ok
    assert full.get("/readyz").ok


def test_every_rpc_that_generates_is_refused_with_a_pushback(full, connect, pb):
    channel = connect(full).channel
    messages = dict.fromkeys(["Generate", "GenerateStream", "Score"], b"not even protobuf")
    for method, message in (messages | {"RunProgram": two_gens(pb).SerializeToString()}).items():
        with pytest.raises(grpc.RpcError) as error:
            list(channel.unary_stream(f"/pando.v1.Inference/{method}")(message))
        assert error.value.code() == Code.RESOURCE_EXHAUSTED
        assert 1000 <= int(dict(error.value.trailing_metadata())["grpc-retry-pushback-ms"]) <= 1500


@pytest.mark.parametrize("sdk", [openai, anthropic])
def test_sdk_waits_for_as_long_as_it_is_told(full, monkeypatch, sdk):
    if sdk is openai:
        client = openai.OpenAI(base_url=full.url + "/v1", api_key="unused", max_retries=1)
        create = client.chat.completions.create
    else:
        client = anthropic.Anthropic(base_url=full.url, api_key="unused", max_retries=1)
        create = client.messages.create
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    with pytest.raises(sdk.RateLimitError):
        create(model="scripted", messages=USER, max_tokens=1)
    monkeypatch.undo()
    assert 1 <= max(slept) <= 1.5  # Left to itself, it waits half a second at most.


def test_grpc_retry_policy_obeys_the_pushback(full, connect, pb):
    policy = {
        "maxAttempts": 2,
        "initialBackoff": "1000s",
        "maxBackoff": "1000s",
        "backoffMultiplier": 1,
        "retryableStatusCodes": ["RESOURCE_EXHAUSTED"],
    }
    config = {"methodConfig": [{"name": [{}], "retryPolicy": policy}]}
    stub = connect(full, [("grpc.service_config", json.dumps(config))])
    with pytest.raises(grpc.RpcError) as error:
        stub.Generate(pb.GenerateRequest(prompt="x"), timeout=60)
    assert (error.value.code(), full.metric(REFUSALS)) == (Code.RESOURCE_EXHAUSTED, 2)


def test_one_models_full_queue_refuses_nothing_of_anothers(scripted, group, connect, pb):
    other = scripted.ScriptedGroup(2)
    other.description.model = "other"
    with scripted.routed(group, other, flags=["--max-waiting", 1]) as router:
        group.set_waiting(FULL, router)
        (waiting,) = enqueue(router, connect(router), pb, model="scripted")
        # Had it been tokenized, it would have been found too long.
        refusal = router.post("/v1/completions", {"model": "scripted", "prompt": "x" * 5000})
        assert (refusal.status_code, router.metric(REFUSALS)) == (429, 1)
        router.complete("x", model="other")
        waiting.cancel()


def test_program_that_has_begun_gets_a_place_in_a_full_queue(scripted, group, connect, pb):
    group.proceed.clear()
    with scripted.routed(group, flags=["--max-waiting", 1]) as router:
        stub = connect(router)
        program = stub.RunProgram(two_gens(pb))
        wait_until(lambda: group.runs)
        group.set_waiting(FULL, router)
        (waiting,) = enqueue(router, stub, pb)
        group.proceed.set()
        wait_until(lambda: router.metric(WAITING) == 2)
        group.set_waiting(0)
        assert [message.variable.text for message in program] == ["ab", "ab", ""]
        assert waiting.result().choices


def test_program_that_has_begun_may_pass_the_limit_on_requests(scripted, group, connect, pb):
    nodes = [
        {"id": 1, "append": {"parts": [{"literal": "x"}]}},
        {"id": 2, "after": 1, "fork": {"count": 8}},
        *({"id": 3 + i, "after": 2, "branch": str(i), "gen": {"name": "a"}} for i in range(8)),
    ]
    request = pb.RunProgramRequest(program={"version": 1, "nodes": nodes, "result": 2})
    held, prefix = group.script, [group.chunk("", "FINISH_REASON_LENGTH")]
    group.script = lambda context: prefix if len(group.runs) == 1 else held(context)
    group.proceed.clear()
    with scripted.routed(group, flags=["--max-requests", 2]) as router:
        program = connect(router).RunProgram(request)
        wait_until(lambda: len(group.runs) == 9 or program.done())
        assert router.post("/v1/completions", {"prompt": "x"}).status_code == 429
        group.proceed.set()
        assert [message.variable.text for message in program] == ["ab"] * 8 + [""]


def test_queue_is_kept_short_once_its_clients_keep_giving_up(scripted, group, connect, pb):
    def give_up():
        for _ in range(8):
            with contextlib.suppress(grpc.RpcError):
                stub.Generate(pb.GenerateRequest(prompt="x"), timeout=0.1)
        return router.metric(REFUSALS, limit="clients_leaving")

    with scripted.routed(group) as router:
        stub = connect(router)
        group.set_waiting(FULL, router)
        patient = enqueue(router, stub, pb, 8)
        # A batch that is cancelled at one stroke says nothing of the clients' patience.
        for call in enqueue(router, stub, pb, 200):
            call.cancel()
        wait_until(lambda: router.metric(WAITING) == 8)
        patient += enqueue(router, stub, pb)

        wait_until(give_up)
        assert "give up" in router.post("/v1/completions", {"prompt": "x"}).text
        group.set_waiting(0)
        assert all(call.result().choices for call in patient)
        router.complete("x")


def test_large_requests_are_charged_once_and_hold_up_no_tokenizing(scripted, group):
    def stream(prompts):
        body = {"prompt": ["x"] * prompts, "regex": "a" * 400_000, "stream": True}
        return router.post("/v1/completions", body, stream=True)

    group.proceed.clear()
    with scripted.routed(group, flags=["--max-flight-mib", 1]) as router:
        streams = [stream(8) for _ in range(4)]
        assert [response.status_code for response in streams] == [200, 200, 200, 429]
        assert router.post("/tokenize", {"prompt": "x" * 100_000}).ok


def test_connections_past_the_limit_get_429_but_probes_are_answered(scripted, group):
    def open_stream():
        response = router.post("/v1/completions", {"prompt": "x", "stream": True}, stream=True)
        return response.ok and response

    group.proceed.clear()
    with scripted.routed(group, flags=["--max-connections", 2]) as router:
        streams = [wait_until(open_stream) for _ in range(2)]
        refusal = router.post("/v1/messages", {"messages": USER})
        assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
        assert refusal.json()["type"] == "error"
        assert router.get("/healthz").ok
        streams.pop().close()
        wait_until(open_stream)


def test_grpc_connections_past_the_limit_are_closed(scripted, group, connect, pb):
    def is_served():
        stub = connect(router, [("grpc.use_local_subchannel_pool", 1)])
        try:
            return stub.ListModels(pb.ListModelsRequest()) and stub
        except grpc.RpcError:
            stub.channel.close()
            return None

    with scripted.routed(group, flags=["--max-connections", 2]) as router:
        served = [is_served() for _ in range(3)]
        assert [bool(stub) for stub in served] == [True, True, False]
        served[0].channel.close()
        wait_until(is_served)


def test_idle_connections_are_closed_but_not_a_quiet_stream(scripted, group, connect, pb):
    group.proceed.clear()
    with scripted.routed(group, flags=["--idle-seconds", 1]) as router:
        quiet = connect(router).GenerateStream(pb.GenerateRequest(prompt="x"))
        link = http.client.HTTPConnection("127.0.0.1", router.http_port)
        link.request("POST", "/v1/completions", '{"prompt": "x"}')
        wait_until(lambda: len(group.runs) == 2)

        idle = connect(router, [("grpc.use_local_subchannel_pool", 1)])
        idle.ListModels(pb.ListModelsRequest())
        states = []
        idle.channel.subscribe(states.append)
        with socket.create_connection(("127.0.0.1", router.http_port), timeout=60) as silent:
            assert silent.recv(1) == b""
        wait_until(lambda: grpc.ChannelConnectivity.IDLE in states)

        group.proceed.set()
        assert link.getresponse().status == 200
        assert list(quiet)[-1].HasField("usage")
        link.close()


@pytest.mark.parametrize("flags", [[], ["--no-grpc-compression"]])
def test_compressed_request_is_served_unless_that_is_turned_off(
    scripted, group, connect, pb, flags
):
    with scripted.routed(group, flags=flags) as router:
        request = pb.GenerateRequest(prompt="x" * 1000)
        call = connect(router).Generate.future(request, compression=grpc.Compression.Gzip)
        assert call.code() == (Code.UNIMPLEMENTED if flags else Code.OK)


def test_real_group_answers_all_that_a_flood_gets_admitted(tiny):
    def ask(i):
        return router.post("/v1/completions", {"prompt": [f"{i:3}" * 50] * 3, "max_tokens": 20})

    worker = [*tiny(), "--kv-tokens", 400, "--max-queue", 1]
    with (
        harness.cluster(worker, router=["--max-waiting", 4]) as router,
        concurrent.futures.ThreadPoolExecutor(32) as threads,
    ):
        statuses = [response.status_code for response in threads.map(ask, range(200))]
        assert set(statuses) <= {200, 429}
        assert 200 in statuses
        assert router.metric(REFUSALS) == statuses.count(429)
        wait_until(lambda: router.metric("pando_router_requests_in_flight") == 0)
