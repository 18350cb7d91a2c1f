"""A spine as a list of labelled control points, some of which may be only proposed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import slicer
from slicer.i18n import tr as _

from bonerisk.io.landmarks.markups import PROPOSED, UNSCALED, Markup, gather_landmarks
from bonerisk.io.landmarks.record import POINTS, Landmarks, from_labelled_points, parse_label, parse_levels, point_label
from bonerisk.spine.geometry import MIRRORED
from bonerisk.spine.proposal import key_points, propose
from BoneRiskLib.facts import factsOf, trueSpacing
from BoneRiskLib.markups import addPoints, pointsOf
from BoneRiskLib.scene import Node, flipped, refusal, requireNode
from BoneRiskLib.volumes import imageOf

POINT_LIST = "vtkMRMLMarkupsFiducialNode"
# Scenes store this reference, from the points to the image that they were placed on.
IMAGE_ROLE = "BoneRisk.Image"


def addLandmarks(landmarks: Landmarks, name: str) -> Node:
    """Points that cannot be added to or deleted, only placed and moved, so that each keeps its label."""
    labels, positions = zip(*landmarks.labelled_points(), strict=True)
    node = addPoints(list(labels), np.array(positions), name)
    with slicer.util.NodeModify(node):
        for index in range(len(labels)):
            _mark(node, index, UNSCALED, not landmarks.unit)
        node.SetFixedNumberOfControlPoints(True)
    display = node.GetDisplayNode()
    display.SetSelectedColor(1.0, 0.95, 0.6)
    display.SetColor(0.35, 0.75, 1.0)
    display.SetGlyphScale(1.6)
    display.SetPointLabelsVisibility(False)
    return node


def addSpine(levels: str, volumeNode: Node | None = None) -> Node:
    """A list of points that are yet to be placed."""
    names = parse_levels(levels)
    scaled = not volumeNode or (factsOf(volumeNode)["has_spacing"] and not trueSpacing(volumeNode))
    empty = Landmarks("", names, np.full((len(names), len(POINTS), 3), np.nan), "mm" if scaled else "")
    node = addLandmarks(empty, f"{volumeNode.GetName()} spine" if volumeNode else "Spine")
    node.SetNodeReferenceID(IMAGE_ROLE, volumeNode.GetID() if volumeNode else None)
    return node


def landmarksOf(markupsNode: Node, levels: str | None = None) -> Landmarks:
    """The points where they are in the world. Those that are only proposed count as not placed."""
    requireNode(markupsNode, POINT_LIST, "a list of points")
    labels, positions = pointsOf(markupsNode)
    descriptions = [markupsNode.GetNthControlPointDescription(index) for index in range(len(labels))]
    markup = Markup("Fiducial", labels, positions, descriptions)
    return gather_landmarks(markupsNode.GetName(), [markup], parse_levels(levels) if levels else None)


def shownLandmarks(markupsNode: Node) -> Landmarks:
    """The labelled points, proposed ones too."""
    return from_labelled_points(markupsNode.GetName(), zip(*pointsOf(markupsNode), strict=True), "")


def inPatient(landmarks: Landmarks, markupsNode: Node, spacing: Sequence[float] | None = None) -> Landmarks:
    """In mm, where the points' image has another pixel size than Slicer shows: `spacing`, or its file's."""
    volume = markupsNode.GetNodeReference(IMAGE_ROLE)
    if not volume:
        # The command scales what has no unit.
        return replace(landmarks, unit="") if spacing else landmarks
    if not (spacing := spacing or trueSpacing(volume)):
        return landmarks
    shown = imageOf(volume)
    x, y, z = (*spacing, spacing[-1], spacing[-1])[:3]
    true = replace(shown, spacing=(x, y, z))
    points = true.points(shown.indices(landmarks.points.reshape(-1, 3)))
    return replace(landmarks, points=points.reshape(landmarks.points.shape), unit="mm")


def proposedIndices(markupsNode: Node) -> list[int]:
    indices = range(markupsNode.GetNumberOfControlPoints())
    return [index for index in indices if PROPOSED in markupsNode.GetNthControlPointDescription(index).split()]


def pointsToPlace(markupsNode: Node, keyPointsOnly: bool) -> list[int]:
    """The indices of the unplaced points, in the order to click them. Skipped points are not among them."""
    waiting = {
        markupsNode.GetNthControlPointLabel(index): index
        for index in range(markupsNode.GetNumberOfControlPoints())
        if markupsNode.GetNthControlPointPositionStatus(index)
        in (markupsNode.PositionUndefined, markupsNode.PositionPreview)
    }
    named = {point: index for label, index in waiting.items() if (point := parse_label(label))}
    if not named or not keyPointsOnly:
        return list(named.values())
    return [
        named[point] for point in map(parse_label, key_points(shownLandmarks(markupsNode).levels)) if point in named
    ]


def proposePoints(markupsNode: Node) -> None:
    """Put every point that is unplaced or only proposed where the shape model expects it."""
    if not shownLandmarks(markupsNode).levels:
        raise refusal(markupsNode, _("The points of {name} do not name their vertebrae. Label them as L1-SA."))
    completed = propose(landmarksOf(markupsNode))
    with slicer.util.NodeModify(markupsNode):
        for index in sorted({*pointsToPlace(markupsNode, False), *proposedIndices(markupsNode)}):
            named = parse_label(markupsNode.GetNthControlPointLabel(index))
            if named and np.isfinite(position := completed.vertebra(named[0])[named[1]]).all():
                _mark(markupsNode, index, PROPOSED, True)
                markupsNode.SetNthControlPointSelected(index, False)
                markupsNode.SetNthControlPointPositionWorld(index, *flipped(position).tolist())


def acceptPoints(markupsNode: Node, indices: Sequence[int] | None = None) -> None:
    """Let proposed points count as placed; by default, all of them."""
    with slicer.util.NodeModify(markupsNode):
        for index in proposedIndices(markupsNode) if indices is None else indices:
            _mark(markupsNode, index, PROPOSED, False)
            markupsNode.SetNthControlPointSelected(index, True)


def swapFacing(markupsNode: Node) -> None:
    """Exchange the labels of all anterior and posterior points."""
    with slicer.util.NodeModify(markupsNode):
        for index in range(markupsNode.GetNumberOfControlPoints()):
            if named := parse_label(markupsNode.GetNthControlPointLabel(index)):
                markupsNode.SetNthControlPointLabel(index, point_label(named[0], POINTS[MIRRORED[named[1]]]))


def _mark(markupsNode: Node, index: int, word: str, present: bool) -> None:
    others = [other for other in markupsNode.GetNthControlPointDescription(index).split() if other != word]
    markupsNode.SetNthControlPointDescription(index, " ".join(others + [word] * present))
