"""Arithmetic of pairs, target means, and the table of duplicate rows."""

import io
import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from exported import assert_close, assert_table_agrees, in_c, inputs_of
from support import need_backend, table_run, to_edit

import nunn
from nunn.estimators import NunnClassifier
from nunn.runs.splits import RowStructure
from nunn.tables.columns.features import Features
from nunn.tables.forward import compile_predictor, prediction_graph
from nunn.tables.generation.arithmetic import Arithmetic
from nunn.tables.generation.generator import LabelledRows
from nunn.tables.generation.key_tables import KeyCodes, KeyTables, multipliers_for
from nunn.tables.generation.target_means import TargetMeans

PLAIN = "mlp:hidden=16,average_share=0.05"
ARITHMETIC, MEANS = (
    f"{PLAIN},generated_features={each.name}" for each in (Arithmetic, TargetMeans)
)
ALL = {"candidates": [PLAIN, ARITHMETIC, MEANS], "epochs": 12, "folds": 3}


def accounts(rows, seed=0):
    """The target follows a ratio of two skewed amounts, and a pair of codes."""
    random = np.random.default_rng(seed)
    debt, assets = (random.lognormal(0, 2, rows) * random.lognormal(0, 0.3, (2, rows))).round(4)
    branch, product = random.integers(20, size=(2, rows))
    by_pair = np.random.default_rng(7).normal(size=(20, 20))
    risk = 2 * np.log((debt + 1e-4) / (assets + 1e-4)) + by_pair[branch, product]
    risk += random.normal(0, 0.2, rows)
    return pd.DataFrame(
        {
            "debt": np.where(random.random(rows) < 0.02, np.nan, debt),
            "assets": np.where(random.random(rows) < 0.01, 0, assets),
            "branch": [f"secret branch {k}" for k in branch],
            "product": product * 0.1,
            "risk": risk,
            "grade": np.array(["a", "b", "c"])[np.digitize(risk, [-0.6, 0.6])],
        }
    )


TRAIN, TEST = accounts(2400), accounts(600, seed=1)
OTHER = {"risk": "grade", "grade": "risk"}


@cache
def fitted(target):
    return nunn.fit_table(TRAIN.drop(columns=OTHER[target]), target, **ALL)


def saved(model):
    model.save(stream := io.StringIO())
    return stream.getvalue()


def generators(model):
    return {each.generator.name: each.generator for each in model.ensembles[0].distinct_generated}


def records(table):
    return table.astype(object).where(table.notna(), None).to_dict("records")


def test_a_ratio_and_a_pair_of_codes_are_found_and_help():
    model = fitted("risk")
    names = [name for each in model.ensembles[0].distinct_generated for name in each.encoder.names]
    assert {"debt / assets", "target mean by branch, product"} <= set(names)
    plain = nunn.fit_table(TRAIN.drop(columns="grade"), "risk", **ALL | {"candidates": [PLAIN] * 3})
    rmse = model.evaluate(TEST)["risk"]["rmse"]
    assert rmse < 0.85 * plain.evaluate(TEST)["risk"]["rmse"]
    assert 0.95 * rmse < model.scores["risk"]["rmse"] < 1.25 * rmse


@pytest.mark.filterwarnings("ignore::nunn.NunnWarning")
@pytest.mark.parametrize("target", OTHER)
def test_they_predict_in_one_native_call_and_reach_a_file_and_every_export(target):
    need_backend("c")
    model, rows = fitted(target), records(TEST[:40]) + records(TRAIN[:20])
    rows[0] |= {"branch": "unseen", "product": -1e30}
    rows[1] |= {"branch": None, "product": None, "assets": 0}
    assert set(generators(model)) == {"arithmetic", "target_means"}
    graph = prediction_graph(model.schema, model.ensembles)
    assert compile_predictor(graph, nunn.get_backend("c"))
    expected = model.predict(rows)
    assert (nunn.load(io.StringIO(saved(model))).predict(rows) == expected).all()
    assert_close(nunn.load(io.StringIO(saved(model)), "numpy").predict(rows), expected)
    assert_table_agrees(model, rows)
    by_row = list(zip(*inputs_of(model, rows).values(), strict=True))
    assert_close(in_c(model, by_row, precision="float32"), expected, 1e-4)
    assert_close(in_c(model, by_row, precision="int8"), expected, 0.05)


