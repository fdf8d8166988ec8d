"""What the names of files and folders say about their content."""

from __future__ import annotations

import itertools
import re

_SPLITS = {
    "train": r"train(ing)?|tr$|训练",
    "val": r"val(id|idate|idation)?|eval(uation)?|dev|验证",
    "test": r"test(ing)?|hold ?out|t[es]$|测试",
}
_SPLIT = re.compile(
    rf"(?<![a-z])(?:{'|'.join(f'(?P<{name}>{word})' for name, word in _SPLITS.items())})"
    r"(?:(?:data)?(?:set)?|images?|imgs?|masks?|labels?|[ab])(?![a-z])"
)
_PHOTO = re.compile(r"image|img|pic|photo|rgb|jpeg|frame")
_MASK = re.compile(r"mask|label|anno|segment|instance|truth|manual|gtfine|semseg|(?<![a-z])(gt|seg|inst)(?![a-z])")
_DERIVED = re.compile(
    r"visual|overlay|result|output|predict|preview|thumb|depth|flows|outline|backup|metrics|man_track|cp_masks|boundaries"
    r"|(?<![a-z])(vis|viz|preds?|out|runs|flow|old|centers|centres)(?![a-z])"
    r"|(?:\d|test|train|val)_res(?=/)"  # the Cell Tracking Challenge's results
)
_INSTANCES = re.compile(r"instance|object|(?<![a-z])(inst|obj)(?![a-z])")
_CLASSES = re.compile(r"semantic|class|categor|labelids|(?<![a-z])sem(?![a-z])")


def split_of(path: str) -> str | None:
    """train, val or test, if the path has such a word; the last, if it has several."""
    parts = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path).lower().split("/")  # as in TrainImages, or nnU-Net's imagesTr
    found = [match.lastgroup for part in parts for match in _SPLIT.finditer(part)]
    return found[-1] if found else None


def hint(name: str) -> str:
    """ "mask", "photo" or nothing."""
    name = name.lower()
    return "mask" if _MASK.search(name) else "photo" if _PHOTO.search(name) else ""


def is_derived(path: str) -> bool:
    """Whether it is named as what programs make from a data set: previews, predictions and the like."""
    return _DERIVED.search(path.lower()) is not None


def originality(path: str) -> int:
    """Lower for each such word, since `output/photos` still comes before `output/overlays`."""
    return -len(_DERIVED.findall(path.lower()))


def without_derived(stem: str) -> str:
    """The longest part of a name that has no such word."""
    parts = re.sub(rf"[a-z]*?(?:{_DERIVED.pattern})[a-z]*", "/", stem.lower()).split("/")
    return max((part.strip("_-. ") for part in parts), key=len)


def instances_or_classes(path: str) -> int:
    """1 if it is named as instance ids are, -1 if as classes are, and else 0. Its last such word counts."""
    last = [max((match.end() for match in kind.finditer(path.lower())), default=0) for kind in (_INSTANCES, _CLASSES)]
    return (last[0] > last[1]) - (last[0] < last[1])


def nearness(first: str, second: str) -> tuple[int, int, int]:
    """How much two paths share: the name of a split, then leading folders, then other words."""
    splits = split_of(first), split_of(second)
    folders = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first.split("/")[:-1], second.split("/")[:-1]))
    ours, theirs = (set(re.findall(r"[a-z]+|[0-9]+", path.rpartition("/")[0].lower())) for path in (first, second))
    return 0 if None in splits else 1 if splits[0] == splits[1] else -1, len(list(folders)), len(ours & theirs)
