"""A table's features with the generated ones among them, for prediction and for training."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nunn.backend import Array
from nunn.graph.graph import Graph, Node, input_node
from nunn.graph.operations import concatenated
from nunn.tables.columns.encoder import Encoder
from nunn.tables.columns.features import Features
from nunn.tables.generation.arithmetic import Arithmetic
from nunn.tables.generation.generator import FeatureGenerator, LabelledRows
from nunn.tables.generation.target_means import TargetMeans

GENERATORS: dict[str, type[FeatureGenerator]] = {
    each.name: each for each in (Arithmetic, TargetMeans)
}
CROSS_FITTING_PARTS = 8


@dataclass(frozen=True, eq=False)
class GeneratedFeatures:
    """A generator on the columns of an encoder. Its numbers follow those, as more columns."""

    base: Encoder
    generator: FeatureGenerator

    @cached_property
    def encoder(self) -> Encoder:
        """That of the table's columns and then the generated ones."""
        return Encoder([*self.base.columns, *self.generator.columns(self.base)], self.base.dtype)

    def node(self, values: Node) -> Node:
        """The node of all the features, from that of the table's parsed values."""
        extended = concatenated([values, self.generator.node(values)])
        return self.encoder.encode(extended, self.encoder.scaled(extended))

    def features(self, values: Array) -> Features:
        """The features of new rows."""
        return Features(self.encoder, np.hstack([values, _run(self.generator, values)]))

    def cross_fitted(self, rows: LabelledRows, is_training: Array) -> Features:
        """The features of rows with targets. Only the targets of the training rows are read.

        A training row gets its numbers from the rows of the other parts, so that neither its own
        target nor that of its group reaches them.
        """
        if not self.generator.reads_targets:
            return self.features(rows.values)
        training = rows.take(is_training)
        numbers = _run(self.generator.fitted(training), rows.values)
        places, parts = np.flatnonzero(is_training), training.structure.parts(CROSS_FITTING_PARTS)
        for part in np.unique(parts):
            is_own = parts == part
            others = training._replace(weights=np.where(is_own, 0, training.weights))
            numbers[places[is_own]] = _run(self.generator.fitted(others), training.values[is_own])
        return Features(self.encoder, np.hstack([rows.values, numbers]))

    def learned_from(self, rows: LabelledRows) -> "GeneratedFeatures":
        """The same features, which have read the targets of these rows alone."""
        if not self.generator.reads_targets:
            return self
        return replace(self, generator=self.generator.fitted(rows))

    def updated(self, rows: LabelledRows) -> "GeneratedFeatures":
        """The same features, which have read the targets of these rows too."""
        return replace(self, generator=self.generator.updated(rows))

    def by_column(self, by_feature: Array, values: Array) -> Array:
        """A Jacobian by the table's columns, [rows, outputs, columns], from one by the features."""
        base = self.base
        by_all = self.encoder.by_column(by_feature, self.features(values).values)
        direct, by_generated = np.split(by_all, [len(base.columns)], axis=2)
        has_slope = [column.type.has_slope for column in base.columns]
        slopes = self.generator.slopes(values)[:, :, base.first_values] * has_slope
        return np.asarray(direct + by_generated @ slopes)


def _run(generator: FeatureGenerator, values: Array) -> Array:
    node = input_node(values.shape[1])
    return Graph([node], generator.node(node)).run(values)
