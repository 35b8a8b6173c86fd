"""Pictures through each API's official client and the terminal, to real groups."""

import io
import json
import os
import re

import anthropic
import grpc
import harness
import numpy as np
import openai
import pytest
from PIL import Image
from vision import checkpoints, clients
from vision.clients import data_url, encoded, image_part, png, user

from media import pictures

QUESTION = "What is this?"
PROMPT = f"<start>user\n<image>\n{QUESTION}<end>\n<start>assistant\n"
GREEDY = {"temperature": 0, "ignore_eos": True}
TOKENS = 8


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("apis")
    checkpoints.write_checkpoint("llava_next", folder)
    # As published: the tokenizer keeps the language model's template, which is not the one to use.
    template = folder / "chat_template.jinja"
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": template.read_text()}))
    template.unlink()
    config = folder / "tokenizer_config.json"
    config.write_text(
        json.dumps(json.loads(config.read_text()) | {"chat_template": "{{ messages }}"})
    )
    return folder


@pytest.fixture(scope="module")
def reference(folder):
    return checkpoints.Reference(folder)


@pytest.fixture(scope="module")
def front(folder, stubs):
    flags = ["--model", folder, "--served-name", "eyes", "--threads", 1]
    with harness.cluster(flags, flags) as router:
        yield router


def greedy(reference, inputs):
    settings = {"max_new_tokens": TOKENS, "do_sample": False, "eos_token_id": None}
    ids = reference.model.generate(**inputs, **settings)[0, -TOKENS:].tolist()
    return ids, reference.processor.tokenizer.decode(ids, skip_special_tokens=True)


@pytest.fixture(scope="module")
def sample(reference):
    """A file, the length of PROMPT with it, and transformers' greedy answer as ids and as text."""
    picture = checkpoints.draw_picture(1, 200, 90)
    inputs = reference.inputs(PROMPT, [picture])
    return checkpoints.file_bytes(picture), inputs["input_ids"].shape[1], *greedy(reference, inputs)


def chat(router, *parts, **options):
    return clients.openai_client(router).chat.completions.with_raw_response.create(
        model="eyes", messages=[user(*parts)], max_tokens=TOKENS, extra_body=GREEDY, **options
    )


def image_block(data, **more):
    source = {"type": "base64", "media_type": "image/jpeg", "data": encoded(data)}
    return {"type": "image", "source": source, **more}


def test_openai_chat(front, sample):
    file, size, _, text = sample
    part = {
        "type": "image_url",
        "image_url": {"url": data_url(file, "image/gif"), "detail": "high"},
    }
    answer = chat(front, part, QUESTION).parse()
    assert (answer.choices[0].message.content, answer.usage.prompt_tokens) == (text, size)
    events = chat(front, part, QUESTION, stream=True).parse()
    assert "".join(event.choices[0].delta.content or "" for event in events) == text


def test_openai_responses(front, sample):
    file, size, _, text = sample
    parts = [
        {"type": "input_image", "image_url": data_url(file), "detail": "auto"},
        {"type": "input_text", "text": QUESTION},
    ]
    answer = clients.openai_client(front).responses.create(
        model="eyes", input=[user(*parts)], max_output_tokens=TOKENS, extra_body=GREEDY
    )
    assert (answer.output_text, answer.usage.input_tokens) == (text, size)


def test_anthropic(front, sample):
    file, size, _, text = sample
    client = clients.anthropic_client(front)
    block = image_block(file, cache_control={"type": "ephemeral"})
    asked = {"model": "eyes", "messages": [user(block, QUESTION)]}
    answer = client.messages.create(
        **asked, max_tokens=TOKENS, extra_body=GREEDY | {"cache_salt": "a"}
    )
    assert answer.content[0].text == text
    assert answer.usage.input_tokens == len(QUESTION) + len("..assistant\n") + 1
    assert answer.usage.cache_creation_input_tokens + answer.usage.input_tokens == size
    assert client.messages.count_tokens(**asked).input_tokens == size


def test_a_tools_result_can_be_a_picture(front, sample):
    file, size, _, _ = sample
    call = {"type": "tool_use", "id": "a", "name": "look", "input": {}}

    def prompt_tokens(*content):
        result = {"type": "tool_result", "tool_use_id": "a", "content": list(content)}
        messages = [user("Look"), {"role": "assistant", "content": [call]}, user(result)]
        answer = clients.anthropic_client(front).messages.create(
            model="eyes", messages=messages, max_tokens=1
        )
        return answer.usage.input_tokens + answer.usage.cache_read_input_tokens

    around = len(f".user\n{QUESTION}.\n.assistant\n")
    assert prompt_tokens(image_block(file)) - prompt_tokens() == size - around


