"""The rule by which a label that someone typed becomes a class."""

from __future__ import annotations

import collections
import re
import unicodedata
from typing import Iterable, Mapping, Sequence

from .errors import ConfigError, bad_data
from .wording import did_you_mean, first_few

IGNORE_LABEL = "__ignore__"  # labelme's
_BACKGROUND_LABELS = frozenset({"_background_", "__background__", "background", "bg"})
_MOST_HINTS = 20  # each compares a label with every class
_INSTANCE_NUMBER = re.compile(r"(?<![-_ #\d])[-_ #]*\d+$|(?<=\d)[-_ #]+\d+$")


def fold(label: str) -> str:
    """`label` without letter case, outer spaces, or the difference between ways to encode an accent."""
    return unicodedata.normalize("NFC", label).strip().casefold()


def without_number(label: str) -> str:
    """`label` without a trailing instance number.

    >>> [without_number(label) for label in ("cat2", "cat-0", "m8_11", "cat")]
    ['cat', 'cat', 'm8', 'cat']
    """
    return _INSTANCE_NUMBER.sub("", label)


def ids_by_name(names: Mapping[int, str]) -> dict[str, int]:
    """The first id of each name. The host shortens "crane, the bird" to "crane", so that stands for it too.

    >>> ids_by_name({1: "crane, the bird", 2: "bolt, M6", 3: "bolt, M8"})
    {'crane': 1, 'bolt, M8': 3, 'bolt, M6': 2, 'crane, the bird': 1}
    """
    ids = {names[key]: key for key in sorted(names, reverse=True)}
    uses = collections.Counter(name.partition(",")[0] for name in ids)
    return {
        **{name.partition(",")[0]: ids[name] for name in list(ids)[::-1] if uses[name.partition(",")[0]] == 1},
        **ids,
    }


def is_background(label: str) -> bool:
    """Whether `label` is one of the names that tools give to value 0."""
    return fold(label) in _BACKGROUND_LABELS


class LabelRule:
    """Maps labels to class names. With `numbered`, a label may end in an instance number."""

    def __init__(
        self, classes: Sequence[str], aliases: Mapping[str, str], ignore: Iterable[str], numbered: bool
    ) -> None:
        for alias, name in aliases.items():
            if name not in classes:
                raise ConfigError(
                    f"The alias {alias!r} points to {name!r}, which is no class.{did_you_mean(name, classes)} "
                    f"Correct `aliases`, or add it to the classes ({first_few(classes)})."
                )
        self._classes = classes
        self._numbered = numbered
        self._extended = {without_number(fold(name)) for name in classes if name[-1:].isdigit()}
        self._exact: dict[str, set[str | None]] = {}
        self._folded: dict[str, set[str | None]] = {}
        meanings: list[tuple[str, str | None]] = [(name, name) for name in classes]
        meanings += [*aliases.items(), *((label, None) for label in (*ignore, IGNORE_LABEL))]
        for label, meaning in meanings:
            self._exact.setdefault(label, set()).add(meaning)
            self._folded.setdefault(fold(label), set()).add(meaning)
        self._hints: dict[str, str] = {}
        self._answers: dict[str, str | None] = {}

    def class_of(self, label: str) -> str | None:
        """The class name, or None for a label to leave out. A `DataError` from here names no file yet."""
        if label not in self._answers:
            self._answers[label] = self._decide(label)
        return self._answers[label]

    def _decide(self, label: str) -> str | None:
        meanings = self._exact.get(label) or self._folded.get(fold(label))
        bare = without_number(fold(label))
        if not meanings and self._numbered and bare not in self._extended:
            meanings = self._folded.get(bare)
        if not meanings:
            if label not in self._hints and len(self._hints) < _MOST_HINTS:
                self._hints[label] = did_you_mean(label, self._classes) or did_you_mean(bare, self._classes)
            hint = self._hints.get(label, "")
            if self._numbered and bare in self._extended and bare in self._folded:
                hint = " Its number was not dropped, because some classes differ only by a number."
            raise bad_data(
                "unknown-label",
                "",
                f"The label {label!r} is none of the classes ({first_few(self._classes)}).{hint}",
                "Correct it, or add it to `classes`, `aliases` or `ignore`.",
            )
        if len(meanings) > 1:
            fits = sorted("`ignore`" if meaning is None else repr(meaning) for meaning in meanings)
            raise bad_data(
                "ambiguous-label",
                "",
                f"The label {label!r} fits {' and '.join(fits)}.",
                "Give it one meaning in `classes`, `aliases` and `ignore`.",
            )
        return next(iter(meanings))
