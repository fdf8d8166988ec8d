"""Where values lie along a histogram's axis."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..core import Json

_MOST_TICKS = 5
_SMALLEST_EDGE = 5e-5  # edges are rounded, so a log axis may seem to start at 0


class Mark(NamedTuple):
    """A value, and its place in percent of the axis."""

    text: str
    place: float


class Axis(NamedTuple):
    """`bins` says in words what each bar holds."""

    median: Mark
    ticks: list[Mark]
    bins: list[str]


def axis_of(spread: Json, is_log: bool) -> Axis:
    """For a distribution's `edges` and `median`. Without `is_log` it counts: a bar holds one or more whole numbers."""
    edges = np.array(spread["edges"], float)
    if is_log:
        edges = edges.clip(min=_SMALLEST_EDGE)
        ticks = _log_ticks(edges[0], edges[-1]) or sorted({spread["min"], spread["max"]})
        bins = [f"{_text(low)} to {_text(high)}" for low, high in zip(edges, edges[1:])]
    else:
        ticks = _whole_ticks(int(edges[0]), int(edges[-1]) - 1)
        bins = [_text(low) + f" to {_text(end - 1)}" * bool(end - low > 1) for low, end in zip(edges, edges[1:])]

    def mark(value: float) -> Mark:
        at, among = (math.log(max(value, _SMALLEST_EDGE)), np.log(edges)) if is_log else (value + 0.5, edges)
        return Mark(_text(value), round(float(np.interp(at, among, np.linspace(0, 100, len(edges)))), 1))

    return Axis(mark(spread["median"]), [mark(tick) for tick in ticks], bins)


def _log_ticks(low: float, high: float) -> list[float]:
    """Round numbers, or none if the range is too narrow to hold two."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for digits in ((1, 2, 5), (1, 3), (1,)):
        ticks = [tick for power in powers for digit in digits for tick in [digit * 10.0**power] if low <= tick <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    return ticks[:: math.ceil(len(ticks) / _MOST_TICKS)] if len(ticks) > 1 else []


def _whole_ticks(low: int, high: int) -> list[float]:
    steps = (digit * 10**power for power in range(12) for digit in (1, 2, 5))
    step = next(step for step in steps if (high - low) // step < _MOST_TICKS)
    return list(range(low + -low % step, high + 1, step))


def _text(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
