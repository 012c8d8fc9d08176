"""What can be set on a model, and what is said of a wrong name."""

import numpy as np
import pytest
from support import bits, examples, flat, network

import nunn
from nunn.estimators import NunnClassifier, NunnRegressor

X, Y = examples()


@pytest.mark.parametrize("limit", [0.01, 1e6])
def test_clipping_shortens_the_whole_mean_gradient_before_the_optimizer(limit, backend):
    optimizer = nunn.Sgd(learning_rate=0.5)
    net = network(
        [5, 70, 9, 3], backend=backend, dtype="float64", optimizer=optimizer, clip_norm=limit
    )
    before, gradient = flat(net.get_weights()), flat(net.gradients(X, Y))
    length = np.linalg.norm(gradient)
    assert 0.01 < length < 1e6
    net.train_batch(X, Y)
    expected = before - 0.5 * gradient * min(1, limit / length)
    np.testing.assert_allclose(flat(net.get_weights()), expected, atol=1e-14)


def test_clipping_saves_a_run_that_diverges_and_an_overflow_is_still_reported(backend):
    settings = {"output": "linear", "optimizer": "sgd:learning_rate=0.01", "backend": backend}
    with pytest.raises(nunn.DivergenceError):
        network([5, 1], **settings).fit(100 * X, X[:, 0], epochs=5)
    clipped = network([5, 1], **settings, clip_norm=1)
    history = clipped.fit(100 * X, X[:, 0], epochs=100)
    assert history.loss[-1] < history.loss[0] / 100
    with pytest.raises(nunn.DivergenceError):
        clipped.train_batch(1e12 * X, X[:, 0])


def test_hidden_outputs(backend):
    net = network([5, 8, 6, 3], backend=backend)
    (w1, b1), (w2, b2), _ = net.get_weights()
    first = np.tanh(X @ w1.T + b1)
    np.testing.assert_allclose(net.predict(X, layer=0), first, atol=1e-6)
    np.testing.assert_allclose(net.predict(X, layer=-2), np.tanh(first @ w2.T + b2), atol=1e-6)
    assert net.predict(X[0], layer=0).shape == (8,)
    assert net.predict(X, layer=1).dtype == np.float32
    assert net.predict(X, layer=2).tobytes() == net.predict(X).tobytes()
    for wrong in (3, -4, 0.5, "0", True):
        with pytest.raises(nunn.ConfigError, match="layer must be"):
            net.predict(X, layer=wrong)
    with pytest.raises(nunn.DataError, match="row 0, column 0"):
        net.predict(X * np.nan, layer=0)


def test_a_new_rate_keeps_the_moments_and_is_saved(backend):
    net, decayed = (network(backend=backend, dtype="float64") for _ in range(2))
    decayed.fit(X, Y, epochs=2, schedule="decay:factor=0.25")
    net.fit(X, Y)
    net.learning_rate /= 4
    net.save("m.json")
    for model in (net, nunn.load("m.json", backend)):
        assert model.optimizer.learning_rate == model.learning_rate == 0.00025
        model.fit(X, Y)
        assert bits(model) == bits(decayed)


@pytest.mark.parametrize("kind", [nunn.MlpMatrixNN, nunn.MlpNN])
def test_a_new_rate_holds_from_the_next_step_also_inside_fit(kind):
    net = kind([1, nunn.Layer(1, "linear")], loss="mae", optimizer="sgd:learning_rate=1")
    net.train_batch([0], [99])
    net.learning_rate = 2
    net.train_batch([0], [99])
    net.fit([0], [99], epochs=2, callbacks=[lambda model, _: setattr(model, "learning_rate", 10)])
    assert net.get_weights()[0][1] == 1 + 2 + 2 + 10
    for wrong in (0, -1, np.nan, None):
        with pytest.raises(nunn.ConfigError, match="learning_rate"):
            net.learning_rate = wrong


def test_copy_from_mixes_the_parameters_and_keeps_the_moments(backend):
    target, source = network(backend=backend), network(seed=1, dtype="float64", optimizer="sgd")
    target.fit(X, Y)
    before = target.snapshot()
    target.copy_from(source, share=0.01)
    expected = 0.99 * before.state[0] + 0.01 * source.snapshot().state[0]
    after = target.snapshot()
    np.testing.assert_allclose(after.state[0], expected, atol=1e-7)
    assert (after.state[1:] == before.state[1:]).all() and after.steps == before.steps
    target.copy_from(source)
    assert (flat(target.get_weights()) == flat(source.get_weights()).astype("f")).all()


