"""The estimators among the tools that save them, call them and run them side by side."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import examples, messy_table

import nunn
from nunn.estimators import NunnClassifier, NunnRegressor

FRAME = pd.DataFrame(messy_table()).drop(columns=["id", "planet", "remark"])
GRADE, PRICE = FRAME.pop("grade"), FRAME.pop("price")
X, Y = examples(120)
QUICK = {"epochs": 3, "folds": 2}
SAVED = Path(__file__).with_name("saved")


def through_skops(estimator):
    content = skops.io.dumps(estimator)
    own = f"{type(estimator).__module__}.{type(estimator).__name__}"
    assert skops.io.get_untrusted_types(data=content) == [own]
    return skops.io.loads(content, trusted=[own])


def through_pickle(estimator):
    content = pickle.dumps(estimator)
    texts = (text for _, text, _ in pickletools.genops(content) if isinstance(text, str))
    assert [text for text in texts if text.startswith("nunn")] == [type(estimator).__module__]
    return pickle.loads(content)


@pytest.mark.parametrize("copy", [through_skops, through_pickle])
@pytest.mark.parametrize(
    ("start", "x", "y"),
    [
        (lambda x, y: NunnClassifier(**QUICK).fit(x, y), FRAME, GRADE),
        (lambda x, y: NunnRegressor(**QUICK).fit(x, y), sparse.csr_array(X), X[:, 0]),
        (lambda x, y: NunnRegressor().partial_fit(x[:30], y[:30], 2.0), FRAME, PRICE),
        (lambda x, y: NunnRegressor().partial_fit(x[:30], y[:30]), sparse.csr_array(X), X[:, 0]),
    ],
    ids=["table", "sparse", "early rows", "early sparse rows"],
)
def test_a_copy_predicts_and_goes_on_as_the_original_does(copy, start, x, y):
    original = start(x, y)
    both = [original, copy(original)]
    assert both[1].histories_ == original.histories_
    np.testing.assert_array_equal(*(each.predict(x) for each in both))
    np.testing.assert_array_equal(*(each.partial_fit(x, y).predict(x) for each in both))


def test_a_pickle_of_release_0_3_opens():
    estimator, model, rows, expected = pickle.loads((SAVED / "0.3.0.pickle").read_bytes())
    for each in (estimator, model):
        np.testing.assert_allclose(np.ravel(each.predict(rows)), expected, rtol=1e-5)
    estimator.partial_fit(rows, expected)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_an_array_of_objects_is_a_table_by_position():
    frame = FRAME.assign(day=pd.to_datetime(FRAME.day))
    named = NunnRegressor(**QUICK).fit(frame, PRICE)
    expected = named.predict(frame)
    for rows in (frame.to_numpy(), frame.to_numpy().tolist()):  # as SHAP calls it
        np.testing.assert_array_equal(named.predict(rows), expected)
    unnamed = NunnRegressor(**QUICK).fit(frame.to_numpy(), PRICE)
    np.testing.assert_array_equal(unnamed.predict(frame.to_numpy()), expected)

    scaling = make_column_transformer((StandardScaler(), ["size"]), remainder="passthrough")
    pipeline = make_pipeline(scaling, NunnRegressor(epochs=20)).fit(FRAME, PRICE)
    assert pipeline.score(FRAME, PRICE) > 0.8


def test_an_array_of_dates_holds_dates():
    days = pd.to_datetime(FRAME.day).to_numpy("datetime64[ns]")[:, None]
    estimator = NunnRegressor(**QUICK).fit(days, PRICE)
    assert estimator.model_.columns[0].kind == "date"
    assert len(estimator.predict(days)) == len(days)


def test_a_refused_batch_leaves_no_trace():
    both = [NunnRegressor(folds=1).partial_fit(X, Y) for _ in range(2)]
    with pytest.raises(nunn.DataError):
        both[0].partial_fit(np.full((2, 5), "word", object), [1, 2], sample_weight=1e6)
    np.testing.assert_array_equal(*(each.partial_fit(X, Y).predict(X) for each in both))


def test_balanced_classes_count_the_row_weights():
    x, y = np.ones((200, 1)), np.arange(200) % 2
    balanced = NunnClassifier(class_weight="balanced", epochs=20).fit(x, y, 1 + 8 * y)
    assert balanced.predict_proba(x[:1])[0, 1] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("estimator", [NunnClassifier(**QUICK), NunnRegressor(**QUICK)])
def test_one_number_as_a_weight_and_a_failed_fit(estimator):
    with pytest.raises(nunn.ConfigError):
        (failed := clone(estimator).set_params(loss="none such")).fit(X, Y)
    with pytest.raises(NotFittedError):
        failed.predict(X)

    fitted = clone(estimator).fit(X, Y, sample_weight=2.0)
    expected = clone(estimator).fit(X, Y, sample_weight=np.full(len(X), 2.0)).predict(X)
    with pytest.raises(nunn.ConfigError):
        fitted.set_params(loss="none such").fit(X[:, :2], Y)
    np.testing.assert_array_equal(fitted.predict(X), expected)
