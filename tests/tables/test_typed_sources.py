"""A typed source is believed."""

from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import quick_model

import nunn
from nunn.estimators import NunnClassifier, NunnRegressor

ROWS = np.arange(48)
VALUES = {
    "count": [None if k == 5 else k % 7 for k in ROWS.tolist()],
    "price": [Decimal(k * k % 31) / 4 for k in ROWS.tolist()],
    "land": [None if k == 7 else ["NA", "null", "fr"][k % 3] for k in ROWS],
    "zip": [str(10_000 + k % 4) for k in ROWS],
    "flag": [None if k == 9 else bool(k % 2) for k in ROWS],
    "day": [date(2024, 1, 1 + k % 28) for k in ROWS],
    "clock": [time(k % 24, 30) for k in ROWS],
    "wait": [timedelta(minutes=k % 11) for k in ROWS.tolist()],
    "tags": [["a"] * (k % 3) for k in ROWS],
    "y": np.sin(ROWS).tolist(),
}
SOURCES = {
    "mapping": dict,
    "records": lambda values: pd.DataFrame(values, dtype=object).to_dict("records"),
    "mappings by row": lambda values: pd.DataFrame(values, dtype=object).to_dict(),
    "pandas": pd.DataFrame,
    "pandas, nullable": lambda values: pd.DataFrame(values).convert_dtypes(),
    "pandas, over Arrow": lambda values: pa.table(values).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars, lazy": pl.LazyFrame,
    "Arrow": pa.table,
    "Arrow batch": pa.record_batch,
    "Arrow columns": lambda values: {name: pa.array(each) for name, each in values.items()},
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_model(source):
    data = SOURCES[source](VALUES)
    model = quick_model(data)
    assert model.describe()[1:] == [
        ("count", "number, with missing values"),
        ("price", "number"),
        ("land", "category, 3 levels, with missing values"),
        ("zip", "category, 4 levels"),
        ("flag", "boolean, with missing values"),
        ("day", "date"),
        ("clock", "time"),
        ("wait", "duration"),
        ("tags", "text, up to 32 tokens, with missing values"),
    ]
    np.testing.assert_array_equal(model.predict(data), quick_model(VALUES).predict(VALUES))


def test_a_category_of_whole_numbers_is_a_category():
    random = np.random.default_rng(0)
    codes = random.integers(0, 60, 1200)
    y = random.normal(size=60)[codes]
    for column in [pd.Categorical(codes), pa.array(codes).dictionary_encode()]:
        model = nunn.fit_table({"code": column, "y": y}, "y", epochs=15, folds=1)
        assert model.evaluate({"code": codes, "y": y})["y"]["r2"] > 0.95


def test_one_row_is_matched_by_name_and_its_other_values_are_ignored():
    frame = pd.DataFrame(VALUES)
    model = quick_model(frame)
    expected = model.predict(frame)[5]
    backwards = frame[frame.columns[::-1]]
    for row in [
        backwards.iloc[5],
        backwards.iloc[5].to_dict(),
        pl.DataFrame(VALUES).row(5, named=True),
    ]:
        np.testing.assert_array_equal(model.predict(row), expected, strict=True)


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        ["01", "02"],
        ["2.1", "2.10"],
        ["A", "a"],
        ["", "NA", "null"],
        [0.0, 1.0],
        [-1, 2**60 + 1],
    ],
)
@pytest.mark.parametrize("source", [dict, pd.DataFrame, pl.DataFrame])
def test_labels_come_back_exactly_as_given(labels, source):
    numbers = ROWS % len(labels)
    data = source({"x": numbers * 1.5, "y": [labels[k] for k in numbers]})
    model = quick_model(data, epochs=30)
    found = model.classify(data).tolist()[: len(labels)]
    assert [(type(label), label) for label in found] == [(type(label), label) for label in labels]
    assert model.evaluate(data)["y"]["accuracy"] == 1


@pytest.mark.parametrize("estimator", [NunnClassifier, NunnRegressor])
def test_the_estimators_are_told_what_the_command_is(estimator):
    x, y = np.column_stack([ROWS % 5, np.where(ROWS % 9, ROWS, -200)]), ROWS % 2
    for data, key in [(x, 0), (x, "x0"), (pl.DataFrame(x, ["a", "b"]), "a")]:
        fitted = estimator(columns={key: "category"}, gaps=[-200], epochs=1, folds=1).fit(data, y)
        kinds = [column.describe() for column in fitted.model_.columns]
        assert kinds == ["category, 5 levels", "number, with missing values"]
        assert len(fitted.predict(data)) == len(y)


def test_repeated_names_are_refused():
    with pytest.raises(nunn.DataError, match="same name"):
        quick_model(pd.DataFrame([[1, 2, 3]], columns=["a", "a", "y"]))
