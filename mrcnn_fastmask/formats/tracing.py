"""From a mask to polygons that a person can edit: as few vertices as give the mask back."""

from __future__ import annotations

from typing import Callable, Sequence

import numpy as np

from ..core import Bools, Floats, Patch, union
from ..runtime import extras

_LEAST_IOU = 0.975
_FIRST_TOLERANCE, _STEP, _LAST_TOLERANCE = 0.025, 0.7, 0.3  # the first is a share of the mask's side; the last, pixels

Draw = Callable[[Floats], "Patch | None"]


def traced(patch: Patch, draw: Draw, in_one: bool = False, between_pixels: bool = False) -> tuple[list[Floats], float]:
    """An `[N, 2]` polygon for each separate part, which a cut of no width joins to its holes; and their IoU with it.

    Args:
        draw: The rasterizer that will read them, to try them on.
        in_one: Join the parts too.
        between_pixels: For a rasterizer that may leave out the outline. Else that goes through the outer pixels.
    """
    cv2, zoom = extras.require("cv2", "Tracing outlines"), 1 + between_pixels
    parts = parts_of(patch.pixels.repeat(zoom, axis=0).repeat(zoom, axis=1))
    origin = np.array([patch.x, patch.y]) - (0.75 if between_pixels else 1)
    tolerance = max(1.0, _FIRST_TOLERANCE * float(np.sqrt(np.count_nonzero(patch.pixels))))

    def simplified(contour: Floats) -> Floats:
        """A small part or hole must not shrink to a line."""
        own = min(tolerance * zoom, cv2.arcLength(contour, True) / 16)
        ring: Floats = (cv2.approxPolyDP(contour, own, True) if tolerance else contour)[:, 0] / zoom + origin
        return ring

    while True:
        polygons = [joined(list(map(simplified, rings))) for rings in parts]
        polygons = [joined(polygons)] if in_one else polygons
        iou = iou_as_drawn(patch, polygons, draw)
        if not tolerance or iou >= _LEAST_IOU:
            return polygons, iou
        tolerance = tolerance * _STEP if tolerance * _STEP > _LAST_TOLERANCE else 0


def parts_of(pixels: Bools) -> list[list[Floats]]:
    """For each separate part, OpenCV's contour of it and those of its holes, in a frame that has a rim of one pixel."""
    cv2, framed = extras.require("cv2", "Tracing outlines"), np.pad(pixels, 1, "constant").view(np.uint8)
    contours, [links] = cv2.findContours(framed, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)[-2:]
    parts: dict[int, list[Floats]] = {at: [contours[at]] for at, parent in enumerate(links[:, 3]) if parent < 0}
    for contour, parent in zip(contours, links[:, 3].tolist()):
        parts.get(parent, []).append(contour)
    return list(parts.values())


def joined(rings: Sequence[Floats]) -> Floats:
    """One ring of three or more vertices. Each further ring is visited from the vertex that is nearest to it."""
    from scipy.spatial import cKDTree

    whole = rings[0]
    for ring in sorted(rings[1:], key=lambda ring: float(np.abs(ring[0] - rings[0][0]).sum())):
        distances, nearest = cKDTree(ring).query(whole)
        at = int(distances.argmin())
        detour = np.roll(ring, -nearest[at], axis=0)
        whole = np.concatenate([whole[: at + 1], detour, detour[:1], whole[at:]])
    return whole if len(whole) > 2 else whole[[0, -1, -1]]


def iou_as_drawn(first: Patch, polygons: Sequence[Floats], draw: Draw) -> float:
    """That of a mask with what a rasterizer makes of the polygons."""
    second = union(list(filter(None, map(draw, polygons))))
    both = None if second is None else union([first, second])
    if second is None or both is None:
        return 0
    either = np.count_nonzero(both.pixels)
    return float((np.count_nonzero(first.pixels) + np.count_nonzero(second.pixels) - either) / either)
