"""Tiles, rows, counts of tokens and digests, against transformers' processors and models."""

import json
import random
import types

import numpy as np
import pytest
import torch
import transformers
from media_probe import RefusedError
from picture_files import exif
from PIL import Image
from transformers.models.auto.image_processing_auto import AutoImageProcessor
from transformers.models.llava_next.modeling_llava_next import LlavaNextModel
from vision import checkpoints

from media import pictures

CLIP_336 = {"model_type": "clip_vision_model", "image_size": 336, "patch_size": 14}
CROPPED = {"size": {"shortest_edge": 336}, "crop_size": {"height": 336, "width": 336}}
LLAVA = {"model_type": "llava", "vision_config": CLIP_336}
NEXT = {"model_type": "llava_next", "vision_config": CLIP_336}
CLIP = CROPPED | {"image_processor_type": "CLIPImageProcessor"}
TILED = CROPPED | {"image_processor_type": "LlavaNextImageProcessor"}
SIGLIP = {
    "model_type": "llava",
    "vision_config": {"model_type": "siglip_vision_model", "image_size": 384, "patch_size": 14},
    "vision_feature_select_strategy": "full",
}
# config.json and preprocessor_config.json as transformers 4 wrote them, without their defaults.
OLD_FILES = {
    "clip": (LLAVA, CLIP),
    "feature-extractor": (
        {"model_type": "llava"},
        {"feature_extractor_type": "CLIPFeatureExtractor", "size": 336, "crop_size": 336},
    ),
    "padded": (LLAVA, CROPPED | {"image_processor_type": "LlavaImageProcessor", "do_pad": True}),
    "bilinear-zoomed": (LLAVA, CLIP | {"resample": 2, "size": {"shortest_edge": 401}}),
    "unnormalised": (LLAVA, CLIP | {"do_normalize": False, "size": {"height": 350, "width": 411}}),
    "siglip": (
        SIGLIP,
        {"image_processor_type": "SiglipImageProcessor", "size": {"height": 384, "width": 384}},
    ),
    "tiled": (NEXT, TILED | {"image_processor_type": "LlavaNextImageProcessorFast"}),
}
SIZES = [(336, 336), (640, 480), (333, 1001), (1100, 701), (672, 336), (37, 23), (600, 3), (1, 1)]


