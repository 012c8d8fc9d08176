"""Importances, intervals, kept columns and class weights."""

import csv
import io
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import table_of_shops

import nunn

SHOPS = pd.DataFrame(table_of_shops(600))[["x", "z", "shop", "low", "grade"]]


def read(text):
    return pd.read_csv(io.StringIO(text))


def test_importances_are_the_loss_that_shuffling_adds():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(3000, 3)), columns=["idle", "weak", "strong"])
    table["kind"] = random.choice(list("abcdefghijkl"), 3000)
    table["y"] = 3 * table.strong + table.weak + 4 * (table.kind < "g") + random.normal(size=3000)
    model = nunn.fit_table(table[:1500], "y", epochs=15)
    found = model.importances(table[1500:])["y"]
    # Shuffling a term of variance v raises the squared error from 1 to 1 + 2v.
    variances = {"strong": 9, "kind": 4, "weak": 1, "idle": 0}
    assert list(found) == list(variances)
    assert found == pytest.approx(
        {k: (1 + 2 * v) ** 0.5 - 1 for k, v in variances.items()}, abs=0.2
    )


def test_a_trend_counts_toward_its_columns_importance():
    table = SHOPS[["x", "z"]].assign(y=10 * SHOPS.x + 3 * SHOPS.z)
    model = nunn.fit_table(table, "y", epochs=1)
    assert model.targets[0].trend
    expected = {"x": 10 * 2**0.5, "z": 3 * 2**0.5}
    assert model.importances(table)["y"] == pytest.approx(expected, rel=0.1)


def test_explain_on_the_command_line(cli):
    SHOPS.to_csv("t.csv", index=False)
    cli("train", "t.csv", "--target", "low", "--target", "grade", "--epochs", 10)
    found = json.loads(cli("explain", "model.json", "t.csv", "--json").out)["targets"]
    for name, own in nunn.load("model.json").importances(SHOPS).items():
        assert found[name] == {"importances": pytest.approx(own), "findings": []}
    assert "log loss added when shuffled\nshop " in cli("explain", "model.json", "t.csv").out
    SHOPS.drop(columns="low").to_csv("bare.csv", index=False)
    assert "no column 'low'" in cli("explain", "model.json", "bare.csv", status=1).err
    nunn.MlpMatrixNN([2, 1]).save("plain.json")
    assert "trained on a table" in cli("explain", "plain.json", "t.csv", status=1).err


IS_GOOD = SHOPS.grade == "good"
SLIPS = np.arange(600) % 100 == 0


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        (IS_GOOD, (IS_GOOD ^ SLIPS).map({True: "paid", False: "open"})),
        (IS_GOOD, IS_GOOD * np.exp(SHOPS.z)),
        (IS_GOOD, SHOPS.z.where(IS_GOOD)),
        (IS_GOOD, pd.Series(pd.date_range("2020", periods=600)).where(IS_GOOD)),
        (SHOPS.grade, SHOPS.grade.str.upper() + (SHOPS.index % 20).astype(str)),
        (SHOPS.low, np.exp(2 * SHOPS.low) * (1 + SHOPS.z / 50)),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(target, leak, cli):
    table = SHOPS[["x", "shop"]].assign(after=leak, y=target)
    table.to_csv("t.csv", index=False)
    finding = "Possible target leakage: after alone"
    assert finding in cli("train", "t.csv", "--target", "y", "--epochs", 2).out
    out = cli("explain", "model.json", "t.csv").out
    assert finding in out and "--column after=ignore" in out
    with pytest.warns(UserWarning, match=finding):
        nunn.load("model.json").importances(nunn.read_table("t.csv"))


def test_a_smooth_series_and_a_customers_many_rows_are_no_leak():
    days = SHOPS[["x"]].assign(day=pd.date_range("2020", periods=600), y=SHOPS.z.cumsum())
    repeated = SHOPS[["x", "z", "grade"]][:60].rename(columns={"grade": "y"})
    for table in (days, pd.concat([repeated] * 40)):
        model = nunn.fit_table(table, "y", epochs=1)
        assert "target leakage" not in str(model.notices)
        with warnings.catch_warnings(action="error"):
            assert len(model.importances(table)["y"]) == 2


@pytest.mark.parametrize("noise", ["even", "growing", "skewed", "logarithmic"])
def test_intervals_cover_their_level(noise):
    random = np.random.default_rng(0)
    x, z, draws = random.normal(size=(3, 12_000))
    y = {
        "even": np.sin(2 * x) + z + draws / 2,
        "growing": 3 * x + np.exp(x / 2) * draws,
        "skewed": 3 * np.sin(x) + np.exp(draws / 2),
        "logarithmic": np.exp(1.5 * x + draws / 3),
    }[noise]
    table = pd.DataFrame({"x": x, "z": z, "y": y})
    model = nunn.fit_table(table[:3000], "y", epochs=12, columns={"y": "number"})
    assert model.targets[0].log == (noise == "logarithmic")
    new = table[3000:]
    for level in (0.5, 0.8, 0.9, 0.95):
        low, high = model.predict_interval(new, level=level)
        is_covered = new.y.between(low[:, 0], high[:, 0])
        assert is_covered.mean() == pytest.approx(level, abs=0.03)
    # Also where the errors are largest, and where they are least.
    assert is_covered.groupby(pd.qcut(new.x, 4), observed=True).mean().between(0.9, 0.99).all()


