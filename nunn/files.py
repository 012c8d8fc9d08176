"""Reading and writing files so that a failure is explained and loses nothing."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from nunn.errors import ConfigError, FileError, MissingFileError

StrPath = str | os.PathLike[str]

MOVE_ATTEMPTS, MOVE_SECONDS = 20, 2.0


def as_path(path: StrPath) -> Path:
    """Check an argument that names a file."""
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(f"expected the path of a file, not {path!r:.60}")
    return Path(path)


@contextmanager
def explained(action: str, path: StrPath, remedy: str) -> Iterator[None]:
    """Turn an error of the operating system into one that names the file and the remedy."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(f"cannot {action} {path}: {error.strerror or error}. {remedy}") from None


@contextmanager
def reading(path: StrPath) -> Iterator[IO[bytes]]:
    """Open a file to read its bytes."""
    with explained("read", path, "Check the path."), Path(path).open("rb") as stream:
        yield stream


@contextmanager
def _draft(path: StrPath) -> Iterator[tuple[Path, Path]]:
    """The file that `path` leads to, and an unused name beside it that is cleared afterwards."""
    with explained("write", path, "Choose a file in a folder that exists, with room to write."):
        target = Path(os.path.realpath(as_path(path)))
        if target.exists() and not target.is_file():
            raise FileError(f"cannot write {path}: it is a folder or a device. Name a file.")
        if target.exists() and not os.access(target, os.W_OK):
            raise FileError(f"cannot write {path}: it is read-only. Choose another file.")
        draft = target.with_name(f".nunn-{os.urandom(6).hex()}.tmp")
        try:
            yield target, draft
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: StrPath) -> Iterator[IO[bytes]]:
    """Write a file atomically: it holds either its old bytes or all of the new ones."""
    with _draft(path) as (target, draft):
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        _move(draft, target)


def _move(draft: Path, target: Path) -> None:
    """Windows cannot replace a file that is open, as a new one briefly is in a virus scanner."""
    for _ in range(MOVE_ATTEMPTS):
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(MOVE_SECONDS / MOVE_ATTEMPTS)
    raise FileError(
        f"cannot replace {target}: it is open in another program, or protected. Close it there, or "
        "choose another file."
    )


def check_writable(path: StrPath) -> None:
    """Fail now if `replacing(path)` would fail after a long job."""
    with _draft(path) as (_, draft):
        draft.touch(exist_ok=False)
