"""What passes between a client and a group, with groups that are scripted."""

import json
import signal
import socket
import time

import grpc
import pytest
from harness import wait_until

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
Code = grpc.StatusCode


def open_stream(router):
    """Returns once the first event has come: the response, and its further events."""
    response = router.post("/v1/completions", {"prompt": "x", "stream": True}, stream=True)
    events = (line[6:].decode() for line in response.iter_lines(None) if line)
    assert json.loads(next(events))["choices"][0]["text"]
    return response, events


def idle(router):
    return router.metric("pando_router_requests_in_flight") == 0


@pytest.mark.parametrize("code", [Code.UNAVAILABLE, Code.RESOURCE_EXHAUSTED, Code.CANCELLED])
def test_refused_request_goes_to_another_group_with_the_same_seed(scripted, group, code):
    refusing = scripted.ScriptedGroup()
    refusing.refuse(code)
    with scripted.routed(refusing, group, flags=["--policy", "round-robin"]) as router:
        for _ in range(4):
            response = router.post("/v1/completions", {"prompt": "x"})
            assert response.json()["choices"][0]["text"] == "ab"
            assert response.headers["pando-worker"] == group.address
        assert router.metric("pando_router_retries_total") == len(refusing.runs) > 0
        assert router.metric("pando_router_requests_total") == 4
    seeds = {run.request_id: run.sampling.seed for run, _, _ in group.runs}
    assert len(set(seeds.values())) == 4
    assert all(run.sampling.seed == seeds[run.request_id] for run, _, _ in refusing.runs)


def test_every_group_full_is_429(scripted, group, connect, pb):
    leaving = scripted.ScriptedGroup()
    leaving.refuse(Code.UNAVAILABLE)
    group.refuse(Code.RESOURCE_EXHAUSTED)
    with scripted.routed(group, leaving) as router:
        response = router.post("/v1/completions", {"prompt": "x", "stream": True})
        assert (response.status_code, response.headers["Retry-After"]) == (429, "1")
        assert "scripted refusal" in response.json()["error"]["message"]
        assert len(group.runs) == len(leaving.runs) == 1
        with pytest.raises(grpc.RpcError) as error:
            connect(router).Generate(pb.GenerateRequest(prompt="x"))
        assert error.value.code() == Code.RESOURCE_EXHAUSTED


def test_stream_that_no_group_takes_over_ends_with_an_error(scripted, group):
    group.proceed.clear()
    with scripted.routed(group, flags=["--failover-seconds", 0.1]) as router:
        _, events = open_stream(router)
        group.server.stop(None)
        (last,) = events
        assert group.address in json.loads(last)["error"]["message"]
        assert router.metric("pando_router_requests_total", code="UNAVAILABLE") == 1


def test_router_bounds_its_own_requests(scripted, group):
    group.proceed.clear()
    with scripted.routed(group, flags=["--max-requests", 2]) as router:
        streams = [open_stream(router) for _ in range(2)]
        response = router.post("/v1/completions", {"prompt": "x"})
        assert response.status_code == 429
        assert "--max-requests" in response.json()["error"]["message"]
        group.proceed.set()
        assert [list(events)[-1] for _, events in streams] == ["[DONE]"] * 2
        wait_until(lambda: idle(router))
        router.complete("x")


def test_disconnects_cancels_and_deadlines_reach_the_group(scripted, group, connect, pb):
    group.proceed.clear()
    with scripted.routed(group) as router:
        open_stream(router)[0].close()
        wait_until(lambda: group.ended == 1)

        stub = connect(router)
        for ended, call in [(2, stub.GenerateStream), (3, stub.Generate.future)]:
            running = call(pb.GenerateRequest(prompt="x"), timeout=500)
            wait_until(lambda ended=ended: len(group.runs) == ended)
            assert 400 < group.runs[-1][2] < 510
            running.cancel()
            wait_until(lambda ended=ended: group.ended == ended)

        with pytest.raises(grpc.RpcError) as error:
            stub.Generate(pb.GenerateRequest(prompt="x"), timeout=1)
        assert error.value.code() == Code.DEADLINE_EXCEEDED
        wait_until(lambda: group.ended == len(group.runs) and idle(router))
        assert router.metric("pando_router_requests_total", code="CANCELLED") >= 3


def test_failed_prompt_cancels_the_rest_of_its_list(scripted, group):
    group.proceed.clear()
    usual = group.script

    def script(context):
        if len(group.runs) >= 3:
            context.abort(Code.INVALID_ARGUMENT, "scripted refusal")
        return usual(context)

    group.script = script
    with scripted.routed(group) as router:
        assert router.post("/v1/completions", {"prompt": ["x"] * 3}).status_code == 400
        wait_until(lambda: group.ended == len(group.runs))


