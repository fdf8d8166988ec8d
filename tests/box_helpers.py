"""Datasets of rectangles, in memory."""

import numpy as np

import mrcnn_fastmask as fm
from mrcnn_fastmask.core import ImageInfo, Patch, Sample, Source
from mrcnn_fastmask.validation import run
from mrcnn_fastmask.validation.trainers import trainer_of


class Rectangles(Source):
    """Each image is a list of `(y, x, height, width)`, or with a class id as the fifth. No mask is ever dense."""

    classes = ()

    def __init__(self, images, shape=(256, 256), classes=("cat", "dog"), channels=3):
        self.images, self.shape, self.classes = images, shape, ["BG", *classes]
        self.pixels = np.broadcast_to(np.uint8(90), (*shape, channels))

    def __len__(self):
        return len(self.images)

    def info(self, index):
        return ImageInfo(f"image {index}", "s", index, range(len(self.classes)))

    def instances(self, index):
        boxes = self.images[index]
        patches = [Patch(box[0], box[1], np.ones(box[2:4], bool)) for box in boxes]
        return fm.Instances.from_patches(self.shape, patches, class_ids=[(*box, 1)[4] for box in boxes])

    def __getitem__(self, index):
        return Sample(self.pixels, self.instances(index))

    def validate(self, trainer=None):
        return run.validate(self, run.Rules(None if trainer is None else trainer_of(trainer)), "numpy", 1, False)


def lattice(count, height, width=None, step=16, columns=15, class_id=1):
    return [
        (4 + step * (i // columns), 4 + step * (i % columns), height, width or height, class_id) for i in range(count)
    ]
