"""Notices: what nunn tells the user about data that it dropped, converted or found suspect."""

import inspect
import warnings
from collections.abc import Iterable
from typing import NamedTuple

from nunn.errors import NunnWarning


class Notice(NamedTuple):
    """The CLI prints it, the report shows it and a table model keeps it."""

    text: str
    is_warning: bool = True  # whether it changes the result, so that Python also warns of it


def warn(text: str) -> None:
    """Issue a `NunnWarning` that points at the line which called nunn."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "nunn":
        frame, level = frame.f_back, level + 1
    warnings.warn(text, NunnWarning, stacklevel=level)


def warn_of(notices: Iterable[Notice]) -> None:
    """Issue a warning for each notice that changes the result."""
    for notice in notices:
        if notice.is_warning:
            warn(notice.text)
