"""Models that take pictures, against transformers."""

import math
import os
import shutil
from dataclasses import dataclass

import families
import numpy as np
import pytest
import safetensors.torch
from media.pictures import encode_clip, ffmpeg
from vision import checkpoints

TOLERANCE = 1e-2
OUTPUT_TOKENS = 8


@dataclass
class Question:
    prompt: str
    pictures: tuple = ()
    frames: tuple = ()  # Of one clip, which stands after the pictures.

    def media(self):
        media = [{"data": checkpoints.file_bytes(picture)} for picture in self.pictures]
        if self.frames:
            clip = encode_clip(np.stack(self.frames))
            media.append({"kind": "KIND_VIDEO", "data": clip, "frames": len(self.frames)})
        return media


def draw(*sizes):
    return tuple(checkpoints.draw_picture(seed, *size) for seed, size in enumerate(sizes))


PICTURE_QUESTIONS = [
    Question("Look: <image>\nWhat is this?", draw((120, 90))),
    Question("<image>", draw((61, 230))),
    Question("Is <image> like <image>? Say", draw((300, 100), (40, 40))),
    Question("No picture at all"),
]
CLIP_QUESTIONS = [
    Question("<video>\nWhat happens?", frames=draw(*[(120, 90)] * 3)),
    Question("Is <image> in <video>?", draw((100, 100)), draw(*[(64, 96)] * 2)),
]


@pytest.fixture
def answer(serve, monkeypatch):
    """`answer(folder, questions, *flags)` asks them all at once, and gives the responses."""
    from pando.v1 import inference_pb2

    def ask(folder, questions, *flags):
        if any(question.frames for question in questions):
            monkeypatch.setenv("PATH", str(ffmpeg().parent), prepend=os.pathsep)
        sampling = {"temperature": 0, "ignore_eos": True, "logprobs": 3}
        requests = [
            inference_pb2.GenerateRequest(
                prompt=question.prompt,
                media=question.media(),
                sampling=sampling | {"max_tokens": OUTPUT_TOKENS},
            )
            for question in questions
        ]
        with serve(folder, "--kv-dtype", "f32", "--threads", 1, *flags) as generate:
            calls = [generate.stub.Generate.future(request) for request in requests]
            return [call.result(250) for call in calls]

    return ask


def largest_error(folder, questions, responses):
    """How far any log-probability is from the reference's. Infinite if a greedy token differs."""
    reference = checkpoints.Reference(folder)
    sampleable = len(reference.processor.tokenizer)
    worst = 0.0
    for question, response in zip(questions, responses, strict=True):
        clips = [question.frames] if question.frames else []
        inputs = reference.inputs(question.prompt, question.pictures, clips)
        assert response.usage.prompt_tokens == inputs["input_ids"].numel()
        [choice] = response.choices
        assert len(choice.token_ids) == OUTPUT_TOKENS
        expected = reference.logprobs(inputs, list(choice.token_ids))
        if expected[:, :sampleable].argmax(-1).tolist() != list(choice.token_ids):
            return math.inf
        for row, entry in zip(expected, choice.logprobs, strict=True):
            for token in (entry, *entry.top):
                worst = max(worst, abs(token.logprob - row[token.token_id].item()))
    print(f"largest error in a log-probability: {worst:.1e}")
    return worst


def bits(responses):
    return [[entry.SerializeToString() for entry in r.choices[0].logprobs] for r in responses]


@pytest.mark.parametrize("family", checkpoints.FAMILIES)
def test_family_matches_with_the_same_bits_on_any_ranks(family, vision_checkpoint, answer):
    folder = vision_checkpoint(family)
    questions = PICTURE_QUESTIONS + (CLIP_QUESTIONS if family == "llava_next_video" else [])
    responses = answer(folder, questions)
    assert largest_error(folder, questions, responses) < TOLERANCE
    assert bits(answer(folder, questions, "--tp", 2)) == bits(responses)
    # Short steps part the tower's stages. SigLIP's three heads are too few for four ranks.
    assert bits(answer(folder, questions, "--tp", 4, "--step-tokens", 7)) == bits(responses)


