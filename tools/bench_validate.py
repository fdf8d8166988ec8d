"""Validation with a warm cache, beside what it must not cost more than. All run on one core, and the last on all.

python tools/bench_validate.py
"""

from __future__ import annotations

import functools
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pycocotools.mask
import scenes
import timing
from PIL import Image
from timing import ms, versus

import mrcnn_fastmask as fm
from mrcnn_fastmask.counting import devices
from mrcnn_fastmask.runtime import extras


def decode(dataset) -> None:
    for info in dataset.image_info:
        with Image.open(info["path"]) as image:
            np.asarray(image)


def on_a_gpu() -> None:
    backends = ("numpy", "torch", "auto")
    row = timing.table("Checking the sizes of a whole set, on every core", ["Images", *backends])
    for kind, count in ((scenes.KINDS[0], 10), (scenes.KINDS[1], 300), (scenes.KINDS[3], 200)):
        with tempfile.TemporaryDirectory() as name:
            dataset = fm.load_dataset(scenes.write_set(Path(name), [kind] * count, seed=4), cache_dir=name + "/cache")
            dataset.precache()
            jobs = {b: functools.partial(dataset.validate, backend=b, sizes_only=True) for b in backends}
            row(f"{count} of {kind}", *map(ms, timing.race(jobs, rounds=1).values()))


def on_the_cpu() -> None:
    header = ["Scene", "Sizes", "pycocotools and sum", "Whole report", "In decodes", "The same, every core"]
    row = timing.table("Time for one image", header)
    for kind, count, goal in zip(scenes.KINDS, (400, 60, 30, 20), (1.5, 1.2, 2.5, 0.6)):
        with tempfile.TemporaryDirectory() as name:
            dataset = fm.load_dataset(scenes.write_set(Path(name), [kind] * count, seed=4), cache_dir=name + "/cache")
            dataset.precache()
            rles = [pycocotools.mask.encode(np.asfortranarray(dataset.load_mask(i)[0]).view(np.uint8)) for i in (0, 1)]
            time.sleep(0.2)
            jobs = {
                "sizes": lambda d=dataset: d.validate(backend="numpy", sizes_only=True),
                "sums": lambda rles=rles: [pycocotools.mask.decode(rle).sum(axis=(0, 1)) for rle in rles],
                "report": lambda d=dataset: d.validate({"NUM_CLASSES": 4}, backend="numpy"),
                "decode": lambda d=dataset: decode(d),
            }
            with timing.cores(1):
                t = timing.race(jobs, rounds=2)
            t.update(timing.race({"all": jobs["report"]}, rounds=2))
            sizes, (on_one, on_all) = t["sizes"] / count, (t[key] / t["decode"] for key in ("report", "all"))
            in_decodes = f"{on_one:.1f}" + f" (goal {goal})" * (on_one > goal), f"{on_all:.1f}"
            row(kind, ms(sizes), versus(t["sums"] / 2, sizes, 2), ms(t["report"] / count), *in_decodes)


def main() -> None:
    warnings.simplefilter("ignore")
    timing.describe_machine()
    on_the_cpu()
    if devices.has_gpu_driver() and extras.installed("torch"):
        on_a_gpu()


if __name__ == "__main__":
    main()
