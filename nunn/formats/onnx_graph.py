"""A model as an ONNX graph. Layers run in their own dtype, and all else in float64."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.formats.exported_model import ExportedModel
from nunn.formats.written import Written
from nunn.formulas import Formula
from nunn.graph.gather_sum import GatherSum
from nunn.graph.graph import Cast, Node
from nunn.graph.hash_lookup import HashLookup
from nunn.graph.operations import (
    Affine,
    Elementwise,
    Embed,
    Gather,
    Interpolate,
    LookupTables,
    Scatter,
    Sum,
)
from nunn.remedies import column_setting
from nunn.tables.columns.column import Column
from nunn.tables.columns.column_type import TextLookup
from nunn.tables.columns.encodings import QUANTILE
from nunn.tables.parsing.murmur import murmur

# Pinned, since runtimes refuse versions newer than themselves.
OPSET, ML_OPSET, IR_VERSION = 17, 2, 8
FLOAT, DOUBLE, STRING = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.STRING
UINT32, INT64 = TensorProto.UINT32, TensorProto.INT64
RUNTIME_DOMAIN = "com.microsoft"  # of the operators that ONNX Runtime adds to the standard

_ELEMENTS = {"float32": FLOAT, "float64": DOUBLE}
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


class _Builder:
    """Builds an ONNX graph. Each method adds nodes, and returns the name of their result."""

    def __init__(self, inputs: dict[str, Any], dtype: str) -> None:
        """`inputs` has the description of each, by name. `dtype` is that of the networks."""
        self.real = _ELEMENTS[dtype]
        self.inputs = inputs
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.declared: list[Any] = []  # the types of results that ONNX cannot infer
        # More underscores than any column's name starts with, so that none can collide.
        self._prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in inputs))

    def _new_name(self) -> str:
        return f"{self._prefix}{len(self.nodes) + len(self.constants)}"

    def add(self, kind: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        name = output or self._new_name()
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, values: Any, element: int | None = None) -> str:
        name = self._new_name()
        array = np.asarray(values, helper.tensor_dtype_to_np_dtype(element or self.real))
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def indices(self, numbers: Any) -> str:
        return self.constant(numbers, TensorProto.INT64)

    def _operations(self, element: int) -> dict[str, Callable[..., str]]:
        add = self.add
        constant = partial(self.constant, element=element)

        def select(comparison: str, a: str, b: str, then: str, otherwise: str) -> str:
            return add("Where", add(comparison, a, b), then, otherwise)

        # ONNX has neither function. Both forms keep their digits near zero.
        def expm1(a: str) -> str:
            half = add("Mul", a, constant(0.5))
            return add("Mul", add("Tanh", half), add("Add", add("Exp", a), constant(1)))

        def log1p(a: str) -> str:
            total = add("Add", a, constant(1))
            lost = add("Div", add("Sub", a, add("Sub", total, constant(1))), total)
            return add("Add", add("Log", total), select("Equal", lost, lost, lost, constant(0)))

        def in_float32(kind: str, a: str) -> str:
            """The function computed in float32, which is all that some runtimes have."""
            return add("Cast", add(kind, add("Cast", a, to=FLOAT)), to=element)

        def wave(kind: str, angle: str) -> str:
            if element == DOUBLE:  # whole turns would take up float32's digits
                angle = add("Mod", angle, constant(2 * np.pi), fmod=1)
            return in_float32(kind, angle)

        return {
            **{name: partial(add, kind) for name, kind in _DIRECT.items()},
            **{name: partial(select, kind) for name, kind in _COMPARISONS.items()},
            "expm1": expm1,
            "log1p": log1p,
            "sin": partial(wave, "Sin"),
            "cos": partial(wave, "Cos"),
            "erf": partial(in_float32, "Erf"),
            "remainder": partial(add, "Mod", fmod=1),
        }

    def formula(
        self, formula: Formula, inputs: Sequence[str], vectors: Sequence[Array], element: int
    ) -> str:
        """The formula of matrices, and then of a vector for each of its other inputs."""
        is_relu = formula.instructions == (("maximum", (0, 1)),) and formula.scalars == (0,)
        if is_relu and element == FLOAT:
            return self.add("Relu", inputs[0])  # which runtimes fuse into the product
        constants = [self.constant(each, element) for each in [*vectors, *formula.scalars]]
        [result] = formula.evaluate(self._operations(element), [*inputs, *constants])
        return str(result)

    def pick(self, matrix: str, columns: Any) -> str:
        return self.add("Gather", matrix, self.indices(columns), axis=1)

    def embed(self, operation: Embed, x: str) -> str:
        parts = [self.look_up(tables, x) for tables in operation.tables]
        if count := len(operation.factors):
            plain = self.pick(x, np.arange(count))
            parts.insert(0, self.add("Mul", plain, self.constant(operation.factors)))
        return self.add("Concat", *parts, axis=1)

    def look_up(self, tables: LookupTables, x: str) -> str:
        add, constant = self.add, self.constant
        rows = constant(tables.rows)

        def rows_at(numbers: str, step: int = 0) -> str:
            """[rows, tables, size]."""
            whole = add("Cast", numbers, to=TensorProto.INT64)
            return add("Gather", rows, add("Add", whole, self.indices(tables.first_rows() + step)))

        inputs = self.pick(x, tables.inputs)
        last = constant(tables.counts)
        if tables.are_ranks:
            rank = add("Min", add("Max", inputs, constant(0)), last)
            below = add("Min", add("Floor", rank), constant(tables.counts - 1))
            share = add("Unsqueeze", add("Sub", rank, below), self.indices([2]))
            low = rows_at(below)
            rise = add("Sub", rows_at(below, step=1), low)
            found = add("Add", low, add("Mul", share, rise))
        else:
            level = add("Floor", add("Add", inputs, constant(0.5)))
            is_level = add("GreaterOrEqual", level, constant(0))
            found = rows_at(add("Where", is_level, add("Min", level, last), last))
        return add("Flatten", found, axis=1)

    def gather_sum(self, operation: GatherSum, ids: str) -> str:
        add, constant = self.add, self.constant
        rows, last = add("Floor", add("Add", ids, constant(0.5))), constant(len(operation.table))
        rows = add("Where", add("GreaterOrEqual", rows, constant(0)), add("Min", rows, last), last)
        then_zeros = constant(np.pad(operation.table, [(0, 1), (0, 0)]))
        found = add("Gather", then_zeros, add("Cast", rows, to=INT64))
        return add("ReduceSum", found, self.indices([1]), keepdims=0)

    def interpolate(self, operation: Interpolate, x: str) -> str:
        """The sum of a step for each pair of knots, since ONNX has no search."""
        counts = np.diff(operation.starts) - 1
        units = np.repeat(np.arange(len(counts)), counts)
        lows = np.concatenate([knots[:-1] for knots in operation.knots])
        widths = np.concatenate([np.diff(knots) for knots in operation.knots])
        steps = self.formula(QUANTILE.formula, [self.pick(x, units)], [lows, widths], DOUBLE)
        return self.add("MatMul", steps, self.constant(units[:, None] == np.unique(units), DOUBLE))

    def hash_lookup(self, operation: HashLookup, x: str) -> str:
        add, indices = self.add, self.indices
        whole = add("Cast", add("Floor", add("Cast", x, to=FLOAT)), to=INT64)
        terms = add("Mul", add("Unsqueeze", whole, indices([1])), indices(operation.multipliers))
        # Each term is reduced first, since runtimes may add whole numbers up as doubles.
        total = add("ReduceSum", add("Mod", terms, indices(2**32)), indices([2]), keepdims=0)
        hashes = add("Mod", total, indices(2**32))
        # With its table's number above each hash, one map serves all the tables.
        prefixes = 2**32 * np.arange(len(operation.tables))
        stored, rows = operation.joined
        place = add(
            "LabelEncoder",
            add("Add", hashes, indices(prefixes)),
            domain="ai.onnx.ml",
            keys_int64s=(stored + prefixes.repeat(np.diff(operation.starts))).tolist(),
            values_int64s=list(range(len(rows))),
            default_int64=len(rows),
        )
        then_zeros = self.constant(np.pad(rows, [(0, 1), (0, 0)]), FLOAT)
        return add("Cast", add("Flatten", add("Gather", then_zeros, place), axis=1), to=DOUBLE)

    def emit(self, node: Node, inputs: list[str]) -> str:
        """Add the ONNX nodes for any node but the input."""
        x, element = inputs[0], _ELEMENTS[node.dtype]
        match node.operation:
            case Cast():
                return self.add("Cast", x, to=element)
            case Gather(positions):
                return self.pick(x, positions)
            case Scatter(by_input):
                joined = self.add("Concat", *inputs, axis=1)
                return self.pick(joined, np.concatenate(by_input).argsort())
            case Sum(width):
                blocks = self.add(
                    "Reshape", x, self.indices([0, node.inputs[0].width // width, width])
                )
                return self.add("ReduceSum", blocks, self.indices([1]), keepdims=0)
            case Elementwise(formula, vectors):
                return self.formula(formula, inputs, vectors, element)
            case Interpolate() as operation:
                return self.interpolate(operation, x)
            case HashLookup() as lookup:
                return self.hash_lookup(lookup, x)
            case GatherSum() as bag:
                return self.gather_sum(bag, x)
            case Affine(weights, bias):
                return self.add("Gemm", x, self.constant(weights.T), self.constant(bias))
            case Embed() as embed:
                return self.embed(embed, x)
        return self.add("Softmax", x, axis=1)

    def values_of(self, column: Column, gaps: Sequence[str]) -> str:
        """Declares a column's input, and gives its numbers or its level's number: [rows, parts]."""
        if column.type.tokenizer:
            raise ConfigError(
                f"ONNX cannot split the text in '{column.name}' into words: export to .h, .mjs or "
                f".py, or train with {column_setting(column.name, 'ignore')}, or with "
                f"{column_setting(column.name, 'category')} if its cells repeat"
            )
        lookup = column.type.text_lookup(gaps, has_missing=column.has_missing)
        parts = len(column.type.parts)
        shape: list[str | int] = ["rows"] if parts == 1 else ["rows", parts]
        element = STRING if lookup else DOUBLE
        self.inputs[column.name] = helper.make_tensor_value_info(column.name, element, shape)
        values = self.level_of(column, lookup) if lookup else column.name
        return self.add("Unsqueeze", values, self.indices([1])) if parts == 1 else values

    def level_of(self, column: Column, lookup: TextLookup) -> str:
        """[rows]: the level number of each text as it is written or, failing that, in any case."""
        exact, any_case, seed = lookup
        ends = list(product(("", " "), ("", " ", ".")))
        folded = {f"{a}{text}{z}": k for text, k in any_case.items() for a, z in ends}
        if seed is not None:  # the hashes include those of the texts in lower case
            folded = exact
        place = self.encode(column.name, exact, seed)
        otherwise = self.encode(self.lower_case(column.name), folded, seed)
        is_unknown = self.add("Less", place, self.constant(0, DOUBLE))
        return self.add("Where", is_unknown, otherwise, place)

    def lower_case(self, texts: str) -> str:
        """The texts in lower case, by the C locale, which every system has.

        One more text is added on the way, since the operator refuses an empty vector.
        """
        padded = self.add("Concat", texts, self.constant([""], STRING), axis=0)
        lower = self.add("StringNormalizer", padded, case_change_action="LOWER", locale="C")
        return self.add("Slice", lower, self.indices([0]), self.indices([-1]))

    def encode(self, texts: str, places: dict[str, int | None], seed: int | None) -> str:
        """Each text's place, or NaN if it is missing, or -1. With a seed, it is by hash."""
        keys: dict[str, Any]
        if seed is None:
            places = {"": None} | places
            keys = {"keys_strings": list(places)}
        else:  # the standard operators cannot hash a text
            texts = self.add("MurmurHash3", texts, domain=RUNTIME_DOMAIN, seed=seed, positive=1)
            self.declared.append(helper.make_tensor_value_info(texts, UINT32, ["rows"]))
            texts = self.add("Cast", texts, to=INT64)
            places = {murmur("", seed): None} | places
            keys = {"keys_int64s": [int(digits, 16) for digits in places]}
        place = self.add(
            "LabelEncoder",
            texts,
            domain="ai.onnx.ml",
            values_floats=[np.nan if k is None else float(k) for k in places.values()],
            default_float=-1.0,
            **keys,
        )
        return self.add("Cast", place, to=DOUBLE)

    def serialize(self, result: str, element: int, width: int, labels: object) -> Written:
        name = "output"
        while name in self.inputs:
            name += "_"
        self.add("Identity", result, output=name)
        output = helper.make_tensor_value_info(name, element, ["rows", width])
        inputs = list(self.inputs.values())
        graph = helper.make_graph(
            self.nodes, "nunn", inputs, [output], self.constants, value_info=self.declared
        )
        versions = {"": OPSET, "ai.onnx.ml": ML_OPSET, RUNTIME_DOMAIN: 1}
        domains = sorted({node.domain for node in self.nodes})
        opsets = [helper.make_opsetid(domain, versions[domain]) for domain in domains]
        model = helper.make_model(
            graph, producer_name="nunn", opset_imports=opsets, ir_version=IR_VERSION
        )
        helper.set_model_props(model, {"labels": json.dumps(labels)})
        weight_bytes = sum(len(constant.raw_data) for constant in self.constants)
        return Written(model.SerializeToString(), weight_bytes)


def onnx_model(model: ExportedModel) -> Written:
    """A network takes one matrix, `input`, and a table model takes an input for each column."""
    graph, schema = model.graph, model.schema
    element = _ELEMENTS[graph.output.dtype]
    if schema:
        builder = _Builder(dict.fromkeys(column.name for column in schema.columns), model.dtype)
        by_column = [builder.values_of(column, schema.gaps) for column in schema.columns]
        names = {graph.inputs[0]: builder.add("Concat", *by_column, axis=1)}
    else:
        matrix = helper.make_tensor_value_info("input", element, ["rows", model.inputs])
        builder = _Builder({"input": matrix}, model.dtype)
        names = {graph.inputs[0]: "input"}
    for node in graph.nodes[1:]:
        names[node] = builder.emit(node, [names[each] for each in node.inputs])
    return builder.serialize(names[graph.output], element, model.outputs, model.labels)
