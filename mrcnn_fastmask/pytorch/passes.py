"""`Passes`: the sampler that gives each pass its own order and its own draws."""

from __future__ import annotations

from typing import Callable, Iterator

import torch

from ..sources.order import Order, seed_for
from .items import Turn


class Passes(torch.utils.data.Sampler):  # type: ignore[misc]
    """It runs in the main process, so workers of every kind follow it. Each iteration is the next pass.

    Without a `shard`, it asks `torch.distributed` when it is used, which may be set up after the loader is made.
    """

    def __init__(self, order_for: Callable[[int], Order], seed: int | None, shard: tuple[int, int] | None) -> None:
        self._order_for, self._seed, self._given_shard = order_for, seed, shard
        self._drawn_seed = int(torch.randint(1 << 32, ())) if seed is None else seed
        self._pass_length, self._number = order_for(0).pass_length, 0

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass, as when a run is resumed."""
        self._number = epoch

    def _shard(self) -> tuple[int, int]:
        if self._given_shard is None and torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        return self._given_shard or (0, 1)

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
