"""Prediction reads cells as training decided, and guesses nothing again."""

import io

import numpy as np
import pandas as pd
import pytest
from support import quick_model, write_table

import nunn
from nunn.tables.columns.schema import SchemaReader
from nunn.tables.io.objects import as_table


def trained_on(columns, separator=None):
    """From a file with that separator, or else from typed values. It is saved and loaded."""
    rows = len(next(iter(columns.values())))
    columns = columns | {"y": np.linspace(0.25, 9, rows).round(2).astype(str)}
    if separator in ("\t", ";"):
        columns["y"] = np.char.replace(columns["y"], ".", ",")
    data = write_table("train.csv", columns, separator) if separator else columns
    quick_model(data, task="regression").save(stream := io.StringIO())
    return nunn.load(io.StringIO(stream.getvalue()))


def read(model, columns, separator=None):
    table = write_table("new.csv", columns, separator) if separator else as_table(columns)
    features, _ = SchemaReader(model.schema, labelled=False).read(table)
    return features.values.T.tolist()


@pytest.fixture
def german():
    return trained_on({"a": ["5.000", "7.500", "1.250"], "b": ["2,0", "0,5", "1,5"]}, "\t")


def test_a_file_that_proves_nothing_is_read_as_training_was(german):
    assert read(german, {"a": ["5.000"], "b": ["2"]}, "\t") == [[5000], [2]]
    assert read(german, {"a": ["5.000"], "b": [2.5]}) == [[5000], [2.5]]
    assert read(german, {"a": ["5.000"], "b": ["2"], "unused": ["0.5"]}, "\t") == [[5000], [2]]


def test_a_file_that_proves_another_mark_is_read_with_it(german):
    assert read(german, {"a": ["5.000"], "b": ["0.5"]}, ",") == [[5], [0.5]]
    with pytest.warns(UserWarning, match=r"read with '\.', as other cells show"):
        german.predict(nunn.read_table("new.csv"))


def test_one_quoted_comma_does_not_multiply_the_other_rows():
    model = trained_on({"a": ["1.25", "1500.5", "7.125"]}, ",")
    with pytest.raises(nunn.DataError, match="do not settle"):
        read(model, {"a": ["1.234", "2.500", "2,5"], "unused": [1, 2, 3]}, ",")


def test_one_stray_mark_changes_no_other_cell(german):
    columns = {"a": ["5.000", "6.000"], "b": ["0,5", "0.5"]}
    assert read(german, columns, "\t") == [[5000, 6000], [0.5, 0.5]]
    with pytest.raises(nunn.DataError, match=r"'5\.000' at line 2 .* decimal=','"):
        read(german, {"a": ["5.000", "0,5", "0.5"], "b": [1, 2, 3]}, "\t")


def test_a_proof_that_comes_too_late_for_a_stream_is_refused(german, cli, monkeypatch):
    monkeypatch.setattr("nunn.tables.io.files.STREAMED_BLOCK", 1000)
    german.save("m.json")
    write_table("new.csv", {"a": ["5.000"] * 2000, "b": [2] * 1999 + [0.5]})
    refusal = cli("predict", "m.json", "new.csv", status=1)
    assert ("--decimal" in refusal.err, refusal.out) == (True, "")
    assert cli("predict", "m.json", "new.csv", "--decimal", ".").out.count("\n") == 2001


def test_a_block_that_shows_nothing_keeps_the_mark_of_those_before_it(cli, monkeypatch):
    monkeypatch.setattr("nunn.tables.io.files.STREAMED_BLOCK", 1000)
    model = quick_model({"a": [1.5, 2.0, 3.0], "b": [1.0, 2.0, 4.0], "y": [0.5, 1.5, 2.5]})
    model.save("m.json")
    write_table("new.tsv", {"a": ["1.234", *[2] * 2000], "b": [2] * 2001}, "\t")
    first = cli("predict", "m.json", "new.tsv").out.splitlines()[1]
    assert float(first) == model.predict({"a": 1.234, "b": 2})


