"""Makes a program take steps: counts them, splits an epoch into calls, and undoes bad ones."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from nunn.backend import MAX_STEPS_A_CALL, Array, Program, Steps
from nunn.data.arrays import block_rows, stored_width
from nunn.data.dataset import CALL_FLOPS, Dataset, blocks
from nunn.errors import ConfigError, DivergenceError, NotFiniteError
from nunn.formulas import Optimizer
from nunn.training.call_length import CallLength

STEPS_AHEAD = 256  # single updates share one table of scalars
KEPT_PER_UNIT = 4  # numbers, for the way back
BLOW_UP = 1000  # a cost this many times its earlier value (and over this) has diverged


class RestorePoint(NamedTuple):
    """Everything that training changes, in memory and in the program's own form."""

    state: Any
    epochs: int
    steps: int


class Epoch(NamedTuple):
    """The work of one epoch."""

    dataset: Dataset
    loaded: Any  # the examples on the device, or None if they are fed in blocks
    order: Array
    batch_size: int
    factors: Callable[[Array, float], Array]  # of the rate, for steps at these positions
    advance: Callable[[int], object]  # is told of each run of rows that is done

    def batch_count(self, rows: int) -> int:
        """How many batches these rows make. The last may be short."""
        return math.ceil(rows / self.batch_size)


