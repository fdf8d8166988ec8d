"""Datasets that are made from another: tiles, their stitched wholes, subsets and folds."""

from __future__ import annotations

import collections
import functools
import operator
from typing import Iterable

import numpy as np

from ..cache.store import Store, choose_folder
from ..core import Box, ConfigError, Instances, Origin
from ..sources.base import MatterportDataset, require_prepared
from ..sources.folds import fold_of_each
from ..sources.order import check_options
from ..sources.stitched import Stitched
from ..sources.subset import Subset
from ..sources.tiles import TileSource
from ..sources.user import as_source
from ..transforms.tiling import Pieces, Tiling
from .facade import FastMaskDataset
from .view import SourceDataset


def tiled(
    dataset: MatterportDataset, size: int = 1024, overlap: int = 128, min_visible: float = 0.25
) -> FastMaskDataset:
    """Square tiles of any prepared matterport dataset's images, row by row.

    Tiles start at multiples of `size - overlap`, and the last of a row or a column is moved back to end at the edge.
    An image smaller than `size` is not padded.

    Args:
        min_visible: A piece with less than this share of an object that would fit in one tile becomes a crowd, so
            that it is neither learnt nor taught as background.

    Returns:
        A prepared dataset. Each `image_info` entry has `window`, as `(y1, x1, y2, x2)`, and `parent`, the image's id.

    Raises:
        ConfigError: An argument is out of its range, or the dataset is not prepared or is tiled already.

    Example:
        >>> tiles = fm.tiled(val, size=200, overlap=40)
        >>> tiles.num_images, tiles.image_info[1]["window"], tiles.load_image(1).shape
        (12, (0, 120, 200, 320), (200, 200, 3))
    """
    tiling = Tiling(size, overlap, min_visible).checked()
    require_prepared(dataset)
    source = as_source(dataset)
    if source.whole() is not None:
        raise ConfigError("The dataset is tiled already. Tile its images once: by `tiled`, or by the config's `tiles`.")
    store = dataset._fastmask_store() if isinstance(dataset, FastMaskDataset) else Store(choose_folder(None))
    return SourceDataset(TileSource(source, tiling, store), dataset)


def stitch(tiles: MatterportDataset) -> FastMaskDataset:
    """The inverse of `tiled`: the whole images, with the pieces of each object joined and touching objects apart.

    Tiles of annotations give back the very instances. Where a tile's `load_instances` or `load_mask` has been replaced,
    as by a model's results, two pieces are one object if they agree where both tiles see them. If they have `scores`,
    the agreement may be rough, and what several tiles found is kept once, with its highest score.

    Returns:
        A prepared dataset of the images that have a tile in `tiles`, in the order of their `parent` ids.

    Raises:
        ConfigError: The dataset did not come from `tiled`.

    Example:
        >>> whole = fm.stitch(fm.tiled(val, size=100, overlap=20))
        >>> np.array_equal(whole.load_mask(0)[0], val.load_mask(0)[0])
        True
    """
    require_prepared(tiles)
    whole = tiles._wrapped.whole() if isinstance(tiles, SourceDataset) else None
    if whole is None or not isinstance(tiles, SourceDataset):
        raise ConfigError("stitch takes tiles: the result of `tiled`, of a config with `tiles`, or a subset of those.")
    windows: dict[int, dict[Box, int]] = collections.defaultdict(dict)
    for index in map(int, tiles.image_ids):
        windows[tiles.image_info[index]["parent"]].setdefault(tiles.image_info[index]["window"], index)
    load = functools.partial(_pieces_of, tiles)
    return SourceDataset(Stitched(whole, dict(windows), load, tiles._wrapped), tiles)


def _pieces_of(tiles: SourceDataset, index: int) -> Instances | Pieces:
    if tiles._replaces("load_mask"):
        return as_source(tiles).instances(index)
    source, at = tiles._wrapped, tiles.image_info[index]["_index"]
    source, at = (source.source, source.chosen[at]) if isinstance(source, Subset) else (source, at)
    is_as_cut = not tiles._replaces("load_instances")
    return source.pieces(at) if is_as_cut and isinstance(source, TileSource) else tiles.load_instances(index)


def subset(dataset: MatterportDataset, image_ids: Iterable[int]) -> FastMaskDataset:
    """Some of any prepared matterport dataset's images, in the order given.

    Returns:
        A prepared dataset with the same classes, whose `image_info` entries are copies of theirs.

    Raises:
        ConfigError: An id is not one of the dataset's, or the dataset is not prepared.

    Example:
        >>> few = fm.subset(val, [2, 0])
        >>> few.num_images, few.image_info[0]["path"] == val.image_info[2]["path"]
        (2, True)
    """
    require_prepared(dataset)
    if not isinstance(image_ids, Iterable):
        raise ConfigError(f"subset was given {image_ids!r}. Give a list of image ids, or a range.")
    chosen, count = list(image_ids), len(dataset.image_info)
    for image_id in chosen:
        if isinstance(image_id, bool) or not (isinstance(image_id, (int, np.integer)) and 0 <= image_id < count):
            raise ConfigError(f"subset was given the image id {image_id!r}. Give whole numbers from 0 to {count - 1}.")
    return _subset(dataset, list(map(operator.index, chosen)), None)


def _subset(dataset: MatterportDataset, chosen: list[int], origin: Origin | None) -> FastMaskDataset:
    source = Subset(as_source(dataset), chosen, origin)
    return SourceDataset(source, dataset, lambda index: dataset.image_info[chosen[index]])


def folds(dataset: MatterportDataset, k: int = 5, seed: int = 0) -> list[tuple[FastMaskDataset, FastMaskDataset]]:
    """Cross-validation, in which each class's objects are spread as evenly as whole groups of images allow.

    The tiles of one image stay together, and so do the images that the config's `group` matches alike.

    Returns:
        `k` pairs of prepared datasets, `(train, val)`. Each image is in exactly one `val`.

    Raises:
        ConfigError: There are fewer groups than folds, or `k` or `seed` is not a whole number in its range.
        DataError: Some image's masks cannot be read.

    Example:
        >>> [(train.num_images, held_out.num_images) for train, held_out in fm.folds(val, k=3)]
        [(2, 1), (2, 1), (2, 1)]
    """
    if not (isinstance(k, (int, np.integer)) and k > 1):
        raise ConfigError(f"`k` is {k!r}. Give the number of folds, from 2.")
    check_options(seed)
    require_prepared(dataset)
    source = as_source(dataset)
    fold_of = fold_of_each(source, int(k), seed)
    train, val = source.origin._replace(split="train"), source.origin._replace(split="val", augment=None)
    return [
        (
            _subset(dataset, [index for index, own in fold_of.items() if own != fold], train),
            _subset(dataset, [index for index, own in fold_of.items() if own == fold], val),
        )
        for fold in range(k)
    ]
