"""What scikit-learn's MLP calls things, and what to say here instead."""

from collections.abc import Iterable
from functools import wraps
from typing import Any, TypeVar

from nunn.errors import KeywordError
from nunn.settings import checks_keywords

Estimator = TypeVar("Estimator")

_NAMES = {
    "identity": "linear",
    "logistic": "sigmoid",
    "squared_error": "mse",
    "log_loss": "cross_entropy",
}

_WITH_MOMENTUM = "Use optimizer='sgd:momentum=0.9', whose momentum is the plain kind"
ARGUMENTS = {
    "solver": "Use optimizer='adam' or 'sgd', or refine='lbfgs'",
    "alpha": "Did you mean 'weight_decay'? It is on another scale: try 0.01 to 1",
    "learning_rate_init": "Did you mean 'learning_rate'?",
    "max_iter": "Did you mean 'epochs'?",
    "max_fun": "Use refine='lbfgs:iterations=500'",
    "early_stopping": "It is on unless folds=1, and patience says when it stops",
    "validation_fraction": "Use folds, each of which is held out in turn: 10 for a tenth",
    "n_iter_no_change": "Did you mean 'patience'?",
    "tol": "Training keeps its best epoch on held-out rows, and patience says when it stops",
    "momentum": _WITH_MOMENTUM,
    "nesterovs_momentum": _WITH_MOMENTUM,
    "beta_1": "Use optimizer='adam:beta1=0.9'",
    "beta_2": "Use optimizer='adam:beta2=0.999'",
    "epsilon": "Use optimizer='adam:epsilon=1e-8'",
    "power_t": "Use schedule='decay:factor=0.9'",
    "shuffle": "Leave it out, since every epoch is shuffled",
    "verbose": "Use progress=True",
    "warm_start": "Use partial_fit",
}


def in_our_words(choice: Any) -> Any:
    """An activation or a loss."""
    return _NAMES.get(choice, choice) if isinstance(choice, str) else choice


def refuse_their_names(keywords: Iterable[str], estimator: Any) -> None:
    """Raise an error that gives nunn's way, for an argument of scikit-learn's MLP."""
    for keyword in keywords:
        if keyword in ARGUMENTS and not hasattr(estimator, keyword):
            raise KeywordError(
                f"{type(estimator).__name__} has no argument '{keyword}'. {ARGUMENTS[keyword]}"
            )


def explains_keywords(kind: type[Estimator]) -> type[Estimator]:
    """Makes an estimator's constructor say what to use in place of a wrong keyword."""
    construct = checks_keywords(kind.__init__)

    @wraps(construct)
    def explained(estimator: Estimator, *arguments: Any, **keywords: Any) -> None:
        refuse_their_names(keywords, estimator)
        construct(estimator, *arguments, **keywords)

    kind.__init__ = explained  # type: ignore[method-assign, assignment]
    return kind
