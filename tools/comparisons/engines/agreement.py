"""Checks the answers that were timed against transformers in 32-bit floats.

Two right engines can part ways at a near tie and never meet again. So each answer is read by the
reference as it stands, and a token agrees if the reference, given those before it, finds it
nearly as likely as any other.
"""

import json
from typing import Any

import jsonschema
import torch

from tools.comparisons.engines.workloads import Call, Tokens

# An engine whose share of agreeing tokens is below this fails the comparison.
LEAST_AGREEMENT = 0.9
_NEAR_TIE = 0.5  # In logits.
_CHECKED_TOKENS = 600  # For each engine and workload: the longest prompts, up to about so many.


class Reference:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model = model
        self._tokenizer = tokenizer
        ends = model.generation_config.eos_token_id
        self._ends = set(ends if isinstance(ends, list) else [ends]) | {*tokenizer.all_special_ids}
        self._verdicts: dict[tuple[int, ...], list[bool]] = {}
        self._seen: Tokens = []
        self._cache: Any = None

    def agreement(self, answers: list[tuple[Call, Tokens]]) -> float | None:
        """The share of greedy tokens that agree, or of records that are valid."""
        verdicts: list[bool] = []
        budget = _CHECKED_TOKENS
        for call, output in sorted(answers, key=lambda answer: -len(answer[0].prompt)):
            if call.schema is not None:
                verdicts.append(self._is_valid(output, call.schema))
            elif call.temperature == 0 and budget > 0:
                verdicts += self._read(call.prompt, output)
                budget -= len(call.prompt)
        return sum(verdicts) / len(verdicts) if verdicts else None

    def _is_valid(self, output: Tokens, schema: dict[str, Any]) -> bool:
        text = self._tokenizer.decode(output, skip_special_tokens=True)
        try:
            jsonschema.validate(json.loads(text), schema)
        except (ValueError, jsonschema.ValidationError):
            return False
        return True

    def _read(self, prompt: Tokens, output: Tokens) -> list[bool]:
        key = (len(prompt), *prompt, *output)
        if key not in self._verdicts:
            logits = self._logits(prompt + output[:-1], len(output))
            # Told to ignore end tokens, some engines ban them and others go on past them.
            self._verdicts[key] = [
                bool(row.max() - row[token] <= _NEAR_TIE)
                for row, token in zip(logits, output, strict=True)
                if int(row.argmax()) not in self._ends
            ]
        return self._verdicts[key]

    def _logits(self, tokens: Tokens, last: int) -> Any:
        """Reuses the KV of the previous call's tokens, which often share a long prompt."""
        pairs = zip(self._seen, tokens[:-last], strict=False)
        shared = next((i for i, (a, b) in enumerate(pairs) if a != b), None)
        if shared is None:
            shared = min(len(self._seen), len(tokens) - last)
        if shared == 0:
            self._cache = None
        elif shared < len(self._seen):
            self._cache.crop(shared - len(self._seen))
        with torch.no_grad():
            result = self._model(
                torch.tensor([tokens[shared:]]), past_key_values=self._cache, logits_to_keep=last
            )
        self._seen, self._cache = tokens, result.past_key_values
        return result.logits[0]
