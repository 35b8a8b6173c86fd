import json
from concurrent.futures import ThreadPoolExecutor

import harness
import pytest
from harness import cluster, wait_until
from tier_support import DISK_TOKENS, HITS, TOKEN_BYTES, ask, flood, prompt, segments


@pytest.mark.parametrize("tp", [1, 2, 3])  # With 3, two ranks hold the same KV head.
@pytest.mark.parametrize("tier", ["host", "disk"])
def test_an_evicted_prefix_comes_back_with_the_same_bits(model, cold, tmp_path, tier, tp):
    flags = ["--host-cache", "4MB"] if tier == "host" else ["--disk-cache", tmp_path]
    with cluster([*model, *flags, "--kv-tokens", 1000, "--tp", tp]) as router:
        (worker,) = router.workers
        ask(router, prompt(1))
        flood(router)
        if tier == "disk":
            wait_until(lambda: worker.metric(DISK_TOKENS) >= 4 * 600)
        branch = prompt(1)[:333] + prompt(2, 50)
        assert ask(router, branch) == (cold(branch), 333)
        assert ask(router, prompt(1)) == (cold(prompt(1)), 599)
        assert worker.metric(HITS, tier=tier) == 599


def test_the_disk_outlasts_a_kill_and_a_change_of_tp(model, cold, tmp_path):
    with cluster([*model, "--disk-cache", tmp_path, "--tp", 2]) as router:
        ask(router, prompt(1, 3000), cache_salt="ours")
        wait_until(lambda: router.workers[0].metric(DISK_TOKENS) >= 3000)
        router.workers[0].kill()

    with cluster([*model, "--disk-cache", tmp_path]) as router:
        question = {"prompt": prompt(1, 3000), "cache_salt": "ours"}
        holders = router.post("/v1/cache/explain", question).json()["holders"]
        assert (holders[0]["device_tokens"], holders[0]["disk_tokens"] >= 2999) == (0, True)
        assert ask(router, prompt(1, 3000), cache_salt="theirs")[1] == 0
        with ThreadPoolExecutor() as pool:
            answers = pool.map(lambda _: ask(router, prompt(1, 3000), cache_salt="ours"), range(6))
        assert list(answers) == [(cold(prompt(1, 3000)), 2999)] * 6
        assert router.workers[0].metric(HITS, tier="disk") == 2999  # It was read once.
        assert router.metric("pando_router_predicted_cached_tokens_total") >= 6 * 2992


def test_a_stop_finishes_the_writes_and_a_flush_drops_them(model, tmp_path):
    with cluster([*model, "--disk-cache", tmp_path]) as router:
        ask(router, prompt(1))
    with cluster([*model, "--disk-cache", tmp_path]) as router:
        assert router.workers[0].metric(DISK_TOKENS) >= 600
        assert router.post("/flush_cache").ok
        assert segments(tmp_path) == []
        assert ask(router, prompt(1))[1] == 0


def test_a_flush_also_drops_what_is_on_its_way_to_the_disk(model, tmp_path):
    with cluster([*model, "--disk-cache", tmp_path, "--step-tokens", 16]) as router:
        for _ in range(3):
            assert ask(router, prompt(1, 2000))[1] == 0
            assert router.post("/flush_cache").ok


def test_a_miss_is_explained_where_the_disks_match_ends(model, tmp_path):
    with cluster([*model, "--disk-cache", tmp_path]) as router:
        ask(router, prompt(1))
    with cluster([*model, "--disk-cache", tmp_path]) as router:
        found = router.post("/v1/cache/explain", {"prompt": prompt(1)[:333] + [300] * 50}).json()
        assert (found["reason"], found["cached_tokens"]) == ("diverged", 333)


def test_groups_and_models_share_a_folder_within_their_limits(model, tiny, cold, tmp_path):
    limit = 1000 * TOKEN_BYTES
    flags = ["--disk-cache", tmp_path, "--disk-cache-size", limit]
    with harness.Server("serve", *model, *flags, "--workers", 2, "--policy", "round-robin") as both:
        wait_until(lambda: both.metric("pando_router_workers", state="ready") == 2)
        flood(both, 8)
    sizes = [sum(f.stat().st_size for f in segments(folder)) for folder in tmp_path.iterdir()]
    assert len(sizes) == 2
    assert all(limit / 2 < size <= limit for size in sizes)

    ours = segments(tmp_path)
    with cluster([*tiny(rope_theta=500), *flags]) as other:
        assert ask(other, prompt(207))[1] == 0
    assert all(file.exists() for file in ours)
    with cluster([*model, *flags], [*model, *flags]) as router:
        for seed in (206, 207):
            assert ask(router, prompt(seed)) == (cold(prompt(seed)), 599)


def test_altered_files_are_computed_again(model, cold, tmp_path):
    with cluster([*model, "--disk-cache", tmp_path]) as router:
        ask(router, prompt(1))
    for file in segments(tmp_path):
        data = bytearray(file.read_bytes())
        data[-100] ^= 0x40
        file.write_bytes(data)
    with cluster([*model, "--disk-cache", tmp_path]) as router:
        assert ask(router, prompt(1)) == (cold(prompt(1)), 0)
        assert "damaged file dropped" in router.workers[0].log()
        wait_until(lambda: router.workers[0].metric(DISK_TOKENS) >= 600)


@pytest.mark.parametrize(
    ("flag", "size", "status", "message"),
    [
        ("--host-cache", "lots", 2, "--host-cache must be a size such as 4GB"),
        ("--host-cache", "nan", 2, "must be a size"),
        ("--disk-cache-size", "-1GB", 2, "--disk-cache-size must be a size"),
        ("--host-cache", "4", 1, "give it a unit"),
        ("--host-cache", "1.5 tib", 1, "is 1.6 TB, but this machine"),
    ],
)
def test_a_bad_size_is_named(model, flag, size, status, message):
    ports = ["--http-port", harness.free_port(), "--grpc-port", harness.free_port()]
    result = harness.pando("worker", *model, *ports, f"{flag}={size}")
    assert result.returncode == status
    assert message in result.stderr


def test_bench_tiers_hits_each_tier(model):
    result = harness.pando("bench", "tiers", "--json", "--repeats", 1, *model)
    assert result.returncode == 0, result.stderr
    figures = json.loads(result.stdout)["figures"]
    assert 3990 <= figures["prompt_tokens"] <= 4000
    for tier in ("host", "disk"):
        assert figures[f"{tier}_cached_tokens"] == figures["prompt_tokens"] - 1
        assert figures[f"{tier}_same_answer"] == 1
    assert figures["modules_cached_tokens"] > 3900
    for tier in ("host", "disk", "modules"):
        ratio = figures["computed_ttft_s"] / figures[f"{tier}_ttft_s"]
        assert figures[f"{tier}_ttft_speedup"] == pytest.approx(ratio, rel=1e-3)
