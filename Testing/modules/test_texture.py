"""Radiograph Texture, clicked through and scripted."""

import numpy as np
import pytest
import slicer

from bonerisk import texture
from bonerisk.errors import BoneRiskError
from bonerisk.image import Image, Segment, Segmentation
from bonerisk.io.landmarks import POINTS, point_label
from BoneRiskLib.markups import addPoints
from BoneRiskLib.scene import addNode, addTransform, flipped
from BoneRiskLib.segments import addSegmentation
from BoneRiskLib.volumes import addVolume, imageOf
from radiographs import picture, save_dicom, save_every_way

BONE = Image(picture(200), (0.1, 0.1, 1.0))
BOX = np.s_[:, 30:130, 60:170]
# Their central two thirds are the box.
CORNERS = np.array([(11.45 + 8.25 * across, 7.95 + 7.5 * down, 0) for down in (-1, 1) for across in (1, -1)])
CHECKED = ("fd_mode", "binned_fd_sd", "entropy_skewness", "glcm_contrast_45", "filtered_skewness", "direction_deg")


def checked(row):
    return [row[name] for name in CHECKED]


def as_in_library(image):
    return pytest.approx(checked(texture.measure(image).row), rel=1e-6)


@pytest.fixture
def widget(host):
    return host.open("RadiographTexture")


@pytest.fixture
def logic():
    return slicer.util.getModuleLogic("RadiographTexture")


def test_apply_wakes_with_the_fourth_corner_and_the_map_lies_over_the_bone(host, widget):
    volume = addVolume(BONE, "Heel")
    widget.form.setValues(task="measure", volumeNode=volume)
    host.click(widget, widget.ui.cornersButton)
    corners, application = widget.form.value("region"), slicer.app.applicationLogic()
    assert application.GetSelectionNode().GetActivePlaceNodeID() == corners.GetID()
    assert application.GetInteractionNode().GetCurrentInteractionMode() == slicer.vtkMRMLInteractionNode.Place
    for placed, point in enumerate(flipped(CORNERS)):
        assert not widget.ui.applyButton.enabled
        assert f"{placed} of 4" in widget.ui.statusLabel.text
        corners.AddControlPoint(point.tolist())
    result = host.apply(widget)
    assert checked(result.rows[0]) == as_in_library(BONE.crop(BOX))
    assert result.tableNode.GetTable().GetColumnByName("fd_mode").GetValue(0) == result.rows[0]["fd_mode"]
    assert (
        slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode").GetForegroundVolumeID()
        == result.maps["fractal"].GetID()
    )
    assert imageOf(result.maps["entropy"]).origin == pytest.approx((6, 3, 0))
    assert widget.ui.shownMap.count == 4


def test_a_box_a_curve_and_a_segment_under_a_transform(host, widget, logic):
    volume = addVolume(BONE, "Heel")
    widget.form.setValues(task="measure", volumeNode=volume)
    host.click(widget, widget.ui.boxButton)
    box = widget.form.value("region")
    box.SetCenter([-11.45, -7.95, 0])
    box.SetSize([11, 10, 2])
    host.click(widget, widget.ui.curveButton)
    curve = widget.form.value("region")
    curve.SetCurveTypeToLinear()
    for point in flipped([(5.95, 2.95, 0), (16.95, 2.95, 0), (16.95, 12.95, 0), (5.95, 12.95, 0)]):
        curve.AddControlPoint(point.tolist())
    mask = np.zeros(BONE.shape, np.uint8)
    mask[BOX] = 1
    segments = addSegmentation(Segmentation(BONE.with_voxels(mask), (Segment(1, "Bone", (1, 1, 0)),)), "Segments")
    regions = [box, curve, segments, addPoints(list("1234"), CORNERS, "Corners")]
    moved = addTransform(np.array([(0, -1, 0, 40), (1, 0, 0, -7), (0, 0, 1, 3), (0, 0, 0, 1.0)]), "Moved")
    for node in (volume, *regions):
        node.SetAndObserveTransformNodeID(moved.GetID())
    for region in regions:
        assert checked(logic.measure(volume, region, maps=False).rows[0]) == as_in_library(BONE.crop(BOX))


