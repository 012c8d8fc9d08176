"""What someone brings from scikit-learn's MLP."""

import inspect

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import preprocessing
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from support import ROOT, examples

import nunn
from nunn.backend import SparseMatrix
from nunn.estimators import NunnClassifier, NunnRegressor, from_sklearn

X, Y = examples(200)
QUICKLY = {"epochs": 3, "folds": 2}


def topics(rows, labels, seed=0):
    """Each of the first words stands for a label, among many that mean nothing."""
    y = np.random.default_rng(seed).random((rows, labels)) < 0.3
    noise = sparse.random(rows, 5000, density=0.001, random_state=seed)
    return sparse.hstack([sparse.csr_matrix(y), noise]).tocsr(), y.astype(int)


def test_every_argument_of_theirs_is_taken_or_explained():
    theirs = inspect.signature(MLPRegressor).parameters.keys() - NunnRegressor().get_params().keys()
    manual = (ROOT / "docs/reference/estimators.md").read_text()
    assert "max_iter" in theirs
    for name in theirs:
        assert f"`{name}" in manual
        for call in (NunnRegressor, NunnClassifier, NunnClassifier().set_params):
            with pytest.raises(nunn.ConfigError, match=f"no argument '{name}'. (?!Choose)"):
                call(**{name: 1})
    with pytest.raises(TypeError, match="epochs"):
        NunnClassifier(max_iter=9)
    with pytest.raises(nunn.ConfigError, match="use schedule="):
        NunnClassifier(learning_rate="adaptive").fit(X, Y)
    with pytest.raises(nunn.ConfigError, match="refine='lbfgs'"):
        NunnClassifier(optimizer="lbfgs").fit(X, Y)


def test_adam_with_weight_decay_is_adamw():
    model = NunnClassifier(optimizer="adam", weight_decay=0.3, loss="log_loss", **QUICKLY).fit(X, Y)
    assert model.model_.networks[0][0].optimizer == nunn.AdamW(weight_decay=0.3)


@pytest.mark.parametrize("optimizer", ["sgd:momentum=0.5", nunn.Sgd(momentum=0.5)])
def test_their_values_and_an_optimizer(optimizer):
    settings = {"optimizer": optimizer, "learning_rate": 0.2, "loss": "squared_error"}
    model = NunnRegressor(7, "logistic", batch_size="auto", **settings, **QUICKLY).fit(X, Y)
    net = model.model_.networks[0][0]
    assert net.optimizer == nunn.Sgd(learning_rate=0.2, momentum=0.5)
    assert net.layers[0] == nunn.Layer(7, "sigmoid")


def test_a_numpy_integer_seeds_as_a_python_one():
    models = (NunnRegressor(random_state=s, **QUICKLY) for s in (3, np.int64(3), np.uint8(3), 4))
    first, *same, other = (model.fit(X, Y).predict(X).tolist() for model in models)
    assert same == [first, first] and other != first


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_curves_and_logarithms(form):
    model = NunnClassifier(epochs=6, patience=6).fit(form(X), Y)
    assert model.n_iter_ == len(model.validation_loss_curve_) == 6
    assert model.best_loss_ <= model.loss_ == model.loss_curve_[-1] < model.loss_curve_[0]
    assert model.partial_fit(form(X), Y).n_iter_ == 7
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    np.testing.assert_allclose(model.predict_proba(sparse.csr_array(X)), model.predict_proba(X))


def test_sparse_rows_stay_sparse_and_the_model_takes_them_raw(monkeypatch):
    monkeypatch.setattr(SparseMatrix, "dense", lambda _: pytest.fail("the rows were made dense"))
    (x, y), (new_x, new_y) = topics(600, 2), topics(200, 2, seed=1)
    names = np.array(["none", "one", "both"])
    classifier = NunnClassifier(backend="c").fit(40 * x, names[y.sum(axis=1)])
    assert classifier.score(40 * new_x, names[new_y.sum(axis=1)]) > 0.95
    assert (classifier.model_.classify(40 * new_x) == classifier.predict(40 * new_x)).all()
    regressor = NunnRegressor(backend="c").fit(40 * x, 1e4 + 50 * y)
    assert regressor.score(40 * new_x, 1e4 + 50 * new_y) > 0.9
    regressor.model_.save("m.json")
    loaded = nunn.load("m.json", "c")
    np.testing.assert_array_equal(loaded.predict(40 * new_x), regressor.predict(40 * new_x))


@pytest.mark.parametrize("signal", ["year", "trace", "with an unweighted giant"])
def test_columns_of_any_size_among_many_words(signal):
    year, trace = np.round(2010 + 5 * X[:, 0]), 1e-4 * np.maximum(X[:, 1] - 0.3, 0)
    y, weights = year if signal == "year" else trace, np.ones(200)
    if "giant" in signal:
        trace, weights[0] = np.r_[1e6, trace[1:]], 0
    words = sparse.random(200, 5000, density=2e-4, random_state=0)
    x = sparse.hstack([words, np.column_stack([year, trace])]).tocsr()
    model = NunnRegressor(epochs=100).fit(x[:150], y[:150], sample_weight=weights[:150])
    assert model.score(x[150:], y[150:]) > 0.8


