"""Rounds a model's weights to 8-bit whole numbers, so that its outputs move as little as they can.

The rounding follows GPTQ (Frantar and others, 2022): what rounding one input's weights changes, on
some rows, is made up for in the weights of the inputs that are yet to be rounded.
"""

from dataclasses import dataclass

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.formats.exported_model import ExportedModel
from nunn.graph.gather_sum import GatherSum
from nunn.graph.graph import Graph, Input, Node, Operation
from nunn.graph.operations import Affine, Elementwise, Embed, LookupTables, Scatter
from nunn.network.algebra import MULTIPLY

MAX_WEIGHT, MAX_INPUT, MAX_SUM = 2**7 - 1, 2**15 - 1, 2**31 - 1
MIN_INPUT_STEPS = 127
MIN_LARGEST_INPUT = 1e-30
DAMPING = 0.05  # of the mean variance, so that rows unlike these are not made worse
INPUTS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class QuantizedAffine(Operation):
    """W x + b, where row j of W is in units of `steps[j]`.

    Each row of inputs is rounded too, in whatever unit makes its largest `max_input`.
    """

    kind = "quantized_affine"

    weights: Array
    scales: Array
    bias: Array
    max_input: int

    def apply(self, *inputs: Array) -> Array:
        [x] = inputs
        unit = np.abs(x).max(axis=1, keepdims=True, initial=MIN_LARGEST_INPUT) / self.max_input
        sums = np.round(x / unit) @ self.weights.T.astype(float)
        return np.asarray(sums * unit * self.scales + self.bias, x.dtype)

    def outputs(self, *widths: int) -> int:
        return len(self.bias)


@dataclass(frozen=True, eq=False)
class QuantizedEmbed(Embed):
    """An embedding whose tables are int8, each in units of its own scale."""

    kind = "quantized_embed"

    scales: list[Array]  # for each of `tables`

    def apply(self, *inputs: Array) -> Array:
        pairs = zip(self.tables, self.scales, strict=True)
        tables = [own._replace(rows=own.rows * _by_row(own, scales)) for own, scales in pairs]
        return Embed(self.factors, tables).apply(*inputs)


@dataclass(frozen=True, eq=False)
class QuantizedGatherSum(GatherSum):
    """Its table is int8, in units of `scale`."""

    kind = "quantized_gather_sum"

    scale: float

    def apply(self, *inputs: Array) -> Array:
        return self.scale * super().apply(*inputs)


def quantized(model: ExportedModel, values: Array) -> ExportedModel:
    """The model with int8 weights, calibrated on some rows of its inputs."""
    graph = model.graph.in_dtype("float64")

    def rewrite(node: Node, inputs: list[Node]) -> Node:
        operation = node.operation
        if isinstance(operation, Embed) and operation.tables:
            return _quantized_embed(operation)(*inputs)
        if isinstance(operation, GatherSum):
            scale = float(_scales_for(np.abs(operation.table).max()))
            table = np.round(operation.table / scale).astype(np.int8)
            return QuantizedGatherSum(table, scale)(*inputs)
        if not isinstance(operation, Affine):
            return operation(*inputs) if inputs else node
        [x] = inputs
        if isinstance(x.operation, Input | Scatter):
            # Raw inputs may be in any units, and the small weights of a large one must survive.
            factors = _scales_for(np.abs(operation.weights).max(axis=0))
            x = Elementwise(MULTIPLY, [factors])(x)
            operation = Affine(operation.weights / factors, operation.bias)
        return _quantized_affine(operation, Graph(graph.inputs, x).run(values))(x)

    return model._replace(graph=graph.rewritten(rewrite))


def _scales_for(largest: Array) -> Array:
    return np.asarray(np.maximum(largest / MAX_WEIGHT, np.finfo(np.float32).tiny), np.float32)


def _quantized_affine(affine: Affine, x: Array) -> QuantizedAffine:
    scales = _scales_for(np.abs(affine.weights).max(axis=1))
    exact = affine.weights / scales[:, None].astype(float)
    starts = range(0, x.shape[1], INPUTS_AT_ONCE)
    blocks = [slice(start, start + INPUTS_AT_ONCE) for start in starts]
    whole = np.hstack([_rounded(exact[:, block], x[:, block]) for block in blocks])
    max_input = min(MAX_INPUT, MAX_SUM // int(np.abs(whole).sum(axis=1).max(initial=1)))
    if max_input < MIN_INPUT_STEPS:
        raise ConfigError(
            f"a layer of {x.shape[1]:,} inputs could overflow a 32-bit sum: export it as float32"
        )
    mean_change = scales * ((whole - exact) @ x.mean(axis=0))
    return QuantizedAffine(whole.astype(np.int8), scales, affine.bias - mean_change, max_input)


def _rounded(weights: Array, x: Array) -> Array:
    """The weights, [outputs, inputs], rounded one input at a time."""
    centred = x - x.mean(axis=0)
    covariance = centred.T @ centred
    damping = DAMPING * covariance.diagonal().mean() or 1.0
    inverse = np.linalg.inv(covariance + damping * np.eye(len(covariance)))
    shares = np.linalg.cholesky(inverse).T
    weights = weights.copy()
    for k, own in enumerate(shares):
        whole = np.round(weights[:, k]).clip(-MAX_WEIGHT, MAX_WEIGHT)
        weights[:, k + 1 :] -= np.outer(weights[:, k] - whole, own[k + 1 :] / own[k])
        weights[:, k] = whole
    return weights


def _by_row(tables: LookupTables, scales: Array) -> Array:
    return np.repeat(scales, tables.counts + 1)[:, None]


def _quantized_embed(embed: Embed) -> QuantizedEmbed:
    all_tables, all_scales = [], []
    for tables in embed.tables:
        largest = np.maximum.reduceat(np.abs(tables.rows).max(axis=1), tables.first_rows())
        scales = _scales_for(largest)
        rows = np.round(tables.rows / _by_row(tables, scales)).astype(np.int8)
        all_tables.append(tables._replace(rows=rows))
        all_scales.append(scales)
    return QuantizedEmbed(embed.factors, all_tables, all_scales)
