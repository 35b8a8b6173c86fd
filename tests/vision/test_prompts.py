"""The prompts that a router makes of pictures and text, held to transformers' processors."""

import copy
import io
import json

import grpc
import harness
import numpy as np
import pytest
import tokenizers
import transformers
from PIL import Image
from vision import checkpoints, clients
from vision.clients import image_part, png, refusal, text_part, user, video_part

CHATS = "/v1/chat/completions"
WIDE, TALL, SMALL = png(1, 240, 80), png(2, 100, 170), png(3, 60, 60)
FRAMES = [checkpoints.draw_picture(seed) for seed in range(3)]
CLIP = clients.gif(FRAMES)


def template(body):
    return (
        "{% for m in messages %}{{ m.role | upper }}: " + body + "{% endfor %}"
        "{% if add_generation_prompt %}ASSISTANT:{% endif %}"
    )


def each(kind, body, filters=""):
    parts = f"m['content'] | selectattr('type', 'equalto', '{kind}'){filters}"
    return "{% for p in " + parts + " %}" + body + "{% endfor %}"


TEXTS = each("text", "{% generation %}{{ p['text'] + ' ' }}{% endgeneration %}")
PICTURES = each("image", "{{ '<image>\\n' }}")
CLIPS = each("video", "<video>")
COUNTED = "{{ '<image>' * (m.content | selectattr('type', 'eq', 'image') | list | length) }}"
TEMPLATES = {
    "in place": checkpoints.CHAT_TEMPLATE,
    "pictures first": template(PICTURES + CLIPS + TEXTS),
    "own start": "{{ bos_token }}" + template(PICTURES + CLIPS + TEXTS),
    "counted": template(COUNTED + CLIPS + TEXTS),
    "backwards": template(TEXTS + each("image", "<image>", " | list | reverse")),
    "first part": template("{{ m.content[0].text }}"),
    "drops": template(TEXTS),
    "repeats": template(PICTURES + TEXTS + PICTURES),
    "invents": "<image>" + template(PICTURES + TEXTS),
    "strings": template("{{ m.content }}|"),
}


def llama_like_tokenizer():
    """It adds a start token and a leading space, and its placeholders are not marked special."""
    core = tokenizers.Tokenizer(tokenizers.models.BPE())
    core.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    core.decoder = tokenizers.decoders.Metaspace(prepend_scheme="first", split=False)
    alphabet = [chr(code) for code in [10, *range(33, 127)]]
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=140, special_tokens=["<s>"], initial_alphabet=alphabet, show_progress=False
    )
    core.train_from_iterator(["USER: What is this? ASSISTANT: It is that and this one."], trainer)
    core.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 0)]
    )
    core.add_tokens([tokenizers.AddedToken(t, normalized=False) for t in ("<image>", "<video>")])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prompts")
    tokenizer = llama_like_tokenizer()
    image, video = tokenizer.convert_tokens_to_ids(["<image>", "<video>"])
    checkpoints.write_checkpoint(
        "llava_next_video", folder, image_token_index=image, video_token_index=video
    )
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def processor(folder):
    return transformers.AutoProcessor.from_pretrained(folder)


@pytest.fixture(scope="module")
def front(folder, stubs):
    """A router with a model for each template. `send` gives what the model's group was sent."""
    from router.scripted_group import routed

    groups = {
        name: clients.stand_in(folder, name, number, chat_template=source)
        for number, (name, source) in enumerate(TEMPLATES.items(), 1)
    }
    with routed(*groups.values()) as router:

        def send(model, path=CHATS, **body):
            groups[model].runs.clear()
            response = router.post(path, {"model": model, **body})
            assert response.ok, response.text
            runs = sorted((run[0] for run in groups[model].runs), key=lambda run: run.request_id)
            return runs[0] if len(runs) == 1 else runs

        router.send, router.groups = send, groups
        yield router


def raw_ids(processor, text, *files):
    pictures = [Image.open(io.BytesIO(file)) for file in files]
    return processor(text=text, images=pictures or None, return_tensors="pt").input_ids[0].tolist()


