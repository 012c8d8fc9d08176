"""Lines and dots between two axes, for pages. Their style sheet gives the colours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from nunn.drawing.numbers import Axis
from nunn.markup import render
from nunn.network.algebra import Array

WIDTH, HEIGHT = 340, 250  # so narrow that a phone need not shrink its text
TOP, BOTTOM = 26, HEIGHT - 38
LETTER_WIDTH = 7


class Line(NamedTuple):
    """Points, and the classes that style them. With `marks` or `dots`, they are not joined."""

    xs: Array
    ys: Array
    style: str


def chart(
    x: tuple[str, Axis],
    y: tuple[str, Axis],
    lines: Sequence[Line],
    legend: Sequence[tuple[str, str]] = (),
) -> Markup:
    """Each axis comes with its title. The legend has a style and a text for each entry."""
    (x_title, x_axis), (y_title, y_axis) = x, y
    left = 10 + LETTER_WIDTH * max(map(len, y_axis.labels))
    right = WIDTH - 4 - LETTER_WIDTH * len(x_axis.labels[-1]) / 2

    def across(values: Array) -> Array:
        return np.asarray(left + x_axis.shares(values) * (right - left)).round(1)

    def up(values: Array) -> Array:
        return np.asarray(BOTTOM - y_axis.shares(values) * (BOTTOM - TOP)).round(1)

    x_ticks = list(zip(across(np.array(x_axis.ticks)), x_axis.labels, strict=True))
    label_width = LETTER_WIDTH * (max(map(len, x_axis.labels)) + 1)
    every = int(np.ceil(label_width * (len(x_ticks) - 1) / (right - left)))
    return render(
        "chart.html",
        width=WIDTH,
        height=HEIGHT,
        left=left,
        right=right,
        bottom=BOTTOM,
        x_title=f"{x_title} {x_axis.unit}",
        y_title=f"{y_title} {y_axis.unit}",
        x_ticks=x_ticks[::every],
        y_ticks=zip(up(np.array(y_axis.ticks)), y_axis.labels, strict=True),
        paths=[(each.style, _path(across(each.xs), up(each.ys), each.style)) for each in lines],
        legend=legend,
    )


def _path(xs: Array, ys: Array, style: str) -> str:
    """A step of no length, with round ends, is a dot."""
    points = [f"{x:g} {y:g}" for x, y in zip(xs.tolist(), ys.tolist(), strict=True)]
    joint = "h0M" if {"marks", "dots"} & set(style.split()) else "L"
    return f"M{joint.join(points)}h0"
