"""Stand-ins for the few CTK and MRML widgets that the forms use, and the loader of .ui files."""

from pathlib import Path
from typing import ClassVar
from xml.etree import ElementTree

import slicer
import vtk
from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

from host.proxies import Proxy


def stored(name, default, then=None):
    """A property, which calls the method named `then` when it is set."""

    def store(self, value):
        self.__dict__["_" + name] = value
        if then:
            getattr(self, then)()

    return property(lambda self: self.__dict__.get("_" + name, default), store)


def _row(parent, *widgets):
    layout = QtWidgets.QHBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)


class qMRMLWidget(QtWidgets.QWidget):
    def setMRMLScene(self, scene):
        pass


class ctkCollapsibleButton(QtWidgets.QWidget):
    _HEADER = 24
    text = stored("text", "")
    collapsed = stored("collapsed", False, "_fold")

    def __init__(self, parent=None):
        super().__init__(parent)
        self.setContentsMargins(0, self._HEADER, 0, 0)

    def _fold(self):
        self.setMinimumHeight(self._HEADER if self.collapsed else 0)
        self.setMaximumHeight(self._HEADER if self.collapsed else 2**24 - 1)

    def paintEvent(self, event):
        painter = QtGui.QPainter(self)
        header = QtCore.QRect(0, 0, self.width() - 1, self._HEADER - 1)
        painter.fillRect(header, self.palette().button().color().darker(108))
        painter.drawText(header, QtCore.Qt.AlignVCenter, f"  {'▸' if self.collapsed else '▾'}  {self.text}")


