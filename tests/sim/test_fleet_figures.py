"""What routing achieves, on simulated fleets. The times here are simulated, so they never vary."""

import functools

import pytest
from simulation import line, simulate, write_trace

TENANTS = ("--workload", "tenants", "--kv-tokens", 154_000, "--concurrency", 64, "--requests", 4000)
CHAT = ("--workload", "chat", "--requests", 1500, "--workers", 4, "--speed", 0.5)


@pytest.fixture(scope="module")
def replay(data):
    trace = data / "traces/conversation_trace.jsonl"
    return functools.cache(functools.partial(simulate, "--trace", trace, "--eviction", "lru"))


# The pooled figures come from an independent model of one LRU cache.
@pytest.mark.parametrize(("workers", "pooled"), [(8, 0.178), (16, 0.266)])
def test_fleet_nearly_matches_one_pooled_cache_on_the_public_trace(replay, workers, pooled):
    light = replay("--workers", workers, "--speed", 0.25)
    assert light["pooled_hit_rate"] == pytest.approx(pooled, abs=0.005)
    assert light["hit_rate"] >= 0.93 * pooled

    full = replay("--workers", workers)
    in_turn = replay("--workers", workers, "--policy", "round-robin")
    assert full["answered"] == 12_031
    assert full["hit_rate"] >= 0.85 * pooled
    assert in_turn["hit_rate"] == pytest.approx(0.062, abs=0.005)
    assert full["ttft_p50_s"] < in_turn["ttft_p50_s"]
    assert full["ttft_p99_s"] < in_turn["ttft_p99_s"]


def test_reuse_gains_a_tenth_on_the_half_of_the_trace_that_it_was_not_tuned_on(replay):
    flags = ("--warm-up", 1768, "--speed", 0.25)
    assert replay(*flags, "--eviction", "reuse")["hit_rate"] >= 1.1 * replay(*flags)["hit_rate"]


@pytest.mark.parametrize("workload", ["chat", "documents", "tenants"])
def test_reuse_is_no_worse_than_lru_on_other_loads(workload):
    flags = ("--workload", workload, "--requests", 2000, "--workers", 4, "--speed", 0.4)
    lru, reuse = (
        simulate(*flags, "--kv-tokens", 120_000, "--eviction", e) for e in ("lru", "reuse")
    )
    assert reuse["hit_rate"] >= 0.98 * lru["hit_rate"]


def test_three_routers_keep_the_hit_rate_of_one(replay):
    assert replay("--routers", 3)["hit_rate"] >= 0.95 * replay("--workers", 8)["hit_rate"]


@pytest.mark.parametrize(("workers", "routers", "speed"), [(8, 1, 1), (8, 3, 0.05), (32, 3, 4)])
def test_one_system_prompt_overloads_no_group(workers, routers, speed):
    fleet = ("--workers", workers, "--routers", routers, "--speed", speed)
    result = simulate("--workload", "system-prompt", "--requests", 250 * workers, *fleet)
    assert result["load_max_over_mean"] <= 1.25
    assert result["hit_rate"] >= 0.97 * result["pooled_hit_rate"]


def test_tenants_that_fill_most_of_the_cache_get_twice_the_throughput():
    aware, in_turn = simulate(*TENANTS), simulate(*TENANTS, "--policy", "round-robin")
    assert aware["output_tokens_per_s"] >= 2 * in_turn["output_tokens_per_s"]


def test_conversations_that_differ_only_after_the_first_message_find_their_groups(tmp_path):
    lines = [
        line(60_000 * turn + 300 * chat, [0, 1, 2, 3, *range(100 * chat, 100 * chat + turn)])
        for turn in range(1, 5)
        for chat in range(1, 201)
    ]
    result = simulate("--trace", write_trace(tmp_path, lines), "--pull-gbps", 0, "--warm-up", 60)
    assert result["hit_rate"] == pytest.approx((5 + 6 + 7) / (6 + 7 + 8), abs=0.005)
    assert result["load_max_over_mean"] <= 1.25


def test_routers_recover_from_late_and_lost_reports():
    calm = simulate(*CHAT)
    rough = simulate(*CHAT, "--event-delay", 0.5, "--event-loss", 0.001)
    assert calm["resyncs"] == 0 < rough["resyncs"]
    assert rough["hit_rate"] >= 0.9 * calm["hit_rate"]
    assert rough["indexed_blocks"] <= 4 * 500_000 / 16


def test_routers_forget_a_restarted_groups_tree():
    calm = simulate(*CHAT)
    rough = simulate(*CHAT, "--deaths", 6, "--restart-seconds", 1)
    assert rough["answered"] + rough["failed"] == 1500
    assert rough["failed"] < 10  # Only those under which two groups died.
    assert rough["hit_rate"] < 0.95 * calm["hit_rate"]
    assert rough["predicted_hit_rate"] == pytest.approx(rough["hit_rate"], rel=0.02)


def test_a_host_tier_adds_its_size_to_the_cache():
    small = (*CHAT, "--kv-tokens", 60_000)
    tiered = simulate(*small, "--host-cache-tokens", 440_000)
    assert simulate(*small)["hit_rate"] < 0.7 * tiered["hit_rate"]
    assert tiered["hit_rate"] == pytest.approx(simulate(*CHAT)["hit_rate"], abs=0.03)


def test_a_popular_prefix_is_computed_once_in_the_fleet(tmp_path):
    lines = [line(2000 * i, [*range(16), 100 + i]) for i in range(32)]
    flags = ("--trace", write_trace(tmp_path, lines))
    assert simulate(*flags)["hit_rate"] == pytest.approx(31 * 16 / (32 * 17))
    assert simulate(*flags, "--pull-gbps", 0)["hit_rate"] == pytest.approx(24 * 16 / (32 * 17))


def test_overload_waits_at_the_router_up_to_its_bound():
    flood = ("--workload", "tenants", "--requests", 600, "--workers", 2, "--speed", 1000)
    assert simulate(*flood)["refused"] == 0
    assert 300 < simulate(*flood, "--max-waiting", 100)["refused"] < 500


def test_the_seed_alone_decides_a_run_with_every_fault():
    faults = ("--routers", 3, "--deaths", 20, "--restart-seconds", 5, "--event-loss", 0.01)
    flags = (*TENANTS, "--requests", 1000, "--host-cache-tokens", 50_000, *faults)
    first = simulate(*flags)
    assert first == simulate(*flags)
    assert first["hit_rate"] != simulate(*flags, "--seed", 2)["hit_rate"]