def test_landmarks_give_a_row_and_maps_per_vertebra(host, widget):
    image = Image(picture(330), (0.1, 0.1, 1))
    vertebra = np.array(
        [point for front, back in CORNERS.reshape(2, 2, 3) for point in (front, (front + back) / 2, back)]
    )
    labels = [point_label(level, point) for level in ("L3", "L4") for point in POINTS]
    spine = addPoints(labels, np.vstack([vertebra, vertebra + np.array([0, 16, 0])]), "Spine")
    result = host.apply(widget, task="measure", volumeNode=addVolume(image, "Lateral"), region=spine)
    assert [row["level"] for row in result.rows] == ["L3", "L4"]
    assert checked(result.rows[1]) == as_in_library(image.crop(np.s_[:, 190:290, 60:170]))
    assert "L4_entropy" in result.maps
    assert [row["level"] for row in host.apply(widget, levels="L4").rows] == ["L4"]


def test_a_volume_offers_its_slices(host, widget):
    volume = addVolume(Image(np.stack([picture(100, seed) for seed in range(3)]), (0.1, 0.1, 1)), "Stack")
    widget.form.setValues(task="measure", volumeNode=volume, region=None)
    with pytest.raises(AssertionError, match="choose one with “Slice”"):
        host.apply(widget)
    assert checked(host.apply(widget, slice=2).rows[0]) == as_in_library(Image(picture(100, 2), (1, 1, 1)))


def test_slicers_own_loader_gives_the_same_features(logic, tmp_path):
    pixels = picture()
    for files, grey in zip(save_every_way(tmp_path, pixels), (pixels, pixels // 16), strict=True):
        for path in files:
            (row,) = logic.measure(slicer.util.loadVolume(str(path)), maps=False).rows
            assert checked(row) == as_in_library(Image(grey, (1, 1, 1))), path.name
            assert row["pixel_size_mm"] is None, path.name


def test_slicers_own_loader_gives_the_size_in_the_patient(logic, tmp_path):
    tags = {"ImagerPixelSpacing": [0.125] * 2, "EstimatedRadiographicMagnificationFactor": 1.25}
    volume = slicer.util.loadVolume(str(save_dicom(tmp_path / "dx.dcm", BONE.voxels[0], **tags)))
    shown = volume.GetSpacing()[0]
    (row,) = logic.measure(volume, addPoints(list("1234"), CORNERS * shown / 0.1, "Corners")).rows
    assert row["region_width_mm"] == pytest.approx(11)
    assert checked(row) == as_in_library(BONE.crop(BOX))


def test_train_save_load_and_score(host, widget, tmp_path):
    host.click(widget, widget.ui.exampleButton)
    trained = host.apply(widget, task="train", out=tmp_path / "model", repeats=1, jobs=1)
    assert trained.summary["auc"] > 0.8
    assert trained.chartNode.GetTitle() == "ROC"
    host.reload_scene(tmp_path / "scene.mrb")
    scored = host.apply(widget, task="score")
    assert widget.form.value("model") == trained.modelPath
    assert scored.rows[0]["predicted"] == "control"
    series = [scored.chartNode.GetNthPlotSeriesNode(n).GetName() for n in range(3)]
    assert [name.split()[-1] for name in series[:2]] == ["control", "osteoporosis"]
    validated = host.apply(widget, task="scoreCohort", out=tmp_path / "scores", jobs=1)
    assert (len(validated.rows), validated.summary["evaluation"]) == (40, "apparent")


def test_each_pipeline_shows_its_own_settings(host, widget):
    host.click(widget, widget.ui.exampleButton)
    widget.form.setValues(task="train", pipeline="cui", quick=True)
    assert widget.keywords()["quick"]
    widget.form.setValues(pipeline="ensemble")
    assert not {"quick", "selection", "preset"} & widget.keywords().keys()


def test_a_refusal_leaves_no_nodes(logic):
    volume = addVolume(BONE.crop(np.s_[:, :40, :40]), "Tiny")
    before = slicer.mrmlScene.GetNumberOfNodesByClass("vtkMRMLStorableNode")
    with pytest.raises(BoneRiskError, match="too small"):
        logic.measure(volume)
    assert slicer.mrmlScene.GetNumberOfNodesByClass("vtkMRMLStorableNode") == before
    with pytest.raises(BoneRiskError, match="exactly four corner points, not 0"):
        logic.measure(volume, addNode("vtkMRMLMarkupsFiducialNode", "None yet"))
