"""Similarity Risk, clicked through and scripted."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import qt
import slicer
from scipy import ndimage

from bonerisk import hip
from bonerisk.errors import BoneRiskError
from bonerisk.hip import synthetic
from bonerisk.image import Segment, Segmentation
from bonerisk.imaging.motions import carry, moved
from BoneRiskLib.masks import maskOf
from BoneRiskLib.scene import RAS_LPS, addTransform, matrixOf
from BoneRiskLib.segments import addSegmentation, segmentNames
from BoneRiskLib.volumes import addVolume, imageOf
from plain.hip import simpleitk_registration

KEPT = Path(__file__).parents[1] / "hip/models/library-1.bonerisk"
SCAN, FEMUR = synthetic.hip_scan(synthetic.Build())
POINTS = SCAN.points(np.argwhere(FEMUR)[::200])
POINTS = POINTS[POINTS[:, 2] > -65]
AWAY = np.array([[0.96, -0.28, 0, 120], [0.28, 0.96, 0, -40], [0, 0, 1, 300], [0, 0, 0, 1]])


@pytest.fixture
def widget(host):
    return host.open("SimilarityRisk")


@pytest.fixture
def logic():
    return slicer.util.getModuleLogic("SimilarityRisk")


def miss(transformNode, motion):
    """How far a transform is from undoing a motion, in mm."""
    return np.linalg.norm(carry(matrixOf(transformNode) @ motion, POINTS) - POINTS, axis=1).mean()


def test_the_example_is_measured_trained_on_and_scored(host, widget, tmp_path):
    host.click(widget, widget.ui.exampleButton)
    assert not widget.ui.phantom.visible
    measured = host.apply(widget, task="measure", rods="0,75,150", material="HA")
    assert widget.ui.phantom.visible
    assert list(segmentNames(measured.segmentationNode).values()) == ["Left femur", "Right femur"]
    assert "Neck vBMD" in widget.ui.resultLabel.text
    scan = imageOf(measured.volumeNode)
    neck = maskOf(measured.nodes["regions"], scan, "Left neck")
    assert scan.voxels[neck].mean() == pytest.approx(measured.rows[0]["neck_mean_hu"])

    trained = host.apply(widget, task="train", rods="", library_voxel=3, repeats=1, jobs=1, out=tmp_path / "library")
    assert "patient data" in widget.ui.resultLabel.text
    assert widget.ui.shownMap.currentText == "Student's t"
    assert widget.form.value("model") == trained.modelPath

    scored = host.apply(widget, task="score", side="right")
    assert scored.rows[0]["predicted"] == "fracture"
    assert widget.ui.shownMap.currentText == "Resemblance"
    assert np.linalg.det(matrixOf(scored.transformNode)) < 0
    resemblance = imageOf(scored.maps["resemblance"])
    peak = resemblance.points(np.unravel_index(np.nanargmax(resemblance.voxels), resemblance.shape))
    assert np.linalg.norm(peak - scored.summary["landmarks_lps_mm"]["right"]["neck"]) < 20
    outline, femur = maskOf(scored.nodes["overlay"], scan), maskOf(scored.segmentationNode, scan)
    assert femur[outline].mean() > 0.9

    host.reload_scene(tmp_path / "scene.mrb")
    assert widget.ui.shownMap.currentText == "Resemblance"


def test_the_users_segment_is_measured_under_a_transform(logic):
    labels = Segmentation(SCAN.with_voxels(FEMUR.astype(np.uint8)), (Segment(1, "Bone", (1, 1, 1)),))
    volume, mask, parent = addVolume(SCAN, "Hip"), addSegmentation(labels, "Mine"), addTransform(AWAY, "Away")
    for node in (volume, mask):
        node.SetAndObserveTransformNodeID(parent.GetID())
    result = logic.measure(volume, mask=mask, side="left")
    assert result.rows[0]["neck_mean_hu"] == pytest.approx(
        hip.measure(SCAN, mask=FEMUR)[0].row["neck_mean_hu"], rel=0.01
    )
    np.testing.assert_array_equal(maskOf(result.segmentationNode, imageOf(volume)), FEMUR)


def test_the_form_takes_the_femur_among_other_segments(host, widget):
    parts = tuple(
        Segment(label, name, (1, 1, 1)) for label, name in enumerate(("hip_left", "gluteus", "femur_left"), 1)
    )
    labels = np.select([FEMUR, SCAN.voxels > 300, SCAN.voxels > 90], [3, 1, 2]).astype(np.uint8)
    mask = addSegmentation(Segmentation(SCAN.with_voxels(labels), parts), "Organs")
    result = host.apply(widget, task="measure", volumeNode=addVolume(SCAN, "Hip"), mask=mask)
    np.testing.assert_array_equal(maskOf(result.segmentationNode, SCAN), FEMUR)


def test_the_femur_is_corrected_in_segment_editor_and_not_carried_to_the_next_scan(host, widget):
    volume = addVolume(SCAN, "Hip")
    first = host.apply(widget, task="measure", volumeNode=volume)
    femur = first.segmentationNode
    coronal = slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeGreen")
    assert coronal.GetFieldOfView()[1] == pytest.approx(170)

    host.click(widget, widget.ui.editButton)
    editor = slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
    assert (editor.GetSegmentationNode(), editor.GetSourceVolumeNode()) == (femur, volume)
    assert femur.GetDisplayNode().GetVisibility2D()
    assert not first.nodes["regions"].GetDisplayVisibility()
    thinner = ndimage.binary_erosion(maskOf(femur, SCAN), np.ones((1, 3, 3)))
    slicer.util.updateSegmentBinaryLabelmapFromArray(thinner.view(np.uint8), femur, *segmentNames(femur), volume)
    np.testing.assert_array_equal(maskOf(host.apply(widget).segmentationNode, SCAN), thinner)

    widget.form.setValues(tissue_hu="-100,-1000,40,1200,50", task="align", start=addTransform(AWAY, "Away"))
    widget.form.setValues(volumeNode=addVolume(SCAN, "Next"))
    assert widget.form.value("start") is None
    widget.form.setValues(task="measure")
    assert widget.form.value("mask") is widget.form.value("tissue_hu") is None


def test_the_wrong_side_is_named_and_leaves_no_nodes(host, widget):
    widget.form.setValues(volumeNode=addVolume(SCAN, "Hip"))
    with pytest.raises(AssertionError, match="side is wrong"):
        host.apply(widget, task="measure", side="right")
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_a_transform_of_the_users_is_the_start_or_the_answer(host, widget):
    volume, reference = addVolume(moved(SCAN, AWAY), "Moved"), addVolume(SCAN, "Fixed")
    rough = np.linalg.inv(AWAY)
    rough[:3, 3] += 2
    start = addTransform(rough, "By hand")
    refined = host.apply(widget, task="align", volumeNode=volume, reference=reference, start=start)
    assert miss(refined.transformNode, AWAY) < 0.3

    # As a registration module leaves it.
    volume.SetAndObserveTransformNodeID(start.GetID())
    judged = host.apply(widget, refine=False)
    np.testing.assert_allclose(matrixOf(judged.transformNode), rough, atol=1e-6)
    assert judged.rows[0]["dice"] < refined.rows[0]["dice"]
    assert volume.GetParentTransformNode() == judged.segmentationNode.GetParentTransformNode() == start


@pytest.fixture
def brainsfit(monkeypatch):
    """In place of BRAINSFit, which only desktop Slicer has: SimpleITK, behind a real command-line module node."""
    calls = []

    def run(module, node, parameters, update_display):
        calls.append(parameters)
        given = {name: slicer.mrmlScene.GetNodeByID(str(value)) for name, value in parameters.items()}
        status = slicer.mrmlScene.AddNode(slicer.vtkMRMLCommandLineModuleNode())
        status.SetStatus(status.Running)

        def finish():
            moving, fixed, mask = (
                imageOf(given[name]) for name in ("movingVolume", "fixedVolume", "fixedBinaryVolume")
            )
            matrix = np.linalg.inv(simpleitk_registration(moving, fixed, mask))
            slicer.util.updateTransformMatrixFromArray(given["linearTransform"], RAS_LPS @ matrix @ RAS_LPS)
            status.SetStatus(status.Completed)

        qt.QTimer.singleShot(20, finish)
        return status

    monkeypatch.setattr(slicer, "cli", SimpleNamespace(run=run), raising=False)
    monkeypatch.setattr(slicer.modules, "brainsfit", object(), raising=False)
    return calls


def test_brainsfit_refines_a_mirrored_start_and_is_judged(logic, brainsfit):
    motion = AWAY @ np.diag([-1, 1, 1, 1])
    rough = np.linalg.inv(motion)
    rough[:3, 3] += 2
    volume, start = addVolume(moved(SCAN, motion), "Right"), addTransform(rough, "Rough")
    result = logic.align(volume, addVolume(SCAN, "Left"), start=start, engine="BRAINSFit")
    assert result.rows[0]["passed"]
    assert miss(result.transformNode, motion) < 1 < miss(start, motion)
    assert logic.score(volume, KEPT, engine="BRAINSFit").rows[0]["passed"]
    assert [call["useScaleVersor3D"] for call in brainsfit] == [True, True]
    assert not slicer.util.getNodes("BRAINSFit*")


def test_a_slicer_without_brainsfit_says_so(logic):
    volume = addVolume(SCAN, "Hip")
    with pytest.raises(BoneRiskError, match="no General Registration"):
        logic.align(volume, volume, engine="BRAINSFit")
