"""The Vertebral Shape form."""

from typing import Any

import qt
from slicer.i18n import tr as _

from bonerisk.errors import InputError
from bonerisk.io.landmarks.record import LEVELS
from bonerisk.spine.proposal import PRIOR_LEVELS
from bonerisk.spine.settings import ConvertSettings, MorphometrySettings, ShapeScoreSettings, ShapeTrainSettings
from bonerisk.study.settings import OutputSettings, StudySettings
from BoneRiskLib.logic import Result
from BoneRiskLib.spine import points
from BoneRiskLib.spine.diagram import riskShapesDiagram
from BoneRiskLib.spine.guide import Guide
from BoneRiskLib.spine.logic import VertebralShapeLogic
from BoneRiskLib.tables import rowsOf
from BoneRiskLib.tasks import Task, cohortTask
from BoneRiskLib.volumes import showVolumes
from BoneRiskLib.widget import AnalysisWidget

_SPINE_INPUTS = ["markupsNode", "volumeNode", "placeRow", "guideRow"]
_NEEDS_POINTS = {"markupsNode": _("Load an image and press New spine, or press Load example.")}
_SHAPES_ROLE = "riskShapes"


class VertebralShapeWidget(AnalysisWidget):
    logicClass = VertebralShapeLogic
    tasks = (
        Task(
            title=_("Measure a spine"),
            method="measure",
            inputs=_SPINE_INPUTS,
            required=_NEEDS_POINTS,
            records=[MorphometrySettings],
            main=["sex"],
            hidden=["seed", "visits"],
            appends=True,
        ),
        Task(
            title=_("Score a spine"),
            method="score",
            inputs=[*_SPINE_INPUTS, "model"],
            required=_NEEDS_POINTS,
            records=[ShapeScoreSettings],
            main=["values"],
            hidden=["seed", "visits"],
            appends=True,
        ),
        Task(
            title=_("Open a spine from a table or TPS file"),
            method="openLandmarks",
            inputs=["landmarks"],
            required={"landmarks": _("Choose a file of landmarks.")},
            records=[ConvertSettings],
            main=["subject", "spacing"],
            hidden=["seed", "to", "frame"],
        ),
        Task(
            title=_("Export a spine"),
            method="exportLandmarks",
            inputs=["markupsNode", "out"],
            required={"markupsNode": _("Choose a list of points.")},
            records=[ConvertSettings, OutputSettings],
            main=["to", "frame"],
            hidden=["seed", "subject", "spacing"],
        ),
        Task(
            title=_("Measure a cohort"),
            method="measureCohort",
            inputs=["landmarks", "normals", "cohort", "out"],
            records=[MorphometrySettings, StudySettings],
            hidden=["seed"],
        ),
        Task(
            title=_("Score a cohort"),
            method="scoreCohort",
            inputs=["landmarks", "cohort", "model", "out"],
            records=[ShapeScoreSettings, StudySettings],
        ),
        cohortTask(
            _("Train a model"),
            "train",
            inputs=["landmarks"],
            records=[ShapeTrainSettings],
            main=["method", "levels", "covariates", "leave_out"],
        ),
    )

    def setupInputs(self) -> None:
        ui = self.ui
        self.guide = Guide(ui, self.form)
        self.riskShapes = qt.QLabel()
        self.riskShapes.toolTip = _("The training spines' mean shape, and 3 SD of the score either way.")
        ui.resultsSection.layout().insertWidget(1, self.riskShapes)
        for box, level in ((ui.topLevel, "L1"), (ui.bottomLevel, "L4")):
            box.addItems(list(PRIOR_LEVELS))
            box.currentIndex = PRIOR_LEVELS.index(level)
        ui.newButton.connect("clicked()", self.onNewSpine)
        ui.resumeButton.connect("clicked()", self.guide.place)
        ui.acceptButton.connect("clicked()", lambda: points.acceptPoints(self.guide.node))
        ui.swapButton.connect("clicked()", lambda: points.swapFacing(self.guide.node))
        ui.proposeBox.connect("toggled(bool)", lambda _checked: self.form.refresh())
        ui.model.toolTip = _(
            "A model.bonerisk file that training wrote. Leave it empty for the built-in model of L1 to L4."
        )
        ui.cohort.toolTip = _(
            "A CSV or Excel table with a row per subject: subject, for training label, and any covariates."
        )

    def cleanup(self) -> None:
        super().cleanup()
        self.guide.close()

    def onNewSpine(self) -> None:
        ends = sorted((self.ui.topLevel.currentText, self.ui.bottomLevel.currentText), key=LEVELS.index)
        if volume := self.form.value("volumeNode"):
            showVolumes(volume)
        self.form.setValues(markupsNode=self.logic.addSpine("-".join(ends), volume))
        self.guide.place()

    def keywords(self) -> dict[str, Any]:
        keywords = super().keywords()
        if self.form.task.method.endswith("Cohort") and not keywords.keys() & {"landmarks", "cohort"}:
            raise InputError(_("Choose a file of landmarks."))
        if node := keywords.get("markupsNode"):
            if points.proposedIndices(node):
                raise InputError(_("Drag the proposed points onto the bone, then press Accept points."))
            if not node.GetNumberOfDefinedControlPoints():
                raise InputError(_("Place the points first."))
        # The image is only what the points are placed on.
        keywords.pop("volumeNode", None)
        return keywords

    def onFormChanged(self) -> None:
        self.ui.newButton.enabled = bool(self.form.value("volumeNode"))
        self.guide.follow(self.form.value("markupsNode"))
        shapes = self._stored(_SHAPES_ROLE)
        self.riskShapes.text = riskShapesDiagram(rowsOf(shapes)) if shapes else ""
        self.riskShapes.visible = bool(shapes)

    def showResult(self, result: Result) -> None:
        super().showResult(result)
        shapes = result.nodes["shapes"] if result.modelPath else None
        self.logic.getParameterNode().SetNodeReferenceID(_SHAPES_ROLE, shapes.GetID() if shapes else None)
        if result.summary["command"] == "spine convert" and not result.folder:
            self.form.setValues(task="measure", markupsNode=result.markupsNode)
