"""What a volume's values and voxel size mean. Slicer has no place for it, so it is kept in a node attribute.

Scenes store that attribute, as JSON: `unit`, `calibration` and `acquisition`, as in `Image`. Where Slicer's spacing
cannot be trusted, `placeholder` is that spacing and `spacing` the true one, if known. Both lapse once the user sets
another. `fault` says why a DICOM series cannot be measured, for as long as the volume has `faulty_shape`.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from bonerisk.errors import BoneRiskError
from bonerisk.image import Calibration, Image
from bonerisk.io.images import read_header
from bonerisk.io.sources import identify
from BoneRiskLib.origin import databaseFiles, loadersSpacing, seriesFault, storedFiles
from BoneRiskLib.scene import Node, refusal

ATTRIBUTE = "BoneRisk.Facts"
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")


def keepFacts(volumeNode: Node, image: Image) -> None:
    volumeNode.SetAttribute(ATTRIBUTE, json.dumps(_factsOfImage(image), default=float))


def factsOf(volumeNode: Node) -> dict[str, Any]:
    """The fields of `Image` that say what the voxels and their size mean."""
    facts, units = _stored(volumeNode), volumeNode.GetVoxelValueUnits()
    untouched, acquisition = _hasPlaceholder(volumeNode), facts.get("acquisition", {})
    return {
        "unit": "hu" if units and units.GetCodeValue() == "[hnsf'U]" else facts.get("unit", "grey"),
        "calibration": Calibration(**facts["calibration"]) if facts.get("calibration") else None,
        "acquisition": acquisition | ({"spacing_source": "user"} if facts.get("placeholder") and not untouched else {}),
        "has_spacing": not untouched or bool(facts.get("spacing")),
    }


def trueSpacing(volumeNode: Node) -> list[float] | None:
    """The voxel size that the file states, where Slicer's loader may have taken another."""
    return _stored(volumeNode).get("spacing") if _hasPlaceholder(volumeNode) else None


def requireSoundGeometry(volumeNode: Node) -> None:
    facts = _stored(volumeNode)
    if facts.get("faulty_shape") == list(volumeNode.GetImageData().GetDimensions()):
        raise refusal(volumeNode, _("{name} cannot be used. {fault}"), fault=facts["fault"])


def _hasPlaceholder(volumeNode: Node) -> bool:
    placeholder = _stored(volumeNode).get("placeholder") or ()
    return bool(placeholder) and np.allclose(placeholder[:2], volumeNode.GetSpacing()[:2])


def _stored(volumeNode: Node) -> dict[str, Any]:
    if not volumeNode.GetAttribute(ATTRIBUTE) and volumeNode.GetImageData():
        listed = databaseFiles(volumeNode)
        if files := listed or storedFiles(volumeNode):
            facts = _factsOfFiles(volumeNode, files, isCorrected=bool(listed))
            # Kept, since saving the scene hides where the volume came from.
            volumeNode.SetAttribute(ATTRIBUTE, json.dumps(facts, default=float))
    return json.loads(volumeNode.GetAttribute(ATTRIBUTE) or "{}")


def _factsOfImage(image: Image) -> dict[str, Any]:
    return {
        "unit": image.unit,
        "calibration": asdict(image.calibration) if image.calibration else None,
        "acquisition": dict(image.acquisition),
        "placeholder": None if image.has_spacing else image.spacing,
    }


def _factsOfFiles(volumeNode: Node, files: Sequence[Path], isCorrected: bool) -> dict[str, Any]:
    path, shape = files[0], volumeNode.GetImageData().GetDimensions()
    if path.suffix.lower() in _PICTURES:
        return {"placeholder": loadersSpacing(path)}
    try:
        kind, _files = identify(path)
        facts = _factsOfImage(header := read_header(path)) if kind in ("NRRD", "DICOM") else {}
    except BoneRiskError:
        return {}
    isRescaled = kind == "NRRD" and not np.allclose(header.spacing, volumeNode.GetSpacing())
    if isRescaled or (kind == "DICOM" and shape[2] == 1):
        facts |= {"placeholder": loadersSpacing(path), "spacing": header.spacing if header.has_spacing else None}
    elif kind == "DICOM" and (fault := seriesFault(files, isCorrected)):
        facts |= {"fault": fault, "faulty_shape": shape}
    return facts
