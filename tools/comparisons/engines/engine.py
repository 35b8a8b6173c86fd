"""What the comparison needs of an engine."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from tools.comparisons.engines.server import Server
from tools.comparisons.engines.workloads import Call, Tokens, Workload

Settings = dict[str, str]

# Values of the setting "pacing". An engine that cannot share a prefix while it is being computed
# may do better if the client holds programs back.
TOGETHER, FIRST_ALONE, ONE_BY_ONE = "together", "first alone", "one by one"


@dataclass(frozen=True)
class Setup:
    model: Path
    threads: int


@dataclass(frozen=True)
class Knob:
    """A setting whose best value is found by trial. The first value is tried first."""

    name: str
    values: tuple[str, ...]
    workloads: tuple[str, ...]  # Where it is tried.
    elsewhere: str = ""  # The workload whose choice holds for the rest. Or else the first value.


class Engine(ABC):
    name: str

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def version(self) -> str: ...

    def lacks(self, bits: int, workload: str) -> str:
        """Why it cannot run this, if it cannot."""
        return ""

    def knobs(self, bits: int) -> list[Knob]:
        return []

    @abstractmethod
    def options(self, bits: int, workload: Workload, settings: Settings) -> list[str]:
        """All that it is started with, but for paths and ports."""

    @abstractmethod
    def start(self, bits: int, options: list[str]) -> Server:
        """Installs the engine and converts the model first, if that is yet to be done."""

    @abstractmethod
    def forget(self, server: Server, options: list[str]) -> None:
        """Frees what earlier prompts hold, if that would slow later ones."""

    @abstractmethod
    def generate(self, server: Server, call: Call, timeout: float | None) -> list[Tokens]: ...
