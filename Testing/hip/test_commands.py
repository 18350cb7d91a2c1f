"""The hip commands, from files to files."""

import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from bonerisk.errors import InputError
from bonerisk.hip import enrolment, synthetic
from bonerisk.hip.demo import run_demo
from bonerisk.hip.scoring import open_model
from bonerisk.image import Segment, Segmentation
from bonerisk.imaging.motions import carry, moved
from bonerisk.io import read_image, read_labels, write_image
from bonerisk.io.records import write_table
from bonerisk.io.transforms import transform_text
from bonerisk.study.settings import StudySettings

KEPT = Path(__file__).parent / "models/library-1.bonerisk"
MIRROR = np.diag([-1.0, 1, 1, 1])
LINE = [f"--{name}={value}" for name, value in synthetic.CALIBRATION.items()]
QUICK = [*LINE, "--library-voxel=2", "--repeats=1", "--map-permutations=200", "--jobs=1"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return run_demo(StudySettings(out=str(tmp_path_factory.mktemp("demo"))))


@pytest.fixture(scope="module")
def example(demo):
    return demo.folder / "example"


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        write_image(tmp_path / name, content)
        return tmp_path / name

    return save


@pytest.fixture
def retrain(demo, bonerisk, read_csv, tmp_path, monkeypatch):
    """Train again on the demo's table after an edit, and return the results with the subjects that were registered."""
    table, original = demo.folder / "example/cohort.csv", enrolment._register
    rows, registered = read_csv(table), []

    def counted(scan, *arguments, **keywords):
        registered.append(scan.subject)
        return original(scan, *arguments, **keywords)

    def run(edit, *options):
        write_table(table, edit([dict(row) for row in rows]))
        return bonerisk("hip", "train", table, *QUICK, *options, "--out", tmp_path / "again", "--overwrite"), registered

    shutil.copytree(demo.folder, tmp_path / "again", ignore=shutil.ignore_patterns("example"))
    monkeypatch.setattr(enrolment, "_register", counted)
    yield run
    write_table(table, rows)


def test_measure_writes_both_femurs_on_the_scans_grid(example, bonerisk, read_csv, tmp_path):
    bonerisk("hip", "measure", example / "pelvis.nrrd", "--rods", "0,75,150", "--material", "HA", "--out", tmp_path)
    rows = read_csv(tmp_path / "results.csv")
    assert [(row["subject"], row["side"], row["unit"]) for row in rows] == [
        ("pelvis", "left", "mg-ha"),
        ("pelvis", "right", "mg-ha"),
    ]
    scan, regions = read_image(example / "pelvis.nrrd"), read_labels(tmp_path / "regions.seg.nrrd")
    (neck,) = (segment.label for segment in regions.segments if segment.name == "Right neck")
    assert scan.voxels[regions.labels.voxels == neck].mean() == pytest.approx(float(rows[1]["neck_mean_hu"]))
    assert [s.name for s in read_labels(tmp_path / "femur.seg.nrrd").segments] == ["Left femur", "Right femur"]
    assert "Simulated DXA" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("options", "column"), [((), "neck_mean_grey"), (("--unit=mg-ha",), "neck_vbmd_mg_cm3")])
