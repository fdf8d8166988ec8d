"""What every format's records share: the photo, the frame that its masks are in, and the fingerprint."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Sequence

from .. import files, images
from ..errors import Finding, bad_data, size_text
from ..recipes import Recipe
from .source import Source

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Record(Recipe):
    """One image and where its annotation is. Making one opens no pixels."""

    __slots__ = ("annotation", "image", "source")

    RENDERER: ClassVar[str]  # the format, and a version to raise with any change to what it renders
    NUMBERED_LABELS: ClassVar[bool] = True  # people typed the labels, so `cat2` may be a cat

    def __init__(self, source: Source, image: str, annotation: str) -> None:
        self.source = source
        self.image = image
        self.annotation = annotation

    @property
    def path(self) -> str:
        return self.annotation

    @property
    def labels_path(self) -> str:
        """The file in which the labels were typed."""
        return self.annotation

    @abc.abstractmethod
    def settings(self) -> object:
        """All that the masks depend on besides the input files and the photo's header, with a stable repr."""

    def fingerprint(self) -> bytes:
        described = (self.RENDERER, self.header(), self.source.orientation, self.settings())
        return b"".join([ascii(described).encode(), *map(files.digest, self.inputs())])

    def identity(self) -> object:
        return self.fingerprint(), self.source.aliases, self.source.ignore

    def header(self) -> images.Header | None:
        """The photo's header, if the masks depend on it."""
        return images.header(self.image)

    def stated_shape(self) -> tuple[int, int] | None:
        """The `(height, width)` that the annotation claims for the photo, if it claims one."""
        return None

    def is_upright(self, header: images.Header, stated: tuple[int, int] | None) -> bool:
        """Whether the masks are in the frame that viewers show, and not in the one that the file stores."""
        fitting = [upright for upright in (True, False) if stated in (None, header.shape(upright))]
        if stated is not None and not fitting:
            raise bad_data(
                "size-mismatch",
                self.annotation,
                f"The annotation is {size_text(stated)}, but {self.image} is {size_text(header.shape(True))}.",
                "If one was resized, resize the other in the same way, or annotate the image again.",
            )
        return fitting[0] if len(fitting) == 1 else self.source.orientation != "stored"

    def frame_is_upright(self) -> bool:
        """`is_upright` for this record. The annotation is opened only if the photo is rotated."""
        header = images.header(self.image)
        return header.orientation == 1 or self.is_upright(header, self.stated_shape())

    def for_users_image(self) -> Record:
        """The record to render when a subclass loads the photo itself, perhaps at another size."""
        return self

    def label_pixels(self) -> tuple[NDArray[Any], int] | None:
        """The source's own label image and its background value, for validation to count."""
        return None


class Listing(NamedTuple):
    """What registering a source found."""

    records: Sequence[Record]
    findings: Sequence[Finding] = ()
