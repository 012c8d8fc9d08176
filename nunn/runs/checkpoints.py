"""Saving a run as it goes, so that resuming it ends with the bits of an unbroken one."""

import base64
import glob
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from nunn.backend import Array
from nunn.errors import ConfigError, MissingFileError, ModelFileError
from nunn.models import model_file
from nunn.models.model import Callback
from nunn.models.saved_network import from_document, to_document
from nunn.models.snapshot import Snapshot
from nunn.runs.job import FitJob
from nunn.training.history import History

TIME_SHARE = 0.05  # of training may go to checkpoints, unless every epoch is asked for


class Saved(NamedTuple):
    """How far a job had come."""

    snapshot: Snapshot
    history: History
    nested_state: Array
    epoch_snapshots: dict[str, bytes]


@dataclass(frozen=True)
class Checkpoints:
    """A checkpoint is one job's model file, with the run and its history in the notes."""

    out: Path  # the model that the run will write
    identity: dict[str, Any]  # the settings and the data, which a resumed run must repeat
    seconds: float  # at least, between two checkpoints of a job

    def files(self) -> list[Path]:
        """The checkpoint files that exist."""
        return list(self.out.parent.glob(f"{glob.escape(self.out.name)}.[0-9]*.checkpoint"))

    def remove(self) -> None:
        """Forget the run."""
        for file in self.files():
            file.unlink()

    def save(self, job: FitJob, history: History) -> None:
        snapshot = job.net.snapshot()
        nested_state = job.nested.state().tolist() if job.nested else []
        saved = {"run": self.identity, "history": asdict(history), "fair": nested_state}
        saved["snapshots"] = job.snapshots.state() if job.snapshots else {}
        notes = {"checkpoint": saved}
        document = to_document(replace(snapshot, notes=notes))
        model_file.write_model(snapshot.kind, document, self._path(job))

    def saver(self, job: FitJob) -> Callback:
        """A callback that saves the job from time to time."""
        due = time.monotonic() + self.seconds

        def save_if_due(_: object, history: History) -> None:
            nonlocal due
            now = time.monotonic()
            # With early stopping only a best epoch is saved, so one set of weights is enough.
            if now >= due and history.best_epoch in (None, len(history.loss)):
                self.save(job, history)
                if self.seconds:
                    due = now + max(self.seconds, (time.monotonic() - now) / TIME_SHARE)

        return save_if_due

    def read(self) -> dict[str, Saved]:
        """This run's checkpoints, by job name. Any that another run left behind are ignored."""
        if not self.files():
            raise MissingFileError(f"there is no checkpoint of {self.out}: run without --resume")
        found = {}
        changed: list[str] = []
        for file in sorted(self.files()):
            saved, identity = _read(file)
            differing = [key for key, value in self.identity.items() if identity.get(key) != value]
            if differing:
                changed = differing
            else:
                found[file.stem.removeprefix(f"{self.out.name}.")] = saved
        if not found:
            raise ConfigError(
                f"the checkpoint was made with other settings ({', '.join(changed)}): "
                "repeat the first command with --resume, or start again without it"
            )
        return found

    def _path(self, job: FitJob) -> Path:
        return self.out.with_name(f"{self.out.name}.{job.name}.checkpoint")


def _read(path: Path) -> tuple[Saved, dict[str, Any]]:
    """A checkpoint, and the identity of its run."""
    try:
        document = model_file.parse_json(model_file.read_content(path))
        _, version, body = model_file.split_header(document)
        if version != model_file.VERSION:
            raise ValueError("another release made it")
        snapshot = from_document(body)
        saved = snapshot.notes["checkpoint"]
        history = TypeAdapter(History).validate_python(saved["history"])
        if not (history.best_epoch or 1) <= len(history.loss):
            raise ValueError("its history is cut short")
        by_epoch = {key: base64.b64decode(text) for key, text in dict(saved["snapshots"]).items()}
        if any(len(own) != snapshot.state[0].nbytes for own in by_epoch.values()):
            raise ValueError("its snapshots are cut short")
        nested_state = np.array(saved["fair"], float)
        return Saved(snapshot, history, nested_state, by_epoch), dict(saved["run"])
    except (KeyError, TypeError, ValueError):
        raise ModelFileError(
            f"{path} is not a whole checkpoint of this release: delete it, or run without --resume"
        ) from None
