"""What can be wrong with a data set or a call, as values and as exceptions."""

from __future__ import annotations

import contextlib
import logging
from typing import Iterator, NamedTuple

from .wording import printable


class _Printable(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = printable(record.getMessage()), ()
        return True


log = logging.getLogger("mrcnn_fastmask")
log.addFilter(_Printable())

ERROR, WARNING, INFO = SEVERITIES = ("error", "warning", "info")


class Finding(NamedTuple):
    """One fact about one file.

    Attributes:
        severity: "error", "warning" or "info". An error stops training and export.
        code: Its kind, as docs/validation.md lists them. Codes are stable across releases; the wording is not.
        path: The file to look at. It is empty for a fact about the whole data set.
        cause: What was found.
        fix: How to mend it.
        image_id: The image, where the finding is about one that loads.
        instance: The instance's position in what `load_mask` gives, where it is about one.
        class_name: That instance's class.

    Example:
        >>> print(fm.Finding("error", "missing-file", "a.png", "The file does not exist.", "Restore it."))
        a.png: The file does not exist. Restore it.
    """

    severity: str
    code: str
    path: str
    cause: str
    fix: str = ""
    image_id: int | None = None
    instance: int | None = None  # its position in what load_mask gives
    class_name: str = ""

    @property
    def message(self) -> str:
        """What was found, then how to mend it."""
        return f"{self.cause} {self.fix}".strip()

    def __str__(self) -> str:
        return printable(f"{self.path}: {self.message}" if self.path else self.message)


class FastMaskError(Exception):
    """Bad data or a bad config. The message names the file, what was found and the fix.

    Example:
        >>> issubclass(fm.DataError, fm.FastMaskError), issubclass(fm.ConfigError, fm.FastMaskError)
        (True, True)
    """

    def __str__(self) -> str:
        return printable(super().__str__())


class ConfigError(FastMaskError):
    """The call or the config is wrong, whatever the data holds. The command exits with 2.

    Example:
        >>> try:
        ...     fm.load_dataset("fastmask-demo/dataset.yaml", "trian")
        ... except fm.ConfigError as error:
        ...     print(error)
        /...dataset.yaml: There is no split 'trian'. Did you mean 'train'? ...
    """


class DataError(FastMaskError):
    """The data is wrong. The message shows the first few faults, and the command exits with 1.

    Attributes:
        findings: Every fault, each a `Finding`.

    Example:
        >>> try:
        ...     fm.count_pixels("gone.npy")
        ... except fm.DataError as error:
        ...     print(error.findings[0].code)
        missing-file
    """

    def __init__(self, *findings: Finding | str) -> None:
        super().__init__(*findings)  # these arguments are what pickle rebuilds the error from
        # torch's DataLoader rebuilds a worker's error from its text.
        self.findings = tuple(
            Finding(ERROR, "in-worker", "", one, "") if isinstance(one, str) else one for one in findings
        )

    def __str__(self) -> str:
        if len(self.findings) == 1:
            return str(self.findings[0])
        lines = [f"{len(self.findings)} errors:", *(f"  {finding}" for finding in self.findings[:20])]
        if len(self.findings) > 20:
            lines.append(f"  ... and {len(self.findings) - 20} more.")
        return "\n".join(lines)


def bad_data(code: str, path: str, cause: str, fix: str) -> DataError:
    """The exception for one fault in one file."""
    return DataError(Finding(ERROR, code, path, cause, fix))


@contextlib.contextmanager
def user_errors(path: str, what: str) -> Iterator[None]:
    """Turn an exception from the user's code `what` into a `DataError` that names the image."""
    try:
        yield
    except (FastMaskError, MemoryError):
        raise
    except Exception as error:
        cause = f"{what} raised {type(error).__name__}: {error}."
        raise bad_data("user-code-failed", path, cause, "Mend that code, or the file that it reads.") from error
