"""What training decides of a column."""

import numpy as np
import pandas as pd
import pytest
from support import quick_model, read_cells, write_table

import nunn
from nunn.tables.columns.identifiers import PERSON
from nunn.tables.io.objects import as_table
from nunn.tables.io.table import CellOptions

ROWS = 120
RANDOM = np.random.default_rng(0)
OTHERS = {"noise": RANDOM.normal(size=ROWS), "y": RANDOM.normal(size=ROWS)}


def repeated(cells):
    return (list(cells) * ROWS)[:ROWS]


def decided(cells, name="cell", **settings):
    table = write_table("t.csv", {name: repeated(cells), **OTHERS})
    return dict(quick_model(table, **settings).describe())[name]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["E46", "B7", "C123", ""], "category, 3 levels, with missing values"),
        (["E1", "E2", "e", "-", "1e"], "category, 5 levels"),
        (["0", "1", "2", "3+"], "category, 4 levels"),
        (["1", "2", "3"] * 39 + [">3"], "category, 3 levels"),
        ([*range(1, 23), "X", "Y"], "category, 24 levels"),
        (["12A", "12B", "3A"], "category, 3 levels"),
        (["01234", "90210", "10001"], "category, 3 levels"),
        (["1.2.10", "1.3.11"], "category, 2 levels"),
        (["2010-11", "2011-12", "2012-13"], "category, 3 levels"),
        (["AA", "Aa", "aa"], "category, 3 levels"),
        (["AA"] * 32 + ["Aa"] * 6 + ["aa"] * 2, "category, 3 levels"),
        (["AA"] * 34 + ["Aa"] * 3 + ["aa", "unknown", "unknown"], "category, 4 levels"),
        (["hills"] * 19 + ["Hills"] + ["town"] * 20, "category, 2 levels"),
        (["AS", "EU", "NA", ""], "category, 3 levels, with missing values"),
        (["Na", "K", "NA"], "category, 2 levels, with missing values"),
        (["YES", "NO", "NA"], "boolean, with missing values"),
        (["72.5 kg", "80kg", "0"], "number, in kg"),
        (["850 sq ft", "1,200 sq ft"], "number, in sq ft"),
        (["5.1 L/100km", "7 L/100km"], "number, in L/100km"),
        (["USD 500", "USD 20"], "number, in USD"),
        (["1 lb", "2 lbs"], "number, in lb"),
        (["01Jan2024", "02Jan2024"], "date"),
        (["20240131.0", "20231201.0", ""], "date, with missing values"),
        (["14:35", "9:05:30", "2:35 PM"], "time"),
        (["59:30", "1:02:03"], "duration"),
        (["20240131", "20231201"], "date"),
        (["31/01/2024", "01/02/2024"], "date, day first"),
        (["", "NA"], "left out: empty"),
    ],
)
def test_a_kind_follows_from_the_text(cells, expected):
    assert decided(cells) == expected


def test_a_few_long_rare_levels_do_not_make_a_category_free_text():
    tail = [f"Laptop, Paper, Server and device {k}" for k in range(8)]
    assert decided(["Laptop", "Paper"] * 56 + tail).startswith("category")
    assert decided(["Laptop", "Paper"] * 4 + tail).startswith("category")  # all of them repeat
    remarks = [f"the parcel came {how} on day {k}" for k in range(15) for how in ("late", "wet")]
    assert decided(["none"] * 90 + remarks).startswith("text")


