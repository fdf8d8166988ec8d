"""Time and memory against the number of images, memory over a long training, and the commands' start-up.

python tools/bench_scale.py [--images 20000]
"""

from __future__ import annotations

import argparse
import functools
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import scenes
import timing
from timing import ms

import mrcnn_fastmask as fm
from mrcnn_fastmask.matterport.trainer import Trainer

SMALL = Trainer({"NUM_CLASSES": 4, "IMAGE_MIN_DIM": 64, "IMAGE_MAX_DIM": 64, "IMAGES_PER_GPU": 1}, fill_in=True)


def resident(key: str = "VmRSS") -> int:
    return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) * 1024


def write_many(folder: Path, count: int) -> Path:
    """Tiny images, so that what grows with their number shows. Each has its own names, and so its own entry."""
    config = scenes.write_set(folder, [scenes.Kind(32, 32, 3)] * 100)
    for number in range(100, count):
        for name in ("images/{:06}.jpg", "masks/{:06}.png"):
            os.link(folder / name.format(number % 100), folder / name.format(number))
        (folder / f"names/{number:06}.yaml").write_text(f"label_names: [_background_, cat, dog, bird] # {number}")
    return config


def stages(config: str) -> None:
    """In a process of its own: the seconds of each stage, and the peak of memory after it."""
    datasets = []
    jobs = {
        "Registration": lambda: datasets.append(fm.load_dataset(config, cache_dir=Path(config).parent / "cache")),
        "`precache`": lambda: datasets[0].precache(),
        "`validate`": lambda: datasets[0].validate(),
        "First start of training": lambda: fm.Batches(datasets[0], SMALL)[0],
        "Later starts (goal: 5 times the next)": lambda: fm.Batches(datasets[0], SMALL)[0],
        "One `stat` of each file": lambda: sum(
            os.stat(path).st_size
            for info in datasets[0].image_info
            for path in (info["path"], *info["annotation"].inputs())
        ),
    }
    print(json.dumps({name: (timing.seconds(job), resident("VmHWM")) for name, job in jobs.items()}))


def growth(folder: Path, count: int) -> None:
    runs = []
    for images in (count // 10, count):
        command = [sys.executable, __file__, "--stages", str(write_many(folder / str(images), images))]
        runs.append(json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL)))
    header = ["Stage", f"{count // 10:,} images", f"{count:,}", "Ratio (goal: 12)", "Peak bytes an image (goal: 4,096)"]
    row = timing.table("Growth", header)
    for name, (few, few_peak) in runs[0].items():
        many, many_peak = runs[1][name]
        row(
            name, f"{few:.2f} s", f"{many:.2f} s", f"{many / few:.1f}", f"{(many_peak - few_peak) / (0.9 * count):,.0f}"
        )


def long_run(folder: Path) -> None:
    batches = iter(fm.Batches(fm.load_dataset(write_many(folder / "long", 500), cache_dir=folder / "cache"), SMALL))
    marks = [sum(1 for _ in itertools.islice(batches, steps)) and resident() / 1e6 for steps in (1000, 9000)]
    print("\nResident memory is {:.1f} MB after 1,000 batches, and {:.1f} MB after 10,000.".format(*marks))


def commands(folder: Path) -> None:
    """With a warm cache. The limit is starting Python with NumPy and Pillow, and for the large set one decode too."""
    sets = [
        scenes.write_set(folder / f"set {len(kinds)}", kinds, seed=9)
        for kinds in ([scenes.Kind(300, 200, 2)], [scenes.Kind(1280, 720, 12)] * 100)
    ]
    decode = "import glob, sys, numpy, PIL.Image as I; [I.open(p).load() for p in glob.glob(sys.argv[1] + '/images/*')]"
    calls = {
        "Start, and decode each photo": lambda config: ["-c", decode, config.parent],
        "`--help`": lambda config: ["-m", "mrcnn_fastmask", "--help"],
        "`init`": lambda config: ["-m", "mrcnn_fastmask", "init", config.parent],
        "`precache`": lambda config: ["-m", "mrcnn_fastmask", "precache", config],
        "`validate`": lambda config: ["-m", "mrcnn_fastmask", "validate", config],
        "`validate --html`": lambda config: ["-m", "mrcnn_fastmask", "validate", config, "--html", folder / "a.html"],
        "`export`": lambda config: ["-m", "mrcnn_fastmask", "export", config, folder / "records"],
        "`convert --to coco`": lambda config: [
            "-m",
            "mrcnn_fastmask",
            "convert",
            config,
            folder / "coco",
            "--to",
            "coco",
        ],
        "`evaluate`": lambda config: ["-m", "mrcnn_fastmask", "evaluate", config, config],
        "`cache info`": lambda config: ["-m", "mrcnn_fastmask", "cache", "info"],
    }
    options = {"check": True, "capture_output": True, "env": {**os.environ, "FASTMASK_CACHE": str(folder / "cache")}}
    row = timing.table("Whole commands", ["Command", "1 image of 300x200", "100 of 1280x720, 12"])
    for name, call in calls.items():
        jobs = {c: functools.partial(subprocess.run, [sys.executable, *call(c)], **options) for c in sets}
        row(name, *map(ms, timing.race(jobs, rounds=1).values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=20_000, help="0 times only the commands")
    parser.add_argument("--stages", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.stages:
        stages(args.stages)
        return
    timing.describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        commands(Path(folder))
        if args.images:
            long_run(Path(folder))
            growth(Path(folder), args.images)


if __name__ == "__main__":
    main()
