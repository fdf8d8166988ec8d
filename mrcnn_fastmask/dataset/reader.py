"""Our datasets as the batch feed reads them."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any, ContextManager, Iterator

from .. import access, files
from ..cache.build import UnwritableCache
from ..errors import DataError
from ..instances import Instances

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from .provider import Provider


class OwnReader(access.Reader):
    """Takes the short ways, and no lock, wherever no code of the user's is involved."""

    def __init__(self, provider: Provider, thread_safe: bool) -> None:
        dataset = provider.dataset
        super().__init__(dataset, thread_safe)
        self._provider = provider
        self._code = dataset._user_code()
        self.store = provider.store
        self.runs_users_image = dataset._overrides("load_image")
        self.declares_inputs = dataset._overrides("mask_inputs") if self._code is None else self._code.is_declared
        if self._code is not None:
            self.owner = self._code.owner

    def fill_cache(self) -> None:
        if not self.dataset._overrides("load_mask"):
            with contextlib.suppress(DataError, UnwritableCache):  # bad images come up again when they are read
                self._provider.precache(-1)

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

    def image(self, image_id: int) -> NDArray[Any]:
        if self.runs_users_image:
            return super().image(image_id)
        pixels: NDArray[Any] = self.dataset._pixels(image_id)
        return pixels

    def image_inputs(self, image_id: int) -> list[Any]:
        return [*super().image_inputs(image_id), *files.as_list(self.dataset.mask_inputs(image_id))]

    def image_fingerprint(self, image_id: int) -> bytes:
        photo = self.dataset._photo(image_id)
        return files.digest(photo.path) + bytes([photo.upright])
