"""Programs on a cluster whose model has random weights and a token for each byte."""

import dataclasses
import importlib
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import harness
import pando
import pydantic
import pytest
from pando.examples import NAMES
from scripted import line_of

GREEDY = {"temperature": 0}
WAYS = {
    "interpreted": lambda program: program,
    "compiled": lambda program: program.compile().in_process(),
    "in the cluster": lambda program: program.compile(),
}
ways = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def apart_from_the_cache(result):
    return [
        dataclasses.replace(each, usage=dataclasses.replace(each.usage, cached_tokens=0))
        for each in result.variables()
    ]


@pytest.mark.parametrize("name", NAMES)
def test_an_example_gives_the_same_variables_in_every_way(runtime, name):
    module = importlib.import_module(f"pando.examples.{name}")
    traceable = name not in ("agent", "tree_of_thought")
    first, *others = [
        way(getattr(module, name)).run(**module.SAMPLE, backend=runtime, defaults=GREEDY)
        for way in list(WAYS.values())[: 3 if traceable else 1]
    ]
    assert first.error is None
    assert all(each.logprobs and each.usage.prompt_tokens for each in first.variables())
    for other in others:
        assert other.text() == first.text()
        assert apart_from_the_cache(other) == apart_from_the_cache(first)


@ways
def test_a_fork_computes_its_prefix_once_in_one_rpc_or_many(runtime, way):
    @pando.function
    def program(s, text):
        s += text
        for number, f in enumerate(s.fork(8)):
            f += f"{number}:" + pando.gen("x", max_tokens=1)

    result = way(program).run("abc" * 200, backend=runtime)
    shared = 1 + 600  # With the start token.
    assert [each.usage.cached_tokens for each in result.variables()] == [shared] * 8
    assert result.usage.prompt_tokens - result.usage.cached_tokens == shared + 8 * 2


@ways
def test_defaults_are_merged_alike(runtime, way):
    @pando.function
    def program(s):
        s += "a" + pando.gen("x", max_tokens=9, stop="zz", logit_bias={98: 90})

    defaults = {"max_tokens": 2, "temperature": 0, "stop": "bbbb", "logit_bias": {97: 50}}
    variable = way(program).run(backend=runtime, defaults=defaults).variable("x")
    assert (variable.text, variable.finish_reason) == ("", "stop")
    assert variable.usage.completion_tokens == 4


def test_constraints(runtime):
    class Inner(pydantic.BaseModel):
        flag: bool

    class Record(pydantic.BaseModel):
        size: int = pydantic.Field(ge=0, le=9)
        inner: Inner

    @pando.function
    def program(s):
        s += "Go:" + pando.gen("regex", regex="P[1-3]é") + pando.gen("record", json_schema=Record)
        s += pando.gen("grammar", grammar='root ::= "x" [ab]') + pando.gen(
            "one", choices=["u", "v"]
        )

    result = program.run(backend=runtime)
    assert re.fullmatch("P[1-3]é", result["regex"])
    Record.model_validate_json(result["record"], extra="forbid")
    assert result["grammar"] in ("xa", "xb")
    assert result["one"] in ("u", "v")


@ways
def test_streaming_gives_the_same_text(runtime, way):
    @pando.function
    def program(s):
        s += pando.user("Hi") + pando.assistant(pando.gen("x", max_tokens=40, ignore_eos=True))

    whole = program.run(backend=runtime, defaults=GREEDY)
    streamed = way(program).run(backend=runtime, defaults=GREEDY, stream=True)
    assert "".join(streamed.text_iter()) == whole.text()
    assert apart_from_the_cache(streamed) == apart_from_the_cache(whole)


@pando.function
def overflowing(s, text):
    forks = s.fork(2)
    forks[0] += "short" + pando.gen("x", max_tokens=1)
    forks[1] += text + pando.gen("x", max_tokens=2)
    forks.join()
    s += "a" + pando.gen("unharmed", max_tokens=1)
    s += forks[1]["x"] + pando.gen("harmed", max_tokens=1)


@ways
def test_a_refused_call_fails_only_what_reads_it(runtime, way):
    bad, good = way(overflowing).run_batch([{"text": "a" * 40_000}, {"text": "a"}], backend=runtime)
    assert good.error is None
    assert bad.variable("unharmed").usage.completion_tokens == 1
    line = line_of(overflowing, "max_tokens=2")
    with pytest.raises(pando.CallError, match=f"^{line}: prompt has 40,001 tokens") as caught:
        bad["harmed"]
    assert caught.value.code == "INVALID_ARGUMENT"


@pytest.mark.parametrize("primitive", [pando.image, pando.video])
@ways
def test_a_text_model_refuses_media(runtime, way, primitive):
    program = pando.function(lambda s: s.extend(primitive(b"file") + pando.gen("x")))
    with pytest.raises(pando.CallError, match="text") as caught:
        way(program).run(backend=runtime)["x"]
    assert caught.value.code == "INVALID_ARGUMENT"


