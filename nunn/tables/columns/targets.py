"""How the networks' outputs become a target's value or probabilities."""

import math
from collections.abc import Callable
from typing import Self, cast

import numpy as np
from pydantic import Field, model_validator

from nunn.backend import Array
from nunn.data.labels import Label
from nunn.errors import DataError
from nunn.formulas import Loss, Value, exp, maximum, minimum, trace
from nunn.formulas.derivative import derivative
from nunn.formulas.losses import LogLink, Mse, Quantile
from nunn.graph.graph import Graph, Node, input_node
from nunn.graph.operations import Elementwise, Sum
from nunn.models.outcome import Outcome
from nunn.models.scores import MIN_PROBABILITY
from nunn.network.algebra import DIVIDE, HOST
from nunn.tables.columns.column import Variable
from nunn.tables.columns.encoder import Encoder
from nunn.tables.columns.features import Features, blocks
from nunn.tables.columns.number import NumberType
from nunn.tables.columns.quantity import QuantityType
from nunn.tables.io.table import Table
from nunn.tables.parsing.levels import UNSEEN

LINE = trace(lambda x, slope, offset: slope * x + offset, 3)
AT_LEAST_MIN_PROBABILITY = trace(lambda probability: maximum(probability, MIN_PROBABILITY), 1)
MAX_EXPONENT = 700.0  # e to this power still fits in a float64


def normalized(outputs: Node) -> Node:
    """The node of a classifier's outputs as probabilities, which add up to 1."""
    floored = Elementwise(AT_LEAST_MIN_PROBABILITY)(outputs)
    return Elementwise(DIVIDE)(floored, Sum()(floored))


