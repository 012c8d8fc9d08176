"""Tells the rows that are examples from the others in a text file or a sheet."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.tables.cells import Cells
from nunn.tables.sources.layout import Layout, is_figure
from nunn.tables.table import Table

_TOTALS = re.compile(r"((grand )?totals?|sum)( ?[:(].*)?", re.IGNORECASE)


def example_rows(blocks: Iterable[Table], layout: Layout) -> Iterator[Table]:
    """The blocks without empty rows and repeated headers. A last row of totals is refused."""
    last = None
    skipped: list[int] = []
    for block in blocks:
        is_empty = _rows_equal_to(block, [""] * len(block.columns))
        if len(block.columns) == 1:  # then an empty row is a gap
            is_empty[:] = False
        skipped += block.lines[is_empty].tolist()
        is_dropped = is_empty | _rows_equal_to(block, layout.header)  # joined files repeat it
        if is_dropped.all():
            continue
        if last is not None:
            yield last
        between = [line for line in skipped if line < block.lines[~is_dropped][-1]]
        skipped = skipped[len(between) :]
        last = block.take(~is_dropped) if is_dropped.any() else block
        last = replace(last, skipped=tuple(between))
    if last is not None:
        _refuse_totals(last)
        yield last


def _rows_equal_to(block: Table, texts: list[str]) -> Array:
    equal = np.full(len(block), bool(texts))
    for cells, text in zip(block.columns.values(), texts, strict=False):
        if not equal.any():
            break
        equal &= (cells.values.astype(object) == text)[cells.places]
    return equal


def _refuse_totals(block: Table) -> None:
    """Such a row has a label of its own, and empty cells or sums."""
    columns = list(block.columns.values())
    labelled = [cells for cells in columns[:2] if _TOTALS.fullmatch(str(cells[-1]))]
    if not labelled or len(block) < 3:
        return
    label = labelled[0].distinct()
    is_own = label.counts()[label.places[-1]] == 1
    if is_own and any(cells[-1] == "" or _ends_with_its_longest(cells) for cells in columns):
        raise DataError(
            f"{block.place.format(block.lines[-1])} is a row of totals, not an example: remove it"
        )


def _ends_with_its_longest(cells: Cells) -> bool:
    """Whether the last cell is a figure with as many digits as any, as a sum would be."""
    lengths = [len(str(value)) for value in cells.objects()]
    return is_figure(str(cells[-1])) and lengths[cells.places[-1]] == max(lengths)
