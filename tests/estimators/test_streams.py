"""`partial_fit` on rows that come a few at a time."""

import numpy as np
import pandas as pd
import pytest
from support import quick_model

from nunn.estimators import NunnClassifier, NunnRegressor
from nunn.tables.io.objects import as_table
from nunn.tables.preparation.growth import with_new_inputs


def shops(rows, count, seed=0):
    random = np.random.default_rng(seed)
    shop = random.integers(count, size=rows)
    x = pd.DataFrame({"shop": [f"shop {k}" for k in shop], "x": random.normal(size=rows)})
    return x, 3 * np.sin(7.0 * shop) + x.x


@pytest.mark.parametrize(("early", "later"), [(1, 6), (3, 12), (12, 60), (150, 150)])
def test_levels_that_first_come_after_the_schema_are_learned(early, later):
    model = NunnRegressor(folds=1).partial_fit(*shops(100, early))
    for seed in range(1, 40):
        model.partial_fit(*shops(200, later, seed))
    assert model.score(*shops(1000, later, seed=99)) > 0.8
    assert (model.model_.columns[0].type.hash_seed is not None) == (later > 31)


@pytest.mark.parametrize("count", [3, 12, 60])
@pytest.mark.parametrize("settings", [{}, {"refine": "lbfgs:iterations=1"}])
def test_a_grown_model_predicts_as_the_old_one_did(count, settings):
    x, y = shops(300, count)
    model = quick_model(x.assign(z=x.x**2, y=y), **settings)
    new = as_table({"shop": ["new", None, "newer"], "x": [None, 1, 2], "z": [1, 2, 3]})
    larger = with_new_inputs(model, new, model.read(new, labelled=False)[0].values, min_rows=1)
    assert len(larger.columns[0].levels) == len(model.columns[0].levels) + 2
    assert larger.columns[1].has_missing and not model.columns[1].has_missing
    old = x.assign(z=1)
    np.testing.assert_allclose(larger.predict(old), model.predict(old), atol=1e-4)


@pytest.mark.parametrize("by", ["rows", "classes", "balanced", "nothing"])
def test_weights_count_when_rows_come_one_at_a_time(by):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(600, 1)), (random.random(600) < 0.1).astype(int)
    class_weight = {"classes": {0: 1, 1: 9}, "balanced": "balanced"}.get(by)
    model = NunnClassifier(folds=1, learning_rate=0.002, class_weight=class_weight)
    for row, label in zip(x, y, strict=True):
        weights = [9 if label else 1] if by == "rows" else None
        model.partial_fit([row], [label], classes=[0, 1], sample_weight=weights)
    expected = 0.1 if by == "nothing" else 0.5
    assert model.predict_proba(x)[:, 1].mean() == pytest.approx(expected, abs=0.15)


def test_a_row_of_no_weight_changes_nothing():
    x, y = shops(100, 3)
    model = NunnRegressor(folds=1).partial_fit(x, y)
    before = model.predict(x)
    assert (model.partial_fit(x[:1], [1e3], sample_weight=[0]).predict(x) == before).all()
