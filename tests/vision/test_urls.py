"""A router fetches pictures from the hosts that it was given, and from no other."""

import concurrent.futures
import contextlib
import http.server
import select
import threading
import urllib.parse

import harness
import pytest
import requests
from vision import checkpoints, clients
from vision.clients import image_part, refusal, user

CHATS = "/v1/chat/completions"
PICTURE = clients.png(1)


class Site(http.server.ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.paths = []
        self.stalled = self.abandoned = 0
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        path, _, target = self.path.partition("?")
        self.send_response({"/to": 302, "/loop": 302, "/missing": 404}.get(path, 200))
        if path in ("/to", "/loop"):
            self.send_header("Location", urllib.parse.unquote(target) or path)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(PICTURE)
            while path == "/endless":
                self.wfile.write(bytes(1 << 20))
        if path == "/stall":
            with self.server.lock:
                self.server.stalled += 1
            select.select([self.connection], [], [])
            with self.server.lock:
                self.server.abandoned += 1

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module", autouse=True)
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "*")
        yield


@pytest.fixture(scope="module")
def folder(checkpoint, stubs):
    return checkpoint("llava")


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def unlisted():
    with Site() as site:
        yield site
    assert site.paths == []


@pytest.fixture
def routed(folder):
    from router.scripted_group import routed

    @contextlib.contextmanager
    def start(*flags):
        group = clients.stand_in(folder)
        with routed(group, flags=flags) as router:
            router.files = lambda: [placed.media.data for placed in group.runs[-1][0].media]
            yield router

    return start


@pytest.fixture
def front(routed, site):
    with routed("--media-host", "example.invalid", "--media-host", site.address) as router:
        yield router


def show(router, *urls, **options):
    return router.post(CHATS, {"messages": [user(*map(image_part, urls))]}, **options)


def redirect(site, target):
    return f"{site.url}/to?{urllib.parse.quote(target, safe='')}"


def test_every_api_fetches(front, site):
    from pando.v1 import inference_pb2 as pb

    url = site.url + "/a picture.png"
    assert show(front, url, redirect(site, "/other"), url).ok
    assert front.files() == [PICTURE] * 3
    assert site.paths == ["/a%20picture.png", "/to?%2Fother", "/other"]

    block = {"type": "image", "source": {"type": "url", "url": url}}
    chat = {"model": "scripted", "messages": [{"role": "user", "content": [block]}]}
    item = {"role": "user", "content": [{"type": "input_image", "image_url": url}]}
    raw = {"prompt": "<image>", "media": [{"url": url}]}
    with clients.inference(front) as stub:
        for call in (
            lambda: clients.anthropic_client(front).messages.create(**chat, max_tokens=1),
            lambda: clients.openai_client(front).responses.create(model="scripted", input=[item]),
            lambda: front.post("/generate", {"text": "<image>", "image_data": url}),
            lambda: stub.Generate(pb.GenerateRequest(**raw)),
        ):
            assert show(front, clients.png(2)).ok
            call()
            assert front.files() == [PICTURE]
        assert stub.Tokenize(pb.TokenizeRequest(**raw)).tokens == [checkpoints.IMAGE_TOKEN] * 36

    given = {"messages": [user(image_part(PICTURE))]}
    tokens = len(front.post("/tokenize", given).json()["tokens"])
    assert clients.anthropic_client(front).messages.count_tokens(**chat).input_tokens == tokens
    explained = front.post("/v1/cache/explain", {"messages": [user(image_part(url))]})
    assert explained.json()["prompt_tokens"] == tokens
    assert "picture.png" not in front.log()


def test_no_host_is_listed_by_default(routed, unlisted):
    with routed() as router:
        assert f"{unlisted.address} is not among the hosts" in refusal(show(router, unlisted.url))


def test_a_host_without_a_port_has_them_all(routed, site, unlisted):
    with routed("--media-host", "127.0.0.1") as router:
        assert show(router, site.url).ok
        assert "--media-host" in refusal(show(router, f"http://localhost:{unlisted.server_port}/"))


def test_only_listed_hosts_are_reached(front, site, unlisted, tmp_path):
    assert "--media-host" in refusal(show(front, site.url, unlisted.url))
    assert site.paths == []
    for url in (
        f"http://{site.address}@{unlisted.address}/",
        f"{unlisted.url}/#@{site.address}",
        redirect(site, unlisted.url),
        redirect(site, redirect(site, f"//{unlisted.address}/")),
    ):
        assert f"{unlisted.address} is not among the hosts" in refusal(show(front, url))
    (path := tmp_path / "picture.png").write_bytes(PICTURE)
    for target in (path.as_uri(), f"ftp://{site.address}/"):
        assert "not http or https" in refusal(show(front, redirect(site, target)))


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/missing", "status 404"),
        ("/loop", "redirects more than 5 times"),
        ("/endless", "over the limit of 20,971,520 bytes"),
    ],
)
def test_a_hosts_failure_is_named(front, site, path, words):
    assert words in refusal(show(front, site.url + path))


def test_a_slow_host_is_given_up(routed, site):
    with routed("--media-host", site.address, "--media-seconds", 0.2) as router:
        assert "--media-seconds" in refusal(show(router, site.url + "/stall"))


def test_stalled_fetches_delay_nobody_and_end_with_their_requests(routed, site):
    from pando.v1 import inference_pb2 as pb

    raw = {"prompt": "<image>", "media": [{"url": site.url + "/stall"}]}
    flags = ("--media-host", site.address, "--media-seconds", 3600)
    with routed(*flags) as router, clients.inference(router) as stub:
        calls = [stub.Generate.future(pb.GenerateRequest(**raw)) for _ in range(11)]
        calls.append(stub.Tokenize.future(pb.TokenizeRequest(**raw)))
        harness.wait_until(lambda: site.stalled == 12)
        assert show(router, site.url).ok
        for call in calls:
            call.cancel()
        harness.wait_until(lambda: site.abandoned == 12)

        with pytest.raises(requests.Timeout):
            show(router, site.url + "/stall", timeout=0.5)
        harness.wait_until(lambda: site.abandoned == site.stalled)


def test_a_router_that_stops_ends_its_fetches(routed, site):
    flags = ("--media-host", site.address, "--media-seconds", 3600, "--drain-seconds", 0)
    with routed(*flags) as router, concurrent.futures.ThreadPoolExecutor() as pool:
        answer = pool.submit(show, router, site.url + "/stall")
        harness.wait_until(lambda: site.stalled)
        assert router.stop() == 0
        assert answer.result().status_code == 503


def test_a_text_model_fetches_nothing(stubs, unlisted):
    from router.scripted_group import ScriptedGroup, routed

    with routed(ScriptedGroup(), flags=["--media-host", unlisted.address]) as router:
        assert "the model takes only text" in refusal(show(router, unlisted.url))


@pytest.mark.parametrize("entry", ["https://a.invalid", "*.invalid", "a.invalid/b", "a.invalid:b"])
def test_a_bad_host_is_refused_at_the_start(entry):
    result = harness.pando("router", "--worker", "a.invalid:1", "--media-host", entry, timeout=30)
    assert result.returncode == 2
    assert "is not HOST or HOST:PORT" in result.stderr
