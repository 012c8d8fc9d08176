"""The data decides what is an input and how a target is learned. A name only breaks a tie."""

import csv
import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import quick_model, write_table

import nunn
from nunn.tables.columns.identifiers import PEOPLE, ROW_NUMBER, ROW_NUMBER_NAMES
from nunn.tables.columns.targets import Target


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("cycle", np.arange(1, 301)),
        ("Cycle_Index", np.arange(1, 301)),
        ("temperature", np.arange(200)),
        ("Reynolds number", np.arange(100, 30_000, 100)),
    ],
)
def test_a_counter_that_decides_the_target_is_an_input(name, values, random):
    noise, idle = random.normal(size=(2, len(values)))
    y = np.exp(-3 * values / values.max()) + 0.02 * noise
    model = nunn.fit_table({name: values, "idle": idle, "y": y}, "y", effort=0)
    assert model.notices == [] and model.scores["y"]["r2"] > 0.97


def test_a_counter_that_only_acts_through_another_column_is_an_input(random):
    x, step = random.normal(size=600), np.arange(600)
    table = {"step": step, "x": x, "y": x * (step - 300) / 100 + random.normal(0, 0.3, 600)}
    assert quick_model(table).left_out == {}


@pytest.mark.parametrize("name", ["Id", "S.No", "index", "PassengerId", "order_id"])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_row_number_in_a_file_that_is_sorted_by_class_is_left_out(name, is_shuffled, random):
    table = pd.DataFrame({name: range(150), "x": random.random(150), "y": np.repeat([*"abc"], 50)})
    table = table.sample(frac=1, random_state=0) if is_shuffled else table
    assert quick_model(table).left_out == {name: ROW_NUMBER}


@cache
def predictions(column, name):
    """Of a table with a useful counter, a useless one, and keys as text and as numbers."""
    random = np.random.default_rng(0)
    key, effects = random.permutation(240) // 4, random.normal(size=60)
    table = pd.DataFrame({"useful": range(240), "useless": random.permutation(240), "number": key})
    table["text"] = [f"k{number}" for number in key]
    table["y"] = np.sin(table.useful / 40) + effects[key] / 3 + random.normal(0, 0.1, 240)
    table = table.rename(columns={column: name})
    return nunn.fit_table(table, "y", epochs=2, folds=2).predict(table).tolist()


WORDS = ["cycle", "day", "date", "timestamp", "website", "store", "sku", "birth", "type", "t"]
NAMES = st.one_of(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map("_".join),
    st.text("abcdefghijklmnopqrstuvwxz", min_size=1, max_size=8),
).filter(
    lambda name: name not in {*PEOPLE, *ROW_NUMBER_NAMES, "useful", "useless", "number", "text"}
)


@settings(max_examples=12)
@given(st.sampled_from(["useful", "useless", "number", "text"]), NAMES)
@example("useful", "website_id")
@example("useless", "cycle")
@example("number", "sku_id")
@example("text", "unique_id")
def test_renaming_a_column_changes_no_prediction(column, name):
    assert predictions(column, name) == predictions("text", "text")


@pytest.mark.parametrize("written", ["s{}".format, int])
def test_a_series_key_is_an_input_under_every_name(written, random):
    series, month = np.divmod(np.arange(1440), 24)
    y = random.normal(100, 30, 60)[series] + random.normal(0, 3, 1440)
    scores = []
    for name in ("store_id", "sku_id", "unique_id", "customer_id"):
        table = {name: list(map(written, series)), "month": month, "y": y}
        model = nunn.fit_table(table, "y", time="month", epochs=15, folds=3)
        assert model.known_scores == {}
        scores.append(model.scores["y"]["rmse"])
    assert len(set(scores)) == 1 and scores[0] < 5


@pytest.mark.parametrize("marked", ["<5", "{}#", "---", ">{}", "{}*"])
@pytest.mark.parametrize("target", ["a", "b"])
def test_numbers_with_marks_are_numbers_or_the_cell_is_named(marked, target, random):
    numbers = random.uniform(5, 90, 300).round(1)
    cells = [marked.format(value) if k % 6 == 5 else value for k, value in enumerate(numbers)]
    table = write_table("t.csv", {"a": cells, "b": random.random(300)})
    if marked == "---":
        assert "category" not in str(quick_model(table, target).describe())
        assert quick_model(table, target).left_out == {}
    else:
        with pytest.raises(nunn.DataError, match=r"column 'a' has .* at line 7"):
            quick_model(table, target)


