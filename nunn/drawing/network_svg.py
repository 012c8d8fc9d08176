"""A network as SVG, for notebooks and pages. It needs no Graphviz."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise

import numpy as np

from nunn.backend import Array
from nunn.drawing.sketch import KEPT_AT_EACH_END, Column, colours

GAP, RADIUS, TOP = 170, 9, 40


def network_svg(columns: list[Column], activations: Sequence[Array] | None = None) -> str:
    """Connections run from green (low) to pink (high). `activations`, by depth, shade neurons."""
    slots = [len(column.shown) + bool(column.hidden_count) for column in columns]
    pitch = min(64, max(24, 300 // max(slots)))
    left, right = (48 + 7 * max(map(len, column.labels)) for column in (columns[0], columns[-1]))
    width, height = left + GAP * (len(columns) - 1) + right, TOP + pitch * max(slots) + 6
    lines, marks, places = [], [], []

    def text(x: float, y: float, words: str, anchor: str = "middle", size: int = 12) -> None:
        marks.append(
            f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}" font-size="{size}">'
            f"{escape(words)}</text>"
        )

    for index, (column, count) in enumerate(zip(columns, slots, strict=True)):
        x = left + GAP * index
        ys = [TOP + pitch * (slot + (max(slots) - count + 1) / 2) for slot in range(count)]
        text(x, 16, f"{column.size:,} {column.activation}", size=13)
        if column.hidden_count:
            text(x, ys.pop(KEPT_AT_EACH_END), f"{column.hidden_count:,} more", size=10)
        places.append((x, ys))
        levels = np.zeros(column.size) if activations is None else np.abs(activations[column.depth])
        levels = np.nan_to_num(levels / max(1, levels.max()))[column.shown]
        for y, level, label in zip(ys, levels, column.labels, strict=True):
            fill = ",".join(str(round(255 + (dark - 255) * level)) for dark in (30, 41, 82))
            marks.append(
                f'<circle cx="{x}" cy="{y}" r="{RADIUS}" fill="rgb({fill})" stroke="#475569"/>'
            )
            if label:
                text(x + (16 if index else -16), y, label, "start" if index else "end")

    for (before, column), ((x1, sources), (x2, targets)) in zip(
        pairwise(columns), pairwise(places), strict=True
    ):
        if column.strengths is None:
            text((x1 + x2) / 2, height / 2, f"{column.depth - before.depth - 1} more layers")
            continue
        paints = colours(column.strengths)
        for (i, j), strength in np.ndenumerate(np.abs(column.strengths)):
            stroke = (
                f'stroke="#{paints[i, j].tobytes().hex()}" '
                f'stroke-width="{0.5 + strength * pitch / 14:.1f}"'
            )
            lines.append((strength, f'<path d="M{x1} {sources[j]}L{x2} {targets[i]}" {stroke}/>'))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'role="img" aria-label="The network" font-family="sans-serif" fill="#334155" '
        'style="background:#fff">'
        f"{''.join(line for _, line in sorted(lines))}{''.join(marks)}</svg>"
    )