def test_copy_from_brings_the_scaling_and_the_labels():
    source, target, other = (network(standardize=True, seed=seed) for seed in range(3))
    source.fit(100 * X, np.array(["a", "b", "c"])[Y])
    target.copy_from(source)
    assert target.predict(X).tobytes() == source.predict(X).tobytes()
    assert target.classes == ("a", "b", "c")
    before = other.predict(X)
    other.copy_from(source, share=0)
    assert (other.predict(X) == before).all()
    other.fit(X, Y)
    for call, message in [
        (lambda: other.copy_from(source, 0.5), "standardized on different data"),
        (lambda: network().copy_from(source), "on both networks"),
        (lambda: network().copy_from(network([5, 9, 3])), "same sizes"),
        (lambda: network().copy_from(network(hidden="relu")), "8 tanh.*8 relu"),
        (lambda: network(classes="xyz").copy_from(network(classes="zyx")), "same classes"),
        (lambda: target.copy_from(source, 1.5), "from 0 to 1"),
        (lambda: target.copy_from("m.json"), "another network"),
    ]:
        with pytest.raises(nunn.ConfigError, match=message):
            call()


@pytest.mark.parametrize(
    "name",
    [
        "loss",
        "optimizer",
        "layers",
        "dtype",
        "seed",
        "backend",
        "gradient",
        "clip_norm",
        "standardize",
    ],
)
def test_a_setting_that_would_be_saved_but_never_used_is_refused(name):
    net = network()
    before = getattr(net, name)
    with pytest.raises(nunn.ConfigError, match=f"{name} cannot be assigned"):
        setattr(net, name, "mae")
    assert getattr(net, name) == before


@pytest.mark.parametrize(
    ("call", "likely"),
    [
        (lambda: nunn.MlpMatrixNN([2, 1], optimiser="sgd"), "optimizer"),
        (lambda: nunn.MlpMatrixNN([2, 1], standardise=True), "standardize"),
        (lambda: nunn.MlpMatrixNN([2, 1], learning_rate=0.1), "optimizer"),
        (lambda: nunn.MlpMatrixNN([2, 1], random_state=0), "seed"),
        (lambda: nunn.MlpNN([2, 1], lr=0.1), "learning_rate"),
        (lambda: nunn.Perceptron(2, steps=None), "step"),
        (lambda: nunn.Layer(2, drop_out=0.1), "dropout"),
        (lambda: nunn.Adam(lr=0.1), "learning_rate"),
        (lambda: network().fit(X, Y, epoch=3), "epochs"),
        (lambda: network().fit(X, Y, validation_data=(X, Y)), "validation"),
        (lambda: network().predict(X, layers=0), "layer"),
        (lambda: network().predict(X=X), "x"),
        (lambda: nunn.fit_table({}, targets="y"), "target"),
        (lambda: nunn.ImageModel([4, 2], imageshape=(2, 2)), "image_shape"),
        (lambda: setattr(network(), "lr", 0.1), "learning_rate"),
        (lambda: setattr(network(), "learningrate", 0.1), "learning_rate"),
        (lambda: setattr(nunn.MlpNN([2, 1]), "momentum", 0.9), "optimizer"),
        (lambda: network().train_batch(X, Y, weights=None), "sample_weight"),
        (lambda: network().copy_from(network(), shares=0.1), "share"),
        (lambda: nunn.load("m.json", backends="c"), "backend"),
        (lambda: nunn.read_table("t.csv", headers=False), "header"),
        (lambda: nunn.fit_table({}, "y", sample_weights=[]), "sample_weight"),
        (lambda: nunn.fit_table({}, "y", fold=3), "folds"),
        (lambda: nunn.Augmented(np.ones((1, 2, 2)), rotate=3), "rotation"),
        (lambda: nunn.LiveView(X, paus=1), "pause"),
        (lambda: NunnClassifier(class_weights=None), "class_weight"),
        (lambda: NunnRegressor(max_iter=9), "epochs"),
    ],
)
def test_a_wrong_keyword_gets_the_likely_name(call, likely):
    with pytest.raises(nunn.ConfigError, match=f"Did you mean '{likely}'"):
        call()


@pytest.mark.parametrize(
    "setting", [{"clip_norm": 0}, {"clip_norm": np.inf}, {"clip_norm": "x"}, {"standardize": "x"}]
)
def test_a_wrong_value_is_named(setting):
    with pytest.raises(nunn.ConfigError, match=next(iter(setting))):
        nunn.MlpMatrixNN([2, 1], **setting)


@pytest.mark.parametrize(
    "call",
    [
        lambda: nunn.diagnose(None, nunn.History(), X, Y),
        lambda: nunn.diagnose(network(), None, X, Y),
        lambda: nunn.check_gradients(None, X, Y),
        lambda: nunn.MlpNN.from_matrix(None),
        lambda: nunn.export(network(), None),
        lambda: nunn.read_table(None),
        lambda: nunn.History().save_csv(None),
        lambda: nunn.LiveView(X, pause=-1),
        lambda: nunn.ImageModel([4, 2]),
        lambda: network(dtype=np.ones(2)),
        lambda: network().fit(X, Y, progress="x"),
        lambda: network().fit(X, Y, epochs=9, resume=network().fit(X, Y, epochs=3)),
        lambda: network().restore(network([5, 3]).snapshot()),
        lambda: setattr(network().optimizer, "learning_rate", 2),
    ],
)
def test_a_wrong_object_is_a_config_error(call):
    with pytest.raises(nunn.ConfigError):
        call()
