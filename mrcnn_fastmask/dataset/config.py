"""YAML configs: splits, each made of one or more sources, over one list of classes."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import re
from typing import Iterator, Mapping, Sequence

from .. import formats
from ..cache.store import choose_folder
from ..core import ConfigError, DataError, FastMaskError, Json, Origin, Source, did_you_mean, first_few
from ..formats.keys import PARSERS, Parser, SourceKeys, as_number, as_path, is_unset, parse_keys
from ..io import text
from ..sources.user import as_source
from ..transforms.tiling import Tiling
from ..validation.run import Rules
from ..validation.sizes import Thresholds
from ..validation.trainers import AnyTrainer
from . import blocks, trainer_block
from .facade import FastMaskDataset
from .fractions import Part, with_ranges
from .views import tiled

_FILE_KEYS = ("splits", "validate", "trainer", "cache_dir", "undecided", "tiles", "group", "augment")


def load_dataset(
    config: str | os.PathLike[str], split: str = "train", cache_dir: str | os.PathLike[str] | None = None
) -> FastMaskDataset:
    """Register one split of a YAML config. It decodes no pixels.

    Args:
        config: The file, as docs/config.md describes it.
        cache_dir: The cache folder. The default is FASTMASK_CACHE, else the config's, else the user's.

    Returns:
        A prepared dataset, which the host's `train()` takes as it is. Its images are tiles if the config has `tiles`.

    Raises:
        ConfigError: The config is wrong, has no such split, or finds no image.
        DataError: A file that lists images, such as COCO's JSON, cannot be read.

    Example:
        >>> train = fm.load_dataset("fastmask-demo/dataset.yaml", "train")
        >>> train.class_names, train.num_images
        (['BG', 'circle', 'square', 'triangle'], 45)
    """
    return DataConfig(config).load(split, cache_dir)


class DataConfig:
    """A config file, checked as far as that is possible without looking at the data."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))
        keys = self._read()
        self._check_keys(keys, _FILE_KEYS)
        own = parse_keys({key: keys.pop(key, None) for key in _FILE_KEYS}, self._parsers(), self.path)
        self._thresholds: Thresholds = own.get("validate", Thresholds())
        self.trainer: AnyTrainer | None = own.get("trainer")
        self.cache_dir: str | None = own.get("cache_dir")
        self._tiling: Tiling | None = own.get("tiles")
        self._group: re.Pattern[str] | None = own.get("group")
        self._augment: dict[str, Json] | None = own.get("augment")
        self.training_keys = [key for key in ("group", "augment", "trainer", "validate") if key in own]
        self._given: set[str] = set()
        self._parts = list(self._parts_of(keys, own.get("splits", {"train": {}})))
        self._require_decided(own.get("undecided", ()))
        self.splits = list(dict.fromkeys(part.split for part in self._parts))
        declared = {part.keys.classes for part in self._parts} - {None}
        if len(declared) > 1:
            raise self._error("`classes` differs between sources, and so would their ids. Give it once, at the top.")
        self._classes, self._has_ranges = next(iter(declared), None), False

    def load(self, split: str, cache_dir: str | os.PathLike[str] | None = None) -> FastMaskDataset:
        """Register one split."""
        if split not in self.splits:
            hint = did_you_mean(str(split), self.splits)
            raise self._error(
                f"There is no split {split!r}.{hint} Use {first_few(self.splits)}, or add it to `splits`."
            )
        dataset = FastMaskDataset(cache_dir=choose_folder(cache_dir, self.cache_dir))
        dataset._fastmask_state().rules = Rules(
            self.trainer, self._thresholds, functools.partial(self._other_splits, split)
        )
        augment = self._augment if split.lower().startswith("train") else None
        dataset._fastmask_files().origin = Origin(split, self.trainer.num_classes if self.trainer else None, augment)
        self._parts = self._parts if self._has_ranges else list(with_ranges(self._parts))
        self._has_ranges = True
        dataset._fastmask_state().other_sources = [part.keys for part in self._parts if part.split != split]
        classes = self._classes or self._classes_from_tables(split)
        for part in (part for part in self._parts if part.split == split):
            if part.error:
                raise part.error
            source = dataclasses.replace(self._with_neighbours(part), dataset_classes=classes)
            listing = formats.register(source)
            elsewhere = [o for o in self._parts if o.split != split and o.keys in source.neighbours]
            formats.require_own_annotations(source, listing, list(map(self._with_neighbours, elsewhere)))
            dataset._add_listing(source, listing, classes)
        if not dataset.image_info:
            few = " With few groups, a fraction may hold none." * (self._group is not None)
            raise self._error(f"The split {split!r} has no images. Raise its `fraction`, or add to its `list`.{few}")
        dataset.prepare()
        return dataset if self._tiling is None else tiled(dataset, *self._tiling)

    def _with_neighbours(self, part: Part) -> SourceKeys:
        shared = part.keys.locate(part.keys.annotations or ".")
        others = (o.keys for o in self._parts if o is not part and o.keys.locate(o.keys.annotations or ".") == shared)
        return dataclasses.replace(part.keys, neighbours=tuple(others))

    def _require_decided(self, keys: Sequence[str]) -> None:
        """`init` lists under `undecided` the keys that the files did not settle."""
        for key in keys:
            if key not in self._given:
                raise self._error(f"`{key}` is not set, and the files do not settle it. Set it as the comments say.")

    def _other_splits(self, split: str) -> dict[str, Source]:
        others = {}
        for name in self.splits:
            with contextlib.suppress(FastMaskError):  # validating that split says what is wrong with it
                others.update({} if name == split else {name: as_source(self.load(name))})
        return others

    def _classes_from_tables(self, wanted: str) -> tuple[str, ...]:
        """The classes that the category tables of all splits agree on."""
        found: dict[tuple[str, ...], SourceKeys] = {}
        for split, source, *_ in self._parts:
            # A split that is not on this machine, or is broken, must not hold up the others.
            with contextlib.suppress(*() if split == wanted else (FastMaskError,)):
                found.setdefault(formats.default_classes(source, formats.categories(source)), source)
        found.pop((), None)
        if len(found) > 1:
            tables = [f"{source.names or source.annotations} has {first_few(names)}" for names, source in found.items()]
            raise self._error(f"{tables[0]}, but {tables[1]}, so ids would differ. List `classes` at the top.")
        return next(iter(found), ())

    def _error(self, message: str) -> ConfigError:
        return ConfigError(f"{self.path}: {message}")

    def _read(self) -> dict[str, Json]:
        try:
            keys = text.parse_yaml(text.read_text(self.path), self.path)
        except DataError as error:
            finding = error.findings[0]
            if finding.code == "wrong-encoding":
                finding = finding._replace(fix="Save it as UTF-8; `encoding` applies only to the data's files.")
            raise ConfigError(str(finding)) from None
        if not isinstance(keys, dict):
            raise self._error("A config is a mapping of keys such as `format: label_image`, one a line.")
        return keys

    def _check_keys(self, keys: Mapping[str, object], extra: tuple[str, ...] = ()) -> None:
        parse_keys(dict.fromkeys(keys), {**PARSERS, **dict.fromkeys(extra, str)}, self.path)

    def _parsers(self) -> dict[str, Parser]:
        def thresholds(value: object) -> Thresholds:
            if not isinstance(value, dict):
                raise ValueError("a mapping, such as {min_area: 4}")
            return Thresholds(**parse_keys(value, dict.fromkeys(Thresholds._fields, as_number), self.path))

        def folder(value: object) -> str:
            return os.path.join(os.path.dirname(self.path), os.path.expanduser(as_path(value)))

        def splits(value: object) -> object:
            if not (isinstance(value, dict) and value and all(isinstance(name, str) for name in value)):
                raise ValueError("a mapping, such as {train: {fraction: 0.9}, val: {fraction: 0.1}}")
            return value

        def undecided(value: object) -> object:
            if not (isinstance(value, list) and all(isinstance(key, str) and key in PARSERS for key in value)):
                raise ValueError("a list of a source's keys, such as [split_parts]")
            return value

        return {
            "splits": splits,
            "validate": thresholds,
            "trainer": lambda block: trainer_block.from_block(block, self.path),
            "cache_dir": folder,
            "undecided": undecided,
            "tiles": lambda block: blocks.tiling(block, self.path),
            "group": blocks.group,
            "augment": lambda block: blocks.augment(block, self.path),
        }

    def _parts_of(self, defaults: Mapping[str, object], splits: Mapping[str, Json]) -> Iterator[Part]:
        unused = set(defaults)
        for split, entries in splits.items():
            for entry in entries if isinstance(entries, list) and entries else [entries or {}]:
                if not isinstance(entry, dict):
                    example = f"{{list: {split}.txt}}"
                    raise self._error(f"The split {split!r} must hold keys, such as {example}, or a list of such.")
                self._check_keys(entry)
                allowed = formats.keys_of(entry.get("format", defaults.get("format")), self.path)
                unused -= allowed
                keys = {**{key: value for key, value in defaults.items() if key in allowed}, **entry}
                self._given.update(key for key, value in keys.items() if not is_unset(value))
                number = {"fraction": keys.pop("fraction")} if isinstance(keys.get("fraction"), str) else {}
                share = parse_keys(number, {"fraction": as_number}, self.path).get("fraction")
                source = formats.describe(keys, self.path, os.path.dirname(self.path))
                yield Part(split, dataclasses.replace(source, group=self._group), share)
        if unused:
            raise self._error(f"`{min(unused)}` means nothing to the formats in use. Remove it.")
