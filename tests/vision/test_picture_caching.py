"""What is computed once, and that reusing it changes no bit."""

import os
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from harness import cluster, wait_until
from PIL import Image
from vision.checkpoints import FAMILIES, IMAGE_TOKEN, draw_picture, file_bytes
from vision.picture_support import (
    ELSEWHERE,
    FOLLOW_UP,
    INTRODUCTION,
    QUESTION,
    after_picture,
    ask,
    connect,
    expect,
    messages,
    picture,
    request,
    total,
)

from media import pictures


@pytest.mark.parametrize("family", FAMILIES)
def test_a_second_question_reuses_the_picture_without_decoding_it(serving, cold, family):
    # With no encoder cache, only the tree can spare the decoding.
    with cluster([*serving(family), "--encoder-cache", 0]) as router:
        with expect(router, decoded_pictures=1):
            first = ask(router, QUESTION, picture(1))
        with expect(router, decoded_pictures=0, encoded_tiles=0):
            again = ask(router, QUESTION, picture(1))
            second = ask(router, FOLLOW_UP, picture(1))
        answers = [first, again, second]
        assert total(router, "prompt_tokens_total") == sum(a.prompt_tokens for a in answers)
        assert total(router, "cached_prompt_tokens_total") == sum(a.cached for a in answers)
    assert [a.cached for a in answers] == [0, first.prompt_tokens - 1, after_picture(first) + 1]
    assert first.bits == again.bits == cold(QUESTION, picture(1), family=family)
    assert second.bits == cold(FOLLOW_UP, picture(1), family=family)


def test_two_pictures_with_the_same_placeholders_share_only_the_text_before(empty, cold):
    drawing = draw_picture(1, 84, 84)
    touched = drawing.copy()
    touched.putpixel((40, 40), tuple(255 - level for level in drawing.getpixel((40, 40))))
    first = ask(empty, QUESTION, file_bytes(drawing))
    with expect(empty, decoded_pictures=1, encoder_cache_hits=0):
        second = ask(empty, QUESTION, file_bytes(touched))
    assert (second.prompt_tokens, second.cached) == (first.prompt_tokens, len(INTRODUCTION))
    assert first.bits != second.bits == cold(QUESTION, file_bytes(touched))


def test_the_same_samples_in_another_shape_are_another_picture(serving, cold):
    wide = draw_picture(1, 120, 90)
    tall = Image.frombytes("RGB", (90, 120), wide.tobytes())
    with cluster(serving("llava")) as router:
        first, second = (ask(router, QUESTION, file_bytes(shape)) for shape in (wide, tall))
    assert (second.prompt_tokens, second.cached) == (first.prompt_tokens, len(INTRODUCTION))
    assert first.bits != second.bits == cold(QUESTION, file_bytes(tall), family="llava")


def test_a_clip_is_cached_for_each_number_of_frames(serving):
    clip = {"kind": "KIND_VIDEO", "data": pictures.encode_clip(pictures.draw_frames())}
    path = {"PATH": f"{pictures.ffmpeg().parent}:{os.environ['PATH']}"}
    with cluster(serving("llava_next_video"), env=path) as router:
        with expect(router, decoded_pictures=1, encoded_tiles=8):
            first, again = (ask(router, "<video>?", clip) for _ in range(2))
            elsewhere = ask(router, "Now <video>?", clip)
        assert (again.cached, again.bits) == (first.prompt_tokens - 1, first.bits)
        # Both start with the clip's first frame.
        with expect(router, decoded_pictures=1, encoded_tiles=4):
            assert ask(router, "<video>?", clip | {"frames": 4}).cached == 0
        assert router.post("/flush_cache").ok
        assert ask(router, "Now <video>?", clip).bits == elsewhere.bits


def test_the_order_of_pictures_counts(empty, cold):
    prompt, files = "<image><image> and <image>", [picture(1), picture(2), picture(1)]
    with expect(empty, decoded_pictures=2):
        first = ask(empty, prompt, *files)
        swapped = ask(empty, prompt, files[1], files[0], files[2])
    assert swapped.cached == 0
    assert swapped.bits != first.bits == cold(prompt, *files)
    assert ask(empty, prompt, *files).cached == first.prompt_tokens - 1


@pytest.mark.parametrize(("step_tokens", "tp"), [(1, 1), (17, 2)])
def test_chunks_that_end_inside_a_picture_change_nothing(serving, cold, step_tokens, tp):
    prompt, files = "<image>, <image>?", [picture(1), picture(2, 60, 200)]
    with cluster([*serving(), "--step-tokens", step_tokens, "--tp", tp]) as router:
        assert ask(router, prompt, *files).bits == cold(prompt, *files)


def test_a_hit_that_ends_inside_a_picture_changes_nothing(empty, cold):
    ask(empty, QUESTION, picture(1))
    # Scoring needs the row before the first scored token, so the hit ends there.
    for start in (len(INTRODUCTION) + rows for rows in (0, 1, 2, 30)):
        with expect(empty, decoded_pictures=0, encoder_cache_hits=1):
            answer = ask(empty, QUESTION, picture(1), prompt_logprobs_from=start)
        assert answer.cached == start - 1
        assert len(answer.bits) == answer.prompt_tokens - start + 4
        assert answer.bits == cold(QUESTION, picture(1), prompt_logprobs_from=start)


