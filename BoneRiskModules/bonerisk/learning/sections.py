"""The report sections of `train` and `score`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from bonerisk.learning.model import COMBINED, COVARIATES, IMAGE, Model
from bonerisk.learning.performance import Figures
from bonerisk.report.blocks import Block, Gallery, Note, Picture, Section, Table, Text, Tile, Tiles
from bonerisk.report.charts import COLORS, bin_edges, chart
from bonerisk.stats.roc import auc, roc_curve

_SMALL_CLASS = 20
_SCORE_NAMES = {IMAGE: "This score alone", COVARIATES: "Covariates alone", COMBINED: "Both together"}
_EVALUATIONS = {
    "cross-validated": "Each person was scored by models, tuning and cutoffs that never saw them.",
    "external": "The model and its cutoff were fixed before it saw these people.",
    "apparent": "The model was trained on some of these scans, so the figures flatter it.",
}


def headline(figures: Mapping[str, Any]) -> str:
    people = f"{figures['cases']:,} cases and {figures['controls']:,} controls"
    return f"AUC {interval(figures, 'auc')}, {figures['evaluation']}, on {people}."


def interval(figures: Mapping[str, Any], name: str, sign: str = "") -> str:
    """A figure with its 95% interval, where it has one."""
    value, low, high = (figures.get(name + end) for end in ("", "_low", "_high"))
    if value is None:
        return "undefined"

    def rounded(number: float) -> str:
        return f"{number:{sign},.{2 if abs(number) < 10 else 0}f}"

    return rounded(value) + ("" if low is None or high is None else f" ({rounded(low)} to {rounded(high)})")


def performance_sections(
    figures: Figures, is_case: np.ndarray, curves: Mapping[str, np.ndarray], covariates: Sequence[str]
) -> list[Section]:
    """How well the score does, what it adds to the covariates, and how it stands to rivals and other pairs."""
    main = curves.get(COMBINED, curves[IMAGE])
    names = (figures["control"], figures["case"])
    plots = [
        chart(partial(_draw_roc, is_case, curves), f"ROC, {figures['evaluation']}.", (4.4, 3.9)),
        chart(partial(_draw_scores, is_case, main, names), "Each person's score, by label.", (4.4, 3.9)),
    ]
    sections = [Section(f"Performance, {figures['evaluation']}", [*_overview(figures), Gallery(plots, 380)])]
    if "added_value" in figures:
        sections.append(_added_value(figures, covariates))
    if figures.get("rivals"):
        rows = [
            _figure_row("Method", name, rival)
            | {"This score's lead": interval(rival, "auc_gain", "+"), "p": p_value(rival["auc_gain_p"])}
            for name, rival in figures["rivals"].items()
        ]
        caption = (
            "Cross-validated on the same folds, without covariates. Paired DeLong tests with Holm's correction. "
            "The lead over a method below 0.5 is counted from 0.5."
        )
        own = _figure_row("Method", _SCORE_NAMES[IMAGE], figures.get("models", {}).get(IMAGE, figures))
        sections.append(Section("Other methods", [Table([own, *rows], caption=caption)]))
    if figures["pairs"]:
        rows = [_figure_row("Classes", f"{pair['case']} against {pair['control']}", pair) for pair in figures["pairs"]]
        sections.append(Section("Each pair of classes", [Table(rows, caption=f"All {figures['evaluation']}.")]))
    return [*sections, Section("Validation in detail", _details(figures), folded=True)]


def placement_chart(model: Model, scores: Sequence[float]) -> Picture:
    """Where scores fall among the model's training classes."""
    pair = model.pairs[0]

    def draw(axes: Any) -> None:
        for row, quantiles in enumerate(pair.quantiles[:2]):
            axes.plot(quantiles[[5, 95]], [row, row], color=COLORS[row])
            axes.barh(row, quantiles[75] - quantiles[25], 0.4, quantiles[25], color=COLORS[row])
            axes.plot([quantiles[50]] * 2, [row - 0.2, row + 0.2], color="white", linewidth=2)
        axes.axvline(pair.cutoffs[pair.main], color="grey", linestyle=":", label="cutoff")
        axes.plot(
            scores, np.full(len(scores), 2), "kD", alpha=1 if len(scores) < 20 else 0.15, rasterized=len(scores) > 200
        )
        axes.set_yticks(
            range(3),
            [f"trained as {model.classes[pair.lower]}", f"trained as {model.classes[pair.higher]}", "scored here"],
        )
        axes.set(xlabel="Score", ylim=(-0.5, 2.5))
        axes.legend(loc="lower right")

    return chart(
        draw, "The training classes' held-out scores: median, middle half, and 5th to 95th percentile.", (7, 2.3)
    )


def imputation_notes(missing: Mapping[str, int]) -> list[str]:
    return [
        f"{name} was missing for {count:,} scans, and was estimated from their other values."
        for name, count in missing.items()
        if count
    ]