def write(folder, config, preprocessor=None):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    if preprocessor is not None:
        (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return folder


def levels_apart(tiles, expected, processor):
    """The largest difference, in steps of 1/255 before normalising."""
    expected = np.asarray(expected).reshape(tiles.shape)
    deviation = np.reshape(processor.image_std if processor.do_normalize else [1] * 3, (3, 1, 1))
    return np.abs((tiles - expected) * deviation * 255).max()


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    return {
        name: checkpoints.write_checkpoint(name, tmp_path_factory.mktemp(name))
        for name in checkpoints.FAMILIES
    }


@pytest.mark.parametrize("name", OLD_FILES)
def test_tiles_are_those_of_the_default_backend_and_near_pillows(probe, tmp_path, name):
    folder = write(tmp_path, *OLD_FILES[name])
    default = AutoImageProcessor.from_pretrained(folder)
    pillow = AutoImageProcessor.from_pretrained(folder, backend="pil")
    for size in SIZES:
        picture = pictures.draw(*size)
        _, tiles = probe.decode(folder, pictures.encode(picture, compress_level=0))
        assert levels_apart(tiles, default(picture).pixel_values[0], default) < 0.01, size
        assert levels_apart(tiles, pillow(picture).pixel_values[0], pillow) < 2.01, size


@pytest.mark.parametrize("family", checkpoints.FAMILIES)
def test_each_family_counts_and_preprocesses_as_its_processor(probe, families, family):
    processor = transformers.AutoProcessor.from_pretrained(families[family])
    seeded = random.Random(0)
    for seed in range(25):
        picture = pictures.draw(seeded.randint(4, 400), seeded.randint(4, 400), seed)
        on_its_side = picture.transpose(Image.Transpose.ROTATE_90)
        file = pictures.encode(on_its_side, exif=exif(6), compress_level=0)
        answer, tiles = probe.decode(families[family], file)
        expected = processor(text="<image>", images=picture, return_tensors="np")
        assert answer["tokens"] == (expected.input_ids == answer["image_token"]).sum()
        assert (answer["tokens"], answer["tiles"]) == (len(answer["rows"]), len(tiles))
        assert levels_apart(tiles, expected.pixel_values, processor.image_processor) < 0.01


def test_rows_are_arranged_as_the_model_packs_them(probe, tmp_path):
    tower = {"image_size": 24, "patch_size": 1}
    grids = [[24 * y, 24 * x] for y, x in [(1, 2), (2, 1), (2, 2), (3, 1), (1, 3), (2, 3), (1, 1)]]
    shared = {"image_grid_pinpoints": grids}
    folder = write(
        tmp_path, NEXT | shared | {"vision_config": tower}, shared | {"size": 24, "crop_size": 24}
    )
    model = types.SimpleNamespace(config=transformers.AutoConfig.from_pretrained(folder))
    seeded = random.Random(0)
    for _ in range(400):
        width, height = (seeded.randint(1, seeded.choice([30, 200])) for _ in range(2))
        answer, _ = probe.decode(folder, pictures.encode(Image.new("1", (width, height))))
        numbered = torch.arange(answer["tiles"] * answer["rows_per_tile"])
        (packed,), _ = LlavaNextModel.pack_image_features(
            model,
            [numbered.view(answer["tiles"], -1, 1)],
            [(height, width)],
            "default",
            image_newline=torch.tensor([-1]),
        )
        assert answer["rows"] == packed.flatten().tolist(), (width, height)


def test_a_clip_is_counted_and_preprocessed_as_its_processor(video_probe, families):
    folder = families["llava_next_video"]
    processor = transformers.AutoProcessor.from_pretrained(folder)
    frames = pictures.draw_frames(13, 150, 100)
    answer, tiles = video_probe.decode(folder, pictures.encode_clip(frames), video=True, frames=5)
    expected = processor(text="<video>", videos=[pictures.sampled(frames, 5)], return_tensors="np")
    assert answer["tokens"] == (expected.input_ids == answer["video_token"]).sum()
    assert answer["rows"] == list(range(answer["tokens"]))
    assert levels_apart(tiles, expected.pixel_values_videos, processor.video_processor) < 0.01


def test_an_old_video_checkpoint_has_one_file_for_both(probe, tmp_path):
    preprocessor = TILED | {"image_processor_type": "LlavaNextVideoImageProcessor"}
    folder = write(tmp_path, {"model_type": "llava_next_video"}, preprocessor)
    clip = pictures.encode_clip(pictures.draw_frames(1))
    answer = probe.ask("describe", clip, folder=folder, video=True)
    config = transformers.AutoConfig.from_pretrained(folder)
    assert answer["image_token"] == config.image_token_id
    assert answer["video_token"] == config.video_token_id
    assert answer["tokens"] == 8 * 144


def test_the_digest_covers_bytes_shape_frames_and_settings(probe, tmp_path, families):
    def digest(data, folder, **request):
        return probe.ask("describe", data, folder=folder, **request)["digest"]

    samples = np.asarray(pictures.draw(40, 30))
    file, reshaped = (pictures.encode(Image.fromarray(samples.reshape(n, -1, 3))) for n in (30, 40))
    clip, video = pictures.encode_clip(pictures.draw_frames(2)), families["llava_next_video"]
    variants = [
        *(files for name, files in OLD_FILES.items() if name != "feature-extractor"),
        (LLAVA, CLIP | {"image_mean": [0.5, 0.4578275, 0.40821073]}),
        (LLAVA, CLIP | {"resample": 2}),
        (LLAVA | {"vision_feature_select_strategy": "full"}, CLIP),
    ]
    digests = [digest(file, write(tmp_path / str(i), *each)) for i, each in enumerate(variants)]
    digests += [digest(data, tmp_path / "0") for data in (reshaped, file + b"\0")]
    digests += [digest(clip, video, video=True, frames=frames) for frames in (1, 2, 8)]
    assert len(set(digests)) == len(digests)
    assert digest(clip, video, video=True) == digests[-1]
    assert digest(file, write(tmp_path / "same", *OLD_FILES["feature-extractor"])) == digests[0]


@pytest.mark.parametrize(
    ("family", "fields", "cause"),
    [
        ("llava", {"video": True}, "takes pictures, not video"),
        ("llava", {"frames": 3}, "frames is for clips"),
        ("llava_next_video", {"video": True}, "the clip's format is PNG"),
        ("llava_next_video", {"video": True, "frames": 65}, "frames is 65, but .* 1 to 64"),
        ("llava_next_video", {"video": True, "frames": -1}, "frames is -1"),
    ],
)
def test_wrong_requests_are_refused(probe, families, family, fields, cause):
    with pytest.raises(RefusedError, match=f"INVALID_ARGUMENT: .*{cause}"):
        probe.ask("describe", pictures.encode(pictures.draw()), folder=families[family], **fields)


def test_a_text_model_has_no_processor(probe, tmp_path):
    assert probe.ask("parse", folder=tmp_path) == {}
    assert probe.ask("parse", folder=write(tmp_path, {"model_type": "llama"})) == {}


@pytest.mark.parametrize(
    ("config", "preprocessor", "cause"),
    [
        (LLAVA, None, "has no preprocessor_config.json"),
        (LLAVA, [], "preprocessor_config.json must hold a JSON object"),
        (LLAVA | {"vision_config": {"model_type": "pixtral"}}, CLIP, 'model_type is "pixtral"'),
        (LLAVA | {"vision_config": {"patch_size": 0}}, CLIP, "vision_config.patch_size is 0"),
        (LLAVA | {"image_token_index": "<image>"}, CLIP, "image_token_index"),
        (LLAVA, CLIP | {"image_processor_type": "BitImageProcessor"}, "BitImageProcessor"),
        (LLAVA, CLIP | {"resample": 1}, "resample is 1"),
        (LLAVA, CLIP | {"do_resize": False}, "do_resize is false"),
        (LLAVA | {"vision_config": CLIP_336 | {"patch_size": 1}}, CLIP, "at least 1/256 of"),
        (LLAVA, CLIP | {"crop_size": 224}, "crop_size is 224, but it must be 336 x 336"),
        (LLAVA, CLIP | {"do_center_crop": False}, "size is .* must be 336 x 336"),
        (LLAVA, CLIP | {"size": 300}, "size is 300, but it must be at least"),
        (LLAVA, CLIP | {"size": {"shortest_edge": 336, "longest_edge": 999}}, "longest_edge"),
        (LLAVA, CLIP | {"image_std": [1, 0, 1]}, "image_std"),
        (LLAVA, CLIP | {"image_mean": [1, 2]}, "image_mean"),
        (NEXT, CLIP, "must be LlavaNextImageProcessor"),
        (NEXT, TILED | {"image_grid_pinpoints": [[336, 336]]}, "the same as in config.json"),
        (NEXT | {"image_grid_pinpoints": [[336, 500]]}, TILED, "whole tiles of 336"),
        (NEXT | {"image_grid_pinpoints": [336]}, TILED, "a height and a width"),
        (NEXT | {"vision_feature_select_strategy": "full"}, TILED, "default for CLIP"),
    ],
)
def test_unsupported_settings_are_refused_by_name(probe, tmp_path, config, preprocessor, cause):
    with pytest.raises(RefusedError, match=cause):
        probe.ask("parse", folder=write(tmp_path, config, preprocessor))
