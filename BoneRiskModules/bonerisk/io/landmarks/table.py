"""Landmark tables: a row per vertebra, with `sa_x`, `sa_y` ... `ip_y`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bonerisk.io.landmarks.record import ANNOTATION_COLUMNS, LEVELS, POINTS, Landmarks, is_other_level, parse_level
from bonerisk.io.names import subject_names
from bonerisk.io.records import Row
from bonerisk.io.tables.cells import column_unit
from bonerisk.io.tables.fields import read_field
from bonerisk.io.tables.problems import quoted
from bonerisk.io.tables.reading import read_table
from bonerisk.io.tables.table import Table

_PLANAR = [f"{point}_{axis}" for point in POINTS for axis in "xy"]
_SPINE_COLUMNS = (*ANNOTATION_COLUMNS, "sex")


def read_landmark_table(path: Path) -> list[Landmarks]:
    """An annotation for each subject, visit, reader and image, in the order first met."""
    table = read_table(path, ["level", *_PLANAR], ["subject", *_SPINE_COLUMNS])
    axes = "xyz" if all(f"{point}_z" in table.columns for point in POINTS) else "xy"
    coordinates = [f"{point}_{axis}" for point in POINTS for axis in axes]
    points = np.column_stack([table.numbers(name) for name in coordinates]).reshape(-1, len(POINTS), len(axes))
    points[np.isnan(points).any(axis=-1)] = np.nan
    cells = {
        name: read_field(table, name, is_covariate=False)
        for name in table.columns
        if name not in ("subject", "level", "unit", *coordinates)
    }
    spines = _rows_by_spine(table, cells)
    units = [(unit or column_unit(table.headings["sa_x"])).lower() for unit in table.texts("unit")]
    others = [name for name in cells if name not in _SPINE_COLUMNS]

    annotations = []
    for (subject, *_), rows in spines.items():
        levels = tuple(level for level in LEVELS if level in rows)
        unknown = [level for level in rows if level not in levels]
        beyond = tuple(filter(is_other_level, unknown))
        misspelt = [level for level in unknown if level not in beyond]
        fields = {
            name: _common_cell(table, name, cells[name], [*rows.values()]) for name in _SPINE_COLUMNS if name in cells
        }
        annotations.append(
            Landmarks(
                subject,
                levels,
                points[[rows[level] for level in levels]],
                "mm" if all(units[row] == "mm" for row in rows.values()) else "",
                fields,
                {level: {name: cells[name][row] for name in others} for level, row in rows.items()},
                {level: f"The level {quoted(level)} is not one of T1 to L5." for level in misspelt},
                beyond,
            )
        )
    table.problems.raise_any()
    return annotations


def landmark_rows(annotations: Sequence[Landmarks]) -> list[Row]:
    """The rows from which `read_landmark_table` gives the annotations back."""
    solid = any(item.points.shape[-1] == 3 for item in annotations)
    names = [f"{point}_{axis}" for point in POINTS for axis in ("xyz" if solid else "xy")]
    return [
        {"subject": item.subject, "level": level}
        | dict(zip(names, points.ravel().tolist(), strict=True))
        | ({"unit": item.unit} if item.unit else {})
        | {**item.fields, **item.level_fields.get(level, {})}
        for item in annotations
        for level, points in zip(item.levels, item.in_3d() if solid else item.points, strict=True)
    ]


def _rows_by_spine(table: Table, cells: dict[str, list[str]]) -> dict[tuple[str, ...], dict[str, int]]:
    """For each annotation, the index of each level's row."""
    subjects = table.subjects() or subject_names([table.path]) * len(table)
    keys = zip(subjects, *(cells[name] for name in ANNOTATION_COLUMNS if name in cells), strict=True)
    written = table.texts("level")
    usual = {text: parse_level(text) or text for text in set(written)}
    spines: dict[tuple[str, ...], dict[str, int]] = {}
    for index, (row, key, text) in enumerate(zip(table.rows, keys, written, strict=True)):
        if not key[0] or not text:
            table.problems.add(row, f"It has no {'level' if key[0] else 'subject'}.")
        elif (first := spines.setdefault(key, {}).setdefault(usual[text], index)) != index:
            table.problems.add(
                row,
                f"It is a duplicate of row {table.rows[first]}: {quoted(usual[text])} of subject {quoted(key[0])}. "
                "Tell them apart by subject, visit or reader.",
            )
    return spines


def _common_cell(table: Table, name: str, cells: list[str], rows: list[int]) -> str:
    """What a spine's rows say, of which some may be blank."""
    first = next(filter(None, (cells[row] for row in rows)), "")
    for row in rows:
        if cells[row] not in ("", first):
            table.problems.add(table.rows[row], f"Its {name} differs from that of the subject's other vertebrae.")
    return first
