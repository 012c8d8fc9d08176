"""`--from`: more training for a saved model."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, bits, table_of_shops, write_images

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
    model = nunn.fit_table(new.iloc[:, ::-1], from_model=old, epochs=20)
    assert model.schema == old.schema
    for own, earlier in zip(model.blends, old.blends, strict=True):
        assert own.weights == earlier.weights
        assert [net.optimizer for net in own.networks] == [n.optimizer for n in earlier.networks]
    assert rmse(model, test) < 0.45 < 1 < rmse(old, test)
    assert model.scores["low"]["rmse"] == pytest.approx(rmse(model, test), rel=0.25)
    assert (old.predict(TEST) == before).all()


@pytest.mark.parametrize("rows", [3, 30])
def test_a_few_rows_do_not_undo_what_it_knows(rows, old):
    assert rmse(nunn.fit_table(NEW[:rows], from_model=old), TEST) < 1.05 * rmse(old, TEST)


def test_rows_that_it_has_learned_from_are_not_scored_as_held_out(old):
    again = nunn.fit_table(OLD[::-1], from_model=old, epochs=1)
    assert again.scores == {}
    second = nunn.fit_table(NEW, from_model=old, epochs=1)
    everything = pd.concat([TEST[:50], NEW, OLD, TEST[50:]])
    assert nunn.fit_table(everything, from_model=second, epochs=1).scores["low"]["rows"] == 700
    assert (
        nunn.fit_table(everything, from_model=second, validation=0.1, epochs=1).scores["low"][
            "rows"
        ]
        == 70
    )
    with pytest.warns(UserWarning, match="300 validation rows were in an earlier training"):
        nunn.fit_table(NEW, from_model=old, validation=OLD, epochs=1)


def test_it_keeps_its_class_weights_its_time_and_its_notes():
    table = SHOPS.drop(columns="low").assign(day=np.arange(1600))
    settings = {"class_weight": {"poor": 30}, "time": "day"}
    model = nunn.fit_table(table[:800], "grade", epochs=3, **settings)
    model.notes["owner"] = "sales"
    later = nunn.fit_table(table[800:], from_model=model, epochs=3)
    told = nunn.fit_table(table[800:], from_model=model, epochs=3, **settings)
    other = nunn.fit_table(table[800:], from_model=model, epochs=3, class_weight={"poor": 1})
    assert later.scores == told.scores != other.scores
    assert (later.scores["grade"]["rows"], later.notes) == (160, model.notes)


def test_it_warns_that_it_may_know_the_groups():
    model = nunn.fit_table(OLD, "low", group="shop", epochs=1)
    with pytest.warns(UserWarning, match="which groups it has learned from"):
        nunn.fit_table(NEW, from_model=model, epochs=1)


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
    for change, message in [({"new": 1}, r"not learn from \['new'\]"), ({"shop": "x"}, "no level")]:
        with pytest.warns(UserWarning, match=message):
            nunn.fit_table(NEW.assign(**change), from_model=old, epochs=1)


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
    assert "held-out rows" in cli(*train, "--out", "whole.json").out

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
    assert later.schema == model.schema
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
    again = cli("train", images, *train, "--epochs", 1, "--validation", 0.2)
    assert "120 of the 120 images" in again.err and "validation images" not in again.out

    for folder, message in [({"labels": (3, 4)}, "label 4"), ({"shape": (9, 6)}, "shape [9, 6]")]:
        shutil.rmtree(other)
        assert message in cli("train", write_images(other, **folder), *train, status=1).err
    NEW.to_csv("t.csv", index=False)
    assert "not trained on a table" in cli("train", "t.csv", *train, status=1).err
