"""Tracing, saving and checking graphs, on a backend with no model."""

import json
import re
import shutil
import textwrap
from pathlib import Path

import harness
import pando
import pytest
from pando.examples.agent import agent
from pando.examples.tree_of_thought import tree_of_thought
from scripted import Scripted, line_of

# Written by version 0.1.0, and never to be written again.
STORED = Path(__file__).with_name("program_v1.json")


@pando.function
def review(s, text, tone="kind", drafts=2):
    s += pando.system("Be " + tone + ".")
    s += pando.user(f"Review: {text}")
    s += pando.assistant(pando.select("verdict", ["Good", "Too " + tone], method="sum"))
    forks = s.fork(drafts)
    for seed, f in enumerate(forks):
        f += pando.user("Why?" * (seed + 1))
        f += pando.assistant(
            pando.gen("why", max_tokens=8, temperature=0.7, seed=seed, logit_bias={7: -1.5})
        )
    forks.join()
    s += pando.user(" & ".join(f["why"] for f in forks))
    s += pando.assistant(pando.gen("grade", regex='"[A-D]"', stop="\n"))
    return {"grade": s["grade"]}


def test_a_graph_gives_what_the_function_gives_before_and_after_saving(tmp_path):
    expected = review.run("tea", backend=Scripted())
    assert expected["verdict"] == "Too kind"
    review.compile().save(tmp_path / "review.json")
    for program in (review.compile(), pando.load(tmp_path / "review.json"), pando.load(STORED)):
        assert program.arguments == {"text": None, "tone": "kind"}
        result = program.run("tea", backend=Scripted())
        assert result.variables() == expected.variables()
        assert result.text() == expected.text()
        assert re.sub(" +#.*", "", str(program)) == re.sub(" +#.*", "", str(review.compile()))
    assert len(review.compile(drafts=5).run(text="", backend=Scripted()).variables()) == 7


def test_independent_nodes_run_in_parallel_though_the_function_waits():
    @pando.function
    def program(s):
        for f in s.fork(2):
            f += "hold" + pando.gen("x")
            s += f["x"]

    backend = Scripted()
    result = program.compile().run(backend=backend, stream=True)
    harness.wait_until(lambda: len(backend.calls) == 2)
    backend.release.set()
    assert result.text() == "<4><4>"


def test_a_batch_first_warms_its_constant_prefix():
    @pando.function
    def program(s, question):
        s += "Examples. "
        s += f"Q: {question} A:" + pando.gen("answer")

    backend = Scripted()
    program.compile().run_batch([{"question": "a"}, {"question": "b"}], backend=backend)
    assert backend.warmed == [("Examples. Q: ", 0)]


def swallowing(value):
    try:
        return value == "yes"
    except Exception:
        return False


USES = [
    lambda s, x: s.extend("a" if x == "yes" else x),
    lambda s, x: s.extend(x or "a"),
    lambda s, x: s.extend("a" if x in {"a"} else x),
    lambda s, x: s.extend("a" if x in "abc" else x),
    lambda s, x: s.extend("a" if "a" in x else x),
    lambda s, x: s.extend("a" if re.search("a", x) else x),
    lambda s, x: s.extend("a" if re.search("a", f"{x}.") else "b"),
    lambda s, x: s.extend("a" if f"{x}." == "yes." else "b"),
    lambda s, x: s.extend(x.strip()),
    lambda s, x: s.extend(("a" + x)[:3]),
    lambda s, x: s.extend(f"{x}.".upper()),
    lambda s, x: s.extend(f"{x}\n".strip()),
    lambda s, x: s.extend(f"{x!r}"),
    lambda s, x: s.extend(f"{x:>9}"),
    lambda s, x: s.extend(json.dumps(f"{x}.")),
    lambda s, x: s.extend(json.loads(x)),
    lambda s, x: s.fork(int(x)),
    lambda s, x: s.extend(pando.gen(stop=x)),
    lambda s, x: s.extend(pando.gen(regex=f"{x}+")),
    lambda s, x: s.extend(pando.gen(x)),
    lambda s, x: s.extend("".join([x, x]).lower()),
    lambda s, x: s.extend(x * swallowing(x)),
    lambda s, x: s.extend(f"Doc: {x}"[:40]),
    lambda s, x: s.extend(f"Doc: {x}"[:10_000]),
    lambda s, x: s.extend(f"Doc: {x}"[100:200] + x),
    lambda s, x: s.extend(f"Was: {x}.".replace("\n", " ")),
    lambda s, x: s.extend(f"Was: {x}.".replace('"', "'")),
    lambda s, x: s.extend(textwrap.dedent(f"  Was:\n  {x}.")),
    lambda s, x: s.extend(x + pando.gen(json_schema={"enum": [f"{x}"]})),
    lambda s, x: s.text(),
]


@pytest.mark.parametrize("use", USES)
def test_a_program_that_needs_a_generated_value_cannot_be_traced(use):
    @pando.function
    def program(s):
        s += pando.gen("x")
        use(s, s["x"])

    with pytest.raises(pando.TraceError, match=r"^test_compiler.py:\d+: cannot trace"):
        program.compile()


