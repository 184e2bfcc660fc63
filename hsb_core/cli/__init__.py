"""The command line. It imports little until a command runs, so that `--help` is quick."""

import gc
import io
import logging
import sys

import typer

from hsb_core.cli import catalogues, commands, labelling
from hsb_core.errors import HsbError

app = commands.app
app.command()(labelling.label)
app.add_typer(catalogues.recipes, name="recipes")
app.add_typer(catalogues.plugins, name="plugins")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        typer.echo(prefix + record.getMessage(), file=sys.stderr)


def main() -> None:
    log = logging.getLogger("hsb")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [_Messages()], False
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a class name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # Collecting while numba loads costs a tenth of a short run.
    try:
        app(prog_name="hsb")
    except MemoryError:
        log.error("there is not enough memory; try a lower --jobs, or smaller images")
        sys.exit(2)
    except (HsbError, OSError) as problem:
        log.error("%s", problem)
        sys.exit(2)
    finally:
        gc.freeze()  # Spares the interpreter a last walk over everything.