def test_the_jacobian_follows_the_arithmetic():
    table = TRAIN[["debt", "assets", "risk"]]
    model = nunn.fit_table(table, "risk", candidates=[ARITHMETIC], epochs=5, dtype="float64")
    assert set(generators(model)) == {"arithmetic"}
    rows = TEST.dropna().query("assets > 0.01 and debt > 0.01")[:50]
    for number, name in enumerate(["debt", "assets"]):
        above, below = (model.predict(rows.assign(**{name: rows[name] + d})) for d in (1e-7, -1e-7))
        ratios = model.jacobian(rows)[:, :, number] / ((above - below) / 2e-7)
        assert np.quantile(np.abs(ratios - 1), 0.9) < 1e-3


@pytest.mark.parametrize("settings", [{}, {"group": "day"}, {"time": "day"}])
def test_no_rows_own_target_or_that_of_a_held_out_row_reaches_a_feature(settings):
    table = TRAIN.drop(columns="grade").assign(day=np.arange(len(TRAIN)) // 40)
    run = table_run(table, ["risk"], **ALL | {"candidates": [MEANS, MEANS], "epochs": 1} | settings)
    run.train()
    folds = run.target_groups[0][0].folds
    rows, is_training = folds.labelled, folds.splits[0].train

    def features_with_other_targets(is_changed):
        changed = rows._replace(y=rows.y + 5 * is_changed[:, None])
        return folds.whole.cross_fitted(changed, is_training).values

    before = features_with_other_targets(np.zeros(len(table)))
    x = Features(folds.encoder, before)[is_training]
    assert (folds.training(0).x[:] == x).all()
    np.testing.assert_array_equal(features_with_other_targets(~is_training), before)
    for row in np.flatnonzero(is_training)[::400]:
        is_own = table.day == table.day[row] if settings else table.index == row
        after = features_with_other_targets(np.asarray(is_own))
        np.testing.assert_array_equal(after[is_own], before[is_own])
        assert not np.array_equal(after, before, equal_nan=True)


@pytest.mark.parametrize("copies", [1, 3])
def test_screening_finds_next_to_nothing_in_noise(copies):
    """Also with a rare class, and with rows that share their noise."""
    found = 0
    for seed in range(12):
        random = np.random.default_rng(seed)
        table = pd.DataFrame(random.integers(12, size=(300, 10))).add_prefix("x")
        table["y"] = random.random(300) < 0.08 if seed % 2 else random.standard_t(3, 300)
        run = table_run(pd.concat([table] * copies), ["y"], effort=0)
        folds = run.target_groups[0][0].folds
        y = folds.labelled.informative(folds.labelled.y)
        for kind in (Arithmetic, TargetMeans):
            found += kind.screen(folds.encoder, folds.labelled, y - y.mean(axis=0)) is not None
    assert found <= 1


def test_on_shuffled_targets_scores_stay_at_chance():
    aucs = []
    for seed in range(4):
        shuffled = np.random.default_rng(seed).permutation(TRAIN.risk[:900] > 0)
        table = TRAIN[:900].drop(columns=list(OTHER)).assign(y=shuffled)
        aucs.append(nunn.fit_table(table, "y", **ALL).scores["y"]["auc"])
    assert abs(np.mean(aucs) - 0.5) < 0.025


def test_the_tables_hold_no_cells():
    [document] = [
        each
        for each in json.loads(saved(fitted("risk")))["blends"][0]["generators"]
        if each["name"] == "target_means"
    ]
    assert "secret" not in json.dumps(document)
    assert {key for table in document["tables"]["tables"] for key in table} == {"hashes", "rows"}


def test_a_table_that_would_be_too_long_keeps_its_commonest_keys():
    values = np.repeat([0.5, 1.5, 2.5, np.nan], [3, 1, 2, 4])[:, None]
    codes = KeyCodes.fit(
        table_run({"x": values[:, 0], "y": range(10)}, ["y"]).data.schema.encoder, values
    )
    tables = KeyTables(codes=codes, multipliers=multipliers_for([(0,)], 1).tolist(), max_entries=3)
    lookup = tables.fitted(values, np.arange(10.0)[:, None], np.ones(10)).lookup
    found = lookup.apply(codes.operation.apply(np.array([[0.5], [1.5], [2.5], [np.nan], [9]])))
    assert found.tolist() == [[3, 3], [0, 0], [2, 9], [4, 30], [0, 0]]


def test_a_row_with_no_weight_has_no_say_in_a_mean():
    generator = generators(fitted("risk"))["target_means"]
    features, actual, _ = fitted("risk").read(TRAIN, labelled=True)
    weights, ungrouped = np.arange(len(TRAIN)) % 2.0, RowStructure(np.arange(len(TRAIN)))
    tables = [
        generator.fitted(LabelledRows.of(features.values, y, 0, weights, ungrouped)).tables
        for y in (actual, np.where(weights[:, None], actual, 99))
    ]
    assert tables[0].model_dump() == tables[1].model_dump()


@pytest.mark.parametrize(
    "damage",
    [
        lambda blend: blend["reads"].pop(),
        lambda blend: blend.update(reads=[7] * len(blend["reads"])),
        lambda blend: blend.pop("reads"),
        lambda blend: blend["generators"][0].update(name="other"),
        lambda blend: _named(blend, "arithmetic")["terms"][0].update(pair=[0, "/", 99]),
        lambda blend: _named(blend, "arithmetic")["terms"].pop(),
        lambda blend: _named(blend, "target_means")["tables"].update(tables=[]),
        lambda blend: _named(blend, "target_means")["tables"].update(tables=[3]),
        lambda blend: _named(blend, "target_means")["tables"]["tables"][0].update(rows="AAAA"),
        lambda blend: _named(blend, "target_means")["tables"]["tables"][0].update(hashes=5),
        lambda blend: _named(blend, "target_means")["tables"]["codes"]["scales"].pop(),
        lambda blend: _named(blend, "target_means")["count_centers"].pop(),
        lambda blend: _named(blend, "target_means")["scales"].append(1),
    ],
)
def test_a_damaged_file_is_refused(damage):
    document = to_edit(saved(fitted("risk")))
    damage(document["blends"][0])
    with pytest.raises(nunn.ModelFileError):
        nunn.load(io.StringIO(json.dumps(document)))


def _named(blend, name):
    return next(each for each in blend["generators"] if each["name"] == name)


@pytest.mark.parametrize("seed", [0, 2], ids=["the same rows", "new rows"])
def test_a_warm_start_adds_to_the_tables_and_does_no_harm(seed):
    model, more = fitted("risk"), accounts(2400, seed).drop(columns="grade")
    more.loc[:9, "branch"] = "a new branch"
    later = nunn.load(io.StringIO(saved(nunn.fit_table(more, from_model=model, epochs=6))))
    counts = [
        generators(each)["target_means"].tables.tables[0].rows[:, 0] for each in (model, later)
    ]
    assert [each.sum() for each in counts] == [2400, 4800]
    assert later.evaluate(TEST)["risk"]["rmse"] < 1.03 * model.evaluate(TEST)["risk"]["rmse"]


def test_a_warm_start_on_a_few_rows_does_not_unlearn_the_target_means():
    model, few = fitted("risk"), accounts(500, seed=2).drop(columns="grade")
    with pytest.warns(nunn.NunnWarning, match="keep their weights"):
        later = nunn.fit_table(few, from_model=model)
    assert later.evaluate(TEST)["risk"]["rmse"] < model.evaluate(TEST)["risk"]["rmse"]


def test_a_partial_fit_does_no_harm():
    inputs = list(TRAIN.columns[:4])
    estimator = NunnClassifier(**ALL).fit(TRAIN[inputs], TRAIN.grade)
    assert "target_means" in generators(estimator.model_)
    before = estimator.score(TEST[inputs], TEST.grade)
    for rows in (slice(1), slice(200)):
        estimator.partial_fit(TRAIN[inputs][rows], TRAIN.grade[rows])
    assert estimator.score(TEST[inputs], TEST.grade) > before - 0.02


def recurring(rows, seed):
    """Rows that are drawn from a few hundred, whose labels follow no rule."""
    random = np.random.default_rng(0)
    pool = pd.DataFrame(random.normal(size=(600, 4)).round(2)).add_prefix("x")
    pool["y"] = random.choice(["yes", "no"], 600)
    return pool.sample(rows, replace=True, random_state=seed).reset_index(drop=True)


def test_duplicates_help_where_they_recur_and_the_score_is_for_new_rows():
    model = nunn.fit_table(recurring(900, 1), "y", effort=0)
    later = recurring(300, 2)
    assert model.evaluate(later)["y"]["auc"] > 0.9
    assert abs(model.scores["y"]["auc"] - 0.5) < 0.08
    assert any("repeats a training row" in notice for notice in model.notices)
    assert_table_agrees(nunn.load(io.StringIO(saved(model))), records(later[:30]))

    new = later.assign(x0=later.x0 + 0.25)
    with_table = model.predict(new)
    model.ensembles[0].duplicates = None
    np.testing.assert_allclose(with_table, model.predict(new), rtol=1e-12)


def test_a_few_duplicates_are_not_worth_a_table():
    table = recurring(40, 1).drop_duplicates().reset_index(drop=True)
    model = nunn.fit_table(pd.concat([table, table[:2]]), "y", effort=0)
    assert model.ensembles[0].duplicates is None
