import io

import numpy as np
import pytest
from support import bits, examples, flat, network

import nunn

RANDOM = np.random.default_rng(0)
UNIT = RANDOM.normal(size=(300, 4))
X = UNIT * [1e-4, 1, 300, 1e6] + [0, -50, 2000, 0]
Y = np.column_stack([5e4 + 1e4 * np.sin(UNIT[:, 0]), 1e-3 * UNIT[:, 2] * UNIT[:, 3]])


def regressor(**settings):
    return network([4, 16, 2], output="linear", **{"standardize": True, **settings})


def standard(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def test_it_equals_scaling_by_hand(backend):
    net = regressor(backend=backend, dtype="float64")
    by_hand = regressor(backend=backend, dtype="float64", standardize=False)
    history = net.fit(X, Y, epochs=5, validation=(X, Y))
    assert net.path == by_hand.path or backend == "numpy"
    expected = by_hand.fit(
        standard(X), standard(Y), epochs=5, validation=(standard(X), standard(Y))
    )
    assert history.loss == pytest.approx(expected.loss)
    assert history.validation_loss == pytest.approx(expected.validation_loss)
    outputs = by_hand.predict(standard(X)) * Y.std(axis=0) + Y.mean(axis=0)
    np.testing.assert_allclose(net.predict(X), outputs, rtol=1e-7)
    np.testing.assert_allclose(net.predict(X[3]), outputs[3], rtol=1e-7)
    np.testing.assert_allclose(net.predict(X, layer=0), by_hand.predict(standard(X), layer=0))
    slopes = by_hand.jacobian(standard(X)) * Y.std(axis=0)[:, None] / X.std(axis=0)
    np.testing.assert_allclose(net.jacobian(X), slopes, rtol=1e-7)


def test_gradients_and_the_diagnosis_know_of_it():
    net = regressor(dtype="float64")
    history = net.fit(X, Y, epochs=30)
    assert max(layer.relative for layer in nunn.check_gradients(net, X, Y)) < 1e-7
    diagnosis = nunn.diagnose(net, history, X, Y)
    assert (diagnosis.verdict.kind, diagnosis.problems) == ("still improving", [])


def test_the_first_fit_fixes_it_and_a_refused_one_does_not():
    net = regressor()
    with pytest.raises(nunn.ConfigError, match="validation set"):
        net.fit(X * 7, Y, patience=2)
    with pytest.raises(nunn.DataError, match="row 0, column 0"):
        net.fit(X * np.nan, Y)
    with pytest.raises(nunn.DataError, match="one row"):
        net.train_batch(X[0], Y[0])
    net.fit(X, Y, validation=(X + 1e3, Y))
    first = net.definition.scalings
    assert first.inputs.scale == pytest.approx(X.std(axis=0))
    net.fit(X * 2, Y * 2)
    net.set_optimizer("sgd")
    net.save(stream := io.StringIO())
    assert nunn.load(io.StringIO(stream.getvalue())).definition.scalings == first


def test_a_column_far_from_zero_keeps_its_digits_in_float32(backend):
    seconds = 1.8e9 + RANDOM.uniform(0, 20, (400, 1))  # float32 steps by 128 there
    y = seconds - 1.8e9
    net = network([1, 1], output="linear", standardize=True, optimizer="sgd", backend=backend)
    net.fit(seconds, y, epochs=150)
    assert np.abs(net.predict(seconds) - y).max() < 1e-3
    assert net.predict(seconds[0]) == pytest.approx(y[0], abs=1e-3)
    assert net.jacobian(seconds[0]).item() == pytest.approx(1, abs=1e-3)
    assert net.cost(seconds, y) < 1e-7


def test_targets_far_from_zero_keep_their_digits_in_float32(backend):
    near, far = (regressor(backend=backend) for _ in range(2))
    y = UNIT[:, :2]
    assert far.fit(X, y + 1.7e9, epochs=3).loss == pytest.approx(
        near.fit(X, y, epochs=3).loss, 1e-4
    )
    np.testing.assert_allclose(far.predict(X) - 1.7e9, near.predict(X), atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rounding_noise_is_no_spread(dtype):
    parts = np.abs(UNIT).astype(dtype)
    ones = (parts / parts.sum(axis=1, keepdims=True)).sum(axis=1)
    net = network([1, 2], standardize=True)
    net.fit(ones, UNIT[:, 0] > 0)
    assert np.ptp(ones) > 0
    assert net.definition.scalings.inputs.scale == (1,)


@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_constant_and_extreme_columns(size):
    x = np.column_stack([np.full(300, 0.1), UNIT[:, 0] * size])
    net = network([2, 1], output="linear", standardize=True, dtype="float64")
    net.fit(x, np.full(300, 7.0))
    scalings = net.definition.scalings
    assert scalings.inputs.scale == pytest.approx((1, UNIT[:, 0].std() * size), rel=1e-12, abs=0)
    assert (scalings.outputs.center, scalings.outputs.scale) == ((7,), (1,))


def test_row_weights_count_as_repeats():
    weighted, repeated = (regressor(dtype="float64") for _ in range(2))
    wild = np.vstack([np.full(4, 1e30), X[:3]])
    weighted.fit(wild, Y[:4], sample_weight=[0, 2, 1, 1])
    repeated.fit(X[[0, 0, 1, 2]], Y[[1, 1, 2, 3]])
    np.testing.assert_allclose(flat(weighted.get_weights()), flat(repeated.get_weights()))


def test_a_classifier_scales_its_inputs_only(backend):
    x, y = examples(300)
    net = network(standardize=True, backend=backend, optimizer="adam:learning_rate=0.02")
    net.fit(1e4 * x + 1e5, np.array(["a", "b", "c"])[y], epochs=15)
    assert net.definition.scalings.outputs is None
    assert (net.classify(1e4 * x + 1e5) == np.array(["a", "b", "c"])[y]).mean() > 0.95


def test_data_in_blocks_trains_alike(monkeypatch):
    whole, in_blocks = regressor(), regressor()
    whole.fit(X, Y, epochs=2)
    monkeypatch.setattr("nunn.data.dataset.WHOLE_BYTES", 0)
    monkeypatch.setattr("nunn.data.arrays.BLOCK_BYTES", 2000)
    in_blocks.fit(X, Y, epochs=2)
    assert bits(whole) == bits(in_blocks)


def test_what_has_no_place_for_it_refuses():
    net = regressor(optimizer="sgd")
    net.fit(X, Y)
    with pytest.raises(nunn.ConfigError, match="cannot hold input scaling"):
        nunn.export(net, "m.json")
    with pytest.raises(nunn.ConfigError, match="for standardize, use MlpMatrixNN"):
        nunn.MlpNN.from_matrix(net)
