"""Column types and candidates from outside nunn."""

import io
import pickle
import runpy
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from exported import assert_close, assert_table_agrees, in_c, in_javascript, in_python, inputs_of
from support import ROOT, quick_model, table_run

import nunn
from nunn.estimators import NunnRegressor
from nunn.formulas import sqrt, where
from nunn.plugins.registry import registry

Location = runpy.run_path(str(ROOT / "plugins/nunn-tables/nunn_location.py"))["Location"]
Funnel = runpy.run_path(str(ROOT / "plugins/nunn-tables/nunn_funnel.py"))["Funnel"]


def places(rows=300):
    """The column of two numbers lies between others, so that any slip in a position shows."""
    random = np.random.default_rng(0)
    north, east, size, age = random.uniform([-60, -180, 0, 0], [60, 180, 1, 1], (rows, 4)).T
    table = pd.DataFrame(
        {"size": size, "place": [f"{a:.3f}, {b:.3f}" for a, b in zip(north, east, strict=True)]}
    )
    table = table.assign(shop=random.choice(["a", "b", "c"], rows), age=age)
    table["y"] = 2 * np.cos(np.radians(east)) + north / 60 + age + (table.shop == "a")
    table.loc[::25, "place"] = None
    return table


TABLE = places()
ROWS = TABLE.to_dict("records")


@pytest.fixture(autouse=True)
def registered(isolated):
    nunn.register(Location), nunn.register(Funnel)


def test_a_cell_of_two_numbers_is_recognised_learned_and_explained_as_one_column():
    model = nunn.fit_table(TABLE, "y", effort=0)
    assert dict(model.describe())["place"] == "location, with missing values"
    assert model.scores["y"]["r2"] > 0.9
    assert list(model.importances(TABLE)["y"])[::3] == ["place", "size"]
    assert (model.predict(ROWS[1]) == model.predict(TABLE)[1]).all()
    slopes = model.jacobian(TABLE)[:, 0]
    assert not slopes[:, 1:3].any() and abs(np.median(slopes[:, 3]) - 1) < 0.3


@pytest.mark.parametrize("settings", [{}, {"max_parameters": 600}, {"time": "age"}, {"refine": 3}])
def test_it_reaches_every_export(settings):
    model = nunn.fit_table(TABLE, "y", epochs=3, folds=2, gaps=["-1"], **settings)
    assert_table_agrees(model, ROWS[:60])


def test_a_trend_beside_it_keeps_its_slope():
    model = quick_model(TABLE.assign(y=3 * TABLE.age - TABLE["size"]))
    assert model.targets[0].trend
    np.testing.assert_allclose(model.jacobian(ROWS[1])[0], [-1, 0, 0, 3], atol=1e-4)
    assert_table_agrees(model, ROWS[:30])


def test_a_bad_cell_is_refused_everywhere_and_a_far_one_is_warned_of():
    model = quick_model(TABLE)
    bad = ROWS[1] | {"place": "Paris"}
    with pytest.raises(nunn.DataError, match=r"'Paris'.* is not a latitude and a longitude"):
        model.predict(bad)
    for run in (in_javascript, in_python):
        assert "give a latitude and a longitude" in run(model, [bad], errors=True)[0]
    with pytest.warns(nunn.NunnWarning, match="'place' lies far outside"):
        model.predict(ROWS[1] | {"place": "900.0, 1.0"})


class Span(nunn.ColumnType):
    """With a parser of its own, a setting, and something that it learns."""

    name = "span"
    parts = ("low", "high")
    separator: str = ".."
    widest: float = 1.0

    @classmethod
    def recognises(cls, sample):
        return False

    def parse_cell(self, text):
        low, high = text.split(self.separator)
        return float(low), float(high)

    def fit(self, values, limits):
        return super().fit(values, limits).changed(widest=np.nanmax(values[:, 1] - values[:, 0]))

    def derived_features(self, low, high):
        return {"width": sqrt((high - low) / self.widest)}


def spans():
    low, width = np.random.default_rng(0).integers(1, 50, (2, 200))
    return {"span": [f"{a} to {a + b}" for a, b in zip(low, width, strict=True)], "y": width + 0.5}


def test_settings_and_fitted_state_are_saved_and_a_missing_plugin_is_named():
    nunn.register(Span)
    model = quick_model(spans(), columns={"span": {"name": "span", "separator": "to"}})
    model.save("m.json")
    again = nunn.load("m.json")
    assert (again.columns[0].type.widest, again.columns[0].type.separator) == (49, "to")
    assert (again.predict(spans()) == model.predict(spans())).all()
    assert np.isfinite(again.predict({"span": "9 to 3"})).all()  # whose width has no square root

    pickled = pickle.dumps(model)
    del registry().claims["column type"]["span"]
    with pytest.raises(nunn.ModelFileError, match=r"column type 'span'.*nunn.register"):
        nunn.load("m.json")
    assert (pickle.loads(pickled).predict(spans()) == model.predict(spans())).all()


def test_a_parser_in_python_exports_as_numbers_but_not_to_a_script():
    model = quick_model(spans(), columns={"span": Span(separator="to")})
    rows = pd.DataFrame(spans()).to_dict("records")
    assert_close(in_c(model, inputs_of(model, rows)["span"]), model.predict(rows))
    with pytest.raises(nunn.ConfigError, match="describe its cells by a pattern"):
        nunn.export(model, "m.mjs")


def test_a_plugin_takes_no_column_from_a_built_in_type():
    @nunn.register
    class Greedy(nunn.ColumnType):
        name = "greedy"
        pattern = r"(?P<value>\d+).*"

    table = {"n": [f"{k % 37}.5" for k in range(60)], "day": ["2024-01-31", "2024-02-01"] * 30}
    table |= {"seat": ["12A", "14B", "9C"] * 20, "y": np.arange(60) % 13}
    assert [column.kind for column in quick_model(table).columns] == ["number", "date", "greedy"]


def test_a_warm_start_and_an_estimator_in_other_processes_take_it():
    first = nunn.fit_table(TABLE.dropna(), "y", epochs=3, folds=2)
    second = nunn.fit_table(TABLE, from_model=first, epochs=2)
    assert second.columns[1].has_missing and not first.columns[1].has_missing
    x, y = TABLE.drop(columns="y"), TABLE.y
    estimator = NunnRegressor(epochs=2, folds=2, candidates=["funnel"], n_jobs=2)
    here = estimator.fit(x, y).predict(x)
    with joblib.parallel_config("loky"):
        assert (estimator.fit(x, y).predict(x) == here).all()


def test_named_candidates_replace_the_portfolio():
    named = ["sharp", "funnel:depth=1", {"name": "funnel", "depth": 2}]
    run = table_run(TABLE, ["y"], candidates=named, epochs=2, folds=2)
    layers = {bag.name: bag.definition.sizes[1:-1] for bag in run.target_groups[0]}
    assert layers == {"sharp": (96, 96, 96), "funnel": (120,), "funnel_": (120, 60)}
    assert "funnel" not in [bag.name for bag in table_run(TABLE, ["y"]).target_groups[0]]

    run.train()
    run.model.save(stream := io.StringIO())
    del registry().claims["candidate"]["funnel"]  # a model file holds only the networks
    assert (
        nunn.load(io.StringIO(stream.getvalue())).predict(TABLE) == run.model.predict(TABLE)
    ).all()


def test_the_command_names_a_candidate_and_lists_both_kinds(cli):
    TABLE.to_csv("t.csv", index=False)
    trained = cli("train", "t.csv", "--target", "y", "--candidate", "funnel", "--epochs", 2)
    assert "network 1-funnel-5" in trained.err and "quick" not in trained.err
    listed = " ".join(cli("plugins").out.split())
    assert "column type location script" in listed and "candidate funnel script" in listed
    assert Path("model.json").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"candidates": ["funel"]}, "Did you mean 'funnel'"),
        ({"candidates": ["funnel:depth=9"]}, "depth"),
        ({"candidates": ["funnel"], "optimizer": "sgd"}, "leave out candidates"),
        ({"columns": {"place": "locaton"}}, "Did you mean 'location'"),
        ({"columns": {"shop": "category:hash_seed=1"}}, "learns its hash_seed"),
        ({"columns": {"y": "location"}}, "'y' is a target"),
    ],
)
def test_a_wrong_name_or_setting_is_refused(settings, message):
    with pytest.raises(nunn.ConfigError, match=message):
        nunn.fit_table(TABLE, "y", **settings)


