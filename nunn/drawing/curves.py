"""Loss curves, as SVG for pages and as a matplotlib figure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from nunn.drawing.chart import Line, chart
from nunn.drawing.numbers import in_digits, linear_axis, logarithmic_axis
from nunn.extras import needs_extra
from nunn.network.algebra import Array

COLOURS = {"training": "#14965a", "validation": "#e2328c"}
MAX_POINTS = 400

Curves = Mapping[str, Sequence[float]]


def _finite_values(curves: Curves) -> Array:
    values = np.concatenate(list(curves.values()))
    return np.asarray(values[np.isfinite(values)])


def _is_logarithmic(curves: Curves) -> bool:
    values = _finite_values(curves)
    return bool(len(values) and 0 < 20 * values.min() < values.max())


def curves_chart(curves: Curves, kept_epoch: int) -> Markup:
    """The curves by epoch, each thinned to a few hundred points, with the kept epoch's losses."""
    drawn = {name: np.array(losses) for name, losses in curves.items() if losses}
    values = _finite_values(curves)
    epochs = max(map(len, drawn.values()))
    lines = []
    legend = []
    for name, losses in drawn.items():
        places = np.unique(np.linspace(0, len(losses) - 1, MAX_POINTS).round().astype(int))
        kept = losses[min(kept_epoch, len(losses)) - 1]
        lines.append(Line(places + 1, losses[places], name))
        lines.append(Line(np.array([kept_epoch]), np.array([kept]), f"{name} marks"))
        legend.append((name, f"{name} {in_digits(kept, 3)}"))
    when = f"at epoch {kept_epoch:,}" + (", which is kept" if kept_epoch < epochs else "")
    make_axis = logarithmic_axis if _is_logarithmic(curves) else linear_axis
    x_axis = linear_axis(0, epochs, whole=True)
    y_axis = make_axis(values.min(), values.max())
    return chart(("epoch", x_axis), ("loss", y_axis), lines, [*legend, ("", when)])


def curves_figure(curves: Curves) -> Any:
    """A pyplot figure, so that `pyplot.show()` and notebooks display it."""
    with needs_extra("plots"):
        from matplotlib import pyplot, ticker
    figure, axes = pyplot.subplots(figsize=(6.4, 4), layout="constrained")
    for name, losses in curves.items():
        if losses:
            axes.plot(
                range(1, len(losses) + 1),
                losses,
                "o-" if len(losses) == 1 else "-",
                label=name,
                color=COLOURS[name],
            )
    axes.set(xlabel="epoch", ylabel="loss", yscale="log" if _is_logarithmic(curves) else "linear")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure
