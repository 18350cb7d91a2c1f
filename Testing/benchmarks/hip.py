"""Hip registration against SimpleITK, the pairwise measures against plain numpy, and the commands."""

import numpy as np

from benchmarks.harness import SHARED, Benchmark, command
from bonerisk import cli
from bonerisk.hip import assess, find_femurs, measure, register, synthetic
from bonerisk.hip.registration import anatomical_start
from bonerisk.hip.similarity import compare, pack
from bonerisk.io import read_image, write_image
from plain import hip as plain

SPACINGS = {"small": (1.5, 1.5, 2.5), "usual": (0.84, 0.84, 3.0), "large": (0.7, 0.7, 0.625)}
HIPS = {"small": 20, "usual": 75, "large": 240}
TRAINED = {"small": 4, "usual": 10, "large": 38}
VOXELS = 150_000
PLAIN_PAIRS = 150


def registration(name, moving, fixed):
    start = anatomical_start(moving, fixed)

    def overlap(ours, theirs):
        assert ours.passed
        return f"Dice {ours.dice:.3f} against {assess(moving, fixed, theirs).dice:.3f}"

    return Benchmark(
        "One hip registration, from the same start",
        name,
        lambda: register(moving, fixed, start),
        {"SimpleITK": lambda: plain.simpleitk_registration(moving.image, fixed.image, fixed.mask, start)},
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


def benchmarks(size, scratch):
    pelvis, _ = synthetic.pelvis_scan(synthetic.Build(), SPACINGS[size])
    shown = " × ".join(map(str, pelvis.shape[::-1])) + " voxels"
    if size == "small":
        other, _ = synthetic.hip_scan(synthetic.Build("right", 1.08, neck_shaft_angle=122, turn=(8, -5, 20)))
        yield registration("two synthetic hips", find_femurs(other)[0], find_femurs(pelvis, "left")[0])
    if size == "usual" and SHARED.is_dir():
        first, second = (find_femurs(read_image(SHARED / f"data/hip/pelvis00{n}_ct.nrrd"), "left")[0] for n in (2, 3))
        yield registration("two real hips, cropped", first, second)
    yield pairwise(HIPS[size])
    yield Benchmark("Finding and measuring both femurs", shown, lambda: measure(pelvis))

    write_image(scratch / "pelvis.nrrd", pelvis)
    people = [f"--{group}={TRAINED[size]}" for group in ("cases", "controls")]
    cli.run(["hip", "example", *people, "--no-model", "--out", str(scratch / "example")])
    measuring = command("hip", "measure", scratch / "pelvis.nrrd", out=scratch)
    yield Benchmark("hip measure", shown, measuring, interface="command line")
    training = command("hip", "train", scratch / "example/cohort.csv", out=scratch / "models")
    yield Benchmark("hip train", f"{2 * TRAINED[size]} hips", training, interface="command line")
    model = next(scratch.glob("models/*/model.bonerisk"), None) or training() / "model.bonerisk"
    scoring = command("hip", "score", scratch / "pelvis.nrrd", "--model", model, out=scratch)
    yield Benchmark("hip score, both femurs", f"{shown}, {2 * TRAINED[size]} hips", scoring, interface="command line")
