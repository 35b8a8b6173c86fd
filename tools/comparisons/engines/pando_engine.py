"""Pando, as `pando serve` runs it: a router and one group, asked over HTTP."""

import os
import subprocess
from functools import cache

from tools.comparisons.engines.engine import Engine, Settings
from tools.comparisons.engines.installs import ROOT
from tools.comparisons.engines.server import Server, environment
from tools.comparisons.engines.workloads import Call, Tokens, Workload

_BINARY = os.environ.get("PANDO_BINARY") or str(ROOT / "tools/pando")


def run_pando(*arguments: str) -> str:
    result = subprocess.run(
        [_BINARY, *arguments], env=environment(), capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        raise OSError(f"pando {arguments[0]} failed: {result.stderr.strip()[-1000:]}")
    return result.stdout


@cache
def _has_flag(flag: str) -> bool:
    """PANDO_BINARY may name an older release."""
    return flag in run_pando("serve", "--help").split()


class Pando(Engine):
    name = "pando"

    def version(self) -> str:
        return " ".join(run_pando("version").split())

    def lacks(self, bits: int, workload: str) -> str:
        return "this binary has no --weights" if bits == 8 and not _has_flag("--weights") else ""

    def options(self, bits: int, workload: Workload, settings: Settings) -> list[str]:
        return [
            *["--device=cpu", f"--threads={self.setup.threads}"],
            *["--kv-dtype=f16", f"--kv-tokens={workload.kv_tokens}"],
            *(["--no-speculation"] if _has_flag("--no-speculation") else []),
            *(["--weights=int8"] if bits == 8 else []),
        ]

    def start(self, bits: int, options: list[str]) -> Server:
        command = [_BINARY, "serve", f"--model={self.setup.model}", "--grpc-port=0", *options]
        return Server(lambda port: [*command, f"--http-port={port}"], "/readyz")

    def forget(self, server: Server, options: list[str]) -> None:
        server.post("/flush_cache", {})

    def generate(self, server: Server, call: Call, timeout: float | None) -> list[Tokens]:
        sampling = {
            "max_new_tokens": call.new_tokens,
            "temperature": call.temperature,
            "n": call.samples,
            "sampling_seed": 1,
            "ignore_eos": call.schema is None,
            "json_schema": call.schema,
        }
        body = {"input_ids": call.prompt, "sampling_params": sampling}
        answer = server.post("/generate", body, timeout)
        return [each["output_ids"] for each in (answer if call.samples > 1 else [answer])]
