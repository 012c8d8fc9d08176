"""Which targets share their networks: values on the same rows, unless that makes one worse."""

from collections import defaultdict
from collections.abc import Sequence

from nunn.backend import Array
from nunn.tables.contest import Contest
from nunn.tables.targets import Target

# A target keeps its own networks if sharing adds this share to its loss, beyond doubt.
TOLERATED_RISE, STANDARD_ERRORS = 0.05, 2
NEGLIGIBLE_LOSS = 1e-5  # that of an error of under 0.5% of the target's spread


def groups_that_may_share(alone: Sequence[Contest], targets: Sequence[Target]) -> list[list[int]]:
    """The numbers of the targets in each. `alone` has a contest for each target."""
    by_rows: dict[bytes, list[int]] = defaultdict(list)
    for number, (contest, target) in enumerate(zip(alone, targets, strict=True)):
        if contest.folds.holds_rows_out and not target.classes:
            by_rows[contest.folds.is_known.tobytes()].append(number)
    return [group for group in by_rows.values() if len(group) > 1]


def targets_that_lose_nothing(together: Contest, alone: Sequence[Contest]) -> list[int]:
    """By their quick networks on the screening folds, which must have been trained."""
    shared = together.quick_losses()
    return [
        number
        for number, losses in zip(together.targets, shared.T, strict=True)
        if not _is_worse(losses, alone[number].quick_losses()[:, 0])
    ]


def _is_worse(shared: Array, own: Array) -> bool:
    rises = shared - own
    doubt = STANDARD_ERRORS * rises.std() / len(rises) ** 0.5
    return not rises.mean() - doubt <= TOLERATED_RISE * abs(own.mean()) + NEGLIGIBLE_LOSS
