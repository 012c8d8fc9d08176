"""The built-in parts of table models, which come in by an entry point like anyone else's."""

from collections.abc import Iterable

from nunn.plugins.hooks import hookimpl
from nunn.tables.candidate import Candidate
from nunn.tables.ensemble.portfolio import CANDIDATES


@hookimpl
def nunn_candidates() -> Iterable[type[Candidate]]:
    return CANDIDATES
