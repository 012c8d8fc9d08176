"""The stages that a topology stands for, and stages that hold a topology of their own."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from pydantic import Field, SkipValidation, field_serializer, field_validator

from nunn.backend import Array
from nunn.errors import ConfigError, FormulaError
from nunn.formulas.autodiff import with_backward
from nunn.formulas.matrices import Matrix
from nunn.formulas.tracing import tracing
from nunn.limits import MAX_LAYERS, MAX_NESTING
from nunn.models.layers import Item, describe_item, read_item, require_hidden
from nunn.network import passes
from nunn.network.algebra import Algebra
from nunn.network.chain import Chain, layer_stages
from nunn.network.dropout import Dropout
from nunn.network.stage import KernelStage, Parameter, Stage
from nunn.network.symbolic import SymbolicAlgebra, WholeFormulaAlgebra

WeightRange = tuple[float, float] | None


class Container(Stage):
    """A stage that holds layers and stages. Its `forward` runs them with `run_layers`."""

    learned_fields = ("key",)

    layers: SkipValidation[tuple[Item, ...]]
    key: int = Field(default=0, exclude=True, repr=False)  # seeds the dropout of its layers

    def __init__(self, layers: Iterable[Any] = (), *more: Any, **others: Any) -> None:
        if more:
            raise ConfigError(f"give {type(self).__name__} its layers as one list")
        super().__init__(**others | {"layers": layers})

    @field_validator("layers", mode="before")
    @classmethod
    def _read_layers(cls, given: object) -> tuple[Item, ...]:
        if not isinstance(given, list | tuple) or not 1 <= len(given) <= MAX_LAYERS:
            raise ValueError(f"give a list of 1 to {MAX_LAYERS} layers and stages")
        items = tuple(map(read_item, given))
        require_hidden(items)
        if any(isinstance(item, KernelStage) for item in items):
            raise ValueError("an embedding can only start a network")
        if _depth(items) >= MAX_NESTING:
            raise ValueError(f"stages hold each other at most {MAX_NESTING} deep")
        return items

    @field_serializer("layers")
    def _describe_layers(self, layers: tuple[Item, ...]) -> list[dict[str, Any]]:
        return list(map(describe_item, layers))

    @property
    def stages(self) -> tuple[Stage, ...]:
        """Those that its layers stand for."""
        return tuple(stages_of(self.layers, self.key))

    def layers_outputs(self, inputs: int) -> int:
        """The width of what its layers give."""
        return Chain(inputs, self.stages).widths[-1]

    def outputs(self, inputs: int) -> int:
        return self.layers_outputs(inputs)

    def parameters(self, inputs: int) -> list[Parameter]:
        """Those of its layers. A subclass may add its own after them."""
        return [place.parameter for place in Chain(inputs, self.stages).all_places()]

    def run_layers(self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        """Its layers' output. `parameters` starts with theirs."""
        assert isinstance(algebra, SymbolicAlgebra)
        inner = WholeFormulaAlgebra(algebra.mode)
        chain = Chain(x.shape[1], self.stages)
        own = dict(zip(chain.all_places(), parameters, strict=False))
        links = chain.links(own.__getitem__)
        if algebra.mode == "predict":
            return passes.forward(inner, links, x)
        visits = list(passes.visit(inner, links, x, training=algebra.mode == "train"))

        def backward(delta: Matrix) -> list[Matrix]:
            found: list[Matrix] = []
            for visit in reversed(visits):
                found = visit.gradients(inner, delta) + found
                delta = visit.backward(inner, delta)
            return [delta, *found]

        return with_backward(visits[-1].output if visits else x, [x, *own.values()], backward)


def stages_of(topology: Sequence[Item], seed: int) -> list[Stage]:
    """The stages of each layer. Any other item is a stage already."""

    def key(number: int) -> int:
        return int(np.random.SeedSequence(seed, spawn_key=[number]).generate_state(1)[0])

    stages: list[Stage] = []
    for number, item in enumerate(topology):
        if isinstance(item, Container):
            stages.append(item.changed(key=key(number)))
        elif isinstance(item, Stage):
            stages.append(item)
        else:
            stages += layer_stages(item.size, item.activation)
            stages += [Dropout(rate=item.dropout, key=key(number))] if item.dropout else []
    return stages


def _depth(items: Iterable[Item]) -> int:
    return max((1 + _depth(x.layers) for x in items if isinstance(x, Container)), default=0)


def all_items(topology: Iterable[Item]) -> Iterator[Item]:
    """Each item, followed by any that it holds."""
    for item in topology:
        yield item
        if isinstance(item, Container):
            yield from all_items(item.layers)


def initialize(
    topology: Sequence[Item],
    inputs: int,
    parameters: Sequence[Array],
    random: "np.random.Generator",
    bounds: WeightRange,
) -> None:
    """Give all the items' parameters their first values. `bounds` overrides each layer's way."""
    remaining = iter(parameters)
    for item in topology:
        if isinstance(item, Stage):
            own = tuple(islice(remaining, len(item.parameters(inputs))))
            _initialize_stage(item, inputs, own, random, bounds)
            inputs = item.outputs(inputs)
            continue
        weights, bias = islice(remaining, 2)
        if bounds:
            for array in (weights, bias):
                array[...] = random.uniform(*bounds, array.shape)
        else:
            weights[...] = item.first_weights(inputs, random)
        inputs = item.size


def _initialize_stage(
    stage: Stage,
    inputs: int,
    parameters: tuple[Array, ...],
    random: "np.random.Generator",
    bounds: WeightRange,
) -> None:
    if isinstance(stage, Container):
        inner = Container.parameters(stage, inputs)
        if stage.parameters(inputs)[: len(inner)] != inner:
            raise FormulaError(f"stage '{stage.name}': its layers' parameters must come first")
        initialize(stage.layers, inputs, parameters, random, bounds)
    given = list(parameters)
    with tracing(stage):
        result: Any = stage.initialize(given, random)  # type: ignore[func-returns-value]
    if result is not None or any(map(operator.is_not, given, parameters)):
        raise FormulaError(
            f"stage '{stage.name}': `initialize` must write into the arrays that it is given, as "
            "in parameters[0][...] = 1, and return nothing"
        )
