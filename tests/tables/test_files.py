import csv
import io
import json
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import messy_table, read_cells, run_python

import nunn

FRAME = pd.DataFrame(messy_table())
CLEAN = FRAME.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
QUICK = ["--epochs", 3, "--target", "price"]


def predictions(cli, text, name="t.csv"):
    Path(name).write_bytes(text.encode()) if isinstance(text, str) else text(name)
    cli("train", name, *QUICK)
    return cli("predict", "model.json", name).out


TYPED = FRAME.assign(day=pd.to_datetime(FRAME.day))


def write_parquet_parts(name):
    Path(name).mkdir()
    Path(name, "_SUCCESS").touch()
    TYPED[:100].to_parquet(f"{name}/part-0.parquet", index=False)
    TYPED[100:].to_parquet(f"{name}/part-1.parquet", index=False)


def write_workbook(name):
    with pd.ExcelWriter(name) as book:
        pd.DataFrame({"Notes": ["In euros"]}).to_excel(book, sheet_name="notes", index=False)
        TYPED.to_excel(book, sheet_name="sales", index=False, startrow=2, startcol=1)
        book.sheets["sales"]["B1"] = "Sales by day"
        for cell in book.sheets["sales"]["J"][3:]:
            cell.data_type = "s"  # a grade looks like a formula


