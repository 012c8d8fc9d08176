import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PATHS, bits, examples, flat, network

import nunn
from nunn import Layer, MlpNN, Perceptron

X, AND, OR, XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1], [0, 1, 1, 1], [0, 1, 1, 0]


@pytest.mark.parametrize("loss", ["mse", "cross_entropy"])
@pytest.mark.parametrize("table", [AND, OR, XOR])
def test_a_perceptron_learns_and_and_or_but_not_xor(table, loss):
    net = Perceptron(2, loss=loss, learning_rate=0.5, momentum=0.5, seed=0)
    net.fit(X, table, epochs=600)
    assert (net.sharp(X).ravel().tolist() == table) == (table != XOR)


@pytest.mark.parametrize(("loss", "delta"), [("mse", 0.125), ("cross_entropy", 0.5)])
def test_a_neuron_shows_its_last_step(loss, delta):
    net = Perceptron(2, loss=loss, learning_rate=0.1, weight_range=(0, 0))
    net.train_batch([2, 0], [1])
    neuron = net.neuron
    assert (neuron.output, neuron.delta, neuron.weight_updates) == (0.5, delta, [0.2 * delta, 0])
    assert f"delta={delta:+.4f}" in repr(neuron)


def test_the_step_function_is_strict_and_is_saved():
    Perceptron(2, step=nunn.StepFunction(0.7, -1, 2)).save("p.json")
    assert nunn.load("p.json").step([0.7, 0.71]).tolist() == [-1, 2]


def test_xor_is_learned_from_nearly_every_seed():
    def learns(seed):
        net = MlpNN([2, Layer(4, "tanh"), 1], learning_rate=0.4, momentum=0.9, seed=seed)
        history = net.fit(X, XOR, epochs=500, target_loss=1e-3)
        assert min(history.loss[:-1]) >= 1e-3
        return history.stopped_by == "target_loss" and net.classify(X).tolist() == XOR

    assert sum(map(learns, range(20))) >= 19


ACTIVATIONS = ["sigmoid", "tanh", "relu", "leaky_relu", "linear", "silu"]
ENDINGS = [
    ("sigmoid", "cross_entropy"),
    ("softmax", "cross_entropy"),
    ("softmax", "mse"),
    ("linear", "mse"),
    ("tanh", "huber"),
    ("linear", "mae"),
]


@settings(max_examples=25)
@given(
    st.lists(st.integers(2, 9), min_size=2, max_size=5),
    st.sampled_from(ACTIVATIONS),
    st.sampled_from(ENDINGS),
    st.sampled_from([1, 1, 3]),
)
def test_neurons_and_matrices_agree(backend, sizes, hidden, ending, batch):
    layers = [*(Layer(size, hidden) for size in sizes[1:-1]), Layer(sizes[-1], ending[0])]
    neurons = MlpNN([sizes[0], *layers], loss=ending[1], learning_rate=0.02, momentum=0.6, seed=1)
    matrices, random = neurons.to_matrix(backend), np.random.default_rng(0)
    x, y = random.normal(size=(8, sizes[0])), random.random((8, sizes[-1]))
    found = []
    for net in (neurons, matrices):
        loss = net.fit(x, y, epochs=2, batch_size=batch, sample_weight=np.arange(8)).loss
        found.append(
            [
                *loss,
                net.cost(x, y),
                *flat(net.get_weights()),
                *flat(net.gradients(x, y)),
                *net.predict(x[0]),
            ]
        )
    assert matrices.path.startswith(PATHS[backend])
    np.testing.assert_allclose(*found, rtol=1e-10, atol=1e-12)


def test_conversion_and_saving_keep_momentum():
    net = MlpNN([2, 3, 1], momentum=0.9, seed=0)
    net.fit(X, XOR, epochs=5)
    net.save("m.json")
    twins = [MlpNN.from_matrix(net.to_matrix()), nunn.load("m.json"), copy.deepcopy(net)]
    for each in [net, *twins]:
        each.fit(X, XOR, epochs=5)
    assert all(type(twin) is MlpNN and bits(twin) == bits(net) for twin in twins)


def test_what_the_teaching_models_lack_is_explained():
    net = MlpNN([2, 1])
    with pytest.raises(nunn.ConfigError, match="for adam, use MlpMatrixNN"):
        net.set_optimizer("adam")
    with pytest.raises(nunn.DivergenceError):
        MlpNN([2, Layer(2, "linear"), Layer(1, "linear")], learning_rate=1e6).fit(X, XOR, epochs=9)


@pytest.mark.parametrize(
    ("method", "tolerance"), [("central", 1e-9), ("forward", 1e-6), ("central:epsilon=0.01", 1e-4)]
)
def test_numerical_gradients_train_like_backpropagation(method, tolerance, backend):
    (x, y), common = (
        examples(6, 3),
        {"backend": backend, "dtype": "float64", "optimizer": "adam:epsilon=0.01"},
    )
    exact, numerical = network([3, 2, 3], **common), network([3, 2, 3], gradient=method, **common)
    assert numerical.fit(x, y, epochs=2).loss == pytest.approx(exact.fit(x, y, epochs=2).loss)
    assert "differences" in numerical.path
    assert (
        0 < np.abs(flat(numerical.gradients(x, y)) - flat(exact.gradients(x, y))).max() < tolerance
    )


def test_numerical_gradients_refuse_a_large_network():
    with pytest.raises(nunn.ConfigError, match="hours"):
        network([784, 30, 10], gradient="central")


def test_check_gradients_points_at_the_layer_with_a_wrong_slope():
    class Wrong(nunn.Activation):
        name = "wrong"

        def forward(self, z):
            return z * z

        def slope(self, z, a):
            return z

    x, y = examples()
    assert max(layer.relative for layer in nunn.check_gradients(network(), x, y)) < 1e-5
    first, second = nunn.check_gradients(network(hidden=Wrong()), x, y)
    assert (first.layer, round(first.relative, 2), second.relative < 1e-5) == (1, 0.5, True)
