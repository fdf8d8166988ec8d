"""Sharing images out among splits, so that no two `fraction`s hold the same one."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from typing import Iterator, NamedTuple, Sequence

from .. import formats
from ..core import ConfigError
from ..formats.keys import SourceKeys
from ..io import files


class Part(NamedTuple):
    """One source of a split. `share` is its `fraction` where that is a number; a range is in its keys."""

    split: str
    keys: SourceKeys
    share: float | None


def with_ranges(parts: Sequence[Part]) -> Iterator[Part]:
    """Each share becomes the range that follows those which earlier splits took of the same images.

    Sources that are spelt alike have the same images. Any others are listed to find out, since a folder, a glob, a
    link and a list may all lead to one file.
    """
    stems_of = functools.lru_cache(maxsize=None)(_stems_by_file)
    first_spelt: dict[object, SourceKeys] = {}
    taken: list[tuple[str, SourceKeys, float, float]] = []
    for split, keys, share in parts:
        if share is not None or keys.fraction is not None:
            place = keys.locate(keys.images or keys.annotations or ".")
            whole = first_spelt.setdefault((place, keys.list), keys)
            same = [
                (name, other, low, high)
                for name, other, low, high in taken
                if other is whole or (name != split and _have_files_in_common(stems_of(whole), stems_of(other), keys))
            ]
            start = max((high for *_, high in same), default=0)
            low, high = keys.fraction or (start, round(start + (share or 0), 9))
            if not low < high <= 1 or any(name != split and low < end and begin < high for name, _, begin, end in same):
                raise keys.error(
                    f"The fractions of {place} must each be above 0, not overlap, and add up to at most 1."
                )
            taken.append((split, whole, low, high))
            keys = dataclasses.replace(keys, fraction=(low, high))
        yield Part(split, keys, None)


def _stems_by_file(keys: SourceKeys) -> dict[str, str]:
    with contextlib.suppress(ConfigError):  # a split that is not on this machine must not hold up the others
        records = formats.register(dataclasses.replace(keys, fraction=None)).records
        return {os.path.normcase(os.path.realpath(record.image)): files.stem_of(record.image) for record in records}
    return {}


def _have_files_in_common(first: dict[str, str], second: dict[str, str], keys: SourceKeys) -> bool:
    common = sorted(first.keys() & second.keys())
    for path in common:
        if first[path] != second[path]:
            raise keys.error(
                f"{path} is called {first[path]!r} in one split and {second[path]!r} in another. A `fraction` goes by "
                "names, so it could be in both. Give both splits the same `images`."
            )
    return bool(common)
