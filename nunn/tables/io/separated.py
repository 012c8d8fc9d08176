"""Reads separated text as people, spreadsheets and other programs save it."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.limits import MAX_LINE_CHARACTERS
from nunn.remedies import setting
from nunn.tables.io.fast_csv import split_even_lines
from nunn.tables.io.layout import Expected, Layout, find_layout
from nunn.tables.io.rows import Block, data_rows
from nunn.tables.io.sample import SAMPLE_ROWS, Record, is_figure, usual_width
from nunn.tables.io.table import Table
from nunn.tables.parsing.cells import Cells, factorize
from nunn.tables.parsing.missing import is_missing_marker
from nunn.threads import map_in_threads

SEPARATORS = "\t;,|"  # in order of preference: the rarer in ordinary text, the surer a sign
SPACES = " "  # any run of spaces and tabs
MIN_BLOCK_LINES = 256  # so that the work on each column of a wide file is worth starting
MIN_THREADED_BLOCK = 2 << 20  # on smaller ones, threads cost more memory than they save time
MANY_EVEN_LINES = 6  # of a cell. So many do not all have a row's width by chance.
NO_SPLIT = -np.inf
BYTE_ORDER_MARK = "\ufeff"  # which each of several joined files may start with

_THOUSANDS = re.compile(r"\D*\d{1,3}(,\d{2,3})+,\d{3}(?![\d,])")
_OTHER_FORMATS = {
    "ARFF": re.compile(r"^\s*@relation\s.*^\s*@attribute\s", re.I | re.M | re.S),
    "LIBSVM": re.compile(
        r"\A(#.*\n)*([-+.,\d]+([ \t]+(\d+|qid):[-+.\deE]+)*[ \t]*(#.*)?\n){0,20}?"
        r"[-+.,\d]+([ \t]+(\d+|qid):[-+.\deE]+){2,}[ \t]*(#.*)?$",
        re.M,
    ),
    "JSON": re.compile(r'\A\s*(\[\s*)?\{\s*"[^"\n]*"\s*:'),
    "HTML or XML": re.compile(r"\A\s*<(!doctype|html|\?xml)", re.I),
}


def _private_csv() -> Any:
    """The csv module's parser, loaded again, since each copy has one limit for a cell's length and
    the usual copy's belongs to the host program."""
    spec = find_spec("_csv")
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_LINE_CHARACTERS)
    return module


_csv = _private_csv()


def text_blocks(
    text: IO[str], header: bool | None, expected: Expected, size: int
) -> Iterator[Table]:
    """Blocks of rows whose cells are text, each from about `size` characters."""
    head = _head(text)
    _refuse_other_formats("".join(head))
    try:
        separator = _separator(head, expected)
        if sample := _sample(head, separator):
            layout = find_layout(sample, header, expected)
            rest = "".join(head[layout.lines_above :])
            yield from data_rows(_blocks(rest, text, separator, layout, size), layout)
    except _csv.Error:
        raise _too_long() from None


def _too_long() -> DataError:
    return DataError(
        f"it has a line or a quoted cell of over {MAX_LINE_CHARACTERS:,} characters: check that it "
        "is a table with a row on each line, and that its quotes are closed"
    )


def _read_line(text: IO[str], started: int = 0) -> str:
    """The rest of a line, of which `started` characters have been read."""
    line = text.readline(MAX_LINE_CHARACTERS + 1)
    if started + len(line) > MAX_LINE_CHARACTERS:
        raise _too_long()
    return line


def _head(text: IO[str]) -> list[str]:
    """The lines up to a sample's worth that are neither empty nor comments."""
    head: list[str] = []
    filled = 0
    while filled < SAMPLE_ROWS and (line := _read_line(text)):
        head.append(line.removeprefix(BYTE_ORDER_MARK))
        filled += not line.isspace() and not (line[0] in "%#" and len(head) < 10 * SAMPLE_ROWS)
    return head


