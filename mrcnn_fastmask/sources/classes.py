"""From the labels of a rendering to a dataset's class ids."""

from __future__ import annotations

import contextvars
import copy
from typing import Callable, NamedTuple, Sequence

from ..core import ConfigError, DataError, bad_data, did_you_mean, first_few, user_errors
from ..core.labels import IGNORE_LABEL, LabelRule, ids_by_name
from ..formats.keys import PARSERS, SourceKeys, parse_keys
from ..formats.record import Record
from ..runtime import locks
from .base import DatasetWithHooks, name_of

# A user's class_of(label) may call the default one, which must then apply the aliases of the image's source.
_rule_in_force: contextvars.ContextVar[LabelRule | None] = contextvars.ContextVar("rule", default=None)


class _Table(NamedTuple):
    rule: LabelRule
    ids: dict[str, int]
    names: list[str]


class Classifier:
    """The label rules of one dataset: one for each source, kept up with its classes and aliases."""

    def __init__(self, dataset: DatasetWithHooks) -> None:
        self._dataset = dataset
        self._made_from: object = None
        self._tables: dict[tuple[str | None, SourceKeys | None], _Table] = {}

    def default_class_of(self, label: str) -> str | None:
        """The class of a label, for the image being loaded, or else under the dataset's first source."""
        records = (info.get("annotation") for info in self._dataset.image_info[:1])
        record = next((record for record in records if isinstance(record, Record)), None)
        return (_rule_in_force.get() or self.table(None, record).rule).class_of(label)

    def table(self, source_name: str | None, record: Record | None) -> _Table:
        """The rule for an image of this source, and the ids of the classes that it may have."""
        dataset = self._dataset
        made_from = (dataset.class_info, dataset.aliases, dataset.ignore, dataset._borrowed_classes)
        if made_from != self._made_from:
            self._tables, self._made_from = {}, copy.deepcopy(made_from)
        key = (source_name, record.source if record else None)
        table = self._tables.get(key)
        if table is None:
            table = self._tables[key] = self._make_table(source_name, record)
        return table

    def _make_table(self, source_name: str | None, record: Record | None) -> _Table:
        dataset = self._dataset
        own = [index for index in dataset._classes_of(source_name).values() if index]
        indices = sorted(own) or range(1, len(dataset.class_info))
        by_id = {index: str(dataset.class_info[index]["name"]) for index in indices}
        names, ids = list(dict.fromkeys(by_id.values())), ids_by_name(by_id)
        origin = type(dataset).__name__
        keys = parse_keys({"aliases": dataset.aliases, "ignore": dataset.ignore}, PARSERS, origin)
        # The dataset's aliases may be meant for another of its sources.
        others = {str(info["name"]) for info in dataset.class_info} - set(ids)
        aliases = {label: name for label, name in keys.get("aliases", {}).items() if name not in others}
        source = record.source if record else SourceKeys(origin)
        try:
            rule = LabelRule(
                list(ids),
                {**aliases, **source.aliases},
                (*keys.get("ignore", ()), *source.ignore),
                record is None or record.NUMBERED_LABELS,
            )
        except ConfigError as error:
            raise ConfigError(f"{source.origin if source.aliases else origin}: {error}") from None
        return _Table(rule, ids, names)

    def described(self, image_id: int, record: Record) -> bytes | None:
        """All that decides the ids of an image's labels. None if a user's `class_of` has a say."""
        dataset, source = self._dataset, record.source
        ids = self.table(dataset.image_info[image_id]["source"], record).ids
        rules = (
            ids,
            dict(dataset.aliases),
            list(dataset.ignore),
            source.aliases,
            source.ignore,
            record.NUMBERED_LABELS,
        )
        return None if dataset._overrides("class_of") else ascii(rules).encode()

    def class_ids(self, image_id: int, record: Record, labels: Sequence[str], zero_label: str) -> list[int]:
        """The id of each label, or 0 to leave it out."""
        has_hook = self._dataset._overrides("class_of")
        table = self.table(self._dataset.image_info[image_id]["source"], record)

        def id_of(label: str) -> int:
            if not label:
                return _only_class(table, record.image)
            name = self._ask_hook(image_id, table, label) if has_hook else table.rule.class_of(label)
            return 0 if name is None else table.ids[name]

        if zero_label:
            _check_zero_label(zero_label, id_of, record)
        ids, errors = {}, []
        for label in dict.fromkeys(labels):
            try:
                ids[label] = id_of(label)
            except DataError as error:
                errors += [finding._replace(path=finding.path or record.labels_path) for finding in error.findings]
        if errors:
            raise DataError(*errors)
        return [ids[label] for label in labels]

    def _ask_hook(self, image_id: int, table: _Table, label: str) -> str | None:
        if label == IGNORE_LABEL:
            return None
        token = _rule_in_force.set(table.rule)
        try:
            with locks.of(self._dataset), user_errors(name_of(self._dataset, image_id), f"class_of({label!r})"):
                name = self._dataset.class_of(label)
        finally:
            _rule_in_force.reset(token)
        if name is not None and not (isinstance(name, str) and name in table.ids):
            cause = f"class_of({label!r}) returned {name!r}, which is no class.{did_you_mean(str(name), table.names)}"
            raise bad_data("unknown-label", "", cause, f"Return one of {first_few(table.names)}, or None to drop it.")
        return name


def _only_class(table: _Table, image: str) -> int:
    if len(table.names) != 1:
        raise bad_data(
            "no-labels",
            "",
            f"An instance in {image} has no label, and there are {len(table.names)} classes.",
            "Label it. For a label image, say which value is which with `names` (yaml_path in add_image).",
        )
    return table.ids[table.names[0]]


def _check_zero_label(label: str, id_of: Callable[[str], int], record: Record) -> None:
    try:
        is_class = id_of(label) != 0
    except DataError:  # such as "background" in another language
        is_class = False
    if is_class:
        raise bad_data(
            "no-background-name",
            record.labels_path,
            f"The first name, that of the background's value, is the class {label!r}. Either that object was "
            "drawn as background, as some versions of labelme 2 did, or every name is one off.",
            "Export the label image again with a later labelme, or add `_background_` as the first line.",
        )
