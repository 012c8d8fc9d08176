"""Turns the values of all the columns into features at once, as each `Column` describes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from nunn.backend import Array, Ranks
from nunn.formulas import Formula
from nunn.network.algebra import HOST
from nunn.tables.columns.column import Column
from nunn.tables.columns.column_type import Feature
from nunn.tables.columns.encodings import LEVEL_NUMBER, ONE_HOT, QUANTILE, SCALED, Encoding
from nunn.tables.columns.scaling import NumberScaling

FeatureType = Literal["float32", "float64"]


class Group(NamedTuple):
    """All the terms of one encoding, so that the work's steps do not grow with the columns."""

    encoding: Encoding
    sources: Array  # [input of the encoding, term]: positions among the parsed values
    places: Array  # of each term's feature. The terms of one feature are neighbours.
    settings: Array  # [setting, term]

    def evaluate(self, formula: Formula, by_column: Array) -> Array:
        """[term, row], from [column, row]."""
        [result] = HOST.map(formula, *by_column[self.sources], *self.settings[:, :, None])
        return result


def _sort_key(feature: Feature) -> int:
    """An embedding takes the plain features, then the ranks, and then the levels' numbers."""
    return {QUANTILE: 1, LEVEL_NUMBER: 2}.get(feature.encoding, 0)


class Encoder:
    """The columns' features, in groups. The exports walk the same groups."""

    def __init__(self, columns: Sequence[Column], dtype: FeatureType) -> None:
        self.dtype = dtype
        self.columns = columns
        self.owners = [column for column in columns for _ in column.type.parts]
        """The column of each parsed value. Most columns have one value, and some have several."""
        widths = [len(column.type.parts) for column in columns]
        self.value_columns = np.repeat(np.arange(len(columns)), widths)
        self.first_values = np.cumsum(widths) - widths
        scalings = [own for each in columns for own in each.type.scalings or [NumberScaling()]]
        self.centers = np.array([scaling.center for scaling in scalings])
        self.scales = np.array([scaling.scale for scaling in scalings])
        self._has_slope = np.array([column.type.has_slope for column in self.owners])
        self.can_trend = self._has_slope | [column.type.is_timestamp for column in self.owners]

        found = [(k, feature) for k, column in enumerate(columns) for feature in column.features()]
        found.sort(key=lambda pair: _sort_key(pair[1]))
        self.width = len(found)
        self.names = [": ".join(filter(None, [columns[k].name, each.label])) for k, each in found]
        self.feature_columns = np.array([number for number, _ in found])
        self.ramps = tuple(len(each.terms) for _, each in found if each.encoding == QUANTILE)
        self.levels = tuple(
            len(columns[k].levels) for k, each in found if each.encoding == LEVEL_NUMBER
        )

        terms: dict[Encoding, list[tuple[Array, int, tuple[float, ...]]]] = defaultdict(list)
        for place, (number, feature) in enumerate(found):
            sources = self.first_values[number] + np.array(feature.parts)
            terms[feature.encoding] += [(sources, place, settings) for settings in feature.terms]
        self.groups = []
        for encoding, alike in terms.items():
            sources, places, settings = map(np.array, zip(*alike, strict=True))
            self.groups.append(Group(encoding, sources.T, places, settings.astype(float).T))
        quantiles = {place: sources[0] for sources, place, _ in terms.get(QUANTILE, [])}
        knots = [scalings[source].knots for source in quantiles.values()]
        self.ranks = Ranks(np.array([*quantiles.values()], int), knots, np.array([*quantiles], int))
        """Only one of `QUANTILE`'s terms is on its slope, so a search replaces their sum."""

    def features(self, values: Array) -> Array:
        """[rows, features], from [rows, columns]."""
        by_column = np.ascontiguousarray(values.T)
        scaled = self._of_columns(SCALED.formula, by_column)
        features = np.zeros((len(values), self.width), self.dtype)
        for group in self.groups:
            source = scaled if group.encoding.reads_scaled else by_column
            if group.encoding == ONE_HOT:  # a worker process holds a copy of it
                _write_levels(group, source, features)
            elif group.encoding == QUANTILE:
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
                np.add.at(slopes, group.places, by_scaled * per_unit[group.sources[0]])
        return slopes.T

    def per_unit(self, values: Array) -> Array:
        """The derivative of each amount's scaled value, and else zero: [rows, columns]."""
        return np.asarray(self._of_columns(SCALED.slope(), values.T).T * self._has_slope)

    def trend_terms(self, values: Array) -> Array:
        """The scaled values that a trend may use, and zeros for other columns: [rows, columns]."""
        return np.asarray(self._of_columns(SCALED.formula, values.T).T * self.can_trend)

    def _of_columns(self, formula: Formula, by_column: Array) -> Array:
        [result] = HOST.map(formula, by_column, self.centers[:, None], self.scales[:, None])
        return result


def _write_levels(group: Group, by_column: Array, features: Array) -> None:
    """`ONE_HOT` is 1 for one level at most, so only that one is written."""
    is_first = group.settings[0] == 0
    levels = by_column[group.sources[0, is_first]]
    row_starts = np.arange(0, features.size, features.shape[1])
    places = levels + group.places[is_first, None] + row_starts
    features.ravel()[places[levels >= 0].astype(np.intp)] = 1
