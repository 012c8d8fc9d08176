"""Prediction intervals by normalized conformal prediction, from held-out residuals."""

from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.settings import Settings
from nunn.tables.columns.targets import Target

MAX_QUANTILES = 999
MAX_BINS, MIN_BIN_ROWS = 8, 200
SIZE_QUANTILE = 0.99  # larger errors count as this one, so that an outlier cannot set a bin's size
MIN_SIZE = 1e-3  # of a bin's errors, as a share of their mean size in all the bins


class ResidualQuantiles(Settings):
    """The quantiles of the residuals, each divided by the mean residual at its prediction.

    For a target on a log scale, residuals are first divided by the prediction.
    """

    knots: list[float] = Field(min_length=1)  # the median prediction in each bin of rows
    sizes: list[PositiveFloat]  # the mean size of each bin's errors
    quantiles: list[float] = Field(min_length=1)  # n of them cut n + 1 equal parts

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
        count = np.clip(len(errors) // MIN_BIN_ROWS, 1, MAX_BINS)
        bins = np.array_split(np.argsort(predicted, kind="stable"), count)
        knots = [float(np.median(predicted[rows])) for rows in bins]
        absolute = np.abs(errors)
        absolute = absolute.clip(max=np.quantile(absolute, SIZE_QUANTILE, method="lower"))
        least = MIN_SIZE * float(absolute.mean()) or 1e-300
        sizes = [max(float(absolute[rows].mean()), least) for rows in bins]
        normalized = errors / np.interp(predicted, knots, sizes)
        shares = _shares(min(len(errors), MAX_QUANTILES))
        # With that method, a new row is as likely to fall in each part as in any other.
        quantiles = np.sort(np.quantile(normalized, shares, method="weibull")).round(5)
        return cls(knots=knots, sizes=sizes, quantiles=quantiles.tolist())

    def interval(self, target: Target, predicted: Array, level: float) -> Array:
        """The interval's ends, [2, rows], with as many errors expected below as above."""
        shares = _shares(len(self.quantiles))
        tail = (1 - level) / 2
        if tail < shares[0] - 1e-12:
            raise ConfigError(
                f"{len(shares):,} residuals of '{target.name}' support a level of at most "
                f"{np.floor(1000 * (1 - 2 * shares[0])) / 1000:g}: lower it, or hold out more rows"
            )
        normalized = np.interp([tail, 1 - tail], shares, self.quantiles)
        sizes = _unit(target, predicted) * np.interp(predicted, self.knots, self.sizes)
        return target.bounded(predicted + normalized[:, None] * sizes)


def _shares(count: int) -> Array:
    return np.arange(1, count + 1) / (count + 1)


def _unit(target: Target, predicted: Array) -> Array | float:
    return np.maximum(predicted, 1e-100) if target.log else 1.0
