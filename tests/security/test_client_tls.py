"""TLS between clients and a router."""

import json
import socket
import ssl
import sys

import anthropic
import harness
import openai
import pando
import pytest
import requests
from certificates import CLUSTER, LOOPBACK, Identity, Secret
from harness import wait_until
from secure_server import SecureServer, run

REQUEST = {"prompt": "Hello", "max_tokens": 24, "temperature": 0, "ignore_eos": True}
MESSAGES = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def router(authority, plain_group):
    intermediate = authority.issue(None, authority=True)
    identity = intermediate.issue(LOOPBACK + ",DNS:pando.example")
    with SecureServer("router", identity, "--worker", plain_group.address) as server:
        yield server


@pytest.fixture(scope="module")
def expected(plain_group):
    """The answer in plain text."""
    with harness.Server("router", "--worker", plain_group.address) as plain:
        return plain.complete(**REQUEST)["choices"][0]["text"]


def test_curl_grpcurl_and_the_sdks_get_the_plain_answer(router, expected):
    trust = ["--cacert", router.root]
    answer = run("curl", "-sS", *trust, "-d", json.dumps(REQUEST), router.url + "/v1/completions")
    assert json.loads(answer.stdout)["choices"][0]["text"] == expected
    sampling = {name: value for name, value in REQUEST.items() if name != "prompt"}
    call = json.dumps({"prompt": "Hello", "sampling": sampling})
    answer = run("grpcurl", *trust, "-d", call, router.address, "pando.v1.Inference/Generate")
    assert json.loads(answer.stdout)["choices"][0]["text"] == expected

    http = openai.DefaultHttpxClient(verify=router.context())
    stream = openai.OpenAI(
        base_url=router.url + "/v1", api_key="unused", http_client=http
    ).completions.create(model="tiny", prompt="Hello", stream=True, extra_body=sampling)
    assert "".join(chunk.choices[0].text for chunk in stream) == expected
    http = anthropic.DefaultHttpxClient(verify=router.context())
    client = anthropic.Anthropic(base_url=router.url, api_key="unused", http_client=http)
    with client.messages.stream(model="tiny", messages=MESSAGES, max_tokens=4) as events:
        assert events.get_final_message().usage.output_tokens > 0


def test_large_bodies_pass_both_ways(router):
    text = "many words " * 100_000
    tokens = router.post("/tokenize", {"prompt": text, "add_special_tokens": False}).json()
    word = router.post("/tokenize", {"prompt": "many words ", "add_special_tokens": False}).json()
    assert tokens["tokens"] == word["tokens"] * 100_000


def test_pipelined_requests_end_with_a_clean_close(router):
    with router.connect() as connection:
        connection.suppress_ragged_eofs = False
        line = b"GET /healthz HTTP/1.1\r\n"
        connection.sendall((line + b"\r\n") * 3000 + line + b"connection: close\r\n\r\n")
        assert connection.makefile("rb").read().count(b"HTTP/1.1 200 OK") == 3001


@pytest.mark.parametrize("port", ["http_port", "grpc_port"])
def test_only_tls_1_2_and_1_3_are_spoken(router, port):
    def handshake(version):
        address = f"127.0.0.1:{getattr(router, port)}"
        options = ["-alpn", "h2", "-cipher", "DEFAULT@SECLEVEL=0"]
        return run("openssl", "s_client", "-connect", address, version, *options)

    for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        context = router.context()
        context.maximum_version = version
        context.set_alpn_protocols(["h2"])
        with router.connect(getattr(router, port), context) as connection:
            assert connection.version() == version.name.replace("_", ".")
    assert "BEGIN CERTIFICATE" in handshake("-tls1_2").stdout
    old = handshake("-tls1_1")
    assert "CONNECTED" in old.stdout
    assert "BEGIN CERTIFICATE" not in old.stdout


def test_plain_http_is_told_what_to_do_and_nonsense_harms_nobody(router):
    response = requests.post(router.url.replace("https:", "http:") + "/tokenize", json=REQUEST)
    assert response.status_code == 400
    assert "use https" in response.json()["error"]["message"]
    for port in (router.http_port, router.grpc_port):
        for start in (b"", b"\x16\x03\x01\x02\x00\x01", bytes(range(256))):
            with socket.create_connection(("127.0.0.1", port)) as connection:
                connection.sendall(start)
    assert router.get("/readyz").ok


