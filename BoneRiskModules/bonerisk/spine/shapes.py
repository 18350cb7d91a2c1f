"""The spines that a shape score can take, as preshapes of its levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np

from bonerisk import learning
from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.io.landmarks.record import level_span
from bonerisk.io.landmarks.table import landmark_rows
from bonerisk.io.records import Row
from bonerisk.spine import builtin
from bonerisk.spine.geometry import level_indices
from bonerisk.spine.inputs import scan_of
from bonerisk.spine.population import Population
from bonerisk.spine.procrustes import preshape
from bonerisk.spine.spines import Spines
from bonerisk.study.overview import failure_list


@dataclass(frozen=True, eq=False)
class Shapes:
    """The spines that are whole over some levels, and why the others are not.

    `fractured` names each one's fractures among those levels.
    """

    scans: Sequence[Scan]
    preshapes: np.ndarray
    fractured: Sequence[str]
    failures: Sequence[tuple[str, str]]

    @classmethod
    def of(cls, spines: Spines, levels: Sequence[str]) -> Self:
        points = spines.points[:, level_indices(levels)]
        whole = np.isfinite(points).all(axis=(1, 2))
        failures = []
        for spine in np.flatnonzero(~whole).tolist():
            problems = dict.fromkeys(spines.problem(spine, level) for level in levels)
            failures.append((spines.annotations[spine].title, " ".join(filter(None, problems))))
        if not whole.any():
            raise InputError(f"No spine has {level_span(levels)} whole and sound.\n{failure_list(failures)}")
        verdicts = builtin.detector().judge(spines.points[whole])[0][:, level_indices(levels)]
        return cls(
            [*map(scan_of, compress(spines.annotations, whole))],
            preshape(points[whole].reshape(whole.sum(), -1)),
            [" ".join(compress(levels, row == 1)) for row in verdicts],
            failures,
        )

    @property
    def notes(self) -> list[str]:
        count = sum(map(bool, self.fractured))
        who = "This spine has" if len(self.scans) == 1 else f"{count:,} of {len(self.scans):,} spines have"
        return [f"{who} a fracture among the scored levels. The score is meant for unfractured ones."] if count else []

    def described(self, rows: Sequence[Row], population: Population) -> list[dict[str, Any]]:
        parts = zip(rows, population.describe(self.preshapes), self.fractured, strict=True)
        return [{**row, **shape, "fractured_levels": levels} for row, shape, levels in parts]

    def tables(self, model: learning.Model) -> dict[str, Sequence[Row]]:
        """By file name, landmark tables of the model's risk shapes and of these spines aligned to its mean."""
        population: Population = model.extras["population"]
        aligned = [
            population.landmarks(
                scan.subject, row, **{n: scan.fields[n] for n in ("visit", "reader") if n in scan.fields}
            )
            for scan, row in zip(self.scans, population.aligned(self.preshapes), strict=True)
        ]
        return {"shapes.csv": landmark_rows(population.risk_shapes()), "aligned.csv": landmark_rows(aligned)}
