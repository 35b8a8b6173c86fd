"""The Responses API, through the openai package, which checks each answer against its types."""

import json
import uuid
from typing import Literal

import openai
import pydantic
import pytest

LETTERS = {"logit_bias": dict.fromkeys(range(ord("a"), ord("z") + 1), 50)}
CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}},
    "required": ["city"],
    "additionalProperties": False,
}
WEATHER = {"type": "function", "name": "weather", "parameters": CITY, "strict": True}

both_ways = pytest.mark.parametrize("streamed", [False, True])


def connect(router):
    return openai.OpenAI(
        base_url=router.url + "/v1",
        api_key="unused",
        max_retries=0,
        _strict_response_validation=True,
    )


@pytest.fixture(scope="module")
def client(front):
    return connect(front)


def ask(client, streamed=False, **fields):
    defaults = {"model": "tiny", "input": "Hello", "temperature": 0, "max_output_tokens": 12}
    fields = {**defaults, "extra_body": LETTERS, **fields}
    if not streamed:
        return client.responses.create(**fields)
    events = list(client.responses.create(stream=True, **fields))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    final = events[-1].response
    assert events[-1].type == f"response.{final.status}"
    assert [e.item for e in events if e.type == "response.output_item.done"] == final.output
    for item in final.output:
        deltas = [e.delta for e in events if e.type.endswith(".delta") and e.item_id == item.id]
        whole = item.content[0].text if item.type == "message" else item.arguments
        assert "".join(deltas) == whole
    return final


def test_the_default_model_answers_through_the_stream_helper(real):
    question = "What is the capital of France?"
    with connect(real).responses.stream(model="smollm", input=question, temperature=0) as stream:
        types = [event.type.removeprefix("response.") for event in stream]
        response = stream.get_final_response()
    assert "Paris" in response.output_text
    assert list(dict.fromkeys(types)) == [
        "created",
        "in_progress",
        "output_item.added",
        "content_part.added",
        "output_text.delta",
        "output_text.done",
        "content_part.done",
        "output_item.done",
        "completed",
    ]


@both_ways
def test_it_answers_as_chat_does(client, streamed):
    response = ask(
        client,
        streamed,
        instructions="Be brief.",
        input=[
            {"role": "developer", "content": "Be kind."},
            {"role": "user", "content": [{"type": "input_text", "text": "Hello"}]},
        ],
        include=["message.output_text.logprobs"],
        top_logprobs=2,
        metadata={"run": "7"},
        store=True,
    )
    expected = client.chat.completions.create(
        model="tiny",
        messages=[
            {"role": "system", "content": "Be brief.\n\nBe kind."},
            {"role": "user", "content": "Hello"},
        ],
        temperature=0,
        max_tokens=12,
        logprobs=True,
        top_logprobs=2,
        extra_body=LETTERS,
    )
    assert response.output_text == expected.choices[0].message.content
    logprobs = [entry.to_dict() for entry in response.output[0].content[0].logprobs]
    assert logprobs == expected.choices[0].logprobs.to_dict()["content"]
    assert response.usage.total_tokens == expected.usage.total_tokens
    assert (response.status, response.incomplete_details.reason) == (
        "incomplete",
        "max_output_tokens",
    )
    assert (response.metadata, response.store) == ({"run": "7"}, False)


