"""A program together with how far it has trained: runs epochs and steps, and undoes bad ones."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from nunn.backend import Array, Program, Steps
from nunn.errors import DivergenceError, NotFiniteError
from nunn.examples.arrays import block_rows
from nunn.examples.dataset import CALL_FLOPS, Dataset, blocks

CALL_SECONDS = 0.15  # Ctrl-C is seen between calls into the backend
MAX_STEPS_A_CALL = 1 << 15
STEPS_AHEAD = 256  # single updates share one table of scalars
BLOW_UP = 1000  # a cost this many times its earlier value (and over this) has diverged


class Checkpoint(NamedTuple):
    """Everything that training changes."""

    state: Any
    epochs: int
    steps: int


def shuffled(rows: int, seed: int, epoch: int) -> Array:
    """The order of the rows in an epoch, from nothing but the seed and the epoch's number."""
    return np.random.Generator(np.random.SFC64([seed, epoch])).permutation(rows)


class Stepper:
    """Counts epochs and steps, and keeps the weights sound."""

    def __init__(self, program: Program, rate: float, epochs: int = 0, steps: int = 0) -> None:
        self.program, self.rate = program, rate
        self.epochs, self.steps = epochs, steps
        self._steps_a_call: dict[int, int] = {}  # by batch size
        self._last_single: tuple[Checkpoint, float] | None = None  # the last epoch of one batch
        self._ahead: dict[int, Steps] = {}  # by step number

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.program.checkpoint(), self.epochs, self.steps)

    def rollback(self, checkpoint: Checkpoint) -> None:
        self.program.rollback(checkpoint.state)
        self.epochs, self.steps = checkpoint.epochs, checkpoint.steps

    def cost(self, dataset: Dataset) -> float:
        """The mean loss of finite examples."""
        program = self.program
        parts = (program.load(dataset.rows(rows)) for rows in blocks(program.plan, dataset.x))
        return sum(map(program.cost, parts)) / dataset.size

    def load(self, dataset: Dataset) -> Any:
        """The examples on the device, or None if they have to be fed in blocks."""
        self._last_single = None  # a loss on other data is no guide
        try:
            return self.program.load(dataset.rows()) if dataset.is_cheap_whole() else None
        except MemoryError:
            return None
        except NotFiniteError:
            dataset.refuse_not_finite()
            raise

    def step(self, dataset: Dataset) -> float:
        """One update on all the examples. Returns their mean loss before it."""
        number = self.steps + 1
        if (steps := self._ahead.pop(number, None)) is None:
            _, rates, scalars = self._steps(np.ones(STEPS_AHEAD))
            numbers = range(number, number + STEPS_AHEAD)
            self._ahead = dict(
                zip(numbers, map(Steps, numbers, rates[:, None], scalars[:, None]), strict=True)
            )
            steps = self._ahead.pop(number)
        if math.isnan(loss := self.program.try_step(dataset.rows(), steps)):
            self._fail(dataset, f"at step {number}: its numbers are no longer finite")
        self.steps = number
        return loss / dataset.size

    def epoch(
        self,
        dataset: Dataset,
        loaded: Any,
        order: Array,
        batch_size: int,
        factors: Callable[[Array, float], Array],
        advance: Callable[[int], object],
    ) -> float:
        """Train on the rows in `order`, and return their mean loss. A failed epoch is undone."""
        before, count = self.checkpoint(), -(-len(order) // batch_size)
        when, total, first_loss = f"in epoch {self.epochs + 1}", 0.0, 0.0
        try:
            for data, rows in self._calls(dataset, loaded, order, batch_size):
                done = self.steps - before.steps
                places = np.arange(done, done - (-len(rows) // batch_size))
                steps = self._steps(factors(self.epochs + places / count, 1 / count))
                losses = self._train(data, rows, batch_size, steps)
                first_loss = first_loss if done else float(losses[0]) / batch_size
                total += float(losses.sum(dtype=np.float64))
                if not math.isfinite(total):
                    when += f", at batch {done + np.isfinite(losses).argmin() + 1} of {count}"
                    break
                advance(len(rows))
        except NotFiniteError:
            total = math.nan
        except KeyboardInterrupt:
            if not self.program.is_finite():
                self.rollback(before)
            raise
        if not (math.isfinite(total) and self.program.is_finite()):
            self.rollback(before)
            self._fail(dataset, f"{when}: its numbers are no longer finite")
        if total / len(order) > BLOW_UP * max(first_loss, 1):
            self._check_blow_up(dataset, before, when)
        if count == 1:  # its loss was taken before its update, so it shows the last epoch's harm
            earlier, earlier_loss = self._last_single or (before, math.inf)
            if earlier.steps + 1 == before.steps and total > BLOW_UP * max(
                earlier_loss, len(order)
            ):
                self._check_blow_up(dataset, earlier, f"in epoch {self.epochs}")
            self._last_single = before, total
        self.epochs += 1
        return total / len(order)

    def _steps(self, factors: Array) -> Steps:
        plan, rates = self.program.plan, self.rate * factors
        return Steps(self.steps + 1, rates, plan.update.scalars(rates, self.steps + 1, plan.dtype))

    def _calls(
        self, dataset: Dataset, loaded: Any, order: Array, batch_size: int
    ) -> Iterator[tuple[Any, Array]]:
        """Loaded examples and row numbers for each call. The split never changes the result."""
        plan, start = self.program.plan, 0
        guess = int(CALL_FLOPS / (6 * plan.parameter_count * (batch_size + 8)))
        block = block_rows(plan.sizes[0] + plan.sizes[-1], plan.dtype) // batch_size
        while start < len(order):
            steps = min(self._steps_a_call.get(batch_size, guess), MAX_STEPS_A_CALL)
            steps = max(1, min(steps, block) if loaded is None else steps)
            rows = order[start : start + steps * batch_size]
            start += len(rows)
            if loaded is None:
                yield self.program.load(dataset.rows(rows)), np.arange(len(rows))
            else:
                yield loaded, rows

    def _train(self, data: Any, rows: Array, batch_size: int, steps: Steps) -> Array:
        started = time.perf_counter()
        self.steps += len(steps.rates)  # first, since Ctrl-C arrives just as the call returns
        losses = self.program.train(data, rows, batch_size, steps)
        seconds = max(time.perf_counter() - started, 1e-6)
        self._steps_a_call[batch_size] = int(len(losses) * CALL_SECONDS / seconds)
        return losses

    def _check_blow_up(self, dataset: Dataset, before: Checkpoint, when: str) -> None:
        """A loss can explode and stay finite. One batch is no proof, so compare on every row."""
        after, cost_after = self.checkpoint(), self.cost(dataset)
        self.rollback(before)
        cost_before = self.cost(dataset)
        if not cost_after <= BLOW_UP * max(cost_before, 1):
            self._fail(dataset, f"{when}: the loss rose from {cost_before:.3g} to {cost_after:.3g}")
        self.rollback(after)

    def _fail(self, dataset: Dataset, what: str) -> NoReturn:
        dataset.refuse_not_finite()
        raise DivergenceError(
            f"training diverged {what}. The model keeps its weights from before that. "
            f"Lower the learning rate (now {self.rate:g}), or scale the data"
        )
