import json
import shutil

import families
import harness
import pytest


@pytest.fixture
def folder(checkpoint, tmp_path):
    return shutil.copytree(checkpoint("mistral"), tmp_path / "model")


def refusal(folder, *flags):
    ports = ["--http-port", harness.free_port(), "--grpc-port", harness.free_port()]
    result = harness.pando("worker", "--model", folder, *ports, *flags, timeout=60)
    assert result.returncode == 1, result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "mamba"}, 'model_type is "mamba", but Pando supports only gpt2, llama'),
        ({"architectures": ["MistralForTokenClassification"]}, "only causal language models"),
        ({"rope_scaling": {"type": "longrope"}}, 'type is "longrope"'),
        ({"rope_parameters": {"rope_type": "su"}}, 'rope_type is "su"'),
        ({"rope_scaling": {"rope_type": "linear"}}, "factor is missing"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ({"hidden_act": "relu"}, 'hidden_act is "relu"'),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"transformers_weights": "other.safetensors"}, "transformers_weights"),
        ({"hidden_size": "72"}, "hidden_size is"),
        ({"num_attention_heads": 0}, "num_attention_heads is 0"),
        ({"num_key_value_heads": 5}, "a multiple of num_key_value_heads"),
        ({"intermediate_size": 128}, "has shape [136, 72], but config.json calls for [128, 72]"),
        ({"num_hidden_layers": 3}, "calls for model.layers.2."),
    ],
)
def test_bad_configuration_is_named(folder, change, message):
    families.edit_config(folder, lambda config: config.update(change))
    assert message in refusal(folder)


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_truncated_weights(folder, kept):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:kept])
    assert f"{path} is truncated" in refusal(folder)


def test_git_lfs_pointer(folder):
    (folder / "model.safetensors").write_text("version 1\noid sha256:00\nsize 5\n")
    assert "git lfs pull" in refusal(folder)


def test_only_bin_weights(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert "save_pretrained" in refusal(folder)


def test_index_cannot_name_a_file_elsewhere(folder):
    (folder / "model.safetensors").rename(folder.parent / "outside")
    index = {"weight_map": {"lm_head.weight": "../outside"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "not a file beside it" in refusal(folder)


def test_more_than_fits(folder):
    assert "splits over 1 to 5 ranks" in refusal(folder, "--tp", 6)
    assert "but beside the weights there is room for" in refusal(folder, "--kv-tokens", 2 * 10**9)
    families.edit_config(folder, lambda config: config.update(hidden_size=2**24, vocab_size=2**20))
    assert "choose a smaller model" in refusal(folder, "--random-weights")


def test_a_preset_asks_for_random_weights(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "add --random-weights" in refusal("llama-3-8b")
