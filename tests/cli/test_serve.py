"""`pando serve`: starting, restarting and stopping its children."""

import json
import shlex
import signal
import socket
import subprocess
from glob import glob
from pathlib import Path

import harness
import psutil
import pytest
from harness import Server, pando, wait_until
from mock_hub import MockHub

FREE_PORTS = ["--http-port", 0, "--grpc-port", 0]


def announced(server):
    server.wait_ready()
    wait_until(lambda: "Why is the sky blue" in server.log())
    return server


def children(server, command):
    found = psutil.Process(server.process.pid).children()
    return [child for child in found if child.cmdline()[1:2] == [command]]


def test_the_ready_message_leads_to_a_cache_hit(tiny):
    with Server("serve", *tiny(), "--workers", 2) as server:
        log = announced(server).log()
        assert "tiny on 2 worker groups" in log
        assert f"{server.url}/v1" in log
        assert server.metric("pando_router_workers", state="ready") == 2
        command = shlex.split(next(line for line in log.splitlines() if "sky blue" in line))
        first, second = (pando(*command[1:], "--max-tokens", 2).stderr for _ in range(2))
        assert first.startswith("[0 of ")
        assert int(second[1:].split()[0]) == int(second.split()[2]) - 1


def test_variables_reach_only_the_right_child(tiny):
    port = harness.free_port()
    env = {"PANDO_HTTP_PORT": port, "PANDO_KV_TOKENS": 777, "PANDO_LOG_FORMAT": "json"}
    with Server("serve", *tiny()[:-2], "--workers", 2, "--drain-seconds", 7, env=env) as server:
        groups = json.loads(pando("status", "--server", announced(server).address, "--json").stdout)
        assert [group["load"]["free_kv_tokens"] for group in groups["groups"]] == [777, 777]
        workers = children(server, "worker")
        assert all("--drain-seconds=7" in worker.cmdline() for worker in workers)
        assert all(any(a.startswith("--threads=") for a in w.cmdline()) for w in workers)
        assert all("PANDO_HTTP_PORT" not in worker.environ() for worker in workers)
        assert len({worker.environ()["CUDA_VISIBLE_DEVICES"] for worker in workers}) == 2
        assert json.loads(server.log().splitlines()[0])["level"] == "info"


@pytest.mark.parametrize(
    ("number", "cause"), [(signal.SIGKILL, "ended by signal 9"), (signal.SIGSTOP, "frozen for 1s")]
)
@pytest.mark.parametrize("command", ["worker", "router"])
def test_a_dead_or_frozen_child_is_restarted(tiny, command, number, cause):
    with Server("serve", *tiny(), "--hang-seconds", 1) as server:
        before = announced(server).complete("hello", max_tokens=4)["choices"]
        (child,) = children(server, command)
        child.send_signal(number)
        wait_until(lambda: cause in server.log())
        server.wait_ready()
        assert server.complete("hello", max_tokens=4)["choices"] == before
        assert len(children(server, command)) == 1


@pytest.mark.parametrize(("number", "to_all"), [(signal.SIGINT, False), (signal.SIGTERM, True)])
def test_a_signal_lets_a_stream_finish(tiny, number, to_all):
    with Server("serve", *tiny()) as server:
        family = psutil.Process(announced(server).process.pid).children(recursive=True)
        request = {"prompt": "a", "max_tokens": 3000, "ignore_eos": True, "stream": True}
        lines = server.post("/v1/completions", request, stream=True).iter_lines()
        next(lines)
        for process in [server.process, *(family if to_all else [])]:  # As systemd does.
            process.send_signal(number)
        *_, last, done = filter(None, lines)
        assert (b'"length"' in last, done) == (True, b"data: [DONE]")
        assert server.process.wait(60) == 0
        assert all(map(harness.has_ended, family))


def test_a_second_signal_ends_everything_at_once(tiny):
    with Server("serve", *tiny()) as server:
        family = psutil.Process(announced(server).process.pid).children(recursive=True)
        children(server, "worker")[0].suspend()
        server.process.send_signal(signal.SIGINT)
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == 1
        wait_until(lambda: all(map(harness.has_ended, family)))


def test_the_two_signals_of_timeout_are_one(tiny):
    command = ["timeout", "600", harness.BINARY, "worker", *map(str, [*tiny(), *FREE_PORTS])]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=harness.environment()) as process:
        next(line for line in process.stderr if b"worker ready" in line)
        process.terminate()  # It passes this to its child, and then to its whole process group.
        process.stderr.read()
    assert process.returncode == 0


