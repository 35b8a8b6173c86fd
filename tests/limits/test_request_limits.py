"""Each limit on one request is where docs/limits.md says, and holds under a cap on memory."""

import pytest
from floods import FLOODS
from harness import wait_until
from limit_table import CASES, GZIP, LIMITS, capped_cluster, field, send
from measure import peak_bytes


@pytest.fixture(scope="module")
def capped(tiny):
    with capped_cluster(tiny()) as router:
        yield router


def test_every_stated_limit_has_a_case():
    assert {case.row for case in CASES} == set(LIMITS)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_limit(capped, case):
    answer = send(capped, case.path, case.build(case.limit))
    assert answer.ok, answer
    for size in (case.limit + 1, case.far):
        answer = send(capped, case.path, case.build(size))
        assert case.refuses(answer), (size, answer)


@pytest.mark.parametrize(
    "method",
    [
        "Inference/GenerateStream",
        "Inference/Score",
        "Inference/Tokenize",
        "Inference/Detokenize",
        "Inference/RunProgram",
        "Cache/Explain",
        "Cache/RegisterModules",
        "Admin/GetStatus",
    ],
)
def test_every_method_counts_a_message_before_it_builds_it(capped, method):
    answer = send(capped, method, field(15, b"") * 2_000_000)
    assert (answer.status, "1,048,576 fields" in answer.text) == ("INVALID_ARGUMENT", True)


@pytest.mark.parametrize(
    "message", [b"\x00", b"\x12\x05x", b"\x12\x01\xff", b"\x0b", b"\x0c", b"\x1a\x01\x80"]
)
def test_malformed_message_is_named(capped, message):
    answer = send(capped, "Inference/Generate", message)
    assert (answer.status, "not a valid pando.v1." in answer.text) == ("INVALID_ARGUMENT", True)


def test_compressed_message_is_inflated_only_as_far_as_the_limit(tiny):
    (case,) = (c for c in CASES if c.row == "Bytes of a request" and not c.is_http)
    with capped_cluster(tiny()) as router:
        answer = send(router, case.path + GZIP, field(2, bytes(500 << 20)))
        assert answer.status == "RESOURCE_EXHAUSTED"
        assert peak_bytes(router) < 3 * case.limit
        assert send(router, case.path + GZIP, case.build(case.limit)).ok


@pytest.mark.parametrize("flood", FLOODS)
def test_router_outlives_a_flood(capped, flood):
    statuses = {answer.status for answer in flood(capped)}
    assert statuses <= {400, 413, 429, "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "UNAVAILABLE"}
    wait_until(lambda: send(capped, "Inference/ListModels", b"").ok)
    assert capped.complete("x", max_tokens=1)
