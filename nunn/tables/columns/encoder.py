"""Turns the parsed values of all the columns into features, as each column's type describes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.formulas import Formula
from nunn.graph.graph import Cast, Graph, Node, Operation, input_node
from nunn.graph.operations import Elementwise, Gather, Interpolate, Scatter
from nunn.tables.columns.column import Column
from nunn.tables.columns.column_type import Feature
from nunn.tables.columns.encodings import (
    BAG_ID,
    LEVEL_NUMBER,
    MISSING_INDICATOR,
    QUANTILE,
    SCALED,
    Encoding,
)
from nunn.tables.columns.scaling import NumberScaling

FeatureType = Literal["float32", "float64"]


class Group(NamedTuple):
    """All the terms of one encoding, so that the work's steps do not grow with the columns."""

    encoding: Encoding
    sources: Array  # [input of the encoding, term]: positions among the parsed values
    places: Array  # of each term's feature. The terms of one feature are neighbours.
    settings: Array  # [setting, term]


def _sort_key(feature: Feature) -> int:
    """An embedding takes the plain features, the quantiles and the level numbers. Bags follow."""
    return {QUANTILE: 1, LEVEL_NUMBER: 2, BAG_ID: 3}.get(feature.encoding, 0)


class Encoder:
    """The columns' features, in groups that each have one encoding."""

    def __init__(self, columns: Sequence[Column], dtype: FeatureType) -> None:
        self.dtype = dtype
        self.columns = columns
        self.owners = [column for column in columns for _ in column.type.parts]
        """The column of each parsed value. Most columns have one value, and some have several."""
        widths = [len(column.type.parts) for column in columns]
        self.value_columns = np.repeat(np.arange(len(columns)), widths)
        self.first_values = np.cumsum(widths) - widths
        is_separate = np.array([column.type.has_separate_parts for column in self.owners])
        self.compared = np.union1d(np.flatnonzero(is_separate), self.first_values)
        """The values that rows are compared by. A text's or a vector's first stands for it all."""
        scalings = [
            scaling
            for column in columns
            for scaling in column.type.scalings or [NumberScaling()] * len(column.type.parts)
        ]
        self.centers = np.array([scaling.center for scaling in scalings])
        self.scales = np.array([scaling.scale for scaling in scalings])
        self._has_slope = np.array([column.type.has_slope for column in self.owners])
        self.can_trend = self._has_slope | [column.type.is_timestamp for column in self.owners]

        found = [(k, feature) for k, column in enumerate(columns) for feature in column.features()]
        found.sort(key=lambda pair: _sort_key(pair[1]))
        self.width = len(found)
        self.names = [": ".join(filter(None, [columns[k].name, each.label])) for k, each in found]
        self.feature_columns = np.array([number for number, _ in found])
        self.is_indicator = np.array([each.encoding == MISSING_INDICATOR for _, each in found])
        self.ramps = tuple(len(each.terms) for _, each in found if each.encoding == QUANTILE)
        self.levels = tuple(
            len(columns[k].levels) for k, each in found if each.encoding == LEVEL_NUMBER
        )
        self.bags = tuple(bag for column in columns if (bag := column.type.bag))

        terms: dict[Encoding, list[tuple[Array, int, tuple[float, ...]]]] = defaultdict(list)
        for place, (number, feature) in enumerate(found):
            sources = self.first_values[number] + np.array(feature.parts)
            terms[feature.encoding] += [(sources, place, settings) for settings in feature.terms]
        self.groups = []
        for encoding, alike in terms.items():
            sources, places, settings = map(np.array, zip(*alike, strict=True))
            self.groups.append(Group(encoding, sources.T, places, settings.astype(float).T))
        self._knots = [scaling.knots for scaling in scalings]
        values = input_node(len(self.owners))
        self.graph = Graph([values], self.encode(values, self.scaled(values)))
        """From the parsed values to the features."""

    def scaled(self, values: Node) -> Node:
        """The node of the centred and scaled values. A missing one is zero."""
        return Elementwise(SCALED.formula, (self.centers, self.scales))(values)

    def encode(self, values: Node, scaled: Node) -> Node:
        """The node of the features."""
        nodes, positions = [], []
        for encoding, sources, places, settings in self.groups:
            operation: Operation = Elementwise(encoding.formula, list(settings))
            if encoding == QUANTILE:  # only one of its terms is on its slope, so a search will do
                places, firsts = np.unique(places, return_index=True)
                sources = sources[:, firsts]
                operation = Interpolate([self._knots[source] for source in sources[0]])
            inputs = (Gather(own)(scaled if encoding.reads_scaled else values) for own in sources)
            nodes.append(Cast(self.dtype)(operation(*inputs)))
            positions.append(places)
        return Scatter(positions)(*nodes)

    def by_column(self, by_feature: Array, values: Array) -> Array:
        """A Jacobian by the columns, [rows, outputs, columns], from one by the features."""
        order = np.argsort(self.feature_columns, kind="stable")
        starts = np.searchsorted(self.feature_columns[order], np.arange(len(self.columns)))
        terms = by_feature * self._slopes(values)[:, None]
        return np.asarray(np.add.reduceat(terms[:, :, order], starts, axis=2))

    def _slopes(self, values: Array) -> Array:
        """Each feature's derivative by its column, if that has a slope: [rows, features]."""
        scaled = self._of_values(SCALED.formula, values)
        per_unit = self.per_unit(values)
        slopes = np.zeros((len(values), self.width))
        for encoding, [sources, *_], places, settings in self.groups:
            if encoding.reads_scaled:  # the others are flat, or of columns with no slope
                by_scaled = Elementwise(encoding.slope(), list(settings)).apply(scaled[:, sources])
                np.add.at(slopes.T, places, (by_scaled * per_unit[:, sources]).T)
        return slopes

    def per_unit(self, values: Array) -> Array:
        """Each scaled value's derivative, [rows, values], or zero if its column has no slope."""
        return np.asarray(self._of_values(SCALED.slope(), values) * self._has_slope)

    def trend_terms(self, values: Array) -> Array:
        """The scaled values that a trend may use, and else zeros: [rows, compared values]."""
        own = self.compared
        scaled = Elementwise(SCALED.formula, (self.centers[own], self.scales[own]))
        return np.asarray(scaled.apply(values[:, own]) * self.can_trend[own])

    def _of_values(self, formula: Formula, values: Array) -> Array:
        return Elementwise(formula, (self.centers, self.scales)).apply(values)
