"""Says whether a series of readings is flat."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

# What noise may add: the greater of an amount and a share. An allocator keeps the most that a burst
# ever needed, and a reading can fall on a burst of connections.
_SLACK = {"memory_mb": (2, 0.03), "threads": (2, 0), "descriptors": (3, 0)}


@dataclass(frozen=True)
class Trend:
    # Medians of the first and the last fifth of the readings.
    first: float
    last: float
    per_hour: float
    is_flat: bool


def trend(quantity: str, seconds: Sequence[float], values: Sequence[float]) -> Trend:
    fifth = max(1, len(values) // 5)
    first, last = statistics.median(values[:fifth]), statistics.median(values[-fifth:])
    amount, share = _SLACK[quantity]
    slope = statistics.linear_regression(seconds, values).slope
    return Trend(first, last, 3600 * slope, last - first <= max(amount, share * first))
