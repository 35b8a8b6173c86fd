"""The HTTP API, through the official `openai` package wherever it has a call."""

import struct

import harness
import openai
import pytest

CHAT = [{"role": "user", "content": "Hi"}]
# The tiny model's tokens are bytes. These make it write letters, each of which is valid text.
LETTERS = {str(byte): 100 for byte in b"abcdefgh"}


def client_of(router):
    # Strict validation holds every response to the package's own types.
    return openai.OpenAI(
        base_url=router.url + "/v1", api_key="none", max_retries=0, _strict_response_validation=True
    )


@pytest.fixture(scope="module")
def client(front):
    return client_of(front)


@pytest.fixture(scope="module")
def lenient(front):
    """The package's types forbid the nulls of OpenAI's own echoes and completion streams."""
    return openai.OpenAI(base_url=front.url + "/v1", api_key="none", max_retries=0)


def test_models(client):
    assert [model.id for model in client.models.list()] == ["tiny"]
    assert client.models.retrieve("tiny").id == "tiny"
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("other/model")


def test_completion_reports_usage_and_headers(client, front):
    def ask():
        return client.completions.with_raw_response.create(
            model="tiny", prompt="u" * 99, temperature=0, logit_bias=LETTERS
        )

    cold, warm = ask(), ask()
    assert cold.headers["pando-worker"] == front.workers[0].address
    assert cold.headers["pando-request-id"] != warm.headers["pando-request-id"]
    assert cold.request_id == cold.headers["pando-request-id"]
    cold, warm = cold.parse(), warm.parse()
    assert cold.choices == warm.choices
    assert (len(warm.choices[0].text), warm.choices[0].finish_reason) == (16, "length")
    assert (warm.usage.prompt_tokens, warm.usage.total_tokens) == (100, 116)
    assert warm.usage.prompt_tokens_details.cached_tokens == 99


def test_lists_of_prompts_and_samples_stream_the_same_answer(client, lenient, front):
    prompts = [f"prompt {i}" for i in range(40)]
    request = {"model": "tiny", "n": 2, "seed": -7, "max_tokens": 6, "logit_bias": LETTERS}
    whole = client.completions.create(prompt=prompts, echo=True, **request)
    assert [choice.index for choice in whole.choices] == list(range(80))
    assert [choice.text[:-6] for choice in whole.choices[::2]] == prompts
    assert whole.choices[0].text != whole.choices[1].text
    assert whole.usage.completion_tokens == 80 * 6

    *chunks, last = lenient.completions.create(
        prompt=prompts, echo=True, stream=True, stream_options={"include_usage": True}, **request
    )
    texts = [""] * 80
    for chunk in chunks:
        texts[chunk.choices[0].index] += chunk.choices[0].text
    assert texts == [choice.text for choice in whole.choices]
    assert sum(chunk.choices[0].finish_reason == "length" for chunk in chunks) == 80
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)

    tokens = front.post("/tokenize", {"prompt": prompts[3]}).json()["tokens"]
    for prompt in (tokens, [tokens]):
        alone = client.completions.create(prompt=prompt, **request)
        assert alone.choices[1].text == whole.choices[7].text[-6:]


def test_echoed_logprobs_are_the_same_floats_as_grpcs(lenient, front, connect, pb):
    prompt = 'a "é"\n'
    choice = lenient.completions.create(
        model="tiny", prompt=prompt, echo=True, logprobs=3, max_tokens=2, seed=1, logit_bias=LETTERS
    ).choices[0]
    sampling = {"max_tokens": 0, "prompt_logprobs_from": 0}
    exact = connect(front).Generate(pb.GenerateRequest(prompt=prompt, sampling=sampling))
    logprobs = choice.logprobs
    assert logprobs.tokens[:6] == ["<s>", "a", " ", '"', r"bytes:\xc3", r"bytes:\xa9"]
    assert logprobs.token_logprobs[0] is logprobs.top_logprobs[0] is None
    assert logprobs.token_logprobs[1:-2] == [entry.logprob for entry in exact.prompt_logprobs[1:]]
    assert [choice.text[at] for at in logprobs.text_offset[-2:]] == logprobs.tokens[-2:]
    for token, logprob, top in list(
        zip(logprobs.tokens, logprobs.token_logprobs, logprobs.top_logprobs, strict=True)
    )[1:]:
        assert top[token] == logprob == struct.unpack("f", struct.pack("f", logprob))[0]


