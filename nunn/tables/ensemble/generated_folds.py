"""Folds whose networks also read generated features."""

from dataclasses import dataclass, field, fields

from nunn.backend import Array
from nunn.data.arrays import LazyRows
from nunn.tables.columns.encoder import Encoder
from nunn.tables.columns.features import ChosenRows
from nunn.tables.ensemble.folds import Folds
from nunn.tables.generation.generated import GeneratedFeatures


@dataclass(frozen=True, eq=False)
class GeneratedFolds(Folds):
    """No target of a fold's held-out rows reaches any feature that its networks read."""

    whole: GeneratedFeatures  # which have learned from all the rows, for the model to keep
    _x_by_fold: dict[int, Array | LazyRows] = field(default_factory=dict)

    @classmethod
    def of(cls, folds: Folds, generated: GeneratedFeatures) -> "GeneratedFolds":
        """The same folds, with these features."""
        return cls(**{own.name: getattr(folds, own.name) for own in fields(Folds)}, whole=generated)

    @property
    def encoder(self) -> Encoder:
        return self.whole.encoder

    def generated(self, held_out: int | None) -> GeneratedFeatures:
        if held_out is None:
            return self.whole
        return self.whole.learned_from(self.labelled.take(self.splits[held_out].train))

    def inputs(self, fold: int, rows: Array) -> ChosenRows:
        if not self.whole.generator.reads_targets:
            fold = 0
        if fold not in self._x_by_fold:
            features = self.whole.cross_fitted(self.labelled, self.splits[fold].train)
            self._x_by_fold[fold] = features.ready(copies=len(self.splits))
        return ChosenRows(self._x_by_fold[fold], rows)
