"""What a server gives away, and what it warns of."""

import socket

import harness
import psutil
import pytest
from certificates import CLUSTER, LOOPBACK
from harness import wait_until

SECRET = "zq7Xk2"  # Every key here has it.
ADMIN, USER, WRONG = (f"sk-{SECRET}-{name}" for name in ("admin", "user", "wrong"))


@pytest.fixture
def keys(tmp_path):
    (tmp_path / "keys").write_text(f"{ADMIN} ops admin\n{USER} acme\n")
    return tmp_path / "keys"


def start_up(command, host, *flags):
    """Its port is taken, so that it ends without ever having listened."""
    with socket.create_server(("127.0.0.1", 0)) as held:
        port = held.getsockname()[1]
        ports = ["--http-port", port, "--grpc-port", port]
        result = harness.pando(command, "--host", host, *ports, *flags, timeout=20)
    assert "already in use" in result.stderr
    return result.stderr


def test_router_warns_beyond_loopback(plain_group, authority, keys):
    def said(host, *flags):
        return start_up("router", host, "--worker", plain_group.address, *flags)

    tls = authority.issue(LOOPBACK).server_flags()
    assert "beyond loopback with no keys" in said("0.0.0.0")
    assert "beyond loopback with no keys" in said("0.0.0.0", *tls)
    assert "beyond loopback with no TLS" in said("0.0.0.0", "--api-keys", keys)
    assert "loopback" not in said("0.0.0.0", "--api-keys", keys, *tls)
    assert "loopback" not in said("127.0.0.1") + said("localhost")


def test_worker_warns_beyond_loopback(tiny, authority):
    assert "beyond loopback with no mutual TLS" in start_up("worker", "0.0.0.0", *tiny())
    tls = authority.issue(CLUSTER).cluster_flags()
    assert "loopback" not in start_up("worker", "0.0.0.0", *tiny(), *tls)
    assert "loopback" not in start_up("worker", "127.0.0.1", *tiny())


def test_no_key_shows_in_logs_answers_metrics_or_command_lines(tiny, keys):
    said = []
    with harness.Server("serve", *tiny(), "--api-keys", keys) as server:
        wait_until(lambda: "Pando is ready" in server.log())
        chat = {"model": "tiny", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        routes = [
            ("/v1/completions", {"prompt": "Hi", "max_tokens": 1}),
            ("/v1/completions", {"prompt": {}}),
            ("/v1/messages", chat),
            ("/generate", {"text": "Hi", "sampling_params": {"max_new_tokens": 1}}),
            ("/flush_cache", {}),
            ("/absent", {}),
        ]
        statuses = set()
        for key in (ADMIN, USER, WRONG, ADMIN[:-1], ADMIN + "x"):
            for path, body in routes:
                for header in (
                    {"authorization": f"Bearer {key}"},
                    {"authorization": f"Basic {key}"},
                    {"x-api-key": key},
                ):
                    response = server.post(path, body, headers=header)
                    assert key in (ADMIN, USER) or not response.ok
                    statuses.add(response.status_code)
                    said += [response.text, str(response.headers)]
            for words in (["status"], ["generate", "Hi", "--max-tokens", 1]):
                result = harness.pando(*words, "--server", server.address, "--api-key", key)
                said += [result.stdout, result.stderr]
        assert statuses == {200, 400, 401, 403, 404}
        said.append(harness.pando("status", "--api-key", f"{ADMIN} ").stderr)
        said.append(harness.pando("status", "--help", env={"PANDO_API_KEY": ADMIN}).stdout)

        for bad in (f"{WRONG}\n", f"acme! {WRONG}!\n", f"{USER} acme\n{USER} acme\n"):
            keys.write_text(bad)
            ports = ["--http-port", 0, "--grpc-port", 0]
            refused = harness.pando("serve", *tiny(), *ports, "--api-keys", keys)
            assert refused.returncode == 1
            said.append(refused.stderr)
        wait_until(lambda: "cannot reload the API keys" in server.log())

        children = psutil.Process(server.process.pid).children(recursive=True)
        assert len(children) >= 2
        said += [str((child.cmdline(), child.environ())) for child in children]
        said += [server.get("/metrics").text, server.get("/").text]
    said.append(server.log())
    assert [text for text in said if SECRET in text] == []
