"""What `nunn train` says and writes of a run that has ended."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nunn.cli.terminal import say
from nunn.files import replacing
from nunn.pages.report import Heading, report_page
from nunn.reports.score_text import score_lines
from nunn.runs.review import Review
from nunn.runs.run import Run


def say_reviews(reviews: Sequence[Review]) -> None:
    """Print each target's scores, and then its diagnosis."""
    for review in reviews:
        for scored in review.scored:
            first, *others = score_lines(scored.outcome)
            count = len(scored.outcome.truth)
            say(f"{review.target}, on {scored.rows}: {first} ({count:,} scored).")
            for line in others:
                say(f"  {line}.")
        say(str(review.diagnosis))


def write_report(
    file: Path, run: Run[Any], reviews: Sequence[Review], model: str, data: str, seconds: float
) -> None:
    """Write the HTML report. `model` and `data` are the names of their files."""
    trained = f"{len(run.histories[0].loss):,} epochs"
    if len(run.jobs) > 1:
        trained = f"{len(run.jobs):,} networks"
    heading = Heading(model, data, f"{trained} in {seconds:.1f} s")
    html = report_page(heading, reviews, run.importances(), run.notices)
    with replacing(file) as stream:
        stream.write(html.encode(errors="replace"))
