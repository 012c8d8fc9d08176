import tracemalloc

import numpy as np
import pytest
from support import bits, examples, flat, need_backend, network

import nunn
from nunn.network.embedding import Embedding
from nunn.network.stage import Parameter, Stage
from nunn.training.cholesky import Cholesky
from nunn.training.residuals import Residuals

METHODS = ["lm", "lbfgs"]
X = np.random.default_rng(0).uniform([1e5, -1], [1e5 + 50, 1], (600, 2))
Y = np.column_stack([300 + np.sin((X[:, 0] - 1e5) / 20) * X[:, 1], 1e-3 * np.exp(X[:, 1])])


def surrogate(**settings):
    net = network(
        (2, 8, 8, 2), output="linear", standardize=True, **{"dtype": "float64"} | settings
    )
    net.fit(X[:400], Y[:400], epochs=30)
    return net


def relative_error(net):
    return (np.sqrt(np.mean((net.predict(X[400:]) - Y[400:]) ** 2, axis=0)) / Y.std(axis=0)).max()


@pytest.mark.parametrize("backend", ["c", "numpy", "opencl"])
@pytest.mark.parametrize(("method", "most"), [("auto", 2e-4), ("lbfgs", 2e-2)])
def test_it_comes_close(method, most, backend):
    net = surrogate(backend=need_backend(backend))
    moments, before = net.snapshot().state[1:], relative_error(net)
    history = net.refine(X[:400], Y[:400], method=method, iterations=150)
    assert relative_error(net) < most < before / 5
    assert history.stopped_by == "iterations" and len(history.loss) == len(history.seconds) == 150
    assert (np.diff(history.loss) <= 0).all() and history.loss[-1] == net.cost(X[:400], Y[:400])
    assert (net.snapshot().state[1:] == moments).all() and net.epochs_trained == 30


def test_float32_keeps_the_digits_of_far_columns():
    net = surrogate(dtype="float32")
    net.refine(X[:400], Y[:400], iterations=150)
    assert relative_error(net) < 2e-4


@pytest.mark.parametrize("method", METHODS)
def test_a_line_is_the_weighted_least_squares_one(method):
    random = np.random.default_rng(0)
    x, y, weights = random.normal(size=(50, 3)), random.normal(size=50), random.random(50)
    weights[:5] = 0
    net = network((3, 1), output="linear", dtype="float64", standardize=True)
    history = net.refine(x, y, method=method, sample_weight=weights)
    terms, roots = np.column_stack([x, np.ones(50)]), np.sqrt(weights)
    exact = terms @ np.linalg.lstsq(terms * roots[:, None], y * roots)[0]
    np.testing.assert_allclose(net.predict(x)[:, 0], exact, atol=1e-7)
    assert history.stopped_by == "converged"


class Spread(Stage):
    """It reads its matrix's shape, as a stage may."""

    name = "spread"

    def parameters(self, inputs):
        return [Parameter("gain", (inputs,), is_weight=True)]

    def initialize(self, parameters, random):
        parameters[0][...] = 1

    def _narrowed(self, algebra, x):
        _, columns = x.shape
        return algebra.multiply(x, algebra.constant(np.full((1, 1), 1 / columns)))

    def forward(self, algebra, x, parameters):
        return algebra.multiply(self._narrowed(algebra, x), *parameters)

    def backward(self, algebra, delta, x, parameters):
        return self.forward(algebra, delta, parameters)

    def gradients(self, algebra, delta, x, parameters):
        return [algebra.reduce("sum", algebra.multiply(delta, self._narrowed(algebra, x)), 0)]


EMBEDDING = Embedding(columns=(0, 1, 2), ramps=(3,), levels=(4,))


@pytest.mark.parametrize("first", [[], [EMBEDDING], [Spread()]])
@pytest.mark.parametrize("output", ["linear", "softmax"])
def test_the_normal_equations_match_differences(first, output, monkeypatch):
    monkeypatch.setattr("nunn.training.residuals.BLOCK_BYTES", 5000)
    random = np.random.default_rng(0)
    x, y, weights = random.uniform(0, 3, (23, 3)), random.random((23, 2)), random.random(23)
    layers = [3, *first, nunn.Layer(4, "silu", dropout=0.5), nunn.Layer(2, output)]
    net = nunn.MlpMatrixNN(layers, loss="mse", dtype="float64", seed=0)
    chain = net.network()
    row = chain.parameters

    def errors(parameters):
        outputs = type(chain)(chain.inputs, chain.stages, parameters).outputs(x)
        return (np.sqrt(weights / weights.sum())[:, None] * (outputs - y)).ravel()

    slopes = np.array([errors(row + h) - errors(row - h) for h in 1e-6 * np.eye(len(row))]) / 2e-6
    residuals = Residuals(net.definition.plan(), net.examples(x, y, weights))
    curvature, gradient = residuals.normal_equations(row)
    np.testing.assert_allclose(curvature, slopes @ slopes.T, atol=1e-8)
    np.testing.assert_allclose(gradient, slopes @ errors(row), atol=1e-8)
    np.testing.assert_allclose(residuals.pull(row, 2 * row), slopes @ errors(2 * row), atol=1e-8)


@pytest.mark.parametrize("size", [1, 32, 75])
def test_cholesky(size):
    half = np.random.default_rng(0).normal(size=(size, size))
    matrix, cholesky = half @ half.T, Cholesky(size)
    assert not cholesky.factor(-matrix, 0) and cholesky.factor(matrix, 0.5)
    np.testing.assert_allclose(cholesky.solve(matrix @ half[0] + half[0] / 2), half[0])


def test_auto_takes_any_loss_and_learns_the_labels():
    x, numbers = examples(200)
    labels, net = np.array(["a", "b", "c"])[numbers], network()
    net.refine(x, labels, iterations=60)
    assert (net.classify(x) == labels).all()


def test_a_teaching_model_learns_xor():
    x, net = [[0, 0], [0, 1], [1, 0], [1, 1]], nunn.MlpNN([2, nunn.Layer(4, "tanh"), 1], seed=0)
    assert net.refine(x, [0, 1, 1, 0], target_loss=1e-6).stopped_by == "target_loss"
    assert net.classify(x).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("method", METHODS)
def test_validation_keeps_the_best_point_which_may_be_the_start(method):
    net, held = surrogate(), (X[400:], Y[400:])
    noisy = Y[:40] + np.random.default_rng(0).normal(size=(40, 2)) * Y.std(axis=0) / 20
    history = net.refine(X[:40], noisy, method=method, validation=held, patience=20)
    assert history.stopped_by == "patience" and len(history.loss) == history.best_epoch + 20
    assert net.cost(*held) == min(history.validation_loss)

    before = bits(net)
    history = net.refine(X[:40], Y[40:80], method=method, validation=held, iterations=5)
    assert bits(net) == before and history.kept_epoch == 0


@pytest.mark.parametrize("method", METHODS)
def test_callbacks_see_each_point_and_can_stop(method, capsys):
    net, costs = surrogate(), []

    def note(model, history):
        costs.append(model.cost(X, Y))
        return len(history.loss) == 7

    history = net.refine(X, Y, method=method, callbacks=[note], progress=True)
    assert history.stopped_by == "callback" and costs == history.loss
    assert "7/300" in capsys.readouterr().err


@pytest.mark.parametrize("method", METHODS)
def test_ctrl_c_during_a_trial_leaves_the_best_point(method, monkeypatch):
    net, costs = surrogate(), []
    cost = net._stepper.cost

    def interrupt(dataset):
        if len(costs) == 5:
            raise KeyboardInterrupt
        return cost(dataset)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(net._stepper, "cost", interrupt)
        net.refine(X, Y, method=method, callbacks=[lambda _, h: costs.append(h.loss[-1])])
    assert net.cost(X, Y) == costs[-1]


def test_memory_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr("nunn.training.residuals.BLOCK_BYTES", 1 << 20)
    x = np.random.default_rng(0).normal(size=(40_000, 2))
    net = network((2, 8, 8, 2), output="linear", dtype="float64")
    tracemalloc.start()
    net.refine(x, x, method="lm", iterations=2, progress=False)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8e6  # all of J has 73e6 bytes


def test_a_gradient_in_blocks_is_the_whole_one(monkeypatch):
    net, (x, y), weights = network(dtype="float64"), examples(), np.arange(60)
    whole = flat(net.gradients(x, y, weights))
    monkeypatch.setattr("nunn.data.arrays.BLOCK_BYTES", 280)
    np.testing.assert_allclose(flat(net.gradients(x, y, weights)), whole, atol=1e-14)


@pytest.mark.parametrize(
    ("net", "settings", "message"),
    [
        ({"sizes": (5, 1000, 3), "loss": "mse"}, {"method": "lm"}, "has 9,003: use 'lbfgs'"),
        ({}, {"method": "lm"}, "needs the loss mse, not cross_entropy: use 'lbfgs'"),
        ({}, {"method": "newton"}, "'auto', 'lm' or 'lbfgs'"),
        ({}, {"iterations": 0}, "iterations"),
        ({}, {"patience": 3}, "needs a validation set"),
        ({}, {"max_iter": 3}, "Did you mean 'iterations'"),
    ],
)
def test_refusals(net, settings, message):
    net = network(**net)
    before = bits(net)
    with pytest.raises(nunn.ConfigError, match=message):
        net.refine(*examples(), **settings)
    assert bits(net) == before
