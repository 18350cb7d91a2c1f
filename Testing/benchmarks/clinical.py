"""Restoring clinical CT, finding whole bones, and comparing a scan with its micro-CT."""

from dataclasses import replace

import numpy as np

from benchmarks.harness import Benchmark, command
from bonerisk.grid import match_labels
from bonerisk.image import Image
from bonerisk.io import write_image
from bonerisk.stats.agreement import dice
from bonerisk.trabecular import TrabecularSettings, synthetic
from bonerisk.trabecular.clinical import Protocol, Scanner, compare, find_scanner, register, restore, simulate
from bonerisk.trabecular.clinical.columns import COMPARED
from bonerisk.trabecular.clinical.correction import Correction, Line
from bonerisk.trabecular.clinical.scanner import FWHM_PER_SIGMA
from bonerisk.trabecular.wholebone import find_bone
from bonerisk.trabecular.wholebone.synthetic import long_bone
from plain import clinical as plain

VOXEL, BLUR = 0.098, 0.5
SCANNER = Scanner((BLUR,) * 3, 0, 1800)
PROTOCOL = Protocol(blur_fwhm=BLUR, voxel_size=VOXEL, slice_thickness=0)


def benchmarks(size, scratch):
    yield from _restore({"small": 40, "usual": 82, "large": 177}[size], scratch)
    yield from _compare({"small": 80, "usual": 160, "large": 345}[size], scratch)
    yield from _whole_bone({"small": 0.12, "usual": 0.05, "large": 0.023}[size])
    yield from _limb(*{"small": (4, 3), "usual": (7, 5), "large": (14, 15)}[size], scratch)
    yield from _cohort({"small": 2, "usual": 5, "large": 50}[size], scratch)


def _structure(side):
    return Image(synthetic.trabeculae([side] * 3, 16, seed=side), (VOXEL / 2,) * 3)


def _restore(side, scratch):
    truth = _structure(2 * side)
    scan, path, name = simulate(truth, PROTOCOL).scan, scratch / f"clinical-{side}.nrrd", f"simulated {side}³"
    write_image(path, scan)
    # The plain version's steps all cost the same, so on the large scan it takes a tenth of them.
    share = 1 if side < 100 else 0.1

    def check(ours, theirs):
        overlaps = [dice(mask, match_labels(truth, scan)) for mask in (ours, theirs)]
        assert overlaps[0] > overlaps[1] - 0.03, overlaps
        return "Dice with the truth {:.2f}, theirs {:.2f}".format(*overlaps)

    yield Benchmark(
        "restore",
        name,
        lambda: restore(scan, None, SCANNER).bone,
        {"plain": lambda: plain.restore(scan.voxels / 1800, BLUR / VOXEL / FWHM_PER_SIGMA, round(100 * share))},
        check if share == 1 else None,
        goal=2,
        peer_share=share,
    )
    whole = command("trabecular", "measure", path, *SCANNER.options.split(), out=scratch)
    yield Benchmark("trabecular measure, with restore and its sensitivity", name, whole, interface="command line")
    correcting = command("trabecular", "correct", path, "--correction", _correction(scratch), out=scratch)
    yield Benchmark("trabecular correct, with restore", name, correcting, interface="command line")


def _correction(scratch):
    settings = TrabecularSettings(blur_fwhm=BLUR, marrow=SCANNER.marrow, bone=SCANNER.bone).as_dict()
    lines = {"restore": dict.fromkeys(COMPARED, Line(0.9, 0, 0, 100, 0.01))}
    path = scratch / "correction.bonerisk"
    path.write_bytes(Correction(lines, settings, (VOXEL,) * 3).to_bytes())
    return path


def _compare(side, scratch):
    reference, name = _structure(side), f"reference {side}³"
    scan = simulate(reference, Protocol(turn=True)).scan
    paths = scratch / f"scan-{side}.nrrd", scratch / f"reference-{side}.nrrd"
    for path, image in zip(paths, (scan, reference), strict=True):
        write_image(path, image)
    yield Benchmark("Registration from any orientation", name, lambda: register(scan, reference))
    yield Benchmark("Simulating a scan", name, lambda: simulate(reference))
    settings = TrabecularSettings(method="restore", blur_fwhm=(0.4, 0.4, 0.5), marrow=0, bone=1800)
    yield Benchmark("Comparing by restore alone", name, lambda: compare(scan, reference, settings=settings))
    simulating = command("trabecular", "simulate", paths[1], out=scratch)
    yield Benchmark("trabecular simulate", name, simulating, interface="command line")
    comparing = command("trabecular", "compare", *paths, *SCANNER.options.split(), out=scratch)
    yield Benchmark("trabecular compare, six methods", name, comparing, interface="command line")


def _cohort(count, scratch):
    table = scratch / f"pairs-{count}.csv"
    lines = ["subject,image,reference"]
    for seed in range(count):
        reference = Image(synthetic.trabeculae([80] * 3, 16, 0.15 + 0.03 * (seed % 5), seed=seed), (VOXEL / 2,) * 3)
        write_image(scratch / f"pair-{seed}-reference.nrrd", reference)
        write_image(scratch / f"pair-{seed}.nrrd", simulate(reference, replace(PROTOCOL, turn=True, seed=seed)).scan)
        lines.append(f"{seed},pair-{seed}.nrrd,pair-{seed}-reference.nrrd")
    table.write_text("\n".join(lines))
    options = ("--cohort", table, "--method", "restore", *SCANNER.options.split())
    comparing = command("trabecular", "compare", *options, out=scratch)
    yield Benchmark(
        "trabecular compare, a cohort by restore", f"{count} pairs of 80³", comparing, interface="command line"
    )


def _limb(radius, length, scratch):
    bone, _ = long_bone(radius, wall=1.3, length=length, flare=0, voxel_size=0.08)
    scan, path = simulate(bone).scan, scratch / f"limb-{radius}.nrrd"
    write_image(path, scan)
    name, region = "simulated " + " × ".join(map(str, scan.shape[::-1])), find_bone(scan).trabecular
    yield Benchmark("Measuring the blur and the levels", name, lambda: find_scanner(scan, region))
    measuring = command("trabecular", "measure", path, out=scratch)
    yield Benchmark("trabecular measure, a whole bone with nothing given", name, measuring, interface="command line")


def _whole_bone(voxel_size):
    bone, _ = long_bone(voxel_size=voxel_size)
    name = "synthetic " + " × ".join(map(str, bone.shape[::-1]))
    cube = Image(np.resize(_structure(80).voxels, bone.shape), bone.spacing)
    yield Benchmark("Contours and cortex of a whole bone", name, lambda: find_bone(bone))
    yield Benchmark("Telling that no whole bone is in view", name, lambda: find_bone(cube))
