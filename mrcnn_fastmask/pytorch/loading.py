"""`as_dataset` and `loader`: any matterport dataset for torchvision."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Iterable, Sequence

import numpy as np
import torch

from ..cache.temporary import SharedStore
from ..core import ConfigError, did_you_mean
from ..sources import gate
from ..sources.base import MatterportDataset, require_prepared
from ..sources.feed import Feed, known_sources
from ..sources.image_cache import ScaledSamples
from ..sources.order import Order, check_options, repeat_factors
from ..sources.usable import Usable, find_usable
from ..sources.user import as_source, store_of
from ..transforms import augment
from ..transforms.resize import Resize
from . import models
from .items import Form, Item, Items, Transforms, check_pixels
from .passes import Passes, UsersPasses
from .trainer import TorchTrainer

_AS_IT_IS = Resize("none", 0, 0, 0)


def as_dataset(
    dataset: MatterportDataset,
    masks: str = "dense",
    augmentation: augment.Steps = None,
    transforms: Transforms | None = None,
    *,
    crowds: bool = False,
) -> Items:
    """A map-style torch dataset of every image, also those without objects.

    Args:
        dataset: Any prepared matterport dataset. Its masks are all loaded once, here.
        masks: "dense" for uint8 `[N, H, W]`, or "compact" for `CompactMasks`.
        augmentation: As for `Batches`. Its draws follow from torch's generator.
        transforms: `f(image, target) -> (image, target)`, such as torchvision's v2 transforms. It comes last, and is
            given dense masks.
        crowds: Keep crowds, with `iscrowd` 1, for evaluation. The model would train on them as on objects.

    Returns:
        Items of `(image, target)`. The image is float32 `[C, H, W]` in 0..1. The target has `boxes` (float32 `[N, 4]`
        of x1, y1, x2, y2, half-open), `labels`, `masks`, `area`, `iscrowd` and `image_id`.

    Raises:
        DataError: As `Batches` does; or the pixels are deeper than 8 bits, and have no `image_range`.
        ConfigError: An option is wrong.

    Example:
        >>> image, target = pytorch.as_dataset(val)[0]
        >>> image.dtype, sorted(target)
        (torch.float32, ['area', 'boxes', 'image_id', 'iscrowd', 'labels', 'masks'])
    """
    return _prepared(dataset, Form(_is_compact(masks), transforms, (), None, crowds), augmentation)[0]


def loader(
    dataset: MatterportDataset,
    batch_size: int = 1,
    shuffle: bool | None = None,
    *,
    masks: str = "compact",
    model: torch.nn.Module | None = None,
    augmentation: augment.Steps = None,
    transforms: Transforms | None = None,
    seed: int | None = None,
    shard: tuple[int, int] | None = None,
    balance: bool | float = False,
    negatives: float | None = None,
    cache_images: bool | str = False,
    cache_bytes: int | None = None,
    no_augmentation_sources: Iterable[str] | None = None,
    crowds: bool = False,
    **options: Any,
) -> torch.utils.data.DataLoader:
    """A `DataLoader` of one pass. Each iteration over it has a new order and new draws.

    Args:
        dataset, masks, augmentation, transforms, crowds: As for `as_dataset`.
        shuffle: The default is True, unless you pass a sampler.
        model: The Mask R-CNN to resize for, in the workers. With `transforms`, the resize is left to the model.
        seed: Decides the order and every draw. The default is drawn from torch's generator, or 0 with several shards.
        shard: `(index, count)` of this process. The default is its rank and world size under `torch.distributed`.
        negatives: The share of each pass for images without objects. By default each of them comes once.
        balance, cache_images, cache_bytes, no_augmentation_sources: As for `Batches`.
        options: For `DataLoader`, such as `num_workers`.

    Returns:
        Batches of `(images, targets)`, two lists of what `as_dataset` gives. `.sampler.set_epoch(n)` chooses a pass.

    Raises:
        DataError: As `as_dataset` does; or the model has another number of classes or channels.
        ConfigError: An option is wrong.

    Example:
        >>> images, targets = next(iter(pytorch.loader(val, batch_size=2, seed=0)))
        >>> len(images), type(targets[0]["masks"]).__name__
        (2, 'CompactMasks')
    """
    check_options(seed, shard or (0, 1), None, balance, negatives or 0)
    own = _check_passed_on(options, bool(shuffle or balance) or (shard, negatives) != (None, None))
    network = None if model is None else models.mask_rcnn_in(model)
    fits, channels = ((), None) if network is None else (models.fits_of(network.transform), models.channels_of(network))
    items, usable = _prepared(
        dataset,
        Form(_is_compact(masks), transforms, fits, channels, crowds),
        augmentation,
        network=network,
        with_empty=negatives != 0,
        no_augmentation_sources=no_augmentation_sources,
        cache_images=cache_images,
        cache_bytes=cache_bytes,
        has_workers=bool(options.get("num_workers")),
    )
    if own:
        options[own] = UsersPasses(options[own], items.image_ids, seed)
    else:
        order_for = functools.partial(_order, usable, shuffle is None or shuffle, balance, negatives)
        options["sampler"] = Passes(order_for, seed, shard)
    return torch.utils.data.DataLoader(items, batch_size, **{"collate_fn": _as_lists, **options})


def _is_compact(masks: str) -> bool:
    if masks not in ("compact", "dense"):
        raise ConfigError(f'`masks` is {masks!r}. Use "compact" or "dense".')
    return masks == "compact"


def _check_passed_on(options: dict[str, Any], chooses_order: bool) -> str | None:
    """Gives the name of the user's sampler, if they have one."""
    known = [*inspect.signature(torch.utils.data.DataLoader.__init__).parameters, *inspect.signature(loader).parameters]
    for name in options.keys() - known:
        raise ConfigError(f"Neither the loader nor a DataLoader has the option {name!r}.{did_you_mean(name, known)}")
    own = next((name for name in ("batch_sampler", "sampler") if options.get(name) is not None), None)
    if own and chooses_order:
        raise ConfigError("Your sampler decides the order. Leave out shuffle, shard, balance and negatives.")
    return own


