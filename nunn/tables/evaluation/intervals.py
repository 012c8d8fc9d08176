"""Intervals around predictions, from the errors on held-out rows."""

from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.settings import Settings
from nunn.tables.columns.targets import Target

MAX_QUANTILES = 999
MAX_BANDS, MIN_BAND_ROWS = 8, 200
SIZE_QUANTILE = 0.99  # larger errors count as this one, so that an outlier cannot set a band's size
MIN_SIZE = 1e-3  # of a band's errors, as a share of their mean size in all the bands


class Errors(Settings):
    """An error is its usual size at that prediction, times a multiple whose spread is the same
    everywhere. For a target that is learned as its logarithm, sizes are shares of the prediction.
    """

    knots: list[float] = Field(min_length=1)  # the median prediction in each band of rows
    sizes: list[PositiveFloat]  # the mean size of each band's errors
    quantiles: list[float] = Field(min_length=1)  # of the multiples: n cut n + 1 equal parts

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_sorted = all(sorted(each) == each for each in (self.knots, self.quantiles))
        if len(self.knots) != len(self.sizes) or not is_sorted:
            raise ValueError("errors need a size for each knot, and rising knots and quantiles")
        return self

    @classmethod
    def measured(cls, target: Target, predicted: Array, actual: Array) -> Self:
        """The residuals of predictions for rows that the networks did not learn from."""
        errors = (actual - predicted) / _unit(target, predicted)
        count = np.clip(len(errors) // MIN_BAND_ROWS, 1, MAX_BANDS)
        bands = np.array_split(np.argsort(predicted, kind="stable"), count)
        knots = [float(np.median(predicted[band])) for band in bands]
        absolute = np.abs(errors)
        absolute = absolute.clip(max=np.quantile(absolute, SIZE_QUANTILE, method="lower"))
        least = MIN_SIZE * float(absolute.mean()) or 1e-300
        sizes = [max(float(absolute[band].mean()), least) for band in bands]
        multiples = errors / np.interp(predicted, knots, sizes)
        shares = _shares(min(len(errors), MAX_QUANTILES))
        # With that method, a new row is as likely to fall in each part as in any other.
        quantiles = np.sort(np.quantile(multiples, shares, method="weibull")).round(5)
        return cls(knots=knots, sizes=sizes, quantiles=quantiles.tolist())

    def interval(self, target: Target, predicted: Array, level: float) -> Array:
        """The interval's ends, [2, rows], with as many errors expected below as above."""
        shares = _shares(len(self.quantiles))
        tail = (1 - level) / 2
        if tail < shares[0] - 1e-12:
            raise ConfigError(
                f"{len(shares):,} held-out errors of '{target.name}' only reach a level of "
                f"{np.floor(1000 * (1 - 2 * shares[0])) / 1000:g}: ask for less, or hold out more"
            )
        multiples = np.interp([tail, 1 - tail], shares, self.quantiles)
        sizes = _unit(target, predicted) * np.interp(predicted, self.knots, self.sizes)
        return target.bounded(predicted + multiples[:, None] * sizes)


def _shares(count: int) -> Array:
    return np.arange(1, count + 1) / (count + 1)


def _unit(target: Target, predicted: Array) -> Array | float:
    return np.maximum(predicted, 1e-100) if target.log else 1.0
