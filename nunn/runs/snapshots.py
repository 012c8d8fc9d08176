"""Keeps a network's weights at several epochs, for an ensemble to choose from."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nunn.backend import Array
from nunn.models.matrix import MlpMatrixNN
from nunn.training.history import History

SPACING = 1.5  # a power above 1 puts more snapshots early, where the weights change fastest


@dataclass(eq=False)
class EpochSnapshots:
    """The parameters that a network predicted with, after each of some epochs."""

    epochs: Sequence[int]
    parameters: dict[int, Array] = field(default_factory=dict)  # by epoch, so far

    @classmethod
    def spread_over(cls, epochs: int, count: int) -> "EpochSnapshots":
        """`count` snapshots, which end at the last epoch. In a short run, some are the same."""
        numbers = range(1, count + 1)
        return cls([max(round(epochs * (k / count) ** SPACING), min(k, epochs)) for k in numbers])

    def after_epoch(self, net: MlpMatrixNN, history: History) -> None:
        """A callback for `fit`."""
        if len(history.loss) in self.epochs:
            self.parameters[len(history.loss)] = net.network().parameters

    def state(self) -> dict[str, str]:
        """The parameters as JSON, for a run to resume from."""
        pairs = self.parameters.items()
        return {str(epoch): base64.b64encode(own.tobytes()).decode() for epoch, own in pairs}

    def restore(self, state: dict[str, bytes], dtype: str) -> None:
        """Go on from a `state`, whose texts are decoded."""
        self.parameters = {int(epoch): np.frombuffer(own, dtype) for epoch, own in state.items()}
