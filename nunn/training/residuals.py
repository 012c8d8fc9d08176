"""A network's errors r, and their slopes J by its parameters, on the host and in float64."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nunn.backend import TO_STANDARD, Array, Plan, SparseMatrix
from nunn.data.arrays import to_host
from nunn.data.dataset import Dataset
from nunn.network import passes
from nunn.network.algebra import HOST
from nunn.network.chain import Link
from nunn.network.dense import Dense

BLOCK_BYTES = 16 << 20  # of J, which is never held whole


class _Block(NamedTuple):
    x: Array
    y: Array  # in the units of the loss
    shares: Array  # [rows, 1]: each row's part in the cost


class Residuals:
    """The cost is half the sum of the squared errors, each times its row's share."""

    def __init__(self, plan: Plan, dataset: Dataset) -> None:
        self._plan = plan
        self._dataset = dataset
        count = plan.parameter_count
        self._block_rows = min(dataset.size, BLOCK_BYTES // (8 * count))
        # Fresh memory for each of these would add a third to an iteration.
        self._slopes = np.empty((count, self._block_rows))  # Jᵀ
        self._curvature, self._product = np.empty((2, count, count))

    def normal_equations(self, parameters: Array) -> tuple[Array, Array]:
        """JᵀJ and Jᵀr, summed over the blocks of rows and the outputs."""
        links = self._links(parameters)
        self._curvature[...] = 0
        gradient = np.zeros(len(parameters))
        for x, y, shares in self._blocks():
            visits = list(passes.visit(HOST, links, x, training=False))
            roots = np.sqrt(shares)
            errors = roots * (visits[-1].output - y)
            for unit, own_errors in zip(np.eye(y.shape[1]), errors.T, strict=True):
                slopes = self._slopes_of(visits, roots * unit)
                self._curvature += np.matmul(slopes, slopes.T, out=self._product)
                gradient += slopes @ own_errors
        return self._curvature, gradient

    def pull(self, parameters: Array, others: Array) -> Array:
        """Jᵀr, with the slopes at `parameters` but the errors at `others`."""
        links, other_links = self._links(parameters), self._links(others)
        total = np.zeros(len(parameters))
        for x, y, shares in self._blocks():
            errors = passes.forward(HOST, other_links, x) - y
            visits = list(passes.visit(HOST, links, x, training=False))
            gradients = passes.gradients(HOST, visits, shares * errors)
            for place, gradient in zip(self._plan.all_places(), gradients, strict=True):
                place.view(total)[...] += gradient.reshape(place.parameter.shape)
        return total

    def _links(self, parameters: Array) -> list[Link]:
        """Up to the output that the loss reads."""
        links = self._plan.links(lambda place: np.atleast_2d(place.view(parameters)))
        return links[: self._plan.logit_stages + 1]

    def _slopes_of(self, visits: list[passes.Visit], last_delta: Array) -> Array:
        """[parameters, rows]: backpropagation with no sum over the rows."""
        rows = len(last_delta)
        slopes = self._slopes[:, :rows]
        places = reversed([own for own in self._plan.places if own])
        for visit, delta in passes.deltas(HOST, visits, last_delta):
            stage, parameters = visit.link
            own = [
                slopes[each.offset :][: matrix.size].reshape(*matrix.shape, rows)
                for each, matrix in zip(next(places), parameters, strict=True)
            ]
            if isinstance(stage, Dense):  # ∂W = δ xᵀ and ∂b = δ, straight into their places
                x, by_unit = visit.x.T.copy(), delta.T.copy()
                np.multiply(by_unit[:, None], x, out=own[0])
                own[1][...] = by_unit
            else:
                for view, stack in zip(own, _gradients_by_row(visit, delta), strict=True):
                    view[...] = np.moveaxis(np.broadcast_to(stack, (rows, *view.shape[:2])), 0, -1)
        return slopes

    def _blocks(self) -> Iterator[_Block]:
        dataset = self._dataset
        for start in range(0, dataset.size, self._block_rows):
            x, y, weights = dataset.rows(slice(start, start + self._block_rows))
            x = x.dense() if isinstance(x, SparseMatrix) else x
            x, y = (HOST.constant(to_host(each)) for each in (x, y))
            if self._plan.output_scaling:
                y = self._plan.output_scaling.apply(HOST, TO_STANDARD, y)
            weights = np.ones(len(x)) if weights is None else HOST.constant(to_host(weights))
            yield _Block(x, y, weights[:, None] / dataset.size)


def _gradients_by_row(visit: passes.Visit, delta: Array) -> list[Array]:
    """A stage sums its gradients over a matrix's rows, so it gets a stack of one-row matrices."""
    [stacked] = passes.visit(HOST, [visit.link], visit.x[:, None], training=False)
    return stacked.gradients(HOST, delta[:, None])
