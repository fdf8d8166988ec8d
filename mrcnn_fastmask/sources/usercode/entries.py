"""Digests of a dataset's `image_info` entries as they were given, before its own code wrote into them."""

from __future__ import annotations

import collections
import os
from typing import Collection, Mapping, NamedTuple

from ...io import files
from ..base import MatterportDataset
from .digest import Description


class _Written(NamedTuple):
    """An entry that the code has written into: those keys as it left them, a digest of the rest, and the first one."""

    values: dict[str, object]
    rest: bytes
    given: bytes


class Entries:
    """Code often keeps a size or a mask in an image's entry, or clips its polygons in place."""

    def __init__(self, dataset: MatterportDataset) -> None:
        self._dataset = dataset
        self._written: dict[int, _Written] = {}

    def digest(self, index: int) -> bytes:
        """Of one entry. It changes with an edit from outside, and not with what the code writes."""
        info, known = dict(self._dataset.image_info[index]), self._written.get(index)
        is_as_left = known is not None and all(info.get(key) is value for key, value in known.values.items())
        if known is not None and is_as_left and self._without(info, known.values) == known.rest:
            return known.given
        return self._without(info, {})

    def follow(self, index: int, given: bytes, written: set[str]) -> bool:
        """After a call for this image, whose digest was `given`. Says whether the code wrote into its entry."""
        info = dict(self._dataset.image_info[index])
        values = {key: info[key] for key in info if key in written}
        if not values or self._without(info, {}) == given:
            return False
        self._written[index] = _Written(values, self._without(info, values), given)
        return True

    def digest_of_all(self) -> bytes:
        """Of every entry and the files that it names, in their order."""
        every = enumerate(self._dataset.image_info)
        return Description([(self.digest(index), stamps_of_named_files(dict(info))) for index, info in every]).digest

    def repeats(self) -> dict[int, int]:
        """For each entry that equals earlier ones, how many, since their masks may differ."""
        seen: collections.Counter[bytes] = collections.Counter()
        repeats = {}
        for index in range(len(self._dataset.image_info)):
            digest = self.digest(index)
            if seen[digest]:
                repeats[index] = seen[digest]
            seen[digest] += 1
        return repeats

    def _without(self, info: dict[str, object], left_out: dict[str, object]) -> bytes:
        return Description({key: info[key] for key in info if key not in left_out}, self._dataset).digest


def stamps_of_named_files(info: Mapping[str, object], left_out: Collection[str] = ()) -> list[object]:
    """The time and the size of an entry's photo, and of each other file that it names."""
    named = {key: os.path.abspath(path) for key, path in info.items() if isinstance(path, (str, os.PathLike)) and path}
    stamps: list[object] = []
    for key in sorted(named, key=str):
        if key == "path" or ("." in os.path.basename(named[key]) and os.path.isfile(named[key])):
            paths = set(files.files_under(named[key])).difference(left_out)
            stamps += [files.signature(path)[::2] for path in sorted(paths)]
    return stamps
