"""The portfolio: the candidates that are tried on a table. No one of them suits every table."""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from itertools import cycle, islice, product
from typing import Self

from pydantic import PositiveInt

from nunn.models.layers import DropoutRate
from nunn.plugins.registry import resolve
from nunn.tables.candidate import Candidate
from nunn.tables.columns.column import has_wide_features
from nunn.tables.columns.schema import Schema
from nunn.tables.config import TableConfig

Sizes = tuple[PositiveInt, ...]


class Mlp(Candidate):
    """Each entry of the default portfolio is one of these, with settings of its own."""

    name = "mlp"


class Quick(Candidate):
    """Suits most tables, and is the only candidate at effort 0."""

    name = "quick"


class Long(Candidate):
    """For a target with little noise."""

    name = "long"
    number_embedding_size: int = 6
    epoch_share: float = 1


class _Regularized(Candidate):
    learning_rate: float = 0.01
    weight_decay: float = 0.1


class Sharp(_Regularized):
    """For thresholds and noise."""

    name = "sharp"
    hidden: Sizes = (96, 96, 96)
    activation: str = "relu"
    dropout: DropoutRate = 0.2
    epoch_share: float = 0.7


class Smooth(_Regularized):
    """For measurements that act together, where a learned curve for each only fits noise."""

    name = "smooth"
    hidden: Sizes = (128, 128)
    dropout: DropoutRate = 0.1
    number_embedding_size: int = 0


class Exact(_Regularized):
    """For a target that is nearly a simple formula of the numbers, which dropout would blur."""

    name = "exact"
    hidden: Sizes = (64, 64)
    number_embedding_size: int = 0
    epoch_share: float = 1


class Additive(Candidate):
    """A sum of one curve for each column, for a target that is mostly noise."""

    name = "additive"
    hidden: Sizes = ()
    number_embedding_size: int = 2
    epsilon: float = 1e-3
    epoch_share: float = 0.3


class Surrogate(Candidate):
    """For `refine`: few enough weights for Levenberg-Marquardt, and no regularization."""

    name = "surrogate"
    hidden: Sizes = (20, 20)
    activation: str = "tanh"
    weight_decay: float = 0
    epsilon: float = 1e-8
    epoch_share: float = 1
    is_gated: bool = False

    def adapted(self, rows: int, targets: int) -> Self:
        return self


CANDIDATES = (Mlp, Quick, Long, Sharp, Smooth, Exact, Additive)

CANDIDATES_PER_EFFORT = 16
# With hundreds of numbers, the first layer is nearly all of the work, and soon overfits.
FOR_WIDE_TABLES = (
    Quick(hidden=(64, 64), weight_decay=0.2),
    Smooth(
        hidden=(128, 64), dropout=0.15, weight_decay=0.7, epoch_share=0.4, number_embedding_size=4
    ),
    Additive(number_embedding_size=4),
)
# With millions of rows, one larger network does better than several that share its time.
FOR_TABLES_ON_DISK = (Long(hidden=(96, 96, 96), learning_rate=0.005),)


@cache
def chosen_sequence() -> list[Mlp]:
    """The default portfolio, in the order that `tests/benchmarks/portfolio.py` chose."""
    text = files(__package__).joinpath("portfolio.json").read_text(encoding="utf-8")
    return [Mlp(**settings) for settings in json.loads(text)]


def portfolio(config: TableConfig, schema: Schema, effort: int) -> dict[str, Candidate]:
    """The candidates to try, by name."""
    if config.refine:
        return {Surrogate.name: Surrogate()}
    if named := [resolve(Candidate, choice) for choice in config.candidates or ()]:
        return _with_wider_copies(named, effort)
    if effort == 0:
        return {Quick.name: FOR_WIDE_TABLES[0] if has_wide_features(schema.columns) else Quick()}
    candidates = {f"{Mlp.name}{number}": each for number, each in enumerate(_prefix(effort), 1)}
    if schema.encoder.bags:  # Muon runs as a recorded step, which passes over all of a bag's table
        candidates = {name: own.changed(uses_muon=False) for name, own in candidates.items()}
    if has_wide_features(schema.columns):
        own = {each.name: each for each in FOR_WIDE_TABLES}
        return own | _without(candidates, "arithmetic", "target_means")
    # The sequence was chosen for its gain per second, which is low for long training.
    candidates[Long.name] = _enlarged(Long(), effort)
    # A teacher's lookup tables would know the targets of the rows that it labels.
    return _without(candidates, "target_means") if config.max_parameters else candidates


def portfolio_on_disk(config: TableConfig, schema: Schema, effort: int) -> dict[str, Candidate]:
    """The candidates for a table that is too large for memory. None has generated features."""
    if config.candidates or effort == 0:
        named = portfolio(config, schema, effort).items()
        return {name: own.changed(generated_features=None) for name, own in named}
    is_wide = has_wide_features(schema.columns)
    return _with_wider_copies(list(FOR_WIDE_TABLES if is_wide else FOR_TABLES_ON_DISK), effort)


def _prefix(effort: int) -> Iterator[Candidate]:
    """The start of the sequence. Each step's candidates are wider and train longer than the last's.

    The sequence was chosen for its gain per second, so it is short of large networks.
    """
    sequence = cycle(chosen_sequence())
    for step in range(1, effort + 1):
        for candidate in islice(sequence, CANDIDATES_PER_EFFORT):
            yield _enlarged(candidate, step)


def _enlarged(candidate: Candidate, step: int) -> Candidate:
    return candidate.widened(step**0.5).changed(epoch_share=step * candidate.epoch_share)


def _without(candidates: Mapping[str, Candidate], *generated: str) -> dict[str, Candidate]:
    return {
        name: own for name, own in candidates.items() if own.generated_features not in generated
    }


def _with_wider_copies(named: list[Candidate], effort: int) -> dict[str, Candidate]:
    """Each step of effort above 1 adds a wider copy of each candidate. With 0, there is one."""
    if effort == 0:
        return {named[0].name: named[0]}
    candidates: dict[str, Candidate] = {}
    for step, candidate in product(range(1, effort + 1), named):
        name = candidate.name if step == 1 else f"{candidate.name}{step}"
        while name in candidates:  # a user may name one candidate twice, with other settings
            name += "_"
        candidates[name] = candidate.widened(step**0.5)
    return candidates
