"""Saving a long run as it goes, so that `--resume` ends with the bits of an unbroken one."""

import dataclasses
import glob
import time
from pathlib import Path
from typing import Any

from nunn.errors import ConfigError, MissingFileError, ModelFileError
from nunn.formats.loading import load
from nunn.models.matrix import MlpMatrixNN
from nunn.models.model import Callback
from nunn.training.history import History

TIME_SHARE = 0.05  # of training may go to checkpoints, unless every epoch is asked for


@dataclasses.dataclass
class Checkpoints:
    """A checkpoint is a network's model file, with the run's settings and history in its notes."""

    out: Path
    run: dict[str, Any]
    seconds: float
    resume: bool

    def __post_init__(self) -> None:
        if self.resume and not self.files():
            raise MissingFileError(f"there is no checkpoint of {self.out}: run without --resume")

    def files(self) -> list[Path]:
        """Those that exist."""
        return list(self.out.parent.glob(f"{glob.escape(self.out.name)}.[0-9]*.checkpoint"))

    def remove(self) -> None:
        """Forget the run."""
        for file in self.files():
            file.unlink()

    def begin(self, net: MlpMatrixNN, name: str) -> tuple[History | None, Callback]:
        """Bring a new network up to its checkpoint. Returns its history, and a saving callback."""
        path = self.out.with_name(f"{self.out.name}.{name}.checkpoint")
        history = self._restore(path, net) if self.resume and path.exists() else None
        due = time.monotonic() + self.seconds

        def save(model: MlpMatrixNN, history: History) -> None:
            nonlocal due
            # With early stopping only a best epoch is saved, so one set of weights is enough.
            if (now := time.monotonic()) >= due and history.best_epoch in (None, len(history.loss)):
                model.notes["checkpoint"] = {
                    "run": self.run,
                    "history": dataclasses.asdict(history),
                }
                try:
                    model.save(path)
                finally:
                    del model.notes["checkpoint"]
                due = now + (
                    self.seconds and max(self.seconds, (time.monotonic() - now) / TIME_SHARE)
                )

        return history, save

    def _restore(self, path: Path, fresh: MlpMatrixNN) -> History:
        net = load(path, fresh.backend)
        try:
            saved = net.notes.pop("checkpoint")
            run, history = dict(saved["run"]), History(**saved["history"])
        except (KeyError, TypeError, ValueError):
            raise ModelFileError(f"{path} is not a checkpoint: run without --resume") from None
        if changed := [key for key, value in self.run.items() if run.get(key) != value]:
            raise ConfigError(
                f"the checkpoint was made with other settings ({', '.join(changed)}): "
                "repeat the first command with --resume, or start again without it"
            )
        fresh._take_state(net)
        return history
