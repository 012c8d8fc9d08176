"""Where a network's parameters lie on a device."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

from nunn.backend import Array, Plan
from nunn.errors import OutOfMemoryError


def stride_for(columns: int) -> int:
    """Rows are padded to whole vectors of any tiling."""
    return -(-columns // 16) * 16


class Layout:
    """A slot of the state holds each layer as [inputs + 1][stride], with the bias last."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.shapes = [(inputs + 1, stride_for(size)) for inputs, size in pairwise(plan.sizes)]
        *self.starts, self.slot_size = accumulate((a * b for a, b in self.shapes), initial=0)
        self.size = self.slot_size * plan.state_shape[0]
        if self.size >= 2**31:
            raise OutOfMemoryError("the network is too large for a device: use backend 'c'")

    def matching_views(self, slots: Array, state: Array) -> Iterator[tuple[Array, Array]]:
        """Each W and b, as a view of the device's slots and a view of the state's rows."""
        for slot, row in zip(slots, state, strict=True):
            layers = zip(self.starts, self.shapes, self.plan.split(row), strict=True)
            for start, (rows, stride), (weights, bias) in layers:
                padded = slot[start : start + rows * stride].reshape(rows, stride)
                yield padded[:-1, : len(bias)].T, weights
                yield padded[-1, : len(bias)], bias
