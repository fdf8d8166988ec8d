"""The samplers that give each pass its own draws. They run in the main process, so workers of any kind follow them."""

from __future__ import annotations

import itertools
from typing import Any, Callable, Iterator, Sequence

import numpy as np
import torch

from ..sources.order import Order, seed_for
from .items import Turn


class Passes(torch.utils.data.Sampler):  # type: ignore[misc]
    """Each iteration is the next pass, in its own order.

    Without a `shard`, it asks `torch.distributed` when it is used, which may be set up after the loader is made.
    """

    def __init__(self, order_for: Callable[[int], Order], seed: int | None, shard: tuple[int, int] | None) -> None:
        self._order_for, self._seed, self._given_shard = order_for, seed, shard
        self._drawn_seed = _seed_of(seed)
        self._pass_length, self._number = order_for(0).pass_length, 0

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass, as when a run is resumed."""
        self._number = epoch

    def _shard(self) -> tuple[int, int]:
        return self._given_shard or _own_shard()

    def __len__(self) -> int:
        """The same for every shard. The last ones make it up from the start of the pass."""
        return -(-self._pass_length // self._shard()[1])

    def __iter__(self) -> Iterator[Turn]:
        (index, count), number = self._shard(), self._number
        self._number += 1
        order, slots = self._order_for(seed_for((index, count), self._seed, self._drawn_seed)), len(self) * count
        for slot in range(index, slots, count):
            image_id = order.image_at(number * self._pass_length + slot % self._pass_length)
            yield Turn(image_id, order.generator_at(number * slots + slot))


class UsersPasses(torch.utils.data.Sampler):  # type: ignore[misc]
    """A user's sampler, or batch sampler. Its draws follow the epoch that was set on it or on this, and its rank."""

    def __init__(self, sampler: Any, image_ids: Sequence[int], seed: int | None) -> None:
        self._sampler, self._image_ids, self._seed = sampler, image_ids, _seed_of(seed)
        self._inner = getattr(sampler, "sampler", sampler)
        self._epoch = self._passes_since = 0

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass, also of the user's sampler."""
        self._epoch, self._passes_since = epoch, 0
        if hasattr(self._inner, "set_epoch"):
            self._inner.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> Iterator[Turn | list[Turn]]:
        if getattr(self._inner, "epoch", self._epoch) != self._epoch:
            self._epoch, self._passes_since = self._inner.epoch, 0
        key, slots = (
            [self._seed, self._epoch + self._passes_since, getattr(self._inner, "rank", _own_shard()[0])],
            itertools.count(),
        )
        self._passes_since += 1

        def turn(index: int) -> Turn:
            return Turn(self._image_ids[index], np.random.default_rng([*key, next(slots)]))

        for item in self._sampler:
            yield list(map(turn, item)) if np.ndim(item) else turn(item)


def _seed_of(given: int | None) -> int:
    return int(torch.randint(1 << 32, ())) if given is None else given


def _own_shard() -> tuple[int, int]:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1
