"""A disk that is full, fails, hangs or holds a newer release's files costs only cache hits."""

import os
import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import harness
import pytest
from harness import Server, cluster, wait_until
from tier_support import DISK_ON, DISK_TOKENS, HITS, ask, flood, prompt, segments

QUICK = ["--hang-seconds", 1]


def fill(model, folder, length=600):
    with cluster([*model, "--disk-cache", folder]) as router:
        ask(router, prompt(1, length))


@pytest.mark.parametrize("fault", ["full", "gone", "a file"])
def test_a_failing_disk_is_off_until_it_works_again(model, cold, tmp_path, fault):
    folder = tmp_path / "cache"
    if fault == "a file":
        folder.write_text("")
    with cluster([*model, *QUICK, "--disk-cache", folder, "--kv-tokens", 1000]) as router:
        (worker,) = router.workers
        assert worker.metric(DISK_ON) == (fault != "a file")
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        if fault == "full":
            resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (50_000, usual[1]))
        elif fault == "gone":
            shutil.rmtree(folder)
            folder.write_text("")
        ask(router, prompt(1))
        wait_until(lambda: worker.metric(DISK_ON) == 0)
        assert ask(router, prompt(2)) == (cold(prompt(2)), 0)

        if fault == "full":
            resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, usual)
        else:
            folder.unlink()
        wait_until(lambda: worker.metric(DISK_ON) == 1)
        ask(router, prompt(3))
        flood(router)
        wait_until(lambda: worker.metric(DISK_TOKENS) >= 4 * 600)
        assert ask(router, prompt(3)) == (cold(prompt(3)), 599)
        assert worker.log().count("disk cache turned off") == 1
    assert not list(tmp_path.rglob("*.part"))


def test_a_disk_smaller_than_the_limit_keeps_the_newest(model, cold, tmp_path, monkeypatch):
    disk, script = tmp_path / "disk", tmp_path / "on-a-small-disk"
    disk.mkdir()
    mount = f"mount -t tmpfs -o size=1m none {disk}"
    script.write_text(f"""#!/bin/sh
exec unshare -Urm sh -c '{mount} && exec "$0" "$@"' {harness.BINARY} "$@"
""")
    script.chmod(0o700)
    if subprocess.run([script, "version"], capture_output=True).returncode != 0:
        pytest.skip("this system lets no user mount a small disk of its own")
    monkeypatch.setattr(harness, "BINARY", script)
    with cluster([*model, "--disk-cache", disk, "--kv-tokens", 700]) as router:
        (worker,) = router.workers

        def on_disk(tokens):
            holders = router.post("/v1/cache/explain", {"prompt": tokens}).json()["holders"]
            return sum(holder["disk_tokens"] for holder in holders)

        for seed in range(1, 9):
            ask(router, prompt(seed))
            wait_until(lambda seed=seed: on_disk(prompt(seed)) == 599)
        assert on_disk(prompt(1)) == 0
        assert ask(router, prompt(7)) == (cold(prompt(7)), 599)
        assert "turned off" not in worker.log()


@pytest.fixture
def stuck(tmp_path):
    """The disk of a worker with these variables hangs while this file exists."""
    built = harness.ROOT / "bazel-bin/tests/tiers/stuck_disk.so"
    if not built.exists():
        pytest.skip("//tests/tiers:stuck_disk.so is not built")
    switch = tmp_path / "stuck"
    return {"LD_PRELOAD": built, "STUCK_DISK_SWITCH": switch}, switch


def test_readers_of_a_disk_that_hangs_compute_instead(model, cold, tmp_path, stuck):
    env, switch = stuck
    fill(model, tmp_path, 1500)
    with cluster([*model, *QUICK, "--disk-cache", tmp_path], env=env) as router:
        (worker,) = router.workers
        switch.touch()
        with ThreadPoolExecutor() as pool:
            answers = pool.map(lambda _: ask(router, prompt(1))[0], range(4))
        assert list(answers) == [cold(prompt(1))] * 4
        assert (worker.metric(HITS, tier="disk"), worker.metric(DISK_ON)) == (0, 0)
        assert "the disk has not answered for 1s" in worker.log()

        switch.unlink()
        wait_until(lambda: worker.metric(DISK_ON) == 1)
        assert ask(router, prompt(1, 1500)) == (cold(prompt(1, 1500)), 1499)


def test_a_disk_that_hangs_holds_up_no_flush_or_shutdown(model, tmp_path, stuck):
    env, switch = stuck
    flags = [*model, *QUICK, "--disk-cache", tmp_path, "--drain-seconds", 1000]
    with cluster(flags, env=env) as router:
        (worker,) = router.workers
        ask(router, prompt(1))
        wait_until(lambda: worker.metric(DISK_TOKENS) >= 600)
        switch.touch()
        assert router.post("/flush_cache").ok
        switch.unlink()
        wait_until(lambda: worker.metric(DISK_ON) == 1 and not segments(tmp_path))

        switch.touch()
        ask(router, prompt(2))
        assert worker.stop() == 0
    with Server("worker", *flags, env=env) as worker:  # Nor a start.
        assert worker.metric(DISK_ON) == 0


def test_a_newer_releases_cache_is_left_alone(model, cold, tmp_path):
    fill(model, tmp_path)
    (ours,) = tmp_path.iterdir()
    newer = tmp_path / ours.name.replace("-v1-", "-v2-")
    for file in segments(ours):
        file.write_bytes(b"PANDOSEG\2\0\0\0" + file.read_bytes()[12:])
    shutil.copytree(ours, newer)
    os.utime(newer, (0, 0))
    before = {file: file.read_bytes() for file in segments(tmp_path)}

    with cluster([*model, "--disk-cache", tmp_path, "--disk-cache-size", "400kB"]) as router:
        (worker,) = router.workers
        assert ask(router, prompt(1)) == (cold(prompt(1)), 0)
        flood(router)
        wait_until(lambda: worker.metric(DISK_TOKENS) > 0)
        assert router.post("/flush_cache").ok
        assert worker.log().count("a newer release's disk cache is left alone") == 1
        assert worker.log().count("a newer release's files are left alone") == 1
    assert {file: file.read_bytes() for file in before} == before
