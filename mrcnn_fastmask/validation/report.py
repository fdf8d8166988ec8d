"""`Report`: a summary as text and as a page."""

from __future__ import annotations

from ..core import Json
from ..pages import templates
from . import page, text
from .summary import Summary
from .verdict import Verdict, verdict


class Report(Summary):
    """What a validation or a comparison found. It prints as text, and shows as a page in a notebook.

    Attributes:
        ok: Whether there is no error.
        findings: The worst first.
        areas: For each image, int64 `[N]`: the counted pixels of each instance. Empty where its masks have an error.
        statistics, losses, advice: Distributions of sizes, what the trainer would lose, and changes to its config.
        device: Where the pixels were counted.
        class_counts, crowd_counts: Objects, and crowds, for each class name.

    Example:
        >>> report = fm.load_dataset("fastmask-demo/dataset.yaml", "val").validate(backend="numpy")
        >>> report.ok, len(report.areas), report.verdict.headline, report.advice["config"]
        (True, 3, 'Ready to train', {})
        >>> report.to_html().startswith("<!doctype html>")
        True
    """

    @property
    def verdict(self) -> Verdict:
        """Whether to start training: a `level`, a `headline` and `reasons`. Unlike `ok`, it weighs the `losses`."""
        return verdict({"": self})

    def to_dict(self) -> dict[str, Json]:
        """All but the areas, ready for `json.dumps`."""
        return {**super().to_dict(), "verdict": self.verdict._asdict()}

    def to_html(self, title: str = "Data set") -> str:
        """One self-contained page."""
        return page.render({"train" if self.details is None else self.details.source.origin.split: self}, title)

    def _repr_html_(self) -> str:
        return templates.in_a_frame(self.to_html())

    def __repr__(self) -> str:
        return text.of_report(self)
