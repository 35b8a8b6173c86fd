"""The arithmetic and the page of `tools/compare engines`, on made-up measurements."""

import json
import statistics
from dataclasses import asdict
from xml.etree import ElementTree

import pytest

from tools.comparisons.engines import page
from tools.comparisons.engines.engine import Knob
from tools.comparisons.engines.figures import Ceilings, Result, figures
from tools.comparisons.engines.trials import search
from tools.comparisons.engines.workloads import PROGRAMS
from tools.comparisons.report import Report

DECODE = [
    Result("pando", 16, "decode", [100, 60, 90]),
    Result("llama.cpp", 16, "decode", [80, 40, 45]),
    Result("openvino", 16, "decode", [50], options=["threads=2"]),
    Result("transformers", 16, "decode", options=["threads=2"], note="stopped"),
    Result("pando", 8, "decode", [120, 120, 120]),
    Result("llama.cpp", 8, "decode", [100, 100, 100]),
    Result("openvino", 8, "decode", [150, 160, 200]),
]


def test_a_ratio_is_taken_turn_by_turn_against_the_best_peer_that_took_every_turn():
    samples = figures(DECODE, None)
    assert samples["decode_over_best_16"] == [1.25, 1.5, 2]
    assert samples["decode_over_best_8"] == [0.8, 0.75, 0.6]
    assert samples["decode_over_best"] == samples["decode_over_best_8"]
    assert "serving_over_best" not in samples


def test_a_precision_that_pando_did_not_run_leaves_no_figure_for_both():
    samples = figures([r for r in DECODE if (r.engine, r.bits) != ("pando", 8)], None)
    assert "decode_over_best_16" in samples
    assert "decode_over_best" not in samples


def test_programs_are_each_held_to_their_own_best_peer():
    rates = {"pando": [8, 8, 8, 8], "llama.cpp": [4, 1, 8, 1], "openvino": [1, 2, 1, 4]}
    results = [
        Result(engine, 16, workload, [rate])
        for engine in rates
        for workload, rate in zip(PROGRAMS, rates[engine], strict=True)
    ]
    assert figures(results, None)["programs_over_best"] == pytest.approx([2])
    assert "programs_over_best" not in figures(results[1:], None)


def test_more_memory_is_the_worse_and_shares_are_of_each_precisions_ceiling():
    memory = {("pando", 16): 300, ("llama.cpp", 16): 400, ("pando", 8): 220, ("llama.cpp", 8): 200}
    results = [Result(*key, "prefill", [450], peak_memory_mb=mb) for key, mb in memory.items()]
    samples = figures(results + DECODE, Ceilings(decode={16: 100, 8: 200}, prefill=600))
    assert samples["memory_over_llama_cpp"] == [1.1]
    assert samples["prefill_of_peak_8_llama_cpp"] == [0.75]
    assert statistics.median(samples["decode_of_bandwidth_8_openvino"]) == 0.8


def test_trials_keep_each_gain_and_are_limited_by_the_best_so_far():
    seconds, limits = {"ax": 5, "bx": 3, "cx": 4, "by": 2}, []

    def time(settings, limit):
        limits.append(limit)
        taken = seconds[settings["first"] + settings["second"]]
        return taken if limit is None or taken <= limit else None

    knobs = [Knob("first", ("a", "b", "c"), ()), Knob("second", ("x", "y"), ())]
    choice = search({"first": "a", "second": "x"}, knobs, time)
    assert choice["settings"] == {"first": "b", "second": "y"}
    assert [trial["seconds"] for trial in choice["trials"]] == [5, 3, None, 2]
    assert limits == [None, 5, 3, 3]


def test_the_page_is_rewritten_between_its_markers_and_says_where_a_peer_wins(tmp_path):
    names = ["model", "threads", "repeats", "prompts", "llama.cpp", "openvino", "transformers"]
    report = Report("engines", dict.fromkeys(names, "x"), figures(DECODE, None))
    report.results = [asdict(result) for result in DECODE]
    file = tmp_path / "engines.md"
    file.write_text("Before\n<!-- results -->\nstale\n<!-- end of results -->\nAfter\n")
    page.rewrite(json.loads(report.to_json()), file)

    lines = file.read_text().splitlines()
    assert (lines[0], lines[-1]) == ("Before", "After")
    assert "stale" not in lines
    assert "| `decode_over_best` | 1.50 (1.25 to 2.00) | 0.75 (0.60 to 0.80) |" in lines
    assert "| `decode` | 16 | 90 (60 to 100) | 45 (40 to 80) | 50 (once) | stopped |" in lines
    assert [line for line in lines if line.startswith("- ")] == [
        "- openvino is 1.33 times as fast on `decode` at 8 bits."
    ]
    ElementTree.parse(tmp_path / "engines.svg")

    file.write_text("No markers\n")
    with pytest.raises(ValueError, match="lacks the lines"):
        page.rewrite(json.loads(report.to_json()), file)
    assert file.read_text() == "No markers\n"
