from pathlib import Path

import numpy as np
import pytest
from support import examples, network, table_run

import nunn
from nunn.images.folders import SAMPLE

X, Y = examples(400)
NOISY = np.where(np.random.default_rng(0).random(400) < 0.4, 0, Y)


def reading(net, x=X, y=Y, **arguments):
    diagnosis = nunn.diagnose(net, net.fit(x, y, **{"epochs": 12, **arguments}), x, y)
    findings = [diagnosis.verdict, *diagnosis.problems]
    assert all(any(c.isdigit() for c in each.evidence) and each.advice for each in findings)
    return [each.kind for each in findings]


def scaled(net, factor=1, shift=0):
    net.set_weights([(w * factor, b + shift) for w, b in net.get_weights()])
    return net


@pytest.mark.parametrize("hidden", ["relu", "tanh", "sigmoid", "silu"])
@pytest.mark.parametrize("seed", range(3))
def test_healthy_runs_raise_no_alarm(hidden, seed):
    net = network([5, 32, 32, 3], hidden, optimizer="adam:learning_rate=0.01", seed=seed)
    assert reading(net, epochs=60, schedule="cosine") in (["converged"], ["no clear trend"])
    assert reading(net, schedule="cosine") in (["converged"], ["still improving"])
    net = network([5, 32, 1], hidden, "linear", optimizer="adam:learning_rate=0.01", seed=seed)
    assert reading(net, y=X[:, 0] + NOISY, epochs=40, schedule="cosine") == ["converged"]


def test_the_shapes_of_a_curve():
    assert reading(network(), epochs=2) == ["too short to judge"]
    assert reading(network()) == ["still improving"]
    assert reading(network(optimizer="sgd:learning_rate=1e-7")) == ["flat from the start"]
    assert reading(network(optimizer="sgd:learning_rate=30"), y=NOISY)[0] == "noisy or diverging"
    memorising = network([5, 128, 3], "relu", optimizer="adam:learning_rate=0.02")
    held_out = X[50:], NOISY[50:]
    assert reading(memorising, X[:50], NOISY[:50], epochs=200, validation=held_out) == [
        "overfitting"
    ]


def verdict(loss, validation=(), **ending):
    history = nunn.History(list(loss), list(validation), [0] * len(loss), **ending)
    return nunn.diagnose(network(), history, X, Y).verdict


def test_a_small_loss_that_still_halves_is_still_improving():
    assert verdict(0.5 ** np.arange(40)).kind == "still improving"
    assert verdict(1e-4 * 0.5 ** np.linspace(0, 4, 400)).kind == "still improving"
    assert verdict(1e-6 + 0.5 ** np.arange(60)).kind == "converged"


def test_converged_is_said_only_of_a_long_and_level_run():
    assert verdict([0.5, 0.31, 0.309]).kind == "no clear trend"
    assert verdict([0.5, 0.4, *[0.3] * 10]).kind == "converged"
    assert verdict([*np.linspace(0.9, 0.3, 9), *[0.3] * 3]).kind == "no clear trend"


@pytest.mark.parametrize("seed", range(3))
def test_three_epochs_of_a_table_that_more_would_improve_are_still_improving(seed):
    table = {f"x{k}": X[:, k] for k in range(5)} | {"y": np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2]}
    short, long = (table_run(table, ["y"], epochs=epochs, seed=seed) for epochs in (3, 30))
    short.train()
    long.train()
    assert long.model.scores["y"]["rmse"] < 0.7 * short.model.scores["y"]["rmse"]
    assert short.reviews()[0].diagnosis.verdict.kind == "still improving"


def test_a_falling_training_loss_far_below_the_held_out_one_is_no_reason_to_go_on(cli):
    out = cli("train", SAMPLE).out
    assert "Training rows learned by heart" in out and "Train for more" not in out


def test_an_outlier_that_swamps_the_scores_does_not_decide_the_verdict():
    run = table_run({"x": X[:, 0], "y": [1e6, *np.sin(X[1:, 0])]}, ["y"], epochs=20)
    run.train()
    kinds = [finding.kind for finding in run.reviews()[0].diagnosis.findings()]
    assert run.model.scores["y"]["r2"] < 0.01
    assert "outliers decide the scores" in kinds and "no better than a constant" not in kinds


def test_an_exact_fit_has_converged():
    a, b = np.random.default_rng(0).normal(size=(2, 300))
    run = table_run({"a": a, "b": b, "y": 2 * a + b}, ["y"], epochs=10)
    run.train()
    assert run.reviews()[0].diagnosis.verdict.kind == "converged"


def test_a_restored_epoch_is_read_from_the_curves():
    falling = np.geomspace(1, 0.01, 20)
    stop = {"stopped_by": "patience", "best_epoch": 10}
    turning = 0.3 + np.abs(np.arange(20) - 9) / 20
    assert verdict(falling, turning, **stop).kind == "stopped before overfitting"
    assert verdict(falling, turning + 0.8, **stop).kind == "no better than a constant"
    assert verdict(np.maximum(falling, 0.2), np.maximum(falling, 0.2), **stop).kind == "converged"
    stop["best_epoch"] = 19
    assert verdict(falling, [*falling[:19], 0.02], **stop).advice == "Raise the patience"


def test_an_early_checkpoint_of_a_network_that_never_turned_is_not_overfitting():
    falling = np.geomspace(1, 0.01, 20)
    level = np.maximum(falling, 0.3) - np.arange(20) * 1e-5
    assert verdict(falling, level, best_epoch=10).kind == "converged"


def test_a_loss_that_only_reaches_the_mean_has_not_converged():
    labels = np.random.default_rng(0).random(400) < 0.28
    net = network([5, 1], output="sigmoid", loss="cross_entropy", optimizer="sgd:learning_rate=0.1")
    assert reading(net, y=labels, epochs=30) == ["no better than a constant"]


@pytest.mark.filterwarnings("ignore:y runs from")
@pytest.mark.parametrize(("output", "shift"), [("sigmoid", 20), ("tanh", 3), ("relu", -20)])
def test_targets_that_the_output_cannot_reach(output, shift):
    kinds = reading(network([5, 32, 1], output=output), y=X[:, 0] + shift)
    assert kinds[0] == "targets beyond the output's range"


def test_problems_inside():
    slow = {"optimizer": "sgd:learning_rate=1e-9"}
    assert "badly scaled inputs" in reading(network(), X * [1, 1, 1e4, 1, 1])
    assert "badly scaled inputs" in reading(network(), X * 1e-4)
    assert "dead ReLU units" in reading(
        network([5, 32, 32, 3], "relu", optimizer="adam:learning_rate=3")
    )
    assert "saturated units" in reading(network(hidden="sigmoid", weight_range=(-30, 30)))
    assert "vanishing gradients" in reading(network([5, *[8] * 9, 3], "sigmoid", optimizer="sgd"))
    assert "exploding gradients" in reading(scaled(network([5, *[16] * 9, 3], "relu", **slow), 4))


def test_history_as_a_plot_and_as_csv(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    history = network().fit(X, Y, epochs=3, validation=(X, NOISY))
    curves = [list(line.get_ydata()) for line in history.plot("cost.png").axes[0].lines]
    assert curves == [history.loss, history.validation_loss]
    assert Path("cost.png").read_bytes().startswith(b"\x89PNG")
    history.save_csv("cost.csv")
    assert np.loadtxt("cost.csv", delimiter=",", skiprows=1)[:, 1:3].T.tolist() == curves
