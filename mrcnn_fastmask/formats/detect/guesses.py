"""Layouts that a folder's files suggest, each as the keys of one source. Many will be wrong."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import re
from typing import Any, Dict, Iterable, Iterator, Sequence

from ...core import DataError, limits
from ...core.labels import fold
from ...io import files, text
from .. import csv as csv_format
from .. import tables, via
from ..discovery import STEM, extension_of
from .tree import Photos, Tree, folder_of, spread

Keys = Dict[str, Any]

SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|idation|id)?(?![a-z])", re.IGNORECASE)
_HEADERS = {
    "image": "filename file_name file imageid image_id image_name image_path image img img_name id path",
    "class": "class class_name classname label label_name cell_type category classid class_id name type",
    "rle": "encodedpixels encoded_pixels rle rle_mask annotation segmentation encoding",
    "xmin": "xmin x_min x1 left",
    "ymin": "ymin y_min y1 top",
    "xmax": "xmax x_max x2 right",
    "ymax": "ymax y_max y2 bottom",
}


def guess(tree: Tree, problems: list[str]) -> Iterator[Keys]:
    """Every guess. Files that cannot be read are added to `problems`."""
    yield from _from_json(tree, problems)
    yield from _from_csv(tree, problems)
    label_files, texts = tree.label_files(), tree.with_extension(".txt", ".xml", ".yaml", ".yml")
    for photos, pictures, documents in zip(tree.photos, _by_photos(tree, label_files), _by_photos(tree, texts)):
        yield from _from_templates(tree, photos, pictures, documents)
        yield from _from_twins(photos, label_files)


def _by_photos(tree: Tree, paths: Sequence[str]) -> list[dict[str, list[str]]]:
    """The templates of each group of photos. Where stems repeat, as in train and val, the nearest group has it."""
    found = [_templates(paths, set(map(files.stem_of, photos.paths))) for photos in tree.photos]

    def owner(template: str) -> int:
        rivals = (index for index, templates in enumerate(found) if template in templates)
        return max(rivals, key=lambda i: (_nearness(template, tree.photos[i].pattern + "/"), len(found[i][template])))

    return [{key: value for key, value in own.items() if owner(key) == index} for index, own in enumerate(found)]


def _nearness(first: str, second: str) -> int:
    """How much two paths share: the name of a split, then leading folders, then other words."""
    splits = [set(SPLIT.findall(path.lower())) for path in (first, second)]
    words = [set(re.findall(r"[a-z]+", path.lower())) for path in (first, second)]
    folders = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first.split("/"), second.split("/")))
    return 10_000 * len(splits[0] & splits[1]) + 100 * len(list(folders)) + len(words[0] & words[1])


def _photos_for(tree: Tree, path: str, names: Iterable[str]) -> str | None:
    """The photos that have most of these names, and of those the nearest to `path`."""
    spelled = [name.replace("\\", "/") for name in names]
    wanted = {name.rpartition("/")[2] for name in spelled}
    for name in [name for name in spelled if "/" in name][:1]:  # the names may be paths from some folder
        bases = [found[: -len(name)] for found in tree.paths if f"/{found}".endswith(f"/{name}")]
        if bases:
            return max(bases, key=lambda base: _nearness(path, base)).rstrip("/") or "."

    def score(photos: Photos) -> tuple[int, int]:
        hits = sum(os.path.basename(p) in wanted or files.stem_of(p) in wanted for p in photos.paths)
        return hits, _nearness(path, photos.pattern + "/")

    best = max(tree.photos, key=score, default=None)
    if best is None or not score(best)[0]:
        return None
    below = [photos for photos in tree.photos if photos.pattern.startswith(f"{best.pattern}/") and score(photos)[0]]
    return f"{best.pattern}/**/*" if below else best.pattern


def _from_json(tree: Tree, problems: list[str]) -> Iterator[Keys]:
    labelme_folders = set()
    for path in tree.with_extension(".json"):
        if folder_of(path) in labelme_folders:
            continue
        try:  # annotations are dropped as they are parsed: they are most of a COCO file
            document = text.read_json(tree.full(path), tree.encoding, lambda d: None if "category_id" in d else d)
        except DataError as error:
            problems.append(str(error))
            continue
        kind = tables.kind_of(document)
        with contextlib.suppress(LookupError, TypeError, AttributeError):
            if kind == "labelme":
                labelme_folders.add(folder_of(path))
                name = str(document.get("imagePath")).replace("\\", "/")
                is_found = document.get("imageData") or os.path.isfile(tree.full(f"{folder_of(path)}/{name}"))
                photos = None if is_found else _photos_for(tree, path, [name, files.stem_of(path)])
                yield {"format": kind, "images": photos, "annotations": folder_of(path)}
            elif kind == "coco" and document["annotations"]:
                names = [image.get("file_name") or image["coco_url"] for image in document["images"]]
                yield {"format": kind, "images": _photos_for(tree, path, names) or folder_of(path), "annotations": path}
            elif kind == "via":
                entries = via.regions_by_image(document)
                photos = _photos_for(tree, path, [name for name, _ in entries]) or folder_of(path)
                attributes = list(via.attributes(entries))
                for key in attributes if len(attributes) > 1 else [None]:
                    yield {"format": kind, "images": photos, "annotations": path, "class_attribute": key}
    unsplit = (folder for folder in labelme_folders if not SPLIT.search(folder.rpartition("/")[2]))
    for parent, count in sorted(collections.Counter(map(folder_of, unsplit)).items()):
        if count > 1:  # a folder for each class, or each day
            yield {"format": "labelme", "annotations": os.path.normpath(f"{parent}/*/*.json").replace(os.sep, "/")}


def _from_csv(tree: Tree, problems: list[str]) -> Iterator[Keys]:
    for path in tree.with_extension(".csv", ".tsv"):
        if "submission" in os.path.basename(path).lower():  # Kaggle's sample has the columns, and dummy masks
            continue
        try:
            content = text.read_text(tree.full(path), tree.encoding, limits.TABLE_BYTES)[: 1 << 22]
        except DataError as error:
            problems.append(str(error))
            continue
        for delimiter in csv_format.DELIMITERS:
            rows: list[list[str]] = []
            with contextlib.suppress(DataError):
                rows.extend(cells for _, cells in itertools.islice(text.csv_rows(content, delimiter, path), 1000))
            header = next((row for row in rows if _columns(row)), None)
            if header is not None:
                columns = _columns(header)
                at = header.index(columns["image"])
                photos = _photos_for(tree, path, [row[at] for row in rows if len(row) > at])
                yield {"format": "csv", "images": photos or folder_of(path), "annotations": path, "columns": columns}
                break


def _columns(row: Sequence[str]) -> Keys:
    cells = {fold(cell): cell for cell in row}
    found = {role: next((cells[w] for w in words.split() if w in cells), None) for role, words in _HEADERS.items()}
    box = [found[side] for side in ("xmin", "ymin", "xmax", "ymax")]
    shape = {"rle": found["rle"]} if found["rle"] else {"box": box} if all(box) else None
    return (
        {**{role: found[role] for role in ("image", "class") if found[role]}, **shape}
        if shape and found["image"]
        else {}
    )


def _templates(paths: Iterable[str], stems: set[str]) -> dict[str, list[str]]:
    """The files under each template. The longest stem that stands as whole words in a path is taken out of it."""
    templates = collections.defaultdict(list)
    for path in paths:
        body, extension = os.path.splitext(path)
        edges = sorted({0, len(body), *(at for gap in re.finditer(r"[\W_]", body) for at in gap.span())})
        spans = [
            (end - start, start, end) for start, end in itertools.combinations(edges, 2) if body[start:end] in stems
        ]
        if spans:
            _, start, end = max(spans, key=lambda span: (span[0], -span[1]))
            pattern = rf"(?<![^/]){re.escape(body[start:end])}(?![^\W_])"  # it may name a folder and a file
            templates[re.sub(pattern, STEM, body[:start] + STEM + body[end:]) + extension].append(path)
    return templates


def _from_templates(
    tree: Tree, photos: Photos, pictures: dict[str, list[str]], texts: dict[str, list[str]]
) -> Iterator[Keys]:
    base = {"images": photos.pattern}
    common = [
        template for template, paths in pictures.items() if 2 * len(paths) >= len(photos.paths) or "Object" in template
    ]
    names = [template for template in texts if _is_names_file(tree, texts[template][0])]
    globs: dict[str, list[str]] = collections.defaultdict(list)
    for template, paths in pictures.items():
        head, _, tail = os.path.splitext(template)[0].rpartition(STEM)
        rest = folder_of(tail) + "/*" if "/" in tail else tail[:1] + "*"
        globs[f"{head}{STEM}{rest}{extension_of(template)}".replace(f"{STEM}./", f"{STEM}/")] += [template] * len(paths)
    for glob, members in globs.items():  # several files for an image, under names that vary
        distinct = set(members)
        if len(distinct) > 1 and any(re.search(r"\d", name.rpartition(STEM)[2]) for name in distinct):
            yield {"format": "mask_files", **base, "annotations": glob}
            common = [template for template in common if template not in distinct]
    for template in common:
        twin = re.sub("Object", "Class", template)
        if twin != template and twin in pictures:
            table = _nearest(tree, template, ("labelmap.txt", "class_names.txt"))
            yield {"format": "voc", **base, "annotations": template, "class_images": twin, "names": table}
        elif "SegmentationClass" not in template or re.sub("Class", "Object", template) not in pictures:
            for table in sorted(names, key=lambda name: -_nearness(name, template))[:2] or [""]:
                yield {"format": "label_image", **base, "annotations": template, "names": table or None}
    for template, paths in texts.items():
        if extension_of(template) == ".xml":
            yield {"format": "voc_xml", **base, "annotations": template}
        elif any(re.match(r"\s*\d+(\s+[-\d.e]+){4,}", _head(tree, path)) for path in spread(paths, 20)):
            yield {"format": "yolo", **base, "annotations": template, "names": _yolo_names(tree, template)}


def _from_twins(photos: Photos, label_files: Sequence[str]) -> Iterator[Keys]:
    """A photo whose mask has another stem, as img2d.tif and mask2d.tif, can only be named one at a time."""
    if len(photos.paths) > 8:
        return
    for path, word in itertools.product(photos.paths, ("mask", "label")):
        twin = re.sub(r"(image|img)(?=[^/]*$)", word, path)
        if twin in label_files:
            yield {"format": "label_image", "images": path, "annotations": twin}


def _head(tree: Tree, path: str) -> str:
    with contextlib.suppress(DataError):
        return text.read_text(tree.full(path), tree.encoding or "latin-1")[:1000]
    return ""


def _is_names_file(tree: Tree, path: str) -> bool:
    return bool(re.match(r"\s*(label_names|_*background)", _head(tree, path))) or path.endswith("label_names.txt")


def _nearest(tree: Tree, template: str, names: Sequence[str]) -> str | None:
    found = [path for path in tree.paths if os.path.basename(path).lower() in names]
    return max(found, key=lambda path: _nearness(path, template), default=None)


def _yolo_names(tree: Tree, template: str) -> str | None:
    with contextlib.suppress(DataError):
        configs = [
            os.path.basename(path).lower()
            for path in tree.with_extension(".yaml", ".yml")
            if re.search(
                r"(?m)^names\s*:(?![ \t]*\S+\.(ya?ml|txt)\s*$)", text.read_text(tree.full(path), tree.encoding)
            )
        ]
        return _nearest(tree, template, configs) or _nearest(tree, template, ("classes.txt", "obj.names"))
    return None
