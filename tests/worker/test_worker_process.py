"""How a worker starts, drains and fails."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import harness
import psutil
import pytest
from grpc import RpcError, StatusCode
from harness import Server, wait_until
from worker_client import WorkerClient, failure, tokens

pytestmark = pytest.mark.usefixtures("stubs")

TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"


def is_serving(client):
    """What the standard health service says."""
    return client.channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"


@pytest.mark.parametrize("taken", ["--grpc-port", "--http-port"])
def test_port_in_use_fails_before_the_model_is_looked_for(tmp_path, taken):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        port = squatter.getsockname()[1]
        ports = {"--grpc-port": 0, "--http-port": 0, taken: port}
        flags = [word for pair in ports.items() for word in pair]
        result = harness.pando("worker", "--model", tmp_path, *flags)
    assert result.returncode == 1
    assert f"127.0.0.1:{port}" in result.stderr
    assert "in use" in result.stderr


def test_worker_is_healthy_but_unready_while_it_loads(tiny, tmp_path):
    # The load waits for someone to write to this pipe.
    pipe = tmp_path / "template.jinja"
    os.mkfifo(pipe)
    with Server("worker", *tiny(), "--chat-template", pipe, ready=False) as worker:
        worker.wait_ready("/healthz")
        assert worker.get("/readyz").status_code == 503
        assert worker.metric("pando_build_info") == 1
        client = WorkerClient(worker)
        wait_until(lambda: "loading" in failure(client.watch())[1])
        with pytest.raises(RpcError, match="loading"):
            client.describe()
        assert not is_serving(client)

        pipe.write_text(TEMPLATE)
        worker.wait_ready()
        wait_until(lambda: is_serving(client))
        assert client.describe().text.chat_template.decode() == TEMPLATE


def test_fingerprint_follows_the_text_files_and_the_epoch_each_start(tiny, tmp_path):
    def describe(*more):
        with Server("worker", *flags, *more) as worker:
            client = WorkerClient(worker)
            description = client.describe()
            known = client.describe(known_fingerprints=[description.fingerprint])
            assert description.HasField("text")
            assert not known.HasField("text")
            return description

    flags = tiny()
    (tmp_path / "template.jinja").write_text(TEMPLATE)
    first, second = describe(), describe("--tp", 2)
    assert first.fingerprint == second.fingerprint
    assert first.epoch != second.epoch
    assert describe("--chat-template", tmp_path / "template.jinja").fingerprint != first.fingerprint


def test_sigterm_turns_it_unready_and_lets_running_streams_finish(tiny):
    with Server("worker", *tiny(), "--drain-seconds", 100) as worker:
        client = WorkerClient(worker)
        stream, watch = client.stalled(), client.watch()
        worker.process.send_signal(signal.SIGTERM)
        wait_until(lambda: next(watch).draining)
        assert (worker.get("/readyz").status_code, worker.get("/healthz").status_code) == (503, 200)
        assert not is_serving(client)
        assert failure(client.run())[0] == StatusCode.UNAVAILABLE
        assert len(tokens(stream, 7)) == 1000
        assert worker.process.wait(30) == 0


def test_calls_that_meet_a_sigterm_are_served_or_unavailable(tiny):
    def call_until_refused(_):
        try:
            while True:
                list(client.stub.Run(request, timeout=60))
        except RpcError as error:
            return error.code()

    with Server("worker", *tiny()) as worker, ThreadPoolExecutor(8) as pool:
        client = WorkerClient(worker)
        watch, fingerprint = client.watch(), client.describe().fingerprint
        next(watch)
        request = client.messages.RunRequest(
            fingerprint=fingerprint, prompt=[1], sampling={"max_tokens": 1}
        )
        codes = pool.map(call_until_refused, range(8))
        wait_until(lambda: client.generated() > 20)
        assert worker.stop() == 0
        assert set(codes) == {StatusCode.UNAVAILABLE}


def test_drain_cuts_what_outlasts_it(tiny):
    with Server("worker", *tiny(), "--drain-seconds", 0.2) as worker:
        client = WorkerClient(worker)
        stream = client.run(max_tokens=4000, n=128)
        next(stream)
        worker.process.send_signal(signal.SIGTERM)
        assert failure(stream) == (StatusCode.UNAVAILABLE, "the worker is shutting down")
        assert worker.process.wait(30) == 0
        assert "requests cut short" in worker.log()


def test_dead_rank_fails_requests_and_the_process(tiny):
    with Server("worker", *tiny(), "--tp", 2) as worker:
        stream = WorkerClient(worker).run(max_tokens=4000, n=128)
        next(stream)
        [rank] = psutil.Process(worker.process.pid).children()
        rank.kill()
        code, message = failure(stream)
        assert code == StatusCode.UNAVAILABLE
        assert "rank 1" in message
        assert worker.process.wait(30) == 1


def test_stalled_step_turns_it_unhealthy_until_the_step_ends(tiny):
    with Server("worker", *tiny(), "--tp", 2, "--stall-seconds", 0.5) as worker:
        client = WorkerClient(worker)
        [rank] = psutil.Process(worker.process.pid).children()
        rank.suspend()
        try:
            stream = client.run(max_tokens=2)
            wait_until(lambda: "stalled" in worker.get("/healthz").text)
            assert worker.get("/healthz").status_code == 503
            wait_until(lambda: not is_serving(client))
        finally:
            rank.resume()
        assert len(tokens(stream)) == 2
        assert worker.get("/healthz").ok
