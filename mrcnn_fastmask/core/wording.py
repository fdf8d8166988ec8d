"""Pieces of messages."""

from __future__ import annotations

import difflib
import re
from typing import Iterable, Sequence

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""With what a terminal would obey, and what reverses the direction of writing, spelt out as in `\x1b`."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest choice if there is a near one."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.5)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def first_few(items: Sequence[object], most: int = 8) -> str:
    """The first few items, for a message."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def plural(count: int, noun: str) -> str:
    """`count` and a noun that takes an s."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def instance_text(index: int, label: str, y: int, x: int) -> str:
    """Which instance of an image is meant, by the top left corner of its box."""
    return f"Instance {index} ({label!r} at x={x}, y={y})"


def size_text(shape_hw: Sequence[int]) -> str:
    """An array's size as people write an image's: width first."""
    return f"{shape_hw[1]}x{shape_hw[0]}"
