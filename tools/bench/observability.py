"""Measures a scrape's time at full load, and what the status page and metrics cost in throughput.

    tools/with test python tools/bench/observability.py [-- WORKER FLAGS]

A cost of under 1% is lost in the noise of a direct comparison. So quiet windows alternate with
windows in which the page and the scrapes run many times too often, and the loss is scaled back.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PANDO = os.environ.get("PANDO_BINARY", str(Path(__file__).resolve().parents[1] / "pando"))
# An open page polls this often. Prometheus is taken to scrape as often, though 15 s is usual.
USUAL_PERIOD_SECONDS = 2.0
ROUNDS_PER_WINDOW = 25
WINDOW_SECONDS = 1.0


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def connect(port: int) -> http.client.HTTPConnection:
    return http.client.HTTPConnection("127.0.0.1", port, timeout=120)


def timed_get(connection: http.client.HTTPConnection, path: str) -> float:
    start = time.perf_counter()
    connection.request("GET", path)
    response = connection.getresponse()
    response.read()
    if response.status != 200:
        raise ConnectionError(f"GET {path} gave {response.status}")
    return time.perf_counter() - start


@contextlib.contextmanager
def running(*args: str) -> Iterator[int]:
    """Runs `pando ARGS`, and yields its HTTP port once it is ready."""
    port = free_port()
    command = [PANDO, *args, f"--http-port={port}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(ConnectionError):
                    timed_get(connect(port), "/readyz")
                    break
                time.sleep(0.1)
            else:
                raise SystemExit(f"this failed; run it to see why: {' '.join(command)}")
            yield port
        finally:
            process.terminate()


class Client:
    """Streams one request after another, and counts the tokens as they arrive."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.tokens = 0

    def run(self, port: int, stop: threading.Event) -> None:
        connection = connect(port)
        for turn in itertools.count():
            request = {
                "prompt": f"{turn} {self.number} Once upon a time",
                "max_tokens": 48 + self.number,
                "ignore_eos": True,
                "logprobs": 0,
                "stream": True,
            }
            headers = {"Content-Type": "application/json"}
            connection.request("POST", "/v1/completions", json.dumps(request), headers)
            response = connection.getresponse()
            if response.status != 200:
                raise ConnectionError(response.read().decode())
            for line in response:
                if stop.is_set():
                    return connection.close()
                if line.startswith(b"data: {"):
                    logprobs = json.loads(line[6:])["choices"][0]["logprobs"]
                    self.tokens += len(logprobs["tokens"]) if logprobs else 0


def measure(router: int, worker: int, clients: list[Client], pairs: int) -> dict[str, object]:
    connections = {"router": connect(router), "worker": connect(worker)}
    scrapes: dict[str, list[float]] = {name: [] for name in connections}

    def tokens_per_second(rounds: int) -> float:
        start, before = time.perf_counter(), sum(client.tokens for client in clients)
        for done in range(rounds):
            time.sleep(max(0, start + WINDOW_SECONDS * done / rounds - time.perf_counter()))
            timed_get(connections["router"], "/status.json")
            for name, connection in connections.items():
                scrapes[name].append(timed_get(connection, "/metrics") * 1000)
        time.sleep(max(0, start + WINDOW_SECONDS - time.perf_counter()))
        return (sum(client.tokens for client in clients) - before) / (time.perf_counter() - start)

    for _ in range(3):
        tokens_per_second(0)
    rates = [(tokens_per_second(0), tokens_per_second(ROUNDS_PER_WINDOW)) for _ in range(pairs)]
    quiet = statistics.mean(rate for rate, _ in rates)
    too_often = ROUNDS_PER_WINDOW * USUAL_PERIOD_SECONDS / WINDOW_SECONDS
    costs = [(without - watched) / quiet / too_often for without, watched in rates]
    figures = {"throughput_cost": statistics.mean(costs), "tokens_per_second": quiet}
    for name, times in scrapes.items():
        percentiles = statistics.quantiles(times, n=100)
        figures |= {f"{name}_scrape_p{p}_ms": percentiles[p - 1] for p in (50, 99)}
    return {
        "figures": figures,
        "spread": {"throughput_cost_standard_error": statistics.stdev(costs) / pairs**0.5},
        "times_too_often": too_often,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--clients", type=int, default=16, help="streams at once")
    parser.add_argument("--pairs", type=int, default=30, help="pairs of one-second windows")
    parser.add_argument("worker_flags", nargs="*")
    options = parser.parse_args()
    if options.clients < 1 or options.pairs < 2:
        parser.error("--clients must be at least 1, and --pairs at least 2")

    port, stop = free_port(), threading.Event()
    clients = [Client(number) for number in range(options.clients)]
    with (
        running(
            "worker", f"--grpc-port={port}", "--no-speculation", *options.worker_flags
        ) as worker,
        running("router", "--grpc-port=0", f"--worker=127.0.0.1:{port}") as router,
        ThreadPoolExecutor(len(clients)) as pool,
    ):
        streams = [pool.submit(client.run, router, stop) for client in clients]
        try:
            report = measure(router, worker, clients, options.pairs)
        finally:
            stop.set()
            for stream in streams:
                stream.result()
    print(json.dumps(report | {"settings": vars(options), "cpus": len(os.sched_getaffinity(0))}))


if __name__ == "__main__":
    main()
