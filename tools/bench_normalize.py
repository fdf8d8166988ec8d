"""`normalize` beside plain NumPy and albumentations, on one core.

python tools/bench_normalize.py
"""

from __future__ import annotations

import os

import numpy as np
import timing
from timing import ms, versus

import mrcnn_fastmask as fm

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def main() -> None:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations

    timing.describe_machine("albumentations")
    row = timing.table("`normalize`", ["Shape", "Time", "Plain NumPy", "albumentations"])
    rival = albumentations.Normalize(MEAN.tolist(), STD.tolist())
    for shape, goals in (((224, 224, 3), (None, None)), ((1079, 1349, 3), (8, 2)), ((3000, 4000, 3), (None, None))):
        image = np.random.RandomState(0).randint(0, 256, shape).astype(np.uint8)
        jobs = {
            "ours": lambda image=image: fm.normalize(image, MEAN, STD),
            "numpy": lambda image=image: (image.astype(np.float32) / 255 - MEAN) / STD,
            "rival": lambda image=image: rival.apply(image),
        }
        with timing.cores(1):
            t = timing.race(jobs)
        row(shape, ms(t["ours"]), versus(t["numpy"], t["ours"], goals[0]), versus(t["rival"], t["ours"], goals[1]))


if __name__ == "__main__":
    main()
