"""The progress bar."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from nunn.errors import ConfigError


def has_terminal() -> bool:
    """Whether a person sees standard error. Under pythonw there is no such stream."""
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def progress_bar(total: int, progress: bool | None, **look: Any) -> Iterator[Any]:
    """A tqdm bar, or None where none is shown. With `progress=None`, only a terminal shows one."""
    if not isinstance(progress, bool | np.bool_ | int | None):
        raise ConfigError(f"progress must be True, False or None, not {progress!r:.60}")
    is_shown = has_terminal() if progress is None else progress and sys.stderr is not None
    if not is_shown:
        yield None
        return
    with _bar_class()(total=total, leave=bool(progress), **look) as bar:
        yield bar


@cache
def _bar_class() -> Any:
    """tqdm's own would leave a thread running, and its lock would fix multiprocessing's start
    method for the whole program."""
    from tqdm import tqdm

    return type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": threading.RLock()})
