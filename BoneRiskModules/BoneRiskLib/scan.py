"""A volume node handed to a command, and the command's images brought back to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bonerisk.image import Image, Segment, Segmentation
from bonerisk.io.images import read_layers
from BoneRiskLib.facts import trueSpacing
from BoneRiskLib.job import Job, Steps, aside
from BoneRiskLib.maps import Legend, addMap
from BoneRiskLib.masks import maskOf
from BoneRiskLib.scene import Node, fileName
from BoneRiskLib.segments import addSegmentation
from BoneRiskLib.volumes import imageOf, withAffine


def loadImage(path: Path) -> Image:
    """A .nrrd file that a command wrote."""
    return read_layers(path).images[0]


def loadSegmentation(path: Path) -> Segmentation:
    """A .seg.nrrd file that a command wrote."""
    content = read_layers(path)
    return Segmentation(content.images[0], tuple(segment for _layer, segment in content.segments))


class ScanFile:
    """A volume node as a temporary file, at `path`.

    With `spacing` the file has that voxel size instead of the node's. Regions and points are scaled with it, and
    results scaled back, so they still lie on the node. `image` stands in for the voxels of a node that is no volume.
    """

    def __init__(
        self, job: Job, volumeNode: Node, spacing: Sequence[float] | None = None, image: Image | None = None
    ) -> None:
        self.node, self._job = volumeNode, job
        self.image = self._shown = image or imageOf(volumeNode)
        if spacing := spacing or (None if image else trueSpacing(volumeNode)):
            self.image = replace(self.image, spacing=tuple(np.broadcast_to(spacing, 3)), has_spacing=True)
        elif not self.image.has_spacing:
            self.image = replace(self.image, spacing=(1, 1, 1))
        self.toWorld = self._shown.affine @ np.linalg.inv(self.image.affine)
        self.path = job.imagePath(fileName(volumeNode, ".nrrd"), self.image)

    def mask(self, region: Node, segment: str | int | None = None) -> Path:
        """A region as a file on the scan's grid."""
        return self._job.imagePath("mask.nrrd", self.image.with_voxels(maskOf(region, self._shown, segment)))

    def segments(self, segmentationNode: Node, names: Sequence[str]) -> Path:
        """Several segments as one file on the scan's grid. Where they overlap, the last one counts."""
        labels = np.zeros(self.image.shape, np.uint8)
        parts = tuple(Segment(label, name, (1, 1, 1)) for label, name in enumerate(names, 1))
        for part in parts:
            labels[maskOf(segmentationNode, self._shown, part.name)] = part.label
        return self._job.imagePath("segments.seg.nrrd", Segmentation(self.image.with_voxels(labels), parts))

    def points(self, world: np.ndarray) -> np.ndarray:
        """Where LPS points of the scene are in the file."""
        return self.image.points(self._shown.indices(world))

    def addSegmentation(self, path: Path, title: str) -> Steps[Node]:
        """A .seg.nrrd file that a command wrote, as a node on the scan."""
        content = yield from aside(loadSegmentation, path)
        node = addSegmentation(replace(content, labels=self.placed(content.labels)), self.named(title))
        if self.node.IsA("vtkMRMLVolumeNode"):
            # Segment Editor takes this as the source volume.
            node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), self.node.GetID())
        return node

    def addMaps(self, folder: Path, legends: Mapping[str, Legend]) -> Steps[dict[str, Node]]:
        """Those of the maps `<name>.nrrd` that a command wrote, as nodes on the scan, by name."""
        maps = {}
        for name, legend in legends.items():
            if (path := folder / f"{name}.nrrd").exists():
                image = yield from aside(loadImage, path)
                maps[name] = addMap(self.placed(image), self.named(name.replace("_", " ")), legend)
        return maps

    def named(self, title: str) -> str:
        return f"{self.node.GetName()} {title}"

    def placed(self, image: Image) -> Image:
        """An image that lies on the file, moved to lie on the node."""
        return withAffine(image, self.toWorld @ image.affine)
