"""A residual block (He and others, 2016)."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from nunn.errors import ConfigError
from nunn.formulas import Matrix
from nunn.stages import Algebra, Container


class Residual(Container):
    """Adds its input to what its layers make of it."""

    name = "residual"

    if TYPE_CHECKING:  # or a type checker would want the layers by keyword

        def __init__(self, layers: Iterable[Any], **others: Any) -> None: ...

    def outputs(self, inputs: int) -> int:
        if (width := self.layers_outputs(inputs)) != inputs:
            raise ConfigError(
                f"a residual block adds its {inputs} inputs to its outputs, but its layers give "
                f"{width}: end it with a layer of size {inputs}"
            )
        return inputs

    def forward(self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        return x + self.run_layers(algebra, x, parameters)
