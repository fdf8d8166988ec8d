"""What the cache needs to know of anything that can produce one image's masks."""

from __future__ import annotations

import abc
from typing import NamedTuple, Sequence

from .errors import WARNING, Finding
from .instances import Instances


class Rendering(NamedTuple):
    """One image's instances before their labels become classes, so that new classes render nothing again.

    Attributes:
        notes: What the reader noticed, without paths: a data set may be moved.
        values: For each instance, its value in the label image that it came from, if it came from one.
        zero_label: What a names file calls value 0, if that is not a usual name for the background.
    """

    instances: Instances
    notes: Sequence[Finding] = ()
    values: Sequence[int] = ()
    zero_label: str = ""


def no_pixels(which: str) -> Finding:
    """The note for an instance that is annotated and has no pixels."""
    fix = "It is covered by a later shape, lies outside the image or has no area: redraw it or remove it."
    return Finding(WARNING, "empty-instance", "", f"{which} has no pixels, so it is left out.", fix)


class Recipe(abc.ABC):
    """A light, picklable description of how to render one image."""

    __slots__ = ()

    @property
    @abc.abstractmethod
    def path(self) -> str:
        """The file that findings about these masks name."""

    @abc.abstractmethod
    def inputs(self) -> Sequence[str]:
        """The files that `fingerprint` covers."""

    @abc.abstractmethod
    def fingerprint(self) -> bytes:
        """Bytes that change with anything that the masks depend on, and not with where the files lie."""

    @abc.abstractmethod
    def render(self) -> Rendering:
        """Read the inputs."""

    def identity(self) -> object:
        """The fingerprint, and whatever else decides the classes: for users' code that builds on the result."""
        return self.fingerprint()
