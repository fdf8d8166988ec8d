"""imgaug and albumentations, each as one seeded call that moves an image and a map of labels together."""

from __future__ import annotations

import abc
import contextlib
import copy
import importlib
import random
from typing import Any, Iterator

import numpy as np

from ..core import Array, ConfigError, Ints
from ..runtime import locks


class Augmenter(abc.ABC):
    """A library's pipeline. Each call works on a copy: a shared one is not reproducible across threads."""

    def __init__(self, pipeline: Any) -> None:
        self.pipeline = pipeline

    @abc.abstractmethod
    def __call__(self, image: Array, labels: Ints, seed: int) -> tuple[Array, Array]:
        """The moved image and labels. Labels are sampled nearest-neighbour, and are 0 where the image is filled."""

    @abc.abstractmethod
    def steps(self, pipeline: Any) -> Iterator[Any]:
        """`pipeline`, and everything nested in it."""


class Imgaug(Augmenter):
    """Needs imgaug 0.4."""

    _COPYING_PAD_MODES = ("edge", "reflect", "symmetric", "wrap")  # the others invent values, such as a mean

    def __init__(self, pipeline: Any) -> None:
        super().__init__(pipeline)
        self._library: Any = importlib.import_module("imgaug")
        if not hasattr(pipeline, "seed_"):
            raise ConfigError(f"imgaug {self._library.__version__} cannot move overlapping masks. Install imgaug 0.4.")

    def steps(self, pipeline: Any) -> Iterator[Any]:
        return iter([pipeline, *pipeline.get_all_children(flat=True)])

    def __call__(self, image: Array, labels: Ints, seed: int) -> tuple[Array, Array]:
        pipeline = self.pipeline.deepcopy()
        pipeline.seed_(seed)
        # imgaug pads maps with zeros whatever it does to the image, which would leave mirrored objects unlabelled.
        for step in self.steps(pipeline):
            if hasattr(step, "_mode_segmentation_maps"):
                step._mode_segmentation_maps = None
            if hasattr(step, "_pad_mode_segmentation_maps"):
                mode = str(step.pad_mode.draw_sample(random_state=step.random_state))
                step.pad_mode = self._library.parameters.Deterministic(mode)
                step._pad_mode_segmentation_maps = mode if mode in self._COPYING_PAD_MODES else "constant"
                step._pad_mode_heatmaps = step._pad_mode_segmentation_maps  # PadToFixedSize uses this one for both
        maps = self._library.SegmentationMapsOnImage(labels, shape=image.shape)
        image, maps = pipeline(image=image, segmentation_maps=maps)
        return image, maps.arr[:, :, 0]


class Albumentations(Augmenter):
    """A `Compose` or a single transform, of version 1 or 2."""

    _MASK_FILLS = "fill_mask mask_value mask_fill_value mask_drop_value mask_pad_val cval_mask pad_cval_mask".split()

    def steps(self, pipeline: Any) -> Iterator[Any]:
        yield pipeline
        for child in getattr(pipeline, "transforms", ()):
            yield from self.steps(child)

    def __call__(self, image: Array, labels: Ints, seed: int) -> tuple[Array, Array]:
        pipeline = copy.deepcopy(self.pipeline)
        for step in self.steps(pipeline):
            for name in ("mask_interpolation", *self._MASK_FILLS):  # 0 is also OpenCV's nearest-neighbour
                if getattr(step, name, None) is not None:
                    setattr(step, name, 0)
        if hasattr(pipeline, "set_random_seed"):
            pipeline.set_random_seed(seed)
            result = pipeline(image=image, mask=labels)
        else:
            with locks.of(Albumentations), seeded_globals(seed):  # version 1 draws from the global generators
                result = pipeline(image=image, mask=labels)
        return result["image"], result["mask"]


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed Python's and NumPy's global generators, and put back what the user had afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


LIBRARIES: dict[str, type[Augmenter]] = {"imgaug": Imgaug, "albumentations": Albumentations}
