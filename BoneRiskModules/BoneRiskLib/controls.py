"""Each kind of widget behind one face: a value, a way to hear of changes, and a place in the parameter node."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from bonerisk.settings import Setting
from BoneRiskLib.masks import partsOf
from BoneRiskLib.scene import Node


class Control:
    """A line edit, and the base of the others. Values are stored as text under `name`."""

    signal = "textChanged(QString)"

    def __init__(self, name: str, widget: Any, label: Any = None) -> None:
        self.name, self.widget, self.label = name, widget, label
        self.default = self.text()

    def text(self) -> str:
        return self.widget.text

    def setText(self, text: str) -> None:
        self.widget.text = text

    def value(self) -> Any:
        return self.text() or None

    def setValue(self, value: Any) -> None:
        self.setText("" if value is None else str(value))

    def reset(self) -> None:
        self.setText(self.default)

    def onChange(self, callback: Callable[[], None]) -> None:
        self.widget.connect(self.signal, lambda _value: callback())

    def save(self, parameters: Node) -> None:
        parameters.SetParameter(self.name, self.text())

    def load(self, parameters: Node) -> None:
        self.setText(parameters.GetParameter(self.name) if parameters.HasParameter(self.name) else self.default)

    def setVisible(self, visible: bool) -> None:
        self.widget.visible = visible
        if self.label:
            self.label.visible = visible


class Switch(Control):
    signal = "toggled(bool)"

    def text(self) -> str:
        return str(self.widget.checked)

    def setText(self, text: str) -> None:
        self.widget.checked = text == "True"

    def value(self) -> Any:
        return self.widget.checked


class Choice(Control):
    """A combo box. An item stands for its data, or for its text if it has none."""

    signal = "currentIndexChanged(int)"

    def text(self) -> str:
        return self._itemText(self.widget.currentIndex)

    def setText(self, text: str) -> None:
        texts = [self._itemText(index) for index in range(self.widget.count)]
        self.widget.currentIndex = texts.index(text) if text in texts else 0

    def offer(self, titles: Mapping[str, str], wanted: str = "") -> None:
        """Replace the items, silently. Chosen is the key `wanted`, or else the same key or title as before."""
        if titles == {self._itemText(index): self.widget.itemText(index) for index in range(self.widget.count)}:
            return
        key, title = wanted if wanted and wanted in titles else self.text(), self.widget.currentText
        wasBlocked = self.widget.blockSignals(True)
        self.widget.clear()
        for data, text in titles.items():
            self.widget.addItem(text, data)
        self.widget.currentIndex = list(titles).index(key) if key in titles else max(0, self.widget.findText(title))
        self.widget.blockSignals(wasBlocked)

    def _itemText(self, index: int) -> str:
        data = self.widget.itemData(index)
        return self.widget.itemText(index) if data is None else data


class SegmentChoice(Choice):
    """The segments of a segmentation node by ID, or the labels of a label map.

    Its first item stands for no choice, so that one segment among several is never measured unasked.
    """

    def offerSegments(self, node: Node | None) -> None:
        parts = partsOf(node)
        self.offer({"": _("Automatic")} | parts if parts else {})

    def setVisible(self, visible: bool) -> None:
        super().setVisible(visible and self.widget.count > 0)


class PathChoice(Control):
    signal = "currentPathChanged(QString)"

    def text(self) -> str:
        return self.widget.currentPath

    def setText(self, text: str) -> None:
        self.widget.currentPath = text

    def value(self) -> Any:
        # Windows copies a path with quotes around it.
        text = self.text().strip().strip('"')
        return Path(text).expanduser() if text else None


class NodeChoice(Control):
    signal = "currentNodeChanged(vtkMRMLNode*)"

    def __init__(self, name: str, widget: Any, label: Any = None) -> None:
        widget.setMRMLScene(slicer.mrmlScene)
        super().__init__(name, widget, label)

    def text(self) -> str:
        return self.widget.currentNodeID

    def value(self) -> Any:
        return self.widget.currentNode()

    def setValue(self, value: Any) -> None:
        self.widget.setCurrentNode(value)

    def reset(self) -> None:
        if self.widget.noneEnabled:
            self.setValue(None)

    def onChange(self, callback: Callable[[], None]) -> None:
        last = self.text()

        def notify() -> None:
            # The selector also signals when its node merely moves in the list.
            nonlocal last
            if self.text() != last:
                last = self.text()
                callback()

        super().onChange(notify)

    def release(self, node: Node) -> None:
        """Let go of a node that is about to be deleted. The selector would take its neighbour in the list."""
        if self.value() == node:
            self.reset()

    def save(self, parameters: Node) -> None:
        parameters.SetNodeReferenceID(self.name, self.text() or None)

    def load(self, parameters: Node) -> None:
        node = parameters.GetNodeReference(self.name)
        if node or self.widget.noneEnabled:
            self.setValue(node)


_BY_CLASS = {
    "qMRMLNodeComboBox": NodeChoice,
    "ctkPathLineEdit": PathChoice,
    "QComboBox": Choice,
    "QCheckBox": Switch,
    "QLineEdit": Control,
}


def controlOf(name: str, widget: Any, label: Any = None) -> Control | None:
    """The control for a widget, or None for one that holds no value."""
    kind = _BY_CLASS.get(widget.className())
    return kind(name, widget, label) if kind else None


def widgetFor(setting: Setting) -> Any:
    """A widget that shows the setting's default. Numbers are typed, so that the record alone checks them."""
    if setting.kind is bool:
        widget = qt.QCheckBox()
        widget.checked = setting.default
    elif setting.choices and not setting.many:
        widget = qt.QComboBox()
        if setting.optional:
            widget.addItem(_("not set"), "")
        for choice in setting.choices:
            widget.addItem(choice, choice)
        widget.currentIndex = max(0, widget.findText(setting.text(setting.default)))
    else:
        widget = qt.QLineEdit()
        widget.text = setting.text(setting.default)
        widget.placeholderText = _("not set") if setting.optional else ""
    widget.toolTip = setting.help
    if setting.choices and setting.many:
        widget.toolTip += " " + _("Any of: {choices}.").format(choices=", ".join(setting.choices))
    return widget
