"""A model as one C99 header, with no heap. Users' text appears only in escaped string literals."""

import re
import textwrap
from collections.abc import Iterable
from itertools import pairwise
from string import Template

import numpy as np

from nunn.backend import Array
from nunn.formulas import Formula, render
from nunn.models.model import Model
from nunn.models.scores import LEAST_PROBABILITY
from nunn.tables.columns import SQUASH, Column
from nunn.tables.model import TableModel
from nunn.tables.targets import MOST_EXPONENT

_FUNCTIONS = {
    "absolute": "fabs",
    **{n: n for n in ("sqrt", "exp", "expm1", "log", "log1p", "tanh")},
}
_MACROS = {
    **{f"op_{name}(a)": f"{function}(a)" for name, function in _FUNCTIONS.items()},
    "op_negative(a)": "(-(a))",
    "op_maximum(a, b)": "((a) > (b) || isnan(a) ? (a) : (b))",
    "op_minimum(a, b)": "((a) < (b) || isnan(a) ? (a) : (b))",
    "op_if_less(a, b, x, y)": "((a) < (b) ? (x) : (y))",
    "op_if_less_equal(a, b, x, y)": "((a) <= (b) ? (x) : (y))",
    "op_if_equal(a, b, x, y)": "((a) <= (b) && (a) >= (b) ? (x) : (y))",
}

_LAYERS = """
/* y = W x + b, where W is [inputs][outputs]. Sums are doubles, whatever the weights are. */
static inline void ${p}_layer(const $real *w, const $real *b, int inputs, int outputs,
                              const double *x, double *y) {
    for (int j = 0; j < outputs; j++) y[j] = (double)b[j];
    for (int i = 0; i < inputs; i++, w += outputs)
        for (int j = 0; j < outputs; j++) y[j] += x[i] * (double)w[j];
}

/* Scales y so that it sums to 1. */
static inline void ${p}_normalize(double *y, int count) {
    double total = 0;
    for (int j = 0; j < count; j++) total += y[j];
    for (int j = 0; j < count; j++) y[j] /= total;
}

static inline void ${p}_softmax(double *y, int count) {
    double top = y[0];
    for (int j = 1; j < count; j++) top = y[j] > top ? y[j] : top;
    for (int j = 0; j < count; j++) y[j] = exp(y[j] - top);
    ${p}_normalize(y, count);
}
"""

_LEVEL = """
/* Each column's texts as training saw them, and the input for each. */
static const int ${p}_first_levels[] = {$firsts};
static const char *const ${p}_levels[] = {$texts};
static const double ${p}_places[] = {$places};

/* The input for a category's text: NAN for a gap (NULL or ""), and -1 if it is unknown. */
static inline double ${p}_level(int column, const char *text) {
    if (!text || !*text) return (double)NAN;
    for (int k = ${p}_first_levels[column]; k < ${p}_first_levels[column + 1]; k++)
        if (strcmp(text, ${p}_levels[k]) == 0) return ${p}_places[k];
    return -1;
}
"""


def _literal(text: object) -> str:
    """Octal escapes leave no quote, trigraph or comment mark."""
    data = str(text).encode(errors="replace")
    return (
        '"' + re.sub(rb"[^\w .,:=()-]", lambda byte: b"\\%03o" % ord(byte[0]), data).decode() + '"'
    )


def _numbers(values: Array) -> str:
    suffix = "f" * (values.dtype == np.float32)
    return "\n".join(
        ",".join(f"{value!s}{suffix}" for value in values.flat[k : k + 8]) + ","
        for k in range(0, values.size, 8)
    )


