"""The OpenAI and Anthropic backends, through the real SDKs, against Pando's own routes."""

import base64
import http.server
import json
import threading

import harness
import pando
import pytest

GREEDY = {"temperature": 0}
apis = pytest.mark.parametrize("api", ["OpenAI", "Anthropic"])


def connect(api, router, model="", **options):
    url = f"{router.url}/v1" if api == "OpenAI" else router.url
    model = model or router.get("/v1/models").json()["data"][0]["id"]
    return getattr(pando, api)(model, base_url=url, api_key="unused", max_retries=0, **options)


@pando.function
def talk(s):
    s += pando.system("Be brief.") + pando.user("Name a river.")
    s += pando.assistant(pando.gen("river", max_tokens=6))
    s += pando.user("List three fruits, one on each line.")
    s += pando.assistant(pando.gen("line", max_tokens=20, stop=["\n", "2."]))
    s += pando.user("Is ice cold?")
    schema = {
        "type": "object",
        "properties": {"cold": {"type": "boolean"}},
        "required": ["cold"],
        "additionalProperties": False,
    }
    s += pando.assistant(pando.gen("record", json_schema=schema))


@apis
def test_a_conversation_is_that_over_grpc(smollm_router, api):
    with pando.Runtime(smollm_router.address) as runtime:
        expected = talk.run(backend=runtime, defaults=GREEDY)
    with connect(api, smollm_router) as backend:
        result = talk.run(backend=backend, defaults=GREEDY, stream=True)
        assert "".join(result.text_iter()) == result.text() == expected.text()
    assert json.loads(result["record"]).keys() == {"cold"}
    ours, theirs = expected.variable("river"), result.variable("river")
    assert theirs.finish_reason == ours.finish_reason
    prompt_tokens = ours.usage.prompt_tokens
    assert theirs.usage == pando.Usage(prompt_tokens, prompt_tokens - 1, len(ours.logprobs))
    if api == "OpenAI":
        assert [t.token for t in theirs.logprobs] == [t.token for t in ours.logprobs]
        assert [t.logprob for t in theirs.logprobs] == pytest.approx(
            [t.logprob for t in ours.logprobs]
        )


SHOWN = {
    "Ines, a baker, lives in Porto.": "Name: Ines\nJob: baker\nCity: Porto\nEnd",
    "The nurse Ravi lives in Pune.": "Name: Ravi\nJob: nurse\nCity: Pune\nEnd",
}


@pando.function
def person(s, second, in_messages):
    def field(name):
        return f"{name}:" + pando.gen(name, stop="\n", max_tokens=12) + "\n"

    text, record = "Omar, a pilot, lives in Cairo.", field("Name") + field(second) + field("City")
    for question, answer in [*SHOWN.items(), (text, record)]:
        if in_messages:
            s += pando.user(question) + pando.assistant(answer)
        else:
            s += question + "\n" + answer + "\n"


@apis
@pytest.mark.parametrize(("second", "calls"), [("Job", 1), ("Favourite food", None)])
def test_speculation(smollm_router, api, second, calls):
    def run(speculate):
        before = smollm_router.metric("pando_router_requests_total")
        with connect(api, smollm_router, speculate=speculate) as backend:
            result = person.run(second, api == "Anthropic", backend=backend, defaults=GREEDY)
        return result, lambda: smollm_router.metric("pando_router_requests_total") - before

    plain, count = run(0)
    harness.wait_until(lambda: count() == 3)
    speculated, count = run(8)
    assert speculated.text() == plain.text()
    if calls:
        assert [each.text for each in speculated.variables()] == [" Omar", " pilot", " Cairo"]
        assert harness.wait_until(count) == calls
        assert 0.28 < speculated.usage.prompt_tokens / plain.usage.prompt_tokens < 0.34
    else:
        assert not speculated.variable(second).speculated


def answer(content):
    return pando.user("Hi") + pando.assistant(content)


@pytest.mark.parametrize(
    ("api", "expression", "named"),
    [
        ("OpenAI", answer(pando.gen(regex="a")), "regex"),
        ("OpenAI", "a" + pando.gen(top_k=1), "top_k"),
        ("OpenAI", "a" + pando.gen(json_schema={}), "json_schema outside a message"),
        ("OpenAI", answer("A" + pando.gen()), "a gen that continues a message"),
        ("OpenAI", answer(pando.select("x", ["a"])), "select"),
        ("OpenAI", pando.user(pando.video(b"")) + pando.assistant(pando.gen()), "video"),
        ("OpenAI", pando.image(b"") + pando.gen(), "image"),
        ("Anthropic", answer(pando.gen(grammar='root ::= "a"')), "grammar"),
        ("Anthropic", answer(pando.gen(seed=1)), "seed"),
        ("Anthropic", pando.system(pando.image(b"")) + answer(pando.gen()), "image in a system"),
        ("Anthropic", answer(pando.select("x", ["a"])), "select"),
        ("Anthropic", answer("A " + pando.gen()), "a gen after whitespace"),
        ("Anthropic", "a" + pando.gen(), "text outside a message"),
    ],
)
def test_what_an_api_lacks_is_refused_by_name(tiny_router, api, expression, named):
    with connect(api, tiny_router) as backend:
        result = pando.function(lambda s: s.extend(expression)).run(backend=backend)
    with pytest.raises(pando.Unsupported, match=rf"backends.py:\d+: {api} cannot serve {named}"):
        result.text()


@apis
def test_errors_and_cancelling(tiny_router, api):
    (worker,) = tiny_router.workers
    program = pando.function(lambda s: s.extend(answer(pando.gen("x", max_tokens=30000))))
    with connect(api, tiny_router, model="other") as backend:
        assert program.run(backend=backend).error.code == "NOT_FOUND"
    before = worker.metric("pando_worker_generated_tokens_total")
    with connect(api, tiny_router) as backend:
        result = program.run(backend=backend, defaults=GREEDY, stream=True)
        next(result.text_iter("x"))
        result.cancel()
        assert result.error.code == "CANCELLED"
        harness.wait_until(lambda: worker.metric("pando_worker_requests") == 0)
    assert worker.metric("pando_worker_generated_tokens_total") < before + 30000


@apis
def test_a_picture_is_sent_in_the_form_of_the_sdks_types(tmp_path, api):
    """This server only notes the request."""
    import anthropic.types
    import openai.types.chat
    import pydantic

    bodies = []

    class Noting(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_error(429)

    (path := tmp_path / "picture").write_bytes(b"\x89PNG\r\n")
    expression = pando.user(pando.image(path) + "What is it?") + pando.assistant(pando.gen())
    with http.server.HTTPServer(("127.0.0.1", 0), Noting) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        server.url = f"http://127.0.0.1:{server.server_port}"
        with connect(api, server, model="any") as backend:
            result = pando.function(lambda s: s.extend(expression)).run(backend=backend)
    assert result.error.code == "RESOURCE_EXHAUSTED"
    picture, text = bodies[0]["messages"][0]["content"]
    form = {
        "OpenAI": openai.types.chat.ChatCompletionContentPartImageParam,
        "Anthropic": anthropic.types.ImageBlockParam,
    }
    pydantic.TypeAdapter(form[api]).validate_python(picture)
    assert base64.b64encode(path.read_bytes()).decode() in str(picture)
    assert "image/png" in str(picture)
    assert text == {"type": "text", "text": "What is it?"}
