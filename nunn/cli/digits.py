"""`nunn ocr` and `nunn draw`."""

import time
from pathlib import Path

import click

from nunn.cli.outputs import check_output
from nunn.cli.terminal import backend_option, columns, json_option, note, port_option, say, say_json
from nunn.errors import DataError, FileError
from nunn.files import reading, replacing
from nunn.formats.loading import load
from nunn.pages.browser import open_page
from nunn.training.progress_bar import has_terminal


@click.command()
@click.argument("model")
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@click.option(
    "--save-input",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Save what the network saw.",
)
@backend_option
@json_option
def ocr(
    model: str, images: tuple[str, ...], folder: Path | None, backend: str | None, as_json: bool
) -> int:
    """Read one handwritten digit from each PNG or JPEG."""
    from nunn.images.handwriting import DigitReader, write_png

    reader = DigitReader(load(model, backend))
    found = []
    taken = list(map(Path, images))
    for number, file in enumerate(images, 1):
        try:
            with reading(file) as stream:
                result = reader.read(stream)
        except (DataError, FileError) as error:  # the other images are still read
            note(
                f"Error: {error}"
                if isinstance(error, FileError)
                else f"Error: cannot read {file}: {error}"
            )
            continue
        found.append((file, result))
        if folder and result.seen is not None:
            folder.mkdir(parents=True, exist_ok=True)
            check_output(out := folder / f"{number}-{Path(file).stem}.png", *taken)
            with replacing(out) as stream:
                write_png(result.seen, stream)
    if as_json:
        say_json(
            [
                {"file": file, "prediction": r.prediction, "outputs": r.outputs, "sure": r.sure}
                for file, r in found
            ]
        )
    elif found:
        rows = [["file", "digit", *reader.labels]]
        for file, (digit, outputs, sure, _) in found:
            verdict = "none (blank)" if digit is None else f"{digit}{'' if sure else ' (unsure)'}"
            rows.append([file, verdict, *(f"{output:.2f}" for output in outputs)])
        say(columns(rows))
    return int(len(found) < len(images))


@click.command()
@click.argument("model")
@backend_option
@port_option
def draw(model: str, backend: str | None, port: int) -> None:
    """Open a drawing pad that reads your digits."""
    from nunn.pages.pad import serve_pad

    server = serve_pad(load(model, backend), Path(model).name, port)
    note(f"Draw at {server.url} and press Ctrl-C to stop")
    try:
        if has_terminal():
            open_page(server.url)
        while True:
            time.sleep(60)  # on Windows, Ctrl-C ends a sleep, but no wait for a lock
    finally:
        server.close()
