"""What the text between the blocks links to and names is there."""

import os
import re

import command_help
import pytest
from harness import ROOT
from manual import existence
from manual.exceptions import FOREIGN_FLAGS
from manual.pages import PAGES, anchors, code_spans, links, prose


def target(page, link):
    path = link.partition("#")[0]
    return os.path.normpath(os.path.join(os.path.dirname(page), path)) if path else page


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    def leads_somewhere(link):
        file, anchor = target(page, link), link.partition("#")[2]
        return (ROOT / file).exists() and (not anchor or anchor in anchors(file))

    assert [link for link in links(page) if "://" not in link and not leads_somewhere(link)] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {"examples/README.md"} <= {
        target("README.md", link) for link in links("README.md")
    }


@pytest.mark.parametrize("page", PAGES)
def test_commands_paths_and_flags(page):
    flags = {flag for each in command_help.commands() for flag in command_help.arguments(each)}
    flags |= existence.tool_flags() | FOREIGN_FLAGS
    found = []
    for span in code_spans(page):
        if span.startswith("--"):
            found += sorted(set(existence.flags_in(span.split())) - flags)
        elif span.startswith(("pando ", "kubectl ")) or existence.PATH.match(span):
            found += existence.complaints(span)
    assert found == []


def named(pattern, files):
    text = "".join((ROOT / file).read_text(errors="replace") for file in files)
    return set(re.findall(pattern, text))


def test_variables():
    flags = {flag for each in command_help.commands() for flag in command_help.arguments(each)}
    known = {"PANDO_" + flag[2:].upper().replace("-", "_") for flag in flags}
    files = [path for folder in existence.FOLDERS for path in (ROOT / folder).rglob("*")]
    known |= named(
        r"PANDO_\w+", [f for f in files if f.is_file() and f.suffix not in (".md", ".pyc")]
    )
    assert named(r"PANDO_\w+", PAGES) - known == set()


def test_metrics():
    """tests/deploy holds docs/metrics.md to what a cluster exports."""
    metric = r"\b(pando_(?:router|worker)_\w+?)(?:_bucket|_count|_sum)?\b"
    assert named(metric, PAGES) - named(metric, ["docs/metrics.md"]) == set()


@pytest.mark.parametrize("page", PAGES)
def test_defaults(page):
    """A default is given as in "`--flag` (30)", or in a table whose second column is Default."""
    text = prose(page)
    stated = re.findall(r"`(--[\w-]+)`\s\(`?([\d.,]+\w*)`?\)", text)
    for table in re.findall(r"^\| Flag \| Default \|.*?\n\n", text + "\n", re.M | re.S):
        for flags, values in re.findall(r"^\| (`--.*?) \| ([\d`].*?) \|", table, re.M):
            flags, values = re.findall(r"--[\w-]+", flags), values.replace("`", "").split(", ")
            stated += zip(flags, values, strict=True) if len(flags) == len(values) else []
    for flag, value in stated:
        actual = {command_help.defaults(each).get(flag) for each in command_help.commands()}
        # Under --help, a 0 can stand for a default that is chosen later.
        if actual - {None, "0"} and " " not in value:
            assert value.replace(",", "") in actual, flag
