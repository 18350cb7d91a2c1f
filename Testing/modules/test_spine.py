"""Vertebral Shape, clicked through and scripted."""

from dataclasses import replace

import numpy as np
import pytest
import slicer

from bonerisk import spine
from bonerisk.errors import BoneRiskError
from bonerisk.image import Image
from bonerisk.io.landmarks import read_landmarks, write_landmarks
from bonerisk.io.landmarks.table import landmark_rows
from bonerisk.spine import synthetic
from bonerisk.spine.drawing import GRADE_COLORS
from bonerisk.spine.geometry import MIRRORED
from BoneRiskLib.markups import addPoints, pointsOf
from BoneRiskLib.scene import addTransform, flipped
from BoneRiskLib.spine.points import addLandmarks, landmarksOf, proposedIndices
from BoneRiskLib.tables import addTable, rowsOf
from BoneRiskLib.volumes import addVolume

INTACT = synthetic.spine("Ann", "L1-L4", variety=0.5)
WEDGED = synthetic.spine("Ann", "L1-L4", {"L2": 0.3}, variety=0.5)
BLANK = Image(np.zeros((500, 400), np.uint8), (0.4, 0.4, 1.0))


@pytest.fixture
def widget(host):
    return host.open("VertebralShape")


@pytest.fixture
def logic():
    return slicer.util.getModuleLogic("VertebralShape")


def click(node, truth):
    """Hover and click as Slicer's own widget does, on the true place of whichever point it is about to set."""
    display, event = node.GetDisplayNode(), slicer.vtkMRMLInteractionEventData()
    index = node.GetControlPointPlacementStartIndex()
    label = node.GetNthControlPointLabel(index)
    event.SetWorldPosition(flipped(dict(truth.labelled_points())[label]).tolist(), True)
    for status in (node.PositionPreview, node.PositionDefined):
        index = display.UpdateActiveControlPointWorld(index, event, np.eye(3).ravel().tolist(), "", "", status)
    assert node.GetNthControlPointLabel(index) == label
    return label


def drag(node, label, truth):
    index = node.GetControlPointIndexByLabel(label)
    node.SetNthControlPointPositionWorld(index, flipped(dict(truth.labelled_points())[label]).tolist())


def new_spine(host, widget, image=BLANK):
    widget.form.setValues(task="measure", volumeNode=addVolume(image, "Film"))
    host.click(widget, widget.ui.newButton)
    return widget.form.value("markupsNode")


def is_placing(node):
    application = slicer.app.applicationLogic()
    placing = application.GetInteractionNode().GetCurrentInteractionMode() == slicer.vtkMRMLInteractionNode.Place
    return placing and application.GetSelectionNode().GetActivePlaceNodeID() == node.GetID()


def outlined(widget):
    """How many vertebrae are drawn in the colour of grades 0 to 3, and of no grade."""
    return [widget.guide.outlines.models[color].GetPolyData().GetNumberOfLines() for color in GRADE_COLORS]


def ratios(rows):
    return pytest.approx([row["wedge_ratio"] for row in rows], abs=1e-6)


