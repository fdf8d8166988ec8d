"""`Batches`: the host's training inputs, as a function of a seed and an index."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import operator
import os
import secrets
from typing import Callable, Generator, Iterable, List, Tuple

from ..core import Array, ConfigError, DataError, DTypeLike, Source, bad_data, log, size_text
from ..io import files
from ..runtime import generators, prefetch
from ..sources import gate
from ..sources.base import MatterportDataset, require_prepared
from ..sources.feed import Feed, Loaded, known_sources
from ..sources.image_cache import ScaledSample, ScaledSamples
from ..sources.order import Order, check_options, repeat_factors, seed_for
from ..sources.usable import find_usable
from ..sources.user import as_source, store_of
from ..transforms import augment
from . import inputs
from .trainer import Trainer

Batch = Tuple[List[Array], List[Array]]

_DEFAULT_WORKERS = 4


class Batches:
    """What matterport's `data_generator` yields, without ever building a dense mask.

    `batches[i]` is the host's `(inputs, [])`. Passes over the usable images follow one another without a gap,
    so a batch may straddle two, and `i` may run past `len()`. Iterating yields batches without end.
    The inputs are images, image_meta, rpn_match, rpn_bbox, gt_class_ids, gt_boxes and gt_masks.

    Args:
        dataset: Any prepared matterport dataset. Its masks are all loaded once, here.
        config: Any object with the attributes of the host's `Config`.
        shuffle: Give each pass its own order.
        augmentation: A `Warp`, an imgaug augmenter, an albumentations pipeline, `f(image, masks, rng) -> (image,
            masks)` on dense bool masks with a `numpy.random.Generator`, or a list of those. The `augment` of the
            dataset's config comes before it, unless this is False.
        seed: Decides every draw. The default is a random one, or 0 with several shards, which must agree.
        shard: `(index, count)` of this training process. Shards take turns along the stream of images.
        cache_images: False, "memory" or "disk": where to keep scaled images.
        workers: Threads that compute ahead while iterating; 0 computes on demand. The default is up to 4.
        balance: Repeat images of rare classes. A number is LVIS's threshold, a share of the images;
            True takes the share of the commonest class.
        negatives: The share of each pass for images without instances, which take turns. With 0 they are skipped.
        no_augmentation_sources: Sources whose images are not augmented.
        cache_bytes: The bound of `cache_images="memory"`. The default is 4 GB, or an eighth of the memory.
        thread_safe: Let several threads into your own `load_image`, `load_mask` and augmentation at once.

    Raises:
        DataError: Validation would report an error, and finding it takes no decoding. It lists every bad image.
            A photo that does not decode raises when its batch is due.
        ConfigError: An option or the config is wrong, or the augmentation would leave masks behind.

    Example:
        >>> train = fm.load_dataset("fastmask-demo/dataset.yaml", "train")
        >>> inputs, _ = fm.Batches(train, config, seed=0)[0]  # the host's Config, with 2 images of 128 x 128
        >>> [array.shape for array in inputs]
        [(2, 128, 128, 3), (2, 16), (2, 4092, 1), (2, 256, 4), (2, 100), (2, 100, 4), (2, 56, 56, 100)]
    """

    def __init__(
        self,
        dataset: MatterportDataset,
        config: object,
        shuffle: bool = True,
        augmentation: augment.Steps = None,
        seed: int | None = None,
        shard: tuple[int, int] = (0, 1),
        cache_images: bool | str = False,
        *,
        workers: int | None = None,
        balance: bool | float = False,
        negatives: float = 0,
        no_augmentation_sources: Iterable[str] | None = None,
        cache_bytes: int | None = None,
        thread_safe: bool = False,
    ) -> None:
        check_options(seed, shard, workers, balance, negatives)
        require_prepared(dataset)
        self.dataset, self._source = dataset, as_source(dataset, thread_safe)
        self._trainer = trainer = Trainer.of(config)
        gate.raise_errors(gate.setup_findings(self._source, trainer.num_classes, trainer.name))
        self._given_seed = seed
        self.workers = self.default_workers() if workers is None else workers
        samples = ScaledSamples(self._source, trainer.resize, cache_images, cache_bytes, store_of(dataset))
        plain_sources = known_sources(no_augmentation_sources, dataset)
        self._feed = Feed(self._source, samples, augmentation, trainer.channels, plain_sources, thread_safe)
        before = generators.state()
        self._usable = find_usable(
            self._source,
            samples.instances,
            trainer.resize,
            store_of(dataset),
            lambda is_empty: is_empty and negatives > 0,
        )
        _check_sizes(self._source, self._usable.shapes, trainer)
        if self.workers and not thread_safe and generators.state() != before and self._seeds_generators():
            log.warning("The dataset seeds a global random generator, so no batch is computed ahead. Give it its own.")
            self.workers = 0
        self._repeats = repeat_factors(self._usable.classes, None if balance is True else float(balance))
        self._shuffle, self._negatives, self._empty = shuffle, negatives, frozenset(self._usable.empty_ids)
        self._take_shard(shard)

    @staticmethod
    def default_workers() -> int:
        """Enough to stay far ahead of a GPU."""
        return min(_DEFAULT_WORKERS, prefetch.cores())

    def _seeds_generators(self) -> bool:
        """If so, a draw by the thread that trains would change an image and not its masks."""
        states = [(self._source[self._usable.image_ids[0]], generators.state())[1] for _ in range(2)]
        return states[0] == states[1]

    def _take_shard(self, shard: tuple[int, int]) -> None:
        self.shard, self.seed = shard, seed_for(shard, self._given_seed, secrets.randbits(32))
        self._order = Order(
            self._usable.image_ids, self._repeats, self._shuffle, self.seed, self._usable.empty_ids, self._negatives
        )

    def for_shard(self, shard: tuple[int, int]) -> Batches:
        """The batches that this one's arguments would give with another `shard`, without reading the masks again."""
        check_options(shard=shard)
        other = copy.copy(self)
        if tuple(shard) != tuple(self.shard):
            other._take_shard(shard)
        return other

    def layout(self) -> list[tuple[tuple[int | None, ...], DTypeLike]]:
        """The shape and dtype of each of the seven inputs. A side that varies from image to image is None."""
        shapes = list(self._usable.shapes)
        return inputs.layout(self._trainer, shapes[0] if len(shapes) == 1 else (None, None))

    @property
    def image_ids(self) -> list[int]:
        """The usable images: those that have an instance which is not a crowd."""
        return list(self._usable.image_ids)

    def __len__(self) -> int:
        """The batches that a shard needs to cover a pass."""
        return -(-self._order.pass_length // (self._trainer.batch_size * self.shard[1]))

    def __getitem__(self, index: int) -> Batch:
        if operator.index(index) < 0:
            raise IndexError("Batches have no end to count back from.")
        return self._assembled(self._loaded(int(index)))

    def __iter__(self) -> Generator[Batch, None, None]:
        return self.from_index(0)

    def from_index(self, start: int) -> Generator[Batch, None, None]:
        """`batches[start]`, `batches[start + 1]` and so on, computed ahead. Closing it stops the threads."""
        return _in_process(os.getpid(), prefetch.in_order(self._ahead, itertools.count(start), self.workers))

    def _ahead(self, index: int) -> Callable[[], Batch]:
        """Do as much of a batch as another thread may, and give the function that does the rest."""
        if self._feed.augmentation.may_run_in_background:
            batch = self[index]
            if self._feed.augmentation.may_run_in_background:  # else it has only now used a global generator
                return lambda: batch
        return functools.partial(self._assembled, list(self._loaded(index)))

    def _loaded(self, index: int) -> Iterable[Loaded]:
        slots = range(index * self._trainer.batch_size, (index + 1) * self._trainer.batch_size)
        return (files.patiently(functools.partial(self._load, slot * self.shard[1] + self.shard[0])) for slot in slots)

    def _load(self, position: int) -> Loaded:
        rng = self._order.generator_at(position)
        for later in range(2 * self._order.pass_length):
            image_id = self._order.image_at(position + later)
            sample = self._sample(image_id)
            if sample is not None:
                inputs.check_channels(self._trainer, *sample, self._source.info(image_id).name)
                loaded = self._feed.placed(image_id, sample, rng)
                if loaded.sample.instances.has_object or (image_id in self._empty and not sample.instances.has_object):
                    return loaded
            self._feed.warn_once(image_id, "has no instance any more, so the next image takes its place")
        raise bad_data("no-usable-image", "", "No image has an instance any more.", "Restore the annotations.")

    def _sample(self, image_id: int) -> ScaledSample | None:
        try:
            return self._feed.samples[image_id]
        except DataError as error:
            if error.findings[0].code == "no-mask-source":  # its last row has been deleted from a table
                return None
            raise

    def _assembled(self, samples: Iterable[Loaded]) -> Batch:
        builder = None
        for slot, loaded in enumerate(samples):
            builder = builder or inputs.BatchBuilder(self._trainer, loaded.sample.placement.shape)
            builder.write(slot, self._feed.augmented(loaded), loaded.image_id, loaded.info, loaded.rng)
        return list(builder.inputs if builder else ()), []


def _in_process(pid: int, batches: Generator[Callable[[], Batch], None, None]) -> Generator[Batch, None, None]:
    """Forked copies of an iterator would all give the same batches, or wait for threads that they do not have."""
    with contextlib.closing(batches):
        while os.getpid() == pid:
            yield next(batches)()
    raise ConfigError("iter(batches) has threads of its own. Pass workers=0 and use_multiprocessing=False to Keras.")


def _check_sizes(source: Source, shapes: dict[tuple[int, int], int], trainer: Trainer) -> None:
    def becomes(shape: tuple[int, int]) -> str:
        return f"{source.info(shapes[shape]).name} becomes {size_text(shape)}"

    mode, fix = f"With IMAGE_RESIZE_MODE {trainer.resize.mode!r}", 'Use "square" or "crop"'
    if len(shapes) > 1 and trainer.batch_size > 1:
        sizes = " and ".join(map(becomes, list(shapes)[:2]))
        raise ConfigError(f"{mode}, {sizes}, and a batch needs one size. {fix}, or a batch size of 1.")
    for shape in [shape for shape in shapes if shape != trainer.anchor_frame][:1]:
        frame = size_text(trainer.anchor_frame)
        log.warning("%s, %s, but training's anchors are for %s. %s.", mode, becomes(shape), frame, fix)
