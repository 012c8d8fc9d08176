"""`max_parameters`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import messy_table, table_of_shops, table_run

import nunn
from nunn.estimators import NunnRegressor
from nunn.tables.parsing.murmur import murmur

QUICK = {"effort": 0, "epochs": 4, "folds": 2}


def sizes(model):
    return [net.parameter_count for own in model.networks for net in own]


@pytest.mark.slow
def test_a_student_is_nearly_as_good_as_the_full_model_and_scores_itself():
    train, test = table_of_shops(800), table_of_shops(4000, seed=1)
    full, small = (nunn.fit_table(train, "grade", max_parameters=n) for n in (None, 1000))
    [count] = sizes(small)
    assert 900 < count <= 1000
    own, best = (model.evaluate(test)["grade"] for model in (small, full))
    assert own["accuracy"] > best["accuracy"] - 0.02
    assert small.scores["grade"]["log_loss"] == pytest.approx(own["log_loss"], rel=0.15)


def test_the_score_is_the_students_and_not_its_teachers():
    x = np.random.default_rng(0).normal(size=(2, 2000))
    days = np.datetime64("2020-01-01") + np.arange(2000)
    table = pd.DataFrame({"a": x[0], "b": x[1], "day": days, "y": x[0] * x[1]})
    model = nunn.fit_table(table, "y", max_parameters=16, effort=0, epochs=10)
    assert sizes(model)[0] <= 16 and len(model.networks[0][0].layers) == 1
    assert model.scores["y"]["r2"] < 0.1 and model.latest_scores["y"]["r2"] < 0.1
    assert nunn.fit_table(table, "y", effort=0, epochs=10).scores["y"]["r2"] > 0.9


def test_targets_divide_the_budget_and_a_large_category_keeps_its_commonest_levels():
    table = table_of_shops(3000, shops=600)
    table["shop"][:300] = ["zzz"] * 300
    model = nunn.fit_table(table, ["low", "grade", "high"], max_parameters=900, **QUICK)
    assert [ensemble.targets for ensemble in model.ensembles] == [[0, 2], [1]]
    assert len(sizes(model)) == 2 and sum(sizes(model)) <= 900
    shop = model.columns[2]
    assert murmur("zzz", shop.type.hash_seed) in shop.levels and len(shop.levels) <= 150


def test_it_goes_on_with_the_users_loss_and_its_own_size():
    table = messy_table()
    model = nunn.fit_table(table, "price", max_parameters=500, loss="mae", **QUICK)
    low, high = model.predict_interval(table, 0.8)
    assert (low < high).all() and model.networks[0][0].loss.name == "mae"
    assert sizes(nunn.fit_table(messy_table(seed=1), from_model=model, epochs=1)) == sizes(model)


def test_the_command_resumes_among_the_students(cli, monkeypatch):
    pd.DataFrame(table_of_shops(200)).to_csv("t.csv", index=False)
    command = ["train", "t.csv", "--target=low", "--max-parameters=400", "--epochs=2", "--folds=2"]
    assert (
        "distilled from an ensemble of 2"
        in cli(*command, "--out=whole.json", "--report=r.html").out
    )
    assert "Network 1-student" in Path("r.html").read_text("utf-8")

    def interrupted(name):
        def interrupt(member, _):
            if member.name == name:
                raise KeyboardInterrupt

        Path("model.json").unlink(missing_ok=True)
        with monkeypatch.context() as patch:
            patch.setattr("nunn.cli.train._note_network", interrupt)
            return cli(*command, status=130).err

    assert "they exceed max_parameters" in interrupted("1-quick-1")
    assert "partly trained" not in interrupted("1-student-fold1")
    assert sum(sizes(nunn.load("model.json"))) <= 400
    assert "student-deep" not in cli(*command, "--resume").err
    assert Path("model.json").read_bytes() == Path("whole.json").read_bytes()


def test_an_estimator_and_a_table_with_no_rows_to_spare():
    x = np.random.default_rng(0).normal(size=(12, 2))
    estimator = NunnRegressor(max_parameters=100, epochs=2).fit(x, x[:, 0])
    assert sizes(estimator.model_)[0] <= 100 and estimator.model_.scores == {}
    with pytest.raises(nunn.ConfigError, match="start with fit"):
        NunnRegressor(max_parameters=100).partial_fit(x, x[:, 0])


def test_what_cannot_be_done_is_refused_before_training():
    with pytest.raises(nunn.ConfigError, match=r"smallest network has \d\d: raise it"):
        table_run(messy_table(), ["price"], max_parameters=10)
    with pytest.raises(nunn.ConfigError, match="chooses the network"):
        table_run(messy_table(), ["price"], max_parameters=900, refine=True)
