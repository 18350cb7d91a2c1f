"""The Trabecular Segment form."""

from typing import Any

from slicer.i18n import tr as _

from bonerisk.io.settings import ReadSettings
from bonerisk.settings import describe
from bonerisk.trabecular.clinical.settings import Protocol
from bonerisk.trabecular.settings import TrabecularSettings
from BoneRiskLib.logic import Result
from BoneRiskLib.segments import gridOf, showIn3D
from BoneRiskLib.tasks import Task, cohortTask
from BoneRiskLib.trabecular.logic import COMPARING, CORRECTING, MEASURING, TrabecularSegmentLogic
from BoneRiskLib.widget import AnalysisWidget

# Slicer makes a surface on its main thread, so a larger one is left to the Show 3D button of Segment Editor.
_MOST_VOXELS_IN_3D = 256**3
_MAIN = ("method", "threshold", "density_threshold")
_REGION = ("region", "segment", "wholeBox")
_NEEDS_VOLUME = {"volumeNode": _("Load a volume, or press Load example.")}
_NEEDS_REFERENCE = {"reference": _("Choose the micro-CT.")}
_NEEDS_CORRECTION = {"correction": _("Choose a correction file. Comparing a cohort with micro-CT makes one.")}
_NOT_COMPARED = ("dice_with", "maps", "window", "sensitivity")
_FOR_SEGMENTS = ("thickness", "maps", "window", "seed", "spacing")
# The methods that use a setting, by its name or its first word.
_USED_BY = {
    "threshold": ("threshold", "gauss", "laplace-hamming"),
    "density_threshold": ("threshold", "gauss"),
    "blur_fwhm": ("auto", "restore"),
    "marrow": ("auto", "restore"),
    "sensitivity": ("auto", "restore"),
    "bone": ("auto", "restore"),
    "fch_": ("auto", "fch"),
    "gauss_": ("auto", "gauss"),
    "laplace_": ("laplace-hamming",),
    "hamming_": ("laplace-hamming",),
}


class TrabecularSegmentWidget(AnalysisWidget):
    logicClass = TrabecularSegmentLogic
    segmentsOf = (("segment", "region"), ("boneSegment", "segmentationNode"))
    tasks = (
        Task(
            title=_("Measure a scan"),
            method="measure",
            inputs=["volumeNode", *_REGION],
            required=_NEEDS_VOLUME,
            records=MEASURING,
            main=_MAIN,
            appends=True,
            editsInto="segmentationNode",
        ),
        Task(
            title=_("Measure an edited segment"),
            method="measureSegment",
            inputs=["segmentationNode", "boneSegment", *_REGION],
            required={"segmentationNode": _("Measure a scan first, or load a segmentation of bone.")},
            records=MEASURING,
            hidden=[
                s.name for s in (*describe(TrabecularSettings), *describe(ReadSettings)) if s.name not in _FOR_SEGMENTS
            ],
            appends="measure",
            editsInto="segmentationNode",
        ),
        Task(
            title=_("Measure with a correction"),
            method="correct",
            inputs=["volumeNode", *_REGION, "correction"],
            required=_NEEDS_VOLUME | _NEEDS_CORRECTION,
            records=CORRECTING,
            main=["method"],
            appends=True,
        ),
        Task(
            title=_("Compare with micro-CT"),
            method="compare",
            inputs=["volumeNode", "reference", *_REGION],
            required=_NEEDS_VOLUME | _NEEDS_REFERENCE,
            records=COMPARING,
            main=_MAIN,
            hidden=_NOT_COMPARED,
        ),
        Task(
            title=_("Simulate a clinical scan"),
            method="simulate",
            inputs=["reference"],
            required=_NEEDS_REFERENCE,
            records=[Protocol, ReadSettings],
            main=["blur_fwhm", "voxel_size", "slice_thickness", "noise"],
            hidden=["segment", "unit"],
        ),
        cohortTask(_("Measure a cohort"), "measureCohort", inputs=["wholeBox"], records=MEASURING, main=_MAIN),
        cohortTask(
            _("Measure a cohort with a correction"),
            "correctCohort",
            inputs=["wholeBox", "correction"],
            required=_NEEDS_CORRECTION,
            records=CORRECTING,
            main=["method"],
        ),
        cohortTask(
            _("Compare a cohort with micro-CT"),
            "compareCohort",
            inputs=["wholeBox"],
            records=COMPARING,
            main=_MAIN,
            hidden=_NOT_COMPARED,
        ),
    )

    def isRelevant(self, name: str) -> bool:
        if name == "wholeBox":
            return "region" not in self.form.task.inputs or not self.form.value("region")
        methods = _USED_BY.get(name) or _USED_BY.get(name.partition("_")[0] + "_")
        if not methods or self.form.task.main != _MAIN:
            return True
        compares = "dice_with" not in self.form.task.hidden and name not in _MAIN
        others = self.form.control("dice_with").text() if compares else ""
        return any(method == self.form.value("method") or method in others for method in methods)

    def keywords(self) -> dict[str, Any]:
        keywords = super().keywords()
        return keywords | {"region": "all"} if keywords.pop("wholeBox", False) else keywords

    def inOwnWords(self, message: str) -> str:
        comparing = _("“Compare with micro-CT”, with")
        message = message.replace("bonerisk trabecular compare --cohort pairs.csv", comparing)
        return super().inOwnWords(message.replace("--region all", "--wholeBox"))

    def showResult(self, result: Result) -> None:
        super().showResult(result)
        if result.segmentationNode:
            if gridOf(result.segmentationNode).voxels.size <= _MOST_VOXELS_IN_3D:
                showIn3D(result.segmentationNode)
            self.form.setValues(segmentationNode=result.segmentationNode)
        if result.folder and (correction := result.folder / "correction.bonerisk").exists():
            self.form.setValues(correction=correction)
        if result.summary["command"] == "trabecular simulate":
            self.form.setValues(volumeNode=result.volumeNode, region=None)
