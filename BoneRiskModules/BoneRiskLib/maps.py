"""Volumes that are laid over a scan, in colour and with a legend."""

from typing import NamedTuple

import numpy as np
import slicer

from bonerisk.image import Image
from BoneRiskLib.scene import Node
from BoneRiskLib.volumes import addVolume

# Slicer's colour tables. A map that is SIGNED runs from blue through 0 to red.
VIRIDIS, SIGNED = "vtkMRMLColorTableNodeFileViridis.txt", "vtkMRMLColorTableNodeFileDivergingBlueRed.txt"
GREY = "vtkMRMLColorTableNodeGrey"
_SAMPLE_VOXELS = 2**20


class Legend(NamedTuple):
    """What a map shows, with its unit, and in which colours."""

    title: str
    colors: str = VIRIDIS


def addMap(image: Image, name: str, legend: Legend) -> Node:
    """A map that is clear where it is undefined. That is NaN, or 0 in a map that has no NaN."""
    # An odd stride does not fall in step with the rows.
    sample = image.voxels.reshape(-1)[:: image.voxels.size // _SAMPLE_VOXELS | 1]
    known = sample[np.isfinite(sample) if np.isnan(sample).any() else sample != 0]
    # Set up first, since a default display would go through every voxel for its window.
    display = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeDisplayNode")
    display.SetAndObserveColorNodeID(legend.colors)
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(*_window(known, legend.colors == SIGNED, image.unit == "mm"))
    display.SetInterpolate(False)
    zeroIsClear = known.size and known.min() > 0
    display.SetThreshold(1e-9 if zeroIsClear else -1e30, 1e30)
    display.SetApplyThreshold(True)
    node = addVolume(image, name, display)
    colorLegend = slicer.modules.colors.logic().AddDefaultColorLegendDisplayNode(node)
    colorLegend.SetTitleText(legend.title)
    colorLegend.SetLabelFormat("%.4g")
    colorLegend.GetLabelTextProperty().SetFontFamilyToArial()
    colorLegend.SetSize(0.1, 0.4)
    return node


def mapTitle(mapNode: Node) -> str:
    legend = slicer.modules.colors.logic().GetColorLegendDisplayNode(mapNode)
    return legend.GetTitleText() if legend else mapNode.GetName()


def _window(values: np.ndarray, isSigned: bool, startsAtZero: bool) -> tuple[float, float]:
    """Round limits that hold nearly all the values."""
    low, high = np.percentile(values, [0.5, 99.5]).tolist() if values.size else (0.0, 1.0)
    if isSigned:
        low, high = -max(-low, high), max(-low, high)
    elif startsAtZero:
        low = 0.0
    step = 10 ** np.floor(np.log10(high - low or 1)) / 5
    low, high = step * np.floor(low / step), step * np.ceil(high / step)
    return low, high if high > low else low + 1
