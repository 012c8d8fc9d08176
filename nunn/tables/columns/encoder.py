"""Turns the values of all the columns into features at once, as each `Column` describes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from nunn.backend import Array, Ranks
from nunn.formulas import Formula
from nunn.network.algebra import HOST
from nunn.tables.columns.column import Column, Feature
from nunn.tables.columns.encodings import LEVEL, LEVEL_NUMBER, RANK, SCALED, Encoding

FeatureType = Literal["float32", "float64"]


class Group(NamedTuple):
    """All the terms of one encoding, so that the work's steps do not grow with the columns."""

    encoding: Encoding
    columns: Array  # the number of each term's column
    places: Array  # of each term's feature. The terms of one feature are neighbours.
    settings: Array  # [setting, term]

    def evaluate(self, formula: Formula, by_column: Array) -> Array:
        """[term, row], from [column, row]."""
        [result] = HOST.map(formula, by_column[self.columns], *self.settings[:, :, None])
        return result


def _sort_key(feature: Feature) -> int:
    """An embedding takes the plain features, then the ranks, and then the levels' numbers."""
    return {RANK: 1, LEVEL_NUMBER: 2}.get(feature.encoding, 0)


class Encoder:
    """The columns' features, in groups. The exports walk the same groups."""

    def __init__(self, columns: Sequence[Column], dtype: FeatureType) -> None:
        self.dtype = dtype
        self.columns = columns
        self.centers = np.array([column.center for column in columns])
        self.scales = np.array([column.scale for column in columns])
        self.can_trend = np.array([column.can_trend for column in columns])
        self._is_amount = np.array([column.is_amount for column in columns])

        found = [(k, feature) for k, column in enumerate(columns) for feature in column.features()]
        found.sort(key=lambda pair: _sort_key(pair[1]))
        self.width = len(found)
        self.names = [feature.name for _, feature in found]
        self.feature_columns = np.array([number for number, _ in found])
        self.ramps = tuple(len(each.terms) for _, each in found if each.encoding == RANK)
        self.levels = tuple(
            len(columns[k].levels) for k, each in found if each.encoding == LEVEL_NUMBER
        )
        ranked = np.array([each.encoding == RANK for _, each in found])
        knots = [columns[number].knots for number in self.feature_columns[ranked]]
        self.ranks = Ranks(self.feature_columns[ranked], knots, np.flatnonzero(ranked))
        """Only one of `RANK`'s terms is on its slope, so a search replaces their sum."""

        terms: dict[Encoding, list[tuple[int, int, tuple[float, ...]]]] = defaultdict(list)
        for place, (number, feature) in enumerate(found):
            terms[feature.encoding] += [(number, place, settings) for settings in feature.terms]
        self.groups = []
        for encoding, alike in terms.items():
            numbers, places, settings = map(np.array, zip(*alike, strict=True))
            self.groups.append(Group(encoding, numbers, places, settings.astype(float).T))

    def features(self, values: Array) -> Array:
        """[rows, features], from [rows, columns]."""
        by_column = np.ascontiguousarray(values.T)
        scaled = self._of_columns(SCALED.formula, by_column)
        features = np.zeros((len(values), self.width), self.dtype)
        for group in self.groups:
            source = scaled if group.encoding.reads_scaled else by_column
            if group.encoding == LEVEL:  # a worker process holds a copy of it
                _write_levels(group, source, features)
            elif group.encoding == RANK:
                self.ranks.add(source, features.T)
            else:
                found = group.evaluate(group.encoding.formula, source)
                features.T[group.places] = found.astype(self.dtype)
        return features

    def by_column(self, by_feature: Array, values: Array) -> Array:
        """A Jacobian by the columns that are amounts, from one by the features."""
        order = np.argsort(self.feature_columns, kind="stable")
        starts = np.searchsorted(self.feature_columns[order], np.arange(len(self.columns)))
        terms = by_feature * self._slopes(values)[:, None]
        return np.asarray(np.add.reduceat(terms[:, :, order], starts, axis=2))

    def _slopes(self, values: Array) -> Array:
        """Each feature's derivative by its column, if that is an amount: [rows, features]."""
        scaled = self._of_columns(SCALED.formula, values.T)
        per_unit = self.per_unit(values).T
        slopes = np.zeros((self.width, len(values)))
        for group in self.groups:
            if group.encoding.reads_scaled:  # the others are not of amounts, or are flat
                by_scaled = group.evaluate(group.encoding.slope(), scaled)
                np.add.at(slopes, group.places, by_scaled * per_unit[group.columns])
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


def _write_levels(group: Group, by_column: Array, features: Array) -> None:
    """`LEVEL` is 1 for one level at most, so only that one is written."""
    is_first = group.settings[0] == 0
    levels = by_column[group.columns[is_first]]
    row_starts = np.arange(0, features.size, features.shape[1])
    places = levels + group.places[is_first, None] + row_starts
    features.ravel()[places[levels >= 0].astype(np.intp)] = 1
