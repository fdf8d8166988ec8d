"""The counts of many files as one CSV table."""

from __future__ import annotations

import codecs
import contextlib
import csv
import io
import tempfile
from typing import IO, Sequence

import numpy as np

from ..core import DataError, Finding, printable
from ..io import files
from ..runtime import progress
from .counter import Counter
from .pixels import count_stack
from .stacks import Stack


def pixels_in(paths: Sequence[str]) -> int:
    """An estimate, from the first file that can be read."""
    for path in paths:
        with contextlib.suppress(DataError):
            return Stack(path).size * len(paths)
    return 0


def is_table(path: str) -> bool:
    """Whether a file is empty, or begins as `write_csv` begins."""
    with files.reading(path), open(path, "rb") as file:
        return file.read(len("file,frame")) in (b"", b"file,frame")


def write_csv(
    paths: Sequence[str],
    num_labels: int | None,
    counter: Counter,
    out: IO[str] | codecs.StreamWriter,
    is_terminal: bool = False,
) -> list[Finding]:
    """A row for each frame of each good file, and the errors of the others.

    The number of columns is known only after the last file, so the counts wait in a temporary file.
    """
    errors: list[Finding] = []
    counted, width = [], num_labels or 0
    # Two files at a time: one is read, or decompressed, while the other is counted.
    results = progress.good_results(
        lambda path: count_stack(Stack(path), num_labels, counter), paths, 2, "Counting", errors
    )
    with tempfile.TemporaryFile() as spool:
        for path, result in results:
            spool.write(result.tobytes())
            counted.append((path, result.shape))
            width = max(width, result.shape[1])
        spool.seek(0)
        out.write(",".join(["file", "frame", *(f"label_{label}" for label in range(width))]) + "\n")
        for path, (frames, labels) in counted:
            table = np.frombuffer(spool.read(8 * frames * labels), np.int64).reshape(frames, labels)
            cell = _cell(printable(path) if is_terminal else path)
            row = cell.replace("%", "%%") + ",%d" * (1 + labels) + ",0" * (width - labels) + "\n"
            out.writelines(row % (frame, *counts) for frame, counts in enumerate(table.tolist()))
    return errors


def _cell(path: str) -> str:
    """With ./ in front, a name that a spreadsheet would run as a formula is text, and still the same path."""
    cell = io.StringIO()
    csv.writer(cell).writerow([f"./{path}" if path[:1] in "=+-@\t\r\n " else path])
    return cell.getvalue()[:-2]
