"""What the program named ffmpeg may do, shown by scripts that stand in for it."""

import ctypes
import shutil
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from media_probe import Probe, RefusedError

CLIP = b"GIF89a" + bytes(7)
BASH = Path(shutil.which("bash")).resolve()
ENDLESS = "while :; do :; done"


def has_landlock():
    create_ruleset, ask_version = 444, 1
    return ctypes.CDLL(None).syscall(create_ruleset, None, 0, ask_version) > 0


def probe_with(folder, script):
    program = folder / "bin/ffmpeg"
    program.parent.mkdir()
    program.write_text(f"#!{BASH}\n{script}\n")
    program.chmod(0o755)
    # The folders of libraries can be read, which lets the script's shell start.
    return Probe(folder, PATH=program.parent, LD_LIBRARY_PATH=BASH.parent, HF_TOKEN="secret")


@pytest.mark.parametrize(
    "deed",
    [
        "exec 3<>/dev/tcp/127.0.0.1/{port}",
        "exec 3>/dev/udp/127.0.0.1/{port}",
        "echo >{folder}/written",
        "read -r <{folder}/private",
        "kill -0 $PPID",
        'test -n "$HF_TOKEN"',
        "ulimit -n 50",
        "(:)",
    ],
)
def test_it_is_kept_from(tmp_path, deed):
    if "private" in deed and not has_landlock():
        pytest.skip("this kernel has no Landlock")
    (tmp_path / "private").write_text("words\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        deed = deed.format(port=listener.getsockname()[1], folder=tmp_path)
        script = f"echo -n tried >&2; {{ {deed}; }} 2>&- && echo -n ' and did' >&2; exit 1"
        with probe_with(tmp_path, script) as probe, pytest.raises(RefusedError, match=r"tried$"):
            probe.frames(CLIP)
        free = subprocess.run(tmp_path / "bin/ffmpeg", capture_output=True, env={"HF_TOKEN": "x"})
        assert free.stderr == b"tried and did"


def test_its_memory_is_capped(tmp_path):
    script = "ulimit -Hv >&2; exit 1"
    with probe_with(tmp_path, script) as probe, pytest.raises(RefusedError, match=f" {2 << 20}$"):
        probe.frames(CLIP)


@pytest.mark.parametrize(
    ("script", "fields", "cause"),
    [
        (ENDLESS, {"seconds": 0.2}, "INVALID_ARGUMENT: the clip takes more than 0.2 s"),
        (f"exec >&- 2>&-; {ENDLESS}", {"seconds": 0.2}, "takes more than 0.2 s"),
        (ENDLESS, {"cancelled": True}, "CANCELLED"),
        ("echo \"Unrecognized option 'fps_mode'\" >&2; exit 1", {}, "FAILED_PRECONDITION: .* 6"),
    ],
)
def test_a_run_that_goes_wrong_leaves_no_process(tmp_path, script, fields, cause):
    with probe_with(tmp_path, script) as probe:
        with pytest.raises(RefusedError, match=cause):
            probe.frames(CLIP, **fields)
        assert psutil.Process(probe.process.pid).children() == []


def test_it_dies_with_its_parent(tmp_path):
    def runs(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    with probe_with(tmp_path, ENDLESS) as probe:
        probe.send("clip", CLIP, frames=1, seconds=600)
        parent = psutil.Process(probe.process.pid)
        while not (children := [c for c in parent.children() if c.name() == "ffmpeg"]):
            time.sleep(0.01)
    while runs(children[0]):
        time.sleep(0.01)


def test_a_missing_ffmpeg_is_named(probe):
    with pytest.raises(RefusedError, match="FAILED_PRECONDITION: video needs the ffmpeg program"):
        probe.frames(CLIP)
