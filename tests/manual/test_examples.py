"""Runs each page's commands and Python blocks, in order, against real servers."""

import json
import re

import pytest
from harness import ROOT
from manual import exceptions, existence
from manual.pages import PAGES, examples
from manual.terminal import Terminal

from media import pictures

EXAMPLES = [example for page in PAGES for example in examples(page)]


def to_run(page):
    runnable = [each for each in examples(page) if each.language in ("sh", "python")]
    return [each for each in runnable if not exceptions.rules_for(each)]


def shown(page, language):
    return next(each.text for each in examples(page) if each.language == language)


@pytest.fixture
def terminal(tmp_path):
    """Its folder has the files that pages mention. Its model is tiny, and takes pictures."""
    config = json.loads((ROOT / "tests/vision/samples/config.json").read_text())
    config["text_config"]["max_position_embeddings"] = 1024
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "photo.jpg").write_bytes(pictures.encode(pictures.draw(), "JPEG"))
    (tmp_path / "question.txt").write_text("Why?\n")
    line = json.loads(shown("docs/simulator.md", "json"))
    trace = [json.dumps(line | {"timestamp": 1000 * second}) + "\n" for second in range(20)]
    (tmp_path / "requests.jsonl").write_text("".join(trace))
    with Terminal(tmp_path, tmp_path) as opened:
        yield opened


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if to_run(page)])
def test_page(page, terminal, smollm):
    for example in to_run(page):
        if example.language == "sh":
            terminal.sh(example.text)
        else:
            terminal.python(exceptions.PRELUDES.get(page, "") + example.text)


def test_the_readme_prints_what_it_shows(terminal, smollm):
    serve, generate, *rest = [example.text for example in to_run("README.md")]
    answer, figures = shown("README.md", "text").splitlines()
    terminal.default_model = None
    assert "SmolLM2-135M-Instruct" in terminal.sh(serve)
    assert "[0 of " in terminal.sh(generate)
    printed = terminal.sh(generate)
    assert printed.startswith(answer.partition(".")[0])
    assert figures.partition(";")[0] in printed
    for command in rest:
        terminal.sh(command)


def test_what_every_command_names_exists():
    found = {each: existence.complaints(each.text) for each in EXAMPLES if each.language == "sh"}
    assert {each: complaints for each, complaints in found.items() if complaints} == {}


def test_no_block_escapes_by_its_language():
    assert {each.language for each in EXAMPLES} <= {
        "sh",
        "python",
        "json",
        "yaml",
        "promql",
        "text",
        "",
    }
    for each in EXAMPLES:
        assert each.language or not re.match(r"pando |tools/|curl |import ", each.text), each


def test_every_exception_is_still_needed():
    used = {rule for example in EXAMPLES for rule in exceptions.rules_for(example)}
    assert {*exceptions.RUN_ELSEWHERE, *exceptions.NOT_RUN} - used == set()
    assert [test for *_, test in exceptions.RUN_ELSEWHERE if not (ROOT / test).exists()] == []


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("make install", "list this in exceptions.py"),
        ("curl localhost:8000/v1/absent", "404"),
        ("pando serve --workers 0", "must be a whole number"),
    ],
)
def test_a_wrong_command_fails(terminal, command, message):
    with pytest.raises(AssertionError, match=message):
        terminal.sh(command)


@pytest.mark.parametrize(
    "command",
    [
        "pando sevre",
        "tools/pando serve --worker-count 2",
        "pando serve --device tpu",
        "pando bench absent",
        "tools/absent",
        "tools/package --absent",
        "tools/test absent",
        "tools/with absent true",
        "tools/bazelw build //cli:absent",
        "kubectl get pods --absent",
        "kubectl logs job/absent",
        "kubectl apply -k deploy/k8s/overlays/absent",
        "docker build --target absent .",
    ],
)
def test_a_wrong_name_is_found(command):
    assert len(existence.complaints(command)) == 1
