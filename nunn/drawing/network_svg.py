"""A network as SVG, for notebooks and pages. It needs no Graphviz."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from nunn.backend import Array
from nunn.drawing.sketch import KEPT_AT_EACH_END, DrawnLayer, colour
from nunn.markup import render

TOP, MARGIN, LETTER_WIDTH = 34, 36, 7
USUAL_WIDTH, MIN_GAP = 340, 84  # the first fits a phone; the second is between two layers


class _Neuron(NamedTuple):
    y: float
    activity: float  # from 0 to 1
    label: str


class _Column(NamedTuple):
    """A layer in its place."""

    layer: DrawnLayer
    x: float
    neurons: list[_Neuron]
    break_y: float | None  # where the neurons that are left out would be


class _Connection(NamedTuple):
    strength: float  # from 0 to 1
    colour: str
    start: tuple[float, float]
    end: tuple[float, float]


def network_svg(layers: list[DrawnLayer], activations: Sequence[Array] | None = None) -> Markup:
    """Connections are green if negative and pink if positive. `activations` are by depth."""
    slots = max(len(layer.shown) + bool(layer.hidden_count) for layer in layers)
    pitch = min(56, max(24, 260 // slots))
    left, right = (_margin(layer) for layer in (layers[0], layers[-1]))
    gap = max(MIN_GAP, (USUAL_WIDTH - left - right) // (len(layers) - 1))
    height = TOP + pitch * slots + 6
    columns = [
        _column(layer, left + gap * index, (TOP + height) / 2, pitch, activations)
        for index, layer in enumerate(layers)
    ]
    return render(
        "network.svg",
        width=columns[-1].x + right,
        height=height,
        columns=columns,
        connections=sorted(each for pair in pairwise(columns) for each in _connections(*pair)),
        thickest=pitch / 14,
    )


def _margin(layer: DrawnLayer) -> int:
    """Beside the first or the last layer, for its title and its labels."""
    return max(MARGIN, 22 + LETTER_WIDTH * max(map(len, layer.labels)))


def _column(
    layer: DrawnLayer, x: float, middle: float, pitch: int, activations: Sequence[Array] | None
) -> _Column:
    count = len(layer.shown) + bool(layer.hidden_count)
    ys = [middle + pitch * (slot - (count - 1) / 2) for slot in range(count)]
    break_y = ys.pop(KEPT_AT_EACH_END) if layer.hidden_count else None
    sizes = np.zeros(layer.size) if activations is None else np.abs(activations[layer.depth])
    activities = np.nan_to_num(sizes / max(1, sizes.max()))[layer.shown]
    return _Column(layer, x, list(map(_Neuron, ys, activities, layer.labels)), break_y)


def _connections(before: _Column, after: _Column) -> Iterator[_Connection]:
    if after.layer.strengths is None:
        return
    colours = colour(-1), colour(1)
    for (i, j), strength in np.ndenumerate(after.layer.strengths):
        start, end = (before.x, before.neurons[j].y), (after.x, after.neurons[i].y)
        yield _Connection(abs(float(strength)), colours[int(strength > 0)], start, end)
