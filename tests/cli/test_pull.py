"""Downloads, against a hub on loopback and against huggingface_hub itself."""

import json
import os
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import huggingface_hub
import pytest
from mock_hub import MockHub, etag

MODEL = "acme/small"
COMMIT = "a" * 40
DEFAULT = "HuggingFaceTB/SmolLM2-135M-Instruct"
WEIGHTS = random.Random(0).randbytes(300_000)
FILES = {
    "config.json": b'{"model_type": "llama"}',
    "generation_config.json": b"{}",
    "tokenizer_config.json": b'{"a": 1}',
    "chat_template.jinja": b"",
    "tokenizer.json": b'{"b": 2}',
    "model.safetensors": WEIGHTS,
}
UNWANTED = dict.fromkeys(
    ["README.md", "consolidated.safetensors", "onnx/model.onnx", "pytorch_model.bin"], b"no"
)


def without(*names):
    return {name: body for name, body in FILES.items() if name not in names}


def index(*shards):
    weight_map = {f"tensor{i}": name for i, name in enumerate(shards)}
    return {"model.safetensors.index.json": json.dumps({"weight_map": weight_map}).encode()}


def contents(result):
    assert result.returncode == 0, result.stderr
    folder = Path(result.stdout.removesuffix("\n"))
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def failure(result):
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr.splitlines()[-1]


@pytest.fixture
def hub():
    with MockHub() as hub:
        hub.add(MODEL, FILES | UNWANTED)
        yield hub


@pytest.fixture
def cache(tmp_path):
    return tmp_path / ".cache/huggingface/hub"


@pytest.fixture
def pull(hub, tmp_path):
    def run(*args, model=MODEL, **env):
        marks = ("HF_", "HUGGING", "TRANSFORMERS_", "XDG_", "_PROXY", "SSL_CERT", "CA_BUNDLE")
        cleared = {name: None for name in os.environ if any(m in name.upper() for m in marks)}
        env = cleared | {"HOME": tmp_path, "HF_ENDPOINT": hub.url} | env
        return harness.pando("pull", "--model", model, *args, env=env, cwd=tmp_path)

    return run


def test_fetches_only_what_is_needed_with_weights_last(hub, pull):
    result = pull()
    assert contents(result) == FILES
    assert hub.downloads()[-1] == "model.safetensors"
    assert set(hub.downloads()) <= set(FILES)
    assert "100%" in result.stderr
    assert "\r" not in result.stderr


def test_json_report(pull, cache):
    folder = str(cache / "models--acme--small/snapshots" / COMMIT)
    assert json.loads(pull("--json").stdout) == {"model": MODEL, "commit": COMMIT, "folder": folder}


def test_fetches_the_shards_that_the_index_names(hub, pull):
    shards = {"model-1.safetensors": b"one", "sub dir/model-2.safetensors": b"two"}
    files = without("model.safetensors") | index(*shards, *shards) | shards
    hub.add(MODEL, files | UNWANTED)
    assert contents(pull()) == files


def test_a_single_file_wins_over_a_stale_index(hub, pull):
    hub.add(MODEL, FILES | index("gone.safetensors"))
    assert contents(pull()) == FILES


@pytest.mark.parametrize("name", ["../../../escaped", "a/../../b", "{tmp}/escaped", "", "a\0b", 7])
def test_shard_names_stay_inside_the_cache(hub, pull, tmp_path, name):
    name = name.format(tmp=tmp_path) if isinstance(name, str) else name
    hub.add(MODEL, without("model.safetensors") | index(name) | {str(name): b"x"})
    assert "not a file of the model" in failure(pull())
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("header", ["X-Linked-Etag", "X-Repo-Commit"])
def test_hashes_and_commits_stay_inside_the_cache(hub, pull, header):
    hub.tamper = lambda seen, reply: reply["headers"].update({header: "../../escaped"})
    assert "no valid commit, hash and size" in failure(pull())


