"""A model as one C99 header, with no heap. Users' text appears only in escaped string literals."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template

import numpy as np

from nunn.backend import Array
from nunn.formulas import Formula, render
from nunn.models.scores import LEAST_PROBABILITY
from nunn.models.snapshot import Snapshot
from nunn.network.exported import Affine, Elementwise, Embed, Exported
from nunn.tables.blend import ExportedBlend
from nunn.tables.encoder import Group
from nunn.tables.encodings import SCALED
from nunn.tables.schema import Schema

_TYPES = {"float32": "float", "float64": "double", "int64": "int"}
_OPERATIONS = {
    **{f"op_{f}(a)": f"{f}(a)" for f in ["sqrt", "exp", "expm1", "log", "log1p", "tanh"]},
    "op_sin(a)": "sin(a)",
    "op_cos(a)": "cos(a)",
    "op_remainder(a, b)": "fmod(a, b)",
    "op_absolute(a)": "fabs(a)",
    "op_negative(a)": "(-(a))",
    "op_maximum(a, b)": "((a) > (b) || isnan(a) ? (a) : (b))",
    "op_minimum(a, b)": "((a) < (b) || isnan(a) ? (a) : (b))",
    "op_if_less(a, b, x, y)": "((a) < (b) ? (x) : (y))",
    "op_if_less_equal(a, b, x, y)": "((a) <= (b) ? (x) : (y))",
    "op_if_equal(a, b, x, y)": "((a) <= (b) && (a) >= (b) ? (x) : (y))",
}
NUMBERS_A_LINE = 8


def _literal(text: object) -> str:
    """Octal escapes leave no quote, trigraph or comment mark."""
    data = str(text).encode(errors="replace")
    escaped = re.sub(rb"[^\w .,:=()-]", lambda byte: b"\\%03o" % ord(byte[0]), data)
    return f'"{escaped.decode()}"'


def _statements(lines: Iterable[str]) -> str:
    """For a place in a function's body."""
    return "\n".join(lines).rstrip().replace("\n", "\n    ")


def _loop(count: int, statement: str) -> str:
    return f"for (int k = 0; k < {count}; k++) {statement};"


