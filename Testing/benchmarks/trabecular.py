"""Trabecular segmentation and morphometry, beside porespy, localthickness, scikit-image and the plain versions."""

from functools import cache, partial

import localthickness
import numpy as np
import porespy
from scipy import ndimage
from skimage import filters, measure, morphology

from benchmarks.harness import SHARED, Benchmark, command
from bonerisk import trabecular
from bonerisk.image import Image
from bonerisk.io import read_image, read_table, write_image
from bonerisk.stats.agreement import dice
from bonerisk.trabecular import TrabecularSettings, synthetic
from bonerisk.trabecular.methods.thresholds import SCANCO_DENSITY
from bonerisk.trabecular.structure.euler import euler_number
from bonerisk.trabecular.structure.fabric import Intercepts
from bonerisk.trabecular.structure.skeleton import Skeleton
from bonerisk.trabecular.structure.surface import surface_area
from plain import trabecular as plain

VOXEL = 0.02
STEP = np.full(3, VOXEL)
REAL_SCAN = SHARED / "data/trabecular/lhdl_uct.nrrd"
# Of a large cube, the slow peers get a corner of this side.
CORNER = 160


def benchmarks(size, scratch):
    porespy.settings.tqdm["disable"] = True

    def side(*sides):
        return sides[("small", "usual", "large").index(size)]

    yield _thickness(side(64, 200, 430), size)
    yield from _topology_and_surface(side(64, 256, 516), size)
    yield from _thresholds(side(64, 200, 430))
    yield from _growing(side(40, 82, 256), size)
    yield _binary_command(side(64, 240, 516), size, scratch)
    yield from _grey_commands(side(64, 160, 345), side(40, 82, 177), scratch)
    if size == "small":
        yield Benchmark(
            "trabecular example", "112³", command("trabecular", "example", out=scratch), interface="command line"
        )


@cache
def _structure(side):
    """As fine as human bone at 20 µm, or finer where the cube would hold too few pores."""
    return synthetic.trabeculae([side] * 3, min(36, side / 5), stretch=1.3, seed=side)


def _clinical_scan(side):
    return synthetic.scan_of(synthetic.trabeculae([side] * 3, 10, seed=side), 0.098, blur=1.2, noise=60)


def _for_slow_peers(bone, size):
    """The part of the bone that they get, and its share."""
    part = bone[:CORNER, :CORNER, :CORNER].copy() if size == "large" else bone
    return part, part.size / bone.size


def _segmenting(scan, method):
    return lambda: trabecular.segment(scan, None, TrabecularSettings(method=method)).bone


def _within(low, high, name="ours is"):
    """A check of the ratio of two figures, or of two lists of them."""

    def check(ours, theirs):
        ratios = np.atleast_1d(np.divide(ours, theirs))
        assert ((low < ratios) & (ratios < high)).all(), ratios
        return f"{name} {' and '.join(f'{ratio:.2f}' for ratio in ratios)} of theirs"

    return check


def _overlap(least, ours, theirs):
    assert dice(ours, theirs) > least
    return f"Dice {dice(ours, theirs):.3f}"


def _thickness(side, size):
    if size == "usual" and REAL_SCAN.exists():
        bone, name = trabecular.segment(read_image(REAL_SCAN)).bone, "lhdl_uct, 200³"
    else:
        bone, name = _structure(side), f"synthetic {side}³"
    phases, (part, share) = (bone, ~bone), _for_slow_peers(bone, size)

    def means(radii):
        return [2 * VOXEL * radii(phase)[phase].mean() for phase in (part, ~part)]

    return Benchmark(
        "Tb.Th and Tb.Sp maps",
        name,
        lambda: [trabecular.local_thickness(phase, STEP).mean for phase in phases],
        {
            "porespy": partial(means, porespy.filters.local_thickness),
            "localthickness": partial(means, localthickness.local_thickness),
        },
        _within(0.7, 1.3, "ours are"),
        goal=4 if size == "usual" else None,
        peer_share=share,
    )


