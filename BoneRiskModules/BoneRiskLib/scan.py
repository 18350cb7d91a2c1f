"""A volume node handed to a command, and the command's images brought back to it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bonerisk.image import Image, Segmentation
from bonerisk.io.nrrd import read_nrrd, write_image
from BoneRiskLib.job import Job
from BoneRiskLib.scene import Node, fileName
from BoneRiskLib.segments import addSegmentation, maskOf
from BoneRiskLib.volumes import addMap, addVolume, imageOf, withAffine


def loadImage(path: Path) -> Image:
    """A .nrrd file that a command wrote."""
    return read_nrrd(path).layers[0]


def loadSegmentation(path: Path) -> Segmentation:
    """A .seg.nrrd file that a command wrote."""
    content = read_nrrd(path)
    return Segmentation(content.layers[0], tuple(segment for _layer, segment in content.segments()))


class ScanFile:
    """A volume node as a temporary file, at `path`.

    With `spacing` the file has that voxel size instead of the node's. Regions and points are scaled with it, and
    results scaled back, so they still lie on the node.
    """

    def __init__(self, job: Job, volumeNode: Node, spacing: Sequence[float] | None = None) -> None:
        self.node, self._job = volumeNode, job
        self.image = self._shown = imageOf(volumeNode)
        if spacing:
            self.image = replace(self.image, spacing=tuple(np.broadcast_to(spacing, 3)), has_spacing=True)
        self._toWorld = self._shown.affine @ np.linalg.inv(self.image.affine)
        self.path = job.newPath(fileName(volumeNode, ".nrrd"))
        write_image(self.path, self.image, compress=False)

    def mask(self, region: Node, segment: str | int | None = None) -> Path:
        """A region as a file on the scan's grid."""
        path = self._job.newPath("mask.nrrd")
        write_image(path, self.image.with_voxels(maskOf(region, self._shown, segment)), compress=False)
        return path

    def points(self, world: np.ndarray) -> np.ndarray:
        """Where LPS points of the scene are in the file."""
        return self.image.points(self._shown.indices(world))

    def addSegmentation(self, path: Path, title: str) -> Node:
        content = loadSegmentation(path)
        return addSegmentation(replace(content, labels=self._placed(content.labels)), self.named(title))

    def addVolume(self, path: Path, title: str) -> Node:
        return addVolume(self._placed(loadImage(path)), self.named(title))

    def addMap(self, path: Path, title: str, legend: str, diverging: bool = False) -> Node:
        return addMap(self._placed(loadImage(path)), self.named(title), legend, diverging)

    def named(self, title: str) -> str:
        return f"{self.node.GetName()} {title}"

    def _placed(self, image: Image) -> Image:
        return withAffine(image, self._toWorld @ image.affine)
