"""Labels in text, and awkward numbers."""

import json
import warnings

import numpy as np
import pytest
from support import quick_model, write_table

import nunn
from nunn.estimators import NunnClassifier, NunnRegressor


@pytest.fixture
def random():
    return np.random.default_rng(0)


def labelled(labels, rows=120):
    return write_table("t.csv", {"x": np.sin(np.arange(rows)), "y": (labels * rows)[:rows]})


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["01", "02", "10"], ["01", "02", "10"]),
        (["2.1", "2.10", "2.2"], ["2.1", "2.10", "2.2"]),
        (["3.9", "3.10", "3.11"], ["3.10", "3.11", "3.9"]),
        (["a", "A"], ["A", "a"]),
        (["AS", "EU", "NA"], ["AS", "EU", "NA"]),
        (["MALE", "FEMALE"] * 12 + ["NA"], ["FEMALE", "MALE"]),
        (["yes", "no", "NA"], ["no", "yes"]),
        (["yes"] * 19 + ["Yes"] + ["no"] * 20, ["no", "yes"]),
        (["0", "1", "1.0", "-"], [0, 1]),
        (["0", "1", "2", "3+"], ["0", "1", "2", "3+"]),
        (["-1", "+1"], ["+1", "-1"]),
        (["0.5", "10"], [0.5, 10]),
    ],
)
def test_labels_in_a_file_are_kept_as_given(labels, classes):
    model = quick_model(table := labelled(labels))
    assert model.targets[0].classes == classes
    with warnings.catch_warnings(action="error"):  # as there would be for an unknown label
        model.evaluate(table)


@pytest.mark.parametrize("labels", [["APAC", "EMEA"], ["Asia", "Europe"]])
def test_na_beside_other_labels_is_asked_about(labels):
    table = labelled([*labels, "NA"])
    with pytest.raises(nunn.DataError, match=r"'NA' at line 4 .* a label or missing"):
        quick_model(table)
    assert quick_model(table, gaps=["NA"]).targets[0].classes == labels
    kept = quick_model(table, columns={"y": "category"})
    assert kept.targets[0].classes == [*labels, "NA"]


def test_a_label_that_training_never_saw_is_a_miss(cli):
    write_table("t.csv", {"x": [0, 1] * 40, "y": [4, 5] * 40})
    cli("train", "t.csv", "--target", "y", "--epochs", 20)
    write_table("new.csv", {"x": [0, 1, 1, 1], "y": [4, 5, 5, 6]})
    result = cli("evaluate", "model.json", "new.csv", "--json")
    scores = json.loads(result.out)
    assert (scores["rows"], scores["accuracy"], scores["classes"][1]["precision"]) == (
        4,
        0.75,
        2 / 3,
    )
    assert "'6' at line 5" in result.err


@pytest.mark.parametrize("mean", [0.2, 0.5, 1, 2])
@pytest.mark.parametrize("rows", [200, 2000])
def test_small_counts_are_a_value(mean, rows, random):
    data = {"x": random.normal(size=rows), "y": random.poisson(mean, rows)}
    assert quick_model(data).targets[0].classes is None


@pytest.mark.parametrize("shares", [[0.1] * 10, [0.8, 0.15, 0.05], [0.5, 0.25, 0.15, 0.1]])
def test_numbered_classes_stay_classes(shares, random):
    data = {"x": random.normal(size=500), "y": random.choice(len(shares), 500, p=shares)}
    assert quick_model(data).targets[0].classes == list(range(len(shares)))


@pytest.mark.parametrize("sign", [1, -1, "both"])
def test_a_mostly_zero_column_shows_where_it_is_zero(sign, random):
    signs = random.choice([-1, 1], 2000) if sign == "both" else sign
    x = signs * random.lognormal(0, 2, 2000) * (random.random(2000) < 0.1)
    data = {"x": x, "noise": random.normal(size=2000), "y": x != 0}
    model = nunn.fit_table({k: v[:1000] for k, v in data.items()}, "y", epochs=20, folds=2)
    scores = model.evaluate({k: v[1000:] for k, v in data.items()})["y"]
    assert min(each["recall"] for each in scores["classes"]) > 0.95


@pytest.mark.parametrize("wild", [[999_999], [-5000], [500, 99_999], [50_000, 60_000, 45_000]])
def test_a_wild_target_is_named_and_scored_and_does_no_harm(wild, random):
    x = random.normal(size=800)
    y = 50 + 12 * np.sin(x) + random.normal(0, 2, 800)

    def fit(targets, **settings):
        return nunn.fit_table({"x": x, "y": targets}, "y", epochs=20, folds=2, **settings)

    def error(model):
        return model.evaluate({"x": x, "y": y})["y"]["rmse"]

    spoilt = np.concatenate([y[:7], wild, y[7 + len(wild) :]])
    with pytest.warns(nunn.NunnWarning, match=f"y of {wild[0]} at row 7"):
        model = fit(spoilt)
    assert error(model) < 1.1 * error(fit(y))
    assert model.scores["y"]["rows"] == 800
    assert model.scores["y"]["rmse"] == pytest.approx(np.std(spoilt - y), rel=0.05)
    low, high = model.predict_interval({"x": x})
    assert (high - low).max() < 10
    kept = fit(spoilt, columns={"y": "number"})
    assert kept.notices == [] and error(kept) > error(model)


