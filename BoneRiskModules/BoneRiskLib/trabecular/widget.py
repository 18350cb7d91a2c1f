"""The Trabecular Segment form."""

from typing import Any

from bonerisk.io.settings import ReadSettings
from bonerisk.settings import describe
from bonerisk.trabecular.settings import TrabecularSettings
from BoneRiskLib.form import Task
from BoneRiskLib.logic import Result
from BoneRiskLib.segments import gridOf, showIn3D
from BoneRiskLib.trabecular.logic import TrabecularSegmentLogic
from BoneRiskLib.widget import AnalysisWidget, cohortTask

# Slicer makes a surface on its main thread, so a larger one is left to the Show 3D button of Segment Editor.
_MOST_VOXELS_IN_3D = 400**3
_MAIN = ("method", "threshold", "density_threshold")
_REGION = ("region", "segment", "wholeBox")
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
            title="Measure a scan",
            method="measure",
            inputs=["volumeNode", *_REGION],
            required={"volumeNode": "Load a volume, or press Load example."},
            records=[TrabecularSettings, ReadSettings],
            main=_MAIN,
            hidden=["series"],
            appends=True,
        ),
        Task(
            title="Measure an edited segment",
            method="measureSegment",
            inputs=["segmentationNode", "boneSegment", *_REGION],
            required={"segmentationNode": "Measure a scan first, or load a segmentation of bone."},
            records=[TrabecularSettings, ReadSettings],
            hidden=[
                s.name for s in (*describe(TrabecularSettings), *describe(ReadSettings)) if s.name not in _FOR_SEGMENTS
            ],
            appends="measure",
        ),
        cohortTask(
            "Measure a cohort",
            "measureCohort",
            inputs=["wholeBox"],
            records=[TrabecularSettings, ReadSettings],
            main=_MAIN,
        ),
    )

    def isRelevant(self, name: str) -> bool:
        if name == "wholeBox":
            return "region" not in self.form.task.inputs or not self.form.value("region")
        methods = _USED_BY.get(name) or _USED_BY.get(name.partition("_")[0] + "_")
        if not methods or "method" not in self.form.task.main:
            return True
        others = self.form.control("dice_with").text() if name not in _MAIN else ""
        return any(method == self.form.value("method") or method in others for method in methods)

    def keywords(self) -> dict[str, Any]:
        keywords = super().keywords()
        return keywords | {"region": "all"} if keywords.pop("wholeBox", False) else keywords

    def inOwnWords(self, message: str) -> str:
        return super().inOwnWords(message.replace("--region all", "“Whole box”"))

    def showResult(self, result: Result) -> None:
        super().showResult(result)
        if result.segmentationNode:
            if gridOf(result.segmentationNode).voxels.size <= _MOST_VOXELS_IN_3D:
                showIn3D(result.segmentationNode)
            self.form.setValues(segmentationNode=result.segmentationNode)
