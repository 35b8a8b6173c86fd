"""SGLang's routes, through its own client, and directly for what that does not send."""

import json
import re
import uuid

import harness
import pytest

LETTERS = {"logit_bias": dict.fromkeys(range(ord("a"), ord("z") + 1), 50), "temperature": 0}


@pytest.fixture(scope="module")
def backend(sgl, real):
    return sgl.RuntimeEndpoint(real.url, chat_template_name="chatml")


def completion(router, prompt, **fields):
    return router.complete(prompt, **fields)["choices"][0]


def generate(router, **body):
    response = router.post("/generate", body)
    assert response.ok, response.text
    return response.json()


@pytest.mark.parametrize("stream", [False, True])
def test_gen_in_roles(sgl, backend, stream):
    @sgl.function
    def capital(s):
        s += sgl.user("What is the capital of France?")
        s += sgl.assistant(sgl.gen("answer", max_tokens=20, stop="."))

    state = capital.run(backend=backend, temperature=0, stream=stream)
    if stream:
        assert "".join(state.text_iter()) == state.text()
    assert state["answer"].endswith("Paris")
    assert state.get_meta_info("answer")["finish_reason"] == {"type": "stop", "matched": "."}


def test_image(sgl, tmp_path):
    from vision import checkpoints

    checkpoints.write_checkpoint("llava", tmp_path)
    checkpoints.draw_picture(1).save(path := tmp_path / "picture.jpg")

    @sgl.function
    def describe(s):
        s += sgl.image(str(path)) + "It is "
        s += sgl.select("kind", ["round", "square"])
        s += sgl.gen("more", max_tokens=2)

    with harness.cluster(["--model", tmp_path, "--threads", 1]) as router:
        state = describe.run(backend=sgl.RuntimeEndpoint(router.url), temperature=0)
        usage = state.get_meta_info("more")
    assert usage["prompt_tokens"] == 36 + len("It is " + state["kind"])
    assert usage["cached_tokens"] >= 36


@pytest.mark.parametrize(
    "method",
    ["token_length_normalized", "greedy_token_selection", "unconditional_likelihood_normalized"],
)
def test_select(sgl, backend, method):
    @sgl.function
    def capital(s, country):
        s += f"The capital of {country} is"
        s += sgl.select("city", [" Rome", " Paris"], choices_method=getattr(sgl, method))

    assert capital.run("France", backend=backend)["city"] == " Paris"
    assert capital.run("Italy", backend=backend)["city"] == " Rome"


def test_regex_and_types(sgl, backend):
    pattern = r"\d{1,3}(\.\d{1,3}){3}"

    @sgl.function
    def fields(s):
        s += "Address: " + sgl.gen("address", regex=pattern)
        s += "\nPort: " + sgl.gen("port", dtype=int, max_tokens=6)
        s += "\nOpen: " + sgl.gen("open", json_schema='{"type": "boolean"}')

    state = fields.run(backend=backend, temperature=0)
    assert re.fullmatch(pattern, state["address"])
    assert re.fullmatch(r"[-+]?\d+", state["port"])
    assert json.loads(state["open"]) in [True, False]


@pytest.mark.parametrize("mode", ["gather_variable", "concate_and_append"])
def test_forks_share_their_prefix(sgl, front, mode):
    prefix = f"{uuid.uuid4()} is the shared part."

    @sgl.function
    def branches(s):
        s += prefix
        forks = s.fork(3)
        for number, fork in enumerate(forks):
            fork += str(number) + sgl.gen("digits", regex=r"\d{4}")
        forks.join(mode)
        return [(fork["digits"], fork.get_meta_info("digits")) for fork in forks]

    state = branches.run(backend=sgl.RuntimeEndpoint(front.url), temperature=0)
    assert len(state.ret_value) == 3
    # The client does not always send the prefix first, and then one branch computes it.
    assert sum(meta["cached_tokens"] >= len(prefix) for _, meta in state.ret_value) >= 2
    for number, (digits, _) in enumerate(state.ret_value):
        assert digits == completion(front, f"{prefix}{number}", regex=r"\d{4}")["text"]


def test_a_batch_of_programs(sgl, front):
    prefix = f"{uuid.uuid4()} " * 3

    @sgl.function
    def ask(s, question):
        s += prefix + question + sgl.gen("answer", max_tokens=8)

    questions = [{"question": letter} for letter in "abcde"]
    states = ask.run_batch(questions, backend=sgl.RuntimeEndpoint(front.url), temperature=0)
    for state, letter in zip(states, "abcde", strict=True):
        assert state["answer"] == completion(front, prefix + letter, max_tokens=8)["text"]
        assert state.get_meta_info("answer")["cached_tokens"] >= len(prefix)


