"""Boxes, and the shapes of scikit-image, with which matterport's samples draw. Each works inside its own box."""

from __future__ import annotations

import functools
from typing import Callable

import numpy as np

from ..core import Array, Bools, Floats, Json, Patch, limits, tight_patch
from .drawn import Malformed, Part, points

_PAIRS_AT_ONCE = 1 << 16  # of a pixel and an edge


def box(xmin: Json, ymin: Json, xmax: Json, ymax: Json) -> Part:
    """Fills `[ymin:ymax, xmin:xmax]`. The corners are rounded, and may come in any order."""
    corners = points([xmin, ymin, xmax, ymax])
    if ((corners >= 0) & (corners <= 1)).all() and (corners % 1).any():
        raise Malformed(f"The box {corners.ravel().tolist()} is in fractions of the image", "Give it in pixels.")
    return Part(functools.partial(_fill_box, corners), corners)


def _fill_box(corners: Floats, shape_hw: tuple[int, int]) -> Patch | None:
    (x1, y1), (x2, y2) = np.floor(np.sort(corners, axis=0) + 0.5).clip(0, shape_hw[::-1]).astype(int).tolist()
    return Patch(y1, x1, np.ones((y2 - y1, x2 - x1), bool)) if y2 > y1 and x2 > x1 else None


def turned_box(centre_xy: Json, size_xy: Json, angle: float) -> Floats:
    """The corners of a box that is turned clockwise on the screen, by radians, about its centre."""
    (centre,), (size,) = points(centre_xy), points(size_xy)
    if not np.isfinite([*centre, *size, angle]).all():
        raise Malformed("A turned box has a value that is not finite", code="bad-coordinate")
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    corners: Floats = centre + (np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * size / 2) @ turn
    return corners


def pasted(pixels: Array, x: int, y: int, shape_hw: tuple[int, int]) -> Patch | None:
    """The non-zero pixels of a small mask whose top left corner lies at `(x, y)`, as far as they are in the image."""
    visible = pixels[max(-y, 0) : max(shape_hw[0] - y, 0), max(-x, 0) : max(shape_hw[1] - x, 0)]
    return tight_patch(visible, max(y, 0), max(x, 0))


def window(low_xy: Floats, high_xy: Floats, shape_hw: tuple[int, int]) -> tuple[int, int, int, int]:
    """The pixels of the image from one point to another, both included, as half-open `(y1, x1, y2, x2)`."""
    x1, y1 = np.floor(low_xy).clip(0, shape_hw[::-1]).astype(int).tolist()
    x2, y2 = (np.ceil(high_xy) + 1).clip(0, shape_hw[::-1]).astype(int).tolist()
    return y1, x1, y2, x2


def polygon(points_xy: Floats) -> Part:
    """The pixels of `skimage.draw.polygon`."""
    return Part(functools.partial(_fill_polygon, points_xy), points_xy, [points_xy])


def _fill_polygon(points_xy: Floats, shape_hw: tuple[int, int]) -> Patch | None:
    """scikit-image tests every pixel of the box against every edge. Along a row the answer changes only at the
    outline, so its test is asked there alone, and each answer is carried on to the next.
    """
    y1, x1, y2, x2 = window(points_xy.min(axis=0), points_xy.max(axis=0), shape_hw)
    height, width = y2 - y1, x2 - x1
    if height <= 0 or width <= 0:
        return None
    closed = np.concatenate([points_xy, points_xy[:1]])
    along = np.append(0, np.cumsum(np.abs(np.diff(closed, axis=0)).max(axis=1)))
    # In steps of less than a pixel, a step rounds to the row of each crossing, and to a column beside it.
    steps = np.concatenate([np.arange(0, along[-1], 0.8), along])
    x, y = (np.rint(np.interp(steps, along, closed[:, axis])).astype(int) - low for axis, low in enumerate((x1, y1)))
    near = (y >= 0) & (y < height) & (x >= -1) & (x < width)
    x, rows = x[near], y[near] * width
    is_asked = np.zeros(height * width, bool)
    is_asked[::width] = is_asked[rows + x.clip(min=0)] = is_asked[rows + (x + 1).clip(max=width - 1)] = True
    asked = is_asked.nonzero()[0]
    inside = _are_inside(np.column_stack([asked % width + x1, asked // width + y1]).astype(float), points_xy)
    return tight_patch(np.repeat(inside, np.diff(asked, append=height * width)).reshape(height, width), y1, x1)


def _are_inside(asked_xy: Floats, ring: Floats) -> Bools:
    """scikit-image's answers for points that go from top to bottom. A long outline is asked about half by half."""
    from skimage.measure import points_in_poly

    top, bottom = asked_xy[0, 1], asked_xy[-1, 1]
    if len(asked_xy) * len(ring) > _PAIRS_AT_ONCE:
        side = np.sign(ring[:, 1] - ring[:, 1].clip(top - 1, bottom + 1))
        matters = (side == 0) | (side != np.roll(side, 1)) | (side != np.roll(side, -1))
        ring = ring[matters] if matters.any() else ring[:3]  # a stretch that stays above or below needs only its ends
    if len(asked_xy) * len(ring) <= _PAIRS_AT_ONCE or top == bottom:
        inside: Bools = points_in_poly(asked_xy, ring)
        return inside
    middle = asked_xy[:, 1].searchsorted((top + bottom) / 2, side="right")
    return np.concatenate([_are_inside(asked_xy[:middle], ring), _are_inside(asked_xy[middle:], ring)])


def ellipse(centre_xy: Json, radii_xy: Json, theta: float = 0) -> Part:
    """The pixels of `skimage.draw.ellipse`. `theta` turns it clockwise on the screen, in radians."""
    (centre,), (radii,) = points(centre_xy), np.abs(points(radii_xy))
    if not (radii <= 1e6).all() or not np.isfinite(theta):
        raise Malformed(f"An ellipse has the radii {radii.tolist()} and the angle {theta}", code="bad-coordinate")
    return Part(functools.partial(_fill_ellipse, centre, radii, theta), centre[None])


def _fill_ellipse(centre: Floats, radii: Floats, theta: float, shape_hw: tuple[int, int]) -> Patch | None:
    from skimage import draw

    y1, x1, y2, x2 = window(centre - radii.max(), centre + radii.max(), shape_hw)
    if y2 <= y1 or x2 <= x1 or not radii.all():
        return None
    pixels = np.zeros((y2 - y1, x2 - x1), bool)
    pixels[draw.ellipse(centre[1] - y1, centre[0] - x1, radii[1], radii[0], pixels.shape, -theta)] = True
    return tight_patch(pixels, y1, x1)


def in_own_frame(
    draw: Callable[[Floats, tuple[int, int]], Patch | None], points_xy: Floats, reach: float, shape_hw: tuple[int, int]
) -> Patch | None:
    """For an image that is too large for a rasterizer: `draw` sees only what lies within `reach` of the points."""
    y1, x1, y2, x2 = window(points_xy.min(axis=0) - reach, points_xy.max(axis=0) + reach, shape_hw)
    if (y2 - y1) * (x2 - x1) > limits.PIXELS:
        raise Malformed(f"A shape spans over {limits.PIXELS:,} pixels", "Split it.", "over-limit")
    patch = draw(points_xy - (x1, y1), (y2 - y1, x2 - x1)) if y2 > y1 and x2 > x1 else None
    return patch and Patch(patch.y + y1, patch.x + x1, patch.pixels)
