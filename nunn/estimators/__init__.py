"""scikit-learn estimators with the defaults of `nunn train` on a table."""

from nunn.extras import needs_extra

with needs_extra("estimators"):
    import sklearn  # noqa: F401 (here, so that its absence names the extra)

from nunn.estimators.classifier import NunnClassifier
from nunn.estimators.converting import from_sklearn
from nunn.estimators.regressor import NunnRegressor

__all__ = ["NunnClassifier", "NunnRegressor", "from_sklearn"]
