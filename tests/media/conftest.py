import pytest
from media_probe import Probe

from media import pictures


@pytest.fixture
def probe(tmp_path):
    """It finds no ffmpeg."""
    with Probe(tmp_path, PATH="") as started:
        yield started


@pytest.fixture
def video_probe(tmp_path):
    with Probe(tmp_path, PATH=pictures.ffmpeg().parent) as started:
        yield started
