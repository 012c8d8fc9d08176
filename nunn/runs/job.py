"""A fit job: one network, its training rows, and the arguments of its `fit`."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from nunn.backend import Array
from nunn.data.arrays import LazyRows
from nunn.models.matrix import MlpMatrixNN
from nunn.models.model import Callback
from nunn.runs.nested_stopping import NestedStopping
from nunn.runs.snapshots import EpochSnapshots
from nunn.training.history import History
from nunn.training.refining import RefineSettings


class Split(NamedTuple):
    """The rows to train on, or those to validate on."""

    x: Array | LazyRows
    y: Array
    weights: Array | None = None

    def ready(self) -> "Split":
        """The rows, with their features computed once for all epochs if they fit in memory."""
        return self._replace(x=self.x.ready()) if isinstance(self.x, LazyRows) else self


class FitArguments(NamedTuple):
    """The arguments of a network's `fit` that a config decides."""

    epochs: int
    batch_size: int
    schedule: Any
    patience: int | None = None
    shuffle: bool = True
    target_loss: float | None = None

    def in_parts(self, parts: int) -> "FitArguments":
        """The same training, for epochs that each have only one of so many parts of the rows."""
        patience = self.patience and parts * self.patience
        return self._replace(epochs=parts * self.epochs, patience=patience)


class SharedData:
    """Rows that many jobs make their splits from. A cluster is sent them once, not with each."""


SplitMaker = Callable[[], Split]  # so that rows are gathered only in the worker that needs them


class Labels(NamedTuple):
    """What pages call a network's target, its inputs and its outputs."""

    target: str
    inputs: Sequence[str] | None
    outputs: Sequence[Any] | None


@dataclass(eq=False)
class FitJob:
    """The training of one network. A job can be pickled and sent to another process."""

    name: str
    labels: Labels
    net: MlpMatrixNN
    arguments: FitArguments
    training: SplitMaker
    validation: SplitMaker | None
    nested: NestedStopping | None = None  # filled as it trains
    snapshots: EpochSnapshots | None = None  # likewise
    kept_epoch: int | None = None  # if `net` is made from one of those
    refinement: RefineSettings | None = None  # which follows the epochs
    has_failed: bool = False  # whether it diverged before it had learned anything

    @property
    def length(self) -> int:
        """The most epochs that its history can have."""
        return self.arguments.epochs + (self.refinement.iterations if self.refinement else 0)

    def history_in(self, histories: Mapping[str, History]) -> History:
        """Its own, from those of a run by job name."""
        history = histories[self.name]
        return replace(history, best_epoch=self.kept_epoch) if self.kept_epoch else history

    def fit(
        self,
        callbacks: Sequence[Callback] = (),
        savers: Sequence[Callback] = (),
        resume: History | None = None,
        progress: bool | None = False,
    ) -> History:
        """Train the network, and refine it if asked. `savers` are called only after epochs."""
        x, y, weights = self.training().ready()
        validation = self.validation().ready() if self.validation else None
        if (nested := self.nested) and validation:
            predict = partial(self.net.predict, validation.x)
            callbacks = [lambda *_: nested.after_epoch(predict), *callbacks]
        if self.snapshots:
            callbacks = [self.snapshots.after_epoch, *callbacks]
        shared: dict[str, Any] = {
            "sample_weight": weights,
            "validation": validation,
            "progress": progress,
        }
        own = self.arguments._asdict()
        history = self.net.fit(
            x, y, callbacks=[*callbacks, *savers], resume=resume, **own, **shared
        )
        if self.refinement and history.stopped_by != "callback":
            # Watchers keep the history that they were given, so that one goes on growing.
            join = partial(history.join, deepcopy(history))
            forward = partial(_after_iteration, history, join, callbacks)
            join(self.net.refine(x, y, callbacks=[forward], **dict(self.refinement), **shared))
        return history


def _after_iteration(
    whole: History,
    join: Callable[[History], None],
    callbacks: Sequence[Callback],
    net: MlpMatrixNN,
    refinement: History,
) -> bool:
    join(refinement)
    answers = [call(net, whole) for call in callbacks]
    return True in answers