def as_r_writes(separator):
    options = {"index_label": False, "na_rep": "NA", "quoting": csv.QUOTE_NONNUMERIC}
    return FRAME.to_csv(sep=separator, **options)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (FRAME.to_csv(index=False, sep=";", decimal=","), "t.csv"),
        (FRAME.to_csv(index=False, decimal=","), "t.csv"),
        (FRAME.to_csv(index=False, sep="\t"), "t.tsv"),
        (FRAME.to_csv(), "t.csv"),
        (FRAME.to_csv(index=False, na_rep="N/A", quoting=csv.QUOTE_ALL), "t.csv"),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), "t.csv"),
        ("Sales, by day\n\n" + CLEAN, "t.csv"),
        ("Sales,,,,,,,,\n,,,,,,,,\n" + CLEAN.replace("\n", "\n\n,,,,,,,,\n", 9), "t.csv"),
        (HEADER.upper().replace(",", " , ") + "\n" + BODY, "t.csv"),
        (CLEAN.replace("\n", ",\n"), "t.csv"),
        ("Made:,2024-01-02,by:,me,for:,you,,,\n" + CLEAN + HEADER, "t.csv"),
        (CLEAN.replace("True", "yes").replace("False", "No"), "t.csv"),
        (
            FRAME.assign(day=pd.to_datetime(FRAME.day).dt.strftime("%d/%m/%Y")).to_csv(index=False),
            "t.csv",
        ),
        (
            FRAME.assign(size=FRAME["size"].map("${:,.2f}".format, "ignore")).to_csv(index=False),
            "t.csv",
        ),
        (TYPED.to_parquet, "t[1].parquet"),
        (TYPED.set_index(TYPED.id.rename("n") % 7).to_parquet, "indexed.parquet"),
        (write_parquet_parts, "parts"),
        (write_workbook, "t.xlsx"),
        *(
            (partial(FRAME.to_csv, index=False), f"t.csv.{end}")
            for end in ("gz", "bz2", "xz", "zip")
        ),
        (as_r_writes(","), "t.csv"),
        (as_r_writes(" "), "t.txt"),
        (as_r_writes("\t").replace("\t", "   ").replace("\n", " \n  "), "t.data"),
        (CLEAN.replace("\n", "\r"), "t.csv"),
        (CLEAN.replace("length, number 9", "length,\nnumber 9"), "t.csv"),
        (CLEAN.replace("a remark", "a" * 200_000 + " remark", 1), "t.csv"),
        (FRAME.assign(day=TYPED.day.dt.strftime("%Y%m%d")).to_csv(index=False), "t.csv"),
        (FRAME.assign(day=TYPED.day.dt.strftime("%b %d, %Y")).to_csv(index=False), "t.csv"),
        (
            FRAME.assign(size=FRAME["size"].map("{} m²".format, "ignore")).to_csv(index=False),
            "t.csv",
        ),
        (
            lambda name: np.savez(
                name,
                **{
                    k: np.array(v.fillna("").tolist() if k == "colour" else v.tolist())
                    for k, v in FRAME.items()
                },
            ),
            "t.npz",
        ),
    ],
    ids=count(),
)
def test_a_file_as_people_save_it_gives_the_clean_result(text, name, cli):
    assert predictions(cli, text, name) == predictions(cli, CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"a,y\n", "no rows"),
        ("a,y\né,1\n".encode("cp1252"), "--encoding cp1252"),
        ("a,y\né,1\n".encode("utf-16"), "--encoding utf-16"),
        ("a,y\nb,1\n".encode("utf-16-le"), "--encoding utf-16-le"),
        (b"5.1,3.5,1.4,0.2,setosa\n4.9,3.0,1.4,0.2,setosa\n", "--no-header"),
        (b"20 kg,150 cm,c0\n31 kg,160 cm,c1\n", "--no-header"),
        (b"1,2,3,a\n4,2,1,a\n", "--no-header"),
        (b"time a y\n2024-01-01 10:00 4 5\n2024-01-02 10:00 4 6\n", "line 2 has 4 cells"),
        (b'y\na\n"\nb\nc\n"\nd\n', "check its quotes"),
        (b"+1 1:0.7\n-1 2:0.5 3:1\n", "LIBSVM, not CSV"),
        (b"% note\n" * 250 + b"@relation r\n@attribute y real\n", "ARFF, not CSV"),
        (b"a,y\n17,5,1\n3,25,0\n", "line 2 has 3 cells"),
        (b"39,state,7\n50,self,3\n", "--no-header"),
        (b"low,big,bad\nlow,small,good\nhigh,big,bad\n", "--no-header"),
        (b"% A, b\n@RELATION r\n@attribute y numeric\n@data\n1\n", "ARFF, not CSV"),
        (b"+1 1:0.7 3:1 4:-0.3\n-1 2:0.5 3:1\n", "LIBSVM, not CSV"),
        (b'{"a": 1, "y": 2}\n{"a": 2, "y": 3}\n', "JSON, not CSV"),
        (b"a,y\n" + b"".join(b"%d,%d\n" % (k, k) for k in range(9)) + b"9 lb,1\n", "with no unit"),
        (b"a,a,y\n1,2,3\n", "repeats 'a'"),
        (b"1.5,2\n2.5,3\n", "add a header"),
        (b"a,b,y\n1,2,3\n1,2,4\n1,2\n", "line 4 has 2 cells"),
        (b'a,y\n"1,2\n3,4\n', "check its quotes"),
        (b"a,y\n" + b"".join(b"%d,%d\n%d,TBD\n" % (k, k, k) for k in range(12)), "'TBD' at line 3"),
        (b"a,z\n1,2\n", "no column 'y'"),
        (b"a,y\n1,1\n2,1\n", "1 class"),
        (b"a,y\n1,1\n1,2\n", "no column is left"),
        (b"a,y\n1,1\n2,2\noops,3\n4,4\n", "column 'a' has 'oops' at line 4 of t.csv"),
        (b"a,y\n1,1\ninf,2\n3,3\n", "'inf' at line 3"),
        (b"a,y\n1,1\n2,2\n3,oops\n4,4\n", "'oops' at line 4"),
        (b"a;y\n1,234;1\n2,345;2\n", "--decimal"),
        (b"a,y\n01/02/2024,1\n03/04/2024,2\n", "day first or month first"),
        (b"a,y\n2024-01-01,1\n2024-01-02,2\nsoon,3\n", "'soon' at line 4"),
    ],
)
def test_what_cannot_be_read_names_its_cause(content, message, cli):
    Path("t.csv").write_bytes(content)
    assert message in cli("train", "t.csv", "--target", "y", status=1).err
    assert not Path("model.json").exists()


def test_ambiguity_is_settled_by_an_option_or_by_the_rest_of_the_file():
    Path("t.csv").write_text("a;d\n1,234;01/02/1970\n")
    assert [read_cells(nunn.read_table("t.csv", mark), "a") for mark in ",."] == [[1.234], [1234]]
    assert read_cells(nunn.read_table("t.csv", ","), "d", "%d/%m/%Y") == [31]
    Path("t.csv").write_text("a;b\n1.234;0,5\n")
    assert read_cells(nunn.read_table("t.csv"), "a") == [1234]


def test_an_empty_row_is_a_gap_only_in_a_file_of_one_column():
    Path("one.csv").write_text('a\n1,5\n\n""\n2\n\n')
    np.testing.assert_equal(read_cells(nunn.read_table("one.csv"), "a"), [1.5, np.nan, np.nan, 2])
    Path("two.csv").write_text("a,b\n1,2\n,\n3,4\n")
    assert nunn.read_table("two.csv").notices == (("Skipped line 3: empty", False),)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_named_by_the_user(encoding, cli):
    text = CLEAN.replace("green", "grün")
    Path("other.csv").write_text(text, encoding)
    cli("train", "other.csv", *QUICK, "--encoding", encoding, "--out", "other.json")
    assert cli("predict", "other.json", "other.csv", "--encoding", encoding).out == predictions(
        cli, text
    )
    assert (
        "no text encoding 'x'"
        in cli("predict", "other.json", "t.csv", "--encoding=x", status=1).err
    )


