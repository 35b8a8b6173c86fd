"""Pictures that are corrupt, slow or given up, and a router that describes one wrongly."""

import base64
import json
import shutil

import grpc
import pytest
from harness import Server, cluster, wait_until
from vision.checkpoints import IMAGE_TOKEN, draw_picture, file_bytes
from vision.picture_support import (
    QUESTION,
    ask,
    connect,
    expect,
    messages,
    picture,
    request,
    total,
)
from worker.worker_client import WorkerClient, tokens


def corrupt(kind):
    """Its structure is whole, so only the group that decodes it can tell."""
    file = file_bytes(draw_picture(1, 400, 300), kind)
    middle = len(file) // 2
    if kind == "JPEG":
        return file[:middle] + file[-2:]
    return file[:middle] + b"\xff" * 200 + file[middle + 200 :]


def refusal(stream):
    """The message of a stream that is refused before it has sent anything."""
    with pytest.raises(grpc.RpcError) as error:
        next(stream)
    assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    return error.value.details()


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_corrupt_picture_gets_a_400_even_on_a_stream(empty, cold, kind):
    url = "data:image/png;base64," + base64.b64encode(corrupt(kind)).decode()
    content = [{"type": "image_url", "image_url": {"url": url}}]
    body = {"messages": [{"role": "user", "content": content}], "stream": True}
    with expect(empty, decoded_pictures=2, encoded_tiles=0):
        for _ in range(2):  # The start of its keys may be cached by the second time.
            response = empty.post("/v1/chat/completions", body)
            assert response.status_code == 400
            assert kind in response.json()["error"]["message"]
    assert ask(empty, QUESTION, picture(1)).bits == cold(QUESTION, picture(1))
    wait_until(lambda: total(empty, "media_bytes") == 0)
    assert total(empty, "kv_tokens", state="locked") == 0


@pytest.mark.parametrize("start", [0, 5])
def test_no_score_is_sent_before_a_corrupt_picture(empty, start):
    """The text before it has more scores than a group keeps for a slow reader."""
    prompt = "<image>" + "a" * 2500 + "<image>?"
    scored = request(prompt, picture(1), corrupt("PNG"), prompt_logprobs_from=start, logprobs=0)
    with connect(empty, "inference", "Inference") as stub:
        assert "picture or clip 2" in refusal(stub.GenerateStream(scored, timeout=120))


def placed(router, file):
    """A PlacedMedia for the start of a prompt. The router's one group has seen no other picture."""
    ask(router, "<image>", file)
    with connect(router.workers[0], "transfer", "Transfer") as stub:
        (piece,) = stub.ReadPictures(messages("transfer").ReadPicturesRequest())
    return {"offset": 0, "tokens": piece.tokens, "digest": piece.digest, "media": {"data": file}}


def holds_no_kv(router):
    return total(router, "kv_tokens", state="free") == total(router, "kv_tokens")


def test_a_request_that_loses_its_kv_midway_decodes_its_picture_again(serving):
    with cluster(serving("llava")) as router:
        client = WorkerClient(router.workers[0])
        fields = {"media": [placed(router, picture(1))]}
        sampling = {"max_tokens": 1000, "n": 8, "logprobs": 20}
        prompt = [IMAGE_TOKEN] * 36 + [1, 2]
        expected = tokens(client.run(prompt, fields=fields, max_tokens=1000))
        generated = client.generated()
        with expect(router, decoded_pictures=1):
            unread = client.run(prompt, fields=fields, **sampling)
            wait_until(lambda: client.generated() > generated)
            # Nobody reads, so it is paused, and then holds no slots.
            wait_until(lambda: router.post("/flush_cache").ok and holds_no_kv(router))
            responses = list(unread)
    assert [tokens(responses, index) for index in range(8)] == [expected] * 8


def test_a_group_checks_what_it_is_told_of_a_picture(serving, tiny):
    def run(server, **shown):
        with connect(server, "worker", "Worker") as stub:
            model = stub.Describe(messages("worker").DescribeRequest())
            fields = {"prompt": [IMAGE_TOKEN] * 80, "fingerprint": model.fingerprint}
            return refusal(stub.Run(messages("worker").RunRequest(**fields, **shown)))

    with cluster(serving("llava")) as router:
        (worker,) = router.workers
        good = placed(router, picture(1))
        for change, message in [
            ({"media": {"data": picture(2)}}, "not that of its file"),
            ({"media": {"url": "data:,"}}, "only a file's bytes"),
            ({"digest": b"short"}, "32 bytes"),
            ({"tokens": 37}, "makes 36 tokens, not 37"),
            ({"tokens": 0}, "must lie between"),
            ({"offset": -1}, "must lie between"),
            ({"offset": 2**31 - 1}, "must lie between"),
        ]:
            assert message in run(worker, media=[good | change])
        assert "between 36 and 80" in run(worker, media=[good, good | {"offset": 35}])
        assert "modules" in run(worker, media=[good], layout="any")
    with Server("worker", *tiny()) as worker:
        assert "text model" in run(worker, media=[good])


@pytest.fixture
def slow_tower(checkpoint, stubs, tmp_path):
    """A router whose group needs 400 billion operations for its one tile."""
    for file in checkpoint("llava").glob("*.json*"):
        shutil.copy(file, tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["vision_config"] |= {"image_size": 672, "num_hidden_layers": 256}
    (tmp_path / "config.json").write_text(json.dumps(config))
    processor = tmp_path / "processor_config.json"
    processor.write_text(processor.read_text().replace(": 84", ": 672"))
    with cluster(["--model", tmp_path, "--random-weights", "--threads", 1]) as router:
        yield router


def test_other_streams_go_on_inside_a_tile_and_a_cancel_ends_the_work(slow_tower):
    router = slow_tower
    expected = ask(router, "Only text").bits
    with connect(router, "inference", "Inference") as stub:
        stream = stub.GenerateStream(request(QUESTION, picture(1)))
        wait_until(lambda: total(router, "encoder_seconds_total") > 0)
        assert ask(router, "Only text").bits == expected
        assert total(router, "media_bytes") > 0
        stream.cancel()
    wait_until(lambda: total(router, "media_bytes") == 0)
    assert ask(router, "Only text").bits == expected
    with expect(router, encoder_seconds=0):
        ask(router, "Only text")
    assert total(router, "encoded_tiles_total") == total(router, "kv_tokens", state="locked") == 0


def test_a_cancel_while_decoding_harms_no_other_request_for_the_picture(empty, cold):
    file = file_bytes(draw_picture(1).resize((3000, 2000)), "JPEG")
    decoded = total(empty, "decoded_pictures_total")
    with connect(empty, "inference", "Inference") as stub:
        given_up = stub.GenerateStream(request("First: <image>", file))
        kept = stub.Generate.future(request(QUESTION, file), timeout=120)
        wait_until(lambda: total(empty, "decoded_pictures_total") > decoded)
        given_up.cancel()
        assert list(kept.result().choices[0].logprobs) == cold(QUESTION, file)
    wait_until(lambda: total(empty, "media_bytes") == 0)
