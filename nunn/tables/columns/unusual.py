"""Finds inputs that are unlike training's: missing values, unseen levels and far-off numbers."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from nunn.backend import Array
from nunn.notices import Notice
from nunn.tables.columns.boolean import BooleanType
from nunn.tables.columns.category import UNSEEN_LEVEL
from nunn.tables.columns.column import Column
from nunn.tables.columns.encoder import Encoder
from nunn.tables.io.table import Table

# A warning must be rare enough to be read. So it takes this share of the rows, odds that are so
# many times those in training, and a count that chance would give about once in e¹⁰ tables.
MIN_SHARE, MIN_ODDS_RATIO, MIN_SURPRISE = 0.01, 3.0, 10.0

IS_MISSING = "is missing"
NO_BOOLEAN = "is missing, or is neither true nor false,"


class UnusualValues:
    """Counts unusual values in the rows of one source, which may come block after block."""

    def __init__(self, encoder: Encoder) -> None:
        self._columns = encoder.columns
        self._starts = encoder.first_values
        self._rows = 0
        self._counts: Counter[tuple[int, str]] = Counter()  # by column number and problem
        self._shares_in_training: dict[tuple[int, str], float | None] = {}
        self._examples: dict[tuple[int, str], str] = {}

    def add(self, values: Array, numbers: Iterable[int], table: Table | None = None) -> None:
        """Count some columns of [rows, values]. With their table, a notice quotes a cell."""
        self._rows += len(values)
        for number in numbers:
            column = self._columns[number]
            own = values[:, self._starts[number] :][:, : len(column.type.parts)]
            for problem, (is_unusual, share) in _problems(column, own).items():
                if not (count := int(np.count_nonzero(is_unusual))):
                    continue
                self._counts[number, problem] += count
                self._shares_in_training[number, problem] = share
                if table and (number, problem) not in self._examples:
                    row = int(is_unusual.argmax())
                    self._examples[number, problem] = table.value_at(column.name, row)

    def notices(self, *, quote: bool = True) -> list[Notice]:
        """A notice for each column that has clearly more of them than training had.

        A notice that a model will keep must not `quote` a cell, which may be a person's.
        """
        found = []
        for (number, problem), count in self._counts.items():
            column = self._columns[number]
            expected = self._shares_in_training[number, problem]
            if expected is None or not _is_excess(count, self._rows, expected):
                continue
            # A few stray levels are worth a line in a log, since they are often typing errors.
            is_warning = count / self._rows >= MIN_SHARE
            if not is_warning and problem != UNSEEN_LEVEL:
                continue
            # One row's text is always the same, so that Python shows it once and not on every call.
            rows = "in this row"
            if self._rows > 1:
                rows = f"in {count:,} of {self._rows:,} rows"
                if expected:
                    rows += f", against {100 * expected:.2g}% in training"
            text = f"column '{column.name}' {problem} {rows}, which makes the prediction doubtful"
            if quote and self._rows > 1 and (example := self._examples.get((number, problem))):
                text += f". The first has {example}"
            found.append(Notice(text, is_warning))
        return found


def _problems(column: Column, values: Array) -> dict[str, tuple[Array, float | None]]:
    """For each problem: a mask of the rows that have it, and its share in training if known."""
    missing = NO_BOOLEAN if isinstance(column.type, BooleanType) else IS_MISSING
    share = column.missing_share if column.has_missing else 0.0
    return {missing: (np.isnan(values[:, 0]), share), **column.type.anomalies(values)}


def _is_excess(count: int, rows: int, expected: float) -> bool:
    """Whether that many of the rows are clearly more than the expected share."""
    share = count / rows
    if share * (1 - expected) <= MIN_ODDS_RATIO * expected * (1 - share):
        return False
    if expected == 0:
        return True
    # Chernoff's bound on the binomial tail.
    surprise = count * math.log(share / expected)
    if count < rows:
        surprise += (rows - count) * math.log((1 - share) / (1 - expected))
    return surprise > MIN_SURPRISE
