"""Asks Bazel how it compiles each source file."""

import json
import re

from tools.checks.checkout import BAZEL, HAS_NVCC, ROOT, files, output_of

# Options that name the outputs, each with the argument after it.
_OUTPUT_OPTIONS = {"-c", "-o", "-MF"}
_GCC_ONLY = re.compile(r"-MD|-frandom-seed=.*|-fno-canonical-system-headers|-fmax-errors=.*")
_IN_BAZEL = re.compile(r"(^|(?<=^-I))(bazel-out|external)/")


def _portable(arguments: list[str], roots: dict[str, str]) -> list[str]:
    """The options, for clang and for use from the checkout."""
    kept = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument in _OUTPUT_OPTIONS:
            next(remaining)
        elif not _GCC_ONLY.fullmatch(argument):
            kept.append(_IN_BAZEL.sub(lambda folder: f"{roots[folder[0]]}/{folder[0]}", argument))
    return kept


def _bazel(verb: str, *arguments: str) -> str:
    return output_of(
        BAZEL, verb, "--noshow_progress", "--ui_event_filters=-info,-warning", *arguments
    )


def compile_commands(units: bool = False) -> dict[str, list[str]]:
    """For each source, its compiler and options. Generates the headers that the sources need.

    With `units`, a library's generated unit stands for the sources that it includes.
    """
    _bazel("build", *_bazel("query", "kind('genrule|_unit', //...)").split())
    roots = {
        "bazel-out/": _bazel("info", "execution_root").strip(),
        "external/": _bazel("info", "output_base").strip(),
    }
    query = [] if units else ["--config=separately"]
    query += ["--output=jsonproto", "--noinclude_artifacts", 'mnemonic("CppCompile", //...)']
    ours = set(files("*.cc", "*.cu"))
    configs = [["--config=cuda"], []] if HAS_NVCC else [[]]
    graphs = [json.loads(_bazel("aquery", *config, *query)) for config in configs]
    commands = {}
    for action in (action for graph in graphs for action in graph["actions"]):
        compiler, *arguments = action["arguments"]
        source = arguments[arguments.index("-c") + 1]
        if source.endswith("_unit.cc"):
            source = f"{roots['bazel-out/']}/{source}"
        elif source not in ours:
            continue
        variables = {entry["key"]: entry["value"] for entry in action["environmentVariables"]}
        prefix = variables["CPLUS_INCLUDE_PATH"].removesuffix("/include")
        commands[source] = [
            compiler,
            "--target=x86_64-conda-linux-gnu",
            f"--gcc-toolchain={prefix}",
            f"--sysroot={prefix}/x86_64-conda-linux-gnu/sysroot",
            f"-isystem{prefix}/include",
            *_portable(arguments, roots),
        ]
    return commands


if __name__ == "__main__":
    entries = [
        {"directory": str(ROOT), "file": source, "arguments": [*command, "-c", source]}
        for source, command in sorted(compile_commands().items())
    ]
    (ROOT / "compile_commands.json").write_text(json.dumps(entries, indent=1) + "\n")
