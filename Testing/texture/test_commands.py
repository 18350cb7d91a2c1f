"""Training and scoring, as the command line does them."""

import json
import os
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io import read_image, write_image
from bonerisk.io.landmarks import Landmarks, write_landmarks
from bonerisk.io.records import write_table
from bonerisk.learning.model import load_model
from bonerisk.study.settings import StudySettings
from bonerisk.texture import cache, describing, synthetic
from bonerisk.texture.columns import COLUMNS
from bonerisk.texture.conditions import COLUMNS as CONDITIONS
from bonerisk.texture.conditions import doubt, limits_of
from bonerisk.texture.demo import run_demo
from bonerisk.texture.features import pipeline_features
from bonerisk.texture.settings import LUMBAR_PRESETS, ModelSettings
from radiographs import picture, save_dicom

KEPT = Path(__file__).with_name("models")


def save_cohort(folder, losses, size=80, **changes):
    """A patch per person. `losses` gives each label's people."""
    rows = []
    for label, own in losses.items():
        for loss in own:
            rows.append(
                {"subject": f"p{len(rows)}", "image": f"p{len(rows)}.nrrd", "label": label, "age": 50 + len(rows) % 7}
            )
            write_image(folder / rows[-1]["image"], replace(synthetic.bone_patch(loss, len(rows), size), **changes))
    write_table(folder / "cohort.csv", rows)
    return folder / "cohort.csv", rows


@pytest.fixture
def small(tmp_path):
    return save_cohort(tmp_path, {"control": [0] * 6, "case": [1] * 6})


def test_measure_writes_every_column_and_the_maps_in_place(texture, example, read_csv):
    results = texture("measure", example / "vertebra.nrrd", "--region", example / "corners.fcsv")
    (row,) = read_csv(results.folder / "results.csv")
    assert list(row) == ["subject", *(column.name for column in COLUMNS), "notes", "error"]
    assert float(row["region_width_mm"]) == pytest.approx(35.6 * 2 / 3, abs=0.1)
    assert results.summary["scales"][0]["mm"] == pytest.approx(2)
    fractal = read_image(results.folder / "fractal.nrrd")
    np.testing.assert_allclose(fractal.points((np.array(fractal.shape) - 1) / 2), (28, 26, 0), atol=0.06)
    assert np.nanmean(fractal.voxels) == pytest.approx(float(row["fd_mean"]), abs=0.02)


def test_the_demo_trains_a_model_that_ranks_new_people(texture, tmp_path):
    trained = run_demo(StudySettings(out=str(tmp_path / "demo")))
    assert trained.summary["auc"] > 0.8
    assert trained.summary["evaluation"] == "cross-validated"
    table, _ = save_cohort(tmp_path, {"control": [0.1] * 3, "osteoporosis": [0.9] * 3}, size=160)
    scored = texture("score", "--cohort", table, "--model", trained.folder / "model.bonerisk")
    assert (scored.summary["auc"], scored.summary["evaluation"]) == (1, "external")
    assert [row["predicted"] for row in scored.rows] == [row["label"] for row in scored.rows]
    assert all(row["synthetic_model"] for row in scored.rows)


def test_a_blurred_image_or_a_region_of_another_size_gets_no_class(texture, example, tmp_path):
    bone = synthetic.bone_patch(0.4, 77, 330)
    grey = bone.voxels[0].astype(float)
    usual = grey[:160, :160]
    images = {
        "usual": usual,
        "blurred": ndimage.gaussian_filter(usual, 1),
        "smaller": usual[:100, :100],
        "larger": grey,
    }
    for name, values in images.items():
        write_image(tmp_path / f"{name}.nrrd", Image(values, bone.spacing))
    files = [tmp_path / f"{name}.nrrd" for name in images]
    ordinary, *unlike = texture("score", *files, "--model", example / "model.bonerisk").rows
    assert (ordinary["predicted"], ordinary["doubt"], ordinary["synthetic_model"]) == ("control", "", True)
    assert [(row["predicted"], row["subject"] in row["doubt"]) for row in unlike] == [(None, True)] * 3


def test_classes_that_were_drawn_at_different_sizes_get_a_note(texture, tmp_path):
    table, rows = save_cohort(tmp_path, {0: [0.4] * 6, 1: [0.4] * 6})
    for number, row in enumerate(rows[6:], 6):
        write_image(tmp_path / row["image"], synthetic.bone_patch(0.4, number, 70))
    (note,) = texture("train", table, "--repeats", 1).summary["notes"]
    assert "size of the regions alone tells the classes apart, with an AUC of 1.00" in note


