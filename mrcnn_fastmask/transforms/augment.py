"""Augmentation of any kind, as one function from a sample and a generator to a sample."""

from __future__ import annotations

import contextlib
from typing import Callable, Iterator, Sequence, Tuple, Union, cast

import numpy as np

from ..core import Array, ArrayLike, Bools, ConfigError, Instances, Sample, memory
from ..runtime import generators, locks
from .augmenters import LIBRARIES, Augmenter
from .instance_map import Blended, InstanceMap
from .step_checks import USE_A_FUNCTION, refuse_unsafe_steps
from .warp import Warp, warped

Function = Callable[[Array, Bools, "np.random.Generator"], Tuple[ArrayLike, ArrayLike]]
Steps = Union[Function, Sequence["Steps"], bool, None]

DRAWS = 20  # of an augmentation that leaves no object
_CALLS_TO_TRUST = 8


class Augmentation:
    """Steps in turn. Lists of them are opened, and None is none.

    Attributes:
        warp: The first step if that is a `Warp`, for the caller to fold into the resize.
        steps: The others.
    """

    def __init__(self, given: Steps, channels: int, thread_safe: bool = False) -> None:
        steps = list(_flat(given))
        self.warp = steps[0] if steps and isinstance(steps[0], Warp) else None
        self.steps = [_Step(step, channels, thread_safe) for step in steps[self.warp is not None :]]

    @property
    def has_steps(self) -> bool:
        """Whether there is any, with the `warp`."""
        return bool(self.warp or self.steps)

    @property
    def may_run_in_background(self) -> bool:
        """Whether every step may."""
        return all(step.may_run_in_background for step in self.steps)

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        """Run the `steps`. The sample's image may be overwritten. Instances that leave the picture are left out."""
        for step in self.steps:
            sample = step(sample, rng)
        return sample

    def keeping_an_object(self, fresh_sample: Callable[[], Sample], rng: np.random.Generator) -> Sample | None:
        """The first draw that keeps an object, or None if the objects lie where the augmentation never looks."""
        for _ in range(DRAWS):
            sample = self(fresh_sample(), rng)
            if sample.instances.has_object:
                return sample
        everything = Instances.from_dense(np.ones((*sample.instances.shape, 1), bool), [1])
        if not any(len(self(Sample(fresh_sample().image, everything), rng).instances) for _ in range(DRAWS)):
            raise ConfigError("The augmentation leaves no object, even of one that fills the image. Make it milder.")
        return None


def _flat(given: Steps) -> Iterator[Function]:
    if isinstance(given, (list, tuple)) and not callable(given):  # imgaug's Sequential is a list too
        for item in given:
            yield from _flat(item)
    elif given is not None and given is not False:
        yield cast(Function, given)


class _Step:
    """A `Warp`, an imgaug augmenter, an albumentations pipeline, or a function `f(image, masks, rng)`.

    A function, like a step of the user's own in a pipeline, runs on one thread at a time unless it is `thread_safe`.
    """

    def __init__(self, given: Function, channels: int, thread_safe: bool = False) -> None:
        if not callable(given) or isinstance(given, type):
            what = f"the class {given.__name__}" if isinstance(given, type) else f"a {type(given).__name__}"
            raise ConfigError(
                f"`augmentation` is {what}. Pass an imgaug augmenter, an albumentations pipeline, "
                "an fm.Warp, a function f(image, masks, rng) -> (image, masks), or a list of those."
            )
        if type(given).__module__.startswith("torchvision."):
            raise ConfigError(
                "`augmentation` is a transform of torchvision. Pass it to pytorch.loader as `transforms`."
            )
        packages = (kind.__module__.partition(".")[0] for kind in type(given).__mro__)
        library = next((LIBRARIES[package] for package in packages if package in LIBRARIES), None)
        self._function, self._thread_safe = given, thread_safe
        self._pipeline: Augmenter | None = None if library is None else library(given)
        self._runs_user_code, self._uses_global_generators, self._calls = not isinstance(given, Warp), False, 0
        if self._pipeline is not None:
            refuse_unsafe_steps(self._pipeline, channels)
            self._runs_user_code = any(map(self._pipeline.is_users, self._pipeline.steps()))
            self._uses_global_generators = self._pipeline.seeds_global_generators()

    @property
    def may_run_in_background(self) -> bool:
        """False if it uses the global generators, or may yet turn out to: so does the thread that trains.

        Existing code often seeds them once for the image and again for its masks, and a draw in between would move
        the two apart.
        """
        return not self._uses_global_generators and (self._calls >= _CALLS_TO_TRUST or not self._runs_user_code)

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        """The sample's image may be overwritten. Instances that leave the picture are left out."""
        if not (self._runs_user_code or self._uses_global_generators):
            return self._augmented(sample, rng)
        with contextlib.nullcontext() if self._thread_safe and self.may_run_in_background else locks.user_code():
            before = generators.state()
            image, instances = self._augmented(sample, rng)
            self._uses_global_generators |= generators.state() != before
            self._calls += 1
            return Sample(memory.copy_of(image), instances)  # it may write the next image into the same buffer

    def _augmented(self, sample: Sample, rng: np.random.Generator) -> Sample:
        if isinstance(self._function, Warp):
            return warped(self._function, sample, rng)
        (image, instances), shape, dtype = sample, sample.image.shape, sample.image.dtype
        if self._pipeline is None:
            image, masks = map(np.asarray, self._function(image, instances.to_dense(), rng))
            _require_shape("image", image.shape, shape)
            _require_shape("masks", masks.shape, (*instances.shape, len(instances)))
            return Sample(image, Instances.from_dense(masks, instances.class_ids))
        instance_map = InstanceMap(instances)
        image, moved = self._pipeline(image, instance_map.map, int(rng.integers(1 << 31)))
        if image.dtype != dtype:
            raise ConfigError(
                f"The augmentation turned {dtype} pixels into {image.dtype}, and the mean is subtracted afterwards. "
                "Remove steps such as Normalize, ToFloat and ToTensor."
            )
        image = np.atleast_3d(image)
        _require_shape("image", image.shape, shape)
        _require_shape("masks", moved.shape, instances.shape)
        try:
            return Sample(image, instance_map.read(moved))
        except Blended:
            raise ConfigError(f"A step of the augmentation blends or repaints masks. {USE_A_FUNCTION}") from None


def _require_shape(what: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if shape != expected:
        raise ConfigError(
            f"The augmentation turned {what} of shape {expected} into {shape}. The model's input size is fixed, so "
            "resize or pad back to it; to drop an instance, empty its mask and keep its plane."
        )
