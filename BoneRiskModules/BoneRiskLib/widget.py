"""The frame that the four forms share: example, task, inputs, settings, Apply, results."""

import html
import logging
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import qt
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from bonerisk.errors import BoneRiskError, Cancelled, InputError, reason
from BoneRiskLib import worker
from BoneRiskLib.examples import isExample
from BoneRiskLib.form import Form
from BoneRiskLib.job import POLL_MILLISECONDS, Job
from BoneRiskLib.logic import AnalysisLogic, Result
from BoneRiskLib.overview import overview
from BoneRiskLib.results import ResultsSection
from BoneRiskLib.scene import Node
from BoneRiskLib.tasks import Task
from BoneRiskLib.volumes import showVolumes

# The parameter that holds the path of the last model, if that was trained on an example.
_EXAMPLE_MODEL = "exampleModel"


class AnalysisWidget(ScriptedLoadableModuleWidget):
    """Base of the forms. A module's own .ui file holds only its inputs.

    The frame has three more that any task can name: `cohort`, `model` and `out`.
    """

    logicClass: ClassVar[type[AnalysisLogic]]
    tasks: ClassVar[Sequence[Task]]
    segmentsOf: ClassVar[Sequence[tuple[str, str]]] = ()

    def setup(self) -> None:
        super().setup()
        self.logic: Any = self.logicClass()
        self.job: Job | None = None
        self.result: Result | None = None
        self._then: Callable[[Any], None] = self.showResult
        frame = slicer.util.loadUI(self.resourcePath("UI/BoneRiskFrame.ui"))
        self.layout.addWidget(frame)
        inputs = slicer.util.loadUI(self.resourcePath(f"UI/{self.moduleName}.ui"))
        slicer.util.childWidgetVariables(frame).ownInputs.layout().addWidget(inputs)
        self.ui = ui = slicer.util.childWidgetVariables(frame)
        for name in ("cohort", "model", "out"):
            getattr(ui, name).visible = getattr(ui, name + "Label").visible = False
        self._results = ResultsSection(ui, self.logic.getParameterNode)
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._advance)
        ui.exampleButton.connect("clicked()", self.onExample)
        ui.applyButton.connect("clicked()", self.onApply)
        ui.cancelButton.connect("clicked()", self.onCancel)
        ui.editButton.connect("clicked()", self.onEdit)
        ui.saveButton.connect("clicked()", self.onSave)
        self.form = Form(
            ui, self.tasks, dict(self.segmentsOf), self.logic.getParameterNode, self.isRelevant, self._update
        )
        self.setupInputs()
        self.form.load()

    def enter(self) -> None:
        worker.warmUp(self.logic.analysis)
        self._update()

    def cleanup(self) -> None:
        self.onCancel()
        self.form.close()

    def setupInputs(self) -> None:
        """Connect the module's own buttons."""

    def isRelevant(self, _name: str) -> bool:
        """Whether an input or a setting applies, given the others. If not, it is hidden and not passed on."""
        return True

    def onFormChanged(self) -> None:
        """Called after each edit, and when a scene is loaded."""

    def keywords(self) -> dict[str, Any]:
        """The arguments for the task's method. An `InputError` disables Apply, and is shown as the reason."""
        keywords = self.form.keywords()
        main, *others = [name for name in self.form.task.inputs if name in keywords] or [""]
        # Landmarks may be placed on any image.
        leftOver = [name for name in others if name != "volumeNode" and self._isExample(keywords[name])]
        if leftOver and not self._isExample(keywords[main]):
            label = self.form.control(leftOver[0]).label.text.rstrip(":")
            message = _("“{label}” comes from the synthetic example. Choose your own, or clear it.")
            raise InputError(message.format(label=label))
        return keywords

    def inOwnWords(self, message: str) -> str:
        """A message of the command line, in terms of the form."""
        return self.form.inOwnWords(message)

    def showResult(self, result: Result) -> None:
        """Bring a finished task's nodes into the views."""
        self._results.showInViews()
        if result.chartNode:
            slicer.modules.plots.logic().ShowChartInLayout(result.chartNode)
        if result.modelPath and any("model" in task.inputs for task in self.tasks):
            self.form.setValues(model=result.modelPath)

    def showExample(self, inputs: Mapping[str, Any]) -> None:
        self.form.setValues(**inputs)
        if "volumeNode" in inputs:
            showVolumes(inputs["volumeNode"])
        # On a first run, the packages were not there yet when the module was entered.
        worker.warmUp(self.logic.analysis)

    def onExample(self) -> None:
        self.start(self.logic.loadExample, then=self.showExample)

    def onApply(self) -> None:
        task, keywords = self.form.task, self.keywords()
        if task.appends and (table := self._stored(task.tableRole)):
            keywords["tableNode"] = table
        self.form.save()
        self.start(getattr(self.logic, task.method), then=partial(self._onResult, task, keywords), **keywords)

    def onCancel(self) -> None:
        if self.job:
            self.job.cancel()
            self._timer.start(0)

    def onEdit(self) -> None:
        """Open the result in Segment Editor, and leave the form ready to measure it again."""
        name, segments = self._results.editSegments()
        task = next(task for task in (self.form.task, *self.tasks) if task.editsInto == name and name in task.inputs)
        self.form.setValues(task=task.method, **{name: segments})

    def onSave(self) -> None:
        try:
            self._results.saveTable()
        except (BoneRiskError, OSError) as error:
            self.showError(error)

    def start(self, method: Any, /, *arguments: Any, then: Callable[[Any], None], **keywords: Any) -> None:
        """Run a logic method while the window stays alive, and pass what it returns to `then`."""
        if self.job:
            return
        self.job, self._then = Job(method, *arguments, **keywords), then
        self.job.progress = self._showProgress
        self._showProgress(0, _("Starting"))
        self._update()
        self._timer.start(0)

    def showError(self, error: Exception) -> None:
        """The one place that tells the user of a failure."""
        message = self.inOwnWords(reason(error))
        details = getattr(error, "details", "")
        if not isinstance(error, BoneRiskError):
            details = "".join(traceback.format_exception(error))
        if details:
            logging.info(details)
        # A message box would take a subject such as <b> for markup.
        text = "<p>" + html.escape(message).replace("\n", "<br>") + "</p>" if "<" in message else message
        slicer.util.errorDisplay(text, "BoneRisk", **({"detailedText": details} if details else {}))
        self.ui.statusLabel.text = message
        self.ui.statusLabel.visible = True

    def _advance(self) -> None:
        if not (job := self.job):
            return
        try:
            if not job.advance():
                self._timer.start(POLL_MILLISECONDS)
                return
            self.job = None
            self._then(job.result)
            self._update()
        except Cancelled as cancelled:
            self.job = None
            self._update(str(cancelled))
        except Exception as error:
            self.job = None
            self._update()
            self.showError(error)

    def _showProgress(self, fraction: float, message: str) -> None:
        self.ui.progressBar.value = round(100 * fraction)
        self.ui.statusLabel.text = message

    def _onResult(self, task: Task, keywords: Mapping[str, Any], result: Result) -> None:
        self.result, text = result, self.inOwnWords(overview(result))
        if result.modelPath:
            synthetic = str(result.modelPath) if isExample(keywords.get("cohort")) else ""
            self.logic.getParameterNode().SetParameter(_EXAMPLE_MODEL, synthetic)
        self._results.keep(result, text, self.form.nodes(), task.editsInto)
        if task.appends:
            self.logic.getParameterNode().SetNodeReferenceID(task.tableRole, result.tableNode.GetID())
        self.showResult(result)

    def _update(self, notice: str = "") -> None:
        ui, obstacle = self.ui, ""
        try:
            self.keywords()
        except BoneRiskError as error:
            obstacle = self.inOwnWords(str(error))
        ui.applyButton.enabled = not (self.job or obstacle)
        ui.applyButton.toolTip = _("Wait for the job, or cancel it.") if self.job else obstacle or self.form.task.title
        ui.exampleButton.enabled = not self.job
        ui.progressRow.visible = bool(self.job)
        if not self.job:
            ui.statusLabel.text = notice or obstacle
        ui.statusLabel.visible = bool(ui.statusLabel.text)
        self._results.refresh()
        self.onFormChanged()

    def _isExample(self, value: Any) -> bool:
        trained = self.logic.getParameterNode().GetParameter(_EXAMPLE_MODEL)
        return isExample(value) or (bool(trained) and value == Path(trained))

    def _stored(self, role: str) -> Node | None:
        return self.logic.getParameterNode().GetNodeReference(role)
