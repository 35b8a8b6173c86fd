"""OpenVINO GenAI's two pipelines: paged with continuous batching, and stateful for one stream."""

import json
from typing import Any

import numpy as np
import openvino
import openvino_genai as genai

from tools.comparisons.engines.hosts.host import Backend, Call, Finished, serve

_BLOCK_TOKENS = 32


def _prompt(call: Call) -> Any:
    return openvino.Tensor(np.array([call["prompt"]], np.int64))


def _config(call: Call) -> Any:
    config = genai.GenerationConfig(
        max_new_tokens=call["new_tokens"], ignore_eos=call["schema"] is None
    )
    if call["temperature"] > 0:
        config.do_sample = True
        config.temperature = call["temperature"]
        config.num_return_sequences = call["samples"]
    if call["schema"] is not None:
        schema = json.dumps(call["schema"])
        config.structured_output_config = genai.StructuredOutputConfig(json_schema=schema)
    return config


class Paged:
    def __init__(self, model: str, options: dict[str, str], properties: dict[str, Any]) -> None:
        scheduler = genai.SchedulerConfig()
        scheduler.enable_prefix_caching = True
        scheduler.dynamic_split_fuse = True
        scheduler.max_num_batched_tokens = int(options["batch-tokens"])
        scheduler.num_kv_blocks = int(options["kv-tokens"]) // _BLOCK_TOKENS
        self._pipeline = genai.ContinuousBatchingPipeline(model, scheduler, "CPU", properties)
        self._handles: dict[int, Any] = {}

    def add(self, number: int, call: Call) -> None:
        self._handles[number] = self._pipeline.add_request(number, _prompt(call), _config(call))

    def step(self) -> Finished:
        self._pipeline.step()
        running = genai.GenerationStatus.RUNNING
        done = [n for n, handle in self._handles.items() if handle.get_status() != running]
        return {n: [each.generated_ids for each in self._handles.pop(n).read_all()] for n in done}


class Stateful:
    def __init__(self, model: str, properties: dict[str, Any]) -> None:
        self._pipeline = genai.LLMPipeline(model, "CPU", ATTENTION_BACKEND="SDPA", **properties)
        self._calls: dict[int, Call] = {}

    def add(self, number: int, call: Call) -> None:
        self._calls[number] = call

    def step(self) -> Finished:
        number, call = self._calls.popitem()
        return {number: self._pipeline.generate(_prompt(call), _config(call)).tokens}


def load(model: str, options: dict[str, str]) -> Backend:
    properties = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": int(options["threads"]),
        "KV_CACHE_PRECISION": options["kv-type"],
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": int(options["activation-group"]),
    }
    if options["attention"] == "stateful":
        return Stateful(model, properties)
    return Paged(model, options, properties)


if __name__ == "__main__":
    serve(load)
