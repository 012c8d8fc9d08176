"""Turns the values of all the columns into features at once, as each `Column` describes."""

from collections.abc import Sequence

import numpy as np

from nunn.backend import Array
from nunn.models.host import evaluate
from nunn.tables.columns import SQUASH, SQUASH_SLOPE, Column, scaled_values


class Encoder:
    """The columns' settings as arrays, so that the number of NumPy calls does not grow with them.

    A quantity is any column but a category. A `_places` array holds places among the features.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.starts = np.cumsum([0, *(column.width for column in columns)])
        is_category = np.array([column.kind == "category" for column in columns])
        self._categories = np.flatnonzero(is_category)
        self._quantities = np.flatnonzero(~is_category)
        self._with_gaps = np.flatnonzero([column.has_gaps for column in columns])

        quantities = [column for column in columns if column.kind != "category"]
        self._centers = np.array([column.center for column in quantities])[:, None]
        self._scales = np.array([column.scale for column in quantities])[:, None]
        self._ramp_counts = np.array([len(column.knots[1:]) for column in quantities], int)
        self._lows = np.array([knot for each in quantities for knot in each.knots[:-1]])[:, None]
        highs = np.array([knot for each in quantities for knot in each.knots[1:]])[:, None]
        self._ramp_widths = highs - self._lows
        firsts = self.starts[self._quantities] + 1
        pairs = zip(firsts.tolist(), self._ramp_counts.tolist(), strict=True)
        self._ramp_places = np.array([at + k for at, count in pairs for k in range(count)], int)

    def features(self, values: Array) -> Array:
        """[rows, features], from [rows, columns]."""
        by_column = values.T
        features = np.zeros((len(values), self.starts[-1]), np.float32)
        scaled = self._scaled(by_column)
        features.T[self.starts[self._quantities]] = evaluate(SQUASH, scaled)[0].astype(np.float32)
        ramps = self._along_ramps(scaled)
        ramps.clip(0, 1, out=ramps)
        ramps -= 0.5
        features.T[self._ramp_places] = ramps.astype(np.float32)
        self._write_levels(by_column[self._categories], features)
        self._write_waves(by_column, features)
        features.T[self.starts[self._with_gaps + 1] - 1] = np.isnan(by_column[self._with_gaps])
        return features

    def slopes(self, values: Array) -> Array:
        """Each feature's derivative by its column, if that is an amount: [rows, features]."""
        slopes = np.zeros((self.starts[-1], len(values)))
        scaled = self._scaled(values.T)
        [slopes[self.starts[self._quantities]]] = evaluate(SQUASH_SLOPE, scaled)
        along = self._along_ramps(scaled)
        slopes[self._ramp_places] = ((along >= 0) & (along < 1)) / self._ramp_widths
        return np.asarray(slopes.T * self.per_unit(values).repeat(np.diff(self.starts), axis=1))

    def per_unit(self, values: Array) -> Array:
        """The derivative of each amount's scaled value, and else zero: [rows, columns]."""
        per_unit = np.array([column.is_amount / column.scale for column in self.columns])
        return np.asarray(per_unit * ~np.isnan(values))

    def _scaled(self, by_column: Array) -> Array:
        """[quantities, rows]."""
        return scaled_values(by_column[self._quantities], self._centers, self._scales)

    def _along_ramps(self, scaled: Array) -> Array:
        """[ramps, rows]: 0 at each ramp's lower knot, and 1 at its upper one."""
        along = scaled.repeat(self._ramp_counts, axis=0)
        along -= self._lows
        with np.errstate(over="ignore"):
            along /= self._ramp_widths
        return along

    def _write_levels(self, levels: Array, features: Array) -> None:
        """`levels` is [categories, rows]."""
        row_starts = np.arange(0, features.size, features.shape[1])
        places = levels + self.starts[self._categories, None] + row_starts
        features.ravel()[places[levels >= 0].astype(np.intp)] = 1

    def _write_waves(self, by_column: Array, features: Array) -> None:
        for k, column in enumerate(self.columns):
            for number, period in enumerate(column.periods):
                place = self.starts[k] + 1 + len(column.knots[1:]) + 2 * number
                angle = np.fmod(by_column[k], period) * (2 * np.pi / period)
                features[:, place] = np.nan_to_num(np.sin(angle))
                features[:, place + 1] = np.nan_to_num(np.cos(angle))
