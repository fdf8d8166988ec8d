"""`Batches` as a `tf.data.Dataset`."""

from __future__ import annotations

import numpy as np

from ..matterport.batches import Batches
from ..runtime import extras
from . import workers
from .typing import Dataset, InputContext, Tensor, Tensors


def as_dataset(batches: Batches, input_context: InputContext | None = None) -> Dataset:
    """The endless stream of `batches`, in their order, as elements `(inputs, ())` with the host's seven inputs.

    Under a `tf.distribute` strategy with several workers, each computes only its own shard, unless `batches`
    has a shard already. In a dataset function, pass its `input_context`.

    Returns:
        A `tf.data.Dataset`. Shapes are those of `Batches`, and static but for the sides of images where they vary.

    Raises:
        ConfigError: TensorFlow is not installed. What `Batches` raises arrives as an error of TensorFlow's.

    Example:
        >>> inputs, _ = fm.tfdata.as_dataset(fm.Batches(val, config)).element_spec
        >>> inputs[0].shape.as_list()
        [2, 128, 128, 3]
    """
    tf = extras.require("tensorflow", "tfdata.as_dataset")
    if batches.shard[1] == 1:
        batches = batches.for_shard(workers.own_shard(tf, input_context))
    layout = batches.layout()

    def load(index: Tensor) -> Tensors:
        inputs = tf.numpy_function(lambda i: batches[int(i)][0], [index], [tf.as_dtype(dtype) for _, dtype in layout])
        for tensor, (shape, _) in zip(inputs, layout):
            tensor.set_shape(shape)
        return tuple(inputs), ()

    # Not range(huge): Keras would take that for the length of an epoch.
    indices = tf.data.Dataset.from_tensors(np.int8(0)).repeat().enumerate().map(lambda index, _: index)
    return workers.already_sharded(tf, indices.map(load, num_parallel_calls=max(1, batches.workers)).prefetch(1))
