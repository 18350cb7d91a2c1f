"""The Trabecular Segment module, by its form and from the console."""

from dataclasses import replace

import numpy as np
import pytest
import slicer

from bonerisk.errors import InputError
from bonerisk.io import read_image, write_image
from bonerisk.trabecular import synthetic
from BoneRiskLib import tables
from BoneRiskLib.scene import addTransform
from BoneRiskLib.segments import gridOf, maskOf
from BoneRiskLib.volumes import addVolume, imageOf

FIGURES = ("bv_tv", "tb_th_mm", "tb_sp_mm", "conn_d_per_mm3")


@pytest.fixture
def widget(host):
    return host.open("TrabecularSegment")


@pytest.fixture(scope="module")
def cube():
    return synthetic.scan_of(synthetic.trabeculae([56] * 3, 10, 0.2, seed=1), 0.06, 0.6, seed=1)


def figures(row):
    return pytest.approx([float(row[name]) for name in FIGURES], rel=1e-5)


def box_in(node, share):
    bounds = np.zeros(6)
    node.GetRASBounds(bounds)
    box = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode", "Box")
    box.SetCenter(bounds.reshape(3, 2).mean(axis=1))
    box.SetSize(share * np.diff(bounds)[::2])
    return box


def edit(segmentation, name, change):
    """Change a segment's voxels, as Segment Editor would."""
    segment_id = segmentation.GetSegmentation().GetSegmentIdBySegmentName(name)
    voxels = slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, segment_id).copy()
    change(voxels)
    slicer.util.updateSegmentBinaryLabelmapFromArray(voxels, segmentation, segment_id)
    return voxels


@pytest.mark.parametrize("name", ["lhdl_uct", "xct2_trab1240_native"])
def test_apply_on_a_real_scan_gives_the_command_lines_figures(host, widget, shared, bonerisk, tmp_path, name):
    path = shared / "data" / "trabecular" / f"{name}.nrrd"
    slicer.util.loadVolume(path)
    result = host.apply(widget)
    (expected,) = bonerisk("trabecular", "measure", path, "--out", tmp_path).rows
    (row,) = tables.rowsOf(result.tableNode)
    assert list(row) == list(expected)
    assert row["subject"] == name
    assert [row[name] for name in FIGURES] == figures(expected)
    assert maskOf(result.segmentationNode, read_image(path)).mean() == pytest.approx(row["bv_tv"])


def test_each_run_adds_a_row_a_surface_and_maps_with_legends(host, widget, cube):
    addVolume(cube, "cube")
    first = host.apply(widget, method="otsu")
    second = host.apply(widget, method="fch")
    assert [row["method"] for row in tables.rowsOf(first.tableNode)] == ["otsu", "fch"]
    assert second.segmentationNode.GetClosedSurfaceInternalRepresentation("Segment_1").GetNumberOfPolys() > 1000
    assert not first.segmentationNode.GetDisplayVisibility()
    plain = np.asarray(host.slice_picture(size=(200, 200)), float)
    widget.ui.shownMap.currentIndex = 1
    assert widget.ui.shownMap.currentText == "Tb.Th (mm)"
    mapped = np.asarray(host.slice_picture(size=(200, 200)), float)
    greenish = [np.mean(picture[..., 1] > picture[..., 0] + 30) for picture in (plain, mapped)]
    assert greenish[0] == 0
    assert 0.05 < greenish[1] < 0.5


def test_a_parent_transform_changes_no_figure_and_results_lie_on_the_scan(widget, cube):
    node = addVolume(cube, "cube")
    before = widget.logic.measure(node, region=box_in(node, 0.75), method="otsu")
    quarter_turn = np.array([[0, -1, 0, 40], [1, 0, 0, -7], [0, 0, 1, 3], [0, 0, 0, 1.0]])
    node.SetAndObserveTransformNodeID(addTransform(quarter_turn, "turn").GetID())
    after = widget.logic.measure(node, region=box_in(node, 0.75), method="otsu")
    assert [after.rows[0][name] for name in FIGURES] == figures(before.rows[0])
    np.testing.assert_array_equal(maskOf(after.segmentationNode, imageOf(node)), maskOf(before.segmentationNode, cube))