def test_sglang(front, sample):
    file, size, ids, _ = sample
    sampling = GREEDY | {"max_new_tokens": TOKENS}
    body = {"text": PROMPT, "image_data": encoded(file), "sampling_params": sampling}
    answer = front.post("/generate", body).json()
    assert (answer["output_ids"], answer["meta_info"]["prompt_tokens"]) == (ids, size)
    info = front.get("/get_model_info").json()
    assert (info["has_image_understanding"], info["image_token"]) == (True, "<image>")
    assert "video_token" not in info


def test_grpc(front, sample, reference):
    from pando.v1 import inference_pb2 as pb

    file, size, ids, _ = sample
    media = [{"data": file}]
    sampling = GREEDY | {"max_tokens": TOKENS}
    with clients.inference(front) as stub:
        for prompt in (
            {"prompt": PROMPT, "media": media},
            {"token_ids": reference.processor.tokenizer.encode(PROMPT), "media": media},
            {"messages": [{"role": "user", "content": QUESTION, "media": media}]},
        ):
            answer = stub.Generate(pb.GenerateRequest(**prompt, sampling=sampling))
            assert (answer.choices[0].token_ids, answer.usage.prompt_tokens) == (ids, size)
        (model,) = stub.ListModels(pb.ListModelsRequest()).models
        assert (model.image_token, model.video_token) == ("<image>", "")

        candidates = ["yes", "no"]
        scored = stub.Score(pb.ScoreRequest(prompt=PROMPT, media=media, candidates=candidates))
    inputs = reference.inputs(PROMPT, [Image.open(io.BytesIO(file))])
    for candidate, score in zip(candidates, scored.scores, strict=True):
        tokens = reference.processor.tokenizer.encode(candidate)
        expected = reference.logprobs(inputs, tokens)[range(len(tokens)), tokens]
        assert [token.logprob for token in score.tokens] == pytest.approx(
            expected.tolist(), abs=1e-2
        )


def test_a_second_question_finds_its_picture(front):
    parts = [image_part(png(seed, 170, 170)) for seed in range(10, 16)]
    first = [chat(front, picture, "One?") for picture in parts]
    before = len(".user\n")
    assert all(each.parse().usage.prompt_tokens_details.cached_tokens <= before for each in first)
    for picture, earlier in zip(parts, first, strict=True):
        size = earlier.parse().usage.prompt_tokens
        shared = size - len("One?.\n.assistant\n")
        foreseen = front.post("/v1/cache/explain", {"messages": [user(picture, "Two?")]}).json()
        assert (foreseen["prompt_tokens"], foreseen["cached_tokens"]) == (size, shared)
        assert foreseen["miss"] == {"token": shared, "message": 0}

        again = chat(front, picture, "Two?")
        assert again.headers["pando-worker"] == earlier.headers["pando-worker"]
        assert again.parse().usage.prompt_tokens_details.cached_tokens == shared
        past = front.post("/v1/cache/explain", {"request_id": again.request_id}).json()
        assert shared - 16 < past["predicted_cached_tokens"] <= shared


