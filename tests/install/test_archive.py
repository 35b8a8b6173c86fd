"""The archive that tools/package makes, in an empty folder and with no variable of ours."""

import base64
import json
import re
import shutil
import subprocess
from pathlib import Path

import harness
import psutil
import pytest
from install.support import Serving, output, serving
from mock_hub import MockHub

from media import pictures

GLIBC = re.compile(r"(ld-linux-x86-64|lib(c|m|dl|rt|pthread|resolv|nss_\w+))[.-].*")
FROM_NVIDIA = re.compile(r"lib(cublasLt|nccl|cuda)\.so.*")
PACKAGE = harness.ROOT / "tools/package"

pytestmark = pytest.mark.timeout(1800)  # The first run installs environments.


def unpacked(binary, folder):
    folder.mkdir(exist_ok=True)
    output(PACKAGE, "--binary", binary, "pando.tar.gz", cwd=folder)
    output("tar", "-xf", "pando.tar.gz", cwd=folder)
    return folder / "pando"


def prefix_of(environment):
    return output(harness.ROOT / "tools/with", environment, "printenv", "PATH").split("/bin:")[0]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return unpacked(harness.BINARY, tmp_path_factory.mktemp("archive") / "my programs")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    pem = tmp_path_factory.mktemp("hub") / "hub.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext"
    output(*request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem)
    return pem


def test_it_downloads_and_serves_the_default_model(installed, certificate, smollm, tmp_path):
    with MockHub(certificate) as hub:
        hub.add("HuggingFaceTB/SmolLM2-135M-Instruct", smollm)
        env = {"HOME": tmp_path, "HF_ENDPOINT": hub.url, "SSL_CERT_FILE": certificate}
        with serving(installed / "bin/pando", env=env, cwd=tmp_path) as server:
            ask = ["generate", "--chat", "What is the capital of France?", "--temperature", 0]
            ask += ["--max-tokens", 12, "--server", server.address]
            assert "Paris" in output(installed / "bin/pando", *ask, env={}, cwd=tmp_path)
    assert list(tmp_path.glob(".cache/huggingface/hub/*/snapshots/*/model.safetensors"))
    shutil.rmtree(tmp_path / ".cache")


def test_every_process_loads_only_the_archive_and_glibc(installed, tiny, tmp_path):
    # A host's search path must not win over the archive's own libraries.
    for library in (installed / "lib").iterdir():
        (tmp_path / library.name).write_text("not a library")
    (link := tmp_path / "pando").symlink_to(installed / "bin/pando")
    flags = [*tiny(), "--tp", 2, "--device", "cpu"]
    with serving(link, *flags, env={"LD_LIBRARY_PATH": tmp_path}, cwd="/") as server:
        answer = server.complete("Hello", max_tokens=4, ignore_eos=True)
        assert answer["usage"]["completion_tokens"] == 4

        parent = psutil.Process(server.process.pid)
        processes = [parent, *parent.children(recursive=True)]
        assert len(processes) >= 4  # With the router and two ranks.
        for process in processes:
            assert process.exe() == str(installed / "bin/pando")
            loaded = {Path(area.path) for area in process.memory_maps() if ".so" in area.path}
            assert any(path.match(f"{installed}/lib/libgrpc*") for path in loaded)
            outside = {path.name for path in loaded if path.parent != installed / "lib"}
            assert not [n for n in outside if not GLIBC.fullmatch(n) and not FROM_NVIDIA.match(n)]


