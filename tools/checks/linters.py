"""The formatters and linters. Run as a program, it formats the checkout."""

import subprocess

from tools.checks.checkout import ROOT, files, shell_scripts
from tools.checks.tally import Tally

_CPP = ("*.cc", "*.h", "*.cu")
_BAZEL = ("BUILD", "BUILD.bazel", "WORKSPACE", "*.bzl")
# Bazel 7 has the C++ and shell rules built in, and cannot fetch them without a network.
_BUILT_IN_RULES = "binary library test common info toolchain toolchain-suite"


def lint(tally: Tally) -> None:
    """formatting, and every linter and type check but clang-tidy"""
    warnings = ",".join(f"-native-cc-{rule}" for rule in _BUILT_IN_RULES.split())
    warnings += ",-native-sh-binary"
    sources = [name for name in files("*.py") if not name.startswith("tests/")]
    checks = {
        "clang-format": ["clang-format", "--dry-run", "--Werror", *files(*_CPP)],
        "buildifier": [
            *["buildifier", "--mode=check", "--lint=warn", f"--warnings={warnings}"],
            *files(*_BAZEL),
        ],
        "buf format": ["buf", "format", "--diff", "--exit-code", "proto"],
        "buf lint": ["buf", "lint", "proto"],
        "ruff format": ["ruff", "format", "--quiet", "--diff", *files("*.py")],
        "ruff check": ["ruff", "check", "--quiet", *files("*.py")],
        "shellcheck": ["shellcheck", "--external-sources", *shell_scripts()],
        "mypy": ["mypy", *sources],
    }
    for name, command in checks.items():
        tally.check(name, command)


if __name__ == "__main__":
    for formatter in (
        ["clang-format", "-i", *files(*_CPP)],
        ["buildifier", "--lint=off", *files(*_BAZEL)],
        ["buf", "format", "--write", "proto"],
        ["ruff", "check", "--quiet", "--select=I", "--fix", *files("*.py")],
        ["ruff", "format", "--quiet", *files("*.py")],
    ):
        subprocess.run(formatter, cwd=ROOT, check=True)
