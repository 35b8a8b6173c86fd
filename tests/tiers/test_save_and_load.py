import json
from pathlib import Path

import grpc
import harness
import pytest
from harness import cluster
from tier_support import TOKEN_BYTES, ask, prompt

SAMPLES = Path(__file__).parent / "samples"
TRUNK = prompt(9, 100)
PROMPTS = [TRUNK + prompt(seed, 400) for seed in range(4)]
# A cached answer adds all of its 4 tokens but the last.
SAVED_TOKENS = 100 + 4 * 403


def cache(router, *args, status=0):
    result = harness.pando("cache", *args, "--server", router.address, "--json")
    assert result.returncode == status, result.stderr
    return result.stderr if status else json.loads(result.stdout)


def held(router):
    return [w.metric("pando_worker_kv_tokens", state="evictable") for w in router.workers]


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    """The caches of two groups at tp 2, each with the trunk and two branches."""
    file = tmp_path_factory.mktemp("saved") / "fleet.kv"
    with cluster(*[[*model, "--tp", 2]] * 2, router=["--policy", "round-robin"]) as router:
        for tokens in PROMPTS:
            ask(router, tokens)
        totals = cache(router, "save", file)
    assert totals["prefixes"] == 4
    assert totals["bytes"] == file.stat().st_size
    assert SAVED_TOKENS <= totals["tokens"] < SAVED_TOKENS + 3 * 16  # The trunk is there once.
    assert [path.name for path in file.parent.iterdir()] == ["fleet.kv"]
    return file


@pytest.fixture(scope="module")
def single(model):
    with cluster(model) as router:
        yield router


@pytest.fixture
def empty(single):
    assert single.post("/flush_cache").ok
    return single


def test_a_file_loads_at_another_tp_with_the_same_bits(empty, saved, cold):
    expected = {"prefixes": 4, "computed_tokens": 0, "skipped_tokens": 0}
    assert cache(empty, "load", saved) == expected | {"copied_tokens": SAVED_TOKENS}
    assert cache(empty, "load", saved) == expected | {"copied_tokens": 0}
    for tokens in PROMPTS:
        assert ask(empty, tokens) == (cold(tokens), 499)


def test_a_load_spreads_over_the_groups_of_its_model(model, tiny, saved, cold):
    with cluster(model, model, tiny("other", rope_theta=500)) as router:
        assert cache(router, "load", saved)["computed_tokens"] == 0
        assert held(router) == [100 + 2 * 403, 100 + 2 * 403, 0]
        for tokens in PROMPTS:
            assert ask(router, tokens, model="tiny")[0] == cold(tokens)


def test_a_load_stops_when_the_pool_is_full(model, saved):
    with cluster([*model, "--kv-tokens", 700]) as router:
        loaded = cache(router, "load", saved)
        assert 680 <= loaded["copied_tokens"] == held(router)[0]
        assert loaded["skipped_tokens"] >= SAVED_TOKENS - 700


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "cut short"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-12], "cut short"),  # At a record's end.
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\n", "altered"),
        (lambda data: flipped(data, 30), "altered"),
        (lambda data: flipped(data, len(data) - 100), "altered"),
        (lambda data: data[:8] + b"\3" + data[9:], "version 3"),
        (lambda data: data.replace(b"\n", b"\r\n"), "not a file that"),
    ],
)
def test_a_damaged_file_is_refused_and_changes_nothing(empty, saved, tmp_path, change, message):
    file = tmp_path / "damaged.kv"
    file.write_bytes(change(saved.read_bytes()))
    error = cache(empty, "load", file, status=1)
    assert str(file) in error
    assert message in error
    assert held(empty) == [0]


def test_a_file_for_other_weights_or_another_kv_type_is_refused(model, tiny, saved):
    with cluster(tiny("other", rope_theta=500), [*model, "--kv-dtype", "bf16"]) as router:
        assert "made for another model, tiny" in cache(router, "load", saved, status=1)
        assert held(router) == [0, 0]


def test_kv_of_stored_weights_is_computed_again_under_int8(model, saved):
    with cluster([*model, "--weights", "int8"]) as router:
        expected, _ = ask(router, PROMPTS[0])
        assert router.post("/flush_cache").ok
        loaded = cache(router, "load", saved)
        assert (loaded["copied_tokens"], loaded["computed_tokens"]) == (0, SAVED_TOKENS)
        assert ask(router, PROMPTS[0]) == (expected, 499)


def test_a_failed_save_leaves_the_old_file(empty, tmp_path):
    file = tmp_path / "cache.kv"
    file.write_text("old")
    cache(empty, "save", file, "--model", "absent", status=1)
    assert file.read_text() == "old"
    assert list(tmp_path.iterdir()) == [file]
    assert "not a regular file" in cache(empty, "save", tmp_path, status=1)
    assert "No such file" in cache(empty, "save", tmp_path / "no" / "cache.kv", status=1)
    assert "give one file" in cache(empty, "save", status=2)
    assert cache(empty, "save", file)["tokens"] == cache(empty, "load", file)["copied_tokens"] == 0


