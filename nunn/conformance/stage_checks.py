"""Checks of a plugin's stage: its backward pass and its export rule, against its forward pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from nunn.backend import Array
from nunn.conformance.bounds import Bounded
from nunn.conformance.cases import trained_parameters
from nunn.conformance.check import EDGES, SEEDS, Check
from nunn.conformance.mismatch import expect, in_rows, require, shown
from nunn.errors import FormulaError
from nunn.graph.graph import Graph, input_node
from nunn.models.layers import Layer
from nunn.models.nesting import all_items
from nunn.network import passes
from nunn.network.algebra import HOST
from nunn.network.chain import Chain, Link, checked_parameters
from nunn.network.network import Network
from nunn.network.stage import Stage
from nunn.network.traced_stage import check_stage

ROWS, STEP = 3, 1e-6
PROBES = 12  # elements of each array that are nudged
ROUNDING = 1e-9  # relative: far above float64's, and far below any mistake in a formula


def suited_widths(stage: Stage) -> list[int]:
    """The numbers of inputs that it takes, among the usual ones and those of its own layers."""
    own = [item.size for item in all_items([stage]) if isinstance(item, Layer)]
    return suited_sizes([*range(2, 13), *EDGES, *own], partial(_try_width, stage))


def _try_width(stage: Stage, inputs: int) -> None:
    checked_parameters(stage, inputs)
    check_stage(stage, inputs)


def suited_sizes(sizes: list[int], attempt: Callable[[int], object]) -> list[int]:
    """Those for which `attempt` raises no error. If there are none, it is the first one's error."""
    suited, errors = [], []
    for size in dict.fromkeys(sizes):
        try:
            attempt(size)
        except (ValueError, FormulaError) as error:
            errors.append(error)
        else:
            suited.append(size)
    if not suited:
        raise errors[0]
    return suited


def _trained(stage: Stage, inputs: int, seed: int) -> tuple[Network, Array]:
    """The stage alone, and some rows for it."""
    random = np.random.default_rng(seed)
    chain = Chain(inputs, (stage,))
    row = np.zeros(chain.parameter_count)
    trained_parameters(stage, inputs, [place.view(row) for place in chain.all_places()], random)
    return Network(inputs, chain.stages, row), random.normal(size=(ROWS, inputs))


def _close_to(values: Array) -> Bounded:
    return Bounded(values, np.full(values.shape, ROUNDING * np.abs(values).max()))


@np.errstate(all="ignore")
def _derivatives(stage: Stage, no_backend: object, dtype: object, case: tuple[int, int]) -> str:
    """Of a random weighted sum of its outputs, by central differences."""
    network, x = _trained(stage, *case)
    [link] = network.links(lambda place: np.atleast_2d(place.view(network.parameters)))
    [visit] = passes.visit(HOST, [link], x, training=False)
    outputs = passes.forward(HOST, [link], x)
    require(np.isfinite(outputs).all(), f"its output is not finite for x = {shown(x)}")
    expect("the output of forward_keeping", visit.output, _close_to(outputs), in_rows(x=x))
    random = np.random.default_rng(case)
    delta = random.normal(size=outputs.shape)
    names = ["x", *(place.parameter.name for place in network.all_places())]
    found = [visit.backward(HOST, delta), *visit.gradients(HOST, delta)]
    for name, array, gradient in zip(names, [x, *link.parameters], found, strict=True):
        expected = Bounded(np.zeros(array.shape), np.full(array.shape, np.inf))
        for place in random.permutation(array.size)[:PROBES]:
            below, here, above = (
                (_outputs_with(link, x, array, place, shift) * delta).sum()
                for shift in (-STEP, 0, STEP)
            )
            # At a kink, the true slope lies between the one-sided ones.
            left, right = (here - below) / STEP, (above - here) / STEP
            rounding = 100 * np.finfo(float).eps * np.abs(outputs * delta).sum() / STEP
            expected.value.flat[place] = (left + right) / 2
            expected.error.flat[place] = abs(right - left) + rounding
        expect(f"the gradient of {name}", gradient, expected)
    return "central differences"


def _outputs_with(link: Link, x: Array, array: Array, place: int, shift: float) -> Any:
    """With one element of `x` or of a parameter nudged."""
    before = array.flat[place]
    array.flat[place] += shift
    outputs = passes.forward(HOST, [link], x).copy()
    array.flat[place] = before
    return outputs


def _export(stage: Stage, no_backend: object, dtype: object, case: tuple[int, int]) -> str:
    network, x = _trained(stage, *case)
    node = input_node(network.inputs)
    exported = Graph([node], network.exported(node)).run(x)
    expect("the export", exported, _close_to(network.outputs(x)), in_rows(x=x))
    return "the graph that every format follows"


def stage_checks(stage: Stage) -> list[Check]:
    """Those that need no backend. A case is a width and a seed."""
    cases = st.tuples(st.sampled_from(suited_widths(stage)), SEEDS)
    return [
        Check("gradient", partial(_derivatives, stage), cases, 10),
        Check("export", partial(_export, stage), cases, 10),
    ]
