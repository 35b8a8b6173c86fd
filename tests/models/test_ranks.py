"""The processes of a tensor-parallel group."""

import signal

import harness
import psutil
import pytest

NO_WAIT = ["--failover-seconds", 0.1]


def ranks_of(worker):
    return psutil.Process(worker.process.pid).children()


def test_each_rank_holds_only_its_shard(tiny):
    flags = tiny(
        hidden_size=1024, intermediate_size=4096, num_hidden_layers=8, num_key_value_heads=4
    )
    weights = 8 * (4 * 1024 * 1024 + 3 * 1024 * 4096) * 4
    with harness.Server("worker", *flags, "--tp", 4) as worker:
        ranks = [psutil.Process(worker.process.pid), *ranks_of(worker)]
        assert len(ranks) == 4
        for rank in ranks:
            assert weights / 4 < rank.memory_info().rss < weights / 2


@pytest.mark.parametrize("busy", [False, True])
def test_dead_rank_fails_the_group(tiny, busy):
    with harness.cluster([*tiny(), "--tp", 3], router=NO_WAIT) as router:
        [worker] = router.workers
        ranks = ranks_of(worker)
        if busy:
            body = {"prompt": "a", "max_tokens": 4000, "ignore_eos": True, "stream": True}
            lines = router.post("/v1/completions", body, stream=True).iter_lines()
            next(lines)
        ranks[1].kill()
        assert worker.process.wait(30) == 1
        assert "has died" in worker.log()
        assert all(map(harness.has_ended, ranks))
        if busy:
            assert any(b'"error"' in line for line in lines)


def test_rank_that_keeps_another_waiting_fails_the_group(tiny):
    flags, env = [*tiny(), "--tp", 2, "--hang-seconds", 600], {"PANDO_TEST_RANK_DEADLINE": "1s"}
    with harness.cluster(flags, router=NO_WAIT, env=env) as router:
        [worker] = router.workers
        [rank] = ranks_of(worker)
        rank.send_signal(signal.SIGSTOP)
        assert router.post("/v1/completions", {"prompt": "a"}).status_code == 503
        assert worker.process.wait(30) == 1
        assert "rank 1 has not answered for 1s" in worker.log()
        assert harness.has_ended(rank)


def test_ranks_end_with_a_killed_worker(tiny):
    with harness.Server("worker", *tiny(), "--tp", 2) as worker:
        [rank] = ranks_of(worker)
        worker.kill()
        harness.wait_until(lambda: harness.has_ended(rank))
