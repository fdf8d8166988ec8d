"""YAML configs: splits, each made of one or more sources, over one list of classes."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import os
from typing import Any, Mapping

from .. import formats
from ..cache.store import choose_folder
from ..core import ConfigError, DataError, FastMaskError, did_you_mean, first_few
from ..formats.keys import PARSERS, SourceKeys, as_number, as_path, parse_keys
from ..io import text
from ..sources.annotated import Origin
from ..validation.subject import Thresholds
from . import trainer_block as trainer
from .facade import FastMaskDataset

_FILE_KEYS = ("splits", "validate", "trainer", "cache_dir")


def load_dataset(
    config: str | os.PathLike[str], split: str = "train", cache_dir: str | os.PathLike[str] | None = None
) -> FastMaskDataset:
    """The prepared dataset for one split of a YAML config. It opens no pixels."""
    return DataConfig(config).load(split, cache_dir)


class DataConfig:
    """A config file, checked as far as that is possible without looking at the data."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))
        keys = self._read()
        self._check_keys(keys, _FILE_KEYS)
        own = parse_keys({key: keys.pop(key, None) for key in _FILE_KEYS}, self._parsers(), self.path)
        self._thresholds: Thresholds = own.get("validate", Thresholds())
        self.trainer: dict[str, Any] | None = own.get("trainer")
        self.cache_dir: str | None = own.get("cache_dir")
        self.splits = self._sources(keys, own.get("splits", {"train": {}}))
        declared = {source.classes for sources in self.splits.values() for source in sources} - {None}
        if len(declared) > 1:
            raise self._error("`classes` differs between sources, and so would their ids. Give it once, at the top.")
        self._classes = next(iter(declared), None)

    def load(self, split: str, cache_dir: str | os.PathLike[str] | None = None) -> FastMaskDataset:
        """Register one split."""
        if split not in self.splits:
            hint = did_you_mean(str(split), self.splits)
            raise self._error(
                f"There is no split {split!r}.{hint} Use {first_few(list(self.splits))}, or add it to `splits`."
            )
        dataset = FastMaskDataset(cache_dir=choose_folder(cache_dir, self.cache_dir))
        others = functools.partial(self._other_splits, split)
        dataset._provider.origin = Origin((), (), split, self._thresholds, self.trainer, others)
        classes = self._classes or self._classes_from_tables(split)
        for source in self.splits[split]:
            source = dataclasses.replace(source, dataset_classes=classes)
            dataset._add_listing(source, formats.register(source), classes)
        if not dataset.image_info:
            raise self._error(f"The split {split!r} has no images. Raise its `fraction`, or add to its `list`.")
        dataset.prepare()
        return dataset

    def _other_splits(self, split: str) -> dict[str, FastMaskDataset]:
        others = {}
        for name in self.splits:
            with contextlib.suppress(FastMaskError):  # validating that split says what is wrong with it
                others.update({} if name == split else {name: self.load(name)})
        return others

    def _classes_from_tables(self, wanted: str) -> tuple[str, ...]:
        """The classes that the category tables of all splits agree on."""
        found: dict[tuple[str, ...], SourceKeys] = {}
        for split, sources in self.splits.items():
            for source in sources:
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

    def _read(self) -> dict[Any, Any]:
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

    def _check_keys(self, keys: Mapping[Any, Any], extra: tuple[str, ...] = ()) -> None:
        parse_keys(dict.fromkeys(keys), {**PARSERS, **dict.fromkeys(extra, str)}, self.path)

    def _parsers(self) -> dict[str, Any]:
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

        return {
            "splits": splits,
            "validate": thresholds,
            "trainer": lambda block: trainer.from_block(block, self.path),
            "cache_dir": folder,
        }

    def _sources(self, defaults: Mapping[str, Any], splits: Mapping[str, Any]) -> dict[str, list[SourceKeys]]:
        sources: dict[str, list[SourceKeys]] = collections.defaultdict(list)
        shares: dict[object, float] = collections.defaultdict(float)
        unused = set(defaults)
        for split, entries in splits.items():
            for entry in entries if isinstance(entries, list) and entries else [entries or {}]:
                if not isinstance(entry, dict):
                    raise self._error(
                        f"The split {split!r} must hold keys, such as {{list: {split}.txt}}, or a list of such."
                    )
                self._check_keys(entry)
                allowed = formats.keys_of(entry.get("format", defaults.get("format")), self.path)
                unused -= allowed
                keys = {**{key: value for key, value in defaults.items() if key in allowed}, **entry}
                sources[split].append(self._source(keys, shares))
        if unused:
            raise self._error(f"`{min(unused)}` means nothing to the formats in use. Remove it.")
        return dict(sources)

    def _source(self, keys: dict[str, Any], shares: dict[object, float]) -> SourceKeys:
        """Splits that take a fraction of the same images get ranges that follow one another."""
        base = os.path.dirname(self.path)
        if isinstance(keys.get("fraction"), str):
            share = parse_keys({"fraction": keys.pop("fraction")}, {"fraction": as_number}, self.path).get("fraction")
            whole = formats.describe(keys, self.path, base)
            pool = (whole.locate(whole.images or whole.annotations or "."), whole.list)
            if share is not None:
                low = shares[pool]
                shares[pool] = round(low + share, 9)
                if shares[pool] > 1 or not share:
                    raise self._error(f"The fractions of {pool[0]} must each be above 0, and add up to at most 1.")
                keys["fraction"] = (low, shares[pool])
        return formats.describe(keys, self.path, base)
