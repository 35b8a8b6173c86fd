"""The Messages API, through the anthropic package, which checks each answer against its types."""

import uuid
from typing import Literal

import anthropic
import harness
import pydantic
import pytest

HELLO = [{"role": "user", "content": "Hello"}]
GREEDY = {"temperature": 0}
LETTERS = {"logit_bias": dict.fromkeys(range(ord("a"), ord("z") + 1), 50), **GREEDY}
CITY = {
    "type": "object",
    "properties": {"unit": {"enum": ["°C", "°F"]}, "city": {"enum": ["Paris", "Rome"]}},
    "required": ["unit", "city"],
    "additionalProperties": False,
}
WEATHER = {"name": "weather", "description": "Gives the weather.", "input_schema": CITY}
CLOCK = {"name": "clock", "description": "Gives the time.", "input_schema": CITY}
ONE_CALL = {"type": "tool", "name": "weather", "disable_parallel_tool_use": True}
PIN = {"type": "ephemeral"}


def connect(router, key="unused"):
    return anthropic.Anthropic(
        base_url=router.url, api_key=key, max_retries=0, _strict_response_validation=True
    )


@pytest.fixture(scope="module")
def client(front):
    return connect(front)


def ask(client, streamed=False, **fields):
    fields = {"model": "tiny", "max_tokens": 12, "messages": HELLO, "extra_body": LETTERS, **fields}
    if not streamed:
        return client.messages.create(**fields)
    with client.messages.stream(**fields) as stream:
        return stream.get_final_message()


def chat(front, messages, **fields):
    """The same question in OpenAI's dialect."""
    body = {"messages": messages, "max_tokens": 12, **LETTERS, **fields}
    response = front.post("/v1/chat/completions", body)
    assert response.ok, response.text
    return response.json()


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def prompt_tokens(usage):
    return usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens


both_ways = pytest.mark.parametrize("streamed", [False, True])


@both_ways
def test_the_default_model_answers_and_goes_on_from_a_prefill(real, streamed):
    question = [{"role": "user", "content": "What is the capital of France?"}]
    fields = {"model": "smollm", "extra_body": GREEDY, "max_tokens": 20}
    answer = ask(connect(real), streamed, messages=question, **fields)
    assert "Paris" in answer.content[0].text
    assert answer.stop_reason == "end_turn"
    prefill = {"role": "assistant", "content": "The capital of France is"}
    answer = ask(connect(real), streamed, messages=[*question, prefill], **fields)
    assert answer.content[0].text.startswith(" Paris")


@both_ways
def test_blocks_make_the_same_prompt_as_chat_messages(client, front, streamed):
    answer = ask(
        client,
        streamed,
        system=[text("Be "), text("brief.")],
        messages=[{"role": "user", "content": [text("One")]}, {"role": "user", "content": "Two"}],
        metadata={"user_id": "someone"},
    )
    expected = chat(
        front,
        [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "One\n\nTwo"}],
    )
    assert answer.content[0].text == expected["choices"][0]["message"]["content"]
    assert prompt_tokens(answer.usage) == expected["usage"]["prompt_tokens"]
    assert (answer.stop_reason, answer.usage.output_tokens) == ("max_tokens", 12)


def test_events_come_in_order(client):
    events = list(ask(client, stream=True))
    assert list(dict.fromkeys(event.type for event in events)) == [
        "message_start",
        "content_block_start",
        "content_block_delta",
        "content_block_stop",
        "message_delta",
        "message_stop",
    ]
    first = events[0].message
    assert (first.content, first.stop_reason) == ([], None)
    assert prompt_tokens(first.usage) == prompt_tokens(events[-2].usage) > 0


@both_ways
def test_a_stop_sequence_is_named(client, streamed):
    whole = ask(client).content[0].text
    stop = whole[5:]
    answer = ask(client, streamed, stop_sequences=["NEVER", stop])
    assert "".join(block.text for block in answer.content) == whole[: whole.index(stop)]
    assert (answer.stop_reason, answer.stop_sequence) == ("stop_sequence", stop)


