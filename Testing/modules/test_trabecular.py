"""The Trabecular Segment module, by its form and from the console."""

from dataclasses import replace

import numpy as np
import pytest
import slicer

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io import read_image, write_image
from bonerisk.trabecular import synthetic
from bonerisk.trabecular.clinical import Protocol, simulate
from bonerisk.trabecular.wholebone.synthetic import long_bone
from BoneRiskLib import tables
from BoneRiskLib.masks import maskOf
from BoneRiskLib.scene import addTransform, matrixOf
from BoneRiskLib.segments import gridOf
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


@pytest.mark.parametrize("scan", ["lhdl_uct", "xct2_trab1240_native"])
def test_apply_on_a_real_scan_gives_the_command_lines_figures(host, widget, shared, bonerisk, tmp_path, scan):
    path = shared / "data" / "trabecular" / f"{scan}.nrrd"
    slicer.util.loadVolume(path)
    result = host.apply(widget)
    (expected,) = bonerisk("trabecular", "measure", path, "--out", tmp_path).rows
    (row,) = tables.rowsOf(result.tableNode)
    assert list(row) == list(expected)
    assert row["subject"] == path.stem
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
    box.SetSize(2 * np.array(box.GetSize()))
    with pytest.raises(InputError, match="smaller or another region"):
        widget.logic.measureSegment(widget.result.segmentationNode, region=box)
    host.reload_scene(tmp_path / "scene.mrb")
    host.click(widget, widget.ui.editButton)
    voxels = edit(widget.form.value("segmentationNode"), "Bone", lambda bone: bone[:20].fill(1))
    result = host.apply(widget, region=None)
    assert result.rows[0]["bv_tv"] == pytest.approx(voxels[inside].mean())
    host.save_as(tmp_path / "table.csv")
    host.click(widget, widget.ui.saveButton)
    _, saved = tables.readRows(tmp_path / "table.csv")
    assert [saved[name] for name in FIGURES] == figures(result.rows[0])
    slicer.mrmlScene.RemoveNode(slicer.util.getNode("cube region"))
    with pytest.raises(InputError, match="was measured in is gone"):
        widget.logic.measure(result.segmentationNode)


def test_an_unknown_voxel_size_is_asked_for_and_then_used(host, widget, cube):
    expected = widget.logic.measure(addVolume(cube, "cube"), method="otsu").rows[0]
    node = addVolume(replace(cube, spacing=(1, 1, 1), has_spacing=False), "stack")
    widget.form.setValues(volumeNode=node)
    host.click(widget, widget.ui.applyButton)
    assert "“Voxel size (mm)”" in host.messages[-1]
    result = host.apply(widget, spacing=0.06, method="otsu")
    again = widget.logic.measureSegment(result.segmentationNode)
    assert [result.rows[0][name] for name in FIGURES] == figures(expected)
    assert [again.rows[0][name] for name in FIGURES] == figures(expected)
    np.testing.assert_allclose(gridOf(result.segmentationNode).affine, imageOf(node).affine, atol=1e-6)
    widget.form.setValues(task="measureCohort")
    assert widget.form.value("spacing") is None
    widget.form.setValues(task="measure", volumeNode=slicer.util.getNode("cube"))
    assert widget.keywords()["spacing"] is None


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
    widget.form.setValues(method="otsu", thickness="bonej")
    assert widget.ui.advancedSection.text == "Advanced (1 changed)"
    assert widget.ui.applyButton.enabled


def test_one_label_of_a_label_map_is_chosen_as_the_region(host, widget, cube, tmp_path):
    addVolume(cube, "cube")
    labels = np.full(cube.shape, 127, np.uint8)
    labels[:40] = 100
    write_image(tmp_path / "labels.nrrd", cube.with_voxels(labels))
    first, second = (slicer.util.loadLabelVolume(tmp_path / "labels.nrrd") for _ in range(2))
    widget.form.setValues(region=first, segment=100)
    with pytest.raises(AssertionError, match="Choose one as the segment"):
        host.apply(widget, region=second)
    result = host.apply(widget, segment=127)
    assert widget.ui.segment.visible
    assert result.rows[0]["tv_mm3"] == pytest.approx((labels == 127).sum() * cube.voxel_volume)


