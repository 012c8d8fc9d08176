"""`nunn train`."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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
from nunn.cli.terminal import backend_option, columns, file_options, note, port_option, say, tell
from nunn.cli.train_report import say_reviews, write_report
from nunn.errors import ConfigError, ModelFileError
from nunn.files import check_writable
from nunn.formats.loading import load
from nunn.images.model import ImageModel
from nunn.images.run import ImageRun
from nunn.pages.run_view import RunView
from nunn.remedies import speaking
from nunn.runs.checkpoints import Checkpoints
from nunn.runs.job import FitJob
from nunn.runs.run import ModelType, Run
from nunn.runs.trainer import Monitoring
from nunn.tables.config import MAX_EFFORT
from nunn.tables.fit import TableRun
from nunn.tables.io.files import large_blocks, read_whole
from nunn.tables.io.layout import Expected
from nunn.tables.io.spilled import SpilledTable, join_or_spill
from nunn.tables.model import TableModel
from nunn.tables.preparation.large_tables import prepare_large
from nunn.tables.preparation.prepare import prepare
from nunn.training.history import History
from nunn.training.progress_bar import has_terminal


def _saved_model(config: TrainConfig, kind: type[ModelType], data: str) -> ModelType | None:
    """The model to warm start from, if the config names one."""
    if config.from_model is None:
        return None
    model = load(config.from_model, config.backend)
    if not isinstance(model, kind):
        raise ConfigError(
            f"{config.from_model} was not trained on {data}: give data of its own kind, or train "
            "a new model"
        )
    return model


def _image_run(config: TrainConfig, data: Path, validation: float | Path | None) -> ImageRun:
    config.refuse(TABLE_KEYS, "images")
    return ImageRun(data, config, validation, _saved_model(config, ImageModel, "images"))


def _table_run(config: TrainConfig, data: Path, validation: float | Path | None) -> TableRun:
    config.refuse({"augment"}, "a table")
    start = _saved_model(config, TableModel, "a table")
    blocks = large_blocks(data, config, start.schema.expected() if start else None)
    source = join_or_spill(blocks, needs_memory=bool(start or config.refine))
    table = source.sample if isinstance(source, SpilledTable) else source
    targets = [config.target] if isinstance(config.target, str) else config.target
    if not (targets := targets or [each.name for each in (start.targets if start else [])]):
        raise ConfigError(
            "name the column to predict with --target. Choose from: "
            f"{', '.join(table.columns):.400}"
        )
    expected = Expected(targets, table.has_names)
    held_out = (
        read_whole(validation, config, expected) if isinstance(validation, Path) else validation
    )
    if isinstance(source, SpilledTable):
        run = TableRun(prepare_large(source, targets, config, held_out))
    else:
        run = TableRun(prepare(table, targets, config, validation=held_out, start=start))
    note(columns([("column", "read as"), *run.model.describe()]) + "\n")
    return run


def _check_outputs(config: TrainConfig, inputs: list[Path], outputs: list[Path]) -> None:
    """A model may replace the one that it goes on from, but only if `out` says so."""
    taken = list(inputs)
    for file in outputs:
        is_asked_for = file == outputs[0] and "out" in config.model_fields_set
        start = [Path(config.from_model)] if config.from_model and not is_asked_for else []
        check_output(file, *taken, *start)
        taken.append(file)


def _note_epoch(_: FitJob, history: History) -> None:
    line = f"epoch {len(history.loss):3d}  loss {history.loss[-1]:.4f}"
    if history.validation_loss:
        line += f"  validation {history.validation_loss[-1]:.4f}"
    if not has_terminal():  # a terminal has the progress bar
        note(f"{line}  {history.seconds[-1]:.2f} s")


def _note_network(job: FitJob, history: History) -> None:
    if not has_terminal():
        note(f"network {job.name}  {len(history.loss)} epochs  {sum(history.seconds):.1f} s")


@contextmanager
def _monitored(
    run: Run[Any], checkpoints: Checkpoints, data: str, port: int | None
) -> Iterator[Monitoring]:
    """The run's monitoring. With a `port`, a page shows the networks as they train."""
    if isinstance(run, TableRun):
        monitoring = Monitoring(checkpoints, on_finish=_note_network, progress=None)
    else:
        monitoring = Monitoring(checkpoints, watchers=[_note_epoch], progress=None)
    with ExitStack() as stack:
        if port is not None:
            view = RunView(run, data, port=port, open_browser=has_terminal())
            monitoring.watchers = [*monitoring.watchers, stack.enter_context(view).after_epoch]
            note(f"Watch at {view.url}")
        yield monitoring


def _save_interrupted(run: Run[Any], out: Path) -> None:
    if isinstance(run, TableRun) and not run.model.ensembles:  # Ctrl-C came twice
        return
    file = out.with_suffix(f".interrupted{out.suffix}") if out.exists() else out
    run.model.notes["training"] = {"stopped_by": "interrupt"}
    run.model.save(file)
    note(f"\nInterrupted. What was learned so far is in {file}")
    if isinstance(run, TableRun) and run.model.unfinished:
        note(run.model.describe_unfinished())
        if run.config.max_parameters:
            note("Those are not distilled yet, so they exceed max_parameters: finish with --resume")


