"""The image files of a saved data set: their names, and either their copies or the keys that find the originals."""

from __future__ import annotations

import collections
import contextlib
import io
import os
import re
from typing import Callable, Iterable, Sequence

import numpy as np

from ..core import Array, Bands, ConfigError, ImageInfo, Json, Photo, first_few
from ..core.labels import fold
from ..formats.discovery import extension_of, pictures_in
from ..formats.keys import SourceKeys
from ..formats.writing import png_bytes
from ..io import files, photos

_READ_EVERYWHERE = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
_UNSAFE = re.compile(r'^[.\s]+|\s+$|[\x00-\x1f<>:"/\\|?*{}\ud800-\udfff]')  # on some system, or in a template


def stems_for(infos: Sequence[ImageInfo]) -> list[str]:
    """Different ones, on any file system. Those that several images have get their folder's name, or a number."""

    def own(index: int, info: ImageInfo) -> str:
        stem = files.stem_of(info.path) if info.path else f"image_{index:06}"
        return stem if info.window is None else f"{stem}_y{info.window[0]}_x{info.window[1]}"

    stems = [_UNSAFE.sub("_", own(index, info)) for index, info in enumerate(infos)]
    uses = collections.Counter(map(fold, stems))
    taken = {name for name in uses if uses[name] == 1}
    numbers: collections.Counter[str] = collections.Counter()
    for index in (index for index, stem in enumerate(stems) if uses[fold(stem)] > 1):
        folder = _UNSAFE.sub("_", os.path.basename(os.path.dirname(infos[index].path or "")))
        stem = wanted = f"{folder}_{stems[index]}"
        while fold(stem) in taken:
            numbers[wanted] += 1
            stem = f"{wanted}_{numbers[wanted] + 1}"
        taken.add(fold(stem))
        stems[index] = stem
    return stems


def can_be_copied(photo: Photo) -> bool:
    """Whether every tool sees in the file what the dataset does. They disagree on EXIF rotations."""
    is_whole = photo.extract is None and photo.window is None and photo.bands == Bands()
    return is_whole and extension_of(photo.path) in _READ_EVERYWHERE and photos.header(photo.path).orientation == 1


def encoded(pixels: Array) -> tuple[str, bytes]:
    """An extension and a file, without loss."""
    pixels = np.ascontiguousarray(np.atleast_3d(pixels))
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return ".png", png_bytes(pixels)
    import tifffile

    file, is_grey = io.BytesIO(), pixels.shape[2] == 1
    layout = {} if is_grey else {"planarconfig": "contig"}
    tifffile.imwrite(file, pixels[:, :, 0] if is_grey else pixels, photometric="minisblack", **layout)
    return ".tif", file.getvalue()


def path_from(folder: str, path: str) -> str:
    """Relative where that is possible, with forward slashes."""
    with contextlib.suppress(ValueError):  # on Windows, two drives have no relative path
        path = os.path.relpath(path, os.path.realpath(folder))
    return path.replace(os.sep, "/")


def _shared(name_of: Callable[[str], str], paths: Iterable[str], among: Iterable[str]) -> list[str]:
    uses = collections.Counter(fold(name_of(path)) for path in among)
    return sorted({name for name in map(name_of, paths) if uses[fold(name)] > 1})


def keys_for_originals(folder: str, originals: Sequence[Photo | None], by_name: bool) -> dict[str, Json]:
    """For a data set in `folder` that has no images of its own. Raises if no config could find them.

    Its format finds them by their stems, or `by_name`.
    """
    plain = [photo for photo in originals if photo and photo.extract is None and photo.window is None]
    frames = {photo.upright for photo in plain if photos.header(photo.path).orientation != 1}
    paths = [photo.path for photo in plain]
    folders = sorted(set(map(os.path.dirname, paths)))
    listed = {picture.path for picture in pictures_in(SourceKeys(folder), folders)[0]}
    name_of: Callable[[str], str] = os.path.basename if by_name else files.stem_of
    twins = _shared(files.stem_of, paths, paths) or _shared(name_of, paths, listed)
    unlisted = [path for path in paths if path not in listed or "\\" in os.path.basename(path)]
    cause = "Some images are tiles, or have no file of their own" * (len(plain) < len(originals))
    cause = cause or f"Several images are called {first_few(twins, 3)}" * bool(twins)
    cause = cause or f"The name of {first_few(unlisted, 3)} is hidden or unusual" * bool(unlisted)
    cause = cause or "The images differ in their bands or frames" * (
        len({p.bands for p in plain}) > 1 or len(frames) > 1
    )
    if cause:
        raise ConfigError(f"{folder}: {cause}, so a config could not find them. Save the images too.")
    keys = {
        "images": sorted(path_from(folder, one) for one in folders),
        "orientation": frames and ("upright" if True in frames else "stored"),
        "bands": np.array(plain[0].bands.chosen).tolist(),
        "image_range": np.array(plain[0].bands.ranges).tolist(),
    }
    return {key: value for key, value in keys.items() if value}
