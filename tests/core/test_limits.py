"""Past a stated limit the refusal is quick: each runs under a cap on memory and processor time."""

import contextlib
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from format_helpers import annotate, coco, dump, load, outline, via
from helpers import blobs, label_config, write
from PIL import Image

import mrcnn_fastmask as fm
from mrcnn_fastmask.cache import entry
from mrcnn_fastmask.core.rendering import Rendering
from mrcnn_fastmask.tfdata.mask_png import mask_png

CAPPED = """
import os, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[2]) << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv[3]),) * 2)
import mrcnn_fastmask as fm
try:
    print(fm.load_dataset(sys.argv[1]).load_instances(0).boxes.tolist())
except fm.FastMaskError as error:
    print(error)
"""
ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 8}]\n" for n in range(20))


def capped(folder, megabytes=700, seconds=10):
    command = [sys.executable, "-c", CAPPED, str(folder / "dataset.yaml"), str(megabytes), str(seconds)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def claimed_png(side):
    """A few bytes that claim a size."""
    png = bytearray(mask_png((1, 1), (0, 0, 1, 1), np.ones((1, 1), bool)))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return bytes(png)


def sparse(path, size):
    with open(path, "wb") as file:
        file.truncate(size)


def many_boxes(folder):
    write(folder / "images/a.png", claimed_png(20_000))
    dump(folder / "via.json", via([({"name": "rect", "x": 0, "y": 0, "width": 20_000, "height": 20_000}, {})] * 50))


CASES = {
    "pixels": ("via", lambda f: write(f / "images/a.png", claimed_png(100_000)), "10,000,000,000 pixels"),
    "instances": (
        "label_image",
        lambda f: [
            write(f / "images/a.png", claimed_png(1100)),
            write(f / "masks/a.npz", np.arange(1100**2).reshape(1100, -1)),
        ],
        "distinct values; the limit",
    ),
    "boxes": ("via", many_boxes, "pixels in its instances' boxes"),
    "vertices": (
        "coco",
        lambda f: dump(f / "coco.json", coco([{"segmentation": [[1] * 2_000_002]}])),
        "1,000,001 vertices",
    ),
    "outline": (
        "coco",
        lambda f: dump(f / "coco.json", coco([{"segmentation": [outline(0, 0, 90_000, 90_000) * 1000]}])),
        "along one outline",
    ),
    "YAML nesting": ("yolo", lambda f: write(f / "data.yaml", "[" * 10**7), "nesting"),
    "YAML aliases": ("yolo", lambda f: write(f / "dataset.yaml", ALIASES), "values; the limit"),
    "YAML size": ("yolo", lambda f: sparse(f / "dataset.yaml", 1 << 31), "bytes; the limit"),
    "JSON nesting": ("coco", lambda f: write(f / "coco.json", "[" * 10**7), "nested too deeply"),
    "JSON size": ("coco", lambda f: sparse(f / "coco.json", 1 << 36), "bytes; the limit"),
    "XML nesting": ("voc_xml", lambda f: write(f / "xml/a.xml", "<a>" * 10**7), "levels of nesting"),
    "XML size": ("voc_xml", lambda f: sparse(f / "xml/a.xml", 1 << 36), "bytes; the limit"),
}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses resource limits")


@on_linux
@pytest.mark.parametrize("case", CASES)
def test_quick_refusal(tmp_path, case):
    kind, spoil, words = CASES[case]
    load(tmp_path, kind, **annotate(tmp_path, kind))
    spoil(tmp_path)
    assert words in capped(tmp_path)


@on_linux
def test_aerial_image_is_real(tmp_path):
    png = mask_png((20_000, 20_000), (19_000, 5, 19_040, 35), np.ones((40, 30), bool))
    write(tmp_path / "images/a.png", png)
    write(tmp_path / "masks/a.png", png)
    label_config(tmp_path, classes=["roof"], names=None)
    assert capped(tmp_path, 2000, 60) == "[[19000, 5, 19040, 35]]\n"
    assert Image.MAX_IMAGE_PIXELS < 20_000**2


def test_fuzzed_cache_entries_are_misses_or_sound():
    """Behind the checksum, as an entry of another program or a later release would be."""
    rng = np.random.RandomState(0)
    good = zlib.decompress(entry.encode(Rendering(fm.Instances.from_dense(blobs(rng, (20, 30), 3), [1, 2, 3]))))
    decoded = 0
    for _ in range(3000):
        data = bytearray(good)
        at = rng.randint(130)
        data[at : at + rng.randint(3)] = rng.bytes(rng.randint(3))
        with contextlib.suppress(*entry.DECODE_ERRORS):
            instances = entry.decode(zlib.compress(bytes(data))).instances
            assert [crop.shape for crop in instances.crops] == [tuple(b[2:] - b[:2]) for b in instances.boxes]
            decoded += 1
    assert 0 < decoded < 3000
