"""The launches of an embedding, and the memory that only they use."""

from typing import NamedTuple

import numpy as np

from nunn.backend import RANK_PIECE, Embedding
from nunn_backends.device.driver import Launch, Span
from nunn_backends.device.kernels import Kernels, formula_macros
from nunn_backends.device.layout import stride_for


class Output(NamedTuple):
    """As lookup.h reads it."""

    input: int
    is_rank: bool
    piece_count: int
    size: int
    rows_at: int
    gate_at: int


class DeviceEmbedding:
    """For batches of up to `batch` rows. `parameters` is where its own lie in the state."""

    def __init__(self, stage: Embedding, kernels: Kernels, parameters: Span, batch: int) -> None:
        self._stage = stage
        self._kernels = kernels
        self._strides = stride_for(len(stage.columns)), stride_for(stage.width)
        self._macros = formula_macros(RANK_PIECE, ["input", "k"], ["piece"])
        self._scalars = stage.gate_gain, *RANK_PIECE.scalars

        gates_at = stage.gates_offset
        plain = enumerate(stage.columns[: stage.plain])
        outputs = [Output(place, False, 0, 1, 0, gates_at + gate) for place, gate in plain]
        gains = [1.0] * stage.plain
        for each in stage.lookups:
            first = Output(each.input, each.is_rank, each.count, each.size, 0, gates_at + each.gate)
            outputs += [first._replace(rows_at=each.offset + k) for k in range(each.size)]
            gains += [each.gain] * each.size
        driver = kernels.driver
        self._spans = (
            driver.upload(np.array(outputs, np.int64)),
            driver.upload(np.array(gains, kernels.dtype)),
            parameters,
            driver.allocate(batch * stride_for(stage.width), kernels.dtype),  # before the gates
        )

    def forward(self, rows: int, x: Span, out: Span) -> Launch:
        """The first layer's inputs."""
        kernel = self._kernels.get("embed", (), **self._macros)
        sizes = self._stage.width, *self._strides
        return kernel.over(rows, x, *self._spans, out, *sizes, scalars=self._scalars)

    def gradient(self, rows: int, x: Span, delta: Span, out: Span) -> Launch:
        """Of all its parameters, from the delta of its outputs."""
        stage = self._stage
        kernel = self._kernels.get("embed_gradient", (), **self._macros)
        groups = stage.width + stage.gate_count
        sizes = rows, stage.width, stage.gates_offset, *self._strides
        return kernel.over(groups, x, *self._spans, delta, out, *sizes, scalars=self._scalars)
