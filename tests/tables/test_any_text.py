"""Properties that hold whatever the cells are."""

import csv
import io
import tracemalloc
from contextlib import redirect_stdout, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import quick_model, write_table

import nunn
from nunn.cli import main
from nunn.tables.io.fast_csv import split_even_lines

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = 24
COLUMNS = {
    "number": [f"{k * k % 13}.5" for k in range(ROWS)],
    "german": [f"{1 + k % 5}.000" if k % 2 else f"{k},5" for k in range(ROWS)],
    "percent": [f"{k}%" for k in range(ROWS)],
    "level": ["AA", "Aa", "3.00", "NA"] * 6,
    "flag": ["yes", "no"] * 12,
    "day": [f"{1 + k}/03/{50 + k}" for k in range(ROWS)],
    "clock": [f"{k}:30" for k in range(ROWS)],
    "wait": [f"{9 * k}:00:30" for k in range(ROWS)],
    "y": [f"{k * 1.5}" for k in range(ROWS)],
    "label": ["a", "b", "c"] * 8,
}
PIECES = [
    *'0159.,-+eE%$:/ "\n\t\0;()TZ',
    "inf",
    "nan",
    "1e308",
    "1e-320",
    "99",
    "2024",
    "٣",
    "²",
    "Jan",
    "pm",
]
MOMENTS = st.datetimes().flatmap(
    lambda moment: st.sampled_from([str(moment), f"{moment}+23:59", f"{moment:%d/%m/%y %H:%M}"])
)
TEXTS = st.one_of(
    st.text(max_size=8),
    st.lists(st.sampled_from(PIECES), max_size=7).map("".join),
    st.floats().map(repr),
    MOMENTS,
)
NAMES = st.sampled_from(list(COLUMNS))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    table = write_table(tmp_path_factory.mktemp("any") / "t.csv", COLUMNS, ";")
    return quick_model(table, ["y", "label"], columns={"y": "number"})


def with_cells(name, texts):
    return COLUMNS | {name: [*texts, *COLUMNS[name][len(texts) :]]}


@pytest.mark.slow
@settings(max_examples=300)
@given(NAMES, st.lists(TEXTS, min_size=1, max_size=4), st.sampled_from([1, 6]), st.booleans())
def test_any_text_in_training_gives_a_model_or_a_nunn_error(name, texts, copies, in_file):
    columns = with_cells(name, texts * copies)
    with suppress(nunn.NunnError):
        data = write_table("t.csv", columns, ";") if in_file else columns
        trained = quick_model(data, ["y", "label"], epochs=1)
        trained.save(io.StringIO())
        assert np.isfinite(trained.predict(data)).all()


@settings(max_examples=400)
@given(NAMES, st.lists(TEXTS, min_size=1, max_size=3), st.booleans())
def test_any_text_at_prediction_gives_a_value_or_a_nunn_error(model, name, texts, in_file):
    columns = with_cells(name, texts)
    with suppress(nunn.NunnError):
        data = write_table("t.csv", columns, ";") if in_file else columns
        assert np.isfinite(model.predict(data)).all()
        assert np.isfinite(model.evaluate(data)["y"]["rmse"])


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*PIECES, ",", "\n", "\r", "a,b\n", "Total"])), st.booleans())
def test_any_file_gives_a_table_or_a_nunn_error(pieces, header):
    Path("t.csv").write_text("".join(pieces), "utf-8", newline="")
    with suppress(nunn.NunnError):
        table = nunn.read_table("t.csv", header=None if header else False)
        assert {len(cells) for cells in table.columns.values()} == {len(table)}


def cells_like(name):
    """Cells that are written as training's were, many of them in doubt if they stood alone."""
    more = {
        "number": ["1.234", "1,234", "7", "", "1,234.5"],
        "german": ["1.234", "1,234", "7", "NA", "1.234,5"],
        "level": ["aa", "3", "", "new"],
        "day": ["01/02/03", "2001-02-03", "?"],
    }
    return st.sampled_from(COLUMNS[name] + 10 * more.get(name, []))


@settings(max_examples=60)
@given(st.lists(st.fixed_dictionaries({name: cells_like(name) for name in COLUMNS}), min_size=2))
def test_a_rows_prediction_does_not_depend_on_the_other_rows(model, rows):
    def predicted(some):
        columns = {name: [row[name] for row in some] for name in COLUMNS}
        return model.predict(write_table("t.csv", columns, ";"))

    np.testing.assert_array_equal(predicted(rows), np.vstack([predicted([row]) for row in rows]))


CELLS = st.one_of(st.text('ab é,"', max_size=4), st.sampled_from(["x" * 8, "x" * 9, "x" * 70]))


@settings(max_examples=300)
@given(st.lists(st.lists(CELLS, min_size=3, max_size=3), min_size=1), st.booleans())
def test_the_quick_split_gives_the_cells_of_the_csv_module(rows, is_well_formed):
    chunk = "".join(",".join(row) + "\n" for row in rows)
    if is_well_formed:
        csv.writer(stream := io.StringIO(), lineterminator="\n").writerows(rows)
        chunk = stream.getvalue()
    columns = split_even_lines(chunk, ",", 3)
    assert columns is not None or not is_well_formed
    if columns is not None:
        expected = csv.reader(io.StringIO(chunk), skipinitialspace=True)
        found = zip(*(cells.values.take(cells.places).tolist() for cells in columns), strict=True)
        assert list(map(list, found)) == [[cell.strip() for cell in row] for row in expected]


@pytest.mark.parametrize("least_threaded", [0, 1000])
def test_blocks_do_not_change_what_is_read(least_threaded, monkeypatch):
    monkeypatch.setattr("nunn.tables.io.separated.MIN_THREADED_BLOCK", least_threaded)
    rows = [f'{k},"two\nlines, {k}"\n' if k % 97 == 0 else f"{k},x\n" for k in range(3000)]
    Path("t.csv").write_text("a,b\n" + "".join(rows) + "\n" * 900)
    monkeypatch.setattr("nunn.tables.io.files.WHOLE_BLOCK", 100)
    monkeypatch.setattr("nunn.tables.io.separated.MIN_BLOCK_LINES", 1)
    table = nunn.read_table("t.csv")
    assert table["a"].values[table["a"].places].astype(int).tolist() == list(range(3000))
    assert table.cell("b", 2999) == "column 'b' has 'x' at line 3032 of t.csv"


def test_blocks_and_threads_do_not_change_a_prediction(model, monkeypatch):
    columns = {name: cells * 100 for name, cells in COLUMNS.items()}
    monkeypatch.setattr("nunn.tables.columns.features.BLOCK_BYTES", 1)
    np.testing.assert_array_equal(model.predict(columns), np.tile(model.predict(COLUMNS), (100, 1)))


def test_predict_takes_the_same_memory_for_ten_times_the_rows(model, monkeypatch):
    monkeypatch.setattr("nunn.tables.io.files.STREAMED_BLOCK", 1 << 15)
    monkeypatch.setattr("nunn.cli.predict.SPOOL_BYTES", 1 << 15)
    model.save("m.json")
    peaks = []
    for copies in (100, 1000):
        write_table("t.csv", {name: cells * copies for name, cells in COLUMNS.items()}, ";")
        tracemalloc.start()
        with Path("out.csv").open("w") as out, redirect_stdout(out):
            assert main.run(main.nunn, ["predict", "m.json", "t.csv"]) == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert Path("out.csv").read_text().count("\n") == 1 + ROWS * copies
    assert peaks[1] < 1.2 * peaks[0]
