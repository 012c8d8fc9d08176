"""`nunn train`."""

import sys
import zlib
from pathlib import Path
from typing import Any

import click
import numpy as np

from nunn.cli.checkpoint import Checkpoints
from nunn.cli.config import TrainConfig, read_config
from nunn.cli.image_job import ImageJob, locate
from nunn.cli.terminal import backend_option, note
from nunn.errors import FileError
from nunn.files import check_writable
from nunn.models.history import History


def check_output(out: Path, *inputs: Path) -> None:
    """Fail before the work if its result could not be written, or would replace what it reads."""
    check_writable(out)
    if out.exists() and any(out.samefile(file) for file in inputs if file.exists()):
        raise FileError(f"{out} is an input of this command: choose another file to write")


def _report_epoch(_: object, history: History) -> None:
    line = f"epoch {len(history.loss):3d}  loss {history.loss[-1]:.4f}"
    if history.validation_loss:
        line += f"  validation {history.validation_loss[-1]:.4f}"
    if not sys.stderr.isatty():  # a terminal has the progress bar
        note(f"{line}  {history.seconds[-1]:.2f} s")


def _train_images(config: TrainConfig, folder: Path, out: Path, resume: bool, every: float) -> None:
    job = ImageJob(config, folder)
    run = config.model_dump(mode="json", exclude={"data", "out", "backend"})
    run["data"] = zlib.crc32(np.ascontiguousarray(job.pixels).data, zlib.crc32(job.labels.data))
    checkpoints = Checkpoints(out, run, every)
    model, earlier = checkpoints.restore(job.model.backend) if resume else (job.model, None)
    note(
        f"Training {model} on {len(job.labels):,} images "
        f"with backend {model.backend.name} ({model.backend.device})"
    )
    try:
        history = model.fit(**job.arguments, callbacks=[_report_epoch, checkpoints], resume=earlier)
    except KeyboardInterrupt:
        partial = out.with_suffix(f".interrupted{out.suffix}") if out.exists() else out
        model.save(partial)
        note(f"\nInterrupted. What was learned so far is in {partial}")
        raise
    model.save(out)
    checkpoints.remove()
    note(f"Trained {len(history.loss)} epochs in {sum(history.seconds):.1f} s. Saved {out}")


@click.command()
@click.argument("source", metavar="DATA|CONFIG.toml")
@click.option("--out", metavar="MODEL", help="The model file to write.  [default: model.json]")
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
@click.option("--seed", type=click.IntRange(0), help="Fixes weights and shuffles.  [default: 0]")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint of a run that was stopped.")
@click.option(
    "--checkpoint-seconds",
    type=click.FloatRange(0),
    default=5,
    show_default=True,
    help="The least time between checkpoints.",
)
def train(source: str, resume: bool, checkpoint_seconds: float, **flags: Any) -> None:
    """Train a model on a folder of IDX files, on `mnist`, or as a config file says."""
    config = read_config(source, flags)
    out = Path(config.out)
    check_writable(out)
    data = locate(config.data)
    check_output(out, Path(source), *(data.glob("*idx*") if data.is_dir() else [data]))
    _train_images(config, data, out, resume, checkpoint_seconds)
