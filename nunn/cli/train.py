"""`nunn train`."""

import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from nunn.cli.checkpoint import Checkpoints
from nunn.cli.config import TrainConfig, data_files, holds_images, is_config, locate, read_config
from nunn.cli.image_job import ImageJob
from nunn.cli.job import Job
from nunn.cli.outputs import check_output
from nunn.cli.table_job import TableJob
from nunn.cli.terminal import backend_option, file_options, note, port_option, say
from nunn.errors import ModelFileError
from nunn.files import check_writable, replacing
from nunn.formats.loading import load
from nunn.models.model import Callback
from nunn.pages.live import LiveView
from nunn.pages.report import report_page
from nunn.tables.remedies import speaking
from nunn.training.history import History


def _run(job: Job, checkpoints: Checkpoints, port: int | None) -> History:
    out, watchers = checkpoints.out, list[Callback]()
    with ExitStack() as stack:
        if port is not None:
            view = stack.enter_context(
                LiveView(job.arguments["x"], port=port, open_browser=sys.stderr.isatty())
            )
            watchers.append(view)
            note(f"Watch at {view.url}")
        try:
            return job.train(checkpoints, watchers)
        except KeyboardInterrupt:
            partial = out.with_suffix(f".interrupted{out.suffix}") if out.exists() else out
            job.model.save(partial)
            note(f"\nInterrupted. What was learned so far is in {partial}")
            raise


def _save(job: Job, config: TrainConfig, history: History) -> None:
    arguments, kept = job.arguments, (history.best_epoch or len(history.loss)) - 1
    job.model.notes["training"] = {
        "data": Path(config.data).name,
        "rows": len(arguments["y"]),
        **{key: arguments[key] for key in ("epochs", "batch_size", "schedule")},
        **config.model_dump(include={"augment"}, exclude_none=True),
        "stopped_by": history.stopped_by,
        "final_loss": history.loss[kept],
    }
    job.model.save(config.out)
    if job.predict_some(load(config.out, job.first.backend)) != job.predict_some(job.model):
        raise ModelFileError(
            f"{config.out} does not predict as the trained model does: check the disk"
        )


@click.command()
@click.argument("source", metavar="DATA|CONFIG.toml")
@click.option("--out", metavar="MODEL", help="The model file to write.  [default: model.json]")
@click.option("--target", metavar="COLUMN", multiple=True, help="A table's column to predict.")
@click.option("--task", help="classification or regression, if the guess is wrong.")
@click.option(
    "--column",
    metavar="NAME=KIND",
    multiple=True,
    help="number, category, boolean, date, time, duration or ignore.",
)
@file_options
@click.option("--data", metavar="DATA", help="Other data than the config file names.")
@backend_option
@click.option("--epochs", type=click.IntRange(1), help="Passes over the data.")
@click.option("--batch-size", type=click.IntRange(1), help="Rows in each update.")
@click.option("--optimizer", metavar="NAME", help="As in adam, or sgd:learning_rate=0.1.")
@click.option("--loss", metavar="NAME", help="As in mse, or huber:delta=2.")
@click.option(
    "--validation", type=click.FloatRange(0, 1, max_open=True), help="The share of rows held out."
)
@click.option(
    "--patience", type=click.IntRange(1), help="Stop this many epochs after the best one."
)
@click.option("--augment", flag_value=True, default=None, help="Shift, rotate and scale images.")
@click.option("--seed", type=click.IntRange(0), help="Fixes weights and shuffles.  [default: 0]")
@click.option("--report", type=Path, metavar="FILE.html", help="Write a page about the run.")
@click.option("--history", "csv", type=Path, metavar="FILE.csv", help="Write each epoch's losses.")
@click.option("--watch", is_flag=True, help="Serve a page that redraws during training.")
@port_option
@click.option("--resume", is_flag=True, help="Go on from the checkpoint of a run that was stopped.")
@click.option(
    "--checkpoint-seconds",
    type=click.FloatRange(0),
    default=5,
    show_default=True,
    help="The least time between checkpoints.",
)
def train(
    source: str,
    report: Path | None,
    csv: Path | None,
    watch: bool,
    port: int,
    resume: bool,
    checkpoint_seconds: float,
    **flags: Any,
) -> None:
    """Train a model on a table, a folder of IDX files or `mnist`, or as a config file says."""
    config = read_config(source, flags)
    out = Path(config.out)
    check_writable(out)
    data = locate(config.data)
    taken = [Path(source), *data_files(data)]
    for file in filter(None, [out, report, csv]):
        check_output(file, *taken)
        taken.append(file)

    started = time.monotonic()
    if is_config(source):
        click.get_current_context().with_resource(speaking("config"))
    job = ImageJob(config, data) if holds_images(data) else TableJob(config, data)
    run = config.model_dump(mode="json", exclude={"data", "out", "backend", "n_jobs"})
    checkpoints = Checkpoints(out, {**run, "data": job.fingerprint}, checkpoint_seconds, resume)
    backend = job.first.backend
    note(f"Training {job.model} with backend {backend.name} ({backend.device})")
    history = _run(job, checkpoints, port if watch else None)
    _save(job, config, history)
    checkpoints.remove()

    say(f"Saved {out} after {time.monotonic() - started:.1f} s. Reloaded, it predicts the same.")
    rows, outcomes = job.outcomes(for_report=report is not None)
    for outcome in outcomes:
        say(f"{outcome.name}, on {rows}: {outcome.summary()}.")
    diagnosis = job.diagnosis(history)
    say(str(diagnosis))
    if csv:
        history.save_csv(csv)
    if report:
        html = report_page(out.name, job.model, history, diagnosis, outcomes, rows)
        with replacing(report) as stream:
            stream.write(html.encode(errors="replace"))
