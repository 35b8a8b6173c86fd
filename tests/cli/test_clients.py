"""`generate`, `chat`, `status` and the examples, against a real cluster."""

import contextlib
import json
import os
import re
import select
import subprocess
import sys

import harness
import pytest
from harness import ROOT, Server

GREEDY = ["--temperature", 0, "--max-tokens", 8]
EXAMPLE = os.environ.get("PANDO_EXAMPLE_CLIENT", ROOT / "bazel-bin/examples/client")


@pytest.fixture(scope="module")
def router(tiny):
    with harness.cluster(tiny(), router=["--max-requests", 4]) as router:
        yield router


@pytest.fixture
def run(router):
    assert router.post("/flush_cache").ok
    return lambda *args, **options: harness.pando(*args, "--server", router.address, **options)


def completion(router, prompt, **fields):
    return router.complete(prompt, **{"max_tokens": 8, **fields})["choices"][0]["text"]


def reply(router, *turns, max_tokens=8):
    messages = [{"role": role, "content": content} for role, content in turns]
    body = {"messages": messages, "temperature": 0, "max_tokens": max_tokens}
    return router.post("/v1/chat/completions", body).json()["choices"][0]["message"]["content"]


def printed(text):
    """As it reads from a pipe in text mode."""
    return re.sub("\r\n?", "\n", text + "\n")


def results(output):
    return [json.loads(line) for line in output.split("\n")[:-1]]


class Terminal:
    """A command whose controlling terminal is a pty."""

    def __init__(self, *args):
        self.master, slave = os.openpty()
        command = ["setsid", "--ctty", "--wait", harness.BINARY, *map(str, args)]
        streams = {"stdin": slave, "stdout": slave, "stderr": slave}
        self.process = subprocess.Popen(command, env=harness.environment(), **streams)
        os.close(slave)

    def type(self, keys, until):
        os.write(self.master, keys.encode())
        seen = b""
        while not re.search(until, seen.decode(errors="replace"), re.DOTALL):
            assert select.select([self.master], [], [], 60)[0], seen
            seen += os.read(self.master, 4096)
        return seen.decode(errors="replace")

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)


def test_generate_prints_the_answer_and_notes_the_cache(router, run):
    cold = run("generate", "hello", "world", *GREEDY)
    warm = run("generate", *GREEDY, input="hello world\n")
    assert cold.stdout == warm.stdout == printed(completion(router, "hello world"))
    tokens = router.complete("hello world", max_tokens=0)["usage"]["prompt_tokens"]
    assert cold.stderr.startswith(f"[0 of {tokens} prompt tokens cached")
    assert warm.stderr.startswith(f"[{tokens - 1} of {tokens} prompt tokens cached")
    assert f"worker {router.workers[0].address}" in warm.stderr


@pytest.mark.parametrize("prompt", ["[INST] a, b [/INST]", "[[aa]]", "[]", "++", "{}", "status"])
def test_a_prompt_reaches_the_model_as_typed(router, run, prompt):
    answer = json.loads(run("generate", prompt, *GREEDY, "--json").stdout)
    expected = router.complete(prompt, max_tokens=8)
    assert answer["usage"]["prompt_tokens"] == expected["usage"]["prompt_tokens"]
    assert answer["choices"][0]["text"] == expected["choices"][0]["text"]


def test_generate_passes_its_sampling_flags(router, run):
    fields = {"temperature": 1.5, "top_k": 50, "top_p": 0.9, "min_p": 0.01, "seed": 7}
    fields |= {"repetition_penalty": 1.3, "max_tokens": 30}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in fields.items()]
    answer = json.loads(run("generate", "hi", *flags, "--ignore-eos", "--json").stdout)
    assert answer["choices"][0]["text"] == completion(router, "hi", ignore_eos=True, **fields)
    assert answer["usage"]["completion_tokens"] == 30
    assert answer["worker"] == router.workers[0].address


