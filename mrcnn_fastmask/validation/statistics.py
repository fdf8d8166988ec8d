"""All of a split's instances as one table: its statistics, and the findings that only the whole shows."""

from __future__ import annotations

from typing import Iterator, Sequence

import numpy as np

from ..core import WARNING, Array, Bools, Finding, Floats, Inspection, Instances, Json, first_few
from ..core.wording import instance_text

_RARE_SHARE = 0.02  # of the commonest class's instances
_RARE_COUNT = 10
_OUTLIERS_FROM = 10  # instances of a class


class Statistics:
    """Gathered one image at a time, in 72 bytes an instance, and its label if that is not its class."""

    def __init__(self, class_names: Sequence[str]) -> None:
        self._class_names = class_names
        self._rows = [np.zeros((0, 9), np.int64)]
        self._paths: dict[int, str] = {}
        self._labels: dict[int, Sequence[str]] = {}
        self._images: list[tuple[int, int, int]] = []
        self._moments: list[Floats] = []

    def add_instances(self, inspected: Inspection) -> None:
        """Take in those of one whole image."""
        instances = inspected.instances
        rows = np.empty((len(instances), 9), np.int64)
        rows[:, 0], rows[:, 1] = inspected.image_id, np.arange(len(instances))
        rows[:, 2], rows[:, 3] = instances.class_ids, instances.areas
        rows[:, 4:6] = instances.boxes[:, 2:] - instances.boxes[:, :2]
        rows[:, 6] = (instances.boxes == (0, 0, *instances.shape)).any(axis=1)
        rows[:, 7:] = instances.boxes[:, :2]
        self._rows.append(rows)
        if instances.labels != tuple(inspected.names):
            self._labels[inspected.image_id] = instances.labels
        self._paths[inspected.image_id] = inspected.path

    def add_image(self, instances: Instances, moments: Floats | None) -> None:
        """Take in an image or a tile that the trainer gets, with its channels' moments if they were measured."""
        self._images.append((*instances.shape, int(np.count_nonzero(instances.class_ids > 0))))
        if moments is not None and all(moments.shape == other.shape for other in self._moments[:1]):
            self._moments.append(moments)

    def findings(self) -> Iterator[Finding]:
        """Absent and rare classes, and instances whose size is unlike their class's."""
        image_ids, indices, class_ids, areas, _, _, is_at_edge, ys, xs = np.concatenate(self._rows).T
        counts = np.bincount(class_ids[class_ids > 0], minlength=len(self._class_names))
        absent = [name for name, count in zip(self._class_names[1:], counts[1:]) if not count]
        if absent and self._paths:
            fix = "Add examples to this split, or remove the class; a wrong alias can also be the cause."
            cause = f"No instance has the class {first_few(absent, 12)}."
            yield Finding(WARNING, "absent-class", "", cause, fix, class_name=absent[0] * (len(absent) == 1))
        for class_id in counts.nonzero()[0].tolist():
            name, count, members = self._class_names[class_id], counts[class_id], (class_ids == class_id).nonzero()[0]
            if count <= _RARE_SHARE * counts.max() and count < _RARE_COUNT:
                image_id, index = int(image_ids[members[0]]), int(indices[members[0]])
                cause = f"The class {name!r} has only {count}, against {counts.max():,} of the commonest."
                fix = "Check that it is not a slip for another; else add examples, or train with balance=True."
                yield Finding(WARNING, "rare-class", self._paths[image_id], cause, fix, image_id, index, name)
            if count >= _OUTLIERS_FROM:
                is_cut_off = (is_at_edge[members] > 0) & (areas[members] < np.median(areas[members]))
                for member in members[_is_outlier(areas[members]) & ~is_cut_off].tolist():
                    image_id, index, usual = int(image_ids[member]), int(indices[member]), np.median(areas[members])
                    label = self._labels[image_id][index] if image_id in self._labels else ""
                    which = instance_text(index, label or name, ys[member], xs[member])
                    cause = f"{which} has {areas[member]:,} pixels, where a {name!r} has about {usual:,.0f}."
                    fix = "Check its class and its outline."
                    yield Finding(WARNING, "size-outlier", self._paths[image_id], cause, fix, image_id, index, name)

    def to_dict(self) -> dict[str, Json]:
        """Ready for JSON. Crowds are in no distribution."""
        rows = np.concatenate(self._rows)
        areas, heights, widths = rows[rows[:, 2] > 0].T[3:6]
        images = np.array(self._images, np.int64).reshape(-1, 3)
        mean, square = np.mean(self._moments, axis=0) if self._moments else np.zeros((2, 0))
        return {
            "area": _distribution(areas, is_log=True),
            "aspect_ratio": _distribution(widths / heights, is_log=True),
            "instances_per_image": _distribution(images[:, 2], is_log=False),
            "long_side": _distribution(images[:, :2].max(axis=1), is_log=False),
            "short_side": _distribution(images[:, :2].min(axis=1), is_log=False),
            "channel_mean": np.nan_to_num(mean).round(2).tolist(),
            "channel_std": np.nan_to_num(np.sqrt((square - mean**2).clip(min=0))).round(2).tolist(),
            "measured_images": len(self._moments),
        }


def _is_outlier(areas: Array) -> Bools:
    """More than 5 robust standard deviations from the median on a log scale, and more than tenfold."""
    apart = np.abs(np.log(areas) - np.median(np.log(areas)))
    is_far: Bools = apart > max(5 * 1.4826 * float(np.median(apart)), np.log(10))
    return is_far


def _distribution(values: Array, is_log: bool) -> dict[str, Json]:
    if not values.size:
        return {}
    low, high = values.min(), values.max()
    if is_log:
        edges = np.geomspace(low / 1.05, high * 1.05, 25)
    else:
        step = (high - low) // 24 + 1
        edges = np.arange(low, high + step + 1, step)
    quantiles = np.percentile(values, [0, 5, 50, 95, 100]).round(3).tolist()
    histogram = {"edges": edges.round(4).tolist(), "counts": np.histogram(values, edges)[0].tolist()}
    return {**dict(zip(("min", "p5", "median", "p95", "max"), quantiles)), **histogram}
