"""The paper's own protocol. Its combiners and cutoffs are judged on the people that they were fitted to."""

from typing import Any

import numpy as np

from bonerisk.hip.combiners import COMBINERS, combine
from bonerisk.hip.scorers import SimilarityScorer
from bonerisk.hip.similarity import MEASURES
from bonerisk.learning.folds import grouped_folds, people, person_means
from bonerisk.stats.confusion import choose_cutoff
from bonerisk.stats.roc import auc, paired_delong


def apparent_figures(X: np.ndarray, y: np.ndarray, subjects: np.ndarray, seed: int = 0) -> list[dict[str, Any]]:
    """Split the people in two, score each group with the other as its library, and pool them: a row per method."""
    inputs = np.empty((len(y), 1 + len(MEASURES)))
    for library, group in grouped_folds(y, subjects, 2, seed):
        inputs[group] = SimilarityScorer("sad").fit(X[library], y[library]).inputs(X[group])
    inputs[:, 0] = SimilarityScorer("neck").fit(X, y).z_scores(X)
    scores = dict(zip(("neck", *MEASURES), -inputs.T, strict=True))
    scores |= {method: combine(method, inputs, y).risk(inputs) for method in COMBINERS}

    person, is_case = people(y, subjects)
    scores = {method: person_means(values, person) for method, values in scores.items()}
    rows = []
    for method, values in scores.items():
        cutoff = choose_cutoff(is_case, values, "errors")
        called = values > cutoff
        rows.append(
            {
                "method": method,
                "evaluation": "apparent",
                "auc": auc(is_case, values),
                "sensitivity": called[is_case == 1].mean(),
                "specificity": 1 - called[is_case == 0].mean(),
                "false_negatives": np.count_nonzero(~called[is_case == 1]),
                "false_positives": np.count_nonzero(called[is_case == 0]),
                # The first four are negated for the ROC, and the paper quotes them as they are.
                "cutoff": cutoff if method in COMBINERS else -cutoff,
                "p_against_neck": np.nan if method == "neck" else paired_delong(is_case, values, scores["neck"]).p,
            }
        )
    return rows
