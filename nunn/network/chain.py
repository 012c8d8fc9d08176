"""Stages in order, and where their parameters lie in one flat row."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from nunn.errors import FormulaError
from nunn.formulas import Activation
from nunn.formulas.activations import Softmax
from nunn.formulas.matrices import Matrix
from nunn.network.activate import Activate
from nunn.network.algebra import Array
from nunn.network.dense import Dense
from nunn.network.embedding import Embedding
from nunn.network.embedding_bag import EmbeddingBag
from nunn.network.softmax import SoftmaxStage
from nunn.network.stage import Parameter, Stage
from nunn.settings import whole_number

Weights = list[tuple[Array, ...]]
"""The parameters of each stage that has any. A layer's are (W [outputs, inputs], b [outputs])."""


class ParameterPlace(NamedTuple):
    """Where a parameter starts in a row."""

    parameter: Parameter
    offset: int

    def view(self, row: Array) -> Array:
        """The parameter, sharing the row's memory."""
        shape = self.parameter.shape
        return row[self.offset : self.offset + math.prod(shape)].reshape(shape)


class Link(NamedTuple):
    """A stage with its parameters, ready for a pass."""

    stage: Stage
    parameters: Sequence[Matrix]


def _views(places_by_stage: list[list[ParameterPlace]], row: Array) -> Weights:
    return [tuple(place.view(row) for place in places) for places in places_by_stage if places]


def layer_stages(size: int, activation: Activation) -> list[Stage]:
    """The two stages of a plain layer."""
    kind = SoftmaxStage if isinstance(activation, Softmax) else Activate
    return [Dense(size=size), kind.of(activation)]


@dataclass(frozen=True, eq=False)
class Chain:
    """A row holds all the stages' weights, and then all their biases."""

    inputs: int
    stages: tuple[Stage, ...]

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, then each layer's size."""
        return self.inputs, *(stage.size for stage in self.stages if isinstance(stage, Dense))

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """The number of inputs, then the width of each stage's output."""
        return tuple(accumulate(self.stages, _checked_outputs, initial=self.inputs))

    @property
    def bags(self) -> EmbeddingBag | None:
        """Its first stage, if that is one."""
        return self.stages[0] if isinstance(self.stages[0], EmbeddingBag) else None

    @property
    def embedding(self) -> Embedding | None:
        """Its first stage after any `bags`, if that is one."""
        first = self.stages[1 if self.bags else 0]
        return first if isinstance(first, Embedding) else None

    @property
    def lookup_stages(self) -> int:
        """How many stages `bags` and `embedding` are."""
        return bool(self.bags) + bool(self.embedding)

    @property
    def bag_tables(self) -> list[ParameterPlace]:
        """The parameters of which an update changes only the rows that have a gradient."""
        return self.places[0] if self.bags else []

    @cached_property
    def weights_read(self) -> int:
        """About how many parameters one example goes through."""
        lookups = self.bags.lookups if self.bags else ()
        unread = sum((each.count - each.slots) * each.size for each in lookups)
        return self.parameter_count - unread

    @cached_property
    def weight_count(self) -> int:
        """The number of weights, without the biases."""
        return sum(math.prod(each.shape) for each in self._all_parameters() if each.is_weight)

    @cached_property
    def parameter_count(self) -> int:
        """The number of weights and biases."""
        return sum(math.prod(each.shape) for each in self._all_parameters())

    @cached_property
    def places(self) -> list[list[ParameterPlace]]:
        """For each stage, the place of each of its parameters."""
        next_offset = {True: 0, False: self.weight_count}  # by `is_weight`
        places: list[list[ParameterPlace]] = []
        for parameters in self._parameters_by_stage():
            places.append([])
            for parameter in parameters:
                places[-1].append(ParameterPlace(parameter, next_offset[parameter.is_weight]))
                next_offset[parameter.is_weight] += math.prod(parameter.shape)
        return places

    def all_places(self) -> list[ParameterPlace]:
        """Those of every stage in one list, as a pass gives their gradients."""
        return [place for of_stage in self.places for place in of_stage]

    def hidden_matrices(self) -> list[ParameterPlace]:
        """The matrices of weights, without an embedding's tables and the output layer's."""
        last = max(k for k, stage in enumerate(self.stages) if isinstance(stage, Dense))
        return [
            place
            for stage, places in zip(self.stages[:last], self.places, strict=False)
            for place in places
            if place.parameter.is_weight and len(place.parameter.shape) == 2
            if not isinstance(stage, Embedding | EmbeddingBag)
        ]

    def split(self, row: Array) -> Weights:
        """Views of the parameters in a row: for a dense chain, each layer's (W, b)."""
        return _views(self.places, row)

    def split_layers(self, row: Array) -> Weights:
        """`split`, without the parameters of `bags` and `embedding`."""
        return _views(self.places[self.lookup_stages :], row)

    def links(self, matrix_at: Callable[[ParameterPlace], Matrix]) -> list[Link]:
        """Each stage, with the matrix that `matrix_at` gives for each of its parameters."""
        pairs = zip(self.stages, self.places, strict=True)
        return [Link(stage, list(map(matrix_at, places))) for stage, places in pairs]

    def _parameters_by_stage(self) -> Iterator[list[Parameter]]:
        for stage, inputs in zip(self.stages, self.widths, strict=False):
            yield checked_parameters(stage, inputs)

    def _all_parameters(self) -> Iterator[Parameter]:
        for parameters in self._parameters_by_stage():
            yield from parameters


def _checked_outputs(inputs: int, stage: Stage) -> int:
    width = stage.outputs(inputs)
    return whole_number(f"the `outputs` of the stage '{stage.name}'", width, 1)


def checked_parameters(stage: Stage, inputs: int) -> list[Parameter]:
    """A stage's parameters, which a plugin may have given wrongly."""
    parameters = stage.parameters(inputs)
    if isinstance(parameters, Parameter) or not all(map(_is_sound, parameters)):
        raise FormulaError(
            f"stage '{stage.name}': `parameters` must give a list of Parameter(name, shape, "
            f"is_weight), each with a shape of one or two sizes, not {parameters!r:.200}"
        )
    return parameters


def _is_sound(parameter: object) -> bool:
    if not isinstance(parameter, Parameter) or not isinstance(parameter.shape, tuple):
        return False
    are_sizes = all(isinstance(size, int | np.integer) and size > 0 for size in parameter.shape)
    return are_sizes and len(parameter.shape) in (1, 2) and isinstance(parameter.is_weight, bool)