def test_a_model_moves_to_a_finer_detector(texture, example, tmp_path):
    fine = synthetic.trabecular_pattern((320, 320), 0.5, 3, pixel_size=0.05)
    fine = 2000 * (1 + fine) + np.random.default_rng(0).normal(0, 27, fine.shape)
    write_image(tmp_path / "fine.nrrd", Image(fine, (0.05, 0.05, 1)))
    write_image(tmp_path / "coarse.nrrd", Image(fine.reshape(160, 2, 160, 2).mean((1, 3)), (0.1, 0.1, 1)))
    results = texture("score", tmp_path / "fine.nrrd", tmp_path / "coarse.nrrd", "--model", example / "model.bonerisk")
    assert results.rows[0]["score"] == pytest.approx(results.rows[1]["score"], abs=1e-3)
    assert "resampled to 0.1 mm" in results.summary["notes"][1]


def test_a_model_moves_to_a_coarser_noisier_detector_with_its_own_grey_window(texture, example, tmp_path):
    bone = 2000 * (1 + synthetic.trabecular_pattern((480, 480), 0.45, 3, pixel_size=0.05))
    generator = np.random.default_rng(0)
    home = generator.normal(bone.reshape(240, 2, 240, 2).mean((1, 3)), 13)
    away = generator.normal(bone.reshape(160, 3, 160, 3).mean((1, 3)), 12)
    write_image(tmp_path / "home.nrrd", Image(home, (0.1, 0.1, 1)))
    write_image(tmp_path / "away.nrrd", Image(((away - 1700) / 2.5).astype(np.uint8), (0.15, 0.15, 1)))
    rows = texture("score", tmp_path / "home.nrrd", tmp_path / "away.nrrd", "--model", example / "model.bonerisk").rows
    assert rows[1]["score"] == pytest.approx(rows[0]["score"], abs=0.15)
    assert all(row["predicted"] for row in rows)


def test_a_fine_detectors_model_takes_a_clinical_detectors_image(texture, tmp_path):
    table, _ = save_cohort(tmp_path, {0: [0] * 3, 1: [1] * 3}, 120, spacing=(0.05, 0.05, 1))
    trained = texture("train", table, "--repeats", 1)
    assert [(row["pixels"], row["mm"]) for row in trained.summary["scales"] if "Finest" in row["scale"]] == [(8, 0.8)]
    scored = texture("score", tmp_path / "p0.nrrd", "--spacing", 0.15, "--model", trained.folder / "model.bonerisk")
    assert np.isfinite(scored.rows[0]["score"])


def test_a_model_never_meets_a_pixel_size_that_it_cannot_compare(texture, example, tmp_path):
    with pytest.raises(InputError, match="pixel size is not known"):
        texture("score", save_dicom(tmp_path / "unknown.dcm", picture()), "--model", example / "model.bonerisk")
    table, _ = save_cohort(tmp_path, {0: [0] * 3, 1: [1] * 3}, has_spacing=False)
    model = texture("train", table, "--repeats", 1).folder / "model.bonerisk"
    known = example / "images/synthetic-01.nrrd"
    with pytest.raises(InputError, match="trained on images of unknown pixel size"):
        texture("score", known, "--model", model)
    assert np.isfinite(texture("score", known, "--model", model, "--in-pixels").rows[0]["score"])


def test_retraining_computes_only_what_changed(texture, small, tmp_path, monkeypatch):
    table, rows = small
    first = texture("train", table, "--repeats", 1)
    calls, compute = [], describing.pipeline_features
    monkeypatch.setattr(describing, "pipeline_features", lambda *given: calls.append(1) or compute(*given))
    assert texture("train", table, "--repeats", 1).rows == first.rows
    write_table(table, [row | {"age": 60 + number} for number, row in enumerate(rows[::-1])])
    texture("train", table, "--repeats", 2, "--seed", 5, "--covariates", "age")
    assert not calls
    write_image(tmp_path / "p0.nrrd", synthetic.bone_patch(0, 99, 90))
    texture("train", table, "--repeats", 1)
    assert len(calls) == 1
    texture("train", table, "--repeats", 1, "--wavelength", 0.7)
    assert len(calls) == 1 + len(rows)


