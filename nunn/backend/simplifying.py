"""Shortens a list of calls: drops dead code, fuses elementwise operations and elides copies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeGuard

from nunn.backend.recording import Call, Map, Variable
from nunn.formulas import OPERATIONS, Value
from nunn.formulas.expression import Expression
from nunn.formulas.formula import formula_of
from nunn.network.algebra import COPY

MAX_FUSED_MATRICES = 16  # its inputs and all its results, whichever of them are needed later

_AS_EXPRESSIONS = {name: partial(Expression, name) for name in OPERATIONS}


def simplified(calls: Sequence[Call], result: Variable) -> list[Call]:
    """Calls that give the same result, and leave the same state."""
    return _without_copies(_fused(_without_dead_code(calls, result), result), result)


def _writes_state(call: Call) -> bool:
    return not all(each.is_temporary for each in call.outputs)


def _without_dead_code(calls: Sequence[Call], result: Variable) -> list[Call]:
    needed = {result}
    kept = []
    for call in reversed(calls):
        if _writes_state(call) or needed.intersection(call.outputs):
            needed.update(call.inputs)
            kept.append(call)
    return kept[::-1]


def _is_one_operation(call: Call) -> TypeGuard[Map]:
    """Longer formulas stay as they are, since a backend may have them compiled."""
    is_short = isinstance(call, Map) and len(call.formula.instructions) == len(call.outputs) == 1
    return is_short and not _writes_state(call)


def _fused(calls: list[Call], result: Variable) -> list[Call]:
    """Each single operation joins the latest group of its shape, if its inputs are ready there."""
    groups: list[list[Call]] = []
    group_of: dict[Variable, int] = {}
    latest: dict[tuple[int, int], int] = {}  # by shape
    for call in calls:
        number = len(groups)
        if _is_one_operation(call):
            shape = call.outputs[0].shape
            ready = max(group_of.get(each, 0) for each in call.inputs)
            if latest.get(shape, -1) >= ready and _has_room(groups[latest[shape]], call):
                number = latest[shape]
            latest[shape] = number
        elif _writes_state(call):
            latest.clear()  # nothing may move to before it, and so read the old state
        if number == len(groups):
            groups.append([])
        groups[number].append(call)
        group_of |= dict.fromkeys(call.outputs, number)

    needed = {result}
    for number, group in enumerate(groups):
        needed |= {each for call in group for each in call.inputs if group_of.get(each) != number}
    return [group[0] if len(group) == 1 else _as_one_map(group, needed) for group in groups]


def _has_room(group: list[Call], call: Call) -> bool:
    matrices = {each for member in (*group, call) for each in (*member.inputs, *member.outputs)}
    return len(matrices) <= MAX_FUSED_MATRICES


def _as_one_map(group: list[Call], needed: set[Variable]) -> Map:
    made = [call.outputs[0] for call in group]
    inputs = dict.fromkeys(each for call in group for each in call.inputs if each not in made)
    values: dict[Variable, Value] = {each: Expression("x") for each in inputs}
    arguments = list(values.values())
    for call in group:
        assert isinstance(call, Map)
        operands = [*(values[each] for each in call.inputs), *call.formula.scalars]
        [values[call.outputs[0]]] = call.formula.evaluate(_AS_EXPRESSIONS, operands)
    outputs = [each for each in made if each in needed]
    formula = formula_of(arguments, [values[each] for each in outputs])
    return Map(tuple(inputs), tuple(outputs), formula)


def _without_copies(calls: list[Call], result: Variable) -> list[Call]:
    """A result that is copied to the state is computed there, if the old value is spent by then."""
    made_by = {each: number for number, call in enumerate(calls) for each in call.outputs}
    last_read: dict[Variable, int] = defaultdict(lambda: -1)
    homes: dict[Variable, Variable] = {}
    kept = []
    for number, call in enumerate(calls):
        if isinstance(call, Map) and call.formula is COPY and _writes_state(call):
            [source], [home] = call.inputs, call.outputs
            if source in made_by and source not in homes and source is not result:
                maker = made_by[source]
                works_in_place = last_read[home] == maker and isinstance(calls[maker], Map)
                if last_read[home] < maker or works_in_place:
                    homes[source] = home
                    continue
        last_read |= dict.fromkeys(call.inputs, number)
        kept.append(call)

    def renamed(variables: tuple[Variable, ...]) -> tuple[Variable, ...]:
        return tuple(homes.get(each, each) for each in variables)

    return [replace(c, inputs=renamed(c.inputs), outputs=renamed(c.outputs)) for c in kept]
