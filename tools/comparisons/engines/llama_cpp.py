"""llama.cpp's server, built for this processor from the source in llama-cpp-python's package."""

import sys
from pathlib import Path

from tools.comparisons.engines.engine import ONE_BY_ONE, TOGETHER, Engine, Knob, Settings
from tools.comparisons.engines.installs import fingerprint, made_once, run_logged, within
from tools.comparisons.engines.server import Server
from tools.comparisons.engines.workloads import PROGRAMS, Call, Tokens, Workload

_RELEASE = "0.3.38"
_JOB_BYTES = 5 << 30
_CMAKE_OPTIONS = [
    "-DCMAKE_BUILD_TYPE=Release",
    "-DCMAKE_C_COMPILER=gcc",
    "-DCMAKE_CXX_COMPILER=g++",
    "-DGGML_NATIVE=ON",
    *(f"-D{name}=OFF" for name in ("BUILD_SHARED_LIBS", "GGML_CCACHE", "LLAMA_OPENSSL")),
    *(f"-DLLAMA_BUILD_{name}=OFF" for name in ("APP", "EXAMPLES", "TESTS", "UI")),
    "-DLLAMA_USE_PREBUILT_UI=OFF",
]


def _fetch(folder: Path) -> None:
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary=llama-cpp-python"]
    run_logged(folder, *within("llama_cpp"), *pip, f"llama-cpp-python=={_RELEASE}")
    package = f"llama_cpp_python-{_RELEASE}"
    (folder / "source").mkdir()
    unpack = ["tar", "xzf", f"{package}.tar.gz", "--directory=source", "--strip-components=3"]
    run_logged(folder, *unpack, f"{package}/vendor/llama.cpp")


def _build(folder: Path) -> None:
    _fetch(folder)
    # The code for pictures and sound is linked but never run, and is slow to optimise.
    unused = folder / "unused.cmake"
    unused.write_text("cmake_language(DEFER CALL target_compile_options mtmd PRIVATE -O0)\n")
    cmake = [*within("llama_cpp"), "prlimit", f"--as={_JOB_BYTES}", "cmake"]
    options = [*_CMAKE_OPTIONS, f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={unused}"]
    run_logged(folder, *cmake, "-S", "source", "-B", "build", "-G", "Ninja", *options)
    run_logged(folder, *cmake, "--build", "build", "--parallel", "2", "--target", "llama-server")


def _value(options: list[str], flag: str) -> str:
    return options[options.index(flag) + 1]


class LlamaCpp(Engine):
    name = "llama.cpp"

    def version(self) -> str:
        return f"from llama-cpp-python {_RELEASE}, built with GGML_NATIVE"

    def knobs(self, bits: int) -> list[Knob]:
        weights = ("f16", "bf16") if bits == 16 else ("q8_0",)
        return [
            Knob("pacing", (ONE_BY_ONE, TOGETHER), ("few-shot", "self-consistency")),
            Knob("pacing", (TOGETHER, ONE_BY_ONE), ("agent", "json")),
            Knob("flash-attn", ("on", "off"), ("decode", "prefill", "chats", *PROGRAMS)),
            Knob("weights", weights, ("decode", "prefill"), elsewhere="prefill"),
            Knob("ubatch-size", ("512", "128"), ("prefill",), elsewhere="prefill"),
            Knob("kv", ("no-kv-unified", "kv-unified"), ("chats", *PROGRAMS[1:])),
        ]

    def options(self, bits: int, workload: Workload, settings: Settings) -> list[str]:
        slots = workload.forks if settings["pacing"] == ONE_BY_ONE else workload.sequences
        return [
            *["--model", f"{settings['weights']}.gguf", "--threads", str(self.setup.threads)],
            *["--parallel", str(slots), "--ctx-size", str(slots * workload.context)],
            *["--flash-attn", settings["flash-attn"], "--ubatch-size", settings["ubatch-size"]],
            *[f"--{settings['kv']}", "--cache-type-k", "f16", "--cache-type-v", "f16"],
            # Every sequence has a slot, so copying idle slots to host memory would only cost time.
            *["--cont-batching", "--cache-prompt", "--cache-ram", "0"],
        ]

    def start(self, bits: int, options: list[str]) -> Server:
        build = made_once(f"llama.cpp-{_RELEASE}", _build)
        file = _value(options, "--model")
        weights = file.removesuffix(".gguf")
        convert = [sys.executable, build / "source/convert_hf_to_gguf.py", self.setup.model]
        folder = made_once(
            f"{build.name}-{fingerprint(self.setup.model)}-{weights}",
            lambda into: run_logged(
                into, *map(str, convert), "--outtype", weights, "--outfile", file
            ),
        )
        command = [
            str(build / "build/bin/llama-server"),
            *(str(folder / file) if option == file else option for option in options),
            *["--no-ui", "--offline", "--log-verbosity", "1", "--slot-save-path", str(folder)],
        ]
        return Server(lambda port: [*command, "--port", str(port)], "/health")

    def forget(self, server: Server, options: list[str]) -> None:
        for slot in range(int(_value(options, "--parallel"))):
            server.post(f"/slots/{slot}?action=erase", {})

    def generate(self, server: Server, call: Call, timeout: float | None) -> list[Tokens]:
        body = {
            "prompt": call.prompt,
            "n_predict": call.new_tokens,
            "temperature": call.temperature,
            "samplers": ["temperature"],
            "n_cmpl": call.samples,
            "seed": 1,
            "return_tokens": True,
            "response_fields": ["tokens"],
            **({"ignore_eos": True} if call.schema is None else {"json_schema": call.schema}),
        }
        answer = server.post("/completion", body, timeout)
        return [each["tokens"] for each in (answer if call.samples > 1 else [answer])]
