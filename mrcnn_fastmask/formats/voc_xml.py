"""`voc_xml`: Pascal VOC's boxes, as LabelImg writes them, each filled."""

from __future__ import annotations

import io
from typing import cast
from xml.etree import ElementTree

from ..core import limits
from ..io import text
from . import discovery, shapes
from .drawn import Annotation, Malformed, Shape, ShapeRecord, stated_size
from .keys import SourceKeys
from .record import Listing

KEYS = ()


def register(source: SourceKeys) -> Listing:
    """The source's records."""
    template = source.required("annotations", "Annotations/{stem}.xml")
    chosen, findings = discovery.templated_images(source, [template])
    paths = discovery.paths_for(source, "annotations", template, chosen)
    return Listing([VocXml(source, *pair) for pair in zip(chosen, paths)], findings)


class VocXml(ShapeRecord):
    """One XML file."""

    __slots__ = ()
    RENDERER = "voc_xml 1"

    def read(self) -> Annotation:
        content = text.read_text(self.annotation, self.source.encoding).strip()
        if "<!ENTITY" in content:  # a few lines of them can expand to gigabytes
            raise Malformed("It defines XML entities, which are not read", "Write their values out.")
        root = _parse(content, self.annotation)
        if root.tag != "annotation":
            raise Malformed(f"It holds <{root.tag}>, not Pascal VOC's <annotation>", "Export it as Pascal VOC.")
        size = (root.findtext(f"size/{side}", "").strip() for side in ("height", "width"))
        # Direct children only: a person's <part>s have names and boxes too.
        return Annotation(list(map(_shape, root.findall("object"))), stated_size(*size))


def _parse(content: str, path: str) -> ElementTree.Element:
    """As a stream, so that deep nesting is refused before it is built."""
    depth = 0
    try:
        for event, element in ElementTree.iterparse(io.StringIO(content), ("start", "end")):  # noqa: B007
            depth += 1 if event == "start" else -1
            limits.check(depth, limits.NESTING, "levels of nesting", path)
    except ElementTree.ParseError as error:
        raise Malformed(f"It is not valid XML: {error}") from None
    return cast(ElementTree.Element, element)  # the root ends last


def _shape(element: ElementTree.Element) -> Shape:
    label = element.findtext("name", "").strip()
    corners = [element.findtext(f"bndbox/{tag}", "").strip() for tag in ("xmin", "ymin", "xmax", "ymax")]
    if not all(corners):
        raise Malformed(f"The object {label!r} has no <bndbox> with xmin, ymin, xmax and ymax")
    return Shape(label, [shapes.box(*corners)])
