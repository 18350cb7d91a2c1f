"""The files that a volume node was loaded from, and what Slicer's loaders drop or make up."""

from collections.abc import Sequence
from pathlib import Path

import slicer

from bonerisk.errors import InputError
from bonerisk.grid import shear_angle
from bonerisk.io.images import LEAST_SHEAR_DEGREES
from bonerisk.io.settings import ReadSettings
from BoneRiskLib.scene import Node, sourceFile


def databaseFiles(volumeNode: Node) -> list[Path]:
    """The files of a volume from the DICOM module, which gives it no storage node."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    uids, item = volumeNode.GetAttribute("DICOM.instanceUIDs"), hierarchy.GetItemByDataNode(volumeNode)
    if not uids and item:
        uids = hierarchy.GetItemUID(item, slicer.vtkMRMLSubjectHierarchyConstants.GetDICOMInstanceUIDName())
    if not (uids and (database := getattr(slicer, "dicomDatabase", None))):
        return []
    paths = [Path(database.fileForInstance(uid)) for uid in uids.split()]
    return paths if all(path.is_file() for path in paths) else []


def storedFiles(volumeNode: Node) -> list[Path]:
    """The files of a volume from Add Data: one, or the slices of a series in the order that they were stacked."""
    if not (first := sourceFile(volumeNode)):
        return []
    storage = volumeNode.GetStorageNode()
    slices = [Path(storage.GetFullNameFromNthFileName(index)) for index in range(storage.GetNumberOfFileNames())]
    return slices if first in slices and all(path.is_file() for path in slices) else [first]


def seriesFault(files: Sequence[Path], isCorrected: bool) -> str | None:
    """Why a DICOM series cannot be measured as Slicer stacks it. Only the DICOM module corrects its geometry."""
    from bonerisk.io.formats.dicom.volume import read_layout

    try:
        layout = read_layout(files, ReadSettings())
    except InputError as error:
        return str(error).replace("or let --fill-gaps", "or put its folder in a cohort table and let --fill-gaps")
    ordered = list(dict.fromkeys(frame.path for frame in layout.frames))
    faults = {
        "out of order": list(files) not in (ordered, ordered[::-1]),
        "unevenly spaced": layout.uneven_depths is not None,
        "tilted": shear_angle(layout.blank) > LEAST_SHEAR_DEGREES,
    }
    fault = next((words for words, holds in faults.items() if holds and not isCorrected), None)
    return fault and f"Its slices are {fault}, which Add Data ignores. Load it through the DICOM module."


def loadersSpacing(path: Path) -> tuple[float, ...]:
    """ITK gives a picture its size in print and a radiograph the detector's, and takes an NRRD's µm for mm."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
    except RuntimeError:
        return (1, 1, 1)
    return (*reader.GetSpacing(), 1)[:3]
