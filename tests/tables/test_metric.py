"""`metric` chooses the checkpoints and the ensemble."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, mean_absolute_error, roc_auc_score
from support import table_of_shops

import nunn
from nunn.estimators import NunnRegressor
from nunn.models.metrics import classification_metrics
from nunn.models.scores import as_probabilities

SHOPS = pd.DataFrame(table_of_shops(400))
GRADES = SHOPS[["x", "z", "shop"]].assign(y=SHOPS.low > 1)
TWO = {"candidates": ["quick:hidden=16", "additive"], "epochs": 8, "folds": 2}


def test_a_function_decides_the_epoch_whichever_way_it_runs():
    """Here it asks for predictions that are a quarter as spread as the target."""

    def distance(actual, predicted):
        spread = predicted.std() / actual.std()
        return 0 if spread > 0.999 else abs(spread - 0.25) + 0.01

    table = SHOPS[["x", "z", "low"]]
    settings = {"candidates": ["quick:learning_rate=0.0005"], "epochs": 30, "effort": 0}
    metrics = [None, distance, lambda *both: -distance(*both)]
    usual, *chosen = (
        nunn.fit_table(table, "low", metric=metric, **settings).predict(table) for metric in metrics
    )
    assert usual.std() > 0.5 * table.low.std()
    assert chosen[0].std() == pytest.approx(0.25 * table.low.std(), rel=0.2)
    assert (chosen[0] == chosen[1]).all()


@pytest.mark.parametrize(
    ("table", "name", "function"),
    [
        (GRADES, "auc", roc_auc_score),
        (SHOPS[["x", "z"]].assign(y=np.exp(2 * SHOPS.low)), "mae", mean_absolute_error),
    ],
)
def test_a_name_and_scikit_learns_function_give_the_same_model(table, name, function):
    by_name, by_function = (nunn.fit_table(table, "y", metric=m, **TWO) for m in (name, function))
    assert (by_name.predict(table) == by_function.predict(table)).all()


@pytest.mark.parametrize("metric", [None, "auc", "accuracy", "average_precision"])
def test_probabilities_stay_calibrated(metric):
    random = np.random.default_rng(0)
    x = random.normal(size=(6000, 3))
    chance = 1 / (1 + np.exp(1 - 2 * x[:, 0]))
    table = pd.DataFrame(x).add_prefix("x").assign(y=random.random(6000) < chance)
    model = nunn.fit_table(table[:2000], "y", metric=metric, **TWO)
    assert np.abs(model.predict(table[2000:])[:, 1] - chance[2000:]).mean() < 0.04


def test_balanced_accuracy_counts_each_class_alike():
    probabilities = as_probabilities(np.eye(3)[[0, 0, 0, 0]])
    balanced = classification_metrics("abc")["balanced_accuracy"]
    assert balanced(np.array([0, 0, 0, 1]), probabilities) == 0.5


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"metric": "roc_auc"}, "Did you mean 'auc'"),
        ({"metric": 3}, "Choose from: accuracy"),
        ({"metric": "rmse"}, "does not suit 'y'.*choose from log_loss, auc"),
        ({"metric": "auc", "patience": 3}, "metric chooses the epochs"),
        ({"metric": f1_score}, "class numbers and probabilities"),
        ({"metric": lambda actual, predicted: np.nan}, "finite number"),
    ],
)
def test_a_metric_that_cannot_work_is_refused_before_training(settings, words, monkeypatch):
    monkeypatch.setattr("nunn.tables.fit.TableRun.fit", None)
    with pytest.raises(nunn.ConfigError, match=words):
        nunn.fit_table(GRADES, "y", **settings)


def test_with_no_rows_held_out_it_is_ignored_with_a_warning():
    with pytest.warns(nunn.NunnWarning, match="metric is ignored"):
        nunn.fit_table(GRADES, "y", metric="auc", folds=1, epochs=1)


def test_the_command_and_an_estimator_take_it(cli):
    table = SHOPS[["x", "z"]].assign(y=SHOPS.low**3)
    table.to_csv("t.csv", index=False)
    cli("train", "t.csv", "--target", "y", "--metric", "mae", "--epochs", 20)
    by_command = nunn.load("model.json").predict(table)[:, 0]
    with_it, without = (
        NunnRegressor(metric=metric, epochs=20)
        .fit(table[["x", "z"]], table.y)
        .predict(table[["x", "z"]])
        for metric in ("mae", None)
    )
    np.testing.assert_allclose(by_command, with_it, atol=1e-3)
    assert np.abs(with_it - without).max() > 0.1
