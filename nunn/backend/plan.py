"""The frozen description of a network and its training that a backend compiles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from nunn.formulas import OPTIONAL_OPERATIONS, Formula, Loss, Optimizer, RowLoss
from nunn.formulas.optimizers import Sgd
from nunn.formulas.tracing import LossInput, require_suited_output, trace_clipping, trace_loss
from nunn.formulas.update import Update
from nunn.network.activate import Activate
from nunn.network.chain import Chain
from nunn.network.dropout import Dropout
from nunn.network.scaling import InputScaling, OutputScaling
from nunn.network.softmax import SoftmaxStage
from nunn.network.stage import KernelStage, Stage

DENSE_CHAIN = frozenset({"dense", "activation", "softmax"})
"""All that a plain multilayer perceptron needs of a program."""
_NO_FORMULA = Formula(2, (), (), ())

# The order of stages that `Plan`'s view by layer describes in full.
_BY_LAYER = re.compile(
    r"(input_scaling |(embedding_bag )?embedding )?(dense activation (dropout )?)*"
    r"dense (activation|softmax)( output_scaling)?"
)


@dataclass(frozen=True, eq=False)
class Plan(Chain):
    """Stages and traced formulas, so that a plugin's formula is as good as a built-in one."""

    dtype: np.dtype[Any]
    loss_input: LossInput  # u: the last layer's z as it is, or after softmax or log-softmax
    loss: Formula  # (u, target) -> (loss, its slope by u), unless there is a `row_loss`
    update: Update
    clipping: Formula | None = None  # the gradient's sum of squares -> what to multiply it by
    one_thread: bool = False  # a hint that several networks will train side by side
    row_loss: RowLoss | None = None

    @classmethod
    def of(
        cls,
        inputs: int,
        stages: Sequence[Stage],
        loss: Loss,
        optimizer: Optimizer,
        dtype: str,
        clip_norm: float | None = None,
        average: float | None = None,
    ) -> Self:
        """Trace the formulas of a training step."""
        output = next(stage for stage in reversed(stages) if isinstance(stage, Activate))
        chain = Chain(inputs, tuple(stages))
        loss_input: LossInput = "logits"
        formula = _NO_FORMULA
        if row_loss := loss.row_form():
            require_suited_output(loss, output.activation)
        else:
            loss_input, formula = trace_loss(loss, output.activation, chain.sizes[-1])
        matrices = (place.parameter.matrix_shape for place in chain.hidden_matrices())
        return cls(
            inputs,
            chain.stages,
            np.dtype(dtype),
            loss_input,
            formula,
            Update(optimizer, average, matrices),
            clipping=None if clip_norm is None else trace_clipping(clip_norm),
            row_loss=row_loss,
        )

    def for_prediction(self) -> Self:
        """The same network with the plainest update, so that its optimizer limits no backend."""
        return replace(self, update=Update(Sgd()), clipping=None)

    @cached_property
    def operations(self) -> set[str]:
        """The names of those that its activations, its loss and its updates use."""
        formulas = [*self.activations, *self.hidden, self.loss, self.update.formula, self.clipping]
        used = set[str]().union(*(formula.operations for formula in formulas if formula))
        return used | ({"exp", "log"} if self.softmax else set())

    @cached_property
    def needs(self) -> frozenset[str]:
        """What a program must be able to run. It is never given a plan that needs more."""
        names = [stage.name for stage in self.stages if isinstance(stage, KernelStage)]
        needs = set(names) | (self.operations & OPTIONAL_OPERATIONS)
        needs |= {f"stage {s.name}" for s in self.stages if not isinstance(s, KernelStage)}
        if self.clipping:
            needs.add("clipping")
        if self.row_loss:
            needs.add("loss over a row")
        if self.update.matrices:
            needs.add("update of a matrix")
        if not _BY_LAYER.fullmatch(" ".join(names)):
            needs.add("stages in any order")
        return frozenset(needs)

    @property
    def state_shape(self) -> tuple[int, int]:
        """A state has a row of parameters, then a row for each of the optimizer's moments."""
        return len(self.update.formula.outputs), self.parameter_count

    @cached_property
    def logit_stages(self) -> int:
        """How many stages lead up to the last layer's z. The loss takes over from there."""
        return max(k for k, stage in enumerate(self.stages) if isinstance(stage, Activate))

    @property
    def stages_before_loss(self) -> int:
        """A loss over a row reads the predictions, and any other loss the last layer's z."""
        return len(self.stages) - bool(self.output_scaling) if self.row_loss else self.logit_stages

    @property
    def target_columns(self) -> int:
        """The width of the targets."""
        return self.row_loss.target_columns(self.sizes[-1]) if self.row_loss else self.sizes[-1]

    # The rest is the view by layer, for programs with a kernel for each layer.

    @cached_property
    def activations(self) -> tuple[Formula, ...]:
        """Each layer's z -> a, for prediction."""
        return tuple(stage.formula for stage in self.stages if isinstance(stage, Activate))

    @cached_property
    def hidden(self) -> tuple[Formula, ...]:
        """Each hidden layer's z -> (a, slope), for training."""
        hidden_stages = self.stages[: self.logit_stages]
        return tuple(stage.with_slope for stage in hidden_stages if isinstance(stage, Activate))

    @cached_property
    def dropouts(self) -> tuple[Dropout | None, ...]:
        """What follows each hidden layer's activation."""
        return tuple(
            following if isinstance(following, Dropout) else None
            for stage, following in pairwise(self.stages[: self.logit_stages])
            if isinstance(stage, Activate)
        )

    @property
    def softmax(self) -> bool:
        """Whether softmax follows the last of `activations`."""
        return isinstance(self.stages[self.logit_stages], SoftmaxStage)

    @cached_property
    def layer_sizes(self) -> tuple[int, ...]:
        """`sizes`, but from the first layer's own inputs, which an embedding may have made."""
        inputs = self.embedding.width if self.embedding else self.inputs
        return inputs, *self.sizes[1:]

    @property
    def input_scaling(self) -> InputScaling | None:
        """What comes before the first layer, if `embedding` does not."""
        return self.stages[0] if isinstance(self.stages[0], InputScaling) else None

    @property
    def output_scaling(self) -> OutputScaling | None:
        """What follows the last layer. The loss reads targets that have been scaled back."""
        return self.stages[-1] if isinstance(self.stages[-1], OutputScaling) else None
