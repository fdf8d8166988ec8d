"""What can be wrong with a data set or a call, as values and as exceptions."""

from __future__ import annotations

import contextlib
import logging
from typing import Iterator, NamedTuple

log = logging.getLogger("mrcnn_fastmask")

ERROR, WARNING, INFO = SEVERITIES = ("error", "warning", "info")


class Finding(NamedTuple):
    """One fact about one file. `code` is stable across releases; the wording is not."""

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
        return f"{self.path}: {self.message}" if self.path else self.message


class FastMaskError(Exception):
    """Bad data or a bad config. The message names the file, what was found and the fix."""


class ConfigError(FastMaskError):
    """The call or the config is wrong, whatever the data holds."""


class DataError(FastMaskError):
    """The data is wrong. `findings` has every fault; the message shows the first few."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)  # these arguments are what pickle rebuilds the error from
        self.findings = findings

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