@pytest.mark.parametrize(
    ("program", "mark", "named"),
    [(agent, '["action"]', "generated value 'action'"), (tree_of_thought, None, "its own run")],
)
def test_the_refusal_has_the_line(program, mark, named):
    line = line_of(program, mark) if mark else r"tree_of_thought.py:\d+"
    with pytest.raises(pando.TraceError, match=f"^{line}: .*{named}"):
        program.compile()


def test_a_join_of_one_value_does_not_hide_a_branch_on_another():
    @pando.function
    def program(s, a):
        s += " ".join(["Q", a]) + pando.select("x", [" yes", " no"])
        x = s["x"]
        if re.search("yes", x):
            s += " AGREED"
        s += x

    with pytest.raises(pando.TraceError, match=f"^{line_of(program, 're.search')}: cannot trace"):
        program.compile()


def test_an_argument_in_a_schema_is_refused():
    @pando.function
    def program(s, a):
        s += pando.gen("x", json_schema={"enum": [f"{a}"]})

    with pytest.raises(pando.TraceError, match=f"^{line_of(program, 'enum')}: .*argument 'a'"):
        program.compile()


def test_arguments():
    @pando.function
    def program(s, lines):
        for line in lines:
            s += line

    with pytest.raises(pando.TraceError, match=r"argument 'lines'; fix it with compile\(lines="):
        program.compile()
    assert program.compile(lines=["a", "b"]).run(backend=Scripted()).text() == "ab"
    for given, named in [({}, "needs"), ({"text": 1}, "is int"), ({"text": "", "x": ""}, "no arg")]:
        with pytest.raises(TypeError, match=named):
            review.compile().run(**given, backend=Scripted())


def test_limits_hold_in_a_trace():
    @pando.function
    def endless(s):
        while True:
            s += "a"

    with pytest.raises(pando.ProgramError, match="more than 4,096 nodes"):
        endless.compile()
    with pytest.raises(pando.ProgramError, match="1,200 branches in its forks"):
        pando.function(lambda s: [s.fork(600), s.fork(600)]).compile()


def text(**part):
    return {"append": {"parts": [part]}}


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"version": 3}, "version is 3"),
        ({"nodes": [{"id": 1, "show": {"media": {"data": "YQ=="}}}]}, "a show needs 2"),
        ({"version": 2, "nodes": [{"id": 1, "show": {}}]}, "must show one of"),
        ({"version": 2, "nodes": [{"id": 1, "show": {"argument": "q"}}]}, "unknown argument 'q'"),
        ({"nodes": [{"id": 1, "after": 1, **text(literal="a")}]}, "cycle"),
        ({"nodes": [{"id": 1, **text(variable=2)}, {"id": 2, "after": 1, "gen": {}}]}, "cycle"),
        ({"nodes": [{"id": 1, **text(variable=9)}]}, "unknown variable"),
        ({"nodes": [{"id": 1, **text(argument="q")}]}, "unknown argument 'q'"),
        ({"nodes": [{"id": 1, "join": {"nodes": [5]}}]}, "node 5, which does not exist"),
        ({"nodes": [{"id": 1, "gen": {}}] * 2}, "no other node has"),
        ({"nodes": [{"id": i + 1, "gen": {}} for i in range(4097)]}, "4,097 nodes"),
        ({"nodes": [{"id": 1, "fork": {"count": 1025}}]}, "1,025 branches"),
        ({"nodes": [{"id": 1, "gen": {"sampling": {"n": 2}}}]}, "sets n"),
        ({"nodes": [{"id": 1, "select": {}}]}, "0 choices"),
        ({"nodes": [{"id": 1}]}, "no step"),
        ({"nodes": [{"id": 1, "loop": {}}]}, "loop"),
        ({"nodes": []}, "result is node 1"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, changes, named):
    (path := tmp_path / "bad.json").write_text(json.dumps({"version": 1, "result": 1} | changes))
    with pytest.raises(pando.ProgramError, match=f"bad.json: .*{named}"):
        pando.load(path)


def test_a_file_may_have_been_saved_by_an_editor(tmp_path):
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "p.json").write_text(STORED.read_text(), encoding, newline="\r\n")
        assert pando.load(tmp_path / "p.json").name == "review"
    for content in (b"", b"[1]", b"\xff\x00\x01", b"[" * 100_000):
        (tmp_path / "p.json").write_bytes(content)
        with pytest.raises(pando.ProgramError, match="not a saved program"):
            pando.load(tmp_path / "p.json")


def test_a_graph_is_printed_and_drawn(tmp_path):
    program = review.compile()
    assert re.search(rf"join\(\d+, \d+\)  # {line_of(review, 'join()')}\n", str(program))
    program.draw(tmp_path / "review.dot")
    dot = (tmp_path / "review.dot").read_text()
    assert (dot.count("dashed"), dot.count("dotted")) == (2, 2)
    assert r"""regex='\"[A-D]\"', stop=['\\n']""" in dot
    if shutil.which("dot"):
        program.draw(tmp_path / "review.svg")
        assert "fork(2)" in (tmp_path / "review.svg").read_text()
    else:
        with pytest.raises(pando.Error, match="needs Graphviz"):
            program.draw(tmp_path / "review.svg")
