"""The `bonerisk hip` commands, on nodes."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from bonerisk.errors import InputError
from bonerisk.hip.settings import AlignSettings, HipScoreSettings, HipSettings, HipTrainSettings
from bonerisk.io.settings import ReadSettings
from bonerisk.io.transforms import read_transform
from BoneRiskLib.hip import files
from BoneRiskLib.hip.brainsfit import EngineSettings, requireBrainsFit, runBrainsFit
from BoneRiskLib.job import Job, Steps, blocking
from BoneRiskLib.logic import File, ModelLogic, Result, records
from BoneRiskLib.maps import SIGNED, Legend, addMap
from BoneRiskLib.scan import ScanFile, loadImage, loadSegmentation
from BoneRiskLib.scene import Node, matrixOf
from BoneRiskLib.segments import addSegmentation
from BoneRiskLib.volumes import addVolume

MEASURING = [HipSettings, ReadSettings]
SCORING = [HipScoreSettings, ReadSettings]
ALIGNING = [AlignSettings, ReadSettings]
TRAINING = [HipTrainSettings, ReadSettings]
_GROUP_MAPS = {
    "t": Legend(_("Student's t"), SIGNED),
    "difference": Legend(_("Cases less controls"), SIGNED),
    "mean_controls": Legend(_("Mean of the controls")),
    "mean_cases": Legend(_("Mean of the cases")),
}
_BONE_WINDOW_HU = (-200, 900)


class SimilarityRiskLogic(ModelLogic):
    """A `mask` is the user's own femur, as a segmentation or a label map. Without one, the femurs are found.

    A `start`, like each resulting transform, moves the scan onto the reference. With `refine=False` it is the answer.
    """

    analysis = "hip"
    measuring, scoring, training = MEASURING, SCORING, TRAINING

    @blocking
    def measure(
        self,
        job: Job,
        volumeNode: Node,
        mask: Node | None = None,
        segment: str | None = None,
        phantom: Node | None = None,
        tissues: Node | None = None,
        tableNode: Node | None = None,
        **keywords: Any,
    ) -> Steps[Result]:
        """Segment the proximal femurs and measure them. Their regions are the result's `nodes["regions"]`."""
        settings, reading = records(keywords, *MEASURING)
        scan = ScanFile(job, volumeNode, reading.spacing)
        options = [
            *files.maskOption("--mask", job, scan, mask, segment),
            *files.calibrationOptions(job, scan, phantom, tissues),
        ]
        output = yield from job.run("hip", "measure", scan.path, *options, settings=[settings, reading])
        parts = yield from files.measuredNodes(scan, output)
        return self.result(job, output, "hip density", volumeNode, tableNode, **parts)

    @blocking
    def score(
        self,
        job: Job,
        volumeNode: Node,
        model: File,
        mask: Node | None = None,
        segment: str | None = None,
        phantom: Node | None = None,
        tissues: Node | None = None,
        start: Node | None = None,
        tableNode: Node | None = None,
        **keywords: Any,
    ) -> Steps[Result]:
        """Measure the femurs, register them to a model's reference, and score them against its library."""
        settings, reading, engine = records(keywords, *SCORING, EngineSettings)
        with files.outOf(start, [volumeNode, mask, tissues]) as wasMoved:
            scan = ScanFile(job, volumeNode, reading.spacing)
            inputs = [scan.path, *files.maskOption("--mask", job, scan, mask, segment)]
            calibration = files.calibrationOptions(job, scan, phantom, tissues)
        matrix = None if start is None else np.linalg.inv(matrixOf(start) @ scan.toWorld)
        if engine.engine == "BRAINSFit" and settings.refine:
            pair = [*inputs, "--reference", Path(model)]
            matrix = yield from _byBrainsFit(job, pair, matrix, AlignSettings(side=settings.side), reading)
            settings = replace(settings, refine=False)
        options = ["--model", Path(model), *calibration, *files.startOption(job, matrix)]
        output = yield from job.run("hip", "score", *inputs, *options, settings=[settings, reading])

        parts = yield from files.measuredNodes(scan, output)
        nodes = parts["nodes"]
        nodes["regions"].SetDisplayVisibility(False)
        aligned = yield from files.alignedNodes(scan, output, np.eye(4), "reference")
        nodes |= aligned
        _follow([parts["segmentationNode"], *parts["maps"].values(), *nodes.values()], start if wasMoved else None)
        nodes["reference"] = _addScan(output.folder / "reference.nrrd", "Reference femur")
        return self.result(
            job, output, "hip score", volumeNode, tableNode, transformNode=next(iter(aligned.values())), **parts
        )

    @blocking
    def align(
        self,
        job: Job,
        volumeNode: Node,
        reference: Node,
        mask: Node | None = None,
        segment: str | None = None,
        reference_mask: Node | None = None,
        reference_segment: str | None = None,
        start: Node | None = None,
        **keywords: Any,
    ) -> Steps[Result]:
        """Register a femur to a reference scan's. The row's `passed` says whether to trust the transform."""
        settings, reading, engine = records(keywords, *ALIGNING, EngineSettings)
        fixed = ScanFile(job, reference, settings.reference_spacing)
        pair = [
            "--reference",
            fixed.path,
            *files.maskOption("--reference-mask", job, fixed, reference_mask, reference_segment),
        ]
        with files.outOf(start, [volumeNode, mask]) as wasMoved:
            scan = ScanFile(job, volumeNode, reading.spacing)
            pair += [scan.path, *files.maskOption("--mask", job, scan, mask, segment)]
        matrix = None if start is None else np.linalg.inv(matrixOf(start) @ scan.toWorld) @ fixed.toWorld
        if engine.engine == "BRAINSFit" and settings.refine:
            matrix = yield from _byBrainsFit(job, pair, matrix, settings, reading)
            settings = replace(settings, refine=False)
        output = yield from job.run(
            "hip", "align", *pair, *files.startOption(job, matrix), settings=[settings, reading]
        )
        nodes = yield from files.alignedNodes(scan, output, fixed.toWorld, reference.GetName())
        _follow(nodes.values(), start if wasMoved else None)
        if nodes:
            nodes["aligned"] = addVolume(fixed.placed(loadImage(output.folder / "aligned.nrrd")), scan.named("aligned"))
        parts = {"transformNode": nodes.get("transform"), "segmentationNode": nodes.get("overlay"), "nodes": nodes}
        return self.result(job, output, "hip alignment", volumeNode, **parts)

    def addTrained(self, folder: Path) -> dict[str, Any]:
        """The library's reference femur, and the maps on it of where the classes differ."""
        return {
            "volumeNode": _addScan(folder / "reference.nrrd", "Reference femur"),
            "segmentationNode": addSegmentation(loadSegmentation(folder / "significant.seg.nrrd"), "Significant"),
            "maps": {
                name: addMap(loadImage(folder / f"{name}.nrrd"), legend.title, legend)
                for name, legend in _GROUP_MAPS.items()
            },
        }

    def addExample(self, folder: Path) -> dict[str, Any]:
        return {
            "volumeNode": _addScan(folder / "pelvis.nrrd", "Synthetic pelvis"),
            "reference": _addScan(folder / "hip.nrrd", "Synthetic hip"),
            "cohort": folder / "cohort.csv",
            "model": folder / "model.bonerisk",
        }


def _byBrainsFit(
    job: Job, pair: list[File], start: np.ndarray | None, settings: AlignSettings, reading: ReadSettings
) -> Steps[np.ndarray]:
    """The matrix from reference points to the scan's, from `start` or the anatomy, and then BRAINSFit."""
    requireBrainsFit()
    unrefined = [replace(settings, refine=False), reading]
    output = yield from job.run("hip", "align", *pair, *files.startOption(job, start), settings=unrefined)
    if not (output.folder / "transform.tfm").exists():
        raise InputError(output.rows[0]["error"])
    return read_transform(output.folder / "transform.tfm") @ (yield from runBrainsFit(job, output.folder))


def _addScan(path: Path, name: str) -> Node:
    node = addVolume(loadImage(path), name)
    node.GetDisplayNode().SetAutoWindowLevel(False)
    node.GetDisplayNode().SetWindowLevelMinMax(*_BONE_WINDOW_HU)
    return node


def _follow(nodes: Iterable[Node], start: Node | None) -> None:
    """Keep what was drawn on a scan on it, if the scan lies in the start transform."""
    for node in nodes:
        if start and not node.IsA("vtkMRMLTransformNode"):
            node.SetAndObserveTransformNodeID(start.GetID())
