"""The transfer set of a distillation: real and synthetic rows, labelled by the teacher."""

from dataclasses import dataclass

import numpy as np

from nunn.backend import Array
from nunn.models.scores import as_probabilities
from nunn.runs.job import SharedData, Split
from nunn.tables.columns.features import Features
from nunn.tables.ensemble.weighted import WeightedEnsemble

SYNTHETIC_ROWS, MAX_REAL_ROWS, TEST_ROWS = 60_000, 200_000, 5000
MAX_NUMBERS = 12_000_000  # of the features of either sort of row
MAX_SWAPPED = 0.4  # of a synthetic row's cells


@dataclass(frozen=True, eq=False)
class TransferSet(SharedData):
    """A synthetic row is a real one with some cells of another row.

    The labels have no noise, and there are many of them, so a student comes far closer to its
    teacher than it would on the table alone.
    """

    teacher: WeightedEnsemble
    features: Features
    places: Array  # of the rows that the teacher learned from
    has_classes: bool
    seed: int

    @property
    def rows(self) -> int:
        """The number of training rows."""
        return self._real_rows + self._affordable(SYNTHETIC_ROWS)

    def training(self) -> Split:
        """The real rows, and synthetic ones."""
        random = np.random.default_rng([self.seed, 0])
        real = self.features.values[random.permutation(self.places)[: self._real_rows]]
        return self._labelled(np.vstack([real, self._synthetic(self.rows - len(real), random)]))

    def test(self) -> Split:
        """Other synthetic rows, on which students are compared."""
        random = np.random.default_rng([self.seed, 1])
        return self._labelled(self._synthetic(self._affordable(TEST_ROWS), random))

    @property
    def _real_rows(self) -> int:
        return min(len(self.places), self._affordable(MAX_REAL_ROWS))

    def _affordable(self, rows: int) -> int:
        return min(rows, MAX_NUMBERS // self.features.shape[1])

    def _synthetic(self, rows: int, random: "np.random.Generator") -> Array:
        own, other = self.features.values[random.choice(self.places, (2, rows))]
        shares = random.uniform(0, MAX_SWAPPED, (rows, 1))
        encoder = self.features.encoder
        is_swapped = random.random((rows, len(encoder.columns))) < shares
        return np.asarray(np.where(is_swapped[:, encoder.value_columns], other, own))

    def _labelled(self, values: Array) -> Split:
        features = Features(self.features.encoder, values)
        answers = self.teacher.outputs(features)
        return Split(features.ready(), as_probabilities(answers) if self.has_classes else answers)
