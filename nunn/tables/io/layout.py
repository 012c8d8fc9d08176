"""Finds the table in a text file or a sheet: its header, and where its rows start."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import dropwhile, pairwise, takewhile
from typing import NamedTuple

from nunn.errors import DataError
from nunn.remedies import setting
from nunn.tables.io.sample import Known, Record, Sample, is_figure, shape_of, usual_width
from nunn.tables.io.table import name_key, numbered_names

MAX_TITLE_ROWS = 10  # that are as full as the header

_DATE_AND_TIME = re.compile(r"\d+[-/.]\d+[-/.]\d+ \d+:")


class Expected(NamedTuple):
    """What a model knows of the files that it predicts from."""

    names: Collection[str] = ()
    has_names: bool = True
    known: Mapping[str, Known] = {}  # of each input and target, by the key of its name

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row holds all of the model's names."""
        return bool(self.names) and set(map(name_key, self.names)) <= set(map(name_key, cells))


class Layout(NamedTuple):
    """The columns' names, and where the rows start."""

    names: list[str]
    header: list[str]  # as it is written: a cell for each name, or none
    lines_above: int
    sample: Sample  # of the rows below the header
    titles: list[Record]  # above the header
    notes: list[Record]  # between any header and the rows of data, such as units

    @property
    def has_names(self) -> bool:
        return bool(self.header)


def find_layout(records: list[Record], header: bool | None, expected: Expected) -> Layout:
    """Where the header and the data start, from the first rows that are not empty."""
    if header is False:
        return _without_header(records)
    named = next((record for record in records if expected.is_header(record.cells)), None)
    first = named or _header_row(records)
    below = [record for record in records if record.line > first.line]
    cells = _aligned(first.cells, [record.cells for record in below])
    known = [expected.known.get(name_key(name), Known()) for name in cells] if named else []
    rows = (record.cells for record in below if record.cells != cells)
    sample = Sample(rows, len(cells), known if expected.known else ())
    if header is None and not named:
        is_heading = sample.has_word_among_figures(cells) and not _recurs_below(cells, sample)
        if not expected.has_names and not is_heading:
            return _without_header(records)
        if not is_heading and _is_like_the_rows(cells, sample):
            raise DataError(
                f"line {first.line} looks like a row of data, not like names: add a header row, or "
                f"set {setting('header', False)}. If those are names, set {setting('header', True)}"
            )
        if not expected.has_names:
            raise DataError(
                f"line {first.line} looks like names, and training had none: set "
                f"{setting('header', True)}, or {setting('header', False)} if it is a row of data"
            )
    names = [name or f"Unnamed: {k}" for k, name in enumerate(cells)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"its header, line {first.line}, repeats '{repeated[0]:.60}': give each column its "
            f"own name. If that line is data, set {setting('header', False)}"
        )
    notes = list(takewhile(lambda record: sample.is_note(record.cells), below))
    titles = [record for record in records if record.line < first.line]
    return Layout(names, cells, first.line, sample, titles, notes if notes != below else [])


def _sample_of(records: list[Record]) -> Sample:
    below_comments = dropwhile(lambda record: record.cells[0].startswith("#"), records)
    rows = [record.cells for record in list(below_comments) or records]
    return Sample(rows, usual_width(rows))


def _without_header(records: list[Record]) -> Layout:
    sample = _sample_of(records)
    notes = list(takewhile(partial(_is_title, sample), records[:-1]))
    first = records[len(notes)]
    lines_within = sum(cell.count("\n") for cell in first.cells)
    lines_above = first.line - lines_within - 1
    return Layout(numbered_names(sample.width), [], lines_above, sample, [], notes)


def _is_title(sample: Sample, record: Record) -> bool:
    """A full row of words is no title where there is no header: it is refused by its line."""
    if len(record.cells) != sample.width:
        return sample.accepted(record.cells) < record.filled / 2
    return record.filled < sample.usual_filled / 2 and sample.is_note(record.cells)


