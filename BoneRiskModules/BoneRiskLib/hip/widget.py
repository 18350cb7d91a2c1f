"""The Similarity Risk form."""

import numpy as np
import slicer

from BoneRiskLib.form import Task
from BoneRiskLib.hip.brainsfit import EngineSettings
from BoneRiskLib.hip.logic import ALIGNING, MEASURING, SCORING, TRAINING, SimilarityRiskLogic
from BoneRiskLib.logic import Result
from BoneRiskLib.scene import Node, flipped
from BoneRiskLib.segments import showIn3D
from BoneRiskLib.widget import AnalysisWidget, cohortTask

_SCAN = ["volumeNode", "mask", "segment"]
_NEEDS_SCAN = {"volumeNode": "Load a CT, or press Load example."}
_NEEDS_MODEL = {"model": "Choose a model file, or train one."}
_MAIN = ["side", "rods", "material"]


class SimilarityRiskWidget(AnalysisWidget):
    logicClass = SimilarityRiskLogic
    segmentsOf = (("segment", "mask"), ("reference_segment", "reference_mask"))
    tasks = (
        Task(
            title="Measure a scan",
            method="measure",
            inputs=[*_SCAN, "phantom", "tissues"],
            required=_NEEDS_SCAN,
            records=MEASURING,
            main=_MAIN,
            hidden=["seed"],
            appends=True,
        ),
        Task(
            title="Score a scan",
            method="score",
            inputs=[*_SCAN, "phantom", "tissues", "start", "model"],
            required=_NEEDS_SCAN | _NEEDS_MODEL,
            records=[*SCORING, EngineSettings],
            main=[*_MAIN, "refine"],
            hidden=["classes", "prevalence"],
            appends=True,
        ),
        Task(
            title="Align two scans",
            method="align",
            inputs=[*_SCAN, "reference", "reference_mask", "reference_segment", "start"],
            required=_NEEDS_SCAN | {"reference": "Choose the CT to align it to."},
            records=[*ALIGNING, EngineSettings],
            main=["side", "reference_side", "refine", "engine"],
            hidden=["reference_series"],
        ),
        cohortTask("Measure a cohort", "measureCohort", records=MEASURING, main=_MAIN, hidden=["seed"]),
        cohortTask(
            "Score a cohort", "scoreCohort", inputs=["model"], required=_NEEDS_MODEL, records=SCORING, main=_MAIN
        ),
        cohortTask("Train a model", "train", records=TRAINING, main=[*_MAIN, "combiner", "covariates", "apparent"]),
    )

    def setupInputs(self) -> None:
        self.ui.shownMap.connect("currentIndexChanged(int)", lambda _index: self._faceMap())

    def isRelevant(self, name: str) -> bool:
        hasRods = name in ("phantom", "tissues", "rod_water") and bool(self.form.control("rods").text())
        if name == "refine":
            return "start" in self.form.task.inputs and bool(self.form.value("start"))
        return {"phantom": hasRods, "rod_water": hasRods, "tissues": not hasRods}.get(name, True)

    def showResult(self, result: Result) -> None:
        first = next(iter(result.maps), "")
        self.ui.shownMap.currentIndex = int(first.startswith("resemblance") or first == "t")
        super().showResult(result)
        if regions := result.nodes.get("regions"):
            showIn3D(regions if regions.GetDisplayVisibility() else result.segmentationNode)
        if result.segmentationNode and result.segmentationNode.GetDisplayNode():
            result.segmentationNode.GetDisplayNode().SetVisibility2DFill(False)
        if place := _placeOfInterest(result):
            for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
                view.JumpSliceByOffsetting(*place)
        _faceProjection(next((node for name, node in result.maps.items() if name.startswith("projection")), None))

    def _faceMap(self) -> None:
        _faceProjection(slicer.mrmlScene.GetNodeByID(self.ui.shownMap.itemData(self.ui.shownMap.currentIndex) or ""))


def _faceProjection(volumeNode: Node | None) -> None:
    """A projection is one slice in the plane of neck and shaft, so turn the coronal view into that plane."""
    view = slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeGreen")
    if volumeNode and view and volumeNode.GetImageData().GetDimensions()[2] == 1:
        bounds = np.zeros(6)
        volumeNode.GetRASBounds(bounds)
        view.RotateToVolumePlane(volumeNode)
        view.JumpSliceByCentering(*bounds.reshape(3, 2).mean(axis=1).tolist())


def _placeOfInterest(result: Result) -> list[float]:
    """Where in RAS the first femur's neck is, or the peak of the significance map."""
    landmarks: dict = next(iter(result.summary.get("landmarks_lps_mm", {}).values()), {})
    point = landmarks.get("neck") or result.summary.get("significance", {}).get("peak_mm")
    return flipped(point).tolist() if point else []
