"""Sparse rows as C reads them: checked, and scaled already."""

from typing import Any

import numpy as np

from nunn.backend import TO_STANDARD, Plan, SparseMatrix, require_finite
from nunn.errors import DataError
from nunn.formulas import OPERATIONS
from nunn_backends.c.native import ffi
from nunn_backends.c.threads import has_narrow_start

FEW_INPUTS = 4096  # to a narrow layer, whose dense product is then cheap
MAX_CENTRED_SHARE, MAX_CENTRED = 0.1, 256  # columns, whose zeros become entries


class SparseInputs:
    """For one plan."""

    def __init__(self, plan: Plan, lanes: int) -> None:
        self._plan = plan
        self._scaling = None
        self._centred = np.zeros(0, int)
        if plan.input_scaling:
            with np.errstate(over="ignore"):
                self._scaling = np.array(plan.input_scaling.vectors(), plan.dtype)
            self._centred = np.flatnonzero(self._scaling[0])
        stays_sparse = len(self._centred) <= min(MAX_CENTRED, MAX_CENTRED_SHARE * plan.inputs)
        # There the entries would save little, and would not give the dense copy's bits.
        is_cheap = plan.inputs <= FEW_INPUTS and has_narrow_start(plan.sizes, lanes)
        self.suit_plan = stays_sparse and not (is_cheap or plan.embedding)

    def buffers(self, x: SparseMatrix) -> dict[str, Any]:
        """Those fields of C's `Examples`."""
        plan = self._plan
        if not (self.suit_plan and len(x) and (x.width, x.dtype) == (plan.inputs, plan.dtype)):
            raise DataError(f"this program cannot take sparse {x.dtype} {x.shape}")
        require_finite(x.values)
        if len(self._centred):
            x = x.with_zeros_in(self._centred)
        values = x.values
        if self._scaling is not None:
            with np.errstate(over="ignore"):
                [values] = TO_STANDARD.evaluate(OPERATIONS, [values, *self._scaling[:, x.columns]])
        return {
            "x": ffi.from_buffer(np.ascontiguousarray(values)),
            "starts": ffi.from_buffer("int64_t[]", x.starts),
            "columns": ffi.from_buffer("int32_t[]", x.columns),
        }
