"""Print how the spine's verdicts and checks bear points that were placed otherwise than in NHANES.

    python scripts/validate_spine.py FOLDER

FOLDER holds nhanes_landmarks.csv, and multi_reader_annotations.tar.gz with the annotation folder of Zakharov et al.
docs/validation/spine.md describes both.
"""

import argparse
import json
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from fit_spine_models import fit_detector, gradings

from bonerisk import spine
from bonerisk.io.landmarks.record import IM, IP, LEVELS, SM, SP, Landmarks, parse_level, parse_levels
from bonerisk.learning.folds import grouped_folds
from bonerisk.spine.faults import REVERSED
from bonerisk.spine.geometry import MIRRORED, heights
from bonerisk.spine.ratios import height_loss
from bonerisk.spine.readers import reader_agreement
from bonerisk.spine.spines import upright
from bonerisk.stats.agreement import kappa

HABITS = {
    "as placed": ([SM, IM], 1),
    **{f"middle heights × {factor}": ([SM, IM], factor) for factor in (0.97, 0.95, 0.92, 1.05)},
    "posterior heights × 1.04": ([SP, IP], 1.04),
}


def placement(annotations: Sequence[Landmarks]) -> None:
    """Detectors learn from the survey's own points, and judge held-out people whose points were moved."""
    points, graded = upright(annotations).points, gradings(annotations)
    folds = [(fit_detector(points[a], graded[:, a]), b) for a, b in grouped_folds((graded[0] == 1).any(axis=1))]
    for name, (pair, factor) in HABITS.items():
        moved, verdicts = points.copy(), np.empty(points.shape[:2])
        moved[..., pair] += (1 - factor) / 2 * (points[..., pair[::-1]] - points[..., pair])
        for detector, held_out in folds:
            verdicts[held_out] = detector.judge(moved[held_out])[0]
        known = np.isfinite(verdicts + graded[0])
        for rule, called in (("detector", verdicts), ("20% rule", height_loss(heights(moved))[0] >= 0.2)):
            print(f"{name}, {rule}: κ {kappa(graded[0, known], called[known]):.2f}, calls {called[known].mean():.1%}")


def facing(name: str, annotations: Sequence[Landmarks], spans: Sequence[str]) -> None:
    for span in spans:
        parts = [item.at(parse_levels(span)) for item in annotations]
        parts = [item for item in parts if np.isfinite(item.points).all()]
        swapped = [replace(item, points=item.points[:, MIRRORED]) for item in parts]
        wrongly, rightly = (sum(REVERSED in named.values() for named in upright(of).faults) for of in (parts, swapped))
        print(f"{name} {span}: refuses {wrongly} of {len(parts):,} as placed, and {rightly / len(parts):.1%} swapped")


def chest_ct(archive: Path) -> Iterator[Landmarks]:
    """A vertebra there is three height lines in voxel indices, whose first runs backwards and third downwards."""
    with tarfile.open(archive) as files:
        members = (files.extractfile(name) for name in files.getnames() if name.endswith(".json"))
        documents = [json.load(member) for member in members if member]
    for document in documents:
        for reader, vertebrae in document["Annotation"].items():
            bodies = {}
            for vertebra in vertebrae:
                if (level := parse_level(vertebra["type"] or "")) and len(vertebra["segments"]) == 3:
                    lines = sorted(vertebra["segments"], key=lambda line: line[0][0] + line[1][0])
                    upper, lower = zip(*(sorted(line, key=lambda end: end[2]) for line in lines), strict=True)
                    bodies[level] = [*upper, *lower]
            levels = tuple(sorted(bodies, key=LEVELS.index))
            points = np.array([bodies[level] for level in levels])
            yield Landmarks(document["Folder"], levels, points, fields={"reader": reader})


def chest_ct_verdicts(annotations: Sequence[Landmarks]) -> None:
    result = spine.measure(annotations)
    values = {name: of[np.isfinite(result.values["fractured"])] for name, of in result.values.items()}
    called = values["fractured"] == 1
    print(result.headline, f"Median middle placement {np.median(values['middle_placement']):.3f}.")
    print({name: f"{np.nanmean(values[name]):.1%}" for name in ("fractured", "plain_fractured", "mccloskey")})
    for loss in (0.2, 0.25, 0.3):
        lost = values["height_loss"] >= loss
        print(f"{lost.mean():.1%} have lost {loss:.0%}, and {lost[called].mean():.0%} of those called fractured")
    for row in reader_agreement(result):
        print(row["reader"], row["other_reader"], f"κ {row['fractured_kappa']:.2f}, wedge ICC {row['wedge_icc']:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    survey = spine.read_study(folder / "nhanes_landmarks.csv").annotations
    chests = list(chest_ct(folder / "multi_reader_annotations.tar.gz"))
    placement(survey)
    chest_ct_verdicts(chests)
    facing("NHANES", survey, ("T4-L4", "L1-L4", "T5-T8", "L1-L2", "L3-L4", "L1"))
    facing("Chest CT", chests, ("T4-T10", "T10-T12"))


if __name__ == "__main__":
    main()
