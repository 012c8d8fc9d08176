"""The scores that training reports are those that new rows reach."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import table_of_shops, table_run

import nunn
from nunn.estimators import NunnClassifier, NunnRegressor
from nunn.runs.splits import connected_groups
from nunn.tables.columns.identifiers import PERSON

SHOPS = pd.DataFrame(table_of_shops(400))[["x", "z", "shop", "low"]]
QUICK = {"epochs": 40}


def noise(rows, seed=0, columns=8):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    return table.assign(y=random.choice(["a", "b"], rows))


def customers(count=80, each=10, name="customer_id"):
    """A customer's rows are nearly alike, and its label is a toss of a coin."""
    table = noise(count).rename_axis(name).reset_index().loc[np.arange(count).repeat(each)]
    jitter = np.random.default_rng(1).normal(0, 0.02, len(table))
    return table.assign(x0=table.x0 + jitter).reset_index(drop=True)


def walk(days=800):
    random = np.random.default_rng(0)
    table = {"day": pd.date_range("2020-01-01", periods=days), "x": random.normal(size=days)}
    return pd.DataFrame(table).assign(y=random.normal(size=days).cumsum())


def splits(run):
    """The table's rows that each network of a trained run learned from, and stopped by."""
    jobs = [job for bags in run.target_groups for bag in bags for job in bag.jobs()]
    jobs += [job for holdout in run.evaluation.holdouts for job in holdout.jobs]
    return [[job.training().x._rows, job.validation().x._rows] for job in jobs]


@pytest.mark.parametrize("validation", [None, 0.3])
@pytest.mark.parametrize("numbered", [False, True])
def test_copies_of_noise_score_as_noise(validation, numbered):
    table = pd.concat([noise(300)] * 2).sample(frac=1, random_state=0)
    if numbered:
        table = table.assign(id=range(600))
    model = nunn.fit_table(table, "y", validation=validation, **QUICK)
    assert model.scores["y"]["accuracy"] < 0.58


def test_an_oversampled_class_scores_as_noise():
    table = noise(400).assign(y=np.arange(400) < 30)
    table = pd.concat([table, table[table.y].sample(340, replace=True, random_state=0)])
    assert nunn.fit_table(table, "y", **QUICK).scores["y"]["auc"] < 0.65


@pytest.mark.parametrize("is_redundant", [False, True])
def test_rows_that_repeat_by_chance_are_not_kept_together(is_redundant):
    random = np.random.default_rng(0)
    codes = random.integers(4, size=(1200, 3))
    table = pd.DataFrame(np.array(list("pqrs"))[codes]).add_prefix("c")
    table["y"] = random.integers(2, size=(4, 4, 4))[tuple(codes.T)]
    if is_redundant:
        table = table.assign(d0=table.c0 + "!", d1=table.c1 + "!")
    run = table_run(table, ["y"], epochs=30)
    run.train()
    assert run.notices == []
    assert run.model.scores["y"]["accuracy"] > 0.95


def test_equal_inputs_with_other_targets_are_separate_observations():
    table = pd.concat([noise(50)] * 8).assign(y=np.random.default_rng(0).normal(size=400))
    assert table_run(table, ["y"]).notices == []


@pytest.mark.parametrize(
    ("name", "written"), [("customer_id", int), ("PatientID", "P{:03}".format), ("id", int)]
)
def test_a_repeated_identifier_is_no_input_and_its_rows_stay_together(name, written):
    table = customers(name=name)
    table[name] = table[name].map(written)
    run = table_run(table, ["y"], **QUICK)
    run.train()
    assert run.model.left_out == {name: PERSON}
    assert f"the same {name}: 800 rows make 80 groups" in run.notices[1].text
    assert run.model.scores["y"]["accuracy"] < 0.65


@pytest.mark.parametrize(
    ("name", "count", "columns"),
    [("store_id", 40, {}), ("route_id", 8, {}), ("customer_id", 40, {"customer_id": "category"})],
)
def test_what_new_rows_share_stays_an_input(name, count, columns):
    run = table_run(customers(count, name=name), ["y"], columns=columns)
    assert (run.model.left_out, run.data.structure.group_count) == ({}, 10 * count)