def test_chat_whole_and_streamed(client):
    request = {"model": "tiny", "seed": 3, "logit_bias": LETTERS, "max_completion_tokens": 9}
    request |= {"logprobs": True, "top_logprobs": 2}
    whole = client.chat.completions.create(messages=CHAT, **request).choices[0]
    assert (whole.message.role, len(whole.message.content)) == ("assistant", 9)
    assert (
        b"".join(bytes(e.bytes) for e in whole.logprobs.content) == whole.message.content.encode()
    )
    assert {len(entry.top_logprobs) for entry in whole.logprobs.content} == {2}

    parts = [{"role": "user", "content": [{"type": "text", "text": letter} for letter in "Hi"]}]
    chunks = [
        c.choices[0] for c in client.chat.completions.create(messages=parts, stream=True, **request)
    ]
    assert [chunk.delta.role for chunk in chunks] == ["assistant"] + [None] * (len(chunks) - 1)
    assert chunks[0].logprobs.content == []  # OpenAI's package for Node would count them twice.
    assert "".join(chunk.delta.content for chunk in chunks) == whole.message.content
    assert [entry for chunk in chunks for entry in chunk.logprobs.content] == whole.logprobs.content
    assert chunks[-1].finish_reason == "length"

    # The package's own message, nulls and all, goes back in as history.
    history = [*CHAT, whole.message.model_dump(), {"role": "developer", "content": "Go on"}]
    assert client.chat.completions.create(messages=history, **request).choices


def test_the_packages_stream_helper_gathers_the_whole_answer(client):
    request = {"model": "tiny", "messages": CHAT, "seed": 3, "n": 2, "logit_bias": LETTERS}
    request |= {"max_tokens": 30, "stop": "a"}
    with client.chat.completions.stream(**request) as stream:
        gathered = stream.get_final_completion().choices
    whole = client.chat.completions.create(**request).choices
    assert [c.message.content for c in gathered] == [c.message.content for c in whole]


def test_the_stream_helper_copes_with_choices_that_begin_with_no_text(client):
    # Most first tokens are held back, as the start of a stop string.
    request = {"model": "tiny", "messages": CHAT, "n": 8, "logit_bias": LETTERS, "logprobs": True}
    request |= {"max_tokens": 4, "stop": [f"{letter}!" for letter in "abcdef"]}
    for seed in range(5):
        with client.chat.completions.stream(seed=seed, **request) as stream:
            gathered = stream.until_done().current_completion_snapshot.choices
        assert [(len(c.message.content), len(c.logprobs.content)) for c in gathered] == [(4, 4)] * 8


def test_detokenize_refuses_to_write_more_than_a_request_may_hold(smollm):
    with harness.cluster(["--model", smollm]) as router:
        tokens = router.post("/tokenize", {"prompt": "-" * 64}).json()["tokens"]
        response = router.post("/detokenize", {"tokens": tokens * 140_000})
    assert response.status_code == 400
    assert "tokens spell 8,960,000 bytes" in response.text


def test_best_of_gives_the_samples_that_are_likeliest_for_each_token(client):
    request = {"model": "tiny", "prompt": "x", "seed": 5, "logit_bias": LETTERS, "max_tokens": 5}
    samples = client.completions.create(n=6, logprobs=0, **request).choices
    samples.sort(key=lambda choice: -sum(choice.logprobs.token_logprobs))
    best = client.completions.create(n=2, best_of=6, **request)
    assert [(c.index, c.text, c.logprobs) for c in best.choices] == [
        (i, samples[i].text, None) for i in range(2)
    ]
    assert best.usage.completion_tokens == 30


def test_stop_string(client):
    request = {"model": "tiny", "prompt": "x", "seed": 5, "logit_bias": LETTERS}
    text = client.completions.create(**request).choices[0].text
    for stop in (text[5:8], ["zz", text[5:8]]):
        choice = client.completions.create(stop=stop, **request).choices[0]
        assert (choice.text, choice.finish_reason) == (text[: text.index(text[5:8])], "stop")


