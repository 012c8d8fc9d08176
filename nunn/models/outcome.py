"""What a model predicted for one target, beside the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nunn.backend import Array
from nunn.examples.labels import predicted_numbers
from nunn.models.scores import as_probabilities, classification_scores, regression_scores


@dataclass(frozen=True)
class Outcome:
    """With `classes`, `predicted` and `actual` are class numbers. Otherwise they are values."""

    name: str
    predicted: Array
    actual: Array | None = None
    classes: Sequence[Any] | None = None
    probabilities: Array | None = None
    images: Array | None = None

    @classmethod
    def of_classifier(
        cls,
        classes: Sequence[Any] | None,
        outputs: Array,
        actual: Array | None,
        name: str = "label",
    ) -> "Outcome":
        """From a classifier's outputs. With no `classes`, they are numbered."""
        labels = classes or range(max(2, outputs.shape[1]))
        return cls(name, predicted_numbers(outputs), actual, labels, as_probabilities(outputs))

    def scores(self) -> dict[str, Any]:
        """The measures that suit this kind of target."""
        assert self.actual is not None
        if self.classes is None or self.probabilities is None:
            return regression_scores(self.actual, self.predicted)
        return classification_scores(self.actual, self.predicted, self.probabilities, self.classes)

    def summary(self) -> str:
        """The main scores, in words."""
        scores = self.scores()
        if self.classes is not None:
            return f"accuracy {scores['accuracy']:.2%}, log loss {scores['log_loss']:.3g}"
        fit = "" if scores["r2"] is None else f", R² {scores['r2']:.3f}"
        return f"RMSE {scores['rmse']:.4g}, MAE {scores['mae']:.4g}{fit}"
