"""`nunn train`."""

import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from nunn.cli.config import (
    TABLE_KEYS,
    TrainConfig,
    data_files,
    holds_images,
    is_config,
    locate,
    read_config,
)
from nunn.cli.outputs import check_output
from nunn.cli.terminal import backend_option, columns, file_options, note, port_option, say
from nunn.errors import ConfigError, ModelFileError
from nunn.files import check_writable, replacing
from nunn.formats.loading import load
from nunn.images.run import ImageRun
from nunn.pages.live import LiveView
from nunn.pages.report import report_page
from nunn.runs.checkpoints import Checkpoints
from nunn.runs.member import Member
from nunn.runs.run import Run, Supervision
from nunn.tables.portfolio import MOST_EFFORT
from nunn.tables.remedies import speaking
from nunn.tables.run import TableRun
from nunn.tables.sources.files import read_whole
from nunn.training.history import History


def _new_run(config: TrainConfig, data: Path) -> Run[Any]:
    if holds_images(data):
        config.refuse(TABLE_KEYS, "images")
        return ImageRun(data, config, config.validation)
    config.refuse({"augment"}, "a table")
    table = read_whole(data, config)
    if not config.target:
        raise ConfigError(
            "name the column to predict with --target. Choose from: "
            f"{', '.join(table.columns):.400}"
        )
    targets = [config.target] if isinstance(config.target, str) else config.target
    run = TableRun(table, targets, config, validation=config.validation)
    note(columns([("column", "read as"), *run.model.describe()]) + "\n")
    return run


def _note_epoch(_: object, history: History) -> None:
    line = f"epoch {len(history.loss):3d}  loss {history.loss[-1]:.4f}"
    if history.validation_loss:
        line += f"  validation {history.validation_loss[-1]:.4f}"
    if not sys.stderr.isatty():  # a terminal has the progress bar
        note(f"{line}  {history.seconds[-1]:.2f} s")


def _note_network(member: Member, history: History) -> None:
    if not sys.stderr.isatty():
        note(f"network {member.name}  {len(history.loss)} epochs  {sum(history.seconds):.1f} s")


def _train(run: Run[Any], checkpoints: Checkpoints, port: int | None) -> None:
    """With a `port`, a page shows the first network as it trains."""
    if isinstance(run, TableRun):
        supervision = Supervision(checkpoints, on_finish=_note_network, progress=None)
    else:
        supervision = Supervision(checkpoints, watchers=[_note_epoch], progress=None)
    with ExitStack() as stack:
        if port is not None:
            view = LiveView(
                run.members[0].training().x, port=port, open_browser=sys.stderr.isatty()
            )
            supervision.watchers = [*supervision.watchers, stack.enter_context(view)]
            note(f"Watch at {view.url}")
        run.train(supervision)


def _save_interrupted(run: Run[Any], out: Path) -> None:
    if isinstance(run, TableRun) and not run.model.blends:  # Ctrl-C came twice
        return
    file = out.with_suffix(f".interrupted{out.suffix}") if out.exists() else out
    run.model.notes["training"] = {"stopped_by": "interrupt"}
    run.model.save(file)
    note(f"\nInterrupted. What was learned so far is in {file}")
    if isinstance(run, TableRun) and run.model.unfinished:
        note(run.model.describe_unfinished())


def _save(run: Run[Any], config: TrainConfig) -> None:
    run.model.notes["training"] = {"data": Path(config.data).name, **run.summary()}
    run.model.save(config.out)
    reloaded = load(config.out, run.members[0].net.backend)
    if run.predict_some(reloaded) != run.predict_some(run.model):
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
@click.option(
    "--effort",
    type=click.IntRange(0, MOST_EFFORT),
    help="For a table: 0 is quick, and more tries more networks.  [default: 1]",
)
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
    run = _new_run(config, data)
    for remark in run.remarks:
        note(remark)
    settings = config.model_dump(mode="json", exclude={"data", "out", "backend", "n_jobs"})
    checkpoints = Checkpoints(out, settings | {"data": run.fingerprint()}, checkpoint_seconds)
    if resume:
        run.resume(checkpoints)
    backend = run.members[0].net.backend
    note(f"Training {run.model} with backend {backend.name} ({backend.device})")
    try:
        _train(run, checkpoints, port if watch else None)
        _save(run, config)
    except KeyboardInterrupt:
        _save_interrupted(run, out)
        raise
    checkpoints.remove()

    say(f"Saved {out} after {time.monotonic() - started:.1f} s. Reloaded, it predicts the same.")
    if isinstance(run, TableRun):
        for line in run.describe_blends():
            say(f"Blended {line}.")
    rows, outcomes = run.scored(for_report=report is not None)
    for outcome in outcomes:
        say(f"{outcome.name}, on {rows}: {outcome.summary()}.")
    history = run.histories[0]
    diagnosis = run.diagnosis()
    say(str(diagnosis))
    if csv:
        history.save_csv(csv)
    if report:
        html = report_page(out.name, run.model, history, diagnosis, outcomes, rows)
        with replacing(report) as stream:
            stream.write(html.encode(errors="replace"))