def test_generate_as_a_chat(router, run):
    result = run("generate", "hi", "--system", "Be brief.", *GREEDY)
    assert result.stdout == printed(reply(router, ("system", "Be brief."), ("user", "hi")))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["hi", "--model", "other"], "other"),
        (["x" * 5000], "4,096"),
        ([os.fsdecode(b"\xff")], "not valid UTF-8"),
        (["hi", "--max-tokens", 4000, "--ignore-eos", "--timeout", 0.001, "--json"], "eadline"),
        (["--input", "missing.jsonl"], "missing.jsonl"),
    ],
)
def test_generate_names_the_cause(run, args, message):
    result = run("generate", *args)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    "args", [["generate", "hi"], ["generate", "--input", "-"], ["chat"], ["status"]]
)
def test_no_router(args):
    address = f"127.0.0.1:{harness.free_port()}"
    result = harness.pando(*args, "--server", address, input='{"prompt": "hi"}')
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert f"no router answers at {address}" in result.stderr
    assert "refused" in result.stderr


def test_a_batch_is_whole_and_ordered_though_the_router_is_full(router, run):
    lines = [{"id": i, "prompt": f"number {i}", "maxTokens": 40 - i} for i in range(30)]
    text = "\n".join(map(json.dumps, lines))
    result = run("generate", "--input", "-", *GREEDY, "--concurrency", 12, input=text)
    assert result.returncode == 0, result.stderr
    assert [(r["id"], r["choices"][0]["text"]) for r in results(result.stdout)] == [
        (line["id"], completion(router, line["prompt"], max_tokens=line["maxTokens"]))
        for line in lines
    ]
    assert "100% (30 of 30)" in result.stderr


def test_a_bad_line_harms_no_other(router, run, tmp_path):
    lines = [
        (b'\xef\xbb\xbf{"prompt": "a"}', None),
        (b'{"prompt": "a"', "JSON"),
        (b"7", "not a JSON object"),
        (b'{"promt": "a"}', 'field "promt": no such field'),
        (b'{"prompt": 5}', "(prompt: string)"),
        (b'{"prompt": "\xff"}', "UTF-8"),
        (b'{"prompt": "a", "sampling": {"top_p": 7}}', "top_p"),
        (b"{}", "prompt"),
        (b'{"messages": [{"role": "user", "content": "a"}], "sampling": {"n": 2}}', None),
    ]
    path = tmp_path / "batch.jsonl"
    path.write_bytes(b"\r\n\r\n".join(line for line, _ in lines))
    result = run("generate", "--input", path, *GREEDY, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["failed"]) == (1, 7)
    for i, ((_, cause), answer) in enumerate(zip(lines, report["results"], strict=True)):
        assert answer["line"] == 2 * i + 1
        assert cause in answer["error"]["message"] if cause else "error" not in answer
        assert (f"line {2 * i + 1}: " in result.stderr) == bool(cause)
    assert [c["text"] for c in answer["choices"]] == [reply(router, ("user", "a"))] * 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"\n", "holds no request"),
        ('{"prompt": "a"}'.encode("utf-16"), "UTF-16"),
        (b'[{"prompt": "a"}]', "not JSON Lines"),
    ],
)
def test_a_file_that_is_no_batch(run, tmp_path, body, message):
    (tmp_path / "batch").write_bytes(body)
    result = run("generate", "--input", tmp_path / "batch")
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_a_batch_draws_a_bar_on_a_terminal(router, tmp_path):
    (tmp_path / "batch").write_text('{"prompt": "a"}\n' * 2)
    args = ["generate", "--input", tmp_path / "batch", "--server", router.address, *GREEDY]
    with contextlib.closing(Terminal(*args)) as terminal:
        assert "\r[" + "#" * 24 + "] 100% (2 of 2)" in terminal.type("", until="tokens cached")


def test_chat_keeps_the_conversation(router, run):
    result = run("chat", "--system", "s", *GREEDY, input="one\n\ntwo\n/reset\none\n/exit\nlate\n")
    opening = [("system", "s"), ("user", "one")]
    first = reply(router, *opening)
    second = reply(router, *opening, ("assistant", first), ("user", "two"))
    assert result.stdout == "".join(map(printed, [first, second, first]))
    (cold, length), (hit, _), _ = re.findall(r"\[(\d+) of (\d+) ", result.stderr)
    assert (int(cold), int(hit) >= int(length) - 1) == (0, True)


