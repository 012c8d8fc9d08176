"""`--from`: more training for a saved model."""

import io
import json
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exported import assert_table_agrees
from support import ROOT, bits, quick_model, table_of_shops, to_edit, write_images

import nunn

SHOPS = pd.DataFrame(table_of_shops(1600))[["x", "z", "shop", "low", "grade"]]
OLD, NEW, TEST = SHOPS[:300], SHOPS[300:900], SHOPS[900:]


@pytest.fixture(scope="module")
def old():
    return nunn.fit_table(OLD, ["low", "grade"], effort=1, epochs=12, folds=2)


def rmse(model, rows):
    return model.evaluate(rows)["low"]["rmse"]


def test_it_learns_a_change_and_keeps_its_schema_and_its_networks(old):
    before = old.predict(TEST)
    new, test = (rows.assign(low=rows.low + 1 - rows.z) for rows in (NEW, TEST))
    model = nunn.fit_table(new.iloc[:, ::-1], from_model=old, epochs=20, validation=test)
    assert model.schema == old.schema
    for own, earlier in zip(model.ensembles, old.ensembles, strict=True):
        assert own.weights == earlier.weights
        assert [net.optimizer for net in own.networks] == [n.optimizer for n in earlier.networks]
    assert rmse(model, test) < 0.45 < 1 < rmse(old, test)
    assert model.scores["low"]["rmse"] == rmse(model, test)
    assert (old.predict(TEST) == before).all()


@pytest.mark.parametrize("rows", [3, 30])
def test_a_few_rows_do_not_undo_what_it_knows(rows, old):
    assert rmse(nunn.fit_table(NEW[:rows], from_model=old), TEST) < 1.05 * rmse(old, TEST)


@pytest.mark.parametrize("settings", [{}, {"time": "z"}])
def test_it_claims_no_score_without_validation_rows(settings, old):
    rows = pd.concat([OLD[1:], NEW[:60]])
    model = nunn.fit_table(rows, from_model=old, epochs=1, **settings)
    assert model.scores == model.latest_scores == {}
    assert "There is no held-out score" in model.notices[-1]
    model = nunn.fit_table(NEW, from_model=old, epochs=1, validation=0.1, **settings)
    assert model.scores["low"]["rows"] == 60
    assert "only if the saved model was never trained" in model.notices[-1]


def test_it_keeps_its_class_weights_its_time_and_its_notes():
    table = SHOPS.drop(columns="low").assign(day=np.arange(1600))
    settings = {"class_weight": {"poor": 30}, "time": "day"}
    model = nunn.fit_table(table[:800], "grade", epochs=3, **settings)
    model.notes["owner"] = "sales"
    go_on = partial(nunn.fit_table, table[800:], from_model=model, epochs=3, validation=0.2)
    later, told, other = go_on(), go_on(**settings), go_on(class_weight={"poor": 1})
    assert later.scores == told.scores != other.scores
    assert (later.scores["grade"]["rows"], later.notes) == (160, model.notes)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (NEW.drop(columns=["x", "shop"]), {}, r"lacks the model's columns \['x', 'shop'\]"),
        (NEW.drop(columns="low"), {}, r"lacks the model's columns \['low'\]"),
        (NEW.assign(x="tall"), {}, "column 'x' has 'tall'"),
        (NEW.assign(grade="superb"), {}, "'superb' .* no such class"),
        (NEW, {"target": "z"}, "predicts low, grade, and not z"),
        (NEW, {"layers": [{"activation": "linear"}]}, "'layers' does not apply"),
        (NEW, {"columns": {"x": "ignore"}}, "'columns' does not apply"),
    ],
)
def test_a_table_that_does_not_match_is_refused_first(table, settings, message, old, monkeypatch):
    monkeypatch.setattr(nunn.MlpMatrixNN, "fit", None)
    with pytest.raises(nunn.NunnError, match=message):
        nunn.fit_table(table, from_model=old, **settings)


def test_it_warns_of_what_it_cannot_learn_from(old):
    with pytest.warns(nunn.NunnWarning, match=r"not learn from \['new'\]"):
        nunn.fit_table(NEW.assign(new=1), from_model=old, epochs=1)


def test_it_learns_a_new_level(old):
    new, test = (
        rows.assign(shop="new shop", low=(rows.x > 0.3) + rows.z / 2 + 2) for rows in (NEW, TEST)
    )
    model = nunn.fit_table(pd.concat([OLD, new]), from_model=old)
    assert rmse(model, test) < 0.4 and rmse(model, TEST) < 1.3 * rmse(old, TEST)
    assert "new shop" in model.columns[2].levels and "new shop" not in old.columns[2].levels


