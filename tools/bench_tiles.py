"""Tiles of large images, and `Warp`, each beside what it must keep up with. On one core.

python tools/bench_tiles.py [cold] [shuffled] [vast] [warp]

`cold` needs SAHI, and `warp` albumentations or imgaug.
"""

from __future__ import annotations

import importlib.util
import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scenes
import tifffile
import timing
from PIL import Image
from timing import ms, versus

import mrcnn_fastmask as fm
from mrcnn_fastmask.matterport.trainer import DEFAULTS
from mrcnn_fastmask.sources.user import as_source

TRAINER = {**DEFAULTS, "NUM_CLASSES": 2}
LARGE = scenes.Kind(8000, 8000, 5000)


def outlines(side: int, count: int, radius: float) -> np.ndarray:
    """`[count, 16, 2]` vertices of blobs."""
    rng = np.random.RandomState(0)
    angles = (np.arange(16) + rng.rand(count, 16)) * np.pi / 8
    rims = np.stack([np.cos(angles), np.sin(angles)], 2) * rng.uniform(0.8, 1.2, (count, 16, 1))
    return (rng.rand(count, 1, 2) * side + rims * radius * rng.uniform(0.6, 1.5, (count, 1, 2))).clip(0, side).round(1)


def write_geojson(path: Path, shapes: np.ndarray) -> None:
    geometries = ({"type": "Polygon", "coordinates": [[*shape, shape[0]]]} for shape in shapes.tolist())
    features = [{"type": "Feature", "properties": {}, "geometry": geometry} for geometry in geometries]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def write_coco(path: Path, image: str, side: int, shapes: np.ndarray) -> None:
    annotations = []
    for number, shape in enumerate(shapes, 1):
        box = [*shape.min(axis=0).tolist(), *np.ptp(shape, axis=0).tolist()]
        entry = {"id": number, "image_id": 1, "category_id": 1, "iscrowd": 0, "bbox": box, "area": box[2] * box[3]}
        annotations.append({**entry, "segmentation": [shape.ravel().tolist()]})
    images = [{"id": 1, "file_name": image, "height": side, "width": side}]
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "a"}]}))


def config(folder: Path, name: str, **keys: object) -> Path:
    (folder / f"{name}.yaml").write_text(json.dumps({"classes": ["a"], **keys}))
    return folder / f"{name}.yaml"


def large_photo() -> np.ndarray:
    return np.tile(np.asarray(scenes.photo(scenes.Kind(2000, 2000, 1), np.random.RandomState(0))), (4, 4, 1))


def cold(folder: Path) -> None:
    from sahi.slicing import slice_coco

    Image.fromarray(large_photo()).save(folder / "a.jpg", quality=90)
    write_coco(folder / "a.json", "a.jpg", LARGE.width, outlines(LARGE.width, LARGE.objects, 25))
    path = config(folder, "cold", format="coco", images="a.jpg", annotations="a.json", tiles={"size": 1024})
    runs = itertools.count()

    def ours() -> None:
        source = as_source(fm.load_dataset(path, cache_dir=folder / f"cache{next(runs)}"))
        assert len([source[index] and None for index in range(len(source))]) == 81

    def theirs() -> None:
        sizes = {"slice_height": 1024, "slice_width": 1024, "overlap_height_ratio": 0.125, "overlap_width_ratio": 0.125}
        tiles, _ = slice_coco(str(folder / "a.json"), str(folder), "out", str(folder / "sahi"), **sizes, out_ext=".jpg")
        assert len(tiles["images"]) == 81

    row = timing.table("Every tile of a JPEG, cold", ["Image", "Ours", "SAHI's `slice_coco`", "Gain"])
    own, sahi = np.median([timing.seconds(ours) for _ in range(3)]), timing.seconds(theirs)
    row(LARGE, ms(own), ms(sahi), versus(sahi, own, 15))


