"""tf.data pipelines and TFRecords. Only `as_dataset` and `read_tfrecords` need TensorFlow, and import it late."""

from .feed import as_dataset
from .reading import read_tfrecords
from .writing import Exported, write_tfrecords

__all__ = ["Exported", "as_dataset", "read_tfrecords", "write_tfrecords"]
