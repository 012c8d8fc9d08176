"""The contract for a kind of generated feature."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from nunn.backend import Array
from nunn.graph.graph import Node
from nunn.models.scores import one_hot
from nunn.runs.splits import RowStructure
from nunn.settings import Settings
from nunn.tables.columns.column import Column
from nunn.tables.columns.encoder import Encoder

# With this margin on the z-score, about one table of pure noise in a hundred gets any feature.
SIGNIFICANCE_MARGIN = 0.8


class LabelledRows(NamedTuple):
    """Parsed rows, with their targets as numbers."""

    values: Array  # [rows, values]
    y: Array  # [rows, outputs], one-hot for classes
    weights: Array  # [rows], with a mean of about 1
    structure: RowStructure
    classes: int  # their count, or 0 for values

    @classmethod
    def of(
        cls, values: Array, y: Array, classes: int, weights: Array | None, structure: RowStructure
    ) -> "LabelledRows":
        """From values of [rows, targets], or from the numbers of so many classes."""
        if classes:
            y = one_hot(y, classes)
        weights = np.ones(len(y)) if weights is None else weights / (weights.mean() or 1)
        return cls(values, y, weights, structure, classes)

    def informative(self, by_output: Array) -> Array:
        """[rows, outputs] without the first of two classes, which follows from the second."""
        return by_output[:, 1:] if self.classes == 2 else by_output

    def take(self, rows: Array) -> "LabelledRows":
        """Some of the rows."""
        values, y, weights = self.values[rows], self.y[rows], self.weights[rows]
        return LabelledRows(values, y, weights, self.structure.take(rows), self.classes)


class FeatureGenerator(Settings):
    """Makes more numbers from a row's parsed values. The networks read those as more columns."""

    name: ClassVar[str]
    reads_targets: ClassVar[bool] = False  # if so, its training features must be cross-fitted

    @classmethod
    @abstractmethod
    def screen(cls, encoder: Encoder, rows: LabelledRows, residuals: Array) -> Self | None:
        """The features that explain a first model's residuals beyond chance, if there are any.

        `residuals` is [rows, outputs], out of fold, weighted and centred.
        """

    @abstractmethod
    def node(self, values: Node) -> Node:
        """The node of the generated numbers. NaN is a missing value."""

    @abstractmethod
    def columns(self, encoder: Encoder) -> list[Column]:
        """A column for each generated number. It raises an error if the encoder does not fit."""

    @abstractmethod
    def slopes(self, values: Array) -> Array:
        """∂number/∂value, [rows, generated numbers, values]."""

    @abstractmethod
    def fitted(self, rows: LabelledRows) -> Self:
        """The same features, with all that they learn taken from these rows alone."""

    def updated(self, rows: LabelledRows) -> Self:
        """A copy that has learned from these rows too, for a warm start."""
        return self

    def can_train_on(self, rows: LabelledRows) -> bool:
        """Whether these rows alone give features that are much like its own, in a warm start."""
        return True


def significant(z_scores: Sequence[float]) -> Array:
    """The positions of the z-scores that the best of so many would not reach by chance, best first.

    All the rows take part in screening. So a feature that only fitted their noise would also fit
    the held-out rows, and raise the score.
    """
    scores = np.nan_to_num(z_scores)
    by_chance = np.sqrt(2 * np.log(len(scores) + 1))
    if scores.max(initial=0) < by_chance + SIGNIFICANCE_MARGIN:
        return np.empty(0, int)
    best_first = np.argsort(-scores, kind="stable")
    return np.asarray(best_first[scores[best_first] > by_chance])