def per_sample(datasets: dict[str, fm.FastMaskDataset], count: int = 30) -> dict[str, float]:
    """Through `Batches`, in shuffled order, after a first pass."""
    feeds = {name: fm.Batches(dataset, TRAINER, workers=0, seed=0) for name, dataset in datasets.items()}
    jobs = {name: lambda feed=feed: [feed[at] and None for at in range(count // 2)] for name, feed in feeds.items()}
    return {name: seconds / count for name, seconds in timing.race(jobs, rounds=3).items()}


def shuffled(folder: Path) -> None:
    pixels = large_photo()
    deep = np.dstack([pixels, pixels[:, :, 0]]).astype(np.uint16) * 16
    write_geojson(folder / "a.geojson", outlines(LARGE.width, LARGE.objects, 25))
    plain, bands = {"photometric": "rgb"}, {"photometric": "minisblack", "planarconfig": "contig"}
    cases = {
        "JPEG": (pixels, ".jpg", {}),
        "tiled TIFF": (pixels, ".tif", {**plain, "tile": (256, 256)}),
        "striped TIFF": (pixels, ".tif", {**plain, "rowsperstrip": 1}),
        "tiled TIFF, 4 x 16 bits": (deep, ".tif", {**bands, "tile": (256, 256)}),
    }
    row = timing.table("One sample, shuffled", ["Photo", "As a tile", "As a file", "Ratio (goal: 1.5)"])
    for number, (name, (image, suffix, options)) in enumerate(cases.items()):
        home = folder / str(number)
        (home / "files").mkdir(parents=True)

        def save(path: Path, part: np.ndarray, options=options) -> None:
            tifffile.imwrite(path, part, **options) if options else Image.fromarray(part).save(path, quality=90)

        save(home / f"a{suffix}", image)
        keys = {"bands": [1, 2, 4], "image_range": [0, 4095]} if image is deep else {}
        whole = config(home, "a", format="geojson", images=f"a{suffix}", annotations="../a.geojson", **keys)
        tiles = fm.tiled(fm.load_dataset(whole, cache_dir=home / "cache"))
        for index, info in enumerate(tiles.image_info):
            y1, x1, y2, x2 = info["window"]
            save(home / f"files/{index}{suffix}", image[y1:y2, x1:x2])
            ids = np.zeros((y2 - y1, x2 - x1), np.uint8)
            for value, (y, x, crop) in enumerate(tiles.load_instances(index).objects().patches(), 1):
                ids[y : y + crop.shape[0], x : x + crop.shape[1]][crop] = value
            np.save(home / f"files/{index}.npy", ids)
        keys.update(format="label_image", images=f"files/*{suffix}", annotations="files/{stem}.npy")
        t = per_sample(
            {"tiles": tiles, "files": fm.load_dataset(config(home, "files", **keys), cache_dir=home / "cache")}
        )
        row(name, ms(t["tiles"]), ms(t["files"]), f"{t['tiles'] / t['files']:.2f}")


TRAIN = """
import itertools, json, sys, time, mrcnn_fastmask as fm
start = time.perf_counter()
batches = fm.Batches(fm.load_dataset(sys.argv[1], cache_dir=sys.argv[2]), json.loads(sys.argv[3]))
start = time.perf_counter() - start
for _ in itertools.islice(batches, 100): pass
print(start, int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) // 1024)
"""


def vast(folder: Path) -> None:
    block, datasets = np.asarray(scenes.photo(scenes.Kind(256, 256, 1), np.random.RandomState(0))), {}
    row = timing.table("Training on a tiled TIFF", ["Image", "Cache", "Start", "Peak memory (goal: 1,000 MB)"])
    for side, count in ((4000, 2000), (40_000, 200_000)):
        blocks = itertools.repeat(block, (-(-side // 256)) ** 2)
        layout = {"shape": (side, side, 3), "dtype": np.uint8, "tile": (256, 256), "bigtiff": True}
        tifffile.imwrite(folder / f"{side}.tif", blocks, **layout, photometric="rgb")
        write_geojson(folder / f"{side}.geojson", outlines(side, count, 15))
        keys = {"images": f"{side}.tif", "annotations": f"{side}.geojson", "tiles": {"size": 1024}}
        path = config(folder, str(side), format="geojson", **keys)
        for state in ("cold", "warm"):
            command = [sys.executable, "-c", TRAIN, str(path), str(folder / "cache"), json.dumps(TRAINER)]
            start, peak = subprocess.check_output(command, stderr=subprocess.DEVNULL).split()
            row(scenes.Kind(side, side, count), state, f"{float(start):.1f} s", f"{int(peak):,} MB")
        datasets[str(side)] = fm.load_dataset(path, cache_dir=folder / "cache")
    small, large = per_sample(datasets).values()
    print(f"\nA sample takes {ms(large)} from the large image, and {ms(small)} from the small one.")


def warp(folder: Path) -> None:
    import cv2

    cv2.setNumThreads(0)
    steps = {"none": None, "Warp": fm.Warp(flip=0.5, scale=(0.8, 1.2), rotate=15)}
    if importlib.util.find_spec("albumentations"):
        import albumentations

        affine = albumentations.Affine(scale=(0.8, 1.2), rotate=(-15, 15), keep_ratio=True, p=1)
        steps["albumentations"] = albumentations.Compose([albumentations.HorizontalFlip(), affine])
    if importlib.util.find_spec("imgaug"):
        from imgaug import augmenters

        affine = augmenters.Affine(scale=(0.8, 1.2), rotate=(-15, 15))
        steps["imgaug"] = augmenters.Sequential([augmenters.Fliplr(0.5), affine])
    row = timing.table("One augmented sample", ["Scene", "Unaugmented", *list(steps)[1:]])
    for kind in scenes.KINDS:
        dataset = fm.load_dataset(scenes.write_set(folder / str(kind), [kind] * 4, seed=2), cache_dir=folder / "cache")
        trainer = {**TRAINER, "NUM_CLASSES": 4}
        feeds = {name: iter(fm.Batches(dataset, trainer, True, step, workers=0)) for name, step in steps.items()}
        t = timing.race({name: lambda feed=feed: next(feed) for name, feed in feeds.items()}, budget=0.15)
        plain, ours, *others = (seconds / 2 for seconds in t.values())
        row(kind, ms(plain), ms(ours), *(f"{ms(other)}, {versus(other, ours, 3)}" for other in others))


def main() -> None:
    timing.describe_machine()
    for part in (cold, shuffled, vast, warp):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as name, timing.cores(1):
                part(Path(name))


if __name__ == "__main__":
    main()