def _refuse_other_formats(start: str) -> None:
    if start[:100].count("\0") > len(start[:100]) / 5:
        raise DataError(
            f"it is not plain text. If it is UTF-16, set {setting('encoding', 'utf-16-le')}"
        )
    for name, pattern in _OTHER_FORMATS.items():
        if pattern.search(start):
            raise DataError(f"it is {name}, not CSV: convert it to CSV or Parquet")


def _records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Lines are counted from the first one given."""
    if separator == SPACES:
        lines = map(_single_spaced, lines)
    reader = _csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return (Record(reader.line_num, cells) for cells in reader)


def _single_spaced(text: str) -> str:
    return re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))


def _sample(head: list[str], separator: str) -> list[Record]:
    records = _records(head, separator)
    stripped = (Record(line, [cell.strip(" \t") for cell in cells]) for line, cells in records)
    return [record for record in stripped if record.filled]


def _separator(head: list[str], expected: Expected) -> str:
    """The one that gives the most even rows. For a single column, that is a tab."""
    rows = {each: [cells for _, cells in _sample(head, each)] for each in SEPARATORS + SPACES}
    evenness = {each: _evenness(rows[each], each) for each in rows}
    best = max(SEPARATORS, key=evenness.__getitem__)
    spaced = rows[SPACES]
    if evenness[SPACES] == NO_SPLIT or expected.is_header(rows[best][0]):
        return best
    cells = [cell for row in spaced for cell in row]
    are_figures = sum(is_figure(cell) and cell[-1].isdigit() for cell in cells) > len(cells) / 2
    # One word at the top names the only column, unless it is a title over other names.
    if len(spaced[0]) < 2 and (not are_figures or any(map(is_figure, spaced[1]))):
        return best
    if evenness[best] == NO_SPLIT:
        return SPACES
    # Both split it. Spaces may separate quoted text, or figures with decimal commas or a tab.
    is_finer = best == "\t" and len(spaced[0]) > len(rows[best][0])
    is_better = evenness[SPACES] == 0 and (evenness[best] < 0 or is_finer)
    return SPACES if is_better and (are_figures or head[0].rstrip().endswith('"')) else best


def _evenness(rows: list[list[str]], separator: str) -> float:
    """Minus the number of rows that are not of the usual width."""
    width = usual_width(rows) if rows else 0
    if width < 2:
        return NO_SPLIT
    first, *below = rows
    if separator == "," and len(first) == 1 and all(map(_is_one_number, below)):
        return NO_SPLIT  # one column, with decimal commas
    is_over_index = len(first) == width - 1 > 1
    return -sum(len(row) != width for row in (below if is_over_index else rows))


def _is_one_number(parts: list[str]) -> bool:
    """Whether cells are a figure that was split at its decimal comma, or between its thousands."""
    text = ",".join(parts)
    return is_figure(text) and (len(parts) <= 2 or bool(_THOUSANDS.match(text)))


def _blocks(
    start: str, text: IO[str], separator: str, layout: Layout, size: int
) -> Iterator[Block]:
    """The file's rows in blocks. `start` is what has been read of them already."""

    def split(chunk: str) -> tuple[str, list[Cells] | None]:
        even = _single_spaced(chunk) if separator == SPACES else chunk
        return chunk, split_even_lines(even, separator, len(layout.names))

    line = layout.lines_above
    spread = map_in_threads if size >= MIN_THREADED_BLOCK else map
    chunks = spread(split, _chunks(start, text, size))
    for chunk, columns in chunks:
        if columns is None:
            later = (chunk for chunk, _ in chunks)
            columns, lines, ragged = _split_any_lines(chunk, later, separator, layout, line)
        else:
            lines, ragged = line + 1 + np.arange(len(columns[0])), {}
        named = dict(zip(layout.names, columns, strict=True))
        table = Table(named, lines, "line {}", separator=separator, has_names=layout.has_names)
        yield Block(table, ragged)
        line = int(lines[-1])