def test_a_file_with_no_header_keeps_its_first_row(cli):
    expected = predictions(cli, CLEAN)
    Path("bare.csv").write_text(BODY)
    FRAME.drop(columns="price").to_csv("inputs.csv", index=False, header=False)
    for name in ("bare.csv", "inputs.csv"):
        assert "--no-header" in cli("predict", "model.json", name, status=1).err
        assert cli("predict", "model.json", name, "--no-header").out == expected
    cli("train", "bare.csv", "--no-header", "--target", "x7", "--epochs", 3)
    assert cli("predict", "model.json", "inputs.csv").out == expected
    assert "looks like names" in cli("predict", "model.json", "t.csv", status=1).err
    assert cli("predict", "model.json", "t.csv", "--header").out == expected


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('"","a","y"\n"Allen","f",NA\n"Bo","m",0\n', ["Unnamed: 0", "a", "y"]),
        ("# a comment\n" * 14 + "a b y\n1 2 3\n4 5 6\n", ["a", "b", "y"]),
        ("# a b y\n1 2 3\n4 5 6\n", ["a", "b", "y"]),
        ("#,a,y\n1,2,3\n4,5,6\n", ["#", "a", "y"]),
    ],
    ids=count(),
)
def test_the_header_is_found(text, names):
    Path("t.csv").write_text(text)
    table = nunn.read_table("t.csv")
    assert (list(table.columns), len(table)) == (names, 2)


@pytest.mark.parametrize("header", ["0,1,2", "land,2019,2020", "a,400.5,7"])
def test_numbers_may_be_names(header):
    Path("t.csv").write_text(f"{header}\n4,5,6\n7,8,9\n")
    assert list(nunn.read_table("t.csv").columns) == header.split(",")


def test_each_interface_is_told_the_remedy_in_its_own_words(cli):
    Path("t.csv").write_text("1.5,2\n2.5,3\n")
    Path("c.toml").write_text('data = "t.csv"\ntarget = "x1"')
    assert "set --no-header" in cli("train", "t.csv", status=1).err
    assert "set header = false" in cli("train", "c.toml", status=1).err
    with pytest.raises(nunn.DataError, match="set header=False"):
        nunn.read_table("t.csv")
    assert len(nunn.read_table("t.csv", header=False)) == 2
    assert list(nunn.read_table("t.csv", header=True).columns) == ["1.5", "2"]


@pytest.mark.parametrize(
    ("usual", "review"),
    [
        ("49,fine,5", '49,"Soft, warm\nnice, light",5'),
        ("pos,fine", 'neg,"Great\nloved it, really"'),
    ],
)
def test_the_lines_of_a_review_are_not_taken_for_rows(usual, review):
    header = ",".join("abc"[: usual.count(",") + 1])
    Path("t.csv").write_text("\n".join([header, *[usual] * 30, review, *[usual] * 9]))
    assert nunn.read_table("t.csv")["b"][30] == review.split('"')[1]


@pytest.mark.parametrize("column", [0, 1, 2])
@pytest.mark.parametrize("marks", [('"', '"'), ('"big', '5"')])
def test_stray_quotes_never_swallow_rows(column, marks):
    rows = [[str(k), "word", "0.5"] for k in range(100)]
    rows[9][column], rows[89][column] = marks
    Path("t.csv").write_text("a,b,c\n" + "".join(",".join(row) + "\n" for row in rows))
    with pytest.raises(nunn.DataError, match="quote on line 11 runs on to line 91"):
        nunn.read_table("t.csv")


def test_partitions_are_columns_and_saved_categories_stay_categories():
    frame = TYPED.assign(code=pd.Categorical(TYPED.id % 7), area=["EU", "NA", "a/b"] * 80)
    frame.to_parquet("parts", partition_cols=["area"])
    model = nunn.fit_table(nunn.read_table("parts"), "area", epochs=1, folds=1)
    assert model.targets[0].classes == ["EU", "NA", "a/b"]
    assert dict(model.describe())["code"] == "category, 7 levels"


