"""The kinds of network that are tried on a table. No one of them suits every table."""

from typing import Any, NamedTuple

from nunn.models.layers import Layer

MAX_EFFORT = 10
GUARDED_ROWS = 6000


class Candidate(NamedTuple):
    """A kind of network, and how it is trained. Its defaults are those of the quick one."""

    name: str
    hidden: tuple[int, ...] = (64, 64, 64)
    activation: str = "silu"
    dropout: float = 0.0
    rank_size: int = 4  # of each number's embedding
    level_size: int = 8  # of each large category's
    learning_rate: float = 0.02
    weight_decay: float = 0.05
    # Far over Adam's usual one, so that weights with next to no gradient stay nearly still.
    epsilon: float = 1e-4
    length: float = 0.5  # as a share of the epochs that the table's size calls for
    is_gated: bool = True  # without gates, a table of plain numbers needs no embedding

    def layers(self) -> list[Layer]:
        """The hidden ones."""
        return [Layer(size, self.activation, dropout=self.dropout) for size in self.hidden]

    def optimizer(self) -> dict[str, Any]:
        """AdamW's settings."""
        own = {key: getattr(self, key) for key in ("learning_rate", "weight_decay", "epsilon")}
        return {"name": "adamw", "beta2": 0.99, **own}

    def widened(self, factor: float) -> "Candidate":
        """With layers of whole vectors, since a part of one takes as long."""
        return self._replace(hidden=tuple(16 * round(factor * size / 16) for size in self.hidden))

    def for_rows(self, rows: int) -> "Candidate":
        """Decay and epsilon guard against noise, which matters less the more rows there are."""
        share = min(1, GUARDED_ROWS / rows)
        return self._replace(weight_decay=self.weight_decay * share, epsilon=self.epsilon * share)

    def shared_by(self, targets: int) -> "Candidate":
        """Wider, longer and slower for several targets, yet cheaper than a network for each."""
        factor: float = targets**0.25
        return self.widened(factor)._replace(
            length=self.length * factor,
            learning_rate=self.learning_rate / factor,
            weight_decay=self.weight_decay / factor,
        )


_CAUTIOUS: dict[str, Any] = {"learning_rate": 0.01, "weight_decay": 0.1}
QUICK = Candidate("quick")
PORTFOLIO = (
    QUICK,
    # For a target with little noise.
    Candidate("long", rank_size=6, length=1),
    # For thresholds and noise.
    Candidate("sharp", (96, 96, 96), "relu", dropout=0.2, length=0.7, **_CAUTIOUS),
    # For measurements that act together, where a learned curve for each only fits noise.
    Candidate("smooth", (128, 128), dropout=0.1, rank_size=0, **_CAUTIOUS),
    # For a target that is nearly a simple formula of the numbers, which dropout would blur.
    Candidate("exact", (64, 64), rank_size=0, length=1, **_CAUTIOUS),
    # A sum of one curve for each column, for a target that is mostly noise.
    Candidate("additive", (), rank_size=2, epsilon=1e-3, length=0.3),
)


# With hundreds of numbers, the first layer is nearly all of the work, and overfits in few epochs.
WIDE_PORTFOLIO = (
    Candidate("quick", (64, 64), weight_decay=0.2),
    Candidate("smooth", (128, 64), dropout=0.15, learning_rate=0.01, weight_decay=0.7, length=0.4),
    Candidate("additive", (), epsilon=1e-3, length=0.3),
)
# Few enough weights for Levenberg-Marquardt, and nothing that holds them back.
SURROGATE = Candidate(
    "surrogate", (20, 20), "tanh", weight_decay=0, epsilon=1e-8, length=1, is_gated=False
)
# These learn from a teacher, which has no noise to guard against. Their widths follow their budget.
_STUDENT = Candidate("", rank_size=1, level_size=2, weight_decay=0.0025, epsilon=1e-6)
STUDENTS = (
    _STUDENT._replace(name="deep", hidden=(1, 1, 1)),
    _STUDENT._replace(name="lean", hidden=(1, 1), level_size=1),
    _STUDENT._replace(name="smooth", hidden=(1, 1), rank_size=0),
)
ADDITIVE_STUDENT = _STUDENT._replace(name="additive", hidden=(), rank_size=0, level_size=1)


def portfolio(effort: int, *, is_wide: bool) -> list[Candidate]:
    """The quick one comes first. Each step of effort adds them all once more, and wider."""
    usual = WIDE_PORTFOLIO if is_wide else PORTFOLIO
    if effort == 0:
        return [usual[0]]
    candidates = list(usual)
    for step in range(2, effort + 1):
        wider = (each.widened(step**0.5) for each in usual)
        candidates += [each._replace(name=f"{each.name}{step}") for each in wider]
    return candidates
