"""Names for annotations. Python 3.7 has no `Protocol`, and the NumPy of its hosts no `numpy.typing`."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

if sys.version_info >= (3, 8):
    from typing import Protocol as Protocol
else:
    from typing_extensions import Protocol as Protocol

if TYPE_CHECKING:
    from numpy.typing import ArrayLike as ArrayLike
    from numpy.typing import DTypeLike as DTypeLike
    from numpy.typing import NDArray

    Array = NDArray[Any]  # where the dtype is the data's own, as that of a photo or a label image is
    Json = Any  # a parsed JSON or YAML document, whose shape its reader checks
    Bools = NDArray[np.bool_]
    Ints = NDArray[np.integer[Any]]
    Floats = NDArray[np.floating[Any]]
else:
    Array = ArrayLike = DTypeLike = Bools = Ints = Floats = Json = object