@pytest.mark.parametrize(
    "name", ["t.parquet", "t.xlsx", "t.csv.gz", "t.csv.zip", "t.csv.xz", "t.csv.bz2"]
)
def test_a_cut_file_is_named(name):
    writers = {".parquet": TYPED.to_parquet, ".xlsx": TYPED.to_excel}
    writers.get(Path(name).suffix, TYPED.to_csv)(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-200])
    with pytest.raises(nunn.DataError, match=f"cannot read {name}: .* not a whole"):
        nunn.read_table(name)


def test_a_workbook_names_its_sheets_and_rows():
    write_workbook("t.xlsx")
    assert "at row 4 of t.xlsx" in nunn.read_table("t.xlsx", sheet="sales").cell("id", 0)
    with pytest.raises(nunn.DataError, match="Did you mean 'sales'"):
        nunn.read_table("t.xlsx", sheet="sale")


def test_train_says_what_it_decided_and_the_config_overrides_it(cli):
    FRAME.assign(price=FRAME.price.where(FRAME.id > 6)).to_csv("t.csv", index=False)
    said = " ".join(cli("train", "t.csv", *QUICK).err.split())
    for text in [
        "price target: regression",
        "id left out: it numbers the rows",
        "size number, with missing values",
        "member boolean",
        "day date",
        "colour category, 3 levels, with missing values",
        "planet left out: constant",
        "remark left out: an identifier",
        "Dropped 7 of 240",
    ]:
        assert text in said
    Path("c.toml").write_text(
        'data = "t.csv"\ntarget = "price"\nfolds = 2\nepochs = 1\n[columns]\nID = "number"'
    )
    cli("train", "c.toml", "--column", "size=ignore")
    said = " ".join(cli("inspect", "model.json").out.split())
    assert all(
        text in said for text in ("id number centre", "size left out: as asked", "2 in an ensemble")
    )


def test_predict_matches_names_keeps_rows_and_writes_no_formula(cli):
    FRAME.to_csv("t.csv", index=False)
    cli("train", "t.csv", "--target", "grade", "--target", "price", "--epochs", 30)
    scores = json.loads(cli("evaluate", "model.json", "t.csv", "--json").out)["targets"]
    assert scores["grade"]["accuracy"] > 0.85
    assert scores["price"]["r2"] > 0.85
    first = pd.read_csv(io.StringIO(cli("predict", "model.json", "t.csv").out))
    assert set(first.prediction_grade) == {"'=HIGH()", "mid", "low"}

    other = FRAME[["day", "member", "colour", "size"]].head(3).assign(extra=1)
    other.loc[1, "colour"], other.loc[2, ["size", "day", "colour"]] = "unseen", None
    other.to_csv("o.csv", index=False)
    second = pd.read_csv(io.StringIO(cli("predict", "model.json", "o.csv").out))
    assert (len(second), second.isna().sum().sum()) == (3, 0)
    assert (
        "1 of 3 rows, which makes the prediction doubtful. The first has 'unseen' at line 3"
        in cli("predict", "model.json", "o.csv").err
    )
    assert second.prediction_price[0] == pytest.approx(first.prediction_price[0])
    other.assign(size="big").to_csv("o.csv", index=False)
    assert "'big' at line 2" in cli("predict", "model.json", "o.csv", status=1).err


def test_a_table_model_predicts_with_the_base_install_alone(cli):
    expected = predictions(cli, CLEAN)
    script = """
        import sys
        sys.modules.update(dict.fromkeys("pyarrow joblib sklearn pandas onnx hypothesis".split()))
        from nunn.cli.main import nunn, run
        for command in ("predict model.json t.csv", "export model.json m.onnx", "check numpy"):
            run(nunn, command.split())
    """
    output = run_python(script)
    assert output.startswith(expected)
    assert "install the 'onnx' extra" in output
    assert "install the 'conformance' extra" in output


def test_an_interrupted_table_run_is_kept_and_resumes_to_the_same_bits(cli, monkeypatch):
    FRAME.to_csv("t.csv", index=False)
    flags = ["train", "t.csv", "--target", "price", "--epochs", 12, "--checkpoint-seconds", 0]
    cli(*flags, "--out", "whole.json")

    def interrupt(text):
        if text.startswith("network 1-quick-3"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("nunn.cli.train.note", interrupt)
        cli(*flags, status=130)
    with pytest.warns(UserWarning, match="partly trained"):
        assert nunn.load("model.json").evaluate(FRAME)["price"]["r2"] > 0.5
    cli(*flags, "--resume")
    assert Path("model.json").read_text() == Path("whole.json").read_text()
    assert not list(Path().glob("*.checkpoint"))