def test_four_clicks_some_nudging_and_apply(host, widget):
    node, clicked = new_spine(host, widget), []
    assert "Click the upper anterior point of L1" in widget.ui.advice.text
    for _ in range(4):
        assert is_placing(node)
        assert widget.ui.diagram.text not in clicked
        clicked += [widget.ui.diagram.text, click(node, WEDGED)]
    assert clicked[1::2] == ["L1-SA", "L1-SP", "L4-IA", "L4-IP"]
    host.wait(lambda: widget.ui.acceptButton.enabled, 5)
    assert not is_placing(node)
    assert len(proposedIndices(node)) == 20
    assert abs(pointsOf(node)[1] - INTACT.in_3d().reshape(-1, 3)).max() < 4
    assert outlined(widget) == [0, 0, 0, 0, 4]
    assert not widget.ui.applyButton.enabled
    assert "Accept points" in widget.ui.statusLabel.text

    for point in ("SA", "SM", "SP", "IA", "IM", "IP"):
        drag(node, f"L2-{point}", WEDGED)
    assert len(proposedIndices(node)) == 14
    assert "Fractured: L2 (grade 2 wedge)" in widget.ui.advice.text
    assert outlined(widget) == [0, 0, 1, 0, 3]
    before = pointsOf(node)[1]
    node.InvokeEvent(node.PointEndInteractionEvent)
    assert np.flatnonzero((pointsOf(node)[1] != before).any(axis=1)).tolist() == proposedIndices(node)

    host.click(widget, widget.ui.acceptButton)
    assert outlined(widget) == [3, 0, 1, 0, 0]
    result = host.apply(widget)
    assert [row["grade"] for row in result.rows] == [0, 2, 0, 0]
    assert result.rows[1]["wedge_ratio"] == pytest.approx(spine.measure(WEDGED).rows[1]["wedge_ratio"])
    assert result.rows[0]["height_unit"] == "mm"


def test_every_point_by_hand_on_a_sagittal_slice_that_faces_left(host, widget):
    x, y = np.moveaxis(WEDGED.points, -1, 0)
    truth = replace(WEDGED, points=np.stack([np.full_like(x, 12), x, -y], axis=-1))
    widget.ui.proposeBox.checked = False
    node = new_spine(host, widget, Image(np.zeros((9, 9, 9), np.int16), (2, 2, 2)))
    order = [click(node, truth) for _ in range(10)]
    slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
    host.click(widget, widget.ui.resumeButton)
    order += [click(node, truth) for _ in range(14) if is_placing(node)]
    widget.ui.proposeBox.checked = True
    assert order == [label for label, _ in truth.labelled_points()]
    assert [row["wedge_ratio"] for row in host.apply(widget).rows] == ratios(spine.measure(WEDGED).rows)


def test_outlines_and_grades_follow_a_dragged_point_without_a_job(widget):
    node = addLandmarks(INTACT, "Ann")
    widget.form.setValues(task="measure", markupsNode=node)
    assert "No fracture in 4 vertebrae" in widget.ui.advice.text
    drag(node, "L2-SA", WEDGED)
    assert not widget.job
    assert outlined(widget) == [3, 0, 1, 0, 0]
    assert pointsOf(widget.guide.outlines.captions)[0] == ["L1", "L2 wedge 2", "L3", "L4"]
    drawn = slicer.util.arrayFromModelPoints(widget.guide.outlines.models[GRADE_COLORS[2]])
    assert flipped(drawn[0]) == pytest.approx(WEDGED.in_3d()[1, 0], abs=1e-4)

    node.SetNthControlPointLabel(6, "L2-IA")
    node.SetNthControlPointLabel(9, "L2-SA")
    assert "L2 has its upper anterior (SA) and lower anterior (IA) points swapped" in widget.ui.advice.text
    slicer.mrmlScene.RemoveNode(node)
    assert outlined(widget) == [0] * 5


def test_a_spine_that_was_clicked_back_to_front_is_mended_with_one_button(host, widget):
    widget.form.setValues(
        task="measure", markupsNode=addLandmarks(replace(WEDGED, points=WEDGED.points[:, MIRRORED]), "Ann")
    )
    assert "look swapped" in widget.ui.advice.text
    assert outlined(widget) == [0, 0, 0, 0, 4]
    widget.form.setValues(trust_facing=True)
    assert not widget.ui.swapButton.visible
    widget.form.setValues(trust_facing=False)
    host.click(widget, widget.ui.swapButton)
    assert "Fractured: L2 (grade 2 wedge)" in widget.ui.advice.text
    assert not widget.ui.swapButton.visible


def test_a_lone_vertebra_that_is_lower_behind_is_measured_and_can_be_swapped(widget):
    lone = WEDGED.at(["L2"])
    widget.form.setValues(task="measure", markupsNode=addLandmarks(replace(lone, points=lone.points[:, MIRRORED]), "A"))
    assert "wrong way round, so check" in widget.ui.advice.text
    assert widget.ui.swapButton.visible


