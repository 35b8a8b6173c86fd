"""Speculation never changes a result, whatever the model writes."""

import itertools

import pando
import pytest
from scripted import Scripted


@pando.function
def card(s, name, job, city):
    s += "Name:" + pando.gen("name", **name)
    s += "\nJob:" + pando.gen("job", **job)
    s += "\n"
    s += "City:" + pando.gen("city", **city)


def model(story):
    """Writes the rest of its story, or something else once the prompt has left it."""
    return lambda prompt: story[len(prompt) :] if story.startswith(prompt) else " other\nthing"


def run(story, settings, **options):
    backend = Scripted(model(story), **options)
    result = card.run(*settings, backend=backend)
    return [(each.text, each.finish_reason) for each in result.variables()], backend, result


FOLLOWS = "Name: Zoë Li\nJob: pilot\nCity: Oslo\nMore"
STORIES = [
    FOLLOWS,
    "Name: Zoë Li\nJob: pilot\nCity: Oslo",
    "Name: Zoë Li\nAge: 3\nCity: Oslo\n",
    "Name: Zoë Li\nJob: pilot\nTown: Oslo\n",
    "Name: a b c d e f g h i j k l m n o p q r s t u\nJob: x y z\nCity: é é é\n",
    "Name:\nJob:\nCity:",
    "Name: Zoë",
]
LINE = {"stop": "\n"}
SETTINGS = [LINE, {**LINE, "max_tokens": 2}, {**LINE, "max_tokens": 3}, {"stop": [" ", "\nJ"]}, {}]


@pytest.mark.parametrize("logprobs", [True, False])
@pytest.mark.parametrize("story", STORIES)
def test_the_result_is_the_same(story, logprobs):
    for settings in itertools.product(SETTINGS, repeat=3):
        expected = run(story, settings)[0]
        for speculate in (4, 64):
            assert run(story, settings, speculate=speculate, logprobs=logprobs)[0] == expected


def test_one_call_fills_three_variables():
    _, backend, result = run(FOLLOWS, [{**LINE, "max_tokens": 3}] * 3, speculate=64)
    assert backend.calls == ["Name:"]
    name, job, _ = result.variables()
    assert (name.usage, name.speculated) == (result.usage, False)
    assert (job.usage, job.speculated) == (pando.Usage(), True)
    assert [entry.token for entry in job.logprobs] == [b" pilot", b"\n"]


@pytest.mark.parametrize("other", [{"temperature": 0.5}, {"regex": ".*"}, {"presence_penalty": 1}])
def test_a_gen_with_other_settings_makes_its_own_call(other):
    _, backend, _ = run(FOLLOWS, [LINE, LINE, LINE | other], speculate=64)
    assert backend.calls == ["Name:", "Name: Zoë Li\nJob: pilot\nCity:"]


def test_a_gen_makes_its_own_call_if_the_longer_one_is_refused():
    class Capped(Scripted):
        async def generate(self, prompt, settings, on_text):
            if settings["max_tokens"] > 8:
                raise pando.CallError("max_tokens is too large", "INVALID_ARGUMENT")
            return await super().generate(prompt, settings, on_text)

    backend = Capped(model(FOLLOWS), speculate=4)
    assert card.run(*[{**LINE, "max_tokens": 8}] * 3, backend=backend)["city"] == " Oslo"