def test_a_frozen_child_holds_up_no_shutdown(tiny):
    with Server("serve", *tiny(), "--hang-seconds", 1) as server:
        family = psutil.Process(announced(server).process.pid).children()
        for child in family:
            child.suspend()
        assert server.stop() == 0
        assert all(map(harness.has_ended, family))


@pytest.mark.parametrize("frozen", [False, True])
def test_nothing_outlives_a_killed_serve(tiny, tmp_path, frozen):
    with Server("serve", *tiny(), "--tp", 2, "--threads", 2, env={"TMPDIR": tmp_path}) as server:
        announced(server).complete("hello", max_tokens=4)
        family = psutil.Process(server.process.pid).children(recursive=True)
        assert len(family) == 3
        shared = {
            line.split(maxsplit=5)[5]
            for child in family
            for line in Path(f"/proc/{child.pid}/maps").read_text().splitlines()
            if line.split()[1] == "rw-s"
        }
        # Memory with no name ends with the last process that holds it.
        assert shared == {"/memfd:pando-ranks (deleted)", "/memfd:pando-host-kv (deleted)"}
        for child in family if frozen else []:
            child.suspend()
        server.kill()
        wait_until(lambda: all(map(harness.has_ended, family)))
    assert not list(tmp_path.iterdir())


def test_nothing_outlives_a_killed_benchmark(tiny, tmp_path):
    command = [harness.BINARY, "bench", "tiers", "--repeats", "100", *map(str, tiny())]
    env = harness.environment({"TMPDIR": tmp_path})
    with psutil.Popen(command, env=env, stderr=subprocess.DEVNULL) as bench:
        try:
            wait_until(lambda: glob(f"{tmp_path}/*/pando-kv-*"))
            family = bench.children(recursive=True)
        finally:
            bench.kill()
    wait_until(lambda: all(map(harness.has_ended, family)) and not list(tmp_path.iterdir()))


@pytest.mark.parametrize("flag", ["--http-port", "--grpc-port"])
@pytest.mark.parametrize("command", ["serve", "worker"])
def test_a_port_in_use(tiny, command, flag):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        result = pando(command, *tiny(), *FREE_PORTS, flag, port)
    assert result.returncode == 1
    assert f"127.0.0.1:{port}: the port is already in use" in result.stderr.splitlines()[-1]


def test_a_bad_model_is_told_once(tiny):
    result = pando("serve", *tiny(model_type="no-such-family"), *FREE_PORTS, "--workers", 3)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count("no-such-family") == 1
    assert "no-such-family" in result.stderr.splitlines()[-1]


def test_a_childs_wrong_call_is_a_wrong_call(tiny):
    result = pando("serve", *tiny(), *FREE_PORTS, "--discover", "no-port")
    assert result.returncode == 2
    assert "'no-port' is not HOST:PORT" in result.stderr


def test_a_hub_model_is_downloaded_once_for_all_groups(smollm, tmp_path):
    with MockHub() as hub:
        hub.add("acme/real", smollm)
        env = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path}
        flags = ["--model", "acme/real", "--workers", 2, "--kv-tokens", 512]
        with Server("serve", *flags, env=env | {"NO_PROXY": "*", "HF_HUB_OFFLINE": None}) as server:
            answer = announced(server).complete("The capital of France is", max_tokens=1)
    assert (answer["model"], answer["choices"][0]["text"]) == ("acme/real", " Paris")
    assert [seen.method for seen in hub.seen if seen.name == "model.safetensors"] == [
        "HEAD",
        "GET",
        "GET",
    ]


def test_serve_and_the_clients_work_with_keys_and_constraints(tiny, tmp_path):
    keys = tmp_path / "keys"
    keys.write_bytes(b"\xef\xbb\xbf# Ours\r\n\r\nsk-one acme\r\n")
    schema = tmp_path / "schema.json"
    schema.write_bytes(b'\xef\xbb\xbf{"const": {"a": 1}}\r\n')
    with harness.Server("serve", *tiny(), "--api-keys", keys) as server:
        harness.wait_until(lambda: "Pando is ready" in server.log())
        generate = ["generate", "Hi", "--server", server.address]
        assert "--api-key" in harness.pando(*generate).stderr
        key = {"PANDO_API_KEY": "sk-one"}
        assert harness.pando(*generate, "--json-schema", schema, env=key).stdout == '{"a": 1}\n'
        assert harness.pando(*generate, "--regex", "ye[s]", env=key).stdout == "yes\n"
        assert harness.pando(*generate, "--choice", "no", env=key).stdout == "no\n"
        assert "ready" in harness.pando("status", "--server", server.address, env=key).stdout
        bench = ["bench", "json", "--server", server.address, "--repeats", 1, "--requests", 1]
        assert "batched_speedup" in harness.pando(*bench, "--concurrency", 2, env=key).stdout
