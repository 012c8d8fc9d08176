"""The `nunn` command: its subcommands, and how failures become exit statuses."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import click

from nunn import __version__
from nunn.backend.entry import OWNS_STDOUT
from nunn.cli import check, demo, digits, export, inspect, listing, predict, scoring, topo, train
from nunn.cli.terminal import note
from nunn.errors import NunnError
from nunn.remedies import speaking


@click.group(
    commands=[
        demo.demo,
        train.train,
        scoring.evaluate,
        scoring.explain,
        predict.predict,
        listing.backends,
        listing.plugins,
        check.check,
        inspect.inspect,
        export.export,
        topo.topo,
        digits.ocr,
        digits.draw,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="nunn")
def nunn() -> None:
    """Train and run multilayer perceptrons. Start with `nunn demo`."""


def run(command: click.Command, arguments: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0, 1 for a failure, 2 for wrong usage or 130 for Ctrl-C."""
    token = OWNS_STDOUT.set(True)
    try:
        with warnings.catch_warnings(), speaking("command"):
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            warnings.filterwarnings("ignore", module="PIL")  # of odd EXIF, and of sizes we refuse
            return int(command.main(arguments, command.name, standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return 130
    except (NunnError, OSError) as error:
        note(f"Error: {error}")
    except MemoryError:
        note("Error: out of memory. Use a smaller network, batch or data set")
    finally:
        OWNS_STDOUT.reset(token)
    return 1


def _write_utf8() -> None:
    """Write UTF-8 to files and pipes. Windows would use a code page with few letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")


def main() -> NoReturn:
    """The entry point of `nunn`."""
    _write_utf8()
    sys.exit(run(nunn))


def topo_main() -> NoReturn:
    """The entry point of `nunn_topo`."""
    _write_utf8()
    sys.exit(run(topo.nunn_topo))
