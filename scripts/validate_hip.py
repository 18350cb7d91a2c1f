"""Print the tables of docs/validation/hip.md: validate_hip.py [--shared FOLDER] [PART...]"""

import argparse
import itertools
import resource
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bonerisk import cli
from bonerisk.cohort import Scan
from bonerisk.grid import resample
from bonerisk.hip import HipSettings, find_femurs, measure, register, synthetic
from bonerisk.hip.calibration import fit_tissues
from bonerisk.hip.densities import Hip
from bonerisk.hip.library import Library, Reference
from bonerisk.hip.maps import group_maps
from bonerisk.hip.rods import find_rods
from bonerisk.hip.scorers import TRAITS, SimilarityScorer, feature_rows
from bonerisk.hip.similarity import compare, pack, unpack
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
ANGLE = "neck_shaft_angle_deg"


def measured(case: hips.Case, mask: np.ndarray | None = None) -> Hip:
    """The case's femur, with its values taken for densities as they are."""
    return measure(case.scan, HipSettings(side=case.side, slope=1, intercept=0, material="HA"), mask)[0]


def span(values: Any, form: str) -> str:
    """The range of the known values."""
    known = [value for value in values if np.isfinite(value)]
    return f"{min(known):{form}} to {max(known):{form}}" if known else "blank"


def changes(rows: list[tuple[Any, Any]], names: tuple[str, ...]) -> list[str]:
    """The range of each figure's change from the first row of a pair to the second, and then the angle's."""
    shares = [span([after[name] / before[name] - 1 for before, after in rows], "+.1%") for name in names]
    return [*shares, span([after[ANGLE] - before[ANGLE] for before, after in rows], "+.1f")]


def segmentation(shared: Path) -> Table:
    yield ["Femur", *hips.COPIES, "Neck mean", "Neck-shaft angle"]
    for name in hips.REAL:
        cases = [hips.copy_of(hips.real(shared, name), kind) for kind in hips.COPIES]
        found = [measured(case) for case in cases]
        dice = [f"{case.dice(hip.femur.mask):.3f}" for case, hip in zip(cases, found, strict=True)]
        yield [name, *dice, *(span([hip.row[key] for hip in found[:-1]], ".0f") for key in ("neck_vbmd_mg_cm3", ANGLE))]


def masks(shared: Path) -> Table:
    densities = ("neck_vbmd_mg_cm3", "neck_abmd_g_cm2", "total_vbmd_mg_cm3", "total_abmd_g_cm2", "head_vbmd_mg_cm3")
    names = (*densities, "neck_volume_cm3", "head_volume_cm3")
    cases = [hips.real(shared, name) for name in hips.REAL]
    given = [resample(case.truth, case.scan, order=0).voxels for case in cases]
    yield [*names, ANGLE]
    yield changes(
        [(measured(case).row, measured(case, mask).row) for case, mask in zip(cases, given, strict=True)], names
    )


def short(shared: Path) -> Table:
    """The pelvic scans, cut across at several distances below the base of the lesser trochanter."""
    names = ("neck_vbmd_mg_cm3", "neck_abmd_g_cm2", "total_vbmd_mg_cm3", "total_abmd_g_cm2", "total_bmc_g")
    wholes = [(case, measured(case)) for case in (hips.real(shared, name) for name in hips.REAL[:4])]
    yield ["mm below", "With a total hip", *names, ANGLE]
    for below in (-6, 0, 6, 18, 27):
        rows = []
        for case, whole in wholes:
            anatomy = whole.femur.anatomy
            base = anatomy.shaft - anatomy.up * (anatomy.base - anatomy.depth(anatomy.shaft))
            first = int(np.ceil(case.scan.indices(base - [0, 0, below])[0]))
            rows.append((whole.row, measured(replace(case, scan=case.scan.crop(np.s_[first:, :, :]))).row))
        yield [below, sum(np.isfinite(row["total_bmc_g"]) for _, row in rows), *changes(rows, names)]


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


def enrolled(cases: Iterator[hips.Case]) -> Library:
    found = [measure(replace(case.scan, unit="hu"), HipSettings(side=case.side))[0] for case in cases]
    reference = Reference.of(found[0].femur, 2.0)
    values = [reference.take(hip, register(hip.femur, reference.femur).matrix, "hu") for hip in found]
    return Library(reference, np.array(values), np.arange(len(found)), 0, "hu", None)


def significance(shared: Path, draws: int = 200) -> Table:
    """How often the map marks anything, when the classes are drawn at random and the cases lose bone evenly."""
    random = np.random.default_rng(0)
    people = (hips.case_of(*synthetic.hip_scan(build), build.side) for build, _ in synthetic.cohort(20, 20, 0, seed=2))
    turned = (hips.carried(hips.real(shared, name), random.normal(0, 4, 3)) for name in hips.REAL[:4] * 6)
    yield ["Cohort", "Cases", "Loss", "Maps with a mark", "Largest mark"]
    for title, cases in (("40 synthetic hips", people), ("24 copies", (hips.with_noise(case, 15) for case in turned))):
        library = enrolled(cases)
        rows = np.arange(len(library.values))
        for count, loss in ((len(rows) // 2, 0), (5, 0), (len(rows) // 2, 0.2)):
            marks = []
            for draw in range(draws):
                is_case = random.permutation(rows) < count
                weaker = replace(library, values=pack(unpack(library.values) * (1 - loss * is_case[:, None])))
                marks.append(group_maps(weaker, rows, is_case, 199, seed=draw).significant_cm3)
            yield [title, count, f"{loss:.0%}", f"{np.mean(np.array(marks) > 0):.1%}", f"{max(marks):.1f} cm³"]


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


PARTS = {
    part.__name__: part
    for part in (memory, segmentation, masks, short, pairs, motions, shapes, calibration, cohort, significance)
}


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
