"""nunn's operations on tensors."""

from collections.abc import Callable

import torch
from torch import Tensor

from nunn.backend import Reduction
from nunn.formulas import OPERATIONS

TORCH_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in OPERATIONS if not name.startswith("if_")},
    "if_less": lambda a, b, then, otherwise: torch.where(a < b, then, otherwise),
    "if_less_equal": lambda a, b, then, otherwise: torch.where(a <= b, then, otherwise),
    "if_equal": lambda a, b, then, otherwise: torch.where(a == b, then, otherwise),
}


def reduced(reduction: Reduction, matrix: Tensor, axis: int) -> Tensor:
    """One row (axis 0) or one column (axis 1)."""
    return matrix.sum(axis, keepdim=True) if reduction == "sum" else matrix.amax(axis, keepdim=True)