def _down_to_the_data(records: list[Record], sample: Sample) -> list[Record]:
    """The rows down to the first that is full, and is like data."""
    start = 0
    for k in range(1, min(MAX_TITLE_ROWS, len(records) // 2)):
        # Details such as `Rows,24` look like data, but an empty row and names follow them.
        cells, is_set_apart = records[k].cells, records[k].line > records[k - 1].line + 1
        is_names = sample.has_word_among_figures(cells) and not sample.accepted(cells)
        if is_set_apart and is_names and records[k].filled == sample.width:
            start = k
    full = [
        record
        for record in records[start:]
        if len(record.cells) == sample.width and record.filled >= sample.usual_filled
        if not sample.has_word_among_figures(record.cells)
    ]
    # In a table of text, a row of data shows by its levels, which recur.
    like_data = (record for record in full[:MAX_TITLE_ROWS] if sample.accepted(record.cells))
    last = next(like_data, full[0] if full else records[-1])
    return records[: records.index(last) + 1]


def _header_row(records: list[Record]) -> Record:
    """The row that is most like a header, among those down to the first row of data."""
    sample = _sample_of(records)
    top = _down_to_the_data(records, sample)
    below = [record.cells for record in records[len(top) - 1 :]]
    below_empty_rows = (b.line for a, b in pairwise(top[:-1]) if b.line > a.line + 1)
    last_paragraph = max(below_empty_rows, default=0)

    def likeness(record: Record) -> tuple[int, ...]:
        """How much a row is like a header. Each item only breaks a tie in those before it."""
        cells = _aligned(record.cells, below)
        could_be_names = not any(cells[sample.width :]) and record.filled > sample.usual_filled / 2
        is_like_data = sample.accepted(cells) and not sample.has_word_among_figures(cells)
        if is_like_data or not could_be_names:
            return could_be_names, 0, False, False, -record.line
        # Units repeat, and a title or a row with one bad cell leaves columns unnamed.
        pairs = zip(sample.columns, cells, strict=False)
        names = {cell for column, cell in pairs if not (is_figure(cell) or column.accepts(cell))}
        named = len(names - {""}) + (not cells[0])  # an index needs no name
        is_remark = record.cells[0].startswith("#") or record.cells[-1].endswith((".", ":"))
        # Names stand above their units, and below other comments.
        place = record.line if is_remark else -record.line
        return True, named, not is_remark, record.line >= last_paragraph, place

    return max(top, key=likeness)


def _aligned(header: list[str], rows: list[list[str]]) -> list[str]:
    """A header with a cell above each column, where NumPy or R wrote it otherwise."""
    width = usual_width(rows) if rows else len(header)
    if header[0] == "#" and len(header) == width + 1:
        return header[1:]
    is_one_short = len(header) == width - 1 and any(row[-1] for row in rows if len(row) == width)
    if is_one_short and _start_with_row_names(rows):
        return ["", *header]
    return [header[0].removeprefix("# "), *header[1:]]


def _start_with_row_names(rows: list[list[str]]) -> bool:
    """Whether the first cells all differ, and are not halves of 12,5 or of a timestamp."""
    names = [row[0] for row in rows]
    if len(set(names)) < len(names) or any(_DATE_AND_TIME.match(" ".join(r[:2])) for r in rows):
        return False
    if not all("".join(row[:2]).removeprefix("-").isdecimal() for row in rows):
        return True
    return names == sorted(names, key=lambda name: (len(name), name))


def _recurs_below(header: list[str], sample: Sample) -> bool:
    """Whether each of its words among figures is in a row of data too."""
    pairs = zip(sample.columns, header, strict=False)
    return all(column.shapes[shape_of(cell)] for column, cell in pairs if column.rejects(cell))


def _is_like_the_rows(header: list[str], sample: Sample) -> bool:
    """Whether a row has figures, or most of its words recur below it, but for their digits."""
    figures = list(filter(is_figure, header))
    if figures and not _is_series(figures):
        return True
    words = [pair for pair in zip(header, sample.columns, strict=False) if not is_figure(pair[0])]
    alike = sum(shape_of(cell) in column.shapes for cell, column in words)
    return alike > len(words) / 2


def _is_series(figures: list[str]) -> bool:
    """Columns may be named by years, by wavelengths, or 0, 1, 2 as pandas does."""
    if not all(figure.isdecimal() and len(figure) < 10 for figure in figures):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(figures)}
    is_long_enough = len(figures) > 2 or len(figures[0]) == 4
    return is_long_enough and len(steps) == 1 and steps.pop() > 0
