"""What `.ci/check-matrix` runs with SHAP, which calls an estimator with arrays of objects."""

import numpy as np
import pandas as pd
import shap

from nunn.estimators import NunnRegressor

x = pd.read_csv("houses.csv").dropna()
y, x = x.price, x[["area", "rooms", "district"]]
estimator = NunnRegressor(effort=0).fit(x, y)
explainer = shap.KernelExplainer(lambda rows: estimator.predict(rows), x.head(20))
values = explainer.shap_values(x.tail(3), silent=True)
np.testing.assert_allclose(
    explainer.expected_value + values.sum(axis=1), estimator.predict(x.tail(3))
)
