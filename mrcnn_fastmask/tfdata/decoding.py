"""One serialized detection example as tensors."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from .typing import Tensor

_SIDES = ("ymin", "xmin", "ymax", "xmax")


def decode(tf: ModuleType, record: Tensor, with_masks: bool) -> dict[str, Tensor]:
    """Fails unless every object has a label, a box and, if they are wanted, a mask of the image's size."""
    kinds = {"class/label": tf.int64, "is_crowd": tf.int64, **{f"bbox/{side}": tf.float32 for side in _SIDES}}
    kinds.update({"mask": tf.string} if with_masks else {})
    spec = {f"image/object/{key}": tf.io.FixedLenSequenceFeature([], kind, True) for key, kind in kinds.items()}
    spec.update(
        {f"image/{key}": tf.io.FixedLenFeature([], tf.string, "") for key in ("encoded", "filename", "source_id")}
    )
    features = tf.io.parse_single_example(record, spec)
    objects = {key: features[f"image/object/{key}"] for key in kinds}

    image = _image(tf, features["image/encoded"])
    size = tf.shape(image)[:2]
    boxes = tf.stack([objects[f"bbox/{side}"] for side in _SIDES], axis=1)
    count = tf.shape(boxes)[0]
    crowds = objects["is_crowd"]  # many writers leave it out
    with _if_equal(tf, tf.size(objects["class/label"]), count):
        class_ids = tf.cast(objects["class/label"], tf.int32)
    example = {
        "image": image,
        "image_size": size,
        "boxes": boxes * tf.cast(tf.tile(size, [2]), tf.float32),
        "class_ids": class_ids,
        "is_crowd": tf.pad(crowds, [[0, count - tf.size(crowds)]]) > 0,
        "num_instances": count,
        "filename": features["image/filename"],
        "source_id": features["image/source_id"],
    }
    if with_masks:

        def mask(png: Tensor) -> Tensor:
            pixels = tf.io.decode_png(png, channels=1)
            with _if_equal(tf, tf.shape(pixels)[:2], size):
                return tf.cast(pixels, tf.bool)

        planes = tf.cond(count > 0, lambda: tf.map_fn(mask, objects["mask"], tf.bool), lambda: tf.zeros([0], tf.bool))
        example["masks"] = tf.reshape(planes, [count, size[0], size[1]])
    return example


def _if_equal(tf: ModuleType, first: Tensor, second: Tensor) -> Any:
    """The context of what must fail otherwise. `assert_equal` adds branches, which slow each pipeline's start."""
    return tf.control_dependencies([tf.Assert(tf.reduce_all(tf.equal(first, second)), [first, second])])


def _image(tf: ModuleType, data: Tensor) -> Tensor:
    # TensorFlow's default for JPEG is a quicker transform, whose pixels are not everyone else's.
    image = tf.cond(
        tf.io.is_jpeg(data),
        lambda: tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_png(data, channels=3),
    )
    return tf.ensure_shape(image, [None, None, 3])
