"""The MRML scene and module logics, set up as the application does."""

import types

import numpy as np
import slicer
import vtk

_LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Transforms": "vtkSlicerTransformLogic",
    "Models": "vtkSlicerModelsLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Plots": "vtkSlicerPlotsLogic",
    "Texts": "vtkSlicerTextsLogic",
}
# slicer-core lacks these files of the application. A few stops give their look.
_COLOR_FILES = {
    "Viridis": [(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)],
    "DivergingBlueRed": [(59, 76, 192), (221, 221, 221), (180, 4, 38)],
    "GenericColors": [(0, 0, 0), (255, 255, 255)],
}


def create(folder):
    """Set `slicer.mrmlScene` and `slicer.modules`, and return the application logic."""
    scene, logic = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
    slicer.mrmlScene, slicer.modules = scene, types.SimpleNamespace()
    logic.SetMRMLScene(scene)
    logic.SetTemporaryPath(str(folder))
    logic.SetHomeDirectory(str(folder))
    logic.SetShareDirectory("share")
    _write_color_files(folder / "share" / "ColorFiles")
    logic.SetSliceLogics(vtk.vtkCollection())
    logic.SetViewLogics(vtk.vtkCollection())
    cache, files = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(str(folder / "cache"))
    files.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(files)
    for name, kind in _LOGICS.items():
        module_logic = getattr(slicer, kind)()
        module_logic.SetMRMLApplicationLogic(logic)
        module_logic.SetMRMLScene(scene)
        logic.SetModuleLogic(name, module_logic)
        setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda found=module_logic: found))
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    scene.AddNode(slicer.vtkMRMLLayoutNode())
    return logic


def _write_color_files(folder):
    folder.mkdir(parents=True)
    for name, stops in _COLOR_FILES.items():
        places = np.linspace(0, len(stops) - 1, 256)
        colors = np.transpose([np.interp(places, range(len(stops)), channel) for channel in np.transpose(stops)])
        lines = [f"{index} {index} {r:.0f} {g:.0f} {b:.0f} 255" for index, (r, g, b) in enumerate(colors)]
        (folder / f"{name}.txt").write_text("\n".join(lines) + "\n")
