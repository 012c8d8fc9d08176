"""Gradients against central differences, and the backends against each other."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import flat, network

ACTIVATIONS = ["sigmoid", "tanh", "relu", "leaky_relu", "linear", "silu"]
ENDINGS = [
    (output, loss) for output in [*ACTIVATIONS, "softmax"] for loss in ("mse", "mae", "huber")
]
ENDINGS += [("sigmoid", "cross_entropy"), ("softmax", "cross_entropy")]


def assert_gradients_match_differences(net, rows, seed=0):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(rows, net.sizes[0])), random.random((rows, net.sizes[-1]))
    weights = [(w, random.normal(0, 0.3, b.shape)) for w, b in net.get_weights()]
    net.set_weights(weights)
    found, expected = flat(net.gradients(x, y)), []
    for array in (array for pair in weights for array in pair):
        for index in np.ndindex(array.shape):
            costs, value = [], array[index]
            for step in (1e-6, -1e-6):
                array[index] = value + step
                net.set_weights(weights)
                costs.append(net.cost(x, y))
            array[index] = value
            expected.append((costs[0] - costs[1]) / 2e-6)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)


def test_every_activation_with_every_loss_that_fits(backend):
    for number, (output, loss) in enumerate(ENDINGS):
        hidden = ACTIVATIONS[number % len(ACTIVATIONS)]
        net = network([3, 4, 4, 2], hidden, output, loss=loss, backend=backend, dtype="float64")
        assert_gradients_match_differences(net, 5)


@pytest.mark.parametrize("backend", ["numpy", "c"], indirect=True)
@given(
    st.lists(st.integers(2, 6), min_size=2, max_size=4),
    st.sampled_from(ACTIVATIONS),
    st.sampled_from(ENDINGS),
    st.integers(1, 20),
)
def test_random_networks_have_the_right_gradient(backend, sizes, hidden, ending, rows):
    net = network(sizes, hidden, ending[0], loss=ending[1], backend=backend, dtype="float64")
    assert_gradients_match_differences(net, rows)


def assert_trains_like_numpy(backend, sizes, hidden, ending, optimizer, batch, dtype):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2 * batch + 1, sizes[0])), random.random((2 * batch + 1, sizes[-1]))
    results = []
    for name in ("numpy", backend):
        net = network(
            sizes, hidden, ending[0], loss=ending[1], optimizer=optimizer, backend=name, dtype=dtype
        )
        losses = net.fit(x, y, epochs=2, batch_size=batch).loss
        results.append(np.concatenate([losses, net.predict(x).ravel(), flat(net.get_weights())]))
    tolerance = 1000 * np.finfo(dtype).eps
    np.testing.assert_allclose(results[1], results[0], rtol=tolerance, atol=tolerance)


# Adam divides by a gradient's own size. A large epsilon keeps it from magnifying rounding.
OPTIMIZERS = ["sgd:momentum=0.5,learning_rate=0.002", "adam:epsilon=0.001", "adamw:epsilon=0.001"]


@pytest.mark.parametrize("backend", ["c", "opencl", "cupy"], indirect=True)
@settings(max_examples=30)
@given(
    st.lists(st.integers(2, 140), min_size=2, max_size=5),
    st.sampled_from(ACTIVATIONS),
    st.sampled_from(ENDINGS),
    st.sampled_from(OPTIMIZERS),
    st.integers(1, 70),
    st.sampled_from(["float32", "float64"]),
)
def test_random_networks_train_alike(backend, sizes, hidden, ending, optimizer, batch, dtype):
    assert_trains_like_numpy(backend, sizes, hidden, ending, optimizer, batch, dtype)


@pytest.mark.parametrize("batch", [1, 127, 129])
def test_odd_sizes(backend, batch):
    assert_trains_like_numpy(
        backend, [17, 257, 3, 1], "tanh", ("linear", "mse"), OPTIMIZERS[0], batch, "float32"
    )
