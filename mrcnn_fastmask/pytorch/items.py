"""`Items`: a dataset's images and targets as torchvision's detection models take them."""

from __future__ import annotations

import contextlib
import functools
import operator
from typing import Any, Callable, Dict, Iterator, NamedTuple, Sequence, Tuple

import numpy as np
import torch
import torchvision

from ..core import Array, ConfigError, Floats, Instances, bad_data, memory, plural, user_errors
from ..io import files
from ..runtime import extras
from ..sources.feed import Feed
from ..sources.image_cache import ScaledSample
from .landmarks import Landmarks
from .masks import CompactMasks
from .rectangles import Rectangles
from .trainer import Fit

Item = Tuple[torch.Tensor, Dict[str, Any]]
Transforms = Callable[[torch.Tensor, Dict[str, Any]], Item]

_ONE_LEVEL = np.float32(1 / 255)
_HAS_TV_TENSORS = extras.installed("torchvision.tv_tensors")  # from 0.16 on
if _HAS_TV_TENSORS:
    import torchvision.tv_tensors


class ImageId(int):
    """torchvision's evaluation wants an int, and its older releases and most training loops a tensor."""

    def to(self, *args: object, **kwargs: object) -> ImageId:
        return self

    cpu = cuda = to

    def item(self) -> int:
        return int(self)

    tolist = item


class Turn(NamedTuple):
    """An index that also says what to draw. A worker knows nothing else of the pass."""

    image_id: int
    rng: np.random.Generator


class Form(NamedTuple):
    """What an item is to be like. `fits` are the sizes to draw from, and `channels` is None where any will do."""

    is_compact: bool
    transforms: Transforms | None
    fits: tuple[Fit, ...]
    channels: int | None
    crowds: bool


class Items(torch.utils.data.Dataset):  # type: ignore[misc]
    """`items[i]` is the i-th of `image_ids`, with draws that follow from torch's generator."""

    def __init__(self, feed: Feed, image_ids: Sequence[int], form: Form) -> None:
        if not _HAS_TV_TENSORS and type(form.transforms).__module__.startswith("torchvision.transforms.v2"):
            raise ConfigError("These v2 transforms would leave the masks behind. Install torchvision 0.16 or later.")
        self._feed, self.image_ids, self._form = feed, image_ids, form

    def __len__(self) -> int:
        return len(self.image_ids)

    def __getitem__(self, index: int | Turn) -> Item:
        if not isinstance(index, Turn):
            is_random = self._feed.augmentation.has_steps or len(self._form.fits) > 1
            seed = int(torch.randint(1 << 62, ())) if is_random else 0
            return self._item(self.image_ids[operator.index(index)], np.random.default_rng(seed))
        with _seeded(index.rng) if self._form.transforms else contextlib.nullcontext():
            return self._item(*index)

    def get_height_and_width(self, index: int) -> tuple[int, int]:
        """Of the image as it is stored. torchvision's references ask, to group images without decoding them."""
        return self._feed.samples.instances(self.image_ids[index]).shape

    def _item(self, image_id: int, rng: np.random.Generator) -> Item:
        feed, form, info = self._feed, self._form, self._feed.source.info(image_id)
        sample: ScaledSample = files.patiently(functools.partial(feed.samples.__getitem__, image_id))
        check_pixels(sample.pixels, form.channels, info.name)
        (pixels, instances), shape = sample, sample.instances.shape
        if feed.augments(info):
            placed = feed.augmented(feed.placed(image_id, sample, rng))
            pixels, instances = placed.padded()
            check_pixels(pixels, form.channels, f"{info.name}, after the augmentation")
        instances = instances if form.crowds else instances.objects()
        # Transforms may change the size, so the model resizes after them. It also draws for dense masks by itself.
        fits = () if form.transforms else form.fits if form.is_compact else form.fits[-1:]
        size = fits[rng.integers(len(fits))].placement(shape).scaled if fits else instances.shape
        image, target = torch.from_numpy(planes_of(pixels, size)), _target(instances, size, image_id)
        if form.is_compact and not form.transforms:
            target["masks"] = _compact(Rectangles.of(instances).resized(size), image, target, fits)
            return _marked(image, target)
        if size == instances.shape:
            target["masks"] = torch.from_numpy(instances.to_dense().transpose(2, 0, 1).view(np.uint8))
        else:
            target["masks"] = torch.from_numpy(Rectangles.of(instances).resized(size).to_dense())
        image, target = _marked(image, target)
        if form.transforms:
            with user_errors(info.name, "`transforms`"):
                image, target = form.transforms(image, target)
                _require_same_frame(image, target, info.name)
        if form.is_compact:
            target["masks"] = _compact(_rectangles_of(target["masks"]), image, target, ())
        return image, target


