"""An answer that moves between two real groups at every boundary equals an undisturbed one."""

import contextlib
import json
import uuid

import harness
import pytest

END = 257
CHAT = [{"role": "user", "content": "Hi"}]
SEEDED = {"seed": 5, "temperature": 1, "max_tokens": 12}
PENALTIES = {"presence_penalty": 1, "frequency_penalty": 1, "repetition_penalty": 1.5}
FEW_TOKENS = {ord(letter): 100 for letter in "abc"}
SCHEMA = {
    "type": "object",
    "properties": {"to": {"enum": ["Oslo", "東京", "東北"]}},
    "required": ["to"],
    "additionalProperties": False,
}
# What differs between two undisturbed answers too.
VARYING = {"id", "created", "created_at", "completed_at", "call_id", "e2e_latency"}


@contextlib.contextmanager
def proxied(*flags):
    from cutting_proxy import CuttingProxy

    with (
        harness.Server("worker", *flags, ready=False) as first,
        harness.Server("worker", *flags) as second,
    ):
        first.wait_ready()
        with contextlib.closing(CuttingProxy([first, second])) as proxy:
            yield proxy


@pytest.fixture(scope="module")
def proxy(tiny, stubs):
    with proxied(*tiny()) as running:
        yield running


@pytest.fixture
def router(proxy):
    """A new one each time, with a whole budget of retries."""
    proxy.cut = None
    with harness.Server("router", "--worker", proxy.address) as server:
        yield server


def check(proxy, router, ask, cuts=("token", 2)):
    """`ask(salt)` gives an answer. Returns the undisturbed one."""

    def tokens():
        kinds = ("prompt", "completion")
        return [router.metric("pando_router_tenant_tokens_total", kind=kind) for kind in kinds]

    before = tokens()
    proxy.cut = None
    expected = ask(uuid.uuid4().hex)
    once = [after - earlier for after, earlier in zip(tokens(), before, strict=True)]
    for proxy.cut in cuts:
        failovers = router.metric("pando_router_failovers_total")
        assert ask(uuid.uuid4().hex) == expected
        assert router.metric("pando_router_failovers_total") > failovers
    assert tokens() == [b + (1 + len(cuts)) * each for b, each in zip(before, once, strict=True)]
    return expected


def steady(text):
    return json.loads(text, object_hook=lambda o: {k: v for k, v in o.items() if k not in VARYING})


def posting(router, path, body):
    def ask(salt):
        response = router.post(path, {"model": "tiny", "cache_salt": salt, **body})
        assert response.ok, response.text
        return steady(response.text)

    return ask


def streaming(stub, pb, **fields):
    """Joins a gRPC stream: its choices, its prompt's log-probabilities and its usage."""

    def ask(salt):
        choices, rest = {}, pb.GenerateResponse()
        for message in stub.GenerateStream(pb.GenerateRequest(cache_salt=salt, **fields)):
            for piece in message.choices:
                whole = choices.setdefault(piece.index, pb.Choice())
                assert not whole.finish_reason
                text = whole.text + piece.text
                whole.MergeFrom(piece)
                whole.text = text
            rest.prompt_logprobs.extend(message.prompt_logprobs)
            rest.usage.MergeFrom(message.usage)
        return [choices[index] for index in sorted(choices)], rest

    return ask


SAMPLINGS = {
    "seeded, with log-probabilities": {"logprobs": 2, "prompt_logprobs_from": 0, "top_p": 0.9},
    "penalties": {"temperature": 0, "logit_bias": FEW_TOKENS, "logprobs": 0, **PENALTIES},
    "repeats that invite drafts": {
        "temperature": 0,
        "logit_bias": {97: 100},
        "max_tokens": 24,
        "logprobs": 0,
    },
    "no output": {"max_tokens": 0, "n": 2, "prompt_logprobs_from": 0},
    "characters of several tokens": {"regex": "[東京é😀]{5}", "max_tokens": 30},
    "ends inside a character": {"regex": "[東京]{9}", "max_tokens": 7},
    "forced text": {"regex": "<name>[a-z]{2}</name>(東京|東北)線", "max_tokens": 60},
    "scored forced text": {"json_schema": json.dumps(SCHEMA), "max_tokens": 30, "logprobs": 1},
    "limit inside forced text": {"regex": "[ab]0123456789abcdef", "logprobs": 0},
}


@pytest.mark.parametrize("name", SAMPLINGS)
def test_stream(proxy, router, connect, pb, name):
    sampling = SEEDED | SAMPLINGS[name]
    check(proxy, router, streaming(connect(router), pb, prompt="a" * 20, sampling=sampling))


def test_choices_that_end_at_different_times(proxy, router, connect, pb):
    sampling = SEEDED | {"n": 5, "max_tokens": 5, "logit_bias": FEW_TOKENS | {END: 100}}
    ask = streaming(connect(router), pb, prompt="x", sampling=sampling | {"stop": ["ab"]})
    choices, _ = check(proxy, router, ask, cuts=("token", 1, 2, 3))
    assert len({len(choice.token_ids) for choice in choices}) > 1


