"""The language itself, on a backend with no model."""

import asyncio
import gc
import itertools
import threading
import tracemalloc

import harness
import pando
import pytest
from scripted import Scripted, failing_on, line_of


@pando.function
def ask(s, question):
    s += question + pando.gen("answer")
    return s["answer"]


def test_primitives_make_the_prompt_in_order():
    @pando.function
    def program(s):
        s += "a" + pando.gen("x") + "b"
        s.extend(pando.select("y", ["1", "333", "22"]))
        ask(s, s["y"])
        assert "x" in s
        assert s.text() == "a<1>b333333<11>"
        assert s.variable("y").scores == (-1, -1 / 3, -1 / 2)
        return ask.run("nested", backend=s.backend).returned

    result = program.run(backend=Scripted())
    assert (result["x"], result["y"], result["answer"]) == ("<1>", "333", "<11>")
    assert result.returned == "<6>"
    assert result.usage == pando.Usage(1 + 1 + 11, 0, 8)
    assert "z" not in result
    with pytest.raises(KeyError, match="no variable 'z' here"):
        result["z"]


def test_adding_does_not_block_and_a_read_waits_only_for_its_variable():
    backend = Scripted()

    @pando.function
    def program(s):
        s += "p" + pando.gen("shared")
        forks = s.fork(3)
        forks[0] += "hold" + pando.gen("x")
        forks[1] += " hold" + pando.gen("x")
        forks[2] += "quick" + pando.gen("x")
        forks.join()
        s += pando.gen("after")
        assert (forks[2]["x"], forks[0]["shared"]) == ("<9>", "<1>")
        harness.wait_until(lambda: len(backend.calls) >= 4)
        assert "p<1>" not in backend.calls
        backend.release.set()

    result = program.run(backend=backend)
    assert backend.warmed == [("p<1>", 1)]
    assert backend.calls[-1] == "p<1>"
    assert [each.branch for each in result.variables()] == ["", "0", "1", "2", ""]


def test_roles_make_messages():
    @pando.function
    def program(s):
        s += pando.system("S")
        with s.user():
            s += "U"
            forks = s.fork(1)
        forks[0] += "!" + pando.assistant(pando.gen("x"))
        s += pando.assistant("A" + forks[0]["x"])

    result = program.run(backend=Scripted())
    assert result.messages() == [
        {"role": "system", "content": "S"},
        {"role": "user", "content": "U"},
        {"role": "assistant", "content": "A<3>"},
    ]
    assert result.text() == "system: S\nuser: U\nassistant: A<3>" == "".join(result.text_iter())


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (lambda s: s.extend("a" + pando.user("b")), "follows text that is in no message"),
        (lambda s: s.extend(pando.user("b") + "a"), "put text in a message"),
        (lambda s: s.extend(pando.user(pando.assistant(""))), "inside a user one"),
        (lambda s: s.extend(7), "not int"),
        (lambda s: s.extend(f"a{pando.gen()}"), "with \\+"),
        (lambda s: s.fork(1025), "0 to 1,024"),
        (lambda s: s["x"], "no variable 'x'"),
        (lambda s: pando.gen(max_token=3), "no setting 'max_token'"),
        (lambda s: pando.gen(max_tokens="3"), "max_tokens cannot be '3'"),
        (lambda s: pando.gen(regex="a", grammar="b"), "one of regex and grammar"),
        (lambda s: pando.gen(choices=[]), "choices is empty"),
        (lambda s: pando.gen(["a"]), "name is text"),
        (lambda s: pando.select("x", "yes"), "list of choices"),
        (lambda s: pando.select("x", ["a", ""]), "none empty"),
        (lambda s: pando.select("x", ["a"], method="max"), "method is 'max'"),
    ],
)
def test_a_mistake_is_named_with_its_line(body, named):
    line = f"test_interpreter.py:{body.__code__.co_firstlineno}: "
    with pytest.raises((pando.ProgramError, TypeError, KeyError), match=f"{line}.*{named}"):
        pando.function(body).run(backend=Scripted())


@pando.function
def branches(s, read):
    forks = s.fork(2)
    forks[0] += "good" + pando.gen("x")
    forks[1] += "bad" + pando.gen("x")
    forks[1] += pando.gen("later")
    forks.join()
    s += pando.gen("before")
    if read:
        s += forks[1]["later"] + pando.gen("after")


@pytest.mark.parametrize("compiled", [False, True])
def test_a_failed_branch_is_raised_only_where_it_is_read(compiled):
    def run(read):
        program, item = (
            (branches.compile(read=read), {}) if compiled else (branches, {"read": read})
        )
        return program.run_batch([item], backend=Scripted(failing_on("bad")))[0]

    assert run(read=False).error is None
    result = run(read=True)
    assert result["before"] == "fine"
    for read in (lambda: result["after"], result.text, lambda: list(result.text_iter())):
        with pytest.raises(pando.CallError) as caught:
            read()
        assert str(caught.value) == f"{line_of(branches, 'bad')}: no good"
        assert caught.value.code == "INVALID_ARGUMENT"


