"""The eight array methods over PyTorch tensors, on any device that PyTorch reaches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nunn import BackendError
from nunn.backend import Array, ComputeBackend, Reduction, Settings, Shape
from nunn.formulas import Formula
from nunn_torch.operations import TORCH_OPERATIONS, reduced
from nunn_torch.replay import TorchReplay


class TorchOptions(Settings):
    """`device` is a PyTorch device, such as "cuda:1" or "mps"."""

    device: str = "cpu"


class TorchBackend(ComputeBackend[Tensor]):
    """Matrices are contiguous tensors."""

    Options = TorchOptions
    Replay = TorchReplay

    def __init__(self, options: TorchOptions | None = None) -> None:
        super().__init__(options)
        try:
            self.place = torch.zeros(1, device=self.options.device).device
        except (RuntimeError, AssertionError) as error:
            raise BackendError(f"PyTorch cannot use the device: {error}") from None
        self.device = f"{self.place}, PyTorch {torch.__version__}"
        if self.place.type == "mps":
            self.dtypes = ("float32",)

    def allocate(self, shape: Shape, dtype: np.dtype[Any]) -> Tensor:
        return torch.empty(shape, dtype=getattr(torch, dtype.name), device=self.place)

    def view(self, matrix: Tensor, offset: int, shape: Shape) -> Tensor:
        return matrix.view(-1)[offset : offset + shape[0] * shape[1]].view(shape)

    def write(self, matrix: Tensor, values: Array) -> None:
        matrix.copy_(torch.tensor(values))

    def read(self, matrix: Tensor) -> Array:
        return matrix.to("cpu", copy=True).numpy()

    def matmul(
        self,
        a: Tensor,
        b: Tensor,
        out: Tensor,
        transpose_a: bool = False,
        transpose_b: bool = False,
    ) -> None:
        torch.mm(a.T if transpose_a else a, b.T if transpose_b else b, out=out)

    def map(self, formula: Formula, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        scalars = outputs[0].new_tensor(formula.scalars)
        results = formula.evaluate(TORCH_OPERATIONS, [*inputs, *scalars])
        # A result may be an input that an output is about to overwrite.
        for output, result in zip(outputs, [each.clone() for each in results], strict=True):
            output.copy_(result)

    def reduce(self, reduction: Reduction, matrix: Tensor, axis: int, out: Tensor) -> None:
        out.copy_(reduced(reduction, matrix, axis))

    def gather(self, matrix: Tensor, rows: Array, out: Tensor) -> None:
        torch.index_select(matrix, 0, torch.tensor(rows, device=self.place), out=out)
