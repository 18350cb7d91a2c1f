"""Where bone is measured: regions as options and as nodes, and the one that a result came from."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from bonerisk.errors import InputError
from bonerisk.image import Image, Segment, Segmentation
from bonerisk.io import read_header
from bonerisk.io.settings import ReadSettings
from BoneRiskLib.job import Output, Steps
from BoneRiskLib.logic import File
from BoneRiskLib.masks import maskOf
from BoneRiskLib.scan import ScanFile
from BoneRiskLib.scene import Node, isNode, refusal
from BoneRiskLib.segments import addSegmentation, segmentNames

_TRABECULAR, _CORTEX = "Trabecular compartment", "Cortex"
# The share of a new region that may lie where no bone was looked for.
_MOST_BEYOND = 0.02
# A result's bone remembers how it was measured: in this attribute, and in a reference of this name to the region.
_MEASURED = "BoneRisk.Measured"


def options(
    scan: ScanFile | None, region: Node | str | None, segment: str | None, withCortex: bool = True
) -> list[File]:
    """The command's --region. A whole bone's compartments go together, so that its cortex is measured too."""
    if not region or region in ("auto", "all"):
        return ["--region", region] if region else []
    if scan is None or not isNode(region):
        raise InputError(f'Give the region as a node, "auto" or "all", not {region!r}.')
    names = segmentNames(region) if isNode(region, "vtkMRMLSegmentationNode") else {}
    if {_TRABECULAR, _CORTEX} <= {*names.values()} and names.get(segment or "", segment) in (None, _TRABECULAR):
        chosen = [_TRABECULAR, _CORTEX] if withCortex else [_TRABECULAR]
        return ["--region", scan.segments(region, chosen), "--segment", _TRABECULAR]
    return ["--region", scan.mask(region, segment)]


def remember(bone: Node, path: Path, region: Node | None, reading: ReadSettings) -> None:
    """Note on a result's bone, whose file is `path`, what `recall` needs."""
    spacing = read_header(path).spacing if reading.spacing else None
    bone.SetAttribute(_MEASURED, json.dumps({"inRegion": bool(region), "spacing": spacing}))
    bone.SetNodeReferenceID(_MEASURED, region.GetID() if region else None)


def recall(bone: Node, grid: Image, region: Node | str | None, segment: str | None) -> tuple[Any, Any]:
    """The region to measure a segmentation in, and the voxel size that it was given, if it is an earlier result."""
    earlier = json.loads(bone.GetAttribute(_MEASURED) or "{}")
    if earlier:
        region = _regionAgain(bone, grid, region, segment) if earlier["inRegion"] else region or "all"
    return region, earlier.get("spacing")


def _regionAgain(bone: Node, grid: Image, region: Node | str | None, segment: str | None) -> Node | str:
    """Bone was only looked for inside a result's own region. Beyond it, all would count as marrow."""
    own = bone.GetNodeReference(_MEASURED)
    if not region or region == "auto":
        if not own:
            raise refusal(bone, _("The region that {name} was measured in is gone. Choose a region."))
        return own
    if own and region != own:
        searched = maskOf(own, grid, _TRABECULAR if _TRABECULAR in segmentNames(own).values() else None)
        wanted = maskOf(region, grid, segment) if isNode(region) else np.ones(grid.shape, bool)
        # A region that was drawn on the scan's grid differs a little along its faces on a resampled one.
        if np.count_nonzero(wanted & ~searched) > _MOST_BEYOND * np.count_nonzero(wanted):
            message = _(
                "{name} was segmented in a smaller or another region. "
                "Leave the region automatic, or measure the scan in this one."
            )
            raise refusal(bone, message)
    return region


def addCompartments(scan: ScanFile, output: Output, region: Node | str | None) -> Steps[dict[str, Node]]:
    path = output.folder / "compartments.seg.nrrd"
    if isNode(region) or not path.exists():
        return {}
    node = yield from scan.addSegmentation(path, "compartments")
    node.GetDisplayNode().SetVisibility2DFill(False)
    return {"compartments": node}


def addCopy(scan: ScanFile, mask: Image) -> Node:
    """The region as it was measured, since the user may move the box or edit the segment for the next run."""
    mask = mask.with_voxels((mask.voxels == 1).view(np.uint8))
    content = Segmentation(scan.placed(mask), (Segment(1, "Region", (0.2, 0.6, 1)),))
    node = addSegmentation(content, scan.named("region"))
    node.SetDisplayVisibility(False)
    return node
