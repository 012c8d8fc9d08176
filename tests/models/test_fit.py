import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
from support import bits, examples, flat, network

import nunn


def test_it_learns_and_a_second_fit_continues(backend):
    x, y = examples(200)
    whole, halves = (
        network(backend=backend, optimizer="adam:learning_rate=0.02") for _ in range(2)
    )
    history = whole.fit(x, y, epochs=20, validation=examples(seed=1))
    assert halves.fit(x, y, epochs=10).loss + halves.fit(x, y, epochs=10).loss == history.loss
    assert bits(whole) == bits(halves)
    assert len(history.validation_loss) == 20
    assert (whole.classify(x) == y).mean() > 0.95


def test_an_epoch_is_its_batches_and_a_short_one_is_averaged_over_itself(backend):
    (x, y), fitted, stepped = examples(10), network(backend=backend), network(backend=backend)
    [loss] = fitted.fit(x, y, batch_size=4, shuffle=False).loss
    losses = [stepped.train_batch(x[i : i + 4], y[i : i + 4]) for i in (0, 4, 8)]
    assert loss == pytest.approx(np.average(losses, weights=[4, 4, 2]))
    np.testing.assert_allclose(flat(fitted.get_weights()), flat(stepped.get_weights()), atol=1e-6)


def memory_mapped(x):
    np.save("x.npy", x)
    return np.load("x.npy", mmap_mode="r")


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    "kind",
    [
        *(
            np.float64,
            np.uint8,
            np.bool_,
            np.ndarray.tolist,
            np.asfortranarray,
            read_only,
            memory_mapped,
        ),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x.astype(">f4"),
        lambda x: x.astype(object),
    ],
)
@pytest.mark.parametrize("whole_bytes", [0, 1 << 20])
def test_every_kind_of_array_trains_alike_and_is_unchanged(kind, whole_bytes, backend, monkeypatch):
    x, y = examples()
    x = (x > 0).astype(np.float32)
    plain, other, given = network(backend=backend), network(backend=backend), kind(x.copy())
    plain.fit(x, y, epochs=2, batch_size=7)
    monkeypatch.setattr("nunn.data.dataset.WHOLE_BYTES", whole_bytes)
    monkeypatch.setattr("nunn.data.arrays.BLOCK_BYTES", 500)
    other.fit(given, y, epochs=2, batch_size=7)
    assert bits(plain) == bits(other)
    np.testing.assert_allclose(other.predict(given), plain.predict(x), atol=1e-6)
    np.testing.assert_array_equal(given, x)


@pytest.mark.parametrize("backend", ["numpy", "c"], indirect=True)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_data_is_not_copied(backend, dtype):
    x, net = np.ones((40_000, 500), dtype), network([500, 4, 3], backend=backend)
    tracemalloc.start()
    net.fit(x, np.zeros(len(x), int), batch_size=200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.size  # a quarter of one float32 copy


def test_shapes_of_targets_and_predictions():
    x, y = examples()
    flat_targets, column = (network([5, 4, 1], output="linear") for _ in range(2))
    assert flat_targets.fit(x, y).loss == column.fit(x, y[:, None]).loss
    net = network()
    assert net.cost(x, y) == net.cost(x, np.eye(3)[y]) == net.cost(x, y[:, None].astype(float))
    assert net.predict(x[0]).shape == net.predict(list(x[0])).shape == (3,)
    assert net.predict(x[:1]).shape == (1, 3)


def test_no_result_shares_memory_with_the_model_or_another_result(backend):
    x, _ = examples()
    net = network(backend=backend)
    for call in [
        lambda rows: net.predict(rows[0]),
        lambda rows: net.predict(rows),
        lambda rows: net.predict(rows, layer=0),
        lambda rows: net.jacobian(rows),
        lambda rows: net.gradients(rows, [0] * len(rows))[0][0],
        lambda rows: net.get_weights()[0][0],
    ]:
        first = call(x)
        expected = first.copy()
        call(-x)[...] = 99
        np.testing.assert_array_equal(first, expected)
        np.testing.assert_array_equal(call(x), expected)


def test_in_a_full_batch_row_weights_repeat_and_drop_rows(backend):
    x, y = examples(4)
    weighted, repeated = (network(backend=backend, dtype="float64") for _ in range(2))
    first = weighted.fit(x, y, epochs=3, sample_weight=[2, 0, 1, 1])
    assert first.loss == pytest.approx(
        repeated.fit(x[[0, 0, 2, 3]], y[[0, 0, 2, 3]], epochs=3).loss
    )
    np.testing.assert_allclose(
        flat(weighted.get_weights()), flat(repeated.get_weights()), atol=1e-12
    )


def test_in_small_batches_a_row_weight_is_relative_to_the_mean_of_all_rows(backend):
    net = network([1, 1], output="linear", loss="mae", optimizer="sgd", backend=backend)
    net.learning_rate = 1
    net.set_weights([([[0]], [0])])
    x, y = np.zeros(4), [99, 99, -99, -99]
    net.fit(x, y, batch_size=2, shuffle=False, sample_weight=[6, 0, 1, 1])
    assert net.get_weights()[0][1] == (3 + 0) / 2 - (0.5 + 0.5) / 2


def test_in_small_batches_row_weights_lead_to_the_optimum_of_repeated_rows(backend):
    net = network([1, 1], output="linear", optimizer="sgd:learning_rate=0.05", backend=backend)
    y, weights = np.arange(40.0), np.arange(40) % 4
    net.fit(np.zeros(40), y, sample_weight=weights, epochs=100, batch_size=4, schedule="cosine")
    assert net.predict([0])[0] == pytest.approx(np.repeat(y, weights).mean(), abs=0.05)


@pytest.mark.parametrize(("loss", "expected"), [("mse", 20), ("mae", 0)])
def test_the_loss_decides_between_mean_and_median(loss, expected):
    net = network([1, 1], output="linear", loss=loss, optimizer="adam:learning_rate=0.3")
    net.fit(np.ones(5), [0, 0, 0, 0, 100], epochs=400, schedule="cosine")
    assert net.predict([1])[0] == pytest.approx(expected, abs=0.05)


def test_early_stopping_restores_the_best_weights_and_text_labels_survive(backend):
    names, random = np.array(["ant", "bee", "=cat"]), np.random.default_rng(0)
    (x, y), (xv, yv) = examples(50), examples(50, seed=1)
    y = np.where(random.random(50) < 0.4, random.integers(0, 3, 50), y)
    net = network([5, 64, 3], backend=backend, optimizer="adam:learning_rate=0.02")
    history = net.fit(x, names[y], epochs=300, validation=(xv, names[yv]), patience=10)
    assert history.stopped_by == "patience"
    assert len(history.loss) == len(history.validation_loss) == history.best_epoch + 10
    assert net.cost(xv, names[yv]) == min(history.validation_loss)
    net.save("m.json")
    assert (nunn.load("m.json").classify(xv) == names[yv]).mean() > 0.6


def test_a_validation_set_does_not_touch_training():
    (x, y), (xv, yv), alone, watched = examples(), examples(seed=1), network(), network()
    xv[0] = 1e9
    alone.fit(x, y, epochs=3)
    watched.fit(x, y, epochs=3, validation=(xv, yv))
    assert bits(alone) == bits(watched)


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ("constant", [1, 1, 1, 1]),
        ("decay:factor=0.5", [1, 0.5, 0.25, 0.125]),
        ("cosine", [1, 0.85355, 0.5, 0.14645]),
        ("cosine:epochs=8", [1, 0.96194, 0.85355, 0.69134]),
        ({"name": "cosine", "warmup": 0.5}, [0.5, 1, 1, 0.5]),
    ],
)
def test_schedules_and_callbacks(schedule, factors):
    net, biases = network([1, 1], output="linear", loss="mae", optimizer="sgd:learning_rate=1"), [0]
    record = [lambda model, history: biases.append(model.get_weights()[0][1][0])]
    net.fit([0], [99], epochs=4, schedule=schedule, callbacks=record)
    assert np.diff(biases) == pytest.approx(factors, abs=1e-5)


