"""The time that `fastmask init` takes on folders of many files, as a command, beside listing them with os.walk.

python tools/bench_init.py [--files 100000]
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import timing
from PIL import Image

RING = [[8, 8], [40, 9], [38, 30], [9, 28]]


class Folder:
    """Writes many files quickly: pictures are links to a few."""

    def __init__(self, top: Path) -> None:
        self.root, self._top, self._count = top / "data", top, 0
        labels = np.zeros((48, 64), np.uint8)
        labels[8:30, 8:40] = 1
        self._pictures = {
            ".jpg": np.random.RandomState(0).randint(0, 256, (48, 64, 3)).astype(np.uint8),
            ".png": labels,
        }

    def add(self, name: str, text: str | None = None) -> None:
        path, self._count = self.root / name, self._count + 1
        path.parent.mkdir(parents=True, exist_ok=True)
        if text is not None:
            path.write_text(text)
            return
        original = self._top / f"{self._count // 30_000}{path.suffix}"  # file systems limit the links to one file
        if not original.exists():
            Image.fromarray(self._pictures[path.suffix]).save(original)
        os.link(original, path)


def label_images(folder, files):
    for n in range(files // 2):
        folder.add(f"images/{n:06}.jpg")
        folder.add(f"masks/{n:06}_mask.png")


def mirrored_trees(folder, files):
    for n in range(files // 2):
        folder.add(f"frames/clip{n // 100}/{n % 100}.jpg")
        folder.add(f"masks/clip{n // 100}/{n % 100}.png")


def mask_files(folder, files):
    for n in range(files // 10):
        folder.add(f"train/{n:06}/images/{n:06}.jpg")
        for number in range(9):
            folder.add(f"train/{n:06}/masks/{n * 7919 + number:08x}.png")


def yolo(folder, files):
    folder.add("data.yaml", "train: images/train\nval: images/val\nnames: [cat]")
    for n in range(files // 2):
        folder.add(f"images/{'train' if n % 10 else 'val'}/{n}.jpg")
        folder.add(f"labels/{'train' if n % 10 else 'val'}/{n}.txt", "0 .1 .1 .6 .1 .6 .6")


def labelme(folder, files):
    for n in range(files // 2):
        folder.add(f"{n}.jpg")
        folder.add(f"{n}.json", json.dumps({"shapes": [{"label": "cat", "points": RING}] * 7, "imagePath": f"{n}.jpg"}))


def pascal_xml(folder, files):
    box = "<object><name>cat</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object>"
    for n in range(files // 2):
        folder.add(f"JPEGImages/{n}.jpg")
        folder.add(f"Annotations/{n}.xml", f"<annotation>{box * 7}</annotation>")


def coco(folder, files):
    outline = [np.ravel(RING * 6).tolist()]
    document = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "height": 48, "width": 64} for n in range(files)],
        "annotations": [
            {"image_id": n // 7, "category_id": 1, "iscrowd": 0, "segmentation": outline} for n in range(7 * files)
        ],
        "categories": [{"id": 1, "name": "cat"}],
    }
    folder.add("annotations/train.json", json.dumps(document))
    for n in range(files):
        folder.add(f"train/{n}.jpg")


def kaggle_csv(folder, files):
    runs = " ".join(f"{48 * x + 9} 20" for x in range(8, 20))
    folder.add("train.csv", "ImageId,EncodedPixels\n" + "".join(f"{n}.jpg,{runs}\n" for n in range(files)))
    for n in range(files):
        folder.add(f"train/{n}.jpg")


LAYOUTS = (label_images, mirrored_trees, mask_files, yolo, labelme, pascal_xml, coco, kaggle_csv)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    files = parser.parse_args().files
    timing.describe_machine()
    row = timing.table(f"`init` on {files:,} files", ["Layout", "`init`", "`os.walk`"])
    for layout in LAYOUTS:
        with tempfile.TemporaryDirectory() as top:
            folder = Folder(Path(top))
            layout(folder, files)
            time.sleep(1)
            command = [sys.executable, "-m", "mrcnn_fastmask", "init", str(folder.root)]
            jobs = {
                "init": lambda command=command: subprocess.run(command, check=True, capture_output=True),
                "walk": lambda root=folder.root: list(os.walk(root)),
            }
            t = timing.race(jobs, rounds=1)
            row(
                layout.__name__.replace("_", " "),
                f"{t['init']:.1f} s" + " (goal 3 s)" * (t["init"] > 3),
                timing.ms(t["walk"]),
            )


if __name__ == "__main__":
    main()
