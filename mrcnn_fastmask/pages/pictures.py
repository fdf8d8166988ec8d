"""Pictures of masks on their photos."""

from __future__ import annotations

import base64
import colorsys
import io
from typing import Mapping, NamedTuple, Sequence

import numpy as np
from PIL import Image

from ..core import Instances, Patch, Sample
from ..matterport.mini_masks import expanded, mini_mask
from ..transforms.resize import Resize

LARGEST_SIDE = 640
_USUAL_SIDE = 360  # a smaller view is drawn at this size, so that its outlines stay thin
_COLOURS = ("#00c2ff", "#ffd400", "#35e07a", "#c77dff", "#ff8f1f", "#ff7ac6", "#00e5d0", "#b6f000")
_MARKED, _CROWD = "#ff2b4a", "#c4c9d1"
_MOST_TAGS, _LONGEST_TAG = 24, 24
_NEAREST, _BILINEAR, _BOX = 0, 2, 4  # Pillow's filters
_FILL, _LINE, _FAINT_LINE = 80, 255, 130  # opacities
_MOST_OUTLINED = 8  # times the picture's area; beyond that, the outlines around a subject would be a blur


class Ink(NamedTuple):
    """How a mask is drawn. One that is not filled gets a faint outline, and one without a name no tag."""

    colour: str
    is_filled: bool = True
    name: str = ""


class Tag(NamedTuple):
    """A name above a mask's box, placed in percent of the picture. The page writes it, since it has the fonts."""

    name: str
    colour: str
    left: float
    top: float


class Picture(NamedTuple):
    """A data: URL, and a tag for each name, at its largest mask."""

    url: str
    width: int
    height: int
    tags: Sequence[Tag]

    @property
    def page_bytes(self) -> int:
        """At most."""
        return len(self.url) + sum(100 + 6 * len(tag.name) for tag in self.tags)


def class_colours(names: Sequence[str]) -> dict[str, str]:
    """The first few are the easiest to tell apart."""
    hues = (colorsys.hsv_to_rgb(rank * 0.618 % 1, 0.45 + rank % 3 * 0.2, 1) for rank in range(len(names)))
    more = ("#" + bytes(round(255 * part) for part in rgb).hex() for rgb in hues)
    return dict(zip(names, (*_COLOURS, *more)))


def inks_by_class(instances: Instances, classes: Sequence[str], colours: Mapping[str, str]) -> list[Ink]:
    """Crowds are grey."""
    return [
        Ink(colours.get(name, _CROWD), name=name) if class_id > 0 else Ink(_CROWD, name=f"{name} (crowd)")
        for name, class_id in zip(instances.names(classes), instances.class_ids.tolist())
    ]


def viewable(sample: Sample) -> tuple[Image.Image, Instances]:
    """The image in 8-bit colour, and its instances. Deeper values are stretched to be seen."""
    pixels, instances = np.atleast_3d(sample.image), sample.instances
    pixels = pixels[:, :, :3] if pixels.shape[2] >= 3 else pixels[:, :, :1].repeat(3, axis=2)
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(np.float32))
        pixels = ((pixels - pixels.min()) * (255 / max(float(np.ptp(pixels)), 1e-9))).astype(np.uint8)
    return Image.fromarray(np.ascontiguousarray(pixels)), instances


def of_image(photo: Image.Image, instances: Instances, inks: Sequence[Ink], side: int = LARGEST_SIDE) -> Picture:
    """The whole image with all its masks, at up to `side` pixels."""
    return _draw(photo, (0, 0, *instances.shape), instances.patches(), inks, side)


def of_instance(photo: Image.Image, instances: Instances, inks: Sequence[Ink], index: int, side: int) -> Picture:
    """One instance in red, with its surroundings."""
    patches, faint = instances.patches(), [Ink(ink.colour, is_filled=False) for ink in inks]
    faint[index] = Ink(_MARKED)
    return _draw(photo, _around([patches[index]], instances.shape), patches, faint, side)


def of_pair(photo: Image.Image, labels: Sequence[Patch], label: int | None, detection: Patch | None) -> Picture:
    """A detection in red, and one of the labels in blue. Either may be absent. The other labels are blue outlines."""
    patches = [*labels, detection]
    inks = [*(Ink(_COLOURS[0], is_filled=index == label) for index in range(len(labels))), Ink(_MARKED)]
    view = _around([patch for patch, ink in zip(patches, inks) if patch and ink.is_filled], (photo.height, photo.width))
    return _draw(photo, view, patches, inks, _USUAL_SIDE)


