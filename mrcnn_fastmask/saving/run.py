"""`save`: one pass over a dataset, into a folder."""

from __future__ import annotations

import collections
import contextlib
import os
import threading
from typing import Mapping, NamedTuple, Sequence, SupportsInt

import numpy as np

from .. import formats
from ..core import ConfigError, DataError, Finding, Json, Outlines, Source, did_you_mean, log, plural
from ..core.labels import IGNORE_LABEL
from ..formats import yolo
from ..formats.writing import Annotated
from ..io import text
from ..io.photos import shape_of
from ..runtime import pool, progress
from ..sources import gate
from ..sources.base import MatterportDataset, require_prepared
from ..sources.predicted import pixels_of, require_size
from ..sources.subset import chosen_images
from ..sources.user import as_source
from . import photos
from .folder import CONFIG, Stage, staging

_LIST = "images.txt"


class Saved(NamedTuple):
    """What `save` wrote. `lost` says how many there were of each thing that the format cannot hold.

    Example:
        >>> print(fm.save(val, "as_coco", "coco"))
        3 images with ... instances, which ...as_coco/dataset.yaml reads
    """

    config: str
    images: int
    instances: int
    lost: Mapping[str, int]

    def __str__(self) -> str:
        counts = f"{plural(self.images, 'image')} with {plural(self.instances, 'instance')}, which {self.config} reads"
        return "\n  ".join([counts, *(f"{what[0].upper()}{what[1:]}: {count:,}" for what, count in self.lost.items())])


class Options(NamedTuple):
    """Those of `save`; the cores to use; and the ids of the classes, if they do not count from 1."""

    format: str
    min_score: float | None = None
    images: bool = True
    n_jobs: int = -1
    category_ids: Sequence[int] = ()


def category_ids_of(dataset: MatterportDataset) -> list[int]:
    """Those of the COCO file that its classes came from, if any, so that results files go on meaning the same."""
    ids = [info["id"] for info in dataset.class_info[1:] if info["source"] == "coco" and isinstance(info["id"], int)]
    return ids if len(set(ids)) == len(dataset.class_info) - 1 else []


def save(
    dataset: MatterportDataset,
    folder: str | os.PathLike[str],
    format: str,
    min_score: float | None = None,
    images: bool = True,
) -> Saved:
    """Write any prepared dataset as annotations, with its images and a `dataset.yaml` that reads it all back.

    Args:
        format: "coco", "labelme", "via", "yolo", "label_image", "mask_files" or "csv".
        min_score: Leave out the detections below it.
        images: False leaves the photos where they are, and points the config at them.

    Returns:
        `Saved`. What the format cannot hold is counted there, and logged.

    Raises:
        ConfigError: An argument is wrong; or it would replace a file that we did not write, or that has been corrected.
        DataError: Some images cannot be read. The folder is then as it was.

    Example:
        >>> saved = fm.save(val, "to_correct", "labelme")
        >>> fm.load_dataset(saved.config).num_images
        3
    """
    require_prepared(dataset)
    [saved] = save_together(
        {"train": as_source(dataset)}, folder, Options(format, min_score, images, -1, category_ids_of(dataset))
    ).values()
    if saved.lost:
        log.warning("Saved %s", saved)
    return saved


def save_together(splits: Mapping[str, Source], folder: str | os.PathLike[str], options: Options) -> dict[str, Saved]:
    """Several splits each get a subfolder, and a config at the top has them all."""
    if options.format not in formats.WRITTEN:
        hint = did_you_mean(str(options.format), formats.WRITTEN)
        raise ConfigError(
            f"The format {options.format!r} is not written.{hint} Use one of: {', '.join(formats.WRITTEN)}."
        )
    if options.min_score is not None and not isinstance(options.min_score, (int, float, np.floating)):
        raise ConfigError(f"`min_score` is {options.min_score!r}. Give a number, such as 0.7.")
    gate.raise_errors(finding for source in splits.values() for finding in gate.setup_findings(source, None))
    folder, classes = os.path.abspath(os.path.expanduser(folder)), list(next(iter(splits.values())).classes[1:])
    if not classes or len({name.strip() for name in classes} - {IGNORE_LABEL}) < len(classes):
        raise ConfigError(
            f"The dataset's classes are {classes}. To be saved, it needs some, with different names, "
            f"and none that is {IGNORE_LABEL}. Rename them."
        )
    if any(name != os.path.basename(name) or name.startswith(".") for name in splits):
        raise ConfigError(f"The splits are {list(splits)}. Give them names that will do for folders.")
    top, saved, by_split = {"format": options.format, "classes": classes}, {}, {}
    with staging(folder, [CONFIG, *(splits if len(splits) > 1 else ["images"] * options.images)]) as stage:
        for split, source in splits.items():
            prefix = f"{split}/" * (len(splits) > 1)
            keys, saved[split] = _Pass(chosen_images(source), stage, prefix, options).run()
            stage.put(prefix + CONFIG, text.yaml_text({**top, **keys}).encode())
            by_split[split] = {"root": split, **keys}
        if len(splits) > 1:
            stage.put(CONFIG, text.yaml_text({**top, "splits": by_split}).encode())
        if len(splits) > 1 and options.format == "yolo":
            named = {"val" if split.lower().startswith("val") else split: f"{split}/images" for split in splits}
            stage.put("data.yaml", yolo.data_yaml(classes, named))
        stage.publish()
    return saved


