"""The part of a model that holds a network: its definition, its program and its snapshots."""

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nunn.backend import Array, Declined, Plan, Program
from nunn.data.arrays import fill_weights
from nunn.data.labels import Label, read_classes
from nunn.drawing.network_svg import network_svg
from nunn.drawing.sketch import DrawnLayer, sketch
from nunn.errors import ConfigError, FixedSettingError
from nunn.formulas import Loss, Optimizer
from nunn.models import model_file
from nunn.models.custom_classes import custom_classes, register_classes
from nunn.models.definition import Definition, Scalings
from nunn.models.fixed import Fixed
from nunn.models.layers import Layer
from nunn.models.saved_network import from_document, to_document
from nunn.models.snapshot import Document, Snapshot
from nunn.models.standardizing import split_off_origins
from nunn.network.chain import Weights
from nunn.network.network import Network
from nunn.plugins.registry import resolve
from nunn.plugins.selection import BackendChoice
from nunn.settings import checks_keywords, likely_name, require_type
from nunn.training.averaging import AveragedProgram, parameter_rows
from nunn.training.stepper import Stepper


class NetworkHolder(ABC):
    """Calls from several threads take turns."""

    definition = Fixed[Definition]("_definition")
    inputs = Fixed[int]("_definition.inputs")
    layers = Fixed[tuple[Layer, ...]]("_definition.layers")
    sizes = Fixed[tuple[int, ...]]("_definition.sizes")
    loss = Fixed[Loss]("_definition.loss")
    optimizer = Fixed[Optimizer]("_definition.optimizer", "use set_optimizer or learning_rate")
    dtype = Fixed[str]("_definition.dtype")
    seed = Fixed[int]("_definition.seed")
    standardize = Fixed[bool]("_definition.standardize")
    clip_norm = Fixed[float | None]("_definition.clip_norm")
    average = Fixed[float | None]("_definition.average")
    is_classifier = Fixed[bool]("_definition.is_classifier")
    parameter_count = Fixed[int]("_definition.chain.parameter_count")
    epochs_trained = Fixed[int]("_stepper.epochs", "it counts what `fit` has done")
    steps_trained = Fixed[int]("_stepper.steps", "it counts the optimizer's updates")

    revision: object = None
    """A new object for each state of the weights, so that copies of them can be kept fresh."""

    def __init__(self, definition: Definition, weight_range: object) -> None:
        self.notes: Document = {}
        """A dict of anything that JSON can hold. It is saved with the model."""
        self.renew_lock()
        _holders[id(self)] = self
        self._start(definition)
        self._program.write(definition.first_state(definition.first_parameters(weight_range)))

    @abstractmethod
    def _compile(self, plan: Plan, definition: Definition) -> Program:
        """The program that does this model's arithmetic."""

    @abstractmethod
    def _options(self) -> Document:
        """The saved settings that only this kind of model has."""

    @classmethod
    @abstractmethod
    def _build(cls, definition: Definition, options: Document, backend: BackendChoice) -> Self:
        """A new model of this kind with the definition's layers."""

    def backend_to_pickle(self) -> BackendChoice:
        """The choice with which a copy is to be loaded."""
        return None

    def _start(self, definition: Definition) -> None:
        """Compile a definition. The new program's state is still to be written."""
        if self._fits:
            raise ConfigError(
                "the optimizer and the scaling cannot change during fit: set learning_rate, "
                "or stop from the callback and call fit again"
            )
        plan, origins = split_off_origins(definition.plan())
        program = self._compile(plan, definition)
        self._program = AveragedProgram(program) if definition.average else program
        self._stepper = Stepper(self._program, definition.optimizer)
        self._origins = origins
        self._definition = definition
        self._revise()

    def _revise(self) -> None:
        self.revision = object()

    def renew_lock(self) -> None:
        """For a new model, and in a child of `fork`, which lacks the thread that had its turn."""
        self._lock = threading.RLock()
        self._fits = 0  # that are running

    def snapshot(self) -> Snapshot:
        """A copy of all that the model is and has learned."""
        with self._lock:
            return Snapshot(
                self._definition,
                self._program.read(),
                self._stepper.epochs,
                self._stepper.steps,
                copy(self.notes),
                self.kind(),
                self._options(),
            )

    def restore(self, snapshot: Snapshot) -> None:
        """Go on from a snapshot of a model with the same layers. The notes stay as they are."""
        with self._lock:
            definition = snapshot.definition
            if definition.sizes != self.sizes:
                raise ConfigError(f"the snapshot has other layers: {definition.describe_layers()}")
            unlabelled = {"classes": None, "multilabel": None, "signed": False}
            if definition.changed(**unlabelled) != self._definition.changed(**unlabelled):
                self._start(definition)
            self._definition = definition
            self._program.write(snapshot.state.astype(definition.dtype, copy=False))
            self._stepper.epochs, self._stepper.steps = snapshot.epochs, snapshot.steps
            self._revise()

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot, backend: BackendChoice = None) -> Self:
        """A model that goes on where the snapshot was taken."""
        model = cls._build(snapshot.definition, snapshot.options, backend)
        model.restore(snapshot)
        model.notes = copy(snapshot.notes)
        return model

    @classmethod
    def kind(cls) -> str:
        """The name of nunn's own class, also for a user's subclass of it."""
        return next(kind.__name__ for kind in cls.__mro__ if kind.__module__.startswith("nunn."))

    def network(self) -> Network:
        """A copy of the stages and their parameters."""
        with self._lock:
            return Snapshot(self._definition, self._program.read()[:1].copy()).network()

    def plan_and_parameters(self) -> tuple[Plan, Array]:
        """What a routine needs to predict as it does."""
        with self._lock:
            if self._origins:
                raise Declined("the host does a part of its scaling")
            return self._program.plan.for_prediction(), self._program.read()[0]

    def network_if_idle(self) -> Network | None:
        """None while another thread has its turn, as it does for the whole of a `fit`."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            return self.network()
        finally:
            self._lock.release()

    @property
    def classes(self) -> tuple[Label, ...] | None:
        """The outputs' labels, or None if they are numbered."""
        return self._definition.classes

    @classes.setter
    def classes(self, classes: Iterable[Any] | None) -> None:
        labels = None if classes is None else read_classes(classes, self.sizes[-1])
        with self._lock:
            self._definition = self._definition.changed(classes=labels)

    @property
    def multilabel(self) -> bool | None:
        """Whether each output is a yes or no of its own. None leaves it to the training targets."""
        return self._definition.multilabel

    @multilabel.setter
    def multilabel(self, multilabel: bool | None) -> None:
        with self._lock:
            self._definition = self._definition.changed(multilabel=multilabel)

    @property
    def learning_rate(self) -> float:
        """The optimizer's rate, before any schedule. Setting it keeps the moments."""
        return self.optimizer.learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        with self._lock:
            settings = dict(self.optimizer) | {"learning_rate": rate}
            optimizer = type(self.optimizer)(**settings)
            self._stepper.change_rate(optimizer)
            self._definition = self._definition.changed(optimizer=optimizer)

    def get_weights(self) -> Weights:
        """A copy of (W, b) for each layer. W is [outputs, inputs]."""
        network = self.network()
        return network.split(network.parameters)

    @checks_keywords
    def set_weights(self, weights: Iterable[Iterable[ArrayLike]]) -> None:
        """Replace every (W, b). The optimizer's state is kept."""
        with self._lock:
            state = self._program.read()
            fill_weights(self._definition.chain, state[0], weights)
            state[parameter_rows(self.average)] = state[0]
            self._program.write(state)
            self._revise()

    @checks_keywords
    def copy_from(self, other: "NetworkHolder", share: float = 1.0) -> None:
        """θ ← (1 − share)·θ + share·other's. The optimizer's state is kept."""
        require_type("other", other, NetworkHolder, "another network")
        if not (isinstance(share, int | float | np.number) and 0 <= share <= 1):
            raise ConfigError(f"share must be a number from 0 to 1, not {share!r:.60}")
        theirs = other.snapshot()  # first, so that two models never wait for each other
        with self._lock:
            self.restore(self.snapshot().moved_toward(theirs, float(share)))

    @checks_keywords
    def set_optimizer(self, optimizer: object) -> None:
        """Change the optimizer. Its moments and the step count start again from zero."""
        with self._lock:
            restarted = self.snapshot().with_optimizer(resolve(Optimizer, optimizer))
            self._start(restarted.definition)
            self.restore(restarted)

    def forget_moments(self) -> None:
        """Once training is over, since they would be two thirds of its file."""
        with self._lock:
            self.restore(self.snapshot().with_optimizer(self.optimizer))

    def set_scalings(self, scalings: Scalings) -> None:
        """In place of those that `standardize` would measure."""
        with self._lock:
            definition = self._definition.changed(standardize=True, scalings=scalings)
            self.restore(replace(self.snapshot(), definition=definition))

    @checks_keywords
    def save(self, place: model_file.Place, *, optimizer_state: bool = True) -> None:
        """Write a model file to a path, atomically, or to an open stream."""
        document = to_document(self.snapshot(), optimizer_state=optimizer_state)
        model_file.write_model(self.kind(), document, place)

    def sketch(self) -> list[DrawnLayer]:
        """What a drawing shows of it."""
        return sketch(self.network(), None, self.classes)

    def __setattr__(self, name: str, value: object) -> None:
        """A slip such as `net.lr = 0.1` must not pass for a setting. Subclasses are left alone."""
        is_new = not (name.startswith("_") or hasattr(type(self), name))
        if is_new and type(self).__name__ == self.kind():
            settings = ["learning_rate", "optimizer", "clip_norm", "standardize", "average"]
            if likely := likely_name(name, settings, closeness=0.85):
                raise FixedSettingError(
                    f"a model has no setting '{name}'. Did you mean '{likely}'?"
                )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._definition.describe_layers()}; {self.loss.name}>"

    def _repr_svg_(self) -> str:
        return network_svg(self.sketch())

    def __reduce__(self) -> tuple[Any, ...]:
        document = to_document(self.snapshot())
        classes = custom_classes([self._definition])
        return _unpickle, (type(self), document, self.backend_to_pickle(), classes)


# Pickles name this function, so it has to keep its place.
def _unpickle(
    kind: type[NetworkHolder], document: Document, backend: BackendChoice, classes: list[type]
) -> NetworkHolder:
    register_classes(classes)
    return kind.from_snapshot(from_document(document), backend)


_holders: weakref.WeakValueDictionary[int, NetworkHolder] = weakref.WeakValueDictionary()


def _renew_locks() -> None:
    for holder in _holders.values():
        holder.renew_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