def _around(patches: Sequence[Patch], shape_hw: tuple[int, int]) -> list[int]:
    boxes, size = np.array([patch.box for patch in patches]), np.array(shape_hw)
    low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    side = np.minimum(max(40, int((high - low).max() * 1.5)), size)
    corner = ((low + high - side) // 2).clip(0, size - side)
    return [*corner.tolist(), *(corner + side).tolist()]


def as_trained(
    photo: Image.Image, instances: Instances, inks: Sequence[Ink], resize: Resize, mini_shape: tuple[int, int] | None
) -> Picture:
    """Resized and padded, or cropped around an object, with each mask as its mini-mask gives it back."""
    rng = np.random.RandomState(0)
    placement = resize.chosen_placement(instances, lambda most: int(rng.randint(most + 1)))
    y1, x1, y2, x2 = placement.window
    zoom = min(1, LARGEST_SIDE / max(placement.shape))  # a larger canvas would only be shrunk again
    canvas = Image.new("RGB", _zoomed(placement.shape, zoom))
    if y2 > y1 and x2 > x1:
        across, down = photo.width / placement.scaled[1], photo.height / placement.scaled[0]
        left, top, right, bottom = x1 - placement.left, y1 - placement.top, x2 - placement.left, y2 - placement.top
        part = (left * across, top * down, min(right * across, photo.width), min(bottom * down, photo.height))
        shown = photo.resize(_zoomed((y2 - y1, x2 - x1), zoom), _BILINEAR, part, reducing_gap=1)
        canvas.paste(shown, (round(x1 * zoom), round(y1 * zoom)))
    patches = list(placement.patches(instances))
    if mini_shape is not None:
        patches = [p and p._replace(pixels=expanded(mini_mask(p.pixels, mini_shape), p.pixels.shape)) for p in patches]
    zoom = _zoom_for(placement.shape, LARGEST_SIDE)
    return _painted(canvas.resize(_zoomed(placement.shape, zoom), _NEAREST), (0, 0), zoom, patches, inks)


def _zoom_for(shape_hw: Sequence[int], side: int) -> float:
    return min(side, max(_USUAL_SIDE, *shape_hw)) / max(shape_hw)


def _zoomed(shape_hw: Sequence[int], zoom: float) -> tuple[int, int]:
    """As Pillow's `(width, height)`."""
    return max(1, round(shape_hw[1] * zoom)), max(1, round(shape_hw[0] * zoom))


def _draw(
    photo: Image.Image, view: Sequence[int], patches: Sequence[Patch | None], inks: Sequence[Ink], side: int
) -> Picture:
    """The part `view`, as (y1, x1, y2, x2)."""
    top, left, bottom, right = view
    shape = bottom - top, right - left
    zoom = _zoom_for(shape, side)
    method = _BILINEAR if zoom < 2 else _NEAREST
    canvas = photo.resize(_zoomed(shape, zoom), method, (left, top, right, bottom), reducing_gap=1)
    return _painted(canvas, (top, left), zoom, patches, inks)


def _painted(
    canvas: Image.Image, origin_yx: tuple[int, int], zoom: float, patches: Sequence[Patch | None], inks: Sequence[Ink]
) -> Picture:
    """Small masks lie above large ones, and filled ones above outlines."""
    width, height = canvas.size
    tags: dict[str, Tag] = {}
    drawn = [(patch, ink) for patch, ink in zip(patches, inks) if patch and patch.pixels.size]
    room = _MOST_OUTLINED * width * height
    for patch, ink in sorted(drawn, key=lambda pair: (pair[1].is_filled, -pair[0].pixels.size)):
        y1, x1, y2, x2 = (round((edge - origin) * zoom) for edge, origin in zip(patch.box, origin_yx * 2))
        if y2 < 0 or x2 < 0 or y1 > height or x1 > width or max(y2 - y1, x2 - x1) > 8 * _USUAL_SIDE:
            continue
        room -= 0 if ink.is_filled else (y2 - y1) * (x2 - x1)
        if room < 0 and not ink.is_filled:
            continue
        canvas.paste(ink.colour, (x1, y1), _opacity(patch, (max(1, x2 - x1), max(1, y2 - y1)), ink.is_filled))
        if ink.name:
            name = ink.name if len(ink.name) <= _LONGEST_TAG else ink.name[: _LONGEST_TAG - 3] + "..."
            place = round(50 * (x1 + x2) / width, 1), round(100 * y1 / height, 1)
            tags.setdefault(ink.name, Tag(name, ink.colour, *place))
    file = io.BytesIO()
    canvas.save(file, "JPEG", quality=75)
    url = "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
    return Picture(url, width, height, list(tags.values())[:_MOST_TAGS])


def _opacity(patch: Patch, size: tuple[int, int], is_filled: bool) -> Image.Image:
    """Of a mask at `size`, with a rim that is two pixels wide, so that it still shows in a small picture."""
    mask = np.asarray(Image.fromarray(patch.pixels * np.uint8(255)).resize(size, _BOX)) > 40
    inside = np.zeros_like(mask)
    inside[2:-2, 2:-2] = mask[2:-2, 2:-2] & mask[:-4, 2:-2] & mask[4:, 2:-2] & mask[2:-2, :-4] & mask[2:-2, 4:]
    fill, line = (_FILL, _LINE) if is_filled else (0, _FAINT_LINE)
    return Image.fromarray(mask * np.uint8(line) - inside * np.uint8(line - fill))
