"""A hip's input nodes as the files of a command, and its output files as nodes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from bonerisk.hip.settings import femur_names
from bonerisk.io.transforms import read_transform, transform_text
from BoneRiskLib.job import Job, Output, Steps
from BoneRiskLib.logic import File
from BoneRiskLib.maps import GREY, SIGNED, Legend
from BoneRiskLib.scan import ScanFile
from BoneRiskLib.scene import Node, addTransform, isNode, refusal, requireNode
from BoneRiskLib.segments import segmentNames

_SEGMENTATION = "vtkMRMLSegmentationNode"


def maskOption(option: str, job: Job, scan: ScanFile, mask: Node | None, segment: str | None) -> list[File]:
    """Without a chosen segment the command gets each that may be a femur, since anatomy tells their sides."""
    if mask is None:
        return []
    if segment is None and isNode(mask, _SEGMENTATION):
        if names := femur_names(list(segmentNames(mask).values())):
            return [option, scan.segments(mask, names)]
    elif segment is None and isNode(mask, "vtkMRMLScalarVolumeNode") and np.allclose(scan.toWorld, np.eye(4)):
        return [option, ScanFile(job, mask).path]
    return [option, scan.mask(mask, segment)]


def calibrationOptions(job: Job, scan: ScanFile, phantom: Node | None, tissues: Node | None) -> list[File]:
    options: list[File] = [] if phantom is None else ["--phantom", ScanFile(job, phantom).path]
    if tissues is not None:
        requireNode(tissues, _SEGMENTATION, "the tissue samples as a segmentation node")
        options += ["--tissues", scan.segments(tissues, list(segmentNames(tissues).values()))]
    return options


def startOption(job: Job, matrix: np.ndarray | None) -> list[File]:
    if matrix is None:
        return []
    path = job.newPath("start.tfm")
    path.write_text(transform_text(matrix), encoding="utf-8")
    return ["--start", path]


@contextmanager
def outOf(start: Node | None, inputs: Sequence[Node | None]) -> Iterator[bool]:
    """Take inputs out of the start transform for a moment, and say whether the first was in it.

    Registration modules leave their result applied to the scan, where it would count twice.
    """
    inside = [node for node in inputs if node and start and node.GetParentTransformNode() == start]
    for node in inside:
        node.SetAndObserveTransformNodeID(None)
    try:
        if start and any(
            node and node.GetParentTransformNode() and start.IsTransformNodeMyChild(node.GetParentTransformNode())
            for node in inputs
        ):
            raise refusal(start, _("An input lies in a transform under {name}. Harden that transform first."))
        yield inputs[0] in inside
    finally:
        for node in inside:
            node.SetAndObserveTransformNodeID(start.GetID() if start else None)


def measuredNodes(scan: ScanFile, output: Output) -> Steps[dict[str, Any]]:
    """The femurs, their regions and their maps, as fields of a result."""
    femurs = yield from scan.addSegmentation(output.folder / "femur.seg.nrrd", "femur")
    femurs.GetDisplayNode().SetVisibility2D(False)
    regions = yield from scan.addSegmentation(output.folder / "regions.seg.nrrd", "regions")
    regions.GetDisplayNode().SetOpacity2DFill(0.2)
    unit = " (g/cm²)" if "neck_abmd_g_cm2" in output.rows[0] else ""
    kinds = {"resemblance": Legend(_("Resemblance"), SIGNED), "projection": Legend(_("Projection") + unit, GREY)}
    sides = {"": "{title}", "_left": _("{title}, left"), "_right": _("{title}, right")}
    legends = {
        kind + ending: Legend(form.format(title=title), colors)
        for kind, (title, colors) in kinds.items()
        for ending, form in sides.items()
    }
    maps = yield from scan.addMaps(output.folder, legends)
    return {"segmentationNode": femurs, "maps": maps, "nodes": {"regions": regions}}


def alignedNodes(scan: ScanFile, output: Output, referenceToWorld: np.ndarray, name: str) -> Steps[dict[str, Node]]:
    """For each femur, the transform that moves the scan onto the reference, and the reference's outline on the scan."""
    nodes = {}
    for key, title, path in _perFemur(output, "transform", ".tfm"):
        motion = referenceToWorld @ np.linalg.inv(scan.toWorld @ read_transform(path))
        nodes[key] = addTransform(motion, scan.named(title.replace("transform", f"to {name}")))
    for key, title, path in _perFemur(output, "overlay", ".seg.nrrd"):
        nodes[key] = yield from scan.addSegmentation(path, title)
        nodes[key].GetDisplayNode().SetVisibility2DFill(False)
        nodes[key].GetDisplayNode().SetSliceIntersectionThickness(2)
    return nodes


def _perFemur(output: Output, stem: str, extension: str) -> Iterator[tuple[str, str, Path]]:
    """Yield the key, the title and the path of a file that a command writes once for each femur."""
    for side in ("", "left", "right"):
        key = f"{stem}_{side}".rstrip("_")
        if (path := output.folder / (key + extension)).exists():
            yield key, f"{side} {stem}".strip(), path
