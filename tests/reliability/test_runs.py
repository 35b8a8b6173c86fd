"""Short versions of tools/reliability. They are too short to say anything of speed or leaks."""

import json
import os
import subprocess

import harness

from tools.reliability_runs.chaos.faults import KINDS


def run(*arguments, binary=harness.BINARY):
    command = [harness.ROOT / "tools/reliability", *map(str, arguments), "--json"]
    variables = os.environ | {"PANDO_BINARY": str(binary)}
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    failures = report.get("failures", [])
    assert result.returncode == (1 if failures else 0)
    print(*failures, *report.get("notes", []), sep="\n")
    return report["figures"], failures


def test_every_kind_of_fault_leaves_answers_right_and_nothing_behind():
    figures, failures = run("chaos", "--faults", 20, "--requests", 800)
    assert not failures
    assert all(figures[f"{kind}_faults"] for kind in KINDS)
    assert figures["requests"] == 800
    assert figures["right"] > 600
    assert figures["failovers"] > 0


def test_chaos_notices_groups_whose_last_bits_differ(tmp_path):
    altered = tmp_path / "pando"
    altered.write_text(
        f'#!/bin/sh\ncase "$*" in *--disk-cache*) export PANDO_KV_DTYPE=f32 ;; esac\n'
        f'exec "{harness.BINARY}" "$@"\n'
    )
    altered.chmod(0o755)
    arguments = ["--faults", 1, "--requests", 30, "--kinds", "cancel"]
    figures, failures = run("chaos", *arguments, binary=altered)
    assert figures["wrong"] > 0
    assert failures == [f"{figures['wrong']} requests: wrong"]


def test_overload_is_refused_with_a_time_to_retry(tiny):
    model = tiny(hidden_size=1024, intermediate_size=4096, num_hidden_layers=4)[1]
    times = ["--seconds", 2, "--settle", 1, "--repeats", 1]
    figures, failures = run("overload", "--model", model, "--random-weights", *times)
    assert not [failure for failure in failures if "took" not in failure and "peak" not in failure]
    assert figures["refused_share"] > 0
    assert figures["overloaded_tokens_per_s"] > 0


def test_a_router_holds_open_streams():
    figures, failures = run("streams", "--streams", 150, "--messages", 1)
    assert not failures
    assert figures["http_streams"] == figures["grpc_streams"] == 150


def test_every_visitor_of_a_soak_gets_what_it_should():
    figures, failures = run("soak", "--seconds", 4, "--rate", 100)
    assert not [failure for failure in failures if " grew from " not in failure]
    assert figures["requests"] > 0
    assert figures["tp2_rank1_threads_end"] >= 1
