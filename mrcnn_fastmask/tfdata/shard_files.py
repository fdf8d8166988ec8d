"""Which files `read_tfrecords` is to read: an export of ours, or anyone's."""

from __future__ import annotations

import collections
import os
import re
from types import ModuleType

from ..core import ConfigError, bad_data, first_few
from . import export_folder
from .typing import Location

_RECORD_FILE = re.compile(r"\.(tfrecords?|records?)\b|-\d+-of-\d+$")
_SHARD = re.compile(r"(.*)-(\d+)-of-(\d+)(\D*)")


def find_shards(tf: ModuleType, where: Location, name: str | None) -> list[str]:
    """`where` is a folder, a file, a glob or a list of files, on any file system that TensorFlow reads."""
    if not isinstance(where, (str, os.PathLike)):
        paths = [os.fspath(path) for path in where]
    elif tf.io.gfile.isdir(os.fspath(where)):
        paths = _in_folder(tf, os.fspath(where), name)
    else:
        paths = (
            [os.fspath(where)] if tf.io.gfile.exists(os.fspath(where)) else sorted(tf.io.gfile.glob(os.fspath(where)))
        )
    if not paths:
        raise ConfigError(f"{where}: No TFRecords are there. Give a folder, a glob or a list of files.")
    for folder, export in {
        (os.path.dirname(path), shard[1])
        for path in paths
        for shard in [_SHARD.fullmatch(os.path.basename(path))]
        if shard
    }:
        _complete_manifest(folder or ".", export)
    return paths


def _complete_manifest(folder: str, name: str) -> export_folder.Manifest | None:
    """None for records that are not ours. Those of an interrupted export are refused, however they are named."""
    manifest = export_folder.read_manifest(folder, name) if os.path.isdir(folder) else None
    if manifest is not None and not manifest.is_complete:
        raise bad_data("incomplete-export", folder, f"The export {name!r} was interrupted.", "Export it again.")
    return manifest


def _in_folder(tf: ModuleType, folder: str, name: str | None) -> list[str]:
    groups: dict[str, list[str]] = collections.defaultdict(list)
    if os.path.isdir(folder):
        groups.update({export: [] for export in export_folder.exports_in(folder)})
    for file in sorted(tf.io.gfile.listdir(folder)):
        if _RECORD_FILE.search(file) and not file.startswith("."):
            shard = _SHARD.fullmatch(file)
            groups[_RECORD_FILE.split(shard[1])[0] if shard else re.sub(r"[-_]?\d*\..*", "", file)].append(file)
    if not groups:
        return []
    if name not in groups and (name is not None or len(groups) > 1):  # reading val with train would be a leak
        raise ConfigError(f"{folder}: It holds the records of {first_few(sorted(groups))}. Choose one with name=.")
    name = name or next(iter(groups))
    manifest = _complete_manifest(folder, name)
    wanted = groups[name] if manifest is None else list(manifest.shards)
    for shard in filter(None, map(_SHARD.fullmatch, wanted[:1])):
        digits = len(shard[2])
        numbers = range(min(1, int(shard[2])), min(1, int(shard[2])) + int(shard[3])) if manifest is None else ()
        wanted = [f"{shard[1]}-{number:0{digits}}-of-{shard[3]}{shard[4]}" for number in numbers] or wanted
    missing, surplus = sorted(set(wanted) - set(groups[name])), sorted(set(groups[name]) - set(wanted))
    if missing or surplus:
        cause = (
            f"The shards of {name!r} lack {first_few(missing, 3)}."
            if missing
            else f"{first_few(surplus, 3)} are of another export."
        )
        raise bad_data("incomplete-export", folder, cause, "Export it again, or pass a glob to read what is there.")
    for file, size in () if manifest is None else manifest.shards.items():
        if os.path.getsize(os.path.join(folder, file)) != size:
            cause = f"It was written with {size:,} bytes, and has {os.path.getsize(os.path.join(folder, file)):,}."
            raise bad_data("incomplete-export", os.path.join(folder, file), cause, "Copy it or export it again.")
    return [os.path.join(folder, file) for file in wanted]
