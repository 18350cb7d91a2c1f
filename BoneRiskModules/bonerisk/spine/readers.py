"""Comparing readers: how well they agree on the same vertebrae, and how well a model does on each one's points."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from bonerisk.io.records import Row
from bonerisk.spine.morphometry import Morphometry
from bonerisk.spine.ratios import DEFORMITIES
from bonerisk.stats.agreement import icc, kappa, precision
from bonerisk.stats.roc import delong

_FEWEST_VERTEBRAE = 3


def reader_agreement(result: Morphometry) -> list[dict[str, Any]]:
    """A row for each two readers who annotated the same spines at the same visits."""
    spines: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for index, item in enumerate(result.spines.annotations):
        if reader := item.fields.get("reader"):
            spines[item.subject, item.fields.get("visit", "")].setdefault(reader, index)
    pairs: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    for by_reader in spines.values():
        for first, second in combinations(sorted(by_reader), 2):
            pairs[first, second].append((by_reader[first], by_reader[second]))

    rows = []
    for (first, second), indices in sorted(pairs.items()):
        row: dict[str, Any] = {"reader": first, "other_reader": second}
        row["vertebrae"] = len(_both(result.values["height_loss"], indices))
        if len(verdicts := _both(result.values["fractured"], indices)) >= _FEWEST_VERTEBRAE:
            row["fractured_kappa"] = kappa(*verdicts.T)
        for name in DEFORMITIES:
            if len(ratios := _both(result.values[f"{name}_ratio"], indices)) >= _FEWEST_VERTEBRAE:
                row |= {f"{name}_icc": icc(ratios), f"{name}_rms_sd": precision(ratios).rms_sd}
        rows.append(row)
    return rows


def reader_figures(scored: Sequence[Row], classes: Sequence[str]) -> list[dict[str, Any]]:
    """Where there are several readers, the AUC of a training's out-of-fold scores on each one's annotations."""
    by_reader: dict[str, dict[str, tuple[bool, float]]] = defaultdict(dict)
    for row in scored:
        if row["label"] in (classes[0], classes[-1]):
            by_reader[row.get("reader", "")][row["subject"]] = row["label"] == classes[-1], row["score"]
    if len(by_reader) < 2:
        return []
    rows = []
    for reader, scores in by_reader.items():
        is_case, values = np.transpose(list(scores.values()))
        if 2 <= is_case.sum() <= len(is_case) - 2:
            area = delong(is_case, values)
            rows.append(
                {"reader": reader, "people": len(scores), "auc": area.value, "auc_low": area.low, "auc_high": area.high}
            )
    return rows


def _both(values: np.ndarray, indices: list[tuple[int, int]]) -> np.ndarray:
    """(vertebra, reader), for the vertebrae that both have a value for."""
    table = values[np.array(indices)].mT.reshape(-1, 2)
    return table[np.isfinite(table).all(axis=1)]
