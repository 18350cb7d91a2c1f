"""The binder between a module's tasks, their settings records, its form and its parameter node."""

import html
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import qt
import slicer
import vtk

from bonerisk.errors import InputError
from bonerisk.settings import Setting, Settings, describe
from BoneRiskLib.controls import Choice, Control, NodeChoice, SegmentChoice, controlOf, widgetFor
from BoneRiskLib.logic import records
from BoneRiskLib.scene import Node

# As in the .ui files, so that all rows line up.
_LABEL_WIDTH = 120
# These describe one input. Carried over to another task or another scan, they would give wrong figures unnoticed.
_OF_ONE_INPUT = ("spacing", "reference_spacing", "unit", "series", "fill_gaps", "segment", "values")
# They mean nothing for a node, so only a task on a cohort table has them.
_OF_DICOM_FOLDERS = ("series", "fill_gaps")
_SEGMENT_EVENTS = ("SegmentAdded", "SegmentRemoved", "SegmentModified")


@dataclass(frozen=True, kw_only=True)
class Task:
    """One thing that a form's Apply button can do.

    Attributes
    ----------
    title, method
        Its entry in the task list, and the logic's method. Scenes store the method's name.
    inputs
        The widgets that it shows, the main input first. The method gets their values under their names.
    required
        For each input that must not be empty, what to tell the user.
    records, main, hidden
        Its settings. Those named in `main` are in view, those in `hidden` absent, and the rest under Advanced.
    appends
        Whether its rows join the table of its last run, or of the method that it names. It then takes `tableNode`.
    """

    title: str
    method: str
    inputs: Sequence[str] = ()
    required: Mapping[str, str] = field(default_factory=dict)
    records: Sequence[type[Settings]] = ()
    main: Sequence[str] = ()
    hidden: Sequence[str] = ()
    appends: bool | str = False

    @property
    def tableRole(self) -> str:
        return f"{self.appends if isinstance(self.appends, str) else self.method}.table"

    def settings(self) -> list[Setting]:
        absent = {*self.inputs, *self.hidden, *(() if "cohort" in self.inputs else _OF_DICOM_FOLDERS)}
        return [setting for record in self.records for setting in describe(record) if setting.name not in absent]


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
        self._settings: dict[tuple[Setting, bool, str], Control] = {}
        for task in tasks:
            for setting in sorted(
                task.settings(), key=lambda s: ([*task.main, s.name].index(s.name), s.name == "seed")
            ):
                self._addSetting(task, setting)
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
        checked = {
            name: value for record in records(settings, *task.records) for name, value in record.as_dict().items()
        }
        return {name: value for name, value in inputs.items() if value is not None} | {n: checked[n] for n in settings}

    def inOwnWords(self, message: str) -> str:
        """A message of the command line, with the form's labels in place of its options."""
        controls = {setting.name: control for (setting, _, _), control in self._settings.items()} | self._taskControls()

        def label(option: re.Match) -> str:
            control = controls.get(option[1].replace("-", "_"))
            if not (control and control.label):
                return option[0]
            return f"“{control.label.text.rstrip(':')}”" + " " * len(option[2])

        return re.sub(r"(?<![\w-])--([\w-]+)(=?)", label, re.sub(r" \(--[\w-]+\)", "", message))

    def load(self, *_: Any) -> None:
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

    def refresh(self, *_: Any) -> None:
        if self._paused:
            return
        self.removeObservers(self.refresh)
        for name, source in self._segmentsOf.items():
            control, node = self._inputs[name], self.value(source)
            assert isinstance(control, SegmentChoice)
            control.offerSegments(node)
            for event in _SEGMENT_EVENTS if node and node.IsA("vtkMRMLSegmentationNode") else ():
                if not self.hasObserver(node, getattr(slicer.vtkSegmentation, event), self.refresh):
                    self.addObserver(node, getattr(slicer.vtkSegmentation, event), self.refresh)
        for name, control in self._inputs.items():
            visible = name in self.task.inputs and self._isRelevant(name)
            (control or getattr(self._ui, name)).setVisible(visible)
        shown = [control for name, control in self._taskControls().items() if self._isRelevant(name)]
        for control in self._settings.values():
            control.setVisible(control in shown)
        main, advanced = (
            [control for (_, isMain, _), control in self._settings.items() if isMain == wanted and control in shown]
            for wanted in (True, False)
        )
        self._ui.settingsSection.visible, self._ui.advancedSection.visible = bool(main), bool(advanced)
        # A folded setting must not bear on a result unseen.
        changed = sum(control.text() != control.default for control in advanced)
        self._ui.advancedSection.text = f"Advanced ({changed} changed)" if changed else "Advanced"
        self._changed()

    def _inputControl(self, name: str) -> Any:
        widget, label = getattr(self._ui, name), getattr(self._ui, name + "Label", None)
        return SegmentChoice(name, widget, label) if name in self._segmentsOf else controlOf(name, widget, label)

    def _addSetting(self, task: Task, setting: Setting) -> None:
        key = _slotOf(task, setting)
        if key in self._settings:
            return
        widget, label = widgetFor(setting), qt.QLabel(f"{setting.label}:")
        # As rich text, a long tooltip wraps.
        widget.toolTip = label.toolTip = f"<p>{html.escape(widget.toolTip)}</p>"
        grid = (self._ui.settingsRows if key[1] else self._ui.advancedRows).layout()
        row = grid.rowCount()
        grid.addWidget(label, row, 0)
        grid.addWidget(widget, row, 1)
        grid.setColumnMinimumWidth(0, _LABEL_WIDTH)
        grid.setColumnStretch(1, 1)
        taken = key[2] or any(control.name == setting.name for control in self._controls())
        control = controlOf(f"{task.method}.{setting.name}" if taken else setting.name, widget, label)
        assert control
        self._settings[key] = control

    def _controls(self) -> list[Control]:
        return [self._chooser, *filter(None, self._inputs.values()), *self._settings.values()]

    def _taskControls(self) -> dict[str, Control]:
        task = self.task
        inputs = {name: self._inputs[name] for name in task.inputs if self._inputs[name]}
        return inputs | {setting.name: self._settings[_slotOf(task, setting)] for setting in task.settings()}

    def _pause(self, *_: Any) -> None:
        self._paused = True

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onRemoval(self, _scene: Any, _event: str, node: Node) -> None:
        for control in self._inputs.values():
            if isinstance(control, NodeChoice):
                control.release(node)

    def _onParameters(self, *_: Any) -> None:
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
            for setting in task.settings():
                owner = "reference" if setting.name == "reference_spacing" else next(iter(task.inputs), "")
                if setting.name in _OF_ONE_INPUT and control is self._inputs.get(owner):
                    outdated = self._settings[_slotOf(task, setting)]
                    outdated.setText(outdated.default)
        self.refresh()

    def _store(self, controls: Sequence[Control]) -> None:
        self._paused = True
        for control in controls:
            control.save(self._parameterNode())
        self._paused = False


def _slotOf(task: Task, setting: Setting) -> tuple[Setting, bool, str]:
    """Tasks share the control of a setting if this is the same."""
    return setting, setting.name in task.main, task.method if setting.name in _OF_ONE_INPUT else ""