def test_several_feature_layers_and_max_pooling(answer, tmp_path):
    folder = checkpoints.write_checkpoint(
        "llava_next_video",
        tmp_path / "model",
        vision={"hidden_act": "gelu", "image_size": 56},
        vision_feature_layer=[-1, 0, 1],
        spatial_pool_mode="max",
        projector_hidden_act="quick_gelu",
        multimodal_projector_bias=False,
    )
    responses = answer(folder, CLIP_QUESTIONS, "--tp", 2)
    assert largest_error(folder, CLIP_QUESTIONS, responses) < TOLERANCE


def test_class_token_can_be_kept(answer, tmp_path):
    folder = checkpoints.write_checkpoint(
        "llava", tmp_path / "model", vision_feature_select_strategy="full"
    )
    assert largest_error(folder, PICTURE_QUESTIONS, answer(folder, PICTURE_QUESTIONS)) < TOLERANCE


def test_comparison_notices_another_layer(vision_checkpoint, answer, tmp_path):
    folder = shutil.copytree(vision_checkpoint("llava"), tmp_path / "model")
    families.edit_config(folder, lambda config: config.update(vision_feature_layer=-1))
    responses = answer(folder, PICTURE_QUESTIONS)
    assert largest_error(vision_checkpoint("llava"), PICTURE_QUESTIONS, responses) > 10 * TOLERANCE


# What stands for each prefix of the names that transformers saves.
NAMINGS = {
    "published": {"vision_tower.": "vision_tower.vision_model."},
    "in_memory": {
        "language_model.lm_head.": "lm_head.",
        "language_model.model.": "model.language_model.",
        "": "model.",
    },
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_other_names_load_and_the_unused_layer_is_not_needed(
    naming, vision_checkpoint, answer, tmp_path
):
    def renamed(name):
        prefix = next((p for p in NAMINGS[naming] if name.startswith(p)), "")
        return NAMINGS[naming].get(prefix, "") + name.removeprefix(prefix)

    original = vision_checkpoint("llava_next")
    folder = shutil.copytree(original, tmp_path / "model")
    tensors = safetensors.torch.load_file(original / "model.safetensors")
    kept = {renamed(n): t for n, t in tensors.items() if "encoder.layers.2." not in n}
    assert len(kept) < len(tensors)
    assert not set(kept) <= set(tensors)
    safetensors.torch.save_file(kept, folder / "model.safetensors")
    questions = PICTURE_QUESTIONS[:1]
    assert largest_error(original, questions, answer(folder, questions)) < TOLERANCE


def test_a_config_alone_runs_with_random_weights(vision_checkpoint, answer, tmp_path):
    original = vision_checkpoint("llava_next")
    shutil.copy(original / "config.json", tmp_path)
    [question] = questions = PICTURE_QUESTIONS[:1]
    [response] = answer(tmp_path, questions, "--random-weights")
    inputs = checkpoints.Reference(original).inputs(question.prompt, question.pictures)
    # The stand-in for a missing tokenizer adds a start token.
    assert response.usage.prompt_tokens == 1 + inputs["input_ids"].numel()
    assert len(response.choices[0].token_ids) == OUTPUT_TOKENS


def test_int8_weights_stay_near_and_are_exact(vision_checkpoint, answer):
    folder = vision_checkpoint("llava_siglip")
    stored = answer(folder, PICTURE_QUESTIONS)
    int8 = answer(folder, PICTURE_QUESTIONS, "--weights", "int8")
    assert bits(answer(folder, PICTURE_QUESTIONS, "--weights", "int8", "--tp", 3)) == bits(int8)
    for a, b in zip(stored, int8, strict=True):
        assert 0 < abs(a.choices[0].logprobs[0].logprob - b.choices[0].logprobs[0].logprob) < 0.15


def test_real_siglip_tower_matches(smollm, answer, tmp_path):
    try:
        folder = checkpoints.join_siglip(tmp_path / "model", smollm)
    except OSError as error:
        pytest.skip(f"could not download {checkpoints.SIGLIP}: {error}")
    questions = [Question("<image>\nThe picture shows", draw((320, 240)))]
    responses = answer(folder, questions, "--tp", 2)
    assert largest_error(folder, questions, responses) < TOLERANCE
