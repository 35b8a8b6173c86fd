"""Requests wait at the router while every group is full."""

import concurrent.futures

import grpc
import harness
import pytest
from harness import wait_until

Code = grpc.StatusCode
FULL = 100  # Waiting requests.


@pytest.fixture
def pool():
    with concurrent.futures.ThreadPoolExecutor(16) as threads:
        yield threads


def waiting(router):
    return router.metric("pando_router_waiting_prompts")


def send(router, prompt="x", tenant="ann"):
    return router.post(
        "/v1/completions", {"prompt": prompt}, headers={"x-api-key": f"{tenant}-key"}
    )


def enqueue(pool, router, *arguments):
    before = waiting(router)
    answer = pool.submit(send, router, *arguments)
    wait_until(lambda: waiting(router) == before + 1)
    return answer


def test_tenant_with_many_waiting_neither_delays_nor_shuts_out_another(
    scripted, group, key_file, pool
):
    flags = ["--api-keys", key_file, "--max-waiting", 6, "--max-requests", 4]
    with scripted.routed(group, flags=flags) as router:
        group.set_waiting(FULL, router)
        flood = [enqueue(pool, router, f"a{i}") for i in range(6)]
        refusal = send(router, "a6")
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (429, "1")
        assert "--max-waiting" in refusal.text
        others = []
        for i in range(2):
            others.append(pool.submit(send, router, f"b{i}", "bob"))
            assert flood.pop().result().status_code == 429
        assert not group.runs

        # Room for one at a time, so that the group sees them in the router's order.
        group.state["load"] = {"queue_room": 1}
        assert [answer.result().status_code for answer in flood + others] == [200] * 6
        wait_until(lambda: waiting(router) == 0)
        wait_until(lambda: router.metric("pando_router_wait_seconds_count") == 8)
    order = [bytes(run.prompt[1:]).decode() for run, _, _ in group.runs]
    assert order == ["a0", "b0", "a1", "b1", "a2", "a3"]


def test_wait_ends_with_the_client_its_deadline_or_the_limit(scripted, group, connect, pb):
    with scripted.routed(group) as router:
        group.set_waiting(FULL, router)
        stub = connect(router)
        running = stub.Generate.future(pb.GenerateRequest(prompt="x"))
        wait_until(lambda: waiting(router) == 1)
        running.cancel()
        with pytest.raises(grpc.RpcError) as error:
            stub.Generate(pb.GenerateRequest(prompt="x"), timeout=0.3)
        assert error.value.code() == Code.DEADLINE_EXCEEDED
        wait_until(lambda: router.metric("pando_router_requests_in_flight") == waiting(router) == 0)

        with harness.Server(
            "router", "--worker", group.address, "--max-wait-seconds", 0.1
        ) as hasty:
            response = send(hasty)
            assert response.status_code == 429
            assert "--max-wait-seconds" in response.text
    assert not group.runs


def test_bad_request_does_not_wait_for_its_error(scripted, group, pool):
    with scripted.routed(group) as router:
        group.set_waiting(FULL, router)
        answer = enqueue(pool, router)
        assert send(router, "x" * 5000).status_code == 400
        group.set_waiting(0)
        assert answer.result().ok


def test_waiting_request_fails_when_the_last_group_goes(scripted, group, pool):
    with scripted.routed(group) as router:
        group.set_waiting(FULL, router)
        answer = enqueue(pool, router)
        group.server.stop(None)
        assert answer.result().status_code == 503


def test_waiting_request_ends_when_the_routers_drain_does(scripted, group, pool):
    with scripted.routed(group, flags=["--drain-seconds", 0.1]) as router:
        group.set_waiting(FULL, router)
        answer = enqueue(pool, router)
        assert router.stop() == 0
        assert answer.result().status_code == 503


def test_full_queue_is_waited_for_but_pins_are_not(scripted, group, pool):
    usual = group.script
    with scripted.routed(group) as router:
        group.refuse(Code.RESOURCE_EXHAUSTED, "too much is pinned")
        response = send(router)
        assert (response.status_code, len(group.runs)) == (429, 1)
        assert "pinned" in response.text

        group.refuse(Code.RESOURCE_EXHAUSTED, "the worker's queue is full")
        answer = pool.submit(send, router)
        wait_until(lambda: len(group.runs) > 2)
        group.script = usual
        assert answer.result().ok


def test_no_waiting_passes_the_groups_refusal_on(scripted, group):
    group.refuse(Code.RESOURCE_EXHAUSTED, "the worker's queue is full")
    with scripted.routed(group, flags=["--max-waiting", 0]) as router:
        group.set_waiting(FULL, router)
        response = send(router)
    assert response.status_code == 429
    assert "queue is full" in response.text


def test_burst_through_two_routers_overflows_no_real_queue(tiny, pool):
    def ask(i):
        return routers[i % 2].complete(f"{i:3}" * 100, max_tokens=20, ignore_eos=True)

    with (
        harness.cluster([*tiny(), "--kv-tokens", 400, "--max-queue", 1]) as first,
        harness.Server("router", "--worker", first.workers[0].address) as second,
    ):
        routers = first, second
        answers = list(pool.map(ask, range(32)))
        assert sum(router.metric("pando_router_wait_seconds_count") for router in routers) > 0
    assert [answer["usage"]["completion_tokens"] for answer in answers] == [20] * 32
