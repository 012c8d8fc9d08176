"""Checks of a plugin's formula: its slope, and the networks in which to train it."""

from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from nunn.conformance import cases
from nunn.conformance.bounds import Arithmetic, Bounded, exact
from nunn.conformance.check import SEEDS, Check
from nunn.conformance.mismatch import expect, in_elements, require
from nunn.conformance.stage_checks import stage_checks, suited_sizes, suited_widths
from nunn.errors import ConfigError
from nunn.formulas import Activation, Formula, Loss, Optimizer, Value, exp, trace
from nunn.formulas.activations import Softmax
from nunn.formulas.kinds import RowLoss
from nunn.formulas.loss_needs import suited_outputs
from nunn.formulas.losses import Mse
from nunn.formulas.tracing import trace_activation_and_slope, trace_loss
from nunn.network.row_loss import check_row_loss, prediction_stages
from nunn.network.stage import Stage
from nunn.network.traced_stage import check_stage
from nunn.plugins.registry import resolve

STEP = 1e-5

Plugin = Activation | Loss | Optimizer | Stage


def _outputs_for(loss: Loss) -> list[Activation]:
    """So that it never gets a value outside its domain."""
    if not (names := suited_outputs(loss)):
        raise ConfigError(
            f"the loss {loss.name} is not finite on linear, exp or sigmoid outputs, with targets "
            "from 0 to 1: name its `outputs`, and any `least_target`"
        )
    return [resolve(Activation, name) for name in names]


def networks_with(formula: Plugin) -> st.SearchStrategy[cases.Case]:
    """Whose other formulas are plain ones."""
    hidden, optimizers = cases.HIDDEN[:1], cases.OPTIMIZERS[:1]
    if isinstance(formula, Stage):
        plain = cases.dense(hidden, cases.ENDINGS[:1], optimizers, least_layers=2)
        widths = st.sampled_from(suited_widths(formula))
        return st.builds(partial(_with_stage, formula), plain, widths)
    if isinstance(formula, Optimizer):
        return cases.dense(hidden, cases.ENDINGS[:1], [formula])
    if isinstance(formula, Loss) and (row_loss := formula.row_form()):
        outputs = [resolve(Activation, name) for name in formula.outputs or ["linear"]]
        plain = cases.dense(hidden, [(each, formula) for each in outputs], cases.OPTIMIZERS[1:2])
        return st.builds(_with_outputs, plain, st.sampled_from(_suited_outputs(row_loss)))
    if isinstance(formula, Loss):
        # Adam's steps are bounded, so that a steep loss cannot throw the outputs far.
        endings = [(output, formula) for output in _outputs_for(formula)]
        return cases.dense(hidden, endings, cases.OPTIMIZERS[1:2])
    hidden = hidden if isinstance(formula, Softmax) else [formula]
    return cases.dense(hidden, [(formula, Mse())], optimizers, least_layers=2)


def _with_stage(stage: Stage, case: cases.Case, width: int) -> cases.Case:
    return case._replace(sizes=[*case.sizes[:-2], width, case.sizes[-1]], stages=(stage,))


def _with_outputs(case: cases.Case, outputs: int) -> cases.Case:
    return case._replace(sizes=[*case.sizes[:-1], outputs])


def _suited_outputs(loss: RowLoss) -> list[int]:
    def attempt(outputs: int) -> None:
        for stage in prediction_stages(loss):
            check_stage(stage, outputs)
        check_row_loss(loss, outputs)

    return suited_sizes(list(range(1, 4 * len(loss.output_units()) + 33)), attempt)[:8]


def _expect_slope(formula: Formula, x: Any, targets: list[Bounded]) -> None:
    """It matches central differences, wherever the function is defined and has no kink."""

    def at(shift: float) -> list[Bounded]:
        return Arithmetic(np.dtype(float)).map(formula, [exact(x + shift), *targets])

    (below, _), (here, slope), (above, _) = at(-STEP), at(0), at(STEP)
    left, right = (here.value - below.value) / STEP, (above.value - here.value) / STEP
    central = (left + right) / 2
    # The true slope lies between the one-sided ones, but for rounding and a cubic term.
    rounding = (below.error + above.error) / STEP + slope.error
    allowed = np.abs(right - left) + rounding + 1e-8 * (1 + np.abs(central))
    is_defined = np.isfinite(central)
    require(is_defined.any(), "the function is not finite anywhere")
    expected = Bounded(central, np.where(is_defined, allowed, np.inf))
    where = in_elements(u=x, target=targets[0].value) if targets else in_elements(z=x)
    expect("the slope", slope.value, expected, where)


def _expect_one_loss(loss: Loss, output: Activation, u: Any, targets: Bounded) -> None:
    """Its form for logits is the same function as `value`."""
    is_softmax = isinstance(output, Softmax)
    form: Any = loss.of_log_probability if is_softmax else loss.of_logit
    # If it has both forms, `value` is the one for softmax, and `of_logit` that for two classes.
    has_own_form = not is_softmax and loss.of_log_probability(-1.0, 0.5) is not None
    if form(-1.0, 0.5) is None or has_own_form:
        return

    def difference(u: Value, t: Value) -> Any:
        return loss.value(exp(u) if is_softmax else output.forward(u), t) - form(u, t)

    [found] = Arithmetic(np.dtype(float)).map(trace(difference, 2), [exact(u), targets])
    allowed = np.where(np.isfinite(found.value), found.error + 1e-9, np.inf)
    where = in_elements(u=u, target=targets.value)
    expect(f"value, less {form.__name__},", found.value, Bounded(0 * u, allowed), where)


@np.errstate(all="ignore")
def _slope(subject: Activation | Loss, no_backend: object, dtype: object, seed: int) -> str:
    random = np.random.default_rng(seed)
    x = np.concatenate([random.normal(0, 2, 64), random.random(64), random.normal(0, 30, 16)])
    if isinstance(subject, Activation):
        _expect_slope(trace_activation_and_slope(subject), x, [])
        return "central differences"
    targets = exact(max(0, subject.least_target) + random.random(len(x)))
    for output in _outputs_for(subject):
        reads, formula = trace_loss(subject, output, 3)
        u = {"logits": x, "softmax": np.exp(-np.abs(x)), "log_softmax": -np.abs(x)}[reads]
        _expect_slope(formula, u, [targets])
        _expect_one_loss(subject, output, u, targets)
    return "central differences"


def host_checks(subject: Plugin) -> list[Check]:
    """Those that need no backend. The gradient of a loss over a row is always derived."""
    if isinstance(subject, Stage):
        return stage_checks(subject)
    if isinstance(subject, Optimizer | Softmax) or (
        isinstance(subject, Loss) and subject.row_form()
    ):
        return []
    return [Check("gradient", partial(_slope, subject), SEEDS, 20)]
