"""Balanced nested leave-out, the validation of Crimi et al.

Each sample holds out one case and one control, and tunes and fits on equally many of each class, since
leaving one person out would otherwise shift the class means against that person.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import get_args

import numpy as np
from threadpoolctl import threadpool_limits

from bonerisk.errors import InputError
from bonerisk.progress import Progress, silent
from bonerisk.spine.batches import Mapper, workers
from bonerisk.spine.discriminant import Alignment
from bonerisk.stats.roc import auc

FEWEST_PEOPLE = 8
ALIGNMENTS: tuple[Alignment, ...] = get_args(Alignment)
# The subjects of all the samples that are fitted at once. More would outgrow the processor's cache.
_MOST_SUBJECTS = 1500


@dataclass(frozen=True, eq=False)
class Design:
    """Who is in each sample. `held_out` is (sample, 2), case first; `training` lists cases and then controls."""

    cases: np.ndarray
    held_out: np.ndarray
    training: np.ndarray
    iterations: int

    @property
    def tested(self) -> np.ndarray:
        """Everybody, unless a class outnumbers the samples."""
        return np.unique(self.held_out)


@dataclass(frozen=True, eq=False)
class LeaveOut:
    """One alignment's `risks` of each sample's held-out pair, and how often it chose each setting."""

    design: Design
    risks: np.ndarray
    components: Mapping[int, int]
    ridges: Mapping[float, int]

    @property
    def subject_risks(self) -> np.ndarray:
        """The mean risk of each of `design.tested`."""
        return _means(self.design.held_out, self.risks)

    @property
    def iteration_aucs(self) -> list[float]:
        parts = (np.split(array, self.design.iterations) for array in (self.design.held_out, self.risks))
        return [auc(self.design.cases[np.unique(who)], _means(who, risks)) for who, risks in zip(*parts, strict=True)]


def draw_design(cases: np.ndarray, iterations: int = 10, samples: int = 1000, seed: int = 0) -> Design:
    """Shuffled lists of each class are held out in turn, so that all are tested equally often."""
    classes = np.flatnonzero(cases), np.flatnonzero(~cases)
    size, total = min(map(len, classes)) - 1, iterations * samples
    if size + 1 < FEWEST_PEOPLE:
        raise InputError(f"The leave-out study takes {FEWEST_PEOPLE} people in each class, and one has {size + 1}.")
    generator, held_out, training = np.random.default_rng(seed), [], []
    for members in classes:
        turns = np.concatenate([generator.permutation(len(members)) for _ in range(total // len(members) + 1)])[:total]
        others = np.array([generator.choice(len(members) - 1, size, replace=False) for _ in turns])
        held_out.append(members[turns])
        training.append(members[others + (others >= turns[:, None])])
    return Design(cases, np.column_stack(held_out), np.hstack(training), iterations)


def leave_out(
    shapes: np.ndarray, design: Design, progress: Progress = silent, mapper: Mapper | None = None
) -> dict[Alignment, LeaveOut]:
    """Both alignments on the same samples, for preshapes (subject, point). By default it takes all cores."""
    total, subjects = design.training.shape
    size = max(1, _MOST_SUBJECTS // subjects)
    rows = np.split(np.hstack([design.held_out, design.training]), range(size, total, size))
    batches: list[np.ndarray] = []
    progress(0, "Leave-out")
    with threadpool_limits(1, "blas"), nullcontext(mapper) if mapper else workers() as mapped:
        for batch in mapped(partial(_fit, shapes), rows):
            batches.append(batch)
            done = min(len(batches) * size, total)
            progress(done / total, f"Leave-out: {done:,} of {total:,} samples")
    return {
        alignment: LeaveOut(design, found[:, :2], _tally(found[:, 2].astype(int)), _tally(found[:, 3]))
        for alignment, found in zip(ALIGNMENTS, np.concatenate(batches, axis=1), strict=True)
    }


def _fit(shapes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """From each sample's held-out pair and training people: (alignment, sample, both risks and then both choices)."""
    from bonerisk.spine.fitting import fit_balanced

    pairs, training = shapes[rows[:, :2]], shapes[rows[:, 2:]]
    models = (fit_balanced(training, alignment) for alignment in ALIGNMENTS)
    return np.array([np.column_stack([model.risk(pairs), model.components, model.ridge]) for model in models])


def _means(subjects: np.ndarray, risks: np.ndarray) -> np.ndarray:
    who = np.unique(subjects.ravel(), return_inverse=True)[1]
    return np.bincount(who, risks.ravel()) / np.bincount(who)


def _tally(choices: np.ndarray) -> dict:
    return dict(Counter(choices[np.isfinite(choices)].tolist()).most_common())
