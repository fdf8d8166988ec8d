"""`Feed`: what every trainer's feed does to an image, from the cache of images to the last augmentation."""

from __future__ import annotations

from typing import Iterable, NamedTuple

import numpy as np

from ..core import ImageInfo, Source, did_you_mean, log, user_errors
from ..transforms import augment
from ..transforms.resize import Placed
from ..transforms.warp import Draw, Warp
from .base import MatterportDataset
from .image_cache import ScaledSample, ScaledSamples

_UNAUGMENTED = f"lost every object in {augment.DRAWS} draws of the augmentation, so it is used as it is"


class Loaded(NamedTuple):
    """A sample before the steps of its augmentation, and the generator of all its draws."""

    image_id: int
    info: ImageInfo
    sample: Placed
    rng: np.random.Generator


class Feed:
    """The `augment` of the source's config comes before `augmentation`, unless that is False."""

    def __init__(
        self,
        source: Source,
        samples: ScaledSamples,
        augmentation: augment.Steps,
        channels: int,
        plain_sources: frozenset[str],
        thread_safe: bool,
    ) -> None:
        self.source, self.samples, self._plain_sources = source, samples, plain_sources
        own = None if augmentation is False else source.origin.augment
        self.augmentation = augment.Augmentation([Warp(**own) if own else None, augmentation], channels, thread_safe)
        self._warned: set[int] = set()

    def augments(self, info: ImageInfo) -> bool:
        """Whether anything random is done to an image."""
        return self.augmentation.has_steps and info.source not in self._plain_sources

    def placed(self, image_id: int, sample: ScaledSample, rng: np.random.Generator) -> Loaded:
        """In the input's frame, through a leading `Warp`. This much may run on any thread."""
        (image, instances), resize, warp = sample, self.samples.resize, self.augmentation.warp
        info = self.source.info(image_id)

        def pick(most: int) -> int:
            return int(rng.integers(most + 1))

        if warp is not None and self.augments(info):
            for _ in range(augment.DRAWS):
                draw = Draw(warp, instances, resize.chosen_placement(instances, pick), rng)
                if draw.instances.has_object or not instances.has_object:
                    return Loaded(image_id, info, draw.placed(image), rng)
            self.warn_once(image_id, _UNAUGMENTED)
        return Loaded(image_id, info, resize.place(image, instances, pick), rng)

    def augmented(self, loaded: Loaded) -> Placed:
        """After the other steps."""
        augmentation = self.augmentation
        if not (augmentation.steps and self.augments(loaded.info)):
            return loaded.sample
        with user_errors(loaded.info.name, "The augmentation"):
            if loaded.sample.instances.has_object:
                result = augmentation.keeping_an_object(loaded.sample.padded, loaded.rng)
            else:
                result = augmentation(loaded.sample.padded(), loaded.rng)
        if result is None:
            self.warn_once(loaded.image_id, _UNAUGMENTED)
            return loaded.sample
        return loaded.sample._replace(image=result.image, instances=result.instances)

    def warn_once(self, image_id: int, what: str) -> None:
        """Log a sentence that starts with the image's name."""
        if image_id not in self._warned:
            self._warned.add(image_id)
            log.warning("%s %s.", self.source.info(image_id).name, what)


def known_sources(names: Iterable[str] | None, dataset: MatterportDataset) -> frozenset[str]:
    """`no_augmentation_sources`, with a warning for each that the dataset lacks."""
    chosen = frozenset([names] if isinstance(names, str) else names or ())
    for name in sorted(chosen.difference(dataset.source_class_ids)):
        hint = did_you_mean(name, dataset.source_class_ids)
        log.warning("no_augmentation_sources names %r, which is no source of the dataset.%s", name, hint)
    return chosen
