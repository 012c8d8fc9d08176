"""Turns the values of all the columns into features at once, as each `Column` describes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.formulas import Formula
from nunn.network.algebra import HOST
from nunn.tables.columns import Column, Feature
from nunn.tables.encodings import LEVEL, SCALED, Encoding


class Group(NamedTuple):
    """All the features of one encoding, so that the work's steps do not grow with the columns."""

    encoding: Encoding
    columns: Array  # the number of each feature's column
    places: Array  # among all the features
    settings: Array  # [setting, feature]

    def evaluate(self, formula: Formula, by_column: Array) -> Array:
        """[feature, row], from [column, row]."""
        [result] = HOST.map(formula, by_column[self.columns], *self.settings[:, :, None])
        return result


class Encoder:
    """The columns' features, in groups. The exports walk the same groups."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        by_column = [column.features() for column in columns]
        self.starts = np.cumsum([0, *map(len, by_column)])
        self.width = int(self.starts[-1])
        self.centers = np.array([column.center for column in columns])
        self.scales = np.array([column.scale for column in columns])
        self.can_trend = np.array([column.can_trend for column in columns])
        self._is_amount = np.array([column.is_amount for column in columns])
        self._categories = np.flatnonzero([column.kind == "category" for column in columns])

        members: dict[Encoding, list[tuple[int, int, Feature]]] = defaultdict(list)
        for number, features in enumerate(by_column):
            for place, feature in enumerate(features, self.starts[number]):
                members[feature.encoding].append((number, place, feature))
        self.groups = []
        for encoding, found in members.items():
            numbers, places, alike = zip(*found, strict=True)
            settings = np.array([feature.settings for feature in alike], float).T
            self.groups.append(Group(encoding, np.array(numbers), np.array(places), settings))

    def features(self, values: Array) -> Array:
        """[rows, features], from [rows, columns]."""
        by_column = np.ascontiguousarray(values.T)
        scaled = self._of_columns(SCALED.formula, by_column)
        features = np.zeros((len(values), self.width), np.float32)
        for group in self.groups:
            if group.encoding == LEVEL:  # a pickled model holds a copy of it
                self._write_levels(by_column[self._categories], features)
                continue
            source = scaled if group.encoding.reads_scaled else by_column
            found = group.evaluate(group.encoding.formula, source)
            features.T[group.places] = found.astype(np.float32)
        return features

    def slopes(self, values: Array) -> Array:
        """Each feature's derivative by its column, if that is an amount: [rows, features]."""
        scaled = self._of_columns(SCALED.formula, values.T)
        per_unit = self.per_unit(values).T
        slopes = np.zeros((self.width, len(values)))
        for group in self.groups:
            if group.encoding.reads_scaled:  # the others are not of amounts, or are flat
                by_scaled = group.evaluate(group.encoding.slope(), scaled)
                slopes[group.places] = by_scaled * per_unit[group.columns]
        return slopes.T

    def per_unit(self, values: Array) -> Array:
        """The derivative of each amount's scaled value, and else zero: [rows, columns]."""
        return np.asarray(self._of_columns(SCALED.slope(), values.T).T * self._is_amount)

    def trend_terms(self, values: Array) -> Array:
        """The scaled values that a trend may use, and zeros for other columns: [rows, columns]."""
        return np.asarray(self._of_columns(SCALED.formula, values.T).T * self.can_trend)

    def _of_columns(self, formula: Formula, by_column: Array) -> Array:
        [result] = HOST.map(formula, by_column, self.centers[:, None], self.scales[:, None])
        return result

    def _write_levels(self, levels: Array, features: Array) -> None:
        """`LEVEL` is 1 for one level at most, so only that one is written."""
        row_starts = np.arange(0, features.size, features.shape[1])
        places = levels + self.starts[self._categories, None] + row_starts
        features.ravel()[places[levels >= 0].astype(np.intp)] = 1
