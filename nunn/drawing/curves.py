"""Cost curves, as SVG for pages and as a matplotlib figure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nunn.extras import needs_extra

COLOURS = {"training": "#14965a", "validation": "#e2328c"}
WIDTH, HEIGHT, LEFT, BOTTOM, MARGIN = 440, 290, 64, 38, 14

Curves = Mapping[str, Sequence[float]]


def _is_logarithmic(curves: Curves) -> bool:
    values = np.concatenate(list(curves.values()))
    return bool(len(values) and 0 < 20 * values.min() < values.max())


class Chart:
    """Axes in SVG."""

    def __init__(self, xs: Any, ys: Any, x_label: str, *, logarithmic: bool = False) -> None:
        self.warp = np.log10 if logarithmic else np.asarray
        ys = self.warp(np.asarray(ys)[np.isfinite(ys)])
        self.x_low = np.min(xs)
        self.x_span = np.ptp(xs) or 1
        self.y_low = float(ys.min()) if len(ys) else 0.0
        self.y_span = float(ys.max(initial=self.y_low)) - self.y_low or 1.0
        self.parts = [
            f'<text x="{(WIDTH + LEFT) / 2}" y="{HEIGHT - 3}" text-anchor="middle">{x_label}</text>'
        ]
        for share in np.linspace(0, 1, 5):
            level = self.y_low + share * self.y_span
            y = self._y(share)
            self.parts.append(f'<path d="M{LEFT} {y:.1f}H{WIDTH - MARGIN}" stroke="#e2e8f0"/>')
            self.parts.append(
                f'<text x="{LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">'
                f"{_tick(10**level if logarithmic else level)}</text>"
            )
        ticks = self.x_low + np.linspace(0, 1, 5) * self.x_span
        for tick in np.unique(ticks.round()) if np.asarray(xs).dtype.kind == "i" else ticks:
            anchor = "end" if tick == ticks[-1] else "middle"
            self.parts.append(
                f'<text x="{self._x(tick):.1f}" y="{HEIGHT - BOTTOM + 17}" '
                f'text-anchor="{anchor}">{_tick(tick)}</text>'
            )

    def _x(self, x: Any) -> Any:
        return LEFT + (x - self.x_low) / self.x_span * (WIDTH - LEFT - MARGIN)

    def _y(self, share: Any) -> Any:
        return HEIGHT - BOTTOM - share * (HEIGHT - BOTTOM - MARGIN)

    def draw(self, xs: Any, ys: Any, style: str, *, joined: bool = True) -> None:
        """A line through the points, or a dot at each."""
        shares = np.clip((self.warp(ys) - self.y_low) / self.y_span, 0, 1)
        points = [
            f"{x:.1f} {y:.1f}"
            for x, y in zip(self._x(np.asarray(xs)), self._y(shares), strict=True)
        ]
        path = f"M{'L'.join(points)}h0" if joined else "".join(f"M{point}h0" for point in points)
        self.parts.append(
            f'<path d="{path}" fill="none" stroke-linecap="round" stroke-linejoin="round" {style}/>'
        )

    def svg(self, title: str) -> str:
        return (
            f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" role="img" aria-label="{title}" '
            f'font-size="11" fill="#475569">{"".join(self.parts)}</svg>'
        )


def _tick(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def curves_svg(curves: Curves) -> str:
    """The curves by epoch, each thinned to a few hundred points."""
    values = np.concatenate(list(curves.values()))
    longest = max(map(len, curves.values()))
    chart = Chart(
        np.array([1, max(longest, 2)]), values, "epoch", logarithmic=_is_logarithmic(curves)
    )
    for place, (name, losses) in enumerate(
        (name, losses) for name, losses in curves.items() if losses
    ):
        kept = np.unique(np.linspace(0, len(losses) - 1, 400).round().astype(int))
        chart.draw(kept + 1, np.array(losses)[kept], f'stroke="{COLOURS[name]}" stroke-width="2.2"')
        chart.parts.append(
            f'<text x="{WIDTH - MARGIN}" y="{30 + 16 * place}" text-anchor="end" '
            f'font-size="13" fill="{COLOURS[name]}">{name} {losses[-1]:.3g}</text>'
        )
    return chart.svg("Cost by epoch")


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
    axes.set(xlabel="epoch", ylabel="cost", yscale="log" if _is_logarithmic(curves) else "linear")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure
