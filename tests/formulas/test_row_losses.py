import json
import pickle

import numpy as np
import pytest
from exported import assert_close, in_c, in_javascript, in_onnx, in_python
from support import RECORDED_PATHS

import nunn
from nunn.estimators import NunnRegressor
from nunn.formulas.row_losses import Gaussian

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, (4000, 1))
SPREAD = 10 + 8 * X[:, 0]
NOISE = SPREAD * RANDOM.normal(size=len(X))
QUANTILES = {"name": "quantile", "quantile": [0.1, 0.5, 0.9]}


def network(outputs, loss, **settings):
    layers = [1, nunn.Layer(16, "tanh"), nunn.Layer(outputs, "linear")]
    optimizer = "adam:learning_rate=0.01"
    return nunn.MlpMatrixNN(layers, loss=loss, optimizer=optimizer, seed=0, **settings)


@pytest.mark.parametrize("center", [500, 1.7e9])
def test_gaussian_predicts_the_mean_and_the_spread_in_the_targets_units(center):
    net = network(2, "gaussian", standardize=True)
    net.fit(X, center + 30 * X[:, 0] + NOISE, epochs=60, schedule="cosine")
    mean, spread = net.predict(X).T
    assert np.abs(mean - center - 30 * X[:, 0]).mean() < 1
    assert np.abs(spread / SPREAD - 1).mean() < 0.08
    assert (pickle.loads(pickle.dumps(net)).predict(X) == net.predict(X)).all()


def test_quantiles_cover_their_shares_of_each_of_two_targets():
    y = np.column_stack([500 + NOISE, X[:, 0] - NOISE / 100])
    net = network(6, QUANTILES, standardize=True)
    net.fit(X, y, epochs=20, schedule="cosine")
    shares = (np.tile(y, 3) < net.predict(X)).mean(axis=0)
    np.testing.assert_allclose(shares, np.repeat(QUANTILES["quantile"], 2), atol=0.015)


def test_costs_follow_their_definitions_and_gradients_their_costs(backend):
    x, y, weights = X[:9], RANDOM.normal(size=(9, 2)), np.arange(9.0)

    def gaussian(outputs):
        mean, spread = np.hsplit(outputs, 2)
        return np.log(spread) + (y - mean) ** 2 / spread**2 / 2

    def pinball(outputs):
        errors, quantiles = np.tile(y, 3) - outputs, np.repeat(QUANTILES["quantile"], 2)
        return np.maximum(quantiles * errors, (quantiles - 1) * errors)

    for outputs, loss, costs in [(4, "gaussian", gaussian), (6, QUANTILES, pinball)]:
        net = network(outputs, loss, backend=backend, dtype="float64")
        assert net.path.startswith(RECORDED_PATHS[backend])
        expected = np.average(costs(net.predict(x)).sum(axis=1), weights=weights)
        assert net.cost(x, y, weights) == pytest.approx(expected, rel=1e-12)
        assert max(layer.relative for layer in nunn.check_gradients(net, x, y)) < 1e-6


def test_the_spread_reaches_every_export():
    net, x = network(2, "gaussian", standardize=True), X[:40]
    net.fit(X, 30 * X[:, 0] + NOISE)
    assert_close(in_onnx(net, {"input": x.astype(net.dtype)}), net.predict(x))
    for run in (in_c, in_javascript, in_python):
        assert_close(run(net, x.tolist()), net.predict(x))


def test_a_loss_may_have_more_target_columns_than_outputs():
    class Censored(nunn.RowLoss):
        name = "censored"

        def target_columns(self, outputs):
            return 2

        def value(self, y, t):
            return t[:, 1] * (y - t[:, 0]) ** 2

    seen = X[:, 0] > 0
    net = network(1, Censored())
    net.fit(X, np.column_stack([np.where(seen, 2, 100), seen]), epochs=3)
    assert np.abs(net.predict(X[seen]) - 2).max() < 0.1


def test_mistakes_name_their_remedy():
    class OverTheBatch(nunn.RowLoss):
        name = "over_the_batch"

        def value(self, y, t):
            return (y - t.mean(axis=0)) ** 2

    with pytest.raises(nunn.FormulaError, match="combines the rows"):
        network(1, OverTheBatch())
    with pytest.raises(nunn.ConfigError, match=r"end with Layer\(2, 'linear'\)"):
        network(1, "gaussian")
    with pytest.raises(nunn.ConfigError, match="needs a linear output"):
        nunn.MlpMatrixNN([1, 2], loss="gaussian")
    with pytest.raises(nunn.ConfigError, match="a rising list"):
        network(2, "quantile:quantile=0.9,0.1")
    with pytest.raises(nunn.DataError, match=r"1 target columns? for the loss gaussian"):
        network(2, "gaussian").fit(X, np.hstack([X, X]))
    with pytest.raises(nunn.ConfigError, match=r"nunn\.MlpMatrixNN in Python"):
        nunn.fit_table({"x": X[:, 0], "y": NOISE}, "y", loss="gaussian")
    with pytest.raises(nunn.ConfigError, match="a loss over a row"):
        NunnRegressor(loss=QUANTILES).fit(X, NOISE)
    net = network(3, "quantile:quantile=[0.1, 0.5, 0.9]")
    with pytest.raises(nunn.ConfigError, match="no baseline for quantile"):
        nunn.diagnose(net, net.fit(X, NOISE), X, NOISE)


@pytest.mark.parametrize("units", ["value", ["mean"], ["spread", "value"], []])
def test_wrong_units_are_refused(units):
    wrong = type("Wrong", (Gaussian,), {"name": "wrong", "output_units": lambda _: units})
    with pytest.raises(nunn.FormulaError, match="output_units must be a list"):
        network(2, wrong)


def test_only_the_values_among_the_outputs_are_scored(cli):
    net, y = network(2, "gaussian", standardize=True), 30 * X[:, 0] + NOISE
    net.fit(X, y, epochs=3)
    net.save("m.json")
    np.savetxt("rows.csv", np.column_stack([X, y]), delimiter=",", header="x,y", comments="")
    rmse = np.sqrt(np.mean((net.predict(X)[:, 0] - y) ** 2))
    assert json.loads(cli("evaluate", "m.json", "rows.csv", "--json").out)["rmse"] == pytest.approx(
        rmse
    )
    assert cli("predict", "m.json", "rows.csv").out.count("\n") == 1 + len(X)
    assert list(nunn.export(net, "m.h", precision="int8", data=(X, y)).int8_loss.after) == ["0"]
