"""Groups die, freeze and stop under their streams."""

import contextlib
import itertools
import json
import signal
import socket
import socketserver
import threading
import time

import grpc
import harness
import openai
import psutil
import pytest
from harness import wait_until
from test_discovery import dns  # noqa: F401

Code = grpc.StatusCode
TWO_DEATHS = "two groups died"


def open_stream(router, **fields):
    """Returns once the first event has come: its group, and a function that reads all events."""
    body = {"prompt": "x", "stream": True, **fields}
    response = router.post("/v1/completions", body, stream=True)
    lines = (line[6:] for line in response.iter_lines(None) if line.startswith(b"data: {"))
    first = next(lines)
    return response.headers["pando-worker"], lambda: [json.loads(e) for e in (first, *lines)]


def text_of(events):
    assert "error" not in events[-1], events[-1]
    return "".join(choice["text"] for event in events for choice in event["choices"])


def failovers(router, **labels):
    return router.metric("pando_router_failovers_total", **labels)


def failures(router, reason):
    return router.metric("pando_router_failover_failures_total", reason=reason)


class Link(socketserver.ThreadingTCPServer):
    """Passes bytes to a server on loopback. It can cut the connections that are open."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target = ("127.0.0.1", int(target.rpartition(":")[2]))
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.sockets = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, near, _):
        def pump(source, sink):
            with contextlib.suppress(OSError):
                while data := source.recv(65536):
                    sink.sendall(data)
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

        with contextlib.suppress(OSError), socket.create_connection(self.target) as far:
            self.sockets.append(near)
            threading.Thread(target=pump, args=[far, near], daemon=True).start()
            pump(near, far)

    def cut(self):
        while self.sockets:
            with contextlib.suppress(OSError):
                self.sockets.pop().shutdown(socket.SHUT_RDWR)


LONG = {"seed": 3, "temperature": 1, "max_tokens": 3500, "ignore_eos": True}


@pytest.fixture(scope="module")
def undisturbed(tiny):
    with harness.cluster(tiny()) as router:
        return router.complete("x", **LONG)["choices"][0]["text"]


def kill_rank(worker, _):
    (rank,) = psutil.Process(worker.process.pid).children()
    rank.kill()


def restart(worker, stack):
    worker.kill()
    flags = worker.process.args[6:]
    stack.enter_context(harness.Server("worker", *flags, grpc_port=worker.grpc_port))


FAULTS = {  # What is done, to one of how many groups, with what flags, and how it is counted.
    "killed": (lambda worker, _: worker.kill(), 2, [], "lost"),
    "frozen": (lambda worker, _: worker.process.send_signal(signal.SIGSTOP), 2, [], "lost"),
    "drained": (lambda worker, _: worker.process.terminate(), 2, ["--drain-seconds", 0], "stopped"),
    "rank killed": (kill_rank, 2, ["--tp", 2], "failed"),
    "only group restarted": (restart, 1, [], "lost"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_stream_of_a_real_group_goes_on_unchanged(tiny, undisturbed, fault):
    inflict, groups, flags, cause = FAULTS[fault]
    limits = ["--silence-seconds", 2, "--failover-seconds", 100]

    def strikes_in_time():
        with contextlib.ExitStack() as stack:
            router = stack.enter_context(harness.cluster(*[tiny() + flags] * groups, router=limits))
            address, read = open_stream(router, stream_options={"include_usage": True}, **LONG)
            (victim,) = (worker for worker in router.workers if worker.address == address)
            stack.callback(victim.kill)
            inflict(victim, stack)
            events = read()
            assert text_of(events) == undisturbed
            assert events[-1]["usage"]["completion_tokens"] == LONG["max_tokens"]
            return failovers(router, cause=cause) and "failovers=1" in router.log()

    assert any(strikes_in_time() for _ in range(5))


def test_interrupted_request_passes_a_real_full_queue(tiny, stubs):
    from pando.v1 import worker_pb2, worker_pb2_grpc

    with (
        harness.Server("worker", *tiny(), "--kv-tokens", 4000, "--max-queue", 1) as worker,
        grpc.insecure_channel(worker.address) as channel,
    ):
        stub = worker_pb2_grpc.WorkerStub(channel)
        fingerprint = stub.Describe(worker_pb2.DescribeRequest()).fingerprint

        def run(first, **fields):
            prompt, sampling = [first] * 3000, {"max_tokens": 1000, "ignore_eos": True}
            return stub.Run(
                worker_pb2.RunRequest(
                    fingerprint=fingerprint, prompt=prompt, sampling=sampling, **fields
                )
            )

        taken = [run(first, interrupted=True) for first in range(20)]
        wait_until(lambda: worker.metric("pando_worker_requests", state="waiting") > 10)
        refused = run(99)
        assert refused.code() == Code.RESOURCE_EXHAUSTED
        assert dict(refused.trailing_metadata())["pando-ending"] == "ENDING_QUEUE_FULL"
        for call in taken:
            call.cancel()


def follow(groups, script):
    """The groups run `script(group, context, turn)`, where `turn` counts the calls to them all."""
    turns = itertools.count()
    for group in groups:
        group.script = lambda context, group=group: script(group, context, next(turns))


def hang(context):
    while context.is_active():
        time.sleep(0.01)


@pytest.mark.parametrize("death", ["says so", "restarts", "vanishes"])
@pytest.mark.parametrize("with_output", [False, True])
def test_request_under_which_two_groups_died_is_not_passed_on(scripted, death, with_output):
    def die(group, context, _):
        if with_output:
            yield group.chunk("a")
        if death == "says so":
            group.end(context, "ENDING_FAILED")
        elif death == "restarts":
            group.restart()
            context.abort(Code.UNAVAILABLE, "cut")
        group.server.stop(None)
        hang(context)

    groups = [scripted.ScriptedGroup() for _ in range(3)]
    follow(groups, die)
    with scripted.routed(*groups, flags=["--failover-seconds", 100]) as router:
        client = openai.OpenAI(base_url=router.url + "/v1", api_key="none")
        with pytest.raises(openai.BadRequestError, match=TWO_DEATHS) as error:
            client.completions.create(model="scripted", prompt="x")
        assert sum(len(group.runs) for group in groups) == 2
        assert all(group.address in str(error.value) for group in groups if group.runs)
        assert failures(router, "two_deaths") == 1


def test_prompts_of_one_request_share_their_deaths(scripted):
    groups = [scripted.ScriptedGroup() for _ in range(3)]
    both_sent = threading.Barrier(2)

    def script(group, context, turn):
        if turn < 2:
            both_sent.wait(60)
            group.end(context, "ENDING_FAILED")
        yield group.chunk("a", "FINISH_REASON_STOP")

    follow(groups, script)
    with scripted.routed(*groups, flags=["--policy", "round-robin"]) as router:
        assert TWO_DEATHS in router.post("/v1/completions", {"prompt": ["x", "y"]}).text


def test_cut_links_drains_and_refusals_are_no_deaths(scripted):
    groups = [scripted.ScriptedGroup() for _ in range(3)]
    links = {group: Link(group.address) for group in groups}

    def script(group, context, turn):
        if turn in (1, 2):
            group.end(context, "ENDING_REFUSED")
        yield group.chunk(str(turn), "FINISH_REASON_STOP" if turn == 8 else None)
        if turn == 0:
            group.end(context, "ENDING_FAILED")
        elif turn in (3, 4):
            group.end(context, "ENDING_STOPPED")
        elif turn < 8:
            links[group].cut()
            hang(context)

    follow(groups, script)
    with scripted.routed(*groups, addresses=[link.address for link in links.values()]) as router:
        assert router.complete("x")["choices"][0]["text"].endswith("8")
        assert [failovers(router, cause=c) for c in ("failed", "stopped", "lost")] == [1, 2, 3]
    for link in links.values():
        link.shutdown()
        link.server_close()


@pytest.mark.parametrize("stalled", [False, True])
def test_group_that_vanishes_while_it_drains_died_only_if_it_had_stalled(scripted, stalled):
    groups = [scripted.ScriptedGroup(load={"running_requests": 1}) for _ in range(3)]

    def state_of(group):
        listed = router.get("/status.json").json()["groups"]
        return next(each["state"] for each in listed if each["address"] == group.address)

    def script(group, context, turn):
        if turn < 2:
            load = {"running_requests": 1, "forward_steps": 0 if stalled else 1}
            group.state = {"draining": True, "load": load}
            wait_until(lambda: state_of(group) == "draining")
            group.server.stop(None)
            hang(context)
        yield group.chunk("a", "FINISH_REASON_STOP")

    follow(groups, script)
    with scripted.routed(*groups, flags=["--failover-seconds", 0.5]) as router:
        assert (TWO_DEATHS in router.post("/v1/completions", {"prompt": "x"}).text) == stalled


def test_death_after_the_last_chunk_costs_nothing(scripted, group):
    def script(context):
        yield group.chunk("a", "FINISH_REASON_STOP")
        group.end(context, "ENDING_FAILED")

    group.script = script
    with scripted.routed(group) as router:
        assert router.complete("x")["choices"][0]["text"] == "a"
    assert len(group.runs) == 1


def test_group_that_takes_a_request_and_never_answers_is_not_asked_for_ever(scripted, group):
    group.script = lambda context: context.abort(Code.UNAVAILABLE, "cut")
    with scripted.routed(group) as router:
        response = router.post("/v1/completions", {"prompt": "x"})
        assert (response.status_code, "cut off 8 times" in response.text) == (503, True)
        assert (len(group.runs), failures(router, "no_progress")) == (8, 1)


def test_stream_stays_within_its_fingerprint_and_prefers_its_arithmetic(scripted):
    same = [scripted.ScriptedGroup(arithmetic="a") for _ in range(2)]
    rounded = [scripted.ScriptedGroup(arithmetic="b") for _ in range(2)]
    other = scripted.ScriptedGroup(2, arithmetic="a")
    groups = [*same, *rounded, other]
    for group in groups:
        group.state["draining"] = group is not same[0]
        group.proceed.clear()
    flags = ["--failover-seconds", 0.3]
    with scripted.routed(*groups, flags=flags, ready=False) as router:
        router.wait_ready()
        _, read = open_stream(router)
        for group in groups:
            group.state["draining"] = False
        wait_until(lambda: router.metric("pando_router_workers", state="ready") == len(groups))
        same[0].drain()
        wait_until(lambda: same[1].runs)
        assert not any(group.runs for group in rounded)
        same[1].drain()
        wait_until(lambda: any(group.runs for group in rounded))
        for group in rounded:
            group.drain()
        assert "weights, tokenizer and template" in read()[-1]["error"]["message"]
        assert (other.runs, failures(router, "no_group")) == ([], 1)


@pytest.mark.parametrize("flags", [[], ["--max-waiting", 0]])
def test_interrupted_request_outwaits_a_full_queue_ahead_of_new_ones(scripted, group, flags):
    def script(_, context, turn):
        if 0 < turn < 12:
            context.abort(Code.RESOURCE_EXHAUSTED, "the worker's queue is full")
        yield group.chunk("ab"[turn > 0], "FINISH_REASON_STOP" if turn else None)
        if not turn:
            group.proceed.wait(60)
            group.end(context, "ENDING_STOPPED")

    group.proceed.clear()
    follow([group], script)
    with scripted.routed(group, flags=["--failover-seconds", 0.1, *flags]) as router:
        _, read = open_stream(router)
        group.set_waiting(100, router)
        group.proceed.set()
        assert text_of(read()) == "ab"
    last, _, _ = group.runs[-1]
    assert (last.interrupted, last.resume[0].text_offset) == (True, 1)


def test_stated_full_queue_needs_no_words(scripted, group):
    def script(_, context, turn):
        if turn < 2:
            group.end(context, "ENDING_QUEUE_FULL", Code.RESOURCE_EXHAUSTED)
        yield group.chunk("a", "FINISH_REASON_STOP")

    follow([group], script)
    with scripted.routed(group) as router:
        assert router.complete("x")["choices"][0]["text"] == "a"


def test_client_that_leaves_ends_the_wait_for_a_group(scripted, group, connect, pb):
    group.proceed.clear()
    with scripted.routed(group, flags=["--failover-seconds", 1000]) as router:
        call = connect(router).GenerateStream(pb.GenerateRequest(prompt="x"))
        next(call)
        group.server.stop(None)
        wait_until(lambda: not router.get("/readyz").ok)
        call.cancel()
        wait_until(lambda: router.metric("pando_router_requests_total", code="CANCELLED") == 1)
        assert router.stop() == 0


@pytest.mark.parametrize("state", ["ready", "draining", "unread"])
def test_streams_leave_a_group_whose_reports_stop(scripted, state):
    groups = [scripted.ScriptedGroup() for _ in range(2)]
    size = 1 << 16

    def script(group, context, turn):
        if turn:
            yield group.chunk("b", "FINISH_REASON_STOP")
            return
        for _ in range(1000 if state == "unread" else 1):
            yield group.chunk("a" * size)
        hang(context)

    follow(groups, script)
    with scripted.routed(*groups, flags=["--silence-seconds", 3]) as router:
        address, read = open_stream(router)
        silent, heir = sorted(groups, key=lambda group: group.address != address)
        if state == "draining":
            silent.state["draining"] = True
            wait_until(lambda: router.metric("pando_router_workers", state="draining"))
        silent.reporting.clear()
        wait_until(lambda: "--silence-seconds" in router.get("/status.json").text)
        text = text_of(read())
    assert text == "a" * heir.runs[0][0].resume[0].text_offset + "b"


def test_router_that_was_frozen_blames_no_group(scripted, group):
    group.proceed.clear()
    with scripted.routed(group, flags=["--silence-seconds", 2]) as router:
        _, read = open_stream(router)
        router.process.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        router.process.send_signal(signal.SIGCONT)
        group.proceed.set()
        assert (text_of(read()), failovers(router), group.watches) == ("ab", 0, 1)


def test_group_that_has_left_discovery_is_still_watched(scripted, group, dns):  # noqa: F811
    heir = scripted.ScriptedGroup(draining=True)
    group.proceed.clear()
    dns.reply = (0, ["127.0.0.1"])
    flags = ["--discover", group.address.replace("127.0.0.1", "workers.test")]
    flags += ["--dns-server", "{}:{}".format(*dns.server_address), "--discover-interval", 0.05]
    flags += ["--silence-seconds", 3]
    with scripted.routed(group, heir, addresses=[heir.address], flags=flags, ready=False) as router:
        router.wait_ready()
        _, read = open_stream(router)
        heir.state["draining"] = False
        dns.reply = (0, [])
        wait_until(lambda: router.metric("pando_router_workers") == 1)
        group.reporting.clear()
        assert text_of(read()).endswith("b")
        assert heir.runs[0][0].resume[0].text_offset == 1


def test_calls_of_one_program_share_their_deaths(scripted, connect, pb):
    groups = [scripted.ScriptedGroup() for _ in range(6)]
    follow(groups, lambda group, context, _: group.end(context, "ENDING_FAILED"))
    nodes = [
        {"id": 1, "append": {"parts": [{"literal": "x"}]}},
        {"id": 2, "after": 1, "fork": {"count": 2}},
        {"id": 3, "after": 2, "gen": {}},
        {"id": 4, "after": 2, "gen": {}},
    ]
    request = pb.RunProgramRequest(program={"version": 1, "nodes": nodes, "result": 4})
    with scripted.routed(*groups) as router, pytest.raises(grpc.RpcError) as error:
        list(connect(router).RunProgram(request))
    assert error.value.code() == Code.FAILED_PRECONDITION
    assert sum(len(group.runs) for group in groups) == 2


def test_groups_that_had_fallen_silent_did_not_die_under_a_later_request(scripted):
    *silent, healthy = (scripted.ScriptedGroup() for _ in range(3))
    flags = ["--policy", "round-robin", "--silence-seconds", 1000]

    def vanish(group, context, _):
        group.server.stop(None)
        hang(context)
        yield from ()

    follow(silent, vanish)
    with scripted.routed(*silent, healthy, flags=flags) as router:
        for group in silent:
            group.reporting.clear()
        time.sleep(2.5)
        assert len(router.complete(["x", "y", "z"])["choices"]) == 3
    assert all(group.runs for group in silent)


def test_prompt_that_is_left_before_its_first_token_is_still_counted(scripted, group, connect, pb):
    group.script = lambda context: hang(context) or ()
    with scripted.routed(group) as router:
        call = connect(router).Generate.future(pb.GenerateRequest(token_ids=[1] * 100))
        wait_until(lambda: group.runs)
        call.cancel()
        wait_until(lambda: router.metric("pando_router_tenant_tokens_total", kind="prompt") == 100)
