"""Every logic method in the test host, from nodes to nodes.

Memory is what a call adds to Slicer and to the child process. A first call starts the child, and so counts all of it.
"""

import logging
import tempfile
from dataclasses import replace
from unittest import mock

import slicer

import host
from benchmarks.harness import SIZES, Benchmark
from bonerisk.hip import synthetic as hips
from bonerisk.image import Image
from bonerisk.io import write_image
from bonerisk.io.landmarks import write_landmarks
from bonerisk.io.records import write_table
from bonerisk.spine import synthetic as spines
from bonerisk.texture import synthetic as radiographs
from bonerisk.trabecular import synthetic as bones
from bonerisk.trabecular.clinical import Protocol, simulate

PROTOCOL = {"blur_fwhm": 0.25, "voxel_size": 0.12, "slice_thickness": 0, "noise": 10}


class Module:
    """Makes the benchmarks of one logic class, at one size."""

    def __init__(self, name, size, scratch):
        self.logic, self.size = slicer.util.getModuleLogic(name), size
        self.folder = scratch / name
        self.folder.mkdir()
        self._calls, self._results = {}, {}

    def choose(self, small, usual, large):
        return (small, usual, large)[SIZES.index(self.size)]

    def method(self, name, described, *arguments, fresh=(), **keywords):
        """The keywords named in `fresh` get a new folder for each call, so that none resumes the one before."""

        def call():
            folders = {keyword: tempfile.mkdtemp(dir=self.folder) for keyword in fresh}
            self._results[name] = getattr(self.logic, name)(*arguments, **keywords, **folders)

        self._calls[name] = call
        return Benchmark(f"{self.logic.analysis} {name}", described, call, interface="Slicer logic")

    def on_cohort(self, name, described, *arguments, fresh=(), **keywords):
        return self.method(name, described, *arguments, fresh=("out", *fresh), **keywords)

    def result(self, name):
        """What a method returned as it was timed."""
        if name not in self._results:
            self._calls[name]()
        return self._results[name]

    def first_and_later(self, measuring):
        """Starting the child costs the same at any size, so that is timed at the small one."""
        from BoneRiskLib import worker

        def with_new_child():
            with mock.patch.object(worker, "_idle", []):
                measuring.ours()
                worker.stopIdle()

        if self.size == "small":
            yield replace(measuring, name=f"{measuring.name}, first call", ours=with_new_child)
        yield measuring

    def cohort(self, name, people):
        """Write a table of rows, and each image among their cells as a file."""
        rows = [{"subject": f"{name}-{number}", **cells} for number, cells in enumerate(people)]
        for row in rows:
            for column in [column for column, cell in row.items() if isinstance(cell, Image)]:
                write_image(path := self.folder / f"{row['subject']}-{column}.nrrd", row[column])
                row[column] = path.name
        write_table(self.folder / f"{name}.csv", rows)
        return self.folder / f"{name}.csv"


def volume(image):
    from BoneRiskLib.volumes import addVolume

    return addVolume(image, "scan")


def trabecular(module):
    side = module.choose(64, 150, 323)
    cube = volume(bones.scan_of(bones.trabeculae([side] * 3)))
    yield from module.first_and_later(module.method("measure", f"grey {side}³", cube))
    yield module.method("measureSegment", f"{side}³", module.result("measure").segmentationNode)

    side = module.choose(48, 72, 155)
    micro, shown = volume(_pair(side, 0)["reference"]), f"micro-CT of {side}³"
    yield module.method("simulate", shown, micro, **PROTOCOL)
    scan = module.result("simulate").volumeNode
    yield module.method("compare", f"{shown}, one method", scan, micro, method="otsu")

    count = module.choose(5, 10, 100)
    pairs = module.cohort("pairs", (_pair(48, seed) for seed in range(count)))
    yield module.on_cohort("compareCohort", f"{count} pairs of 48³, one method", pairs, method="otsu")
    correction = module.result("compareCohort").folder / "correction.bonerisk"
    yield module.method("correct", " × ".join(map(str, scan.GetImageData().GetDimensions())), scan, correction)
    yield module.on_cohort("correctCohort", f"{count} small scans", pairs, correction)
    yield module.on_cohort("measureCohort", f"{count} small scans", pairs, method="otsu")


