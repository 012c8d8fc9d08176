"""Checks on the files that a command is about to write."""

from pathlib import Path

from nunn.errors import FileError
from nunn.files import check_writable


def check_output(out: Path, *others: Path) -> None:
    """Fail before the work if its result could not be written, or would replace another file."""
    check_writable(out)
    for other in others:
        if out.resolve() == other.resolve() or (
            out.exists() and other.exists() and out.samefile(other)
        ):
            raise FileError(
                f"{out} is an input or another output of this command: choose another file"
            )
