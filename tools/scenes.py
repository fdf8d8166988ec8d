"""Generated scenes for the benchmarks: a photo-like JPEG, and overlapping polygons in labelme's layout."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ("cat", "dog", "bird")


class Kind(NamedTuple):
    width: int
    height: int
    objects: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}, {self.objects}"


KINDS = (Kind(640, 480, 7), Kind(1920, 1080, 20), Kind(1024, 1024, 300), Kind(4000, 3000, 8))


def polygons(kind: Kind, rng: np.random.RandomState) -> list[np.ndarray]:
    """`[16, 2]` x, y vertices of blobs that together cover about a third of the image."""
    radius = np.sqrt(kind.width * kind.height / (3 * np.pi * kind.objects))
    shapes = []
    for _ in range(kind.objects):
        angles = (np.arange(16) + rng.rand(16)) * np.pi / 8
        rim = np.stack([np.cos(angles), np.sin(angles)], 1) * rng.uniform(0.8, 1.2, (16, 1))
        points = rng.rand(2) * kind[:2] + rim * radius * rng.uniform(0.6, 1.5, 2)
        shapes.append(points.clip(0, np.subtract(kind[:2], 1)).round(2))
    return shapes


def photo(kind: Kind, rng: np.random.RandomState) -> Image.Image:
    """Detail at several scales, so that it compresses as a photo does: about 1.5 bits a pixel."""
    pixels = np.full((kind.height, kind.width, 3), 128, np.float32)
    for cell, strength in ((128, 0.6), (16, 0.2), (3, 0.08)):
        coarse = rng.randint(0, 256, (kind.height // cell + 1, kind.width // cell + 1, 3)).astype(np.uint8)
        pixels += (np.asarray(Image.fromarray(coarse).resize(kind[:2], Image.BILINEAR)) - np.float32(128)) * strength
    return Image.fromarray(pixels.astype(np.uint8))


def label_image(kind: Kind, shapes: list[np.ndarray]) -> Image.Image:
    """A palette image as labelme writes, or a 16-bit one where the values need it."""
    canvas = Image.new("I", kind[:2])
    for value, points in enumerate(shapes, 1):
        ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), fill=value)
    if len(shapes) > 255:
        return Image.fromarray(np.asarray(canvas).astype(np.uint16))
    paletted = Image.fromarray(np.asarray(canvas).astype(np.uint8))
    paletted.putpalette(bytes(range(256)) * 3)
    return paletted


def write_set(folder: Path, kinds: list[Kind], seed: int = 0) -> Path:
    """One image of each of `kinds`, and the config that registers them. Images of one kind share a photo."""
    rng = np.random.RandomState(seed)
    for name in ("images", "masks", "names"):
        (folder / name).mkdir(parents=True)
    photos: dict[Kind, Path] = {}
    for number, kind in enumerate(kinds):
        path = folder / f"images/{number:06}.jpg"
        if photos.setdefault(kind, path) == path:
            photo(kind, rng).save(path, quality=90)
        else:
            path.write_bytes(photos[kind].read_bytes())
        label_image(kind, polygons(kind, rng)).save(folder / f"masks/{number:06}.png")
        labels = [f"{rng.choice(CLASSES)}{index}" for index in range(kind.objects)]
        (folder / f"names/{number:06}.yaml").write_text("\n- ".join(["label_names:", "_background_", *labels]))
    config = folder / "dataset.yaml"
    config.write_text(
        f"classes: [{', '.join(CLASSES)}]\nformat: label_image\nimages: images\n"
        "annotations: masks/{stem}.png\nnames: names/{stem}.yaml\n"
    )
    return config
