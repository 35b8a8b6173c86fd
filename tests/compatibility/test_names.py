"""The product still has every name of the last release. Each line of a list is one promise."""

import inspect
import re

import command_help
import harness
import pando
import pytest
import requests

OPERATORS = {"__call__", "__contains__", "__enter__", "__getitem__", "__iadd__", "__iter__"}


@pytest.fixture
def hold(released, renew):
    def check(name, lines):
        lines = set(lines)
        missing = set((released / name).read_text().splitlines()) - lines
        assert not missing, "released, and now gone:\n" + "\n".join(sorted(missing))
        renew(name, "".join(f"{line}\n" for line in sorted(lines)).encode())

    return check


@pytest.fixture(scope="module")
def servers(tiny, tmp_path_factory):
    with harness.cluster([*tiny(), "--disk-cache", tmp_path_factory.mktemp("disk")]) as router:
        router.complete("Hello", max_tokens=4)
        harness.wait_until(lambda: router.metric("pando_router_requests_total"))
        yield {"router": router, "worker": router.workers[0]}


def test_commands_and_flags(hold):
    def lines(command):
        for name, choices in command_help.arguments(command).items():
            yield f"{command} {name}"
            yield from (f"{command} {name} {choice}" for choice in choices)

    hold("commands.txt", (line for each in command_help.commands() for line in lines(each)))


def test_routes(hold, servers):
    """A server does not list its routes, so it is asked about each path that the sources spell."""
    folders = [harness.ROOT / "router/api", harness.ROOT / "worker/service"]
    sources = "".join(path.read_text() for folder in folders for path in folder.rglob("*.cc"))

    def lines(role, path):
        allowed = requests.delete(servers[role].url + path, timeout=60).headers.get("allow", "")
        return [f"{role} {path} {method}" for method in re.findall(r"\w+", allowed)]

    paths = set(re.findall(r'"(/[\w./-]*)"', sources))
    hold("routes.txt", (line for role in servers for path in paths for line in lines(role, path)))


def test_metrics(hold, servers):
    def lines(role):
        text = servers[role].get("/metrics").text
        for name, kind in re.findall(r"^# TYPE (\w+) (\w+)$", text, re.M):
            yield f"{role} {name} {kind}"
            series = " ".join(re.findall(rf"^{name}(?:_count)?{{(.*)}} ", text, re.M))
            for label, value in re.findall(r'(\w+)="(.*?)"', series):
                fixed = label in {"kind", "reason", "result", "state", "tier"}
                yield f"{role} {name} {label}" + (f"={value}" if fixed else "")

    hold("metrics.txt", (line for role in servers for line in lines(role)))


def ways_to_call(name, function):
    """A new optional argument at the end only adds lines. Any other change takes one away."""
    parameters = inspect.signature(function).parameters.values()
    parameters = [each for each in parameters if each.name != "self"]
    required = []
    for place, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{name}({'*' if each.kind == each.VAR_POSITIONAL else '**'})"
            continue
        if each.default is each.empty:
            required.append(each.name)
        if each.kind != each.KEYWORD_ONLY:
            yield f"{name}({', '.join(earlier.name for earlier in parameters[: place + 1])})"
        if each.kind != each.POSITIONAL_ONLY:
            yield f"{name}({each.name}=)"
    yield f"{name} needs {', '.join(required) or 'nothing'}"


def python_names(name, value):
    yield name
    if inspect.isfunction(value):
        yield from ways_to_call(name, value)
    if not inspect.isclass(value):
        return
    own = [base for base in value.__mro__ if base.__module__.startswith("pando.")]
    yield from (f"{name} is {base.__name__}" for base in own[1:] if base.__name__ in pando.__all__)
    for base in own:
        assigned = re.findall(r"self\.(\w+)(?::.*)? = ", inspect.getsource(base))
        fields = [*inspect.get_annotations(base), *assigned]
        yield from (f"{name}.{field}" for field in fields if not field.startswith("_"))
        for member in vars(base):
            if not member.startswith("_") or member in OPERATORS:
                yield from python_names(f"{name}.{member}", getattr(value, member))
    if issubclass(value, pando.Backend):
        yield from ways_to_call(name, value.__init__)


def test_python(hold):
    exported = {name: getattr(pando, name) for name in pando.__all__}
    hold("python.txt", (line for item in exported.items() for line in python_names(*item)))