def test_tickets_are_left_out_though_most_are_numbers():
    tickets = [f"PC {17000 + k}" if k % 4 == 0 else 340_000 + 7 * k for k in range(ROWS)]
    assert decided(tickets).startswith("left out")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["72.5 kg", "1,080 kg"], [72.5, 1080]),
        (["1 day", "2 days"], [1, 2]),
        (["($1,200.50)", "-$3", "$-4", "5"], [-1200.5, -3, -4, 5]),
        (["2.5%", "\u22121 %", "0"], [0.025, -0.01, 0]),
        (["1 234,5 €", "1.000 €"], [1234.5, 1000]),
        (["1,00,000.5", "1e-3", ".5", "+2."], [100_000.5, 0.001, 0.5, 2]),
        (["14:35", "12:00:01 am", "24:00"], [52_500, 1, 86_400]),
        (["62:03", "1:02:03", "1 days 00:00:01"], [3723, 3723, 86_401]),
        (["19700201", "19700102"], [31, 1]),
        (["1 Feb 1970", "Sun, February 1st, 1970 6:00 PM", "01FEB70"], [31, 31.75, 31]),
        (["1970-02-01T06:00+06:00", "1970/02/01 12:00 UTC"], [31, 31.5]),
        (["31/12/69", "01/01/50", "01/01/70", "01/01/45"], [-1, -7305, 0, -9131]),
    ],
)
def test_values(cells, expected):
    table = write_table("t.csv", {"cell": cells, "other": ["a"] * len(cells)})
    assert read_cells(table, "cell") == expected


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("S.No", range(1, ROWS + 1), "left out: it numbers the rows"),
        ("Lfd. Nr", [10, *range(10, 10 * ROWS, 10)], "left out: it numbers the rows"),
        ("flower", ["", *range(2, ROWS + 1)], "left out: it numbers the rows"),
        ("flower", np.argsort(np.sin(np.arange(2 * ROWS)))[:ROWS], "left out: it numbers the rows"),
        ("temperature", range(100, 100 + ROWS), "left out: it numbers the rows"),
        ("NO", np.arange(ROWS) ** 2 % 97, "number"),
        ("customer_id", RANDOM.integers(0, 10**6, ROWS), f"left out: {PERSON}"),
        ("NO", RANDOM.random(ROWS).round(4), "number"),
        ("year", 1900 + OTHERS["y"].round().astype(int), "number"),
        ("income", RANDOM.permutation(10**5)[:ROWS], "number"),
    ],
)
def test_what_only_numbers_the_rows_is_no_input(name, cells, expected):
    assert decided(cells, name) == expected
    assert decided(cells, name, columns={name: "number"}).startswith("number")


def test_the_users_gaps_hold_for_every_kind_and_are_remembered():
    columns = {
        "number": repeated(["1.5", "-200.0", "3", "TBD"]),
        "level": repeated(["a", "b", "TBD"]),
        "day": repeated(["2024-01-01", "2024-02-01", "TBD"]),
    }
    model = quick_model(write_table("t.csv", columns | OTHERS), gaps=[-200, "TBD"])
    assert [column.has_missing for column in model.columns] == [True, True, True, False]
    rows = pd.DataFrame({"number": [-200, None], "level": ["TBD", None], "day": ["TBD", None]})
    marked, empty = model.predict(rows.assign(noise=0))
    assert marked == empty


def test_a_gap_matches_its_own_number_and_no_other():
    table = write_table("t.csv", {"a": ["-200", "-200,0", "9,999", "9999", "0,5"]}, ";")
    told = table.with_options(CellOptions(gaps=["-200,0", 9999]))
    np.testing.assert_equal(read_cells(told, "a"), [np.nan, np.nan, 9.999, np.nan, 0.5])
    typed = as_table({"a": np.float32([-999.9, np.inf, 2])}).with_options(
        CellOptions(gaps=[-999.9, "inf"])
    )
    np.testing.assert_equal(read_cells(typed, "a"), [np.nan, np.nan, 2])


def test_one_slip_does_not_decide_the_mark_of_a_column():
    with pytest.raises(nunn.DataError, match="decimal="):
        decided([*(f"{1 + k / 7:.3f}" for k in range(ROWS - 1)), "2,5"])


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ","), ("\t", "."), ("\t", ",")])
def test_one_short_fraction_among_long_ones_is_no_slip(separator, mark):
    cells = [*(f"{1 + k}{mark}125" for k in range(50)), f"0{mark}5"]
    table = write_table("t.csv", {"a": cells, "b": range(51)}, separator)
    assert read_cells(table, "a")[-2:] == [50.125, 0.5]


def test_a_column_that_is_left_out_still_shows_the_mark():
    columns = {"a": ["5.000", "9.000"] * 9, "b": ["2,0", "0,5"] * 9, "y": ["u", "v"] * 9}
    model = quick_model(write_table("t.tsv", columns, "\t"), columns={"b": "ignore"})
    assert model.columns[0].type.scalings[0].high == 9000


def test_a_short_year_that_may_come_first_is_asked_about():
    days = pd.date_range("2023-01-01", periods=ROWS).strftime("%y-%m-%d")
    with pytest.raises(nunn.DataError, match=r"year first or day first.*%y-%m-%d"):
        decided(days)
    assert decided(days, columns={"cell": "%y-%m-%d"}) == "date"


def test_a_wrong_kind_is_refused_with_the_likely_one():
    with pytest.raises(nunn.ConfigError, match="Did you mean 'category'"):
        decided([1, 2], columns={"cell": "categorical"})
