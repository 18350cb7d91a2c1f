"""What a volume's values and voxel size mean. Slicer has no place for it, so it is kept in a node attribute.

Scenes store that attribute, as JSON: `unit`, `calibration` and `acquisition`, as in `Image`. Where Slicer's spacing
cannot be trusted, `placeholder` is that spacing and `spacing` the true one, if known. Both lapse once the user sets
another.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from bonerisk.errors import BoneRiskError
from bonerisk.image import Calibration, Image
from bonerisk.io.images import read_header
from bonerisk.io.sources import identify
from BoneRiskLib.scene import Node, sourceFile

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


def _hasPlaceholder(volumeNode: Node) -> bool:
    placeholder = _stored(volumeNode).get("placeholder")
    return bool(placeholder) and np.allclose(placeholder[:2], volumeNode.GetSpacing()[:2])


def _stored(volumeNode: Node) -> dict[str, Any]:
    if not volumeNode.GetAttribute(ATTRIBUTE) and (path := sourceFile(volumeNode)):
        # Kept, since saving the scene hides where the volume came from.
        isFlat = volumeNode.GetImageData() and volumeNode.GetImageData().GetDimensions()[2] == 1
        volumeNode.SetAttribute(ATTRIBUTE, json.dumps(_factsOfFile(path, isFlat), default=float))
    return json.loads(volumeNode.GetAttribute(ATTRIBUTE) or "{}")


def _factsOfImage(image: Image) -> dict[str, Any]:
    return {
        "unit": image.unit,
        "calibration": asdict(image.calibration) if image.calibration else None,
        "acquisition": dict(image.acquisition),
        "placeholder": None if image.has_spacing else image.spacing,
    }


def _factsOfFile(path: Path, isFlat: bool) -> dict[str, Any]:
    """What Slicer's loader drops or makes up. It gives a picture its size in print, and a radiograph the detector's."""
    if path.suffix.lower() in _PICTURES:
        return {"placeholder": _loadersSpacing(path)}
    try:
        kind, _files = identify(path)
        header = read_header(path) if kind in ("NRRD", "DICOM") else None
    except BoneRiskError:
        header = None
    if header and kind == "DICOM" and isFlat:
        spacing = header.spacing if header.has_spacing else None
        return _factsOfImage(header) | {"placeholder": _loadersSpacing(path), "spacing": spacing}
    return _factsOfImage(header) if header else {}


def _loadersSpacing(path: Path) -> tuple[float, ...]:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
    except RuntimeError:
        return (1, 1, 1)
    return (*reader.GetSpacing(), 1)[:3]
