"""Joining the guesses that work into splits, choosing the best, and writing its config."""

from __future__ import annotations

import collections
import os
import textwrap
from typing import Any, Dict, Iterator, Sequence

import yaml

from ... import formats
from ...core import bad_data, plural
from ..via import CLASS_WORDS
from . import guesses
from .classes import classes_of
from .tree import Tree
from .trial import Trial, attempt

Layout = Dict[str, Trial]  # by split

# Named label images come first: whoever has exported them is training on them. Outlines come before boxes.
_PREFERRED = ("named", "labelme", "coco", "via", "voc", "mask_files", "yolo", "label_image", "voc_xml", "csv")
_LAYOUT_KEYS = ("format", "class_attribute", "images", "annotations", "list")


def config_for(folder: str, output: str | None, only: str | None, encoding: str | None) -> tuple[str, bool]:
    """A commented config, and whether all that was tried of it works. `root` is relative to `output`, if any."""
    if only is not None:
        formats.keys_of(only, "--format")
    formats.describe({"format": "coco", "encoding": encoding}, "--encoding")
    tree = Tree(folder, encoding)
    problems: list[str] = []
    guessed = (keys for keys in guesses.guess(tree, problems) if only in (None, keys["format"]))
    trials = [attempt(tree, keys) for keys in _with_lists(tree, guessed)]
    layouts = sorted(_layouts(trial for trial in trials if trial.failure_rate < 1), key=_rank)
    if not layouts:
        problems += [f"As {trial.keys['format']}: {trial.problems[0]}" for trial in trials if trial.problems]
        cause = "\n  ".join([f"No layout was recognised among {tree.summary()}.", *problems[:6]])
        fix = f"\nChoose one of {', '.join(formats.NAMES)}, and write a config. For a code page: --encoding."
        raise bad_data("no-layout", tree.root, cause, fix)
    root = tree.root if output is None else os.path.relpath(tree.root, os.path.dirname(os.path.abspath(output)))
    return "\n".join(_lines(tree, root, layouts)) + "\n", not any(trial.problems for trial in layouts[0].values())


def _split_of(trial: Trial) -> str:
    words = guesses.SPLIT.findall(" ".join(trial.keys.get(key, "") for key in ("images", "annotations", "list")))
    return str(words[-1]).lower() if words else "train"


def _layouts(trials: Iterator[Trial]) -> list[Layout]:
    """Guesses that differ only in a word such as train or val are the splits of one layout."""
    layouts: dict[str, list[Layout]] = collections.defaultdict(list)
    for trial in trials:
        same = layouts[guesses.SPLIT.sub("", repr([trial.keys.get(key) for key in _LAYOUT_KEYS]))]
        layout = next((layout for layout in same if _split_of(trial) not in layout), None)
        if layout is None:
            same.append({_split_of(trial): trial})
        else:
            layout[_split_of(trial)] = trial
    return [layout for same in layouts.values() for layout in same]


def _rank(layout: Layout) -> tuple[float, ...]:
    trials = list(layout.values())
    keys, worst = trials[0].keys, max(trial.failure_rate for trial in trials)
    kind = "named" if keys["format"] == "label_image" and isinstance(keys.get("names"), str) else keys["format"]
    classes = _classes(trials)[0]
    is_doubtful = "class_attribute" in keys and keys["class_attribute"].lower() not in CLASS_WORDS
    return (
        worst > 0.1,
        "boxes_as_masks" in keys,
        _PREFERRED.index(kind),
        not ("list" in keys and len(layout) > 1),
        -sum(trial.images for trial in trials),
        is_doubtful,
        is_doubtful and all(map(str.isdigit, classes)),
        -len(classes),
        worst,
    )


def _classes(trials: Sequence[Trial]) -> tuple[list[str], list[str]]:
    table = list(dict.fromkeys(name for trial in trials for name in trial.table))
    if table:
        return table, []
    names, remarks = classes_of([labels for trial in trials for labels in trial.labels])
    return (
        (names, remarks) if names else (["object"], ["CHECK `classes`: nothing names the objects. Rename the class."])
    )


