"""Pulls, warming and handover, asked of workers as a router asks."""

import contextlib
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from harness import Server, cluster, wait_until
from tier_support import HITS, TOKEN_BYTES, ask, prompt

PINNED = "pando_worker_pinned_tokens"


@pytest.fixture
def run(connect):
    """`run(worker, tokens, **fields)` gives the log-probabilities and the cached tokens."""
    from pando.v1 import worker_pb2

    def call(worker, tokens, **fields):
        stub = connect(worker, "Worker")
        request = worker_pb2.RunRequest(
            fingerprint=stub.Describe(worker_pb2.DescribeRequest()).fingerprint,
            prompt=tokens,
            sampling={"temperature": 0, "max_tokens": 4, "logprobs": 5, "ignore_eos": True},
            **fields,
        )
        responses = list(stub.Run(request, timeout=120))
        logprobs = [p for r in responses for c in r.chunks for p in c.choice.logprobs]
        return logprobs, responses[-1].usage.cached_tokens

    return call


@pytest.fixture(scope="module")
def source(model):
    with Server("worker", *model, "--tp", 2) as worker:
        yield worker


@pytest.fixture(scope="module")
def puller(model):
    with Server("worker", *model) as worker:
        yield worker


def test_a_pulled_prefix_gives_the_same_bits_and_comes_once(source, puller, run):
    tokens = prompt(1, 4000)
    expected, _ = run(source, tokens)
    before = puller.metric(HITS, tier="peer")
    run(puller, tokens[:100])
    pull = {"address": source.address, "tokens": 3984}
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: run(puller, tokens, pull=pull), range(4)))
    assert answers == [(expected, 3999)] * 4
    assert 3890 <= puller.metric(HITS, tier="peer") - before <= 3899


def test_a_pull_takes_what_the_peer_has_of_its_own_namespace(source, puller, run):
    run(source, prompt(2)[:300], cache_namespace=b"ours")
    expected, _ = run(source, prompt(2), cache_namespace=b"reference")
    pull = {"address": source.address, "tokens": 592}
    assert run(puller, prompt(2), pull=pull, cache_namespace=b"theirs") == (expected, 0)
    assert run(puller, prompt(2), pull=pull, cache_namespace=b"ours") == (expected, 300)


@contextlib.contextmanager
def broken_peer(pb, fault, tiny, model, run, tokens):
    """Yields the address of a peer from which no KV should be taken."""
    from pando.v1 import transfer_pb2_grpc

    others = {
        "other weights": tiny(rope_theta=500),
        "other kv type": [*model, "--kv-dtype", "bf16"],
        "int8": [*model, "--weights", "int8"],
    }
    if fault in others:
        with Server("worker", *others[fault]) as worker:
            run(worker, tokens)
            yield worker.address
    elif fault in ("gap", "torn"):

        class Peer(transfer_pb2_grpc.TransferServicer):
            def ReadPrefix(self, request, context):
                gap = fault == "gap"
                yield pb.KvChunk(first_token=int(gap), data=bytes(TOKEN_BYTES * 20 + (not gap)))

        server = grpc.server(ThreadPoolExecutor(1))
        transfer_pb2_grpc.add_TransferServicer_to_server(Peer(), server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        yield f"127.0.0.1:{port}"
        server.stop(0).wait()
    else:
        with socket.socket() as held:
            held.bind(("127.0.0.1", 0))
            if fault == "silent":
                held.listen()
            yield "no port" if fault == "no address" else f"127.0.0.1:{held.getsockname()[1]}"


FAULTS = ["dead", "silent", "no address", "other weights", "other kv type", "int8", "gap", "torn"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_pull_is_computed(source, puller, run, pb, tiny, model, fault):
    tokens = prompt(10 + FAULTS.index(fault))
    expected, _ = run(source, tokens)
    with broken_peer(pb, fault, tiny, model, run, tokens) as address:
        assert run(puller, tokens, pull={"address": address, "tokens": 592}) == (expected, 0)


def test_warming_fills_half_the_room_with_the_hottest(model, run, pb, connect):
    with Server("worker", *model) as old, Server("worker", *model, "--kv-tokens", 1400) as new:
        for seed in (1, 2, 2, 2, 3):
            answer, _ = run(old, prompt(seed))
            if seed == 2:
                expected = answer
        stub = connect(new, "Transfer")
        assert stub.Warm(pb.WarmRequest(source=old.address)).copied_tokens == 700
        assert stub.Warm(pb.WarmRequest(source=old.address)).copied_tokens == 0
        assert run(new, prompt(2)) == (expected, 599)


def test_a_handover_moves_pins_and_displaces_only_what_is_colder(model, run, pb, connect):
    with Server("worker", *model, "--kv-tokens", 1600) as heir:
        run(heir, prompt(5, 300))
        time.sleep(1)  # The groups read their clocks at different moments.
        with Server("worker", *model) as old:
            run(old, prompt(1, 300), pins=[{"tokens": 300, "seconds": 300}])
            run(old, prompt(2))
            time.sleep(1)
            for seed in (3, 4):
                run(heir, prompt(seed))
            request = pb.WarmRequest(source=old.address, handover=True)
            assert connect(heir, "Transfer").Warm(request).copied_tokens == 1600 - 2 * 603
        assert heir.metric(PINNED) == 300
        assert all(run(heir, prompt(seed))[1] > 590 for seed in (3, 4))


@pytest.mark.parametrize("silent_router", [False, True])
def test_a_lone_group_waits_for_an_heir_only_if_a_router_may_have_one(
    model, connect, silent_router
):
    from pando.v1 import worker_pb2

    with cluster(model) as router:
        (worker,) = router.workers
        ask(router, prompt(1))
        if silent_router:
            watch = connect(worker, "Worker").Watch(worker_pb2.WatchRequest(), timeout=60)
            next(watch)
        assert worker.stop() == 0
        assert ("no more waiting for an heir" in worker.log()) == silent_router


def test_a_router_has_a_draining_group_hand_over(model, cold):
    with cluster(model, [*model, "--tp", 2]) as router:
        ask(router, prompt(1))
        holder, heir = sorted(
            router.workers, key=lambda w: -w.metric("pando_worker_prompt_tokens_total")
        )
        holder.process.send_signal(signal.SIGTERM)
        assert holder.process.wait(60) == 0
        wait_until(lambda: "took over" in heir.log())
        assert ask(router, prompt(1)) == (cold(prompt(1)), 599)