def test_a_second_unit_counts_as_missing_and_is_never_taken_for_the_first(random):
    values = random.uniform(10, 30, 300).round(2)
    cells = [f"{v} km/kg" if k % 100 == 7 else f"{v} kmpl" for k, v in enumerate(values)]
    table = {"mileage": [*cells[:-1], " kmpl"], "y": values}
    with pytest.warns(nunn.NunnWarning, match="its cells in km/kg count as missing"):
        model = quick_model(table, columns={"mileage": "number"})
    first, second, missing = model.predict({"mileage": ["29 kmpl", "29 km/kg", None]})
    assert first != second == missing
    with pytest.raises(nunn.DataError, match="written with kmpl"):
        model.predict({"mileage": "29 mpg"})


def test_codes_that_are_mostly_digits_are_a_category(random):
    codes = [*map(str, random.integers(250, 330, 600)), "V56"]
    table = write_table("t.csv", {"code": codes, "y": random.random(601)})
    assert quick_model(table).columns[0].kind == "category"


@pytest.mark.parametrize("words", [["No", "No", None], ["No", "Yes", "No"]])
def test_a_new_word_among_yes_and_no_is_predicted_with_a_notice(words, random):
    model = quick_model({"drug": words * 30, "x": random.random(90), "y": random.random(90)})
    rows = {"drug": ["Steady"] * 30, "x": 30 * [0.5]}
    with pytest.warns(nunn.NunnWarning, match="'drug' .* neither true nor false.*'Steady'"):
        assert np.isfinite(model.predict(rows)).all()
    with pytest.raises(nunn.DataError, match="'Steady', which is not true or false"):
        quick_model(rows | {"y": range(30)}, columns={"drug": "boolean"})


@pytest.mark.parametrize("loss", [None, "mse"])
@pytest.mark.parametrize("growth", [0, 1])
def test_segments_with_equal_means_get_equal_predictions(loss, growth, random):
    spread, x = random.choice([0.2, 1.2], 6000), random.normal(size=6000)
    y = 1000 * np.exp(growth * x + spread * random.normal(size=6000) - spread**2 / 2)
    table = pd.DataFrame({"segment": spread.astype(str), "x": x, "y": y})
    model = nunn.fit_table(table, "y", loss=loss, epochs=12)
    assert model.targets[0].log or not growth
    means = table.assign(predicted=model.predict(table)).groupby("segment").mean()
    np.testing.assert_allclose(means.predicted, means.y, rtol=0.1)


def test_a_log_scale_that_loses_on_held_out_rows_is_not_used(random, monkeypatch):
    spread, x = random.choice([0.2, 1.2], 6000), random.normal(size=6000)
    y = np.exp(x / 2 + spread * random.normal(size=6000) - spread**2 / 2)
    table = {"spread": spread, "x": x, "y": y}
    assert quick_model(table).targets[0].log
    # With squared error in place of the log link, it gives each segment's median.
    monkeypatch.setattr(Target, "network_loss", lambda self, loss: loss)
    assert not quick_model(table).targets[0].log


@pytest.mark.parametrize("share", [0.03, 0.008])
def test_large_rows_that_a_column_marks_are_learned_and_scored(share, random):
    x, is_large = random.normal(size=6000), random.random(6000) < share
    y = (100 + 10 * x + random.normal(0, 2, 6000)) * np.where(is_large, 60, 1)
    table = pd.DataFrame({"x": x, "bulk": is_large, "y": y})
    model = nunn.fit_table(table[:3000], "y", effort=0)
    assert model.scores["y"]["rows"] == 3000
    assert min(model.scores["y"]["r2"], model.evaluate(table[3000:])["y"]["r2"]) > 0.95


@pytest.mark.parametrize("loss", ["quantile", "mae", "huber", "mse", "poisson", "cross_entropy"])
def test_a_named_loss_decides_the_task(loss, random):
    for y in (random.integers(1, 6, 200), random.poisson(1, 200)):
        model = quick_model({"x": random.random(200), "y": y}, loss=loss)
        assert bool(model.targets[0].classes) == (loss == "cross_entropy")


@pytest.mark.parametrize(
    ("step", "written", "expected"),
    [
        ("1D", "%Y-%m-%d", "2024-01-31"),
        ("1D", "%Y-%m-%dT%H:%M+02:00", "2024-01-30T22:00:00Z"),
        ("1min", "%Y-%m-%d %H:%M", "2024-01-01T00:30:00"),
        ("1min", "%H:%M", "00:30:00"),
        ("1min", "1 day %H:%M:%S", "24:30:00"),
    ],
)
def test_a_predicted_date_or_time_is_written_as_one(step, written, expected, cli):
    moments = pd.date_range("2024-01-01", periods=60, freq=step)
    write_table("t.csv", {"x": range(60), "y": moments.strftime(written)})
    cli("train", "t.csv", "--target", "y", "--epochs", 2, "--report", "r.html")
    out = cli("predict", "model.json", "t.csv", "--interval", 0.5).out
    assert list(csv.reader(io.StringIO(out)))[31] == [expected] * 3