def test_an_admin_moves_each_tenants_prefixes_within_its_namespace(model, tmp_path):
    keys, file = tmp_path / "keys", tmp_path / "cache.kv"
    keys.write_text("sk-acme acme\nsk-other other\nsk-ops ops admin\n")

    def cached(key):
        body = {"prompt": prompt(1), "max_tokens": 1}
        response = router.post("/v1/completions", body, headers={"x-api-key": key})
        return response.json()["usage"]["prompt_tokens_details"]["cached_tokens"]

    with cluster(model, router=["--api-keys", keys]) as router:
        cached("sk-acme")
        assert "admin" in cache(router, "save", file, "--api-key", "sk-acme", status=1)
        cache(router, "save", file, "--api-key", "sk-ops")
        assert router.post("/flush_cache", headers={"x-api-key": "sk-ops"}).ok
        assert "admin" in cache(router, "load", file, "--api-key", "sk-acme", status=1)
        cache(router, "load", file, "--api-key", "sk-ops")
        assert (cached("sk-other"), cached("sk-acme")) == (0, 599)


def test_only_kv_of_the_same_arithmetic_is_believed(empty, cold, pb, connect):
    ask(empty, prompt(1))
    stub = connect(empty, "Snapshots")
    records = list(stub.Save(pb.SaveRequest()))
    for record in records[2:]:
        record.chunk.data = bytes(len(record.chunk.data))

    empty.post("/flush_cache")
    assert stub.Load(iter(records)).copied_tokens == 603
    assert ask(empty, prompt(1))[0] != cold(prompt(1))

    empty.post("/flush_cache")
    records[0].origin.arithmetic = "abacus"
    loaded = stub.Load(iter(records))
    assert (loaded.copied_tokens, loaded.computed_tokens) == (0, 603)
    assert ask(empty, prompt(1)) == (cold(prompt(1)), 599)


def test_malformed_records_are_refused(empty, pb, connect):
    stub = connect(empty, "Snapshots")
    (origin,) = stub.Save(pb.SaveRequest())
    prefix = pb.CacheRecord(prefix={"tokens": [1, 2, 3]})
    chunk = pb.CacheRecord(chunk={"data": bytes(TOKEN_BYTES)})
    for records in (
        [prefix],
        [origin, chunk],
        [origin, pb.CacheRecord()],
        [origin, pb.CacheRecord(prefix={"tokens": [1, 320]})],
        [origin, prefix, pb.CacheRecord(chunk={"data": b"part of a token"})],
    ):
        with pytest.raises(grpc.RpcError) as error:
            stub.Load(iter(records))
        assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert held(empty) == [0]


def test_the_first_version_of_the_format_still_opens():
    """Where the arithmetic is still the sample's, this also holds the kernels to their version."""
    flags = ["--model", SAMPLES / "config.json", "--random-weights", "--threads", 1]
    with cluster(flags) as router:
        expected, _ = ask(router, prompt(1, 40))
        router.post("/flush_cache")
        loaded = cache(router, "load", SAMPLES / "saved-v1.kv")
        assert loaded["copied_tokens"] + loaded["computed_tokens"] == 43
        assert ask(router, prompt(1, 40)) == (expected, 39)


def test_explain_tells_of_a_prompt_and_of_a_past_request(empty):
    response = empty.post("/v1/completions", {"prompt": "a" * 100 + "b" * 50, "max_tokens": 1})
    # The start token counts too.
    found = cache(empty, "explain", "a" * 100 + "c" * 20)
    assert (found["cached_tokens"], found["reason"]) == (101, "diverged")
    past = cache(empty, "explain", "--request-id", response.headers["pando-request-id"])
    assert past["prompt_tokens"] == 151
    text = harness.pando("cache", "explain", "--server", empty.address, input="a" * 100 + "c\n")
    assert "101 in the pool, 0 in host memory" in text.stdout
    assert "not both" in cache(empty, "explain", "hello", "--request-id", "x", status=2)


def test_what_is_loaded_reaches_the_disk_tier(model, cold, saved, tmp_path):
    with cluster([*model, "--disk-cache", tmp_path]) as router:
        cache(router, "load", saved)
    with cluster([*model, "--disk-cache", tmp_path]) as router:
        assert ask(router, PROMPTS[2]) == (cold(PROMPTS[2]), 499)


def test_a_load_keeps_to_the_model_that_it_names(model, saved):
    with cluster(model, [*model, "--served-name", "twin"]) as router:
        cache(router, "load", saved, "--model", "tiny")
        assert held(router) == [SAVED_TOKENS, 0]
        assert "absent" in cache(router, "load", saved, "--model", "absent", status=1)
