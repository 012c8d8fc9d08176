import numpy as np
import pytest
from support import PATHS, RECORDED_PATHS, bits, examples, flat, need_backend, network

import nunn

X, Y = examples()


def with_muon(sizes=(5, 9, 4, 3), **settings):
    layers = [*(nunn.Layer(size, "tanh") for size in sizes[1:-1]), nunn.Layer(sizes[-1], "softmax")]
    optimizer = nunn.Muon(learning_rate=0.02, weight_decay=0.1)
    return nunn.MlpMatrixNN([sizes[0], *layers], optimizer=optimizer, seed=0, **settings)


def newton_schulz(matrix):
    x = matrix.T if len(matrix) > len(matrix.T) else matrix
    x = x / (np.linalg.norm(x) + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return x.T if len(matrix) > len(matrix.T) else x


def test_muon_matches_plain_numpy(backend):
    net = with_muon(backend=backend, dtype="float64")
    plain = network((5, 9, 4, 3), dtype="float64", backend="numpy")
    arrays = [array for pair in net.get_weights() for array in pair]
    first, second = ([np.zeros_like(array) for array in arrays] for _ in range(2))
    for step, rate in enumerate([0.02, 0.02, 0.005, 0.005], 1):
        plain.set_weights(zip(arrays[::2], arrays[1::2], strict=True))
        gradients = [array for pair in plain.gradients(X, Y) for array in pair]
        for k, (array, gradient) in enumerate(zip(arrays, gradients, strict=True)):
            array *= 1 - rate * 0.1 * (array.ndim == 2)
            if k in (0, 2):
                first[k] = 0.95 * first[k] + gradient
                scale = 0.2 * max(array.shape) ** 0.5
                array -= rate * scale * newton_schulz(gradient + 0.95 * first[k])
            else:
                first[k] = 0.9 * first[k] + 0.1 * gradient
                second[k] = 0.999 * second[k] + 0.001 * gradient**2
                size = np.sqrt(second[k] / (1 - 0.999**step)) + 1e-8
                array -= rate * first[k] / (1 - 0.9**step) / size
        net.learning_rate = rate
        net.train_batch(X, Y)
    assert net.path.startswith(RECORDED_PATHS[backend])
    np.testing.assert_allclose(flat(net.get_weights()), flat([arrays]), rtol=0, atol=1e-11)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "muon"])
def test_the_average_is_that_of_the_steps_and_does_not_change_them(optimizer, backend):
    topology = [5, nunn.Layer(8, "tanh"), nunn.Layer(3, "softmax")]
    settings = {"optimizer": optimizer, "backend": backend, "dtype": "float64", "seed": 0}
    net, plain = (
        nunn.MlpMatrixNN(topology, average=0.8, **settings),
        nunn.MlpMatrixNN(topology, **settings),
    )
    assert net.path == plain.path and bits(net) == bits(plain)
    assert net.path.startswith((RECORDED_PATHS if optimizer == "muon" else PATHS)[backend])
    steps = []
    for _ in range(6):
        assert net.train_batch(X, Y) == pytest.approx(plain.train_batch(X, Y), rel=1e-12)
        net.predict(X)  # which must not disturb training
        steps.append(flat(plain.get_weights()))
    expected = np.average(steps, axis=0, weights=0.8 ** np.arange(6)[::-1])
    np.testing.assert_allclose(flat(net.get_weights()), expected, atol=1e-13)
    plain.set_weights(net.get_weights())
    assert (net.predict(X) == plain.predict(X)).all() and net.cost(X, Y) == plain.cost(X, Y)


def test_validation_and_early_stopping_see_the_average():
    net = network(average=0.95, optimizer="adam:learning_rate=0.05")
    history = net.fit(X[:20], Y[:20], epochs=300, validation=(X[20:], Y[20:]), patience=3)
    assert history.stopped_by == "patience"
    assert net.cost(X[20:], Y[20:]) == min(history.validation_loss)


def test_both_resume_to_the_same_bits(backend):
    whole, first = (with_muon(average=0.9, backend=backend) for _ in range(2))
    whole.fit(X, Y, epochs=3, batch_size=7)
    first.fit(X, Y, batch_size=7, validation=(X, Y))
    first.save("m.json")
    second = nunn.load("m.json", backend=backend)
    assert (second.predict(X) == first.predict(X)).all()
    second.fit(X, Y, epochs=2, batch_size=7)
    assert second.snapshot().state.tobytes() == whole.snapshot().state.tobytes()


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net.set_weights(network(seed=3).get_weights()),
        lambda net: net.copy_from(network(seed=3)),
        lambda net: net.refine(X, Y, iterations=5),
        lambda net: net.set_optimizer("sgd"),
        lambda net: net.save("m.json", optimizer_state=False) or nunn.load("m.json"),
    ],
)
def test_training_goes_on_from_new_weights(change):
    net = network(average=0.9, optimizer="adam:learning_rate=0.05")
    net.fit(X, Y, epochs=3)
    result = change(net)
    net = result if isinstance(result, nunn.MlpMatrixNN) else net
    assert net.cost(X, Y) == pytest.approx(net.train_batch(X, Y), rel=1e-5)


def test_divergence_leaves_the_last_average():
    net = network(output="linear", average=0.9, optimizer="sgd")
    net.fit(X, X[:, :3])
    before, net.learning_rate = bits(net), 1e9
    with pytest.raises(nunn.DivergenceError):
        net.fit(X, X[:, :3], batch_size=4)
    assert bits(net) == before


@pytest.mark.parametrize("average", [0, 1, True, "often"])
def test_a_bad_average_is_refused(average):
    with pytest.raises(nunn.ConfigError, match="average"):
        network(average=average)


def test_a_table_trained_by_muon_still_predicts_in_one_native_call(monkeypatch):
    columns = {"a": X[:, 0], "y": 2 * X[:, 0]}
    model = nunn.fit_table(columns, "y", optimizer="muon", average=0.9, backend=need_backend("c"))
    assert model.networks[0][0].path.startswith("recorded step")
    monkeypatch.delattr(nunn.models.model.Model, "predict")
    assert np.corrcoef(model.predict(columns)[:, 0], columns["y"])[0, 1] > 0.95


def test_the_cpp_format_gets_the_average():
    net = network(output="sigmoid", optimizer="sgd", average=0.9, dtype="float64")
    net.fit(X, Y, epochs=3)
    nunn.export(net, "cpp.json")
    np.testing.assert_allclose(nunn.load("cpp.json").predict(X), net.predict(X), rtol=1e-12)


def test_a_rate_that_is_part_of_a_recording_cannot_change_in_silence():
    class Unscheduled(nunn.Sgd):
        name = "unscheduled"

        def update_matrix(self, weights, gradient, state, step):
            return weights - self.learning_rate * gradient, state

    net = nunn.MlpMatrixNN([5, 4, 3], optimizer=Unscheduled())
    with pytest.raises(nunn.ConfigError, match=r"step\.rate"):
        net.learning_rate = 0.5
