"""Files as a release wrote or read them. docs/compatibility.md says where the other samples are."""

import json
import os
import shutil
from pathlib import Path

import harness
import pytest

SAMPLES = Path(__file__).with_name("samples")
MODEL = ["--model", SAMPLES / "config.json", "--random-weights", "--threads", 1]
PROMPT = list(range(1, 61))


def ask(router):
    body = router.complete(PROMPT, max_tokens=4, logprobs=5, ignore_eos=True)
    return body["choices"][0]["logprobs"], body["usage"]["prompt_tokens_details"]["cached_tokens"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("tp", [1, 2])
def test_a_released_disk_tier_gives_hits_with_the_bits_of_a_cold_answer(tmp_path, tp):
    instructions = json.loads(harness.pando("version", "--json").stdout)["vector_instructions"]
    if instructions not in ("AVX2", "AVX3"):
        pytest.skip(f"the sample was computed with AVX2, and is of no use with {instructions}")
    disk = shutil.copytree(SAMPLES / "disk-v1", tmp_path / "disk")
    flags = ["--device", "cpu", "--no-avx512", "--tp", tp, "--disk-cache", disk]
    with harness.cluster([*MODEL, *flags]) as router:
        answer, cached = ask(router)
        assert cached == len(PROMPT) - 1
        assert router.workers[0].metric("pando_worker_cached_prompt_tokens_total", tier="disk")
        assert router.post("/flush_cache").ok
        assert ask(router) == (answer, 0)


def test_a_newer_disk_tier_is_left_alone_however_old(tmp_path):
    (sample,) = (SAMPLES / "disk-v1").iterdir()
    newer = shutil.copytree(sample, tmp_path / sample.name.replace("-v1-", "-v1000-"))
    (newer / "lock").touch()
    before = contents(newer)
    for path in (*before, newer):
        os.utime(path, (0, 0))
    with harness.cluster([*MODEL, "--disk-cache", tmp_path]) as router:
        assert ask(router)[1] == 0
        assert router.post("/flush_cache").ok
    assert contents(newer) == before


def test_each_line_of_a_released_key_file_holds():
    admins = {"sk-plain": False, "sk-second#key": False, "sk-!~/+=": False, "sk-root": True}
    with harness.cluster(MODEL, router=["--api-keys", SAMPLES / "keys.txt"]) as router:
        for key, admin in admins.items():
            headers = {"authorization": f"Bearer {key}"}
            body = {"prompt": PROMPT, "max_tokens": 1}
            assert router.post("/v1/completions", body, headers=headers).ok
            assert router.post("/flush_cache", headers=headers).status_code == (403, 200)[admin]
        assert router.post("/tokenize", {}, headers={"x-api-key": "sk-old"}).status_code == 401

        def requests_of(tenant):
            tokens = router.metric("pando_router_tenant_tokens_total", tenant=tenant, kind="prompt")
            return tokens / len(PROMPT)

        harness.wait_until(lambda: [*map(requests_of, ["acme", "Team-2.eu_1", "ops"])] == [2, 1, 1])


def test_a_key_file_with_a_word_that_this_version_lacks_is_refused_by_its_line(tmp_path):
    (keys := tmp_path / "keys").write_text("sk-plain acme\nsk-secret acme auditor\n")
    worker = f"127.0.0.1:{harness.free_port()}"
    ports = ["--http-port", 0, "--grpc-port", 0]
    result = harness.pando("router", *ports, "--worker", worker, "--api-keys", keys)
    assert result.returncode != 0
    assert "line 2" in result.stderr
    assert "sk-secret" not in result.stderr