class ctkPathLineEdit(QtWidgets.QWidget):
    currentPathChanged = QtCore.Signal(str)
    filters, nameFilters = stored("filters", None), stored("nameFilters", ())
    sizeAdjustPolicy, settingKey = stored("sizeAdjustPolicy", None), stored("settingKey", "")

    def __init__(self, parent=None):
        super().__init__(parent)
        self._edit = QtWidgets.QLineEdit()
        _row(self, self._edit, QtWidgets.QToolButton(text="..."))
        self._edit.textChanged.connect(self.currentPathChanged)

    def setCurrentPath(self, path):
        self._edit.setText(str(path))

    currentPath = property(lambda self: self._edit.text(), setCurrentPath)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the real one, it is empty until it has the scene, and takes the first node unless None is allowed.

    When its node is deleted it takes a neighbour, even if None is allowed.
    """

    currentNodeChanged = QtCore.Signal(object)
    _signatures = ("currentNodeChanged(vtkMRMLNode*)",)
    nodeTypes, noneEnabled = stored("nodeTypes", (), "_fill"), stored("noneEnabled", False, "_fill")
    noneDisplay = stored("noneDisplay", "None", "_fill")
    showChildNodeTypes = stored("showChildNodeTypes", True, "_fill")
    addEnabled, removeEnabled = stored("addEnabled", True), stored("removeEnabled", True)
    renameEnabled, baseName = stored("renameEnabled", False), stored("baseName", "")
    selectNodeUponCreation = stored("selectNodeUponCreation", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene, self._node, self._nodes = None, None, []
        self._box = QtWidgets.QComboBox()
        self._box.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        _row(self, self._box)

    def setMRMLScene(self, scene):
        if self._scene is None:
            self._scene = scene
            for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent):
                scene.AddObserver(event, self._notice)
            scene.AddObserver(scene.EndBatchProcessEvent, lambda *_: self._fill())
            scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._leave)
            self._fill()

    def currentNode(self):
        return self._node

    def setCurrentNode(self, node):
        self._fill(node)

    def setCurrentNodeID(self, node_id):
        self._fill(self._scene.GetNodeByID(node_id or ""))

    currentNodeID = property(lambda self: self._node.GetID() if self._node else "", setCurrentNodeID)

    def nodeCount(self):
        return len(self._nodes)

    def addNode(self):
        name = self._scene.GenerateUniqueName(self.baseName or "Node")
        node = self._scene.AddNewNodeByClass(self.nodeTypes[0], name)
        if self.selectNodeUponCreation:
            self.setCurrentNode(node)
        return node

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _notice(self, _scene, _event, node):
        if self._lists(node):
            self._fill()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _leave(self, _scene, _event, node):
        if node is self._node and node in self._nodes:
            row = self._nodes.index(node)
            self._fill(next(iter(self._nodes[row + 1 :] + self._nodes[:row][::-1]), None))

    def _lists(self, node):
        named = node.GetClassName() in self.nodeTypes
        return not node.GetHideFromEditors() and (
            named or (self.showChildNodeTypes and any(map(node.IsA, self.nodeTypes)))
        )

    def _fill(self, wanted=...):
        if self._scene is None or (wanted is ... and self._scene.IsImporting()):
            return
        found = (node for kind in self.nodeTypes for node in slicer.util.getNodesByClass(kind))
        self._nodes = [node for node in dict.fromkeys(found) if self._lists(node)]
        node = self._node if wanted is ... else wanted
        if node not in self._nodes:
            node = self._nodes[0] if self._nodes and wanted is ... and not self.noneEnabled else None
        self._box.clear()
        self._box.addItem(node.GetName() if node else self.noneDisplay if self.noneEnabled else "Select a node")
        if node is not self._node:
            self._node = node
            self.currentNodeChanged.emit(node)


class qMRMLTableView(QtWidgets.QTableView):
    def __init__(self, parent=None):
        super().__init__(parent)
        self._node, self._model = None, QtGui.QStandardItemModel()
        self.setModel(self._model)

    def mrmlTableNode(self):
        return self._node

    def setMRMLTableNode(self, node):
        self._node = node

    def redraw(self):
        self._model.clear()
        for index in range(self._node.GetNumberOfColumns() if self._node else 0):
            rows = range(min(self._node.GetNumberOfRows(), 50))
            self._model.appendColumn([QtGui.QStandardItem(self._node.GetCellText(row, index)) for row in rows])
            self._model.setHeaderData(index, QtCore.Qt.Horizontal, self._node.GetColumnName(index))
        self.resizeColumnsToContents()


class ctkMessageBox(QtWidgets.QMessageBox):
    """Notes what it would show, and answers with `answer`."""

    shown: ClassVar[list] = []
    answer = QtWidgets.QMessageBox.Ok

    def exec_(self):
        self.shown.append(self.text())
        return self.answer


class QDesktopServices:
    opened: ClassVar[list] = []

    @classmethod
    def openUrl(cls, url):
        cls.opened.append(Path(url.toLocalFile()))
        return True


class QFileDialog:
    """Answers with `answer`, where the real one would ask."""

    answer = ""

    @classmethod
    def getSaveFileName(cls, parent, caption, proposed, filters):
        return cls.answer


CTK = {kind.__name__: kind for kind in (ctkCollapsibleButton, ctkPathLineEdit, ctkMessageBox)}
MRML = {kind.__name__: kind for kind in (qMRMLWidget, qMRMLNodeComboBox, qMRMLTableView)}


class _Loader(QtUiTools.QUiLoader):
    def __init__(self):
        super().__init__()
        self.made = {}

    def createWidget(self, class_name, parent=None, name=""):
        if class_name in CTK | MRML:
            widget = (CTK | MRML)[class_name](parent)
            widget.setObjectName(name)
        elif class_name in self.availableWidgets():
            widget = super().createWidget(class_name, parent, name)
        else:
            raise NotImplementedError(f"The test host has no stand-in for {class_name}")
        self.made[name] = widget
        return widget


class QUiLoader:
    """The stand-ins' properties are Python's, so they are taken out of the file and set afterwards."""

    def load(self, file):
        root = ElementTree.fromstring(file.readAll().data())
        if len(root.find("connections")):
            raise NotImplementedError("Connect signals in Python. The form gives selectors their scene.")
        later = []
        for widget in root.iter("widget"):
            kind = (CTK | MRML).get(widget.get("class"))
            for entry in widget.findall("property") if kind else ():
                if kind.staticMetaObject.indexOfProperty(entry.get("name")) < 0:
                    later.append((widget.get("name"), entry.get("name"), _value(entry[0])))
                    widget.remove(entry)
        loader, buffer = _Loader(), QtCore.QBuffer()
        buffer.setData(ElementTree.tostring(root))
        top = loader.load(buffer)
        for name, key, value in later:
            setattr(Proxy(loader.made[name]), key, value)
        return top


def _value(element):
    if element.tag == "stringlist":
        return [item.text for item in element]
    return {"bool": lambda text: text == "true", "number": int}.get(element.tag, str)(element.text or "")
