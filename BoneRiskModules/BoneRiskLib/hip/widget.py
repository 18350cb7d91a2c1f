"""The Similarity Risk form."""

import numpy as np
import slicer
from slicer.i18n import tr as _

from BoneRiskLib.hip.brainsfit import EngineSettings
from BoneRiskLib.hip.logic import ALIGNING, MEASURING, SCORING, TRAINING, SimilarityRiskLogic
from BoneRiskLib.logic import Result
from BoneRiskLib.scene import Node, flipped
from BoneRiskLib.segments import showIn3D
from BoneRiskLib.tasks import NEEDS_MODEL, Task, cohortTask
from BoneRiskLib.widget import AnalysisWidget

_SCAN = ["volumeNode", "mask", "segment"]
_NEEDS_SCAN = {"volumeNode": _("Load a CT, or press Load example.")}
_MAIN = ["side", "rods", "material"]
# The height of the sagittal and coronal views, which then hold one proximal femur.
_CLOSE_UP_MM = 170


class SimilarityRiskWidget(AnalysisWidget):
    logicClass = SimilarityRiskLogic
    segmentsOf = (("segment", "mask"), ("reference_segment", "reference_mask"))
    tasks = (
        Task(
            title=_("Measure a scan"),
            method="measure",
            inputs=[*_SCAN, "phantom", "tissues"],
            required=_NEEDS_SCAN,
            records=MEASURING,
            main=_MAIN,
            hidden=["seed"],
            appends=True,
            editsInto="mask",
        ),
        Task(
            title=_("Score a scan"),
            method="score",
            inputs=[*_SCAN, "phantom", "tissues", "start", "model"],
            required=_NEEDS_SCAN | NEEDS_MODEL,
            records=[*SCORING, EngineSettings],
            main=[*_MAIN, "refine"],
            appends=True,
            editsInto="mask",
        ),
        Task(
            title=_("Align two scans"),
            method="align",
            inputs=[*_SCAN, "reference", "reference_mask", "reference_segment", "start"],
            required=_NEEDS_SCAN | {"reference": _("Choose the CT to align it to.")},
            records=[*ALIGNING, EngineSettings],
            main=["side", "reference_side", "refine", "engine"],
        ),
        cohortTask(_("Measure a cohort"), "measureCohort", records=MEASURING, main=_MAIN, hidden=["seed"]),
        cohortTask(
            _("Score a cohort"), "scoreCohort", inputs=["model"], required=NEEDS_MODEL, records=SCORING, main=_MAIN
        ),
        cohortTask(_("Train a model"), "train", records=TRAINING, main=[*_MAIN, "combiner", "covariates", "apparent"]),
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
        if result.segmentationNode and result.segmentationNode.GetDisplayNode():
            result.segmentationNode.GetDisplayNode().SetVisibility2DFill(False)
        if regions := result.nodes.get("regions"):
            showIn3D(regions if regions.GetDisplayVisibility() else result.segmentationNode)
        elif overlay := result.nodes.get("overlay"):
            showIn3D(overlay)
        if result.volumeNode:
            _closeUp(_placeOfInterest(result))
        _faceProjection(next((node for name, node in result.maps.items() if name.startswith("projection")), None))

    def _faceMap(self) -> None:
        _faceProjection(slicer.mrmlScene.GetNodeByID(self.ui.shownMap.itemData(self.ui.shownMap.currentIndex) or ""))


def _closeUp(place: list[float]) -> None:
    """Bring the slice views to a point. The axial one keeps both hips in sight."""
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        # It may still lie in the plane of the last femur's projection.
        view.SetOrientationToDefault()
        if place and view.GetOrientation() == "Axial":
            view.JumpSliceByOffsetting(*place)
        elif place:
            width, height, depth = view.GetFieldOfView()
            view.SetFieldOfView(_CLOSE_UP_MM * width / height, _CLOSE_UP_MM, depth)
            view.JumpSliceByCentering(*place)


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
