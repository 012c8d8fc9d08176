"""Levenberg-Marquardt, for squared error, with geodesic acceleration (Transtrum and Sethna, 2012).

Near the parameters θ, the errors r are nearly straight: r(θ + v) ≈ r + J v, where J holds the slope
of each error by each parameter. The step that would make them least solves

    (JᵀJ + damping) v = −Jᵀr

Much damping gives a short step downhill, and little gives a leap to the bottom. It is lowered when
the cost falls as foretold, and raised when it does not.
"""

import numpy as np

from nunn.training.cholesky import Cholesky
from nunn.training.objective import Descent, Objective
from nunn.training.residuals import Residuals

FIRST_DAMPING, MIN_DAMPING, MAX_DAMPING = 1e-3, 1e-17, 1e6  # as shares of JᵀJ's largest number
PROBE = 0.1  # the share of a step at which the errors' bend is measured


def levenberg_marquardt(objective: Objective) -> Descent:
    """The cost must be half the mean squared error. An iteration tries one step (Nielsen, 1999)."""
    residuals = Residuals(objective.plan, objective.dataset)
    cholesky = Cholesky(objective.plan.parameter_count)
    point = objective.start
    curvature, gradient = residuals.normal_equations(point.parameters)
    share, rise = FIRST_DAMPING, 2
    while share < MAX_DAMPING and gradient.any():
        damping = share * curvature.diagonal().max()
        trial = point
        if cholesky.factor(curvature, damping):
            step = -cholesky.solve(gradient)
            # A valley bends. Following that bend lets the steps be many times as long.
            ahead = residuals.pull(point.parameters, point.parameters + PROBE * step)
            bend = (ahead - gradient - PROBE * (curvature @ step)) / PROBE**2
            trial = objective.try_point(point.parameters + step - cholesky.solve(bend))
        if trial.cost < point.cost:
            foretold_fall = step @ (damping * step - gradient) / 2
            agreement = np.clip((point.cost - trial.cost) / foretold_fall, 0, 1)
            share = max(MIN_DAMPING, share * max(1 / 3, 1 - (2 * agreement - 1) ** 3))
            rise = 2
            point = trial
            yield point  # first, so that the last iteration does not pay for one more
            curvature, gradient = residuals.normal_equations(point.parameters)
        else:
            share *= rise
            rise *= 2
            yield point
