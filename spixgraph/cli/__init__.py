"""The command line: arguments in, text out. Commands import the library only when they run."""

import atexit
import gc
import io
import sys
import warnings

import typer

from spixgraph.cli import graphs, learning, segmenting
from spixgraph.core.extras import MissingExtraError

app = typer.Typer(
    help="Superpixel graphs and learned region merging.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_COMMANDS = segmenting.segment, graphs.build, learning.train, learning.evaluate, segmenting.predict, graphs.show
for command in (*_COMMANDS, segmenting.demo):
    app.command()(command)


def main() -> None:
    # Collecting among the objects that torch makes as it loads, and again at the exit, takes a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    warnings.filterwarnings("ignore", category=FutureWarning, module="torch")  # About PyG's code, not the user's.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file name need not be printable in this encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="spixgraph")
    except (ValueError, OSError, MissingExtraError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(1)
