"""A download brings what a vision model's processor needs."""

import os
from pathlib import Path

import harness
from mock_hub import MockHub

MODEL = "acme/sighted"
FILES = {
    "config.json": b'{"model_type": "llava", "vision_config": {}}',
    "preprocessor_config.json": b'{"a": 1}',
    "processor_config.json": b'{"b": 2}',
    "video_preprocessor_config.json": b'{"c": 3}',
    "tokenizer.json": b'{"d": 4}',
    "model.safetensors": b"weights",
}


def test_processor_files_come_with_the_model_or_later(tmp_path):
    def pull():
        cleared = {n: None for n in os.environ if n.startswith("HF_") or "PROXY" in n.upper()}
        env = cleared | {"HF_HUB_CACHE": tmp_path, "HF_HOME": tmp_path, "HF_ENDPOINT": hub.url}
        result = harness.pando("pull", "--model", MODEL, env=env)
        assert result.returncode == 0, result.stderr
        folder = Path(result.stdout.strip())
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == FILES
        return folder

    with MockHub() as hub:
        hub.add(MODEL, FILES)
        (pull() / "processor_config.json").unlink()
        pull()
