"""The check of answers, the ceilings and the client of `tools/compare engines`, with no peer."""

import contextlib
from types import SimpleNamespace

import harness
import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM

from tools.comparisons.engines import pando_engine
from tools.comparisons.engines.agreement import LEAST_AGREEMENT, Reference
from tools.comparisons.engines.ceilings import ceilings
from tools.comparisons.engines.engine import Setup
from tools.comparisons.engines.runner import Runner
from tools.comparisons.engines.texts import Texts
from tools.comparisons.engines.workloads import MEASURES, Call, Workloads

BYTES = SimpleNamespace(
    encode=lambda text, **_: list(text.encode()[::3]),
    decode=lambda tokens, **_: bytes(tokens).decode(),
    chat_template=None,
    all_special_ids=[],
)


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = LlamaConfig(
        vocab_size=1100, initializer_range=0.5, eos_token_id=None, **sizes, **heads
    )
    return LlamaForCausalLM(config).eval()


def test_right_answers_agree_and_those_to_another_prompt_do_not(model):
    calls = [Call([5, 6, 7, 8, *ending], 20) for ending in ([9, 10], [11], [])]
    outputs = [
        model.generate(torch.tensor([call.prompt]), max_new_tokens=20)[0, -20:].tolist()
        for call in calls
    ]
    reference = Reference(model, BYTES)
    assert reference.agreement(list(zip(calls, outputs, strict=True))) == 1
    assert reference.agreement([(calls[0], outputs[1])]) < LEAST_AGREEMENT


def test_records_must_be_whole_and_valid(model):
    call = Call([1], 9, schema={"type": "array", "items": {"type": "integer"}})
    answers = [(call, list(text)) for text in (b"[1]", b"[1", b'["a"]', b"[]")]
    assert Reference(model, BYTES).agreement(answers) == 0.5


def test_ceilings_count_the_head_for_decoding_and_attention_for_prefill(model):
    in_layers = 2 * (2 * 64 * 64 + 2 * 64 * 32 + 3 * 64 * 128)
    kv_bytes = 64 * 2 * 2 * 32 * 2  # Tokens on average, layers, keys and values, width, bytes.
    found = ceilings(model, {"bandwidth_gb_per_s": 1, "peak_gflop_per_s": 1})
    assert found.decode[16] == pytest.approx(1e9 / (2 * (in_layers + 1100 * 64) + kv_bytes))
    assert found.prefill == pytest.approx(1e9 / (2 * in_layers + 2 * 4 * 64 * 1000.5))


def test_every_workload_fits_its_context_and_no_turn_shares_a_first_token(tiny, monkeypatch):
    monkeypatch.setattr(pando_engine, "_BINARY", str(harness.BINARY))
    engine = pando_engine.Pando(Setup(tiny(vocab_size=1100)[1], threads=1))
    flags = engine.options
    monkeypatch.setattr(engine, "options", lambda *given: [*flags(*given), "--random-weights"])
    workloads = Workloads(BYTES, Texts(""))
    with contextlib.closing(Runner(engine, 16, workloads.get("few-shot"), {})) as runner:
        firsts, tokens = [], {}
        for number, name in enumerate(name for names in MEASURES.values() for name in names):
            runner.workload = workloads.get(name)
            answers = runner.run(number).answers
            assert max(len(c.prompt) + len(o) for c, o in answers) <= runner.workload.context
            firsts += {call.prompt[0] for call, _ in answers}
            tokens[name] = sum(len(output) for _, output in answers)
    assert len(firsts) == len(set(firsts)) == 7
    assert tokens.pop("json") > 0
    assert tokens == {
        "decode": 128,
        "prefill": 1,
        "chats": 32 * 2 * 24,
        "few-shot": 16 * 16,
        "agent": 6 * 6 * 12,
        "self-consistency": 2 * 5 * (48 + 4),
    }
