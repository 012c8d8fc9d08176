import numpy as np
import pytest
from support import bits, examples, flat, network

import nunn
from nunn import Layer, MlpMatrixNN

X, Y = examples()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MlpMatrixNN([3]), "input size and then"),
        (lambda: MlpMatrixNN([0, 1]), "input size must be"),
        (lambda: MlpMatrixNN([2, 2.5]), "size"),
        (lambda: MlpMatrixNN([2, 10**7]), "less than or equal"),
        (lambda: MlpMatrixNN([10**5, 10**5]), "over the limit"),
        (lambda: MlpMatrixNN([2, Layer(3, "softmax"), 1]), "output layer only"),
        (lambda: MlpMatrixNN([2, Layer(1, "softmax")]), "always 1"),
        (lambda: MlpMatrixNN([2, Layer(1, "relu")], loss="cross_entropy"), "sigmoid or softmax"),
        (lambda: Layer(3, "rleu"), "Did you mean 'relu'"),
        (lambda: network(optimizer={"name": "sgd", "momentun": 1}), "Did you mean 'momentum'"),
        (lambda: nunn.Adam(learning_rate=-1), "learning_rate"),
        (lambda: network(backend="cuda"), "Choose from: auto, c, cupy, numpy"),
        (lambda: network(backend="numpy:threads=2"), "unknown key 'threads'"),
        (lambda: network(backend="auto:threads=2"), "takes no options"),
        (lambda: network(dtype="float16"), "float32"),
        (lambda: network(seed=-1), "seed"),
        (lambda: network(classes=["a", "a", "b"]), "3 different"),
        (lambda: network(weight_range=(1, -1)), "low, high"),
        (lambda: network().fit(X[:, :4], Y), r"\(60, 4\).*5 inputs"),
        (lambda: network().fit(X, Y[:9]), "3 outputs"),
        (lambda: network().fit(X, np.eye(3)), "60 rows but y has 3"),
        (lambda: network().fit(X[:0], Y[:0]), "empty"),
        (lambda: network().fit([[1, 2], [3]], Y), "rectangular"),
        (lambda: network().fit(X.astype(str), Y), "real numbers"),
        (lambda: network().fit(X * 1j, Y), "real numbers"),
        (lambda: network().fit(np.ma.masked_less(X, 0), Y), "masked"),
        (lambda: network().fit(X, Y + 1), "label 3 at row"),
        (lambda: network().fit(X, Y / 2), "label 0.5"),
        (lambda: network(output="linear").fit(X, Y), "one number a row"),
        (lambda: network().fit(X, Y, epochs=0), "epochs"),
        (lambda: network().fit(X, Y, batch_size=0), "batch_size"),
        (lambda: network().fit(X, Y, patience=2), "needs a validation set"),
        (lambda: network().fit(X, Y, validation=0.2), "validation must be"),
        (lambda: network().fit(X, Y, validation=(X * np.nan, Y)), "validation set, x has NaN"),
        (lambda: network().fit(X, Y, schedule="cosin"), "Did you mean 'cosine'"),
        (lambda: network().fit(X, Y, epochs=3, schedule="cosine:epochs=2"), "ends at epoch 2"),
        (lambda: network().fit(X, Y, resume=True), "History"),
        (lambda: network().fit(X, Y, resume=nunn.History([1]), validation=(X, Y)), "same arg"),
        (
            lambda: network().fit(X, Y, callbacks=[lambda n, _: n.set_optimizer("sgd")]),
            "during fit",
        ),
        (lambda: network().fit(X, Y, callbacks=print), "list of functions"),
        (lambda: network().fit(X, Y, sample_weight=np.zeros(60)), "all zero"),
        (lambda: network().fit(X, Y, sample_weight=-np.ones(60)), "negative"),
        (lambda: network().predict(np.ones((2, 5, 1))), "shape"),
        (lambda: network().predict(np.full(5, 1e300)), "too large for float32"),
        (lambda: network().set_weights([]), "2 layers"),
        (lambda: network([2, 3]).set_weights([(np.ones((2, 3)), np.ones(3))]), r"needs \(3, 2\)"),
        (lambda: network([1, 2]).set_weights([([[1], [np.nan]], [0, 0])]), "NaN"),
    ],
)
def test_the_error_names_the_cause(call, message):
    with pytest.raises(nunn.NunnError, match=message) as caught:
        call()
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["x", "y"])
def test_a_bad_number_is_located_and_the_weights_are_untouched(name, bad, backend):
    net, data = network(backend=backend), {"x": X.copy(), "y": np.eye(3)[Y]}
    data[name][41, 2] = bad
    before = bits(net)
    calls = [net.fit, net.train_batch, net.cost, net.gradients]
    for call in calls + [lambda x, y: net.predict(x)] * (name == "x"):
        with pytest.raises(nunn.DataError, match=f"{name} has .* row 41, column 2"):
            call(**data)
    assert bits(net) == before
    assert net.fit(X, Y).loss == network(backend=backend).fit(X, Y).loss


@pytest.mark.parametrize(
    ("hidden", "output"), [("relu", "linear"), ("tanh", "softmax"), ("relu", "softmax")]
)
@pytest.mark.parametrize("batch", [8, 60])
def test_divergence_says_when_and_keeps_finite_weights(hidden, output, batch, backend):
    net = network(hidden=hidden, output=output, optimizer="sgd:learning_rate=1e6", backend=backend)
    with pytest.raises(nunn.DivergenceError, match=r"diverged in epoch \d"):
        net.fit(X, np.eye(3)[Y], epochs=20, batch_size=batch)
    assert np.isfinite(flat(net.get_weights())).all()


def test_a_diverging_single_step_is_undone(backend):
    net = network(
        hidden="relu", output="linear", optimizer="sgd:learning_rate=1e38", backend=backend
    )
    before = bits(net)
    with pytest.raises(nunn.DivergenceError, match="step 1"):
        net.train_batch(X, np.full((60, 3), 1e4))
    assert bits(net) == before


def test_a_refused_fit_learns_no_labels_and_mixed_labels_keep_their_types():
    net = network()
    with pytest.raises(nunn.DataError):
        net.fit(X * np.nan, np.array(["a", "b", "c"])[Y])
    assert net.classes is None
    assert set(network(classes=[1, 2, "other"]).classify(X)) == {1, 2, "other"}


def test_targets_that_the_output_cannot_reach_give_a_warning():
    with pytest.warns(UserWarning, match="from 0 to 2, but the last layer"):
        MlpMatrixNN([5, 1]).fit(X, Y)


def test_a_large_but_steady_loss_is_not_divergence():
    net = network([1, 1], output="linear", optimizer="sgd:learning_rate=1e-4")
    assert net.fit(np.zeros(9), [0] * 8 + [1e6], batch_size=1, shuffle=False).loss[0] > 1e10
