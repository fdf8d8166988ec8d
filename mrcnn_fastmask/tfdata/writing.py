"""`write_tfrecords`: a dataset as shuffled shards."""

from __future__ import annotations

import contextlib
import os
from typing import IO, Any, Iterable, NamedTuple

import numpy as np

from ..core import ConfigError, DataError, Finding
from ..formats.keys import PARSERS, parse_keys
from ..runtime import pool, prefetch
from ..sources import user as access
from . import examples, export_folder, wire

_SHARD_BYTES = 128 << 20


class Exported(NamedTuple):
    """The paths of the shards, and how many records they hold."""

    shards: list[str]
    records: int


def write_tfrecords(
    dataset: Any,
    folder: str | os.PathLike[str],
    name: str | None = None,
    *,
    shards: int | None = None,
    seed: int = 0,
    image_range: tuple[float, float] | None = None,
    n_jobs: int = -1,
    replaced_next: Iterable[str] = (),
) -> Exported:
    """Write NAME-00000-of-00008.tfrecord and so on, a label_map.pbtxt, and a manifest. It needs no TensorFlow.

    An earlier export of that name is replaced, once the new one is whole. With any bad image, one `DataError`
    lists them all, and nothing changes.

    Args:
        dataset: Any prepared matterport dataset.
        name: The default is the split that the dataset was loaded from, or else "train".
        shards: How many. The default starts a new one after every 128 MB.
        seed: Decides the order of the images.
        image_range: The values that become 0 and 255, for images deeper than 8 bits.
        n_jobs: Threads that encode; -1 takes one for each core.
        replaced_next: Other exports in the folder that are about to be replaced too, and may have other classes.
    """
    access.require_prepared(dataset)
    errors = list(access.setup_errors(dataset, None))
    if errors:
        raise DataError(*errors)
    if shards is not None and shards < 1:
        raise ConfigError(f"`shards` is {shards}. Give 1 or more, or None for one for every 128 MB.")
    image_range = parse_keys({"image_range": image_range}, PARSERS, "write_tfrecords").get("image_range")
    reader, folder = access.reader_of(dataset), os.path.abspath(folder)
    name = name or reader.split
    order = np.random.RandomState(seed).permutation(dataset.image_ids).tolist()
    source_ids = _source_ids(dataset)

    def encode(image_id: int) -> bytes | DataError:
        try:
            return wire.framed(examples.record_for(reader, image_id, source_ids[image_id], image_range))
        except DataError as error:
            return error

    with export_folder.staging(folder, name) as stage:
        class_names = [str(info["name"]) for info in dataset.class_info[1:]]
        export_folder.require_same_classes(folder, class_names, {name, *replaced_next})
        reader.fill_cache(n_jobs)
        records = prefetch.in_order(encode, order, pool.process_count(n_jobs))
        with contextlib.closing(records):
            staged = _write_shards(records, len(order), shards, stage)
        return Exported(export_folder.publish(folder, name, staged, class_names), len(order))


def _source_ids(dataset: Any) -> list[int]:
    """Readers want distinct integers. COCO's evaluation wants the file's own, so those are kept where they serve."""
    ids = [info["id"] for info in dataset.image_info]
    are_numbers = all(isinstance(key, (int, np.integer)) and 0 <= int(key) < 1 << 63 for key in ids)
    return list(map(int, ids)) if are_numbers and len(set(ids)) == len(ids) else list(range(len(ids)))


def _write_shards(records: Iterable[bytes | DataError], count: int, shards: int | None, stage: str) -> list[str]:
    paths: list[str] = []
    errors: list[Finding] = []
    with pool.progress_bar("Exporting", count) as bar, contextlib.ExitStack() as current:
        file: IO[bytes] | None = None
        for index, record in enumerate(records):
            bar.update()
            if isinstance(record, DataError):
                errors += record.findings
            if errors or isinstance(record, DataError):
                continue
            if file is None or (index * shards // count >= len(paths) if shards else file.tell() >= _SHARD_BYTES):
                current.close()
                paths.append(os.path.join(stage, str(len(paths))))
                file = current.enter_context(open(paths[-1], "xb"))
                current.callback(_sync, file)
            file.write(record)
    if errors:
        raise DataError(*errors)
    return paths


def _sync(file: IO[bytes]) -> None:
    """So that after a power cut, no manifest calls complete what never reached the disk."""
    file.flush()
    os.fsync(file.fileno())
