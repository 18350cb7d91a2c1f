"""What a command shows in the terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from bonerisk.progress import Progress, silent

if TYPE_CHECKING:
    from bonerisk.study.run import Results

_MOST_ROWS = 15


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error, from the first report on, unless that is a file or a pipe."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.BarColumn(), bars.TaskProgressColumn(), bars.TextColumn("{task.description}", markup=False)
    bar = bars.Progress(*columns, console=Console(stderr=True), transient=True)
    task = bar.add_task("", total=1)

    def show(fraction: float, message: str) -> None:
        bar.start()
        bar.update(task, completed=fraction, description=message)

    try:
        yield show
    finally:
        bar.stop()


def show_results(results: "Results") -> int:
    """Print the headline figures and where the report is, and return the exit status."""
    from bonerisk.report.blocks import shown
    from bonerisk.study.overview import failure_list, row_part

    headlines = [column for column in results.columns if column.headline]
    for row in results.rows if len(results.rows) <= _MOST_ROWS else ():
        figures = [f"{c.label} {shown(row[c.name])} {c.unit}".strip() for c in headlines if row.get(c.name) is not None]
        if figures:
            typer.echo(f"{row.get('subject', '')} {row_part(row)}".strip() + f": {', '.join(figures)}")
    for line in filter(None, [results.summary.get("headline"), *results.summary.get("notes", ())]):
        typer.echo(line)
    typer.echo(f"Report: {results.folder / 'report.html'}")
    if not results.failures:
        return 0
    count = len(results.failures)
    typer.echo(
        f"bonerisk: {count:,} could not be analysed; the rest are done.\n{failure_list(results.failures)}",
        err=True,
    )
    return 1
