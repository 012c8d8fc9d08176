"""What is not a row of data in a text file: titles, units, legends, totals and second headers."""

import csv
import gzip
import tracemalloc
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import quick_model, read_cells

import nunn
from nunn.limits import MAX_LINE_CHARACTERS
from nunn.tables.io import files
from nunn.tables.io.layout import Expected

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "store": np.repeat(["S1", "S2", "S3", "S4"], 12),
        "units": RANDOM.integers(1, 60, 48),
        "price": RANDOM.uniform(100, 900, 48).round(2),
    }
)
CLEAN = FRAME.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
ALIGNED = FRAME.to_string(index=False) + "\n"
MEANS = f",{FRAME.units.mean():.1f},{FRAME.price.mean():.2f}\n"
NOTE, TOTAL = "text about the table", "a summary of other rows"


def sums(frame, label=""):
    return f"{label},{frame.units.sum()},{frame.price.sum():.2f}\n"


def with_subtotals(label, frame=FRAME):
    groups = frame.groupby("store", sort=False)
    parts = (
        own.to_csv(index=False, header=False) + sums(own, label.format(k)) for k, own in groups
    )
    return f"{HEADER}\n{''.join(parts)}"


def read(text):
    Path("t.csv").write_text(text, "utf-8")
    return nunn.read_table("t.csv")


def cells(table):
    return {name: own.values[own.places].tolist() for name, own in table.columns.items()}


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        (CLEAN + "\nLegend\nunits: sold in a day\nprice, in dollars, with tax, rounded\n", NOTE),
        (CLEAN + "\n1 = sold,\n\nSource: the shop's own records\n", NOTE),
        (CLEAN + ",,\nSource: the tills,,\n", NOTE),
        (CLEAN + "(48 rows affected)\n", f"line 50: {NOTE}"),
        (f"```csv\n{CLEAN}```\n", NOTE),
        (f"{HEADER}\n-,-,$\n{BODY}", f"line 2: {NOTE}"),
        (f"{HEADER}\nname,pieces,dollars\n{BODY}", f"line 2: {NOTE}"),
        (f"{HEADER}\n-----,-----,-----\n{BODY}", f"line 2: {NOTE}"),
        ("Sales in the first week of May, by store.\nPrices include tax.\n" + ALIGNED, None),
        ("Sales by store\n\n" + ALIGNED, None),
        ("Sales\n\n" + ALIGNED + "\nPrices are in dollars of 2020.\n", NOTE),
        (CLEAN + sums(FRAME), f"line 50: {TOTAL}"),
        (CLEAN + sums(FRAME, "All stores"), TOTAL),
        (CLEAN + f",,{FRAME.price.sum():.0f}\n", TOTAL),
        (CLEAN + "\n" + sums(FRAME) + "\nSource: the tills\n", TOTAL),
        (CLEAN + "Total,5000,99999\n", TOTAL),
        (f"{HEADER}\n{sums(FRAME, 'Total')}{BODY}", f"line 2: {TOTAL}"),
        (CLEAN + sums(FRAME, "All stores") + "Source: the tills,,\n", TOTAL),
        (CLEAN + "Average" + MEANS, f"line 50: {TOTAL}"),
        (CLEAN + "\n" + MEANS, TOTAL),
        (CLEAN + sums(FRAME, "Total") + "Mean" + MEANS + "SD,17,230\nMax,59,899\n", "4 rows"),
        ("Sales\n" + CLEAN.replace("S3", f"Sales\n{HEADER}\nS3", 1), None),
        (with_subtotals("{} Total"), f"4 rows, the first at line 14: {TOTAL}"),
        (with_subtotals("Subtotal") + sums(FRAME, "Grand Total"), "5 rows"),
        (with_subtotals("Summe {}") + sums(FRAME), "5 rows"),
        (with_subtotals(""), "4 rows"),
        (CLEAN.replace("S3", f"\ufeff{HEADER}\nS3", 1), None),
        ("\ufeff" + CLEAN.replace("S3", '\ufeff"store","units","price"\nS3', 1), None),
    ],
    ids=count(),
)
def test_rows_that_are_not_data_are_skipped_with_a_warning(text, notice):
    table = read(text)
    assert list(table.columns) == list(FRAME)
    assert cells(table)["store"] == FRAME.store.tolist()
    assert read_cells(table, "price") == FRAME.price.tolist()
    warnings = " ".join(text for text, is_warning in table.notices if is_warning)
    assert notice in warnings if notice else not warnings


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("S2", "Total"),
        CLEAN.replace("S2", "Total Recall", 1),
        CLEAN + "Max,7,150\n",
        CLEAN + "Average,7,150\n",
        CLEAN + "Zimbabwe,,\n",
        CLEAN + "Zimbabwe,-,-\n",
        CLEAN + "\nS9,,\n".replace("S9", "S1"),
        CLEAN + "S4,7,1e9\n",
        f"{HEADER}\nS9,NA,NA\n{BODY}",
        "a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n",
        "dose,result\n" + "24D,ill\n" * 250 + "none,well\n" * 30,
        "dose,result\n" + "none,well\n" * 3 + "".join(f"{k}D,ill\n" for k in range(30)),
        "code,ward\nV56,C\n428,A\n250,B\n401,A\n",
        "id,n\n1,1\n2,2\n3,3\n",
        "a,b\n" + "x,u\n" * 5 + "new,other\n",
        "id,kind,n\n" + "".join(f"{k},Partial,1\n{k},Total,2\n" for k in range(9)),
    ],
    ids=count(),
)
def test_odd_rows_of_data_are_kept(text):
    assert len(read(text)) == len(text.split()) - 1 - text.count("Recall")