def _chunks(start: str, text: IO[str], size: int) -> Iterator[str]:
    """Runs of whole lines. Empty ones at the end of the file are not rows."""
    while True:
        most = text.read(size)
        parts = [start, most, _read_line(text, len(most) - 1 - most.rfind("\n"))]
        if "\n" not in most[: size // MIN_BLOCK_LINES]:
            parts += islice(iter(partial(_read_line, text), ""), MIN_BLOCK_LINES)
        # It ends with a whole row if the quotes pair up, so that no chunk needs the next one.
        quotes = sum(part.count('"') for part in parts if '"' in part)
        extra_lines = 0
        while parts[-1].isspace() or (quotes % 2 and extra_lines < MIN_BLOCK_LINES):
            parts.append(_read_line(text))
            quotes += parts[-1].count('"')
            extra_lines += 1
        if not parts[-1].endswith("\n"):
            break
        yield "".join(parts).replace(BYTE_ORDER_MARK, "")
        start = ""
    if last := "".join(parts).replace(BYTE_ORDER_MARK, "").rstrip("\n"):
        yield f"{last}\n"


def _split_any_lines(
    chunk: str, later: Iterator[str], separator: str, layout: Layout, lines_above: int
) -> tuple[list[Cells], Array, dict[int, list[str]]]:
    """Columns, each row's last line, and by line the rows that have the wrong width.

    If a quoted cell runs on, the next chunk is taken too.
    """
    lines_taken = 0

    def taken_lines() -> Iterator[str]:
        nonlocal lines_taken
        for each in chain([chunk], later):
            lines_taken += each.count("\n")
            yield from io.StringIO(each)

    rows: list[list[str]] = []
    lines = [lines_above]
    ragged = {}
    width = len(layout.names)
    for count, cells in _records(taken_lines(), separator):
        line = lines_above + count
        if line > lines[-1] + 1 and _swallows_rows(cells, rows, separator, width):
            raise DataError(
                f"a quote on line {lines[-1] + 1} runs on to line {line}, over what look like "
                'rows: check its quotes, and write one that is part of a cell as ""'
            )
        if len(cells) != width:
            if not _differs_in_empty_cells(cells, layout):
                ragged[line] = [cell.strip() for cell in cells]
            cells = (cells + [""] * width)[:width]
        rows.append(cells)
        lines.append(line)
        if count == lines_taken:
            break
    columns = [Cells.of_texts(*factorize(texts)) for texts in zip(*rows, strict=True)]
    return columns, np.array(lines[1:]), ragged


def _swallows_rows(cells: list[str], earlier: list[list[str]], separator: str, width: int) -> bool:
    """Whether a row that spans lines is really several, between two stray quotes.

    The lines of a review have commas too, so it takes more than the right number of those.
    """
    if len(cells) != width:
        return True
    if width == 1:  # then a quote that stands alone is all the evidence there is
        return cells[0].startswith("\n")
    lines = [line.split(separator) for line in separator.join(cells).splitlines()]
    even = [line for line in lines if len(line) == width]
    if len(even) <= max(1, len(lines) / 2):
        return False
    if len(even) == len(lines) >= MANY_EVEN_LINES:
        return True
    figures = [k for k, cell in enumerate(cells) if is_figure(cell.strip())]
    others = [k for k, cell in enumerate(cells) if "\n" not in cell]
    known = {(k, row[k]) for row in [*earlier[-SAMPLE_ROWS:], cells] for k in others}

    def is_row(line: list[str]) -> bool:
        if not figures:
            return any((k, line[k]) in known for k in others)
        return all(is_figure(line[k].strip()) or is_missing_marker(line[k]) for k in figures)

    return sum(map(is_row, even)) > max(1, len(lines) / 2)


def _differs_in_empty_cells(cells: list[str], layout: Layout) -> bool:
    """Whether a row is empty, or lacks or adds only cells that no column's name stands over."""
    extra = "".join(cells[len(layout.names) :]).strip()
    is_cut = any((layout.header or layout.names)[len(cells) :])
    return not (extra or (is_cut and "".join(cells).strip()))
