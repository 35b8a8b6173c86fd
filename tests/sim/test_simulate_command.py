"""The traces that `pando simulate` reads, and what it writes."""

import html.parser
import json

import harness
import pytest
from simulation import line, simulate, write_trace

LINES = [line(0, [1, 2]), line(0, [7]), line(5000, [1, 2, 3]), line(9000, [1, 4])]
GOOD = json.loads(LINES[0])


def test_untidy_trace_reads_as_the_clean_one(tmp_path):
    path = write_trace(tmp_path, LINES)
    clean = simulate("--trace", path)
    assert clean["hit_rate"] == clean["pooled_hit_rate"] == 3 / 8
    path.write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n  \r\n".join(reversed(LINES)).encode())
    assert simulate("--trace", path) == clean


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ('{"timestamp": 0,', "not a JSON object"),
        ("[1]", "not a JSON object"),
        ("{}", '"timestamp" is missing'),
        ({"timestamp": "noon"}, '"timestamp" must be a number'),
        ({"timestamp": 1e18}, "over a year after that of line 1"),
        ({"input_length": 0}, '"input_length" must be a whole number from 1'),
        ({"input_length": 1e300}, '"input_length" must be a whole number'),
        ({"output_length": -1}, '"output_length" must be a whole number from 0'),
        ({"output_length": 1.5}, '"output_length" must be a whole number'),
        ({"hash_ids": [1, "x"]}, '"hash_ids" must be a list of whole numbers'),
        ({"hash_ids": [1]}, "has 1 ids, but 1,024 tokens make 2 blocks of 512"),
        ({"tenant": 5}, '"tenant" must be a string'),
    ],
)
def test_bad_line_is_named_by_number(tmp_path, bad, message):
    text = bad if isinstance(bad, str) else json.dumps(GOOD | bad)
    result = harness.pando("simulate", "--trace", write_trace(tmp_path, [LINES[0], "", text]))
    assert (result.returncode, result.stdout) == (1, "")
    assert "trace.jsonl: line 3: " in result.stderr
    assert message in result.stderr


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 2, "one of --trace and --workload"),
        (["--trace", "/dev/null"], 1, "no requests"),
        (["--trace", "missing.jsonl"], 1, "missing.jsonl"),
        (["--workload", "chat", "--workers", 0], 2, "--workers"),
        (["--workload", "chat", "--speed", 0], 2, "--speed"),
        (["--workload", "chat", "--warm-up", 1e9], 2, "leaves no request"),
        (["--workload", "chat", "--compare-workers", "4,x"], 2, "--compare-workers"),
        (["--workload", "chat", "--seeds", 2], 2, "--seeds needs --faults"),
        (["--workload", "chat", "--faults", 2, "--warm-up", 1], 2, "--faults cannot go with"),
        (["--workload", "chat", "--copies", 100_000], 1, "too many"),
        (["--workload", "chat", "--report", "/dev/null/x"], 1, "cannot write /dev/null/x"),
    ],
)
def test_wrong_call(flags, status, message):
    result = harness.pando("simulate", *flags)
    assert result.returncode == status
    assert message in result.stderr


def test_odd_requests_end(tmp_path):
    month = 30 * 24 * 3600 * 1000
    lines = [line(0, [1], output=0), line(1, [1, 2, 3, 4]), line(month, [1], output=5000)]
    result = simulate("--trace", write_trace(tmp_path, lines), "--kv-tokens", 2000)
    assert (result["answered"], result["refused"]) == (1, 2)
    dead = simulate("--workload", "chat", "--requests", 50, "--workers", 1, "--deaths", 1)
    assert dead["answered"] + dead["failed"] == 50 > dead["answered"]


# What TensorRT-LLM 0.12 published for these GPUs, at 2,048 tokens in and 2,048 out.
@pytest.mark.parametrize(
    ("preset", "published"), [("llama-3-8b", 2268), ("llama-70b", 1210), ("mixtral", 1946)]
)
def test_cost_model_is_near_published_throughput(tmp_path, preset, published):
    trace = write_trace(tmp_path, [line(0, [i] * 4, output=2048) for i in range(300)])
    result = simulate("--trace", trace, "--preset", preset, "--workers", 1, "--concurrency", 100)
    assert 0.75 < result["output_tokens_per_s"] / published < 1.5


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text.append(data)


def test_report_has_plots_and_shows_a_files_name_as_text(tmp_path):
    trace = write_trace(tmp_path, LINES, name="<script>&.jsonl")
    report = tmp_path / "report.html"
    flags = ("--trace", trace, "--compare-workers", "1,2", "--report", report)
    result = harness.pando("simulate", *flags)
    assert "37.5%" in result.stdout
    assert "simulating requests" in result.stderr
    page = Page(report.read_text())
    assert page.tags.count("svg") == 6
    assert "script" not in page.tags
    assert {str(trace), "37.5%"} <= set(page.text)
    assert [run["workers"] for run in simulate(*flags)["compared"]] == [1, 2]


def test_bench_router_indexes_ten_million_blocks():
    result = harness.pando("bench", "router", "--json", "--repeats", 1, "--requests", 50)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    figures = report["figures"]
    assert int(report["settings"]["blocks"].replace(",", "")) >= 10_000_000
    assert 8 <= figures["index_bytes_per_block"] <= 48
    assert {"route_p99_us", "hash_100k_tokens_us", "events_per_s", "added_p50_us"} <= set(figures)