class _Header:
    """Each method defines something, and returns its name or the code that uses it."""

    def __init__(self, stem: str, dtype: str, inputs: int, outputs: int) -> None:
        name = re.sub(r"[^0-9A-Za-z]+", "_", stem).strip("_").lower()
        self.name = name if name[:1].isalpha() else f"model_{name}".rstrip("_")
        self.dtype = dtype
        self._common = {
            "name": self.name,
            "NAME": self.name.upper(),
            "real": _TYPES[dtype],
            "inputs": inputs,
            "outputs": outputs,
        }
        self._definitions: list[str] = []
        self._counts: Counter[str] = Counter()
        self._formulas: dict[Formula, str] = {}

    def fill(self, template: str, **values: object) -> str:
        text = (files(__package__) / "templates" / f"{template}.h").read_text(encoding="utf-8")
        return Template(text).substitute(self._common | values)

    def text(self, predict: str) -> str:
        """The whole header, which ends with `predict`."""
        return self.fill(
            "header",
            define_operations="\n".join(f"#define {op} {text}" for op, text in _OPERATIONS.items()),
            undefine_operations="\n".join(f"#undef {op.partition('(')[0]}" for op in _OPERATIONS),
            definitions="\n".join(self._definitions),
            predict=predict,
        )

    def _new_name(self, role: str) -> str:
        self._counts[role] += 1
        return f"{self.name}_{role}{self._counts[role]}"

    def array(self, role: str, values: Array) -> str:
        name = self._new_name(role)
        suffix = "f" if values.dtype == np.float32 else ""
        lines = [
            "".join(f"{value!s}{suffix}," for value in values.flat[k : k + NUMBERS_A_LINE])
            for k in range(0, values.size, NUMBERS_A_LINE)
        ]
        declaration = f"static const {_TYPES[values.dtype.name]} {name}[] = {{"
        self._definitions.append("\n".join([declaration, *lines, "};\n"]))
        return name

    def texts(self, role: str, texts: Iterable[object]) -> None:
        """A function, since an unused array would be a warning."""
        listed = ", ".join(map(_literal, texts))
        self._definitions.append(self.fill("texts", function=f"{self.name}_{role}", texts=listed))

    def formula(self, formula: Formula) -> str:
        if formula not in self._formulas:
            function = self._formulas[formula] = self._new_name("formula")
            inputs = [f"x{number}" for number in range(formula.inputs)]
            body = render(formula, [*inputs, *map(repr, formula.scalars)], ["result"], "double")
            may_be_unused = [f"(void)v{number};" for number in range(formula.inputs)]
            definition = self.fill(
                "formula",
                function=function,
                arguments=", ".join(f"double {name}" for name in inputs),
                statements=_statements([*re.split(r"(?<=;) ", body), *may_be_unused]),
            )
            self._definitions.append(definition)
        return self._formulas[formula]

    def call(self, formula: Formula, first: str, vectors: Iterable[Array]) -> str:
        """The formula of `first`, and of place `k` in each of the vectors."""
        others = [f"(double){self.array('settings', vector)}[k]" for vector in vectors]
        return f"{self.formula(formula)}({', '.join([first, *others])})"

    def network(self, operations: Sequence[Exported], inputs: int) -> str:
        lines = []
        source, width, widest = "x", inputs, 1
        for number, operation in enumerate(operations):
            out = f"a[{number % 2}]"
            if isinstance(operation, Affine):
                weights = self.array("weights", operation.weights.T.astype(self.dtype))
                bias = self.array("biases", operation.bias.astype(self.dtype))
                width, inputs = operation.weights.shape
                arguments = f"{weights}, {bias}, {inputs}, {width}, {source}, {out}"
                lines.append(f"{self.name}_layer({arguments});")
            elif isinstance(operation, Elementwise):
                value = self.call(operation.formula, f"{source}[k]", operation.vectors)
                lines.append(_loop(width, f"{out}[k] = {value}"))
            elif isinstance(operation, Embed):
                lines += self.embed(operation, source, out)
                width = operation.width
            else:
                lines.append(f"{self.name}_softmax({source}, {out}, {width});")
            source, widest = out, max(widest, width)
        function = self._new_name("network")
        body = {"statements": _statements(lines), "result": source, "outputs": width}
        self._definitions.append(self.fill("network", function=function, widest=widest, **body))
        return function

    def embed(self, operation: Embed, source: str, out: str) -> list[str]:
        lines = []
        if done := len(operation.factors):
            factors = self.array("factors", operation.factors)
            lines.append(_loop(done, f"{out}[k] = {factors}[k] * {source}[k]"))
        if operation.tables and not self._counts["tables"]:
            self._definitions.append(self.fill("look_up"))
        for tables in operation.tables:
            arguments = [
                self.array("tables", tables.rows.astype(self.dtype)),
                self.array("inputs", tables.inputs.astype(np.int64)),
                self.array("lasts", tables.counts.astype(np.int64)),
                f"{len(tables.inputs)}, {tables.rows.shape[1]}, {int(tables.are_ranks)}",
                f"{source}, {out} + {done}",
            ]
            lines.append(f"{self.name}_look_up({', '.join(arguments)});")
            done += tables.width
        return lines

    def features(self, group: Group) -> str:
        source = "scaled" if group.encoding.reads_scaled else "input"
        columns = self.array("columns", group.columns.astype(np.int64))
        places = self.array("features", group.places.astype(np.int64))
        value = self.call(group.encoding.formula, f"{source}[{columns}[k]]", group.settings)
        return _loop(len(group.places), f"x[{places}[k]] += {value}")

    def blend(self, schema: Schema, blend: ExportedBlend) -> str:
        """Code that fills its targets' outputs."""
        width = sum(schema.targets[number].width for number in blend.targets)
        lines = [
            f"{self.network(operations, schema.encoder.width)}(x, {share!r}, mean);"
            for operations, share in zip(blend.networks, blend.shares, strict=True)
        ]
        if blend.from_mean:
            lines.append(_loop(width, f"mean[k] = {self.formula(blend.from_mean)}(mean[k])"))
        targets = (self.target(schema, number, place) for place, number in enumerate(blend.targets))
        body = {"networks": _statements(lines), "targets": _statements(targets)}
        return self.fill("blend", width=width, **body)

    def target(self, schema: Schema, number: int, place: int) -> str:
        """Code that fills a target's outputs, from its `place` in its blend's mean."""
        target = schema.targets[number]
        first = sum(earlier.width for earlier in schema.targets[:number])
        if target.classes:
            return self.fill("classes", first=first, width=target.width, least=LEAST_PROBABILITY)
        trend = "/* It has no trend. */"
        if target.trend:
            slopes = self.array("trend", schema.encoder.can_trend * target.trend)
            trend = _loop(len(target.trend), f"baseline += {slopes}[k] * scaled[k]")
        decode = self.formula(target.decoding())
        value = {"center": target.center, "trend": trend, "decode": decode}
        return self.fill("value", first=first, place=place, **value)


def network_header(snapshot: Snapshot, stem: str) -> str:
    """The header's names start with `stem`, so that several models can share a program."""
    definition = snapshot.definition
    header = _Header(stem, definition.dtype, definition.inputs, definition.sizes[-1])
    network = header.network(snapshot.network().exported(), definition.inputs)
    if definition.classes:
        header.texts("class_name", definition.classes)
    return header.text(header.fill("plain", network=network))


def table_header(schema: Schema, blends: Sequence[ExportedBlend], dtype: str, stem: str) -> str:
    """`dtype` is that of the weights."""
    encoder = schema.encoder
    outputs = schema.output_names()
    header = _Header(stem, dtype, len(schema.columns), len(outputs))
    header.texts("input_name", (column.name for column in schema.columns))
    header.texts("output_name", outputs)
    by_column = [column.texts_of_levels() for column in schema.columns]
    # C has no empty arrays, so each ends with an entry that is never read.
    texts = [*(text for each in by_column for text in each), ""]
    places = [*(place for each in by_column for place in each.values()), None]
    predict = header.fill(
        "table",
        first_levels=", ".join(map(str, np.cumsum([0, *map(len, by_column)]))),
        levels=", ".join(map(_literal, texts)),
        places=", ".join("(double)NAN" if place is None else str(place) for place in places),
        features=encoder.width,
        scale=header.call(SCALED.formula, "input[k]", [encoder.centers, encoder.scales]),
        encode=_statements(map(header.features, encoder.groups)),
        blends=_statements(header.blend(schema, blend) for blend in blends),
    )
    return header.text(predict)
