"""Tenants' limits on their rate and concurrency."""

import contextlib
import re
import time

import grpc
import harness
import pytest
import requests
from harness import wait_until

Code = grpc.StatusCode
USER = [{"role": "user", "content": "x"}]
ROUTES = {
    "/v1/completions": {"prompt": "x"},
    "/v1/chat/completions": {"messages": USER},
    "/v1/messages": {"model": "scripted", "messages": USER, "max_tokens": 1},
    "/v1/messages/count_tokens": {"model": "scripted", "messages": USER},
    "/v1/responses": {"input": "x"},
    "/generate": {"text": "x"},
    "/tokenize": {"prompt": "x"},
    "/detokenize": {"tokens": [1]},
    "/v1/cache/explain": {"prompt": "x"},
    "/v1/cache/modules": {"modules": [{"name": "a", "text": "x"}]},
}
METHODS = [
    *(f"Inference/{name}" for name in ["Generate", "GenerateStream", "Score", "RunProgram"]),
    *["Inference/Tokenize", "Inference/Detokenize", "Cache/Explain", "Cache/RegisterModules"],
]


def post(router, key, path="/v1/completions", **fields):
    return router.post(path, ROUTES[path] | fields, headers={"x-api-key": key})


def bearer(key):
    return [("authorization", f"Bearer {key}")]


def program(pb, gens):
    steps = [{"append": {"parts": [{"literal": "x"}]}}]
    steps += [{"gen": {"name": f"g{i}"}} for i in range(gens)]
    nodes = [{"id": i + 1, "after": i, **step} for i, step in enumerate(steps)]
    return pb.RunProgramRequest(program={"version": 1, "nodes": nodes, "result": len(nodes)})


@pytest.fixture
def keyed(scripted, group, tmp_path):
    """`keyed(text, *flags)` gives a router with that key file, whose path is its `.keys`."""
    with contextlib.ExitStack() as stack:

        def start(text, *flags):
            path = tmp_path / "keys"
            path.write_text(text)
            router = stack.enter_context(scripted.routed(group, flags=["--api-keys", path, *flags]))
            router.keys = path
            return router

        yield start


def test_concurrency_covers_every_way_in_and_all_of_a_tenants_keys(keyed, group, connect, pb):
    router = keyed("a1 ann concurrency=1\na2 ann concurrency=1\nb bob\n")
    stub = connect(router)
    group.proceed.clear()
    running = stub.RunProgram(program(pb, 2), metadata=bearer("a1"))
    wait_until(lambda: group.runs)
    for path in ROUTES:
        refusal = post(router, "a2", path)
        assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1"), path
        assert "1 requests at once" in refusal.text
    for method in METHODS:
        with pytest.raises(grpc.RpcError) as error:
            list(stub.channel.unary_stream(f"/pando.v1.{method}")(b"", metadata=bearer("a2")))
        assert error.value.code() == Code.RESOURCE_EXHAUSTED, method
        assert "grpc-retry-pushback-ms" in dict(error.value.trailing_metadata())
    refused = router.metric("pando_router_refusals_total", tenant="ann", limit="tenant_concurrency")
    assert refused == len(ROUTES) + len(METHODS)
    assert post(router, "b", "/tokenize").ok

    group.proceed.set()
    assert [message.variable.text for message in running] == ["ab", "ab", ""]
    # However a request ends, its place is free by the time that its client hears.
    for path in [*ROUTES] * 3:
        assert post(router, "a1", path).ok, path
        assert post(router, "a1", path, unknown=1).status_code == 400
        assert stub.Tokenize(pb.TokenizeRequest(prompt="x"), metadata=bearer("a1")).tokens


def test_client_that_leaves_gives_its_place_back(keyed, group, connect, pb):
    router = keyed("a ann concurrency=1\n")
    group.proceed.clear()
    stub = connect(router)
    for start, request in [
        (stub.GenerateStream, pb.GenerateRequest(prompt="x")),
        (stub.RunProgram, program(pb, 1)),
    ]:
        group.runs.clear()
        call = start(request, metadata=bearer("a"))
        wait_until(lambda: group.runs)
        call.cancel()
        wait_until(lambda: post(router, "a", "/tokenize").ok)


def test_rate_allows_a_minutes_burst_and_says_when_more_comes(keyed, connect, pb):
    router = keyed("a ann requests-per-minute=2\nb bob requests-per-minute=2\n")
    assert list(connect(router).RunProgram(program(pb, 5), metadata=bearer("a")))
    assert post(router, "a", "/tokenize").ok
    for _ in range(3):  # Refusals use up nothing.
        refusal = post(router, "a")
        assert "2 requests a minute" in refusal.text
        assert 1 < int(refusal.headers["retry-after"]) <= 30
    assert post(router, "b").ok


