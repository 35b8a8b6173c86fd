"""On a CPU, nothing but the request decides the bits of its answer."""

import families
import pytest

SAMPLING = {"max_tokens": 12, "temperature": 1.0, "top_p": 0.9, "seed": 5, "logprobs": 5}


def bits(response):
    """Token ids and log-probabilities, as they came over the wire."""
    [choice] = response.choices
    assert len(choice.logprobs) == SAMPLING["max_tokens"]
    return [entry.SerializeToString() for entry in choice.logprobs]


def assert_exact(serve, folder, prompt, others):
    def alone(generate):
        [response] = generate([prompt], **SAMPLING)
        return bits(response), response.usage.cached_tokens

    def flush(generate):
        assert generate.router.post("/flush_cache").ok

    with serve(folder, "--threads", 1) as generate:
        expected, cached = alone(generate)
        assert cached == 0
        assert alone(generate) == (expected, len(prompt) - 1)
        flush(generate)
        generate([prompt[:77]], max_tokens=0)
        assert alone(generate) == (expected, 77)
        flush(generate)
        assert bits(generate([*others[:8], prompt, *others[8:]], **SAMPLING)[8]) == expected

    for flags in (
        ["--threads", 2],
        ["--step-tokens", 13],
        ["--tp", 2],
        ["--tp", 3, "--step-tokens", 50],
    ):
        with serve(folder, *flags) as generate:
            assert alone(generate) == (expected, 0), flags
            flush(generate)
            assert bits(generate([*others, prompt], **SAMPLING)[-1]) == expected, flags


@pytest.mark.parametrize("family", families.FAMILIES)
def test_family_gives_the_same_bits(family, checkpoint, serve):
    others = families.random_prompts(17, seed=1)
    prompt = others.pop(4)
    assert_exact(serve, checkpoint(family), prompt, others)


@pytest.mark.parametrize("family", ["llama3", "mixtral", "gpt2"])
def test_int8_weights_give_the_same_bits(family, checkpoint, serve):
    others = families.random_prompts(17, seed=1)
    prompt = others.pop(4)

    def quantised(folder, *flags):
        return serve(folder, "--weights", "int8", *flags)

    assert_exact(quantised, checkpoint(family), prompt, others)
    with serve(checkpoint(family)) as stored, quantised(checkpoint(family)) as int8:
        assert bits(stored([prompt], **SAMPLING)[0]) != bits(int8([prompt], **SAMPLING)[0])


def test_streams_behind_one_prefix_get_the_bits_that_they_get_alone(checkpoint, serve):
    prefix = max(families.random_prompts(17, seed=1), key=len)
    assert len(prefix) > 128
    prompts = [[*prefix[: len(prefix) - 30 * (i % 3)], 10 + i] for i in range(12)]
    with serve(checkpoint("llama3"), "--no-shared-prefix-attention") as generate:
        expected = [bits(generate([prompt], **SAMPLING)[0]) for prompt in prompts]
    with serve(checkpoint("llama3"), "--threads", 2) as generate:
        assert [bits(answer) for answer in generate(prompts, **SAMPLING)] == expected


def test_default_model_gives_the_same_bits(smollm, serve):
    assert_exact(serve, smollm, list(range(300, 430)), [[500 + i] * (i % 5 + 1) for i in range(16)])
