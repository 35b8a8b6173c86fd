"""The gRPC API, through grpcurl and grpcio."""

import json
import math
import subprocess

import grpc
import pytest

Code = grpc.StatusCode
LETTERS = dict.fromkeys(b"abcdefgh", 100)


def grpcurl(router, *words, data=None):
    given = [] if data is None else ["-d", json.dumps(data)]
    command = ["grpcurl", "-plaintext", *given, router.address, *words]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout


def test_grpcurl_needs_no_proto_file(front):
    services = grpcurl(front, "list").split()
    assert {"pando.v1.Inference", "pando.v1.Admin", "grpc.health.v1.Health"} <= set(services)
    for service in ("", *(name for name in services if name.startswith("pando."))):
        health = grpcurl(front, "grpc.health.v1.Health/Check", data={"service": service})
        assert json.loads(health) == {"status": "SERVING"}

    request = {
        "prompt": "Hello",
        "sampling": {"max_tokens": 8, "temperature": 0, "ignore_eos": True},
    }
    answer = json.loads(grpcurl(front, "pando.v1.Inference/Generate", data=request))
    assert answer["usage"] == {"prompt_tokens": 6, "cached_tokens": 0, "completion_tokens": 8}
    assert answer["choices"][0]["finish_reason"] == "FINISH_REASON_LENGTH"

    status = json.loads(grpcurl(front, "pando.v1.Admin/GetStatus", data={"include_trees": True}))
    (group,) = status["groups"]
    assert (status["ready"], group["state"], group["model"]) == (True, "ready", "tiny")
    held = sum(node.get("tokens", 0) for node in group["tree"])
    assert held >= 13
    assert json.loads(grpcurl(front, "pando.v1.Admin/FlushCache")) == {"dropped_tokens": str(held)}


def test_stream_adds_up_to_the_whole_answer(front, connect, pb):
    stub = connect(front)
    sampling = {"max_tokens": 20, "n": 3, "seed": 1, "logprobs": 1, "logit_bias": LETTERS}
    request = pb.GenerateRequest(messages=[{"role": "user", "content": "Hi"}], sampling=sampling)
    whole = stub.Generate(request)
    call = stub.GenerateStream(request)
    *parts, last = call
    joined = [pb.Choice(index=index) for index in range(3)]
    for part in parts:
        assert not part.HasField("usage")
        for choice in part.choices:
            text = joined[choice.index].text + choice.text
            joined[choice.index].MergeFrom(choice)
            joined[choice.index].text = text
    assert joined == list(whole.choices)
    assert (last.model, last.usage.completion_tokens) == ("tiny", 60)
    trailers = dict(call.trailing_metadata())
    assert trailers["pando-worker"] == front.workers[0].address
    assert int(trailers["pando-cached-tokens"]) == last.usage.prompt_tokens - 1
    assert trailers["pando-request-id"] in front.log()


def test_score_is_the_candidates_logprobs_with_the_prompt_computed_once(front, connect, pb):
    stub = connect(front)
    prompt, candidates = "q" * 300, [f"option {i}" for i in range(40)]
    result = stub.Score(pb.ScoreRequest(prompt=prompt, candidates=candidates))
    assert result.usage.prompt_tokens - result.usage.cached_tokens < 301 + 40 * 12
    logprobs = [score.logprob for score in result.scores]
    assert list(result.ranking) == sorted(range(40), key=lambda i: -logprobs[i])
    for i in (0, 39):
        echoed = front.complete(prompt + candidates[i], echo=True, logprobs=0, max_tokens=0)
        expected = echoed["choices"][0]["logprobs"]["token_logprobs"][301:]
        assert [token.logprob for token in result.scores[i].tokens] == expected
        assert result.scores[i].logprob == pytest.approx(sum(expected))
        assert result.scores[i].mean_logprob == pytest.approx(sum(expected) / len(expected))
    tokens = stub.Tokenize(pb.TokenizeRequest(prompt=prompt)).tokens
    assert (
        stub.Score(pb.ScoreRequest(token_ids=tokens, candidates=candidates)).scores == result.scores
    )


def test_tokenize_detokenize_and_list_models(front, connect, pb):
    stub = connect(front)
    assert stub.Tokenize(pb.TokenizeRequest(prompt="é")).tokens == [256, 0xC3, 0xA9]
    tokens = stub.Tokenize(pb.TokenizeRequest(prompt="é", add_special_tokens=False)).tokens
    assert stub.Detokenize(pb.DetokenizeRequest(tokens=tokens)).prompt == "é"
    (model,) = stub.ListModels(pb.ListModelsRequest()).models
    assert model == pb.Model(name="tiny", context_tokens=4096, ready_workers=1)


@pytest.mark.parametrize(
    ("method", "fields", "message"),
    [
        ("Generate", {}, "exactly one of prompt, messages and token_ids"),
        ("Generate", {"prompt": "x", "token_ids": [1]}, "exactly one"),
        ("Generate", {"prompt": "x", "continue_final_message": True}, "needs messages"),
        ("Generate", {"prompt": "x", "sampling": {"temperature": math.nan}}, "temperature is nan"),
        ("Generate", {"prompt": "x", "sampling": {"top_p": math.inf}}, "top_p is inf"),
        ("Generate", {"prompt": "x", "sampling": {"logit_bias": {1: math.nan}}}, "logit_bias[1]"),
        ("Generate", {"prompt": "x", "sampling": {"prompt_logprobs_from": 3}}, "has 2 tokens"),
        ("Generate", {"prompt": "x" * (9 << 20)}, "the limit is 8,388,608"),
        ("Generate", {"token_ids": [1] * 4097}, "shorten it by 1"),
        ("Score", {"prompt": "x"}, "candidates has 0 items"),
        ("Score", {"prompt": "x", "candidates": ["a", ""]}, "candidates[1] is empty"),
        ("Score", {"prompt": "x" * 4090, "candidates": ["a", "b" * 9]}, "shorten it by 4"),
        ("Tokenize", {}, "exactly one of prompt and messages"),
        ("Detokenize", {"tokens": [-1]}, "token id -1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_request_is_invalid_argument(front, connect, pb, method, fields, message):
    with pytest.raises(grpc.RpcError) as error:
        getattr(connect(front), method)(getattr(pb, method + "Request")(**fields))
    assert error.value.code() == Code.INVALID_ARGUMENT
    assert message in error.value.details()


def test_unknown_model_is_not_found(front, connect, pb):
    with pytest.raises(grpc.RpcError, match="use one of: tiny") as error:
        list(connect(front).GenerateStream(pb.GenerateRequest(model="é" * 9999, prompt="x")))
    assert error.value.code() == Code.NOT_FOUND


def test_field_from_a_newer_client_is_refused(front, connect, pb):
    request = pb.GenerateRequest(prompt="x")
    request.sampling.MergeFromString(b"\x98\x06\x01")
    with pytest.raises(grpc.RpcError, match="Sampling has field number 99"):
        connect(front).Generate(request)
