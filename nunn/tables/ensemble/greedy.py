"""Greedy ensemble selection (Caruana and others, 2004), on arrays of held-out predictions."""

from collections.abc import Callable

import numpy as np

from nunn.backend import Array

Objective = Callable[[Array], float]
"""How bad an ensemble is, from the mean of its members' terms: [rows, outputs]."""

# Most steps try only the members that came closest in the last step that tried them all.
FULL_SEARCH_EVERY, SHORTLIST = 4, 12
TEMPERATURES = 1.5 ** np.linspace(-1, 1, 17)


def greedy_weights(terms: Array, objective: Objective, steps: int, costs: Array) -> Array:
    """Each member's weight, which is zero for one that adds nothing.

    `terms` is [members, rows, outputs]: the predictions, or their logarithms for a geometric mean.
    Each step adds 1 to the weight of the member that most improves the ensemble so far. A few
    steps cannot fit the noise of the held-out rows, as free weights would. After the first, a
    member joins only if the `costs` of all then add up to at most 1.
    """
    weights = np.zeros(len(terms), int)
    total = np.zeros_like(terms[0])
    shortlist = everyone = np.arange(len(terms))
    for step in range(steps):
        is_full_search = step < 2 or step % FULL_SEARCH_EVERY == 0
        chosen = np.flatnonzero(weights)
        tried = everyone if is_full_search else shortlist
        if step:
            tried = np.union1d(chosen, tried[costs[tried] + costs[chosen].sum() <= 1])
        losses = [objective((total + terms[member]) / (step + 1)) for member in tried]
        best_first = tried[np.argsort(losses, kind="stable")]  # with NaN last
        if is_full_search:
            shortlist = best_first[:SHORTLIST]
        weights[best_first[0]] += 1
        total += terms[best_first[0]]
    return weights


def fit_temperature(logits: Array, loss: Objective) -> float:
    """The divisor of the logits that calibrates them best (Guo and others, 2017)."""
    return float(min(TEMPERATURES.tolist(), key=lambda temperature: loss(logits / temperature)))
