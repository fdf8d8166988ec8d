"""TensorFlow's types, named without importing it."""

import os
from typing import TYPE_CHECKING, Iterable, Tuple, Union

if TYPE_CHECKING:
    from tensorflow import Tensor as Tensor
    from tensorflow.data import Dataset as Dataset
    from tensorflow.distribute import InputContext as InputContext
else:
    Tensor = Dataset = InputContext = object

Tensors = Tuple[Tensor, ...]
Location = Union[str, "os.PathLike[str]", Iterable[Union[str, "os.PathLike[str]"]]]
