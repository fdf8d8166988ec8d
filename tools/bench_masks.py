"""Label images: warm loads, cold renders, cache size and the pool, each beside its rivals.

    python tools/bench_masks.py [--pool-images 1000]

Needs pycocotools; rlemasklib joins in if it is installed. FASTMASK_REAL_DATA adds real data sets.
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pycocotools.mask
import scenes
import timing
import yaml
from PIL import Image
from timing import ms, versus

import mrcnn_fastmask as fm
from mrcnn_fastmask.cache import upkeep
from mrcnn_fastmask.sources.user import as_source


def read_once(masks: np.ndarray) -> int:
    """Touch every byte, so that pages of zeros which were never mapped earn nothing."""
    return np.count_nonzero(masks.view(bool))


def read_source(record) -> np.ndarray:
    """What an uncached reader must do before it builds masks: parse the names and decode the label image."""
    if record.names_file:
        yaml.load(Path(record.names_file).read_bytes(), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    with Image.open(record.annotation) as image:
        return np.asarray(image)


def planar(record, values: np.ndarray) -> np.ndarray:
    """It is told which values are present, to be as fast as it can be."""
    labels = read_source(record)
    return (labels == values.astype(labels.dtype)[:, None, None]).transpose(1, 2, 0)


def with_rlemasklib(record) -> int:
    import rlemasklib

    labels = read_source(record)
    return sum(read_once(mask.to_array()) for mask in rlemasklib.RLEMask.from_label_map(labels).values())


def pixel_loop(labels: np.ndarray) -> np.ndarray:
    """The tutorials' way: ask Pillow for every pixel, once per object."""
    image, masks = Image.fromarray(labels), np.zeros((*labels.shape, labels.max()), np.uint8)
    for plane, x, y in itertools.product(*map(range, masks.shape[::-1])):
        if image.getpixel((x, y)) == plane + 1:
            masks[y, x, plane] = 1
    return masks


def measure(config: Path, scratch: Path) -> dict[str, float]:
    """Seconds per image of each way to load and to render, and the bytes that each cache takes."""
    dataset = fm.load_dataset(config, cache_dir=scratch / "cache")
    records = [info["annotation"] for info in dataset.image_info]
    values = [np.unique(read_source(record))[1:] for record in records]
    ids = range(len(records))

    def save_npz():
        for i in ids:
            labels = read_source(records[i])
            np.savez_compressed(scratch / f"{i}.npz", labels[:, :, None] == values[i].astype(labels.dtype))

    def load_npz(i):
        with np.load(scratch / f"{i}.npz") as archive:
            return archive["arr_0"]

    def render():
        for i in ids:
            as_source(dataset).discard(i)
            dataset.load_instances(i)

    times = timing.race({"cold": render, "savez": save_npz}, rounds=3)
    rles = [pycocotools.mask.encode(np.asfortranarray(load_npz(i)).view(np.uint8)) for i in ids]
    for i in ids:
        assert np.array_equal(dataset.load_mask(i)[0], load_npz(i))
    large = fm.load_dataset(config, cache_dir=scratch / "cache")
    large._fastmask_files()._recent._room = 0  # as where the memory for small masks is full
    loads = {
        "warm": lambda: [read_once(dataset.load_mask(i)[0]) for i in ids],
        "disk": lambda: [read_once(large.load_mask(i)[0]) for i in ids],
        "npz": lambda: [read_once(load_npz(i)) for i in ids],
        "pycocotools": lambda: [read_once(pycocotools.mask.decode(rles[i])) for i in ids],
        "planar": lambda: [read_once(planar(records[i], values[i])) for i in ids],
        "floor": lambda: [read_once(np.ones((len(values[i]), *rles[i][0]["size"]), bool)) for i in ids],
    }
    if importlib.util.find_spec("rlemasklib") and all(read_source(r).dtype == np.uint8 for r in records):
        loads["rlemasklib"] = lambda: [with_rlemasklib(record) for record in records]
    times.update(timing.race(loads, budget=0.04))
    npz_bytes = sum(path.stat().st_size for path in scratch.glob("*.npz"))
    size = upkeep.usage(dataset.cache_dir).size / npz_bytes
    return {**{name: duration / len(ids) for name, duration in times.items()}, "size": size}


def loads_and_renders(folder: Path) -> None:
    sets = {str(kind): scenes.write_set(folder / str(kind), [kind] * 2) for kind in scenes.KINDS}
    real = timing.real_configs("parts/*.yaml", "defects/dataset.yaml", "labelme-exports/2020*.yaml", "*-tiff/*.yaml")
    sets.update({config.parent.name: config for config in real})
    time.sleep(0.2)  # files this young are hashed again on every load
    header = [
        "Scene",
        "Warm",
        "From disk",
        ".npz",
        "pycocotools",
        "Best uncached",
        "`np.ones`",
        "Cold",
        "`savez`",
        "Size of .npz",
    ]
    row = timing.table("Warm loads and cold renders, one core", header)
    for number, (name, config) in enumerate(sets.items()):
        (folder / str(number)).mkdir()
        t = measure(config, folder / str(number))
        uncached = min(t["planar"], t.get("rlemasklib", t["planar"]))
        row(
            name,
            ms(t["warm"]),
            ms(t["disk"]),
            versus(t["npz"], t["warm"], 15),
            versus(t["pycocotools"], t["warm"], 8),
            versus(uncached, t["warm"], 2),
            versus(t["floor"], t["warm"]),
            ms(t["cold"]),
            versus(t["savez"], t["cold"], 5),
            f"{t['size']:.0%}" + " (goal 50%)" * (t["size"] > 0.5),
        )
    labels = np.asarray(Image.open(sets[str(scenes.KINDS[0])].parent / "masks/000000.png"))
    print(f"\nThe pixel loop takes {ms(timing.seconds(lambda: pixel_loop(labels)))} on {scenes.KINDS[0]}.")


def pool(folder: Path, count: int) -> None:
    """Each run is a new process, so the pool pays for its start."""
    script = (
        "import sys, time, mrcnn_fastmask as fm; d = fm.load_dataset(sys.argv[1], cache_dir=sys.argv[2]);"
        "t = time.perf_counter(); d.precache(int(sys.argv[3])); print(time.perf_counter() - t)"
    )
    cases = {
        f"10 of {scenes.KINDS[0]}": ([scenes.KINDS[0]] * 10, 0.95),
        f"{count:,} of {scenes.KINDS[0]}": ([scenes.KINDS[0]] * count, 1.6),
    }
    row = timing.table("`precache`", ["Images", "One core", "Two cores", "Gain"])
    for name, (kinds, goal) in cases.items():
        config = scenes.write_set(folder / name, kinds)
        times = {1: [], 2: []}
        for jobs in (1, 2) * 2:
            with tempfile.TemporaryDirectory() as cache, timing.cores(jobs):
                command = [sys.executable, "-c", script, str(config), cache, str(jobs)]
                times[jobs].append(float(subprocess.check_output(command, stderr=subprocess.DEVNULL)))
        one, two = np.median(times[1]), np.median(times[2])
        row(name, ms(one), ms(two), versus(one, two, goal))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pool-images", type=int, default=1000, help="0 skips the pool")
    args = parser.parse_args()
    timing.describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        with timing.cores(1):
            loads_and_renders(Path(folder))
        if args.pool_images:
            pool(Path(folder), args.pool_images)


if __name__ == "__main__":
    main()
