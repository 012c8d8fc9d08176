import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import messy_table, run_python

import nunn
from nunn.tables.cells import numbers
from nunn.tables.dates import dates
from nunn.tables.table import as_table

FRAME = pd.DataFrame(messy_table())
CLEAN = FRAME.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
QUICK = ["--epochs", 3, "--target", "price"]


def predictions(cli, text, name="t.csv"):
    Path(name).write_bytes(text.encode()) if isinstance(text, str) else text(name)
    cli("train", name, *QUICK)
    return cli("predict", "model.json", name).out


def write_parquet(name):
    import duckdb

    duckdb.from_df(FRAME.assign(day=pd.to_datetime(FRAME.day))).write_parquet(name)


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
        (write_parquet, "t[1].parquet"),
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
    ids=range(16),
)
def test_a_file_as_people_save_it_gives_the_clean_result(text, name, cli):
    assert predictions(cli, text, name) == predictions(cli, CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"a,y\n", "no rows"),
        ("a,y\né,1\n".encode("cp1252"), "CSV UTF-8"),
        (b"a,a,y\n1,2,3\n", "repeats 'a'"),
        (b"1.5,2\n2.5,3\n", "add a header"),
        (b"a,b,y\n1,2,3\n1,2,4\n1,2\n", "line 4 has 2 cells"),
        (b'a,y\n"1,2\n3,4\n', "check its quotes"),
        (b"g,y\nx,1\nz,2\nTotal,3\n", "line 4 is a row of totals"),
        (b"a,y\n" + b"".join(b"%d,%d\n%d,TBD\n" % (k, k, k) for k in range(12)), "'TBD' at line 3"),
        (b"a,z\n1,2\n", "no column 'y'"),
        (b"a,y\n1,1\n2,1\n", "1 class"),
        (b"a,y\n1,1\n1,2\n", "no column is left"),
        (b"a,y\n1,1\n2,2\noops,3\n4,4\n", "'oops' at line 4"),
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
    assert [numbers(nunn.read_table("t.csv", mark), "a")[0] for mark in ",."] == [1.234, 1234]
    assert dates(nunn.read_table("t.csv"), "d", "%d/%m/%Y")[0] == [31]
    Path("t.csv").write_text("a;b\n1.234;0,5\n")
    assert numbers(nunn.read_table("t.csv"), "a") == [1234]


def test_a_model_never_switches_between_day_first_and_month_first():
    def read(*texts):
        return dates(as_table({"d": texts}), "d", "%d/%m/%Y")[0].tolist()

    assert read("01/02/70", "1970-02-01") == [31, 31]
    with pytest.raises(nunn.DataError, match="02/25/1970"):
        read("01/02/1970", "02/25/1970")


def test_an_empty_row_is_a_gap_only_in_a_file_of_one_column():
    Path("one.csv").write_text('a\n1,5\n\n""\n2\n\n')
    np.testing.assert_equal(numbers(nunn.read_table("one.csv"), "a"), [1.5, np.nan, np.nan, 2])
    Path("two.csv").write_text("a,b\n1,2\n,\n3,4\n")
    assert nunn.read_table("two.csv").skipped == (3,)


def test_train_says_what_it_decided_and_the_config_overrides_it(cli):
    FRAME.assign(price=FRAME.price.where(FRAME.id > 6)).to_csv("t.csv", index=False)
    said = " ".join(cli("train", "t.csv", *QUICK).err.split())
    for text in [
        "price target: regression",
        "id left out: an identifier",
        "size number, with gaps",
        "member boolean",
        "day date",
        "colour category, 3 levels, with gaps",
        "planet left out: constant",
        "remark left out: free text",
        "Dropped 7 of 240",
    ]:
        assert text in said
    Path("c.toml").write_text(
        'data = "t.csv"\ntarget = "price"\nfolds = 2\nepochs = 1\n[columns]\nID = "number"'
    )
    cli("train", "c.toml", "--column", "size=ignore")
    said = " ".join(cli("inspect", "model.json").out.split())
    assert all(
        text in said for text in ("id number centre", "size left out: as asked", "in 2 networks")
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
    assert "such as 'unseen', match no level" in cli("predict", "model.json", "o.csv").err
    assert second.prediction_price[0] == pytest.approx(first.prediction_price[0])
    other.assign(size="big").to_csv("o.csv", index=False)
    assert "'big' at line 2" in cli("predict", "model.json", "o.csv", status=1).err


def test_a_table_model_predicts_with_the_base_install_alone(cli):
    expected = predictions(cli, CLEAN)
    script = """
        import sys
        sys.modules.update(dict.fromkeys("duckdb joblib sklearn pandas onnx hypothesis".split()))
        from nunn.cli.main import nunn, run
        for command in ("predict model.json t.csv", "export model.json m.onnx", "check numpy"):
            run(nunn, command.split())
    """
    output = run_python(script)
    assert output.startswith(expected)
    assert "install the 'onnx' extra" in output
    assert "install the 'conformance' extra" in output


def test_validation_rows_do_not_leak(cli):
    from nunn.models.recipe import hold_out

    kept, held = hold_out(len(FRAME), 0.2, 0)
    FRAME.iloc[kept].to_csv("kept.csv", index=False)
    FRAME.assign(size=FRAME["size"].mask(FRAME.id == held[0], 1e12)).to_csv("all.csv", index=False)
    cli("train", "kept.csv", *QUICK, "--out", "a.json")
    assert (
        "validation rows"
        in cli("train", "all.csv", *QUICK, "--validation", 0.2, "--out", "b.json").out
    )
    assert Path("a.json").read_text().replace("kept.csv", "all.csv") == Path("b.json").read_text()


def test_an_interrupted_table_run_is_kept_and_resumes_to_the_same_bits(cli, monkeypatch):
    FRAME.to_csv("t.csv", index=False)
    flags = ["train", "t.csv", "--target", "price", "--epochs", 12, "--checkpoint-seconds", 0]
    cli(*flags, "--out", "whole.json")

    def interrupt(text):
        if text.startswith("network 1-3"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("nunn.cli.table_job.note", interrupt)
        cli(*flags, status=130)
    assert nunn.load("model.json").evaluate(FRAME)["price"]["r2"] > 0.5
    cli(*flags, "--resume")
    assert Path("model.json").read_text() == Path("whole.json").read_text()
    assert not list(Path().glob("*.checkpoint"))
