"""Connections that would wear a server out, or keep it from stopping."""

import contextlib
import resource
import socket

import grpc
import harness
import pytest
from harness import wait_until


def test_router_outlives_a_lack_of_file_descriptors(plain_group):
    with harness.Server("router", "--worker", plain_group.address) as router:
        assert router.metric("process_max_fds") == resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        few = int(router.metric("process_open_fds")) + 10
        resource.prlimit(router.process.pid, resource.RLIMIT_NOFILE, (few, few))
        with contextlib.ExitStack() as stack:
            for port in [router.http_port] * 30 + [router.grpc_port] * 5:
                stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            wait_until(lambda: "out of file descriptors" in router.log())
        assert router.complete("Hello", max_tokens=1)["usage"]["prompt_tokens"] > 0
        wait_until(lambda: harness.pando("status", "--server", router.address).returncode == 0)


def test_the_largest_limit_on_connections_is_lowered_and_logged(plain_group):
    flags = ["--worker", plain_group.address, "--max-connections", 2**31 - 1]
    with harness.Server("router", *flags) as router:
        assert "lowered to fit ulimit -n" in router.log()
        assert harness.pando("status", "--server", router.address).returncode == 0


def test_a_watch_of_health_does_not_hold_the_shutdown(plain_group):
    flags = ["--worker", plain_group.address, "--drain-seconds", 1000]
    with (
        harness.Server("router", *flags) as router,
        grpc.insecure_channel(router.address) as channel,
    ):
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        assert next(watch) == b"\x08\x01"  # SERVING
        assert router.stop() == 0
        with pytest.raises(grpc.RpcError) as ended:
            list(watch)
        assert ended.value.code() == grpc.StatusCode.UNAVAILABLE
