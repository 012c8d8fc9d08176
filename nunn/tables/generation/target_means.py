"""Target encoding: the count of the training rows that share a key, and their mean target.

A network can learn a level of one category by itself. It cannot learn a pair of levels that a few
rows share, or an exact value of a number.
"""

from collections.abc import Iterable
from itertools import combinations
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from nunn.backend import Array
from nunn.formulas import log1p, trace, where
from nunn.graph.graph import Node
from nunn.graph.operations import Elementwise, Gather
from nunn.runs.splits import label_encode
from nunn.tables.columns.column import Column
from nunn.tables.columns.encoder import Encoder
from nunn.tables.columns.number import NumberType
from nunn.tables.columns.scaling import LIMIT, NumberScaling
from nunn.tables.generation.generator import FeatureGenerator, LabelledRows, significant
from nunn.tables.generation.key_tables import (
    Key,
    KeyCodes,
    KeyTables,
    hashes_of,
    multipliers_for,
    sums_by_number,
)

MAX_FEATURES = 48
MAX_STORED_NUMBERS = 600_000  # which take 3.2 MB of a model file
PRIOR_ROWS = 3.0  # a mean is shrunk as if so many more rows had the mean of all
MIN_WARM_START_SHARE = 0.5  # of the rows that the tables have counted
COUNT_SCALE = 2.0  # of a count's logarithm

MAX_SCREENING_ROWS, SCREENING_PARTS = 50_000, 5
MAX_PAIRS, RANDOM_KEYS, MAX_SHORTLISTED = 200, 50, 60
GROWN_KEYS, COLUMNS_TO_GROW_BY, GROWTH_ROUNDS = 5, 20, 2
SHRINKAGE = 0.5  # of what a chosen key explains, which is taken out of the residuals

COUNT_OR_MEAN = trace(
    lambda total, count, is_count: where(is_count > 0, log1p(count), total / (count + PRIOR_ROWS)),
    3,
)


