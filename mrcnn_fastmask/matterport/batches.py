"""`Batches`: the host's training inputs, as a function of a seed and an index."""

from __future__ import annotations

import contextlib
import copy
import itertools
import logging
import operator
import os
from typing import TYPE_CHECKING, Any, Generator, Iterable

import numpy as np

from ..core import Array, ConfigError, DataError, DTypeLike, bad_data, did_you_mean
from ..runtime import prefetch
from ..sources import user as access
from ..sources.image_cache import ScaledImages
from ..sources.order import Order, repeat_factors
from ..transforms.augment import Augmentation
from . import sample as samples
from .inputs import BatchBuilder
from .sample import Sample
from .trainer import read_settings
from .usable import find_usable

if TYPE_CHECKING:
    Batch = tuple[list[Array], list[Any]]

_DEFAULT_WORKERS = 4

log = logging.getLogger("mrcnn_fastmask")


class Batches:
    """What matterport's `data_generator` yields, without ever building a dense mask.

    `batches[i]` is the host's `(inputs, [])`. Passes over the usable images follow one another without a gap,
    so a batch may straddle two, and `i` may run past `len()`. Iterating yields batches without end.

    Args:
        dataset: Any prepared matterport dataset. Its masks are all loaded once, here.
        config: Any object with the attributes of the host's `Config`.
        shuffle: Give each pass its own order.
        augmentation: An imgaug augmenter, an albumentations pipeline, or `f(image, masks, rng) -> (image, masks)`
            on dense bool masks, where `rng` is a `numpy.random.Generator`.
        seed: Decides every draw. The default is a random one, or 0 with several shards, which must agree.
        shard: `(index, count)` of this training process. Shards take turns along the stream of images.
        cache_images: False, "memory" or "disk": where to keep scaled images.
        workers: Threads that compute ahead while iterating; 0 computes on demand. The default is up to 4.
        balance: Repeat images of rare classes. A number is LVIS's threshold, a share of the images;
            True takes the share of the commonest class.
        no_augmentation_sources: Sources whose images are not augmented.
        cache_bytes: The bound of `cache_images="memory"`. The default is 4 GB, or an eighth of the memory.
        thread_safe: Let several threads into your own `load_image` and `load_mask` at once.
    """

    def __init__(
        self,
        dataset: Any,
        config: Any,
        shuffle: bool = True,
        augmentation: Any = None,
        seed: int | None = None,
        shard: tuple[int, int] = (0, 1),
        cache_images: bool | str = False,
        *,
        workers: int | None = None,
        balance: bool | float = False,
        no_augmentation_sources: Iterable[str] | None = None,
        cache_bytes: int | None = None,
        thread_safe: bool = False,
    ) -> None:
        check_options(seed, shard, workers, balance)
        access.require_prepared(dataset)
        self._settings = read_settings(config)
        errors = list(access.setup_errors(dataset, config))
        if errors:
            raise DataError(*errors)
        self.dataset = dataset
        self._given_seed = seed
        self.workers = self.default_workers() if workers is None else workers
        self._augmentation = Augmentation(augmentation, self._settings.channels) if augmentation else None
        self._plain_sources = _known_sources(no_augmentation_sources, dataset)
        self._reader = access.reader_of(dataset, thread_safe)
        self._images = ScaledImages(self._reader, self._settings, cache_images, cache_bytes)
        self._assembler = BatchBuilder(self._settings)
        self._usable = find_usable(self._reader, self._settings)
        self._repeats = repeat_factors(self._usable.classes, None if balance is True else float(balance))
        self._shuffle = shuffle
        self._warned: set[int] = set()
        self._take_shard(shard)

    @staticmethod
    def default_workers() -> int:
        """Enough to stay far ahead of a GPU."""
        return min(_DEFAULT_WORKERS, prefetch.cores())

    def _take_shard(self, shard: tuple[int, int]) -> None:
        default = 0 if shard[1] > 1 else np.random.default_rng().integers(2**32)
        self.shard, self.seed = shard, int(default if self._given_seed is None else self._given_seed)
        self._order = Order(self._usable.image_ids, self._repeats, self._shuffle, self.seed)

    def for_shard(self, shard: tuple[int, int]) -> Batches:
        """The batches that this one's arguments would give with another `shard`, without reading the masks again."""
        check_options(shard=shard)
        other = copy.copy(self)
        if tuple(shard) != tuple(self.shard):
            other._take_shard(shard)
        return other

    def layout(self) -> list[tuple[tuple[int | None, ...], DTypeLike]]:
        """The shape and dtype of each of the seven inputs. A side that varies from image to image is None."""
        return self._assembler.layout(self._usable.shape or (None, None))

    @property
    def image_ids(self) -> list[int]:
        """The usable images: those that have an instance which is not a crowd."""
        return list(self._usable.image_ids)

    def __len__(self) -> int:
        """The batches that a shard needs to cover a pass."""
        return -(-self._order.pass_length // (self._settings.batch_size * self.shard[1]))

    def __getitem__(self, index: int) -> Batch:
        if operator.index(index) < 0:
            raise IndexError("Batches have no end to count back from.")
        inputs = None
        for slot in range(self._settings.batch_size):
            position = (int(index) * self._settings.batch_size + slot) * self.shard[1] + self.shard[0]
            rng = np.random.default_rng([self.seed, 1, position])
            sample = self._sample_at(position, rng)
            inputs = inputs or self._assembler.allocate(sample.plan.shape)
            active = self.dataset.source_class_ids[self.dataset.image_info[sample.image_id]["source"]]
            self._assembler.write(inputs, slot, sample, active, rng)
        return list(inputs or ()), []

    def __iter__(self) -> Generator[Batch, None, None]:
        return self.from_index(0)

    def from_index(self, start: int) -> Generator[Batch, None, None]:
        """`batches[start]`, `batches[start + 1]` and so on, computed ahead. Closing it stops the threads."""
        return _in_process(os.getpid(), prefetch.in_order(self.__getitem__, itertools.count(start), self.workers))

    def _sample_at(self, position: int, rng: np.random.Generator) -> Sample:
        for later in range(2 * self._order.pass_length):
            image_id = self._order.image_at(position + later)
            sample = self._load(image_id, rng)
            if sample is not None:
                return self._augment(sample, rng)
            self._warn_once(image_id, "has no instance any more, so the next image takes its place")
        raise bad_data("no-usable-image", "", "No image has an instance any more.", "Restore the annotations.")

    def _load(self, image_id: int, rng: np.random.Generator) -> Sample | None:
        # In the host's order, and in one turn: some datasets make the masks as they make the image.
        with self._reader.one_turn(), self._images.running():
            image = self._images.load(image_id)
            instances = self._reader.instances(image_id, after_image=not self._images.is_cached)
        access.check_sizes(self.dataset, image_id, image.original_shape, instances.shape)
        return samples.place(image_id, image, instances, self._settings, lambda most: int(rng.integers(most + 1)))

    def _augment(self, sample: Sample, rng: np.random.Generator) -> Sample:
        if self._augmentation is None or self.dataset.image_info[sample.image_id]["source"] in self._plain_sources:
            return sample
        with access.blamed(self.dataset, sample.image_id, "The augmentation"):
            result = samples.augmented(sample, self._augmentation, rng)
        if result is None:
            self._warn_once(
                sample.image_id,
                f"lost every object in {samples.AUGMENTATION_DRAWS} draws of the augmentation, so it is used as it is",
            )
        return result or sample

    def _warn_once(self, image_id: int, what: str) -> None:
        if image_id not in self._warned:
            self._warned.add(image_id)
            log.warning("%s %s.", access.name_of(self.dataset, image_id), what)


def _in_process(pid: int, batches: Generator[Batch, None, None]) -> Generator[Batch, None, None]:
    """Forked copies of an iterator would all give the same batches, or wait for threads that they do not have."""
    with contextlib.closing(batches):
        while os.getpid() == pid:
            yield next(batches)
    raise ConfigError("iter(batches) has threads of its own. Pass workers=0 and use_multiprocessing=False to Keras.")


def check_options(seed: Any = None, shard: Any = (0, 1), workers: Any = None, balance: Any = False) -> None:
    """Refuse options that make no sense, by name."""

    def is_count(value: object) -> bool:
        return isinstance(value, (int, np.integer)) and int(value) >= 0

    for name, value in (("seed", seed), ("workers", workers)):
        if value is not None and not is_count(value):
            raise ConfigError(f"`{name}` is {value!r}. Give a whole number from 0, or None.")
    if not (np.shape(shard) == (2,) and all(map(is_count, shard)) and shard[0] < shard[1]):
        raise ConfigError(f"`shard` is {shard!r}. Give (index, count), with the index from 0 to count - 1.")
    if not (isinstance(balance, (int, float)) and 0 <= balance <= 1):
        raise ConfigError(f"`balance` is {balance!r}. Give True, or a share of the images from 0 to 1.")


def _known_sources(names: Iterable[str] | None, dataset: Any) -> frozenset[str]:
    chosen = frozenset([names] if isinstance(names, str) else names or ())
    for name in sorted(chosen.difference(dataset.source_class_ids)):
        hint = did_you_mean(name, dataset.source_class_ids)
        log.warning("no_augmentation_sources names %r, which is no source of the dataset.%s", name, hint)
    return chosen
