"""`nunn demo`."""

import click

from nunn.cli.terminal import backend_option, note, say
from nunn.images.folders import SAMPLE
from nunn.images.run import ImageConfig, ImageRun
from nunn.runs.trainer import Monitoring


@click.command()
@backend_option
def demo(backend: str | None) -> None:
    """Train on a bundled sample of handwritten digits."""
    run = ImageRun(SAMPLE, ImageConfig(backend=backend))
    model = run.model
    count = len(run.images.labels)
    note(f"Training on {count:,} digits from MNIST (LeCun, Cortes and Burges)")
    run.train(Monitoring(progress=None))
    [history] = run.histories
    [review] = run.reviews()
    scores = review.scored[0].outcome.scores
    epochs = len(history.loss)
    seconds = sum(history.seconds)
    say(f"network   {'-'.join(map(str, model.sizes))}")
    say(f"backend   {model.backend.name} ({model.backend.device})")
    say(f"speed     {epochs} epochs in {seconds:.2f} s, {epochs * count / seconds:,.0f} images/s")
    say(f"accuracy  {scores['accuracy']:.1%} on {scores['rows']:,} held-out digits")
    note("Next, all of MNIST: nunn train mnist --out model.json")