def test_a_logarithm_that_format_2_learned_goes_on_toward_the_mean():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=3000)})
    table["y"] = np.exp(table.x + random.normal(size=3000))
    model = nunn.fit_table(table, "y", effort=0)
    model.save(stream := io.StringIO())
    document = to_edit(stream.getvalue()) | {"version": 2}
    for network in document["networks"][0]:
        network["loss"] = {"name": "mse"}
    later = nunn.fit_table(table, from_model=nunn.load(io.StringIO(json.dumps(document))))
    assert later.targets[0].log
    assert later.predict(table).mean() == pytest.approx(table.y.mean(), rel=0.1)


def test_the_first_negative_values_lift_the_floor():
    table = OLD[["x", "z", "low"]].assign(low=OLD.low + 5)
    model = nunn.fit_table(table, "low", epochs=5)
    lower = pd.concat([table.assign(low=table.low - 6)] * 2)
    assert nunn.fit_table(lower, from_model=model).predict(table).min() < -1
    assert model.targets[0].floor == 0


def test_on_the_command_line(old, cli, monkeypatch):
    old.save("model.json")
    NEW.to_csv("new.csv", index=False)
    train = ["train", "new.csv", "--from", "model.json", "--epochs", 3, "--checkpoint-seconds", 0]
    assert "choose another file" in cli(*train, status=1).err
    assert "on the training rows" in cli(*train, "--out", "whole.json").out

    def interrupt(member, history):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("nunn.cli.train._note_network", interrupt)
        cli(*train, "--out", "model.json", status=130)
    with pytest.warns(UserWarning, match="partly trained"):
        assert rmse(nunn.load("model.interrupted.json"), TEST) < 1.1 * rmse(old, TEST)
    cli(*train, "--out", "model.json", "--resume")
    assert Path("model.json").read_text() == Path("whole.json").read_text()


def test_a_model_of_format_1_goes_on():
    model = nunn.load(ROOT / "tests/models/saved/v1-table.json")
    rows = {column.name: column.levels[:1] or [None] for column in model.columns}
    rows |= {
        target.name: target.classes[:1] if target.classes else [1.0] for target in model.targets
    }
    table = pd.concat([pd.DataFrame(rows)] * 30)
    later = nunn.fit_table(table, from_model=model, epochs=3)
    assert later.names == model.names and later.targets == model.targets
    assert np.abs(later.predict(table) - model.predict(table)).max() > 0


def test_a_model_of_images_goes_on(images, cli):
    cli("train", images, "--epochs", 5, "--out", "old.json")
    other = write_images(Path("other"), labels=(7, 3))  # which swaps the meaning of two labels
    train = ["--from", "old.json", "--out", "new.json"]
    out = cli("train", other, *train, "--epochs", 40).out
    assert float(re.search(r"test images: accuracy ([\d.]+)%", out)[1]) > 95
    old, new = nunn.load("old.json"), nunn.load("new.json")
    assert (new.classes, new.epochs_trained) == ((3, 7, 200), 45)
    assert new.optimizer == old.optimizer and bits(new) != bits(old)
    for file in images.glob("t10k*"):
        file.unlink()
    assert "on the training images" in cli("train", images, *train, "--epochs", 1).out
    assert "on the validation images" in cli("train", images, *train, "--validation", 0.2).out

    for folder, message in [({"labels": (3, 4)}, "label 4"), ({"shape": (9, 6)}, "shape [9, 6]")]:
        shutil.rmtree(other)
        assert message in cli("train", write_images(other, **folder), *train, status=1).err
    NEW.to_csv("t.csv", index=False)
    assert "not trained on a table" in cli("train", "t.csv", *train, status=1).err


def test_it_remembers_new_missing_value_markers():
    first = quick_model(OLD.drop(columns="grade"), "low")
    rows = NEW.assign(x=np.where(np.arange(len(NEW)) % 10, NEW.x, -999))
    model = nunn.fit_table(rows, from_model=first, gaps=[-999], epochs=2)
    assert (model.predict(TEST.assign(x=-999)) == model.predict(TEST.assign(x=np.nan))).all()


def test_a_hashed_category_that_gains_missing_values_exports_them():
    mails = [f"user{k}@example.org" for k in range(6)]
    first = quick_model(OLD.drop(columns="grade").assign(shop=mails * 50), "low")
    model = nunn.fit_table(NEW.assign(shop=[*mails[1:], None] * 100), from_model=first, epochs=2)
    assert dict(model.describe())["shop"].endswith("stored as hashes, with missing values")
    assert_table_agrees(model, [{"x": x, "z": 0.5, "shop": "NA"} for x in (-1, 0, 1)])


def test_its_time_column_keeps_the_order_of_day_and_month():
    days = pd.date_range("2023-01-01", periods=len(OLD)).strftime("%m/%d/%Y")
    first = quick_model(OLD.drop(columns="grade").assign(day=days), "low", time="day")
    ambiguous = [f"01/{1 + k // 50:02}/2024" for k in range(len(NEW))]
    model = nunn.fit_table(NEW.assign(day=ambiguous), from_model=first, epochs=2)
    assert dict(model.describe())["day"] == "date, month first"
