"""A short reading of a training run: how the curve ended, and what is wrong inside."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.data.arrays import to_host
from nunn.drawing.numbers import in_digits
from nunn.errors import ConfigError
from nunn.formulas import OPERATIONS, Activation, trace
from nunn.formulas.activations import Sigmoid, Softmax
from nunn.formulas.losses import CrossEntropy
from nunn.models.model import Model
from nunn.network.algebra import HOST
from nunn.network.scaling import TO_STANDARD, Scaling
from nunn.reports.curve_findings import read_curves
from nunn.reports.findings import Diagnosis, Finding
from nunn.settings import checks_keywords, require_type
from nunn.training.history import History

SAMPLE_ROWS, SAMPLE_NUMBERS = 1000, 5_000_000
OUT_OF_REACH = "targets beyond the output's range"
_STEEPEST = {"sigmoid": 0.25, "tanh": 1.0}


def _cost_of_knowing_nothing(model: Model, y: Array, weights: Array | None) -> float:
    """The loss of always predicting the mean target: the baseline for all other losses."""
    loss = model.loss
    mean = np.average(y, axis=0, weights=weights)
    value = loss.value
    if isinstance(loss, CrossEntropy):
        mean = np.clip(mean, 1e-9, 1 - 1e-9)
        if isinstance(model.layers[-1].activation, Sigmoid):
            value, mean = loss.of_logit, np.log(mean / (1 - mean))  # type: ignore[assignment]
    formula = trace(value, 2)
    [losses] = formula.evaluate(OPERATIONS, [mean, y, *formula.scalars])
    return float(np.average(np.abs(losses).sum(axis=1), weights=weights))


def _output_range(activation: Activation) -> tuple[float, float]:
    """Found by trying, so that a plugin need not declare it."""
    if isinstance(activation, Softmax):
        return 0, 1
    sizes = np.geomspace(1e-3, 1e30, 1000)
    [outputs] = HOST.map(trace(activation.forward, 1), np.concatenate([-sizes, [0], sizes]))
    return np.nanmin(outputs), np.nanmax(outputs)


def _out_of_reach(model: Model, x: Array, y: Array) -> Iterator[Finding]:
    """A finding if much of the error is one that no weights could remove."""
    activation = model.layers[-1].activation
    low, high = _output_range(activation)
    errors = to_host(model.predict(x)) - y
    unavoidable = y.clip(low, high) - y
    if np.square(unavoidable).sum() > 0.1 * np.square(errors).sum():
        limit = f"above {high:.3g}" if y.max() > high else f"below {low:z.3g}"
        span = f"from {in_digits(y.min(), 3)} to {in_digits(y.max(), 3)}"
        evidence = f"they run {span}, and {activation.name} never goes {limit}"
        yield Finding(OUT_OF_REACH, evidence, "End with a linear layer, or scale the targets")


def _input_problems(x: Array) -> Iterator[Finding]:
    sizes = np.sqrt(np.mean(np.square(x, dtype=np.float64), axis=0))
    if not 0.01 <= sizes.max() <= 20:
        size = in_digits(sizes.max(), 3)
        evidence = f"column {sizes.argmax()} has values of about ±{size}, where about ±1 is best"
        advice = "Set standardize=True, or scale each column to a mean of 0 and a variance of 1"
        yield Finding("badly scaled inputs", evidence, advice)


def _unit_problems(model: Model, x: Array, struggling: bool) -> Iterator[Finding]:
    visits = model.network().layer_visits(x)
    for number, (layer, visit) in enumerate(zip(model.layers[:-1], visits, strict=False), 1):
        name, slope = layer.activation.name, visit.kept
        dead = int((slope == 0).all(axis=0).sum())
        if name == "relu" and dead > layer.size * (0.5 if struggling else 0.75):
            evidence = (
                f"{dead} of the {layer.size} in layer {number} are off for all "
                f"{len(x):,} rows tried"
            )
            yield Finding("dead ReLU units", evidence, "Lower the learning rate, or use leaky_relu")
        # A network that has solved its task is often saturated, and none the worse for it.
        if (
            name in _STEEPEST
            and struggling
            and (share := np.mean(slope < _STEEPEST[name] / 20)) > 0.7
        ):
            evidence = (
                f"{share:.0%} of layer {number}'s {name} outputs are where its slope is nearly zero"
            )
            yield Finding(
                "saturated units", evidence, "Scale the inputs, and start from smaller weights"
            )


def _gradient_problems(gradients: list[tuple[Array, ...]]) -> Iterator[Finding]:
    sizes = [float(np.linalg.norm(bias.astype(np.float64))) for *_, bias in gradients]
    evidence = (
        f"by layer, first to last, their sizes are {', '.join(f'{size:.1e}' for size in sizes)}"
    )
    if sizes[0] < 1e-3 * sizes[-1]:
        yield Finding("vanishing gradients", evidence, "Use fewer layers, or relu or silu")
    elif not sizes[0] <= 1e3 * sizes[-1]:
        yield Finding(
            "exploding gradients",
            evidence,
            "Start from smaller weights, and lower the learning rate",
        )


def _in_standard_units(scaling: Scaling | None, values: Array) -> Array:
    return values if scaling is None else np.asarray(scaling.apply(HOST, TO_STANDARD, values))


class Examination:
    """A network, tried on a sample of its training examples."""

    @np.errstate(all="ignore")
    def __init__(self, model: Model, x: Any, y: Any, weights: Any = None) -> None:
        if model.loss.row_form():
            raise ConfigError(
                f"the diagnosis has no baseline for {model.loss.name}, which is a loss over a row: "
                "plot the history, and compare its training and validation losses"
            )
        model.definition.require_loss()
        dataset = model.examples(x, y, weights)
        count = min(SAMPLE_ROWS, SAMPLE_NUMBERS // model.inputs)
        sample = np.sort(np.random.default_rng(0).permutation(dataset.size)[:count])
        x = to_host(dataset.x[sample]).astype(np.float64)
        y = to_host(dataset.y[sample]).astype(np.float64)
        weights = None if weights is None else to_host(dataset.weights)[sample]
        if weights is not None and not weights.any():
            weights = None
        scalings = model.definition.scalings
        standard_x = _in_standard_units(scalings.inputs if scalings else None, x)
        standard_y = _in_standard_units(scalings.outputs if scalings else None, y)
        self._baseline = _cost_of_knowing_nothing(model, standard_y, weights)
        self._obstacles = list(_out_of_reach(model, x, y))

        struggling = not model.cost(x, y, weights) < 0.5 * self._baseline
        # Ranks and levels' numbers are meant to be large.
        is_embedded = model.definition.chain.embedding is not None
        self.problems = [] if is_embedded else list(_input_problems(standard_x))
        self.problems += _unit_problems(model, x, struggling)
        if struggling:
            gradients = model.gradients(x, y, weights)
            self.problems += _gradient_problems(gradients[1:] if is_embedded else gradients)

    @np.errstate(all="ignore")
    def verdicts(
        self, history: History, *, is_annealed: bool = False, held_out_loss: float = np.nan
    ) -> list[Finding]:
        """The verdicts that hold for a run on these examples, the most important first."""
        readings = read_curves(
            history, self._baseline, is_annealed=is_annealed, held_out_loss=held_out_loss
        )
        return [*self._obstacles, *readings]


@checks_keywords
def diagnose(
    model: Model, history: History, x: Any, y: Any, sample_weight: Any = None
) -> Diagnosis:
    """Read a run, given its training examples. Only a sample of them is used."""
    require_type("model", model, Model, "one network")
    require_type("history", history, History, "what fit returned")
    examination = Examination(model, x, y, sample_weight)
    return Diagnosis(examination.verdicts(history)[0], examination.problems)
