"""Nodes in general: frames, the subject hierarchy, transforms and reports."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import qt
import slicer
import vtk
from slicer.i18n import tr as _

from bonerisk.errors import InputError
from BoneRiskLib.child import sessionFolder

Node = Any
# Slicer is RAS, and files and the library are LPS. The matrix is its own inverse.
RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def flipped(points: Any) -> np.ndarray:
    """RAS points as LPS, or LPS as RAS."""
    return np.asarray(points, float) * RAS_LPS.diagonal()[:3]


def matrixFrom(getter: Any) -> np.ndarray:
    """The array that a method such as `GetIJKToRASMatrix` fills in."""
    matrix = vtk.vtkMatrix4x4()
    getter(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def addNode(className: str, name: str) -> Node:
    return slicer.mrmlScene.AddNewNodeByClass(className, slicer.mrmlScene.GenerateUniqueName(name))


def isNode(value: Any, className: str = "vtkMRMLNode") -> bool:
    return isinstance(value, slicer.vtkMRMLNode) and bool(value.IsA(className))


def requireNode(value: Any, className: str, what: str) -> None:
    if not isNode(value, className):
        given = value.GetClassName() if isNode(value) else repr(value)
        raise InputError(f"Give {what}, not {given}.")


def refusal(node: Node, message: str, **values: str) -> InputError:
    """An error about a node, whose name goes in the message's `{name}`."""
    return InputError(message.format(name=node.GetName(), **values))


def fileName(node: Node, extension: str) -> str:
    """The node's name, as any file system takes it."""
    stem = re.sub(r'[<>:"/\\|?*\x00-\x1f]+', "_", node.GetName() or "")[:60].strip(" .-")
    reserved = re.match(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", stem, re.IGNORECASE)
    return ("_" + stem if reserved else stem or "scan") + extension


def sourceFile(node: Node) -> Path | None:
    """The file that a node was loaded from or last saved to, if it is still there."""
    storage = node.GetStorageNode()
    path = Path(storage.GetFullNameFromFileName() or "") if storage and storage.GetFileName() else None
    return path if path and path.is_file() else None


def groupUnder(source: Node | None, name: str, nodes: Iterable[Node]) -> None:
    """Put nodes in a new folder of the subject hierarchy, under the node that they came from."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()

    def itemOf(node: Node) -> int:
        return hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)

    parent = itemOf(source) if source and source.GetScene() else hierarchy.GetSceneItemID()
    if isNode(source, "vtkMRMLSegmentationNode"):
        # Slicer deletes whatever lies under a segmentation and is no segment, so the folder goes beside it.
        parent = hierarchy.GetItemParent(parent) or parent
    folder = hierarchy.CreateFolderItem(parent, hierarchy.GenerateUniqueItemName(name))
    for node in nodes:
        hierarchy.SetItemParent(itemOf(node), folder)


def addTransform(matrix: np.ndarray, name: str) -> Node:
    """A transform node that moves its children by a 4 × 4 matrix, given in LPS."""
    node = addNode("vtkMRMLLinearTransformNode", name)
    slicer.util.updateTransformMatrixFromArray(node, RAS_LPS @ matrix @ RAS_LPS)
    return node


def matrixOf(transformNode: Node) -> np.ndarray:
    """The 4 × 4 LPS matrix by which a transform node, with its parents, moves its children."""
    requireNode(transformNode, "vtkMRMLTransformNode", "a transform node")
    if not transformNode.IsTransformToWorldLinear():
        raise refusal(transformNode, _("{name} is not a linear transform. Choose one that is."))
    return RAS_LPS @ matrixFrom(transformNode.GetMatrixTransformToWorld) @ RAS_LPS


def addReport(path: Path, name: str) -> Node:
    """A report as a text node, so that it is saved with the scene."""
    node = addNode("vtkMRMLTextNode", name)
    node.SetForceCreateStorageNode(node.CreateStorageNodeAlways)
    node.SetEncoding(vtk.VTK_ENCODING_UTF_8)
    node.SetText(path.read_text(encoding="utf-8"))
    return node


def openReport(reportNode: Node) -> None:
    path = sessionFolder() / fileName(reportNode, ".html")
    path.write_text(reportNode.GetText(), encoding="utf-8")
    openFile(path)


def openFile(path: Path) -> None:
    """Hand a file or a folder to the desktop."""
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
