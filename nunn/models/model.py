"""What all networks do with examples: fit, predict, and give costs and derivatives."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any, ClassVar, Never

import numpy as np
from numpy.typing import ArrayLike

from nunn.backend import Array
from nunn.data import arrays
from nunn.data.arrays import LazyRows, SparseRows
from nunn.data.dataset import Dataset, blocks
from nunn.data.labels import as_labels, predicted_numbers, present_labels
from nunn.errors import ConfigError, DataError, NotFiniteError
from nunn.formulas import Schedule
from nunn.models.holder import NetworkHolder
from nunn.models.standardizing import Origins, fix_scalings, from_origin
from nunn.network.chain import Weights
from nunn.plugins.registry import resolve
from nunn.settings import checks_keywords, refuse_unknown, whole_number
from nunn.training.history import History
from nunn.training.loop import FitSettings, run_epochs
from nunn.training.refining import Method, RefineSettings, run_iterations

Inputs = ArrayLike | LazyRows

Callback = Callable[[Any, History], object]
"""Called with the model and its history after each epoch. Returning True stops training."""


class Model(NetworkHolder):
    """A feedforward network."""

    default_batch_size: ClassVar[int]

    @checks_keywords
    def fit(
        self,
        x: Inputs,
        y: ArrayLike,
        *,
        epochs: int = 1,
        batch_size: int | None = None,
        shuffle: bool = True,
        sample_weight: ArrayLike | None = None,
        validation: Sequence[Any] | None = None,
        patience: int | None = None,
        target_loss: float | None = None,
        schedule: object = "constant",
        callbacks: Iterable[Callback] = (),
        progress: bool | None = None,
        resume: History | None = None,
    ) -> History:
        """Train for `epochs` more epochs.

        `validation` is `(x, y)` or `(x, y, sample_weight)`. With `patience`, training stops that
        many epochs after the lowest validation loss, and that epoch's weights are restored.
        `target_loss` stops it once an epoch's mean loss is lower. `resume` is the history of
        a stopped call with the same arguments, which this call then finishes.
        """
        settings = FitSettings(
            epochs=epochs,
            batch_size=self.default_batch_size if batch_size is None else batch_size,
            shuffle=shuffle,
            schedule=resolve(Schedule, schedule),
            patience=patience,
            target_loss=target_loss,
        )
        self._definition.require_training()
        after_epoch = self._as_one_callback(callbacks)
        with self._lock:
            dataset = self._examples_to_learn(x, y, sample_weight)
            with self._learning_from(dataset), self._fitting():
                return run_epochs(
                    self._stepper,
                    settings,
                    self._for_program(dataset),
                    None if validation is None else self._validation(validation),
                    seed=self.seed,
                    after_epoch=after_epoch,
                    progress=progress,
                    resume=resume,
                )

    @checks_keywords
    def refine(
        self,
        x: Inputs,
        y: ArrayLike,
        *,
        method: Method = "auto",
        iterations: int = 300,
        sample_weight: ArrayLike | None = None,
        validation: Sequence[Any] | None = None,
        patience: int | None = None,
        target_loss: float | None = None,
        callbacks: Iterable[Callback] = (),
        progress: bool | None = None,
    ) -> History:
        """Go on from these weights, with steps that each use all the rows and their curvature.

        `method` is "lm", for squared error and small networks, or "lbfgs". It ends at the lowest
        cost or, with `validation`, at the lowest validation loss, and so never worse than it began.
        """
        settings = RefineSettings(
            method=method, iterations=iterations, patience=patience, target_loss=target_loss
        )
        self._definition.require_loss()
        solver = settings.solver(self.loss, self.parameter_count)
        after_iteration = self._as_one_callback(callbacks)
        with self._lock:
            dataset = self._examples_to_learn(x, y, sample_weight)
            dataset.refuse_not_finite()
            with self._learning_from(dataset), self._fitting():
                return run_iterations(
                    self._stepper,
                    solver,
                    settings,
                    self._for_program(dataset).converted_once(),
                    None if validation is None else self._validation(validation),
                    after_iteration=after_iteration,
                    progress=progress,
                )

    @checks_keywords
    def train_batch(
        self, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """One update, averaged over these rows. Returns their mean loss before it."""
        with self._lock:
            self._definition.require_training()
            dataset = self.examples(x, y, sample_weight)
            self._revise()
            if not self._has_to_learn_from(dataset):  # a `with` block would double a small step
                return self._stepper.step(self._for_program(dataset))
            with self._learning_from(dataset):
                return self._stepper.step(self._for_program(dataset))

    def predict(self, x: Inputs = (), *, layer: int | None = None, **unknown: Never) -> Array:
        """The outputs: [rows, outputs], or one row for one row.

        With `layer`, they are that layer's. The first hidden one is 0, and the last is also -1.
        """
        if unknown:  # `checks_keywords` would add a tenth to the time of one row
            refuse_unknown(unknown, ["x", "layer"], "predict")
        with self._lock:
            if layer is None and type(x) is np.ndarray and self._origins is None:
                plan = self._program.plan
                if x.shape == (plan.inputs,) and x.dtype is plan.dtype:
                    try:
                        return self._program.predict_row(x.copy())
                    except NotFiniteError:
                        pass  # the general path says where
            rows, is_row = self.read_inputs(x)
            outputs = self._outputs(rows) if layer is None else self._layer_outputs(rows, layer)
        return outputs.reshape(-1) if is_row else outputs

    @checks_keywords
    def classify(self, x: Inputs) -> Any:
        """The label of each row's largest output. A single output means class 1 above 0.5.

        One that has learned the targets −1 and +1 gives its sign. A multilabel network gives a 0 or
        a 1 for each output.
        """
        outputs = arrays.to_host(self.predict(x))
        if self.multilabel:
            return present_labels(outputs)
        if self._definition.signed and self.classes is None:
            return np.where(outputs[..., 0] > 0, 1, -1)[()]
        numbers = predicted_numbers(outputs)
        return numbers[()] if self.classes is None else as_labels(self.classes)[numbers]

    @checks_keywords
    def cost(self, x: Inputs, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The loss, summed over a row's outputs and averaged over the rows."""
        with self._lock:
            return self._stepper.cost(self._finite_examples(x, y, sample_weight))

    @checks_keywords
    def gradients(
        self, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Weights:
        """The gradient of `cost`, as (dW, db) for each layer."""
        with self._lock:
            gradient = self._stepper.gradient(self._finite_examples(x, y, sample_weight))
            return self._definition.chain.split(gradient)

    @checks_keywords
    def jacobian(self, x: ArrayLike) -> Array:
        """∂output/∂input: [rows, outputs, inputs], or one matrix for one row."""
        rows, is_row = self.read_inputs(x)
        arrays.refuse_not_finite(rows, "x", np.dtype(self.dtype))
        network = self.network()
        found = np.empty((len(rows), self.sizes[-1], self.inputs))
        for block in arrays.block_slices(len(rows), self.sizes[-1] * max(self.sizes), found.dtype):
            found[block] = network.jacobian(arrays.to_host(rows[block]))
        return found.squeeze(0) if is_row else found

    def examples(self, x: object, y: object, weights: object = None) -> Dataset:
        """A user's arrays, checked against the network."""
        rows, _ = self.read_inputs(x)
        outputs, dtype = self._definition.outputs, self._program.plan.dtype
        return Dataset(rows, y, weights, outputs, dtype, self._adopt)

    def read_inputs(self, x: object) -> tuple[Array | LazyRows, bool]:
        """A matrix, and whether `x` was a single row."""
        return arrays.as_inputs(x, self._definition.inputs, self._adopt)

    def _adopt(self, values: object) -> Any:
        """A user's array that is on the model's device already, or else None."""
        return None

    def _examples_to_learn(self, x: object, y: object, weights: object) -> Dataset:
        dataset = self.examples(x, y, weights)
        if self._definition.gives_shares:
            dataset.warn_of_unreachable_targets()
        dataset.refuse_targets_outside(self.loss)
        return dataset

    def _for_program(self, dataset: Dataset) -> Dataset:
        dataset.x = self._inputs_for_program(dataset.x)
        if self._origins and self._origins.outputs is not None:
            dataset.y = from_origin(dataset.y, self._origins.outputs[: dataset.y.shape[1]])
        return dataset

    def _inputs_for_program(self, rows: Array | LazyRows) -> Array | LazyRows:
        if self._origins:
            rows = from_origin(rows, self._origins.inputs)
        if isinstance(rows, SparseRows) and self._program.takes_sparse:
            rows = arrays.left_sparse(rows, self._program.plan.dtype)
        return rows

    def _finite_examples(self, x: object, y: object, weights: object = None) -> Dataset:
        self._definition.require_loss()
        dataset = self.examples(x, y, weights)
        dataset.refuse_not_finite()
        return self._for_program(dataset)

    def _validation(self, examples: Sequence[Any]) -> Dataset:
        if not isinstance(examples, tuple | list) or len(examples) not in (2, 3):
            raise ConfigError("validation must be (x, y) or (x, y, sample_weight)")
        try:
            return self._finite_examples(*examples)
        except DataError as error:
            raise DataError(f"in the validation set, {error}") from None

    def _outputs(self, rows: Array | LazyRows) -> Array:
        plan = self._program.plan
        origins = self._origins or Origins(None, None)
        inputs = self._inputs_for_program(rows)
        converted = (arrays.convert(inputs[block], plan.dtype) for block in blocks(plan, inputs))
        try:
            parts = [self._program.predict(block) for block in converted]
        except NotFiniteError:
            arrays.refuse_not_finite(rows, "x", plan.dtype)
            raise
        outputs = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return outputs if origins.outputs is None else arrays.to_host(outputs) + origins.outputs

    def _layer_outputs(self, rows: Array | LazyRows, layer: int) -> Array:
        count = len(self.layers)
        if isinstance(layer, bool):
            raise ConfigError(f"layer must be a layer's number, not {layer}")
        number = whole_number("layer", layer, -count, count - 1) % count
        if number == count - 1:
            return self._outputs(rows)
        arrays.refuse_not_finite(rows, "x", np.dtype(self.dtype))
        network = self.network()
        outputs = np.empty((len(rows), self.layers[number].size), self.dtype)
        for block in arrays.block_slices(len(rows), max(self.sizes), np.dtype(np.float64)):
            visits = network.layer_visits(arrays.to_host(rows[block]))
            outputs[block] = next(islice(visits, number, None)).output
        return outputs

    def _as_one_callback(self, callbacks: Iterable[Callback]) -> Callable[[History], bool]:
        calls = list(callbacks) if isinstance(callbacks, Iterable) else None
        if calls is None or not all(map(callable, calls)):
            raise ConfigError("callbacks must be a list of functions of (model, history)")

        def should_stop(history: History) -> bool:
            self._revise()
            answers = [call(self, history) for call in calls]
            return any(answer is True or answer is np.True_ for answer in answers)

        return should_stop

    def _has_to_learn_from(self, dataset: Dataset) -> bool:
        """Whether these are the first examples, which fix the labels or the scaling."""
        definition = self._definition
        has_labels = dataset.shows_multilabel or dataset.signed != definition.signed
        return has_labels or dataset.classes is not definition.classes or definition.lacks_scalings

    @contextmanager
    def _learning_from(self, dataset: Dataset) -> Iterator[None]:
        """Fix the labels and the scaling, unless the block is refused before its first step."""
        if not self._has_to_learn_from(dataset):
            yield
            return
        before = self.snapshot()
        definition = before.definition.changed(classes=dataset.classes, signed=dataset.signed)
        if dataset.shows_multilabel:
            definition = definition.changed(multilabel=True)
        if definition.lacks_scalings:
            definition = fix_scalings(definition, dataset)
        self.restore(replace(before, definition=definition))
        try:
            yield
        finally:
            has_moved = (self._program.read()[0] != before.state[0]).any()
            if self._stepper.steps == before.steps and not has_moved:
                self.restore(before)

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        self._fits += 1
        try:
            yield
        finally:
            self._fits = max(0, self._fits - 1)  # a fork in a callback has reset it
            self._revise()
