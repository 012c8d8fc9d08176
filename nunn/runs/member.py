"""One network of a run, with its examples and how it is to be fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from nunn.backend import Array
from nunn.examples.arrays import LazyRows
from nunn.models.matrix import MlpMatrixNN
from nunn.models.model import Callback
from nunn.runs.fair_outputs import FairOutputs
from nunn.training.history import History


class Split(NamedTuple):
    """The rows to train on, or those to validate on."""

    x: Array | LazyRows
    y: Array
    weights: Array | None = None

    def ready(self) -> "Split":
        """With the inputs computed once for all epochs, where that is affordable."""
        return self._replace(x=self.x.ready()) if isinstance(self.x, LazyRows) else self


class FitArguments(NamedTuple):
    """Those of `fit` that a recipe decides."""

    epochs: int
    batch_size: int
    shuffle: bool
    schedule: Any
    patience: int | None
    target_loss: float | None


class Labels(NamedTuple):
    """What pages call a network's target, its inputs and its outputs."""

    target: str
    inputs: Sequence[str] | None
    outputs: Sequence[Any] | None


@dataclass(eq=False)
class Member:
    """It can be sent to another process. Its splits are made only when they are needed."""

    name: str
    labels: Labels
    net: MlpMatrixNN
    arguments: FitArguments
    training: Callable[[], Split]
    validation: Callable[[], Split] | None
    fair: FairOutputs | None = None  # filled as it trains

    def fit(
        self, callbacks: Sequence[Callback], resume: History | None, progress: bool | None
    ) -> History:
        x, y, weights = self.training().ready()
        validation = self.validation().ready() if self.validation else None
        if (fair := self.fair) and validation:
            predict = partial(self.net.predict, validation.x)
            callbacks = [lambda *_: fair.after_epoch(predict), *callbacks]
        return self.net.fit(
            x,
            y,
            sample_weight=weights,
            validation=validation,
            callbacks=callbacks,
            resume=resume,
            progress=progress,
            **self.arguments._asdict(),
        )