def _save(run: Run[Any], config: TrainConfig, *, optimizer_state: bool) -> None:
    run.model.notes["training"] = {"data": Path(config.data).name, **run.summary()}
    run.model.save(config.out, optimizer_state=optimizer_state)
    reloaded = load(config.out, run.jobs[0].net.backend)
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
    help="number, category, boolean, date, time, duration, text, vector, ignore, or a plugin's.",
)
@file_options
@click.option("--data", metavar="DATA", help="Use this data in place of the config file's.")
@backend_option
@click.option(
    "--effort",
    type=click.IntRange(0, MAX_EFFORT),
    help="For a table: 0 is quick, and more tries more networks.  [default: 1]",
)
@click.option(
    "--candidate",
    "candidates",
    metavar="NAME",
    multiple=True,
    help="For a table: a kind of network to try, in place of the default portfolio.",
)
@click.option(
    "--metric",
    metavar="NAME",
    help="For a table: what chooses the epochs and the ensemble, such as auc.  [default: the loss]",
)
@click.option("--epochs", type=click.IntRange(1), help="Passes over the data.")
@click.option("--batch-size", type=click.IntRange(1), help="Rows in each update.")
@click.option("--optimizer", metavar="NAME", help="As in adam, or sgd:learning_rate=0.1.")
@click.option("--loss", metavar="NAME", help="As in mse, or huber:delta=2.")
@click.option(
    "--group",
    metavar="COLUMN",
    multiple=True,
    help="Keep rows with the same value in this column on one side of every split.",
)
@click.option(
    "--time",
    metavar="COLUMN",
    multiple=True,
    help="Split the rows by time, and score on the latest ones.",
)
@click.option("--validation", metavar="SHARE|FILE", help="Rows to hold out, and to score on.")
@click.option(
    "--folds", type=click.IntRange(1), help="The folds of a table's cross-validation.  [default: 5]"
)
@click.option(
    "--refine",
    metavar="[METHOD]",
    is_flag=False,
    flag_value="auto",
    help="For a table: one small, smooth network, fitted closely. Put it after DATA.",
)
@click.option(
    "--max-parameters",
    type=click.IntRange(1),
    help="For a table: distil the ensemble into one network of at most this size.",
)
@click.option(
    "--class-weight",
    metavar="balanced|LABEL=WEIGHT",
    multiple=True,
    help="Give rare classes more weight in training.",
)
@click.option(
    "--from", "from_model", metavar="MODEL", help="Train this saved model further (a warm start)."
)
@click.option(
    "--patience", type=click.IntRange(1), help="Stop this many epochs after the best one."
)
@click.option("--augment", flag_value=True, default=None, help="Shift, rotate and scale images.")
@click.option("--seed", type=click.IntRange(0), help="Fixes weights and shuffles.  [default: 0]")
@click.option(
    "--no-optimizer-state", is_flag=True, help="Leave the optimizer's moments out of the file."
)
@click.option("--report", type=Path, metavar="FILE.html", help="Write a page about the run.")
@click.option("--history", "csv", type=Path, metavar="FILE.csv", help="Write each epoch's losses.")
@click.option("--watch", is_flag=True, help="Serve a page that redraws during training.")
@port_option
@click.option("--resume", is_flag=True, help="Continue a stopped run from its checkpoints.")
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
    no_optimizer_state: bool,
    checkpoint_seconds: float,
    **flags: Any,
) -> None:
    """Train a model on a table, a folder of IDX files or `mnist`, or as a config file says."""
    config = read_config(source, flags)
    out = Path(config.out)
    check_writable(out)
    data = locate(config.data)
    validation = config.located_validation()
    inputs = [Path(source), *data_files(data)]
    if isinstance(validation, Path):
        inputs += data_files(validation)
    _check_outputs(config, inputs, list(filter(None, [out, report, csv])))

    name = Path(config.data).name
    started = time.monotonic()
    if is_config(source):
        click.get_current_context().with_resource(speaking("config"))
    run: Run[Any] = (_image_run if holds_images(data) else _table_run)(config, data, validation)
    tell(run.notices)
    told = len(run.notices)
    settings = config.model_dump(mode="json", exclude={"data", "out", "backend", "n_jobs"})
    checkpoints = Checkpoints(out, settings | {"data": run.fingerprint()}, checkpoint_seconds)
    if resume:
        run.resume(checkpoints)
    backend = run.jobs[0].net.backend
    note(f"Training {run.model} with backend {backend.name} ({backend.device})")
    try:
        with _monitored(run, checkpoints, name, port if watch else None) as monitoring:
            run.train(monitoring)
            _save(run, config, optimizer_state=not no_optimizer_state)
    except KeyboardInterrupt:
        _save_interrupted(run, out)
        raise
    checkpoints.remove()

    seconds = time.monotonic() - started
    say(f"Saved {out} after {seconds:.1f} s. The file was read back, and predicts the same.")
    if isinstance(run, TableRun):
        for line in run.describe_ensembles():
            say(f"{'Student' if config.max_parameters else 'Ensemble weights'} {line}.")
    reviews = run.reviews()
    say_reviews(reviews)
    tell(run.notices[told:], say)
    if csv:
        reviews[0].history.save_csv(csv)
    if report:
        write_report(report, run, reviews, out.name, name, seconds)