def _pair(side, seed):
    bone = Image(bones.trabeculae([side] * 3, 14, 0.1 + 0.05 * (seed % 5), seed=seed).view("u1"), (0.06,) * 3)
    return {"image": simulate(bone, Protocol(**PROTOCOL)).scan, "reference": bone}


def hip(module):
    image, _ = hips.pelvis_scan(hips.Build(), module.choose((2.0, 2.0, 3.0), (1.0, 1.0, 2.5), (0.6, 0.6, 0.7)))
    pelvis, shown = volume(image), " × ".join(map(str, image.shape[::-1]))
    yield from module.first_and_later(module.method("measure", shown, pelvis))
    yield module.method("align", shown, pelvis, pelvis, side="right", reference_side="left")

    half = module.choose(3, 4, 40)
    people = hips.cohort(half, half, 0.6)
    cohort = module.cohort("hips", ({"image": hips.hip_scan(build)[0], "label": label} for build, label in people))
    yield module.on_cohort("measureCohort", f"{2 * half} hips", cohort)
    yield module.on_cohort("train", f"{2 * half} hips", cohort)
    model = module.result("train").modelPath
    yield module.method("score", f"{shown}, both femurs", pelvis, model)
    yield module.on_cohort("scoreCohort", f"{2 * half} hips", cohort, model)


def texture(module):
    side = module.choose(160, 400, 1260)
    patch = volume(radiographs.bone_patch(0.3, 0, side))
    yield from module.first_and_later(module.method("measure", f"{side}²", patch))

    count = module.choose(20, 60, 600)
    cohort = module.cohort("patches", ({"image": image, "label": label} for image, label in radiographs.cohort(count)))
    yield module.on_cohort("measureCohort", f"{count} images of 160²", cohort)
    yield module.on_cohort("train", f"{count} images of 160²", cohort, fresh=["cache"])
    model = module.result("train").modelPath
    yield module.method("score", f"{side}²", patch, model)
    yield module.on_cohort("scoreCohort", f"{count} images of 160²", cohort, model)


def spine(module):
    from BoneRiskLib.spine.points import addLandmarks

    people = [spines.spine(f"spine-{seed}", "T4-L4", seed=seed) for seed in range(module.choose(1, 2, 20))]
    nodes, shown = [addLandmarks(person, person.subject) for person in people], f"{len(people)} × 13 vertebrae"
    yield from module.first_and_later(module.method("measure", shown, nodes))
    yield module.method("score", shown, nodes)
    yield module.on_cohort("exportLandmarks", shown, nodes)
    write_landmarks(few := module.folder / "few.csv", people)
    yield module.method("openLandmarks", shown, few)

    people = spines.cohort(*module.choose((10, 20), (40, 180), (400, 1800)))
    write_landmarks(landmarks := module.folder / "landmarks.csv", [replace(person, fields={}) for person in people])
    cohort = module.cohort("people", ({"subject": person.subject, **person.fields} for person in people))
    shown = f"{len(people):,} people"
    yield module.on_cohort("measureCohort", shown, landmarks)
    yield module.on_cohort("scoreCohort", shown, landmarks)
    yield module.on_cohort("train", f"{shown}, no leave-out study", cohort, landmarks, leave_out="never")


SUITES = {"TrabecularSegment": trabecular, "SimilarityRisk": hip, "RadiographTexture": texture, "VertebralShape": spine}


def benchmarks(size, scratch):
    host.start()
    logging.disable(logging.WARNING)
    for name, suite in SUITES.items():
        yield from suite(Module(name, size, scratch))
        slicer.mrmlScene.Clear()