def test_huggingface_hub_reads_what_pando_wrote(pull, cache):
    folder = Path(pull().stdout.strip())
    for name in FILES:
        path = huggingface_hub.hf_hub_download(MODEL, name, cache_dir=cache, local_files_only=True)
        assert Path(path) == folder / name
    absent = huggingface_hub.try_to_load_from_cache(MODEL, "chat_template.json", cache_dir=cache)
    assert absent is huggingface_hub._CACHED_NO_EXIST
    scan = huggingface_hub.scan_cache_dir(cache)
    assert not scan.warnings
    assert [set(repo.refs) for repo in scan.repos] == [{"main"}]


def test_pando_reads_what_huggingface_hub_wrote(hub, pull, cache):
    for name in FILES:
        huggingface_hub.hf_hub_download(MODEL, name, cache_dir=cache, endpoint=hub.url, token=False)
    hub.seen.clear()
    assert contents(pull(HF_HUB_OFFLINE=1)) == FILES
    assert contents(pull()) == FILES
    assert hub.downloads() == []


def test_a_cached_branch_costs_one_question_and_a_commit_none(hub, pull, tmp_path):
    contents(pull())
    hub.seen.clear()
    written = {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert contents(pull("--revision", COMMIT)) == FILES
    assert contents(pull(HF_HUB_OFFLINE="yes")) == FILES
    assert hub.seen == []
    assert contents(pull()) == FILES
    assert {(seen.method, seen.name) for seen in hub.seen} == {("HEAD", "config.json")}
    assert {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")} == written


def test_a_new_commit_reuses_unchanged_files(hub, pull):
    contents(pull())
    changed = FILES | {"config.json": b'{"new": true}'}
    hub.add(MODEL, changed, commit="b" * 40)
    hub.seen.clear()
    assert contents(pull()) == changed
    assert hub.downloads() == ["config.json"]
    assert contents(pull(HF_HUB_OFFLINE=1)) == changed


def test_a_revision_with_slashes(hub, pull, cache):
    hub.add(MODEL, FILES, commit="c" * 40, revision="refs/pr/1")
    contents(pull("--revision", "refs/pr/1"))
    assert (cache / "models--acme--small/refs/refs/pr/1").read_text() == "c" * 40


def test_a_dropped_connection_resumes(hub, pull):
    hub.tamper = lambda seen, reply: seen.server == "storage" and reply.update(cut=120_000)
    assert contents(pull()) == FILES
    ranges = [seen.headers.get("range") for seen in hub.seen if seen.server == "storage"]
    assert ranges == [None, "bytes=120000-", "bytes=240000-"]


@pytest.mark.parametrize(
    ("left", "honours_range", "ranges"),
    [
        (WEIGHTS[:1000], True, ["bytes=1000-"]),
        (WEIGHTS[:1000], False, ["bytes=1000-"]),
        (b"wrong", True, ["bytes=5-", None]),
        (WEIGHTS + b"more", True, [None]),
        (WEIGHTS, True, []),
    ],
    ids=["start", "range ignored", "wrong start", "too long", "whole"],
)
def test_an_earlier_run_is_resumed(hub, pull, cache, left, honours_range, ranges):
    blobs = cache / "models--acme--small/blobs"
    blobs.mkdir(parents=True)
    (blobs / (etag("model.safetensors", WEIGHTS) + ".incomplete")).write_bytes(left)
    if not honours_range:
        hub.tamper = lambda _, r: r["status"] == 206 and r.update(status=200, body=WEIGHTS)
    assert contents(pull()) == FILES
    assert [seen.headers.get("range") for seen in hub.seen if seen.server == "storage"] == ranges


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_a_corrupt_file_is_not_kept(hub, pull, cache, name):
    hub.tamper = lambda seen, reply: seen.name == name and reply.update(body=reply["body"][::-1])
    assert f"{name} arrived twice with the wrong checksum" in failure(pull())
    assert not list(cache.glob(f"*/blobs/{etag(name, FILES[name])}*"))
    assert "HF_HUB_OFFLINE is set" in failure(pull("--revision", COMMIT, HF_HUB_OFFLINE=1))


def test_passing_errors_are_retried(hub, pull):
    errors = {("HEAD", "config.json"): 503, ("GET", "model.safetensors"): 429}
    hub.tamper = lambda s, r: r.update(status=errors.pop((s.method, s.name), r["status"]))
    assert contents(pull()) == FILES
    assert not errors


@pytest.mark.parametrize("name", ["tokenizer.json", "model.safetensors"])
def test_a_mirrors_passing_404_is_not_held_against_a_model(hub, pull, cache, name):
    hub.tamper = lambda seen, reply: seen.name == name and reply.update(status=404, headers={})
    failure(pull())
    hub.tamper = lambda *_: None
    assert contents(pull()) == FILES
    assert isinstance(huggingface_hub.try_to_load_from_cache(MODEL, name, cache_dir=cache), str)


def test_a_mirrors_404_does_not_hide_a_file_from_other_programs_or_the_next_pull(hub, pull, cache):
    name = "tokenizer_config.json"
    hub.tamper = lambda seen, reply: seen.name == name and reply.update(status=404, headers={})
    assert name not in contents(pull())
    assert huggingface_hub.try_to_load_from_cache(MODEL, name, cache_dir=cache) is None
    assert not huggingface_hub.scan_cache_dir(cache).warnings
    hub.tamper = lambda *_: None
    assert contents(pull()) == FILES


@pytest.mark.parametrize("header", [{"RateLimit": '"resolvers";r=0;t=1'}, {"Retry-After": "1"}])
def test_the_pause_that_the_hub_asks_for_is_taken(hub, pull, header):
    refusals = [{"status": 429, "headers": header}]
    hub.tamper = lambda _, reply: refusals and reply.update(refusals.pop())
    result = pull()
    assert contents(result) == FILES
    assert "the hub asks for a pause" in result.stderr


def test_a_stalled_download_is_tried_again(hub, pull):
    retried = threading.Event()

    def stall_once(seen, _):
        if seen.server == "storage":
            hub.tamper = lambda *_: retried.set()
            retried.wait(30)

    hub.tamper = stall_once
    assert contents(pull(HF_HUB_DOWNLOAD_TIMEOUT=1)) == FILES
    assert hub.downloads().count("model.safetensors") >= 2


def test_a_full_disk_is_found_first(hub, pull):
    def grow(seen, reply):
        if seen.name == "model.safetensors":
            reply["headers"]["X-Linked-Size"] = 10**18

    hub.tamper = grow
    assert "make room" in failure(pull())
    assert hub.downloads() == []


def test_concurrent_pulls_download_once(hub, pull):
    together = threading.Barrier(3)
    last_question = ("HEAD", "model.safetensors")
    hub.tamper = lambda seen, _: (seen.method, seen.name) == last_question and together.wait(60)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: contents(pull()), range(3))) == [FILES] * 3
    assert hub.downloads().count("model.safetensors") == 1


