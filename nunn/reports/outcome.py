"""What a model predicted for one target, beside the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nunn.backend import Array
from nunn.reports.scores import classification_scores, regression_scores


@dataclass(frozen=True)
class Outcome:
    """With `classes`, `predicted` and `actual` are class numbers. Otherwise they are values."""

    name: str
    predicted: Array
    actual: Array | None = None
    classes: Sequence[Any] | None = None
    probabilities: Array | None = None
    images: Array | None = None

    def scores(self) -> dict[str, Any]:
        """The measures that suit this kind of target."""
        assert self.actual is not None
        if self.classes is None or self.probabilities is None:
            return regression_scores(self.actual, self.predicted)
        return classification_scores(self.actual, self.predicted, self.probabilities, self.classes)