def test_what_is_not_in_hu_is_never_called_so(phantom, saved, bonerisk, read_csv, tmp_path, options, column):
    scan = saved("density.nrrd", replace(phantom.scan, voxels=phantom.scan.voxels // 2, unit="grey"))
    results = bonerisk("hip", "measure", scan, *options, "--out", tmp_path / "out")
    (row,) = read_csv(tmp_path / "out/results.csv")
    assert row["neck_mean_hu"] == ""
    assert float(row[column]) == pytest.approx(358 / 2, rel=0.03)
    assert "HU" not in {shown.unit for shown in results.columns}
    assert "(HU)" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_a_mask_among_many_is_taken_by_its_name_and_kept_as_it_is(pelvis, saved, bonerisk, tmp_path):
    scan, labels = pelvis
    names = ("femur_left", "femur_right", "urinary_bladder")
    others = np.where(labels, labels, 3 * (scan.voxels > 400)).astype(np.uint8)
    parts = Segmentation(
        scan.with_voxels(others), tuple(Segment(n, name, (1, 1, 1)) for n, name in enumerate(names, 1))
    )
    options = "--mask", saved("all.seg.nrrd", parts), "--side", "right", "--out", tmp_path / "out"
    bonerisk("hip", "measure", saved("ct.nrrd", scan), *options)
    np.testing.assert_array_equal(read_labels(tmp_path / "out/femur.seg.nrrd").labels.voxels > 0, labels == 2)


def test_a_cohort_row_brings_its_own_line_and_a_bad_scan_spoils_nothing(example, bonerisk, tmp_path):
    hip = {"image": example / "hip.nrrd", "slope": 0.5, "intercept": 10, "material": "K2HPO4"}
    write_table(
        tmp_path / "cohort.csv", [{"subject": "a", "side": "right", **hip}, {"subject": "b", "side": "left", **hip}]
    )
    results = bonerisk("hip", "measure", "--cohort", tmp_path / "cohort.csv", "--jobs=1", "--out", tmp_path / "out")
    good, bad = results.rows
    assert good["neck_vbmd_mg_cm3"] == pytest.approx(good["neck_mean_hu"] / 2 + 10)
    assert "side is wrong" in bad["error"]


def test_a_cohort_row_brings_its_own_phantom(example, bonerisk, tmp_path):
    write_table(
        tmp_path / "cohort.csv", [{"subject": "a", "image": example / "hip.nrrd", "phantom": example / "pelvis.nrrd"}]
    )
    options = "--cohort", tmp_path / "cohort.csv", "--rods=0,75,150", "--material=HA", "--out", tmp_path / "out"
    (row,) = bonerisk("hip", "measure", *options).rows
    assert row["neck_vbmd_mg_cm3"] == pytest.approx((row["neck_mean_hu"] - 5) / 1.4, rel=0.015)


def test_a_cohort_row_brings_its_own_unit_and_voxel_size(phantom, saved, bonerisk, tmp_path):
    row = {"subject": "a", "unit": "mg-ha", "spacing": "1.5,1.5,2"}
    write_table(tmp_path / "cohort.csv", [row | {"image": saved("a.nrrd", replace(phantom.scan, spacing=(1, 1, 1)))}])
    (measured,) = bonerisk("hip", "measure", "--cohort", tmp_path / "cohort.csv", "--out", tmp_path / "out").rows
    assert measured["calibration"] == "file"
    assert measured["head_diameter_mm"] == pytest.approx(47, abs=1.5)


def test_align_writes_the_mirroring_transform_as_itk_reads_it(phantom, saved, bonerisk, tmp_path):
    motion = MIRROR.copy()
    motion[:3, 3] = 400, -30, 55
    pair = saved("moved.nrrd", moved(phantom.scan, motion)), "--reference", saved("fixed.nrrd", phantom.scan)
    (row,) = bonerisk("hip", "align", *pair, "--side=right", "--reference-side=left", "--out", tmp_path / "a").rows
    assert row["passed"]
    assert row["mirrored"]
    transform = sitk.ReadTransform(str(tmp_path / "a/transform.tfm"))
    np.testing.assert_allclose(transform.TransformPoint((30, 5, -40)), carry(motion, np.array([30, 5, -40])), atol=0.2)

    motion[1, 3] += 14
    (tmp_path / "own.tfm").write_text(transform_text(motion))
    judged = bonerisk("hip", "align", *pair, "--start", tmp_path / "own.tfm", "--no-refine", "--out", tmp_path / "b")
    assert not judged.rows[0]["passed"]
    assert "Dice" in judged.failures[0][1]
    np.testing.assert_allclose(judged.summary["matrix"], motion)


def test_noise_is_a_failed_registration_and_gets_no_score(demo, example, phantom, saved, bonerisk, read_csv, tmp_path):
    noise = saved(
        "noise.nrrd", replace(phantom.scan, voxels=np.random.default_rng(0).normal(0, 300, phantom.scan.shape))
    )
    assert bonerisk("hip", "align", noise, "--reference", example / "hip.nrrd", "--out", tmp_path / "a").failures
    (row,) = read_csv(tmp_path / "a/results.csv")
    assert row["passed"] == "0"
    assert "noise" in row["error"]
    with pytest.raises(InputError, match="noise"):
        bonerisk("hip", "score", noise, "--model", demo.folder / "model.bonerisk", *LINE, "--out", tmp_path / "b")
    assert not (tmp_path / "b").exists()


def test_training_beats_neck_bmd_finds_the_lesion_and_says_what_it_saved(demo):
    summary = json.loads((demo.folder / "summary.json").read_text(encoding="utf-8"))
    assert summary["evaluation"] == "cross-validated"
    assert summary["auc"] > summary["rivals"]["neck BMD"]["auc"]
    assert np.linalg.norm(summary["significance"]["peak_mm"] - synthetic.Build().lesion_centre) < 10
    assert summary["significance"]["peak_t"] < -summary["significance"]["t_limit"]
    assert "synthetic data" in summary["notes"][0]
    assert "patient data" in summary["notes"][1]
    assert len(demo.rows) == 12
    assert all(row["passed"] and np.isfinite(row["delta_mi"]) for row in demo.rows)
    assert b"synthetic-" not in zipfile.ZipFile(demo.folder / "model.bonerisk").read("model.json")


def test_a_new_row_is_the_only_one_registered_though_it_is_too_short_for_an_angle(retrain, example, saved):
    short = saved("short.nrrd", read_image(example / "hip.nrrd").crop(np.s_[24:, :, :]))
    added = {"subject": "new", "image": short, "side": "right", "label": "control", "unit": "hu"}
    results, registered = retrain(lambda rows: [*rows, added], "--combiner=mi", "--weighting=selected", "--apparent")
    assert registered == ["new"]
    assert (results.rows[-1]["subject"], results.rows[-1]["neck_shaft_angle_deg"]) == ("new", None)
    assert [row["delta_mi"] for row in results.rows] == [-row["score"] for row in results.rows]
    assert {row["evaluation"] for row in results.summary["apparent"]} == {"apparent"}


def test_fracture_types_as_classes_and_a_covariate(retrain):
    def edit(rows):
        cases = [row for row in rows if row["label"] == "fracture"]
        for number, row in enumerate(cases):
            row["label"] = ("neck", "trochanteric")[number % 2]
        return [row | {"age": 60 + number % 5} for number, row in enumerate(rows)]

    results, registered = retrain(edit, "--classes=control,trochanteric,neck", "--covariates=age")
    assert not registered
    assert ("trochanteric", "neck") in [(pair["control"], pair["case"]) for pair in results.summary["pairs"]]
    assert {"score_image", "score_covariates"} <= results.rows[0].keys()


def test_mixed_units_are_refused(retrain):
    with pytest.raises(InputError, match="Units are never mixed"):
        retrain(lambda rows: [*rows[:-1], rows[-1] | {"material": "K2HPO4"}])


def test_a_mirrored_copy_scores_as_the_original(demo, example, saved, bonerisk, tmp_path):
    mirrored = saved("mirrored.nrrd", moved(read_image(example / "hip.nrrd"), MIRROR))
    model = "--model", demo.folder / "model.bonerisk"
    scans = example / "hip.nrrd", mirrored, example / "scans/synthetic-05.nrrd"
    right, left, known = bonerisk("hip", "score", *scans, *model, *LINE, "--jobs=1", "--out", tmp_path / "out").rows
    assert (right["side"], left["side"]) == ("right", "left")
    for name in ("score", "delta_sad", "delta_scv", "delta_mi", "neck_z"):
        assert left[name] == pytest.approx(right[name], rel=0.02, abs=1e-3)
    assert known["in_training"]
    assert not right["in_training"]
    # Against itself its SAD would be 0, and pull its class's mean down.
    sad = np.loadtxt(demo.folder / "pairwise_sad.csv", delimiter=",", skiprows=1, usecols=range(2, 14))[4]
    others = [n for n, row in enumerate(demo.rows) if row["label"] == "control" and n not in (0, 4)]
    assert known["sad_controls"] == pytest.approx(sad[others].mean())


def test_a_scan_in_another_unit_gets_no_score(demo, example, bonerisk, tmp_path):
    with pytest.raises(InputError, match="library is in mg HA/cm³ and this scan in HU"):
        bonerisk("hip", "score", example / "hip.nrrd", "--model", demo.folder / "model.bonerisk", "--out", tmp_path)


def test_the_real_implant_gets_no_score(shared, bonerisk, tmp_path):
    with pytest.raises(InputError, match="Metal"):
        bonerisk("hip", "score", shared / "data/hip/implant_ct.nii.gz", "--model", KEPT, "--out", tmp_path)


def test_a_kept_model_still_opens_and_scores_the_same(phantom, saved, bonerisk, tmp_path):
    model = open_model(KEPT)
    features = np.r_[
        -1, 330, 370, 47, 790, 127, np.linspace(60, 110, 8), np.linspace(0.1, 0.2, 8), np.linspace(1, 0.8, 8)
    ]
    assert model.scorer.decision_function(features[None])[0] == pytest.approx(10.44184466714813, abs=1e-9)
    (row,) = bonerisk("hip", "score", saved("hip.nrrd", phantom.scan), "--model", KEPT, "--out", tmp_path / "out").rows
    assert (row["score"], row["delta_sad"]) == pytest.approx((0.0773, 16.89), rel=0.05)
    assert np.nanmax(abs(read_image(tmp_path / "out/reference.nrrd").voxels)) > 500