def test_a_photo_of_many_megabytes(front):
    noise = np.random.default_rng(0).integers(256, size=(1800, 1800, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(noise).save(file, "PNG", compress_level=0)
    assert file.tell() > 9 << 20
    assert chat(front, image_part(file.getvalue())).parse().usage.completion_tokens == TOKENS


def test_bad_pictures_raise_the_clients_own_errors(front, tiny):
    with pytest.raises(openai.BadRequestError, match=r"picture 1: .*BMP"):
        chat(front, image_part(checkpoints.file_bytes(checkpoints.draw_picture(1), "BMP")))
    with pytest.raises(openai.BadRequestError, match="takes only text and pictures"):
        chat(front, clients.video_part(b"any"))
    with pytest.raises(anthropic.BadRequestError, match="PNG"):
        clients.anthropic_client(front).messages.create(
            model="eyes", messages=[user(image_block(png(2)[:200]))], max_tokens=1
        )
    with harness.cluster(tiny("eyes")) as blind:
        with pytest.raises(openai.BadRequestError, match="picture but the model takes only text"):
            chat(blind, image_part(png(1)))
        assert blind.get("/get_model_info").json()["has_image_understanding"] is False


def terminal(front, command, *args, **options):
    flags = ["--server", front.address, "--temperature", 0, "--ignore-eos", "--max-tokens", TOKENS]
    return harness.pando(command, *flags, *args, **options)


def test_generate_shows_a_file(front, sample, tmp_path):
    file, _, ids, _ = sample
    (path := tmp_path / "a picture").write_bytes(file)
    for prompt in (QUESTION, PROMPT):
        result = terminal(front, "generate", "--json", "--image", path, prompt)
        assert json.loads(result.stdout)["choices"][0]["token_ids"] == ids
    missing = terminal(front, "generate", "--image", tmp_path / "missing", QUESTION)
    assert (missing.returncode, "missing" in missing.stderr) == (1, True)
    assert "has a clip" in terminal(front, "generate", "--video", path, QUESTION).stderr


@pytest.mark.parametrize("command", [["generate"], ["cache", "explain"]])
def test_frames_needs_a_clip(front, command):
    result = harness.pando(*command, "--server", front.address, "--frames", 2, QUESTION)
    assert (result.returncode, "--frames needs --video" in result.stderr) == (2, True)


@pytest.mark.parametrize(("code", "kept"), [("INTERNAL", 1), ("INVALID_ARGUMENT", 0)])
def test_chat_keeps_a_picture_for_another_try(checkpoint, stubs, tmp_path, code, kept):
    from router.scripted_group import routed

    group = clients.stand_in(checkpoint("llava"))
    group.refuse(grpc.StatusCode[code])
    (path := tmp_path / "picture").write_bytes(png(1))
    keyboard, line = os.openpty()
    with routed(group) as router:
        os.write(keyboard, b"One\nTwo\n/exit\n")
        result = terminal(router, "chat", "--image", path, stdin=line)
    os.close(keyboard)
    os.close(line)
    assert [len(run[0].media) for run in group.runs] == [1, kept]
    assert ("files were dropped" in result.stderr) == (not kept)


def test_a_clip_through_each_way_in(checkpoint, tmp_path):
    folder = checkpoint("llava_next_video")
    frames = pictures.draw_frames()
    (path := tmp_path / "clip.mp4").write_bytes(file := pictures.encode_clip(frames))
    reference = checkpoints.Reference(folder)
    prompt = PROMPT.replace("<image>", "<video>")
    ids, text = greedy(reference, reference.inputs(prompt, clips=[pictures.sampled(frames, 3)]))

    env = {"PATH": f"{os.environ['PATH']}:{pictures.ffmpeg().parent}"}
    with harness.cluster(
        ["--model", folder, "--served-name", "eyes", "--threads", 1], env=env
    ) as router:
        answer = chat(router, clients.video_part(file, frames=3), QUESTION).parse()
        assert answer.choices[0].message.content == text
        body = {
            "text": prompt,
            "video_data": {"url": encoded(file), "frames": 3},
            "sampling_params": GREEDY | {"max_new_tokens": TOKENS},
        }
        assert router.post("/generate", body).json()["output_ids"] == ids
        result = terminal(router, "generate", "--json", "--video", path, "--frames", 3, QUESTION)
        assert json.loads(result.stdout)["choices"][0]["token_ids"] == ids


def test_a_batch_names_its_files(front, sample, tmp_path):
    file, _, ids, _ = sample
    (tmp_path / "own.png").write_bytes(file)
    (tmp_path / "other.png").write_bytes(png(5))
    lines = [
        {"image": "own.png"},
        {"image": ["other.png"]},
        {},
        {"image": "none.png"},
        {"image": 1},
    ]
    (path := tmp_path / "input").write_text(
        "\n".join(json.dumps(line | {"prompt": QUESTION}) for line in lines)
    )
    result = terminal(front, "generate", "--input", path, "--image", tmp_path / "other.png")
    own, other, shared, missing, wrong = map(json.loads, result.stdout.splitlines())
    assert own["choices"][0]["token_ids"] == ids
    assert own["choices"] != other["choices"] == shared["choices"]
    assert "none.png" in missing["error"]["message"]
    assert "must be a path" in wrong["error"]["message"]


def test_chat_keeps_its_pictures(front, sample, tmp_path):
    file, size, _, _ = sample
    (path := tmp_path / "a picture").write_bytes(file)
    lines = f"{QUESTION}\n/image {path}\nAnd this?\n/reset\n{QUESTION}\n"
    result = terminal(front, "chat", "--image", path, input=lines)
    counts = re.findall(r"(\d+) of (\d+) prompt tokens cached", result.stderr)
    (_, first), (cached, second), (_, after_reset) = (map(int, pair) for pair in counts)
    assert first == after_reset == size
    assert cached >= size - 16
    assert second >= 2 * size - len(QUESTION)
