"""The peers that are libraries. Each runs in a process of its own, behind a script in hosts/."""

import sys
from importlib.metadata import version
from pathlib import Path

from tools.comparisons.engines.engine import FIRST_ALONE, TOGETHER, Engine, Knob, Settings
from tools.comparisons.engines.installs import ROOT, fingerprint, made_once, run_logged, within
from tools.comparisons.engines.server import Server
from tools.comparisons.engines.workloads import PROGRAMS, Call, Tokens, Workload

_ALONE = ("decode", "prefill")


class _Hosted(Engine):
    def options(self, bits: int, workload: Workload, settings: Settings) -> list[str]:
        given = {"threads": self.setup.threads, "kv-tokens": workload.kv_tokens, **settings}
        return [f"{name}={value}" for name, value in given.items() if name != "pacing"]

    def _host(self, python: list[str], module: str, model: Path, options: list[str]) -> Server:
        command = [*python, "-m", f"tools.comparisons.engines.hosts.{module}", str(model)]
        return Server(lambda port: [*command, str(port), *options], "/")

    def forget(self, server: Server, options: list[str]) -> None:
        """Their pools are paged, and evict by themselves."""

    def generate(self, server: Server, call: Call, timeout: float | None) -> list[Tokens]:
        return list(server.post("/", vars(call), timeout))


class OpenVino(_Hosted):
    name = "openvino"

    def version(self) -> str:
        pins = (ROOT / "tools/environments/openvino.yml").read_text().split()
        return ", ".join(pin.replace("==", " ") for pin in pins if "==" in pin)

    def knobs(self, bits: int) -> list[Knob]:
        groups = ("0", "32", "64") if bits == 8 else ("0",)
        return [
            Knob("pacing", (FIRST_ALONE, TOGETHER), ("few-shot",)),
            Knob("pacing", (TOGETHER, FIRST_ALONE), PROGRAMS[1:]),
            Knob("attention", ("paged", "stateful"), _ALONE),
            Knob("batch-tokens", ("256", "2048"), ("prefill", "chats"), elsewhere="prefill"),
            Knob("activation-group", groups, (*_ALONE, "chats"), elsewhere="chats"),
            Knob("kv-type", ("f16",), ()),
        ]

    def start(self, bits: int, options: list[str]) -> Server:
        weights = "fp16" if bits == 16 else "int8"
        export = [
            *within("openvino"),
            *["optimum-cli", "export", "openvino", "--model", str(self.setup.model)],
            *["--task", "text-generation-with-past", "--weight-format", weights, "."],
        ]
        release = self.version().split(",")[0].replace(" ", "-")
        folder = made_once(
            f"{release}-{fingerprint(self.setup.model)}-{weights}",
            lambda into: run_logged(into, *export),
        )
        return self._host([*within("openvino"), "python"], "openvino_host", folder, options)


class Transformers(_Hosted):
    name = "transformers"

    def version(self) -> str:
        return f"{version('transformers')}, on torch {version('torch')}"

    def lacks(self, bits: int, workload: str) -> str:
        if bits == 8:
            return "it has no 8-bit weights of its own"
        return "it has no JSON constraint of its own" if workload in PROGRAMS else ""

    def knobs(self, bits: int) -> list[Knob]:
        return [
            # 32 bits hold the same values, and most processors lack arithmetic in 16.
            Knob("dtype", ("float32", "bfloat16", "float16"), _ALONE, elsewhere="prefill"),
            Knob("batching", ("continuous", "static"), (*_ALONE, "chats")),
        ]

    def start(self, bits: int, options: list[str]) -> Server:
        return self._host([sys.executable], "transformers_host", self.setup.model, options)
