"""The network in matrix form, on any backend."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from numpy.typing import DTypeLike

from nunn.backend import ComputeBackend, Plan, Program
from nunn.backend.default_program import DefaultProgram, compile_plan
from nunn.data.arrays import to_host
from nunn.models.definition import Definition
from nunn.models.fixed import Fixed
from nunn.models.layers import Layer
from nunn.models.model import Model
from nunn.models.snapshot import Document
from nunn.network.stage import Stage
from nunn.plugins.selection import BackendChoice, SideBySide, select_backend
from nunn.settings import checks_keywords
from nunn.training.numerical import GradientMethod, NumericalProgram


class MlpMatrixNN(Model):
    """A multilayer perceptron trained in mini-batches.

    `topology` is the input size and then the layers; a bare size is a sigmoid layer. A loss,
    optimizer, gradient method or backend is a name, a mapping of name and settings, or an object.
    With `average`, it predicts with a moving average of the weights that decays by that a step.
    """

    default_batch_size = 32

    backend = Fixed[ComputeBackend[Any]]("_backend", "save it, and load it on the other backend")
    gradient = Fixed[GradientMethod]("_gradient")
    path = Fixed[str]("_program.path", "it says which code does the arithmetic")

    passed_over: dict[str, str]
    """Why `auto` did not take each backend that it would have preferred."""

    @checks_keywords
    def __init__(
        self,
        topology: Iterable[int | Layer | Stage],
        *,
        loss: object = None,
        optimizer: object = "adam",
        backend: BackendChoice = None,
        dtype: DTypeLike = "float32",
        seed: int | None = None,
        weight_range: tuple[float, float] | None = None,
        classes: Iterable[Any] | None = None,
        gradient: object = "backprop",
        standardize: bool = False,
        clip_norm: float | None = None,
        multilabel: bool | None = None,
        average: float | None = None,
    ) -> None:
        definition = Definition.read(
            topology,
            loss=loss,
            optimizer=optimizer,
            dtype=dtype,
            seed=seed,
            classes=classes,
            standardize=standardize,
            clip_norm=clip_norm,
            multilabel=multilabel,
            average=average,
        )
        self._gradient = GradientMethod.of(gradient)
        self._one_thread = isinstance(backend, SideBySide)
        self._choice = backend.choice if isinstance(backend, SideBySide) else backend
        self._backend, self.passed_over = select_backend(
            self._choice, definition.dtype, definition.chain.parameter_count
        )
        super().__init__(definition, weight_range)

    def _compile(self, plan: Plan, definition: Definition) -> Program:
        if self._gradient.name == "backprop":
            program = compile_plan(self._backend, replace(plan, one_thread=self._one_thread))
        else:
            program = NumericalProgram(self._backend, plan, self._gradient)
        self._runs_default_program = isinstance(program, DefaultProgram)
        return program

    def _adopt(self, values: object) -> Any:
        adopted = self._backend.adopt(values)
        needs_host = adopted is not None and self._runs_default_program
        return to_host(adopted) if needs_host else adopted

    def _options(self) -> Document:
        return {"gradient": self._gradient.model_dump()}

    @classmethod
    def _build(cls, definition: Definition, options: Document, backend: BackendChoice) -> Self:
        return cls(**definition.arguments(), backend=backend, gradient=options.get("gradient"))

    def backend_to_pickle(self) -> BackendChoice:
        choice = self._choice
        if isinstance(choice, ComputeBackend) and choice.name:
            choice = {"name": choice.name, **choice.options.model_dump()}
        return SideBySide(choice) if self._one_thread else choice
