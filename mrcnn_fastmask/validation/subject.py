"""What validation asks of a dataset."""

from __future__ import annotations

import abc
from typing import Mapping, NamedTuple, Sequence

from ..core import WARNING, Array, Finding, Instances
from ..sources import user as access


class Thresholds(NamedTuple):
    """The `validate:` block of a config."""

    min_area: float = 4
    max_area_fraction: float = 0.95


class SourcePixels(NamedTuple):
    """The label image that instances came from, to count them by a path that avoids the cache.

    Attributes:
        cached_areas: The cached pixels of each value, whether or not its label is a class.
        values: The value of each instance.
    """

    pixels: Array
    background: int
    cached_areas: dict[int, int]
    values: Sequence[int]


class Examined(NamedTuple):
    """One image as training would get it.

    Attributes:
        path: The file that findings about its masks name.
        names: The class name of each instance.
        left_out: The labels of instances that were dropped.
        parts_are_meant: Whether the format lets people join separate parts on purpose.
    """

    image_id: int
    path: str
    instances: Instances
    names: Sequence[str]
    findings: Sequence[Finding] = ()
    source: SourcePixels | None = None
    left_out: Sequence[str] = ()
    parts_are_meant: bool = False

    def warning(self, code: str, cause: str, fix: str, index: int | None = None) -> Finding:
        """About the image, or about one instance, whose description then starts the cause."""
        if index is None:
            return Finding(WARNING, code, self.path, cause, fix, self.image_id)
        y, x = self.instances.boxes[index, :2].tolist()
        which = f"Instance {index} ({self.instances.labels[index] or self.names[index]!r} at x={x}, y={y})"
        return Finding(WARNING, code, self.path, f"{which} {cause}", fix, self.image_id, index, self.names[index])


class Subject(abc.ABC):
    """A dataset under validation. Several threads use it.

    Attributes:
        findings: Those known before any image is examined.
    """

    reader: access.Reader
    class_names: Sequence[str]
    findings: Sequence[Finding]

    @abc.abstractmethod
    def examine(self, image_id: int) -> Examined:
        """Load one image's masks, or raise a `DataError`."""

    @abc.abstractmethod
    def discard(self, image_id: int) -> None:
        """Remove an image's cache entry."""

    @abc.abstractmethod
    def unused_annotations(self) -> list[Finding]:
        """Annotation files that belong to no image."""

    @abc.abstractmethod
    def other_splits(self) -> Mapping[str, access.Reader]:
        """Those of the config that the dataset came from."""
