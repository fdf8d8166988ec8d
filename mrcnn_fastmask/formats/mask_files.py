"""`mask_files`: one image file for each instance, as in the nuclei of the 2018 Data Science Bowl."""

from __future__ import annotations

import functools
import re
from typing import Iterator, Sequence

import numpy as np

from ..core import Array, Instances, Json, Patch, Rendering, first_few, limits, no_pixels, tight_patch, within_limit
from ..core.errors import bad_data
from ..core.label_maps import LabelMap, connected_parts
from ..core.labels import fold, without_number
from . import rasters, writing
from .keys import SourceKeys
from .mask_globs import MaskGlob, globbed
from .record import Listing, Record

KEYS = (
    "split_parts",
    "skip_unannotated",
)
_HASH = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![a-z])(?=[a-f]*[0-9])[0-9a-f]{6,}(?![a-z])")
_SAYS_NOTHING = re.compile(
    r"\d*[a-z]?|(mask|inst|instance|obj|object|seg|segment|segmentation|label|annotation|roi|region|layer)s?"
    r"|gt|id|img|image|bin|binary|copy|png|jpg|jpeg|tif|tiff"
)
_NUMBERED_CLASS = re.compile(r"\b(?:(?:class|cls|category)(?: ?id)?|cat ?id) ?\d+\b")


def register(source: SourceKeys) -> Listing:
    """The source's records."""
    template = source.required("annotations", "masks/{stem}_*.png")
    rows, findings = globbed(source, template)
    return Listing([MaskFiles(source, *row) for row in rows], findings, templates=[template])


class MaskFiles(Record):
    """The files that a glob finds for one image. It is asked anew each time, so a new file is noticed."""

    __slots__ = ("glob",)
    RENDERER = "mask_files 2"

    def __init__(self, source: SourceKeys, image: str, glob: MaskGlob, image_id: object) -> None:
        super().__init__(source, image, glob.pattern, image_id)
        self.glob = glob

    @property
    def path(self) -> str:
        return self.image

    def inputs(self) -> Sequence[str]:
        return self.glob.paths()

    def settings(self) -> object:
        return (
            self.source.vocabulary,
            len(self.source.class_names),
            self.glob.names(),
            self.glob.template,
            self.source.split_parts,
        )

    def stated_shape(self) -> tuple[int, int] | None:
        return next(map(rasters.shape_of, self.inputs()), None)

    def render(self) -> Rendering:
        self.glob.require_folder()
        paths = self.inputs()
        limits.check(len(paths), limits.INSTANCES, "mask files", self.image)
        labels = list(map(self._label, paths))
        shapes: list[tuple[int, int]] = []

        def read_all() -> Iterator[Patch | None]:
            for path in paths:
                shape, patch = _read(path)
                if shape not in shapes:
                    shapes.append(self.frame(shape, path))
                if len(shapes) > 1:
                    cause = f"It is turned by a quarter against {paths[0]}."
                    raise bad_data("size-mismatch", path, cause, "Save all of an image's masks in one frame.")
                yield patch

        patches = within_limit(read_all, self.image)
        notes = [no_pixels(f"The file {self.glob.name_of(path)!r}") for path, patch in zip(paths, patches) if not patch]
        if self.source.split_parts:
            parts = [(part, label) for patch, label in zip(patches, labels) if patch for part in connected_parts(patch)]
            patches, labels = [part for part, _ in parts], [label for _, label in parts]
        return Rendering(Instances.from_patches(shapes[0] if shapes else self.frame(None), patches, labels), notes)

    def _label(self, path: str) -> str:
        """The longest of the known labels that stands as whole words in the name, outside the image's stem."""
        name = _words(self.glob.without_stem(path))
        hits = [
            (m.span(), label) for label, pattern in _patterns(self.source.vocabulary) for m in pattern.finditer(name)
        ]
        longest = {
            label
            for (start, end), label in hits
            if not any(low <= start and end <= high and high - low > end - start for (low, high), _ in hits)
        }
        if len({self.source.aliases.get(label, label) for label in longest}) == 1:
            return min(longest)
        if not longest and len(self.source.class_names) < 2 and not label_in(self.glob.wild_part(path)):
            return ""
        if longest:
            cause = f"Its name has {' and '.join(map(repr, sorted(longest)))}."
            raise bad_data("ambiguous-label", path, cause, "Rename it, so that it has one class.")
        cause = f"Its name has none of the classes ({first_few(self.source.class_names)}) as a whole word."
        raise bad_data("unknown-label", path, cause, "Rename it, or add its word to `classes`, `aliases` or `ignore`.")


