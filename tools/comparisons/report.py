"""A comparison's result, in the form that `pando bench` prints."""

import json
import os
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return (
        f"{names[0] if names else 'unknown processor'}, {len(os.sched_getaffinity(0))} usable cores"
    )


@dataclass
class Report:
    name: str
    settings: dict[str, str]
    # Each figure's value in each repeat.
    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    # What was left out and why, and what makes the comparison worthless.
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    # The measurements behind the figures, which only the JSON has.
    results: list[dict[str, Any]] = field(default_factory=list)

    def to_json(self) -> str:
        figures = self.samples.items()
        more = {"notes": self.notes, "failures": self.failures, "results": self.results}
        return json.dumps(
            {
                "benchmark": self.name,
                "hardware": hardware(),
                "settings": self.settings,
                "figures": {name: statistics.median(values) for name, values in figures},
                "spread": {name: {"min": min(v), "max": max(v)} for name, v in figures},
                **{name: items for name, items in more.items() if items},
            }
        )

    def to_text(self) -> str:
        lines = [f"{self.name}, on {hardware()}"]
        lines += [f"  {name}: {value}" for name, value in self.settings.items()]
        lines += ["", f"{'':48} {'median':>10} {'min':>10} {'max':>10}"]
        for name, values in self.samples.items():
            spread = (statistics.median(values), min(values), max(values))
            lines.append(f"{name:48} " + " ".join(f"{value:10.5g}" for value in spread))
        return "\n".join(lines + self.notes)
