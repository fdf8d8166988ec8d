"""Plots as inline SVG and HTML, which scale, print and need no library."""

from __future__ import annotations

from html import escape
from typing import Any, Mapping

_MOST_CLASSES = 24


def histogram(title: str, distribution: Mapping[str, Any]) -> str:
    """One of `Report.statistics`' distributions."""
    counts, edges = distribution["counts"], distribution["edges"]
    width, most = 240 / len(counts), max(counts)
    bars = "".join(
        f'<rect x="{index * width:.1f}" y="{80 - height:.1f}" width="{width * 0.88:.1f}" height="{height:.1f}" rx="1">'
        f"<title>{edges[index]:,.4g} to {edges[index + 1]:,.4g}: {count:,}</title></rect>"
        for index, (count, height) in enumerate((count, max(78 * count / most, 1.5 * (count > 0))) for count in counts)
    )
    low, median, high = (f"{distribution[key]:,.2f}".rstrip("0").rstrip(".") for key in ("min", "median", "max"))
    return (
        f'<figure class="card"><figcaption>{title}</figcaption>'
        f'<svg viewBox="0 0 240 80" role="img" aria-label="{title}">{bars}</svg>'
        f'<div class="axis"><span>{low}</span><span>median {median}</span><span>{high}</span></div></figure>'
    )


def class_bars(counts: Mapping[str, int]) -> str:
    """The commonest classes."""
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    shown = [(name, count) for name, count in ranked if count][:_MOST_CLASSES]
    rows = "".join(
        f'<span class="name">{escape(name[:80])}</span>'
        f'<i style="width:{100 * count / shown[0][1]:.1f}%"></i><span>{count:,}</span>'
        for name, count in shown
    )
    rest = ranked[len(shown) :]
    more = f'<div class="axis">and {len(rest):,} more, with {sum(count for _, count in rest):,}</div>' if rest else ""
    caption = "<figcaption>Instances per class</figcaption>"
    return f'<figure class="card tall">{caption}<div class="bars">{rows}</div>{more}</figure>'
