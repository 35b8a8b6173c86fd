import contextlib
import functools

import families
import grpc
import harness
import pytest
from vision import checkpoints


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """`checkpoint(family)` is a folder."""
    return functools.cache(
        lambda name: families.write_checkpoint(name, tmp_path_factory.mktemp(name))
    )


@pytest.fixture(scope="session")
def vision_checkpoint(tmp_path_factory):
    """The same, for the families that take pictures."""
    return functools.cache(
        lambda name: checkpoints.write_checkpoint(name, tmp_path_factory.mktemp(name))
    )


@pytest.fixture(scope="session")
def serve(stubs):
    """`with serve(folder, *flags) as generate`, where `generate(prompts, **sampling)` runs them
    all at once and gives the gRPC responses."""
    from pando.v1 import inference_pb2, inference_pb2_grpc

    @contextlib.contextmanager
    def start(folder, *flags):
        with (
            harness.cluster(["--model", folder, "--device", "cpu", *flags]) as router,
            grpc.insecure_channel(router.address) as channel,
        ):
            stub = inference_pb2_grpc.InferenceStub(channel)

            def generate(prompts, **sampling):
                sampling = {"temperature": 0, "ignore_eos": True, "logprobs": 2} | sampling
                calls = [
                    stub.Generate.future(
                        inference_pb2.GenerateRequest(token_ids=p, sampling=sampling)
                    )
                    for p in prompts
                ]
                return [call.result(250) for call in calls]

            generate.router = router
            generate.stub = stub
            yield generate

    return start
