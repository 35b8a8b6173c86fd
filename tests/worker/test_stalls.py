"""Ranks, steps and routers that freeze."""

import contextlib
import ctypes
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from grpc import StatusCode
from harness import Server, cluster, has_ended, wait_until
from worker_client import WorkerClient, failure, tokens

pytestmark = pytest.mark.usefixtures("stubs")

QUICK = ["--hang-seconds", 1]
ENDLESS = {"max_tokens": 4000, "n": 128}


def ranks_of(worker):
    first = psutil.Process(worker.process.pid)
    return [first, *sorted(first.children(), key=lambda rank: rank.pid)]


@contextlib.contextmanager
def stopped_steps(worker):
    """Stops only the thread that runs the steps, wherever it is. Yields a wait for its end."""
    seize, interrupt, any_thread = 0x4206, 0x4207, 0x40000000
    names = Path(f"/proc/{worker.process.pid}/task").glob("*/comm")
    [thread] = [int(name.parent.name) for name in names if name.read_text() == "pando-steps\n"]
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(seize, thread, None, None) != 0:
        pytest.skip("this system lets no process trace its child")
    ptrace(interrupt, thread, None, None)
    os.waitpid(thread, any_thread)
    try:
        yield lambda: wait_until(lambda: os.waitpid(thread, any_thread | os.WNOHANG)[0])
    except BaseException:
        worker.process.kill()
        with contextlib.suppress(ChildProcessError):
            os.waitpid(thread, any_thread)
        raise


@pytest.mark.parametrize("busy", [False, True])
@pytest.mark.parametrize("frozen", [0, 2])
def test_frozen_rank_ends_the_group(tiny, frozen, busy):
    with Server("worker", *tiny(), *QUICK, "--tp", 3) as worker:
        client, ranks = WorkerClient(worker), ranks_of(worker)
        stream = client.run(**ENDLESS) if busy else client.watch()
        next(stream)
        ranks[frozen].suspend()
        assert failure(stream)[0] == StatusCode.UNAVAILABLE
        assert worker.process.wait(30) == (1 if frozen else -signal.SIGKILL)
        assert ("was frozen for 1s" if frozen else "rank 0 is frozen") in worker.log()
        wait_until(lambda: all(map(has_ended, ranks)))


def test_group_that_was_frozen_whole_goes_on(tiny):
    flags = [*tiny(), "--tp", 2, "--hang-seconds", 1.5, "--stall-seconds", 1.5]
    with Server("worker", *flags, env={"PANDO_TEST_RANK_DEADLINE": "1.5s"}) as worker:
        client, ranks = WorkerClient(worker), ranks_of(worker)
        expected = tokens(client.run(max_tokens=20))
        stream = client.run(**ENDLESS)
        next(stream)
        for rank in reversed(ranks):  # Rank 0 stops while it waits for the other.
            rank.suspend()
            time.sleep(0.1)
        time.sleep(3.5)
        for rank in ranks:
            rank.resume()
            assert worker.get("/readyz").ok
        stream.cancel()
        assert tokens(WorkerClient(worker).run(max_tokens=20)) == expected
        assert " error " not in worker.log()


def test_ctrl_z_pauses_all_ranks_and_ctrl_c_still_drains(tiny):
    with Server("worker", *tiny(), *QUICK, "--tp", 2, process_group=0) as worker:
        expected = tokens(WorkerClient(worker).run(max_tokens=20))
        os.killpg(worker.process.pid, signal.SIGTSTP)
        time.sleep(2.5)
        assert {rank.status() for rank in ranks_of(worker)} == {psutil.STATUS_STOPPED}
        os.killpg(worker.process.pid, signal.SIGCONT)
        assert tokens(WorkerClient(worker).run(max_tokens=20)) == expected
        os.killpg(worker.process.pid, signal.SIGINT)
        assert worker.process.wait(30) == 0


@pytest.mark.parametrize("event", ["SIGTERM", "a rank dies"])
def test_log_that_nobody_reads_holds_up_no_shutdown(tiny, event):
    reader, writer = os.pipe()
    flags = [*tiny(), "--tp", 2, "--drain-seconds", 0, *QUICK]
    with open(reader), open(writer), Server("worker", *flags, stderr=writer) as worker:
        # Opened anew, so that the worker's end still blocks.
        filler = os.open(f"/proc/self/fd/{writer}", os.O_WRONLY | os.O_NONBLOCK)
        with open(filler, "wb", buffering=0) as pipe:
            while pipe.write(b"x"):
                pass
        if event == "SIGTERM":
            worker.process.terminate()
        else:
            ranks_of(worker)[1].kill()
        assert worker.process.wait(30) == 1


def test_stuck_step_turns_it_unhealthy_and_then_ends_it(tiny):
    with Server("worker", *tiny(), *QUICK, "--stall-seconds", 1) as worker:
        stream = WorkerClient(worker).run(**ENDLESS)
        next(stream)
        with stopped_steps(worker) as await_end:
            wait_until(lambda: "worker unhealthy" in worker.log())
            await_end()
        assert failure(stream)[0] == StatusCode.UNAVAILABLE
        assert worker.process.wait(30) == 1
        assert "a step has stalled" in worker.log()


def test_health_answers_under_full_load(tiny):
    with Server("worker", *tiny(), "--max-queue", 8, "--kv-tokens", 4096) as worker:
        client = WorkerClient(worker)
        streams = [client.run([seed] * 3000, max_tokens=1000, n=64) for seed in range(40)]
        wait_until(lambda: "RESOURCE_EXHAUSTED" in worker.log())
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(worker.get, ["/metrics", "/healthz", "/readyz"] * 20))
        assert all(answer.ok for answer in answers)
        for stream in streams:
            stream.cancel()
        wait_until(lambda: client.requests() == (0, 0))
        wait_until(lambda: worker.metric("pando_worker_kv_tokens", state="locked") == 0)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_requests_of_a_lost_router_are_freed(tiny, number):
    with cluster([*tiny(), *QUICK]) as router:
        [worker] = router.workers
        body = {"prompt": "a", "ignore_eos": True, "stream": True, **ENDLESS}
        lines = router.post("/v1/completions", body, stream=True).iter_lines()
        next(lines)
        router.process.send_signal(number)
        wait_until(lambda: "code=CANCELLED" in worker.log())
        wait_until(lambda: worker.metric("pando_worker_kv_tokens", state="locked") == 0)
        assert worker.metric("pando_worker_requests") == 0
        router.kill()
