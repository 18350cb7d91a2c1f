"""Print the tables of docs/validation/hip.md: validate_hip.py [--shared FOLDER] [PART...]"""

import argparse
import itertools
import resource
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bonerisk import cli
from bonerisk.cohort import Scan
from bonerisk.hip import HipSettings, find_femurs, measure, register, synthetic
from bonerisk.hip.calibration import fit_tissues
from bonerisk.hip.library import Library, Reference
from bonerisk.hip.maps import group_maps
from bonerisk.hip.rods import find_rods
from bonerisk.hip.scorers import TRAITS, SimilarityScorer, feature_rows
from bonerisk.hip.similarity import compare, pack
from bonerisk.imaging.motions import carry
from bonerisk.io import read_image
from bonerisk.learning.settings import TrainSettings
from bonerisk.learning.training import train

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "Testing"))
import hips  # noqa: E402
from plain.hip import Overlap  # noqa: E402

Table = Iterator[list[Any]]
FAR = {"turn": (12, -22, 16), "shift": (400, 0, 0)}
NINE = {"turn": (5, -4, 8), "shift": (4, -3, 5), "scales": (1.06, 0.95, 1.03)}
# The tissue means of Ogo's log, for which it finds 97 keV and R² 0.998965.
LOGGED_HU = (-82.579, -956.834, 39.249, 1226.214, 24.561)


def segmentation(shared: Path) -> Table:
    yield ["Femur", *hips.COPIES, "Neck mean", "Neck-shaft angle"]
    for name in hips.REAL:
        cases = [hips.copy_of(hips.real(shared, name), kind) for kind in hips.COPIES]
        found = [measure(case.scan, HipSettings(side=case.side))[0] for case in cases]
        dice = [f"{case.dice(hip.femur.mask):.3f}" for case, hip in zip(cases, found, strict=True)]
        necks, angles = ([hip.row[key] for hip in found[:-1]] for key in ("neck_mean_hu", "neck_shaft_angle_deg"))
        yield [name, *dice, f"{min(necks):.0f} to {max(necks):.0f}", f"{min(angles):.0f}° to {max(angles):.0f}°"]


def pairs(shared: Path) -> Table:
    cases = {name: hips.real(shared, name) for name in hips.REAL}
    far = {name: hips.carried(case, **FAR) for name, case in cases.items()}
    here, there = ({name: find_femurs(c.scan, c.side)[0] for name, c in group.items()} for group in (cases, far))
    found: dict[str, list[tuple[float, float, bool]]] = {}
    for moving, fixed in itertools.permutations(cases, 2):
        near, distant = register(here[moving], here[fixed]), register(there[moving], here[fixed])
        for cut, each_own in (("the reference's top 90 mm", False), ("each mask's own top 90 mm", True)):
            overlap = Overlap(cases[moving].truth, cases[fixed].truth, each_own)
            best = overlap.best(near.matrix)
            back = np.linalg.inv(far[moving].motion) @ distant.matrix
            found.setdefault(f"{cut} | as scanned", []).append((overlap(near.matrix), best, near.passed))
            found.setdefault(f"{cut} | 400 mm and 30° away", []).append((overlap(back), best, distant.passed))
    yield ["Dice over", "Start", "Passed", "Ours", "Best fit", "Mean gap", "Largest gap", "Within 0.01"]
    for title, results in found.items():
        ours, best, passed = np.transpose(results)
        gaps, ranges = best - ours, [f"{values.min():.2f} to {values.max():.2f}" for values in (ours, best)]
        yield [title, int(passed.sum()), *ranges, f"{gaps.mean():.3f}", f"{gaps.max():.3f}", (gaps <= 0.01).sum()]


def motions(shared: Path) -> Table:
    yield ["Motion", *hips.REAL]
    for title, motion in (("Nine parameters", NINE), ("400 mm and 30°", FAR)):
        errors = []
        for case in (hips.real(shared, name) for name in hips.REAL):
            copy = hips.with_noise(hips.carried(case, **motion), 15, contrast=0.8)
            moving, fixed = (find_femurs(c.scan, c.side)[0] for c in (copy, case))
            errors.append(copy.error(register(moving, fixed).matrix))
        yield [title, *(f"{error:.2f} mm" for error in errors)]


