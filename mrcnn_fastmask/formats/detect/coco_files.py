"""Guesses from COCO's JSON files, of instances or panoptic, which may be too large to parse whole."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Sequence

from ...core import Json
from .. import coco, panoptic
from . import words
from .guess import Guess
from .named_photos import guess_for, use_excerpt
from .tree import Tree, folder_of, name_of, stem_of

_MANY = 20  # annotations, of which not all are really crowds
LARGE = 4_000_000  # characters, above which only an excerpt is tried


def guess(tree: Tree, kind: str, path: str, document: Json, content: str, scratch: str | None) -> Guess:
    """With a `scratch` folder, the document is an excerpt of the content, and is written there to be tried."""
    found = guess_for(tree, kind, path, map(panoptic.name_of, document["images"]))
    categories = document.get("categories", ())
    stuff = [str(entry["name"]) for entry in categories if entry.get("isthing") == 0]
    found.stuff = stuff if len(stuff) < len(categories) else ()  # datumaro calls every category stuff
    if kind == "coco":
        _look_at_coco(found, categories, content)
    else:
        _find_segments(tree, found, name_of(document["annotations"][0]["file_name"]))
    if scratch is not None:
        wanted = {coco.id_text(entry["image_id"]) for entry in document["annotations"]}
        images = [image for image in document["images"] if coco.id_text(image["id"]) in wanted]
        found.stand_ins = (
            {"crowds": "ignore"} if kind == "coco" else {"segments": found.keys.get("segments", path[:-5])}
        )
        some = json.dumps({**document, "images": images})
        use_excerpt(
            tree, found, scratch, some, map(panoptic.name_of, images), len(set(map(coco.name_of, document["images"])))
        )
    return found


def leave_out_stuff(chosen: Sequence[Guess], every: Sequence[Guess]) -> None:
    """A panoptic set that was converted to instances keeps its sky and grass. Either file may tell which they are."""
    for one in (one for one in chosen if one.format == "coco"):
        twins = (other for other in every if other.stuff and not set(other.photos).isdisjoint(one.photos))
        stuff = {name for other in twins for name in other.stuff}
        if stuff.intersection(one.table):
            one.settle("ignore", [name for name in one.table if name in stuff], "these are stuff, and not objects.")
            one.table = [name for name in one.table if name not in stuff]


def excerpt(content: str) -> dict[str, Json] | None:
    """A COCO document with only its first annotations, which are most of the time that parsing takes."""
    lists = {key: coco.list_under(key, content) for key in ("images", "categories")}
    start = re.search(r'"annotations"\s*:\s*(?=\[)', content)
    annotations: list[Json] = []
    at, gap = start.end() if start else 0, re.compile(r"\s*[\[,]\s*(?={)")
    with contextlib.suppress(ValueError):
        while start and len(annotations) < 100:
            match = gap.match(content, at)
            if match is None:
                break
            entry, at = json.JSONDecoder().raw_decode(content, match.end())
            annotations.append(entry)
    return {**lists, "annotations": annotations} if annotations and all(lists.values()) else None


def _look_at_coco(guess: Guess, categories: Sequence[Json], content: str) -> None:
    crowds = len(re.findall(r'"iscrowd"\s*:\s*"?(?:1|true)', content))
    if _MANY <= crowds == content.count('"category_id"'):
        guess.settle("crowds", "objects", "every annotation is a crowd, as CVAT and supervision make brushed masks.")
    elif coco.are_many_crowds(crowds, content.count('"category_id"')):
        question = f"{crowds:,} annotations are crowds, as CVAT and supervision make every brushed mask."
        guess.ask("crowds", f"{question} `objects` trains on them; `ignore` does not.", ["objects", "ignore"])
    parents = {entry.get("supercategory") for entry in categories if coco.id_text(entry["id"]) != "0"}
    dummies = [entry for entry in categories if coco.id_text(entry["id"]) == "0" and entry["name"] in parents]
    if dummies and not re.search(r'"category_id"\s*:\s*"?0(\.0)?[^.0-9]', content):  # Roboflow's
        table = coco.category_table(entry for entry in categories if entry not in dummies)
        guess.table = list(dict.fromkeys(table.values()))
        if dummies[0]["name"] not in guess.table:
            guess.remarks.append(f"The category {dummies[0]['name']!r} is left out: it only groups the others.")


def _find_segments(tree: Tree, guess: Guess, png: str) -> None:
    path = guess.annotations[0]
    folders = [
        folder_of(found) for found in tree.with_extension(".png") if name_of(found) == png and found not in guess.photos
    ]
    if folders and path[: -len(".json")] not in folders:
        folders.sort(key=lambda at: (name_of(at) == stem_of(path), "panoptic" in at, words.nearness(path, f"{at}/")))
        guess.keys["segments"] = folders[-1]