class _Pass:
    """Writes one split's files, whose paths start with `prefix`."""

    def __init__(self, source: Source, stage: Stage, prefix: str, options: Options) -> None:
        self._source, self._stage, self._prefix, self._options = source, stage, prefix, options
        self._folder, self._lock = os.path.join(stage.folder, prefix), threading.Lock()
        self._lost: collections.Counter[str] = collections.Counter()
        self._writer = formats.writer_of(options.format)(
            source.classes[1:], options.category_ids or range(1, len(source.classes)), self._put, self._count
        )
        infos = list(map(source.info, range(len(source))))
        inside = os.path.join(os.path.realpath(stage.folder), "")
        for path in (os.path.realpath(info.path) for info in infos if info.path) if stage.earlier else ():
            if path.startswith(inside) and path[len(inside) :].replace(os.sep, "/") in stage.earlier:
                raise ConfigError(
                    f"{stage.folder}: The dataset's own images are there, such as {path}. Give a new folder."
                )
        ids = [info.id for info in infos if isinstance(info.id, (int, np.integer)) and info.id >= 0]
        self._numbers = list(map(int, ids)) if len(set(ids)) == len(infos) else range(1, len(infos) + 1)
        self._stems, self._has_other_bands = photos.stems_for(infos), False

    def run(self) -> tuple[dict[str, Json], Saved]:
        """The keys that read it, but for `format` and `classes`; and what was written."""
        source, indices, has_photos = self._source, range(len(self._source)), self._options.images
        keys = {"images": "images"} if has_photos else self._list_originals()
        errors: list[Finding] = []
        with contextlib.suppress(DataError):  # the pass reports it
            if not (self._writer.HAS_SHAPES and source.drawn(0)):  # those are read from their files
                source.fill_cache(self._options.n_jobs)
        threads = pool.process_count(self._options.n_jobs)
        done = [
            result
            for _, result in progress.good_results(self._save, indices, threads * (threads > 1), "Saving", errors)
        ]
        gate.raise_errors(errors)
        keys.update(
            self._writer.finish([row for row, _ in done], has_photos),
            **({"bands": "all"} if self._has_other_bands else {}),
        )
        lost = {what: count for what, count in sorted(self._lost.items()) if count}
        return keys, Saved(os.path.join(self._folder, CONFIG), len(done), sum(count for _, count in done), lost)

    def _list_originals(self) -> dict[str, Json]:
        originals = list(map(self._source.photo, range(len(self._source))))
        keys = photos.keys_for_originals(self._folder, originals, self._options.format in formats.NAMING_THEIR_IMAGES)
        if self._options.format == "yolo" and keys.get("orientation") == "stored":
            raise ConfigError(
                f"{self._folder}: YOLO would turn photos whose masks are as they are stored. Save the images too."
            )
        self._put(_LIST, os.fsencode("".join(f"{os.path.basename(photo.path)}\n" for photo in originals if photo)))
        return {**keys, "list": _LIST}

    def _put(self, path: str, content: bytes) -> None:
        self._stage.put(self._prefix + path, content)

    def _count(self, what: str, count: SupportsInt) -> None:
        with self._lock:
            self._lost[what] += int(count)

    def _save(self, index: int) -> tuple[object, int]:
        source, writer, photo = self._source, self._writer, self._source.photo(index)
        drawn = source.drawn(index) if writer.HAS_SHAPES else None
        instances = None if drawn is None else drawn[0]
        if photo is not None and not self._options.images:
            path, size = photos.path_from(self._folder, photo.path), os.path.getsize(photo.path)
        elif photo is not None and photos.can_be_copied(photo):
            path = f"images/{self._stems[index]}{os.path.splitext(photo.path)[1]}"
            size = self._stage.copy(self._prefix + path, photo.path)
        else:
            pixels, instances = source[index] if drawn is None else (pixels_of(source, index), drawn[0])
            extension, content = photos.encoded(pixels)
            path, size = f"images/{self._stems[index]}{extension}", len(content)
            self._has_other_bands |= np.atleast_3d(pixels).shape[2] != 3
            self._put(path, content)
        instances = source.instances(index) if instances is None else instances
        if photo is not None:
            require_size(photo.path, shape_of(photo), instances.shape)
        is_kept, scores = np.ones(len(instances), bool), instances.scores
        if scores is not None and self._options.min_score is not None:
            is_kept = scores >= np.float32(self._options.min_score)
        if not writer.HAS_CROWDS:
            self._count("crowds, which are left out", np.count_nonzero(is_kept & (instances.class_ids < 0)))
            is_kept &= instances.class_ids > 0
        kept = np.flatnonzero(is_kept).tolist()
        self._count("scores, which are not written", len(kept) * (scores is not None and not writer.HAS_SCORES))
        outlines: Outlines = [None] * len(instances) if drawn is None else drawn[1]
        image = Annotated(self._numbers[index], path, size, instances.select(kept), [outlines[at] for at in kept])
        return writer.add(image), len(kept)