@pytest.mark.parametrize(
    ("trained", "fits", "value", "misfits"),
    [
        (["2.5%", "3%"], ["2.5 %"], 0.025, ["2.5", 2.5, "$2"]),
        (["2.5", "3"], ["$2.5", 2.5], 2.5, ["2.5%", "2.5 kg", pd.Timedelta(1, "s")]),
        (["70 kg", "80 kg"], ["75kg", "75", 75], 75, ["75 lb", "75%"]),
        (["$70", "$80"], ["75", "75 $"], 75, ["€75"]),
    ],
)
def test_a_unit_is_obeyed(trained, fits, value, misfits):
    model = trained_on({"a": trained}, ",")
    assert read(model, {"a": fits}) == [[value] * len(fits)]
    for cell in misfits:
        with pytest.raises(nunn.DataError, match=r"column 'a' has .* at row 0"):
            model.predict({"a": cell})


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%d/%m/%y"])
def test_a_short_year_falls_near_those_of_training(form):
    births = pd.date_range("1940-01-20", "1999-12-31", periods=50)
    model = trained_on({"born": list(births.strftime(form))}, ",")
    assert read(model, {"born": ["15/03/55", "15/03/02"]}) == read(
        model, {"born": ["1955-03-15", "2002-03-15"]}
    )


def test_day_and_month_swap_only_on_ample_proof():
    model = trained_on({"d": ["25/01/1970", "26/02/1970"]}, ",")
    assert read(model, {"d": ["01/02/70", "1970-02-01"]}) == [[31, 31]]
    assert read(model, {"d": ["01/02/70", "01/13/70", "01/14/70", "01/15/70"]}) == [[1, 12, 13, 14]]
    with pytest.raises(nunn.DataError, match=r"'01/02/1970' at row 0.* day first or month first"):
        read(model, {"d": ["01/02/1970", "02/25/1970"]})


def test_a_duration_is_the_same_in_any_unit():
    waits = np.array([90, 3600, 7], "timedelta64[s]")
    model = trained_on({"wait": waits.astype("timedelta64[ns]")})
    for cells in [waits.astype("m8[us]"), pd.Series(waits), waits.tolist(), list(waits)]:
        assert read(model, {"wait": cells}) == [[90, 3600, 7]]
    assert read(model, {"wait": ["0 days 00:01:30"]}, ",") == [[90]]
    with pytest.raises(nunn.DataError, match="not a duration"):
        model.predict({"wait": 90})


def test_a_time_with_no_zone_is_in_the_zone_of_training():
    times = pd.Series(pd.to_datetime(["2024-01-01 12:00", "2024-07-01 12:00"]))
    berlin = times.dt.tz_localize("Europe/Berlin")
    model = trained_on({"at": berlin})
    expected = [(berlin.map(pd.Timestamp.timestamp) / 86_400).tolist()]
    for cells in [times, times.astype(str), berlin.dt.tz_convert("Asia/Tokyo"), list(berlin)]:
        assert read(model, {"at": cells}) == expected
    with pytest.raises(nunn.DataError, match="and no zone"):
        read(trained_on({"at": times}), {"at": berlin})
    with pytest.raises(nunn.DataError, match="and its zone"):
        read(trained_on({"at": berlin.astype(str)}, ","), {"at": times})


def test_a_level_is_found_in_any_spelling_that_only_it_can_mean():
    model = trained_on({"g": ["3.00", "AA", "Aa", "Hills", "007"] * 4}, ",")
    assert model.columns[0].levels == ["007", "3.00", "AA", "Aa", "Hills"]
    assert read(model, {"g": [3, "3", 7.0, "Aa", " hills", "aa"]}) == [[1, 1, 0, 3, 4, -1]]


def test_one_column_cannot_stand_for_two():
    model = trained_on({"x": [1.5, 2, 4], "X": [5.5, 1, 2]})
    with pytest.raises(nunn.DataError, match="needs both 'x' and 'X'"):
        model.predict({"x": 1})


def test_a_value_far_outside_training_is_predicted_with_a_note(cli):
    model = trained_on({"metres": [1.5, 2.0, 1.7]})
    with pytest.warns(UserWarning, match="'metres' lies far outside"):
        assert np.isfinite(model.predict({"metres": 180})).all()
    model.save("m.json")
    write_table("new.csv", {"metres": [2.2, 180]})
    result = cli("predict", "m.json", "new.csv")
    assert result.out.count("\n") == 3
    assert "training saw in 1 of 2 rows" in result.err and "'180' at line 3" in result.err
