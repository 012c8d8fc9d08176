import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import examples, messy_table

from nunn.estimators import NunnClassifier, NunnRegressor, from_sklearn

X, Y = examples(200)
EXCUSED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "mini-batches and folds differ"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [NunnClassifier(folds=2, effort=0), NunnRegressor(folds=2, effort=0)],
    expected_failed_checks=lambda _: EXCUSED,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_raw_frame_in_calibration_and_an_array_in_a_pipeline():
    frame = pd.DataFrame(messy_table()).drop(columns="price")
    grade = frame.pop("grade")
    assert (
        CalibratedClassifierCV(NunnClassifier(epochs=20), cv=2)
        .fit(frame, grade)
        .score(frame, grade)
        > 0.8
    )
    assert (
        make_pipeline(StandardScaler(), NunnRegressor(epochs=20))
        .fit(X, X[:, 0] ** 2)
        .score(X, X[:, 0] ** 2)
        > 0.9
    )


def test_class_and_sample_weights_move_the_prior():
    x, y = np.ones((200, 1)), np.arange(200) % 2
    by_class = NunnClassifier(class_weight={0: 1, 1: 4}, epochs=20).fit(x, y)
    by_row = NunnClassifier(epochs=20).fit(x, y, sample_weight=1 + 3 * y)
    assert by_class.predict_proba(x[:1]) == pytest.approx(by_row.predict_proba(x[:1]))
    assert by_class.predict_proba(x[:1])[0, 1] == pytest.approx(0.8, abs=0.03)


def test_partial_fit_learns_a_class_that_the_first_batch_lacked():
    model = NunnClassifier().partial_fit(X[Y < 2], Y[Y < 2], classes=[0, 1, 2])
    for _ in range(10):
        model.partial_fit(X, Y)
    assert model.score(X, Y) > 0.9


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("activation", ["relu", "logistic", "tanh", "identity"])
def test_a_fitted_mlp_converts(activation):
    for labels in (np.array(["a", "b", "c"])[Y], Y > 0):
        mlp = MLPClassifier((7, 6), activation, max_iter=9).fit(X, labels)
        outputs = from_sklearn(mlp).predict(X)
        np.testing.assert_allclose(outputs, mlp.predict_proba(X)[:, -outputs.shape[1] :], atol=1e-6)
        np.testing.assert_array_equal(from_sklearn(mlp).classify(X), mlp.predict(X))
    mlp = MLPRegressor(activation=activation, max_iter=9).fit(X.astype(float), X[:, :2])
    np.testing.assert_allclose(from_sklearn(mlp).predict(X), mlp.predict(X), atol=1e-12)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_local_result():
    from distributed import Client

    def results():
        search = GridSearchCV(
            NunnClassifier(epochs=8),
            {"learning_rate": [0.001, 0.01]},
            cv=2,
            scoring="neg_log_loss",
            n_jobs=2,
        )
        return search.fit(X, Y).cv_results_["mean_test_score"].tolist(), search.predict_proba(
            X
        ).tolist()

    with joblib.parallel_config("sequential"):
        local = results()
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        with joblib.parallel_config("dask"):
            assert results() == local
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
