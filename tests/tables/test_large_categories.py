"""Categories with more levels than an embedding holds."""

import numpy as np
import pytest
from exported import assert_table_agrees
from support import quick_model

import nunn
from nunn.tables.columns.category import CategoryType
from nunn.tables.columns.column import Column
from nunn.tables.columns.hashing import hashed
from nunn.tables.parsing.cells import Cells, as_objects
from nunn.tables.parsing.murmur import murmur

pytestmark = pytest.mark.filterwarnings("ignore::nunn.NunnWarning")

EFFECTS = np.random.default_rng(0).normal(size=3000)


def postcodes(rows, seed=1, first=0, levels=3000):
    random = np.random.default_rng(seed)
    numbers = first + random.integers(levels, size=rows)
    x = random.normal(size=rows)
    y = EFFECTS[numbers] + 0.5 * x + 0.5 * random.normal(size=rows)
    return {"code": [f"P{number:04}" for number in numbers], "x": x, "y": y}


def test_three_thousand_postcodes_are_all_learned():
    data = postcodes(15_000)
    model = nunn.fit_table(data, "y", epochs=8, folds=1, backend="c")
    assert len(model.columns[0].levels) == len(set(data["code"]))
    assert model.networks[0][0].path.startswith("native epoch")
    assert model.evaluate(postcodes(3000, seed=2))["y"]["r2"] > 0.72  # of 0.83 at most


def test_a_rare_level_is_shrunk_toward_the_unknown_one():
    data = postcodes(6000)
    data["code"] += ["common"] * 40 + ["rare"]
    data["x"], data["y"] = np.append(data["x"], [0] * 41), np.append(data["y"], [2] * 41)
    model = nunn.fit_table(data, "y", epochs=6, folds=1)
    unknown, rare, common = model.predict({"code": ["?!", "rare", "common"], "x": [0] * 3})[:, 0]
    assert unknown < rare < (unknown + common) / 2


@pytest.fixture(scope="module")
def model():
    return quick_model(postcodes(3000, levels=1500))


def test_a_step_leaves_the_rows_of_other_levels_alone(model, backend):
    model.save("m.json")
    net = nunn.load("m.json", backend).networks[0][0]
    [(before,), *_] = net.get_weights()
    net.fit([[0.3, 1, 5], [0.1, 2, 7]], [[1], [2]], epochs=3)
    [(after,), *_] = net.get_weights()
    assert np.flatnonzero((before != after).any(axis=1)).tolist() == [5, 7]


def test_every_export_agrees(model):
    codes = [*postcodes(40, levels=3000)["code"], "p0007", ""]
    assert_table_agrees(model, [{"code": code, "x": 0.5} for code in codes])


def test_a_warm_start_adds_levels(model):
    new = postcodes(600, first=2000, levels=20)
    grown = nunn.fit_table(new, from_model=model, epochs=30)
    assert len(grown.columns[0].levels) == len(model.columns[0].levels) + 20
    assert grown.evaluate(new)["y"]["rmse"] < 0.8 * model.evaluate(new)["y"]["rmse"]


def test_levels_whose_hashes_collide_are_read_as_one():
    twins = "p70999", "p133487"
    assert murmur(twins[0], 0) == murmur(twins[1], 0)
    column = hashed(Column(name="c", type=CategoryType(levels=[*twins, "z"])), (), seed=0)
    numbers = column.type.parse(Cells.of_array(as_objects([*twins, "z"])), ()).first
    assert numbers.tolist() == [1, 1, 2]
