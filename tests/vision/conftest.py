import contextlib
import functools

import harness
import pytest
from vision import checkpoints
from vision.picture_support import ask


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """`checkpoint(family)` is the folder of a small model of one of `checkpoints.FAMILIES`."""
    return functools.cache(
        lambda family: checkpoints.write_checkpoint(family, tmp_path_factory.mktemp(family))
    )


@pytest.fixture(scope="session")
def serving(checkpoint, stubs):
    """`serving(family)` gives the flags of a worker that serves it."""
    return lambda family="llava_next": ["--model", checkpoint(family), "--threads", 1]


@pytest.fixture(scope="session")
def cold(serving):
    """As `ask`, it gives the bits of the answer from a group that reuses nothing."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def router(family):
            return stack.enter_context(harness.cluster([*serving(family), "--no-prefix-cache"]))

        def answer(*request, family="llava_next", **fields):
            return ask(router(family), *request, **fields).bits

        yield answer


@pytest.fixture(scope="session")
def shared_router(serving):
    with harness.cluster(serving()) as router:
        yield router


@pytest.fixture
def empty(shared_router):
    """A router whose one group has empty caches."""
    assert shared_router.post("/flush_cache").ok
    return shared_router
