"""The reports of `compare` and `simulate`."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from bonerisk.grid import respace
from bonerisk.image import Image, Segment
from bonerisk.report.blocks import Block, Column, Gallery, Note, Picture, Section, Table, Text, Tile, Tiles
from bonerisk.report.charts import COLORS, chart
from bonerisk.report.pictures import slice_picture
from bonerisk.stats.agreement import bland_altman
from bonerisk.trabecular.clinical.columns import COMPARED, DICE
from bonerisk.trabecular.clinical.comparison import Comparison
from bonerisk.trabecular.clinical.correction import Agreement
from bonerisk.trabecular.columns import COLUMNS
from bonerisk.trabecular.pipeline import REGION
from bonerisk.trabecular.views import View, take_views

REFERENCE_BONE = Segment(1, "Reference bone", (1.0, 0.45, 0.1))
INDICES = {column.name: column for column in COLUMNS if column.name in COMPARED}
_METHOD = Column("method", "Method")
_AGREEMENT = [
    Column(name, label)
    for name, label in {
        **{"index": "Index", "pairs": "Pairs", "r": "r", "r_low": "r from", "r_high": "r to", "bias": "Bias"},
        **{"limit_low": "Lower limit", "limit_high": "Upper limit", "slope": "Slope", "intercept": "Intercept"},
        **{"rmse": "RMSE", "rmse_corrected": "RMSE corrected", "rmse_of_mean": "RMSE of the mean"},
    }.items()
]
_EXTRA, _MISSED = (0.84, 0.37, 0.0), (0.0, 0.45, 0.70)
_PIXELS = 360


def pair_sections(comparison: Comparison, scan: Image) -> list[Section]:
    """The report on one scan and its reference."""
    *rows, truth = comparison.rows
    ratios = [
        {"method": row["method"]} | {name: row[name] / (truth[name] or math.nan) for name in COMPARED} for row in rows
    ]
    result: list[Block] = [
        Tiles([Tile(f"Dice, {row['method']}", row["dice"]) for row in rows]),
        *map(Note, comparison.notes),
        Table(comparison.rows, [_METHOD, DICE, *INDICES.values()], "In the common region"),
        Table(ratios, [_METHOD, *(Column(c.name, c.label) for c in INDICES.values())], "As multiples of the reference"),
    ]
    views = take_views(scan, comparison.region.voxels)
    shown = (
        "The scan, with the reference's bone in orange and the common region in blue. "
        f"The two scans' detail correlates at r = {comparison.registration.correlation:.2f}."
    )
    legend = "White is bone by both, orange by the method alone, and blue by the reference alone."
    overlaps = [_overlap(comparison, method, _magnified(views[0])) for method in comparison.specimens]
    return [
        Section("Result", result),
        Section("Registration", [Text(shown), Gallery([registered(comparison, view) for view in views])]),
        Section("Overlap with the reference", [Text(legend), Gallery(overlaps, 200)]),
    ]


def registered(comparison: Comparison, view: View, size: int = 420) -> Picture:
    """A slice of the scan, with the outlines of the reference's bone and of the common region."""
    view = _magnified(view)
    outlines = [(view.of(comparison.reference.bone), REFERENCE_BONE.color), (view.of(comparison.region), REGION.color)]
    return slice_picture(view.of(view.grey), view.caption, step=view.step, outlines=outlines, size=size)


def cohort_sections(
    rows: Sequence[Mapping[str, Any]], agreements: Sequence[Agreement], notes: Sequence[Note]
) -> list[Section]:
    """The report on a cohort of pairs, from the rows of its results.csv."""
    methods = list(dict.fromkeys(row["method"] for row in rows if row.get("dice") is not None))
    dices = {method: [row["dice"] for row in rows if row.get("method") == method] for method in methods}
    tiles = [Tile(f"Mean Dice, {method}", np.mean(values), f"{len(values)} pairs") for method, values in dices.items()]
    table = [agreement.row for agreement in agreements]
    correlations = [
        {"Index": column.label} | {row["method"]: _with_interval(row) for row in table if row["index"] == name}
        for name, column in INDICES.items()
    ]
    labelled = [row | {"index": INDICES[row["index"]].heading} for row in table]
    plots = [
        chart(partial(_bland_altman, own, methods, column), column.label, (4.4, 3.4))
        for column in INDICES.values()
        if (own := [agreement for agreement in agreements if agreement.index == column.name])
    ]
    explained = (
        "Bias and limits are those of method − reference. The correction is reference = slope × method + intercept. "
        "Its RMSE comes from predicting each subject from the others, and it is only saved where that beats "
        "predicting their mean and the slope is positive."
    )
    tables = [Table([row for row in labelled if row["method"] == method], _AGREEMENT, method) for method in methods]
    return [
        Section(
            "Result",
            [Tiles(tiles), Table(correlations, caption="Pearson r with the reference, and its 95% interval"), *notes],
        ),
        Section("Bland–Altman", [Text("Solid lines are the bias, and dotted ones the 95% limits."), Gallery(plots)]),
        Section("Agreement and correction", [Text(explained), *tables]),
        Section("All measures", [Table(rows, [Column("subject", "Subject"), _METHOD, DICE, *INDICES.values()])], True),
    ]


def simulation_pictures(scan: Image, bone: Image) -> list[Picture]:
    """The middle slices of a simulated scan, with the outline of the true bone."""
    return [
        slice_picture(
            view.of(view.grey), view.caption, step=view.step, outlines=[(view.of(bone), REFERENCE_BONE.color)]
        )
        for view in map(_magnified, take_views(scan, None))
    ]


def _with_interval(row: Mapping[str, Any]) -> str | None:
    interval = "" if math.isnan(row["r_low"]) else f" ({row['r_low']:.2f} to {row['r_high']:.2f})"
    return None if math.isnan(row["r"]) else f"{row['r']:.2f}{interval}"


def _magnified(view: View) -> View:
    """The same slice in pixels that are fine enough to show the reference."""
    sizes = np.where(
        np.arange(3) == view.axis, view.grey.step, np.multiply(view.grey.shape, view.grey.step).max() / _PIXELS
    )
    return View(view.axis, respace(view.grey, sizes[::-1], order=0))


def _overlap(comparison: Comparison, method: str, view: View) -> Picture:
    ours, theirs = view.of(comparison.specimens[method].bone), view.of(comparison.reference.bone)
    # A fill is translucent, so each is laid on three times.
    fills = [(ours & ~theirs, _EXTRA), (theirs & ~ours, _MISSED)] * 3
    return slice_picture(ours & theirs, method, step=view.step, window=(0, 1), fills=fills, size=_PIXELS)


def _bland_altman(agreements: Sequence[Agreement], methods: Sequence[str], column: Column, axes: Any) -> None:
    axes.axhline(0, color="black", linewidth=0.6)
    for agreement in agreements:
        color = COLORS[methods.index(agreement.method)]
        values, references = agreement.values, agreement.references
        limits = bland_altman(values, references)
        means = (values + references) / 2
        axes.scatter(means, values - references, s=14, color=color, label=agreement.method)
        axes.hlines(
            [limits.bias, limits.low, limits.high], means.min(), means.max(), color, ["-", ":", ":"], linewidth=1
        )
    axes.set(xlabel=f"Mean {column.heading}", ylabel="Method − reference")
    axes.figure.legend(loc="outside upper center", ncols=3, fontsize=8, handletextpad=0, columnspacing=1)
