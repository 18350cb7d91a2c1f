"""Comparing the two alignments, and the readers, by the leave-out study of Crimi et al."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.progress import Progress, portion, silent
from bonerisk.spine.batches import Mapper
from bonerisk.spine.leaveout import FEWEST_PEOPLE, Design, LeaveOut, draw_design, leave_out
from bonerisk.spine.settings import ShapeTrainSettings
from bonerisk.stats.confusion import Confusion
from bonerisk.stats.roc import delong, paired_delong

# Work grows with the vertebrae of all samples. This is the paper's whole study: 3 readers, 42 people, 5 levels.
_MINUTE_OF_WORK = 3 * 10_000 * 42 * 5


@dataclass(frozen=True, eq=False)
class Comparison:
    """The leave-out study, by reader and alignment, on the `subjects` that every reader annotated."""

    subjects: Sequence[str]
    design: Design
    arms: Mapping[tuple[str, str], LeaveOut]

    @property
    def is_case(self) -> np.ndarray:
        return self.design.cases[self.design.tested]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The paper's table, with DeLong's paired tests against GPA and against the first reader."""
        first_reader, rows = next(iter(self.arms))[0], []
        for (reader, alignment), arm in self.arms.items():
            risks, aucs = arm.subject_risks, arm.iteration_aucs
            area, odds = delong(self.is_case, risks), Confusion.of(self.is_case, risks > 0.5).odds_ratio
            row = {"reader": reader} if reader else {}
            figures = {
                "alignment": alignment.upper(),
                "auc_mean": np.mean(aucs),
                "auc_sd": np.std(aucs, ddof=1) if len(aucs) > 1 else None,
                **{"auc": area.value, "auc_low": area.low, "auc_high": area.high, "auc_p": area.p},
                **{"odds_ratio": odds.value, "odds_ratio_low": odds.low, "odds_ratio_high": odds.high},
                "components": next(iter(arm.components)),
                "ridge": next(iter(arm.ridges), None),
                "evaluation": "cross-validated",
            }
            for name, other in (("gpa", (reader, "gpa")), ("first_reader", (first_reader, alignment))):
                if other != (reader, alignment):
                    figures[f"p_against_{name}"] = paired_delong(self.is_case, risks, self.arms[other].subject_risks).p
            rows.append(row | figures)
        return rows

    @property
    def subject_rows(self) -> list[dict[str, Any]]:
        risks = {
            "_".join(filter(None, ("risk", a, reader))): arm.subject_risks for (reader, a), arm in self.arms.items()
        }
        return [
            {"subject": self.subjects[who], "case": self.design.cases[who]} | {n: of[row] for n, of in risks.items()}
            for row, who in enumerate(self.design.tested)
        ]


def leave_out_obstacle(scans: Sequence[Scan], classes: Sequence[str], levels: int, settings: ShapeTrainSettings) -> str:
    """Why the leave-out study cannot run or, on auto, should not. Otherwise ""."""
    readers, _, cases = _common_subjects(scans, classes)
    smaller = min(cases.sum(), (~cases).sum())
    if smaller < FEWEST_PEOPLE:
        whom = " whom every reader annotated" * (len(readers) > 1)
        return f"The leave-out study takes {FEWEST_PEOPLE} people in each class{whom}, and one has {smaller}."
    work = len(readers) * settings.iterations * settings.samples * (2 * smaller - 2) * levels
    if settings.leave_out == "auto" and work > _MINUTE_OF_WORK:
        return "The leave-out study was skipped, as it would be larger than the paper's. --leave-out always runs it."
    return ""


def compare(
    shapes: np.ndarray,
    scans: Sequence[Scan],
    classes: Sequence[str],
    settings: ShapeTrainSettings,
    progress: Progress = silent,
    mapper: Mapper | None = None,
) -> Comparison:
    """Run the study of the highest class against the lowest, with the same samples for every reader."""
    readers, subjects, cases = _common_subjects(scans, classes)
    design = draw_design(cases, settings.iterations, settings.samples, settings.seed)
    arms: dict[tuple[str, str], LeaveOut] = {}
    for number, (reader, row_of) in enumerate(readers.items()):
        share = portion(progress, number / len(readers), (number + 1) / len(readers))
        results = leave_out(shapes[[row_of[subject] for subject in subjects]], design, share, mapper)
        arms |= {(reader, alignment): result for alignment, result in results.items()}
    return Comparison(subjects, design, arms)


def _common_subjects(
    scans: Sequence[Scan], classes: Sequence[str]
) -> tuple[dict[str, dict[str, int]], list[str], np.ndarray]:
    """Each reader's row of each subject, the subjects that all readers have, and which of them are cases."""
    readers: dict[str, dict[str, int]] = {}
    labels = {scan.subject: scan.fields["label"] for scan in scans if scan.fields["label"] in (classes[0], classes[-1])}
    for row, scan in enumerate(scans):
        readers.setdefault(scan.fields.get("reader", ""), {}).setdefault(scan.subject, row)
    subjects = sorted(set(labels).intersection(*readers.values()))
    return readers, subjects, np.array([labels[subject] == classes[-1] for subject in subjects], bool)
