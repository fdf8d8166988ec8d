"""What every format's records share: the photo, the frame that its masks are in, and the fingerprint."""

from __future__ import annotations

import abc
import functools
import importlib
from typing import Any, ClassVar, Mapping, NamedTuple, Sequence

from ..core import Array, Finding, Photo, Rendering, bad_data, size_text
from ..io import files, images, photos
from .keys import SourceKeys

CategoryId = Any  # as the file has it: a number, or text


@functools.lru_cache(maxsize=None)
def version_of(module: str) -> str:
    """What tells one release of a rasterizer from another, for cache keys."""
    library = importlib.import_module(module)
    if module == "pycocotools":  # it does not say, so its compiled code speaks for it
        return files.digest(str(importlib.import_module("pycocotools._mask").__file__)).hex()
    return str(library.__version__)


class Record(abc.ABC):
    """One image and where its annotation is. Making one opens no pixels."""

    __slots__ = ("annotation", "id", "image", "source")

    RENDERER: ClassVar[str]  # the format, and a version to raise with any change to what it renders
    NUMBERED_LABELS: ClassVar[bool] = True  # people typed the labels, so `cat2` may be a cat
    JOINS_PARTS: ClassVar[bool] = False  # an instance in several parts was made so on purpose
    FRAME: ClassVar[str | None] = None  # that of a rotated photo's masks, where the format leaves no doubt

    def __init__(self, source: SourceKeys, image: str, annotation: str, image_id: object = None) -> None:
        self.source = source
        self.image = image
        self.annotation = annotation
        self.id = files.stem_of(image) if image_id is None else image_id  # in `image_info`

    @property
    def path(self) -> str:
        """The file that findings about these masks name."""
        return self.annotation

    @property
    def table_digest(self) -> bytes | None:
        """If the record holds its part of a file of many images, that file's digest when it was read."""
        return None

    @property
    def labels_path(self) -> str:
        """The file in which the labels were typed."""
        return self.annotation

    @abc.abstractmethod
    def render(self) -> Rendering:
        """Read the inputs."""

    def inputs(self) -> Sequence[str]:
        """The files that `fingerprint` covers."""
        return (self.annotation,)

    def settings(self) -> object:
        """All that the masks depend on besides the input files and the photo's header, with a stable repr."""
        return self.source.encoding

    def labels(self) -> Sequence[str]:
        """The labels that were typed for this image, found as cheaply as the format allows."""
        return self.render().instances.labels

    def fingerprint(self) -> bytes:
        """Bytes that change with anything that the masks depend on, and not with where the files lie."""
        return self._fingerprint(self.described_photo())

    def identity(self) -> object:
        """All that decides the masks and their classes but the photo, for a user's code that builds on them."""
        table = None if self.table_digest is None else files.digest(self.annotation)
        return self._fingerprint(None), table, self.source.aliases, self.source.ignore, self.source.photo_bands

    def dependencies(self) -> tuple[object, Sequence[str]]:
        """Every file that loading the masks may open; and before them, all else that matters but the source's keys."""
        return (self.RENDERER, self.settings()), (self.image, *self.inputs())

    def _fingerprint(self, photo: object) -> bytes:
        described = (self.RENDERER, photo, self.source.orientation, self.settings())
        return b"".join([ascii(described).encode(), *map(files.digest, self.inputs())])

    def described_photo(self) -> object:
        """What the fingerprint holds of the photo."""
        return self.header()

    def header(self) -> images.Header | None:
        """The photo's header, if the masks depend on it."""
        return photos.header(self.image)

    def stated_shape(self) -> tuple[int, int] | None:
        """The `(height, width)` that the annotation claims for the photo, if it claims one."""
        return None

    def is_upright(self, header: images.Header, stated: tuple[int, int] | None, path: str | None = None) -> bool:
        """Whether the masks are in the frame that viewers show, and not in the one that the file stores."""
        fitting = [upright for upright in (True, False) if stated in (None, header.shape(upright))]
        if stated is not None and not fitting:
            raise bad_data(
                "size-mismatch",
                path or self.annotation,
                f"The annotation is {size_text(stated)}, but {self.image} is {size_text(header.shape(True))}.",
                "If one was resized, resize the other in the same way, or annotate the image again.",
            )
        return fitting[0] if len(fitting) == 1 else self.source.orientation != "stored"

    def usual_frame(self) -> str | None:
        """The frame that the tool which wrote the annotation works in, if the file says which tool that was."""
        return None

    def reach(self) -> tuple[float, float] | None:
        """The highest `(y, x)` of the shapes, for formats that have some."""
        return None

    def photo(self) -> Photo:
        """The photo in the frame of the masks. The annotation is opened only if the photo is rotated."""
        header = photos.header(self.image)
        upright = header.orientation == 1 or self.is_upright(header, self.stated_shape())
        return Photo(self.image, upright, bands=self.source.photo_bands)

    def frame(self, stated: tuple[int, int] | None, path: str | None = None) -> tuple[int, int]:
        """The masks' `(height, width)`. A stated size that is not the photo's is blamed on `path` or the annotation."""
        header = self.header()
        if header is None:
            return stated or (0, 0)
        return header.shape(self.is_upright(header, stated, path))

    def for_users_image(self) -> Record:
        """The record to render when a subclass loads the photo itself, perhaps at another size."""
        return self

    def label_pixels(self) -> tuple[Array, int] | None:
        """The source's own label image and its background value, for validation to count."""
        return None


class Listing(NamedTuple):
    """What registering a source found."""

    records: Sequence[Record]
    findings: Sequence[Finding] = ()
    categories: Mapping[CategoryId, str] = {}  # the file's own table of ids and names, in order, if it has one
    templates: Sequence[str] = ()  # those that named the annotations, to find the ones that no image has
