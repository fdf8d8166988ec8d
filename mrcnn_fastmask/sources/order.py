"""Which image stands at each position of an endless stream of passes."""

from __future__ import annotations

import collections
from typing import Collection, Sequence

import numpy as np

from ..core import ConfigError, Floats, Ints


def repeat_factors(classes_per_image: Sequence[Collection[int]], threshold: float | None) -> Floats:
    """LVIS's: a class in a share f of the images has the factor max(1, sqrt(threshold / f)), and an image has
    the highest of its classes. Without a threshold, it is the share of the commonest class.
    """
    images = collections.Counter(class_id for classes in classes_per_image for class_id in classes)
    wanted = max(images.values()) if threshold is None else threshold * len(classes_per_image)
    rarest = np.array([min(images[class_id] for class_id in classes) for classes in classes_per_image])
    factors: Floats = np.sqrt(wanted / rarest).clip(min=1)
    return factors


class Order:
    """Passes of equal length, in which each image appears `repeats` times on average and at least once.

    The `empty_ids` make up the share `negatives` of each pass, or less if there are fewer. They take turns.
    """

    def __init__(
        self,
        image_ids: Sequence[int],
        repeats: Floats,
        shuffle: bool,
        seed: int,
        empty_ids: Sequence[int] = (),
        negatives: float = 0,
    ) -> None:
        self._image_ids = np.array(image_ids)
        self._fractions, whole = np.modf(repeats)
        self._whole = whole.astype(np.intp)
        self._extra = round(float(self._fractions.sum()))
        self._shuffle, self._seed = shuffle, seed
        self._recent: dict[int, Ints] = {}
        positives = int(self._whole.sum()) + self._extra
        self._empty_ids = np.array(empty_ids, self._image_ids.dtype)
        self._empty_ids = np.random.default_rng([seed, 2]).permutation(self._empty_ids) if shuffle else self._empty_ids
        wanted = max(1, round(positives * negatives / (1 - negatives))) if negatives else 0
        self._negatives = min(wanted, len(empty_ids))
        self.pass_length = positives + self._negatives

    def image_at(self, position: int) -> int:
        """A function of the seed and `position` alone."""
        number, within = divmod(position, self.pass_length)
        order = self._recent.get(number)
        if order is None:
            order = self._make_pass(number)
            # Replaced and not edited, since other threads are reading it.
            self._recent = {**{n: old for n, old in self._recent.items() if abs(n - number) == 1}, number: order}
        return int(order[within])

    def generator_at(self, position: int) -> np.random.Generator:
        """For all that is drawn for the sample there."""
        return np.random.default_rng([self._seed, 1, position])

    def _make_pass(self, number: int) -> Ints:
        rng = np.random.default_rng([self._seed, 0, number])
        counts = self._whole.copy()
        if self._extra:
            # Evenly spaced marks along the shuffled fractions give each its chance, and a total that never varies.
            turn = rng.permutation(len(counts))
            ends = np.cumsum(self._fractions[turn])
            marks = (np.arange(self._extra) + rng.random()) * ends[-1] / self._extra
            np.add.at(counts, turn[ends[:-1].searchsorted(marks, side="right")], 1)
        order = np.repeat(self._image_ids, counts)
        if self._negatives:
            due = np.roll(self._empty_ids, -number * self._negatives)[: self._negatives]
            order = np.concatenate([order, due])  # evenly spaced, they might all fall to one shard
        return rng.permutation(order) if self._shuffle else order


def seed_for(shard: tuple[int, int], given: int | None, drawn: int) -> int:
    """Shards must agree on it, so none of several takes one that it has drawn."""
    return int(given) if given is not None else 0 if shard[1] > 1 else drawn


def check_options(
    seed: int | None = None,
    shard: tuple[int, int] = (0, 1),
    workers: int | None = None,
    balance: float = False,
    negatives: float = 0,
) -> None:
    """Refuse a feed's options that make no sense, by name."""

    def is_count(value: object) -> bool:
        return isinstance(value, (int, np.integer)) and int(value) >= 0

    for name, value in (("seed", seed), ("workers", workers)):
        if value is not None and not is_count(value):
            raise ConfigError(f"`{name}` is {value!r}. Give a whole number from 0, or None.")
    if not (np.shape(shard) == (2,) and all(map(is_count, shard)) and shard[0] < shard[1]):
        raise ConfigError(f"`shard` is {shard!r}. Give (index, count), with the index from 0 to count - 1.")
    if not (isinstance(balance, (int, float)) and 0 <= balance <= 1):
        raise ConfigError(f"`balance` is {balance!r}. Give True, or a share of the images from 0 to 1.")
    if isinstance(negatives, bool) or not (isinstance(negatives, (int, float, np.floating)) and 0 <= negatives < 1):
        raise ConfigError(f"`negatives` is {negatives!r}. Give a share of each pass, from 0 to below 1, such as 0.1.")
