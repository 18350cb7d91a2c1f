"""Print the tables of docs/validation/trabecular.md. Those on real scans need the folder that holds them."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import localthickness
import numpy as np
import porespy

from bonerisk.image import Calibration, Image
from bonerisk.imaging.filters import blurred
from bonerisk.io import read_image
from bonerisk.stats.agreement import dice
from bonerisk.trabecular import TrabecularSettings, local_thickness, morphometry, segment, synthetic
from bonerisk.trabecular.noise import lacks_structure
from bonerisk.trabecular.settings import Unaided

CUBIC = np.ones(3)
SHAPES, SEED = 100, 20
METHODS: tuple[Unaided, ...] = ("otsu", "half-maximum", "gauss", "laplace-hamming", "arg", "fch")
XTREMECT = Calibration(1662.52405 / 8192, -398.609009)
COARSER = {"Every second slice": (2, 1, 1), "Every second column": (1, 1, 2), "Voxels twice as large": (2, 2, 2)}
INDICES = {
    "bv_tv": "BV/TV",
    "tb_th_mm": "Tb.Th",
    "tb_sp_mm": "Tb.Sp",
    "tb_sc_mm": "Tb.Sc",
    "bs_bv_per_mm": "BS/BV",
    "da": "DA",
    "conn_d_per_mm3": "Conn.D",
    "tb_nd_per_mm3": "Tb.Nd",
    "tb_tm_per_mm3": "Tb.Tm",
}


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n## {title}\n\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


# Each gives a map of diameters in voxels.
OTHER_RULES = {
    "BoneRisk, `--thickness bonej`": lambda phase: local_thickness(phase, CUBIC, None, "bonej").map,
    "localthickness": lambda phase: 2 * localthickness.local_thickness(phase),
    "porespy": lambda phase: 2 * porespy.filters.local_thickness(phase),
}


def mean_thickness(rule: str, phase: np.ndarray, within: np.ndarray | bool = True) -> float:
    if rule not in OTHER_RULES:
        return local_thickness(phase, CUBIC).mean
    return float(OTHER_RULES[rule](phase)[phase & within].mean(dtype=float))


def thickness_errors() -> Iterable[list[str]]:
    random = np.random.default_rng(SEED)
    draws = [(random.uniform(3, 12), random.normal(size=3), random.random(3)) for _ in range(SHAPES)]
    # The other rules know nothing of cut faces, so they are read away from them.
    core = synthetic.ball(48, 22)
    shapes = [[shape(48, *draw) for draw in draws] for shape in (synthetic.plate, synthetic.rod)]
    for rule in ("BoneRisk", *OTHER_RULES):
        errors = np.array([[mean_thickness(rule, bone, core) for bone in kind] for kind in shapes]) - [
            size for size, *_ in draws
        ]
        yield [rule, *(f"{abs(part).mean():.2f} ({part.mean():+.2f})" for part in (*errors, errors))]


def square_lattices() -> Iterable[list[str]]:
    """The truth is read from one cell on voxels a sixth as large."""
    for period, width in ((10, 2), (16, 4), (20, 5)):
        fine = synthetic.lattice(6 * period, 6 * period, 3 * (period - width), 6 * width)
        truth = local_thickness(fine, CUBIC / 6, None, "bonej").mean
        bone = synthetic.lattice(3 * period, period, 4, width)
        read = (local_thickness(bone, CUBIC, None, rule).mean for rule in ("subvoxel", "bonej"))
        yield [f"{width}, {period}", *(f"{value:.1f}" for value in (truth, *read))]


def broken_rods() -> Iterable[list[str]]:
    bone = synthetic.broken_lattice(4, SEED)
    names = ("tb_nd_per_mm3", "tb_tm_per_mm3", "tb_nd_unpruned_per_mm3", "tb_tm_unpruned_per_mm3")
    for name, step in {"Cubic voxels": (1, 1, 1), **COARSER}.items():
        found = on_voxels(bone, step)
        yield [name, *(f"{found[key] * found['tv_mm3']:.0f}" for key in names)]


def indices(bone: np.ndarray, step: Sequence[float], region: np.ndarray | None = None) -> dict[str, float]:
    return dict(morphometry(bone, np.array(step), region, TrabecularSettings(maps=False)).indices)


def on_voxels(bone: np.ndarray, step: Sequence[int]) -> dict[str, float]:
    return indices(bone[tuple(slice(None, None, side) for side in step)], step)


def changes(name: str, truth: dict[str, float], parts: Sequence[dict[str, float]]) -> list[str]:
    return [name, *(f"{np.mean([part[key] for part in parts]) / truth[key] - 1:+.1%}" for key in INDICES)]


def cuts_and_voxels() -> Iterable[list[str]]:
    bone = synthetic.trabeculae((240, 240, 240), 16, seed=SEED)
    whole = indices(bone, (1, 1, 1))
    octants = [bone[tuple(slice(120 * i, 120 * i + 120) for i in corner)] for corner in np.ndindex(2, 2, 2)]
    yield changes("Its eight octants", whole, [indices(part, (1, 1, 1)) for part in octants])
    for name, region in (
        ("A cylinder in each octant", synthetic.rod(120, 120, (1, 0, 0), -0.5)),
        ("A ball in each octant", synthetic.ball(120, 120, -0.5)),
    ):
        yield changes(name, whole, [indices(part, (1, 1, 1), region) for part in octants])
    for name, step in COARSER.items():
        yield changes(name, whole, [on_voxels(bone, step)])
    nodes, termini = (whole[key] * whole["tv_mm3"] for key in ("tb_nd_per_mm3", "tb_tm_per_mm3"))
    print(f"(The whole has {nodes:.0f} nodes and {termini:.0f} termini.)", file=sys.stderr)


def overlaps(methods: Sequence[TrabecularSettings]) -> Iterable[list[str]]:
    bone = synthetic.trabeculae((80, 80, 80), 12, 0.15, seed=SEED)
    for blur, noise, ramp in ((0.5, 40, 0), (1, 40, 0), (1, 150, 0), (1, 40, 700)):
        name = f"{blur}, {noise}" + f", and shading of {ramp}" * bool(ramp)
        scan = synthetic.scan_of(bone, 0.1, blur, noise, SEED)
        scan = scan.with_voxels(scan.voxels + np.linspace(0, ramp, 80))
        masks = (segment(scan, None, settings).bone for settings in methods)
        yield [name, *(f"{dice(mask, bone):.2f} ({mask.sum() / bone.sum() - 1:+.0%})" for mask in masks)]


def refusals() -> Iterable[list[str]]:
    def refused(volumes: Iterable[np.ndarray]) -> str:
        verdicts = [bool(lacks_structure(Image(voxels, (0.1,) * 3), None)) for voxels in volumes]
        return f"{sum(verdicts)} of {len(verdicts)}"

    random, shape = np.random.default_rng(SEED), (64, 64, 64)
    counts = [random.poisson(mean, shape) for mean in (0.01, 0.05, 0.2, 0.5, 1, 2, 5, 10, 30)]
    bones = [synthetic.trabeculae(shape, pore, share, seed=SEED) for pore in (6, 10, 16) for share in (0.1, 0.15, 0.3)]
    for blur in (0.6, 1, 1.5, 2, 3):
        scans = (synthetic.scan_of(bone, 0.1, blur, 20, SEED).voxels for bone in bones)
        yield [str(blur), refused(blurred(voxels, blur) for voxels in counts), refused(scans)]


def real_thickness(folder: Path) -> Iterable[list[str]]:
    scan = read_image(folder / "lhdl_uct.nrrd")
    bone, side = segment(scan).bone, scan.spacing[0]
    for rule in ("BoneRisk", *OTHER_RULES):
        yield [rule, *(f"{side * mean_thickness(rule, phase):.3f}" for phase in (bone, ~bone))]


def real_overlaps(folder: Path) -> Iterable[list[str]]:
    scan = replace(read_image(folder / "xct2_trab1240_native.nrrd"), unit="scanco-native", calibration=XTREMECT)
    theirs = read_image(folder / "xct2_trab1240_seg.nrrd").voxels > 0
    for method in METHODS:
        bone = segment(scan, None, TrabecularSettings(method=method)).bone
        yield [method, f"{bone.mean():.3f}", f"{dice(bone, theirs):.2f}"]


def main() -> None:
    porespy.settings.tqdm["disable"] = True
    print_table("Thickness", ["", "Plates", "Rods", "Both"], thickness_errors())
    print_table("Square rods", ["Width, period", "True", "BoneRisk", "`--thickness bonej`"], square_lattices())
    print_table("Nodes and termini", ["", "Nodes", "Termini", "Nodes, unpruned", "Termini, unpruned"], broken_rods())
    print_table("Cut faces, regions and voxel shape", ["", *INDICES.values()], cuts_and_voxels())
    methods = [TrabecularSettings(method=name) for name in METHODS]
    methods.append(replace(methods[-1], fch_thickness=0.07))
    print_table("Segmentation", ["Blur σ in voxels, noise SD", *METHODS, "fch, 0.07 mm"], overlaps(methods))
    print_table("Noise", ["Blur σ in voxels", "Poisson noise refused", "Bone refused"], refusals())
    for folder in map(Path, sys.argv[1:]):
        print_table("Real micro-CT", ["", "Tb.Th (mm)", "Tb.Sp (mm)"], real_thickness(folder))
        print_table("Real HR-pQCT", ["Method", "BV/TV", "Dice"], real_overlaps(folder))


if __name__ == "__main__":
    main()