def test_a_script_is_told_what_a_form_would_show_beneath_its_figures(widget, cube, caplog):
    coarse = addVolume(replace(cube, spacing=(0.15,) * 3), "coarse")
    notes = widget.logic.measure(coarse, region=box_in(coarse, 0.3), method="otsu", maps=False).summary["notes"]
    assert notes
    assert caplog.messages == notes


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


def test_a_simulated_scan_is_compared_with_its_micro_ct(host, widget):
    bone = synthetic.trabeculae([72] * 3, 16, 0.2, seed=2)
    reference = addVolume(Image(bone.view(np.uint8), (0.06,) * 3), "micro")
    made = host.apply(widget, task="simulate", reference=reference, turn=True, voxel_size=0.12, slice_thickness=0)
    assert widget.form.value("volumeNode") == made.volumeNode
    assert "bonerisk" not in widget.ui.resultLabel.text
    result = host.apply(widget, task="compare", method="otsu")
    assert [row["method"] for row in result.rows] == ["otsu", "reference"]
    points = np.c_[imageOf(reference).points([(10, 10, 10), (60, 60, 60)]), [1, 1]].T
    np.testing.assert_allclose(
        matrixOf(result.transformNode) @ points, matrixOf(made.transformNode) @ points, atol=0.06
    )
    reference.SetAndObserveTransformNodeID(result.transformNode.GetID())
    grid = gridOf(result.nodes["reference"])
    shown, true = maskOf(result.nodes["reference"], grid), maskOf(reference, grid)
    assert (shown & true).sum() > 0.9 * shown.sum()
    again = widget.logic.measureSegment(result.segmentationNode)
    assert again.rows[0]["bv_tv"] == pytest.approx(result.rows[0]["bv_tv"])


def test_a_whole_bones_compartments_are_edited_and_measured_again(host, widget):
    image, _labels = long_bone(radius=3.5, length=3, voxel_size=0.09)
    addVolume(image, "radius")
    first = host.apply(widget)
    compartments = first.nodes["compartments"]
    assert "--region" not in widget.ui.resultLabel.text
    cortex = edit(compartments, "Cortex", lambda voxels: voxels[:10].fill(0))
    inner = edit(compartments, "Trabecular compartment", lambda voxels: voxels[:5].fill(0))
    (row,) = host.apply(widget, region=compartments).rows
    assert row["tv_mm3"] == pytest.approx(inner.sum() * image.voxel_volume)
    assert row["ct_v_mm3"] == pytest.approx(cortex.sum() * image.voxel_volume)
    assert host.apply(widget, region=None, wholeBox=True).rows[0]["tv_mm3"] > 1.5 * first.rows[0]["tt_v_mm3"]


def test_a_cohort_of_pairs_gives_a_correction_for_new_scans(host, widget, tmp_path):
    lines = ["subject,image,reference"]
    for seed, bv_tv in enumerate((0.1, 0.15, 0.2, 0.25, 0.3)):
        bone = Image(synthetic.trabeculae([48] * 3, 14, bv_tv, seed=seed).view(np.uint8), (0.06,) * 3)
        scan = simulate(bone, Protocol(blur_fwhm=0.25, voxel_size=0.12, slice_thickness=0, noise=10)).scan
        write_image(tmp_path / f"micro{seed}.nrrd", bone)
        write_image(tmp_path / f"scan{seed}.nrrd", scan)
        lines.append(f"{seed},scan{seed}.nrrd,micro{seed}.nrrd")
    (tmp_path / "pairs.csv").write_text("\n".join(lines))
    pairs = host.apply(widget, task="compareCohort", cohort=tmp_path / "pairs.csv", method="otsu", jobs=1)
    assert pairs.nodes["agreement"].GetNumberOfRows() > 0
    (row,) = host.apply(widget, task="correct", volumeNode=addVolume(scan, "scan")).rows
    assert abs(row["corrected_bv_tv"] - bone.voxels.mean()) < abs(row["bv_tv"] - bone.voxels.mean())
    rows = host.apply(widget, task="correctCohort", out=tmp_path / "corrected").rows
    assert rows[-1]["corrected_bv_tv"] == pytest.approx(row["corrected_bv_tv"])


def test_deleting_the_region_chooses_no_other(widget, cube):
    node = addVolume(cube, "cube")
    chosen, _other = box_in(node, 0.5), box_in(node, 0.7)
    widget.form.setValues(region=chosen)
    slicer.mrmlScene.RemoveNode(chosen)
    assert widget.form.value("region") is None