def test_full_queue_and_listings_use_up_no_allowance(keyed, group):
    flags = ["--max-wait-seconds", 0.01]
    router = keyed("a ann requests-per-minute=1\nroot-key ops\n", *flags)
    group.set_waiting(100, router)
    for _ in range(3):
        assert "--max-wait-seconds" in post(router, "a").text
        for path in ("/get_model_info", "/v1/models"):
            assert requests.get(router.url + path, headers={"x-api-key": "a"}, timeout=60).ok
    group.set_waiting(0, router)
    assert [post(router, "a", "/tokenize").status_code for _ in range(2)] == [200, 429]


def test_client_that_waits_as_told_is_served(scripted, group):
    with scripted.routed(group, flags=["--tenant-requests-per-minute", 60]) as router:
        answers = (router.post("/tokenize", {"prompt": "x"}) for _ in range(10_000))
        served, refusal = next((i, answer) for i, answer in enumerate(answers) if not answer.ok)
        assert served >= 60
        time.sleep(int(refusal.headers["retry-after-ms"]) / 1000)
        router.complete("x")


def test_tokens_count_unless_they_were_cached(tiny, tmp_path):
    (tmp_path / "keys").write_text("a ann tokens-per-minute=150\n")
    with harness.cluster(tiny(), router=["--api-keys", tmp_path / "keys"]) as router:
        for _ in range(5):
            assert post(router, "a", prompt="y" * 99, max_tokens=1).ok
        assert post(router, "a", max_tokens=600, ignore_eos=True).ok
        refusal = post(router, "a")
        assert "150 tokens a minute" in refusal.text
        assert 120 < int(refusal.headers["retry-after"]) <= (720 - 150) / 150 * 60


def test_a_programs_tokens_count(keyed, connect, pb):
    router = keyed("a ann tokens-per-minute=1\n")
    assert len(list(connect(router).RunProgram(program(pb, 3), metadata=bearer("a")))) == 4
    assert int(post(router, "a").headers["retry-after"]) > 4 * 60


def test_program_outlives_its_key(keyed, group, connect, pb):
    router = keyed("old ann\n")
    group.proceed.clear()
    running = connect(router).RunProgram(program(pb, 3), metadata=bearer("old"))
    wait_until(lambda: group.runs)
    router.keys.write_text("new ann\n")
    wait_until(lambda: post(router, "old", "/tokenize").status_code == 401)
    group.proceed.set()
    assert len(list(running)) == 4


def test_file_overrides_the_flags_and_is_followed(keyed):
    router = keyed("a ann\nb bob requests-per-minute=0 admin\n", "--tenant-requests-per-minute", 1)
    assert [post(router, key).ok for key in "aabbb"] == [True, False, True, True, True]
    router.keys.write_text("a ann requests-per-minute=0\nb bob\n")
    wait_until(lambda: post(router, "b").status_code == 429)
    assert all(post(router, "a").ok for _ in range(3))


def test_manuals_file_is_read(keyed):
    manual = (harness.ROOT / "docs/tenants.md").read_text()
    (text,) = re.findall(r"```\n(# KEY.*?)```", manual, re.DOTALL)
    assert post(keyed(text.replace("…", "")), "sk-4f1c9a").ok


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("secret ann concurrency=-1", "line 1: write concurrency=N"),
        ("secret ann concurrency = 1", "line 1: write concurrency=N"),
        ("secret ann tokens-per-minute=1,000", "line 1: write tokens-per-minute=N"),
        ("secret ann tokens-per-minute=9999999999", "line 1: write tokens-per-minute=N"),
        ("secret ann secret=1", "line 1: write `KEY TENANT`"),
        ("secret ann admin=0", "line 1: write `KEY TENANT`"),
        ("secret ann concurrency=1 concurrency=2", "each once"),
        ("secret concurrency=1", "line 1: a tenant's name"),
        ("secret ann concurrency=1\nsecret2 ann", "line 2: an earlier line gives this tenant"),
    ],
)
def test_bad_limit_stops_the_start(tmp_path_factory, text, problem):
    path = tmp_path_factory.mktemp("bad") / "keys"
    path.write_text(text)
    nowhere = f"127.0.0.1:{harness.free_port()}"
    result = harness.pando("router", "--worker", nowhere, "--api-keys", path)
    assert (result.returncode, problem in result.stderr) == (1, True), result.stderr
    assert "secret" not in result.stderr