def test_a_callback_can_stop_and_the_run_can_be_resumed():
    (x, y), whole, halves = examples(), network(), network()
    expected = whole.fit(x, y, epochs=6, schedule="cosine")
    stopped = halves.fit(
        x, y, epochs=6, schedule="cosine", callbacks=[lambda _, h: len(h.loss) == 2]
    )
    assert (stopped.stopped_by, len(stopped.loss)) == ("callback", 2)
    assert halves.fit(x, y, epochs=6, schedule="cosine", resume=stopped).loss == expected.loss


def test_set_optimizer_keeps_the_weights_and_resets_the_rest(backend):
    (x, y), used, fresh = examples(), network(backend=backend), network(backend=backend)
    used.fit(x, y)
    fresh.set_weights(used.get_weights())
    used.set_optimizer("adam")
    assert used.train_batch(x, y) == fresh.train_batch(x, y)
    assert bits(used) == bits(fresh)


def test_the_progress_bar_is_for_terminals_unless_asked_for(capsys):
    network().fit(*examples())
    assert capsys.readouterr().err == ""
    network().fit(*examples(), progress=True)
    assert "100%" in capsys.readouterr().err


def test_ctrl_c_reaches_the_caller_inside_a_long_epoch(backend):
    net, (x, y) = network([5, 900, 900, 3], backend=backend), examples(400_000)
    net.fit(x[:9], y[:9], batch_size=2)
    before = bits(net)
    threading.Timer(0.6, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        net.fit(x, y, batch_size=2)
        time.sleep(5)
    assert net.epochs_trained == 1
    assert bits(net) != before
    assert np.isfinite(net.predict(x[:9])).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: network([5, 8, 1], output="tanh", optimizer="adam:learning_rate=0.03"),
        lambda: network([5, 1], output="linear", optimizer="adam:learning_rate=0.03"),
        lambda: nunn.MlpNN([5, nunn.Layer(1, "tanh")], seed=0),
        lambda: nunn.Perceptron(5, seed=0),
    ],
)
def test_the_labels_minus_one_and_plus_one_come_back(make):
    x, _ = examples(100)
    y = np.where(x[:, 0] + x[:, 1] > 0, 1, -1)
    (net := make()).fit(x, y, epochs=30)
    net.save("m.json")
    for each in (net, nunn.load("m.json")):
        assert (each.classify(x) == y).mean() > 0.9
        assert each.classify(x[0]) == y[0]


def test_a_tanh_output_that_last_learned_0_and_1_gives_them():
    x, _ = examples(100)
    net = network([5, 8, 1], output="tanh", optimizer="adam:learning_rate=0.03")
    net.fit(x, np.sign(x[:, 0]))
    net.fit(x, y := (x[:, 0] > 0) * 1, epochs=30)
    assert (net.classify(x) == y).mean() > 0.9