def test_refine_on_sparse_rows_is_close_and_guarded():
    x, y = sparse.csr_matrix(X[:, :2]), np.sin(X[:, 0])
    assert NunnRegressor(8, refine=60).fit(x, y).score(x, y) > 1 - 1e-6
    noise = np.random.default_rng(1).normal(size=200)
    model = NunnRegressor(8, refine=60).fit(x, noise)
    assert model.score(x, noise) < 0.15
    with pytest.raises(nunn.ConfigError, match="an epoch undoes it"):
        model.partial_fit(x, noise)


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sparse.csr_matrix])
@pytest.mark.filterwarnings("error")
def test_a_stream_of_single_rows_is_scaled_by_its_first_hundred(form):
    x = 1000 + 50 * examples(400)[0].astype(float)
    model, y, buffer = NunnRegressor(folds=1), x @ [1, 2, 3, 0, 0], np.empty((1, 5))
    for row, value in zip(x[:300], y, strict=False):
        buffer[:] = row
        model.partial_fit(form(buffer), [value])
    assert model.score(form(x[300:]), y[300:]) > 0.9 and model.n_iter_ == 300
    assert model._early_batches == []
    with pytest.raises(nunn.DataError, match="the form that it had before"):
        model.partial_fit(form(buffer), [[1, 2]])


def test_unscaled_numbers_beside_one_hot_columns():
    years = np.round(2000 + 10 * X[:, :1])
    x = sparse.hstack([years, preprocessing.OneHotEncoder().fit_transform(Y[:, None])])
    y = (years[:, 0] - 2000) / 10 * (Y - 1)
    assert NunnRegressor().fit(x, y).score(x, y) > 0.9
    with pytest.raises(nunn.DataError, match="columns does not apply to sparse rows"):
        NunnRegressor(columns={0: "category"}).fit(x, y)


@pytest.mark.parametrize(
    ("labels", "form", "kind"),
    [
        (3, lambda x: x[:, :20].toarray(), nunn.TableModel),
        (12, lambda x: x[:, :20].toarray(), nunn.MlpMatrixNN),
        (9, lambda x: pd.DataFrame(x[:, :9].toarray() > 0).astype(str), nunn.TableModel),
        (3, lambda x: x, nunn.MlpMatrixNN),
    ],
)
def test_multilabel(labels, form, kind):
    (x, y), (new_x, new_y) = topics(400, labels), topics(100, labels, seed=1)
    y[:, 1] = new_y[:, 1] = 0  # a label that no row has
    model = NunnClassifier(folds=2, epochs=30).fit(form(x), sparse.csr_matrix(y))
    assert isinstance(model.model_, kind) and model.classes_.tolist() == list(range(labels))
    assert (model.predict(form(new_x)) == new_y).mean() > 0.97
    assert model.partial_fit(form(x), y).predict_proba(form(new_x)).shape == new_y.shape
    with pytest.raises(nunn.DataError, match="the form that it had before"):
        model.partial_fit(form(x), y[:, 0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "scalers",
    [
        [preprocessing.StandardScaler()],
        [preprocessing.StandardScaler(with_mean=False), "passthrough"],
        [preprocessing.StandardScaler(with_std=False), preprocessing.MaxAbsScaler()],
        [make_pipeline(preprocessing.RobustScaler(), preprocessing.MinMaxScaler((-1, 2)))],
        [preprocessing.RobustScaler(with_centering=False, with_scaling=False)],
    ],
)
def test_a_pipeline_converts(scalers):
    x = np.column_stack([X * [1, 30, 0.1, 1, 1] + 5, np.full(200, 2.0)])
    mlp = MLPRegressor("poisson", hidden_layer_sizes=6, max_iter=5)
    theirs = make_pipeline(*scalers, mlp).fit(x, Y)
    from_sklearn(theirs).save("m.json")
    np.testing.assert_allclose(nunn.load("m.json").predict(x)[:, 0], theirs.predict(x), rtol=1e-10)
    assert nunn.load("m.json").loss.name == "poisson"


@pytest.mark.filterwarnings("ignore")
def test_a_multilabel_mlp_converts_and_other_steps_are_refused():
    mlp = MLPClassifier((6,), max_iter=5, random_state=0).fit(X, X[:, :3] > 0)
    np.testing.assert_array_equal(from_sklearn(mlp).classify(X), mlp.predict(X))
    for step in (PCA(), preprocessing.MinMaxScaler(clip=True)):
        with pytest.raises(nunn.ConfigError, match="cannot do what"):
            from_sklearn(make_pipeline(step.fit(X), mlp))
    with pytest.raises(nunn.ConfigError, match="not fitted"):
        from_sklearn(make_pipeline(preprocessing.StandardScaler(), mlp))
