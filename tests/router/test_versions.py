"""Routers and groups of other releases, which are scripted."""

import grpc
import harness
import pytest
from harness import wait_until

Code = grpc.StatusCode
OWN = {"version": 2, "oldest": 1}
WORKABLE = [None, {"version": 1, "oldest": 1}, OWN, {"version": 3, "oldest": 2}]
TOO_NEW = {"version": 4, "oldest": 3}


def names_both(text):
    return "speaks protocol 4" in text and "speaks protocol 2" in text


@pytest.mark.parametrize("protocol", WORKABLE)
def test_router_works_with_groups_of_adjacent_releases(scripted, group, protocol):
    group.description.MergeFrom(type(group.description)(protocol=protocol))
    with scripted.routed(group) as router:
        assert router.complete("x")["choices"][0]["text"] == "ab"


def test_router_refuses_an_incompatible_group_and_says_so(scripted, group):
    group.description.MergeFrom(type(group.description)(protocol=TOO_NEW))
    with scripted.routed(group, ready=False) as router:
        router.wait_ready("/healthz")
        wait_until(lambda: names_both(router.get("/readyz").text))
        assert names_both(harness.pando("status", "--server", router.address).stdout)
        assert names_both(router.post("/v1/completions", {"prompt": "x"}).text)
    assert not group.runs


def test_router_states_its_protocol_and_shows_a_groups_refusal(scripted):
    class Refusing(scripted.ScriptedGroup):
        def Watch(self, request, context):
            stated = request.protocol
            context.abort(Code.FAILED_PRECONDITION, f"not {stated.oldest} to {stated.version}")

    with scripted.routed(Refusing(), ready=False) as router:
        router.wait_ready("/healthz")
        wait_until(lambda: "is down: not 1 to 2" in router.get("/readyz").text)


def test_router_reads_the_words_of_protocol_1(scripted):
    words = ["the worker is shutting down"] * 3 + ["the group has failed: a rank died"] * 2
    groups = [scripted.ScriptedGroup() for _ in range(6)]

    def script(context):
        yield scripted.ScriptedGroup.chunk("a")
        context.abort(Code.UNAVAILABLE, words.pop(0))

    for group in groups:
        group.script = script
    with scripted.routed(*groups, flags=["--failover-seconds", 100]) as router:
        assert "two groups died" in router.post("/v1/completions", {"prompt": "x"}).text
        assert router.metric("pando_router_failovers_total", cause="stopped") == 3


def test_group_works_with_adjacent_routers_and_refuses_others(tiny, stubs):
    from pando.v1 import worker_pb2 as wire
    from pando.v1 import worker_pb2_grpc

    with harness.Server("worker", *tiny()) as worker, grpc.insecure_channel(worker.address) as link:
        stub = worker_pb2_grpc.WorkerStub(link)
        for protocol in WORKABLE:
            described = stub.Describe(wire.DescribeRequest(protocol=protocol))
            assert described.protocol == wire.Protocol(**OWN)
            assert next(stub.Watch(wire.WatchRequest(protocol=protocol))).snapshot
        for call in (
            stub.Describe.future(wire.DescribeRequest(protocol=TOO_NEW)),
            stub.Watch(wire.WatchRequest(protocol=TOO_NEW)),
        ):
            assert (call.code(), names_both(call.details())) == (Code.FAILED_PRECONDITION, True)
        assert names_both(worker.log())
        assert worker.get("/readyz").ok


def test_fingerprint_covers_weights_tokenizer_and_template(tmp_path, stubs):
    import torch
    import transformers
    from pando.v1 import worker_pb2, worker_pb2_grpc
    from vision.checkpoints import byte_tokenizer

    def fingerprint(name, seed=0, added=(), template="{{ messages[0].content }}"):
        tokenizer = byte_tokenizer()
        tokenizer.add_tokens(list(added))
        tokenizer.chat_template = template
        tokenizer.save_pretrained(tmp_path / name)
        torch.manual_seed(seed)
        sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
        config = transformers.LlamaConfig(vocab_size=320, num_hidden_layers=1, **sizes)
        transformers.LlamaForCausalLM(config).save_pretrained(tmp_path / name)
        with (
            harness.Server("worker", "--model", tmp_path / name, "--threads", 1) as worker,
            grpc.insecure_channel(worker.address) as link,
        ):
            return (
                worker_pb2_grpc.WorkerStub(link).Describe(worker_pb2.DescribeRequest()).fingerprint
            )

    usual = fingerprint("usual")
    assert fingerprint("elsewhere") == usual
    assert fingerprint("weights", seed=1) != usual
    assert fingerprint("tokenizer", added=["word"]) != usual
    assert fingerprint("template", template="{{ messages[-1].content }}") != usual
