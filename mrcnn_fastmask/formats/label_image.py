"""`label_image`: one value or colour per instance, or a stack with one plane per instance."""

from __future__ import annotations

from typing import Mapping, Sequence

import numpy as np

from ..core import Array, Instances, Json, Patch, Rendering, first_few, limits, no_pixels
from ..core.errors import ERROR, DataError, Finding, bad_data
from ..core.label_maps import connected_parts
from ..core.labels import IGNORE_LABEL, is_background
from ..io import arrays, images, text, tiff
from . import rasters, templates, writing
from .keys import SourceKeys
from .names import read_names
from .rasters import Raster
from .record import Listing, Record

KEYS = ("names", "background", "split_parts", "skip_unannotated")


def register(source: SourceKeys) -> Listing:
    """The source's records."""
    template = source.required("annotations", "masks/{stem}.png")
    pairs = templates.Pairs(source, [template])
    masks = pairs.paths("annotations", template)
    names: Sequence[str | None] = (
        pairs.paths("names", source.names) if isinstance(source.names, str) else [None] * len(masks)
    )
    records = [LabelImage(source, *row) for row in zip(pairs.images, masks, names, pairs.ids)]
    return Listing(records, pairs.findings, templates=[template])


class LabelImage(Record):
    """A label image or stack, and its names file if it has one."""

    __slots__ = ("checks_size", "names_file")
    RENDERER = "label_image 1"

    def __init__(
        self,
        source: SourceKeys,
        image: str,
        annotation: str,
        names_file: str | None,
        image_id: object = None,
        checks_size: bool = True,
    ) -> None:
        super().__init__(source, image, annotation, image_id)
        self.names_file = names_file
        self.checks_size = checks_size

    @property
    def labels_path(self) -> str:
        return self.names_file or self.annotation

    def inputs(self) -> Sequence[str]:
        return (self.annotation,) if self.names_file is None else (self.annotation, self.names_file)

    def settings(self) -> object:
        source = self.source
        table = None if isinstance(source.names, str) else source.names
        reader = ["tifffile"] if self.annotation.lower().endswith(tiff.SUFFIXES) else []
        return (table, self._shares_names(), source.background, source.split_parts, source.encoding, *reader)

    def labels(self) -> Sequence[str]:
        table = self._table() or {}
        return [label for value, label in table.items() if value > 0 or not is_background(label)]

    def header(self) -> images.Header | None:
        return super().header() if self.checks_size else None

    def for_users_image(self) -> Record:
        return LabelImage(self.source, self.image, self.annotation, self.names_file, self.id, checks_size=False)

    def stated_shape(self) -> tuple[int, int]:
        if not self._is_array():
            return rasters.shape_of(self.annotation)
        with arrays.opened(self.annotation) as array:
            return self._layout(array.shape)[0]

    def label_pixels(self) -> tuple[Array, int] | None:
        if self._is_array():
            with arrays.opened(self.annotation) as array:
                if len(array.shape) != 2:
                    return None
        raster, background = self._keyed(rasters.read_labels(self.annotation))
        return raster.pixels, background

    def render(self) -> Rendering:
        table = self._table()
        content = None
        if self._is_array():
            with arrays.opened(self.annotation) as array:
                shape, planes_first = self._layout(array.shape)
                self.frame(shape)
                if len(array.shape) == 3:
                    content = arrays.read_planes(array, planes_first, self.annotation)
        if content is None:
            return self._render_raster(rasters.read_labels(self.annotation), table)
        patches = {plane + 1: patch for plane, patch in enumerate(content) if patch is not None}
        rendering = self._assemble(shape, patches, table, background=0, binary=False)
        if table is None:  # with names, an empty plane has been noted by its name
            notes = [no_pixels(f"Plane {plane}") for plane, patch in enumerate(content) if patch is None]
            return rendering._replace(notes=notes)
        return rendering

    def _render_raster(self, raster: Raster, table: Mapping[int, str] | None) -> Rendering:
        self.frame(raster.pixels.shape[:2])
        raster, background = self._keyed(raster)
        patches = rasters.patches_by_value(raster.pixels, background, self.annotation)
        values = list(patches)
        white = 255 * rasters.GREY if raster.is_colour else 255
        binary = len(values) == 1 and (raster.is_one_bit or {values[0], background} == {0, white})
        if raster.is_colour and table is not None and not self._has_colour_names():
            patches, table = self._by_labelme_index(patches, table)
        elif not raster.is_colour:
            table = self._with_void(raster, values, table)
        return self._assemble(raster.pixels.shape, patches, table, background, binary, raster.is_colour)

    def _assemble(
        self,
        shape: Sequence[int],
        patches: Mapping[int, Patch],
        table: Mapping[int, str] | None,
        background: int,
        binary: bool,
        is_colour: bool = False,
    ) -> Rendering:
        """Name each value's pixels, and split them into parts where the source asks for that."""
        names = dict.fromkeys(patches, "") if table is None else dict(table)
        zero_label = "" if table is None else names.pop(background, "")
        objects = [label for label in names.values() if label != IGNORE_LABEL]
        if binary and len(objects) == 1 and not set(patches) <= set(names) and self.names_file is not None:
            names = dict.fromkeys(patches, objects[0])  # one object, saved as 0/255
        unnamed = [value for value in patches if value not in names]
        if unnamed:
            raise self._unnamed([rasters.unpack(v) for v in unnamed] if is_colour else unnamed, names, binary)

        # A lone value with no name of its own is as likely to be a class as 255 is.
        may_be_semantic = binary or self._shares_names() or (table is None and len(patches) == 1)
        parts: list[Patch] = []
        values: list[int] = []
        for value, patch in patches.items():
            pieces = [patch]
            if self.source.split_parts or (self.source.split_parts is None and may_be_semantic):
                pieces = connected_parts(patch) if names[value] != IGNORE_LABEL else pieces
            if len(pieces) > 1 and not self.source.split_parts:
                raise self._semantic(rasters.unpack(value) if is_colour else value, len(pieces))
            parts += pieces
            values += [value] * len(pieces)
        instances = Instances.from_patches(shape, parts, [names[value] for value in values])
        absent = [] if self._shares_names() else [names[value] for value in names if value not in patches]
        notes = [no_pixels(f"The label {label!r}") for label in absent if label != IGNORE_LABEL]
        return Rendering(instances, notes, values, "" if is_background(zero_label) else zero_label)

    def _is_array(self) -> bool:
        return arrays.is_array(self.annotation)

    def _shares_names(self) -> bool:
        """Whether all images have the same names, in which case a value may stand for a class."""
        names = self.source.names
        return names is not None and not (isinstance(names, str) and templates.is_for_each_image(names))

    def _has_colour_names(self) -> bool:
        names = self.source.names
        return isinstance(names, Mapping) and isinstance(next(iter(names)), tuple)

    def _table(self) -> dict[int, str] | None:
        if self.names_file is not None:
            return read_names(self.names_file, self.source.encoding)
        return rasters.table_of(self.source.names)[0] if isinstance(self.source.names, Mapping) else None

    def _keyed(self, raster: Raster) -> tuple[Raster, int]:
        """The raster and its background in the terms that the source uses: values or colours."""
        background = self.source.background
        if self._has_colour_names() or (isinstance(background, tuple) and self.source.names is None):
            raster = raster.as_colours()
        if isinstance(background, int):
            return raster, background * rasters.GREY if raster.is_colour else background
        if not raster.is_colour:
            raise bad_data(
                "not-labels",
                self.annotation,
                "It holds values, but `background` is a colour.",
                "Give `background` as a value.",
            )
        return raster, int(rasters.pack(background))

    def _layout(self, shape: tuple[int, ...]) -> tuple[tuple[int, int], bool]:
        """An array's `(height, width)`, and whether its planes come first, going by the photo's size."""
        if len(shape) > 3:
            raise bad_data("not-labels", self.annotation, f"It has shape {shape}.", "Save [H, W] or [H, W, N].")
        header = self.header()
        sizes = () if header is None else (header.shape(True), header.shape(False))
        planes_first = len(shape) == 3 and shape[:2] not in sizes and shape[1:] in sizes
        height, width = shape[1:] if planes_first else shape[:2]
        limits.check(height * width, limits.PIXELS, "pixels", self.annotation)
        return (height, width), planes_first

    def _by_labelme_index(
        self, patches: Mapping[int, Patch], table: Mapping[int, str]
    ) -> tuple[dict[int, Patch], dict[int, str]]:
        """Re-key numbered names by colour, for a palette image that something converted to RGB."""
        indices = {colour: rasters.labelme_index(colour) for colour in patches}
        foreign = [rasters.unpack(colour) for colour, index in indices.items() if index is None]
        if foreign:
            raise bad_data(
                "unknown-colour",
                self.annotation,
                f"It has colours that are not labelme's, {first_few(foreign, 3)}, so numbered names do not fit it.",
                "Use labelme's label.png, or make `names` a mapping from colour to label.",
            )
        colours = {index: colour for colour, index in indices.items()}
        # Names without pixels have no colour here; any key that no colour can equal keeps them.
        names = {colours.get(index, -abs(index)): label for index, label in table.items() if index >= 0}
        return {colour: patches[colour] for colour in sorted(patches, key=lambda c: indices[c] or 0)}, names

    def _with_void(
        self, raster: Raster, values: Sequence[int], table: Mapping[int, str] | None
    ) -> Mapping[int, str] | None:
        """labelme saves `__ignore__` as -1, which becomes 255 in a palette PNG."""
        is_void = raster.palette is not None and 255 in values and raster.palette[255] == rasters.VOID_COLOUR
        if table is not None:
            return {-1: IGNORE_LABEL, **({255: IGNORE_LABEL} if is_void and -1 in table else {}), **table}
        if (values and values[0] < 0) or (is_void and 254 not in values and len(values) > 1):
            raise bad_data(
                "unnamed-value",
                self.annotation,
                f"It has the value {values[0] if values[0] < 0 else 255}, which usually marks pixels to ignore.",
                "Use `format: voc` for Pascal VOC's layout, or say what each value is under `names`.",
            )
        return None

    def _unnamed(self, values: Sequence[object], names: Mapping[int, str], binary: bool) -> DataError:
        where = self.names_file or f"`names` in {self.source.origin}"
        labels = [label for label in names.values() if label != IGNORE_LABEL]
        fix = "Use the label image that was exported with these names, or name the value."
        if self.names_file is not None:
            fix += " The first name is that of value 0, and must be `_background_`."
        if binary:
            fix += " A 0/255 mask cannot say which object is which; with one class, drop the names and set "
            fix += "`split_parts`."
        cause = (
            f"The pixel value {first_few(values)} has no name in {where}, which names {first_few(labels) or 'nothing'}."
        )
        return DataError(Finding(ERROR, "unnamed-value", self.annotation, cause, fix))

    def _semantic(self, value: object, parts: int) -> DataError:
        return bad_data(
            "semantic-mask",
            self.annotation,
            f"The value {value} lies in {parts} separate parts, which could be {parts} objects or one.",
            "Set `split_parts: true` to make each part an instance, or `split_parts: false` to keep them as one "
            "(in add_image, split_parts=True or False).",
        )


