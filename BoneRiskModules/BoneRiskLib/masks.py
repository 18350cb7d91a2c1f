"""Any kind of region as a mask on a scan's grid."""

from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io.values import distinct_values
from BoneRiskLib.scene import RAS_LPS, Node, flipped, isNode, matrixFrom, matrixOf, refusal
from BoneRiskLib.segments import segmentNames
from BoneRiskLib.volumes import resampled, vtkImageOf

_MOST_LABELS = 256


def partsOf(region: Node) -> dict[str, str]:
    """What `maskOf` can choose among, each with its title: segments, or the labels of a map that has several."""
    if isNode(region, "vtkMRMLSegmentationNode"):
        return segmentNames(region)
    if not (isNode(region, "vtkMRMLLabelMapVolumeNode") and region.GetImageData()):
        return {}
    labels = _labelsOf(region.GetID(), region.GetImageData().GetMTime())
    values = [f"{label:.0f}" for label in labels] if len(labels) > 1 else []
    return {value: _("Label {value}").format(value=value) for value in values}


@lru_cache(maxsize=8)
def _labelsOf(nodeId: str, _modified: int) -> list[float]:
    voxels = slicer.util.arrayFromVolume(slicer.mrmlScene.GetNodeByID(nodeId))
    return [value for value in distinct_values(voxels, _MOST_LABELS) or () if value]


def maskOf(region: Node, like: Image, segment: str | int | None = None) -> np.ndarray:
    """A segment, a label map, an ROI box or a closed curve on the grid of `like`, matched in the world.

    `segment` is a segment's name or ID, or a label value. It is needed where there are several.
    """
    if isNode(region, "vtkMRMLSegmentationNode"):
        mask = _segmentMask(region, like, segment)
    elif isNode(region, "vtkMRMLScalarVolumeNode"):
        mask = _labelMask(region, like, segment)
    elif isNode(region, "vtkMRMLMarkupsROINode"):
        mask = _boxMask(region, like)
    elif isNode(region, "vtkMRMLMarkupsClosedCurveNode"):
        mask = _curveMask(region, like)
    else:
        raise InputError(_("A region is a segmentation, a label map, an ROI box or a closed curve."))
    if not mask.any():
        raise refusal(region, _("{name} is empty, or does not overlap the image. Draw it on this scan."))
    return mask


def _segmentId(node: Node, segment: str | int | None) -> str:
    """The one segment that has this ID, or else this name, or else this label value."""
    names, wanted = segmentNames(node), str(segment).casefold()
    if not names:
        raise refusal(node, _("{name} has no segment. Add one in Segment Editor."))
    if segment in names:
        return str(segment)
    named = [key for key, name in names.items() if segment is None or name.casefold() == wanted]
    chosen = named or [key for key in names if str(node.GetSegmentation().GetSegment(key).GetLabelValue()) == wanted]
    if len(chosen) != 1:
        raise refusal(node, _("Choose one segment of {name}: {segments}."), segments=", ".join(names.values()))
    return chosen[0]


def _segmentMask(node: Node, like: Image, segment: str | int | None) -> np.ndarray:
    labels = slicer.vtkOrientedImageData()
    node.CreateBinaryLabelmapRepresentation()
    node.GetBinaryLabelmapRepresentation(_segmentId(node, segment), labels)
    if labels.IsEmpty():
        return np.zeros(1, bool)
    data = vtk.vtkImageData()
    data.SetExtent(labels.GetExtent())
    data.GetPointData().SetScalars(labels.GetPointData().GetScalars())
    return _sampled(data, matrixFrom(labels.GetImageToWorldMatrix), node, like)


def _labelMask(node: Node, like: Image, segment: str | int | None) -> np.ndarray:
    if not node.GetImageData():
        return np.zeros(1, bool)
    labels = slicer.util.arrayFromVolume(node)
    if segment is None:
        inside = labels != 0
        if inside.any() and np.ptp(labels[inside]):
            raise refusal(node, _("{name} is no mask: it holds several values. Choose one as the segment."))
    elif str(segment).isdigit():
        inside = labels == int(segment)
    else:
        message = _("{name} is a label map, so give the segment as a label value, not {given}.")
        raise refusal(node, message, given=repr(segment))
    return _sampled(vtkImageOf(inside), matrixFrom(node.GetIJKToRASMatrix), node, like)


def _sampled(data: Any, ijkToRas: np.ndarray, node: Node, like: Image) -> np.ndarray:
    """Only the part of the grid that `data` reaches is sampled, unless a warp makes that hard to know."""
    parent, box = node.GetParentTransformNode(), tuple(slice(0, length) for length in like.shape)
    if not parent or parent.IsTransformToWorldLinear():
        ijkToLps = (matrixOf(parent) if parent else np.eye(4)) @ RAS_LPS @ ijkToRas
        edges = np.add(np.reshape(data.GetExtent(), (3, 2)), [-1, 1])
        corners = like.indices([(ijkToLps @ (*corner, 1))[:3] for corner in product(*edges)])
        first, last = np.clip([corners.min(axis=0), corners.max(axis=0) + 1], 0, np.subtract(like.shape, 1)).astype(int)
        box = tuple(map(slice, first, last + 1))
    mask = np.zeros(like.shape, bool)
    mask[box] = resampled(data, ijkToRas, parent, like.crop(box), True, 0)
    return mask


def _boxMask(node: Node, like: Image) -> np.ndarray:
    """The box is an image of one voxel."""
    if min(node.GetSize()) <= 0:
        raise refusal(node, _("{name} has no size yet. Place it, and drag its handles."))
    boxToNode = slicer.util.arrayFromVTKMatrix(node.GetObjectToNodeMatrix()) @ np.diag([*node.GetSize(), 1])
    # The reslice filter extends an image that is one voxel thick, so the box has two along each axis.
    halves = np.diag([0.5, 0.5, 0.5, 1])
    halves[:3, 3] = -0.25
    return _sampled(vtkImageOf(np.ones((2, 2, 2), bool)), boxToNode @ halves, node, like)


def _curveMask(node: Node, like: Image) -> np.ndarray:
    """The pixels inside the curve, on the one slice that it is drawn on."""
    if node.GetNumberOfDefinedControlPoints() < 3:
        raise refusal(node, _("{name} needs at least three points."))
    indices = like.indices(flipped(slicer.util.arrayFromMarkupsCurvePoints(node, True)))
    axis = int(np.argmin(like.shape if 1 in like.shape else np.ptp(indices, axis=0)))
    level = 0 if like.shape[axis] == 1 else round(indices[:, axis].mean())
    if like.shape[axis] > 1 and np.ptp(indices[:, axis]) > 1:
        raise refusal(node, _("{name} must lie on one slice of the volume. Draw it in a view along its axes."))
    mask = np.zeros(like.shape, bool)
    if 0 <= level < like.shape[axis]:
        plane = np.moveaxis(mask, axis, 0)[level]
        plane[...] = _filled(np.delete(indices, axis, axis=1), plane.shape)
    return mask


def _filled(polygon: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres are inside a polygon of (row, column) corners, by the even-odd rule."""
    crossings = np.zeros((shape[0], shape[1] + 1), bool)
    for start, end in zip(polygon, np.roll(polygon, 1, axis=0), strict=True):
        rows = np.arange(*np.ceil(sorted([start[0], end[0]])).astype(int).clip(0, shape[0]))
        if rows.size:
            columns = start[1] + (rows - start[0]) * (end[1] - start[1]) / (end[0] - start[0])
            crossings[rows, np.ceil(columns).astype(int).clip(0, shape[1])] ^= True
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]
