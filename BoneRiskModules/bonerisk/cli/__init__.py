"""The command line. Slicer's child process runs the same commands, through `run`."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

import typer

from bonerisk import __version__
from bonerisk.analyses import ANALYSES
from bonerisk.cli.options import command, group
from bonerisk.cli.terminal import progress_bar, show_results
from bonerisk.errors import reason
from bonerisk.memory import collect_rarely
from bonerisk.progress import Progress, silent
from bonerisk.study.settings import StudySettings

if TYPE_CHECKING:
    from bonerisk.study.run import Results


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"bonerisk {__version__}")
        raise typer.Exit


def _top_options(
    _version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def demo(study: StudySettings, progress: Progress) -> "Results":
    """Make synthetic data, run every analysis on it, and write a report."""
    from bonerisk.demo import run_demo

    return run_demo(study, progress)


@cache
def _app() -> typer.Typer:
    app = group("From bone images to measurements and validated fracture-risk scores. For research, not diagnosis.")
    app.callback()(_top_options)
    command(app)(demo)
    for name in ANALYSES:
        app.add_typer(import_module(f"bonerisk.{name}.cli").app, name=name)
    return app


def run(arguments: Sequence[str], progress: Progress = silent) -> "Results":
    """Run a command in this process. It prints nothing, and raises its errors."""
    return _app()(list(arguments), standalone_mode=False, obj=progress, prog_name="bonerisk")


def main() -> None:
    collect_rarely()
    try:
        with progress_bar() as progress:
            results = run(sys.argv[1:], progress)
        # Typer answers with an exit status after --help, --version or Ctrl+C.
        sys.exit(results if isinstance(results, int) else show_results(results))
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if os.environ.get("BONERISK_TRACEBACK"):
            raise
        usage_error = getattr(error, "format_message", None)
        if message := usage_error() if usage_error else reason(error):
            typer.echo(f"bonerisk: {message}", err=True)
        sys.exit(getattr(error, "exit_code", 1))
