"""A small generated data set in labelme's layout, to try the package on."""

from __future__ import annotations

import os

import numpy as np
from PIL import Image, ImageDraw

from ..core import ConfigError

_CLASSES = ("circle", "square", "triangle")
_IMAGES, _UNLABELLED, _HEIGHT, _WIDTH = 48, 12, 240, 320
_CONFIG = """\
# Written by `fastmask demo`.
classes: [circle, square, triangle]
format: label_image
images: images
annotations: masks/{stem}.png
names: names/{stem}.yaml
splits:
  train: {fraction: 0.8}
  val: {fraction: 0.2}
"""


def write_demo(folder: str) -> str:
    """Write the data into `folder` and return its config's path. An earlier demo there is left as it is."""
    config = os.path.join(folder, "dataset.yaml")
    if os.path.isfile(config):
        with open(config, "rb") as file:
            if file.readline().rstrip() == _CONFIG.splitlines()[0].encode():
                return config
    if os.path.exists(folder) and (not os.path.isdir(folder) or os.listdir(folder)):
        raise ConfigError(f"{folder}: It already holds other files. Give the demo a new or empty folder.")
    for subfolder in ("images", "masks", "names", "unlabelled"):
        os.makedirs(os.path.join(folder, subfolder))
    rng = np.random.RandomState(0)
    for number in range(_IMAGES):
        photo, label_image, names = _scene(rng)
        photo.save(os.path.join(folder, "images", f"{number:03}.jpg"), quality=90)
        label_image.save(os.path.join(folder, "masks", f"{number:03}.png"))
        _write(os.path.join(folder, "names", f"{number:03}.yaml"), "\n- ".join(["label_names:", *names]) + "\n")
    for number in range(_IMAGES, _IMAGES + _UNLABELLED):
        _scene(rng)[0].save(os.path.join(folder, "unlabelled", f"{number:03}.jpg"), quality=90)
    _write(config, _CONFIG)
    return config


def _write(path: str, content: str) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.write(content)


def _scene(rng: np.random.RandomState) -> tuple[Image.Image, Image.Image, list[str]]:
    """Up to four shapes, each in its own quarter of a noisy, dark photo."""
    photo = Image.fromarray(rng.randint(20, 70, (_HEIGHT, _WIDTH, 3)).astype(np.uint8))
    label_image = Image.new("L", photo.size)
    names = ["_background_"]
    for value, quarter in enumerate(rng.permutation(4)[: rng.randint(1, 5)].tolist(), 1):
        name, radius = _CLASSES[rng.randint(3)], rng.randint(28, 56)
        x = quarter % 2 * _WIDTH // 2 + rng.randint(radius, _WIDTH // 2 - radius)
        y = quarter // 2 * _HEIGHT // 2 + rng.randint(radius, _HEIGHT // 2 - radius)
        left, top, right, bottom = x - radius, y - radius, x + radius, y + radius
        for canvas, ink in ((photo, tuple(rng.randint(110, 256, 3).tolist())), (label_image, value)):
            draw = ImageDraw.Draw(canvas)
            if name == "triangle":
                draw.polygon([(x, top), (right, bottom), (left, bottom)], fill=ink)
            else:
                (draw.ellipse if name == "circle" else draw.rectangle)((left, top, right, bottom), fill=ink)
        names.append(name)
    return photo, label_image, names
