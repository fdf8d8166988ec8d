"""The types that every other part speaks in."""

from .arrays import Array, ArrayLike, Bools, DTypeLike, Floats, Ints
from .errors import ERROR, INFO, SEVERITIES, WARNING, ConfigError, DataError, FastMaskError, Finding, bad_data
from .instances import Instances, Patch, tight_patch, tight_planes, union
from .rendering import Recipe, Rendering, no_pixels
from .wording import did_you_mean, first_few, plural, size_text
