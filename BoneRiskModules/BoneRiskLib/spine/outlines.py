"""Vertebrae drawn over the image in their grades' colours, with their names."""

from collections.abc import Sequence

import numpy as np
import slicer
import vtk
from PIL import ImageColor

from bonerisk.io.landmarks.record import SA, SP
from bonerisk.spine.drawing import GRADE_COLORS
from bonerisk.spine.geometry import OUTLINE
from BoneRiskLib.scene import Node, flipped


class Outlines:
    """A model of lines for each colour, and a locked list of points for the captions.

    They follow from the landmarks, so they are hidden from selectors and not saved with the scene.
    """

    def __init__(self) -> None:
        self.models: dict[str, Node] = {}
        self.captions: Node | None = None

    def show(self, vertebrae: np.ndarray, colors: Sequence[str], captions: Sequence[str]) -> None:
        """`vertebrae` is (level, point, 3) in LPS. One that lacks a point is not drawn."""
        whole = np.isfinite(vertebrae).all(axis=(1, 2))
        if not (self.captions and self.captions.GetScene()):
            if not whole.any():
                return
            self._addNodes()
        assert self.captions
        bodies = flipped(vertebrae[whole])
        for color, model in self.models.items():
            model.SetAndObservePolyData(_lines(bodies[np.array(colors, str)[whole] == color][:, OUTLINE]))
        with slicer.util.NodeModify(self.captions):
            self.captions.RemoveAllControlPoints()
            for body, caption in zip(bodies, np.array(captions, str)[whole].tolist(), strict=True):
                # Text runs to the right of its point, so this is clear of a spine that faces either way.
                beside = body.mean(axis=0) + 0.7 * _rightwards(body[SA] - body[SP])
                self.captions.AddControlPoint(beside.tolist(), caption)

    def clear(self) -> None:
        self.show(np.empty((0, len(OUTLINE) - 1, 3)), [], [])

    def remove(self) -> None:
        for node in (*self.models.values(), self.captions):
            if node and node.GetScene():
                slicer.mrmlScene.RemoveNode(node)

    def _addNodes(self) -> None:
        self.remove()
        selection = slicer.app.applicationLogic().GetSelectionNode()
        active = selection.GetActivePlaceNodeID()
        for color in GRADE_COLORS:
            self.models[color] = _addHidden(slicer.vtkMRMLModelNode(), slicer.vtkMRMLModelDisplayNode())
            display = self.models[color].GetDisplayNode()
            display.SetColor(*(channel / 255 for channel in ImageColor.getrgb(color)))
            display.SetVisibility2D(True)
            display.SetSliceDisplayModeToProjection()
            display.SetSliceIntersectionThickness(2)
        self.captions = _addHidden(slicer.vtkMRMLMarkupsFiducialNode(), slicer.vtkMRMLMarkupsFiducialDisplayNode())
        self.captions.SetLocked(True)
        display = self.captions.GetDisplayNode()
        display.SetGlyphType(display.Vertex2D)
        display.SetSelectedColor(1, 1, 1)
        display.SetTextScale(2.5)
        # Slicer would send the next click to the newest list of points.
        selection.SetActivePlaceNodeID(active)


def _rightwards(direction: np.ndarray) -> np.ndarray:
    """Slicer's axial and coronal views show left to the right, and its sagittal view posterior."""
    return -direction if direction[0] + direction[1] > 0 else direction


def _addHidden(node: Node, display: Node) -> Node:
    for part in (display, node):
        part.SetHideFromEditors(True)
        part.SetSaveWithScene(False)
    node.SetName("Vertebral outlines")
    node.SetSelectable(False)
    node.SetAndObserveDisplayNodeID(slicer.mrmlScene.AddNode(display).GetID())
    return slicer.mrmlScene.AddNode(node)


def _lines(loops: np.ndarray) -> vtk.vtkPolyData:
    points, lines, data = vtk.vtkPoints(), vtk.vtkCellArray(), vtk.vtkPolyData()
    for loop in loops.tolist():
        lines.InsertNextCell(len(loop), [points.InsertNextPoint(point) for point in loop])
    data.SetPoints(points)
    data.SetLines(lines)
    return data
