"""What the spine adds to the reports of `train` and `score`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from bonerisk.io.records import plain
from bonerisk.learning.model import Model
from bonerisk.learning.sections import interval, p_value
from bonerisk.report.blocks import Block, Column, Gallery, Picture, Section, Table, Text
from bonerisk.report.charts import COLORS, chart
from bonerisk.spine.comparison import Comparison
from bonerisk.spine.drawing import risk_shape_svgs
from bonerisk.spine.population import Population
from bonerisk.spine.scorers import AnatomyScorer
from bonerisk.spine.shapes import Shapes
from bonerisk.stats.roc import roc_curve


def shape_section(model: Model, shapes: Shapes | None = None) -> Section:
    """The low-risk to high-risk shapes and, of `shapes` that are a single spine, that spine."""
    population: Population = model.extras["population"]
    drawn = population.risk_shapes()
    if shapes and len(shapes.scans) == 1:
        drawn.append(population.landmarks(shapes.scans[0].title, population.aligned(shapes.preshapes)))
    pictures = [
        Picture(svg, shape.subject, "svg+xml") for shape, svg in zip(drawn, risk_shape_svgs(drawn), strict=True)
    ]
    blocks: list[Block] = [
        Text("The training spines' mean (dashed), and 3 SD of the shape score either way. They face right."),
        Gallery(pictures, 150),
    ]
    if isinstance(model.scorer, AnatomyScorer):
        caption = "What one SD more of each measure, averaged over the levels, adds to the score."
        blocks.append(chart(partial(_effects, model.scorer), caption, (5.5, 2.8)))
    return Section("Low-risk and high-risk shapes", blocks)


def comparison_section(comparison: Comparison, rows: Sequence[dict[str, Any]]) -> Section:
    design = comparison.design
    samples, each = len(design.held_out) // design.iterations, design.training.shape[1] // 2
    text = (
        f"The protocol of Crimi et al., on shape alone: {design.iterations} × {samples:,} samples, each trained on "
        f"{each} cases and as many controls. The ± is the spread between iterations; intervals and p values rest on "
        f"one mean risk for each of {len(design.tested):,} people. The odds ratio splits at a risk of 0.5."
    )
    roc = chart(partial(_curves, comparison), "ROC of each person's mean held-out risk.", (5.6, 3.4))
    return Section(
        "Alignments and readers by balanced nested leave-out", [Text(text), Table([*map(_shown, rows)]), roc]
    )


def reader_section(rows: Sequence[dict[str, Any]]) -> Section:
    headings = {"reader": "Reader", "people": "People", "auc": "AUC", "auc_low": "from", "auc_high": "to"}
    text = Text("The model was trained on every reader's points. This is its cross-validated AUC on each one's.")
    return Section("The model by reader", [text, Table(rows, [Column(*pair) for pair in headings.items()])])


def _shown(row: dict[str, Any]) -> dict[str, Any]:
    row = plain(row)
    spread = "" if row["auc_sd"] is None else f" ± {row['auc_sd']:.3f}"
    optional = {"p_against_gpa": "p against GPA", "p_against_first_reader": "p against first reader"}
    return {
        **({"Reader": row["reader"]} if "reader" in row else {}),
        "Alignment": row["alignment"],
        "AUC by iteration": f"{row['auc_mean']:.3f}{spread}",
        "AUC (95%)": interval(row, "auc"),
        "p": p_value(row["auc_p"]),
        "Odds ratio (95%)": interval(row, "odds_ratio"),
        "Usual components": row["components"],
        "Usual ridge": row["ridge"],
        **{label: row[name] for name, label in optional.items() if name in row},
    }


def _effects(scorer: AnatomyScorer, axes: Any) -> None:
    axes.barh(scorer.names_, scorer.effects_, color=[COLORS[int(effect > 0)] for effect in scorer.effects_])
    axes.axvline(0, color=COLORS[-1], linewidth=0.8)
    axes.invert_yaxis()
    axes.set(xlabel="Log odds")


def _curves(comparison: Comparison, axes: Any) -> None:
    for number, ((reader, alignment), arm) in enumerate(comparison.arms.items()):
        rates, sensitivities, _ = roc_curve(comparison.is_case, arm.subject_risks)
        style = {"color": COLORS[number // 2 % len(COLORS)], "linestyle": "--" if alignment == "gpa" else "-"}
        axes.plot(rates, sensitivities, label=f"{alignment.upper()} {reader[:20]}", **style)
    axes.plot([0, 1], [0, 1], color=COLORS[-1], linewidth=0.6)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
    axes.figure.legend(loc="outside right upper")
