"""`Guess`: one source that a folder's files suggest, and what became of it when it was tried."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Sequence

from ...core import Box
from . import words


@dataclass(eq=False)
class Guess:
    """Paths are those of a `Tree`.

    Attributes:
        photos: Those that it covers.
        annotations: The file of each photo, or the files of all.
        names_files: That of each photo, for label images that have one.
        likelihood: Of two guesses that give the same annotations to other photos, the higher is meant.
        family: The data.yaml that it comes from, which says what other guesses belong with it.
        stand_ins: Keys to try it with, in place of some that would take too long.
        excerpt: The photos that those stand-ins cover, if they are an excerpt of a large file.
        undecided: For each key that the files do not settle, the question, and the values to choose from.
        rivals: Other annotations of the same photos, which the user is asked about.
        labels: Those of some images, among them every label that people typed.
        table: The class names in order, where the files fix them.
        stuff: The categories that its file says have no instances.
        problems: Errors that remain.
        outline: The areas in each image that was rendered, to tell its masks from those of another guess.
        boxes: Those of a few objects in each.
    """

    keys: dict[str, Any]
    photos: Sequence[str]
    annotations: Sequence[str]
    likelihood: tuple[int, ...] = ()
    names_files: Sequence[str] = ()
    family: str = ""
    split: str = ""
    stand_ins: dict[str, Any] = field(default_factory=dict)
    excerpt: Sequence[str] = ()
    remarks: list[str] = field(default_factory=list)
    undecided: dict[str, tuple[str, Sequence[object]]] = field(default_factory=dict)
    rivals: list[Guess] = field(default_factory=list)
    labels: list[Sequence[str]] = field(default_factory=list)
    table: Sequence[str] = ()
    stuff: Sequence[str] = ()
    problems: list[str] = field(default_factory=list)
    failure_rate: float = 1.0
    outline: dict[str, list[int]] = field(default_factory=dict)
    boxes: dict[str, list[Box]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.keys = {key: value for key, value in self.keys.items() if value is not None}
        paths = (self.keys.get(key) for key in ("images", "annotations"))
        images, annotations = (path if isinstance(path, str) else "" for path in paths)
        # Photos that a program has put in `test_output` do not make a split of annotations that lie elsewhere.
        parts = [
            part for part in images.split("/") if not annotations or part in annotations or not words.is_derived(part)
        ]
        self.split = self.split or words.split_of("/".join(filter(None, [*parts, annotations]))) or "train"

    @property
    def format(self) -> str:
        """Its format's name."""
        return str(self.keys["format"])

    @property
    def where(self) -> str:
        """Its annotations, for a message."""
        return str(self.keys.get("annotations") or self.keys.get("names"))

    @property
    def tells_objects_apart(self) -> bool:
        """Whether an image has shown several, without a question about their parts."""
        return "split_parts" not in self.undecided and any(len(areas) > 1 for areas in self.outline.values())

    def settle(self, key: str, value: object, why: str) -> None:
        """Set a key that the files decide."""
        self.keys[key] = value
        self.remarks.append(f"`{key}`: {why}")

    def ask(self, key: str, question: str, values: Sequence[object]) -> None:
        """Leave a key to the user. The guess goes on with the first value, if it has none, to find other faults."""
        self.undecided[key] = question, values
        self.keys.setdefault(key, values[0])