class Screen(nunn.ColumnType):
    name = "screen"
    parts = ("row", "column")
    pattern = r"(?P<row>\d+)[x-](?P<column>\d+)"

    def derived_features(self, row, column):
        tall = where(row > 1000, 1, 0)
        return {"pixels": row * column, "tall": tall, "high": tall}


def screens():
    row, column = np.random.default_rng(0).integers(200, 2000, (2, 300))
    cells = [f"{a}x{b}" for a, b in zip(row, column, strict=True)]
    return pd.DataFrame({"screen": cells, "shop": ["a", "b"] * 150, "y": row * column / 1000})


def test_a_derived_feature_of_any_size_is_scaled():
    model = nunn.fit_table(screens(), "y", columns={"screen": Screen}, effort=0)
    assert model.scores["y"]["r2"] > 0.99
    assert np.abs(model.read(screens(), labelled=False)[0].ready()[:, :5]).max() < 4
    assert_table_agrees(model, screens().to_dict("records")[:30])


def test_a_warm_start_keeps_two_derived_features_with_one_formula_apart():
    first = quick_model(screens(), columns={"screen": Screen})
    more = screens().assign(shop=["a", "b", "new"] * 100)
    more.loc[::20, "screen"] = None
    still = {"name": "cosine", "peak": 1e-12}
    second = nunn.fit_table(more, from_model=first, epochs=1, schedule=still)
    assert second.columns[1].levels == ["a", "b", "new"]
    np.testing.assert_allclose(second.predict(screens()), first.predict(screens()), atol=0.01)


def test_whole_numbers_match_a_pattern_though_pandas_holds_them_as_floats():
    class Whole(nunn.ColumnType):
        name = "whole"
        pattern = r"(?P<value>\d+)"

    table = pd.DataFrame({"n": [None, *range(100, 199)], "y": np.arange(100) / 3})
    model = quick_model(table, columns={"n": Whole})
    assert_table_agrees(model, table.to_dict("records")[:20])


def test_a_plugin_takes_no_column_about_people():
    nunn.register(Screen)
    phones = [f"555-{1000 + 7 * k}" for k in range(300)]
    model = quick_model(screens().assign(phone=phones))
    assert [column.kind for column in model.columns] == ["screen", "category"]
    assert "phone" in model.schema.left_out


@pytest.mark.parametrize(
    ("pattern", "message"), [(r"(\d+)", r"named group \(\?P<value>"), ("(", "not valid")]
)
def test_a_wrong_pattern_is_refused_when_it_is_registered(pattern, message):
    fields = {"name": "wrong", "pattern": pattern, "__module__": __name__}
    with pytest.raises(nunn.PluginError, match=message):
        nunn.register(type("Wrong", (nunn.ColumnType,), fields))
    assert "wrong" not in registry().claims["column type"]


@pytest.mark.parametrize("derive", [np.log, lambda row: row > 0])
def test_a_derived_feature_that_is_no_formula_gets_the_remedy(derive):
    class Wrong(Screen):
        def derived_features(self, row, column):
            return {"wrong": derive(row)}

    with pytest.raises(nunn.FormulaError, match=r"column type 'screen'.*where\("):
        quick_model(screens(), columns={"screen": Wrong})


def test_effort_widens_a_candidate_with_layers_of_its_own():
    named = ["funnel:depth=2", "quick:hidden=32,4", "long:hidden=48"]
    run = table_run(TABLE, ["y"], candidates=named, effort=4)
    layers = {bag.name: bag.definition.sizes[1:-1] for bag in run.target_groups[0]}
    assert (layers["funnel"], layers["funnel4"]) == ((120, 60), (240, 128))
    assert (layers["quick"], layers["quick4"], layers["long"]) == ((32, 4), (64, 8), (48,))
