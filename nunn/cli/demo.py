"""`nunn demo`."""

import click

from nunn.cli.config import TrainConfig
from nunn.cli.image_job import ImageJob
from nunn.cli.terminal import backend_option, note, say
from nunn.images.folders import SAMPLE, image_outcome, read_images


@click.command()
@backend_option
def demo(backend: str | None) -> None:
    """Train on a bundled sample of handwritten digits."""
    job = ImageJob(TrainConfig(data=str(SAMPLE), backend=backend), SAMPLE)
    model, count = job.model, len(job.images.labels)
    note(f"Training on {count:,} digits from MNIST (LeCun, Cortes and Burges)")
    history = model.fit(**job.arguments)
    scores = image_outcome(model, *read_images(SAMPLE, "test")).scores()
    epochs, seconds = len(history.loss), sum(history.seconds)
    say(f"network   {'-'.join(map(str, model.sizes))}")
    say(f"backend   {model.backend.name} ({model.backend.device})")
    say(f"speed     {epochs} epochs in {seconds:.2f} s, {epochs * count / seconds:,.0f} images/s")
    say(f"accuracy  {scores['accuracy']:.1%} on {scores['rows']:,} held-out digits")
    note("Next, all of MNIST: nunn train mnist --out model.json")
