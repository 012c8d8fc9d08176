"""An embedding as two calls, for a backend that has kernels for it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nunn.backend.plan import Plan
from nunn.backend.recording import Embed, EmbedGradient, Variable
from nunn.network.embedding import Embedding
from nunn.network.stage import Parameter


class FusedEmbedding(Embedding):
    """Its parameters are one row, and it runs only in a `Recorder`."""

    def parameters(self, inputs: int) -> list[Parameter]:
        return [Parameter("embedding", (self.parameter_count,), is_weight=True)]

    def forward_keeping(
        self, algebra: Any, x: Variable, parameters: Sequence[Variable]
    ) -> tuple[Variable, Any]:
        output = Variable((x.shape[0], self.width))
        algebra.calls.append(Embed((x, *parameters), (output,), self))
        return output, x

    def backward(
        self, algebra: Any, delta: Variable, kept: Any, parameters: Sequence[Variable]
    ) -> Any:
        """Only for the plain inputs, which the bags before it give."""
        gates = algebra.take(parameters[0], self.gates_offset + np.arange(self.gate_count)[None])
        gated = algebra.multiply(delta, self._gates_by_output(algebra, gates))
        return self._of_plain_inputs(algebra, gated)

    def gradients(
        self, algebra: Any, delta: Variable, kept: Any, parameters: Sequence[Variable]
    ) -> list[Variable]:
        gradient = Variable(parameters[0].shape)
        algebra.calls.append(EmbedGradient((kept, *parameters, delta), (gradient,), self))
        return [gradient]


def with_fused_embedding(plan: Plan) -> Plan:
    """The same network, with the same layout of its state."""
    embedding = plan.embedding
    if embedding is None or (plan.bags and embedding.plain < sum(plan.bags.sizes)):
        return plan
    fused = FusedEmbedding(**embedding.model_dump())
    return replace(plan, stages=tuple(fused if own is embedding else own for own in plan.stages))