def _entry(key: str, value: object, indent: int = 0) -> str:
    """One key, with a list or a mapping on as few lines as its items allow."""
    options: dict[str, Any] = {"allow_unicode": True, "width": 1 << 30}
    if not isinstance(value, (list, dict)):
        return " " * indent + str(yaml.safe_dump({key: value}, default_flow_style=False, **options)).rstrip()
    items = [[item] for item in value] if isinstance(value, list) else [dict([pair]) for pair in value.items()]
    dumped: list[str] = [yaml.safe_dump(item, default_flow_style=True, **options).strip() for item in items]
    lines = [f"{' ' * indent}{key}: {dumped[0][:-1]}"]
    for item in dumped[1:]:
        lines[-1] += ","
        if len(lines[-1]) + len(item) > 116:
            lines.append(" " * (indent + 1))
        lines[-1] += f" {item[1:-1]}"
    return "\n".join(lines) + dumped[0][-1]


def _comment(remark: str) -> str:
    return "\n".join(
        f"# {line}"
        for line in textwrap.wrap(
            ascii(remark)[1:-1] if not remark.isprintable() else remark, 116, break_long_words=False
        )
    )


def _lines(tree: Tree, root: str, layouts: Sequence[Layout]) -> Iterator[str]:
    best = layouts[0]
    trials = list(best.values())
    counts = ", ".join(
        f"{trial.images:,} in {split}" if len(best) > 1 else f"{trial.images:,}" for split, trial in best.items()
    )
    yield _comment(f"Written by `fastmask init`. Images: {counts}. Check them all with `fastmask validate`.")
    classes, remarks = _classes(trials)
    problems = [f"PROBLEM: {problem}" for trial in trials for problem in trial.problems[:3]]
    used = tuple((trial.keys.get("images") or trial.keys["annotations"]).partition("*")[0] for trial in trials)
    for other in (trial.keys for layout in layouts[1:] for trial in layout.values()):
        folder = other.get("images") or other["annotations"]
        if other["format"] == trials[0].keys["format"] and not folder.startswith(used):
            remarks.append(f"CHECK: other images, such as {folder}, are left out. A split may list several sources.")
            break
    yield from map(_comment, dict.fromkeys([*problems, *remarks, *(r for trial in trials for r in trial.remarks)]))
    shared = {key: value for key, value in trials[0].keys.items() if all(t.keys.get(key) == value for t in trials)}
    yield _entry("format", shared.pop("format"))
    yield _entry("classes", classes)
    yield _entry("root", root.replace(os.sep, "/"))
    yield from (_entry(key, value) for key, value in shared.items())
    if len(best) > 1:
        yield "splits:"
        by_split = {split: trial.keys for split, trial in best.items()}
        for split in sorted(by_split, key=("train", "val", "test").index):
            yield f"  {split}:"
            yield from (
                _entry(key, value, 4) for key, value in by_split[split].items() if key not in ("format", *shared)
            )
    else:
        yield "# All images are in `train`. To hold some out:\n# splits: {train: {fraction: 0.9}, val: {fraction: 0.1}}"
    if len(layouts) > 1:
        yield "\n# Also found. To use one, put its keys above and check `classes`, or run init with --format."
    others = {next(iter(layout.values())).keys["annotations"]: layout for layout in layouts[:0:-1]}
    for layout in sorted(others.values(), key=layouts.index)[:5]:
        trial = next(iter(layout.values()))
        keys = ", ".join(f"{key}: {value}" for key, value in trial.keys.items())
        yield _comment(f"- {keys} ({plural(sum(trial.images for trial in layout.values()), 'image')})")


def _with_lists(tree: Tree, all_keys: Iterator[guesses.Keys]) -> Iterator[guesses.Keys]:
    """Each guess, and each again with a file such as ImageSets/Segmentation/train.txt as its list."""
    lists = [path for path in tree.with_extension(".txt") if guesses.SPLIT.fullmatch(os.path.basename(path)[:-4])]
    for keys in all_keys:
        yield keys
        if not guesses.SPLIT.search(f"{keys['annotations']} {keys.get('images')}"):
            yield from ({**keys, "list": path} for path in lists[:12])
