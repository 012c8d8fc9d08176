"""Where a network's parameters lie on a device."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

from nunn.backend import Array, Plan
from nunn.errors import OutOfMemoryError


def stride_for(columns: int) -> int:
    """Rows are padded to whole vectors of any tiling."""
    return -(-columns // 16) * 16


class Layout:
    """A slot of the state holds each layer as [inputs + 1][stride], with the bias last. Then come
    an embedding's parameters, in the order of the plan's row."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        layers = pairwise(plan.layer_sizes)
        self.shapes = [(inputs + 1, stride_for(size)) for inputs, size in layers]
        *self.starts, self.embedding_at = accumulate((a * b for a, b in self.shapes), initial=0)
        self.embedding_size = plan.embedding.parameter_count if plan.embedding else 0
        self.slot_size = self.embedding_at + stride_for(self.embedding_size)
        self.size = self.slot_size * plan.state_shape[0]
        if self.size >= 2**31:
            raise OutOfMemoryError("the network is too large for a device: use backend 'c'")

    def matching_views(self, slots: Array, state: Array) -> Iterator[tuple[Array, Array]]:
        """Each parameter, as a view of the device's slots and a view of the state's rows."""
        for slot, row in zip(slots, state, strict=True):
            yield slot[self.embedding_at :][: self.embedding_size], row[: self.embedding_size]
            layers = zip(self.starts, self.shapes, self.plan.split_layers(row), strict=True)
            for start, (rows, stride), (weights, bias) in layers:
                padded = slot[start : start + rows * stride].reshape(rows, stride)
                yield padded[:-1, : len(bias)].T, weights
                yield padded[-1, : len(bias)], bias
