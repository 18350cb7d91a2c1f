"""The files that a volume node was loaded from, and what Slicer's loaders drop or make up."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import slicer

from bonerisk.errors import InputError
from bonerisk.grid import shear_angle
from BoneRiskLib.scene import Node, sourceFile

_LEAST_TILT_DEGREES = 0.1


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
    from bonerisk.io.dicom import volume
    from bonerisk.io.dicom.series import choose_series

    try:
        frames, positions = volume._in_order(choose_series(files, None))
        header = volume._place(np.broadcast_to(0, (len(frames), *frames[0].shape)), frames, positions)
        depths = volume._uneven_depths(frames, positions) if positions is not None and len(frames) > 1 else None
        if depths is not None:
            volume._check_gaps(frames, np.diff(depths), False)
        isEven = depths is None
    except InputError as error:
        return str(error).replace("or let --fill-gaps", "or put its folder in a cohort table and let --fill-gaps")
    ordered = list(dict.fromkeys(frame.path for frame in frames))
    faults = {
        "out of order": list(files) not in (ordered, ordered[::-1]),
        "unevenly spaced": not isEven,
        "tilted": shear_angle(header) > _LEAST_TILT_DEGREES,
    }
    fault = next((words for words, holds in faults.items() if holds and not isCorrected), None)
    return fault and f"Its slices are {fault}, which Add Data ignores. Load it through the DICOM module."


def loadersSpacing(path: Path) -> tuple[float, ...]:
    """ITK gives a picture its size in print, and a radiograph the detector's."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
    except RuntimeError:
        return (1, 1, 1)
    return (*reader.GetSpacing(), 1)[:3]