def test_the_companions(sgl, front):
    backend = sgl.RuntimeEndpoint(front.url)
    assert backend.get_model_name() == "tiny"
    assert backend.get_server_info()["context_length"] == 4096
    for path in ["/model_info", "/get_server_info"]:
        assert front.get(path).json()["model_path"] == "tiny"
    backend.concatenate_and_append(["a", "b"], "c")
    body = {"text": "A prompt to flush", "sampling_params": {"max_new_tokens": 0}}
    backend.cache_prefix(body["text"])
    assert generate(front, **body)["meta_info"]["cached_tokens"] > 0
    backend.flush_cache()
    assert generate(front, **body)["meta_info"]["cached_tokens"] == 0


def test_a_list_of_prompts_has_usage_and_logprobs_for_each(front):
    prompts = ["One prompt", "And a longer one"]
    results = generate(
        front,
        text=prompts,
        sampling_params=[{"max_new_tokens": 3, **LETTERS}] * 2,
        return_logprob=True,
        logprob_start_len=4,
        top_logprobs_num=2,
        return_text_in_logprobs=True,
        rid=["first", "second"],
    )
    assert [result["meta_info"]["id"] for result in results] == ["first", "second"]
    for prompt, result in zip(prompts, results, strict=True):
        meta = result["meta_info"]
        ids = front.post("/tokenize", {"prompt": prompt}).json()["tokens"] + result["output_ids"]
        echo = completion(front, prompt, max_tokens=3, echo=True, logprobs=0, **LETTERS)["logprobs"]
        expected = list(map(list, zip(echo["token_logprobs"], ids, echo["tokens"], strict=True)))
        assert meta["input_token_logprobs"] == expected[4:-3]
        assert meta["output_token_logprobs"] == expected[-3:]
        assert [len(top) for top in meta["output_top_logprobs"]] == [2, 2, 2]
        assert (meta["prompt_tokens"], meta["completion_tokens"]) == (len(ids) - 3, 3)
        assert meta["finish_reason"] == {"type": "length", "length": 3}


def test_a_stream_of_choices_ends_with_the_whole_answers(front):
    sampling = {"max_new_tokens": 6, "n": 2, "sampling_seed": 1, **LETTERS, "temperature": 1}
    body = {"input_ids": [[70, 71], [72]], "sampling_params": sampling}
    *events, last = front.post("/generate", body | {"stream": True}).text.split("data: ")[1:]
    assert last == "[DONE]\n\n"
    texts = {}
    for event in map(json.loads, events):
        assert event["text"].startswith(texts.get(event["index"], ""))
        texts[event["index"]] = event["text"]
    assert texts == dict(enumerate(result["text"] for result in generate(front, **body)))
    assert len(set(texts.values())) == 4


def test_an_end_token_is_named(real):
    prompt = (
        "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHello! How can I help you today?"
    )
    end = real.post("/tokenize", {"prompt": "<|im_end|>"}).json()["tokens"][0]
    result = generate(real, text=prompt, sampling_params={"logit_bias": {end: 100}})
    assert result["meta_info"]["finish_reason"] == {"type": "stop", "matched": end}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"image_data": "aGk="}, "the model takes only text"),
        ({"input_ids": [1]}, "one of text and input_ids"),
        ({"sampling_params": {"min_new_tokens": 2}}, "sampling_params.min_new_tokens"),
        ({"sampling_params": {"stop_token_ids": [2]}}, "sampling_params.stop_token_ids"),
        ({"text": ["a", "b"], "sampling_params": [{"top_k": 1}, {}]}, "same for every prompt"),
        ({"text": []}, "0 items"),
        ({"colour": 1}, "colour"),
    ],
)
def test_bad_requests_are_refused_by_name(front, body, words):
    response = front.post("/generate", {"text": "x", **body})
    assert response.status_code == 400
    assert words in response.json()["error"]["message"]


def test_one_rid_names_a_whole_batch(front):
    results = generate(front, text=["a", "b"], sampling_params={"max_new_tokens": 1}, rid="job")
    assert [result["meta_info"]["id"] for result in results] == ["job_0", "job_1"]


def test_null_for_new_tokens_means_no_limit(front):
    def count(**limit):
        answer = generate(front, text="x" * 3900, sampling_params={"ignore_eos": True, **limit})
        return answer["meta_info"]["completion_tokens"]

    assert count() == 128
    assert count(max_new_tokens=None) == 4096 - 3901
