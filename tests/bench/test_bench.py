"""What the benchmarks count and report. Their times are not checked."""

import argparse
import json
import math
import sys

import harness
import pytest

# Of the model that the fixture `tiny` gives.
LAYERS = 2 * (128 * (128 + 64 + 64) + 128 * 128 + 3 * 128 * 256)
HEAD = 320 * 128
KV_BYTES = 2 * 2 * 64 * 2
PAIR_FLOPS = 2 * 4 * 128


@pytest.fixture(scope="module")
def llava(tmp_path_factory):
    from vision import checkpoints

    return checkpoints.write_checkpoint("llava", tmp_path_factory.mktemp("llava"))


def bench(name, *flags):
    result = harness.pando("bench", name, "--json", "--repeats", 1, *flags)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    for figure, value in report["figures"].items():
        assert math.isfinite(value)
        assert report["spread"][figure]["min"] <= value <= report["spread"][figure]["max"]
    return report


def test_limits_counts_the_models_bytes_and_arithmetic(tiny):
    report = bench("limits", *tiny())
    f = report["figures"]
    flops = f["prefill_of_peak"] * f["peak_gflop_per_s"] * 1e9 / f["prefill_tokens_per_s"]
    # The second of its two layers is skipped for all but the prompt's last token.
    assert flops == pytest.approx((2 * LAYERS + PAIR_FLOPS * (512 + 1) / 2) / 2)
    read = f["decode_of_bandwidth"] * f["bandwidth_gb_per_s"] * 1e9 / f["decode_tokens_per_s"]
    assert read == pytest.approx(4 * (LAYERS + HEAD) + (16 + 128 / 2) * KV_BYTES)
    assert report["settings"]["weights"] == "random"


def test_limits_counts_the_scales_of_int8_weights(tiny):
    f = bench("limits", *tiny(), "--weights", "int8")["figures"]
    read = f["decode_of_bandwidth"] * f["bandwidth_gb_per_s"] * 1e9 / f["decode_tokens_per_s"]
    assert read == pytest.approx((LAYERS + HEAD) * (1 + 4 / 192) + (16 + 128 / 2) * KV_BYTES)


def test_shared_prefix_counts_attention(tiny):
    f = bench("shared-prefix", *tiny(), "--concurrency", 4)["figures"]
    flops = f["decode_of_peak"] * f["peak_gflop_per_s"] * 1e9 / f["tokens_per_s"]
    assert flops == pytest.approx(2 * (LAYERS + HEAD) + PAIR_FLOPS * (4000 + 33 / 2))
    assert f["same_answers"] == 1


def test_speculation_gives_the_same_tokens(tiny):
    f = bench("speculation", *tiny(), "--requests", 1, "--concurrency", 2)["figures"]
    for task in ("copy", "open", "batched_copy", "batched_open"):
        assert f[f"{task}_same_answers"] == 1
        assert f[f"{task}_speedup"] > 0


def test_perplexity_is_that_of_the_prompts_log_probabilities(tiny, tmp_path):
    text = " ".join(str(number**2) for number in range(200))
    (path := tmp_path / "text.txt").write_text(text)
    f = bench("perplexity", *tiny(), "--text", path, "--requests", 1)["figures"]
    with harness.cluster(tiny()) as router:
        scored = router.complete(text[:511], max_tokens=0, echo=True, logprobs=0)
    logprobs = scored["choices"][0]["logprobs"]["token_logprobs"][1:]
    assert f["scored_tokens"] == len(logprobs)
    assert f["perplexity"] == pytest.approx(math.exp(-sum(logprobs) / len(logprobs)))
    assert 0 < abs(f["perplexity_change"]) < 0.01
    assert (
        "10,240 are needed" in harness.pando("bench", "perplexity", *tiny(), "--text", path).stderr
    )


def test_gap_reports_its_bound(tiny):
    f = bench("gap", *tiny(), "--concurrency", 2, "--token-gap-seconds", 0.05)["figures"]
    assert f["bound_s"] == 0.05
    assert f["prefill_slowdown"] == pytest.approx(f["prefill_s"] / f["unbounded_prefill_s"])


