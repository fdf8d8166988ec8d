"""imgaug and albumentations, each as one seeded call that moves an image and a map of labels together."""

from __future__ import annotations

import abc
import contextlib
import copy
import importlib
from typing import Any

from ..core import Array, ConfigError, Ints
from ..runtime import generators

Step = Any  # one of a library's augmenters, or a whole pipeline; neither library has types


class Augmenter(abc.ABC):
    """A library's pipeline. Each call works on a copy: a shared one is not reproducible across threads."""

    _GEOMETRIC_MODULES: tuple[str, ...]
    _WHOLE_IMAGE_GROUPS: tuple[str, ...]  # they give image and masks, as they are, to the steps inside them

    def __init__(self, pipeline: Step) -> None:
        self.pipeline = pipeline

    @abc.abstractmethod
    def __call__(self, image: Array, labels: Ints, seed: int) -> tuple[Array, Array]:
        """The moved image and labels. Labels are sampled nearest-neighbour, and are 0 where the image is filled."""

    @abc.abstractmethod
    def _children(self, step: Step) -> list[Step]:
        """The steps directly inside one."""

    @abc.abstractmethod
    def seeds_global_generators(self) -> bool:
        """Whether a call borrows Python's or NumPy's."""

    def steps(self, top: Step = None) -> list[Step]:
        """A step, by default the pipeline, and then everything nested in it."""
        top = self.pipeline if top is None else top
        return [top, *(step for child in self._children(top) for step in self.steps(child))]

    def name_of(self, step: Step) -> str:
        """For messages."""
        return "pillike." * type(step).__module__.endswith("pillike") + type(step).__name__

    def is_users(self, step: Step) -> bool:
        """Whether a step is, or calls, code of the user's."""
        return type(step).__module__.partition(".")[0] not in LIBRARIES or type(step).__name__ == "Lambda"

    def is_geometric(self, step: Step) -> bool:
        """Whether a step is one of the library's that move pixels."""
        modules = {part for kind in type(step).__mro__ for part in kind.__module__.split(".")}
        return not modules.isdisjoint(self._GEOMETRIC_MODULES)

    def passes_masks_on(self, group: Step, channels: int) -> bool:
        """Whether the steps inside a group move all of the image, and the masks too."""
        if type(group).__name__ == "WithChannels":
            return group.channels is None or len(set(group.channels)) == channels
        return self.is_users(group) or type(group).__name__ in self._WHOLE_IMAGE_GROUPS


class Imgaug(Augmenter):
    """Needs imgaug 0.4."""

    _GEOMETRIC_MODULES = ("geometric", "flip", "size")
    _WHOLE_IMAGE_GROUPS = tuple(
        "Sequential SomeOf OneOf Sometimes KeepSizeByResize WithPolarWarping RandAugment".split()
    )
    _COPYING_PAD_MODES = ("edge", "reflect", "symmetric", "wrap")  # the others invent values, such as a mean

    def __init__(self, pipeline: Step) -> None:
        super().__init__(pipeline)
        if not hasattr(pipeline, "seed_"):
            raise ConfigError("imgaug before 0.4 cannot move overlapping masks. Install imgaug 0.4.")

    def _children(self, step: Step) -> list[Step]:
        return [child for children in step.get_children_lists() for child in children]

    def seeds_global_generators(self) -> bool:
        return any(type(step).__module__.endswith("imgcorruptlike") for step in self.steps())

    def __call__(self, image: Array, labels: Ints, seed: int) -> tuple[Array, Array]:
        imgaug, pipeline = importlib.import_module("imgaug"), self.pipeline.deepcopy()
        pipeline.seed_(seed)
        # imgaug pads maps with zeros whatever it does to the image, which would leave mirrored objects unlabelled.
        for step in self.steps(pipeline):
            if hasattr(step, "_mode_segmentation_maps"):
                step._mode_segmentation_maps = None
            if hasattr(step, "_pad_mode_segmentation_maps"):
                mode = str(step.pad_mode.draw_sample(random_state=step.random_state))
                step.pad_mode = imgaug.parameters.Deterministic(mode)
                step._pad_mode_segmentation_maps = mode if mode in self._COPYING_PAD_MODES else "constant"
                step._pad_mode_heatmaps = step._pad_mode_segmentation_maps  # PadToFixedSize uses this one for both
        image, maps = pipeline(image=image, segmentation_maps=imgaug.SegmentationMapsOnImage(labels, shape=image.shape))
        return image, maps.arr[:, :, 0]


class Albumentations(Augmenter):
    """A `Compose` or a single transform, of version 1 or 2."""

    _GEOMETRIC_MODULES = ("geometric", "crops")
    _WHOLE_IMAGE_GROUPS = tuple("Compose ReplayCompose Sequential SomeOf OneOf OneOrOther RandomOrder".split())
    _MASK_FILLS = "fill_mask mask_value mask_fill_value mask_drop_value mask_pad_val cval_mask pad_cval_mask".split()

    def _children(self, step: Step) -> list[Step]:
        return list(getattr(step, "transforms", ()))

    def seeds_global_generators(self) -> bool:
        return not hasattr(self.pipeline, "set_random_seed")  # version 1 has no generators of its own

    def __call__(self, image: Array, labels: Ints, seed: int) -> tuple[Array, Array]:
        pipeline = copy.deepcopy(self.pipeline)
        for step in self.steps(pipeline):
            for name in ("mask_interpolation", *self._MASK_FILLS):  # 0 is also OpenCV's nearest-neighbour
                if getattr(step, name, None) is not None:
                    setattr(step, name, 0)
        if not self.seeds_global_generators():
            pipeline.set_random_seed(seed)
        with generators.borrowed(seed) if self.seeds_global_generators() else contextlib.nullcontext():
            result = pipeline(image=image, mask=labels)
        return result["image"], result["mask"]


LIBRARIES: dict[str, type[Augmenter]] = {"imgaug": Imgaug, "albumentations": Albumentations}