def test_stop_string_that_is_held_back_over_many_cuts(proxy, router, connect, pb):
    sampling = {"regex": "1 ENDIN 2 ENDING 3", "forced_text": False, "stop": [" ENDING"]}
    ask = streaming(
        connect(router), pb, prompt="x", sampling=SEEDED | sampling | {"max_tokens": 30}
    )
    (choice,), _ = check(proxy, router, ask, cuts=("token", 1))
    assert (choice.text, choice.stop_string) == ("1 ENDIN 2", " ENDING")


BOOK = {"name": "book", "parameters": SCHEMA}
GREEDY = {"temperature": 0, "max_tokens": 8}
BODIES = {
    "/v1/completions": {"prompt": ["x", "yz"], "echo": True, "logprobs": 1, "n": 2, **GREEDY},
    "/v1/chat/completions": {
        "messages": CHAT,
        "tools": [{"type": "function", "function": BOOK}],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "seed": 1,
        "logit_bias": {END: 100},
    },
    "/v1/messages": {
        "messages": [{"role": "user", "content": "A pinned question. " * 3}],
        "cache_control": {"type": "ephemeral"},
        **GREEDY,
    },
    "/v1/responses": {"input": "Hi", "temperature": 0, "max_output_tokens": 16},
    "/generate": {"text": "x", "sampling_params": {"temperature": 0, "max_new_tokens": 8}},
}


@pytest.mark.parametrize("path", BODIES)
def test_whole_answer(proxy, router, path):
    answer = check(proxy, router, posting(router, path, BODIES[path]), cuts=["token"])
    if "tools" in BODIES[path]:
        assert answer["choices"][0]["finish_reason"] == "tool_calls"
    if "cache_control" in BODIES[path]:
        assert answer["usage"]["cache_creation_input_tokens"] > 0


def test_streamed_events(proxy, router):
    def events(path, body):
        text = router.post(path, {"model": "tiny", "stream": True, **body}).text
        return [steady(line[6:]) for line in text.splitlines() if line.startswith("data: {")]

    def ask(salt):
        echoed = events("/v1/completions", {"prompt": "Once", "echo": True, **GREEDY})
        messages = events("/v1/messages", {"messages": CHAT, "cache_salt": salt, **GREEDY})
        del messages[0]["message"]["usage"]["output_tokens"]  # However many came first.
        return (
            "".join(event["choices"][0]["text"] for event in echoed),
            "".join(event.get("delta", {}).get("text", "") for event in messages),
            [event for event in messages if event["type"] != "content_block_delta"],
        )

    assert check(proxy, router, ask)[0].startswith("Once")


def test_scores(proxy, router, connect, pb):
    def ask(salt):
        request = pb.ScoreRequest(prompt="Pick:", candidates=[" one", " two"], cache_salt=salt)
        return list(connect(router).Score(request).scores)

    assert len(check(proxy, router, ask)) == 2


def test_program(proxy, router, connect, pb):
    steps = [{"append": {"parts": [{"literal": "Hi"}]}}, {"gen": {}}, {"gen": {}}]
    nodes = [{"id": i + 1, "after": i, **step} for i, step in enumerate(steps)]
    program = {"version": 1, "nodes": nodes, "result": len(nodes)}

    def ask(salt):
        defaults = SEEDED | {"logprobs": 0, "logit_bias": FEW_TOKENS}
        request = pb.RunProgramRequest(program=program, defaults=defaults, cache_salt=salt)
        variables = [message.variable for message in connect(router).RunProgram(request)]
        return [(v.text, list(v.logprobs), v.usage.completion_tokens) for v in variables]

    assert [tokens for *_, tokens in check(proxy, router, ask)] == [12, 12, 0]


def test_modules(proxy, router):
    def ask(salt):
        modules = [{"name": "ash", "text": "a" * 40}, {"name": "birch", "text": "b" * 40}]
        layout = posting(router, "/v1/cache/modules", {"modules": modules})(salt)["layout"]
        body = {"prompt": "Why?", "layout": layout, "modules": ["birch"], "logprobs": 1, **GREEDY}
        return posting(router, "/v1/completions", body)(salt)["choices"]

    check(proxy, router, ask)


def test_forced_text_of_a_real_tokenizer(smollm, tiny, stubs, connect, pb):
    flags = tiny(vocab_size=49152, hidden_size=64, num_hidden_layers=1)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (flags[1] / name).write_bytes((smollm / name).read_bytes())
    pattern = r'\{"full name": "[a-z]{1,6}", "place of birth": "(東京|東北) station", "age": \d\}'
    sampling = SEEDED | {"regex": pattern, "max_tokens": 60}
    with proxied(*flags) as proxy, harness.Server("router", "--worker", proxy.address) as router:
        for more in ({}, {"logprobs": 1}):
            ask = streaming(connect(router), pb, messages=CHAT, sampling=sampling | more)
            check(proxy, router, ask, cuts=["token"])


def test_picture(tmp_path, stubs, connect, pb):
    from vision import checkpoints

    folder = checkpoints.write_checkpoint("llava_next", tmp_path)
    media = [{"data": checkpoints.file_bytes(checkpoints.draw_picture(1))}]
    with (
        proxied("--model", folder, "--threads", 1) as proxy,
        harness.Server("router", "--worker", proxy.address) as router,
    ):
        sampling = SEEDED | PENALTIES | {"logprobs": 1, "ignore_eos": True}
        ask = streaming(connect(router), pb, prompt="<image>What?", media=media, sampling=sampling)
        check(proxy, router, ask)