def label_in(name: str) -> str:
    """What a file's name has besides numbers, hashes, single letters and words that say nothing, such as `mask`."""
    words = (without_number(word) for word in _words(without_hashes(name)).split())
    return "_".join(word for word in words if not _SAYS_NOTHING.fullmatch(word))


def split_class_number(name: str) -> tuple[str, str]:
    """The part of a file's name that says in so many words which class it is, as `class_3`; and the rest."""
    words = _words(without_hashes(name))
    match = _NUMBERED_CLASS.search(words)
    return (match[0].replace(" ", "_"), words.replace(match[0], " ", 1)) if match else ("", name)


def without_hashes(name: str) -> str:
    """A name in lower case, less its hashes and UUIDs."""
    return _HASH.sub(" ", fold(name))


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", fold(name)).strip()


@functools.lru_cache(maxsize=16)
def _patterns(vocabulary: tuple[str, ...]) -> list[tuple[str, re.Pattern[str]]]:
    """An instance number may follow a label directly, unless labels themselves differ by such a number."""
    words = {label: _words(label) for label in vocabulary if _words(label)}
    extended = {without_number(word) for word in words.values() if word[-1].isdigit()}
    return [
        (
            label,
            re.compile(rf"\b{re.escape(word)}" + (r"\b" if word[-1].isdigit() or word in extended else r"(?=\d*\b)")),
        )
        for label, word in words.items()
    ]


def _read(path: str) -> tuple[tuple[int, int], Patch | None]:
    """One file's size and pixels."""
    raster = rasters.read_labels(path, may_be_lossy=True)
    pixels = raster.pixels
    shape = pixels.shape[0], pixels.shape[1]
    if raster.is_lossy:
        if 0 < pixels.max() < 32:
            cause = f"It is a lossy file whose values reach only {pixels.max()}, no more than its compression's noise."
            raise bad_data("lossy-label-image", path, cause, "Export it again as PNG, or as 0 and 255.")
        return shape, tight_patch(pixels > pixels.max() // 2)
    if raster.palette is not None and raster.palette[0] and not raster.palette[pixels].all():
        pixels = raster.palette[pixels]  # black is in use, and is not index 0
    patch = tight_patch(pixels)
    if patch is not None:
        y1, x1, y2, x2 = patch.box
        _require_one_object(pixels[y1:y2, x1:x2], int(np.count_nonzero(patch.pixels)), path)
    return shape, patch


def _require_one_object(box: Array, area: int, path: str) -> None:
    """Soft edges are let pass, and count as the object. Several solid values are several objects."""
    if np.count_nonzero(box == box.max()) == area:
        return
    label_map = LabelMap(box, path=path)
    solid = label_map.values[label_map.solid()]
    if len(solid) > 1 and 2 * len(solid) >= len(label_map.values):
        cause = f"It holds the values {first_few(solid.tolist())}, so it is not the mask of one instance."
        raise bad_data("not-labels", path, cause, "Use `format: label_image` for one value per instance.")


class Writer(writing.Writer):
    """A folder for each image. Its files name their classes, or number them if a name would not do in a file's."""

    def add(self, image: writing.Annotated) -> object:
        instances = image.instances
        limits.check_whole(*instances.shape, image.photo)
        self.put(f"masks/{image.stem}/", b"")
        plane = np.zeros(instances.shape, np.uint8)
        for index, ((y1, x1, y2, x2), crop) in enumerate(zip(instances.boxes.tolist(), instances.crops)):
            plane[y1:y2, x1:x2] = crop * np.uint8(255)
            label = _file_labels(tuple(self.classes))[instances.class_ids[index] - 1]
            self.put(f"masks/{image.stem}/{index + 1:07}_{label}.png", writing.png_bytes(plane))
            plane[y1:y2, x1:x2] = 0
        return len(instances)

    def finish(self, rows: Sequence[Json], has_photos: bool) -> dict[str, Json]:
        if not any(rows):
            raise bad_data(
                "not-exportable", "", "There is no instance, so no mask file to find.", "Use another format."
            )
        aliases = {label: name for label, name in zip(_file_labels(tuple(self.classes)), self.classes) if label != name}
        return {"annotations": "masks/{stem}/*.png", "split_parts": False, **({"aliases": aliases} if aliases else {})}


@functools.lru_cache(maxsize=1)
def _file_labels(classes: tuple[str, ...]) -> Sequence[str]:
    if all(map(str.isalpha, classes)) and len(set(map(fold, classes))) == len(classes):
        return classes
    prefix = "class"
    while any(prefix in fold(name) for name in classes):
        prefix += "x"
    return [f"{prefix}{number}" for number in range(1, len(classes) + 1)]
