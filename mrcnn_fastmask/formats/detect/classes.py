"""From the labels in a data set to a list of classes."""

from __future__ import annotations

import collections
import difflib
import re
from typing import Mapping, Sequence

from ...core import Json, first_few
from ...core.labels import IGNORE_LABEL, fold, is_background, without_number
from .. import attributes
from .guess import Guess

_SERIAL = re.compile(r"(?i)^(f|g|uu|object|osm)?_?id$|image|tile|file|occlu|trunc|diffic|level|height|area")
_NAME = re.compile(r'[^=:{}\[\]"/\\]{1,60}')  # not a path, an address, or a record in text
UNNAMED = "`classes`: nothing names the objects, so they are one class. Rename it."
PASCAL_VOC = (
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person pottedplant "
    "sheep sofa train tvmonitor"
).split()


def are_numbered(labels_by_image: Sequence[Sequence[str]]) -> bool:
    """Whether the numbers that end labels count objects, as in cat1 and cat2. Else they are sizes, as in m8 and m10."""
    bare = {label: _bare(label) for labels in labels_by_image for label in labels if label and label != IGNORE_LABEL}
    # They do if one image has two of a word, or if the word also stands alone.
    numbered = any(word != label and word in bare for label, word in bare.items()) or any(
        len({bare[label] for label in labels if label in bare}) < len(bare.keys() & set(labels))
        for labels in labels_by_image
    )
    # Instances are numbered to tell them apart, so a label that an image often has twice is a class.
    with_numbers = [[label for label in labels if bare.get(label, label) != label] for labels in labels_by_image]
    repeats = sum(len(labels) - len(set(labels)) for labels in with_numbers)
    return numbered and 5 * repeats <= sum(map(len, with_numbers))


def spelling(label: str) -> str:
    """What `Bike cylinder` and `bike_cylinder` have in common."""
    return re.sub(r"(?<=[^\W\d_])[ _-]+(?=[^\W\d_])", " ", fold(label))


def _bare(label: str) -> str:
    return without_number(label.strip()) or label.strip()


def classes_of(labels_by_image: Sequence[Sequence[str]]) -> tuple[list[str], list[str]]:
    """The classes, sorted, and remarks on how labels were folded into them."""
    counts = collections.Counter(
        label for labels in labels_by_image for label in labels if label and label != IGNORE_LABEL
    )
    numbered = are_numbered(labels_by_image)
    members: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for label, count in counts.items():
        name = _bare(label) if numbered else label.strip()
        members[spelling(name)][name] += count
    sizes = {names.most_common(1)[0][0]: sum(names.values()) for names in members.values()}
    classes = sorted(name for name in sizes if not (is_background(name) and name.startswith("_")))
    remarks = []
    folded = sorted(label for label in counts if label not in sizes)
    if folded:
        remarks.append(f"Labels such as {first_few(folded, 4)} count as these classes. If they differ, list them.")
    for name in classes[:200]:
        commoner = (other for other in classes if sizes[other] > sizes[name])
        alike = [other for other in commoner if abs(len(other) - len(name)) < 2 and _bare(other) != _bare(name)]
        for other in difflib.get_close_matches(name, alike, 1, 0.85):
            remarks.append(f"CHECK: is {name!r} a slip for {other!r}? Then move it to `aliases: {{{name}: {other}}}`.")
    return classes, remarks


def choose_attribute(guess: Guess, values: attributes.Values, of_shapes: Sequence[Mapping[str, Json]]) -> None:
    """Set `class_attribute` to one of those in `values`, if there are any, or ask for it."""
    shapes = len(of_shapes)
    # What differs for nearly every shape is its own name, unless a number follows a word. What some lack is a remark.
    distinct = {key: {re.sub(r"(?<=\D)\d+$", "", value) for value in seen} for key, seen in values.items()}
    usual = {key: seen for key, seen in values.items() if sum(seen.values()) >= 0.9 * shapes or key == "classification"}
    likely = [key for key in attributes.candidates(usual) if len(distinct[key]) <= max(12, shapes // 2)]
    likely = [key for key in likely if not set(map(fold, values[key])) <= {"none", "null", "nan"}]
    choices = list(filter(attributes.is_class_word, likely))
    choices = choices or [key for key in likely if all(map(_NAME.fullmatch, values[key]))]
    choices = [key for key in choices if len(values[key]) > 1] or choices[:1]
    columns = {key: [attributes.label_of(shape.get(key)) for shape in of_shapes] for key in choices}
    for key in sorted(choices, key=lambda key: (not all(map(str.isdecimal, values[key])), -choices.index(key))):
        if any(_says_the_same(columns[key], columns[other]) for other in choices if other != key):
            choices.remove(key)
    is_left_over = len(values) > 3 and len(choices) == 1 and not attributes.is_class_word(choices[0])
    if is_left_over and len(values[choices[0]]) > 1:
        choices.append(attributes.NONE)  # one of a table's many columns is no class only because the others are not
    if not choices:  # numbers that recur may be classes too, and so may words that only some shapes have
        numbers = [key for key, seen in usual.items() if all(map(str.isdecimal, seen)) and not _SERIAL.search(key)]
        choices = [
            key for key in (*numbers, *attributes.candidates(values)) if 1 < len(distinct[key]) <= min(12, shapes // 2)
        ]
        choices += [attributes.NONE] * bool(choices)
    if len(choices) > 1:
        seen = "; ".join(f"{key} has {first_few(sorted(values[key]), 4)}" for key in choices if key in values)
        guess.ask(
            "class_attribute", f"Which attribute is the class? {seen}. Then list its values in `classes`.", choices
        )
    elif values:
        guess.keys["class_attribute"] = choices[0] if choices else attributes.NONE


def _says_the_same(labels: Sequence[str], others: Sequence[str]) -> bool:
    """Whether they always agree, or only number the others."""
    is_one_to_one = len(set(zip(labels, others))) == len(set(labels)) == len(set(others))
    return labels == others or (is_one_to_one and all(map(str.isdecimal, labels)))


def number_classes(guess: Guess, numbers: Sequence[int], what: str) -> None:
    """For a source whose files have only numbers for them."""
    guess.table = [f"class_{number}" for number in numbers]
    guess.remarks.append(
        f"`classes`: no list of names was found, so they stand for the {what}. Rename them, in this order."
    )