class TargetMeans(FeatureGenerator):
    """Each key gives its count's logarithm, and the shrunk mean of each standardized output."""

    name = "target_means"
    reads_targets = True

    tables: KeyTables
    centers: list[float]  # of the outputs
    scales: list[PositiveFloat]
    count_centers: list[float]  # of each key's logarithm

    @model_validator(mode="after")
    def _check(self) -> Self:
        keys = len(self.tables.multipliers)
        if len(self.centers) != len(self.scales) or len(self.count_centers) != keys:
            raise ValueError("its scalings do not match its tables")
        return self

    @classmethod
    def screen(cls, encoder: Encoder, rows: LabelledRows, residuals: Array) -> Self | None:
        codes = KeyCodes.fit(encoder, rows.values)
        y = rows.informative(rows.y)
        size = 1 + y.shape[1]
        best_keys = _KeySearch(codes, rows, residuals).best(encoder, max(1, MAX_FEATURES // size))
        if not best_keys:
            return None
        max_entries = MAX_STORED_NUMBERS // (1 + size)
        multipliers = multipliers_for(best_keys, rows.values.shape[1])
        by_value = codes.of(rows.values)
        counts = [np.unique_counts(hashes_of(own, by_value)).counts for own in multipliers]
        affordable = max(1, int((np.cumsum(list(map(len, counts))) <= max_entries).sum()))
        tables = KeyTables(
            codes=codes, multipliers=multipliers[:affordable].tolist(), max_entries=max_entries
        )
        return cls(
            tables=tables,
            centers=np.average(y, 0, rows.weights).tolist(),
            scales=[deviation or 1.0 for deviation in y.std(axis=0).tolist()],
            count_centers=[np.average(np.log(own), weights=own) for own in counts[:affordable]],
        ).fitted(rows)

    def fitted(self, rows: LabelledRows) -> Self:
        return self.changed(tables=self.tables.fitted(*self._standardized(rows)))

    def updated(self, rows: LabelledRows) -> Self:
        return self.changed(tables=self.tables.updated(*self._standardized(rows)))

    def can_train_on(self, rows: LabelledRows) -> bool:
        """Its tables may know their targets, so they get means of their own. On a few rows those
        would be nearly blank, and a network would unlearn them."""
        return bool(len(rows.y) >= MIN_WARM_START_SHARE * self.tables.tables[0].rows[:, 0].sum())

    def _standardized(self, rows: LabelledRows) -> tuple[Array, Array, Array]:
        return rows.values, (rows.informative(rows.y) - self.centers) / self.scales, rows.weights

    def node(self, values: Node) -> Node:
        found = self.tables.node(values)
        positions = np.arange(found.width)
        counts_at = positions - positions % (1 + len(self.centers))
        is_count = (positions == counts_at).astype(float)
        return Elementwise(COUNT_OR_MEAN, [is_count])(found, Gather(counts_at)(found))

    def columns(self, encoder: Encoder) -> list[Column]:
        self.tables.check_shape(len(encoder.owners), len(self.centers))
        columns = []
        for multipliers, center in zip(self.tables.multipliers, self.count_centers, strict=True):
            names = dict.fromkeys(encoder.owners[k].name for k in np.flatnonzero(multipliers))
            key = ", ".join(names)
            count = NumberScaling(center=center, scale=COUNT_SCALE, limit=LIMIT)
            columns.append(Column(name=f"count by {key}", type=NumberType(scalings=[count])))
            mean = NumberType(scalings=[NumberScaling(limit=LIMIT)])
            columns += [Column(name=f"target mean by {key}", type=mean) for _ in self.scales]
        return columns

    def slopes(self, values: Array) -> Array:
        width = len(self.count_centers) * (1 + len(self.centers))
        return np.zeros((len(values), width, values.shape[1]))


class _KeySearch:
    """Scores keys by how well the residuals of other rows with the same key predict a row's own."""

    def __init__(self, codes: KeyCodes, rows: LabelledRows, residuals: Array) -> None:
        self._random = np.random.default_rng(0)
        sample = self._random.permutation(len(residuals))[:MAX_SCREENING_ROWS]
        rows, self._residuals = rows.take(sample), residuals[sample]
        self._codes = codes.of(rows.values)
        self._odd = multipliers_for([tuple(range(len(self._codes)))], len(self._codes))[0]
        self._groups = rows.structure.groups
        self._parts = rows.structure.parts(SCREENING_PARTS)
        self._scores: dict[Key, float] = {}

    def best(self, encoder: Encoder, count: int) -> list[Key]:
        """It tries single columns, pairs, random sets and the whole row, and grows the best."""
        random, usable = self._random, encoder.compared
        width, pairs = len(usable), list(combinations(usable, 2))
        self._try([position] for position in usable)
        self._try(pairs[number] for number in random.permutation(len(pairs))[:MAX_PAIRS])
        sizes = [width, *random.integers(1, width + 1, RANDOM_KEYS)]
        self._try(random.permutation(usable)[:size] for size in sizes)
        for _ in range(GROWTH_ROUNDS):
            for key in sorted(self._scores, key=self._scores.__getitem__)[-GROWN_KEYS:]:
                self._try([*key, k] for k in random.permutation(usable)[:COLUMNS_TO_GROW_BY])
        keys, scores = list(self._scores), list(self._scores.values())
        shortlist = [keys[number] for number in significant(scores)[:MAX_SHORTLISTED]]
        return self._least_redundant(shortlist, count)

    def _try(self, keys: Iterable[Iterable[int]]) -> None:
        for positions in keys:
            key = tuple(sorted(set(map(int, positions))))
            if key not in self._scores:
                self._scores[key] = self._z_score(self._means_of_others(key), self._residuals)

    def _means_of_others(self, key: Key) -> Array:
        """For each row, the shrunk mean residual of its key in the other parts."""
        used = list(key)
        numbers = label_encode(hashes_of(self._odd[used], self._codes[used]))
        in_parts = numbers * SCREENING_PARTS + self._parts
        terms = np.column_stack([np.ones(len(numbers)), self._residuals])
        others = sums_by_number(numbers, terms)[numbers] - sums_by_number(in_parts, terms)[in_parts]
        return np.asarray(others[:, 1:] / (others[:, :1] + PRIOR_ROWS))

    def _z_score(self, means: Array, residuals: Array) -> float:
        by_group = np.bincount(self._groups, (means * residuals).sum(axis=1))
        # A key that happens to have no row of a rare class would understate its own variance.
        pooled = np.square(means).sum(axis=0) @ np.square(residuals).mean(axis=0)
        # Each pair of rows is counted from both sides, which doubles the variance.
        variance = 2 * max(np.square(by_group).sum(), pooled)
        return float(by_group.sum() / np.sqrt(variance)) if variance else 0.0

    def _least_redundant(self, shortlist: list[Key], count: int) -> list[Key]:
        """Each next key is the best on what the earlier ones leave, as in boosting."""
        means = {key: self._means_of_others(key) for key in shortlist}
        residuals = self._residuals.copy()
        chosen: list[Key] = []
        while means and len(chosen) < count:
            chosen.append(max(means, key=lambda key: self._z_score(means[key], residuals)))
            own = means.pop(chosen[-1])
            slope = max(0, (own * residuals).sum() / np.square(own).sum())
            residuals -= SHRINKAGE * slope * own
        return chosen
