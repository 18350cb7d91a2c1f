"""How well readers agree on the same vertebrae."""

from collections import defaultdict
from itertools import combinations
from typing import Any

import numpy as np

from bonerisk.spine.morphometry import Morphometry
from bonerisk.spine.ratios import DEFORMITIES
from bonerisk.stats.agreement import icc, kappa, precision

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


def _both(values: np.ndarray, indices: list[tuple[int, int]]) -> np.ndarray:
    """(vertebra, reader), for the vertebrae that both have a value for."""
    table = values[np.array(indices)].mT.reshape(-1, 2)
    return table[np.isfinite(table).all(axis=1)]
