"""Orders a recording's calls for a team of threads, with few barriers and little memory.

Each thread computes a slice of the rows of every call's output. So a call that reads only the
matching rows of its inputs needs nothing from the other threads. One that reads a whole input, as a
gradient does, must wait for them. The calls between two barriers are a phase.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nunn.backend import Call, Map, Product, Reduce, Shape, Variable
from nunn_backends.c.rewriting import Mirror


class Schedule(NamedTuple):
    """The phases in order, and for each variable the one whose memory it uses."""

    phases: list[list[Call]]
    owners: dict[Variable, Variable]
    turns: dict[Call, int]  # of the calls on one row, which one thread runs alone


def whole_reads(call: Call) -> set[Variable]:
    """The inputs of which a thread reads more than its own rows."""
    match call:
        case Product(transpose_a=transpose_a):
            return set(call.inputs if transpose_a else call.inputs[1:])
        case Reduce(axis=0) | Mirror():
            return set(call.inputs)
    return {x for x in call.inputs for out in call.outputs if x.shape[0] != out.shape[0]}


def schedule(calls: Sequence[Call], *, is_shared: bool, kept: set[Variable]) -> Schedule:
    """With one thread, there is one phase. The variables in `kept` share no memory."""
    needs = _dependencies(calls)
    phase_of: dict[Call, int] = {}
    for call in calls:
        earliest = (
            phase_of[other] + (1 if waits and is_shared else 0)
            for other, waits in needs[call].items()
        )
        phase_of[call] = max(earliest, default=0)
    by_phase: list[list[Call]] = [[] for _ in range(max(phase_of.values()) + 1)]
    for call in calls:
        by_phase[phase_of[call]].append(call)
    phases = [list(_when_needed(each, needs)) for each in by_phase]
    one_row = {each for call in calls for each in call.outputs if each.shape[0] == 1}
    owners = _shared_memory(phases, is_shared, kept | one_row if is_shared else kept)
    return Schedule(phases, owners, _turns(calls, one_row))


def _turns(calls: Sequence[Call], one_row: set[Variable]) -> dict[Call, int]:
    """Calls that pass one row on to each other get one number, and so one thread."""
    chains: list[tuple[set[Variable], list[Call]]] = []
    for call in calls:
        if (call.outputs or call.inputs)[0].shape[0] > 1:
            continue
        variables = one_row.intersection((*call.inputs, *call.outputs))
        linked = [chain for chain in chains if chain[0] & variables]
        chains = [chain for chain in chains if not chain[0] & variables]
        members = [each for _, own in linked for each in own]
        chains.append((variables.union(*(own for own, _ in linked)), [*members, call]))
    return {call: turn for turn, (_, members) in enumerate(chains) for call in members}


def _dependencies(calls: Sequence[Call]) -> dict[Call, dict[Call, bool]]:
    """For each call, those that must come first, and whether a barrier must come between."""
    writers: dict[Variable, Call] = {}
    readers: dict[Variable, list[Call]] = defaultdict(list)
    needs: dict[Call, dict[Call, bool]] = {}
    for call in calls:
        own = needs[call] = defaultdict(bool)
        for each in (*call.inputs, *call.outputs):
            if each in writers:
                own[writers[each]] |= each in whole_reads(call)
        for each in call.outputs:
            for reader in readers.pop(each, ()):
                own[reader] |= each in whole_reads(reader)
            writers[each] = call
        for each in call.inputs:
            readers[each].append(call)
    return needs


def _when_needed(phase: list[Call], needs: dict[Call, dict[Call, bool]]) -> Iterator[Call]:
    """Depth first, so that a result such as a gradient is used while it is still in the cache."""
    waiting = set(phase)
    needed = {other for call in phase for other in needs[call]}
    stack = [call for call in phase if call not in needed]
    while stack:
        call = stack[-1]
        if first := [other for other in needs[call] if other in waiting]:
            stack += first
            continue
        stack.pop()
        if call in waiting:
            waiting.remove(call)
            yield call


def _shared_memory(
    phases: list[list[Call]], is_shared: bool, kept: set[Variable]
) -> dict[Variable, Variable]:
    """Memory that other threads may still be reading is used again only after a barrier."""
    last_use = {
        x: call for phase in phases for call in phase for x in (*call.inputs, *call.outputs)
    }
    owners = {each: each for each in last_use}
    free: dict[Shape, list[Variable]] = defaultdict(list)

    def can_share(variable: Variable) -> bool:
        return variable.is_temporary and variable not in kept

    def release(variables: Iterable[Variable]) -> None:
        for each in variables:
            free[each.shape].append(owners[each])

    def allocate(variables: Iterable[Variable]) -> None:
        for each in filter(can_share, variables):
            if free[each.shape]:
                owners[each] = free[each.shape].pop()

    for phase in phases:
        being_read: set[Variable] = set()
        after_barrier = []
        for call in phase:
            being_read |= whole_reads(call) if is_shared else set()
            dead = [x for x in dict.fromkeys(call.inputs) if last_use[x] is call and can_share(x)]
            after_barrier += [each for each in dead if each in being_read]
            dead_now = [each for each in dead if each not in being_read]
            if isinstance(call, Map):  # which may work in place
                release(dead_now)
                allocate(call.outputs)
            else:
                allocate(call.outputs)
                release(dead_now)
        release(after_barrier)
    return owners
