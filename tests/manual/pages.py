"""The manual's pages, taken apart."""

import functools
import re
import subprocess
from dataclasses import dataclass

from harness import ROOT

PAGES = ["README.md", "CONTRIBUTING.md", "examples/README.md"]
PAGES += sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)


@dataclass(frozen=True)
class Example:
    """One command of an sh block, or a whole block of another language."""

    page: str
    language: str
    text: str


def commands(script):
    command = ""
    for line in script.splitlines(keepends=True):
        command += line
        parsed = subprocess.run(["bash", "-n"], input=command, capture_output=True, text=True)
        if not line.endswith("\\\n") and not parsed.stderr:
            if not re.fullmatch(r"\s*(#.*\n)?", command):
                yield command.strip()
            command = ""
    assert not command, f"bash cannot read {command}"


@functools.cache
def examples(page):
    found = []
    for indent, language, body in FENCE.findall((ROOT / page).read_text()):
        body = re.sub(rf"(?m)^{indent}", "", body)
        texts = commands(body) if language == "sh" else [body]
        found += [Example(page, language, text) for text in texts]
    return found


def prose(page):
    return FENCE.sub("", (ROOT / page).read_text())


def code_spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", prose(page)))


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
