"""The Radiograph Texture form."""

from functools import partial
from typing import Any

import slicer
from slicer.i18n import tr as _

from bonerisk.errors import InputError
from bonerisk.io.landmarks import parse_label
from bonerisk.texture.settings import CUI_SCALES, CUI_TRAINING
from BoneRiskLib.logic import Result
from BoneRiskLib.markups import pointsOf, startPlacing
from BoneRiskLib.scene import Node, addNode
from BoneRiskLib.tasks import NEEDS_MODEL, Task, cohortTask
from BoneRiskLib.texture.logic import MEASURING, SCORING, TRAINING, RadiographTextureLogic
from BoneRiskLib.widget import AnalysisWidget

_IMAGE_INPUTS = ["volumeNode", "region", "drawRow", "segment"]
_NEEDS_IMAGE = {"volumeNode": _("Load a radiograph, or press Load example.")}
_PIPELINE_OF = {"wavelength": "ensemble"} | dict.fromkeys(CUI_SCALES + CUI_TRAINING, "cui")
_CORNERS = 4
_POINTS = "vtkMRMLMarkupsFiducialNode"


class RadiographTextureWidget(AnalysisWidget):
    logicClass = RadiographTextureLogic
    segmentsOf = (("segment", "region"),)
    tasks = (
        Task(
            title=_("Measure a radiograph"),
            method="measure",
            inputs=_IMAGE_INPUTS,
            required=_NEEDS_IMAGE,
            records=MEASURING,
            main=["preset", "levels", "slice", "spacing"],
            hidden=["seed"],
            appends=True,
        ),
        Task(
            title=_("Score a radiograph"),
            method="score",
            inputs=[*_IMAGE_INPUTS, "model"],
            required=_NEEDS_IMAGE | NEEDS_MODEL,
            records=SCORING,
            main=["levels", "slice", "spacing"],
            hidden=["seed"],
            appends=True,
        ),
        cohortTask(
            _("Measure a cohort"),
            "measureCohort",
            records=MEASURING,
            main=["preset", "spacing"],
            hidden=["seed"],
        ),
        cohortTask(
            _("Score a cohort"),
            "scoreCohort",
            inputs=["model"],
            required=NEEDS_MODEL,
            records=SCORING,
            main=["spacing"],
        ),
        cohortTask(
            _("Train a model"),
            "train",
            records=TRAINING,
            main=["pipeline", "selection", "quick", "preset", "covariates", "spacing"],
        ),
    )

    def setupInputs(self) -> None:
        self._watched = slicer.util.VTKObservationMixin()
        shapes = {
            self.ui.cornersButton: (_POINTS, "Corners"),
            self.ui.boxButton: ("vtkMRMLMarkupsROINode", "Box"),
            self.ui.curveButton: ("vtkMRMLMarkupsClosedCurveNode", "Outline"),
        }
        for button, (className, name) in shapes.items():
            button.connect("clicked()", partial(self.drawRegion, className, name))

    def cleanup(self) -> None:
        super().cleanup()
        self._watched.removeObservers()

    def drawRegion(self, className: str, name: str) -> None:
        """Make a new region, and let the next clicks in a view place it."""
        node = addNode(className, name)
        node.CreateDefaultDisplayNodes()
        if className == _POINTS:
            node.SetMaximumNumberOfControlPoints(_CORNERS)
            node.SetControlPointLabelFormat("%d")
        self.form.setValues(region=node)
        startPlacing(node)

    def isRelevant(self, name: str) -> bool:
        method = self.form.task.method
        if method == "train" and name == "selection":
            return self.form.value("pipeline") != "ensemble"
        if method == "train" and name in _PIPELINE_OF:
            return _PIPELINE_OF[name] in self.form.value("pipeline") + self.form.control("rivals").text().casefold()
        if method not in ("measure", "score"):
            return True
        volume, region = self.form.value("volumeNode"), self.form.value("region")
        if name == "slice":
            return bool(volume and volume.GetImageData() and min(volume.GetImageData().GetDimensions()) > 1)
        if name == "mirror":
            return not _isLandmarks(region)
        return name != "levels" or _isLandmarks(region)

    def keywords(self) -> dict[str, Any]:
        keywords = super().keywords()
        region = keywords.get("region")
        if region and region.IsA(_POINTS) and not _isLandmarks(region):
            placed = region.GetNumberOfDefinedControlPoints()
            if placed != _CORNERS:
                raise InputError(
                    _("Click the four corners of the vertebra: {count} of 4 are placed.").format(count=placed)
                )
        return keywords

    def onFormChanged(self) -> None:
        """Follow the region's points, so that Apply wakes as the fourth corner lands."""
        self._watched.removeObservers()
        region = self.form.value("region")
        if region and region.IsA(_POINTS):
            for event in (
                region.PointPositionDefinedEvent,
                region.PointPositionUndefinedEvent,
                region.PointRemovedEvent,
            ):
                self._watched.addObserver(region, event, self.form.refresh)

    def showResult(self, result: Result) -> None:
        if result.maps and not self.ui.shownMap.currentIndex:
            self.ui.shownMap.currentIndex = 1
        super().showResult(result)


def _isLandmarks(region: Node | None) -> bool:
    return bool(region and region.IsA(_POINTS) and any(map(parse_label, pointsOf(region)[0])))
