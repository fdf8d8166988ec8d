"""The kinds of array that the package passes around. The NumPy of Python 3.7 hosts has no `numpy.typing`."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike as ArrayLike
    from numpy.typing import DTypeLike as DTypeLike
    from numpy.typing import NDArray

    Array = NDArray[Any]  # where the dtype is the data's own, as that of a photo or a label image is
    Bools = NDArray[np.bool_]
    Ints = NDArray[np.integer[Any]]
    Floats = NDArray[np.floating[Any]]
else:
    Array = ArrayLike = DTypeLike = Bools = Ints = Floats = np.ndarray
