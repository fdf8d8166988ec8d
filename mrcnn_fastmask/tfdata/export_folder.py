"""An export's files in a folder that may hold others: what is ours, and replacing it without a half state."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import time
from typing import Collection, Iterator, Mapping, NamedTuple, Sequence

from ..core import ConfigError, bad_data, first_few
from ..io import files
from ..runtime import locks

FORMAT_VERSION = 1
LABEL_MAP = "label_map.pbtxt"
_MARK = "# Written by mrcnn-fastmask.\n"
_ABANDONED_AFTER = 7 * 86_400  # seconds
_SUFFIX = ".fastmask.json"


class Manifest(NamedTuple):
    """The shards that an export wrote. While they are being replaced it is incomplete, and lists old and new."""

    shards: dict[str, int]  # and their bytes
    is_complete: bool


def exports_in(folder: str) -> list[str]:
    """The names of the exports in a folder."""
    return [name[: -len(_SUFFIX)] for name in files.names_in(folder) if name.endswith(_SUFFIX)]


def _is_shard_of(name: str, file_name: str) -> bool:
    return re.fullmatch(re.escape(name) + r"-\d{5,}-of-\d{5,}\.tfrecord", file_name) is not None


def read_manifest(folder: str, name: str) -> Manifest | None:
    """None if there is no export of that name."""
    path = os.path.join(folder, name + _SUFFIX)
    if not os.path.exists(path):
        return None
    with files.reading(path), open(path, "rb") as file:
        document = json.load(file)
        if document["version"] > FORMAT_VERSION:
            raise bad_data("wrong-format", path, "A later release wrote it.", "Upgrade mrcnn-fastmask.")
        return Manifest(
            {k: size for k, size in document["shards"].items() if _is_shard_of(name, k)}, document["complete"]
        )


def _write_manifest(folder: str, name: str, manifest: Manifest) -> None:
    document = {"version": FORMAT_VERSION, "complete": manifest.is_complete, "shards": manifest.shards}
    with files.replacing(os.path.join(folder, name + _SUFFIX)) as file:
        file.write(json.dumps(document, indent=1).encode())


def _replaceable(folder: str, names: Collection[str], class_names: Sequence[str]) -> dict[str, list[str]]:
    """The shards of the earlier exports of these names. Refuses to go on if anything else would be spoilt."""
    own = {name: list((read_manifest(folder, name) or Manifest({}, False)).shards) for name in names}
    foreign = [f for name in names for f in files.names_in(folder) if _is_shard_of(name, f) and f not in own[name]]
    staying = sorted(set(exports_in(folder)).difference(names))
    with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, LABEL_MAP), "rb") as file:
        label_map = file.read()
        foreign += [LABEL_MAP] * (not label_map.startswith(_MARK.encode()))
        if staying and not foreign and label_map != _label_map(class_names):
            raise ConfigError(f"{folder}: Its export {first_few(staying)} has other classes. Use another folder.")
    if foreign:
        raise ConfigError(f"{folder}: It holds {first_few(foreign, 3)}, which we did not write. Use another folder.")
    return own


@contextlib.contextmanager
def staging(folder: str, names: Collection[str], class_names: Sequence[str]) -> Iterator[str]:
    """A hidden folder for the new shards of these exports. Earlier ones stay whole until `publish`."""
    for name in names:
        if not re.fullmatch(r"\w[\w. -]*", name):
            raise ConfigError(f"The export's name is {name!r}. Use letters, digits, dots, dashes and underscores.")
    os.makedirs(folder, exist_ok=True)
    stage = os.path.join(folder, f".fastmask-export-{os.urandom(8).hex()}")
    with contextlib.ExitStack() as stack:
        with locks.on_folder(folder):
            _replaceable(folder, names, class_names)
            for entry in filter(re.compile(r"\.fastmask-.+-[0-9a-f]{16}").fullmatch, os.listdir(folder)):
                _remove_if_abandoned(os.path.join(folder, entry))
            os.mkdir(stage)
            stack.enter_context(locks.on_folder(stage))
            stack.callback(shutil.rmtree, stage, ignore_errors=True)
        yield stage


def _remove_if_abandoned(stage: str) -> None:
    """Its export was killed if nobody holds its lock. Where there are no locks, its age tells."""
    with locks.on_folder(stage, wait=False) as is_free, contextlib.suppress(FileNotFoundError):
        if is_free or time.time() - os.path.getmtime(stage) > _ABANDONED_AFTER:
            shutil.rmtree(stage, ignore_errors=True)


def publish(folder: str, staged: Mapping[str, Sequence[str]], class_names: Sequence[str]) -> dict[str, list[str]]:
    """Put each export's staged shards in place of its old ones, and give their paths.

    Every old shard goes before the label map changes: a glob never finds a mix of both, or old ids under new names.
    """
    new = {
        name: {f"{name}-{number:05}-of-{len(paths):05}.tfrecord": path for number, path in enumerate(paths)}
        for name, paths in staged.items()
    }
    with locks.on_folder(folder):
        for name, old in _replaceable(folder, staged, class_names).items():
            _write_manifest(folder, name, Manifest(dict.fromkeys(sorted({*old, *new[name]}), 0), is_complete=False))
            for shard in old:
                with contextlib.suppress(FileNotFoundError):
                    os.remove(os.path.join(folder, shard))
        with files.replacing(os.path.join(folder, LABEL_MAP)) as file:
            file.write(_label_map(class_names))
        for name, shards in new.items():
            sizes = {shard: os.path.getsize(path) for shard, path in shards.items()}
            for shard, path in shards.items():
                os.replace(path, os.path.join(folder, shard))
            _write_manifest(folder, name, Manifest(sizes, is_complete=True))
    return {name: [os.path.join(folder, shard) for shard in shards] for name, shards in new.items()}


def _label_map(class_names: Sequence[str]) -> bytes:
    items = [f'item {{\n  id: {i}\n  name: "{_escaped(text)}"\n}}\n' for i, text in enumerate(class_names, 1)]
    return "".join([_MARK, *items]).encode(errors="backslashreplace")


def _escaped(text: str) -> str:
    return re.sub(r'["\\\x00-\x1f]', lambda match: f"\\{ord(match[0]):03o}", text)
