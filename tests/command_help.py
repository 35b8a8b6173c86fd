"""What `pando --help` says of the commands and their flags."""

import functools
import re

from harness import pando


@functools.cache
def commands():
    listing = pando("--help").stdout.partition("COMMANDS:")[2]
    return re.findall(r"^  ([a-z-]+) ", listing, re.M)


@functools.cache
def arguments(command):
    """Maps each flag and positional argument to the words that it takes: none if it takes any."""
    result = pando(command, "--help")
    assert result.returncode == 0, result.stderr
    found = re.findall(r"^(?:  (\w+)| .{10}(--[\w-]+))(?: (\S+))?", result.stdout, re.M)
    return {name or flag: kind.split("|") if "|" in kind else [] for name, flag, kind in found}


@functools.cache
def defaults(command):
    """Maps each flag that shows a default to that."""
    return dict(re.findall(r"^ +(--[\w-]+) \S+ \[(.*?)\]", pando(command, "--help").stdout, re.M))
