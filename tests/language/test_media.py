"""Pictures and clips in programs, on a small random LLaVA-NeXT-Video."""

import base64
import functools
import http.server
import io
import json
import os
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import harness
import pando
import pytest
from pando.examples.judge import SAMPLE_ESSAY, judge_essay
from pando.examples.video import video
from PIL import Image
from scripted import Scripted, line_of
from test_runtime import GREEDY, WAYS, apart_from_the_cache, ways
from test_sdk_backends import apis, connect
from vision import checkpoints

from media import pictures

# Written by the first version with pictures, and never to be written again.
STORED = Path(__file__).with_name("program_v2.json")
PICTURE = pictures.draw(84, 84)
PNG = pictures.encode(PICTURE)
RED_DOT = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return checkpoints.write_checkpoint("llava_next_video", tmp_path_factory.mktemp("llava"))


@pytest.fixture(scope="module")
def clip():
    return pictures.encode_clip(pictures.draw_frames())


@pytest.fixture(scope="module")
def host():
    """Serves PNG at any path, and notes the paths."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(PNG)))
            self.end_headers()
            self.wfile.write(PNG)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def router(folder, host):
    flags = ["--model", folder, "--kv-dtype", "f32", "--threads", 1]
    path = {"PATH": f"{pictures.ffmpeg().parent}:{os.environ['PATH']}"}
    with harness.cluster(flags, router=["--media-host", host.address], env=path) as router:
        yield router


@pytest.fixture
def runtime(router):
    with pando.Runtime(router.address, cache_salt=uuid.uuid4().hex) as backend:
        yield backend


@pando.function
def ask(s, picture):
    s += pando.user("Ré: " + pando.image(picture) + "What is it?")
    s += pando.assistant(pando.gen("x", max_tokens=6, temperature=0))


@pando.function
def raw(s, picture, clip):
    s += "Ré: " + pando.image(picture) + " and " + pando.video(clip, frames=3)
    s += pando.gen("x", max_tokens=6, temperature=0)


@ways
def test_answers_are_those_of_transformers(runtime, folder, clip, way):
    reference = checkpoints.Reference(folder)
    chat = "<start>user\nRé: <image>\nWhat is it?<end>\n<start>assistant\n"
    frames = pictures.sampled(pictures.draw_frames(), 3)
    for program, values, inputs in [
        (ask, [PNG], reference.inputs(chat, [PICTURE])),
        (raw, [PNG, clip], reference.inputs("Ré: <image> and <video>", [PICTURE], [frames])),
    ]:
        variable = way(program).run(*values, backend=runtime).variable("x")
        tokens = [each.token_id for each in variable.logprobs]
        best = reference.logprobs(inputs, tokens).max(-1)
        assert variable.usage.prompt_tokens == inputs["input_ids"].shape[1]
        assert tokens == best.indices.tolist()
        logprobs = [each.logprob for each in variable.logprobs]
        assert logprobs == pytest.approx(best.values.tolist(), abs=1e-2)


@ways
def test_every_way_to_name_a_picture(runtime, host, tmp_path, way):
    (path := tmp_path / "a picture.png").write_bytes(PNG)
    exif = Image.Exif()
    exif[0x0112] = 3
    upside_down = Image.open(io.BytesIO(pictures.encode(PICTURE.rotate(180), exif=exif)))
    url = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    names = [PNG, bytearray(PNG), path, str(path), url, f"http://{host.address}/a"]
    items = [{"picture": each} for each in [*names, PICTURE.convert("CMYK"), upside_down, RED_DOT]]
    first, *same, other = map(apart_from_the_cache, way(ask).run_batch(items, backend=runtime))
    assert same == [first] * len(same)
    assert other
    assert other != first


@pytest.mark.parametrize("name", ["judge", "video"])
def test_an_example_gives_the_same_variables_in_every_way(runtime, clip, name):
    program, values = (judge_essay, [PNG, SAMPLE_ESSAY]) if name == "judge" else (video, [clip])
    first, *others = [
        way(program).run(*values, backend=runtime, defaults=GREEDY) for way in WAYS.values()
    ]
    assert len(first.variables()) == 5
    assert ("<image>" if name == "judge" else "<video>") in first.text()
    for other in others:
        assert apart_from_the_cache(other) == apart_from_the_cache(first)


def test_the_examples_take_files(router, clip, tmp_path):
    (tmp_path / "clip.mp4").write_bytes(clip)
    (tmp_path / "a.png").write_bytes(PNG)
    (tmp_path / "essay.txt").write_text("Mostly blue.")

    def example(*arguments):
        command = [sys.executable, "-m", "pando.examples", *arguments, "--server", router.address]
        environment = harness.environment({"PYTHONPATH": harness.ROOT / "python"})
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert "Give the clip a title" in example("video", "--video", "clip.mp4")
    assert "Mostly blue." in example("judge", "--image=a.png", "--essay=essay.txt", "--compiled")


@pando.function
def forked(s, picture):
    s += pando.image(picture)
    for number, f in enumerate(s.fork(4)):
        f += f"{number}:" + pando.select("x", ["a", "b"])


@ways
def test_forks_compute_a_picture_once(router, runtime, way):
    decoded = functools.partial(router.workers[0].metric, "pando_worker_decoded_pictures_total")
    before = decoded()
    picture = pictures.encode(pictures.draw(seed=uuid.uuid4().int))
    result = way(forked).run(picture, backend=runtime)
    assert len(result.variables()) == 4
    for each in result.variables():
        assert each.usage.prompt_tokens - each.usage.cached_tokens <= 2 * len("0:a")
    assert decoded() - before == 1


def test_the_cluster_fetches_a_url_once_a_run(runtime, host):
    assert (
        len(forked.compile().run(f"http://{host.address}/once", backend=runtime).variables()) == 4
    )
    assert host.paths.count("/once") == 1


@ways
def test_a_bad_picture_fails_only_its_own_program(runtime, tmp_path, way):
    items = [{"picture": each} for each in (tmp_path / "missing.png", 7, b"no picture", PNG)]
    missing, number, corrupt, good = way(ask).run_batch(items, backend=runtime)
    assert str(missing.error).startswith(f"{line_of(ask, 'image')}: cannot read the image")
    assert "not int" in str(number.error)
    assert corrupt.error.code == "INVALID_ARGUMENT"
    assert good.error is None


@apis
def test_the_sdks_give_what_grpc_gives(router, runtime, api):
    expected = ask.run(PNG, backend=runtime).variable("x")
    with connect(api, router) as backend:
        for program in (ask, ask.compile()):
            variable = program.run(PICTURE, backend=backend).variable("x")
            assert variable.text == expected.text
            assert variable.usage.prompt_tokens == expected.usage.prompt_tokens


@pando.function
def compare(s, picture, clip):
    s += pando.user(pando.image(RED_DOT) + " or " + pando.image(picture) + pando.video(clip, 2))
    s += pando.assistant(pando.gen("x", max_tokens=4, temperature=0))


def test_only_a_program_with_media_is_saved_as_version_2(runtime, clip, tmp_path):
    pando.function(lambda s: s.extend("a")).compile().save(path := tmp_path / "program.json")
    assert json.loads(path.read_text())["version"] == 1
    compare.compile().save(path)
    assert json.loads(path.read_text())["version"] == 2
    expected = apart_from_the_cache(compare.run(PNG, clip, backend=runtime))
    assert expected
    for program in (pando.load(path), pando.load(STORED)):
        assert "video(clip, frames=2)" in str(program)
        assert apart_from_the_cache(program.run(PNG, clip, backend=runtime)) == expected


def test_a_saved_program_cannot_name_a_file(runtime, tmp_path):
    (private := tmp_path / "private.png").write_bytes(PNG)
    ask.compile(picture="data:,").save(path := tmp_path / "program.json")
    path.write_text(path.read_text().replace("data:,", str(private)))
    for program in (pando.load(path), pando.load(path).in_process()):
        assert program.run(backend=runtime).error.code == "INVALID_ARGUMENT"


def test_what_a_graph_cannot_show():
    with pytest.raises(pando.TraceError, match="the argument 'name'"):
        pando.function(lambda s, name: s.extend(pando.image(f"{name}.png"))).compile()
    with pytest.raises(pando.TraceError, match="the generated value 'x'"):
        pando.function(
            lambda s: (s.extend(pando.gen("x")), s.extend(pando.image(s["x"])))
        ).compile()
    with pytest.raises(pando.ProgramError, match="cannot have a default"):
        pando.function(lambda s, name="a.png": s.extend(pando.image(name))).compile()
    with pytest.raises(TypeError, match="needs the argument 'picture'"):
        ask.compile().run(backend=Scripted())
    with pytest.raises(pando.ProgramError, match="frames is 0"):
        pando.video(b"", frames=0)