def _overview(figures: Figures) -> list[Block]:
    def tile(label: str, name: str) -> Tile:
        value, _, ends = interval(figures, name).partition(" ")
        return Tile(label, value, ends.strip("()") or "no interval")

    tiles = [
        ("AUC", "auc"),
        ("Sensitivity", "sensitivity"),
        ("Specificity", "specificity"),
        ("Accuracy", "accuracy"),
        ("MCC", "mcc"),
        ("Odds ratio", "odds_ratio"),
    ]
    blocks: list[Block] = [
        Tiles([tile(*entry) for entry in tiles]),
        Text(
            f"{figures['cases']:,} people labelled {figures['case']} against {figures['controls']:,} labelled "
            f"{figures['control']}, with 95% intervals. {_EVALUATIONS[figures['evaluation']]}"
        ),
    ]
    if min(figures["cases"], figures["controls"]) < _SMALL_CLASS:
        blocks.append(Note(f"A class has fewer than {_SMALL_CLASS} people, so every figure here is very uncertain."))
    if figures["auc_low"] is None:
        blocks.append(
            Note(
                "The AUC has no interval: the classes do not overlap, all scores are equal, or a class has one person."
            )
        )
    return blocks


def _added_value(figures: Figures, covariates: Sequence[str]) -> Section:
    gain, names = figures["added_value"], ", ".join(covariates)
    if (gain["auc_gain_low"] or 0) > 0 or (gain["auc_gain_low"] is None and gain["auc_gain"] == 0.5):
        verdict = "Yes."
    else:
        verdict = "These data do not show that it does."
    change, p = interval(gain, "auc_gain", "+"), p_value(gain["auc_gain_p"], "= ")
    answer = f"{verdict} Adding it changes the AUC by {change}; paired DeLong p {p}."
    if gain["auc_gain_over_chance"]:
        answer += " The covariates alone do no better than chance, as in a matched study, so the change is from 0.5."
    rows = [_figure_row("Model", _SCORE_NAMES[name], model) for name, model in figures["models"].items()]
    return Section(
        f"Does the score add anything to {names}?",
        [Text(answer), Table(rows, caption=f"The same people in every row; {figures['evaluation']}.")],
    )


def _details(figures: Figures) -> list[Block]:
    facts = {
        "Cases found, missed": f"{figures['tp']}, {figures['fn']}",
        "Controls cleared, falsely called": f"{figures['tn']}, {figures['fp']}",
        "Balanced accuracy": interval(figures, "balanced_accuracy"),
        "AUC against chance, DeLong p": p_value(figures["auc_p"]),
        "AUC, bootstrap interval": f"{figures['auc_bootstrap_low']:.2f} to {figures['auc_bootstrap_high']:.2f}",
    }
    if "folds" in figures:
        spread = "" if figures["auc_repeat_sd"] is None else f" ± {figures['auc_repeat_sd']:.3f}"
        facts["Folds × repeats"] = f"{figures['folds']} × {figures['repeats']}"
        facts["AUC of one repeat, with its split-to-split spread"] = f"{figures['auc_repeat_mean']:.3f}{spread}"
        facts["AUC within a fold, mean"] = f"{figures['auc_fold_mean']:.3f}"
    if "permutation_p" in figures:
        facts["This score alone, labels shuffled: mean AUC, p"] = (
            f"{figures['permutation_auc_mean']:.3f}, {p_value(figures['permutation_p'])}"
        )
    if "ppv" in figures:
        facts["Predictive value, positive and negative"] = f"{interval(figures, 'ppv')}, {interval(figures, 'npv')}"
    for name, counts in figures.get("choices", {}).items():
        facts[f"Chosen in the folds: {name}"] = ", ".join(
            f"{choice} ({count}×)" for choice, count in list(counts.items())[:12]
        )
    return [
        Table(
            [{"Figure": name, "Value": value} for name, value in facts.items()], caption=f"All {figures['evaluation']}."
        )
    ]


def _figure_row(heading: str, name: str, figures: Figures) -> dict[str, str]:
    columns = {"AUC": "auc", "Sensitivity": "sensitivity", "Specificity": "specificity"}
    return {heading: name} | {label: interval(figures, key) for label, key in columns.items()}


def p_value(value: float | None, equals: str = "") -> str:
    if value is None:
        return "undefined"
    return "< 0.001" if value < 0.001 else f"{equals}{value:.3f}"


def _draw_roc(is_case: np.ndarray, curves: Mapping[str, np.ndarray], axes: Any) -> None:
    axes.plot([0, 1], [0, 1], color="lightgrey", linestyle="--")
    for name, scores in curves.items():
        label = f"{_SCORE_NAMES.get(name, name) if len(curves) > 1 else 'AUC'} {auc(is_case, scores):.2f}"
        axes.plot(*roc_curve(is_case, scores)[:2], label=label, linewidth=2 if name in _SCORE_NAMES else 1)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
    axes.legend(loc="lower right", fontsize="small")


def _draw_scores(is_case: np.ndarray, scores: np.ndarray, names: Sequence[str], axes: Any) -> None:
    bins = bin_edges(scores, min(25, 4 + len(scores) // 8))
    for label, name in enumerate(names):
        group = scores[is_case == label]
        axes.hist(group, bins, weights=np.full(len(group), 100 / len(group)), alpha=0.6, label=f"label {name}")
    axes.set(xlabel="Score", ylabel="Share of the class (%)")
    axes.legend()
