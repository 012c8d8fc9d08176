import io

import numpy as np
import pytest
from nunn_formulas import Cosine, Focal, Glu, Lion, Mish

import nunn
from nunn.conformance import formula_tests

test_lion = formula_tests(Lion(weight_decay=0.1))
test_mish = formula_tests(Mish())
test_focal = formula_tests(Focal(gamma=1.5))
test_cosine = formula_tests(Cosine())
test_glu = formula_tests(Glu())


@pytest.mark.parametrize("z", [-30, -1.5, 0, 0.7, 19, 50])
def test_mish_matches_its_definition(z):
    assert Mish().forward(z) == pytest.approx(z * np.tanh(np.logaddexp(0, z)), rel=1e-12)


@pytest.mark.parametrize("output", ["softmax", "sigmoid"])
def test_focal_matches_its_definition_and_stays_finite(output):
    net = nunn.MlpMatrixNN([2, nunn.Layer(2, output)], loss="focal:gamma=0.5", dtype="float64")
    net.set_weights([(np.eye(2), [0, 0])])
    y = net.predict([0.3, -1.0])
    right = np.array([y[0], 1 - y[1]][: 1 if output == "softmax" else 2])
    assert net.cost([[0.3, -1.0]], [0]) == pytest.approx(
        -((1 - right) ** 0.5 * np.log(right)).sum()
    )
    assert np.isfinite(net.gradients([[900, -900], [-900, 900]], [0, 0])[0][0]).all()


def test_all_three_stay_in_the_native_epoch_and_learn():
    layers = [1, nunn.Layer(4, "mish"), nunn.Layer(2, "softmax")]
    optimizer = "lion:learning_rate=0.01"
    net = nunn.MlpMatrixNN(layers, loss="focal", optimizer=optimizer, backend="c", seed=0)
    x = np.linspace(-1, 1, 100)
    net.fit(x, x > 0.3, epochs=100, schedule="cosine")
    assert net.path.startswith("native epoch")
    assert (net.classify(x) == (x > 0.3)).mean() > 0.97

    net.save(stream := io.StringIO())
    assert nunn.load(io.StringIO(stream.getvalue())).loss == Focal()


@pytest.mark.parametrize(
    ("kind", "settings"), [(Lion, {"beta1": 1}), (Focal, {"gamma": -1}), (Mish, {"cutoff": 1})]
)
def test_settings_are_validated(kind, settings):
    with pytest.raises(nunn.ConfigError):
        kind(**settings)


def test_cosine_matches_its_definition_and_learns_directions_through_a_gate():
    x = np.random.default_rng(0).normal(size=(400, 3))
    t = 5 * x[:, ::-1]
    layers = [3, nunn.Layer(16, "linear"), {"stage": "glu"}, nunn.Layer(3, "linear")]
    net = nunn.MlpMatrixNN(layers, loss="cosine", backend="c", dtype="float64", seed=0)
    net.fit(x, t, epochs=150)
    y = net.predict(x)
    cosines = (y * t).sum(axis=1) / np.linalg.norm(y, axis=1) / np.linalg.norm(t, axis=1)
    assert net.path.startswith("recorded step")
    assert net.cost(x, t) == pytest.approx(1 - cosines.mean()) and cosines.mean() > 0.99