class Target(Variable):
    """Classes, which are the levels of a category, or else a value.

    A value is center + scale · (the networks' mean output) + the trend. With `log`, that is its
    logarithm. It is never below `floor`, or above `ceiling`.
    """

    center: float = 0.0
    scale: float = Field(default=1.0, gt=0)
    trend: list[float] = Field(default_factory=list)  # for each column's scaled value, or empty
    log: bool = False
    floor: float | None = None
    ceiling: float | None = Field(default=None, gt=0)  # of a value on a log scale
    whole_days: bool = False  # whether it is a date that training saw with no time of day
    quantile: float | None = Field(default=None, exclude=True)  # as its networks' loss says
    size: float = Field(default=1.0, exclude=True)  # that its networks' outputs are to have

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.type.is_quantity or (self.type.is_categorical and len(self.levels) > 1)):
            raise ValueError("a target is a quantity, or a category of two classes or more")
        return self

    @property
    def classes(self) -> list[Label] | None:
        """The labels, or None for a value."""
        return self.levels if self.type.is_categorical else None

    @property
    def width(self) -> int:
        """The number of outputs."""
        return len(self.classes) if self.classes else 1

    def with_loss(self, loss: Loss | None) -> Self:
        """A copy that is scored as a quantile, if that is what the loss asks for."""
        if self.classes or not isinstance(loss, Quantile):
            return self
        return self.model_copy(update={"quantile": loss.quantile})

    def network_loss(self, loss: Loss) -> Loss:
        """The loss to train with, so that a prediction means what `loss` asks for."""
        return LogLink(scale=self.scale) if self.log and isinstance(loss, Mse) else loss

    def transform(self, values: Array, features: Features) -> Array:
        """What the networks are to output, for the target's values or class numbers."""
        if self.classes:
            return values.astype(np.int64)
        modelled = np.log(values) if self.log else values
        return np.asarray((modelled - self._baseline(features)) / self.scale)

    def refuse_unlearnable(self, table: Table, values: Array) -> None:
        """In a warm start, raise an error for a value or a class that no output could give."""
        if self.classes:
            is_beyond, limit = values == UNSEEN, "has no such class"
        elif self.log:
            is_beyond, limit = values <= 0, "saw only positive values, and learned their logarithm"
        else:
            return
        if is_beyond.any():
            raise DataError(
                f"{table.cell(self.name, int(is_beyond.argmax()))}, but the model {limit}: leave "
                "out those rows, or train a new model on all the rows"
            )

    def decode(self, mean: Node, scaled: Node, encoder: Encoder) -> Node:
        """The node of its probabilities or its value, from its networks' mean."""
        if self.classes:
            return normalized(mean)
        if self.trend:
            return Elementwise(trace(self._decode, 2))(mean, self._trend_line(scaled, encoder))
        return Elementwise(trace(self._decode, 2), [np.array([self.center])])(mean)

    def outputs(self, mean: Array, features: Features) -> Array:
        """Probabilities, or a value in its own unit, from the networks' mean: [rows, width]."""
        encoder = features.encoder
        inputs = input_node(self.width), input_node(len(encoder.owners))
        output = self.decode(inputs[0], encoder.scaled(inputs[1]), encoder)
        return Graph(inputs, output).run(mean, features.values)

    def decoder(self, features: Features) -> Callable[[Array], Array]:
        """`outputs` for many calls on the same rows, from and to [rows]. Only a value has one."""
        formula, baseline = trace(self._decode, 2), self._baseline(features)
        return lambda mean: HOST.map(formula, mean, baseline)[0]

    def bounded(self, values: Array) -> Array:
        """The values, raised to the least that it can predict."""
        least = 0.0 if self.log else self.floor
        return values if least is None else np.maximum(values, least)

    def slopes(self, by_column: Array, mean: Array, features: Features) -> Array:
        """∂output/∂column, from that of the networks' mean: [rows, width, columns]."""
        if self.classes:
            return by_column

        def both_slopes(*inputs: Value) -> tuple[Value, ...]:
            return tuple(derivative(self._decode(*inputs), each) for each in inputs)

        baseline = self._baseline(features)[:, None]
        by_mean, by_baseline = HOST.map(trace(both_slopes, 2), mean, baseline)
        trend = np.multiply(self.trend or 0, features.encoder.per_unit(features.values))
        trend = trend[:, features.encoder.first_values]
        return np.asarray(by_mean * by_column[:, 0] + by_baseline * trend)[:, None]

    def outcome(self, outputs: Array, actual: Array | None) -> Outcome:
        """Outputs beside the target's values, if they are given, on the rows that have one."""
        if actual is not None and (is_missing := np.isnan(actual)).any():
            outputs, actual = outputs[~is_missing], actual[~is_missing]
        if not self.classes:
            as_text = None if isinstance(self.type, NumberType) else self.as_text
            return Outcome(
                self.name, outputs[:, 0], actual, quantile=self.quantile, as_text=as_text
            )
        numbers = None if actual is None else actual.astype(np.int64)
        return Outcome.of_classifier(self.classes, outputs, numbers, self.name)

    def as_text(self, values: Array) -> list[str]:
        """Predicted dates, times or durations, as text."""
        return cast(QuantityType, self.type).format_values(values, whole_days=self.whole_days)

    def describe(self) -> str:
        """What it is, in a few words."""
        if self.classes:
            return f"classification, {self.width} classes"
        words = ["regression"]
        if unit := cast(QuantityType, self.type).target_unit:
            words.append("as a fraction" if unit == "%" else f"in {unit}")
        if self.log:
            words.append("learned on a log scale")
        return ", ".join(words)

    def _decode(self, mean: Value, baseline: Value) -> Value:
        value = self.scale * mean + baseline
        if self.log:
            value = exp(minimum(value, math.log(self.ceiling) if self.ceiling else MAX_EXPONENT))
        return value if self.floor is None else maximum(value, self.floor)

    def _trend_line(self, scaled: Node, encoder: Encoder) -> Node:
        """The centre plus the trend. The first term carries the centre."""
        offsets = np.zeros(len(self.trend))
        offsets[0] = self.center
        return Sum()(Elementwise(LINE, [encoder.can_trend * self.trend, offsets])(scaled))

    def _baseline(self, features: Features) -> Array:
        """The part of a value that the networks do not supply, [rows]."""
        if not self.trend:
            return np.full(len(features), self.center)
        encoder, values = features.encoder, input_node(len(self.trend))
        graph = Graph([values], self._trend_line(encoder.scaled(values), encoder))
        return np.concatenate([graph.run(features.values[rows]) for rows in blocks(features)])[:, 0]
