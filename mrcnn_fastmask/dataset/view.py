"""`SourceDataset`: any `Source` as a prepared matterport dataset."""

from __future__ import annotations

import numpy as np

from ..core import Array, Bools, Instances, Ints, Source
from .facade import FastMaskDataset


class SourceDataset(FastMaskDataset):
    """What the host, and everything else that takes a dataset, sees of a source.

    Our own consumers get the source back from `as_source`, unless the dataset has been edited since.
    """

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._wrapped = source
        infos = [source.info(index) for index in range(len(source))]
        for class_id, name in enumerate(source.classes[1:], 1):
            self.add_class("", class_id, name)
        for index, info in enumerate(infos):
            self._borrowed_classes.setdefault(info.source, {key: key for key in info.class_ids if key})
            self.add_image(info.source, info.id, info.path, index=index)
        self.prepare()

    def load_image(self, image_id: int) -> Array:
        return np.array(self._wrapped[self.image_info[image_id]["index"]].image)

    def load_mask(self, image_id: int) -> tuple[Bools, Ints]:
        instances = self.load_instances(image_id)
        return instances.to_dense(), instances.class_ids.copy()

    def load_instances(self, image_id: int) -> Instances:
        return self._wrapped.instances(self.image_info[image_id]["index"])

    def _fastmask_source(self) -> Source | None:
        is_whole = (
            [info["index"] for info in self.image_info] == list(range(len(self._wrapped))) == list(self.image_ids)
        )
        return self._wrapped if is_whole and vars(self).keys().isdisjoint(["load_image", "load_mask"]) else None
