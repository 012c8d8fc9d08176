"""The encoding of one number: robust scaling with a smooth clip, and its quantile."""

import sys
from itertools import pairwise
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from nunn.backend import Array
from nunn.network.algebra import HOST
from nunn.settings import Settings
from nunn.tables.columns.encodings import QUANTILE, RAMP, SCALED, SMOOTH_CLIP, Encoding
from nunn.tables.columns.limits import EncodingLimits

# A number gets the usual count of ramps, or more in a large table, while each has enough rows.
USUAL_RAMPS, MAX_RAMPS = 32, 128
MIN_ROWS_PER_RAMP, MAX_ROWS_PER_RAMP = 16, 400
MIN_RAMP = 1e-12  # its width, in the scaled value
COMMON_VALUE_SHARE = 0.25  # a value that fills more of the rows gets ramps of its own
LIMIT = 10.0  # of the clipped value: high, so that a long tail keeps its slope
NORMAL_IQR = 1.35  # in standard deviations
MAX_SPREADS = 30  # a value further out counts as this far, so that one typo cannot set the scale

UNBOUNDED = -sys.float_info.max, sys.float_info.max


class NumberScaling(Settings):
    """The scaled value is (value − center) / scale. Its knots are quantiles of that in training."""

    center: float = 0.0
    scale: float = Field(default=1.0, gt=0)
    limit: float = Field(default=3.0, gt=0)  # of the clipped value
    knots: list[float] = Field(default_factory=list)
    is_embedded: bool = False  # whether one feature, the sum of the ramps, stands for them all
    low: float | None = None  # the least and the greatest value in training
    high: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.knots) == 1 or sorted(set(self.knots)) != self.knots:
            raise ValueError("knots must rise")
        return self

    @classmethod
    def fit(cls, values: Array, limits: EncodingLimits) -> Self:
        """The scaling for [rows], of which some may be NaN."""
        present = values[~np.isnan(values)]
        center, scale = _center_and_scale(present)
        knots = []
        if limits.max_ramps:
            wanted = max(USUAL_RAMPS, len(present) // MAX_ROWS_PER_RAMP)
            ramps = min(wanted, len(present) // MIN_ROWS_PER_RAMP, MAX_RAMPS, limits.max_ramps)
            knots = _knots(_scaled(present, center, scale), ramps)
        scaling = cls(center=center, scale=scale, limit=LIMIT, knots=knots, is_embedded=True)
        return (
            scaling
            if limits.is_partial_fit
            else scaling.changed(low=present.min(), high=present.max())
        )

    def encodings(self) -> list[tuple[str, Encoding, list[tuple[float, ...]]]]:
        """Each feature's label, its encoding and the settings of its terms."""
        ramps: list[tuple[float, ...]] = [(low, high - low) for low, high in pairwise(self.knots)]
        by_ramp = [(f"ramp {k}", RAMP, [ramp]) for k, ramp in enumerate(ramps, 1)]
        embedded = [("quantile", QUANTILE, ramps)] if ramps else []
        return [("", SMOOTH_CLIP, [(self.limit,)]), *(embedded if self.is_embedded else by_ramp)]

    @property
    def usual_range(self) -> tuple[float, float]:
        """Training's range, extended on each side by its own width."""
        if self.low is None or self.high is None:
            return UNBOUNDED
        margin = max(self.high - self.low, self.scale)
        return max(self.low - margin, UNBOUNDED[0]), min(self.high + margin, UNBOUNDED[1])

    def random_values(self, rows: int, random: "np.random.Generator") -> Array:
        """[rows], drawn between the quantiles or else from a normal distribution."""
        if self.knots:
            scaled = np.interp(random.random(rows), np.linspace(0, 1, len(self.knots)), self.knots)
        else:
            scaled = random.normal(0, 1 / NORMAL_IQR, rows)
        values: Array = self.center + self.scale * scaled
        if self.low is None or self.high is None:
            return values
        values = values.clip(self.low, self.high)
        are_whole = self.low % 1 == self.high % 1 == 0 and self.high - self.low > 1
        return values.round() if are_whole else values


def _scaled(values: Array, center: float, scale: float) -> Array:
    [scaled] = HOST.map(SCALED.formula, values, np.array(center), np.array(scale))
    return scaled


def _center_and_scale(present: Array) -> tuple[float, float]:
    """A robust centre and scale. A long tail widens the scale, or it would be clipped flat."""
    center, spread = _median_and_spread(present)
    in_spreads = _scaled(present, center, spread).clip(-MAX_SPREADS, MAX_SPREADS)
    return center, spread * max(1.0, NORMAL_IQR * float(in_spreads.std()))


def _median_and_spread(present: Array) -> tuple[float, float]:
    """The median and the interquartile range or, where that is zero, how far the others lie."""
    first, median, third = np.quantile(present, [0.25, 0.5, 0.75]).tolist()
    if third > first:
        return median, third - first
    distances = np.abs(present[present != median] - median)
    return median, float(np.median(distances)) if len(distances) else abs(median) or 1.0


def _knots(scaled: Array, ramps: int) -> list[float]:
    """The quantiles of the values, so that a network can bend where the data is dense.

    A value that fills many rows, such as a zero for "none", is a case apart from its nearest
    neighbours. It gets a ramp to each of them, and the quantiles are those of the other rows.
    """
    distinct, counts = np.unique(scaled, return_counts=True)
    if len(distinct) < 3:
        return []
    mode = int(counts.argmax())
    around_mode = distinct[:0]
    if counts[mode] > COMMON_VALUE_SHARE * len(scaled):
        around_mode = distinct[max(0, mode - 1) : mode + 2]
        scaled = scaled[scaled != distinct[mode]]
        ramps = min(ramps - 1, len(scaled) // MIN_ROWS_PER_RAMP)
    quantiles = np.quantile(scaled, np.linspace(0, 1, ramps + 1)) if ramps > 0 else scaled[:0]
    knots = np.unique(np.concatenate([quantiles, around_mode]))
    # Rounding must not split a knot in two, with a whole step between them.
    knots = knots[np.diff(knots, prepend=-np.inf) > MIN_RAMP * np.maximum(1, np.abs(knots))]
    return knots.tolist() if len(knots) > 2 or (len(around_mode) and len(knots) > 1) else []
