"""What became of the labels, over the whole data set."""

from __future__ import annotations

import collections
from typing import Iterator, Sequence

from ..core import INFO, Finding, Inspection, first_few, plural


class LabelCounts:
    """Counts of classes and labels, gathered one image at a time."""

    def __init__(self, class_names: Sequence[str]) -> None:
        self.class_counts = dict.fromkeys(class_names[1:], 0)
        self.crowd_counts: dict[str, int] = {}
        self.label_counts: collections.Counter[tuple[str, str | None]] = collections.Counter()
        self._first_path: dict[tuple[str, str | None], str] = {}
        self._meanings: dict[int, dict[str, str]] = collections.defaultdict(dict)
        self._values_count_objects = False  # one label has several in an image, so nobody takes a value for a class

    def add(self, inspected: Inspection) -> None:
        """Take one image in."""
        instances, names = inspected.instances, inspected.names
        for name, class_id in zip(names, instances.class_ids.tolist()):
            counts = self.class_counts if class_id > 0 else self.crowd_counts
            counts[name] = counts.get(name, 0) + 1
        changed: list[tuple[str, str | None]] = [(label, None) for label in inspected.left_out]
        changed += [(label, name) for label, name in zip(instances.labels, names) if label not in ("", name)]
        self.label_counts.update(changed)
        for pair in changed:
            self._first_path.setdefault(pair, inspected.path)
        values = inspected.label_pixels.values if inspected.label_pixels else ()
        for value, name in zip(values, names):
            self._meanings[value].setdefault(name, inspected.path)
        self._values_count_objects |= len(set(values)) > len(set(instances.labels))

    def findings(self) -> Iterator[Finding]:
        """Each label that was folded or left out, with its count, and values that change their meaning."""
        for (label, name), count in self.label_counts.most_common():
            path, instances = self._first_path[label, name], plural(count, "instance")
            if name is None:
                cause = f"The label {label!r} is left out: {instances}."
                yield Finding(INFO, "ignored-label", path, cause, "To train on it, take it out of `ignore`.")
            else:
                cause = f"The label {label!r} is read as the class {name!r}: {instances}."
                yield Finding(INFO, "folded-label", path, cause, "If it is something else, add it to `classes`.")
        for value, paths in self._meanings.items():
            if len(paths) > 1 and not self._values_count_objects:
                cause = f"The order of names changes by image: value {value} stands for {first_few(list(paths))}."
                fix = "Nothing is needed, since each image is read with its own names. Other code must do the same."
                yield Finding(INFO, "name-order-varies", list(paths.values())[1], cause, fix)
                break
