"""The page's findings: in groups by code, each as a card that knows its classes."""

from __future__ import annotations

import collections
import contextlib
import html
import itertools
import os
import re
from dataclasses import dataclass, field
from typing import Iterable, Iterator, Mapping, NamedTuple, Sequence, TypeVar

from ..core import SEVERITIES, Finding
from ..core.labels import fold, without_number
from ..pages.pictures import Picture
from ..pages.templates import short
from .summary import Summary

_Item = TypeVar("_Item")

_TEXT_BYTES, _MARKUP_BYTES = 2_300_000, 140  # of all cards; of each
_MOST_CLASSES = 2000  # in the filter
_NAMED_ABSENT = 12  # as many classes as absent-class names itself
_NO_CLASS = "none"
_QUOTED = re.compile(r"""(?<!\w)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


class Entry(NamedTuple):
    """A finding, its split, and the classes that it is about."""

    split: str
    finding: Finding
    classes: tuple[str, ...]


@dataclass
class Card:
    """`class_keys` are the values of the class filter that show it."""

    entry: Entry
    class_keys: str
    place: str
    text: str
    full_list: str
    picture: Picture | None = None


@dataclass
class Group:
    """The findings of one code. `unlisted` counts, by their `class_keys`, those that the page has no room for."""

    severity: str
    code: str
    fix: str
    total: int
    cards: list[Card] = field(default_factory=list)
    unlisted: collections.Counter[str] = field(default_factory=collections.Counter)


class Listing(NamedTuple):
    """`filters` has each menu's values and their words. `cards` are those of all groups, the most telling first."""

    groups: list[Group]
    filters: dict[str, dict[str, str]]
    cards: list[Card]


def listing(reports: Mapping[str, Summary]) -> Listing:
    """Codes take turns, and classes within a code, so that a thousand of one do not crowd out a lone other."""
    entries = [entry for split, report in reports.items() for entry in _entries(split, report)]
    by_code: dict[tuple[str, str], dict[tuple[str, ...], list[Entry]]] = {}
    for entry in sorted(entries, key=lambda entry: SEVERITIES.index(entry.finding.severity)):
        by_code.setdefault(entry.finding[:2], {}).setdefault(entry.classes, []).append(entry)
    ordered = {key: list(_in_turns(by_class.values())) for key, by_class in by_code.items()}
    # Paths are given from the data's own folder, since the page is for passing around.
    top = _top_folder({entry.finding.path for entry in entries})
    groups = {
        key: Group(*key, short(members[0].finding.fix.replace(top, "")), len(members))
        for key, members in ordered.items()
    }
    names = sorted(list(dict.fromkeys(name for entry in entries for name in entry.classes))[:_MOST_CLASSES], key=fold)
    keys = {name: str(number) for number, name in enumerate(names)}
    cards, room = [], _TEXT_BYTES
    for entry in _in_turns(ordered.values()):
        finding, group = entry.finding, groups[entry.finding[:2]]
        class_keys = " ".join(keys[name] for name in entry.classes if name in keys) or _NO_CLASS
        if room <= 0:
            group.unlisted[class_keys] += 1
            continue
        place = " \N{MIDDLE DOT} ".join(filter(None, [entry.split, finding.path.replace(top, "")]))
        text = finding.cause if finding.fix == ordered[finding[:2]][0].finding.fix else finding.message
        listed = entry.classes[:_MOST_CLASSES] if len(entry.classes) > _NAMED_ABSENT else ()
        texts = short(place), short(text.replace(top, "")), ", ".join(short(name, 40) for name in listed)
        room -= _MARKUP_BYTES + len(html.escape("".join([class_keys, *texts])).encode(errors="backslashreplace"))
        cards.append(Card(entry, class_keys, *texts))
        group.cards.append(cards[-1])
    classes = {key: name for name, key in keys.items()}
    filters = {
        "severity": {severity: severity for severity, _ in groups},
        "class": {**classes, **({} if all(entry.classes for entry in entries) else {_NO_CLASS: "(no class)"})},
        "code": {code: code for _, code in groups},
    }
    return Listing(list(groups.values()), filters, cards)


def _in_turns(lists: Iterable[Iterable[_Item]]) -> Iterator[_Item]:
    """The first of each, then the second of each, and so on."""
    numbered = (pair for items in lists for pair in enumerate(items))
    return (item for _, item in sorted(numbered, key=lambda pair: pair[0]))


def _entries(split: str, report: Summary) -> Iterator[Entry]:
    """A reader knows no classes, so its findings are tied to theirs by the labels that they quote."""
    absent = tuple(name for name, count in report.class_counts.items() if not count)
    meanings = itertools.chain(((name, name) for name in report.class_counts), report.label_counts)
    exact = {repr(label): name for label, name in meanings}
    folded = {fold(name): name for name in report.class_counts}

    def class_of(quoted: str) -> str | None:
        return exact[quoted] if quoted in exact else folded.get(without_number(fold(quoted[1:-1])))

    for finding in report.findings:
        classes: Sequence[str | None] = absent
        if finding.code == "unknown-label":  # it quotes the classes that the label is not
            classes = ()
        elif finding.code != "absent-class":
            classes = [finding.class_name, *map(class_of, _QUOTED.findall(finding.cause))]
        yield Entry(split, finding, tuple(dict.fromkeys(filter(None, classes))))


def _top_folder(paths: Iterable[str]) -> str:
    """The one that holds them all, with its separator. Empty if that is the root, or if they are on two drives."""
    with contextlib.suppress(ValueError):
        top = os.path.join(os.path.commonpath([os.path.dirname(path) for path in paths if os.path.isabs(path)]), "")
        return top if len(top) > 1 else ""
    return ""
