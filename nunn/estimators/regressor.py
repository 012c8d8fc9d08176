"""`NunnRegressor`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_array

from nunn.backend import Array
from nunn.estimators.base import Estimator
from nunn.estimators.batch import Targets
from nunn.estimators.moving import explains_keywords
from nunn.settings import checks_keywords


@explains_keywords
@dataclass(eq=False, repr=False)
class NunnRegressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """A regressor for tables and sparse matrices.

    `y` has one value for each row, or several. `model_` can be saved or exported.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @checks_keywords
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train from the start. Rows with the same label in `groups` stay in one fold."""
        with self._unchanged_on_failure():
            return self._fit(X, self._values(y), sample_weight, groups)

    @checks_keywords
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch. The first hundred rows fix the preprocessing."""
        with self._unchanged_on_failure():
            return self._partial_fit(X, self._values(y), sample_weight)

    def _values(self, y: Any) -> Targets:
        self._require(y)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        return Targets(y.reshape(len(y), -1))

    def predict(self, X: Any) -> Array:
        """The predictions: [rows], or [rows, targets] for several targets."""
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs
