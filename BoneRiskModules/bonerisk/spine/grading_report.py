"""The report of `spine measure`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from bonerisk.io.landmarks.record import LEVELS
from bonerisk.io.records import Row
from bonerisk.report.blocks import Block, Column, Gallery, Note, Picture, Section, Table, Text, Tile, Tiles
from bonerisk.report.charts import COLORS, chart
from bonerisk.spine import builtin
from bonerisk.spine.columns import AGREEMENT_COLUMNS, SPINE_COLUMNS, VERTEBRA_COLUMNS
from bonerisk.spine.drawing import GRADE_COLORS, grade_color, spine_svg
from bonerisk.spine.geometry import median
from bonerisk.spine.morphometry import Morphometry
from bonerisk.study.descriptives import describe, descriptive_section
from bonerisk.study.overview import IDENTITY

_MOST_DRAWN = 48
_NOTICEABLE = 0.02
_DESCRIBED = ("fractured", "wedge_ratio", "biconcave_ratio", "crush_ratio")
_LISTED = (
    *("fractured", "grade", "deformity", "wedge_ratio", "biconcave_ratio", "crush_ratio"),
    *("plain_grade", "eastell_grade", "mccloskey", "lost_fraction", "incident"),
)


def grading_sections(result: Morphometry, agreement: Sequence[Row], notes: Sequence[str]) -> list[Section]:
    alone = len(result.spines.annotations) == 1
    figures = builtin.detector_performance()
    about = Text(
        f"The verdict is a model's, which agrees with the readers of NHANES DXA scans at a cross-validated κ of "
        f"{figures['kappa']['whole spine']:.2f}; the plain 20% rule has {figures['plain_rule_kappa']:.2f}. "
        "Heights alone cannot tell a fracture from other deformities, so check the images." + _placement(result)
    )
    overview = _one_spine(result) if alone else _cohort(result)
    sections = [Section("Result", [Text(result.headline), overview[0], *map(Note, notes), *overview[1:], about])]
    if not alone:
        sections.append(_contact_sheet(result))
    if agreement:
        sections.append(Section("Agreement between readers", [Table(agreement, AGREEMENT_COLUMNS)]))
    identity = [column for column in IDENTITY if not alone or column.name == "level"]
    remarks = [Column(name, name.capitalize()) for name in ("notes", "error") if any(r.get(name) for r in result.rows)]
    columns = [*identity, *(column for column in VERTEBRA_COLUMNS if column.name in _LISTED), *remarks]
    if alone:
        return [*sections, Section("Vertebrae", [Table(result.rows, columns)])]
    worst = sorted(result.rows, key=lambda row: (not row.get("error"), -(row.get("grade") or 0)))
    return [
        *sections,
        Section("Vertebrae, errors and highest grades first", [Table(worst, columns)], folded=True),
        Section("Spines", [Table(result.spine_rows, [*IDENTITY, *SPINE_COLUMNS])], folded=True),
    ]


def level_descriptives(result: Morphometry) -> tuple[list[Row], Section]:
    """A paper's table of a cohort: each level's ratios and share of fractures, by group."""
    spines: list[dict[str, Any]] = [{**item.fields, "subject": item.subject} for item in result.spines.annotations]
    levels, columns = np.flatnonzero(np.isfinite(result.values["grade"]).any(axis=0)), []
    for level, column in product(levels, [column for column in VERTEBRA_COLUMNS if column.name in _DESCRIBED]):
        name = f"{LEVELS[level]}_{column.name}"
        columns.append(Column(name, f"{LEVELS[level]} {column.label.lower()}", headline=True))
        for row, value in zip(spines, result.values[column.name][:, level].tolist(), strict=True):
            row[name] = value
    described = describe(spines, columns)
    return described, replace(descriptive_section(described, columns), title="By level and group", folded=True)


def _placement(result: Morphometry) -> str:
    factors = median(result.values["middle_placement"])
    moved = factors[abs(factors - 1) > _NOTICEABLE]
    if not len(moved):
        return ""
    whose = "The middle heights" if len(factors) == 1 else f"In {len(moved):,} of the spines, the middle heights"
    return f" {whose} are about {np.median(moved):.0%} of what those readers would place, which the verdict allows for."


def _one_spine(result: Morphometry) -> list[Block]:
    (row,) = result.spine_rows
    tiles = [
        Tile("Fractures", row["fractures"], f"of {row['vertebrae_judged']} judged"),
        Tile("Sum of grades", row["deformity_index"]),
        *(
            Tile(name.capitalize(), f"{row[f'{name}_deg']:.0f}°", f"Cobb, {row[f'{name}_levels']}")
            for name in ("kyphosis", "lordosis")
            if row[f"{name}_levels"]
        ),
    ]
    profiles = [
        chart(partial(_ratio_profile, result, ratio, name), "Band: normal ± 3 SD.", (2.9, 4.2))
        for ratio, name in enumerate(("wedge", "biconcave"))
    ]
    return [Tiles(tiles), Gallery([_picture(result, 0, "Facing right, coloured by grade."), *profiles], 240)]


def _cohort(result: Morphometry) -> list[Block]:
    verdicts, spines = result.values["fractured"], len(result.spines.annotations)
    with_any, judged = int((verdicts == 1).any(axis=1).sum()), np.isfinite(verdicts)
    tiles = [
        Tile("Spines with a fracture", with_any, f"{with_any / spines:.1%} of {spines:,}"),
        Tile("Fractured vertebrae", int(np.nansum(verdicts)), f"of {judged.sum():,} judged"),
        Tile("By the 20% rule", int(result.values["plain_fractured"][judged].sum()), "of the same"),
        Tile("By McCloskey's rule", int(np.nansum(result.values["mccloskey"][judged])), "of the same"),
    ]
    return [Tiles(tiles), chart(partial(_grades_by_level, result), "Graded vertebrae at each level.", (6.5, 2.8))]


def _contact_sheet(result: Morphometry) -> Section:
    drawable = np.flatnonzero(np.isfinite(result.spines.points).any(axis=(1, 2))).tolist()
    margins = np.nan_to_num(result.values["detector_margin"], nan=-np.inf).max(axis=1)
    order = sorted(drawable, key=lambda spine: (not result.spines.faults[spine], -margins[spine]))
    pictures = [_picture(result, spine, result.spines.annotations[spine].title) for spine in order[:_MOST_DRAWN]]
    shown = f" These are the first {_MOST_DRAWN} of {len(order):,}." * (len(order) > _MOST_DRAWN)
    return Section(
        "Contact sheet", [Text(f"Check these by eye. The most deformed come first.{shown}"), Gallery(pictures, 130)]
    )


def _picture(result: Morphometry, spine: int, caption: str) -> Picture:
    colors = [grade_color(grade) for grade in result.values["grade"][spine]]
    return Picture(spine_svg(result.spines.points[spine], colors, result.captions(spine)), caption, "svg+xml")


def _ratio_profile(result: Morphometry, ratio: int, name: str, axes: Any) -> None:
    levels = np.flatnonzero(np.isfinite(result.spines.points[0]).any(axis=1))
    mean, sd = (table[0, levels, ratio] for table in (result.normals.mean, result.normals.sd))
    places, values = np.arange(len(levels)), result.values[f"{name}_ratio"][0, levels]
    axes.use_sticky_edges = False
    axes.barh(places, 6 * sd, 1, mean - 3 * sd, color=COLORS[0], alpha=0.15)
    axes.axvline(0.8, color=COLORS[-1], linewidth=0.8, linestyle=":")
    axes.scatter(values, places, c=[grade_color(grade) for grade in result.values["grade"][0, levels]], zorder=3)
    axes.set_yticks(places, [LEVELS[level] for level in levels])
    axes.set(xlabel=f"{name.capitalize()} ratio", ylim=(len(levels) - 0.5, -0.5))


def _grades_by_level(result: Morphometry, axes: Any) -> None:
    grades = result.values["grade"]
    levels = np.flatnonzero(np.isfinite(grades).any(axis=0))
    below = np.zeros(len(levels))
    for grade in (1, 2, 3):
        counts = (grades[:, levels] == grade).sum(axis=0)
        axes.bar(
            [LEVELS[level] for level in levels], counts, 0.7, below, color=GRADE_COLORS[grade], label=f"Grade {grade}"
        )
        below += counts
    axes.set(ylabel="Vertebrae", ylim=(0, 1.05 * below.max(initial=1)))
    axes.tick_params("x", labelsize="small")
    axes.yaxis.get_major_locator().set_params(integer=True)
    axes.figure.legend(loc="outside right upper")
