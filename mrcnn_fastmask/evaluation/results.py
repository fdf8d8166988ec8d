"""A COCO results file, as the predictions for a dataset's images."""

from __future__ import annotations

import collections
import contextlib
from typing import Sequence

import numpy as np

from ..core import ImageInfo, Instances, Json, Patch, Photo, Sample, Source, bad_data, first_few
from ..formats import coco
from ..formats.drawn import Malformed, parsing
from ..formats.record import Record
from ..io import text
from ..sources.base import MatterportDataset
from ..sources.predicted import pixels_of
from ..sources.user import as_source

_NO_PIXEL = Patch(0, 0, np.zeros((0, 0), bool))  # such a detection is false, as in pycocotools


class Results(Source):
    """Its `image_id` and `category_id` are the dataset's own: those of its COCO file, or else stems and class ids."""

    def __init__(self, path: str, dataset: MatterportDataset) -> None:
        self._path, self._dataset, self._truth = path, dataset, as_source(dataset)
        document = text.read_json(path, None)
        self._entries: dict[str, list[Json]] = collections.defaultdict(list)
        with parsing(path):
            if not isinstance(document, list):
                raise Malformed("It is no list of results", "Give a COCO results file, or a config of the predictions.")
            for entry in document:
                self._entries[coco.id_text(entry["image_id"])].append(entry)
        ids = collections.Counter(coco.id_text(self.info(index).id) for index in self.indices())
        strangers, shared = sorted(self._entries.keys() - ids.keys()), [key for key in ids if ids[key] > 1]
        if strangers:
            cause = f"It has the image id {first_few(strangers)}, and the labels have {first_few(list(ids), 3)}."
            raise bad_data("images-differ", path, cause, "Choose the split that they are for with --split.")
        if shared:
            cause = f"Several images or tiles of the labels have the id {first_few(shared)}."
            raise bad_data("images-differ", path, cause, "Give a config of the predictions, which pairs them by path.")

    @property
    def classes(self) -> Sequence[str]:
        return self._truth.classes

    def __len__(self) -> int:
        return len(self._truth)

    def indices(self) -> Sequence[int]:
        return self._truth.indices()

    def info(self, index: int) -> ImageInfo:
        return self._truth.info(index)

    def photo(self, index: int) -> Photo | None:
        return self._truth.photo(index)

    def __getitem__(self, index: int) -> Sample:
        return Sample(pixels_of(self._truth, index), self.instances(index))

    def instances(self, index: int) -> Instances:
        info, shape = self.info(index), self._truth.instances(index).shape
        entries = self._entries.get(coco.id_text(info.id), [])
        with parsing(self._path, f"For the image id {info.id}: "):
            if not all(entry.get("segmentation") for entry in entries):
                raise Malformed("A result has no `segmentation`", "Give the results of masks, not of boxes.")
            patches = [patch or _NO_PIXEL for patch in coco.patches_of([e["segmentation"] for e in entries], shape)]
            class_ids = [self._class_id(info.source, entry["category_id"]) for entry in entries]
            scores = np.array([entry["score"] for entry in entries], np.float64)
            if not np.isfinite(scores).all():
                raise Malformed("A score is no number")
        found = Instances.from_patches(shape, patches, class_ids=class_ids)
        return Instances(shape, found.boxes, found.crops, found.areas, found.class_ids, found.labels, scores)

    def _class_id(self, source: str, category: Json) -> int:
        key, record = coco.id_text(category), self._dataset.image_info[0].get("annotation")
        if not (isinstance(record, Record) and record.source.format in ("coco", "panoptic")):
            if key not in map(str, range(1, len(self.classes))):
                raise Malformed(
                    f"The category id {key} is none of 1 to {len(self.classes) - 1}", "Count the classes from 1."
                )
            return int(key)
        with contextlib.suppress(KeyError):
            return int(self._dataset.map_source_class_id(f"{source}.{coco.id_text(category)}"))  # type: ignore[attr-defined]
        raise Malformed(f"The category id {category!r} is none of the labels' classes", "Add it to their `classes`.")
