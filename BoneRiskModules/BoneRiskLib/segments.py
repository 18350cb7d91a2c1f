"""Segmentations as nodes, and any kind of region as a mask."""

from functools import lru_cache
from typing import Any

import numpy as np
import slicer
import vtk

from bonerisk.errors import InputError
from bonerisk.image import Image, Segmentation
from bonerisk.io.values import distinct_values
from BoneRiskLib.facts import factsOf
from BoneRiskLib.scene import RAS_LPS, Node, addNode, flipped, isNode, matrixFrom, matrixOf, requireNode
from BoneRiskLib.volumes import resampled, vtkImageOf, withAffine

_MOST_LABELS = 256
_LABELMAP = "Binary labelmap"


def addSegmentation(segmentation: Segmentation, name: str) -> Node:
    """A node that Segment Editor edits on the grid of the labels."""
    labels = slicer.vtkOrientedImageData()
    labels.DeepCopy(vtkImageOf(segmentation.labels.voxels))
    labels.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(RAS_LPS @ segmentation.labels.affine))
    node = addNode("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    converter = slicer.vtkSegmentationConverter
    node.GetSegmentation().SetConversionParameter(
        converter.GetReferenceImageGeometryParameterName(), converter.SerializeImageGeometry(labels)
    )
    for part in segmentation.segments:
        segment = slicer.vtkSegment()
        segment.SetName(part.name)
        segment.SetColor(*part.color)
        segment.SetLabelValue(part.label)
        segment.AddRepresentation(_LABELMAP, labels)
        node.GetSegmentation().AddSegment(segment, f"Segment_{part.label}")
    return node


def showIn3D(segmentationNode: Node) -> None:
    """Give the segments a surface, and aim the 3D view at it."""
    # Surface nets smooth as they go, several times faster than the default method.
    segmentationNode.GetSegmentation().SetConversionParameter("Conversion method", "1")
    segmentationNode.GetSegmentation().SetConversionParameter("SurfaceNets smoothing", "1")
    segmentationNode.GetSegmentation().SetConversionParameter("Smoothing factor", "0.4")
    segmentationNode.CreateClosedSurfaceRepresentation()
    layouts = slicer.app.layoutManager()
    if layouts and layouts.threeDViewCount:
        view = layouts.threeDWidget(0).threeDView()
        view.resetFocalPoint()
        view.resetCamera()


def segmentNames(segmentationNode: Node) -> dict[str, str]:
    """Each segment's name, by its ID."""
    segmentation = segmentationNode.GetSegmentation()
    return {segmentId: segmentation.GetSegment(segmentId).GetName() for segmentId in segmentation.GetSegmentIDs()}


def partsOf(region: Node) -> dict[str, str]:
    """What `maskOf` can choose among, each with its title: segments, or the labels of a map that has several."""
    if isNode(region, "vtkMRMLSegmentationNode"):
        return segmentNames(region)
    if not (isNode(region, "vtkMRMLLabelMapVolumeNode") and region.GetImageData()):
        return {}
    labels = _labelsOf(region.GetID(), region.GetImageData().GetMTime())
    return {f"{label:.0f}": f"Label {label:.0f}" for label in labels} if len(labels) > 1 else {}


@lru_cache(maxsize=8)
def _labelsOf(nodeId: str, _modified: int) -> list[float]:
    voxels = slicer.util.arrayFromVolume(slicer.mrmlScene.GetNodeByID(nodeId))
    return [value for value in distinct_values(voxels, _MOST_LABELS) or () if value]


def gridOf(segmentationNode: Node) -> Image:
    """A blank image on the grid that a segmentation is edited on."""
    requireNode(segmentationNode, "vtkMRMLSegmentationNode", "a segmentation node")
    converter, grid = slicer.vtkSegmentationConverter, slicer.vtkOrientedImageData()
    name = converter.GetReferenceImageGeometryParameterName()
    geometry = segmentationNode.GetSegmentation().GetConversionParameter(name)
    if not (geometry and converter.DeserializeImageGeometry(geometry, grid, False)):
        raise InputError(f"{segmentationNode.GetName()} has no voxel grid. Give it a source volume in Segment Editor.")
    ijkToLps, parent = RAS_LPS @ matrixFrom(grid.GetImageToWorldMatrix), segmentationNode.GetParentTransformNode()
    ijkToLps[:, 3] = ijkToLps @ (*grid.GetExtent()[::2], 1)
    source = segmentationNode.GetNodeReference(segmentationNode.GetReferenceImageGeometryReferenceRole())
    known = not source or factsOf(source)["has_spacing"]
    blank = Image(np.broadcast_to(False, grid.GetDimensions()[::-1]), (1, 1, 1), has_spacing=known)
    return withAffine(blank, matrixOf(parent) @ ijkToLps if parent else ijkToLps)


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
        raise InputError("A region is a segmentation, a label map, an ROI box or a closed curve.")
    if not mask.any():
        raise InputError(f"{region.GetName()} is empty, or does not overlap the image. Draw it on this scan.")
    return mask


def _segmentMask(node: Node, like: Image, segment: str | int | None) -> np.ndarray:
    names = segmentNames(node)
    if not names:
        raise InputError(f"{node.GetName()} has no segment. Add one in Segment Editor.")
    chosen = [key for key, name in names.items() if segment is None or str(segment).casefold() == name.casefold()]
    chosen = [str(segment)] if segment in names else chosen
    chosen = chosen or [
        key for key in names if str(node.GetSegmentation().GetSegment(key).GetLabelValue()) == str(segment)
    ]
    if len(chosen) != 1:
        raise InputError(f"Choose one segment of {node.GetName()}: {', '.join(names.values())}.")
    labels = slicer.vtkOrientedImageData()
    node.CreateBinaryLabelmapRepresentation()
    node.GetBinaryLabelmapRepresentation(chosen[0], labels)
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
            raise InputError(f"{node.GetName()} is no mask: it holds several values. Choose one as the segment.")
    elif str(segment).isdigit():
        inside = labels == int(segment)
    else:
        raise InputError(f"{node.GetName()} is a label map, so give the segment as a label value, not {segment!r}.")
    return _sampled(vtkImageOf(inside), matrixFrom(node.GetIJKToRASMatrix), node, like)


def _sampled(data: Any, ijkToRas: np.ndarray, node: Node, like: Image) -> np.ndarray:
    return resampled(data, ijkToRas, node.GetParentTransformNode(), like, True, 0) != 0


def _boxMask(node: Node, like: Image) -> np.ndarray:
    """The box is an image of one voxel."""
    if min(node.GetSize()) <= 0:
        raise InputError(f"{node.GetName()} has no size yet. Place it, and drag its handles.")
    boxToNode = slicer.util.arrayFromVTKMatrix(node.GetObjectToNodeMatrix()) @ np.diag([*node.GetSize(), 1])
    # The reslice filter extends an image that is one voxel thick, so the box has two along each axis.
    halves = np.diag([0.5, 0.5, 0.5, 1])
    halves[:3, 3] = -0.25
    return _sampled(vtkImageOf(np.ones((2, 2, 2), bool)), boxToNode @ halves, node, like)


def _curveMask(node: Node, like: Image) -> np.ndarray:
    """The pixels inside the curve, on the one slice that it is drawn on."""
    if node.GetNumberOfDefinedControlPoints() < 3:
        raise InputError(f"{node.GetName()} needs at least three points.")
    indices = like.indices(flipped(slicer.util.arrayFromMarkupsCurvePoints(node, True)))
    axis = int(np.argmin(like.shape if 1 in like.shape else np.ptp(indices, axis=0)))
    level = 0 if like.shape[axis] == 1 else round(indices[:, axis].mean())
    if like.shape[axis] > 1 and np.ptp(indices[:, axis]) > 1:
        raise InputError(f"{node.GetName()} must lie on one slice of the volume. Draw it in a view along its axes.")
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