@pytest.mark.parametrize("source", ["HF_TOKEN", "HF_TOKEN_PATH", "file"])
def test_the_token_reaches_the_hub_and_not_the_storage(hub, pull, cache, tmp_path, source):
    hub.add("acme/gated", FILES, token="secret")
    cache.parent.mkdir(parents=True)
    path = cache.parent / "token" if source == "file" else tmp_path / "elsewhere"
    path.write_text("secret\n")
    env = {source: "secret" if source == "HF_TOKEN" else path}
    assert contents(pull(model="acme/gated", **env)) == FILES
    sent = {(seen.server, seen.headers.get("authorization")) for seen in hub.seen}
    assert sent == {("hub", "Bearer secret"), ("storage", None)}


@pytest.mark.parametrize(
    ("variable", "below"),
    [("HF_HUB_CACHE", ""), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")],
)
def test_cache_variables(pull, tmp_path, variable, below):
    folder = Path(pull(**{variable: "~/there"}).stdout.strip())
    assert folder.parents[2] == tmp_path / "there" / below


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_proxy_variables(hub, pull, variable):
    closed = f"http://127.0.0.1:{harness.free_port()}"
    assert contents(pull(HF_ENDPOINT=closed, **{variable: hub.url})) == FILES
    bypass = pull(HF_HUB_CACHE="other", NO_PROXY="127.0.0.1", **{variable: closed})
    assert contents(bypass) == FILES


def test_certificate_variables(pull, tmp_path):
    pem = tmp_path / "hub.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext"
    files = ["-keyout", pem, "-out", pem]
    subprocess.run([*request.split(), "subjectAltName=IP:127.0.0.1", *files], check=True)
    with MockHub(certificate=pem) as hub:
        hub.add(MODEL, FILES)
        assert "set SSL_CERT_FILE" in failure(pull(HF_ENDPOINT=hub.url))
        assert "CURL_CA_BUNDLE: /no" in failure(pull(HF_ENDPOINT=hub.url, CURL_CA_BUNDLE="/no"))
        for variable in ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]:
            result = pull(HF_ENDPOINT=hub.url, HF_HOME=tmp_path / variable, **{variable: pem})
            assert contents(result) == FILES