def test_a_row_from_after_training_gets_the_errors_of_the_latest_rows():
    days = pd.date_range("2020", periods=700)
    table = pd.DataFrame({"day": days, "y": np.random.default_rng(0).normal(size=700).cumsum()})
    low, high = nunn.fit_table(table[:600], "y", effort=0).predict_interval(table)
    assert (high - low)[600:].min() > 1.3 * (high - low)[:600].max()


def test_the_shapes_of_intervals_and_what_has_none():
    model = nunn.fit_table(SHOPS[:50], ["grade", "low", "z"], epochs=2)
    low, high = model.predict_interval(SHOPS[:7], level=0.8)
    assert low.shape == high.shape == (7, 2) and (low < high).all()
    assert model.predict_interval(SHOPS.iloc[0], 0.8)[0].tolist() == low[0].tolist()
    for level, message in [(90, "between 0 and 1"), (0.99, "support a level of at most 0.96")]:
        with pytest.raises(nunn.ConfigError, match=message):
            model.predict_interval(SHOPS, level)
    with pytest.raises(nunn.ConfigError, match="use the class probabilities"):
        nunn.fit_table(SHOPS, "grade", epochs=1).predict_interval(SHOPS)
    with pytest.raises(nunn.ConfigError, match="no held-out errors"):
        nunn.fit_table(SHOPS, "low", epochs=1, folds=1).predict_interval(SHOPS)


def test_predict_writes_intervals_and_keeps_columns_as_they_are(cli):
    names = ["007", "=1+1", "NA", "", "12345678901234567890", 'a,"b"'] * 100
    SHOPS.assign(**{"=Ref": names}).to_csv("t.csv", index=False)
    cli("train", "t.csv", "--target", "low", "--epochs", 2)
    flags = ["--keep", "=ref", "--keep", "low", "--interval", 0.9]
    out = cli("predict", "model.json", "t.csv", *flags).out
    header, *rows = csv.reader(io.StringIO(out))
    assert header == ["'=Ref", "low_kept", "prediction", "low", "high"]
    assert [row[0] for row in rows] == [name.replace("=", "'=") for name in names]
    expected = nunn.load("model.json").predict_interval(nunn.read_table("t.csv"))
    np.testing.assert_allclose(read(out)[["low", "high"]], np.hstack(expected))
    missing = cli("predict", "model.json", "t.csv", "--keep", "shops", status=1)
    assert missing.out == "" and "Did you mean 'shop'" in missing.err


def test_kept_columns_of_typed_files_and_of_plain_networks(cli):
    nunn.MlpMatrixNN([2, nunn.Layer(1, "linear")], seed=0).save("plain.json")
    ids = pd.array([2**60 + 1, None], "Int64")
    pd.DataFrame({"id": ids, "a": [1.0, 2], "b": [3.0, 4]}).to_parquet("t.parquet")
    out = cli("predict", "plain.json", "t.parquet", "--keep", "id").out
    assert [line.split(",")[0] for line in out.splitlines()] == ["id", str(2**60 + 1), ""]
    expected = nunn.load("plain.json").predict([[1, 3], [2, 4]])[:, 0]
    np.testing.assert_allclose(read(out).prediction, expected, rtol=1e-6)
    assert "a table" in cli("predict", "plain.json", "t.parquet", "--interval", 0.9, status=1).err


def test_class_weights_find_a_rare_class(cli):
    random = np.random.default_rng(0)
    x = random.normal(size=1500)
    table = pd.DataFrame({"x": x, "y": np.where(x + random.normal(size=1500) > 2.4, "bad", "ok")})
    table.to_csv("t.csv", index=False)
    train = ["train", "t.csv", "--target", "y", "--epochs", 5]

    def recall():
        return nunn.load("model.json").scores["y"]["classes"][0]["recall"]

    assert "No more accurate than a constant" in cli(*train).out
    assert recall() < 0.3
    assert "than a constant" not in cli(*train, "--class-weight", "balanced").out
    assert recall() > 0.7
    cli(*train, "--class-weight", "bad=20", "--class-weight", "ok=2")
    by_row = nunn.fit_table(table, "y", epochs=5, sample_weight=np.where(table.y == "bad", 10, 1))
    np.testing.assert_allclose(nunn.load("model.json").predict(table), by_row.predict(table), 1e-3)
    assert "Did you mean 'bad'" in cli(*train, "--class-weight", "Bad=3", status=1).err
    assert "'balanced'" in cli(*train, "--class-weight", "even", status=1).err
    assert (
        "'bad' needs a number greater than 0"
        in cli(*train, "--class-weight", "bad=-1", status=1).err
    )


@pytest.mark.parametrize(("labels", "key"), [([False, True], "true"), ([0.0, 1.0], "1")])
def test_a_config_names_a_class_that_is_not_text(labels, key, cli):
    table = SHOPS[["x"]].assign(y=np.array(labels)[(SHOPS.z > 0).astype(int)])
    table.to_parquet("t.parquet")
    Path("c.toml").write_text(f'data = "t.parquet"\ntarget = "y"\nclass_weight = {{ {key} = 9 }}')
    cli("train", "c.toml", "--epochs", 2)
    own = nunn.fit_table(table, "y", epochs=2, class_weight={labels[1]: 9})
    assert (nunn.load("model.json").predict(table) == own.predict(table)).all()
    assert own.predict(table)[:, 1].mean() > 0.8
