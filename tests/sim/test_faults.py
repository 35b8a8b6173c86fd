"""`pando simulate --faults`, which fails by itself if one of its checks does."""

import pytest
from simulation import simulate

FLEET = ("--workers", 4, "--routers", 2, "--kv-tokens", 1000, "--host-cache-tokens", 1000)
LOAD = ("--workload", "bursts", "--pull-gbps", 200, "--faults", 200)
ENDS = ("answered", "refused", "cancelled", "router_died", "no_group", "two_deaths", "two_losses")


def test_no_request_comes_to_harm_over_dozens_of_seeds():
    run = simulate(*FLEET, *LOAD, "--seeds", 24)
    assert (run["faults"], run["requests"]) == (24 * 200, 24 * 10_000)
    assert sum(run[end] for end in ENDS) == run["requests"]
    assert run["locked_slots"] == run["misindexed_blocks"] == run["broken_invariants"] == 0
    assert run["answered"] > 0.9 * run["requests"]
    # The faults have reached what they are meant to try.
    for figure in ("resumed", "resyncs", "preemptions", "pulled_tokens", "cancelled", "two_deaths"):
        assert run[figure] > 0, figure


@pytest.mark.parametrize(
    "flags",
    [
        ("--workers", 1, "--kv-tokens", 500),
        (*FLEET, "--concurrency", 50),
        (*FLEET, "--speed", 100, "--max-waiting", 20),
        (*FLEET, "--policy", "round-robin", "--eviction", "lru", "--deaths", 20),
    ],
)
def test_other_fleets_hold_too(flags):
    run = simulate(*flags, *LOAD, "--requests", 2000, "--seeds", 3)
    assert sum(run[end] for end in ENDS) == 6000


def test_a_seed_runs_alone_as_it_does_among_others():
    flags = (*FLEET, *LOAD, "--requests", 2000)
    both = simulate(*flags, "--seed", 7, "--seeds", 2)
    first, second = (simulate(*flags, "--seed", seed) for seed in (7, 8))
    assert first["answered"] != second["answered"]
    for figure in (*ENDS, "resumed", "pulled_tokens"):
        assert both[figure] == first[figure] + second[figure]
