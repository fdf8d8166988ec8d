"""What a validation or a comparison found, as data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable, Iterable, NamedTuple, Sequence

from ..core import ERROR, SEVERITIES, Finding, Ints, Json, Source
from .advice import Assessment
from .trainers import AnyTrainer

# Within a severity these come first, in this order: they teach the model something false, or waste the most.
_WORST = """split-leak inverted-mask duplicate-instance outside-image distant-pieces too-many-instances
vanishes-in-resize mini-mask-ruins wrong-input-size absent-class""".split()


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Each finding once, grouped by code, and otherwise in the order given."""
    ranks = {code: rank for rank, code in enumerate(_WORST)}
    distinct = list(dict.fromkeys(findings))
    for finding in distinct:
        ranks.setdefault(finding.code, len(ranks))
    return sorted(distinct, key=lambda finding: (SEVERITIES.index(finding.severity), ranks[finding.code]))


class Details(NamedTuple):
    """What a report needs to draw pictures and to work out advice, which it does only on request.

    `with_instances` are the images of the source that have some.
    """

    source: Source
    trainer: AnyTrainer
    assess: Callable[[], Assessment]
    with_instances: Sequence[int] = ()


@dataclass(repr=False, eq=False)
class Summary:
    """The content of a `Report`.

    Attributes:
        findings: The worst first.
        areas: For each image, the counted pixels of each instance. Empty where its masks have an error.
        device: Where the pixels were counted.
        class_counts, crowd_counts: Objects, and crowds, per class name.
        label_counts: Instances per `(label, class name)` where the two differ. The class is None if it is left out.
        statistics: Distributions of sizes, and the channels' mean and standard deviation.
        tiles: How many the images are cut into, or 0. All else counts whole images and their objects.
        skipped: The images that a comparison did not look at.
    """

    findings: list[Finding]
    areas: list[Ints]
    device: str
    class_counts: dict[str, int] = field(default_factory=dict)
    label_counts: dict[tuple[str, str | None], int] = field(default_factory=dict)
    statistics: dict[str, Json] = field(default_factory=dict)
    skipped: int = 0
    crowd_counts: dict[str, int] = field(default_factory=dict)
    tiles: int = 0
    details: Details | None = None
    _assessment: Assessment | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "details": None, "_assessment": self._assessed()}

    def _assessed(self) -> Assessment:
        if self._assessment is None:
            self._assessment = Assessment({}, {}) if self.details is None else self.details.assess()
        return self._assessment

    @property
    def ok(self) -> bool:
        """Whether there is no error. There may be warnings."""
        return all(finding.severity != ERROR for finding in self.findings)

    @property
    def losses(self) -> dict[str, Json]:
        """The `share` of the objects that the trainer would lose or poorly fit, and the same by `causes` and `classes`.

        `can_train` says whether the host accepts the size of the inputs. All is empty if there is no object.
        """
        return self._assessed().losses

    @property
    def advice(self) -> dict[str, Json]:
        """The changes to make as `config` and as `code`, the `current` values, and `effects` before and after.

        The first two are empty where no change measures better, and all is empty if there is no object.
        """
        return self._assessed().advice

    def to_dict(self) -> dict[str, Json]:
        """All but the areas, ready for `json.dumps`."""
        return {
            "ok": self.ok,
            "device": self.device,
            "images": len(self.areas),
            "tiles": self.tiles,
            "instances": sum(map(len, self.areas)),
            "classes": self.class_counts,
            "crowds": self.crowd_counts,
            "statistics": self.statistics,
            "losses": self.losses,
            "advice": self.advice,
            "findings": [{**finding._asdict(), "message": finding.message} for finding in self.findings],
        }
