import json

import harness
import pytest
import torch
import transformers

# Parameter counts, as the makers' model pages give them.
PRESETS = {
    "llama-2-7b": 6_738_415_616,
    "llama-3-8b": 8_030_261_248,
    "llama-3.2-1b": 1_235_814_400,
    "llama-2-70b": 68_976_648_192,
    "llama-3-70b": 70_553_706_496,
    "mixtral-8x7b": 46_702_792_704,
}


def plan(model, gpu, tp):
    result = harness.pando("plan", "--model", model, "--gpu", gpu, "--tp", tp, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("tp", [1, 8])
@pytest.mark.parametrize(("preset", "parameters"), PRESETS.items())
def test_ranks_of_a_preset_hold_its_parameters(preset, parameters, tp):
    held = tp * plan(preset, "a100-80", tp)["weight_bytes_per_rank"]
    assert 2 * parameters <= held < 2 * parameters * 1.005


@pytest.mark.parametrize("kind", ["qwen2", "qwen3", "mistral", "mixtral", "gpt2"])
def test_a_config_alone_is_enough(kind, tmp_path):
    config = transformers.AutoConfig.for_model(kind)
    config.save_pretrained(tmp_path)
    with torch.device("meta"):
        parameters = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
    for model in (tmp_path, tmp_path / "config.json"):
        assert plan(model, "h100-80", 1)["weight_bytes_per_rank"] == pytest.approx(
            2 * parameters, rel=0.01
        )


@pytest.mark.parametrize(("tp", "kv_heads"), [(1, 8), (3, 3), (4, 2), (8, 1)])
def test_kv_is_counted_for_the_rank_with_most_heads(tp, kv_heads):
    layers, head_dim, keys_and_values, width = 80, 128, 2, 2
    assert plan("llama-3-70b", "a100-80", tp)["kv_bytes_per_token_per_rank"] == (
        layers * kv_heads * head_dim * keys_and_values * width
    )


@pytest.mark.parametrize(
    ("preset", "gpu", "tp", "fits"),
    [
        ("llama-3-8b", "a10g", 1, True),
        ("llama-3-70b", "a100-80", 1, False),
        ("llama-3-70b", "a100-80", 4, True),
        ("llama-3-70b", "a100-40", 2, False),
        ("llama-3-70b", "a100-40", 8, True),
        ("mixtral-8x7b", "a100-80", 1, False),
        ("mixtral-8x7b", "a100-80", 2, True),
    ],
)
def test_the_pool_takes_what_is_left(preset, gpu, tp, fits):
    p = plan(preset, gpu, tp)
    left = p["usable_bytes_per_rank"] - p["weight_bytes_per_rank"] - p["workspace_bytes_per_rank"]
    assert p["fits"] is fits
    assert p["kv_tokens"] == max(left, 0) // p["kv_bytes_per_token_per_rank"]


def test_a_misfit_names_the_smallest_tp_that_fits():
    said = harness.pando("plan", "--model", "llama-3-70b", "--gpu", "a100-40").stdout
    smallest = next(tp for tp in range(1, 9) if plan("llama-3-70b", "a100-40", tp)["fits"])
    assert f"the smallest --tp that fits is {smallest}" in said


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ([], "--model"),
        (["--model", "llama-3-8b", "--gpu", "voodoo"], "a100-80"),
        (["--model", "llama-3-8b", "--tp", 9], "--tp"),
    ],
)
def test_wrong_calls(flags, named):
    result = harness.pando("plan", *flags)
    assert result.returncode == 2
    assert named in result.stderr