def test_scaling_says_what_attention_requires(tiny):
    f = bench("scaling", *tiny())["figures"]
    usual, large = (2 * LAYERS + PAIR_FLOPS * (n + 1) / 2 for n in (400, 4000))
    assert f["prefill_growth_of_arithmetic"] == pytest.approx(large / usual)
    usual, large = (4 * (LAYERS + HEAD) + KV_BYTES * (n + 16) for n in (400, 4000))
    assert f["decode_growth_of_bytes"] == pytest.approx(large / usual)
    assert min(f[f"{name}_growth"] for name in ("prefill", "decode", "queue", "tree")) > 0


def test_vision_computes_a_picture_once_with_the_cache_and_ten_times_without(llava):
    f = bench("vision", "--model", llava, "--threads", 1, "--pictures", 6)["figures"]
    assert f["same_answers"] == 1
    assert f["hit_rate"] * f["mean_prompt_tokens"] >= 0.9 * 36
    assert f["tower_of_peak"] > 0
    assert 0 < f["memory_last_mb"] <= f["memory_most_mb"]
    with harness.cluster(["--model", llava, "--threads", 1]) as router:
        bench("vision", "--server", router.address)
        warm_up = 1
        assert router.workers[0].metric("pando_worker_encoded_tiles_total") == warm_up + 1 + 10


def test_the_comparison_with_transformers_checks_its_answers(llava):
    import torch

    sys.path.append(str(harness.ROOT))
    from tools.comparisons import vision

    options = argparse.Namespace(model=str(llava), repeats=1, threads=1)
    report = vision.run(options)
    assert not report.failures
    assert report.samples["throughput_over_transformers"][0] > 0
    reference = torch.tensor([[-0.1, -3.0], [-2.0, -0.5]])
    assert vision.departure([(0, -0.1), (1, -0.75)], reference) == (True, 0.25)
    assert vision.departure([(0, -0.1), (0, -2.0)], reference) == (False, 1.5)


def test_few_shot_reaches_the_optimal_hit_rate(tiny):
    report = bench("few-shot", *tiny(max_position_embeddings=8192), "--requests", 4)
    assert "generated" in report["settings"]["prompts"]
    assert 0.6 < report["figures"]["hit_rate"] < 0.75
    assert 0.97 <= report["figures"]["hit_rate_of_optimal"] <= 1
    assert report["figures"]["same_answers"] == 1


def test_chat_replays_mt_bench_on_a_running_server(tiny, data):
    with harness.cluster(tiny()) as router:
        report = bench("chat", "--server", router.address, "--data", data, "--requests", 3)
        assert router.metric("pando_router_requests_total") >= 2 * 3 * 2
    assert "MT-Bench" in report["settings"]["prompts"]
    assert report["figures"]["hit_rate"] > 0
    assert report["figures"]["same_answers"] == 1


def test_throughput_sends_what_it_says(tiny):
    with harness.cluster(tiny()) as router:
        bench("throughput", "--server", router.address, "--requests", 3)
        warm_up = 4
        assert router.workers[0].metric("pando_worker_generated_tokens_total") == 3 * 128 + warm_up


@pytest.mark.parametrize(
    ("arguments", "status", "named"),
    [
        ([], 2, "name a benchmark"),
        (["fastest"], 2, "few-shot"),
        (["chat", "--server", "nonsense"], 2, "nonsense"),
        (["gap", "--server", "127.0.0.1:1"], 1, "cannot take --server"),
        (["perplexity", "--random-weights"], 1, "--text FILE"),
        (["limits", "--server", "127.0.0.1:1"], 2, "--model"),
        (["chat", "--server", "127.0.0.1:1", "--data", "/no/such"], 1, "/no/such/mt-bench"),
    ],
)
def test_wrong_calls(arguments, status, named):
    result = harness.pando("bench", *arguments)
    assert result.returncode == status
    assert named in result.stderr
