"""A network as SVG, for notebooks and pages. It needs no Graphviz."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise

import numpy as np

from nunn.backend import Array
from nunn.drawing.sketch import KEPT_AT_EACH_END, DrawnLayer, colours

GAP, RADIUS, TOP = 170, 9, 40


def network_svg(layers: list[DrawnLayer], activations: Sequence[Array] | None = None) -> str:
    """Connections run from green (low) to pink (high). `activations`, by depth, shade neurons."""
    slots = [len(layer.shown) + bool(layer.hidden_count) for layer in layers]
    pitch = min(64, max(24, 300 // max(slots)))
    left, right = (48 + 7 * max(map(len, layer.labels)) for layer in (layers[0], layers[-1]))
    width = left + GAP * (len(layers) - 1) + right
    height = TOP + pitch * max(slots) + 6
    lines = []
    marks = []
    places = []

    def text(x: float, y: float, words: str, anchor: str = "middle", size: int = 12) -> None:
        marks.append(
            f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}" font-size="{size}">'
            f"{escape(words)}</text>"
        )

    for index, (layer, count) in enumerate(zip(layers, slots, strict=True)):
        x = left + GAP * index
        ys = [TOP + pitch * (slot + (max(slots) - count + 1) / 2) for slot in range(count)]
        text(x, 16, f"{layer.size:,} {layer.activation}", size=13)
        if layer.hidden_count:
            text(x, ys.pop(KEPT_AT_EACH_END), f"{layer.hidden_count:,} more", size=10)
        places.append((x, ys))
        levels = np.zeros(layer.size) if activations is None else np.abs(activations[layer.depth])
        levels = np.nan_to_num(levels / max(1, levels.max()))[layer.shown]
        for y, level, label in zip(ys, levels, layer.labels, strict=True):
            fill = ",".join(str(round(255 + (dark - 255) * level)) for dark in (30, 41, 82))
            marks.append(
                f'<circle cx="{x}" cy="{y}" r="{RADIUS}" fill="rgb({fill})" stroke="#475569"/>'
            )
            if label:
                text(x + (16 if index else -16), y, label, "start" if index else "end")

    for (before, layer), ((x1, sources), (x2, targets)) in zip(
        pairwise(layers), pairwise(places), strict=True
    ):
        if layer.strengths is None:
            text((x1 + x2) / 2, height / 2, f"{layer.depth - before.depth - 1} more layers")
            continue
        paints = colours(layer.strengths)
        for (i, j), strength in np.ndenumerate(np.abs(layer.strengths)):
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