def test_an_exception_in_the_function_cancels_its_calls():
    backend = Scripted()

    @pando.function
    def program(s):
        s += "hold" + pando.gen()
        harness.wait_until(lambda: backend.calls)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        program.run(backend=backend)
    harness.wait_until(lambda: backend.cancelled)


def test_a_failed_item_keeps_the_rest_of_its_batch(capsys):
    items = [{"question": "a"}, {"question": "bad"}, {"wrong": 1}, None, {"question": "b"}]
    results = ask.run_batch(items, backend=Scripted(failing_on("bad")), progress_bar=True)
    errors = [type(result.error) for result in results]
    assert errors == [type(None), pando.CallError, TypeError, TypeError, type(None)]
    assert [results[0].text(), results[4].text()] == ["afine", "bfine"]
    with pytest.raises(TypeError, match="wrong"):
        results[2]["answer"]
    assert "5/5" in capsys.readouterr().err


def test_a_stream_gives_text_before_the_program_ends():
    @pando.function
    def program(s):
        s += "a" + pando.gen("x") + "hold" + pando.gen("y")

    backend = Scripted()
    result = program.run(backend=backend, stream=True)
    assert "".join(itertools.islice(itertools.chain.from_iterable(result.text_iter()), 8)) == (
        "a<1>hold"
    )
    result.cancel()
    assert result["x"] == "<1>"
    assert result.error.code == "CANCELLED"

    backend.release.set()
    assert "".join(program.run(backend=backend, stream=True).text_iter("y")) == "<8>"


def test_asyncio():
    @pando.function
    async def program(s, question):
        s += question + pando.gen("answer")
        return await s.get_async("answer")

    backend = Scripted()

    async def main():
        held = [asyncio.create_task(p.run_async("hold", backend=backend)) for p in (program, ask)]
        for each in (program, ask, ask.compile()):
            assert await (await each.run_async("ab", backend=backend)).get_async("answer") == "<2>"
        streamed = program.run("abc", backend=backend, stream=True)
        assert "".join([piece async for piece in streamed.text_async_iter()]) == "abc<3>"
        await asyncio.to_thread(harness.wait_until, lambda: backend.calls.count("hold") == 2)
        for task in held:
            task.cancel()

    asyncio.run(main())
    harness.wait_until(lambda: len(backend.cancelled) == 2)
    assert program.compile().run("a", backend=backend)["answer"] == "<1>"


def test_ten_thousand_programs_run_in_bounded_threads_and_memory():
    backend = Scripted()
    threads = threading.active_count()
    items = ({"question": str(number)} for number in range(10_000))
    for number, result in enumerate(ask.run_iter(items, backend=backend, concurrency=8)):
        assert result.text().startswith(f"{number}<")
        assert threading.active_count() <= threads + 8 + 2
        backend.calls.clear()
        if number == 7_000:
            tracemalloc.start()
    gc.collect()
    left, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert number == 9_999
    assert peak < 2_000_000
    assert left < 300_000


@pando.function
def delegate(s, question):
    return ask.run(question, backend=s.backend)["answer"]


@pytest.mark.parametrize("program", [ask, delegate])
def test_closing_a_batch_cancels_it(program):
    backend = Scripted()
    items = itertools.chain([{"question": "a"}], itertools.repeat({"question": "hold"}))
    batch = program.run_iter(items, backend=backend, concurrency=3)
    next(batch)
    harness.wait_until(lambda: len(backend.calls) == 4)
    batch.close()
    harness.wait_until(lambda: len(backend.cancelled) == 3)


def test_max_calls_holds_back_the_rest_of_a_fork():
    backend = Scripted(max_calls=2)

    @pando.function
    def program(s):
        for f in s.fork(1024):
            f += "hold" + pando.gen()
        harness.wait_until(lambda: len(backend.calls) >= 2)
        s += "."
        s.text()
        assert len(backend.calls) == 2
        backend.release.set()

    assert len(program.run(backend=backend).variables()) == 1024


def test_errors_lists_each_failed_call_once():
    result = branches.run(read=False, backend=Scripted(failing_on("bad")))
    assert [str(error) for error in result.errors] == [f"{line_of(branches, 'bad')}: no good"]


def test_a_run_is_not_done_before_its_error_is_set(monkeypatch):
    end, done = pando.run.Run._end, []

    def watched(run, cell, error):
        done.append(run.done)
        end(run, cell, error)

    monkeypatch.setattr(pando.run.Run, "_end", watched)
    backend = Scripted(failing_on("hold"))
    program = pando.function(lambda s: s.extend("hold" + pando.gen("x")))
    result = program.run(backend=backend, stream=True)
    harness.wait_until(lambda: result._run.closed)
    backend.release.set()
    assert result.error.code == "INVALID_ARGUMENT"
    assert done == [False, False]


def test_a_cancelled_task_cancels_the_runs_that_it_started():
    @pando.function
    async def program(s):
        await ask.run("hold", backend=s.backend, stream=True).get_async("answer")

    backend = Scripted()

    async def main():
        task = asyncio.create_task(program.run_async(backend=backend))
        await asyncio.to_thread(harness.wait_until, lambda: backend.calls)
        task.cancel()

    asyncio.run(main())
    harness.wait_until(lambda: backend.cancelled, timeout=10)
