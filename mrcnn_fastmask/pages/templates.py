"""Filling in a page's template. Everything is escaped unless the template says otherwise."""

from __future__ import annotations

import functools
import html
import os
from typing import TYPE_CHECKING

from ..core import plural
from .axes import axis_of

if TYPE_CHECKING:
    import jinja2

_LONGEST_TEXT = 400


def fill(template: str, **values: object) -> str:
    """`template` is a path below the package."""
    return _environment().get_template(template).render(values).encode(errors="backslashreplace").decode()


def in_a_frame(page: str) -> str:
    """For a notebook, whose style and the page's must stay apart."""
    return f'<iframe sandbox="allow-scripts" width="100%" height="720" srcdoc="{html.escape(page)}"></iframe>'


@functools.lru_cache(maxsize=None)
def _environment() -> jinja2.Environment:
    import jinja2

    loader = jinja2.FileSystemLoader(os.path.dirname(os.path.dirname(__file__)))
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(short=short, plural=plural, number=lambda value, spec=",.10g": format(value, spec))
    environment.globals.update(axis_of=axis_of)
    return environment


def short(text: str, most: int = _LONGEST_TEXT) -> str:
    """Users' text, cut so that it bounds the page's size also when it is escaped."""
    text = text if len(text) <= most else text[:most] + "..."
    size = len(html.escape(text).encode(errors="backslashreplace"))
    return text if size <= 3 * _LONGEST_TEXT + 3 else short(text, most // 3)
