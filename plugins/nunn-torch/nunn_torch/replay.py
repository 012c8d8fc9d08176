"""A recorded step, handed to TorchScript, which then runs it without Python."""

import warnings
from typing import Any

import torch
from torch import Tensor

from nunn.backend import Call, Map, Product, Recording, Reduce, Replay, Take, Variable
from nunn_torch.operations import TORCH_OPERATIONS, reduced


class TorchReplay(Replay):
    """nunn feeds each step, and `step` runs its calls."""

    def __init__(self, backend: Any, recording: Recording) -> None:
        super().__init__(backend, recording)
        # Temporaries are left to PyTorch, and all else is an argument.
        given = (each for each in recording.variables() if not each.is_temporary)
        self._given = list(dict.fromkeys([*recording.fed(), *given, recording.result]))
        self._arguments = [self.matrices[each] for each in self._given]
        copies = tuple(each.clone() for each in self._arguments)  # since tracing takes a step
        with warnings.catch_warnings(action="ignore"):  # that it is the older of two compilers
            self._traced = torch.jit.trace(self._run_calls, copies, check_trace=False)  # type: ignore[no-untyped-call]

    @classmethod
    def path(cls, backend: Any) -> str:
        return "recorded step (TorchScript)"

    def step(self) -> None:
        # Its optimizer would change the bits after two steps.
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            self._traced(*self._arguments)

    def _run_calls(self, *arguments: Tensor) -> Tensor:
        homes = dict(zip(self._given, arguments, strict=True))
        values = dict(homes)
        for call in self.recording.calls:
            results = self._results(call, values)
            # A result may be an input that an output is about to overwrite.
            for output, result in zip(call.outputs, [x.clone() for x in results], strict=True):
                whole = result.expand(output.shape)
                values[output] = homes[output].copy_(whole) if output in homes else whole
        return values[self.recording.result]

    def _results(self, call: Call, values: dict[Variable, Tensor]) -> list[Tensor]:
        x, *others = inputs = [values[each] for each in call.inputs]
        match call:
            case Product(transpose_a=transpose_a, transpose_b=transpose_b):
                b, *bias = others
                product = (x.T if transpose_a else x) @ (b.T if transpose_b else b)
                return [product + bias[0] if bias else product]
            case Reduce(reduction=reduction, axis=axis):
                return [reduced(reduction, x, axis)]
            case Take():
                places = torch.tensor(call.flat_places(), device=x.device)
                return [x.take(places).view(call.outputs[0].shape)]
        assert isinstance(call, Map)
        scalars = [torch.tensor(k, dtype=x.dtype, device=x.device) for k in call.formula.scalars]
        if self.recording.scalars and call.step_scalars:
            scalars = list(values[self.recording.scalars][0, call.step_scalars].unbind())
        return call.formula.evaluate(TORCH_OPERATIONS, [*inputs, *scalars])
