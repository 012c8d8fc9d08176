"""The learned step for each column."""

import numpy as np
import pytest
from support import PATHS, RECORDED_PATHS, flat

import nunn
from nunn.network.embedding import RAMP_GAIN, Embedding

STAGE = Embedding(
    columns=[0, 1, 0, 1, 2], ramps=[4, 2], levels=[3], rank_size=2, level_size=3, gate_gain=2
)
RANDOM = np.random.default_rng(0)
X = np.column_stack(
    [RANDOM.normal(size=(40, 2)), RANDOM.uniform(-1, 5, (40, 2)), RANDOM.integers(-1, 4, 40)]
)
Y = RANDOM.normal(size=(40, 2))


def network(backend, stage=STAGE):
    layers = [nunn.Layer(6, "tanh"), nunn.Layer(2, "linear")]
    return nunn.MlpMatrixNN([5, stage, *layers], backend=backend, dtype="float64", seed=0)


def test_its_outputs_worked_by_hand(backend):
    stage = Embedding(columns=[0, 0, 1], ramps=[4], levels=[2], rank_size=1, level_size=1)
    net = nunn.MlpMatrixNN([3, stage, nunn.Layer(3, "linear")], backend=backend)
    ramps, levels, gates = [[1], [2], [4], [8]], [[5], [7]], [3, 10]
    net.set_weights([(ramps, levels, gates), (np.eye(3), np.zeros(3))])
    gain = 3 * RAMP_GAIN / 2
    rows = [[0.5, 1.25, 1], [-1, -9, 0], [0, 99, -1], [0, 4, 2]]
    expected = [[1.5, -6 * gain, 70], [-3, -7.5 * gain, 50], [0, 7.5 * gain, 0], [0, 7.5 * gain, 0]]
    np.testing.assert_allclose(net.predict(rows), expected, rtol=1e-6)
    assert PATHS[backend] in net.path


@pytest.mark.parametrize("rank_size", [0, 2])
def test_gradients_match_differences(backend, rank_size):
    net = network(backend, Embedding(**STAGE.model_dump() | {"rank_size": rank_size}))
    assert all(layer.relative < 1e-6 for layer in nunn.check_gradients(net, X, Y))


def test_the_jacobian_matches_differences():
    net = network("numpy")
    steps = 1e-6 * np.eye(5)
    expected = [(net.predict(X + step) - net.predict(X - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(net.jacobian(X), np.stack(expected, axis=2), atol=1e-7)


def test_every_backend_learns_the_same(backend):
    nets = [network(name) for name in (backend, "numpy")]
    for net in nets:
        net.fit(X, Y, epochs=5, batch_size=16)
    assert PATHS[backend] in nets[0].path
    np.testing.assert_allclose(*(flat(net.get_weights()) for net in nets), atol=1e-9)
    assert (flat(nets[0].get_weights()[:1]) != flat(network("numpy").get_weights()[:1])).all()


@pytest.mark.parametrize("before", [[nunn.Layer(5, "tanh")], []])
def test_after_another_stage_it_runs_as_a_recorded_step(before):
    topology = [5, *before, STAGE, nunn.Layer(2, "linear")]
    net = nunn.MlpMatrixNN(topology, dtype="float64", seed=0, standardize=not before)
    net.fit(X, Y)
    assert net.path.startswith(RECORDED_PATHS[net.backend.name])
    assert all(layer.relative < 1e-5 for layer in nunn.check_gradients(net, X, Y))


@pytest.mark.parametrize(
    "settings",
    [
        {"columns": [0, 1]},
        {"columns": [0, 1, 2, 3, 9]},
        {"columns": [0] * 5, "levels": [2] * 6},
        {"columns": [0] * 5, "ramps": [0]},
        {"columns": [0] * 5, "ramps": [2] * 5, "rank_size": 0},
    ],
)
def test_settings_that_do_not_fit_are_refused(settings):
    with pytest.raises(nunn.ConfigError):
        network("numpy", Embedding(**settings))