@pytest.mark.parametrize("api", ["http", "grpc"])
def test_client_that_stops_reading_stops_only_its_own_stream(scripted, group, connect, pb, api):
    sent = []

    def flood(context):
        for _ in range(4000):  # 256 MB.
            sent.append(1)
            yield group.chunk("x" * 65536)

    def has_stalled():
        before = len(sent)
        time.sleep(0.5)
        return len(sent) == before

    usual, group.script = group.script, flood
    with scripted.routed(group) as router:
        if api == "http":
            response, _events = open_stream(router)
            leave = response.close
        else:
            call = connect(router).GenerateStream(pb.GenerateRequest(prompt="x"))
            next(call)
            leave = call.cancel
        wait_until(has_stalled)
        assert len(sent) < 1000
        assert router.metric("process_resident_memory_bytes") < 100e6
        group.script = usual
        assert router.complete("x")["choices"][0]["text"] == "ab"
        leave()
        wait_until(lambda: idle(router))


def test_traceparent_is_passed_on_and_logged_but_no_text_is(scripted, group, connect, pb):
    with scripted.routed(group) as router:
        body = {"prompt": "secret words"}
        response = router.post("/v1/completions", body, headers={"traceparent": TRACE})
        connect(router).Generate(pb.GenerateRequest(**body), metadata=[("traceparent", TRACE)])
        assert router.post("/v1/completions", body, headers={"traceparent": "secret"}).ok
        router.post("/v1/completions", {"prompt": "x", "model": "secret"})
        router.post("/v1/completions", data='{"prompt": "secret')
        assert [metadata.get("traceparent") for _, metadata, _ in group.runs] == [
            TRACE,
            TRACE,
            None,
        ]
        lines = [line for line in router.log().splitlines() if "request finished" in line]
        assert len(lines) == 5
        assert group.runs[0][0].request_id == response.headers["pando-request-id"]
        assert TRACE in lines[0]
        assert response.headers["pando-request-id"] in lines[0]
        assert "secret" not in router.log() + router.get("/metrics").text


def test_gap_or_new_epoch_makes_the_router_watch_again(scripted, group):
    with scripted.routed(group) as router:
        for watches, report in [(2, {"sequence": 10**6}), (3, {"epoch": 2})]:
            group.reports.put(report)
            wait_until(lambda watches=watches: group.watches == watches)
            router.wait_ready()
            router.complete("x")


def test_each_group_gets_the_prompt_as_its_own_files_make_it(scripted):
    groups = [
        scripted.ScriptedGroup(i, {"chat_template": b"%d{{ messages[0].content }}" % i})
        for i in (1, 2)
    ]
    with scripted.routed(*groups, flags=["--policy", "round-robin"]) as router:
        for _ in groups:
            chat = {"messages": [{"role": "user", "content": "x"}]}
            assert router.post("/v1/chat/completions", chat).ok
    sent = [(run.fingerprint, bytes(run.prompt[-2:])) for g in groups for run, _, _ in g.runs]
    assert sent == [(1, b"1x"), (2, b"2x")]


def test_unusable_tokenizer_leaves_the_router_unready_and_saying_why(scripted):
    with scripted.routed(scripted.ScriptedGroup(text={"tokenizer": b"{"}), ready=False) as router:
        router.wait_ready("/healthz")
        wait_until(lambda: "cannot use the group's tokenizer" in router.get("/readyz").text)


def test_unknown_model_is_worth_retrying_while_a_group_has_yet_to_answer(scripted, group):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        loading = f"127.0.0.1:{silent.getsockname()[1]}"
        with scripted.routed(group, flags=["--worker", loading]) as router:
            response = router.post("/v1/completions", {"model": "other", "prompt": "x"})
    assert response.status_code == 503
    assert "use one of: scripted" in response.text


def test_connection_age_moves_the_client_without_cutting_its_stream(scripted, group, connect, pb):
    group.proceed.clear()
    with scripted.routed(group, flags=["--max-connection-age", 0.3]) as router:
        stub = connect(router)
        stream = stub.GenerateStream(pb.GenerateRequest(prompt="x"))
        assert next(stream).choices[0].text == "a"
        states = []
        stub.channel.subscribe(states.append)
        wait_until(lambda: grpc.ChannelConnectivity.IDLE in states)
        time.sleep(1.5)
        assert stub.ListModels(pb.ListModelsRequest()).models
        group.proceed.set()
        assert next(stream).choices[0].text == "b"
        assert next(stream).HasField("usage")
        assert stream.code() == Code.OK


def test_sigterm_turns_unready_and_lets_streams_finish(scripted, group, connect, pb):
    group.proceed.clear()
    with scripted.routed(group) as router:
        _, events = open_stream(router)
        stream = connect(router).GenerateStream(pb.GenerateRequest(prompt="x"))
        next(stream)
        router.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "shutting down" in router.get("/readyz").text)
        assert router.post("/v1/completions", {"prompt": "x"}).status_code == 503
        assert router.get("/healthz").ok
        group.proceed.set()
        assert list(events)[-1] == "[DONE]"
        assert list(stream)[-1].HasField("usage")
        assert router.process.wait(30) == 0


def test_streams_that_outlast_the_drain_end_with_an_error(scripted, group, connect, pb):
    group.proceed.clear()
    with scripted.routed(group, flags=["--drain-seconds", 0.2]) as router:
        _, events = open_stream(router)
        stream = connect(router).GenerateStream(pb.GenerateRequest(prompt="x"))
        next(stream)
        assert router.stop() == 0
        assert "shutting down" in list(events)[-1]
        assert stream.code() == Code.UNAVAILABLE
