"""Our datasets as the batch feed reads them."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any, ContextManager, Iterator

from ..cache.build import UnwritableCache
from ..core import Array, DataError, Instances
from ..formats.record import Record
from ..io import files, images
from ..sources import user as access

if TYPE_CHECKING:
    from ..sources.annotated import Provider


class OwnReader(access.Reader):
    """Takes the short ways, and no lock, wherever no code of the user's is involved."""

    def __init__(self, provider: Provider, thread_safe: bool) -> None:
        dataset = provider.dataset
        super().__init__(dataset, thread_safe)
        self._provider = provider
        self._code = dataset._user_code()
        self.store, self.split = provider.store, provider.origin.split
        self.runs_users_image = dataset._overrides("load_image")
        self.declares_inputs = dataset._overrides("mask_inputs") if self._code is None else self._code.is_declared
        if self._code is not None:
            self.owner = self._code.owner

    def fill_cache(self, n_jobs: int = -1) -> None:
        if not self.dataset._overrides("load_mask"):
            with contextlib.suppress(DataError, UnwritableCache):  # bad images come up again when they are read
                self._provider.precache(n_jobs)

    def one_turn(self) -> ContextManager[Any]:
        runs_users_code = self.runs_users_image or self.dataset._overrides("load_mask")
        return self._in_turn() if runs_users_code else contextlib.nullcontext()

    @contextlib.contextmanager
    def _in_turn(self) -> Iterator[None]:
        with super().one_turn(), self._provider.running():
            yield

    def instances(self, image_id: int, after_image: bool = False) -> Instances:
        if self.dataset._overrides("load_mask"):
            return super().instances(image_id, after_image)
        return self._provider.instances(image_id)

    def photo(self, image_id: int) -> images.Photo | None:
        return None if self.runs_users_image else self.dataset._photo(image_id)

    def image(self, image_id: int) -> Array:
        photo = self.photo(image_id)
        return super().image(image_id) if photo is None else photo.read()

    def image_range(self, image_id: int) -> tuple[float, float] | None:
        record = self.dataset.image_info[image_id].get("annotation")
        return record.source.image_range if isinstance(record, Record) else None

    def image_inputs(self, image_id: int) -> list[Any]:
        return [*super().image_inputs(image_id), *files.as_list(self.dataset.mask_inputs(image_id))]
