"""What `slicer.util.loadVolume`, `saveScene` and their kin ask of the application."""

import uuid
from pathlib import Path

import numpy as np
import slicer
import vtk
from PySide6 import QtCore

_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")


class ReaderParent:
    """What Slicer gives a module's file reader."""

    def __init__(self):
        self.loadedNodes = []
        self._messages = slicer.vtkMRMLMessageCollection()

    def userMessages(self):
        return self._messages


class DicomDatabase:
    def __init__(self):
        self._files = {}

    def fileForInstance(self, uid):
        return self._files.get(uid, "")


def load_from_database(paths):
    """Such a volume has no storage node, only the identifiers of its files."""
    node = _load_slices(paths, "series")
    slicer.mrmlScene.RemoveNode(node.GetStorageNode())
    instances = {f"2.25.{uuid.uuid4().int}": str(path) for path in paths}
    slicer.dicomDatabase._files |= instances
    node.SetAttribute("DICOM.instanceUIDs", " ".join(instances))
    return node


class qSlicerCoreIOManager(QtCore.QObject):
    def __init__(self):
        super().__init__()
        self._readers = []

    def fileType(self, path):
        return next((reader.fileType() for reader in self._readers if reader.canLoadFile(str(path))), "VolumeFile")

    def loadNodes(self, kind, properties, loaded, messages):
        path, scene, modules = str(properties["fileName"]), slicer.mrmlScene, slicer.modules
        name = properties.get("name") or Path(path).name.removesuffix(".gz").rpartition(".")[0].removesuffix(".seg")
        for reader in self._readers:
            if reader.fileType() == kind:
                reader.parent.userMessages().ClearMessages()
                succeeded = reader.load(dict(properties))
                messages.AddMessages(reader.parent.userMessages())
                for node_id in reader.parent.loadedNodes if succeeded else ():
                    loaded.AddItem(scene.GetNodeByID(node_id))
                return succeeded
        if kind == "SceneFile":
            return scene.ReadFromMRB(path, bool(properties.get("clear")))
        node = {
            "VolumeFile": lambda: _load_volume(path, name, bool(properties.get("labelmap"))),
            "SegmentationFile": lambda: modules.segmentations.logic().LoadSegmentationFromFile(path, True, name),
            "MarkupsFile": lambda: scene.GetNodeByID((modules.markups.logic().LoadMarkups(path) or "").split(",")[0]),
            "TransformFile": lambda: modules.transforms.logic().AddTransform(path, scene),
            "TableFile": lambda: modules.tables.logic().AddTable(path, name),
        }[kind]()
        if node:
            loaded.AddItem(node)
        return bool(node)

    def fileWriterFileType(self, node):
        return "NodeFile"

    def saveNodes(self, kind, properties, messages):
        if kind == "SceneFile":
            return slicer.mrmlScene.WriteToMRB(str(properties["fileName"]))
        node = slicer.mrmlScene.GetNodeByID(properties["nodeID"])
        node.AddDefaultStorageNode()
        node.GetStorageNode().SetFileName(str(properties["fileName"]))
        return bool(node.GetStorageNode().WriteData(node))


def _load_volume(path, name, labels):
    if Path(path).suffix.lower() in _PICTURES:
        node = _load_picture(path, name)
    elif not labels and Path(path).is_file() and len(series := _series_of(path)) > 1:
        node = _load_slices(series, name)
    else:
        node = slicer.modules.volumes.logic().AddArchetypeVolume(path, name, int(labels))
    if node and not labels:
        slicer.util.setSliceViewerLayers(background=node, fit=True)
    return node


def _series_of(path):
    """The application sorts a DICOM file's series by position, where slicer-core goes by file name."""
    with Path(path).open("rb") as file:
        if file.read(132)[128:] != b"DICM":
            return ()
    import SimpleITK as sitk

    reader, folder = sitk.ImageSeriesReader, str(Path(path).parent)
    found = (reader.GetGDCMSeriesFileNames(folder, uid) for uid in reader.GetGDCMSeriesIDs(folder))
    return next((files for files in found if Path(path) in map(Path, files)), ())


def _load_slices(paths, name):
    ordered = vtk.vtkStringArray()
    for path in paths:
        ordered.InsertNextValue(str(path))
    return slicer.modules.volumes.logic().AddArchetypeScalarVolume(str(paths[0]), name, 0, ordered)


def _load_picture(path, name):
    """slicer-core's ITK reads no pictures, so SimpleITK's does, as the application's would."""
    import SimpleITK as sitk

    picture = sitk.ReadImage(path)
    colors = picture.GetNumberOfComponentsPerPixel()
    node = slicer.mrmlScene.AddNewNodeByClass(f"vtkMRML{'Vector' if colors > 1 else 'Scalar'}VolumeNode", name)
    voxels = sitk.GetArrayFromImage(picture)
    slicer.util.updateVolumeFromArray(node, voxels[None] if picture.GetDimension() == 2 else voxels)
    spacing = np.array([*picture.GetSpacing(), 1][:3])
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(np.diag([*spacing * (-1, -1, 1), 1])))
    node.CreateDefaultDisplayNodes()
    node.AddDefaultStorageNode()
    node.GetStorageNode().SetFileName(path)
    return node


def report_vtk_errors(report):
    """Send VTK's errors to `report`, and drop its warnings."""

    @vtk.calldata_type(vtk.VTK_STRING)
    def forward(_window, _event, text):
        # Slicer says this on opening any scene that has a turned slice view.
        if "invalid orientation preset name: Reformat" not in text:
            report(text)

    window = vtk.vtkStringOutputWindow()
    window.AddObserver(vtk.vtkCommand.ErrorEvent, forward)
    vtk.vtkOutputWindow.SetInstance(window)
    vtk.vtkLogger.SetStderrVerbosity(vtk.vtkLogger.VERBOSITY_OFF)
