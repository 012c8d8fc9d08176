"""Renders a formula as statements in any dialect of C."""

from collections.abc import Sequence
from functools import partial

from nunn.formulas.formula import Formula

_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}


def render(formula: Formula, arguments: Sequence[str], results: Sequence[str], ctype: str) -> str:
    """Statements that read `arguments` (the inputs, then the scalars) and assign `results`.

    Arithmetic is infix; any other operation calls `op_<name>`, which the dialect defines. The
    text holds no numbers, so nothing can widen to double, and a result may overwrite an argument.
    """
    lines: list[str] = []

    def declare(expression: str) -> str:
        lines.append(f"const {ctype} v{len(lines)} = {expression};")
        return f"v{len(lines) - 1}"

    def call(operation: str, *operands: str) -> str:
        if operation in _INFIX:
            return declare(f" {_INFIX[operation]} ".join(operands))
        return declare(f"op_{operation}({', '.join(operands)})")

    calls = {operation: partial(call, operation) for operation, _ in formula.instructions}
    values = formula.evaluate(calls, [declare(argument) for argument in arguments])
    lines += [f"{result} = {value};" for result, value in zip(results, values, strict=True)]
    return " ".join(lines)
