from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--release", action="store_true", help="renew tests/compatibility/released")


@pytest.fixture
def released():
    """The folder that describes the last release."""
    return Path(__file__).with_name("released")


@pytest.fixture
def renew(request, released):
    """`renew(name, bytes)` replaces a file of that folder, but only under --release."""

    def write(name, content):
        if request.config.getoption("--release", False):
            (released / name).write_bytes(content)

    return write