def _prepared(
    dataset: MatterportDataset,
    form: Form,
    augmentation: augment.Steps,
    *,
    network: torch.nn.Module | None = None,
    with_empty: bool = True,
    no_augmentation_sources: Iterable[str] | None = None,
    cache_images: bool | str = False,
    cache_bytes: int | None = None,
    has_workers: bool = False,
) -> tuple[Items, Usable]:
    if isinstance(dataset, torch.utils.data.Dataset) and not hasattr(dataset, "image_info"):
        raise ConfigError("That is a torch dataset. Pass the one of fm.load_dataset; for a part of it, fm.subset.")
    require_prepared(dataset)
    source, num_classes = as_source(dataset), None if network is None else models.num_classes_of(network)
    gate.raise_errors(gate.setup_findings(source, num_classes, type(network).__name__, TorchTrainer.CLASSES))
    resize = form.fits[-1] if form.fits and not form.transforms else _AS_IT_IS
    shared = SharedStore(cache_bytes) if cache_images == "memory" and has_workers else None
    samples = ScaledSamples(source, resize, cache_images, cache_bytes, store_of(dataset), shared)
    # An object that the resize loses keeps its box, as in the stock model, so it is not asked what is left.
    needs_objects = gate.needs_objects(source.origin.split) or not with_empty
    usable = find_usable(
        source, samples.instances, _AS_IT_IS, store_of(dataset), lambda is_empty: with_empty, needs_objects
    )
    first = source.indices()[0]
    pixels = np.atleast_3d(samples[first].pixels)
    check_pixels(pixels, form.channels, source.info(first).name)
    plain_sources = known_sources(no_augmentation_sources, dataset)
    feed = Feed(source, samples, augmentation, pixels.shape[2], plain_sources, thread_safe=False)
    return Items(feed, list(source.indices()), form), usable


def _order(usable: Usable, shuffle: bool, balance: bool | float, negatives: float | None, seed: int) -> Order:
    image_ids, empty_ids = usable.image_ids, usable.empty_ids
    repeats = repeat_factors(usable.classes, None if balance is True else balance) if image_ids else np.zeros(0)
    if negatives is not None and image_ids:
        return Order(image_ids, repeats, shuffle, seed, empty_ids, negatives)
    by_id = np.argsort([*image_ids, *empty_ids])
    return Order(sorted(image_ids + empty_ids), np.append(repeats, np.ones(len(empty_ids)))[by_id], shuffle, seed)


def _as_lists(items: Sequence[Item]) -> tuple[list[torch.Tensor], list[dict[str, Any]]]:
    return [image for image, _ in items], [target for _, target in items]