def test_an_unreachable_hub(pull):
    closed = f"http://127.0.0.1:{harness.free_port()}"
    assert "cannot reach the hub" in failure(pull(HF_ENDPOINT=closed))
    contents(pull())
    result = pull(HF_ENDPOINT=closed)
    assert contents(result) == FILES
    assert "using the cached copy" in result.stderr


def test_a_worker_does_not_wait_for_a_silent_hub(hub, pull, cache):
    contents(pull())
    ended = threading.Event()
    hub.tamper = lambda *_: ended.wait()
    env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": cache, "NO_PROXY": "*", "HF_HUB_OFFLINE": None}
    try:
        ports = ["--http-port", 0, "--grpc-port", 0]
        result = harness.pando("worker", "--model", MODEL, *ports, env=env, timeout=50)
    finally:
        ended.set()
    assert "using the cached copy" in result.stderr


def test_the_fallback_stands_in_for_a_refused_default(hub, pull):
    hub.add("openai-community/gpt2", FILES)
    for env in [{}, {"HF_HUB_OFFLINE": 1}]:
        result = pull("--json", model="", **env)
        assert json.loads(result.stdout)["model"] == "openai-community/gpt2"
        assert DEFAULT in result.stderr
    assert "no such model" in failure(pull(model=DEFAULT))
    hub.add(DEFAULT, FILES)
    assert json.loads(pull("--json", model="").stdout)["model"] == DEFAULT


LACKING = [
    (without("model.safetensors") | {"pytorch_model.bin": b"x"}, "only .bin weights; convert"),
    (without("model.safetensors"), "no model.safetensors"),
    (without("tokenizer.json"), "no tokenizer.json"),
    (without("config.json"), "no config.json"),
]


@pytest.mark.parametrize(("files", "message"), LACKING, ids=[m for _, m in LACKING])
def test_what_a_checkpoint_lacks_is_named(hub, pull, tmp_path, files, message):
    hub.add(MODEL, files)
    assert message in failure(pull())
    assert "model.safetensors" not in hub.downloads()
    (tmp_path / "local").mkdir()
    for name, body in files.items():
        (tmp_path / "local" / name).write_bytes(body)
    assert message in failure(pull(model="local"))


@pytest.mark.parametrize(
    ("args", "env", "message"),
    [
        (["--model", "acme/gated"], {}, "huggingface.co/acme/gated, and set HF_TOKEN"),
        (["--model", "acme/gated"], {"HF_TOKEN": "other"}, "check that the token"),
        (
            ["--model", "acme/nothing"],
            {},
            "model acme/nothing: there is no such folder, and the hub",
        ),
        (["--model", "./missing"], {}, "no such folder, and it is not a hub id"),
        (["--model", "a/b/c"], {}, "not a hub id"),
        (["--revision", "nope"], {}, "no revision 'nope'"),
        (["--revision", "../x"], {}, "not a branch, a tag or a commit"),
        (["--model", ".", "--revision", "main"], {}, "only for hub models"),
        ([], {"HF_HUB_OFFLINE": 1}, "HF_HUB_OFFLINE is set"),
        ([], {"HF_ENDPOINT": "mirror"}, "HF_ENDPOINT must start with"),
        ([], {"HF_HUB_ETAG_TIMEOUT": "soon"}, "HF_HUB_ETAG_TIMEOUT must be a whole number"),
        ([], {"HF_TOKEN": "a\r\nb: c"}, "control characters"),
        ([], {"HF_HUB_CACHE": "/dev/null/cache"}, "set HF_HUB_CACHE"),
    ],
)
def test_errors_give_cause_and_remedy(hub, pull, args, env, message):
    hub.add("acme/gated", FILES, token="secret")
    assert message in failure(pull(*args, **env))
