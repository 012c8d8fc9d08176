"""The formulas that are compiled into the extension, and the header that holds them."""

from collections.abc import Hashable
from functools import cache

from nunn.backend import FROM_STANDARD, TO_STANDARD
from nunn.formulas import ACTIVATIONS, LOSSES, OPTIMIZERS, Formula, render
from nunn.formulas.losses import CrossEntropy
from nunn.formulas.operations import HOST_OPERATIONS, arity
from nunn.formulas.tracing import (
    Update,
    trace_activation,
    trace_activation_and_slope,
    trace_clipping,
    trace_loss,
)

USUAL_OUTPUTS = ("linear", "sigmoid", "tanh", "relu", "exp", "softmax")
OPERATION_NUMBERS = {name: number for number, name in enumerate(HOST_OPERATIONS)}


@cache
def compiled_formulas() -> dict[Hashable, Formula]:
    """Every structure that nunn's own stages, losses and optimizers trace to."""
    formulas = [Update(optimizer()).formula for optimizer in OPTIMIZERS]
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


def _deferred(number: int, formula: Formula) -> str:
    """An optimizer over many steps without a gradient, on a few vectors held in registers."""
    slots = len(formula.outputs)
    count = len(formula.scalars)
    held = [f"held[{slot}][j]" for slot in range(slots)]
    scalars = [f"splat(scalars[{2 * count} * step + {k}])" for k in range(count)]
    each = f"UNROLL for (int slot = 0; slot < {slots}; slot++) EACH_HELD"
    step = render(formula, ["splat(0)", *held, *scalars], held, "vec")
    return f"""
static void deferred{number}(int64_t steps, size_t count, const real *scalars,
                      vec *const *arrays) {{
    for (size_t i = 0; i < count; i += DEFERRED_VECTORS) {{
        vec held[{slots}][DEFERRED_VECTORS] = {{0}};
        {each} held[slot][j] = arrays[slot][i + j];
        for (int64_t step = 0; step < steps; step++) EACH_HELD {{ {step} }}
        {each} arrays[slot][i + j] = held[slot][j];
    }}
}}
"""


def header() -> str:
    """The text of generated_formulas.h."""
    formulas = list(compiled_formulas().values())
    operations = " ".join(
        f"F({number}, {arity(name)}, {name})" for name, number in OPERATION_NUMBERS.items()
    )
    names = ", ".join(f"formula{number}" for number in range(len(formulas)))
    optimizers = range(len(OPTIMIZERS))  # they come first
    deferred = ", ".join(f"deferred{number}" for number in optimizers)
    return (
        f"#define OPERATIONS(F) {operations}\n"
        + "".join(_function(*numbered) for numbered in enumerate(formulas))
        + f"static Builtin *const BUILTINS[] = {{{names}}};\n"
        + "#define EACH_HELD UNROLL for (int j = 0; j < DEFERRED_VECTORS; j++) "
        + "if (i + j < count)"
        + "".join(_deferred(number, formulas[number]) for number in optimizers)
        + f"static Deferred *const DEFERRED[{len(formulas)}] = {{{deferred}}};\n"
    )


def structures() -> str:
    """The structures in order, one a line. The extension keeps this to match formulas against."""
    return "\n".join(map(repr, compiled_formulas()))
