import pickle

import numpy as np
import pandas as pd
import pytest
from support import examples, messy_table, network, quick_model

import nunn

FRAME = pd.DataFrame(messy_table()).drop(columns="grade")


@pytest.fixture(scope="module")
def model():
    return nunn.fit_table(FRAME, "price", epochs=20)


def test_every_form_of_input_predicts_alike(model):
    rows, expected = FRAME.drop(columns="price").head(6), model.predict(FRAME.head(6))
    as_dates = rows.assign(day=pd.to_datetime(rows.day)).convert_dtypes()
    for data in [
        rows.to_dict("list"),
        rows.to_dict("records"),
        rows.to_numpy(),
        rows.to_numpy().tolist(),
        as_dates,
    ]:
        np.testing.assert_allclose(
            pickle.loads(pickle.dumps(model)).predict(data), expected, rtol=1e-5
        )
    assert model.predict(rows.iloc[3].to_dict()) == pytest.approx(expected[3])


def test_results_do_not_depend_on_units_or_offsets(model):
    other = FRAME.assign(size=FRAME["size"] * 1e-7 - 4, price=FRAME.price * 1e9 + 5e9)
    found = (nunn.fit_table(other, "price", epochs=20).predict(other) - 5e9) / 1e9
    np.testing.assert_allclose(found, model.predict(FRAME), atol=1e-3 * FRAME.price.std())


def test_a_huge_value_gives_a_finite_prediction(model):
    with pytest.warns(UserWarning, match="far outside"):
        assert abs(model.predict(FRAME.head(2).assign(size=[1e300, -1e300]))).max() < 0.1


def test_the_jacobian_matches_differences(model):
    rows = FRAME.head(8)
    above, below = (model.predict(rows.assign(size=rows["size"] + step)) for step in (0.2, -0.2))
    np.testing.assert_allclose(
        model.jacobian(rows)[:, :, 0], (above - below) / 0.4, rtol=0.02, atol=2e-8
    )

    net, x = network(dtype="float64"), examples()[0][0].astype(float)
    differences = [
        (net.predict(x + step) - net.predict(x - step)) / 2e-6 for step in 1e-6 * np.eye(5)
    ]
    np.testing.assert_allclose(net.jacobian(x), np.transpose(differences), atol=1e-8)


def test_input_gradients_are_in_raw_units():
    a, b = np.random.default_rng(0).uniform([1000, 0], [9000, 10], (300, 2)).T
    model = nunn.fit_table({"a": a, "b": b, "y": 3 * a - 2 * b}, "y")
    assert model.jacobian({"a": 4000, "b": 5})[0] == pytest.approx([3, -2], rel=1e-3)


@pytest.mark.parametrize(
    ("values", "task", "classes"),
    [
        ([0, 1], None, [0, 1]),
        ([1, 2, 5], None, [1, 2, 5]),
        ([1, 2, 5], "regression", None),
        ([0.5, 1.5, 2.5], None, None),
        (["Yes", "yes ", "no", "Yes"], None, ["Yes", "no", "yes "]),
        (["1", "2", "3+"], "classification", ["1", "2", "3+"]),
    ],
)
def test_the_task_is_inferred(values, task, classes):
    model = nunn.fit_table({"x": range(60), "y": (values * 30)[:60]}, "y", task=task, epochs=1)
    assert model.targets[0].classes == classes


def test_a_pickled_model_predicts_the_same_in_numpy():
    table = messy_table()
    model = quick_model(table, "price", backend="numpy")
    assert (pickle.loads(pickle.dumps(model)).predict(table) == model.predict(table)).all()
