"""An embedding as two calls, for a backend that has kernels for it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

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

    def gradients(
        self, algebra: Any, delta: Variable, kept: Any, parameters: Sequence[Variable]
    ) -> list[Variable]:
        gradient = Variable(parameters[0].shape)
        algebra.calls.append(EmbedGradient((kept, *parameters, delta), (gradient,), self))
        return [gradient]


def with_fused_embedding(plan: Plan) -> Plan:
    """The same network, with the same layout of its state."""
    if plan.embedding is None:
        return plan
    return replace(plan, stages=(FusedEmbedding(**plan.embedding.model_dump()), *plan.stages[1:]))
