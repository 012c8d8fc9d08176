"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from nunn.errors import MissingExtraError


def install_hint(extra: str) -> str:
    """How to install an extra."""
    return f"install the '{extra}' extra (in nunn's source folder: pip install \".[{extra}]\")"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into one line that names the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"{error.name} is missing: {install_hint(extra)}") from None
