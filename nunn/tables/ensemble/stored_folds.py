"""The folds of a large table: those of its sample, whose networks also learn from the rest."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from nunn.backend import Array
from nunn.models.scores import one_hot
from nunn.runs.job import Split
from nunn.tables.columns.stored_rows import EpochRows, EpochTargets, StoredRows
from nunn.tables.ensemble.folds import Folds


@dataclass(frozen=True, eq=False)
class StoredFolds(Folds):
    """A fold's networks learn from every row but its held-out rows and those related to them."""

    stored: StoredRows
    lines: Array  # of the sample's rows that have the targets
    known_share: float  # of the stored rows, that have them

    @classmethod
    def of(cls, folds: Folds, stored: StoredRows, lines: Array) -> "StoredFolds":
        """The same folds. `lines` are those of all the rows in `folds.x`."""
        own = {field.name: getattr(folds, field.name) for field in fields(Folds)}
        known_share = float(folds.is_known.mean())
        return cls(**own, stored=stored, lines=lines[folds.is_known], known_share=known_share)

    @property
    def rows(self) -> int:
        return round(self.known_share * len(self.stored))

    @property
    def epochs_per_pass(self) -> int:
        return self.stored.parts

    def training_rows(self, fold: int) -> int:
        held_out_share = self.stored.related_share * float(self.splits[fold].test.mean())
        return round(self.rows * (1 - held_out_share))

    def training(self, fold: int) -> Split:
        is_held_out = self.stored.held_out(self.lines[self.splits[fold].test])
        size = max(1, self.training_rows(fold) // self.epochs_per_pass)
        x = EpochRows(self.stored, partial(self._is_usable, is_held_out), size)
        y = EpochTargets(x, self.classes or len(self.targets), self._outputs)
        has_class_weights = self.classes and self.weights is not None
        weights = EpochTargets(x, 1, self._class_weights()) if has_class_weights else None
        return Split(x, y, weights)  # type: ignore[arg-type]  # only a network reads these

    def _is_usable(self, is_held_out: Array, rows: Array) -> Array:
        is_missing = np.isnan(rows["y"][:, self.targets]).any(axis=1)
        return np.asarray(~(is_missing | is_held_out[rows["related"]].any(axis=1)))

    def _outputs(self, y: Array) -> Array:
        own = y[:, self.targets]
        return one_hot(own[:, 0].astype(int), self.classes) if self.classes else own

    def _class_weights(self) -> Callable[[Array], Array]:
        """From stored targets to their weights, which have a mean of 1 in the sample."""
        assert self.weights is not None
        by_class = np.zeros(self.classes)
        by_class[self.y] = self.weights / self.weights.mean()
        return lambda y: by_class[y[:, self.targets[0]].astype(int)]
