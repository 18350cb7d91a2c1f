"""Slicer's General Registration (BRAINSFit) as the engine of a hip registration."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import slicer
from slicer.i18n import tr as _

from bonerisk.errors import BoneRiskError, InputError
from bonerisk.settings import Settings, setting
from BoneRiskLib.job import Job, Steps
from BoneRiskLib.scan import loadImage, loadSegmentation
from BoneRiskLib.scene import Node, addNode, matrixOf
from BoneRiskLib.volumes import addBareVolume

_MARGIN_MM = 3.0


@dataclass(frozen=True, kw_only=True)
class EngineSettings(Settings):
    engine: Literal["BoneRisk", "BRAINSFit"] = setting(
        "BoneRisk",
        _("Engine"),
        _("What refines the registration: our own, or Slicer's General Registration (BRAINSFit)."),
    )


def requireBrainsFit() -> None:
    if not hasattr(slicer.modules, "brainsfit"):
        raise InputError(_("This Slicer has no General Registration (BRAINS) module. Choose the BoneRisk engine."))


def runBrainsFit(job: Job, folder: Path) -> Steps[np.ndarray]:
    """Refine what `hip align` left in `folder`. Returns the LPS matrix from reference points to the aligned scan's.

    BRAINSFit can neither mirror nor find a femur, so it gets the two femurs already laid on each other.
    """
    nodes = {
        "fixedVolume": _volume(folder / "reference.nrrd"),
        "movingVolume": _volume(folder / "aligned.nrrd"),
        "fixedBinaryVolume": _volume(folder / "reference.seg.nrrd", isMask=True),
        "movingBinaryVolume": _volume(folder / "aligned.seg.nrrd", isMask=True),
        "linearTransform": addNode("vtkMRMLLinearTransformNode", "BRAINSFit"),
    }
    parameters = {name: node.GetID() for name, node in nodes.items()}
    parameters |= {"useRigid": True, "useScaleVersor3D": True, "maskProcessingMode": "ROI", "samplingPercentage": 0.1}
    run = slicer.cli.run(slicer.modules.brainsfit, None, parameters, update_display=False)
    try:
        while run.IsBusy():
            job.progress(run.GetProgress() / 100, _("Registering with BRAINSFit"))
            yield
    except GeneratorExit:
        run.Cancel()
        raise
    if run.GetStatus() != run.Completed:
        raise BoneRiskError(_("BRAINSFit failed. {reason}").format(reason=run.GetErrorText()).strip())
    # Its transform moves the scan onto the reference.
    matrix = np.linalg.inv(matrixOf(nodes["linearTransform"]))
    for node in (run, *nodes.values()):
        slicer.mrmlScene.RemoveNode(node)
    return matrix


def _volume(path: Path, isMask: bool = False) -> Node:
    image = loadSegmentation(path).labels if isMask else loadImage(path)
    voxels = image.voxels
    if isMask:
        from scipy import ndimage

        # The femur's outline is what aligns it, so the mask must hold some of its surroundings.
        voxels = ndimage.distance_transform_edt(voxels == 0, image.step) <= _MARGIN_MM
    return addBareVolume(image.with_voxels(voxels), f"BRAINSFit {path.stem}", isMask)
