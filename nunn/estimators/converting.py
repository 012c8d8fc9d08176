"""`from_sklearn`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.estimators.moving import in_our_words
from nunn.formulas.losses import Poisson
from nunn.models.definition import Scalings
from nunn.models.layers import Layer
from nunn.models.matrix import MlpMatrixNN
from nunn.network.scaling import InputScaling
from nunn.plugins.selection import BackendChoice
from nunn.settings import checks_keywords


@checks_keywords
def from_sklearn(mlp: Any, backend: BackendChoice = None) -> MlpMatrixNN:
    """A fitted MLPClassifier or MLPRegressor, alone or after scalers in a pipeline, as a network
    with the same outputs."""
    *scalers, last = list(_steps(mlp)) or [mlp]
    if not hasattr(last, "coefs_"):
        raise ConfigError(f"expected a fitted MLPClassifier or MLPRegressor, not {last!r:.60}")
    net = _network(last, backend)
    if scalers:
        net.set_scalings(Scalings(inputs=_scaling(scalers, net.inputs), outputs=None))
    return net


def _steps(step: Any) -> Iterator[Any]:
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            yield from _steps(inner)
    elif not (step is None or (isinstance(step, str) and step == "passthrough")):
        yield step


def _network(mlp: Any, backend: BackendChoice) -> MlpMatrixNN:
    names = [mlp.activation] * (len(mlp.coefs_) - 1) + [mlp.out_activation_]
    names = list(map(in_our_words, names))
    is_multilabel = names[-1] == "sigmoid" and mlp.n_outputs_ > 1
    net = MlpMatrixNN(
        [len(mlp.coefs_[0]), *map(Layer, map(len, mlp.intercepts_), names)],
        loss={"exp": Poisson, "linear": "mse"}.get(names[-1], "cross_entropy"),
        backend=backend,
        dtype=mlp.coefs_[0].dtype,
        classes=None if is_multilabel else getattr(mlp, "classes_", None),
        multilabel=is_multilabel or None,
    )
    net.set_weights([(w.T, b) for w, b in zip(mlp.coefs_, mlp.intercepts_, strict=True)])
    return net


def _scaling(scalers: list[Any], columns: int) -> InputScaling:
    """One scaling that does what all the scalers do in turn."""
    center, scale = np.zeros(columns), np.ones(columns)
    for scaler in scalers:
        own_center, own_scale = _center_and_scale(scaler)
        center = center + own_center * scale
        scale = scale * own_scale
    return InputScaling.of(center, scale)


def _center_and_scale(scaler: Any) -> tuple[Array | float, Array | float]:
    kind = type(scaler)
    is_known = kind in (StandardScaler, RobustScaler, MinMaxScaler, MaxAbsScaler)
    if not is_known or getattr(scaler, "clip", False):
        raise ConfigError(
            f"a network cannot do what {scaler!r:.60} does, only what StandardScaler, "
            "RobustScaler, MinMaxScaler and MaxAbsScaler do without clip: convert the steps after "
            "it, as in from_sklearn(pipeline[-1]), and give that their input"
        )
    try:
        check_is_fitted(scaler)
    except NotFittedError:
        raise ConfigError(f"{scaler!r:.60} is not fitted: fit the pipeline first") from None
    scale = 1.0 if scaler.scale_ is None else scaler.scale_
    if kind is MinMaxScaler:  # which multiplies, and then adds
        return -scaler.min_ / scale, 1 / scale
    if kind is StandardScaler and scaler.with_mean:
        return scaler.mean_, scale
    return (scaler.center_ if kind is RobustScaler and scaler.with_centering else 0.0), scale