def test_gaps_and_a_placeholder_in_an_identifier_tie_no_rows():
    table = customers()
    table["customer_id"] = table.customer_id.mask(table.index < 300, -1).mask(table.index >= 700)
    assert "800 rows make 440 groups" in table_run(table, ["y"]).notices[1].text


def test_ties_of_two_kinds_join_into_whole_groups():
    order = np.random.default_rng(0).permutation(1000)
    pairs, shifted = np.arange(1000) // 2, (np.arange(1000) + 1) // 2
    shifted[500:] += 1  # which breaks the chain in the middle
    _, shifted = np.unique(shifted, return_inverse=True)
    groups = connected_groups(pairs[order], shifted[order])
    assert (groups == groups[0]).tolist() == ((order < 500) == (order[0] < 500)).tolist()
    assert groups.max() == 1


def test_a_group_governs_every_split():
    table = customers(name="ward").assign(day=pd.date_range("2020", periods=800))
    run = table_run(table, ["y"], group="ward", effort=1, epochs=2, folds=3)
    run.train()
    assert run.model.left_out == {"ward": "it groups the rows"}
    for learned, held in splits(run):
        assert not set(table.ward[learned]) & set(table.ward[held])
    model = nunn.fit_table(table, "y", group="ward", validation=0.25, **QUICK)
    assert model.scores["y"]["rows"] == 200
    assert model.scores["y"]["accuracy"] < 0.75


def test_estimators_take_groups_and_time():
    table = customers(name="ward")
    x, y = table.filter(like="x").to_numpy(), table.y
    assert NunnClassifier(**QUICK).fit(x, y).model_.scores["y0"]["accuracy"] > 0.95
    assert NunnClassifier(**QUICK).fit(x, y, groups=table.ward).model_.scores["y0"]["auc"] < 0.7
    with pytest.raises(nunn.DataError, match="each of the 800 rows"):
        NunnClassifier().fit(x, y, groups=[1, 2])
    days = np.arange(200.0)[:, None]
    estimator = NunnRegressor(epochs=2, time=0).fit(days, np.sin(days[:, 0]))
    assert estimator.model_.scores["y0"]["rows"] == 40
    assert estimator.partial_fit(days, np.sin(days[:, 0])).model_.scores == {}


def test_a_date_column_adds_the_score_on_the_latest_rows(cli):
    walk().to_csv("walk.csv", index=False)
    out = cli("train", "walk.csv", "--target", "y", "--effort", 0).out
    shuffled = float(re.search(r"cross-validation: RMSE ([\d.]+)", out)[1])
    latest = float(re.search(r"latest rows by day: RMSE ([\d.]+)", out)[1])
    assert latest > 2 * shuffled
    assert "Worse on the latest rows" in out and "--time day" in out
    model = nunn.load("model.json")
    assert model.latest_scores["y"]["rmse"] == pytest.approx(latest, rel=1e-3)
    assert model.scores["y"]["rmse"] == pytest.approx(shuffled, rel=1e-3)
    assert "latest rows by day" in cli("inspect", "model.json").out


@pytest.mark.parametrize("settings", [{}, {"time": "day"}, {"effort": 1}])
def test_the_networks_that_score_the_latest_rows_never_meet_them(settings):
    table = walk(400).sample(frac=1, random_state=0).reset_index(drop=True)
    run = table_run(table, ["y"], epochs=2, **settings)
    run.train()
    [backtest] = run.evaluation.holdouts
    for job in backtest.jobs:
        assert job.net.epochs_trained
        assert len(job.training().y) + len(job.validation().y) == 320
        assert sorted(table.day[job.folds.is_known]) == sorted(table.day)[:320]
    assert (run.model.latest_scores or run.model.scores)["y"]["rows"] == 80
    assert len(run.model.networks[0]) % 5 == 0


