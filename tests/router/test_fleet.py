"""What a router keeps of many groups, and what it has them copy from each other."""

import random

import harness
import psutil
import pytest
from harness import wait_until

WARM = {"evictable_kv_tokens": 1000, "prompt_tokens": 1000}


def blocks(router):
    return router.metric("pando_router_index_blocks")


def event(kind, tier, hashes):
    return {"kind": f"KIND_{kind}", "tier": f"TIER_{tier}", "block_hashes": hashes}


def flags_for(groups):
    return [flag for group in groups for flag in ("--worker", group.address)]


def wait_for(router, state, count):
    wait_until(lambda: router.metric("pando_router_workers", state=state) == count)


def test_index_follows_every_tier_and_resyncs_after_a_missed_event(scripted, group):
    with scripted.routed(group) as router:
        stored = [event("STORED", tier, [11, 12, 13]) for tier in ("DEVICE", "HOST", "DISK")]
        group.reports.put({"events": stored})
        wait_until(lambda: blocks(router) == 9)
        group.reports.put({"events": [event("REMOVED", "DEVICE", [12, 13])]})
        wait_until(lambda: blocks(router) == 7)
        group.state["events"] = [event("STORED", "DEVICE", [21, 22])]
        group.reports.put({"sequence": 10**6})
        wait_until(lambda: group.watches == 2 and blocks(router) == 2)


def test_index_stays_within_what_a_real_group_holds(tiny):
    draw = random.Random(1)
    with harness.cluster([*tiny(), "--kv-tokens", 800]) as router:
        prompts = [[draw.randrange(256) for _ in range(64)] for _ in range(200)]
        router.complete(prompts, max_tokens=1)
        wait_until(lambda: 0 < blocks(router) <= 800 / 16)
        assert router.post("/flush_cache").ok
        wait_until(lambda: blocks(router) == 0)


def test_groups_cost_the_router_no_threads(scripted):
    groups = [scripted.ScriptedGroup() for _ in range(100)]
    with scripted.routed(*groups) as router:
        assert psutil.Process(router.process.pid).num_threads() < len(groups)
        assert router.metric("process_resident_memory_bytes") < 100e6
        assert router.post("/v1/cache/explain", {"prompt": "x" * 99}).ok
        assert 0 < sum(len(group.questions) for group in groups) <= 4


def test_routers_agree_on_the_one_peer_that_a_draining_group_hands_over_to(scripted):
    leaving, *peers = (scripted.ScriptedGroup(arithmetic="a", load=WARM) for _ in range(5))
    strangers = [scripted.ScriptedGroup(arithmetic="b"), scripted.ScriptedGroup(2, arithmetic="a")]
    groups = [leaving, *peers, *strangers]
    with (
        scripted.routed(*groups) as first,
        harness.Server("router", *flags_for(groups[::-1])) as second,
    ):
        wait_for(second, "ready", len(groups))
        leaving.state["draining"] = True
        for router in (first, second):
            name = "pando_router_copied_tokens_total"
            wait_until(lambda router=router, name=name: router.metric(name, kind="handover") == 100)
    assert [group.warms for group in groups if group.warms] == [[(leaving.address, True)] * 2]
    assert any(peer.warms for peer in peers)


@pytest.mark.parametrize("flags", [[], ["--no-transfers"]])
def test_group_that_starts_empty_warms_from_a_peer(scripted, flags):
    warm = scripted.ScriptedGroup(arithmetic="a", load=WARM)
    new = scripted.ScriptedGroup(arithmetic="a")
    with scripted.routed(warm, new, flags=flags) as router:
        new.restart()
        wait_until(lambda: new.watches == 2)
        wait_for(router, "ready", 2)
        expected = [] if flags else [(warm.address, False)]
        name = "pando_router_prefix_copies_total"
        wait_until(lambda: router.metric(name, kind="warm_up", result="ok") == len(expected))
        router.complete("x")
    assert (new.warms, warm.warms) == (expected, [])
