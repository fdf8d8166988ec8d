"""Small pictures of masks on their photos."""

from __future__ import annotations

import base64
import io
from typing import Mapping, Sequence

import numpy as np
from PIL import Image, ImageChops, ImageFilter

from ..core import Instances, Patch, Sample
from ..matterport.mini_masks import expanded, mini_mask
from ..transforms.resize import Resize

SIDE = 280
_COLOURS = ("#00c2ff", "#ffd400", "#35e07a", "#c77dff", "#ff8f1f", "#00e5d0", "#ff7ac6", "#b6f000")
_MARKED, _BOX_FILTER = "#ff2b4a", 4


def viewable(sample: Sample) -> tuple[Image.Image, Instances]:
    """The image in 8-bit colour, and its instances. Deeper values are stretched to be seen."""
    pixels, instances = np.atleast_3d(sample.image), sample.instances
    pixels = pixels[:, :, :3] if pixels.shape[2] >= 3 else pixels[:, :, :1].repeat(3, axis=2)
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(np.float32))
        pixels = ((pixels - pixels.min()) * (255 / max(float(np.ptp(pixels)), 1e-9))).astype(np.uint8)
    return Image.fromarray(np.ascontiguousarray(pixels)), instances


def of_instance(photo: Image.Image, instances: Instances, index: int | None) -> str:
    """One instance in red, with its surroundings; or for None, the whole image with all its masks."""
    if index is None:
        return _draw(photo, (0, 0, *instances.shape), instances.patches())
    patches = instances.patches()
    return _draw(photo, _around([patches[index]], instances.shape), patches, {index: _MARKED})


def of_pair(photo: Image.Image, labels: Sequence[Patch], label: int | None, detection: Patch | None) -> str:
    """A detection in red, and one of the labels in blue. Either may be absent. The other labels are blue outlines."""
    patches, marked = [*labels, detection], {len(labels): _MARKED, **({} if label is None else {label: _COLOURS[0]})}
    view = _around([patch for index in marked for patch in [patches[index]] if patch], (photo.height, photo.width))
    return _draw(photo, view, patches, marked, _COLOURS[:1])


def _around(patches: Sequence[Patch], shape_hw: tuple[int, int]) -> list[int]:
    boxes, size = np.array([patch.box for patch in patches]), np.array(shape_hw)
    low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    side = np.minimum(max(40, int((high - low).max() * 1.5)), size)
    corner = ((low + high - side) // 2).clip(0, size - side)
    return [*corner.tolist(), *(corner + side).tolist()]


def as_trained(photo: Image.Image, instances: Instances, resize: Resize, mini_shape: tuple[int, int] | None) -> str:
    """Resized and padded, or cropped in the middle, with each mask as its mini-mask gives it back."""
    placement = resize.placement(instances.shape)
    if resize.mode == "crop":
        placement = placement.cropped(resize.min_dim, lambda most: most // 2)
    canvas = Image.new("RGB", placement.shape[::-1])
    canvas.paste(
        photo.resize((max(1, placement.scaled[1]), max(1, placement.scaled[0])), 2), (placement.left, placement.top)
    )
    patches = list(placement.patches(instances))
    if mini_shape is not None:
        patches = [p and p._replace(pixels=expanded(mini_mask(p.pixels, mini_shape), p.pixels.shape)) for p in patches]
    return _draw(canvas, (0, 0, *placement.shape), patches)


def _draw(
    photo: Image.Image,
    view: Sequence[int],
    patches: Sequence[Patch | None],
    marked: Mapping[int, str] | None = None,
    colours: Sequence[str] = _COLOURS,
) -> str:
    """A data: URL of the part `view`, as (y1, x1, y2, x2). If some are `marked` by a colour, only they are filled."""
    top, left, bottom, right = view
    zoom = SIDE / max(bottom - top, right - left)
    size = (max(1, round((right - left) * zoom)), max(1, round((bottom - top) * zoom)))
    picture = photo.resize(size, 2 if zoom < 2 else 0, box=(left, top, right, bottom))  # bilinear, or nearest
    for index in sorted(range(len(patches)), key=lambda index: index in (marked or ())):
        patch = patches[index]
        if patch is None or not patch.pixels.size:
            continue
        y1, x1, y2, x2 = (round((edge - origin) * zoom) for edge, origin in zip(patch.box, (top, left) * 2))
        if y2 < 0 or x2 < 0 or y1 > size[1] or x1 > size[0] or max(y2 - y1, x2 - x1) > 8 * SIDE:
            continue
        mask = Image.new("L", (max(1, x2 - x1) + 2, max(1, y2 - y1) + 2))
        pooled = Image.fromarray(patch.pixels * np.uint8(255)).resize((mask.width - 2, mask.height - 2), _BOX_FILTER)
        mask.paste(pooled.point(lambda value: 255 * (value > 40)), (1, 1))
        rim = ImageChops.subtract(mask, mask.filter(ImageFilter.MinFilter(3)))
        fill, line = (90, 255) if marked is None or index in marked else (0, 130)
        alpha = ImageChops.lighter(mask.point(_scaled_to(fill)), rim.point(_scaled_to(line)))
        picture.paste((marked or {}).get(index, colours[index % len(colours)]), (x1 - 1, y1 - 1), alpha)
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def _scaled_to(most: int) -> list[int]:
    return [value * most // 255 for value in range(256)]
