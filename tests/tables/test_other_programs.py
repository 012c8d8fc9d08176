"""Parquet files and workbooks, as Spark, Excel and others save them."""

import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import linux_only, quick_model, read_cells, run_python

import nunn

ROWS = np.arange(40)
PART = pa.table({"x": ROWS * 0.5, "y": np.sin(ROWS)})


def write_part(name, table=PART, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, name, **options)


def test_sparks_timestamps_do_not_wrap():
    moments = [datetime(9999, 12, 31), datetime(1500, 1, 1, 12), datetime(2024, 1, 31)]
    write_part("t.parquet", pa.table({"end": moments}), use_deprecated_int96_timestamps=True)
    assert nunn.read_table("t.parquet")["end"].objects() == moments


@linux_only
def test_a_folder_has_linked_partitions_and_files_with_no_ending(cli):
    write_part("t/year=2023/part-0.parquet")
    write_part("t/year=2024/20240131_000000_bucket")
    write_part("elsewhere/part-0.parq")
    write_part("t/_temporary/part-0.parquet")
    Path("t/year=2025").symlink_to(Path("elsewhere").absolute())
    Path("t/README").write_text("Exported nightly")
    assert read_cells(nunn.read_table("t"), "year") == [2023] * 40 + [2024] * 40 + [2025] * 40
    assert "(40 scored)" in cli("train", "t/year=2024", "--target=y", "--epochs=1").out


@pytest.mark.parametrize(
    ("log", "name"),
    [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg")],
)
@pytest.mark.parametrize("folder", ["lake", "lake/t", "lake/t/year=2024"])
def test_a_table_with_a_log_is_refused(log, name, folder):
    write_part("lake/t/year=2024/part-0.parquet")
    Path("lake/t", log).parent.mkdir()
    Path("lake/t", log).write_text("{}")
    with pytest.raises(nunn.DataError, match=f"{name} table, whose files include deleted rows"):
        nunn.read_table(folder)


def write_zoned(name):
    moments = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=7 * k) for k in range(40)]
    zoned = pa.array(moments, pa.timestamp("us", "Europe/Berlin"))
    write_part(name, PART.append_column("seen", zoned))


@pytest.mark.parametrize("null", [pa.null(), pa.timestamp("ns")])
def test_a_zoned_column_may_be_all_null_in_the_first_file(null, cli):
    write_part("t/part-0.parquet", PART.append_column("seen", pa.nulls(40, null)))
    write_zoned("t/part-1.parquet")
    cli("train", "t", "--target=y", "--epochs=1")
    assert nunn.load("model.json").columns[1].type.zone == "Europe/Berlin"
    assert len(cli("predict", "model.json", "t").out.split()) == 81


def test_a_zoned_column_is_read_with_no_database_of_zones():
    write_zoned("t.parquet")
    # Arrow's database cannot be hidden from it, but a zone can be one that it lacks.
    table = pq.read_table("t.parquet")
    unknown = table["seen"].cast(pa.timestamp("us", "Nowhere/Town"))
    write_part("u.parquet", table.set_column(2, "seen", unknown))
    assert nunn.read_table("u.parquet")["seen"][0] == datetime(2024, 1, 1)
    script = """
        import zoneinfo
        zoneinfo.reset_tzpath([])
        import nunn
        model = nunn.fit_table(nunn.read_table("t.parquet"), "y", epochs=1, folds=1)
        local, utc = model.predict({"x": [1, 1], "seen": ["2024-01-02 13:00", "2024-01-02 12:00Z"]})
        print(local == utc)
    """
    assert run_python(script).strip() == "[ True]"


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["x", "y"])
    for k in range(50):
        book.active.append([k * 0.5, k % 7])
    return book


def replace_in_sheet(old, new):
    with zipfile.ZipFile("t.xlsx") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("t.xlsx", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new) if "sheet1" in name else content)
    assert old in members["xl/worksheets/sheet1.xml"]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(state):
    book = workbook()
    old = book.create_sheet("old", 0)
    for row in [("x", "y"), (1, 2), (3, 4)]:
        old.append(row)
    book.active = 1
    old.sheet_state = state
    book.save("t.xlsx")
    assert len(nunn.read_table("t.xlsx")) == 50
    assert len(nunn.read_table("t.xlsx", sheet="old")) == 2


@pytest.mark.parametrize("error", ["#REF!", "#DIV/0!"])
def test_an_error_cell_is_read_as_in_a_csv_file(error):
    book = workbook()
    book.active["A9"], book.active["A10"] = error, "#N/A"
    book.save("t.xlsx")
    with pytest.raises(nunn.DataError, match=f"'{error}' at row 9"):
        quick_model(nunn.read_table("t.xlsx"))
    assert quick_model(nunn.read_table("t.xlsx", gaps=[error])).columns[0].has_missing


@pytest.mark.parametrize(
    ("kind", "value", "is_lost"),
    [
        (b"", b"<v />", True),
        (b"", b"<v>0</v>", True),
        (b"", b"<v>7</v>", False),
        (b' t="str"', b"<v></v>", False),
    ],
)
def test_a_formula_with_no_saved_value_gets_a_notice(kind, value, is_lost):
    book = workbook()
    book.active["A9"] = "=A8+1"
    book.save("t.xlsx")
    with zipfile.ZipFile("t.xlsx") as archive:
        xml = archive.read("xl/worksheets/sheet1.xml")
    start = xml.index(b'<c r="A9"')
    old = xml[start : xml.index(b"</c>", start)]
    replace_in_sheet(old, b'<c r="A9"%s><f>A8+1</f>%s' % (kind, value))
    notices = [notice.text for notice in nunn.read_table("t.xlsx").notices]
    assert ["without their values" in text for text in notices] == [True] * is_lost


@pytest.mark.parametrize("corner", ["Z1048576", "XFD5000", "XFD1048576"])
def test_a_stray_cell_in_a_far_corner_is_named(corner):
    book = workbook()
    book.active[corner] = " "
    book.save("t.xlsx")
    with pytest.raises(nunn.DataError, match=f"reaches as far as {corner}:"):
        nunn.read_table("t.xlsx")


def test_a_near_space_or_a_far_format_changes_nothing():
    book = workbook()
    book.active["Z2000"] = " "
    book.active["XFD1048576"].number_format = "0.00"
    book.save("t.xlsx")
    table = nunn.read_table("t.xlsx")
    assert (list(table.columns), len(table), table.notices) == (["x", "y"], 50, ())


def test_a_sheets_text_with_thousands_points_is_not_guessed_at():
    book = openpyxl.Workbook()
    for row in [("area", "rooms"), (836, 2), ("1.167", 3), ("2.020", 5)]:
        book.active.append(row)
    book.save("t.xlsx")
    with pytest.raises(nunn.DataError, match=r"'1\.167'.*do not settle"):
        read_cells(nunn.read_table("t.xlsx"), "area")
    assert read_cells(nunn.read_table("t.xlsx", ","), "area") == [836, 1167, 2020]
    assert read_cells(nunn.read_table("t.xlsx", "."), "area") == [836, 1.167, 2.02]


def test_a_sheet_has_the_layout_rules_of_a_text_file():
    book = workbook()
    book.active.insert_rows(2)
    book.active["A2"], book.active["B2"] = "kg", "$"
    for row in [(612.5, 147), (), ("Source: the scales",)]:
        book.active.append(row)
    book.save("t.xlsx")
    assert read_cells(nunn.read_table("t.xlsx"), "x") == [k * 0.5 for k in range(50)]