@pytest.mark.parametrize("label", ["{} Total", None])
def test_totals_and_a_legend_are_found_across_blocks(label, monkeypatch):
    frame = pd.concat([FRAME.assign(store=f"S{k // 3}") for k in range(60)])
    text = with_subtotals(label, frame) if label else frame.to_csv(index=False)
    Path("t.csv").write_text(text + sums(frame) + "\nLegend\nunits: sold in a day\n")
    for size in (5_000, 7_777, len(text) - 2_900):
        monkeypatch.setattr(files, "STREAMED_BLOCK", size)
        blocks = list(files.read_blocks(Path("t.csv"), files.FileOptions(), Expected()))
        assert sum(map(len, blocks)) == len(frame)
    assert len(blocks[-1].notices) == 2


def test_titles_above_a_table_of_text_or_one_with_no_header():
    rows = "".join(f"{'ab'[k % 2]},{'xyz'[k % 3]}\n" for k in range(20))
    for titles in ("Station,Oslo\nKind,Survey\n\n", "Exported on,2024-03-01\n", ""):
        table = read(f"{titles}group,answer\n{rows}")
        assert (list(table.columns), len(table)) == (["group", "answer"], 20)
    Path("t.csv").write_text("Survey results\n1.5,2,3\n2.5,4,1\n0.5,3,3\n")
    table = nunn.read_table("t.csv", header=False)
    assert (len(table.columns), len(table)) == (3, 3)
    Path("t.txt").write_text("In 1998 we measured these.\n" + ALIGNED.partition("\n")[2])
    table = nunn.read_table("t.txt", header=False)
    assert (len(table), table.notices) == (len(FRAME), ((f"Skipped line 1: {NOTE}", True),))


def test_a_model_knows_its_levels_however_few_rows_it_is_given(cli):
    codes, wards = ["V56", "428", "250", "401"] * 12, ["A", "B", "Total"] * 16
    table = {"code": codes, "ward": wards, "days": FRAME.units, "y": FRAME.price}
    quick_model(table, columns={"code": "category"}).save("m.json")
    Path("t.csv").write_text("code,ward,days\nV56,C,\n428,A,1\n250,B,2\n401,Total,\n")
    assert len(cli("predict", "m.json", "t.csv").out.split()) == 5
    Path("t.csv").write_text("code,ward,days\n428,A,1\n250,A,2\n,B,unknown\n")
    assert "'unknown' at line 4" in cli("predict", "m.json", "t.csv", status=1).err


def test_a_row_that_is_cut_short_is_still_refused():
    for text in (CLEAN + "S4,12\n", CLEAN + "\nS4,12\n", f"{HEADER}\nS1,3\n{BODY}"):
        with pytest.raises(nunn.DataError, match="has 2 cells, but the header"):
            read(text)


def test_training_and_prediction_both_tell_of_skipped_rows(cli):
    Path("clean.csv").write_text(CLEAN)
    table = read(f"{HEADER}\n-,-,$\n{BODY}{sums(FRAME)}")
    with pytest.warns(nunn.NunnWarning, match="Skipped line"):
        model = nunn.fit_table(table, "price", epochs=1, folds=1)
    assert model.notices == [f"Skipped line 2: {NOTE}", f"Skipped line 51: {TOTAL}"]
    model.save("m.json")
    printed = cli("predict", "m.json", "t.csv")
    assert printed.out == cli("predict", "m.json", "clean.csv").out
    assert f"Warning: Skipped line 51: {TOTAL}" in printed.err


@pytest.mark.parametrize("cell", ["2024-01-31 14.35", "2024-01-31 14:35.5", "1706711700000"])
def test_only_strict_iso_text_is_read_as_iso(cell):
    days = [f"2024-01-{1 + k % 28:02} 10:30" for k in range(48)]
    model = quick_model({"day": days, "y": FRAME.price})
    with pytest.raises(nunn.DataError, match="column 'day' has"):
        model.predict({"day": cell})
    same = ["2024-01-31T14:00", "2024-01-31 14:00:00.000Z", "20240131T1400", "2024-01-31 14"]
    assert len(set(model.predict({"day": same})[:, 0])) == 1


def test_a_last_point_does_not_make_another_level():
    model = quick_model({"store": FRAME.store, "y": FRAME.price})
    assert model.predict({"store": "S2."}) == model.predict({"store": "S2"})


@pytest.mark.parametrize("rows_above", [1, 5000])
@pytest.mark.parametrize("piece", ["x" * 1000, "x" * 999 + "\n"])
def test_a_huge_cell_is_refused_before_it_is_read(rows_above, piece):
    with gzip.open("t.csv.gz", "wt", 1) as file:
        file.write("a,y\n" + "b,1\n" * rows_above + '"')
        for _ in range(100):
            file.write(piece * 1000)
        file.write('",2\n')
    tracemalloc.start()
    with pytest.raises(nunn.DataError, match=f"over {MAX_LINE_CHARACTERS:,} characters"):
        nunn.read_table("t.csv.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250e6


def test_reading_leaves_the_csv_module_as_it_was():
    before = csv.field_size_limit()
    assert len(read('a,y\n"' + "x\n" * before + '",1\nb,2\n')) == 2
    assert csv.field_size_limit() == before