def test_cache_salt_and_flush(front):
    def cached(salt):
        usage = front.complete("s" * 63, max_tokens=0, cache_salt=salt)["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    assert [cached("a"), cached("b"), cached("a")] == [0, 0, 63]
    assert front.post("/flush_cache").json()["dropped_tokens"] >= 128
    assert cached("a") == 0


def test_tokenize_and_back(front):
    text = 'é\0"\u2028\\'
    assert front.post("/tokenize", {"prompt": text}).json() == {"tokens": [256, *text.encode()]}
    tokens = front.post("/tokenize", {"prompt": text, "add_special_tokens": False}).json()
    assert front.post("/detokenize", tokens).json() == {"prompt": text}
    chat = front.post("/v1/chat/completions", {"messages": CHAT, "max_tokens": 0}).json()
    tokens = front.post("/tokenize", {"messages": CHAT}).json()["tokens"]
    assert len(tokens) == chat["usage"]["prompt_tokens"]


@pytest.mark.parametrize(
    "fields",
    [{"temperature": 1e-9}, {"temperature": 1e-45}, {"top_p": 0}, {"top_k": 1}, {"min_p": 1}],
)
def test_extreme_sampling_is_greedy(front, fields):
    greedy = front.complete("edge", logprobs=0)["choices"]
    assert front.complete("edge", logprobs=0, **{"temperature": 1} | fields)["choices"] == greedy


def test_harmless_fields_change_nothing(front):
    request = {"messages": CHAT, "max_tokens": 4, "seed": 1}
    harmless = {"user": "u", "store": False, "metadata": {"a": "b"}, "tools": [], "stop": None}
    harmless |= {"tool_choice": "none", "response_format": {"type": "text"}, "top_k": 10**6}
    harmless |= {"regex": None, "new_field": None, "n": 1.0, "logprobs": False}
    harmless |= {"prompt_cache_key": "k", "prompt_cache_options": {"mode": "explicit"}}
    part = {"type": "text", "text": "Hi", "prompt_cache_breakpoint": {"mode": "explicit"}}
    harmless |= {"messages": [{"role": "user", "content": [part]}]}
    plain, more = (front.post("/v1/chat/completions", request | x).json() for x in ({}, harmless))
    assert plain["choices"] == more["choices"]


COMPLETIONS, CHATS = "/v1/completions", "/v1/chat/completions"
PICTURE = [
    {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:;base64,aGk="}}]}
]


@pytest.mark.parametrize(
    ("path", "fields", "message"),
    [
        (COMPLETIONS, {"prompt": None}, "prompt is required"),
        (COMPLETIONS, {"prompt": []}, "prompt is empty"),
        (COMPLETIONS, {"prompt": "", "add_special_tokens": False}, "prompt is empty"),
        (COMPLETIONS, {"prompt": 5}, "prompt must be a string"),
        (COMPLETIONS, {"prompt": [1, "a"]}, "prompt[1] must be an integer"),
        (COMPLETIONS, {"prompt": ["a", {"b": 1}]}, "prompt[1] must be a list"),
        (COMPLETIONS, {"prompt": [1, None]}, "prompt[1] must be an integer"),
        (COMPLETIONS, {"prompt": [320]}, "token id 320 but the model's ids are 0 to 319"),
        (COMPLETIONS, {"prompt": [-1]}, "token id -1"),
        (COMPLETIONS, {"prompt": [2**32 + 1]}, "prompt[0] is out of range"),
        (COMPLETIONS, {"prompt": ["x"] * 257}, "prompt has 257 items"),
        (
            COMPLETIONS,
            {"prompt": "x" * 4999},
            "5,000 tokens but the model's context is 4,096; shorten it by 904",
        ),
        (COMPLETIONS, {"prompt": "x" * 5_000_000}, "5.0 MB of text"),
        (COMPLETIONS, {"max_tokens": -1}, "max_tokens is -1 but must be at least 0"),
        (COMPLETIONS, {"max_tokens": 1.5}, "max_tokens must be an integer"),
        (COMPLETIONS, {"max_tokens": True}, "max_tokens must be an integer"),
        (COMPLETIONS, {"temperature": -1}, "temperature is -1"),
        (COMPLETIONS, {"temperature": 1e300}, "temperature is out of range"),
        (COMPLETIONS, {"temperature": "1"}, "temperature must be a number"),
        (COMPLETIONS, {"top_p": 1.5}, "top_p is 1.5 but must be from 0 to 1"),
        (COMPLETIONS, {"repetition_penalty": 0}, "repetition_penalty is 0"),
        (COMPLETIONS, {"n": 0}, "n is 0"),
        (COMPLETIONS, {"logprobs": 21}, "logprobs is 21"),
        (COMPLETIONS, {"seed": 1.5}, "seed must be"),
        (COMPLETIONS, {"stop": ""}, "stop[0] has 0 bytes"),
        (COMPLETIONS, {"stop": {}}, "stop must be"),
        (COMPLETIONS, {"stop": [1]}, "stop must be"),
        (COMPLETIONS, {"logit_bias": [1]}, "logit_bias must be a JSON object"),
        (COMPLETIONS, {"logit_bias": {"a": 1}}, "logit_bias.a is not a token id"),
        (COMPLETIONS, {"logit_bias": {"999": 1}}, "logit_bias has token id 999"),
        (COMPLETIONS, {"logit_bias": {"1": 101}}, "logit_bias[1] is 101"),
        (COMPLETIONS, {"stream": "yes"}, "stream must be true or false"),
        (COMPLETIONS, {"stream_options": {"usage": 1}}, "stream_options.usage is not a known"),
        (COMPLETIONS, {"best_of": 2, "n": 3}, "best_of is 2 and n is 3"),
        (COMPLETIONS, {"best_of": 2, "stream": True}, "best_of cannot be above n in a stream"),
        (COMPLETIONS, {"suffix": "x"}, "suffix is not supported"),
        (COMPLETIONS, {"regex": "", "choices": ["a"]}, "regex cannot go with choices"),
        (COMPLETIONS, {"choices": []}, "choices is empty"),
        (COMPLETIONS, {"json_schema": 5}, "json_schema must be a JSON Schema"),
        (COMPLETIONS, {"modules": ["a"]}, "modules needs a layout"),
        (COMPLETIONS, {"layout": "a", "echo": True}, "layout cannot go with echo"),
        (COMPLETIONS, {"max_token": 1}, "max_token is not a known field"),
        (CHATS, {"messages": []}, "messages is empty"),
        (CHATS, {"messages": "Hi"}, "messages must be a list"),
        (CHATS, {"messages": ["Hi"]}, "messages[0] must be a JSON object"),
        (CHATS, {"messages": [{"role": "user"}]}, "messages[0].content is required"),
        (CHATS, {"messages": [{"role": "<s>", "content": ""}]}, 'messages[0].role is "<s>"'),
        (CHATS, {"messages": PICTURE}, "has a picture but the model takes only text"),
        (CHATS, {"tools": [{"type": "function"}]}, "tools[0].function is required"),
        (CHATS, {"response_format": {"type": "xml"}}, 'response_format.type is "xml"'),
        (CHATS, {"response_format": {"type": "json_object"}, "json_schema": {}}, "cannot go with"),
        (CHATS, {"chat_template_kwargs": {"messages": []}}, "variable messages cannot be set"),
        (CHATS, {"web_search_options": {}}, "web_search_options is not supported"),
        (CHATS, {"top_logprobs": 2}, "top_logprobs needs logprobs"),
        (COMPLETIONS, {"prompt": "ab" * 100, "echo": True, "logprobs": 20, "n": 128}, "echo would"),
        (COMPLETIONS, {"metadata": [{}] * 70_000}, "more than 65,536 objects and lists"),
        (COMPLETIONS, {"prompt": [1] * 1_100_000}, "more than 1,048,576 values"),
        ("/tokenize", {}, "one of prompt and messages"),
        ("/detokenize", {"tokens": [999]}, "tokens has token id 999"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_request_is_400_and_names_the_cause(front, path, fields, message):
    valid = {COMPLETIONS: {"prompt": "x"}, CHATS: {"messages": CHAT}}.get(path, {})
    response = front.post(path, valid | fields)
    assert response.status_code == 400
    assert message in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"", 400, "invalid JSON"),
        (b'{"prompt": "x", "temperature": NaN}', 400, "invalid JSON"),
        (b'{"prompt": "\xff"}', 400, "invalid JSON"),
        (b'{"prompt": "\\ud800"}', 400, "invalid JSON"),
        (b"[" * 100_000, 400, "nested"),
        (b"[]", 400, "the body must be a JSON object"),
        (b'{"prompt": "%s"}' % (b"x" * (9 << 20)), 413, "bytes of text but the limit"),
        (b" " * (65 << 20), 413, "body"),
    ],
    ids=range(8),
)
def test_malformed_body(front, body, status, message):
    response = front.post(COMPLETIONS, data=body)
    assert response.status_code == status
    assert message in response.json()["error"]["message"]


def test_errors_are_the_packages_own_exceptions(client, front):
    with pytest.raises(openai.NotFoundError, match="use one of: tiny") as error:
        client.chat.completions.create(model="gpt-4", messages=CHAT)
    assert error.value.code == "model_not_found"
    with pytest.raises(openai.BadRequestError) as error:
        client.completions.create(model="tiny", prompt="x" * 5000, stream=True)
    assert error.value.code == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError) as error:
        client.completions.create(model="tiny", prompt="x", top_p=2)
    assert error.value.param == "top_p"
    with pytest.raises(openai.NotFoundError, match="no route"):
        client.embeddings.create(model="tiny", input="x")
    assert front.get(COMPLETIONS).status_code == 405


def test_template_that_raises_is_400_with_its_words(tiny, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text("{% if messages %}{{ raise_exception('Roles must alternate') }}{% endif %}")
    with harness.cluster([*tiny(), "--chat-template", template]) as router:
        with pytest.raises(openai.BadRequestError, match="Roles must alternate"):
            client_of(router).chat.completions.create(model="tiny", messages=CHAT)
        router.complete("x")


def test_each_dialect_can_turn_a_templates_thinking_off(tiny, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text(
        "{% if messages and enable_thinking is false %}{{ raise_exception('off!') }}{% endif %}x"
    )
    chat = {"model": "tiny", "messages": CHAT, "max_tokens": 1}
    effort = {"reasoning_effort": "none"}
    cases = [
        ("/v1/chat/completions", chat, effort),
        ("/v1/messages", chat, {"thinking": {"type": "disabled"}}),
        (
            "/v1/responses",
            {"input": "x", "max_output_tokens": 1},
            {"reasoning": {"effort": "none"}},
        ),
    ]
    with harness.cluster([*tiny(), "--chat-template", template]) as router:
        for path, body, off in cases:
            assert router.post(path, body).ok
            assert "off!" in router.post(path, body | off).text
        given = {"chat_template_kwargs": {"enable_thinking": True}}
        assert router.post("/v1/chat/completions", chat | effort | given).ok


def test_default_model_chats_and_scores_in_a_small_router(smollm, connect, pb):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    with harness.cluster(["--model", smollm, "--served-name", name, "--threads", 1]) as router:
        client = client_of(router)
        assert client.models.retrieve(name).id == name
        question = [{"role": "user", "content": "What is the capital of France?"}]
        answer = client.chat.completions.create(model=name, messages=question, temperature=0)
        assert "Paris" in answer.choices[0].message.content
        assert answer.choices[0].finish_reason == "stop"

        # The space belongs to the candidate's token, whichever side it was typed on.
        stub = connect(router)
        prompt, cities = "The capital of France is", ["Rome", "Paris", "Oslo"]
        usual = stub.Score(pb.ScoreRequest(prompt=prompt, candidates=[" " + c for c in cities]))
        odd = stub.Score(pb.ScoreRequest(prompt=prompt + " ", candidates=cities))
        assert usual.ranking[0] == 1
        assert usual.scores == odd.scores
        answers = ["The capital is Rome.", "The capital is Paris.", "<|im_end|>"]
        chat = stub.Score(pb.ScoreRequest(messages=question, candidates=answers))
        assert chat.scores[1].logprob > chat.scores[0].logprob
        assert len(chat.scores[2].tokens) > 1

        assert router.metric("process_resident_memory_bytes") < 150e6
