import harness
import pytest
from certificates import new_authority


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return new_authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def stranger(tmp_path_factory):
    """An authority that nothing trusts."""
    return new_authority(tmp_path_factory.mktemp("other"))


@pytest.fixture(scope="session")
def plain_group(tiny):
    with harness.Server("worker", *tiny()) as worker:
        yield worker
