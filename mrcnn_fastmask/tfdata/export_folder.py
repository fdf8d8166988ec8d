"""An export's files in a folder that may hold others: what is ours, and replacing it without a half state."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
from typing import Collection, Iterator, NamedTuple, Sequence

from ..core import ConfigError, bad_data, first_few
from ..io import files

FORMAT_VERSION = 1
LABEL_MAP = "label_map.pbtxt"
_MARK = "# Written by mrcnn-fastmask.\n"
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


def _own_shards(folder: str, name: str) -> list[str]:
    """Those of an earlier export. Refuses to go on if anyone else's file is in the way."""
    own = list((read_manifest(folder, name) or Manifest({}, False)).shards)
    foreign = [file for file in files.names_in(folder) if _is_shard_of(name, file) and file not in own]
    with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, LABEL_MAP), "rb") as label_map:
        foreign += [LABEL_MAP] * (label_map.readline() != _MARK.encode())
    if foreign:
        raise ConfigError(f"{folder}: It holds {first_few(foreign, 3)}, which we did not write. Use another folder.")
    return own


@contextlib.contextmanager
def staging(folder: str, name: str) -> Iterator[str]:
    """A hidden folder for the new shards. An earlier export stays whole until `publish`."""
    if not re.fullmatch(r"\w[\w. -]*", name):
        raise ConfigError(f"The export's name is {name!r}. Use letters, digits, dots, dashes and underscores.")
    os.makedirs(folder, exist_ok=True)
    _own_shards(folder, name)
    for entry in os.listdir(folder):
        if re.fullmatch(rf"\.fastmask-{re.escape(name)}-[0-9a-f]{{16}}", entry):  # left by a run that was killed
            shutil.rmtree(os.path.join(folder, entry), ignore_errors=True)
    stage = os.path.join(folder, f".fastmask-{name}-{os.urandom(8).hex()}")
    os.mkdir(stage)
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def publish(folder: str, name: str, staged: Sequence[str], class_names: Sequence[str]) -> list[str]:
    """Put the staged shards in place of the old ones, which all go first: a glob never finds a mix of both."""
    old = _own_shards(folder, name)
    new = [f"{name}-{number:05}-of-{len(staged):05}.tfrecord" for number in range(len(staged))]
    sizes = dict(zip(new, map(os.path.getsize, staged)))
    _write_manifest(folder, name, Manifest(dict.fromkeys(sorted({*old, *new}), 0), is_complete=False))
    for shard in old:
        with contextlib.suppress(FileNotFoundError):
            os.remove(os.path.join(folder, shard))
    with files.replacing(os.path.join(folder, LABEL_MAP)) as file:
        file.write(_label_map(class_names))
    for path, shard in zip(staged, new):
        os.replace(path, os.path.join(folder, shard))
    _write_manifest(folder, name, Manifest(sizes, is_complete=True))
    return [os.path.join(folder, shard) for shard in new]


def require_same_classes(folder: str, class_names: Sequence[str], replaced: Collection[str]) -> None:
    """The exports that stay in the folder go on using its label map."""
    staying = sorted(set(exports_in(folder)).difference(replaced))
    with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, LABEL_MAP), "rb") as file:
        if staying and file.read() != _label_map(class_names):
            raise ConfigError(f"{folder}: Its export {first_few(staying)} has other classes. Use another folder.")


def _label_map(class_names: Sequence[str]) -> bytes:
    items = [f'item {{\n  id: {i}\n  name: "{_escaped(text)}"\n}}\n' for i, text in enumerate(class_names, 1)]
    return "".join([_MARK, *items]).encode(errors="backslashreplace")


def _escaped(text: str) -> str:
    return re.sub(r'["\\\x00-\x1f]', lambda match: f"\\{ord(match[0]):03o}", text)
