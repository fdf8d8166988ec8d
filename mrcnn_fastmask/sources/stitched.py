"""`Stitched`: whole images, with the instances that their tiles hold."""

from __future__ import annotations

from typing import Callable, Mapping, Sequence

from ..core import Box, Finding, ImageInfo, Instances, Photo, Sample, Source, bad_data, size_text
from ..io import photos
from ..transforms import stitching
from ..transforms.tiling import Pieces


class Stitched(Source):
    """An image's instances are joined each time that they are asked for.

    Args:
        tiles: For each image of `whole` that has tiles, the index of the tile at each window.
        load: Gives a tile's instances by that index; as `Pieces`, if it is known what they were cut from.
        like: The source of the tiles.
    """

    def __init__(
        self,
        whole: Source,
        tiles: Mapping[int, Mapping[Box, int]],
        load: Callable[[int], Instances | Pieces],
        like: Source,
    ) -> None:
        self._whole, self._parents, self._tiles, self._load = whole, sorted(tiles), tiles, load
        self.origin, self._like = like.origin, like

    @property
    def classes(self) -> Sequence[str]:
        return self._like.classes

    def __len__(self) -> int:
        return len(self._parents)

    def findings(self) -> Sequence[Finding]:
        return self._whole.findings()

    def info(self, index: int) -> ImageInfo:
        info = self._whole.info(self._parents[index])
        return info if self.classes == self._whole.classes else info._replace(class_ids=range(len(self.classes)))

    def limits(self) -> Sequence[str]:
        return self._like.limits()

    def photo(self, index: int) -> Photo | None:
        return self._whole.photo(self._parents[index])

    def __getitem__(self, index: int) -> Sample:
        photo = self.photo(index)
        image = self._whole[self._parents[index]].image if photo is None else photos.read(photo)
        return Sample(image, self._joined(index, (image.shape[0], image.shape[1])))

    def instances(self, index: int) -> Instances:
        photo = self.photo(index)
        return self[index].instances if photo is None else self._joined(index, photos.shape_of(photo))

    def _joined(self, index: int, shape_hw: tuple[int, int]) -> Instances:
        tiles = [(window, self._load(tile)) for window, tile in self._tiles[self._parents[index]].items()]
        plain = [(window, one.instances if isinstance(one, Pieces) else one) for window, one in tiles]
        for (y1, x1, y2, x2), instances in plain:
            if instances.shape != (y2 - y1, x2 - x1) or y2 > shape_hw[0] or x2 > shape_hw[1]:
                cause = f"The tile at x={x1}, y={y1} has masks of {size_text(instances.shape)}, which do not fit it."
                raise bad_data("size-mismatch", self.info(index).name, cause, "Give masks at the size of their tile.")
        owned = [(window, one) for window, one in tiles if isinstance(one, Pieces)]
        return stitching.by_owners(shape_hw, owned) if owned else stitching.by_agreement(shape_hw, plain)
