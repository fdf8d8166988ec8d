"""The batch feed's gain from more threads, up to the machine's cores. It needs no host.

python tools/bench_threads.py
"""

from __future__ import annotations

import functools
import itertools
import os
import tempfile
from pathlib import Path

import scenes
import timing
from timing import ms, versus

import mrcnn_fastmask as fm
from mrcnn_fastmask.matterport.trainer import DEFAULTS

BATCHES, BATCH_SIZE = 24, 2
GOALS = {2: 1.6, 16: 8}


def drain(batches: fm.Batches) -> None:
    for _ in itertools.islice(batches, BATCHES):
        pass


def main() -> None:
    timing.describe_machine()
    counts = [count for count in (2, 4, 8, 16) if count <= len(os.sched_getaffinity(0))]
    row = timing.table("One sample, uncached", ["Scene", "One thread", *(f"Gain from {count}" for count in counts)])
    config = {**DEFAULTS, "NUM_CLASSES": 1 + len(scenes.CLASSES), "BATCH_SIZE": BATCH_SIZE}
    for kind in scenes.KINDS:
        with tempfile.TemporaryDirectory() as name:
            dataset = fm.load_dataset(scenes.write_set(Path(name), [kind] * 8, seed=1), cache_dir=name + "/cache")
            feeds = {str(count): fm.Batches(dataset, config, workers=count) for count in (1, *counts)}
            t = timing.race({count: functools.partial(drain, feed) for count, feed in feeds.items()}, rounds=3)
            row(
                kind,
                ms(t["1"] / BATCHES / BATCH_SIZE),
                *(versus(t["1"], t[str(count)], GOALS.get(count)) for count in counts),
            )


if __name__ == "__main__":
    main()
