"""A model as an ONNX graph. Networks run in float32, and a table's scaling in float64."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from nunn.formulas import Formula
from nunn.models.model import Model
from nunn.models.scores import LEAST_PROBABILITY
from nunn.tables.columns import SQUASH, Column
from nunn.tables.model import TableModel
from nunn.tables.targets import MOST_EXPONENT

# Pinned, since runtimes refuse versions newer than themselves.
OPSET, ML_OPSET, IR_VERSION = 17, 2, 8
FLOAT, DOUBLE, STRING = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.STRING

_DIRECT = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "maximum": "Max",
    "minimum": "Min",
    "negative": "Neg",
    "absolute": "Abs",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "tanh": "Tanh",
}
_COMPARISONS = {"if_less": "Less", "if_less_equal": "LessOrEqual", "if_equal": "Equal"}


class _Graph:
    def __init__(self, input_names: list[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        # More underscores than any column's name starts with, so that none can collide.
        self._prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in input_names))

    def _name(self) -> str:
        return f"{self._prefix}{len(self.nodes) + len(self.constants)}"

    def add(self, kind: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        name = output or self._name()
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        name = self._name()
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def formula(self, formula: Formula, x: str) -> str:
        add = self.add

        def select(comparison: str, a: str, b: str, then: str, otherwise: str) -> str:
            return add("Where", add(comparison, a, b), then, otherwise)

        # ONNX has neither function. Both forms keep their digits near zero.
        def expm1(a: str) -> str:
            half = add("Mul", a, self.constant(0.5))
            return add("Mul", add("Tanh", half), add("Add", add("Exp", a), self.constant(1)))

        def log1p(a: str) -> str:
            one = self.constant(1)
            total = add("Add", a, one)
            lost = add("Div", add("Sub", a, add("Sub", total, one)), total)
            return add(
                "Add", add("Log", total), add("Where", add("IsNaN", lost), self.constant(0), lost)
            )

        operations: dict[str, Callable[..., str]] = {"expm1": expm1, "log1p": log1p}
        operations |= {name: partial(add, kind) for name, kind in _DIRECT.items()}
        operations |= {name: partial(select, kind) for name, kind in _COMPARISONS.items()}
        if formula.instructions == (("maximum", (0, 1)),) and formula.scalars == (0,):
            return add("Relu", x)  # which runtimes fuse into the product
        return str(formula.evaluate(operations, [x, *map(self.constant, formula.scalars)])[0])

    def network(self, net: Model, x: str) -> str:
        for (weights, bias), activation in zip(
            net.get_weights(), net._plan.activations, strict=True
        ):
            x = self.formula(
                activation, self.add("Gemm", x, self.constant(weights.T), self.constant(bias))
            )
        return self.add("Softmax", x, axis=1) if net._plan.softmax else x

    def features(self, column: Column) -> tuple[list[str], str | None]:
        """A column's features, each [rows, some], and its scaled value if a trend may use it."""
        add, double = self.add, partial(self.constant, dtype=np.float64)
        value = add("Unsqueeze", column.name, self.constant([1], np.int64))
        if column.kind == "category":
            places = list(range(len(column.levels) + 1))  # the last is a gap
            texts = column.texts_of_levels() | {"": None}
            keys: dict[str, Any] = {
                "keys_strings": list(texts),
                "values_int64s": [places[-1] if k is None else k for k in texts.values()],
                "default_int64": -1,
            }
            place = add("LabelEncoder", value, domain="ai.onnx.ml", **keys)
            return [
                add(
                    "Cast",
                    add("Equal", place, self.constant(places[: column.width], np.int64)),
                    to=FLOAT,
                )
            ], None
        gap = add("IsNaN", add("Cast", value, to=FLOAT))
        value = add("Where", gap, double(column.center), value)
        scaled = add("Div", add("Sub", value, double(column.center)), double(column.scale))
        parts = [self.formula(SQUASH, add("Cast", scaled, to=FLOAT))]
        if column.knots:
            along = add(
                "Div", add("Sub", scaled, double(column.knots[:-1])), double(np.diff(column.knots))
            )
            ramps = add("Clip", add("Cast", along, to=FLOAT), self.constant(0), self.constant(1))
            parts.append(add("Sub", ramps, self.constant(0.5)))
        for period in column.periods:
            angle = add(
                "Mul", add("Mod", value, double(period), fmod=1), double(2 * np.pi / period)
            )
            waves = [add(wave, add("Cast", angle, to=FLOAT)) for wave in ("Sin", "Cos")]
            parts += [add("Where", gap, self.constant(0), wave) for wave in waves]
        parts += [add("Cast", gap, to=FLOAT)] if column.has_gaps else []
        return parts, scaled if column.can_trend else None

    def table(self, model: TableModel) -> str:
        add, double = self.add, partial(self.constant, dtype=np.float64)
        parts, scaled = zip(*map(self.features, model.columns), strict=True)
        x, outputs = add("Concat", *(part for each in parts for part in each), axis=1), []
        for target, networks in zip(model.targets, model.networks, strict=True):
            mean = add("Cast", add("Mean", *(self.network(net, x) for net in networks)), to=DOUBLE)
            if target.classes:
                shares = add("Max", mean, double(LEAST_PROBABILITY))
                outputs.append(
                    add("Div", shares, add("ReduceSum", shares, self.constant([1], np.int64)))
                )
                continue
            value = add("Add", add("Mul", mean, double(target.scale)), double(target.center))
            for slope, term in zip(target.trend, scaled, strict=False):
                value = add("Add", value, add("Mul", term, double(slope))) if term else value
            if target.log:
                value = add("Exp", add("Min", value, double(MOST_EXPONENT)))
            if target.floor is not None:
                value = add("Max", value, double(target.floor))
            outputs.append(value)
        return add("Concat", *outputs, axis=1)


def onnx_bytes(model: Model | TableModel) -> bytes:
    """A network takes one matrix, `input`. A table model takes a vector for each column."""
    info, output_name = helper.make_tensor_value_info, "output"
    if isinstance(model, Model):
        graph, labels = _Graph(["input"]), model.classes
        inputs, result = (
            [info("input", FLOAT, ["rows", model.inputs])],
            graph.network(model, "input"),
        )
        kind, width = FLOAT, model.sizes[-1]
    else:
        names = [column.name for column in model.columns]
        graph, labels = (
            _Graph(names),
            tuple(name for t in model.targets for name in t.classes or [t.name]),
        )
        inputs = [
            info(c.name, STRING if c.kind == "category" else DOUBLE, ["rows"])
            for c in model.columns
        ]
        result, kind, width = graph.table(model), DOUBLE, len(labels)
        while output_name in names:
            output_name += "_"
    graph.add("Identity", result, output=output_name)
    whole = helper.make_graph(
        graph.nodes, "nunn", inputs, [info(output_name, kind, ["rows", width])], graph.constants
    )
    opsets = [helper.make_opsetid("", OPSET)]
    opsets += [helper.make_opsetid("ai.onnx.ml", ML_OPSET)] * any(
        node.domain for node in graph.nodes
    )
    proto = helper.make_model(
        whole, producer_name="nunn", opset_imports=opsets, ir_version=IR_VERSION
    )
    helper.set_model_props(proto, {"labels": json.dumps(labels)})
    return bytes(proto.SerializeToString())
