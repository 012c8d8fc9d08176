"""Saving a long run as it goes, so that `--resume` ends with the bits of an unbroken one."""

import dataclasses
import time
from pathlib import Path
from typing import Any

from nunn.errors import ConfigError, MissingFileError, ModelFileError
from nunn.loading import load
from nunn.models.history import History
from nunn.models.matrix import MlpMatrixNN


class Checkpoints:
    """An epoch callback. A checkpoint is a model file with the run's history in its notes."""

    def __init__(self, out: Path, run: dict[str, Any], seconds: float) -> None:
        self.path = out.with_name(f"{out.name}.checkpoint")
        self.run, self.seconds, self.saved_at = run, seconds, time.monotonic()

    def __call__(self, model: MlpMatrixNN, history: History) -> None:
        # With early stopping, only a best epoch is saved, so no second set of weights is needed.
        is_best = history.best_epoch in (None, len(history.loss))
        if is_best and time.monotonic() - self.saved_at >= self.seconds:
            model.notes["checkpoint"] = {"run": self.run, "history": dataclasses.asdict(history)}
            try:
                model.save(self.path)
            finally:
                del model.notes["checkpoint"]
            self.saved_at = time.monotonic()

    def restore(self, backend: Any) -> tuple[MlpMatrixNN, History]:
        """The model and its history, if they belong to this same run."""
        if not self.path.exists():
            raise MissingFileError(f"there is no checkpoint at {self.path}: run without --resume")
        model = load(self.path, backend)
        try:
            saved = model.notes.pop("checkpoint")
            run, history = dict(saved["run"]), History(**saved["history"])
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ModelFileError(f"{self.path} is not a checkpoint: run without --resume") from None
        if changed := [key for key, value in self.run.items() if run.get(key) != value]:
            raise ConfigError(
                f"the checkpoint was made with other settings ({', '.join(changed)}): "
                "repeat the first command with --resume, or start again without it"
            )
        return model, history

    def remove(self) -> None:
        """Forget the run, once its model is saved."""
        self.path.unlink(missing_ok=True)
