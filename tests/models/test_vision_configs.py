"""What config.json says of a vision model, as `pando plan` and a worker read it."""

import json
import shutil

import grpc
import harness
import pytest
import torch
import transformers

LARGE_CLIP = {
    "hidden_size": 1024,
    "image_size": 336,
    "intermediate_size": 4096,
    "num_attention_heads": 16,
    "num_hidden_layers": 24,
    "patch_size": 14,
}
YI_34B = {
    "hidden_size": 7168,
    "intermediate_size": 20480,
    "num_attention_heads": 56,
    "num_hidden_layers": 60,
    "num_key_value_heads": 8,
    "vocab_size": 64064,
}
# Like published files, these leave out whatever has its default.
CONFIGS = {
    "llava-1.5-7b": {"model_type": "llava", "text_config": {"vocab_size": 32064}},
    "llava-next-34b": {
        "model_type": "llava_next",
        "text_config": YI_34B,
        "vision_config": LARGE_CLIP,
    },
    "mistral": {
        "model_type": "llava_next_video",
        "text_config": {"model_type": "mistral", "vocab_size": 32064},
        "vision_config": {},
    },
    "qwen2": {
        "model_type": "llava",
        "text_config": {"model_type": "qwen2", "tie_word_embeddings": True},
        "vision_config": {"model_type": "siglip_vision_model", "vision_use_head": False},
        "vision_feature_layer": [3, -4],
    },
}


def plan(model):
    return harness.pando("plan", "--model", model, "--json")


def bytes_in_use(settings):
    """On a GPU, matrices take two bytes a number and vectors four."""
    config = transformers.AutoConfig.for_model(**json.loads(json.dumps(settings)))
    with torch.device("meta"):
        model = transformers.AutoModelForImageTextToText.from_config(config)
    layers = model.model.vision_tower.encoder.layers
    indices = torch.tensor(config.vision_feature_layer) % (len(layers) + 1)
    del layers[indices.max().item() :]
    return sum(p.numel() * (4 if p.dim() == 1 else 2) for p in model.parameters())


@pytest.mark.parametrize("name", CONFIGS)
def test_plan_counts_the_layers_that_run(name, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIGS[name]))
    expected = bytes_in_use(CONFIGS[name])
    for model in [tmp_path, name] if name.startswith("llava") else [tmp_path]:
        held = json.loads(plan(model).stdout)["weight_bytes_per_rank"]
        # The tower's positions count as workspace. One of its layers is over 14 MB.
        assert held == pytest.approx(expected, abs=2e6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "llava_onevision"}, "llava, llava_next, llava_next_video"),
        ({"text_config": None, "mm_vision_tower": "clip"}, "LLaVA in transformers' format"),
        ({"text_config": []}, "text_config is []"),
        ({"text_config": {"model_type": "gemma"}}, 'text_config.model_type is "gemma"'),
        ({"text_config": {"hidden_act": "relu"}}, 'text_config.hidden_act is "relu"'),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"architectures": ["LlavaForSequenceClassification"]}, "architectures is"),
        ({"vision_config": {"model_type": "pixtral"}}, 'vision_config.model_type is "pixtral"'),
        ({"vision_config": {"hidden_act": "relu"}}, 'vision_config.hidden_act is "relu"'),
        ({"vision_config": {"num_channels": 1}}, "vision_config.num_channels is 1"),
        ({"vision_config": {"num_attention_heads": 7}}, "vision_config.num_attention_heads is 7"),
        ({"vision_config": {"image_size": [224, 448]}}, "vision_config.image_size is [224,448]"),
        ({"vision_config": {"patch_size": 300}}, "vision_config.patch_size is 300"),
        ({"vision_feature_layer": 13}, "a number from -13 to 12"),
        ({"vision_feature_layer": []}, "vision_feature_layer is []"),
        ({"vision_feature_layer": [1, "2"]}, "vision_feature_layer is"),
        ({"vision_feature_layer": 0}, "vision_feature_layer is 0"),
        ({"vision_feature_select_strategy": "cls"}, 'vision_feature_select_strategy is "cls"'),
        ({"vision_feature_select_strategy": "full"}, "default, for tiles through CLIP"),
        ({"projector_hidden_act": "silu"}, 'projector_hidden_act is "silu"'),
        ({"spatial_pool_mode": "conv"}, 'spatial_pool_mode is "conv"'),
        ({"spatial_pool_stride": 8}, "spatial_pool_stride is 8"),
        ({"video_token_index": 40000}, "video_token_index is 40000"),
    ],
)
def test_bad_configuration_is_named(change, message, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIGS["mistral"] | change))
    result = plan(tmp_path)
    assert result.returncode == 1
    assert message in result.stderr


def test_fingerprint_covers_the_processor(vision_checkpoint, stubs, tmp_path):
    from pando.v1 import worker_pb2, worker_pb2_grpc

    def fingerprint(folder):
        with (
            harness.Server("worker", "--model", folder, "--device", "cpu") as worker,
            grpc.insecure_channel(worker.address) as channel,
        ):
            stub = worker_pb2_grpc.WorkerStub(channel)
            return stub.Describe(worker_pb2.DescribeRequest()).fingerprint

    folder = shutil.copytree(vision_checkpoint("llava"), tmp_path / "model")
    before = fingerprint(vision_checkpoint("llava"))
    assert fingerprint(folder) == before
    settings = json.loads((folder / "processor_config.json").read_text())
    settings["image_processor"]["image_mean"] = [0.5] * 3
    (folder / "processor_config.json").write_text(json.dumps(settings))
    assert fingerprint(folder) != before
