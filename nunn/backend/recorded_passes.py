"""Records what a program does with a batch: predict, score, differentiate or take a whole step."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple

import numpy as np

from nunn.backend.backpropagation import (
    Batch,
    backpropagate,
    clip,
    in_rows_with_gradient,
    losses_by_row,
)
from nunn.backend.fused_embedding import with_fused_embedding
from nunn.backend.interface import ComputeBackend
from nunn.backend.plan import Plan
from nunn.backend.recorder import Recorder
from nunn.backend.recording import Map, Recording, Variable
from nunn.backend.replay import Replay
from nunn.formulas.matrices import Shape
from nunn.formulas.update import MatrixUpdate
from nunn.network import passes
from nunn.network.chain import ParameterPlace
from nunn.network.symbolic import Evaluation

Goal = Literal["outputs", "losses", "gradient", "update", "step"]
"""An update applies the stored gradient, and a step is a gradient and its update."""


class Purpose(NamedTuple):
    """What a pass is recorded for."""

    goal: Goal
    rows: int = 1
    weighted: bool = False
    training: bool = False


class Group(NamedTuple):
    """Neighbouring parameters that the optimizer takes as one matrix."""

    places: Sequence[ParameterPlace]
    rule: MatrixUpdate | None

    @property
    def shape(self) -> Shape:
        shapes = [place.parameter.matrix_shape for place in self.places]
        return shapes[0] if len(shapes) == 1 else (1, sum(map(math.prod, shapes)))


class PassRecorder:
    """Makes one recording, whose variables are views of a program's state and gradient."""

    def __init__(
        self,
        backend: ComputeBackend[Any],
        kind: type[Replay],
        plan: Plan,
        state: Any,
        gradient: Any,
    ) -> None:
        self._backend = backend
        self._takes_views = kind.takes_views
        self._plan = with_fused_embedding(plan) if "embedding" in kind.fuses else plan
        self._state = state
        self._gradient = gradient
        self._recorder = Recorder(plan.dtype)
        self._views: dict[tuple[int, int, Shape], Variable] = {}

    def record(self, purpose: Purpose) -> Recording:
        """Its result is the outputs, each row's loss or, for a step, their sum."""
        goal, rows, weighted, training = purpose
        plan, recorder = self._plan, self._recorder
        if goal == "update":
            gradients = [self._view(self._gradient, each) for each in self._groups()]
            return self._with_update([], recorder.constant(np.zeros((1, 1))), gradients)

        links = plan.links(lambda place: self._view(self._state, Group([place], None)))
        x = Variable((rows, plan.inputs))
        if goal == "outputs":
            return recorder.finish([x], passes.forward(recorder, links, x))
        weights = Variable((rows, 1)) if weighted else recorder.constant(np.ones((1, 1)))
        batch = Batch(x, Variable((rows, plan.target_columns)), weights)
        inputs = list(batch) if weighted else [batch.x, batch.y]
        if goal == "losses":
            return recorder.finish(
                inputs, losses_by_row(recorder, plan, links, batch, training=training)
            )

        losses, found = backpropagate(recorder, plan, links, batch, training=training)
        by_place = dict(zip(plan.all_places(), found, strict=True))
        if goal == "gradient":
            self._store_gradients(by_place)
            return recorder.finish(inputs, losses)
        gradients = [self._gradient_of(group, by_place) for group in self._groups()]
        return self._with_update(inputs, recorder.reduce("sum", losses, 0), gradients)

    def _groups(self) -> list[Group]:
        """Where views may overlap, all the weights are one group, and all the biases another."""
        plan = self._plan
        rules = {
            place: plan.update.matrices.get(place.parameter.matrix_shape)
            for place in plan.hidden_matrices()
        }

        def kind(place: ParameterPlace) -> object:
            is_alone = rules.get(place) or place in plan.bag_tables or not self._takes_views
            return place if is_alone else place.parameter.is_weight

        in_order = sorted(plan.all_places(), key=lambda place: place.offset)
        runs = (list(run) for _, run in groupby(in_order, kind))
        return [Group(run, rules.get(run[0])) for run in runs]

    def _view(self, flat: Any, group: Group, slot: int = 0) -> Variable:
        offset = slot * self._plan.parameter_count + group.places[0].offset
        key = id(flat), offset, group.shape
        if key not in self._views:
            self._views[key] = Variable(group.shape, self._backend.view(flat, offset, group.shape))
        return self._views[key]

    def _store_gradients(self, by_place: dict[ParameterPlace, Variable]) -> None:
        homes = [self._view(self._gradient, Group([place], None)) for place in by_place]
        self._recorder.store(list(by_place.values()), homes)

    def _gradient_of(self, group: Group, by_place: dict[ParameterPlace, Variable]) -> Variable:
        if len(group.places) == 1:
            return by_place[group.places[0]]
        self._store_gradients({place: by_place[place] for place in group.places})
        return self._view(self._gradient, group)

    def _with_update(
        self, inputs: list[Variable], result: Variable, gradients: list[Variable]
    ) -> Recording:
        """Record the update too, and finish. Its scalars are the weights', and then the biases'."""
        plan, recorder = self._plan, self._recorder
        if plan.clipping:
            gradients = clip(recorder, plan.clipping, gradients)
        scalars = Variable((1, max(1, 2 * plan.update.scalar_count)))
        moments = []
        for group, gradient in zip(self._groups(), gradients, strict=True):
            state = [self._view(self._state, group, slot) for slot in range(plan.state_shape[0])]
            moments += state[1:]
            if group.rule:
                self._update_matrix(group.rule, gradient, state, scalars)
            elif group.places[0] in plan.bag_tables:
                self._update_table(gradient, state)
            else:
                start = 0 if group.places[0].parameter.is_weight else plan.update.scalar_count
                recorder.calls.append(
                    Map((gradient, *state), tuple(state), plan.update.formula, start)
                )
        return recorder.finish(inputs, result, scalars, moments)

    def _update_table(self, gradient: Variable, state: list[Variable]) -> None:
        recorder, update = self._recorder, self._plan.update
        updated = [Variable(gradient.shape) for _ in state]
        recorder.calls.append(Map((gradient, *state), tuple(updated), update.formula, 0))
        recorder.store(in_rows_with_gradient(recorder, self._plan, gradient, updated, state), state)

    def _update_matrix(
        self, rule: MatrixUpdate, gradient: Variable, state: list[Variable], scalars: Variable
    ) -> None:
        recorder = self._recorder
        given: dict[Any, Variable] = dict(zip(rule.inputs, [gradient, *state], strict=True))
        for scalar, number in rule.scalars.items():
            given[scalar] = recorder.take(scalars, np.array([[number]]))
        recorder.store(Evaluation(recorder, given).of(rule.outputs), state)