def test_a_prompt_that_starts_with_a_picture_is_scored_in_tokens(empty):
    answer = ask(empty, "<image>!", picture(1), prompt_logprobs_from=0, max_tokens=0)
    assert [p.token_id for p in answer.bits[:-1]] == [IMAGE_TOKEN] * (answer.prompt_tokens - 1)


def test_a_picture_behind_another_prefix_is_not_encoded_again(empty, cold):
    ask(empty, QUESTION, picture(1))
    with expect(empty, decoded_pictures=0, encoded_tiles=0, encoder_cache_hits=1):
        answer = ask(empty, ELSEWHERE, picture(1))
    assert (answer.cached, answer.bits) == (0, cold(ELSEWHERE, picture(1)))


def test_another_namespace_gains_nothing(empty):
    ask(empty, QUESTION, picture(1), fields={"cache_salt": "ours"})
    with expect(empty, decoded_pictures=1, encoder_cache_hits=0):
        assert ask(empty, QUESTION, picture(1), fields={"cache_salt": "theirs"}).cached == 0


def test_a_flush_drops_the_encoder_cache(empty):
    ask(empty, QUESTION, picture(1))
    assert total(empty, "encoder_cache_bytes") > 0
    assert empty.post("/flush_cache").ok
    assert total(empty, "encoder_cache_bytes") == 0
    with expect(empty, decoded_pictures=1):
        assert ask(empty, QUESTION, picture(1)).cached == 0


@pytest.mark.parametrize(("flags", "decoded"), [([], 1), (["--no-prefix-cache"], 12)])
def test_a_burst_encodes_its_picture_once(serving, cold, flags, decoded):
    prompts, file = [f"{number}: <image>?" for number in range(12)], picture(1)
    with (
        cluster([*serving("llava"), *flags]) as router,
        expect(router, decoded_pictures=decoded, encoded_tiles=decoded),
        ThreadPoolExecutor(len(prompts)) as pool,
    ):
        answers = list(pool.map(lambda prompt: ask(router, prompt, file).bits, prompts))
    assert answers == [cold(prompt, file, family="llava") for prompt in prompts]


@pytest.mark.parametrize("encoder_cache", [0, "10MB"])
def test_preemption_changes_nothing(serving, cold, encoder_cache):
    """The choices of any one request outgrow the pool."""
    flags = [*serving("llava"), "--kv-tokens", 400, "--encoder-cache", encoder_cache]
    sampling = {"n": 4, "max_tokens": 150, "temperature": 1, "seed": 7, "logprobs": 0}
    files = [picture(seed) for seed in range(4)]
    with cluster(flags) as router, ThreadPoolExecutor(len(files)) as pool:
        answers = list(pool.map(lambda file: ask(router, QUESTION, file, **sampling).bits, files))
        assert total(router, "preemptions_total") > 0
        assert total(router, "kv_tokens", state="locked") == 0
    assert answers == [cold(QUESTION, file, family="llava", **sampling) for file in files]


def test_pins_and_explanations_count_tokens(empty):
    pinned = ask(empty, QUESTION, picture(1), fields={"pin": "PIN_TIME_5_MINUTES"})
    assert pinned.written == pinned.prompt_tokens

    def explain(*arguments):
        with connect(empty, "cache", "Cache") as stub:
            return stub.Explain(messages("cache").ExplainRequest(request=request(*arguments)))

    found = explain(FOLLOW_UP, picture(1))
    (holder,) = found.holders
    assert found.cached_tokens == holder.pinned_tokens == after_picture(pinned) + 1
    found = explain(QUESTION, picture(2))
    assert (found.cached_tokens, found.reason) == (len(INTRODUCTION), "diverged")


def test_a_second_question_goes_to_the_group_that_has_the_picture(serving):
    prompts, files = ["<image> What is it?", "<image> Is it old?"], [picture(s) for s in range(8)]
    with cluster(serving(), serving()) as router, expect(router, decoded_pictures=len(files)):
        firsts = [ask(router, prompts[0], file) for file in files]
        seconds = [ask(router, prompts[1], file) for file in files]
    assert len({first.worker for first in firsts}) == 2
    for first, second in zip(firsts, seconds, strict=True):
        assert second.worker == first.worker
        assert second.cached == after_picture(first, prompts[0]) + 1


def test_memory_stays_flat_over_a_thousand_pictures(serving):
    """Their embeddings come to 18 MB, their tiles to 21 MB and their files to 20 MB."""
    flags = [*serving("llava"), "--kv-tokens", 1000, "--encoder-cache", "1MB"]
    with cluster(flags) as router, connect(router, "inference", "Inference") as stub:
        processes = [psutil.Process(server.process.pid) for server in (router, *router.workers)]
        file = picture(1)

        def resident_after(numbers):
            for number in numbers:
                # What follows a PNG's end is not read, but it makes the digest differ.
                stub.Generate(request("<image>?", file + b"%20000d" % number, max_tokens=1))
            return sum(process.memory_info().rss for process in processes)

        with expect(router, decoded_pictures=1200):
            settled = resident_after(range(200))
            assert resident_after(range(200, 1200)) - settled < 8e6
        assert 0.9e6 < total(router, "encoder_cache_bytes") <= 1e6
        wait_until(lambda: total(router, "media_bytes") == 0)
