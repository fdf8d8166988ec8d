"""`Subset`: some of another source's images."""

from __future__ import annotations

from typing import Sequence

from ..core import Finding, ImageInfo, Inspection, Instances, Origin, Outlines, Photo, Sample, Source


class Subset(Source):
    """Image i is image `chosen[i]` of `source`, which is never a subset itself."""

    def __init__(self, source: Source, chosen: Sequence[int], origin: Origin | None = None) -> None:
        self.origin = source.origin if origin is None else origin
        self.source: Source = source.source if isinstance(source, Subset) else source
        self.chosen: list[int] = [source.chosen[at] for at in chosen] if isinstance(source, Subset) else list(chosen)

    @property
    def classes(self) -> Sequence[str]:
        return self.source.classes

    def __len__(self) -> int:
        return len(self.chosen)

    def info(self, index: int) -> ImageInfo:
        return self.source.info(self.chosen[index])

    def instances(self, index: int) -> Instances:
        return self.source.instances(self.chosen[index])

    def __getitem__(self, index: int) -> Sample:
        return self.source[self.chosen[index]]

    def findings(self) -> Sequence[Finding]:
        return self.source.findings()

    def photo(self, index: int) -> Photo | None:
        return self.source.photo(self.chosen[index])

    def inspect(self, index: int) -> Inspection:
        found = self.source.inspect(self.chosen[index])
        notes = [note if note.image_id is None else note._replace(image_id=index) for note in found.findings]
        return found._replace(image_id=index, findings=notes)

    def masks_key(self, index: int) -> bytes | None:
        return self.source.masks_key(self.chosen[index])

    def stamp(self, indices: Sequence[int]) -> bytes | None:
        return self.source.stamp([self.chosen[index] for index in indices])

    def image_key(self, index: int) -> bytes | None:
        return self.source.image_key(self.chosen[index])

    def drawn(self, index: int) -> tuple[Instances, Outlines] | None:
        return self.source.drawn(self.chosen[index])

    def limits(self) -> Sequence[str]:
        return self.source.limits()

    def whole(self) -> Source | None:
        return self.source.whole()

    def fill_cache(self, n_jobs: int) -> None:
        if 3 * len(self) > len(self.source):  # else it is quicker to render these few as they are read
            self.source.fill_cache(n_jobs)

    def discard(self, index: int) -> None:
        self.source.discard(self.chosen[index])


def chosen_images(source: Source) -> Source:
    """The source of its `indices`."""
    indices = list(source.indices())
    return source if indices == list(range(len(source))) else Subset(source, indices)