class Writer(writing.Writer):
    """As labelme exports them. Where instances overlap, the higher score has the pixel, or else the later one."""

    def add(self, image: writing.Annotated) -> object:
        instances = image.instances
        limits.check(len(instances), 65_535, "instances for a label image", image.photo)
        limits.check_whole(*instances.shape, image.photo)
        values = np.zeros(instances.shape, np.uint8 if len(instances) < 255 else np.uint16)
        order = (
            range(len(instances)) if instances.scores is None else np.argsort(instances.scores, kind="stable").tolist()
        )
        boxes = [(slice(y1, y2), slice(x1, x2)) for y1, x1, y2, x2 in instances.boxes.tolist()]
        for index in order:
            np.copyto(values[boxes[index]], index + 1, "unsafe", where=instances.crops[index])
        left = np.array([np.count_nonzero(values[box] == value) for value, box in enumerate(boxes, 1)], np.int64)
        self.count("instances that lose pixels to an overlap", np.count_nonzero((left > 0) & (left < instances.areas)))
        self.count("instances that others cover, and that are lost", np.count_nonzero(left == 0))
        try:
            rasters.patches_by_value(values, 0, image.photo)
        except DataError:
            cause = "Most of its objects are so thin that a label image of them would be taken for a smoothed one."
            raise bad_data("not-exportable", image.photo, cause, "Save it as coco or mask_files.") from None
        self.put(f"masks/{image.stem}.png", writing.png_bytes(values))
        self.put(
            f"names/{image.stem}.yaml",
            text.yaml_text({"label_names": ["_background_", *self.names(instances)]}).encode(),
        )
        return None

    def finish(self, rows: Sequence[Json], has_photos: bool) -> dict[str, Json]:
        return {"annotations": "masks/{stem}.png", "names": "names/{stem}.yaml", "split_parts": False}
