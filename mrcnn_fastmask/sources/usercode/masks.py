"""A user's mask code as recipes, so that the cache serves it as it serves any format."""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence

from ...cache import build, entry
from ...cache.store import Store
from ...core import Recipe, Rendering
from .. import user as access
from .cache import UserMemo


def memo_of_masks(owner: Any, method: str, inputs: Callable[[int], Any], store: Store, version: object) -> UserMemo:
    """The memo of `owner`'s method that returns `(masks, class_ids)`."""
    return UserMemo(owner, functools.partial(_encoded, owner, method), inputs, store, method, version)


def _encoded(owner: Any, method: str, image_id: int) -> bytes:
    return entry.encode(access.from_users(owner, image_id, getattr(owner, method)))


class UserRecipe(Recipe):
    """One image of a memo of masks."""

    __slots__ = ("_image_id", "_memo")

    def __init__(self, memo: UserMemo, image_id: int) -> None:
        self._memo = memo
        self._image_id = image_id

    @property
    def path(self) -> str:
        return access.name_of(self._memo.owner, self._image_id)

    def inputs(self) -> Sequence[str]:
        return [path for _, path in self._memo.files_of(self._image_id)]

    def fingerprint(self) -> bytes:
        return self._memo.fingerprint(self._image_id)

    def render(self) -> Rendering:
        return entry.decode(self._memo.compute(self._image_id))


def ensure(memo: UserMemo, image_id: int) -> build.Outcome:
    """`build.ensure` in the form that a pool runs: the dataset is shared, and a task is one number."""
    return build.ensure(memo.store, UserRecipe(memo, image_id))