ENDLESS = """
import sys, pando

@pando.function
def endless(s):
    for f in s.fork(2):
        f += "a" + pando.gen(ignore_eos=True, max_tokens=30000)

backend = pando.Runtime(sys.argv[1])
try:
    {}
except KeyboardInterrupt:
    print("interrupted", flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize(
    "statement",
    [
        "endless.run(backend=backend)",
        "endless.compile().run(backend=backend)",
        "endless.run_batch([{}] * 9, backend=backend, concurrency=1)",
    ],
)
def test_ctrl_c_cancels_the_work_on_the_server(tiny_router, statement):
    (worker,) = tiny_router.workers
    before = worker.metric("pando_worker_generated_tokens_total")
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS.format(statement), tiny_router.address],
        env=harness.environment({"PYTHONPATH": harness.ROOT / "python"}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as client:
        harness.wait_until(lambda: worker.metric("pando_worker_generated_tokens_total") > before)
        client.send_signal(signal.SIGINT)
        assert client.stdout.readline() == b"interrupted\n"
        harness.wait_until(lambda: worker.metric("pando_worker_requests") == 0)
        assert worker.metric("pando_worker_generated_tokens_total") < before + 30_000
    assert client.returncode == 0


@pando.function
def hello(s):
    s += "Hello" + pando.gen("x", max_tokens=2)


def code_of(program, *arguments, **options):
    with pando.Runtime(*arguments, **options) as backend:
        error = program.run(backend=backend).error
    return error.code if error else "OK"


@ways
def test_an_rpc_that_fails_names_its_cause(tiny_router, way):
    assert code_of(way(hello), tiny_router.address, model="other") == "NOT_FOUND"
    endless = pando.function(lambda s: s.extend("a" + pando.gen(ignore_eos=True)))
    assert code_of(way(endless), tiny_router.address, timeout=0.05) == "DEADLINE_EXCEEDED"


def test_a_key_travels_over_tls(tiny_router, tmp_path):
    """Through a proxy that ends TLS, to a router with keys."""
    (tmp_path / "keys").write_text("a-key-that-is-long-enough tenant\n")
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem "
        "-out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1",
        shell=True,
        cwd=tmp_path,
        check=True,
    )
    flags = ["--worker", tiny_router.workers[0].address, "--api-keys", tmp_path / "keys"]
    with harness.Server("router", *flags) as router, grpc.insecure_channel(router.address) as plain:

        def forward(request, context):
            call = plain.unary_unary("/pando.v1.Inference/Generate")
            return call(request, metadata=context.invocation_metadata())

        methods = {"Generate": grpc.unary_unary_rpc_method_handler(forward)}
        handler = grpc.method_handlers_generic_handler("pando.v1.Inference", methods)
        proxy = grpc.server(ThreadPoolExecutor(1), [handler])
        pair = [(tmp_path / name).read_bytes() for name in ("key.pem", "cert.pem")]
        address = f"127.0.0.1:{harness.free_port()}"
        proxy.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        proxy.start()
        key = "a-key-that-is-long-enough"
        assert code_of(hello, address, api_key=key, tls=tmp_path / "cert.pem") == "OK"
        assert code_of(hello, address, api_key=key, tls=True) == "UNAVAILABLE"
        proxy.stop(None)
        for program in (hello, hello.compile()):
            assert code_of(program, router.address, api_key=key) == "OK"
            assert code_of(program, router.address) == "UNAUTHENTICATED"


@ways
def test_a_program_whose_forks_all_fail_has_an_error(tiny_router, way):
    @pando.function
    def fan(s):
        s += "Q"
        forks = s.fork(3)
        for f in forks:
            f += pando.gen("x", max_tokens=1)
        forks.join()

    with pando.Runtime(tiny_router.address, model="other") as backend:
        result = way(fan).run(backend=backend)
    assert result.error.code == "NOT_FOUND"
    assert {error.code for error in result.errors} == {"NOT_FOUND"}


def test_a_bad_setting_refuses_a_cluster_run_with_its_own_line(runtime):
    @pando.function
    def program(s):
        s += "Q" + pando.gen("good", max_tokens=1)
        s += pando.gen("bad", temperature=-1)

    result = program.compile().run(backend=runtime)
    assert result.variables() == []
    assert re.findall(r"test_runtime.py:\d+", str(result.error)) == [line_of(program, '"bad"')]


def test_proxy_variables_are_ignored(tiny_router, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{harness.free_port()}")
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    assert code_of(hello, tiny_router.address) == "OK"


@pytest.mark.parametrize("size", [10, 1_000_000])
def test_a_refused_call_is_retried_whatever_its_size(size):
    attempts = []

    def refuse(request, context):
        attempts.append(request)
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "full")

    methods = {"Generate": grpc.unary_unary_rpc_method_handler(refuse)}
    handler = grpc.method_handlers_generic_handler("pando.v1.Inference", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    code = code_of(pando.function(lambda s: s.extend("a" * size + pando.gen("x"))), address)
    server.stop(None)
    assert (code, len(attempts)) == ("RESOURCE_EXHAUSTED", 4)
