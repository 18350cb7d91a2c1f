"""The binder between a module's tasks, their settings records, its form and its parameter node."""

import html
import re
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from bonerisk.errors import InputError
from bonerisk.settings import Setting
from BoneRiskLib.controls import Choice, Control, NodeChoice, SegmentChoice, controlOf, widgetFor
from BoneRiskLib.logic import records
from BoneRiskLib.scene import Node, isNode
from BoneRiskLib.segments import sourceVolumeOf
from BoneRiskLib.tasks import Task

# As in the .ui files, so that all rows line up.
_LABEL_WIDTH = 120
# These describe one input. Carried over to another task or another scan, they would give wrong figures unnoticed.
_OF_ONE_INPUT = (
    "spacing",
    "reference_spacing",
    "unit",
    "series",
    "fill_gaps",
    "segment",
    "values",
    "tissue_hu",
    "start",
)
_SEGMENT_EVENTS = ("SegmentAdded", "SegmentRemoved", "SegmentModified")


class _Slot(NamedTuple):
    """Tasks share the control of a setting if this is the same."""

    setting: Setting
    isMain: bool
    onlyFor: str


class Form(slicer.util.VTKObservationMixin):
    """Keeps the widgets and the parameter node in step, and shows the rows of the chosen task.

    `ui` holds the widgets by name; an input's label is called `<name>Label`. `segmentsOf` names the node selector
    whose segments each segment list offers. `isRelevant` can hide an input or setting by its name.
    """

    def __init__(
        self,
        ui: Any,
        tasks: Sequence[Task],
        segmentsOf: Mapping[str, str],
        parameterNode: Callable[[], Node],
        isRelevant: Callable[[str], bool],
        changed: Callable[[], None],
    ) -> None:
        super().__init__()
        self._ui, self._tasks, self._segmentsOf = ui, tasks, segmentsOf
        self._parameterNode, self._isRelevant, self._changed = parameterNode, isRelevant, changed
        self._paused = False
        for task in tasks:
            ui.task.addItem(task.title, task.method)
        self._chooser = Choice("task", ui.task)
        self._inputs = {name: self._inputControl(name) for task in tasks for name in task.inputs}
        self._settings: dict[_Slot, Control] = {}
        self._addSettings()
        for control in self._controls():
            control.onChange(partial(self._onEdit, control))
        scene = slicer.mrmlScene
        # Selectors pick nodes by themselves while a scene loads or closes. The stored choices come after that.
        self.addObserver(scene, scene.StartBatchProcessEvent, self._pause, priority=100)
        self.addObserver(scene, scene.EndBatchProcessEvent, self.load, priority=-100)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._onRemoval, priority=100)

    @property
    def task(self) -> Task:
        return self._tasks[self._ui.task.currentIndex]

    def control(self, name: str) -> Control:
        """An input, one of the current task's settings, or "task"."""
        return ({"task": self._chooser} | self._inputs | self._taskControls())[name]

    def value(self, name: str) -> Any:
        return self.control(name).value()

    def nodes(self) -> list[Node]:
        """The nodes that the current task takes."""
        return [control.value() for control in self._taskControls().values() if isinstance(control, NodeChoice)]

    def setValues(self, **values: Any) -> None:
        for name, value in values.items():
            self.control(name).setValue(value)

    def keywords(self) -> dict[str, Any]:
        """The arguments for the task's method. Raises `InputError` with what is missing or wrong."""
        task = self.task
        given = {name: control for name, control in self._taskControls().items() if self._isRelevant(name)}
        for name, request in task.required.items():
            if name in given and not given[name].value():
                raise InputError(request)
        settings = {setting.name: given[setting.name].text() for setting in task.settings() if setting.name in given}
        inputs = {name: given[name].value() for name in task.inputs if name in given}
        checked = ChainMap(*(record.as_dict() for record in records(settings, *task.records)))
        chosen = {name: value for name, value in inputs.items() if value is not None}
        return chosen | {name: checked[name] for name in settings}

    def inOwnWords(self, message: str) -> str:
        """A message of the command line, with the form's labels in place of its options."""
        controls = {slot.setting.name: control for slot, control in self._settings.items()} | self._taskControls()

        def label(option: re.Match) -> str:
            control = controls.get(option[1].replace("-", "_"))
            if not (control and control.label):
                return option[0]
            return f"“{control.label.text.rstrip(':')}”" + " " * len(option[2])

        return re.sub(r"(?<![\w-])--([\w-]+)(=?)", label, re.sub(r" \(--[\w-]+\)", "", message))

    def load(self, *_event: Any) -> None:
        """Show what the parameter node holds, and the defaults for the rest."""
        self._paused = True
        parameters = self._parameterNode()
        for control in self._controls():
            if isinstance(control, SegmentChoice):
                control.offerSegments(self.value(self._segmentsOf[control.name]))
            control.load(parameters)
        self.removeObservers(self._onParameters)
        self.addObserver(parameters, vtk.vtkCommand.ModifiedEvent, self._onParameters)
        self._paused = False
        self.refresh()

    def close(self) -> None:
        """After a reload the old widgets live on, hidden, and their selectors must not touch the parameter node."""
        self.removeObservers()
        self._pause()

    def save(self) -> None:
        """Store every value, defaults too, so that a later release repeats the same run."""
        self._store(self._controls())

    def refresh(self, *_event: Any) -> None:
        if self._paused:
            return
        self._followSegments()
        for name, control in self._inputs.items():
            visible = name in self.task.inputs and self._isRelevant(name)
            (control or getattr(self._ui, name)).setVisible(visible)
        self._showSettings()
        self._changed()

    def _followSegments(self) -> None:
        self.removeObservers(self.refresh)
        for name, source in self._segmentsOf.items():
            self._inputs[name].offerSegments(self.value(source))
        for node in {self.value(source) for source in self._segmentsOf.values()}:
            for event in _SEGMENT_EVENTS if isNode(node, "vtkMRMLSegmentationNode") else ():
                self.addObserver(node, getattr(slicer.vtkSegmentation, event), self.refresh)

    def _showSettings(self) -> None:
        relevant = [control for name, control in self._taskControls().items() if self._isRelevant(name)]
        for control in self._settings.values():
            control.setVisible(control in relevant)
        shown = {slot: control for slot, control in self._settings.items() if control in relevant}
        advanced = [control for slot, control in shown.items() if not slot.isMain]
        self._ui.settingsSection.visible = any(slot.isMain for slot in shown)
        self._ui.advancedSection.visible = bool(advanced)
        # A folded setting must not bear on a result unseen.
        count = sum(control.text() != control.default for control in advanced)
        self._ui.advancedSection.text = _("Advanced ({count} changed)").format(count=count) if count else _("Advanced")

    def _inputControl(self, name: str) -> Any:
        widget, label = getattr(self._ui, name), getattr(self._ui, name + "Label", None)
        return SegmentChoice(name, widget, label) if name in self._segmentsOf else controlOf(name, widget, label)

    def _addSettings(self) -> None:
        for task in self._tasks:
            for setting in task.settings():
                self._addSetting(task, setting)
            self._layOutSettings(task)
        for control in self._settings.values():
            # As rich text, a long tooltip wraps.
            toolTip = f"<p>{html.escape(self.inOwnWords(control.widget.toolTip))}</p>"
            control.widget.toolTip = control.label.toolTip = toolTip
        self._layOutSettings(self.task)
        self._chooser.onChange(lambda: self._layOutSettings(self.task))

    def _addSetting(self, task: Task, setting: Setting) -> None:
        slot = _slotOf(task, setting)
        if slot in self._settings:
            return
        widget, label = widgetFor(setting), qt.QLabel(f"{setting.label}:")
        taken = slot.onlyFor or any(control.name == setting.name for control in self._controls())
        control = controlOf(f"{task.method}.{setting.name}" if taken else setting.name, widget, label)
        assert control
        self._settings[slot] = control

    def _layOutSettings(self, task: Task) -> None:
        """Put a task's settings in its order. Those of other tasks are hidden, and may share their rows."""
        for row, setting in enumerate(task.settings()):
            control = self._settings[slot := _slotOf(task, setting)]
            grid = (self._ui.settingsRows if slot.isMain else self._ui.advancedRows).layout()
            grid.addWidget(control.label, row, 0)
            grid.addWidget(control.widget, row, 1)
            grid.setColumnMinimumWidth(0, _LABEL_WIDTH)
            grid.setColumnStretch(1, 1)

    def _controls(self) -> list[Control]:
        return [self._chooser, *filter(None, self._inputs.values()), *self._settings.values()]

    def _taskControls(self, task: Task | None = None) -> dict[str, Control]:
        task = task or self.task
        inputs = {name: self._inputs[name] for name in task.inputs if self._inputs[name]}
        return inputs | {setting.name: self._settings[_slotOf(task, setting)] for setting in task.settings()}

    def _pause(self, *_event: Any) -> None:
        self._paused = True

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onRemoval(self, _scene: Any, _event: str, node: Node) -> None:
        for control in self._inputs.values():
            if isinstance(control, NodeChoice):
                control.release(node)

    def _onParameters(self, *_event: Any) -> None:
        if not self._paused:
            self.load()

    def _onEdit(self, control: Control) -> None:
        if self._paused:
            return
        self._store([control])
        for name, source in self._segmentsOf.items():
            # Another node's segment may have the same ID.
            if control is self._inputs[source]:
                self._inputs[name].setText("")
        for task in self._tasks:
            if control.name in task.inputs:
                self._forgetLastInput(task, control)
        self.refresh()

    def _forgetLastInput(self, task: Task, changed: Control) -> None:
        """Clear what was typed for, or drawn on, the input that `changed` held before."""
        for name, control in self._taskControls(task).items():
            if control is changed or task.ownerOf(name) != changed.name or isinstance(control, SegmentChoice):
                continue
            if name in _OF_ONE_INPUT:
                control.reset()
            elif isNode(changed.value(), "vtkMRMLVolumeNode"):
                drawnOn = sourceVolumeOf(control.value())
                if drawnOn and drawnOn != changed.value():
                    control.reset()

    def _store(self, controls: Sequence[Control]) -> None:
        self._paused = True
        for control in controls:
            control.save(self._parameterNode())
        self._paused = False


def _slotOf(task: Task, setting: Setting) -> _Slot:
    return _Slot(setting, setting.name in task.main, task.method if setting.name in _OF_ONE_INPUT else "")
