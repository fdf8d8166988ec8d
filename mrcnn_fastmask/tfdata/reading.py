"""`read_tfrecords`: detection records as a `tf.data.Dataset` of decoded, padded examples."""

from __future__ import annotations

from types import ModuleType

import numpy as np

from ..core import ConfigError, Instances, bad_data
from ..runtime import extras
from ..sources.order import check_options
from . import examples, wire, workers
from .decoding import decode
from .shard_files import find_shards
from .typing import Dataset, InputContext, Location, Tensor, Tensors

_FILES_AT_ONCE = 8
_GZIP = b"\x1f\x8b\x08"


def read_tfrecords(
    folder: Location,
    batch_size: int | None = None,
    shuffle: bool = False,
    *,
    name: str | None = None,
    seed: int | None = None,
    shard: tuple[int, int] | None = None,
    input_context: InputContext | None = None,
    cache: bool = False,
    masks: bool = True,
    drop_remainder: bool = False,
    shuffle_buffer: int = 1000,
) -> Dataset:
    """One pass over records in the detection schema: ours, the Object Detection API's or Model Garden's.

    Each element is a dict; docs/tfdata.md lists its keys. A damaged record raises an error that names its file.

    Args:
        folder: A folder, a file, a glob or a list of files.
        batch_size: Pad to the largest image and the most instances of each batch. `num_instances` has the real count.
        shuffle: Another order in every pass, which `seed` decides.
        name: Which export to read, where a folder has several, such as "train" and "val".
        shard: `(index, count)`. The default is this worker's under a `tf.distribute` strategy, or `input_context`'s.
        cache: Keep the records in memory, still encoded, after the first pass.
        masks: False reads boxes alone, also from records that have no masks.
        drop_remainder: Leave out a last batch that is not full.
        shuffle_buffer: How many records are held to draw from.

    Returns:
        A `tf.data.Dataset`, with uint8 `image` `[H, W, 3]`, bool `masks` `[N, H, W]` and float32 `boxes` `[N, 4]`.

    Raises:
        DataError: A shard is missing or shortened, or the export was interrupted.
        ConfigError: There are no records, or those of several exports and no `name`; or TensorFlow is not installed.

    Example:
        >>> _ = fm.tfdata.write_tfrecords(val, "records")
        >>> fm.tfdata.read_tfrecords("records", batch_size=4).element_spec["boxes"].shape.as_list()
        [None, None, 4]
    """
    tf = extras.require("tensorflow", "tfdata.read_tfrecords")
    check_options(seed=seed, shard=shard or (0, 1))
    if batch_size is not None and batch_size < 1:
        raise ConfigError(f"`batch_size` is {batch_size}. Give 1 or more, or None for single examples.")
    index, count = shard or workers.own_shard(tf, input_context)
    paths = find_shards(tf, folder, name)
    by_file = len(paths) % count == 0 or len(paths) >= 8 * count  # else some would have far more than others
    paths = paths[index::count] if by_file else paths
    shards = tf.data.Dataset.from_tensor_slices((paths, [_size(tf, path) for path in paths]))
    if shuffle and by_file:
        shards = shards.shuffle(len(paths), seed)
    auto = tf.data.experimental.AUTOTUNE
    records = shards.interleave(lambda *file: _records(tf, *file), min(_FILES_AT_ONCE, len(paths)), 1, auto)
    records = records if by_file else records.shard(count, index)
    records = records.cache() if cache else records  # before the shuffle, which it would freeze
    records = records.shuffle(shuffle_buffer, seed) if shuffle else records
    dataset = _decoded(tf, records, masks)
    if batch_size is not None:
        shapes = tf.nest.map_structure(lambda spec: spec.shape, dataset.element_spec)
        dataset = dataset.padded_batch(batch_size, shapes, drop_remainder=drop_remainder)
    return workers.already_sharded(tf, dataset.prefetch(auto))


def _size(tf: ModuleType, path: str) -> int:
    try:
        with tf.io.gfile.GFile(path, "rb") as file:
            head, size = file.read(12), int(file.size())
    except tf.errors.OpError as error:
        raise bad_data("unreadable-file", path, f"It cannot be read ({error.message}).", "Check its path.") from error
    if head.startswith(_GZIP) and int.from_bytes(head[:8], "little") > size:
        raise bad_data("wrong-format", path, "It is compressed with gzip.", "Decompress it first.")
    return size


def _step(tf: ModuleType, dataset: Dataset, name: str, *args: object) -> Dataset:
    """A transformation that began in `tf.data.experimental`, and became a method in some TensorFlow 2."""
    if hasattr(dataset, name):
        return getattr(dataset, name)(*args)
    return dataset.apply(getattr(tf.data.experimental, name)(*args))


def _records(tf: ModuleType, path: Tensor, size: Tensor) -> Dataset:
    """`(path, record)`. TensorFlow's error for a bad checksum has no file name, so it is passed over here; if the
    records then fall short of the file's size, one that cannot be decoded follows, for `_decoded` to report.
    """
    records = _step(tf, tf.data.TFRecordDataset(path, buffer_size=1 << 20), "ignore_errors")
    marked = records.map(lambda record: (record, False)).concatenate(tf.data.Dataset.from_tensors(("", True)))

    def tally(read: Tensor, item: Tensors) -> Tensors:
        record, is_end = item
        after = read + tf.cast(tf.strings.length(record), tf.int64) + wire.FRAME_BYTES
        return after, (record, tf.logical_not(is_end & tf.equal(read, tf.cast(size, tf.int64))))

    tallied = _step(tf, marked, "scan", np.int64(0), tally)
    return tallied.filter(lambda _, keep: keep).map(lambda record, _: (path, record))


def _decoded(tf: ModuleType, records: Dataset, masks: bool) -> Dataset:
    """Decoders' errors have no file name either. So each record learns its number and the file of the one before;
    those that fail are dropped, and the next one reports the gap. A blank record at the end is there to be that.
    """
    blank = examples.serialize(
        examples.as_png(np.zeros((1, 1, 1), np.uint8)), "", 0, Instances.from_patches((1, 1), []), []
    )
    records = records.concatenate(tf.data.Dataset.from_tensors(("", blank)))
    linked = _step(tf, records, "scan", "", lambda before, item: (item[0], (before, *item))).enumerate()
    decoded = linked.map(
        lambda number, item: (number, *item[:2], decode(tf, item[2], masks)), tf.data.experimental.AUTOTUNE
    )
    cause = (
        ": A record is damaged, or is not a detection example with a class label, a box and a PNG mask for each "
        "object. Export it again; for records of boxes alone, pass masks=False."
    )

    def check(expected: Tensor, item: Tensors) -> Tensors:
        number, before, path, example = item
        with tf.control_dependencies([tf.Assert(tf.equal(number, expected), [tf.strings.join([before, cause])])]):
            return number + 1, (tf.identity(path), example)

    checked = _step(tf, _step(tf, decoded, "ignore_errors"), "scan", np.int64(0), check)
    return checked.filter(lambda path, _: tf.not_equal(path, "")).map(lambda _, example: example)