def test_proposed_points_stay_proposed_in_a_saved_scene_and_under_a_transform(host, widget, logic, tmp_path):
    node = new_spine(host, widget)
    for _ in range(4):
        click(node, INTACT)
    host.wait(lambda: widget.ui.acceptButton.enabled, 5)
    move = np.eye(4)
    move[:3, 3] = 5
    node.SetAndObserveTransformNodeID(addTransform(move, "Move").GetID())
    node.HardenTransform()
    host.reload_scene(tmp_path / "scene.mrb")
    node = widget.form.value("markupsNode")
    assert len(proposedIndices(node)) == 20
    assert outlined(widget) == [0, 0, 0, 0, 4]
    assert len(slicer.util.getNodesByClass("vtkMRMLMarkupsNode")) == 2
    with pytest.raises(BoneRiskError, match="L2 has no points"):
        logic.score(node)


def test_a_picture_without_a_pixel_size_gives_no_mm_until_told(host, widget, logic):
    node = logic.addSpine("L1-L4", addVolume(replace(BLANK, spacing=(1, 1, 1), has_spacing=False), "Picture"))
    for label, _ in INTACT.labelled_points():
        drag(node, label, replace(INTACT, points=INTACT.points / [1, 0.8]))
    assert logic.measure(node).rows[0]["height_unit"] == "unknown"
    rows, expected = logic.measure(node, spacing=(1, 0.8)).rows, spine.measure(INTACT).rows
    assert rows[0]["height_unit"] == "mm"
    assert rows[0]["anterior_height"] == pytest.approx(expected[0]["anterior_height"])
    without_image = addLandmarks(replace(INTACT, points=INTACT.points * 5), "Ann")
    assert logic.measure(without_image, spacing=0.2).rows[0]["anterior_height"] == pytest.approx(
        expected[0]["anterior_height"]
    )


def test_a_real_jpeg_from_slicers_loader_claims_no_mm(host, widget, shared):
    volume = slicer.util.loadVolume(str(shared / "data/radiograph/lateral_lumbar.jpg"), {"singleFile": True})
    widget.form.setValues(task="measure", volumeNode=volume)
    host.click(widget, widget.ui.newButton)
    for _ in range(4):
        click(widget.form.value("markupsNode"), INTACT)
    host.wait(lambda: widget.ui.acceptButton.enabled, 5)
    host.click(widget, widget.ui.acceptButton)
    assert [row["height_unit"] for row in host.apply(widget).rows] == ["unknown"] * 4
    assert host.apply(widget, spacing="1").rows[0]["height_unit"] == "mm"


def test_an_unplaced_point_is_named_and_shifts_nothing(logic):
    labels, positions = map(list, zip(*WEDGED.labelled_points(), strict=True))
    positions[1] = np.full(3, np.nan)
    rows = logic.measure(addPoints(labels[::-1], np.array(positions[::-1]), "=Ann")).rows
    assert rows[0]["subject"] == "=Ann"
    assert (rows[0]["middle_height"], rows[0]["notes"]) == (None, "L1 lacks its upper middle (SM) point.")
    assert [row["wedge_ratio"] for row in rows] == ratios(spine.measure(WEDGED).rows)


def test_the_built_in_score_is_the_librarys_under_a_mirroring_transform(host, widget):
    node = addLandmarks(INTACT, "Ann")
    node.SetAndObserveTransformNodeID(addTransform(np.diag([-1.2, 1.2, 1.2, 1]), "Mirror").GetID())
    result = host.apply(widget, task="score", markupsNode=node)
    assert result.rows[0]["score"] == pytest.approx(spine.score(INTACT).rows[0]["score"], abs=1e-6)
    assert result.chartNode


