"""What `nunn train` needs of each kind of data."""

from abc import ABC, abstractmethod
from typing import Any

from nunn.cli.checkpoint import Checkpoints
from nunn.models.matrix import MlpMatrixNN
from nunn.models.model import Callback
from nunn.models.outcome import Outcome
from nunn.reports.diagnosis import Diagnosis, diagnose
from nunn.training.history import History


class Job(ABC):
    """A model to train. Where it has several networks, the first stands for them in reports."""

    model: Any
    first: MlpMatrixNN
    arguments: dict[str, Any]  # of the first network's `fit`
    fingerprint: int  # of the data, so that a checkpoint is not resumed on other rows

    @abstractmethod
    def train(self, checkpoints: Checkpoints, watchers: list[Callback]) -> History:
        """Train it. After Ctrl-C, `model` is what was learned so far."""

    @abstractmethod
    def outcomes(self, *, for_report: bool) -> tuple[str, list[Outcome]]:
        """Which rows are scored, and their outcomes. There may be none unless `for_report`."""

    def diagnosis(self, history: History) -> Diagnosis:
        """The reading of the first network's run."""
        return diagnose(self.first, history, self.arguments["x"], self.arguments["y"])

    @abstractmethod
    def predict_some(self, model: Any) -> bytes:
        """A model's outputs for a few of the rows."""
