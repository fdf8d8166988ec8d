"""What validation asks of a dataset."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, Any, NamedTuple, Sequence

from ..errors import Finding
from ..instances import Instances

if TYPE_CHECKING:
    from numpy.typing import NDArray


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

    pixels: NDArray[Any]
    background: int
    cached_areas: dict[int, int]
    values: Sequence[int]


class Examined(NamedTuple):
    """One image as training would get it. `path` is the file that findings about its masks name."""

    path: str
    instances: Instances
    findings: Sequence[Finding] = ()
    source: SourcePixels | None = None
    left_out: Sequence[str] = ()  # the labels of instances that were dropped


class Subject(abc.ABC):
    """A dataset under validation."""

    image_count: int
    class_names: Sequence[str]
    findings: Sequence[Finding]  # known before any image is examined

    @abc.abstractmethod
    def examine(self, image_id: int) -> Examined:
        """Load one image's masks, or raise a `DataError`. Several threads call this."""

    @abc.abstractmethod
    def discard(self, image_id: int) -> None:
        """Remove an image's cache entry."""
