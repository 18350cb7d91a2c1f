"""Segmentation nodes: making, showing and editing them, and the grid that they lie on."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from bonerisk.grid import bounding_box
from bonerisk.image import Image, Segmentation
from BoneRiskLib.facts import factsOf
from BoneRiskLib.scene import RAS_LPS, Node, addNode, isNode, matrixFrom, matrixOf, refusal, requireNode
from BoneRiskLib.volumes import vtkImageOf, withAffine

_LABELMAP = "Binary labelmap"


def addSegmentation(segmentation: Segmentation, name: str) -> Node:
    """A node that Segment Editor edits on the grid of the labels."""
    image, converter = segmentation.labels, slicer.vtkSegmentationConverter
    node = addNode("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    labels = slicer.vtkOrientedImageData()
    labels.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(RAS_LPS @ image.affine))
    labels.SetDimensions(image.shape[::-1])
    node.GetSegmentation().SetConversionParameter(
        converter.GetReferenceImageGeometryParameterName(), converter.SerializeImageGeometry(labels)
    )
    # Slicer goes through all that it holds for each segment's surface, and a femur is a small part of a CT.
    box = bounding_box(image.voxels) if image.voxels.any() else (slice(0, 1),) * 3
    labels.SetExtent([end for part in box[::-1] for end in (part.start, part.stop - 1)])
    labels.GetPointData().SetScalars(vtkImageOf(image.voxels[box].copy()).GetPointData().GetScalars())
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


def openInEditor(segmentationNode: Node) -> None:
    """Switch to Segment Editor, with the segments in view on their scan."""
    display = segmentationNode.GetDisplayNode()
    display.SetVisibility(True)
    display.SetVisibility2D(True)
    display.SetVisibility2DFill(True)
    # The module makes its node as it first opens.
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
    with slicer.util.NodeModify(editor):
        editor.SetAndObserveSegmentationNode(segmentationNode)
        editor.SetAndObserveSourceVolumeNode(sourceVolumeOf(segmentationNode))


def sourceVolumeOf(node: Any) -> Node | None:
    """The volume that a segmentation was drawn on, if it is one and knows."""
    if not isNode(node, "vtkMRMLSegmentationNode"):
        return None
    return node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())


def gridOf(segmentationNode: Node) -> Image:
    """A blank image on the grid that a segmentation is edited on."""
    requireNode(segmentationNode, "vtkMRMLSegmentationNode", "a segmentation node")
    converter, grid = slicer.vtkSegmentationConverter, slicer.vtkOrientedImageData()
    name = converter.GetReferenceImageGeometryParameterName()
    geometry = segmentationNode.GetSegmentation().GetConversionParameter(name)
    if not (geometry and converter.DeserializeImageGeometry(geometry, grid, False)):
        raise refusal(segmentationNode, _("{name} has no voxel grid. Give it a source volume in Segment Editor."))
    ijkToLps, parent = RAS_LPS @ matrixFrom(grid.GetImageToWorldMatrix), segmentationNode.GetParentTransformNode()
    ijkToLps[:, 3] = ijkToLps @ (*grid.GetExtent()[::2], 1)
    source = sourceVolumeOf(segmentationNode)
    known = not source or factsOf(source)["has_spacing"]
    blank = Image(np.broadcast_to(False, grid.GetDimensions()[::-1]), (1, 1, 1), has_spacing=known)
    return withAffine(blank, matrixOf(parent) @ ijkToLps if parent else ijkToLps)
