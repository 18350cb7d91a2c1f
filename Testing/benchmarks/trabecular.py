"""Trabecular segmentation and morphometry, beside porespy, localthickness, scikit-image and the plain versions."""

import localthickness
import numpy as np
import porespy
from skimage import measure, morphology

from benchmarks.harness import SHARED, Benchmark, command
from bonerisk import trabecular
from bonerisk.image import Image
from bonerisk.io import read_image, read_table, write_image
from bonerisk.stats.agreement import dice
from bonerisk.trabecular import TrabecularSettings, synthetic
from bonerisk.trabecular.structure.euler import euler_number
from bonerisk.trabecular.structure.skeleton import Skeleton
from bonerisk.trabecular.structure.surface import surface_area
from plain import trabecular as plain

VOXEL = 0.02
STEP = np.full(3, VOXEL)
REAL_SCAN = SHARED / "data/trabecular/lhdl_uct.nrrd"


def benchmarks(size, scratch):
    porespy.settings.tqdm["disable"] = True
    with_peers = size != "large"
    yield from _thickness({"small": 64, "usual": 200, "large": 430}[size], with_peers)
    yield from _whole_command({"small": 64, "usual": 240, "large": 516}[size], scratch, with_peers)
    if with_peers:
        yield from _topology_and_surface({"small": 64, "usual": 256}[size])
    yield from _segmentation({"small": 40, "usual": 82, "large": 256}[size])


def _structure(side):
    """As fine as human bone at 20 µm, or finer where the cube would hold too few pores."""
    return synthetic.trabeculae([side] * 3, min(36, side / 5), stretch=1.3, seed=side)


def _thickness(side, with_peers):
    if side == 200 and REAL_SCAN.exists():
        bone, name = trabecular.segment(read_image(REAL_SCAN)).bone, "lhdl_uct, 200³"
    else:
        bone, name = _structure(side), f"synthetic {side}³"
    phases = (bone, ~bone)

    def check(ours, theirs):
        ratios = np.divide(ours, theirs)
        assert np.allclose(ratios, 1, atol=0.3), ratios
        return f"ours are {ratios[0]:.2f} and {ratios[1]:.2f} of theirs"

    peers = {
        "porespy": lambda: [2 * VOXEL * porespy.filters.local_thickness(phase)[phase].mean() for phase in phases],
        "localthickness": lambda: [2 * VOXEL * localthickness.local_thickness(phase)[phase].mean() for phase in phases],
    }
    yield Benchmark(
        "Tb.Th and Tb.Sp maps",
        name,
        lambda: [trabecular.local_thickness(phase, STEP).mean for phase in phases],
        peers if with_peers else {},
        check,
        goal=4 if side == 200 else None,
    )


def _whole_command(side, scratch, with_peers):
    bone, path = _structure(side), scratch / f"bone-{side}.nrrd"
    write_image(path, Image(bone, (VOXEL,) * 3))

    def check(folder, maps):
        ratio = read_table(folder / "results.csv").numbers("tb_sp_mm")[0] / (2 * VOXEL * maps[1][~bone].mean())
        assert abs(ratio - 1) < 0.3, ratio
        return f"our Tb.Sp is {ratio:.2f} of theirs"

    peers = {}
    if with_peers:
        phases = (bone, ~bone, ~Skeleton(bone, STEP).curves)
        peers["porespy's three maps alone"] = lambda: [porespy.filters.local_thickness(phase) for phase in phases]
    yield Benchmark(
        "trabecular measure",
        f"binary {side}³",
        command("trabecular", "measure", path, out=scratch),
        peers,
        check,
        goal=2 if side == 240 else None,
        interface="command line",
    )


def _topology_and_surface(side):
    bone, name, goal = _structure(side), f"synthetic {side}³", 2 if side == 256 else None

    def similar_length(ours, theirs):
        assert 0.7 < ours.sum() / theirs.sum() < 1.4
        return f"{ours.sum() / theirs.sum():.2f} of their voxels"

    def equal(ours, theirs):
        assert ours == theirs
        return "equal"

    def similar_area(ours, theirs):
        assert 0.95 < ours / theirs < 1.2
        return f"{ours / theirs:.2f} of theirs"

    for title, ours, theirs, check in (
        (
            "Skeleton",
            lambda: Skeleton(bone, STEP).curves,
            lambda: morphology.skeletonize(bone),
            similar_length,
        ),
        ("Euler number", lambda: euler_number(bone), lambda: measure.euler_number(bone, 3), equal),
        (
            "Surface area",
            lambda: surface_area(bone, STEP),
            lambda: plain.marching_cubes_area(bone, STEP),
            similar_area,
        ),
    ):
        yield Benchmark(title, name, ours, {"scikit-image": theirs}, check, goal)


def _segmentation(side):
    scan = synthetic.scan_of(synthetic.trabeculae([side] * 3, 10, seed=side), 0.098, blur=1.2, noise=60)
    name = f"synthetic {side}³"

    def ours(method):
        return lambda: trabecular.segment(scan, None, TrabecularSettings(method=method)).bone

    def overlap(ours, theirs):
        assert dice(ours, theirs) > (0.99 if side < 256 else 0.8)
        return f"Dice {dice(ours, theirs):.3f}"

    thickness = TrabecularSettings().fch_thickness / scan.spacing[0]
    yield Benchmark("FCH", name, ours("fch"), {"plain": lambda: plain.fch(scan.voxels, thickness)}, overlap, goal=5)
    # On the large scan the plain version tries 2 of the 50 limits.
    tried, share = (slice(None), 1) if side < 256 else (slice(12, None, 25), 2 / 50)
    peers = {"plain": lambda: plain.arg(scan.voxels, tried)}
    yield Benchmark("ARG", name, ours("arg"), peers, overlap if share == 1 else None, goal=20, peer_share=share)