class _Header:
    def __init__(self, stem: str) -> None:
        name = re.sub(r"[^0-9A-Za-z]+", "_", stem).strip("_").lower()
        self.p = name if name[:1].isalpha() else f"model_{name}".rstrip("_")
        self.parts: list[str] = []
        self._formulas: dict[Formula, str] = {}

    def function(self, signature: str, lines: Iterable[str]) -> None:
        body = textwrap.indent("\n".join(lines), "    ")
        self.parts.append(f"\nstatic inline {signature} {{\n{body}\n}}\n")

    def strings(self, name: str, texts: Iterable[object]) -> None:
        """A function, since an unused array would be a warning."""
        array = f"static const char *const texts[] = {{{', '.join(map(_literal, texts))}}};"
        self.function(f"const char *{self.p}_{name}(int number)", [array, "return texts[number];"])

    def formula(self, formula: Formula) -> str:
        if formula not in self._formulas:
            name = self._formulas[formula] = f"{self.p}_formula{len(self._formulas)}"
            body = render(formula, ["x", *map(repr, formula.scalars)], ["x"], "double")
            self.function(
                f"double {name}(double x)", [*re.split(r"(?<=;) ", body), "(void)v0;", "return x;"]
            )
        return self._formulas[formula]

    def network(self, net: Model, name: str) -> None:
        """A function that adds `share` times the network's outputs to `sum`."""
        p, real = self.p, "float" if net.dtype == "float32" else "double"
        lines, source = [f"double a[2][{max(net.sizes[1:])}];"], "x"
        for k, (weights, bias) in enumerate(net.get_weights()):
            for letter, values in [("w", weights.T), ("b", bias)]:
                self.parts.append(
                    f"static const {real} {p}_{name}_{letter}{k}[] = {{\n{_numbers(values)}\n}};\n"
                )
            (size, inputs), out = weights.shape, f"a[{k % 2}]"
            activation = self.formula(net._plan.activations[k])
            lines.append(
                f"{p}_layer({p}_{name}_w{k}, {p}_{name}_b{k}, {inputs}, {size}, {source}, {out});"
            )
            lines.append(f"for (int j = 0; j < {size}; j++) {out}[j] = {activation}({out}[j]);")
            source = out
        lines += [f"{p}_softmax({out}, {size});"] * net._plan.softmax
        lines.append(f"for (int j = 0; j < {size}; j++) sum[j] += share * {out}[j];")
        self.function(f"void {p}_{name}(const double *x, double share, double *sum)", lines)

    def plain(self, net: Model) -> tuple[int, int]:
        inputs, outputs = net.inputs, net.sizes[-1]
        real = "float" if net.dtype == "float32" else "double"
        self.network(net, "network")
        if net.classes:
            self.strings("class_name", net.classes)
        self.function(
            f"void {self.p}_predict(const {real} input[{inputs}], {real} output[{outputs}])",
            [
                f"double x[{inputs}], y[{outputs}] = {{0}};",
                f"for (int i = 0; i < {inputs}; i++) x[i] = (double)input[i];",
                f"{self.p}_network(x, 1, y);",
                f"for (int j = 0; j < {outputs}; j++) output[j] = ({real})y[j];",
            ],
        )
        return inputs, outputs

    def _features(self, column: Column, k: int, at: int) -> list[str]:
        value, count = f"input[{k}]", len(column.levels)
        if column.kind == "category":
            lines = [f"if ({value} >= 0 && {value} < {count}) x[{at} + (int){value}] = 1;"]
        else:
            lines = [
                f"if (!isnan({value})) {{",
                f"    scaled[{k}] = ({value} - {column.center!r}) / {column.scale!r};",
            ]
            lines.append(f"    x[{at}] = {self.formula(SQUASH)}(scaled[{k}]);")
            for number, period in enumerate(column.periods):
                angle, place = (
                    f"fmod({value}, {period!r}) * {2 * np.pi / period!r}",
                    at + 1 + len(column.knots[1:]) + 2 * number,
                )
                lines.append(f"    x[{place}] = sin({angle}), x[{place + 1}] = cos({angle});")
            lines.append("}")
            for place, (low, high) in enumerate(pairwise(column.knots), at + 1):
                lines.append(
                    f"x[{place}] = fmin(fmax((scaled[{k}] - {low!r}) / {high - low!r}, "
                    "0), 1) - 0.5;"
                )
        return lines + [f"x[{at + column.width - 1}] = isnan({value}) ? 1 : 0;"] * column.has_gaps

    def _levels(self, columns: list[Column]) -> None:
        by_column = [column.texts_of_levels() for column in columns]
        # C has no empty arrays, so each ends with an entry that is never read.
        texts = [*(text for each in by_column for text in each), ""]
        places = [*(place for each in by_column for place in each.values()), None]
        filled = Template(_LEVEL).substitute(
            p=self.p,
            firsts=", ".join(map(str, np.cumsum([0, *map(len, by_column)]))),
            texts=", ".join(map(_literal, texts)),
            places=", ".join("(double)NAN" if place is None else str(place) for place in places),
        )
        self.parts.append(filled)

    def table(self, model: TableModel) -> tuple[int, int]:
        p, columns = self.p, model.columns
        outputs, starts = (
            sum(t.width for t in model.targets),
            np.cumsum([0, *(c.width for c in columns)]),
        )
        lines = [
            f"double x[{starts[-1]}] = {{0}}, scaled[{len(columns)}] = {{0}};",
            "(void)scaled;",
        ]
        for k, column in enumerate(columns):
            lines += self._features(column, k, starts[k])
        lines.append(f"for (int j = 0; j < {outputs}; j++) output[j] = 0;")
        at = 0
        for t, (target, networks) in enumerate(zip(model.targets, model.networks, strict=True)):
            for n, net in enumerate(networks):
                self.network(net, f"network{t}_{n}")
                lines.append(
                    f"{p}_network{t}_{n}(x, {target.scale / len(networks)!r}, output + {at});"
                )
            if target.classes:
                lines.append(
                    f"for (int j = {at}; j < {at + target.width}; "
                    f"j++) output[j] = fmax(output[j], {LEAST_PROBABILITY!r});"
                )
                lines.append(f"{p}_normalize(output + {at}, {target.width});")
            else:
                terms = [
                    f"{slope!r} * scaled[{k}]"
                    for k, slope in enumerate(target.trend)
                    if columns[k].can_trend
                ]
                lines.append(f"output[{at}] += {' + '.join([repr(target.center), *terms])};")
                if target.log:
                    lines.append(f"output[{at}] = exp(fmin(output[{at}], {MOST_EXPONENT!r}));")
                if target.floor is not None:
                    lines.append(f"output[{at}] = fmax(output[{at}], {target.floor!r});")
            at += target.width
        self.strings("input_name", (column.name for column in columns))
        self.strings("output_name", (name for t in model.targets for name in t.classes or [t.name]))
        self._levels(columns)
        self.function(
            f"void {p}_predict(const double input[{len(columns)}], double output[{outputs}])", lines
        )
        return len(columns), outputs


def c_header(model: Model | TableModel, stem: str) -> str:
    """The header. Its names start with `stem`, so that several models can share a program."""
    header = _Header(stem)
    inputs, outputs = header.plain(model) if isinstance(model, Model) else header.table(model)
    dtype = (model if isinstance(model, Model) else model.networks[0][0]).dtype
    p, upper = header.p, header.p.upper()
    return "".join(
        [
            f"/* Made by nunn. Call {p}_predict, at the end of this file, and link with -lm. */\n",
            (
                f"#ifndef {upper}_NUNN_H\n#define {upper}_NUNN_H\n#include <math.h>\n#include "
                "<string.h>\n\n"
            ),
            f"#define {upper}_INPUTS {inputs}\n#define {upper}_OUTPUTS {outputs}\n\n",
            *(f"#define {macro} {text}\n" for macro, text in _MACROS.items()),
            Template(_LAYERS).substitute(p=p, real="float" if dtype == "float32" else "double"),
            *header.parts,
            "\n",
            *(f"#undef {macro.partition('(')[0]}\n" for macro in _MACROS),
            "#endif\n",
        ]
    )