def shapes(shared: Path) -> Table:
    found = [(find_femurs(case.scan)[0], points) for case, points in hips.surface_femurs(shared)]
    errors, faults = [], []
    for (moving, there), (fixed, here) in zip(found, found[1:] + found[:1], strict=True):
        alignment = register(moving, fixed)
        errors.append(np.linalg.norm(carry(alignment.matrix, here) - there, axis=1).mean())
        faults += alignment.faults
    yield ["Side right", "Median distance", "Range", "Failed"]
    sides = sum(femur.side == "right" for femur, _ in found)
    yield [sides, f"{np.median(errors):.1f} mm", f"{min(errors):.1f} to {max(errors):.1f} mm", "; ".join(faults)]


def calibration(shared: Path) -> Table:
    rods = find_rods(read_image(shared / "data/hip/phantom_ankle_ct.nrrd"), np.array(hips.ANKLE_RODS["densities"]))
    facts = fit_tissues(LOGGED_HU).facts
    yield ["Rod centres", "Rod means", "Energy", "R²"]
    yield [
        f"{np.linalg.norm(rods.centres - hips.ANKLE_RODS['centres'], axis=1).max():.1f} pixels",
        f"{abs(rods.values - hips.ANKLE_RODS['values']).max():.1f} HU",
        f"{facts['energy_kev']:g} keV",
        f"{facts['r_squared']:.6f}",
    ]


def cohort(_shared: Path) -> Table:
    yield [
        "Lesion",
        "Failed",
        "LDA",
        "neck BMD",
        "SAD",
        "SCV",
        "MI",
        "tree",
        "p against BMD",
        "Map p",
        "cm³",
        "Peak off",
    ]
    line = [f"--{name}={value}" for name, value in synthetic.CALIBRATION.items()]
    for lesion in (0.6, 0):
        with tempfile.TemporaryDirectory() as folder:
            people = ["--cases=37", "--controls=38", f"--lesion={lesion}", "--seed=1", "--no-model"]
            cli.run(["hip", "example", *people, "--out", folder])
            summary = cli.run(["hip", "train", f"{folder}/cohort.csv", *line, "--out", f"{folder}/model"]).summary
        rivals, mapped = summary["rivals"], summary["significance"]
        off = np.linalg.norm(mapped["peak_mm"] - synthetic.Build().lesion_centre)
        yield [
            lesion,
            len(summary["failed"]),
            f"{summary['auc']:.2f} ({summary['auc_low']:.2f} to {summary['auc_high']:.2f})",
            *(f"{rival['auc']:.2f}" for rival in rivals.values()),
            f"{rivals['neck BMD']['auc_gain_p']:.2g}",
            f"{mapped['p']:.2g}",
            f"{mapped['volume_cm3']:.1f}",
            f"{off:.0f} mm",
        ]


def memory(_shared: Path, count: int = 750) -> Table:
    """Everything that follows the registrations, which are done one at a time. Run it alone, for a true peak."""
    reference = Reference.of(find_femurs(synthetic.hip_scan(synthetic.Build())[0])[0], 1.0)
    random, rows = np.random.default_rng(0), np.arange(count)
    values = np.empty((count, reference.region.sum()), np.int16)
    for row in values:
        row[:] = pack(random.normal(300, 100, len(row)))
    library = Library(reference, values, rows, 0, "hu", None)
    features = feature_rows(random.normal(size=(count, len(TRAITS))), compare(values).values, np.eye(count) > 0, rows)
    scans = [Scan(str(row), fields={"label": str(row % 2)}) for row in rows]
    training = train(SimilarityScorer(), features, scans, ("0", "1"), TrainSettings(), extras={"library": library})
    group_maps(library, rows, rows % 2 == 1)
    size = len(training.model.to_bytes("hip"))
    yield ["Hips", "Voxels each", "Model file", "Peak memory"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    yield [count, f"{values.shape[1]:,}", f"{size / 2**20:.0f} MiB", f"{peak:.1f} GiB"]


PARTS = {part.__name__: part for part in (memory, segmentation, pairs, motions, shapes, calibration, cohort)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="The folder that holds data/hip.")
    arguments = parser.parse_args()
    for name in arguments.parts or PARTS:
        print(f"\n{name}")
        for row in PARTS[name](arguments.shared):
            print("| " + " | ".join(map(str, row)) + " |", flush=True)


if __name__ == "__main__":
    main()
