"""A picture's KV and embeddings outside the pool: in tiers, in files and on other groups."""

import json
import signal
from pathlib import Path

import grpc
import harness
import pytest
from harness import cluster, wait_until
from vision.picture_support import (
    ELSEWHERE,
    FOLLOW_UP,
    INTRODUCTION,
    QUESTION,
    after_picture,
    ask,
    connect,
    expect,
    messages,
    picture,
    total,
)

SAMPLES = Path(__file__).parent / "samples"
HEADING_KEYS = 8
# Keys and values, 2 layers, 2 heads of 32, f16.
TOKEN_BYTES = 2 * 2 * 2 * 32 * 2


def cache(router, *args):
    result = harness.pando("cache", *args, "--server", router.address, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def version(file):
    return int.from_bytes(file.read_bytes()[8:12], "little")


def take_records(router):
    """Saves the caches, and then empties them."""
    with connect(router, "transfer", "Snapshots") as stub:
        records = list(stub.Save(messages("transfer").SaveRequest()))
    assert router.post("/flush_cache").ok
    return records


def load(router, records):
    with connect(router, "transfer", "Snapshots") as stub:
        return stub.Load(iter(records))


def assert_hit(router, cold):
    """A new question about picture 1 needs nothing of the tower."""
    with expect(router, decoded_pictures=0, encoder_cache_hits=0):
        answer = ask(router, FOLLOW_UP, picture(1))
    assert answer.cached == after_picture(answer, FOLLOW_UP) + 1
    assert answer.bits == cold(FOLLOW_UP, picture(1))
    return answer


def test_an_evicted_picture_comes_back_from_host_memory(serving, cold):
    with cluster([*serving(), "--host-cache", "4MB", "--kv-tokens", 400]) as router:
        ask(router, QUESTION, picture(1))
        for letter in "abc":
            ask(router, letter * 390)
        answer = assert_hit(router, cold)
        assert total(router, "cached_prompt_tokens_total", tier="host") == answer.cached


def test_a_picture_on_disk_outlasts_a_restart(serving, cold, tmp_path):
    with cluster([*serving(), "--disk-cache", tmp_path, "--tp", 2]) as router:
        ask(router, QUESTION, picture(1))
    with cluster([*serving(), "--disk-cache", tmp_path]) as router:
        answer = assert_hit(router, cold)
        assert total(router, "cached_prompt_tokens_total", tier="disk") == answer.cached
        assert ask(router, QUESTION, picture(2)).cached == len(INTRODUCTION)


def test_a_draining_group_hands_its_pictures_over(serving, cold):
    with cluster(serving(), serving()) as router:
        address = ask(router, QUESTION, picture(1)).worker
        heir, holder = sorted(router.workers, key=lambda worker: worker.address == address)
        holder.process.send_signal(signal.SIGTERM)
        assert holder.process.wait(60) == 0
        wait_until(lambda: "took over" in heir.log())
        router.workers = [heir]
        assert_hit(router, cold)


def test_a_saved_file_has_the_kv_and_the_encoder_caches(serving, cold, tmp_path):
    file = tmp_path / "cache.kv"
    with cluster(*[[*serving(), "--tp", 2]] * 2, router=["--policy", "round-robin"]) as router:
        ask(router, "Only text")
        assert "pictures" not in cache(router, "save", file)
        assert version(file) == 1
        for seed in (1, 1, 2):
            ask(router, QUESTION, picture(seed))
        assert cache(router, "save", file)["pictures"] == 2
        assert version(file) == 2

    with cluster(serving()) as router:
        loaded = cache(router, "load", file)
        assert (loaded["copied_pictures"], loaded["computed_tokens"]) == (2, 0)
        assert_hit(router, cold)
        room = total(router, "encoder_cache_bytes") * 0.75

    with cluster(serving(), serving(), router=["--policy", "round-robin"]) as router:
        cache(router, "load", file)
        with expect(router, decoded_pictures=0, encoder_cache_hits=2):
            answers = [ask(router, ELSEWHERE, picture(2)).bits for _ in router.workers]
        assert answers == [cold(ELSEWHERE, picture(2))] * 2
        with expect(router, decoded_pictures=1):
            ask(router, ELSEWHERE, picture(2), fields={"cache_salt": "another"})

    with cluster([*serving(), "--encoder-cache", room]) as router:
        loaded = cache(router, "load", file)
        assert (loaded["copied_pictures"], loaded["skipped_pictures"]) == (1, 1)


def test_the_explain_command_takes_a_picture(empty, tmp_path):
    file = tmp_path / "picture.png"
    file.write_bytes(picture(1))
    answer = ask(empty, QUESTION, picture(1))
    found = cache(empty, "explain", FOLLOW_UP, "--image", file)
    assert found["cached_tokens"] == after_picture(answer) + 1


def test_a_heading_carries_no_other_requests_kv_away(serving):
    with cluster([*serving("llava"), "--kv-tokens", 100]) as router:
        ask(router, "x" * 96)
        assert router.post("/flush_cache").ok
        ask(router, "<image>?", picture(1))
        _, prefix, chunk, _ = take_records(router)
    heading, rows = prefix.prefix.tokens[:HEADING_KEYS], prefix.prefix.tokens[HEADING_KEYS:][:36]
    assert max(heading) < -1
    assert set(rows) == {-1}
    assert not any(chunk.chunk.data[: HEADING_KEYS * TOKEN_BYTES])
    assert any(chunk.chunk.data[HEADING_KEYS * TOKEN_BYTES :][:TOKEN_BYTES])


@pytest.mark.parametrize("keys", [3, HEADING_KEYS, HEADING_KEYS + 20])
def test_kv_that_ends_inside_a_picture_is_completed_from_its_file(empty, cold, keys):
    ask(empty, QUESTION, picture(1))
    origin, prefix, chunk, _ = take_records(empty)
    chunk.chunk.data = chunk.chunk.data[: (len(INTRODUCTION) + keys) * TOKEN_BYTES]
    assert load(empty, [origin, prefix, chunk]).computed_tokens == 0
    with expect(empty, decoded_pictures=1):
        answer = ask(empty, QUESTION, picture(1))
    assert answer.cached == len(INTRODUCTION) + max(0, keys - HEADING_KEYS)
    assert answer.bits == cold(QUESTION, picture(1))


def test_under_another_arithmetic_only_the_text_before_a_picture_is_loaded(empty, cold):
    ask(empty, QUESTION, picture(1))
    records = take_records(empty)
    records[0].origin.arithmetic = "abacus"
    loaded = load(empty, records)
    assert (loaded.copied_tokens, loaded.computed_tokens) == (0, len(INTRODUCTION))
    assert (loaded.copied_pictures, loaded.skipped_pictures) == (0, 1)
    assert ask(empty, QUESTION, picture(1)).bits == cold(QUESTION, picture(1))


def test_a_picture_may_come_in_pieces_but_must_add_up(empty, cold):
    ask(empty, QUESTION, picture(1))
    origin, *_, whole = take_records(empty)
    data = whole.picture.data

    def piece(**changes):
        record = messages("transfer").CacheRecord(picture=whole.picture)
        for name, value in changes.items():
            setattr(record.picture, name, value)
        return record

    start = piece(data=data[:1001], last=False)
    for records in (
        [start],
        [start, whole],
        [start, piece(data=data[1001:], digest=bytes(32))],
        [piece(data=data[:-4])],
        [piece(digest=b"short")],
        [piece(tokens=2**31 - 1)],
        [piece(cache_namespace=b"\xff")],
    ):
        with pytest.raises(grpc.RpcError) as error:
            load(empty, [origin, *records])
        assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert total(empty, "encoder_cache_bytes") == 0
    assert load(empty, [origin, start, piece(data=data[1001:])]).copied_pictures == 1
    with expect(empty, decoded_pictures=0):
        assert ask(empty, QUESTION, picture(1)).bits == cold(QUESTION, picture(1))


def read_records(file):
    """A record is a 32-bit size, so many bytes and a 64-bit checksum. An empty one is the last."""
    rest = file.read_bytes()[12:]
    while size := int.from_bytes(rest[:4], "little"):
        yield messages("transfer").CacheRecord.FromString(rest[4 : 4 + size])
        rest = rest[4 + size + 8 :]


def test_the_second_version_of_the_format_still_opens(stubs):
    """Its picture must keep its digest, and under the sample's arithmetic its bits."""
    sample, file = SAMPLES / "saved-v2.kv", (SAMPLES / "picture.png").read_bytes()
    prompts = [[1, 2, 3, 300, 4, 5], [2, 300, 4]]  # The first is in the sample.
    records = list(read_records(sample))
    with cluster(["--model", SAMPLES, "--random-weights", "--threads", 1]) as router:
        expected = [ask(router, tokens, file).bits for tokens in prompts]
        arithmetic = take_records(router)[0].origin.arithmetic
        same = records[0].origin.arithmetic == arithmetic
        loaded = cache(router, "load", sample)
        assert (loaded["copied_tokens"], loaded["copied_pictures"]) == ((25, 1) if same else (0, 0))
        assert [ask(router, tokens, file).bits for tokens in prompts] == expected

        assert router.post("/flush_cache").ok
        records[0].origin.arithmetic = arithmetic
        load(router, records)
        with expect(router, decoded_pictures=0, encoder_cache_hits=1):
            assert [ask(router, tokens, file).cached for tokens in prompts] == [13, 0]
