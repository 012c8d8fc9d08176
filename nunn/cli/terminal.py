"""Printing. Results go to standard output, and notes to standard error."""

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import Any

import click

from nunn.notices import Notice


def _printable(text: str) -> str:
    """Labels and file names must not be able to steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def say(text: str) -> None:
    """Print a result."""
    click.echo(_printable(text))


def note(text: str) -> None:
    """Print a remark on progress."""
    click.echo(_printable(text), err=True)


def tell(notices: Iterable[Notice], show: Callable[[str], None] = note) -> None:
    """Print notices. Those that change the result are marked as warnings."""
    for text, is_warning in notices:
        show(f"Warning: {text}" if is_warning else text)


def say_json(value: object) -> None:
    """Print a result for another program."""
    click.echo(json.dumps(value, indent=2))


def columns(rows: Iterable[Sequence[object]]) -> str:
    """Rows of cells, aligned."""
    cells = [[_printable(str(cell).replace("\n", " ")) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip_longest(*cells, fillvalue="")]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
backend_option = click.option(
    "--backend", metavar="NAME", help="auto, or a name with any options, as in c:threads=1."
)
port_option = click.option(
    "--port", type=click.IntRange(0, 65_535), default=0, help="For the page."
)
_FILE_OPTIONS = [
    click.option(
        "--header/--no-header",
        default=None,
        help="Whether a table has a row of names. Without one, its columns are x0, x1 and so on.",
    ),
    click.option("--encoding", metavar="NAME", help="A table's encoding, if it is not UTF-8."),
    click.option(
        "--gap",
        "gaps",
        metavar="TEXT",
        multiple=True,
        help="A text that marks a missing value, such as -999.",
    ),
    click.option(
        "--decimal", type=click.Choice(".,"), help="A table's decimal mark, if it does not show."
    ),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, if not the first."),
]


def file_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds a flag for each field of `FileOptions`."""
    for option in reversed(_FILE_OPTIONS):
        command = option(command)
    return command
