"""Running the host's own generator on one image, to see what it would have built."""

from __future__ import annotations

import contextlib
import copy
import random
from typing import Callable

import numpy as np

from ..core import Array, Bools, ConfigError, Ints, Sample
from ..runtime import generators
from ..sources.base import MatterportDataset
from .hosts import Request, replaced
from .trainer import Trainer


class Skipped(KeyboardInterrupt):
    """The host keeps passing the image over. Its loop swallows every other kind of exception, and never ends."""


class _OneImage:
    """A dataset in which the host finds one image, already loaded, so that random loaders give both the same."""

    def __init__(self, dataset: MatterportDataset, image_id: int, sample: Sample, tries: int) -> None:
        self._dataset, self._sample, self._tries = dataset, sample, tries
        self.image_ids = np.array([image_id])

    def __getattr__(self, name: str) -> object:
        return getattr(self._dataset, name)

    def load_image(self, image_id: int) -> Array:
        self._tries -= 1
        if self._tries < 0:
            raise Skipped
        return self._sample.image.copy()

    def load_mask(self, image_id: int) -> tuple[Bools, Ints]:
        return self._sample.instances.to_dense(), self._sample.instances.class_ids.copy()


def with_attributes(config: object, **attributes: object) -> object:
    """A copy of a config."""
    clone = copy.copy(config)
    vars(clone).update(attributes)
    return clone


def host_inputs(request: Request, config: object, image_id: int, sample: Sample, seed: int) -> tuple[list[Array], bool]:
    """The host's inputs for a batch of this one image, and whether it drew random numbers, other than for a crop.

    Where its mini-mask step raises, as it does on recent scikit-image, the masks are full-size.
    """
    crops = Trainer(config).resize.mode == "crop"
    tries = 100 if crops else 8  # it gives up by itself after 6 errors
    changes = {"dataset": _OneImage(request.dataset, image_id, sample, tries), "config": config}
    changes.update(shuffle=False, augmentation=None, batch_size=1)
    arguments = {name: changes.get(name, value) for name, value in request.arguments.items()}
    with contextlib.ExitStack() as stack:
        stack.enter_context(generators.borrowed(seed))
        for namespace in (request.factory.home, getattr(request.factory.home.get("utils"), "__dict__", {})):
            if "minimize_mask" in namespace:
                stack.enter_context(replaced(namespace, "minimize_mask", _or_full_size(namespace["minimize_mask"])))
        try:
            generator = request.factory.original(**arguments)
            batch = generator[0] if hasattr(generator, "__getitem__") else next(generator)
        except Exception as error:
            raise ConfigError(
                f"{request.factory} raised {type(error).__name__}: {error}. accelerate needs it to work once, to "
                "check that both build the same batches; mend it, or feed the model with iter(fm.Batches(...))."
            ) from error
        drew = np.random.random_sample() != np.random.RandomState(seed).random_sample()
        drew |= not crops and random.random() != random.Random(seed).random()
    return list(map(np.asarray, [*batch[0], *batch[1]])), drew


def _or_full_size(minimize: Callable[..., Array]) -> Callable[..., Array]:
    def attempt(bbox: Ints, mask: Array, *rest: object, **options: object) -> Array:
        try:
            return minimize(bbox, mask, *rest, **options)
        except Exception:
            return mask

    return attempt
