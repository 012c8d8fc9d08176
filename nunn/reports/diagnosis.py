"""A short reading of a training run: how the curve ended, and what is wrong inside."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.examples.arrays import to_host
from nunn.formulas import OPERATIONS, trace
from nunn.formulas.activations import Sigmoid
from nunn.formulas.losses import CrossEntropy
from nunn.models.model import Model
from nunn.network.algebra import HOST
from nunn.network.scaling import TO_STANDARD, Scaling
from nunn.settings import checks_keywords, require_type
from nunn.training.history import History

SAMPLE_ROWS = 1000
_STEEPEST = {"sigmoid": 0.25, "tanh": 1.0}


class Finding(NamedTuple):
    """What was seen, the evidence for it, and the first thing to try."""

    kind: str
    evidence: str
    advice: str

    def __str__(self) -> str:
        return f"{self.kind.capitalize()}: {self.evidence}. {self.advice}."


@dataclass(frozen=True)
class Diagnosis:
    """`verdict` reads the curve. `problems` are found in the inputs and the layers."""

    verdict: Finding
    problems: list[Finding]

    def __str__(self) -> str:
        return "\n".join(map(str, [self.verdict, *self.problems]))


def _cost_of_knowing_nothing(model: Model, y: Array) -> float:
    """The loss of always answering the mean target: the yardstick for all other losses."""
    loss = model.loss
    mean = y.mean(axis=0, dtype=np.float64)
    value = loss.value
    if isinstance(loss, CrossEntropy):
        mean = np.clip(mean, 1e-9, 1 - 1e-9)
        if isinstance(model.layers[-1].activation, Sigmoid):
            value, mean = loss.of_logit, np.log(mean / (1 - mean))  # type: ignore[assignment]
    formula = trace(value, 2)
    [losses] = formula.evaluate(OPERATIONS, [mean, y, *formula.scalars])
    return float(np.abs(losses).sum() / len(y))


def _verdict(history: History, yardstick: float) -> Finding:
    loss = np.array(history.loss)
    held = np.array(history.validation_loss)
    if len(loss) < 3:
        return Finding(
            "too short to judge",
            f"the run has {len(loss)} of the 3 epochs needed",
            "Train for longer",
        )
    first = loss[0]
    last = loss[-1]
    lowest = loss.min()
    late = loss[len(loss) // 2 - 1 :]
    rises = np.maximum(np.diff(late), 0).mean()
    # Patience stops a run while its rate is still high, and those late epochs are not kept.
    is_noisy = rises > 0.025 * yardstick and history.stopped_by != "patience"
    if last - lowest > 0.2 * max(yardstick, lowest) or is_noisy:
        evidence = (
            f"late epochs rise by {rises:.3g} on average, "
            f"and the loss ends at {last:.3g} against a best of {lowest:.3g}"
        )
        return Finding("noisy or diverging", evidence, "Divide the learning rate by ten")
    if last > 0.95 * first and last > 0.9 * yardstick > 0:
        evidence = (
            f"the loss went from {first:.3g} to {last:.3g}, "
            f"and answering the mean gives {yardstick:.3g}"
        )
        return Finding(
            "flat from the start",
            evidence,
            "Raise the learning rate, and check that the inputs bear on the targets",
        )
    if history.best_epoch not in (None, len(loss)):
        evidence = (
            f"validation loss was lowest, {held.min():.3g}, at epoch {history.best_epoch}, "
            "whose weights are kept"
        )
        return Finding("converged", evidence, "More epochs will not help")
    if (
        len(held)
        and held[-1] - held.min() > max(0.1 * held.min(), 0.03 * yardstick)
        and last < loss[held.argmin()]
    ):
        evidence = (
            f"validation loss rose from {held.min():.3g} at epoch {held.argmin() + 1} to "
            f"{held[-1]:.3g}, while training loss fell to {last:.3g}"
        )
        return Finding(
            "overfitting", evidence, "Stop early with patience, or add weight decay or data"
        )
    span = max(1, len(loss) // 4)
    earlier = loss[-1 - span]
    evidence = (
        f"the loss went from {earlier:.3g} to {last:.3g} in the last {span} of {len(loss)} epochs"
    )
    if earlier - last > max(0.03 * earlier, 0.005 * yardstick):
        return Finding("still improving", evidence, "Train for more epochs")
    return Finding("converged", evidence, "More epochs will add little")


def _input_problems(x: Array) -> Iterator[Finding]:
    sizes = np.sqrt(np.mean(np.square(x, dtype=np.float64), axis=0))
    if not 0.01 <= sizes.max() <= 20:
        evidence = (
            f"the largest, column {sizes.argmax()}, "
            f"is typically {sizes.max():.3g} where about 1 is best"
        )
        advice = "Subtract each column's mean and divide by its spread, as standardize=True does"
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


@checks_keywords
def diagnose(model: Model, history: History, x: Any, y: Any) -> Diagnosis:
    """Read a run, given its training examples. Only a sample of them is used."""
    require_type("model", model, Model, "one network")
    require_type("history", history, History, "what fit returned")
    dataset = model.examples(x, y)
    sample = np.sort(np.random.default_rng(0).permutation(dataset.size)[:SAMPLE_ROWS])
    x = to_host(dataset.x[sample]).astype(np.float64)
    y = to_host(dataset.y[sample]).astype(np.float64)
    scalings = model.definition.scalings
    standard_x = _in_standard_units(scalings.inputs if scalings else None, x)
    standard_y = _in_standard_units(scalings.outputs if scalings else None, y)
    with np.errstate(all="ignore"):
        yardstick = _cost_of_knowing_nothing(model, standard_y)
        struggling = not model.cost(x, y) < 0.5 * yardstick
        # Ranks and levels' numbers are meant to be large.
        is_embedded = model.definition.chain.embedding is not None
        problems = [] if is_embedded else list(_input_problems(standard_x))
        problems += _unit_problems(model, x, struggling)
        if struggling:
            gradients = model.gradients(x, y)
            problems += _gradient_problems(gradients[1:] if is_embedded else gradients)
    return Diagnosis(_verdict(history, yardstick), problems)
