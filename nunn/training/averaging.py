"""A program that trains one set of weights, and shows their moving average to everyone else."""

from typing import Any

from nunn.backend import Array, Program, Rows, Steps


def parameter_rows(average: float | None) -> list[int]:
    """The rows of a model's state that new parameters go to: the average's, and training's."""
    return [0, -1] if average else [0]


class AveragedProgram(Program):
    """In its state, the first row is the average, and the last is the weights that are trained.

    The inner program has them the other way round, since its update keeps the average as one more
    moment. For anything but training, the two rows change places there.
    """

    def __init__(self, inner: Program) -> None:
        super().__init__(inner.plan)
        self.inner = inner
        self.is_on_host = inner.is_on_host
        self._set_aside: Any = None  # a checkpoint of training, while the rows are swapped
        self._shows_average = False

    @property
    def path(self) -> str:  # type: ignore[override]
        return self.inner.path

    @property
    def takes_sparse(self) -> bool:
        return self.inner.takes_sparse

    def read(self) -> Array:
        return self.inner.read() if self._shows_average else _swapped(self._training().read())

    def write(self, state: Array) -> None:
        self._training().write(_swapped(state.copy()))

    def load(self, rows: Rows) -> Any:
        return self.inner.load(rows)

    def train(self, data: Any, order: Array, batch_size: int, steps: Steps) -> Array:
        return self._training().train(data, order, batch_size, steps)

    def try_step(self, rows: Rows, steps: Steps) -> float:
        return self._training().try_step(rows, steps)

    def checkpoint(self) -> Any:
        return self._training().checkpoint()

    def rollback(self, checkpoint: Any) -> None:
        self._training().rollback(checkpoint)

    def is_finite(self) -> bool:
        return self.inner.is_finite()

    def predict(self, x: Array) -> Array:
        return self._averaged().predict(x)

    def predict_row(self, row: Array) -> Array:
        return self._averaged().predict_row(row)

    def cost(self, data: Any) -> float:
        return self._averaged().cost(data)

    def gradients(self, data: Any) -> Array:
        return self._averaged().gradients(data)

    # In both, each statement leaves things so that Ctrl-C after it loses nothing.

    def _training(self) -> Program:
        self._shows_average = False
        if self._set_aside is not None:
            self.inner.rollback(self._set_aside)
            self._set_aside = None
        return self.inner

    def _averaged(self) -> Program:
        if not self._shows_average:
            self._set_aside = self._training().checkpoint()
            self.inner.write(_swapped(self.inner.read()))
            self._shows_average = True
        return self.inner


def _swapped(state: Array) -> Array:
    state[0], state[-1] = state[-1], state[0].copy()
    return state