class Stepper:
    """It keeps the weights sound: whatever diverges is undone."""

    def __init__(self, program: Program, optimizer: Optimizer) -> None:
        self.program = program
        self.epochs = 0
        self.steps = 0
        self._rate = optimizer.learning_rate
        self._update = program.plan.update
        self._lengths: dict[int, CallLength] = {}  # by batch size
        self._last_single: tuple[RestorePoint, float] | None = None  # the last epoch of one batch
        self._ahead: dict[int, Steps] = {}  # by step number

    def change_rate(self, optimizer: Optimizer) -> None:
        """Go on with the same optimizer at another rate. Only the steps' scalars change."""
        update = self._update.with_optimizer(optimizer)
        if not update.differs_only_in_scalars(self._update):
            raise ConfigError(
                f"{optimizer.name} is another formula at that rate: use set_optimizer, or have "
                "it read step.rate in place of its learning_rate"
            )
        self._rate = optimizer.learning_rate
        self._update = update
        self._ahead = {}

    def restore_point(self) -> RestorePoint:
        return RestorePoint(self.program.checkpoint(), self.epochs, self.steps)

    def restore(self, point: RestorePoint) -> None:
        self.program.rollback(point.state)
        self.epochs, self.steps = point.epochs, point.steps

    def cost(self, dataset: Dataset, kept: list[Any] | None = None) -> float:
        """The mean loss of finite examples."""
        return sum(map(self.program.cost, kept or self._loaded_blocks(dataset))) / dataset.size

    def kept_blocks(self, dataset: Dataset) -> list[Any] | None:
        """Finite examples, loaded once for many calls of `validation_cost`, if that pays."""
        if not self._loads_whole(dataset):
            return None
        try:
            return list(self._loaded_blocks(dataset))
        except MemoryError:
            return None

    def validation_cost(self, dataset: Dataset, kept: list[Any] | None = None) -> float:
        """`cost`, with infinity for NaN, so that it can be compared."""
        cost = self.cost(dataset, kept)
        return math.inf if math.isnan(cost) else cost

    def gradient(self, dataset: Dataset) -> Array:
        """That of `cost`, laid out as a row of the state."""
        program, plan = self.program, self.program.plan
        total = np.zeros(plan.parameter_count, plan.dtype)
        for block in blocks(plan, dataset.x, kept_width=KEPT_PER_UNIT * sum(plan.sizes[1:])):
            rows = dataset.rows(block)
            total += program.gradients(program.load(rows)) * (len(rows.x) / dataset.size)
        return total

    def load(self, dataset: Dataset) -> Any:
        """The examples on the device, or None if they have to be fed in blocks."""
        self._last_single = None  # a loss on other data is no guide
        try:
            return self.program.load(dataset.rows()) if self._loads_whole(dataset) else None
        except MemoryError:
            return None
        except NotFiniteError:
            dataset.refuse_not_finite()
            raise

    def step(self, dataset: Dataset) -> float:
        """One update on all the examples. Returns their mean loss before it."""
        number = self.steps + 1
        if number not in self._ahead:
            self._prepare_single_steps()
        loss = self.program.try_step(dataset.rows(), self._ahead.pop(number))
        if math.isnan(loss):
            self._fail(dataset, f"at step {number}: its numbers are no longer finite")
        self.steps = number
        return loss / dataset.size

    def run_epoch(self, epoch: Epoch) -> float:
        """Train on the rows in order, and return their mean loss. A failed epoch is undone."""
        before = self.restore_point()
        dataset = epoch.dataset
        rows = len(epoch.order)
        when = f"in epoch {self.epochs + 1}"
        try:
            losses = self._train_batches(epoch)
        except NotFiniteError:
            self.restore(before)
            self._fail(dataset, f"{when}: its numbers are no longer finite")
        except KeyboardInterrupt:
            if not self.program.is_finite():
                self.restore(before)
            raise
        loss = float(losses.sum(dtype=np.float64)) / rows
        if not math.isfinite(loss):
            when += f", at batch {np.isfinite(losses).argmin() + 1} of {epoch.batch_count(rows)}"
        if not (math.isfinite(loss) and self.program.is_finite()):
            self.restore(before)
            self._fail(dataset, f"{when}: its numbers are no longer finite")
        first_loss = float(losses[0]) / epoch.batch_size
        if loss > BLOW_UP * max(first_loss, 1):
            self._check_blow_up(dataset, before, when)
        if len(losses) == 1:
            self._check_single_batch(dataset, before, loss)
        self.epochs += 1
        return loss

    def _loads_whole(self, dataset: Dataset) -> bool:
        return dataset.is_cheap_whole(for_a_device=not self.program.is_on_host)

    def _loaded_blocks(self, dataset: Dataset) -> Iterator[Any]:
        program = self.program
        return (program.load(dataset.rows(rows)) for rows in blocks(program.plan, dataset.x))

    def _train_batches(self, epoch: Epoch) -> Array:
        """Each batch's summed loss. It stops early once one is not finite."""
        in_epoch = epoch.batch_count(len(epoch.order))
        first_step = self.steps
        losses = []
        for data, rows in self._calls(epoch):
            done = self.steps - first_step
            batches = np.arange(done, done + epoch.batch_count(len(rows)), dtype=np.float64)
            factors = epoch.factors(self.epochs + batches / in_epoch, 1 / in_epoch)
            losses.append(self._train(data, rows, epoch.batch_size, self._steps(factors)))
            if not np.isfinite(losses[-1]).all():
                break
            epoch.advance(len(rows))
        return np.concatenate(losses)

    def _steps(self, factors: Array) -> Steps:
        first = self.steps + 1
        rates = self._rate * factors
        return Steps(first, rates, self._update.scalars(rates, first, self.program.plan.dtype))

    def _prepare_single_steps(self) -> None:
        first, rates, scalars = self._steps(np.ones(STEPS_AHEAD))
        numbers = range(first, first + STEPS_AHEAD)
        singles = map(Steps, numbers, rates[:, None], scalars[:, None])
        self._ahead = dict(zip(numbers, singles, strict=True))

    def _calls(self, epoch: Epoch) -> Iterator[tuple[Any, Array]]:
        """Loaded examples and row numbers for each call. The split never changes the result."""
        plan, batch_size = self.program.plan, epoch.batch_size
        first_guess = CALL_FLOPS / (6 * plan.weights_read * (batch_size + 8))
        length = self._lengths.setdefault(batch_size, CallLength(first_guess))
        most = MAX_STEPS_A_CALL
        if epoch.loaded is None:
            width = stored_width(epoch.dataset.x) + plan.sizes[-1]
            most = min(most, block_rows(width, plan.dtype) // batch_size)
        start = 0
        while start < len(epoch.order):
            steps = max(1, min(length.steps, most))
            rows = epoch.order[start : start + steps * batch_size]
            start += len(rows)
            if epoch.loaded is None:
                yield self.program.load(epoch.dataset.rows(rows)), np.arange(len(rows))
            else:
                yield epoch.loaded, rows

    def _train(self, data: Any, rows: Array, batch_size: int, steps: Steps) -> Array:
        started = time.perf_counter()
        self.steps += len(steps.rates)  # first, since Ctrl-C arrives just as the call returns
        losses = self.program.train(data, rows, batch_size, steps)
        self._lengths[batch_size].note(len(losses), time.perf_counter() - started)
        return losses

    def _check_single_batch(self, dataset: Dataset, before: RestorePoint, loss: float) -> None:
        """One batch's loss is taken before its update, so it shows the last epoch's harm."""
        if self._last_single:
            earlier, earlier_loss = self._last_single
            follows = earlier.steps + 1 == before.steps
            if follows and loss > BLOW_UP * max(earlier_loss, 1):
                self._check_blow_up(dataset, earlier, f"in epoch {self.epochs}")
        self._last_single = before, loss

    def _check_blow_up(self, dataset: Dataset, before: RestorePoint, when: str) -> None:
        """A loss can explode and stay finite. One batch is no proof, so compare on every row."""
        after = self.restore_point()
        cost_after = self.cost(dataset)
        self.restore(before)
        cost_before = self.cost(dataset)
        if not cost_after <= BLOW_UP * max(cost_before, 1):
            self._fail(dataset, f"{when}: the loss rose from {cost_before:.3g} to {cost_after:.3g}")
        self.restore(after)

    def _fail(self, dataset: Dataset, what: str) -> NoReturn:
        dataset.refuse_not_finite()
        raise DivergenceError(
            f"training diverged {what}. The model keeps its weights from before that. "
            f"Lower the learning rate (now {self._rate:g}), or scale the data"
        ) from None