def expected_ids(processor, name, messages, **options):
    messages = copy.deepcopy(messages)
    for message in messages:
        for part in message["content"]:
            if part["type"] == "video_url":
                del part["video_url"]
                part.update(type="video", video=np.stack(FRAMES))
    options = options or {"add_generation_prompt": True}
    return processor.apply_chat_template(
        messages, chat_template=TEMPLATES[name], tokenize=True, return_tensors="pt", **options
    )[0].tolist()


def files_of(run):
    return [placed.media.data for placed in run.media]


CONVERSATIONS = {
    "text alone": [user("What is this?")],
    "picture alone": [user(image_part(WIDE))],
    "texts side by side": [user("What", "is", image_part(TALL), "this?")],
    "turns": [
        user("Is", image_part(WIDE), " that ", image_part(TALL), image_part(SMALL)),
        {"role": "assistant", "content": [text_part("It is.")]},
        user(video_part(CLIP, frames=3), "and", image_part(WIDE)),
    ],
}


@pytest.mark.parametrize("name", ["in place", "pictures first", "own start", "counted"])
@pytest.mark.parametrize("conversation", CONVERSATIONS)
def test_tokens_are_the_processors(front, processor, name, conversation):
    messages = CONVERSATIONS[conversation]
    run = front.send(name, messages=messages)
    assert list(run.prompt) == expected_ids(processor, name, messages)
    placeholders = {processor.image_token_id, processor.video_token_id}
    assert [i for p in run.media for i in range(p.offset, p.offset + p.tokens)] == [
        i for i, token in enumerate(run.prompt) if token in placeholders
    ]
    counted = front.post("/tokenize", {"model": name, "messages": messages})
    assert counted.json()["tokens"] == list(run.prompt)


def test_a_final_message_with_a_picture_is_continued(front, processor):
    messages = [user("What is", image_part(WIDE), "this")]
    run = front.send("pictures first", messages=messages, continue_final_message=True)
    assert list(run.prompt) == expected_ids(
        processor, "pictures first", messages, continue_final_message=True
    )


@pytest.mark.parametrize("role", ["system", "assistant"])
def test_a_template_that_writes_one_part_loses_no_text(front, processor, role):
    messages = [user("Is", "that") | {"role": role}, user("one")]
    assert "Isthat" in processor.tokenizer.decode(
        front.send("first part", messages=messages).prompt
    )


@pytest.mark.parametrize("taken", [False, True])
def test_the_configs_id_wins_over_the_tokenizers(folder, processor, stubs, taken):
    from router.scripted_group import routed

    group = clients.stand_in(folder)
    config = json.loads((folder / "config.json").read_text())
    token = processor.video_token_id if taken else 500
    config |= {"image_token_index": token, "video_token_index": 501}
    group.description.processor_files["config.json"] = json.dumps(config).encode()
    messages = [user("<image> is", image_part(SMALL))]
    with routed(group) as router:
        assert router.post(CHATS, {"messages": messages}).ok
    run = group.runs[0][0]
    assert list(run.prompt).count(token) == run.media[0].tokens
    assert processor.image_token_id not in run.prompt


def test_files_follow_their_placeholders(front):
    clip_first = [user(video_part(CLIP), image_part(WIDE), image_part(TALL))]
    assert files_of(front.send("in place", messages=clip_first)) == [CLIP, WIDE, TALL]
    assert files_of(front.send("pictures first", messages=clip_first)) == [WIDE, TALL, CLIP]
    assert files_of(front.send("counted", messages=clip_first)) == [WIDE, TALL, CLIP]
    pictures = [user(image_part(WIDE), image_part(TALL)), user(image_part(SMALL))]
    assert files_of(front.send("backwards", messages=pictures)) == [TALL, WIDE, SMALL]


def test_a_template_for_strings_gets_placeholders_in_the_text(front, processor):
    run = front.send("strings", messages=[user("Is", image_part(WIDE), "that", "one")])
    assert list(run.prompt) == raw_ids(processor, "USER: Is<image>\nthatone|ASSISTANT:", WIDE)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("drops", "leaves out a picture of messages[1]"),
        ("repeats", "repeats a picture of messages[1]"),
        ("invents", "more placeholders for a picture"),
    ],
)
def test_a_template_must_write_each_picture_once(front, name, words):
    body = {"model": name, "messages": [user("This"), user(image_part(WIDE))]}
    assert words in refusal(front.post(CHATS, body))