def test_the_cache_holds_features_alone_and_is_pruned(texture, small, tmp_path, monkeypatch, read_csv):
    folder = tmp_path / "mine"
    results = texture("train", small[0], "--cache", folder, "--repeats", 1)
    entries = sorted(folder.iterdir())
    uncached = {"subject", "label", "age", "region_pixels", "recorded_pixel_mm"}
    names = read_csv(results.folder / "features.csv")[0].keys() - uncached
    assert [json.loads(entry.read_text()).keys() for entry in entries] == [names] * 12
    (folder / "notes.json").write_text("The user's own.")
    for old in (folder / "notes.json", entries[0]):
        os.utime(old, (0, 0))
    cache.FeatureCache(folder).prune()
    assert set(folder.iterdir()) == {folder / "notes.json", *entries[1:]}
    monkeypatch.setattr(cache, "MOST_BYTES", 3.5 * entries[1].stat().st_size)
    entries[1].write_text('{"cut short')
    again = texture("train", small[0], "--cache", folder, "--repeats", 1)
    assert (again.rows, len(list(folder.iterdir()))) == (results.rows, 1 + 3)
    assert "Contact sheet" in (again.folder / "report.html").read_text(encoding="utf-8")
    assert texture("train", small[0], "--cache", folder / "notes.json/no", "--repeats", 1).rows == results.rows


def test_both_papers_train_as_rivals_and_the_model_scores(texture, small, tmp_path, read_csv):
    cheap = ["--repeats", 1, "--folds", 2, "--rounds", 2, "--trials", 12]
    results = texture("train", small[0], "--pipeline", "cui", "--rivals", "ensemble,kavya", *cheap)
    assert results.summary["rivals"].keys() == {"ensemble", "kavya"}
    assert results.summary["rivals"]["ensemble"]["auc"] > 0.9
    assert len(results.summary["fitted"]["case against control"]["Ballot"]) == 11
    assert "glcm_energy_45" in read_csv(results.folder / "features.csv")[0]
    scored = texture("score", "--cohort", small[0], "--model", results.folder / "model.bonerisk")
    assert (scored.summary["evaluation"], all(row["in_training"] for row in scored.rows)) == ("apparent", True)
    coarser = texture("score", tmp_path / "p0.nrrd", "--spacing", 0.12, "--model", results.folder / "model.bonerisk")
    assert "pixels are coarser" in coarser.rows[0]["doubt"]
    assert results.summary["limits"]["region_pixels"] == [0.8 * 80**2, 1.25 * 80**2]


def test_three_classes_are_reported_pair_by_pair(texture, tmp_path):
    table, _ = save_cohort(tmp_path, {"normal": [0] * 5, "osteopenia": [0.6] * 5, "osteoporosis": [1.2] * 5}, 100)
    results = texture("train", table, "--classes", "normal,osteopenia,osteoporosis", "--repeats", 1)
    assert [pair["auc"] > 0.8 for pair in results.summary["pairs"]] == [True] * 3
    assert {row["predicted"] for row in results.rows} == {"normal", "osteopenia", "osteoporosis"}


def test_each_lumbar_pair_takes_its_own_preset(texture, tmp_path):
    table, _ = save_cohort(tmp_path, {"normal": [0] * 3, "osteopenia": [0.6] * 3, "osteoporosis": [1.2] * 3})
    cui = ["--pipeline", "cui", "--selection", "preset", "--trials", 3, "--repeats", 1, "--folds", 2]
    together = texture("train", table, "--classes", "normal,osteopenia,osteoporosis", "--pair-presets", *cui)
    model = load_model(together.folder / "model.bonerisk", "texture")
    assert [pair.scorer.preset for pair in model.pairs] == [LUMBAR_PRESETS[p.lower, p.higher] for p in model.pairs]
    grey = read_image(tmp_path / "p0.nrrd").voxels[0].astype(float)
    every = np.array([list(pipeline_features(grey, "cui", ModelSettings(pair_presets=True)).values())])
    for pair in model.pairs:
        own = pipeline_features(grey, "cui", ModelSettings(preset=pair.scorer.preset))
        assert dict(zip(pair.scorer.names, pair.scorer.traits(every)[0], strict=True)) == own
    assert texture("score", tmp_path / "p0.nrrd", "--model", together.folder / "model.bonerisk").rows[0]["in_training"]
    with pytest.raises(InputError, match="for three classes"):
        texture("train", save_cohort(tmp_path, {0: [0] * 3, 1: [1] * 3})[0], "--pair-presets", *cui)


