"""Nodes to images, masks, points and tables, and back."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from scipy.spatial.transform import Rotation

from bonerisk.errors import InputError
from bonerisk.image import Calibration, Image, Segment, Segmentation
from bonerisk.io import read_image, write_image
from BoneRiskLib import tables
from BoneRiskLib.facts import trueSpacing
from BoneRiskLib.markups import addPoints, pointsOf
from BoneRiskLib.masks import maskOf
from BoneRiskLib.scene import addTransform, flipped, matrixOf
from BoneRiskLib.segments import addSegmentation
from BoneRiskLib.volumes import addVolume, imageOf
from radiographs import picture, save_dicom
from scanners import save_ct

TURN = Rotation.from_rotvec([0.3, -0.5, 0.2]).as_matrix()


def oblique(**facts):
    voxels = np.arange(20 * 24 * 28, dtype=np.int16).reshape(20, 24, 28)
    return Image(voxels, (0.5, 0.6, 0.8), (10, -20, 30), TURN, **facts)


def motion(shift=(5, -7, 9), linear=TURN.T):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, shift
    return matrix


def centres(image):
    return image.points(np.moveaxis(np.indices(image.shape), 0, -1))


def ball(radius=15):
    image = Image(np.zeros((50, 50, 50), np.int16), (1, 1, 1), (-24.5, -24.5, -24.5))
    inside = np.clip(radius + 0.5 - np.linalg.norm(centres(image), axis=-1), 0, 1)
    return image.with_voxels((1000 * inside).astype(np.int16))


def box(centre, size):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode", "Box")
    node.SetCenter(flipped(centre))
    node.SetSize(size)
    return node


def test_a_volume_lies_where_slicers_own_loader_puts_it(tmp_path):
    image = oblique()
    write_image(tmp_path / "scan.nrrd", image)
    for node in (slicer.util.loadVolume(tmp_path / "scan.nrrd"), addVolume(image, "scan")):
        np.testing.assert_allclose(imageOf(node).affine, image.affine, atol=1e-6)
        np.testing.assert_allclose(node.GetOrigin(), (-10, 20, 30))
        np.testing.assert_array_equal(imageOf(node).voxels, image.voxels)


def test_unit_and_calibration_survive_a_saved_scene(host, tmp_path):
    addVolume(oblique(unit="scanco-native", calibration=Calibration(0.2, -390), acquisition={"kvp": 68}), "scan")
    host.reload_scene(tmp_path / "scene.mrb")
    image = imageOf(slicer.util.getNode("scan"))
    assert (image.unit, image.calibration, image.acquisition) == ("scanco-native", Calibration(0.2, -390), {"kvp": 68})


@pytest.mark.parametrize("spacing", [1, 25.4 / 72])
def test_a_pictures_placeholder_size_is_unknown_until_the_user_sets_one(host, tmp_path, spacing):
    picture = sitk.GetImageFromArray(np.arange(600, dtype=np.uint16).reshape(20, 30))
    picture.SetSpacing([spacing] * 2)
    sitk.WriteImage(picture, tmp_path / "film.tif")
    node = slicer.util.loadVolume(tmp_path / "film.tif")
    assert not imageOf(node).has_spacing
    node.SetSpacing(0.1, 0.1, 1)
    assert imageOf(node).has_spacing


def test_a_rigid_parent_moves_the_grid_and_keeps_the_voxels():
    node = addVolume(oblique(), "scan")
    parent = addTransform(motion(), "motion")
    node.SetAndObserveTransformNodeID(parent.GetID())
    np.testing.assert_allclose(imageOf(node).affine, motion() @ oblique().affine, atol=1e-9)
    np.testing.assert_array_equal(imageOf(node).voxels, oblique().voxels)
    np.testing.assert_allclose(matrixOf(parent), motion())


@pytest.mark.parametrize("warped", [False, True])
def test_a_tilt_corrected_by_a_parent_transform_gives_a_round_ball(warped):
    shear = motion((0, 0, 0), [[1, 0, 0], [0, 1, np.tan(np.radians(20))], [0, 0, 1]])
    tilted = ball().with_voxels(np.clip(15.5 - np.linalg.norm(centres(ball()) @ shear[:3, :3].T, axis=-1), 0, 1))
    node, parent = addVolume(tilted, "scan"), addTransform(shear, "tilt")
    if warped:
        spline, source, target = vtk.vtkThinPlateSplineTransform(), vtk.vtkPoints(), vtk.vtkPoints()
        for corner in 60 * np.indices((2, 2, 2)).reshape(3, -1).T - 30.0:
            source.InsertNextPoint(flipped(corner))
            target.InsertNextPoint(flipped(shear[:3, :3] @ corner))
        spline.SetBasisToR()
        spline.SetSourceLandmarks(source)
        spline.SetTargetLandmarks(target)
        parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
        parent.SetAndObserveTransformToParent(spline)
    node.SetAndObserveTransformNodeID(parent.GetID())
    image = imageOf(node)
    np.testing.assert_allclose(image.direction.T @ image.direction, np.eye(3), atol=1e-9)
    assert image.voxels.sum() * image.voxel_volume == pytest.approx(14137, rel=0.01)
    assert np.linalg.norm(centres(image)[image.voxels > 0.5], axis=1).max() < 15.2


def test_a_turned_box_holds_the_voxels_whose_centres_are_in_it():
    image = oblique()
    middle = image.points((9.3, 11.2, 13.1))
    region, parent = box((0, 0, 0), (5, 7, 9)), addTransform(motion(middle), "motion")
    region.SetAndObserveTransformNodeID(parent.GetID())
    expected = (np.abs((centres(image) - middle) @ TURN.T) <= (2.5, 3.5, 4.5)).all(axis=-1)
    np.testing.assert_array_equal(maskOf(region, image), expected)


def test_a_segment_is_matched_in_the_world_and_chosen_by_name():
    image = oblique()
    labels = np.zeros(image.shape, np.uint8)
    labels[3:9, 4:12, 5:20], labels[10:12, 4:12, 5:20] = 1, 2
    parts = Segment(1, "Neck", (1, 0, 0)), Segment(2, "Head", (0, 1, 0))
    cropped = image.with_voxels(labels).crop(np.s_[2:15, 3:14, 4:22])
    node = addSegmentation(Segmentation(cropped, parts), "femur")
    np.testing.assert_array_equal(maskOf(node, image, "head"), labels == 2)
    with pytest.raises(InputError, match="Choose one segment of femur: Neck, Head"):
        maskOf(node, image)
    node.SetAndObserveTransformNodeID(addTransform(motion(TURN[:, 2] * 0.8, np.eye(3)), "one slice up").GetID())
    np.testing.assert_array_equal(maskOf(node, image, "Neck"), np.roll(labels == 1, 1, axis=0))


def test_a_closed_curve_is_filled_on_its_slice():
    image = ball()
    corners = image.points([(7, 4.5, 9.5), (7, 4.5, 29.5), (7, 14.5, 29.5), (7, 14.5, 9.5)])
    curve = addPoints(list("abcd"), corners, "curve", "vtkMRMLMarkupsClosedCurveNode")
    curve.SetCurveTypeToLinear()
    mask = maskOf(curve, image)
    assert mask.sum() == 200
    assert mask[7, 5:15, 10:30].all()


def test_a_region_that_misses_the_image_is_refused():
    with pytest.raises(InputError, match="Box is empty, or does not overlap"):
        maskOf(box((500, 0, 0), (5, 5, 5)), oblique())


def test_points_keep_their_place_and_unplaced_ones_their_gap():
    points = np.array([[1, 2, 3], [np.nan] * 3, [4, 5, 6]])
    node = addPoints(["a", "b", "c"], points, "points")
    assert tuple(node.GetNthControlPointPosition(0)) == (-1, -2, 3)
    node.SetAndObserveTransformNodeID(addTransform(motion((10, 0, 0), np.eye(3)), "shift").GetID())
    labels, found = pointsOf(node)
    assert labels == ["a", "b", "c"]
    np.testing.assert_allclose(found, points + np.array([10, 0, 0]))


def test_a_table_comes_back_from_a_saved_scene_with_its_types(host, tmp_path):
    rows = [
        {"subject": "007", "grade": 2, "bv_tv": 0.125, "notes": 'Müller, "骨"'},
        {"subject": "8", "grade": 0, "bv_tv": None, "notes": ""},
    ]
    tables.addTable(rows, "results")
    host.reload_scene(tmp_path / "scene.mrb")
    assert tables.rowsOf(slicer.util.getNode("results")) == [rows[0] | {"notes": "Müller, '骨'"}, rows[1]]


def test_a_doubtful_score_is_not_placed_among_the_classes(tmp_path):
    (tmp_path / "classes.csv").write_text("class,score,percentile\ncontrol,0.1,0\ncontrol,0.6,100\n")
    rows = [{"subject": "sharp", "score": 0.3, "doubt": ""}, {"subject": "blurred", "score": 0.9, "doubt": "Blurred."}]
    chart = tables.addClassChart(tmp_path / "classes.csv", rows)
    names = [chart.GetNthPlotSeriesNode(index).GetName() for index in range(chart.GetNumberOfPlotSeriesNodes())]
    assert names == ["Training class control", "sharp"]


def test_slicers_own_loader_keeps_the_unit_that_a_file_states(tmp_path):
    write_image(tmp_path / "scan.nrrd", oblique(unit="scanco-native", calibration=Calibration(0.2, -390)))
    image = imageOf(slicer.util.loadVolume(tmp_path / "scan.nrrd"))
    assert (image.unit, image.calibration) == ("scanco-native", Calibration(0.2, -390))


def series(folder, depths, slant=0):
    positions = [(0, slant * depth, depth) for depth in depths]
    return save_ct(folder, np.zeros((len(depths), 8, 8)), positions, KVP=120)


def test_a_series_that_was_stacked_by_file_name_is_refused(tmp_path):
    node = slicer.modules.volumes.logic().AddArchetypeVolume(str(series(tmp_path, range(12))[0]), "scan", 0)
    with pytest.raises(InputError, match="out of order"):
        imageOf(node)


@pytest.mark.parametrize(
    ("depths", "slant", "words"),
    [([0, 2, 4, 6, 8, 10.8, 13.6, 16.4], 0, "unevenly spaced"), (range(0, 16, 2), 0.3, "tilted")],
)
def test_a_series_that_add_data_stacks_wrongly_is_refused(host, tmp_path, depths, slant, words):
    files = series(tmp_path / "series", depths, slant)
    with pytest.raises(InputError, match=f"{words}.*DICOM module"):
        imageOf(slicer.util.loadVolume(files[0]))
    host.reload_scene(tmp_path / "scene.mrb")
    with pytest.raises(InputError, match=words):
        imageOf(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")[0])
    assert imageOf(host.load_dicom(files)).unit == "hu"


def test_either_loader_keeps_a_whole_series_facts_and_notices_a_gap(host, tmp_path):
    whole, holed = series(tmp_path / "whole", range(0, 24, 2)), series(tmp_path / "holed", [0, 2, 4, 6, 8, 12, 14, 16])
    for load in (lambda files: slicer.util.loadVolume(files[0]), host.load_dicom):
        image = imageOf(load(whole))
        assert (image.unit, image.acquisition["kvp"], image.spacing) == ("hu", 120, (0.25, 0.5, 2))
        with pytest.raises(InputError, match="Slices are missing"):
            imageOf(load(holed))


def test_a_real_series_is_the_image_that_the_library_reads(shared):
    folder = shared / "data" / "formats" / "dicom_ct_series"
    image, expected = imageOf(slicer.util.loadVolume(next(folder.glob("*.dcm")))), read_image(folder)
    np.testing.assert_array_equal(image.voxels, expected.voxels)
    np.testing.assert_allclose(image.affine, expected.affine, atol=1e-3)


def test_a_radiograph_from_the_dicom_module_has_its_size_in_the_patient(host, tmp_path):
    tags = {"ImagerPixelSpacing": [0.125] * 2, "EstimatedRadiographicMagnificationFactor": 1.25}
    node = host.load_dicom([save_dicom(tmp_path / "known.dcm", picture(32), **tags)])
    assert trueSpacing(node)[:2] == pytest.approx([0.1, 0.1])


def test_a_voxel_size_in_micrometres_is_not_taken_for_millimetres(tmp_path):
    path = tmp_path / "micro.nrrd"
    write_image(path, Image(np.zeros((4, 4, 4), np.uint8), (20, 20, 20)), compress=False)
    path.write_bytes(path.read_bytes().replace(b"kinds:", b'space units: "um" "um" "um"\nkinds:'))
    node = slicer.util.loadVolume(path)
    assert (trueSpacing(node) or node.GetSpacing()) == pytest.approx([0.02] * 3)
    node.SetSpacing(0.03, 0.03, 0.03)
    assert trueSpacing(node) is None