@pytest.mark.parametrize("folds", [1, 5])
def test_the_latest_rows_have_no_say_in_a_trend_or_a_scaling(folds):
    table = walk(500).assign(promotion=np.arange(500) >= 400)
    table = table.assign(y=10 * table.x + 30.0 * table.promotion, promotion=1.5 * table.promotion)
    model = nunn.fit_table(table, "y", time="day", epochs=2, folds=folds)
    assert model.targets[0].trend
    assert model.scores["y"]["rmse"] == pytest.approx(30, rel=0.05)


def test_a_date_with_many_gaps_says_nothing_of_time():
    table = walk(100)
    model = nunn.fit_table(table.assign(day=table.day.where(table.x > 0)), "y", epochs=1)
    assert model.latest_scores == {}


def test_it_warns_where_time_costs_rows_or_cannot_be_scored():
    table = customers().assign(day=np.arange(800) % 10)
    with pytest.warns(UserWarning, match="of 800 rows are not used"):
        nunn.fit_table(table, "y", time="day", group="customer_id", validation=0.2, epochs=1)
    with pytest.warns(UserWarning, match="too few rows, times or groups"):
        nunn.fit_table(walk(8), "y", time="day", epochs=1)


def test_the_best_epoch_does_not_lift_the_auc_of_noise():
    tables = (noise(3000, seed).assign(y=np.arange(3000) % 7 == 0) for seed in range(12))
    aucs = [nunn.fit_table(table, "y", epochs=15).scores["y"]["auc"] for table in tables]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.015)


def test_one_row_that_fills_much_of_a_table_leaves_other_copies_together():
    table = pd.concat([noise(300)] * 2 + [noise(1, seed=1)] * 210)
    assert "810 rows make 510 groups" in table_run(table, ["y"]).notices[0].text


def test_beside_people_other_identifiers_and_plain_words_stay_inputs():
    numbers = np.random.default_rng(0).integers(30, size=800)
    others = {
        "lecturer_id": numbers,
        "visitor": numbers,
        "day_id": numbers,
        "subject": [f"topic {k % 12}" for k in numbers],
    }
    run = table_run(customers().assign(**others), ["y"])
    assert run.model.left_out == {"customer_id": PERSON}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda table: table[::2], "400 of the 400 validation rows are duplicates"),
        (lambda table: table.assign(x0=0.0), "have the customer_id of a training row"),
    ],
)
def test_a_second_table_of_rows_that_are_not_new_is_pointed_out(second, message):
    with pytest.warns(UserWarning, match=message):
        nunn.fit_table(customers(), "y", validation=second(customers()), epochs=1)


def test_copies_of_training_rows_in_a_second_table_are_not_scored():
    table = SHOPS[:300]
    assert (
        nunn.fit_table(table, "low", validation=SHOPS[200:], epochs=1).scores["low"]["rows"] == 100
    )
    alone = nunn.fit_table(table, "low", epochs=1)
    assert nunn.fit_table(table, "low", validation=table, epochs=1).scores == alone.scores