def _topology_and_surface(side, size):
    bone, name, goal = _structure(side), f"synthetic {side}³", 2 if size == "usual" else None
    part, share = _for_slow_peers(bone, size)

    def equal(ours, theirs):
        assert ours == theirs
        return "equal"

    yield Benchmark(
        "Skeleton",
        name,
        lambda: np.count_nonzero(Skeleton(bone, STEP).curves),
        {"scikit-image": lambda: np.count_nonzero(morphology.skeletonize(part)) / share},
        _within(0.7, 1.4, "our length is"),
        goal,
        share,
    )
    yield Benchmark(
        "Euler number",
        name,
        lambda: euler_number(bone),
        {"scikit-image": lambda: measure.euler_number(bone, 3)},
        equal,
        goal,
    )
    peers = {"scikit-image": lambda: plain.marching_cubes_area(part, STEP) / share}
    yield Benchmark("Surface area", name, lambda: surface_area(bone, STEP), peers, _within(0.85, 1.2), goal, share)
    yield Benchmark("Anisotropy and its maps", name, lambda: Intercepts(bone, None, STEP, 3).window_maps())


def _thresholds(side):
    scan, name = synthetic.scan_of(_structure(side), VOXEL), f"synthetic {side}³"
    peers = {
        "otsu": {"scikit-image": lambda: scan.voxels > filters.threshold_otsu(scan.voxels)},
        "gauss": {"scipy": lambda: ndimage.gaussian_filter(scan.voxels, 0.8, output="f4", radius=1) >= SCANCO_DENSITY},
    }
    for method in ("otsu", "half-maximum", "gauss", "laplace-hamming"):
        yield Benchmark(
            f"Method {method}", name, _segmenting(scan, method), peers.get(method, {}), partial(_overlap, 0.999)
        )


def _growing(side, size):
    scan, name, is_large = _clinical_scan(side), f"synthetic {side}³", size == "large"
    thickness = TrabecularSettings().fch_thickness / scan.spacing[0]
    peers, check = {"plain": lambda: plain.fch(scan.voxels, thickness)}, partial(_overlap, 0.99)
    yield Benchmark("FCH", name, _segmenting(scan, "fch"), peers, check, None if size == "small" else 5)
    # On the large scan the plain version tries 2 of the 50 limits, which need not hold the best.
    tried, share, check = (slice(12, None, 25), 2 / 50, None) if is_large else (slice(None), 1, check)
    peers = {"plain": lambda: plain.arg(scan.voxels, tried)}
    yield Benchmark("ARG", name, _segmenting(scan, "arg"), peers, check, None if size == "small" else 20, share)


def _binary_command(side, size, scratch):
    bone, path = _structure(side), scratch / "bone.nrrd"
    write_image(path, Image(bone, (VOXEL,) * 3))
    part, share = _for_slow_peers(bone, size)
    phases = (part, ~part, ~Skeleton(part, STEP).middles)

    def check(folder, maps):
        ours = read_table(folder / "results.csv").numbers("tb_sp_mm")[0]
        return _within(0.7, 1.3, "our Tb.Sp is")(ours, 2 * VOXEL * maps[1][~part].mean())

    return Benchmark(
        "trabecular measure, binary",
        f"{side}³",
        command("trabecular", "measure", path, out=scratch),
        {"porespy's three maps alone": lambda: [porespy.filters.local_thickness(phase) for phase in phases]},
        check,
        goal=2 if size == "usual" else None,
        peer_share=share,
        interface="command line",
    )


def _grey_commands(micro_side, clinical_side, scratch):
    micro, region, clinical = (scratch / f"{name}.nrrd" for name in ("micro", "region", "clinical"))
    scan = synthetic.scan_of(_structure(micro_side), VOXEL)
    cylinder = np.hypot(*np.ogrid[-1 : 1 : micro_side * 1j, -1 : 1 : micro_side * 1j]) < 0.95
    write_image(micro, scan)
    write_image(region, scan.with_voxels(np.tile(cylinder, (micro_side, 1, 1))))
    write_image(clinical, _clinical_scan(clinical_side))
    others = "arg,otsu,half-maximum,gauss,laplace-hamming"
    for title, side, arguments in (
        ("micro-CT in a cylinder", micro_side, [micro, "--region", region]),
        ("FCH and five more methods", clinical_side, [clinical, "--method", "fch", "--dice-with", others]),
    ):
        measuring = command("trabecular", "measure", *arguments, out=scratch)
        yield Benchmark(f"trabecular measure, {title}", f"{side}³", measuring, interface="command line")
