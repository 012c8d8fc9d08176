"""Exports read a table's cells as nunn does, or refuse them."""

import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exported import (
    assert_close,
    assert_table_agrees,
    in_c,
    in_javascript,
    in_onnx,
    in_python,
    rows_of,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from support import quick_model, write_table

import nunn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = 60
START = datetime.datetime(2021, 12, 20, 6, 30)


def moment(k):
    return START + datetime.timedelta(hours=173 * k)


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def one_of(*texts):
    return lambda k: texts[k % len(texts)]


# How a column might write the cell for a whole number k, from 0 to 49.
WRITERS = {
    "plain": lambda k: f"{k * k / 7 - 90:.2f}",
    "tiny": lambda k: f"{k * 1.3e-9:E}",
    "unix": lambda k: str(1_700_000_000 + 7 * k),
    "mostly zero": lambda k: str(max(0, k - 30) * 1.5),
    "thousands": lambda k: f"{k * 913:,}.5" if k % 2 else f"{k * 913:,}",
    "german": lambda k: german(k * 77.7 - 1500) if k % 3 else f"{1 + k}.000",
    "money": lambda k: f"${k * 99.5:,.2f}" if k % 3 else f"(${k + 1}.00)",
    "euros": lambda k: f"\u2212{k},5 €",
    "percent": lambda k: f"{k / 4}%" if k else "0",
    "weight": lambda k: f"{k} lb" if k < 2 else f"{k} lbs",
    "flag": one_of("Yes", "no", "NO", "yes"),
    "day": lambda k: f"{moment(k):%Y-%m-%d}",
    "compact": lambda k: f"{moment(k):%Y%m%d}",
    "stamp": lambda k: f"{moment(k):%Y-%m-%dT%H:%M:%S}.25",
    "zoned": lambda k: f"{moment(k)}{['+05:30', '-0330', 'Z'][k % 3]}",
    "british": lambda k: f"{moment(k):%d/%m/%Y}",
    "american": lambda k: f"{moment(k):%m/%d/%y %I:%M %p}",
    "dotted": lambda k: f"{moment(k):%d.%m.%Y}",
    "worded": lambda k: f"{moment(k):%a, %B %d, %Y}",
    "yearly": lambda k: f"01/01/{1980 + k}",
    "clock": lambda k: f"{moment(k):%I:%M %p}",
    "wait": lambda k: f"{k} days, {k % 24}:00:30" if k % 2 else f"{9 * k}:00:30",
    "spellings": lambda k: "Hills" if k == 7 else ["hills", "town", " town\u00a0"][k % 3],
    "regions": one_of("NA", "EU", "AS"),
    "alleles": one_of("AA", "Aa", "aa"),
    "codes": one_of("01", "002", "3+", "1.0", "1e3"),
    "shops": lambda k: f"shop {k % 15}",
    "hostile": one_of("</script>", "__proto__", "'''\"\"\"\\", "${a}`{{b}}`", "é\u2028*/??/", "😀"),
}
NAMES = ["__proto__", "constructor", "</script><!--", "{{ 7 }}\\", "'''\"\"\"", "é\u2028😀", "a b"]


def table_of(writers, random, names=None, gap=None):
    columns = {}
    y = np.zeros(ROWS)
    for name, writer in zip(names or writers, writers, strict=False):
        numbers = random.integers(50, size=ROWS)
        columns[name] = list(map(WRITERS[writer], numbers.tolist()))
        y += np.sin(numbers)
        if gap is not None:
            columns[name][random.integers(ROWS)] = gap
    return columns | {"y": y.round(3), "label": np.where(y > np.median(y), "</script>", "b")}


@settings(max_examples=15)
@given(
    st.lists(st.sampled_from(list(WRITERS)), min_size=2, max_size=6),
    st.permutations(NAMES),
    st.sampled_from([None, "", "NA", "?", "-200"]),
    st.sampled_from([["y"], ["label"], ["label", "y"]]),
    st.integers(0, 99),
)
def test_random_schemas_on_the_training_tables_own_cells(writers, names, gap, targets, seed):
    columns = table_of(writers, np.random.default_rng(seed), names, gap)
    table = write_table("t.csv", columns, separator="\t")
    model = quick_model(table, targets, epochs=20, folds=1 + seed % 2, gaps=["-200"])
    assert_table_agrees(model, rows_of("t.csv", "\t"), model.predict(table))


def test_every_way_of_writing_at_once():
    table = write_table("t.csv", table_of(WRITERS, np.random.default_rng(0), gap="N/A"), "\t")
    model = quick_model(table, "y", epochs=20)
    assert len(model.columns) == len(WRITERS) + 1
    for run in (in_javascript, in_python):
        assert_close(run(model, rows_of("t.csv", "\t")), model.predict(table))


ODD_CELLS = [
    *["", " ", "na", "None", "-", "12", " 12 ", "-0", "1,234", "1.234", "1,5", "1 234,5", "1e999"],
    *["12%", "$-3", "(5)", "(5", "5 kg", "5 lbs", "inf", "0x10", ".", ".5", "5.", "1_000"],
    *[
        "T",
        "HILLS",
        "aA",
        "1",
        "1.00",
        "SHOP  3",
        "2024-02-30",
        "2024-02-29",
        "2024-13-01",
        "24:00",
    ],
    *["03/04/2022", "13/04/2022", "04/13/22", "2022-03-04T25:00", "2022-03-04 10:00+01:00"],
    *["2022-03-04T10:00Z", "4th Mar 2022", "Smarch 4, 2022", "0:30 pm", "12:30 am", "-1:02:03"],
]


@pytest.mark.parametrize("run", [in_javascript, in_python])
def test_a_cell_that_training_never_saw_is_read_as_nunn_reads_it_or_is_refused(run):
    table = write_table("t.csv", table_of(WRITERS, np.random.default_rng(0), gap=""), "\t")
    model = quick_model(table, "y", epochs=20)
    usual = dict.fromkeys(model.names, "")
    names = ["plain", "german", "percent", "weight", "flag", "day", "zoned", "american", "yearly"]
    names += ["clock", "wait", "spellings", "regions", "alleles", "codes", "shops"]
    cases = [(name, cell) for name in names for cell in ODD_CELLS]
    results = run(model, [usual | {name: cell} for name, cell in cases], errors=True)
    read = [(case, own) for case, own in zip(cases, results, strict=True) if isinstance(own, list)]
    assert len(cases) / 3 < len(read) < 2 * len(cases) / 3
    for (name, cell), outputs in read:
        assert outputs == pytest.approx(model.predict(usual | {name: cell}), abs=1e-5), (name, cell)
    assert "'plain'" in results[ODD_CELLS.index("inf")].replace('"', "'")
    assert "plain" in run(model, [{"y": 1}], errors=True)[0]


def test_typed_cells():
    random = np.random.default_rng(0)
    numbers = random.integers(50, size=ROWS)
    frame = pd.DataFrame(
        {
            "when": pd.to_datetime(list(map(moment, numbers.tolist()))).tz_localize("Asia/Tokyo"),
            "wait": pd.to_timedelta(numbers * 9000 - 90_000, "s"),
            "size": pd.array(numbers, "Int64"),
            "grade": pd.Categorical(np.float32([1, 2.5, 1e-7])[numbers % 3]),
            "flag": numbers > 20,
            "y": np.sin(numbers),
        }
    )
    frame.iloc[3, :4] = None
    model = quick_model(frame, epochs=20)
    expected = model.predict(frame)
    assert_close(in_python(model, frame.to_dict("records")), expected)
    plain = frame.assign(when=frame.when.dt.strftime("%FT%T%z"), wait=frame.wait.dt.total_seconds())
    rows = plain.astype(object).where(plain.notna(), None).to_dict("records")
    assert_close(in_javascript(model, rows), expected)
    [error] = in_javascript(model, [rows[0] | {"when": "2022-01-01 10:00"}], errors=True)
    assert "with a zone" in error


def test_a_told_date_format():
    days = [moment(k) for k in range(ROWS)]
    columns = {"day": [f"{day:%y.%m.%d %Hh%M}" for day in days], "y": np.sin(np.arange(ROWS) / 9)}
    table = write_table("t.csv", columns)
    model = quick_model(table, columns={"day": "%y.%m.%d %Hh%M"}, epochs=20)
    assert_table_agrees(model, rows_of("t.csv"), model.predict(table))


def test_cells_that_could_pass_for_others_are_read_rightly_or_refused():
    days = [f"{moment(k):%y%m%d}" for k in range(ROWS)]
    shares = [f"{k}%" for k in range(ROWS)]
    table = {"day": days, "share": shares, "kind": ["a", "b"] * 30, "y": np.sin(range(ROWS))}
    model = quick_model(table, columns={"day": "%y%m%d"})
    row = {"day": 220205, "share": 0.18, "kind": "a"}
    for run in (in_javascript, in_python):
        rows = [row, row | {"share": 18}, row | {"kind": ["a", "b"]}]
        outputs, percent, several = run(model, rows, errors=True)
        assert outputs == pytest.approx(model.predict(row | {"share": "18%"}), abs=1e-6)
        assert "12%" in percent and "kind" in several
    weeks = table | {"day": [f"{moment(k):%G-%V-%u}" for k in range(ROWS)]}
    with pytest.raises(nunn.ConfigError, match="cannot read the %G"):
        nunn.export(quick_model(weeks, columns={"day": "%G-%V-%u"}), "m.py")


def test_a_code_for_a_gap_and_the_space_around_a_level():
    size = [-200 if k % 7 == 0 else k % 11 for k in range(ROWS)]
    kinds = ["a", "b", ""] * (ROWS // 3)
    table = write_table("t.csv", {"size": size, "kind": kinds, "y": np.sin(size)})
    model = quick_model(table, gaps=["-200"], epochs=20)
    rows = [(-200, "a"), (3, "NULL"), (5, "-200"), (9, "b")]
    expected = model.predict(rows)
    feeds = {
        "size": np.array([-200.0, 3, 5, 9]),
        "kind": np.array([kind for _, kind in rows], object),
    }
    assert_close(in_onnx(model, feeds), expected)
    assert_close(in_c(model, [(size, f" {kind}\r\n") for size, kind in rows]), expected)


def test_levels_as_a_file_pads_or_misspells_them():
    kinds = [" Male", "Female  ", " NA", " Male"] * 5 + ["FEMALE"]
    table = write_table("t.csv", {"kind": kinds, "y": list(map(len, kinds))})
    model = quick_model(table, epochs=20)
    assert model.columns[0].levels == ["Female", "Male"]
    assert_table_agrees(model, rows_of("t.csv"), model.predict(table))


def test_c_refuses_a_level_that_no_string_can_hold():
    model = quick_model({"kind": ["a\0b", "a\0c"] * 9, "y": range(18)})
    with pytest.raises(nunn.ConfigError, match="null character"):
        nunn.export(model, "m.h")
    assert not Path("m.h").exists()


def test_the_module_runs_inside_a_page(page):
    table = write_table(
        "t.csv", table_of(WRITERS, np.random.default_rng(0), NAMES + [*WRITERS][7:])
    )
    model = quick_model(table, ["label", "y"], epochs=20)
    nunn.export(model, "m.mjs")
    script = Path("m.mjs").read_text() + "window.model = { predict, labels };"
    Path("page.html").write_text(f'<script type="module">{script}</script>')
    page.goto(Path("page.html").resolve().as_uri())
    rows = json.dumps(rows_of("t.csv"))
    found = page.evaluate("(rows) => JSON.parse(rows).map((row) => model.predict(row))", rows)
    assert_close(np.array(found), model.predict(table))
    assert page.evaluate("model.labels") == ["</script>", "b", "y"]


def test_hashed_levels_are_matched_in_every_format():
    names = [f"{'Zoë 李'[: k % 6]}{'x' * (k % 5)}-{k}" for k in range(60)]
    table = {"who": [*names, None] * 3, "code": [*range(61)] * 3, "y": np.sin(np.arange(183) % 61)}
    model = quick_model(table, columns={"code": "category"}, gaps=["unknown"], epochs=10)
    assert [column.type.hash_seed is not None for column in model.columns] == [True, True]
    cells = [*names, names[5].lower(), "nobody", "", "NA", "unknown", None]
    assert_table_agrees(model, [{"who": cell, "code": str(k)} for k, cell in enumerate(cells)])
    rows = [{"who": f" {name.upper()} ", "code": 7.0} for name in names]
    assert (model.predict(rows) == model.predict({"who": names, "code": [7] * 60})).all()
    for script in (in_javascript, in_python):
        assert_close(script(model, rows), model.predict(rows))


def test_a_second_unit_and_a_word_that_is_no_boolean_are_gaps_in_the_scripts_too():
    weights = [f"{k} kg" if k % 20 else f"{k + 1} lb" for k in range(ROWS)]
    model = quick_model({"weight": weights, "flag": ["yes", "no"] * 30, "y": np.cos(range(ROWS))})
    rows = [
        {"weight": weight, "flag": flag}
        for weight in ("50 kg", "50 lb", "50 lbs", "kg", None)
        for flag in ("yes", "Steady", None)
    ]
    assert_table_agrees(model, rows)
    for script in (in_javascript, in_python):
        [unit, number] = script(model, [rows[0] | {"weight": "5 g"}, rows[0] | {"flag": 2}], True)
        assert "weight" in unit and "flag" in number


@pytest.mark.parametrize("zone", ["", "Z", "+01", " -05:30", "+0530", "+00:19:32"])
def test_the_scripts_read_every_iso_date_that_nunn_does(zone):
    days = pd.date_range("2020-12-01", periods=90, freq="11h", tz="UTC" if zone else None)
    model = quick_model({"when": days.astype(str), "y": np.sin(np.arange(90))})
    dates = ["2021-01-03", "20210103", "2020-W53-7", "2020W537", "2021-W01"]
    clocks = ["T14", " 14", "t1435", "T14:35", "T143507", "T14:35:07,25", "T14:35:07.123456789"]
    cells = [*dates[:4], *(f"{day}{clock}{zone}" for day in dates for clock in clocks)]
    assert_table_agrees(model, [{"when": cell} for cell in cells])
    for cell in ["2021-W53-1", "2021-W01-8", "2021-01-03T25"]:
        with pytest.raises(nunn.DataError):
            model.predict({"when": cell})
        for run in (in_javascript, in_python):
            assert "give a date" in run(model, [{"when": cell}], errors=True)[0]
