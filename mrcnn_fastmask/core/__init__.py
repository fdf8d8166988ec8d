"""The types that every other part speaks in."""

from .errors import (
    ERROR,
    INFO,
    SEVERITIES,
    WARNING,
    ConfigError,
    DataError,
    FastMaskError,
    Finding,
    bad_data,
    log,
    user_errors,
)
from .instances import Box, Instances, Outlines, Patch, tight_patch, tight_planes, union
from .rendering import Rendering, no_pixels, within_limit
from .source import Bands, ImageInfo, Inspection, LabelPixels, Origin, Photo, Sample, Source
from .typing import Array, ArrayLike, Bools, DTypeLike, Floats, Ints, Json, Protocol
from .wording import did_you_mean, first_few, plural, printable, size_text
