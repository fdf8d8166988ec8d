"""Finding, before training starts, the images that can be trained on."""

from __future__ import annotations

import json
from typing import Callable, Iterator, NamedTuple, Sequence

from .. import __version__
from ..cache.lookup import key_of
from ..cache.store import Store
from ..core import Finding, Instances, Source, first_few, log
from ..runtime import progress
from ..transforms.resize import Resize
from . import gate

_BLOCK = 256  # images


class Usable(NamedTuple):
    """The images that keep an object, and the classes in each.

    Attributes:
        empty_ids: Those of the other images that are wanted.
        shapes: Each `(height, width)` that inputs have, with an image that has it.
    """

    image_ids: list[int]
    empty_ids: list[int]
    classes: list[frozenset[int]]
    shapes: dict[tuple[int, int], int]


class _Contents(NamedTuple):
    """What the start of training wants to know of an image. `class_ids` are none if no object survives the resize."""

    height: int
    width: int
    is_empty: bool
    class_ids: Sequence[int]


def find_usable(
    source: Source,
    load_instances: Callable[[int], Instances],
    resize: Resize,
    store: Store,
    is_wanted: Callable[[bool], bool],
    needs_objects: bool = True,
) -> Usable:
    """Raises one error that lists the bad images.

    `is_wanted` is asked about each image that keeps no object, and is told whether it has no instance at all.
    """
    source.fill_cache(-1)
    image_ids, empty_ids, classes, skipped = [], [], [], []
    sizes: dict[tuple[int, int], int] = {}
    distinct: dict[frozenset[int], frozenset[int]] = {}
    for image_id, (height, width, is_empty, class_ids) in _contents(source, load_instances, resize, store):
        if class_ids:
            present = frozenset(class_ids)
            image_ids.append(image_id)
            classes.append(distinct.setdefault(present, present))
        elif is_wanted(is_empty):
            empty_ids.append(image_id)
        else:
            skipped.append(source.info(image_id).name)
            continue
        sizes.setdefault((height, width), image_id)
    if needs_objects and not image_ids:
        gate.raise_errors([gate.no_objects(len(skipped) + len(empty_ids))])
    if skipped:
        total = len(skipped) + len(image_ids) + len(empty_ids)
        log.warning("Skipping %d of %d images, which have no instance: %s", len(skipped), total, first_few(skipped, 3))
    shapes: dict[tuple[int, int], int] = {}
    for size, image_id in sizes.items():
        shapes.setdefault(resize.input_shape(size), image_id)
    return Usable(image_ids, empty_ids, classes, shapes)


def _contents(
    source: Source, load_instances: Callable[[int], Instances], resize: Resize, store: Store
) -> Iterator[tuple[int, _Contents]]:
    """Of every good image. Those of a block of images are kept, and serve for as long as none of its files changes."""

    def key_for(block: Sequence[int]) -> bytes | None:
        stamp = source.stamp(block) if len(block) == _BLOCK else None
        return stamp and key_of(ascii(("contents 1", __version__, *resize)).encode() + stamp)

    def read(image_id: int) -> _Contents:
        instances = load_instances(image_id)
        class_ids = set(instances.class_ids.tolist()) if resize.keeps_an_object(instances) else ()
        return _Contents(*instances.shape, not len(instances), sorted(key for key in class_ids if key > 0))

    indices = source.indices()
    errors: list[Finding] = []
    with progress.bar("Reading masks", len(indices)) as advance:
        for block in (indices[start : start + _BLOCK] for start in range(0, len(indices), _BLOCK)):
            key = key_for(block)
            stored = key and store.get(key)
            if stored:
                yield from zip(block, json.loads(stored))
                advance(len(block))
                continue
            found = list(progress.good_ones(read, block, 0, advance, errors))
            if key and len(found) == len(block) and key_for(block) == key:
                store.offer(key, json.dumps([contents for _, contents in found], separators=(",", ":")).encode())
            yield from found
    gate.raise_errors(errors)
