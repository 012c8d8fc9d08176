"""What a loss needs of its targets and of the layer before it.

A loss may declare that. Otherwise it is found by trying, since a wrong guess would not show.
"""

import numpy as np
from numpy.typing import NDArray

from nunn.errors import ConfigError
from nunn.formulas.kinds import Loss, TargetUnits
from nunn.formulas.operations import OPERATIONS
from nunn.formulas.tracing import refuse_row_loss, trace_loss_of_outputs

Numbers = NDArray[np.float64]

# A loss may have a guard or a threshold at any size, so it is tried at all of them.
_SIZES = 10.0 ** np.arange(-6, 10)[:, None]
_TARGETS = np.array([0.3, 0.4, 1.1, 2.0, 3.7, 9.0])
_OUTPUTS = np.array([0.35, 2.9, 0.2, 2.6, 1.3, 5.5])
_SOME_OUTPUTS = {"linear": [-3, -0.4, 0, 0.5, 3], "exp": [0.1, 0.9, 3], "sigmoid": [0.1, 0.5, 0.9]}


def value_and_slope(loss: Loss, y: Numbers, t: Numbers) -> tuple[Numbers, Numbers]:
    """For outputs and targets that broadcast to one shape."""
    formula = trace_loss_of_outputs(loss)
    with np.errstate(all="ignore"):
        value, slope = formula.evaluate(OPERATIONS, [y, t, *map(np.float64, formula.scalars)])
    shape = np.broadcast_shapes(y.shape, t.shape)
    return np.broadcast_to(value, shape), np.broadcast_to(slope, shape)


def target_units(loss: Loss) -> TargetUnits:
    """How far its targets may be changed, with its best answer changing in the same way."""
    if loss.targets:
        return loss.targets
    _, usual = value_and_slope(loss, _OUTPUTS, _TARGETS)
    shifts = np.vstack([_SIZES, -_SIZES])
    _, shifted = value_and_slope(loss, _OUTPUTS + shifts, _TARGETS + shifts)
    if np.allclose(shifted, usual, rtol=1e-4):
        return "standardized"
    _, scaled = value_and_slope(loss, _OUTPUTS * _SIZES, _TARGETS * _SIZES)
    with np.errstate(all="ignore"):
        ratios = scaled / usual
    return "scaled" if np.allclose(ratios, ratios[:, :1], atol=0) and ratios.all() else "raw"


def suited_outputs(loss: Loss) -> list[str]:
    """The activations that it names, or else the usual ones on whose outputs it is defined."""
    shares = np.array([[0.2], [0.7]])
    return list(loss.outputs) or [
        name
        for name, outputs in _SOME_OUTPUTS.items()
        if np.isfinite(value_and_slope(loss, np.array(outputs, float), shares)).all()
    ]


def regression_output(loss: Loss) -> str:
    """The activation for a config to end with, when the targets are values."""
    refuse_row_loss(loss, "a table or an estimator")
    if target_units(loss) != "standardized" and not loss.outputs:
        _, (below, above) = value_and_slope(loss, np.outer([0.5, 2], _TARGETS), _TARGETS)
        if (below > 0).any() or (above < 0).any():
            raise ConfigError(
                f"the loss {loss.name} is least far from the target, so its `y` is no prediction: "
                "write `value` for the prediction, and name the activation that gives it, as in "
                "outputs = ('exp',)"
            )
    return next(
        (name for name in suited_outputs(loss) if name not in ("sigmoid", "softmax")), "linear"
    )
