"""`Source` and `Sample`: the one boundary between datasets and all that consumes them."""

from __future__ import annotations

from typing import Any, Callable, Mapping, NamedTuple, Sequence

from .errors import WARNING, Finding
from .instances import Box, Instances, Outlines
from .typing import Array, Protocol
from .wording import instance_text


class Sample(NamedTuple):
    """An `[H, W, C]` image, which may be read-only, and its instances in the same frame."""

    image: Array
    instances: Instances


class ImageInfo(NamedTuple):
    """What is known of an image without opening it.

    Attributes:
        name: What to call it in a message: its path, if it has one.
        source: The name of the group of images that it was registered in, as the host's `add_image` takes it.
        id: Its id in that group.
        class_ids: The classes that it is annotated for, with the background's 0.
        group: What it must stay together with: its entry's `group`, or what the config's matches in its path.
        window, parent: For a tile, where it lies in its image, and that image's index in the source's `whole`.
    """

    name: str
    source: str
    id: object
    class_ids: Sequence[int]
    path: str | None = None
    group: str | None = None
    window: Box | None = None
    parent: int | None = None


class Bands(NamedTuple):
    """What a source's `bands` and `image_range` make of a file's pixels.

    Attributes:
        chosen: "all", or the bands counted from 1. None gives three channels, of a grey or a colour image.
        ranges: The values that become 0 and 255: one pair, or one for each chosen band. None keeps the values.
    """

    chosen: str | tuple[int, ...] | None = None
    ranges: tuple[tuple[float, float], ...] | None = None


class Photo(NamedTuple):
    """The file that holds an image's pixels.

    Attributes:
        upright: Whether its masks are in the frame that viewers show, and not in the one that the file stores.
        extract: Gets the image file out of a file of another kind, such as labelme's JSON.
        window: For a tile, its part of the photo, in the frame of the masks.
    """

    path: str
    upright: bool
    extract: Callable[[], bytes] | None = None
    bands: Bands = Bands()
    window: Box | None = None


class Origin(NamedTuple):
    """What a source's config says of the whole.

    Attributes:
        num_classes: NUM_CLASSES in its `trainer:` block.
        augment: The arguments of a `Warp`, for a split to train on.
    """

    split: str = "train"
    num_classes: int | None = None
    augment: Mapping[str, Any] | None = None


class LabelPixels(NamedTuple):
    """The label image that instances came from, to count them by a path that avoids the cache.

    Attributes:
        cached_areas: The cached pixels of each value, whether or not its label is a class.
        values: The value of each instance.
    """

    pixels: Array
    background: int
    cached_areas: dict[int, int]
    values: Sequence[int]


class Inspection(NamedTuple):
    """One image's instances, and what was seen on the way to them.

    Attributes:
        path: The file that findings about its masks name.
        names: The class name of each instance.
        left_out: The labels of instances that were dropped.
        parts_are_meant: Whether the format lets people join separate parts on purpose.
        image: Its pixels, if they have been loaded on the way. Else they come from its `Photo`.
        owners: For a tile, the instance of the whole that each is a piece of, counted from 1; negative for a crowd.
    """

    image_id: int
    path: str
    instances: Instances
    names: Sequence[str]
    findings: Sequence[Finding] = ()
    label_pixels: LabelPixels | None = None
    left_out: Sequence[str] = ()
    parts_are_meant: bool = False
    image: Array | None = None
    owners: Sequence[int] = ()

    def warning(self, code: str, cause: str, fix: str, index: int | None = None) -> Finding:
        """About the image, or about one instance, whose description then starts the cause."""
        if index is None:
            return Finding(WARNING, code, self.path, cause, fix, self.image_id)
        y, x = self.instances.boxes[index, :2].tolist()
        which = instance_text(index, self.instances.labels[index] or self.names[index], y, x)
        return Finding(WARNING, code, self.path, f"{which} {cause}", fix, self.image_id, index, self.names[index])


class Source(Protocol):
    """All that the feeds, validation and export may ask of a dataset. A subclass needs only the first five members.

    A source keeps these promises, so that no consumer has to:

    - Any number of threads may call it at once.
    - What it returns is never written again, and stays right whatever is loaded next.
    - An image and its instances have one size, and class ids lie within `classes`.
    - Bad data raises a `DataError` that names its file.
    """

    origin: Origin = Origin()

    @property
    def classes(self) -> Sequence[str]:
        """The name of each class id. The first is the background."""

    def __len__(self) -> int:
        """The number of images."""

    def info(self, index: int) -> ImageInfo:
        """What is known without opening a file."""

    def instances(self, index: int) -> Instances:
        """The masks, without decoding the image where that is possible."""

    def __getitem__(self, index: int) -> Sample:
        """The image and its masks."""

    def indices(self) -> Sequence[int]:
        """The images to train on and to export."""
        return range(len(self))

    def findings(self) -> Sequence[Finding]:
        """What is known to be wrong before any image is read."""
        return ()

    def photo(self, index: int) -> Photo | None:
        """The file that `self[index].image` is decoded from, or None if the pixels come from elsewhere."""
        return None

    def inspect(self, index: int) -> Inspection:
        """`instances`, with what validation wants to know besides."""
        image, instances = self[index]
        return Inspection(index, self.info(index).name, instances, instances.names(self.classes), image=image)

    def masks_key(self, index: int) -> bytes | None:
        """Bytes that change whenever `instances` would, found without reading them. None if there are no such."""
        return None

    def stamp(self, indices: Sequence[int]) -> bytes | None:
        """The same for several images, but from their files' times and sizes, so that it opens none of them."""
        return None

    def image_key(self, index: int) -> bytes | None:
        """The same for the pixels of an image that has no `photo`."""
        return None

    def drawn(self, index: int) -> tuple[Instances, Outlines] | None:
        """`instances` with their polygons, from one reading of a file of drawn shapes. None if there is no such."""
        return None

    def limits(self) -> Sequence[str]:
        """For a model's results, sentences on those of its settings that have cut them short."""
        return ()

    def whole(self) -> Source | None:
        """If its images are tiles, the source of the images that they are cut from."""
        return None

    def fill_cache(self, n_jobs: int) -> None:
        """Make the coming read of every image's masks quick. What is wrong is left for that read to raise."""
        return

    def discard(self, index: int) -> None:
        """Remove an image's masks from the cache."""
        return
