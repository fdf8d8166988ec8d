"""`Predicted`: another source's images, with other instances. And `Unlabelled`: images that have none."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ..cache import entry
from ..core import Array, Bands, ImageInfo, Instances, Origin, Photo, Rendering, Sample, Source, bad_data, size_text
from ..io import files, photos


def pixels_of(source: Source, index: int) -> Array:
    """`source[index].image`, without reading its masks where that is possible."""
    photo = source.photo(index)
    return source[index].image if photo is None or photo.window else photos.read(photo)


def packed(instances: Instances) -> bytes:
    """For `Predicted` to hold, in a few hundred bytes for each."""
    return entry.encode(Rendering(instances), level=1)


class Predicted(Source):
    """It holds no pixels of an image. `results` are `packed`, one for each image of `images`."""

    origin = Origin("predictions")

    def __init__(self, images: Source, classes: Sequence[str], results: Sequence[bytes], notes: Sequence[str]) -> None:
        self._images, self._classes, self._results, self._notes = images, classes, results, notes

    @property
    def classes(self) -> Sequence[str]:
        return self._classes

    def __len__(self) -> int:
        return len(self._results)

    def info(self, index: int) -> ImageInfo:
        info = self._images.info(index)
        return info if self._classes == self._images.classes else info._replace(class_ids=range(len(self._classes)))

    def instances(self, index: int) -> Instances:
        return entry.decode(self._results[index]).instances

    def __getitem__(self, index: int) -> Sample:
        sample = Sample(pixels_of(self._images, index), self.instances(index))
        require_size(self.info(index).name, sample.image.shape, sample.instances.shape)
        return sample

    def photo(self, index: int) -> Photo | None:
        return self._images.photo(index)

    def whole(self) -> Source | None:
        return self._images.whole()

    def limits(self) -> Sequence[str]:
        return self._notes


def require_size(name: str, image_shape: Sequence[int], masks_shape: tuple[int, int]) -> None:
    """Refuse a model's masks that do not have their image's size."""
    if tuple(image_shape[:2]) != masks_shape:
        cause = f"The image is {size_text(image_shape)}, but the model's masks are {size_text(masks_shape)}."
        raise bad_data("size-mismatch", name, cause, "Give masks as [height, width, N], for the image as it is now.")


class Unlabelled(Source):
    """`images` are paths or arrays. A photo with an EXIF rotation is taken as viewers show it."""

    origin = Origin("unlabelled")

    def __init__(self, images: Sequence[str | Array], classes: Sequence[str], bands: Bands) -> None:
        self._images, self._classes, self._bands = images, classes, bands

    @property
    def classes(self) -> Sequence[str]:
        return self._classes

    def __len__(self) -> int:
        return len(self._images)

    def info(self, index: int) -> ImageInfo:
        photo, class_ids = self.photo(index), range(len(self._classes))
        if photo is None:
            return ImageInfo(f"image {index}", "images", index, class_ids)
        return ImageInfo(photo.path, "images", files.stem_of(photo.path), class_ids, photo.path)

    def photo(self, index: int) -> Photo | None:
        image = self._images[index]
        return Photo(image, upright=True, bands=self._bands) if isinstance(image, str) else None

    def instances(self, index: int) -> Instances:
        photo = self.photo(index)
        return Instances.from_patches(np.shape(self._images[index]) if photo is None else photos.shape_of(photo), [])

    def __getitem__(self, index: int) -> Sample:
        photo = self.photo(index)
        image = np.asarray(self._images[index]) if photo is None else photos.read(photo)
        image = image[:, :, None].repeat(3, axis=2) if image.ndim == 2 else image
        return Sample(image, Instances.from_patches(image.shape, []))