def test_vertebrae_of_one_person_share_a_fold_and_a_bad_scan_becomes_a_row(texture, tmp_path):
    table, rows = save_cohort(tmp_path, {0: [0] * 4, 1: [1] * 4}, size=230)
    (tmp_path / "p0.nrrd").write_text("broken")
    points = np.array([[(x, top + y) for y in (0, 110) for x in (170, 110, 50)] for top in (2, 116)], float)
    spines = [Landmarks(row["subject"], ("L1", "L2"), points) for row in rows[:-1]]
    spines.append(Landmarks("p7", ("L1", "L2", "L3"), np.vstack([points, points[:1] + 500])))
    write_landmarks(tmp_path / "spines.csv", spines)
    results = texture("train", table, "--region", tmp_path / "spines.csv", "--repeats", 2)
    good = [row for row in results.rows if not row["error"]]
    assert [subject for subject, _ in results.failures] == ["p0", "p7 L3"]
    assert [(row["subject"], row["level"]) for row in (results.rows[0], results.rows[-1])] == [
        ("p0", None),
        ("p7", "L3"),
    ]
    assert [row["level"] for row in good] == ["L1", "L2"] * 7
    assert [row["folds"] for row in good[::2]] == [row["folds"] for row in good[1::2]]
    model = texture("train", table, "--region", tmp_path / "spines.csv", "--levels", "L2", "--repeats", 1).folder
    scored = texture(
        "score", tmp_path / "p1.nrrd", "--region", tmp_path / "spines.csv", "--model", model / "model.bonerisk"
    )
    assert [row["level"] for row in scored.rows] == ["L2"]


def test_one_image_under_two_subjects_is_refused(texture, small, tmp_path):
    (tmp_path / "p1.nrrd").write_bytes((tmp_path / "p0.nrrd").read_bytes())
    with pytest.raises(InputError, match="p0 and p1 have the very same scan"):
        texture("train", small[0])


def test_a_model_names_nobody(texture, small, tmp_path):
    with zipfile.ZipFile(texture("train", small[0]).folder / "model.bonerisk") as model:
        text = model.read("model.json").decode()
    assert tmp_path.name not in text
    assert '"p1' not in text


@pytest.mark.parametrize(
    ("model", "score"), [("ensemble-1", -0.2521), ("cui-1", -0.1569), ("kavya-1", 0.475), ("ensemble-2", 0.4204)]
)
def test_a_kept_model_scores_as_it_did(texture, model, score):
    (row,) = texture("score", KEPT / "synthetic.png", "--spacing", 0.1, "--model", KEPT / f"{model}.bonerisk").rows
    assert row["score"] == pytest.approx(score, abs=1e-3)


def test_real_radiographs_of_every_kind(texture, shared, tmp_path):
    dicom = sorted((shared / "data/formats/dicom_radiograph").iterdir())
    for path in (shared / "data/radiograph/lateral_lumbar.jpg", shared / "data/radiograph/knee.png", *dicom):
        image = read_image(path)
        mask = np.zeros(image.shape, bool)
        row, column = np.array(image.shape[1:]) // 2
        mask[:, row - 45 : row + 45, column - 45 : column + 45] = True
        write_image(tmp_path / "mask.nrrd", image.with_voxels(mask))
        (found,) = texture("measure", path, "--region", tmp_path / "mask.nrrd").rows
        assert 2 < found["fd_mean"] < 3.1, path.name
    assert "less a blank" in texture("measure", shared / "data/radiograph/knee.png", "--no-maps").rows[0]["notes"]


def test_the_heel_radiographs_give_the_documented_auc_and_no_doubts(texture, shared, read_csv):
    results = texture("train", shared / "data/radiograph/tcb/cohort.csv")
    assert (results.summary["scans"], results.summary["auc"]) == (116, pytest.approx(0.68, abs=0.03))
    rows = read_csv(results.folder / "features.csv")
    rows = [{column.name: float(row[column.name] or "nan") for column in CONDITIONS} for row in rows]
    for known, new in (
        (rows[::2], rows[1::2]),
        (rows[1::2], rows[::2]),
        (rows[:58], rows[58:]),
        (rows[58:], rows[:58]),
    ):
        assert not any(doubt(row, limits_of(known, "ensemble")) for row in new)
