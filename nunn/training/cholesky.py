"""Cholesky's method. NumPy has no solver that keeps its factors for a second right-hand side."""

import numpy as np

from nunn.backend import Array

BLOCK_ROWS = 32


class Cholesky:
    """A symmetric matrix as UᵀU, with U zero below its diagonal. It works in blocks of rows."""

    def __init__(self, size: int) -> None:
        self._upper = np.zeros((size, size))
        self._blocks = [slice(k, k + BLOCK_ROWS) for k in range(0, size, BLOCK_ROWS)]
        self._inverses: list[Array] = []  # of U's blocks on the diagonal

    def factor(self, matrix: Array, damping: float) -> bool:
        """With `damping` added to the diagonal. False if rounding leaves that singular."""
        upper = self._upper
        self._inverses = []
        for rows in self._blocks:
            first = rows.start
            left = matrix[rows, first:] - upper[:first, rows].T @ upper[:first, first:]
            count = len(left)
            left[:, :count] += damping * np.eye(count)
            try:
                inverse = np.linalg.inv(np.linalg.cholesky(left[:, :count], upper=True))
            except np.linalg.LinAlgError:
                return False
            upper[rows, first:] = inverse.T @ left
            self._inverses.append(inverse)
        return True

    def solve(self, right: Array) -> Array:
        """Substitutes forward through Uᵀ, and then back through U."""
        upper, x = self._upper, right.copy()
        steps = list(zip(self._blocks, self._inverses, strict=True))
        for rows, inverse in steps:
            x[rows] = (x[rows] - x[: rows.start] @ upper[: rows.start, rows]) @ inverse
        for rows, inverse in reversed(steps):
            x[rows] = inverse @ (x[rows] - upper[rows, rows.stop :] @ x[rows.stop :])
        return x
