"""Timing rivals side by side, and printing the ratios as Markdown."""

from __future__ import annotations

import contextlib
import importlib
import os
import platform
import statistics
import time
from pathlib import Path
from typing import Callable, Iterator, Sequence

import numpy as np

ENOUGH, VERY_LONG = 0.7, 3.0  # seconds


@contextlib.contextmanager
def cores(count: int) -> Iterator[None]:
    """Hold this process, and what it starts, to `count` cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def race(jobs: dict[str, Callable[[], object]], rounds: int = 5, budget: float = 0.1) -> dict[str, float]:
    """The median seconds of each job. They take turns, so that a slow spell of the machine hits them all.

    The first run only warms a job up, unless it is very long. A job that has had its time sits the other rounds out.
    """
    firsts = {name: seconds(job) for name, job in jobs.items()}
    times = {name: [first] * (first > VERY_LONG) for name, first in firsts.items()}
    for _ in range(rounds):
        for name, job in jobs.items():
            if sum(times[name]) < max(ENOUGH, rounds * budget):
                times[name] += [seconds(job) for _ in range(max(1, int(budget / firsts[name])))]
    return {name: statistics.median(values) for name, values in times.items()}


def versus(theirs: float, ours: float, goal: float | None = None) -> str:
    """A ratio, marked where it misses its goal."""
    ratio = theirs / ours
    text = f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.1f}x" if ratio >= 3 else f"{ratio:.2f}x"
    return text if goal is None or ratio >= goal else f"{text} (goal {goal:g}x)"


def ms(duration: float) -> str:
    return f"{duration * 1e3:,.0f} ms" if duration >= 0.02 else f"{duration * 1e3:.3g} ms"


def table(title: str, header: Sequence[str]) -> Callable[..., None]:
    """Print a table's head, and return a function that prints a row."""

    def row(*cells: object) -> None:
        print(f"| {' | '.join(map(str, cells))} |", flush=True)

    print(f"\n### {title}\n")
    row(*header)
    row(*["---"] * len(header))
    return row


def describe_machine(*libraries: str) -> None:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    versions = [f"Python {platform.python_version()}", f"NumPy {np.__version__}"]
    versions += [f"{name} {importlib.import_module(name).__version__}" for name in libraries]
    print(f"{model}, {len(os.sched_getaffinity(0))} cores; {', '.join(versions)}.")


def real_configs(*patterns: str) -> list[Path]:
    """The configs under FASTMASK_REAL_DATA that match, or none without it."""
    root = os.environ.get("FASTMASK_REAL_DATA")
    return [path for pattern in patterns for path in sorted(Path(root).glob(pattern))] if root else []
