"""Lets a new row that repeats a training row learn from that row's target.

Duplicates stay together in the folds, so the networks and the scores are for rows that are really
new. Where the training rows show that duplicates recur, this table moves a repeated row's
prediction toward its duplicates' mean. Any other row's prediction stays as it is.
"""

from typing import Self

import numpy as np
from pydantic import PositiveFloat

from nunn.backend import Array
from nunn.formulas import Value, trace
from nunn.graph.graph import Node
from nunn.graph.operations import Elementwise, Gather
from nunn.models.scores import as_probabilities
from nunn.notices import Notice
from nunn.runs.splits import label_encode
from nunn.settings import Settings
from nunn.tables.columns.features import Features
from nunn.tables.columns.identifiers import counter_columns
from nunn.tables.ensemble.held_out_loss import HeldOutLoss
from nunn.tables.generation.generator import LabelledRows
from nunn.tables.generation.key_tables import (
    KeyCodes,
    KeyTables,
    hashes_of,
    multipliers_for,
    sums_by_number,
)

PRIOR_ROWS = 0.25, 0.5, 1.0, 2.0, 4.0
MIN_GAIN, STANDARD_ERRORS = 0.03, 2  # as a share of the loss, and beyond chance
MAX_STORED_NUMBERS = 200_000

DUPLICATES_NOTICE = Notice(
    "Rows recur in this table, so a row that repeats a training row is predicted partly from that "
    "row's target. The cross-validation is for rows that repeat none",
    is_warning=False,
)


def _shrunk_mean(total: Value, count: Value, prediction: Value, prior_rows: Value) -> Value:
    return (total + prior_rows * prediction) / (count + prior_rows)


SHRUNK_MEAN = trace(_shrunk_mean, 4)


class DuplicateRows(Settings):
    """The networks' prediction counts as `prior_rows` more duplicates."""

    tables: KeyTables  # with one key: the whole row
    prior_rows: PositiveFloat

    @classmethod
    def fit(cls, features: Features, out_of_fold: Array, loss: HeldOutLoss) -> Self | None:
        """None unless it clearly helps each row to know the others. `loss` is on the same rows."""
        if loss.has_classes:
            out_of_fold = as_probabilities(out_of_fold)
        values, counters = features.values, counter_columns(features)
        key = tuple(k for k in range(values.shape[1]) if k not in counters)
        codes, multipliers = (
            KeyCodes.fit(features.encoder, values),
            multipliers_for([key], values.shape[1]),
        )
        numbers = label_encode(hashes_of(multipliers[0], codes.of(values)))
        weights = loss.weights / loss.weights.mean()
        terms = weights[:, None] * np.column_stack([np.ones(len(values)), loss.y])
        counts, totals = np.hsplit(sums_by_number(numbers, terms)[numbers] - terms, [1])

        def row_losses(prior_rows: float) -> Array:
            operation = Elementwise(SHRUNK_MEAN, [np.array([prior_rows])])
            return loss.by_row(operation.apply(totals, counts, out_of_fold))

        prior_rows = min(PRIOR_ROWS, key=lambda rows: row_losses(rows).sum())
        without = loss.by_row(out_of_fold)
        gains = np.bincount(numbers, without - row_losses(prior_rows))
        # Each distinct row counts once as evidence, or one with many copies would be all the doubt.
        mean_gains = gains / np.bincount(numbers)
        is_sure = mean_gains.sum() > STANDARD_ERRORS * np.linalg.norm(mean_gains)
        if not (is_sure and gains.sum() > MIN_GAIN * abs(without.sum())):
            return None
        max_entries = MAX_STORED_NUMBERS // (1 + terms.shape[1])
        tables = KeyTables(codes=codes, multipliers=multipliers.tolist(), max_entries=max_entries)
        return cls(tables=tables.fitted(values, loss.y, weights), prior_rows=prior_rows)

    def updated(self, rows: LabelledRows) -> Self:
        """A copy that knows these rows too, for a warm start."""
        return self.changed(tables=self.tables.updated(rows.values, rows.y, rows.weights))

    def node(self, values: Node, prediction: Node) -> Node:
        """The node of the new prediction. Probabilities must add up to 1."""
        found = self.tables.node(values)
        count, totals = Gather(np.array([0]))(found), Gather(np.arange(1, found.width))(found)
        prior_rows = np.full(prediction.width, self.prior_rows)
        return Elementwise(SHRUNK_MEAN, [prior_rows])(totals, count, prediction)
