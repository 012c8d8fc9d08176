import io

import numpy as np
import pytest
from support import PATHS, bits, examples, flat

import nunn
from nunn.network.dropout import Dropout

X, Y = examples(200)


def dropping(rate=0.3, sizes=(40, 33), **settings):
    hidden = [nunn.Layer(size, "tanh", dropout=rate) for size in sizes]
    net = nunn.MlpMatrixNN([5, *hidden, nunn.Layer(3, "softmax")], **{"seed": 0, **settings})
    if "gradient" not in settings:
        assert net.path.startswith(PATHS[net.backend.name])
    return net


def test_every_backend_draws_the_same_masks(backend):
    nets = [dropping(backend=name, dtype="float64") for name in (backend, "numpy")]
    plain = dropping(0, backend=backend, dtype="float64")
    for net in [*nets, plain]:
        net.fit(X, Y, epochs=3, batch_size=7)
        net.train_batch(X[0], Y[0])
    found, expected, without = (flat(net.get_weights()) for net in [*nets, plain])
    np.testing.assert_allclose(found, expected, atol=1e-12)
    assert np.abs(found - without).max() > 1e-3


def test_a_dropped_unit_learns_nothing_and_a_kept_one_is_raised(backend):
    layers = [1, nunn.Layer(4000, "linear", dropout=0.25), nunn.Layer(1, "linear")]
    net = nunn.MlpMatrixNN(layers, loss="mae", optimizer="sgd:learning_rate=1", backend=backend)
    net.set_weights([(np.ones((4000, 1)), np.zeros(4000)), (np.zeros((1, 4000)), [0])])
    net.train_batch([3], [1])
    moved = net.get_weights()[1][0]
    assert set(moved.round(4).flat) == {0, 4}
    assert (moved == 0).mean() == pytest.approx(0.25, abs=0.03)


def test_only_training_drops(backend):
    net, plain = dropping(backend=backend), dropping(0, backend=backend)
    assert net.predict(X).tobytes() == plain.predict(X).tobytes()
    assert net.cost(X, Y) == plain.cost(X, Y)
    assert (flat(net.gradients(X, Y)) == flat(plain.gradients(X, Y))).all()
    assert (net.jacobian(X) == plain.jacobian(X)).all()


def test_a_save_in_mid_training_changes_no_bit(backend):
    whole, first = (dropping(backend=backend, standardize=True, clip_norm=0.3) for _ in range(2))
    whole.fit(X, Y, epochs=4)
    first.fit(X, Y, epochs=2)
    first.save(stream := io.StringIO())
    second = nunn.load(io.StringIO(stream.getvalue()), backend)
    second.fit(X, Y, epochs=2)
    assert second.layers == whole.layers
    assert bits(second) == bits(whole)


def test_finite_differences_see_the_same_masks():
    nets = [
        dropping(sizes=[6], optimizer="sgd", dtype="float64", clip_norm=0.2, **settings)
        for settings in ({}, {"gradient": "central"})
    ]
    for net in nets:
        net.fit(X[:20], Y[:20], batch_size=10)
    np.testing.assert_allclose(*(flat(net.get_weights()) for net in nets), atol=1e-9)


def test_masks_are_independent_across_steps_rows_units_layers_and_seeds():
    def masks(seed, layer):
        stages = dropping(0.5, seed=seed).definition.chain.stages
        dropout = [stage for stage in stages if isinstance(stage, Dropout)][layer]
        return np.array([dropout.mask((64, 64), step) - 1 for step in range(1, 65)])

    signs = masks(0, 0)
    others = [masks(0, 1), masks(1, 0), *(np.roll(signs, 1, axis) for axis in range(3))]
    others += [signs.transpose(1, 0, 2), signs.transpose(0, 2, 1), 1]
    for other in others:  # a transpose has the diagonal in common, which is 1/64
        assert abs((signs * other).mean()) < 0.025


def test_a_mask_never_changes_since_saved_runs_resume_with_it():
    kept = Dropout(rate=0.5, key=12345).mask((2, 12), step=7) > 0
    assert ["".join(map(str, row.astype(int))) for row in kept] == ["110011001011", "101000100010"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nunn.Layer(3, dropout=1), "dropout"),
        (lambda: nunn.Layer(3, dropout=-0.1), "dropout"),
        (lambda: nunn.MlpMatrixNN([2, nunn.Layer(3, dropout=0.1)]), "hidden layers"),
        (lambda: nunn.MlpNN([2, nunn.Layer(3, dropout=0.1), 1]), "for dropout, use MlpMatrixNN"),
        (lambda: nunn.MlpNN.from_matrix(dropping()), "for dropout, use MlpMatrixNN"),
    ],
)
def test_what_cannot_drop_says_so(make, message):
    with pytest.raises(nunn.ConfigError, match=message):
        make()
