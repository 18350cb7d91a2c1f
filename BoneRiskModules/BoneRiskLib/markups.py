"""Markups as points in LPS, where they are in the world."""

import numpy as np
import slicer

from BoneRiskLib.scene import Node, addNode, flipped, requireNode


def pointsOf(markupsNode: Node) -> tuple[list[str], np.ndarray]:
    """Each control point's label and position. A point that is not placed is NaN."""
    requireNode(markupsNode, "vtkMRMLMarkupsNode", "a markups node")
    indices = range(markupsNode.GetNumberOfControlPoints())
    points = flipped(slicer.util.arrayFromMarkupsControlPoints(markupsNode, True))
    points[[markupsNode.GetNthControlPointPositionStatus(i) != markupsNode.PositionDefined for i in indices]] = np.nan
    return [markupsNode.GetNthControlPointLabel(index) for index in indices], points


def addPoints(labels: list[str], points: np.ndarray, name: str, className: str = "vtkMRMLMarkupsFiducialNode") -> Node:
    """The reverse of `pointsOf`."""
    node = addNode(className, name)
    node.CreateDefaultDisplayNodes()
    with slicer.util.NodeModify(node):
        for label, point in zip(labels, flipped(points), strict=True):
            index = node.AddControlPoint(np.nan_to_num(point).tolist(), label)
            if np.isnan(point).any():
                node.UnsetNthControlPointPosition(index)
    return node


def startPlacing(markupsNode: Node) -> None:
    """Let the next clicks in a view place the node. A list of points takes clicks until it is full, or Esc."""
    application = slicer.app.applicationLogic()
    selection, interaction = application.GetSelectionNode(), application.GetInteractionNode()
    selection.SetReferenceActivePlaceNodeClassName(markupsNode.GetClassName())
    selection.SetActivePlaceNodeID(markupsNode.GetID())
    interaction.SetPlaceModePersistence(markupsNode.IsA("vtkMRMLMarkupsFiducialNode"))
    interaction.SetCurrentInteractionMode(interaction.Place)


def stopPlacing() -> None:
    slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
