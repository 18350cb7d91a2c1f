"""Writing sections as one HTML file that needs no network and runs no script."""

import base64
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import jinja2

from bonerisk import __version__
from bonerisk.io.atomic import atomic
from bonerisk.io.records import column_names
from bonerisk.report.blocks import Column, Section, Table, shown

# Browsers crawl on longer tables, and the CSV files hold every row.
MOST_ROWS = 500


def write_report(path: Path, title: str, subtitle: str, sections: Iterable[Section]) -> None:
    page = _template().stream(title=title, subtitle=subtitle, sections=sections)
    with atomic(path) as partial:
        page.dump(str(partial), encoding="utf-8")


def _columns(table: Table) -> list[tuple[Column, bool]]:
    """The columns that some row has, each with whether it holds numbers."""
    names = column_names(table.rows)
    columns = [column for column in table.columns if column.name in names] or [Column(n, n) for n in names]
    rows = table.rows[:MOST_ROWS]
    return [(column, not any(isinstance(row.get(column.name), str) for row in rows)) for column in columns]


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bonerisk.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        shown=shown,
        columns=_columns,
        kind=lambda block: type(block).__name__,
        base64=lambda data: base64.b64encode(data).decode(),
    )
    return environment.get_template("page.html", globals={"version": __version__, "most_rows": MOST_ROWS})
