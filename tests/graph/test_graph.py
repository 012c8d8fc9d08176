"""Graphs with branches and sums that no model has yet: every emitter gives what NumPy does."""

import numpy as np
import pytest
from exported import assert_table_agrees
from support import need_backend, quick_model

from nunn.backend.default_program import compile_routine
from nunn.backend.lowering import lowered
from nunn.formulas import tanh, trace
from nunn.graph.graph import Cast
from nunn.graph.operations import Elementwise, Gather, Scatter, Sum, concatenated
from nunn.tables.forward import prediction_graph

MIX = trace(lambda a, b, weight: tanh(a * weight - b) + a, 3)


def random_graph(random, x, steps):
    """Each step reads any earlier nodes, so that arrays live for different lengths of time."""
    nodes = [x]
    for _ in range(steps):
        a, b = (nodes[-1], *random.choice(nodes, 1))[:: random.choice([1, -1])]
        match random.integers(4):
            case 0:
                node = Gather(random.integers(a.width, size=random.integers(1, 7)))(a)
            case 1:
                node = Scatter(np.split(random.permutation(a.width + b.width), [a.width]))(a, b)
            case 2:
                node = Sum(2 if a.width % 2 == 0 else 1)(a)
            case _:
                b = b if b.width == a.width else Sum()(b)
                node = Elementwise(MIX, [random.normal(size=a.width)])(a, b)
        nodes.append(node)
    return Elementwise(MIX, [np.ones(1)])(Sum()(nodes[-1]), Sum()(concatenated(nodes[::3])))


@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_give_the_same_in_every_format(seed, monkeypatch):
    def forward(schema, ensembles, values, call):
        prediction = Cast("float64")(call(ensembles[0].networks[0], features_of(schema, values)))
        return random_graph(np.random.default_rng(seed), concatenated([values, prediction]), 14)

    def features_of(schema, values):
        return schema.encoder.encode(values, schema.encoder.scaled(values))

    monkeypatch.setattr("nunn.tables.forward.forward", forward)
    monkeypatch.setattr("nunn.formats.exported_model.forward", forward)
    x = np.random.default_rng(0).normal(size=(60, 3))
    rows = [{"a": a, "b": b, "y": y} for a, b, y in x.tolist()]
    model = quick_model(rows, backend=need_backend("c"))
    graph = prediction_graph(model.schema, model.ensembles)
    expected = graph.run(x[:, :2])
    assert np.ptp(expected) > 0.1
    predictor = compile_routine(model.networks[0][0].backend, lowered(graph))
    np.testing.assert_allclose(predictor(x[:, :2]), expected, atol=1e-12)
    assert_table_agrees(model, rows, expected)