def test_client_commands_speak_tls(router, expected, tmp_path):
    def command(*words, **options):
        result = harness.pando(*words, "--server", router.address, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    trust = ["--tls-ca", router.root]
    greedy = ["--max-tokens", 24, "--temperature", 0, "--ignore-eos"]
    assert json.dumps(expected) in json.dumps(
        json.loads(command("generate", "Hello", "--json", *greedy, *trust))
    )
    assert command("chat", *greedy, *trust, input="Hello\n")
    assert json.loads(command("status", "--json", *trust, "--tls-name", "pando.example"))["ready"]
    assert "ready" in command("status", "--tls", env={"SSL_CERT_FILE": router.root})
    command("cache", "save", tmp_path / "saved", env={"PANDO_TLS_CA": router.root})
    command("cache", "load", tmp_path / "saved", *trust)
    report = command("bench", "chat", "--requests", 1, "--repeats", 1, "--json", *trust)
    assert json.loads(report)["figures"]["hit_rate"] > 0


def test_client_commands_say_why_a_handshake_failed(router, stranger, plain_group):
    for address, flags, words in [
        (router.address, [], "may want TLS"),
        (router.address, ["--tls"], "not signed by a trusted authority"),
        (router.address, ["--tls-ca", stranger.root], "not signed by a trusted authority"),
        (
            router.address,
            ["--tls-ca", router.root, "--tls-name", "elsewhere"],
            "not for elsewhere, but for localhost, 127.0.0.1, pando.example;",
        ),
        (plain_group.address, ["--tls-ca", router.root], "not speak TLS"),
    ]:
        result = harness.pando("status", "--server", address, *flags)
        assert result.returncode == 1
        assert words in result.stderr


def test_the_dialled_host_must_be_in_the_certificate(authority, plain_group):
    flags = [*authority.issue("DNS:*.corp.example").server_flags(), "--worker", plain_group.address]
    with harness.Server("router", *flags, ready=False) as server:
        wait_until(lambda: "listening" in server.log())
        status = ["status", "--server", server.address, "--tls-ca", authority.root]
        assert "not for 127.0.0.1, but for *.corp.example" in harness.pando(*status).stderr
        assert harness.pando(*status, "--tls-name", "pando.corp.example").returncode == 0


def test_python_package_speaks_tls(router, expected, monkeypatch):
    @pando.function
    def hello(s):
        s += "Hello" + pando.gen("answer", max_tokens=24, temperature=0, ignore_eos=True)

    for name in (None, "pando.example"):
        with pando.Runtime(router.address, tls=router.root, tls_name=name) as backend:
            assert hello.run(backend=backend)["answer"] == expected
    with pytest.raises(ValueError, match="tls_name needs tls"):
        pando.Runtime(router.address, tls_name="pando.example")
    monkeypatch.setenv("PYTHONPATH", str(harness.ROOT / "python"))
    monkeypatch.setenv("PANDO_TLS_CA", router.root)
    monkeypatch.setenv("PANDO_TLS_NAME", "elsewhere")
    example = [sys.executable, "-m", "pando.examples", "chat", "--server", router.address]
    assert "ostname" in run(*example).stderr
    monkeypatch.delenv("PANDO_TLS_NAME")
    assert run(*example).returncode == 0


def test_certificate_is_replaced_under_an_open_connection(authority, plain_group, tmp_path):
    old, new = authority.issue(LOOPBACK), authority.issue(LOOPBACK, "-days", 90)
    secret = Secret(tmp_path, old)
    with (
        SecureServer("router", secret, "--worker", plain_group.address) as server,
        server.connect() as connection,
    ):

        def metric(name):
            return server.metric(f"pando_certificate_{name}", use="clients")

        connection.sendall(b"GET /healthz HTTP/1.1\r\n")
        assert metric("expiry_timestamp_seconds") == old.expiry()
        half = tmp_path / "half"
        half.write_bytes(new.cert.read_bytes()[:300])
        for bad, reason in [
            (Identity(new.cert, old.key, old.root), "is not the key of"),
            (Identity(half, new.key, old.root), "cut short"),
        ]:
            secret.update(bad)
            wait_until(lambda reason=reason: reason in server.log())
            assert metric("reload_failing") == 1
            assert server.shown() == {old.der()}
        assert server.log().count("is not the key of") == 1

        secret.update(new)
        wait_until(lambda: server.shown() == {new.der()})
        wait_until(lambda: metric("reload_failing") == 0)
        assert metric("expiry_timestamp_seconds") == new.expiry()
        connection.sendall(b"\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 200")


def test_serve_takes_both_kinds_of_certificate(authority, tiny, expected):
    flags = [*tiny(), *authority.issue(CLUSTER).cluster_flags()]
    with SecureServer("serve", authority.issue(LOOPBACK), *flags) as server:
        wait_until(lambda: f"{server.url}/v1" in server.log())
        assert server.complete(**REQUEST)["choices"][0]["text"] == expected
        assert server.metric("pando_certificate_expiry_timestamp_seconds", use="cluster") > 0
