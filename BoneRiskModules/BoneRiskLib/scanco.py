"""Opening Scanco AIM and ISQ files by drag and drop. It needs only what Slicer bundles."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import vtk

from bonerisk.errors import BoneRiskError, reason
from bonerisk.io.images import read_image
from bonerisk.io.names import extension, subject_names
from BoneRiskLib.scene import Node
from BoneRiskLib.volumes import addVolume, showVolumes


def loadScanco(path: Path | str, name: str | None = None) -> Node:
    """A volume with the stored values. Its calibration stays with it, also in a saved scene."""
    image = read_image(path)
    if image.voxels.dtype == np.int8 and image.voxels.min() >= 0:
        # Several of Slicer's tools do not take signed bytes.
        image = replace(image, voxels=image.voxels.view(np.uint8))
    return addVolume(image, name or subject_names([Path(path)])[0])


class ScancoFileReader:
    """Slicer registers this for a module that offers it under the name <Module>FileReader."""

    def __init__(self, parent: Any) -> None:
        self.parent = parent

    def description(self) -> str:
        return "Scanco image"

    def fileType(self) -> str:
        return "ScancoFile"

    def extensions(self) -> list[str]:
        return ["Scanco image (*.aim *.isq *.AIM *.ISQ)"]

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
        if properties.get("show", True):
            showVolumes(node)
        self.parent.loadedNodes = [node.GetID()]
        return True