def test_a_wild_target_in_a_small_table_does_no_harm_and_many_are_learned_with_a_warning(random):
    x = random.normal(size=3000)
    y = 50 + 12 * np.sin(x)
    model = nunn.fit_table({"x": x[:45], "y": [5e4, *y[1:45]]}, "y", effort=0)
    assert model.evaluate({"x": x, "y": y})["y"]["r2"] > 0.8
    y[:28] *= 60
    with pytest.warns(nunn.NunnWarning, match="like 27 more, is an outlier. It was kept"):
        model = nunn.fit_table({"x": x, "y": y}, "y", effort=0)
    assert model.predict({"x": x}).mean() == pytest.approx(y.mean(), rel=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_rare_large_claims_count_toward_the_mean(seed):
    random = np.random.default_rng(seed)
    x, errors = random.normal(size=(2, 2000))
    y = 100 + 10 * (x + errors) + (random.random(2000) < 0.007) * random.uniform(16e3, 24e3, 2000)
    model = nunn.fit_table({"x": x, "y": y}, "y", effort=0)
    assert model.predict({"x": x}).mean() == pytest.approx(y.mean(), rel=0.25)


def test_a_log_scale_stays_near_trainings_values_until_larger_ones_are_learned(random):
    x = random.normal(size=1000)
    y = np.exp(2 * x)
    model = nunn.fit_table({"x": x, "y": y}, "y", effort=0)
    assert model.targets[0].log and model.predict({"x": 9}) == pytest.approx(2 * y.max())
    later = nunn.fit_table({"x": x + 1, "y": np.exp(2 * x + 2)}, from_model=model)
    assert later.predict({"x": 9}) > 3 * y.max()


def test_a_lognormal_target_is_positive_and_right_at_every_size(random):
    x = random.normal(size=2000)
    data = {"x": x, "y": np.exp(2 * x + random.normal(0, 0.3, 2000))}
    model = nunn.fit_table(data, "y", epochs=20, folds=2)
    predicted = model.predict(data)[:, 0]
    assert predicted.min() > 0
    assert np.median(np.abs(np.log(predicted) - 2 * x)) < 0.15
    assert predicted.mean() == pytest.approx(data["y"].mean(), rel=0.1)
    [[below], [above]] = model.predict({"x": [0.299, 0.301]})
    assert model.jacobian({"x": 0.3}).item() == pytest.approx((above - below) / 0.002, rel=0.02)


def test_a_target_with_zeros_is_never_negative(random):
    x = random.normal(size=500)
    model = quick_model({"x": x, "y": np.exp(2 * x) * (x > 0)}, epochs=10)
    assert model.predict({"x": x}).min() == 0


@pytest.mark.parametrize(
    ("code", "low", "high"), [(-200, 0, 12), (-99, -30, 40), (-200, 2, 1500), (999, 18, 90)]
)
def test_a_code_for_gaps_in_a_target_is_asked_about(code, low, high, random, cli):
    x = random.uniform(low, high, 200).round(1)
    write_table("t.csv", {"x": x, "y": np.where(np.arange(200) % 5, x, code)})
    train = ["train", "t.csv", "--target", "y", "--epochs", 1]
    refusal = cli(*train, status=1).err
    assert "at line 2 of t.csv and in 39 more rows" in refusal
    assert f"--gap {code}" in refusal and "--column y=number" in refusal
    assert "Dropped 40 of 200" in cli(*train, "--gap", code).err
    assert json.loads(cli("evaluate", "model.json", "t.csv", "--json").out)["rows"] == 160
    assert "Dropped" not in cli(*train, "--column", "y=number").err


def test_a_code_for_gaps_among_ratings_is_no_class():
    with pytest.raises(nunn.DataError, match=r"gaps=\['-200'\]"):
        quick_model(labelled([1, 2, 3, 4, 5, -200]))


def test_a_zero_that_marks_gaps_in_the_inputs_is_still_a_class():
    x, y = np.arange(60.0)[:, None] % 6, np.arange(60) % 2
    model = quick_model({"x": x[:, 0], "y": y}, gaps=[0], epochs=40)
    estimator = NunnClassifier(gaps=[0], epochs=40, folds=1).fit(x, y)
    assert model.columns[0].has_missing and estimator.model_.columns[0].has_missing
    assert model.evaluate({"x": x[:, 0], "y": y})["y"]["rows"] == 60
    assert set(estimator.predict(x)) == {0, 1}


def test_minutes_and_seconds_can_be_a_target():
    table = labelled([f"{15 + k % 8}:{k:02}" for k in range(60)])
    assert quick_model(table).targets[0].describe() == "regression, in seconds since midnight"
    assert 900 < quick_model(table, columns={"y": "duration"}).targets[0].center < 1380


def test_a_trend_over_dates_goes_on(random):
    days = np.arange(400)
    data = {"day": np.datetime64("2020-01-01") + days, "y": 2 * days + random.normal(0, 5, 400)}
    [later] = quick_model(data, epochs=10).predict({"day": np.datetime64("2020-01-01") + 700})
    assert later == pytest.approx(1400, rel=0.02)


def test_the_first_rows_of_a_partial_fit_fix_no_sign(random):
    x = random.normal(size=(200, 1))
    model = NunnRegressor(folds=1).partial_fit(x, np.exp(2 * x[:, 0]))
    for _ in range(20):
        model.partial_fit(x, -np.ones(200))
    assert model.predict(x).mean() < 0