def test_chat_on_a_terminal(tiny):
    # The answer would take minutes, so that Ctrl-C always comes during it.
    flags = [*tiny(max_position_embeddings=200_000), "--kv-tokens", 200_000]
    with harness.cluster(flags) as router:
        args = ["chat", "--server", router.address, "--max-tokens", 190_000, "--ignore-eos"]
        with contextlib.closing(Terminal(*args)) as terminal:
            terminal.type("", until="> $")
            assert "\x1b" not in terminal.type("hello\n", until="hello.{1000}")
            terminal.type("\x03", until=r"\^C.*\n> $")
            worker = router.workers[0]
            harness.wait_until(lambda: worker.metric("pando_worker_requests") == 0)
            terminal.type("\x03", until="leaves.*> $")
            terminal.type("/help\n", until="/reset starts over.*> $")
            terminal.type("\x04", until="\n")
            assert terminal.process.wait(60) == 0


def test_status_draws_the_tree(router, run):
    for ending in ["x" * 20, "y" * 10]:
        router.complete("s" * 40 + ending, max_tokens=0)
    shared = len(router.post("/tokenize", {"prompt": "s" * 40}).json()["tokens"])
    text = run("status").stdout
    assert f"Group {router.workers[0].address}: ready" in text
    edges = re.findall(r"^( +)[├└]─ ▇+ (\d+) tokens", text, re.MULTILINE)
    assert sorted((len(indent), int(n)) for indent, n in edges) == [(4, shared), (7, 10), (7, 20)]
    (group,) = json.loads(run("status", "--json").stdout)["groups"]
    assert group["load"]["evictable_kv_tokens"] == shared + 30


def test_status_says_why_a_router_is_not_ready():
    worker = f"127.0.0.1:{harness.free_port()}"
    with Server("router", "--worker", worker, ready=False) as router:
        router.wait_ready("/healthz")
        text = harness.pando("status", "--server", router.address).stdout
    assert ": not ready" in text
    assert f"Group {worker}: " in text


@pytest.mark.parametrize("language", ["c++", "python"])
def test_the_examples_stream_cancel_and_set_a_deadline(tiny, stubs, language):
    command = [EXAMPLE] if language == "c++" else [sys.executable, ROOT / "examples/client.py"]
    env = harness.environment({"PYTHONPATH": stubs, "PYTHONUTF8": 1, "no_proxy": "127.0.0.1"})
    # Large enough that the 900 tokens which the examples cut short would take many seconds.
    model = tiny(hidden_size=512, intermediate_size=4096, num_hidden_layers=16)
    with harness.cluster([*model, "--kv-tokens", 2048]) as router:
        output = subprocess.check_output([*command, router.address], env=env, text=True)
        worker = router.workers[0]
        harness.wait_until(lambda: worker.metric("pando_worker_requests") == 0)
        assert worker.metric("pando_worker_generated_tokens_total") < 900
        answer = reply(router, ("user", "Why is the sky blue?"), max_tokens=32)
    assert output.startswith(printed(answer) + "cached: ")
    assert re.search(r"cached: 0 of \d+ .*\nstream: done\ncancel: done\ndeadline: done\n$", output)


def test_a_lines_constraint_replaces_that_of_the_flags(run):
    lines = [{"prompt": "a", "choices": ["b"], "logit_bias": {"122": 100}}]
    lines += [{"prompt": "a", "regex": "c"}, {"prompt": "a"}]
    text = "\n".join(map(json.dumps, lines))
    result = run("generate", "--input", "-", *GREEDY, "--choice", "z", input=text)
    assert result.returncode == 0, result.stderr
    assert [r["choices"][0]["text"] for r in results(result.stdout)] == ["b", "c", "z"]


@pytest.mark.parametrize("line", ['{"id": 7}', '{"prompt": null}'])
def test_a_system_message_does_not_stand_in_for_a_lines_prompt(run, line):
    result = run("generate", "--input", "-", "--system", "s", *GREEDY, input=line)
    assert result.returncode == 1
    assert "prompt" in results(result.stdout)[0]["error"]["message"]
