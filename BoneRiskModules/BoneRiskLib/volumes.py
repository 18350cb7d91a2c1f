"""Volume nodes as images and back, where they are in the world and with what is known of their values."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from bonerisk.grid import shear_angle, straighten
from bonerisk.image import Image
from bonerisk.io.images import LEAST_SHEAR_DEGREES
from bonerisk.io.values import distinct_values, without_colour
from BoneRiskLib.facts import factsOf, keepFacts, requireSoundGeometry
from BoneRiskLib.scene import RAS_LPS, Node, addNode, flipped, matrixFrom, refusal, requireNode


def imageOf(volumeNode: Node) -> Image:
    """The node under its parent transforms. It shares the node's voxels, unless it is sheared or warped."""
    requireNode(volumeNode, "vtkMRMLScalarVolumeNode", "a volume node")
    if not volumeNode.GetImageData() or not volumeNode.GetImageData().GetPointData().GetScalars():
        raise refusal(volumeNode, _("{name} holds no image."))
    requireSoundGeometry(volumeNode)
    voxels, parent = _greyValues(volumeNode), volumeNode.GetParentTransformNode()
    ijkToRas = matrixFrom(volumeNode.GetIJKToRASMatrix)
    linear = not parent or parent.IsTransformToWorldLinear()
    toWorld = matrixFrom(parent.GetMatrixTransformToWorld) if parent and linear else np.eye(4)
    image = withAffine(Image(voxels, (1, 1, 1), **factsOf(volumeNode)), RAS_LPS @ toWorld @ ijkToRas)
    if linear and (len(voxels) == 1 or shear_angle(image) < LEAST_SHEAR_DEGREES):
        return image
    isLabels = volumeNode.IsA("vtkMRMLLabelMapVolumeNode") or bool(distinct_values(voxels, 2))
    if linear:
        return straighten(image, order=0 if isLabels else 1)
    grid = _gridAfter(parent, image)
    return replace(grid, voxels=resampled(vtkImageOf(voxels), ijkToRas, parent, grid, isLabels, voxels.min()))


def withAffine(image: Image, affine: np.ndarray) -> Image:
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    return replace(image, spacing=tuple(spacing), origin=tuple(affine[:3, 3]), direction=affine[:3, :3] / spacing)


def vtkImageOf(voxels: np.ndarray) -> Any:
    """An image of unit spacing that holds on to the array."""
    # Slicer's filters do not take 64-bit integers.
    dtype = {"b1": np.uint8, "i8": np.float64, "u8": np.float64}.get(voxels.dtype.str[1:], voxels.dtype)
    data = vtk.vtkImageData()
    data.SetDimensions(voxels.shape[::-1])
    data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(np.ascontiguousarray(voxels, dtype).reshape(-1)))
    return data


def resampled(data: Any, ijkToRas: np.ndarray, parent: Node | None, like: Image, nearest: bool, fill: float) -> Any:
    """The voxels of a vtkImageData of unit spacing, under any parent transform, on the grid of `like`."""
    transform = vtk.vtkGeneralTransform()
    transform.PostMultiply()
    transform.Concatenate((RAS_LPS @ like.affine).ravel())
    if parent and parent.IsTransformToWorldLinear():
        transform.Concatenate(matrixFrom(parent.GetMatrixTransformFromWorld).ravel())
    elif parent:
        fromWorld = vtk.vtkGeneralTransform()
        parent.GetTransformFromWorld(fromWorld)
        transform.Concatenate(fromWorld)
    transform.Concatenate(np.linalg.inv(ijkToRas).ravel())
    # The filter is many times faster when it is told that the transform is linear.
    plain = vtk.vtkTransform()
    isLinear = slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(transform, plain)
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(data)
    reslice.SetResliceTransform(plain if isLinear else transform)
    reslice.SetInterpolationMode(vtk.VTK_RESLICE_NEAREST if nearest else vtk.VTK_RESLICE_LINEAR)
    reslice.SetBackgroundLevel(float(fill))
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent([end for length in like.shape[::-1] for end in (0, length - 1)])
    reslice.Update()
    return numpy_support.vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars()).reshape(like.shape)


def addBareVolume(image: Image, name: str, isLabels: bool = False) -> Node:
    """A volume or a label map that holds the image's voxels in their place, and has no display yet."""
    node = addNode("vtkMRMLLabelMapVolumeNode" if isLabels else "vtkMRMLScalarVolumeNode", name)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(RAS_LPS @ image.affine))
    node.SetAndObserveImageData(vtkImageOf(image.voxels))
    return node


def addVolume(image: Image, name: str, display: Node | None = None) -> Node:
    """The reverse of `imageOf`."""
    node = addBareVolume(image, name)
    keepFacts(node, image)
    if display:
        node.SetAndObserveDisplayNodeID(display.GetID())
    else:
        node.CreateDefaultDisplayNodes()
    return node


def showVolumes(background: Node, overlay: Node | None = None) -> None:
    """Show a volume in the slice views, with a map over it or none."""
    shown = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
    if not shown:
        return
    isNew = shown.GetBackgroundVolumeID() != background.GetID()
    slicer.util.setSliceViewerLayers(background=background, foreground=overlay, foregroundOpacity=0.8, fit=isNew)


def overlayInViews() -> str:
    """The ID of the volume that lies over the scan in the slice views, if any."""
    shown = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
    return (shown and shown.GetForegroundVolumeID()) or ""


def _greyValues(volumeNode: Node) -> np.ndarray:
    data = volumeNode.GetImageData()
    values = numpy_support.vtk_to_numpy(data.GetPointData().GetScalars()).reshape(*data.GetDimensions()[::-1], -1)
    return values[..., 0] if values.shape[-1] == 1 else without_colour(values, as_labels=False)


def _gridAfter(warp: Node, image: Image) -> Image:
    """A grid like the image's that holds all of it once it is warped."""
    toWorld = vtk.vtkGeneralTransform()
    warp.GetTransformToWorld(toWorld)
    points = image.points(list(product(*[np.linspace(0, length - 1, 9) for length in image.shape])))
    indices = image.indices(flipped([toWorld.TransformPoint(point) for point in flipped(points)]))
    first, last = np.round(indices.min(axis=0)), np.round(indices.max(axis=0))
    blank = np.broadcast_to(False, (last - first + 1).astype(int))
    return replace(image, voxels=blank, origin=tuple(image.points(first)))