def test_an_edited_segment_is_measured_in_the_region_that_it_came_from(host, widget, cube, tmp_path):
    box = box_in(addVolume(cube, "cube"), 0.5)
    inside = maskOf(box, cube)
    host.apply(widget, region=box)
    box.SetCenter(100, 0, 0)
    host.reload_scene(tmp_path / "scene.mrb")
    voxels = edit(widget.form.value("segmentationNode"), "Bone", lambda bone: bone[:20].fill(1))
    result = host.apply(widget, task="measureSegment", region=None)
    assert result.rows[0]["bv_tv"] == pytest.approx(voxels[inside].mean())
    assert result.tableNode.GetNumberOfRows() == 2
    slicer.mrmlScene.RemoveNode(slicer.util.getNode("cube region"))
    with pytest.raises(InputError, match="was measured in is gone"):
        widget.logic.measure(result.segmentationNode)


def test_an_unknown_voxel_size_is_asked_for_and_then_used(host, widget, cube):
    expected = widget.logic.measure(addVolume(cube, "cube"), method="otsu").rows[0]
    node = addVolume(replace(cube, spacing=(1, 1, 1), has_spacing=False), "stack")
    widget.form.setValues(volumeNode=node)
    host.click(widget, widget.ui.applyButton)
    assert "“Voxel size”" in host.messages[-1]
    result = host.apply(widget, spacing=0.06, method="otsu")
    again = widget.logic.measureSegment(result.segmentationNode)
    assert [result.rows[0][name] for name in FIGURES] == figures(expected)
    assert [again.rows[0][name] for name in FIGURES] == figures(expected)
    np.testing.assert_allclose(gridOf(result.segmentationNode).affine, imageOf(node).affine, atol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda voxels: voxels[:1], "2D|slice"),
        (lambda voxels: np.ones_like(voxels), "constant|same value|one value"),
        (lambda voxels: np.where(voxels == voxels.max(), np.nan, voxels), "NaN"),
        (lambda voxels: np.random.default_rng(0).normal(size=voxels.shape), "noise"),
    ],
    ids=["flat", "constant", "nan", "noise"],
)
def test_bad_input_is_named_and_adds_no_node(widget, cube, spoil, words):
    node = addVolume(cube.with_voxels(spoil(cube.voxels)), "bad")
    count = slicer.mrmlScene.GetNumberOfNodes()
    with pytest.raises(InputError, match=words):
        widget.logic.measure(node)
    assert slicer.mrmlScene.GetNumberOfNodes() == count


def test_the_form_shows_what_applies_and_says_what_is_wrong(widget, cube):
    addVolume(cube, "cube")
    threshold = widget.form.control("threshold").widget
    assert not threshold.visible
    widget.form.setValues(method="threshold")
    assert threshold.visible
    assert "needs “Threshold”" in widget.ui.statusLabel.text
    widget.form.setValues(threshold="1,5")
    assert widget.ui.statusLabel.text == "Threshold must be a number, not '1,5'."
    widget.form.setValues(method="otsu")
    assert widget.ui.applyButton.enabled


def test_a_misspelt_setting_is_refused(widget, cube):
    with pytest.raises(InputError, match="no setting metod"):
        widget.logic.measure(addVolume(cube, "cube"), metod="fch")


def test_a_cohort_runs_from_a_file_or_a_table_node_and_a_bad_scan_is_a_row(host, widget, cube, tmp_path):
    folder = tmp_path / "Müller 骨"
    write_image(folder / "good.nrrd", cube)
    write_image(folder / "blank.nrrd", cube.with_voxels(np.zeros_like(cube.voxels)))
    (folder / "cohort.csv").write_text("subject,image\n007,good.nrrd\n<b>,blank.nrrd\n", encoding="utf-8-sig")
    result = host.apply(widget, task="measureCohort", cohort=folder / "cohort.csv", out=folder / "out", jobs=1)
    good, bad = tables.rowsOf(result.tableNode)
    assert (good["subject"], bad["subject"], bad["bv_tv"]) == ("007", "<b>", None)
    assert "1 could not be analysed" in widget.ui.resultLabel.text
    assert "<b></td>" not in widget.ui.resultLabel.text
    host.click(widget, widget.ui.folderButton)
    assert (host.opened[-1] / "007" / "bone.seg.nrrd").exists()
    from_node = widget.logic.measureCohort(slicer.util.loadTable(folder / "cohort.csv"), jobs=1)
    assert from_node.rows[0]["bv_tv"] == good["bv_tv"]
    assert from_node.folder.is_relative_to(slicer.app.defaultScenePath)