def test_time_governs_every_split():
    table = walk(400).sample(frac=1, random_state=0).reset_index(drop=True)
    run = table_run(table, ["y"], time="day", epochs=2)
    run.train()
    for learned, held in splits(run):
        assert not table.day[learned].between(table.day[held].min(), table.day[held].max()).any()
    assert run.model.latest_scores == {}

    model = nunn.fit_table(table, "y", time="day", validation=0.25, epochs=2)
    assert model.scores["y"]["rmse"] == pytest.approx(model.evaluate(walk(400)[300:])["y"]["rmse"])


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"g": ["a", "b", None, "c"] * 100}, {"group": "g"}, "row 2 .* needs a group, and 100 of"),
        ({"g": [1.0, 2, 3, np.nan] * 100}, {"time": "g"}, "row 3 .* needs a time"),
        ({"g": list("abcd") * 100}, {"group": "g"}, "at least 5 groups.* have 4.*folds=4"),
        ({"g": 1}, {"group": "g", "validation": 0.2}, "1 groups are too few"),
        ({"g": [2020, 2021] * 200}, {"time": "g"}, "at least 3 different.* has 2"),
        ({}, {"time": "shop"}, "needs dates or numbers"),
        ({}, {"group": "shops"}, "Did you mean 'shop'"),
        ({}, {"group": "low"}, "is a target"),
        ({}, {"validation": 1.5}, "share from 0 to below 1"),
        ({}, {"validation": SHOPS.drop(columns="z")}, "no column 'z'"),
        ({}, {"validation": SHOPS.assign(low=np.nan)}, "no validation row has a low"),
        ({}, {"validation": (SHOPS, SHOPS.low)}, "one table that has the target"),
        ({}, {"class_weight": "balanced"}, "needs a classification target"),
    ],
)
def test_bad_input_is_refused_before_training(change, settings, message, monkeypatch):
    monkeypatch.setattr(nunn.MlpMatrixNN, "fit", None)
    with pytest.raises(nunn.NunnError, match=message):
        nunn.fit_table(SHOPS.assign(**change), "low", **settings)


def test_a_second_table_is_scored_and_has_no_say(cli):
    SHOPS[:300].to_csv("a.csv", index=False)
    SHOPS[300:].iloc[:, ::-1].to_csv("b.csv", index=False, sep=";")
    train = ["train", "a.csv", "--target", "low", "--epochs", 3]
    cli(*train, "--out", "alone.json")
    assert "on the validation rows" in cli(*train, "--validation", "b.csv").out
    model = nunn.load("model.json")
    assert (model.predict(SHOPS) == nunn.load("alone.json").predict(SHOPS)).all()
    assert model.scores["low"] == json.loads(cli("evaluate", "model.json", "b.csv", "--json").out)
    own = nunn.fit_table(SHOPS[:300], "low", validation=SHOPS[300:], epochs=3)
    assert own.scores == own.evaluate(SHOPS[300:])
    assert "an input" in cli(*train, "--validation", "b.csv", "--out", "b.csv", status=1).err

    Path("runs").mkdir()
    Path("runs/c.toml").write_text('data = "../a.csv"\nvalidation = "../b.csv"\ntarget = "low"')
    cli("train", "runs/c.toml", "--epochs", 3, "--out", "c.json")
    assert nunn.load("c.json").scores == model.scores


def test_a_share_of_validation_rows_has_no_say():
    held = table_run(SHOPS, ["low"], validation=0.2).prepared.validation.lines
    spoilt = SHOPS.assign(x=SHOPS.x.mask(SHOPS.index == held[0], 1e12))
    models = [
        nunn.fit_table(spoilt, "low", validation=0.2, epochs=2),
        nunn.fit_table(SHOPS.drop(held), "low", epochs=2),
    ]
    assert models[0].schema == models[1].schema
    assert (models[0].predict(SHOPS) == models[1].predict(SHOPS)).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_class_of_one_row_gets_a_score_and_a_report(seed, cli):
    noise(25).assign(y=["lone", *"ab" * 12]).to_csv("t.csv", index=False)
    train = ["train", "t.csv", "--target", "y", "--epochs", 2, "--seed", seed]
    assert "accuracy" in cli(*train, "--validation", 0.5, "--report", "r.html").out
    assert "lone" in nunn.load("model.json").targets[0].classes
    assert "Confusion matrix" in Path("r.html").read_text()


def test_scores_have_the_keys_of_evaluate_and_are_saved():
    table = pd.DataFrame(table_of_shops(200))
    model = nunn.fit_table(table, ["low", "grade"], epochs=2)
    for name, scores in model.evaluate(table).items():
        assert list(model.scores[name]) == list(scores) == [*scores["baseline"], "baseline"]
    model.save(stream := io.StringIO())
    assert nunn.load(io.StringIO(stream.getvalue())).scores == model.scores
    assert nunn.fit_table(table, "low", epochs=2, folds=1).scores == {}
