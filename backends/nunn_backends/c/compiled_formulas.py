"""The formulas that are compiled into the extension, and the header that holds them."""

from collections.abc import Hashable, Iterable
from functools import cache
from itertools import product, starmap

import numpy as np

from nunn.backend import FROM_STANDARD, TO_STANDARD
from nunn.formulas import ACTIVATIONS, LOSSES, OPTIMIZERS, Formula, render
from nunn.formulas.losses import CrossEntropy
from nunn.formulas.operations import HOST_OPERATIONS, arity
from nunn.formulas.tracing import (
    trace_activation,
    trace_activation_and_slope,
    trace_clipping,
    trace_loss,
)
from nunn.formulas.update import Update

USUAL_OUTPUTS = ("linear", "sigmoid", "tanh", "relu", "exp", "softmax")
UPDATES = list(product(OPTIMIZERS, [None, 0.5]))  # each also with an average of the weights
OPERATION_NUMBERS = {name: number for number, name in enumerate(HOST_OPERATIONS)}


@cache
def compiled_formulas() -> dict[Hashable, Formula]:
    """Every structure that nunn's own stages, losses and optimizers trace to."""
    formulas = [Update(optimizer(), average).formula for optimizer, average in UPDATES]
    formulas += [TO_STANDARD, FROM_STANDARD, trace_clipping(1.0)]
    for activation in (kind() for kind in ACTIVATIONS):
        formulas += [trace_activation(activation), trace_activation_and_slope(activation)]
        for loss in [*(kind() for kind in LOSSES), CrossEntropy(label_smoothing=0.1)]:
            if activation.name in (loss.outputs or USUAL_OUTPUTS):
                formulas.append(trace_loss(loss, activation, 2)[1])
    return {formula.structure: formula for formula in formulas}


def _function(number: int, formula: Formula) -> str:
    inputs = [f"in{k}" for k in range(formula.inputs)]
    outputs = [f"out{k}" for k in range(len(formula.outputs))]
    scalars = [f"s{k}" for k in range(len(formula.scalars))]
    locals_ = [f"const vec *{name} = in[{k}];" for k, name in enumerate(inputs)]
    locals_ += [f"vec *{name} = out[{k}];" for k, name in enumerate(outputs)]
    locals_ += [f"const vec {name} = splat(scalars[{k}]);" for k, name in enumerate(scalars)]
    arguments = [*(f"{name}[i]" for name in inputs), *scalars]
    body = render(formula, arguments, [f"{name}[i]" for name in outputs], "vec")
    return (
        f"static void formula{number}(size_t count, const real *scalars, vec *const *in, "
        f"vec *const *out) {{\n    (void)scalars; {' '.join(locals_)}\n"
        f"    for (size_t i = 0; i < count; i++) {{ {body} }}\n}}\n"
    )


def _comes_to_rest(formula: Formula) -> bool:
    """Whether no gradient and no moments leave an optimizer's state as it is.

    A formula of arithmetic that does so for arbitrary numbers does so for all.
    """
    parameter, *scalars = np.random.default_rng(0).random(1 + len(formula.scalars))
    state = [parameter, *[0.0] * (len(formula.outputs) - 1)]
    return formula.evaluate(HOST_OPERATIONS, [0.0, *state, *scalars]) == state


def _optimizer_case(number: int, formula: Formula) -> str:
    state = [f"state[{slot}]" for slot in range(len(formula.outputs))]
    scalars = [f"scalars[{k}]" for k in range(len(formula.scalars))]
    step = render(formula, ["gradient", *state, *scalars], state, "vec")
    return f"if (number == {number}) {{ {step} }}"


def _optimizers(formulas: list[Formula]) -> str:
    slots = [len(formula.outputs) for formula in formulas]
    scalars = [len(formula.scalars) for formula in formulas]
    resting = [int(_comes_to_rest(formula)) for formula in formulas]
    return f"""
#define OPTIMIZERS(F) {" ".join(f"F({number})" for number in range(len(formulas)))}
enum {{ MOST_SLOTS = {max(slots)}, MOST_SCALARS = {max(scalars)} }};
static const int SLOTS[] = {{{_listed(slots)}}};
static const int SCALARS[] = {{{_listed(scalars)}}};
static const bool COMES_TO_REST[] = {{{_listed(resting)}}};
INLINE void optimizer_step(const int number, vec gradient, vec *state, const vec *scalars) {{
    {" ".join(starmap(_optimizer_case, enumerate(formulas)))}
}}
"""


def _listed(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))


def header() -> str:
    """The text of generated_formulas.h."""
    formulas = list(compiled_formulas().values())
    operations = " ".join(
        f"F({number}, {arity(name)}, {name})" for name, number in OPERATION_NUMBERS.items()
    )
    names = _listed(f"formula{number}" for number in range(len(formulas)))
    return (
        f"#define OPERATIONS(F) {operations}\n"
        + "".join(starmap(_function, enumerate(formulas)))
        + f"static Builtin *const BUILTINS[] = {{{names}}};\n"
        + _optimizers(formulas[: len(UPDATES)])  # they come first
    )


def structures() -> str:
    """The structures in order, one a line. The extension keeps this to match formulas against."""
    return "\n".join(map(repr, compiled_formulas()))