@both_ways
def test_a_tool_is_called_and_its_output_read(client, streamed):
    salt = {"cache_salt": str(uuid.uuid4())}
    response = ask(
        client,
        streamed,
        tools=[WEATHER],
        tool_choice={"type": "function", "name": "weather"},
        parallel_tool_calls=False,
        max_output_tokens=200,
        extra_body={},
    )
    (call,) = response.output
    assert (response.status, call.type, call.name) == ("completed", "function_call", "weather")
    assert json.loads(call.arguments)["city"] in ["Paris", "Rome"]

    question = {"role": "user", "content": "Hello"}
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Rain"}
    second = ask(client, streamed, tools=[WEATHER], input=[question, call, result], extra_body=salt)
    function = {"name": "weather", "arguments": call.arguments}
    usage = client.chat.completions.create(
        model="tiny",
        messages=[
            question,
            {
                "role": "assistant",
                "tool_calls": [{"id": call.call_id, "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": call.call_id, "content": "Rain"},
        ],
        tools=[{"type": "function", "function": {"name": "weather", "parameters": CITY}}],
        max_tokens=0,
        extra_body=salt,
    ).usage
    assert usage.prompt_tokens == second.usage.input_tokens
    assert usage.prompt_tokens_details.cached_tokens == usage.prompt_tokens - 1


@both_ways
def test_text_and_two_calls_are_three_items(caller, streamed):
    response = ask(connect(caller), streamed, model="scripted", tools=[WEATHER])
    assert response.output_text.strip() == "Let me look."
    assert [json.loads(call.arguments)["city"] for call in response.output[1:]] == ["Paris", "Rome"]
    assert len({item.id for item in response.output}) == 3


def test_allowed_tools_narrow_the_choice(client):
    for name in ["weather", "clock"]:
        allowed = [{"type": "function", "name": name}]
        response = ask(
            client,
            tools=[WEATHER, WEATHER | {"name": "clock"}],
            tool_choice={"type": "allowed_tools", "mode": "required", "tools": allowed},
            parallel_tool_calls=False,
            max_output_tokens=200,
        )
        assert [call.name for call in response.output] == [name]


# The package warns about its own parsed types when it sends them.
@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_a_parsed_answer_can_be_sent_back(client):
    class Verdict(pydantic.BaseModel):
        grade: Literal["pass", "fail"]
        sure: bool

    question = {"role": "user", "content": "Grade it."}
    first = client.responses.parse(model="tiny", input=[question], text_format=Verdict)
    assert isinstance(first.output_parsed, Verdict)
    second = ask(client, input=[question, *first.output, question])
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens - 1


@both_ways
def test_cache_options_pin_a_prefix(client, streamed):
    marked = {
        "type": "input_text",
        "text": "x" * 99,
        "prompt_cache_breakpoint": {"mode": "explicit"},
    }
    content = [marked, {"type": "input_text", "text": "y" * 40}]

    def written(**options):
        body = {"prompt_cache_options": options, "cache_salt": str(uuid.uuid4())}
        response = ask(
            client, streamed, input=[{"role": "user", "content": content}], extra_body=body
        )
        return response, response.usage.input_tokens_details.cache_write_tokens

    response, tokens = written(mode="explicit")
    assert 99 <= tokens <= response.usage.input_tokens - 40
    response, tokens = written(prewarm=True)
    assert tokens == response.usage.input_tokens
    assert (response.status, response.output) == ("completed", [])


PICTURE = {"type": "input_image", "image_url": "data:,"}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"background": True}, "background"),
        ({"truncation": "auto"}, "truncation"),
        ({"reasoning": {"effort": "high"}}, "reasoning.effort"),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"input": [{"type": "item_reference", "id": "x"}]}, "input[0].type"),
        ({"input": [{"role": "user", "content": [PICTURE]}]}, "input[0].content[0].image_url"),
        ({"input": []}, "input"),
        ({"max_output_tokens": -1}, "max_output_tokens"),
        ({"extra_body": {"prompt_cache_options": {"ttl": "1y"}}}, "prompt_cache_options.ttl"),
    ],
)
def test_bad_requests_are_refused_by_name(client, fields, param):
    with pytest.raises(openai.BadRequestError) as caught:
        ask(client, **fields)
    assert caught.value.param == param


def test_a_failure_in_a_stream_raises(broken):
    with pytest.raises(openai.APIError, match="scripted failure"):
        ask(connect(broken), streamed=True, model="scripted")
    lines = broken.post("/v1/responses", {"input": "x", "stream": True}).text.split("data: ")
    last = openai.types.responses.ResponseFailedEvent.model_validate_json(lines[-1])
    assert last.response.error.code == "server_error"


def test_settings_that_are_echoed_break_no_line_of_a_stream(front):
    text = "a\x85b\u2028c\u2029d"
    body = {"input": "x", "instructions": text, "max_output_tokens": 1, "stream": True}
    lines = front.post("/v1/responses", body).content.decode().splitlines()
    events = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    assert events[-1]["response"]["instructions"] == text