def test_the_end_of_the_context_has_its_own_reason(client):
    answer = ask(client, messages=[{"role": "user", "content": "x" * 4050}], max_tokens=100)
    assert answer.stop_reason == "model_context_window_exceeded"


@both_ways
def test_a_tool_is_called_and_its_result_read(client, front, streamed):
    fields = {"tools": [CLOCK, WEATHER], "extra_body": GREEDY}
    answer = ask(client, streamed, tool_choice=ONE_CALL, max_tokens=200, **fields)
    (call,) = answer.content
    assert (answer.stop_reason, call.type, call.name) == ("tool_use", "tool_use", "weather")
    assert list(call.input) == ["unit", "city"]
    assert call.input["city"] in ["Paris", "Rome"]

    result = {"type": "tool_result", "tool_use_id": call.id, "content": [text("Rain")]}
    messages = [
        *HELLO,
        {"role": "assistant", "content": answer.content},
        {"role": "user", "content": [result, text("Thanks")]},
    ]
    salt = {"cache_salt": str(uuid.uuid4())}
    fields["extra_body"] = salt
    second = ask(client, streamed, messages=messages, max_tokens=0, **fields)
    function = {"name": "weather", "arguments": pydantic.RootModel(call.input).model_dump_json()}
    usage = chat(
        front,
        [
            *HELLO,
            {
                "role": "assistant",
                "tool_calls": [{"id": call.id, "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": call.id, "content": "Rain"},
            {"role": "user", "content": "Thanks"},
        ],
        tools=[
            {
                "type": "function",
                "function": {
                    "name": t["name"],
                    "description": t["description"],
                    "parameters": CITY,
                },
            }
            for t in fields["tools"]
        ],
        **salt,
    )["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == prompt_tokens(second.usage) - 1
    assert usage["prompt_tokens"] == prompt_tokens(second.usage)


@both_ways
def test_text_and_two_calls_are_three_blocks(caller, streamed):
    answer = ask(connect(caller), streamed, model="scripted", tools=[WEATHER])
    words, first, second = answer.content
    assert (words.text.strip(), answer.stop_reason) == ("Let me look.", "tool_use")
    assert (first.input, second.input) == ({"city": "Paris"}, {"city": "Rome"})
    assert first.id != second.id


def test_a_call_that_is_cut_short_is_still_a_message(client):
    fields = {"tools": [WEATHER], "tool_choice": ONE_CALL, "extra_body": GREEDY}
    length = ask(client, max_tokens=200, **fields).usage.output_tokens
    for limit in range(1, length - 1, 7):
        for streamed in [False, True]:
            assert ask(client, streamed, max_tokens=limit, **fields).stop_reason == "max_tokens"


def test_tool_choice_none_gives_text(client):
    answer = ask(client, tools=[WEATHER], tool_choice={"type": "none"})
    assert [block.type for block in answer.content] == ["text"]


def test_structured_output(client):
    class Verdict(pydantic.BaseModel):
        grade: Literal["pass", "fail"]
        sure: bool

    answer = client.messages.parse(
        model="tiny", max_tokens=300, messages=HELLO, output_format=Verdict, extra_body=GREEDY
    )
    assert isinstance(answer.parsed_output, Verdict)


def test_count_tokens_gives_the_prompts_length(client):
    fields = {"model": "tiny", "messages": HELLO, "system": "Be brief.", "tools": [WEATHER]}
    count = client.messages.count_tokens(**fields).input_tokens
    assert count == prompt_tokens(ask(client, **fields).usage)
    assert count > client.messages.count_tokens(**fields | {"tools": []}).input_tokens


def test_last_turn_with_no_blocks_makes_no_prefill_of_the_one_before(client):
    def count(content):
        turns = [{"role": "assistant", "content": "Hi"}, {"role": "user", "content": content}]
        return client.messages.count_tokens(model="tiny", messages=HELLO + turns).input_tokens

    assert count([]) == count("")


@both_ways
def test_breakpoints_are_written_once_and_then_read(client, streamed):
    salt = {"cache_salt": str(uuid.uuid4())}
    system = [text("a" * 100, cache_control=PIN | {"ttl": "1h"}), text("b" * 50, cache_control=PIN)]
    warming = ask(client, streamed, system=system, max_tokens=0, extra_body=salt)
    assert (warming.content, warming.stop_reason) == ([], "max_tokens")
    usage = warming.usage
    assert (usage.cache_read_input_tokens, usage.output_tokens) == (0, 0)
    assert usage.cache_creation.ephemeral_5m_input_tokens == 50
    assert 100 <= usage.cache_creation.ephemeral_1h_input_tokens < 120
    count = client.messages.count_tokens(model="tiny", system=system, messages=HELLO)
    assert prompt_tokens(usage) == count.input_tokens

    other = [{"role": "user", "content": "Goodbye"}]
    hit = ask(client, streamed, system=system, messages=other, extra_body=salt).usage
    assert hit.cache_creation_input_tokens == 0
    assert hit.cache_read_input_tokens >= usage.cache_creation_input_tokens


def test_where_a_breakpoint_stands_decides_what_is_written(client):
    def written(tool=None, system=None, message=None, **fields):
        usage = ask(
            client,
            tools=[CLOCK | {"cache_control": tool}, WEATHER],
            system=[text("Be brief.", cache_control=system)],
            messages=[{"role": "user", "content": [text("Hi", cache_control=message)]}],
            max_tokens=0,
            extra_body={"cache_salt": str(uuid.uuid4())},
            **fields,
        ).usage
        return usage.cache_creation_input_tokens, usage.input_tokens

    places = [{}, {"tool": PIN}, {"system": PIN}, {"message": PIN}, {"cache_control": PIN}]
    counts = [written(**place) for place in places]
    assert counts == sorted(set(counts))
    assert (counts[0][0], counts[-1][1]) == (0, 0)


PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"system": [text("x", cache_control=PIN)] * 5}, "breakpoints"),
        ({"cache_control": PIN | {"ttl": "2h"}}, "cache_control.ttl"),
        ({"messages": [{"role": "user", "content": [PICTURE]}]}, "content[0].source.data is empty"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "messages[0].role"),
        ({"messages": []}, "messages is empty"),
        ({"messages": [{"role": "user", "content": "x" * 5000}]}, "prompt is too long"),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, "thinking"),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "tools[0].type"),
        ({"tools": [CLOCK], "tool_choice": ONE_CALL}, "weather"),
        ({"extra_body": {"max_tokens": None}}, "max_tokens is required"),
        ({"extra_body": {"colour": 1}}, "colour"),
    ],
)
def test_bad_requests_are_refused_by_name(client, fields, words):
    with pytest.raises(anthropic.BadRequestError) as caught:
        ask(client, **fields)
    body = caught.value.body
    assert (body["type"], body["error"]["type"]) == ("error", "invalid_request_error")
    assert words in body["error"]["message"]
    assert caught.value.request_id


def test_the_servers_own_errors_have_this_shape_too(client, front):
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        ask(client, model="other")
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        client.messages.batches.list()
    assert front.get("/v1/messages").json()["type"] == "error"


def test_a_failure_in_a_stream_raises(broken):
    with pytest.raises(anthropic.APIStatusError, match=r"api_error.*scripted failure"):
        ask(connect(broken), streamed=True, model="scripted")


def test_keys_and_models(tiny, tmp_path):
    keys = tmp_path / "keys"
    keys.write_text("sk-first-0123456789 first\n")
    flags = [*tiny()[:-4], "--served-name", "org/tiny"]
    with harness.cluster(flags, router=["--api-keys", keys]) as router:
        calls = [
            lambda client: ask(client, model="org/tiny").model,
            lambda client: client.models.list().data[0].id,
            lambda client: client.models.retrieve("org/tiny").display_name,
            lambda client: (
                client.messages.count_tokens(model="org/tiny", messages=HELLO) and "org/tiny"
            ),
        ]
        for call in calls:
            assert call(connect(router, "sk-first-0123456789")) == "org/tiny"
            with pytest.raises(anthropic.AuthenticationError, match="authentication_error"):
                call(connect(router, "wrong"))