def test_no_file_names_the_toolchains_folder(installed):
    prefix = prefix_of("build").encode()
    assert prefix in harness.BINARY.read_bytes()
    files = [path for path in installed.rglob("*") if path.is_file()]
    assert [path.name for path in files if prefix in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("store", "trusted"),
    [("ssl/certs/ca-certificates.crt", True), ("pki/tls/certs/ca-bundle.crt", True), ("x", False)],
    ids=["debian", "red-hat", "none"],
)
def test_the_hosts_certificates_are_found(installed, certificate, tmp_path, store, trusted):
    """The program gets an /etc of its own, in a mount namespace that nothing else sees."""
    apart = ["unshare", "--map-root-user", "--mount", "/bin/sh", "-c"]
    apart += ['mount --bind "$0" /etc && exec "$@"', tmp_path / "etc"]
    (file := tmp_path / "etc" / store).parent.mkdir(parents=True)
    shutil.copy(certificate, file)
    if (trial := subprocess.run([*apart, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"there are no mount namespaces here: {trial.stderr}")
    with MockHub(certificate) as hub:
        hub.add("a/b", dict.fromkeys(["config.json", "tokenizer.json", "model.safetensors"], b"{}"))
        env = {"HOME": tmp_path, "HF_ENDPOINT": hub.url, "PATH": "/usr/bin:/bin"}
        pull = [*apart, installed / "bin/pando", "pull", "--model", "a/b"]
        result = subprocess.run(pull, env=env, capture_output=True, text=True)
    assert result.returncode == (0 if trusted else 1), result.stderr
    assert ("set SSL_CERT_FILE" in result.stderr) != trusted


def test_it_speaks_tls(installed, certificate, tiny, tmp_path):
    program, flags = installed / "bin/pando", ["--tls-cert", certificate, "--tls-key", certificate]
    with Serving(program, *tiny(), *flags, env={}, cwd=tmp_path) as server:
        harness.wait_until(lambda: "Pando is ready" in server.log())
        ask = ["generate", "Hi", "--max-tokens", 4, "--ignore-eos", "--json", "--tls"]
        env = {"SSL_CERT_FILE": certificate, "PANDO_SERVER": server.address}
        assert json.loads(output(program, *ask, env=env))["usage"]["completion_tokens"] == 4


@pytest.mark.parametrize("has_ffmpeg", [True, False])
def test_video_takes_the_hosts_ffmpeg_or_asks_for_one(installed, tmp_path, has_ffmpeg):
    config = json.loads((harness.ROOT / "tests/vision/samples/config.json").read_text())
    config |= {"model_type": "llava_next_video", "video_token_index": 301}
    (tmp_path / "config.json").write_text(json.dumps(config | {"image_grid_pinpoints": [[42, 84]]}))
    clip = base64.b64encode(pictures.encode_clip(pictures.draw_frames(2))).decode()
    part = {"type": "video_url", "video_url": {"url": f"data:video/mp4;base64,{clip}"}}
    body = {"messages": [{"role": "user", "content": [part]}], "max_tokens": 1}
    env = {"PATH": pictures.ffmpeg().parent} if has_ffmpeg else {}
    flags = ["--model", tmp_path, "--random-weights", "--threads", 1]
    with serving(installed / "bin/pando", *flags, env=env, cwd=tmp_path) as server:
        response = server.post("/v1/chat/completions", body)
    assert response.ok == has_ffmpeg, response.text
    assert ("video needs the ffmpeg program" in response.text) != has_ffmpeg


def test_glibc_2_28_is_enough(installed):
    files = [installed / "bin/pando", *(installed / "lib").iterdir()]
    needed = {int(n) for path in files for n in re.findall(rb"\0GLIBC_2\.(\d+)", path.read_bytes())}
    assert 17 <= max(needed) <= 28


def licences(installed):
    """Maps each package in the index to the text of its licences."""
    folder = installed / "licenses"
    packages = [line.split()[0] for line in (folder / "INDEX").read_text().splitlines()]
    files = {name: filter(Path.is_file, (folder / name).rglob("*")) for name in packages}
    return {name: b"".join(map(Path.read_bytes, paths)) for name, paths in files.items()}


def test_licences_come_along(installed):
    assert "Apache License" in (installed / "LICENSE").read_text()
    texts = licences(installed)
    assert {"libgrpc", "libcurl", "openssl", "libstdcxx", "nlohmann_json"} <= set(texts)
    assert all(texts.values())


def test_a_program_that_needs_cublaslt_gets_the_licences_of_a_cuda_build(tmp_path):
    program = shutil.copy("/bin/true", tmp_path)
    for change in (
        ["--add-needed", "libcublasLt.so.13"],
        ["--set-rpath", prefix_of("build") + "/lib"],
    ):
        output(harness.ROOT / "tools/with", "package", "patchelf", *change, program)
    texts = licences(unpacked(program, tmp_path))
    assert b"NVIDIA CORPORATION" in texts["flashinfer"]
    assert b"Thrust" in texts["cccl"]
    assert b"libcudart_static.a" in texts["cuda-cudart-static_linux-64"]


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        ([], 2, "usage:"),
        (["--binary", "out.tar.gz"], 2, "usage:"),
        (["--help"], 2, "usage:"),
        (["--binary", "absent", "out.tar.gz"], 1, "absent does not exist"),
        (["--binary", "/bin/sh", "out.tar.gz"], 1, "was not built by"),
        (["--binary", harness.BINARY, "absent/out.tar.gz"], 1, "folder of absent/out.tar.gz"),
    ],
)
def test_wrong_calls_are_refused(tmp_path, args, status, message):
    result = subprocess.run([PACKAGE, *args], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == status
    assert message in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_image_tags_are_the_binarys_version(installed):
    version = re.search(r"\d+\.\d+\.\d+", output(installed / "bin/pando", "version"))[0]
    files = [harness.ROOT / "Dockerfile", *(harness.ROOT / "deploy").rglob("*.yaml")]
    text = "".join(path.read_text() for path in files)
    assert set(re.findall(r"(?:pando-(?:cpu|cuda):|newTag: )([\w.]+)", text)) == {version}
