"""Columns with many levels and few rows each: how they are scored, and how they are stored."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils import murmurhash3_32
from support import quick_model

import nunn
from nunn.tables.parsing.murmur import murmur


def visits(name, written, seed=0, first=0):
    """300 people with three rows each. Who it is says far more than `x` does."""
    random = np.random.default_rng(seed)
    people = np.arange(first, first + 300).repeat(3)
    effects = np.random.default_rng(1).normal(0, 3, 600)
    x = random.normal(size=900)
    y = x + effects[people] + random.normal(0, 0.5, 900)
    return pd.DataFrame({name: list(map(written, people.tolist())), "x": x, "y": y})


def r2(model, rows):
    return model.evaluate(rows)["y"]["r2"]


def test_people_are_scored_as_new_people():
    address = "person{}@example.org".format
    model = nunn.fit_table(visits("email", address), "y", effort=0)
    assert list(model.left_out) == ["email"] and model.known_scores == {}
    new = visits("email", address, seed=2, first=300)
    assert model.scores["y"]["r2"] == pytest.approx(r2(model, new), abs=0.07)


@pytest.mark.parametrize("settings", [{}, {"validation": 0.3}, {"max_parameters": 3000}])
def test_any_other_key_is_an_input_and_is_scored_both_ways(settings):
    code = "D{}".format
    with pytest.warns(nunn.NunnWarning, match="worse for a new device"):
        model = nunn.fit_table(visits("device", code), "y", epochs=30, **settings)
    new, known = visits("device", code, seed=2, first=300), visits("device", code, seed=2)
    assert model.scores["y"]["r2"] == pytest.approx(r2(model, new), abs=0.12)
    assert model.known_scores["y"]["r2"] > 0.7
    low, high = (model.predict_interval(rows[:99]) for rows in (known, new))
    assert np.ptp(low, axis=0).mean() < np.ptp(high, axis=0).mean() / 1.5


def test_a_key_of_whole_numbers_is_scored_both_ways_and_both_are_printed(cli):
    table = visits("Pig", int)
    traits = {f"trait{k}": np.sin(k * table.Pig**2) for k in range(1, 7)}  # which single a pig out
    table.assign(**traits).to_csv("t.csv", index=False)
    out = cli("train", "t.csv", "--target", "y", "--effort", 0).out
    assert "on rows with a new Pig" in out and "on rows with a known Pig" in out
    model = nunn.load("model.json")
    assert model.scores["y"]["rows"] == 900
    assert model.scores["y"]["r2"] < 0.15 < model.known_scores["y"]["r2"]


def test_a_group_or_a_declared_category_settles_it_and_a_key_that_says_nothing_is_not_asked_about():
    table = visits("device", "D{}".format)
    for rows, settings in [
        (table, {"group": "device"}),
        (table, {"columns": {"device": "category"}}),
        (table.astype({"device": "category"}), {}),
        (table.assign(y=table.x + np.sin(np.arange(900) ** 2)), {}),
        (table.assign(device=np.arange(900) // 9, y=table.x + np.sin(np.arange(900) / 200)), {}),
    ]:
        model = nunn.fit_table(rows, "y", epochs=10, **settings)
        assert model.known_scores == {} and model.notices == []


def test_each_target_has_its_own_key_even_one_with_more_levels_than_are_learned():
    random = np.random.default_rng(0)
    device, site = random.permutation(6600) // 3, np.arange(6600) // 20
    table = {"device": [f"D{k}" for k in device], "site": [f"S{k}" for k in site]}
    table |= {"u": random.normal(size=2200)[device], "v": random.normal(size=330)[site]}
    model = nunn.fit_table(table, ["u", "v"], epochs=6, folds=3)
    for name in "uv":
        assert model.scores[name]["r2"] < 0.05 < 0.2 < model.known_scores[name]["r2"]


@pytest.mark.parametrize("is_share", [False, True])
def test_no_notice_quotes_a_validation_row(is_share):
    table, new = (visits("contact", PERSONAL["contact"], first=first) for first in (0, 300))
    model = nunn.fit_table(table, "y", validation=0.2 if is_share else new, epochs=1)
    assert "@" not in str(model.notices)
    assert ("not seen in training" in str(model.notices)) != is_share


def test_the_auc_of_a_few_positives_is_that_of_new_rows():
    differences = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        table = pd.DataFrame(random.normal(size=(3300, 8))).add_prefix("x")
        risk = 1.2 * table.x0 + random.logistic(size=3300)
        table["y"] = risk > risk.quantile(0.94)
        model = nunn.fit_table(table[:300], "y", effort=0)
        differences.append(model.scores["y"]["auc"] - model.evaluate(table[300:])["y"]["auc"])
    assert abs(np.mean(differences)) < 0.07


def test_the_auc_of_groups_with_one_class_each_is_that_of_new_rows():
    random = np.random.default_rng(0)
    ward = np.arange(300) // 15
    table = {"ward": ward, "x": 5 * (ward % 3 == 0) + random.normal(size=300), "y": ward % 3 == 0}
    assert nunn.fit_table(table, "y", group="ward", effort=0).scores["y"]["auc"] > 0.99


PERSONAL = {
    "contact": "person{}@example.org".format,
    "who": "Name{0} Surname{0}".format,
    "reference": lambda k: f"0{7919 * k + 10**7}",
}


@pytest.mark.parametrize("name", ["email", "id", *PERSONAL])
@pytest.mark.parametrize("is_declared", [False, True])
def test_values_that_identify_people_are_in_no_file(name, is_declared, cli):
    table = visits(name, PERSONAL.get(name, PERSONAL["contact"]))
    table.to_csv("t.csv", index=False)
    declared = ["--column", f"{name}=category"] if is_declared else []
    cli(
        "train",
        "t.csv",
        "--target",
        "y",
        "--epochs",
        1,
        "--folds",
        2,
        "--report",
        "r.html",
        *declared,
    )
    exports = ["m.h", "m.mjs", "m.py", "m.onnx"]
    for file in exports:
        nunn.export(nunn.load("model.json"), file)
    for file in ["model.json", "r.html", *exports]:
        content = Path(file).read_bytes().lower()
        assert not [value for value in set(table[name]) if value.lower().encode() in content]


def test_a_few_addresses_are_hashed_too_and_ordinary_levels_are_not():
    table = visits("contact", lambda k: f"person{k % 4}@example.org")
    model = quick_model(table.assign(colour=["red", "green"] * 450))
    assert "@" not in str(model.schema) and model.columns[2].levels == ["green", "red"]


def test_a_hashed_level_is_matched_as_a_plain_one_is():
    model = quick_model(visits("who", PERSONAL["who"]), epochs=10)
    cells = ["Name7 Surname7", " name7  SURNAME7", "Name8 Surname8", "nobody", "no one"]
    same, loose, other, unseen, also_unseen = model.predict({"who": cells, "x": [0] * 5})
    assert same == loose != other != unseen == also_unseen


@given(st.text(), st.integers(0, 2**31 - 1))
def test_the_hash_is_murmur3(text, seed):
    assert int(murmur(text, seed), 16) == murmurhash3_32(text, seed, positive=True)
