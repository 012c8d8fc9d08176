"""What a run has to say of one target."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from nunn.formulas import Schedule
from nunn.formulas.schedules import Cosine
from nunn.models.outcome import Outcome
from nunn.plugins.registry import resolve
from nunn.reports.curve_findings import FLAT, IMPROVING, NOISY, TOO_SHORT
from nunn.reports.diagnosis import OUT_OF_REACH, Examination
from nunn.reports.findings import NO_BETTER, Diagnosis, Finding
from nunn.reports.score_findings import against_the_baseline
from nunn.runs.job import FitJob
from nunn.training.history import History

EXACT_FIT = 1e-8  # as a share of the baseline's loss
_EXPLAINS_A_POOR_SCORE = {OUT_OF_REACH, TOO_SHORT, NOISY, FLAT, IMPROVING}


class Scored(NamedTuple):
    """A target's outcome on some rows."""

    rows: str  # which they are, in words
    outcome: Outcome
    row_name: Callable[[int], str]  # how a user finds one of them, from its place in the outcome


class Review(NamedTuple):
    """One target's scores and diagnosis. `job` is a network whose curves are typical."""

    scored: list[Scored]  # the fairest comes first
    diagnosis: Diagnosis
    job: FitJob
    history: History
    ensemble: str = ""  # each candidate's share, if there was a choice
    student: FitJob | None = None  # which is kept, if `job` only taught it

    @property
    def target(self) -> str:
        """The target's name."""
        return self.scored[0].outcome.name


def review(
    scored: list[Scored],
    histories: Mapping[FitJob, History],
    more: Iterable[Finding] = (),
    ensemble: str = "",
    held_out_loss: float = math.nan,
) -> Review:
    """The scores say whether anything was learned, and most of the curves how training ended."""
    first = next(iter(histories))
    training = first.training()
    examination = Examination(first.net, *training)
    shortfall = against_the_baseline(scored[0].outcome, is_weighted=training.weights is not None)
    # A curve near the baseline is no fault where the scores show a gain, as over a trend.
    settled = {NO_BETTER} if shortfall and shortfall.kind == NO_BETTER else {NO_BETTER, FLAT}
    is_annealed = isinstance(resolve(Schedule, first.arguments.schedule), Cosine)
    readings = {}
    for job, history in histories.items():
        verdicts = examination.verdicts(
            history, is_annealed=is_annealed, held_out_loss=held_out_loss
        )
        readings[job] = next(each for each in verdicts if each.kind not in settled)
    job, reading = _commonest(readings)
    outcome = scored[0].outcome
    if outcome.loss() < EXACT_FIT * outcome.baseline.loss():  # so the curves only show rounding
        reading = Finding("converged", "its errors are within rounding", "Nothing is left to learn")
    findings = [shortfall] if shortfall else []
    if not shortfall or reading.kind in _EXPLAINS_A_POOR_SCORE:
        findings.append(reading)
    findings += [*more, *examination.problems]
    verdict, *problems = findings
    return Review(scored, Diagnosis(verdict, problems), job, histories[job], ensemble)


def _commonest(readings: Mapping[FitJob, Finding]) -> tuple[FitJob, Finding]:
    """The first job that has the commonest reading, and that reading."""
    [(kind, count)] = Counter(each.kind for each in readings.values()).most_common(1)
    job, reading = next(pair for pair in readings.items() if pair[1].kind == kind)
    if len(readings) == 1:
        return job, reading
    agreement = f"this holds for {count} of {len(readings)} networks"
    evidence = f"{agreement}. In network {job.name}, {reading.evidence}"
    return job, reading._replace(evidence=evidence)