def test_train_shows_the_roc_and_the_shapes_and_its_model_scores(host, widget, tmp_path):
    host.click(widget, widget.ui.exampleButton)
    widget.form.setValues(task="train")
    assert (widget.keywords()["leave_out"], widget.keywords()["iterations"], widget.keywords()["samples"]) == (
        "auto",
        10,
        1000,
    )
    trained = host.apply(widget, out=tmp_path, iterations=2, samples=24, repeats=1)
    assert trained.summary["auc"] > 0.8
    assert trained.chartNode.GetTitle() == "ROC"
    assert widget.riskShapes.visible
    assert widget.riskShapes.text.count("<img") == 3
    assert [row["alignment"] for row in rowsOf(trained.nodes["leave_out"])] == ["GPA", "DSA"]

    scored = host.apply(widget, task="score")
    assert widget.form.value("model") == trained.modelPath
    assert scored.rows[0]["predicted"] in ("case", "control")
    assert not widget.riskShapes.visible


def test_a_cohort_of_nodes(logic, tmp_path):
    people = synthetic.cohort(6, 6, loss=0.2)
    cohort = addTable([{"subject": person.subject, **person.fields} for person in people], "Cohort")
    landmarks = [addTable(landmark_rows(people[2:]), "Landmarks"), *(addLandmarks(p, p.subject) for p in people[:2])]
    result = logic.train(cohort, landmarks, out=tmp_path, repeats=1)
    assert [row["subject"] for row in result.rows] == [person.subject for person in people]


def test_open_from_tps_and_export_as_ras_fcsv(host, widget, tmp_path):
    write_landmarks(tmp_path / "all.tps", [INTACT, replace(WEDGED, subject="Bea")])
    host.apply(widget, task="openLandmarks", landmarks=tmp_path / "all.tps", subject="Bea")
    node = widget.form.value("markupsNode")
    assert (widget.form.task.method, node.GetName()) == ("measure", "Bea")
    assert landmarksOf(node).points == pytest.approx(WEDGED.in_3d())

    host.apply(widget, task="exportLandmarks", to="fcsv", frame="RAS", out=tmp_path / "out")
    assert "RAS" in (tmp_path / "out" / "Bea.fcsv").read_text()
    assert read_landmarks(tmp_path / "out" / "Bea.fcsv")[0].points == pytest.approx(WEDGED.in_3d())


@pytest.mark.parametrize("name", ["Ann.mrk.json", "Ann.fcsv"])
@pytest.mark.parametrize("frame", ["LPS", "RAS"])
def test_slicer_reads_our_markups_and_we_read_slicers(tmp_path, name, frame):
    gapped = replace(INTACT, points=INTACT.in_3d())
    gapped.points[0, 1] = np.nan
    write_landmarks(tmp_path / name, [gapped], frame)
    kind = slicer.vtkMRMLMarkupsFiducialStorageNode if "fcsv" in name else slicer.vtkMRMLMarkupsJsonStorageNode
    node, storage = addPoints([], np.empty((0, 3)), "Ann"), slicer.mrmlScene.AddNode(kind())
    storage.SetFileName(str(tmp_path / name))
    assert storage.ReadData(node)
    assert landmarksOf(node).points == pytest.approx(gapped.points, nan_ok=True)
    (tmp_path / name).unlink()
    assert storage.WriteData(node)
    assert read_landmarks(tmp_path / name)[0].points == pytest.approx(gapped.points, nan_ok=True)


def test_all_of_nhanes(host, widget, shared, tmp_path):
    landmarks, cohort = (shared / "data" / "spine" / f"nhanes_{name}.csv" for name in ("landmarks", "cohort"))
    graded = host.apply(widget, task="measureCohort", landmarks=landmarks, out=tmp_path / "graded")
    assert (graded.tableNode.GetNumberOfRows(), graded.nodes["spines"].GetNumberOfRows()) == (27_976, 2_216)
    trained = host.apply(widget, task="train", cohort=cohort, out=tmp_path / "trained")
    assert trained.summary["auc"] > 0.72
    scored = host.apply(widget, task="scoreCohort", out=tmp_path / "scored")
    assert (len(scored.rows), scored.summary["evaluation"]) == (2_105, "apparent")