@pytest.mark.parametrize("name", ["pictures first", "strings"])
@pytest.mark.parametrize("role", ["user", "assistant"])
def test_a_spelled_placeholder_stays_text(front, processor, name, role):
    messages = [{"role": role, "content": "<image><video>"}, user(image_part(SMALL))]
    run = front.send(name, messages=messages)
    (placed,) = run.media
    before = run.prompt[: placed.offset]
    assert "<image><video>" in processor.tokenizer.decode(before)
    assert not {processor.image_token_id, processor.video_token_id} & set(before)


def test_a_breakpoint_lies_on_its_side_of_a_picture(front, processor):
    mark = {"cache_control": {"type": "ephemeral"}}
    parts = [text_part("Is", **mark), image_part(WIDE, **mark), image_part(TALL)]
    run = front.send("in place", messages=[user(*parts, text_part("that", **mark), "one")])
    first, second = run.media
    assert [pin.tokens for pin in run.pins][:2] == [first.offset, second.offset]
    assert processor.tokenizer.decode(run.prompt[run.pins[2].tokens :]).startswith("one")

    # This template moves the pictures before the text, so the first pin holds them too.
    run = front.send("pictures first", messages=[user(parts[0], parts[2], "one")])
    assert run.pins[0].tokens > run.media[0].offset + run.media[0].tokens


def test_raw_prompts_of_a_batch_have_their_own_pictures(front, processor):
    texts = ["<image> is <image>", "What", "this <image>"]
    files = [[WIDE, TALL], [], [SMALL]]
    data = [[clients.encoded(WIDE), clients.data_url(TALL)], None, {"url": clients.encoded(SMALL)}]
    runs = front.send("in place", "/generate", text=texts, image_data=data)
    for run, text, own in zip(runs, texts, files, strict=True):
        assert files_of(run) == own
        assert list(run.prompt) == raw_ids(processor, text, *own)

    shared = front.send("in place", "/generate", text=["<image>a", "b<image>"], image_data=data[2])
    assert [files_of(run) for run in shared] == [[SMALL], [SMALL]]
    mixed = {"text": "<video><image>", "image_data": data[2], "video_data": clients.encoded(CLIP)}
    assert files_of(front.send("in place", "/generate", **mixed)) == [CLIP, SMALL]


ONE = clients.encoded(SMALL)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            {"text": "<image><image>", "image_data": ONE},
            "2 <image> tokens but comes with 1 picture",
        ),
        ({"text": "x", "image_data": [ONE] * 2}, "0 <image> tokens but comes with 2 pictures"),
        ({"text": "<video>"}, "1 <video> token but comes with 0 clips"),
        ({"text": ["<image>", "x"], "image_data": [None, ONE]}, "1 <image> token but comes with 0"),
        ({"text": ["x", "y"], "image_data": [ONE]}, "image_data must have one item for each"),
        ({"text": "<image>", "image_data": 7}, "image_data must be a string"),
        ({"text": "<image>", "image_data": "data:image/png,abc"}, "data:TYPE;base64,DATA"),
        ({"text": "<image>", "image_data": "data:image/png;base64,?"}, "not valid base64"),
        ({"text": "<image>" * 2, "image_data": [ONE, clients.encoded(b"hello")]}, "picture 2: "),
        ({"text": "<video>", "video_data": {"url": ONE, "frames": 0}}, "frames is 0 but must be"),
        ({"text": "<image>" * 257, "image_data": [ONE] * 257}, "257 pictures and clips"),
        ({"text": "<image>" * 60, "image_data": [ONE] * 60}, "the model's context is 4,096"),
    ],
    ids=range(12),
)
def test_bad_raw_prompts(front, body, words):
    assert words in refusal(front.post("/generate", {"model": "in place", **body}))


