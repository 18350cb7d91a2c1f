"""Hip registration against SimpleITK and elastix, the pairwise measures against plain numpy, and all the rest."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.harness import SHARED, Benchmark, command
from bonerisk import cli
from bonerisk.hip import HipSettings, assess, find_femurs, measure, register, synthetic
from bonerisk.hip.calibration import calibrate
from bonerisk.hip.library import Library, Reference
from bonerisk.hip.maps import group_maps
from bonerisk.hip.registration import anatomical_start
from bonerisk.hip.similarity import compare, pack
from bonerisk.image import Segment, Segmentation
from bonerisk.io import read_image, write_image
from plain import hip as plain

SPACINGS = {"small": (1.5, 1.5, 2.5), "usual": (0.84, 0.84, 3.0), "large": (0.7, 0.7, 0.625)}
# Femurs are registered in 1.5 mm voxels whatever the scan, so only their own size adds work.
FEMUR_SIZES = {"small": 0.85, "usual": 1.0, "large": 1.25}
HIPS = {"small": 20, "usual": 75, "large": 240}
TRAINED = {"small": 4, "usual": 10, "large": 38}
VOXELS = 150_000
PLAIN_PAIRS = 150
PEERS = {"SimpleITK": plain.simpleitk_registration, "elastix": plain.elastix_registration}
RODS = HipSettings(rods=synthetic.ROD_DENSITIES, material="HA")


def pair_of(size):
    """What to call two people's femurs, and the femurs."""
    if size == "usual" and SHARED.is_dir():
        scans = [read_image(SHARED / f"data/hip/pelvis00{number}_ct.nrrd") for number in (2, 3)]
        return "two real hips", *(find_femurs(scan, "left")[0] for scan in scans)
    fixed = synthetic.Build(size=FEMUR_SIZES[size])
    moving = replace(fixed, side="right", size=0.94 * fixed.size, neck_shaft_angle=122, turn=(8, -5, 20), seed=1)
    return "two synthetic hips", *(find_femurs(synthetic.hip_scan(build)[0])[0] for build in (moving, fixed))


def registration(name, moving, fixed):
    start = anatomical_start(moving, fixed)
    peers = {peer: partial(call, moving.image, fixed.image, fixed.mask, start) for peer, call in PEERS.items()}
    # ITK takes many seconds to load on its first use.
    peers["elastix"]()

    def overlap(ours, theirs):
        assert ours.passed
        return f"Dice {ours.dice:.3f} against {assess(moving, fixed, theirs).dice:.3f}"

    return Benchmark(
        "One hip registration, from the same start",
        f"{name}, cropped to {shown(fixed.image)}",
        lambda: register(moving, fixed, start),
        peers,
        overlap,
        goal=2,
    )


def pairwise(count):
    random = np.random.default_rng(0)
    # Real hips' neighbouring voxels are alike, which is the hard case for a histogram.
    shape = 330 + 300 * np.sin(np.arange(VOXELS) / 40)
    packed = np.array([pack(shape * random.normal(1, 0.15) + random.normal(0, 25, VOXELS)) for _ in range(count)])
    pairs = list(zip(*np.triu_indices(count), strict=True))
    some = pairs[:PLAIN_PAIRS]
    values = packed[: 1 + max(b for _, b in some)].astype(float)

    def same(ours, theirs):
        np.testing.assert_allclose([ours.values[a, :, b] for a, b in some], theirs, rtol=1e-5)
        return "equal to 5 digits"

    return Benchmark(
        "All pairs of SAD, SCV and MI",
        f"{count} hips of {VOXELS:,} voxels",
        lambda: compare(packed),
        {"plain": lambda: [plain.measures(values[a], values[b]) for a, b in some]},
        same,
        goal=5,
        peer_share=len(some) / len(pairs),
    )


def significance(count, femur):
    reference, rows = Reference.of(femur, 1.0), np.arange(count)
    random, voxels = np.random.default_rng(0), reference.region.sum()
    library = Library(reference, np.array([pack(random.normal(300, 100, voxels)) for _ in rows]), rows, 0, "hu", None)
    maps = partial(group_maps, library, rows, rows % 2 == 1)
    return Benchmark("Class maps with 1,000 shuffles", f"{count} hips of {voxels:,} voxels", maps)


def shown(image):
    return " × ".join(map(str, image.shape[::-1])) + " voxels"


def in_the_library(size, pelvis, femurs):
    name, moving, fixed = pair_of(size)
    yield registration(name, moving, fixed)
    yield pairwise(HIPS[size])
    yield significance(HIPS[size], fixed)
    yield Benchmark("Finding and measuring both femurs", shown(pelvis), lambda: measure(pelvis))
    yield Benchmark("Measuring both femurs from a mask", shown(pelvis), lambda: measure(pelvis, mask=femurs > 0))
    yield Benchmark("Calibration by rods", shown(pelvis), lambda: calibrate(pelvis, RODS))

    ranges = {
        "adipose": (-130, -70),
        "air": (-1030, -970),
        "blood": (30, 45),
        "cortex": (900, 2000),
        "muscle": (45, 60),
    }
    samples = np.zeros(pelvis.shape, np.uint8)
    for label, (low, high) in enumerate(ranges.values(), 1):
        samples[::8][(pelvis.voxels[::8] > low) & (pelvis.voxels[::8] <= high)] = label
    segments = tuple(Segment(label, tissue, (1, 1, 1)) for label, tissue in enumerate(ranges, 1))
    tissues = Segmentation(pelvis.with_voxels(samples), segments)
    yield Benchmark("Calibration by tissues", shown(pelvis), lambda: calibrate(pelvis, HipSettings(), tissues=tissues))


def on_the_command_line(size, pelvis, scratch):
    scan, example, hips = scratch / "pelvis.nrrd", scratch / "example", f"{2 * TRAINED[size]} hips"
    write_image(scan, pelvis)
    making = ["hip", "example", f"--cases={TRAINED[size]}", f"--controls={TRAINED[size]}", "--no-model"]
    cli.run([*making, "--out", str(example)])

    def timed(name, given, *arguments, out=scratch):
        return Benchmark(name, given, command("hip", *arguments, out=out), interface="command line")

    if size == "small":
        yield timed("hip example", hips, *making[1:])
    yield timed("hip measure", shown(pelvis), "measure", scan)
    yield timed("hip measure, with rods", shown(pelvis), "measure", scan, "--rods=0,75,150", "--material=HA")
    yield timed("hip align", shown(pelvis), "align", scan, "--side=left", "--reference", example / "hip.nrrd")
    training = timed("hip train", hips, "train", example / "cohort.csv", out=scratch / "models")
    yield training
    model = next(scratch.glob("models/*/model.bonerisk"), None) or training.ours() / "model.bonerisk"
    yield timed("hip score, both femurs", f"{shown(pelvis)}, {hips}", "score", scan, "--model", model)


def benchmarks(size, scratch):
    pelvis, femurs = synthetic.pelvis_scan(synthetic.Build(), SPACINGS[size])
    yield from in_the_library(size, pelvis, femurs)
    yield from on_the_command_line(size, pelvis, scratch)
