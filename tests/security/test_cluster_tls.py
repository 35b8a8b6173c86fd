"""Mutual TLS among routers and groups."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import harness
import pytest
from certificates import CLUSTER, Secret
from harness import wait_until
from secure_server import run

PROMPT = "A prompt that is worth keeping. " * 20


@pytest.fixture(scope="module")
def group(authority, tiny):
    with harness.Server("worker", *tiny(), *authority.issue(CLUSTER).cluster_flags()) as worker:
        yield worker


def describe(worker, root, identity=None, name="pando-cluster"):
    flags = ["-cert", identity.cert, "-key", identity.key] if identity else []
    trust = ["-cacert", root, "-authority", name, "-connect-timeout", 3]
    return run("grpcurl", *trust, *flags, worker.address, "pando.v1.Worker/Describe")


def test_group_answers_only_members(group, authority, stranger):
    member = describe(group, authority.root, authority.issue(CLUSTER))
    assert json.loads(member.stdout)["model"] == "tiny"
    others = (None, stranger.issue(CLUSTER), authority.issue("DNS:another-service"))
    with ThreadPoolExecutor(3) as pool:  # grpcurl goes on trying for a while.
        for refused in pool.map(lambda other: describe(group, authority.root, other), others):
            assert refused.returncode != 0
            assert not refused.stdout
    assert run("grpcurl", "-plaintext", "-connect-timeout", 1, group.address, "list").returncode
    assert group.get("/healthz").ok
    assert group.metric("pando_certificate_expiry_timestamp_seconds", use="cluster") > 0


def test_a_wildcard_makes_no_member(authority, tiny):
    name = "cluster.corp.example"
    member, wild = authority.issue(f"DNS:{name}"), authority.issue("DNS:*.corp.example")
    flags = [*tiny(), "--cluster-name", name]
    with harness.Server("worker", *flags, *member.cluster_flags()) as worker:
        assert describe(worker, authority.root, member, name).returncode == 0
        assert describe(worker, authority.root, wild, name).returncode != 0
    ports = ["--http-port", 0, "--grpc-port", 0]
    refused = harness.pando("worker", *flags, *ports, *wild.cluster_flags(), timeout=20)
    assert f"not for {name}, but for *.corp.example" in refused.stderr


def test_router_says_why_it_cannot_use_a_group(group, plain_group, authority, stranger, tmp_path):
    unwelcome = Secret(tmp_path, stranger.issue(CLUSTER))
    unwelcome.update(stranger.issue(CLUSTER), trusted=[authority])
    renamed = [*authority.issue("DNS:blue").cluster_flags(), "--cluster-name", "blue"]
    for worker, flags, words in [
        (group, [], "may want TLS"),
        (group, stranger.issue(CLUSTER).cluster_flags(), "not signed by a trusted authority"),
        (group, renamed, "not for blue, but for pando-cluster"),
        (group, unwelcome.cluster_flags(), "not accept this certificate"),
        (plain_group, authority.issue(CLUSTER).cluster_flags(), "not speak TLS"),
    ]:
        with harness.Server("router", "--worker", worker.address, *flags, ready=False) as router:
            router.wait_ready("/healthz")
            wait_until(lambda words=words: words in router.get("/readyz").text, 20)
            status = ("status", "--server", router.address)
            wait_until(lambda w=words, s=status: w in harness.pando(*s).stdout, 20)


def test_a_draining_group_hands_its_cache_over(authority, tiny):
    flags = authority.issue(CLUSTER).cluster_flags()
    worker = [*tiny(), *flags]
    with harness.cluster(worker, worker, router=flags) as router:
        request = {"prompt": PROMPT, "max_tokens": 1}
        address = [router.post("/v1/completions", request).headers["pando-worker"] for _ in "123"]
        (leaving,) = [w for w in router.workers if w.address == address[-1]]
        assert leaving.stop() == 0
        wait_until(lambda: router.metric("pando_router_copied_tokens_total", kind="handover") > 0)
        usage = router.complete(**request)["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] > len(PROMPT) // 2


def test_authority_is_replaced_under_an_open_stream(authority, stranger, tiny, tmp_path):
    old, new = authority.issue(CLUSTER), stranger.issue(CLUSTER, "-days", 500)
    secret = Secret(tmp_path, old)
    flags = secret.cluster_flags()
    request = {"prompt": "Hello", "max_tokens": 3000, "temperature": 0, "ignore_eos": True}
    with (
        harness.cluster([*tiny(), *flags], router=flags) as router,
        contextlib.ExitStack() as stack,
    ):
        (worker,) = router.workers
        expected = router.complete(**request)["choices"][0]["text"]
        # Too much for the sockets' buffers, so that it is still open after the changes.
        bulky = request | {"stream": True, "n": 8, "logprobs": 20}
        stream = router.post("/v1/completions", bulky, stream=True)

        for step, (identity, trusted) in enumerate([(old, [stranger]), (new, [old]), (new, [])]):
            secret.update(identity, trusted)
            for server in (router, worker):
                wait_until(lambda s=server, n=step + 2: s.log().count("certificate loaded") == n)
        assert router.log().count("request finished") == 1
        events = [line[6:] for line in stream.iter_lines(None) if line.startswith(b"data: {")]
        choices = [choice for event in events for choice in json.loads(event)["choices"]]
        assert "".join(choice["text"] for choice in choices if choice["index"] == 0) == expected
        assert router.log().count("group changed state") == 1

        wait_until(lambda: describe(worker, new.root, new).returncode == 0)
        wait_until(lambda: describe(worker, new.root, old).returncode != 0)
        # The authority ends before the certificate does.
        assert router.metric("pando_certificate_expiry_timestamp_seconds") == stranger.expiry()

        # The router's next connection is with the new certificate too.
        worker.stop()
        stack.enter_context(harness.Server("worker", *tiny(), *flags, grpc_port=worker.grpc_port))
        wait_until(lambda: router.post("/v1/completions", {"prompt": "Hi", "max_tokens": 1}).ok)
