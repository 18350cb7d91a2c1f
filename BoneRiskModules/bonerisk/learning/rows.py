"""The rows and columns of results.csv that `train` and `score` share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bonerisk.cohort import IDENTIFYING_COLUMNS, Scan
from bonerisk.learning.model import Model, class_pairs, vote
from bonerisk.report.blocks import Column
from bonerisk.study.overview import with_table_cells

COLUMNS = (
    Column("score", "Score", "", "Higher is riskier. It ranks people, and is no one's chance of a fracture.", True),
    Column("predicted", "Predicted", "", "The class, at a cutoff chosen on training data.", True),
    Column("percentile", "Percentile", "", "The share of the model's training people who score lower, in %.", True),
    Column("score_image", "Score without covariates", "", "From the image or the landmarks alone."),
    Column("score_covariates", "Score of covariates", "", "From the covariates alone."),
    Column("unlike_training", "Unlike training", "", "1 if the model saw few or none like this; distrust the score."),
    Column("in_training", "In training", "", "1 if the model was trained on this very scan."),
    Column("doubt", "Doubt", "", "Why the model's cutoff does not carry over to this scan, so that it has no class."),
    Column("synthetic_model", "Synthetic model", "", "1 if the model learnt from synthetic data."),
    Column("folds", "Folds", "", "The fold that held this scan out, in each repeat."),
)


def score_rows(
    model: Model,
    scans: Sequence[Scan],
    scores: Sequence[Mapping[str, np.ndarray]],
    margins: Sequence[np.ndarray],
    more: Mapping[str, Sequence[Any]],
) -> list[dict[str, Any]]:
    """A row per scan, from each pair's scores and the margin of its main score over the cutoff, then `more` columns."""
    main, pairs = model.pairs[0].main, class_pairs(len(model.classes))
    columns: dict[str, Any] = {
        "score": scores[0][main],
        "predicted": [model.classes[index] for index in vote(pairs, margins)],
        **{f"score_{name}": values for name, values in scores[0].items() if name != main},
    }
    if len(pairs) > 1:
        for (lower, higher), of_pair in zip(pairs, scores, strict=True):
            columns[f"score_{model.classes[higher]}_vs_{model.classes[lower]}"] = of_pair[main]
    rows = (
        {"subject": scan.subject}
        | {name: scan.fields[name] for name in (*IDENTIFYING_COLUMNS, "label") if name in scan.fields}
        | {name: values[index] for name, values in {**columns, **more}.items()}
        for index, scan in enumerate(scans)
    )
    return list(map(with_table_cells, rows, scans))
