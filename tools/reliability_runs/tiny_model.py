"""A model with a vision tower and random weights, so small that a request takes milliseconds."""

import json
from pathlib import Path

DESCRIPTION = "a LLaVA of two layers with random weights, in which each byte is a token"

_LAYERS = {"num_hidden_layers": 2, "num_attention_heads": 4}
_CONFIG = {
    "model_type": "llava",
    "image_token_index": 300,
    "text_config": _LAYERS
    | {
        "model_type": "llama",
        "hidden_size": 64,
        "num_key_value_heads": 2,
        "intermediate_size": 128,
        "vocab_size": 320,
        "max_position_embeddings": 2048,
    },
    "vision_config": _LAYERS
    | {
        "model_type": "clip_vision_model",
        "hidden_size": 64,
        "intermediate_size": 128,
        "image_size": 56,
        "patch_size": 14,
    },
}
_TEMPLATE = """\
{%- for turn in messages %}[{{ turn.role }}]
{%- for part in turn.content %}{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}
{%- endfor %}
{%- if add_generation_prompt %}[assistant]{% endif %}"""


def worker_arguments(scratch: Path) -> list[str]:
    folder = scratch / "tiny"
    if not folder.exists():
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(_CONFIG))
        (folder / "chat_template.jinja").write_text(_TEMPLATE)
    return ["worker", f"--model={folder}", "--random-weights", "--device=cpu", "--threads=1"]


def small_tiers(disk: Path) -> list[str]:
    """Flags for caches that overflow within seconds, so that every tier is in use."""
    memory = ["--kv-tokens=6000", "--host-cache=2MB", "--constraint-cache=2MB"]
    return [*memory, "--encoder-cache=200KB", f"--disk-cache={disk}", "--disk-cache-size=8MB"]