def check_pixels(pixels: Array, channels: int | None, name: str) -> None:
    """Refuse an image that has no one way into 0..1, or that does not suit the model."""
    if pixels.dtype != np.uint8:
        fix = "Set `image_range: [low, high]` on its source; from your own code, return uint8."
        raise bad_data("deep-values", name, f"Its pixels are {pixels.dtype}, and nothing says which are 0 and 1.", fix)
    count = np.atleast_3d(pixels).shape[2]
    if channels not in (None, count):
        cause = f"It has {plural(count, 'channel')}, but the model takes {channels}."
        fix = "Choose them with `bands`, or change the model's first layer, image_mean and image_std."
        raise bad_data("wrong-channel-count", name, cause, fix)


def _require_same_frame(image: torch.Tensor, target: dict[str, Any], name: str) -> None:
    shape, labels = (len(target["boxes"]), *image.shape[-2:]), len(target["labels"])
    if tuple(target["masks"].shape) != shape or labels != shape[0]:
        raise ConfigError(
            f"{name}: `transforms` gave masks of shape {tuple(target['masks'].shape)} and {labels} labels, where its "
            f"boxes and its image call for {shape}. A step leaves them behind; use those of torchvision.transforms.v2."
        )


@contextlib.contextmanager
def _seeded(rng: np.random.Generator) -> Iterator[None]:
    """torch's generator, for transforms, and then as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(1 << 62)))
        yield


def planes_of(pixels: Array, size: tuple[int, int]) -> Floats:
    """float32 `[C, H, W]` in 0..1. It is resized as floats, as the model would."""
    pixels = np.atleast_3d(pixels)
    planes: Floats = memory.allocate((pixels.shape[2], *size), np.float32, zeroed=False)
    if size == pixels.shape[:2]:
        np.multiply(pixels.transpose(2, 0, 1), _ONE_LEVEL, out=planes)
        return planes
    cv2 = extras.require("cv2", "Resizing images for training")
    whole = memory.allocate(pixels.shape[:2], np.float32, zeroed=False)
    for channel, plane in enumerate(planes):
        whole[...] = pixels[:, :, channel]
        cv2.resize(whole, size[::-1], plane, interpolation=cv2.INTER_LINEAR)
        plane *= _ONE_LEVEL
    return np.minimum(planes, 1, out=planes)


def _target(instances: Instances, size: tuple[int, int], image_id: int) -> dict[str, Any]:
    """Boxes are scaled, as the model scales them, and not measured again. `area` is that of the masks."""
    zoom_y, zoom_x = np.array(size, np.float32) / np.array(instances.shape, np.float32)
    boxes = instances.boxes[:, [1, 0, 3, 2]].astype(np.float32) * np.array([zoom_x, zoom_y] * 2)
    return {
        "boxes": torch.from_numpy(np.ascontiguousarray(boxes)),
        "labels": torch.from_numpy(np.abs(instances.class_ids).astype(np.int64)),
        "area": torch.from_numpy(instances.areas.astype(np.float32) * (zoom_y * zoom_x)),
        "iscrowd": torch.from_numpy((instances.class_ids < 0).astype(np.int64)),
        "image_id": ImageId(image_id),
    }


def _marked(image: torch.Tensor, target: dict[str, Any]) -> Item:
    """With the types that tell v2 transforms what each tensor is."""
    if not _HAS_TV_TENSORS:
        return image, target
    kinds = torchvision.tv_tensors
    target["boxes"] = kinds.BoundingBoxes(target["boxes"], format="XYXY", canvas_size=tuple(image.shape[-2:]))
    if isinstance(target["masks"], torch.Tensor):
        target["masks"] = kinds.Mask(target["masks"])
    return kinds.Image(image), target


def _rectangles_of(masks: torch.Tensor) -> Rectangles:
    """A plane that a transform has emptied keeps its place."""
    instances = Instances.from_dense(masks.numpy().transpose(1, 2, 0), np.arange(len(masks)))
    rectangles, counts = Rectangles.of(instances), np.zeros(len(masks), np.intp)
    counts[instances.class_ids] = rectangles.counts
    return rectangles._replace(counts=counts)


def _compact(
    rectangles: Rectangles, image: torch.Tensor, target: dict[str, Any], fits: tuple[Fit, ...]
) -> CompactMasks:
    return CompactMasks(rectangles, np.array(target["boxes"].numpy()), Landmarks.of(image), fits)
