"""Checks what a command names without running it. Each check yields its complaints."""

import functools
import itertools
import re
import shlex
import subprocess

import command_help
from harness import ROOT

from deploy import manifests

ASSIGNMENT = re.compile(r"[A-Z_]+=.*", re.S)
FOLDERS = [p.name for p in ROOT.glob("*/") if p.name.isalpha() and p.name not in ("build", "venv")]
PATH = re.compile(rf"({'|'.join(FOLDERS)})/[\w./*-]*")
KINDS = {"deployment": "Deployment", "job": "Job", "service": "Service"}


def simple_commands(command):
    """The words of each part of a pipeline or list, without variables that are set for it."""
    lexer = shlex.shlex(command.partition("<<")[0].replace("\\\n", ""), None, True, "|&;")
    lexer.whitespace_split = True
    parts = [[]]
    for word in lexer:
        if re.fullmatch("[|&;]+", word):
            parts.append([])
        elif parts[-1] or not ASSIGNMENT.fullmatch(word):
            parts[-1].append(word)
    return [words for words in parts if words]


def programs_of(command):
    return [words[0] for words in simple_commands(command)]


def flags_in(words):
    return [word.partition("=")[0] for word in words if re.match("--[a-z]", word)]


@functools.cache
def tool_flags():
    """Every flag that a script or a test's conftest.py spells."""
    files = [p for p in (ROOT / "tools").rglob("*") if p.is_file() and p.suffix in ("", ".py")]
    files += (ROOT / "tests").rglob("conftest.py")
    return set(re.findall(r"--[a-z][\w-]*", "".join(path.read_text() for path in files)))


@functools.cache
def kubernetes_objects():
    rendered = [manifests.render(overlay) for overlay in manifests.OVERLAYS]
    return {(item["kind"], item["metadata"]["name"]) for items in rendered for item in items}


def check_pando(command="COMMAND", *words):
    if command.isupper() or command.startswith("-"):
        return
    if command not in command_help.commands():
        yield f"pando has no command {command}"
        return
    known = command_help.arguments(command)
    for flag in set(flags_in(words)) - set(known):
        yield f"pando {command} has no {flag}"
    first = next(iter(known))  # The positional argument, if there is one.
    for name, value in zip([first.startswith("-") or first, *words], words, strict=False):
        if known.get(name) and re.fullmatch(r"[a-z][\w-]*", value) and value not in known[name]:
            yield f"{name} of pando {command} cannot be {value}"


def check_by_help(program, words):
    """These programs parse their flags before they show their help, and then call nothing."""
    own = words[: words.index("--")] if "--" in words else words
    result = subprocess.run([manifests.tool(program), *own, "--help"], capture_output=True)
    if result.returncode:
        yield result.stderr.decode()


def check_kubectl(*words):
    yield from check_by_help("kubectl", words)
    for kind, _, name in (word.partition("/") for word in words):
        if name and kind in KINDS and (KINDS[kind], name) not in kubernetes_objects():
            yield f"no overlay has the {kind} {name}"


def check_docker(*words):
    if words[:1] == ("compose",):
        yield from check_by_help("docker-compose", words[1:])
    for flag, value in itertools.pairwise(words):
        if flag == "--target" and f" AS {value}\n" not in (ROOT / "Dockerfile").read_text():
            yield f"the Dockerfile has no target {value}"
        if flag == "-f" and not (ROOT / "deploy/compose" / value).exists():
            yield f"deploy/compose has no {value}"


def check_bazel(*words):
    settings = (ROOT / ".bazelrc").read_text() + (ROOT / "tools/bazel/cuda.bazelrc").read_text()
    for word in words:
        if word.startswith("--config=") and f"build:{word[9:]} " not in settings:
            yield f"there is no {word}"
        if label := re.fullmatch(r"//(.*?)(?::(\w+)|/\.\.\.)", word):
            file = ROOT / label[1] / "BUILD.bazel"
            if not (f'"{label[2]}"' in file.read_text() if label[2] else file.parent.exists()):
                yield f"there is no target {word}"


def check_test(*words):
    parts = (ROOT / "tools/checks/parts.py").read_text()
    for word in words:
        if (
            word.isalpha()
            and word.islower()
            and not re.search(rf"^ +{word},$|\b{word}[],(]", parts, re.M)
        ):
            yield f"tools/test has no part {word}"


def check_with(environment="test", *words):
    if environment.islower() and not (ROOT / f"tools/environments/{environment}.yml").exists():
        yield f"there is no environment {environment}"
    if (
        "-m" in words
        and not (ROOT / f"{words[words.index('-m') + 1].replace('.', '/')}.py").exists()
    ):
        yield "there is no such module"
    if words:
        yield from check_words(words)


CHECKS = {
    "pando": check_pando,
    "kubectl": check_kubectl,
    "docker": check_docker,
    "tools/bazelw": check_bazel,
    "tools/test": check_test,
    "tools/with": check_with,
}


def check_words(words):
    program = "pando" if words[0].endswith(("bin/pando", "tools/pando")) else words[0]
    if program in CHECKS:
        yield from CHECKS[program](*words[1:])
    elif program.startswith("tools/") or program in ("python", "pytest"):
        yield from (f"no tool has {flag}" for flag in set(flags_in(words)) - tool_flags())


def complaints(command):
    found = []
    for words in simple_commands(command):
        paths = [word.rstrip("/") for word in words if PATH.fullmatch(word)]
        found += [f"there is no {path}" for path in paths if not any(ROOT.glob(path))]
        found += check_words(words)
    return found
