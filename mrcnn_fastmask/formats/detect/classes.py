"""From the labels in a data set to a list of classes."""

from __future__ import annotations

import collections
import difflib
import re
from typing import Iterable, Sequence

from ...core import first_few
from ...core.labels import IGNORE_LABEL, fold, is_background, without_number

PASCAL_VOC = (
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person pottedplant "
    "sheep sofa train tvmonitor"
).split()


def classes_of(labels_by_image: Sequence[Sequence[str]]) -> tuple[list[str], list[str]]:
    """The classes, sorted, and remarks on how labels were folded into them."""
    counts = collections.Counter(
        label for labels in labels_by_image for label in labels if label and label != IGNORE_LABEL
    )
    bare = {label: without_number(label.strip()) or label.strip() for label in counts}
    # Numbers count instances if one image has two of a word, or if the word also stands alone. Else they are sizes.
    numbered = any(bare[label] != label and bare[label] in counts for label in counts) or any(
        len({bare[label] for label in labels if label in bare}) < len(bare.keys() & set(labels))
        for labels in labels_by_image
    )
    members: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for label, count in counts.items():
        name = bare[label] if numbered else label.strip()
        members[fold(name)][name] += count
    sizes = {names.most_common(1)[0][0]: sum(names.values()) for names in members.values()}
    classes = sorted(name for name in sizes if not (is_background(name) and name.startswith("_")))
    remarks = []
    folded = sorted(label for label in counts if label not in sizes)
    if folded:
        remarks.append(f"Labels such as {first_few(folded, 4)} count as these classes. If they differ, list them.")
    for name in classes:
        for other in difflib.get_close_matches(name, [c for c in classes if sizes[c] > sizes[name]], 1, 0.85):
            remarks.append(f"CHECK: is {name!r} a slip for {other!r}? Then move it to `aliases: {{{name}: {other}}}`.")
    return classes, remarks


def words_in(names: Iterable[str]) -> list[str]:
    """What the names of mask files have besides numbers, hashes and words that say nothing."""
    found = set()
    for name in names:
        words = re.split(r"[\W_]+", name.lower())
        words = [without_number(word) for word in words if not re.fullmatch(r"[0-9a-f]{8,}", word)]
        found.add("_".join(word for word in words if word not in ("", "mask", "masks", "inst", "instance", "obj")))
    return [] if "" in found or len(found) > 200 else sorted(found)
