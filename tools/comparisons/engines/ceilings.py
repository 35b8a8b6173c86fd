"""What the machine allows: `pando bench limits`, applied to the comparison's lengths."""

import json
from typing import Any

from tools.comparisons.engines.engine import Setup
from tools.comparisons.engines.figures import Ceilings
from tools.comparisons.engines.pando_engine import run_pando
from tools.comparisons.engines.workloads import DECODE_TOKENS, PREFILL_TOKENS


def measure_limits(setup: Setup) -> dict[str, float]:
    flags = [f"--model={setup.model}", f"--threads={setup.threads}", "--device=cpu"]
    report = json.loads(run_pando("bench", "limits", "--json", "--repeats=3", *flags))
    # Bandwidth drifts both ways with other guests' load, but arithmetic can only be held up.
    return {
        "bandwidth_gb_per_s": report["figures"]["bandwidth_gb_per_s"],
        "peak_gflop_per_s": report["spread"]["peak_gflop_per_s"]["max"],
    }


def ceilings(model: Any, limits: dict[str, float]) -> Ceilings | None:
    """`model` is transformers', and needs no weights. None for a mixture of experts."""
    if any("experts" in name for name, _ in model.named_parameters()):
        return None
    config = model.config
    head = model.get_output_embeddings().weight
    tables = [m.weight for m in model.modules() if hasattr(m, "num_embeddings")]
    matrices = [p for p in model.parameters() if p.dim() == 2]
    in_layers = sum(p.numel() for p in matrices if all(p is not t for t in [head, *tables]))

    heads, layers = config.num_attention_heads, config.num_hidden_layers
    head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
    kv_heads = getattr(config, "num_key_value_heads", None) or heads
    kv_bytes = 2 * 2 * layers * kv_heads * head_size * DECODE_TOKENS / 2
    flops = 2 * in_layers + 4 * layers * heads * head_size * (PREFILL_TOKENS + 1) / 2
    bandwidth, read = 1e9 * limits["bandwidth_gb_per_s"], in_layers + head.numel()
    return Ceilings(
        decode={bits: bandwidth / (read * bits / 8 + kv_bytes) for bits in (16, 8)},
        prefill=1e9 * limits["peak_gflop_per_s"] / flops,
    )
