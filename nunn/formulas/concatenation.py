"""Traced matrices side by side."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from nunn.errors import FormulaError
from nunn.formulas.autodiff import with_backward
from nunn.formulas.expression import where
from nunn.formulas.matrices import Matrix, as_matrix, broadcast, constant, take


def concatenate(matrices: Sequence[Matrix], axis: int = 1) -> Matrix:
    """The columns of several matrices. One that has a single row is repeated to fit."""
    if axis not in (1, -1) or not matrices:
        raise FormulaError("concatenate joins the columns of one or more matrices, along axis 1")
    given = list(map(as_matrix, matrices))
    rows = max(each.shape[0] for each in given)
    parts = [broadcast(each, (rows, each.shape[1])) for each in given]
    spans = list(pairwise(accumulate((each.shape[1] for each in parts), initial=0)))
    columns = np.arange(spans[-1][1])
    joined: Matrix = None
    for part, (start, end) in zip(parts, spans, strict=True):
        repeated = take(part, (columns - start) % (end - start))
        joined = repeated if joined is None else where(constant(columns) < start, joined, repeated)
    return with_backward(joined, parts, lambda delta: [delta[:, a:z] for a, z in spans])