def test_a_path_is_never_read(front, tmp_path):
    (path := tmp_path / "picture.png").write_bytes(SMALL)
    for source in (str(path), path.as_uri(), "picture.png"):
        raw = {"model": "in place", "text": "<image>", "image_data": source}
        assert "never reads a path" in refusal(front.post("/generate", raw))
        chat = {"model": "in place", "messages": [user(image_part(source))]}
        assert "never reads a path" in refusal(front.post(CHATS, chat))


def test_modules_hold_no_pictures(front):
    modules = {"model": "in place", "modules": [{"text": "This <image>"}]}
    assert "cannot hold a picture" in refusal(front.post("/v1/cache/modules", modules))
    chat = {"model": "in place", "layout": "any", "messages": [user(image_part(SMALL))]}
    assert "layout cannot go with pictures" in refusal(front.post(CHATS, chat))


def test_candidates_are_scored_after_the_pictures_tokens(front, processor):
    from pando.v1 import inference_pb2 as pb

    request = pb.ScoreRequest(
        model="in place", prompt="<image> is", media=[{"data": WIDE}], candidates=[" that"]
    )
    alone, joined = (raw_ids(processor, text, WIDE) for text in ("<image> is", "<image> is that"))
    with clients.inference(front) as stub:
        stub.Score(request)
        run = front.groups["in place"].runs[-1][0]
        assert list(run.prompt) == joined
        same = next(i for i in range(len(alone), 0, -1) if alone[:i] == joined[:i])
        assert run.sampling.prompt_logprobs_from == same
        request.candidates.append("<image>")
        with pytest.raises(grpc.RpcError, match="2 <image> tokens"):
            stub.Score(request)


@pytest.mark.parametrize(
    ("media", "words"),
    [
        ([{"data": SMALL, "offset": 4}], "past the end"),
        ([{"data": SMALL, "offset": 2}], "inside a character"),
        ([{"data": SMALL, "offset": -1}], "at least 0"),
        ([{"data": SMALL, "offset": 1}, {"data": SMALL}], "before that of the one before"),
        ([{}], "give its data or url"),
        ([{"data": SMALL, "frames": 2}], "only for a clip"),
        ([{"data": SMALL, "kind": 9}], "not a known kind"),
        ([{"data": SMALL + bytes(17 << 20)}] * 3, "50,331,648 bytes together"),
    ],
    ids=range(8),
)
def test_bad_grpc_media(front, media, words):
    from pando.v1 import inference_pb2 as pb

    message = {"role": "user", "content": "aé", "media": media}
    with clients.inference(front) as stub, pytest.raises(grpc.RpcError, match=words) as caught:
        stub.Generate(pb.GenerateRequest(model="in place", messages=[message]))
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("as_program", [False, True])
def test_large_requests_hold_bounded_memory(folder, stubs, as_program):
    from pando.v1 import inference_pb2 as pb
    from router.scripted_group import routed

    group = clients.stand_in(folder)
    group.proceed.clear()
    large = SMALL + bytes(2 << 20)
    body = json.dumps({"messages": [user(image_part(large))]})
    with routed(group, flags=["--max-flight-mib", 1]) as router, clients.inference(router) as stub:
        if as_program:
            nodes = [
                {"id": 1, "show": {"media": {"data": large}}},
                {"id": 2, "after": 1, "gen": {"name": "answer"}},
            ]
            held = stub.RunProgram(
                pb.RunProgramRequest(program={"version": 2, "nodes": nodes, "result": 2})
            )
        else:
            held = stub.GenerateStream(
                pb.GenerateRequest(prompt="<image>", media=[{"data": large}])
            )
        harness.wait_until(lambda: group.runs)
        for path in (CHATS, "/tokenize", "/v1/cache/explain"):
            refused = router.post(path, data=body)
            assert refused.status_code == 429
            assert "--max-flight-mib" in refused.text
        small = stub.GenerateStream(pb.GenerateRequest(prompt="x"))
        assert next(small).choices[0].text == "a"
        group.proceed.set()
        list(held)
        harness.wait_until(lambda: router.post(CHATS, data=body).ok)
