"""The network in matrix form, on any backend."""

from collections.abc import Iterable
from typing import Any, Self

from numpy.typing import DTypeLike

from nunn.backend import ComputeBackend, Plan, Program
from nunn.backend.default_program import DefaultProgram, compile_plan
from nunn.examples.arrays import to_host
from nunn.formulas import Optimizer
from nunn.models.layers import Layer
from nunn.models.model import Model
from nunn.models.model_file import Document
from nunn.plugins.selection import BackendChoice, select_backend
from nunn.training.numerical import GradientMethod, NumericalProgram


class MlpMatrixNN(Model):
    """A multilayer perceptron trained in mini-batches.

    `topology` is the input size and then the layers; a bare size is a sigmoid layer. A loss,
    optimizer, gradient method or backend is a name, a mapping of name and settings, or an object.
    """

    default_batch_size = 32

    backend: ComputeBackend[Any]
    passed_over: dict[str, str]
    """Why `auto` did not take each backend that it would have preferred."""

    def __init__(
        self,
        topology: Iterable[int | Layer],
        *,
        loss: object = None,
        optimizer: object = "adam",
        backend: BackendChoice = None,
        dtype: DTypeLike = "float32",
        seed: int | None = None,
        weight_range: tuple[float, float] | None = None,
        classes: Iterable[Any] | None = None,
        gradient: object = "backprop",
    ) -> None:
        self._choice = backend
        self.gradient = GradientMethod.of(gradient)
        super().__init__(
            topology,
            loss=loss,
            optimizer=optimizer,
            dtype=dtype,
            seed=seed,
            weight_range=weight_range,
            classes=classes,
        )

    @property
    def path(self) -> str:
        """Which code does the arithmetic, and why if it is the default program."""
        return self._program.path

    def _compile(self, plan: Plan, optimizer: Optimizer) -> Program:
        if not hasattr(self, "backend"):
            self.backend, self.passed_over = select_backend(self._choice, plan)
        if self.gradient.name == "backprop":
            return compile_plan(self.backend, plan)
        return NumericalProgram(self.backend, plan, self.gradient)

    def _adopt(self, values: object) -> Any:
        adopted = self.backend.adopt(values)
        on_host = adopted is not None and isinstance(self._program, DefaultProgram)
        return to_host(adopted) if on_host else adopted

    def _options(self) -> Document:
        return {"gradient": self.gradient.model_dump()}

    @classmethod
    def _build(cls, topology: list[Any], options: Document, backend: Any, **common: Any) -> Self:
        return cls(topology, backend=backend, gradient=options.get("gradient"), **common)

    def _backend_to_pickle(self) -> object:
        if isinstance(self._choice, ComputeBackend) and self.backend.name:
            return {"name": self.backend.name, **self.backend.options.model_dump()}
        return self._choice
