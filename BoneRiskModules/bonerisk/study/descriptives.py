"""A paper's first table: each measure's mean and spread, group by group."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from bonerisk.io.records import Row, plain
from bonerisk.report.blocks import Column, Section, Table, shown

# A column with more values than this is no grouping, and is passed over.
_GROUPING_COLUMNS = ("group", "label", "visit", "method")
_MOST_VALUES = 8


def describe(rows: Sequence[Row], columns: Sequence[Column]) -> list[Row]:
    """A row per measure and group. A person's rows, such as two hips, are averaged first, so each counts once."""
    groups = _groups([row for row in rows if not row.get("error")])
    described: list[Row] = []
    for column in columns:
        for group, members in groups.items():
            if values := _per_person(members, column.name):
                described.append({"measure": column.name, "unit": column.unit, "group": group, **_figures(values)})
    return described


def descriptive_section(described: Sequence[Row], columns: Iterable[Column]) -> Section:
    """The headline measures, with a column per group."""
    table = {column.name: {"Measure": column.heading} for column in columns if column.headline}
    for row in described:
        if row["measure"] in table:
            table[row["measure"]][row["group"]] = f"{shown(row['mean'])} ± {shown(row['sd'])} ({row['subjects']:,})"
    caption = "Mean ± SD (subjects). descriptives.csv has every measure, with its median and quartiles."
    return Section("By group", [Table([row for row in table.values() if len(row) > 1], caption=caption)])


def _groups(rows: Sequence[Row]) -> dict[str, list[Row]]:
    names = [name for name in _GROUPING_COLUMNS if 1 < len({_text(row, name) for row in rows}) <= _MOST_VALUES]
    groups = defaultdict(list)
    for row in rows:
        groups[", ".join(f"{name} {_text(row, name) or 'unknown'}" for name in names) or "all"].append(row)
    return dict(sorted(groups.items()))


def _text(row: Row, name: str) -> str:
    return str(row.get(name) or "").casefold()


def _per_person(rows: Sequence[Row], name: str) -> list[float]:
    values = defaultdict(list)
    for row in rows:
        if isinstance(value := plain(row.get(name)), int | float):
            values[row["subject"]].append(value)
    return [sum(own) / len(own) for own in values.values()]


def _figures(values: Sequence[float]) -> Row:
    lower, median, upper = np.percentile(values, [25, 50, 75])
    return {
        "subjects": len(values),
        "mean": np.mean(values),
        "sd": np.std(values, ddof=1) if len(values) > 1 else None,
        "median": median,
        "lower_quartile": lower,
        "upper_quartile": upper,
    }
