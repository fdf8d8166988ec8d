"""Reading through the cache: keys, hits, and renders that are safe to store."""

from __future__ import annotations

import hashlib
from typing import Callable, Sequence, TypeVar

from ..core import Recipe, Rendering, bad_data
from ..io import files
from . import entry
from .store import Store

T = TypeVar("T")


def key_of(fingerprint: bytes) -> bytes:
    """The key under which the result for a fingerprint is stored."""
    return hashlib.sha256(fingerprint).digest()[:16]


def stored(recipe: Recipe, store: Store) -> Rendering | None:
    """The entry for the recipe's present inputs, if there is one."""
    payload = store.get(key_of(recipe.fingerprint()))
    try:
        return None if payload is None else entry.decode(payload)
    except entry.DECODE_ERRORS:
        return None


def render(recipe: Recipe) -> tuple[bytes, Rendering]:
    """Render, and give the key of the inputs that were really read."""
    return unchanged_during(recipe.render, recipe.fingerprint, recipe.path, recipe.inputs)


def unchanged_during(
    compute: Callable[[], T], fingerprint: Callable[[], bytes], path: str, inputs: Callable[[], Sequence[str]] = tuple
) -> tuple[bytes, T]:
    """A key and a result that belong together.

    A file that is saved between hashing and reading would put a new result under the old key, to be served when
    the edit is undone. So the inputs are looked at again afterwards.
    """

    def state() -> tuple[bytes, list[files.Signature]]:
        return fingerprint(), list(map(files.signature, inputs()))

    for _ in range(3):
        before = state()
        result = compute()
        if state() == before:
            return key_of(before[0]), result
    raise bad_data(
        "unstable-file",
        path,
        "The files behind it changed each time they were read.",
        "Wait until they are saved, and do not declare as an input a file that rendering writes.",
    )


def fetch(recipe: Recipe, store: Store) -> Rendering:
    """From the cache; a miss renders and stores."""
    rendering = stored(recipe, store)
    if rendering is None:
        key, rendering = render(recipe)
        store.offer(key, entry.encode(rendering))
    return rendering
