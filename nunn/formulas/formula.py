"""A traced function as a flat list of instructions: what a backend evaluates or renders."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from nunn.formulas.expression import COMPOSITES, Expression, Value, as_value


class Instruction(NamedTuple):
    """One operation on earlier values, given by number."""

    operation: str
    operands: tuple[int, ...]


class Formula(NamedTuple):
    """An elementwise function. Values are numbered: inputs, then scalars, then instructions."""

    inputs: int
    scalars: tuple[float, ...]
    instructions: tuple[Instruction, ...]
    outputs: tuple[int, ...]

    @property
    def structure(self) -> Hashable:
        """Everything but the scalars' values, which are run-time data: a key for compiled code."""
        return self.inputs, len(self.scalars), self.instructions, self.outputs

    @property
    def operations(self) -> set[str]:
        """The names of those that it uses."""
        return {operation for operation, _ in self.instructions}

    def spent_results(self) -> list[list[int]]:
        """For each instruction, the earlier results that nothing needs after it."""
        first_result = self.inputs + len(self.scalars)
        last_use = {n: time for time, each in enumerate(self.instructions) for n in each.operands}
        spent: list[list[int]] = [[] for _ in self.instructions]
        for number, time in last_use.items():
            if number >= first_result and number not in self.outputs:
                spent[time].append(number)
        return spent

    def evaluate(
        self, operations: Mapping[str, Callable[..., Any]], arguments: Sequence[Any]
    ) -> list[Any]:
        """Run the instructions on `arguments` (the inputs, then the scalars) of any type."""
        values = list(arguments)
        for operation, operands in self.instructions:
            values.append(operations[operation](*[values[number] for number in operands]))
        return [values[number] for number in self.outputs]


Key = tuple[str, int]  # "input", "scalar" or "result", and the place among its kind


class _Flattener:
    """Walks expressions, merges repeated parts and sets aside those that use no input."""

    def __init__(self, inputs: Sequence[Expression]) -> None:
        self.scalars: list[Value] = []
        self.instructions: dict[tuple[str, tuple[Key, ...]], int] = {}
        self.wholes: dict[int, Key] = {}
        self.keys: dict[Expression, Key] = {x: ("input", n) for n, x in enumerate(inputs)}
        self.varying = dict.fromkeys(inputs, True)

    def varies(self, value: Value) -> bool:
        if not isinstance(value, Expression):
            return False
        if value not in self.varying:
            self.varying[value] = any(map(self.varies, value.operands))
        return self.varying[value]

    def scalar(self, value: Value) -> Key:
        self.scalars.append(value)
        return "scalar", len(self.scalars) - 1

    def key(self, value: Value) -> Key:
        if isinstance(value, int):
            if value not in self.wholes:
                self.wholes[value] = self.scalar(value)
            return self.wholes[value]
        if not isinstance(value, Expression):
            return self.scalar(value)  # never merged: equal settings must not change the structure
        if value not in self.keys:
            self.keys[value] = self.instruction(value) if self.varies(value) else self.scalar(value)
        return self.keys[value]

    def instruction(self, value: Expression) -> Key:
        if value.operation in COMPOSITES:
            return self.key(COMPOSITES[value.operation](*value.operands))
        instruction = value.operation, tuple(map(self.key, value.operands))
        return "result", self.instructions.setdefault(instruction, len(self.instructions))


def flatten(inputs: Sequence[Expression], outputs: Sequence[Value]) -> tuple[Formula, list[Value]]:
    """The formula from `inputs` to `outputs`, with its scalars left at zero, and what they are."""
    walk = _Flattener(inputs)
    results = [walk.key(as_value(output)) for output in outputs]
    first = {"input": 0, "scalar": len(inputs), "result": len(inputs) + len(walk.scalars)}

    def numbers(keys: Sequence[Key]) -> tuple[int, ...]:
        return tuple(first[kind] + index for kind, index in keys)

    instructions = tuple(Instruction(name, numbers(keys)) for name, keys in walk.instructions)
    formula = Formula(len(inputs), (0.0,) * len(walk.scalars), instructions, numbers(results))
    return formula, walk.scalars


def formula_of(inputs: Sequence[Any], outputs: Sequence[Value]) -> Formula:
    """`flatten`, for outputs that depend on nothing but the inputs."""
    formula, scalars = flatten(inputs, outputs)
    return formula._replace(scalars=tuple(map(float, scalars)))


def trace(function: Callable[..., Value | tuple[Value, ...]], inputs: int) -> Formula:
    """Trace a Python function of `inputs` scalars that returns one value or a tuple."""
    variables = [Expression(f"x{number}") for number in range(inputs)]
    result = function(*variables)
    return formula_of(variables, result if isinstance(result, tuple) else (result,))
