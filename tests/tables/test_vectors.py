"""The column type `vector`."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from exported import assert_table_agrees, in_javascript, in_python
from support import quick_model

import nunn
from nunn.errors import DataError

VECTORS = np.random.default_rng(0).normal(size=(300, 6)).round(3)
X = np.random.default_rng(1).normal(size=300).round(3)
Y = VECTORS[:, 0] * VECTORS[:, 5] + X
COLUMNS = {"v": VECTORS.tolist(), "x": X, "y": Y}


def from_parquet():
    pq.write_table(pa.table(COLUMNS), "t.parquet")
    return nunn.read_table("t.parquet")


def from_csv(cells):
    pd.DataFrame(COLUMNS | {"v": cells}).to_csv("t.csv", index=False)
    return nunn.read_table("t.csv")


SOURCES = {
    "matrix": lambda: COLUMNS | {"v": VECTORS},
    "pandas": lambda: pd.DataFrame(COLUMNS | {"v": list(VECTORS)}),
    "polars list": lambda: pl.DataFrame(COLUMNS),
    "polars array": lambda: pl.DataFrame(COLUMNS | {"v": VECTORS}),
    "arrow": lambda: pa.table(COLUMNS | {"v": pa.array(COLUMNS["v"], pa.list_(pa.float64(), 6))}),
    "parquet": from_parquet,
    "printed lists": lambda: from_csv(VECTORS.tolist()),
    "printed arrays": lambda: from_csv(list(VECTORS)),
}


@pytest.fixture(scope="module")
def model():
    return quick_model(COLUMNS)


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_model(model, source):
    data = SOURCES[source]()
    own = quick_model(data)
    assert dict(own.describe())["v"] == "vector, 6 numbers"
    assert np.array_equal(own.predict(data), model.predict(COLUMNS))


def test_it_is_learned_and_is_one_column():
    model = nunn.fit_table(COLUMNS, "y", effort=0)
    assert model.scores["y"]["r2"] > 0.8
    assert sorted(model.importances(COLUMNS)["y"]) == ["v", "x"]
    model.save("m.json")
    assert np.array_equal(nunn.load("m.json").predict(COLUMNS), model.predict(COLUMNS))


@pytest.mark.parametrize("cell", [list, tuple, np.array])
def test_a_mapping_with_one_vector_is_one_row(model, cell):
    expected = model.predict(COLUMNS)[0]
    assert np.array_equal(model.predict({"v": cell(COLUMNS["v"][0]), "x": X[0]}), expected)
    assert np.array_equal(model.predict({"V": cell(COLUMNS["v"][0]), "X": X[0]}), expected)


def test_missing_vectors_and_the_exports():
    cells = [None, [], [np.nan] * 6, *COLUMNS["v"][3:]]
    model = quick_model(pl.DataFrame(COLUMNS | {"v": cells}))
    assert model.columns[0].missing_share == 0.01
    rows = [{"v": cell, "x": 0.5} for cell in [*cells[:8], str(cells[9])]]
    assert_table_agrees(model, rows)
    for run in (in_javascript, in_python):
        [error] = run(model, [{"v": [1, 2], "x": 0}], errors=True)
        assert "a list of 6 finite numbers" in error


@pytest.mark.parametrize("cell", [[1.0, 2.0], [1, 2, 3, 4, 5, np.nan], 7, "text"])
def test_a_cell_of_another_shape_is_refused(model, cell):
    data = COLUMNS | {"v": [*COLUMNS["v"][:-1], cell]}
    for call in (quick_model, model.predict):
        with pytest.raises(DataError, match=r"column 'v' has .* row 299.*a list of 6 finite"):
            call(data)


def test_lists_of_many_lengths_are_left_out():
    cells = [own[: 1 + k % 5] for k, own in enumerate(COLUMNS["v"])]
    with pytest.warns(nunn.NunnWarning, match="'v': its lists are not numbers of one length"):
        quick_model(COLUMNS | {"v": cells})


def test_lists_of_identifiers_are_left_out_if_even_a_few_are_longer():
    cells = [[k, k + 1] for k in range(299)] + [[1, 2, 3]]
    with pytest.warns(nunn.NunnWarning, match="'v': its lists are not numbers of one length"):
        quick_model(COLUMNS | {"v": cells})


def test_arrays_that_numpy_abbreviated_are_not_taken_for_text():
    long_vectors = np.random.default_rng(0).normal(size=(300, 1200))
    with pytest.warns(nunn.NunnWarning, match=r"'v': its arrays were written as text, with \.\.\."):
        quick_model(from_csv(list(long_vectors)))


@pytest.mark.parametrize("cells", [COLUMNS["v"], list(VECTORS)], ids=["lists", "arrays"])
def test_a_vector_is_no_target_and_no_time(cells):
    frame = pd.DataFrame(COLUMNS | {"v": cells})
    with pytest.raises(DataError, match="'v' holds lists or mappings, so it cannot be a target"):
        nunn.fit_table(frame, "v")
    with pytest.raises(DataError, match="so it cannot be the time column"):
        nunn.fit_table(frame, "y", time="v")
