"""Opening Scanco AIM and ISQ files by drag and drop. It needs only what Slicer bundles."""

from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from bonerisk.errors import BoneRiskError, reason
from bonerisk.io.images import read_image
from bonerisk.io.names import extension, subject_names
from bonerisk.io.values import distinct_values
from BoneRiskLib.scene import Node
from BoneRiskLib.volumes import addBareVolume, addVolume, showVolumes

_MOST_LABELS = 16


def loadScanco(path: Path | str, name: str | None = None) -> Node:
    """A volume with the stored values, or a label map for a segmentation. A saved scene keeps the calibration."""
    image, name = read_image(path), name or subject_names([Path(path)])[0]
    labels = distinct_values(image.voxels, _MOST_LABELS) if image.voxels.itemsize == 1 else None
    if not labels or labels[0] < 0:
        return addVolume(image, name)
    node = addBareVolume(image.with_voxels(image.voxels.view(np.uint8)), name, isLabels=True)
    node.CreateDefaultDisplayNodes()
    return node


class ScancoFileReader:
    """Slicer registers this for a module that offers it under the name <Module>FileReader."""

    def __init__(self, parent: Any) -> None:
        self.parent = parent

    def description(self) -> str:
        return _("Scanco image")

    def fileType(self) -> str:
        return "ScancoFile"

    def extensions(self) -> list[str]:
        return [self.description() + " (*.aim *.isq *.AIM *.ISQ)"]

    def canLoadFile(self, filePath: str) -> bool:
        return extension(Path(filePath)) in (".aim", ".isq")

    def canLoadFileConfidence(self, filePath: str) -> float:
        # Above the volume reader's, which would drop the calibration if it could read the file at all.
        return 0.9 if self.canLoadFile(filePath) else 0.0

    def load(self, properties: dict[str, Any]) -> bool:
        try:
            node = loadScanco(properties["fileName"], properties.get("name"))
        except (BoneRiskError, MemoryError) as error:
            self.parent.userMessages().AddMessage(vtk.vtkCommand.ErrorEvent, reason(error))
            return False
        if properties.get("show", True) and node.IsA("vtkMRMLLabelMapVolumeNode"):
            slicer.util.setSliceViewerLayers(label=node, fit=True)
        elif properties.get("show", True):
            showVolumes(node)
        self.parent.loadedNodes = [node.GetID()]
        return True
