"""transformers, by its continuous batching or by `generate` on whatever calls are waiting."""

from typing import Any

import torch
import transformers

from tools.comparisons.engines.hosts.host import Backend, Call, Finished, serve

_BLOCK_TOKENS = 32


class Continuous:
    def __init__(self, model: Any, kv_tokens: int) -> None:
        self._manager = model.init_continuous_batching(
            transformers.GenerationConfig(do_sample=False, eos_token_id=-1),
            transformers.ContinuousBatchingConfig(
                block_size=_BLOCK_TOKENS,
                num_blocks=2 * kv_tokens // _BLOCK_TOKENS,  # It keeps a share of them free.
                max_batch_tokens=512,
            ),
        )
        self._manager.start()

    def add(self, number: int, call: Call) -> None:
        self._manager.add_request(call["prompt"], str(number), call["new_tokens"], eos_token_id=-1)

    def step(self) -> Finished:
        result = self._manager.get_result(timeout=0.05)
        if result is None and not self._manager.is_running():
            raise RuntimeError("the generation thread has ended")
        return {} if result is None else {int(result.request_id): [result.generated_tokens]}


class Static:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._model.generation_config = transformers.GenerationConfig(pad_token_id=0)
        self._calls: dict[int, Call] = {}

    def add(self, number: int, call: Call) -> None:
        self._calls[number] = call

    def step(self) -> Finished:
        calls, self._calls = self._calls, {}
        prompts = [call["prompt"] for call in calls.values()]
        width = max(map(len, prompts))
        with torch.inference_mode():
            rows = self._model.generate(
                torch.tensor([[0] * (width - len(p)) + p for p in prompts]),
                attention_mask=torch.tensor(
                    [[0] * (width - len(p)) + [1] * len(p) for p in prompts]
                ),
                max_new_tokens=max(call["new_tokens"] for call in calls.values()),
            )
        return {
            number: [row[width : width + call["new_tokens"]]]
            for (number, call), row in zip(calls.items(), rows.tolist(), strict=True)
        }


def load(folder: str, options: dict[str, str]) -> Backend:
    torch.set_num_threads(int(options["threads"]))
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=options["dtype"])
    if options["batching"] == "static":
        return Static(model)
    return Continuous(model, int(options["kv-tokens"]))


if __name__ == "__main__":
    serve(load)
