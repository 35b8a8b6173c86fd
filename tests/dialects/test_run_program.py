"""What RunProgram owes a client that is not the Python package. tests/language has the rest."""

import contextlib
import signal
import uuid

import grpc
import harness
import pytest

GREEDY = {"temperature": 0, "max_tokens": 6}


@pytest.fixture
def run(stubs):
    """`run(router, nodes)` starts a program. A node's id is its place, counted from 1."""
    from pando.v1 import inference_pb2, inference_pb2_grpc

    def start(router, nodes, options=None, edit=lambda request: None, **fields):
        nodes = [{"id": i + 1, "after": i, **node} for i, node in enumerate(nodes)]
        program = {"version": 1, "nodes": nodes, "result": len(nodes)}
        request = inference_pb2.RunProgramRequest(program=program, defaults=GREEDY, **fields)
        edit(request)
        channel = channels.enter_context(grpc.insecure_channel(router.address))
        return inference_pb2_grpc.InferenceStub(channel).RunProgram(request, **options or {})

    with contextlib.ExitStack() as channels:
        yield start


def append(text):
    return {"append": {"parts": [{"literal": text}]}}


def gen(**sampling):
    return {"gen": {"sampling": sampling}}


def fan(prefix, count):
    branches = [node for i in range(count) for node in [append(str(i)) | {"after": 2}, gen()]]
    return [append(prefix), {"fork": {"count": count}}, *branches]


def test_a_forks_prefix_is_computed_once(run, front):
    prefix = "The shared part. " * 10
    call = run(front, fan(prefix, 4), cache_salt=str(uuid.uuid4()))
    *messages, last = call
    assert sorted(message.variable.node for message in messages) == [4, 6, 8, 10]
    for message in messages:
        expected = front.complete(f"{prefix}{message.variable.node // 2 - 2}", max_tokens=6)
        assert message.variable.text == expected["choices"][0]["text"]
    computed = last.usage.prompt_tokens - last.usage.cached_tokens
    assert computed == messages[0].variable.usage.prompt_tokens + 3
    assert dict(call.trailing_metadata())["pando-cached-tokens"] == str(last.usage.cached_tokens)


def test_a_pin_writes_the_constant_prefix_in_its_salt(run, front):
    nodes = [append("x" * 200), gen()]
    for _ in range(2):
        *_, last = run(front, nodes, pin="PIN_TIME_1_HOUR", cache_salt=str(uuid.uuid4()))
        assert last.usage.cache_write_1h_tokens >= 200


def test_a_failed_call_names_its_line(run, front):
    call = run(front, [append("x" * 5000), gen() | {"source": "long.py:7"}, gen()])
    for node in [2, 3]:
        variable = next(call).variable
        assert (variable.node, variable.failure.source) == (node, "long.py:7")
    with pytest.raises(grpc.RpcError):
        list(call)
    assert call.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert call.details().startswith("long.py:7: prompt has 5,00")


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda r: setattr(r.program.nodes[3], "after", 4), "cycle"),
        (lambda r: setattr(r.program, "version", 3), "version is 3"),
        (lambda r: r.program.nodes[2].append.parts.add(variable=9), "unknown variable"),
        (lambda r: r.program.nodes[2].append.parts.add(), "node 3: a part must be"),
        (lambda r: r.program.nodes[3].gen.sampling.MergeFromString(b"\xf8\x07\x01"), "number 127"),
        (lambda r: r.program.nodes.extend([r.program.nodes[0]] * 4096), "limit is 4,096"),
        (lambda r: setattr(r, "model", "other"), "other"),
    ],
)
def test_a_bad_program_is_refused_before_anything_runs(run, front, edit, words):
    before = front.metric("pando_router_requests_total")
    with pytest.raises(grpc.RpcError) as caught:
        next(run(front, [append("a"), gen(), append("b"), gen()], edit=edit))
    assert words in caught.value.details()
    assert front.metric("pando_router_requests_total") == before


def test_branches_run_together_over_the_groups_and_end_with_the_rpc(run, scripted):
    groups = [scripted.ScriptedGroup(), scripted.ScriptedGroup()]
    with scripted.routed(*groups) as router:
        for group in groups:
            group.proceed.clear()
        nodes = [
            node for i in range(8) for node in [append(f"{i}" * 99) | {"after": 0}, gen(), gen()]
        ]
        call = run(router, nodes, {"timeout": 500})
        harness.wait_until(lambda: sum(len(group.runs) for group in groups) == 8)
        assert all(group.runs for group in groups)
        assert all(0 < left < 510 for group in groups for _, _, left in group.runs)
        call.cancel()
        harness.wait_until(lambda: sum(group.ended for group in groups) == 8)
        assert router.stop() == 0
        assert sum(len(group.runs) for group in groups) == 8


def test_a_prompt_is_held_only_if_a_later_call_goes_on_from_it(run, scripted):
    group = scripted.ScriptedGroup()
    with scripted.routed(group) as router:
        list(run(router, [append("Q"), gen(), append("?"), gen()]))
    first, last = (request for request, _, _ in group.runs)
    assert [(pin.tokens, pin.seconds) for pin in first.pins] == [(len(first.prompt), 5)]
    assert not last.pins


def test_a_router_that_stops_finishes_its_programs(run, scripted):
    group = scripted.ScriptedGroup()
    with scripted.routed(group) as router:
        group.proceed.clear()
        call = run(router, [append("Q"), gen(), gen(), gen()])
        harness.wait_until(lambda: group.runs)
        router.process.send_signal(signal.SIGTERM)
        harness.wait_until(lambda: "router draining" in router.log())
        group.proceed.set()
        assert [message.variable.text for message in call] == ["ab", "ab", "ab", ""]
        assert router.process.wait(30) == 0


def test_every_call_is_the_callers(run, scripted, tmp_path):
    keys = tmp_path / "keys"
    keys.write_text("sk-first-0123456789 first\n")
    group = scripted.ScriptedGroup()
    with scripted.routed(group, flags=["--api-keys", keys]) as router:
        with pytest.raises(grpc.RpcError) as caught:
            next(run(router, []))
        assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED
        list(
            run(
                router, fan("Q", 2), {"metadata": [("authorization", "Bearer sk-first-0123456789")]}
            )
        )
        assert [request.tenant for request, _, _ in group.runs] == ["first"] * 3
