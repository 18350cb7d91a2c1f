from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from bonerisk.errors import InputError
from bonerisk.grid import match_labels
from bonerisk.imaging.blocks import coarsened
from bonerisk.io import read_image, read_mask, write_image
from bonerisk.trabecular import TrabecularSettings, measure
from bonerisk.trabecular.clinical import Protocol, compare, simulate
from bonerisk.trabecular.clinical.correction import Correction, Line
from bonerisk.trabecular.wholebone.synthetic import long_bone

SCANNER = ("--blur-fwhm", "0.4,0.4,0.5", "--marrow", 0, "--bone", 1800)


@pytest.fixture(scope="module")
def study(tmp_path_factory, bonerisk, plates):
    """Six simulated pairs, of which five are compared by Otsu's method."""
    folder = tmp_path_factory.mktemp("pairs")
    for number, bv_tv in enumerate((0.12, 0.16, 0.24, 0.28, 0.32, 0.2)):
        write_image(folder / f"bone{number}.nrrd", plates(bv_tv, seed=number))
    known = [folder / f"bone{number}.nrrd" for number in range(5)]
    bonerisk("trabecular", "simulate", *known, "--turn", "--jobs", 1, "--out", folder / "scans")
    bonerisk("trabecular", "simulate", folder / "bone5.nrrd", "--turn", "--seed", 3, "--out", folder / "new")
    table = folder / "scans/pairs.csv"
    bonerisk("trabecular", "compare", "--cohort", table, "--method", "otsu", "--jobs", 1, "--out", folder / "compared")
    return folder


def test_a_pair_is_registered_and_judged_by_every_method(study, bonerisk, read_csv, tmp_path):
    results = bonerisk(
        "trabecular", "compare", study / "new/simulated.nrrd", study / "bone5.nrrd", *SCANNER, "--out", tmp_path
    )
    rows = {row["method"]: row for row in read_csv(tmp_path / "results.csv")}
    assert list(rows) == ["restore", "otsu", "arg", "fch", "half-maximum", "laplace-hamming", "reference"]
    assert float(rows["restore"]["bv_tv"]) == pytest.approx(float(rows["reference"]["bv_tv"]), rel=0.05)
    assert float(rows["restore"]["dice"]) > 0.1 + max(float(rows[name]["dice"]) for name in ("otsu", "arg", "fch"))

    found, true = (sitk.ReadTransform(str(folder / "transform.tfm")) for folder in (tmp_path, study / "new"))
    point = read_image(study / "bone5.nrrd").origin
    assert found.TransformPoint(point) == pytest.approx(true.TransformPoint(point), abs=0.049)
    fitted = results.summary["fitted_scanner"]
    assert fitted["blur_fwhm"] == pytest.approx((0.4, 0.4, 0.5), rel=0.2)
    assert (fitted["marrow"], fitted["bone"]) == pytest.approx((0, 1800), abs=90)

    ours, theirs = (read_image(tmp_path / f"{name}.seg.nrrd").voxels > 0 for name in ("restore", "reference"))
    assert 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) == pytest.approx(
        float(rows["restore"]["dice"]), abs=0.02
    )


def test_restore_never_takes_its_inputs_from_the_reference(plates):
    reference = plates()
    result = compare(simulate(reference, Protocol()).scan, reference)
    assert "restore" not in result.specimens
    assert not any(specimen.images for specimen in (result.reference, *result.specimens.values()))
    assert any(note.startswith("restore was left out") for note in result.notes)


def test_a_cortex_that_only_the_scan_shows_stays_out_of_the_common_region():
    shape = {"radius": 3.6, "flare": 0, "length": 3.6, "voxel_size": 0.08, "seed": 6}
    bone, labels = long_bone(wall=1.0, **shape)
    # The same plates, which run on into the cube's corners where the scan has cortex.
    reference = long_bone(wall=0, **shape)[0].crop(np.s_[:, 32:96, 32:96])
    scan = simulate(bone, Protocol(blur_fwhm=0.3, voxel_size=0.12, slice_thickness=0)).scan
    settings = TrabecularSettings(method="restore", blur_fwhm=0.3, marrow=0, bone=1800)
    result = compare(scan, reference, settings=settings)
    assert np.mean(match_labels(bone.with_voxels(labels), scan)[result.region.voxels] == 2) < 0.005
    assert result.rows[0]["bv_tv"] == pytest.approx(result.rows[1]["bv_tv"], rel=0.06)


def test_a_cohort_gives_agreement_that_its_rows_bear_out(study, read_csv):
    rows = read_csv(study / "compared/results.csv")
    ours, theirs = (np.array([float(r["bv_tv"]) for r in rows if r["method"] == m]) for m in ("otsu", "reference"))
    (row,) = (row for row in read_csv(study / "compared/agreement.csv") if row["index"] == "bv_tv")
    assert float(row["r"]) == pytest.approx(np.corrcoef(ours, theirs)[0, 1])
    assert float(row["r_low"]) < float(row["r"]) < float(row["r_high"])
    assert float(row["limit_high"]) == pytest.approx((ours - theirs).mean() + 1.96 * (ours - theirs).std(ddof=1))
    assert "Bland–Altman" in (study / "compared/report.html").read_text(encoding="utf-8")


def test_a_saved_correction_brings_a_new_scan_nearer_the_truth(study, bonerisk, tmp_path):
    truth = read_image(study / "bone5.nrrd")
    write_image(tmp_path / "scan.nrrd", simulate(truth, Protocol(seed=7)).scan)
    arguments = (
        "trabecular",
        "correct",
        tmp_path / "scan.nrrd",
        "--correction",
        study / "compared/correction.bonerisk",
    )
    (row,) = bonerisk(*arguments, "--out", tmp_path / "out").rows
    assert row["method"] == "otsu"
    assert abs(row["corrected_bv_tv"] - truth.voxels.mean()) < abs(row["bv_tv"] - truth.voxels.mean()) / 3
    with pytest.raises(InputError, match="the correction holds for"):
        bonerisk(*arguments, "--spacing", 0.3, "--out", tmp_path / "coarse")
    with pytest.raises(InputError, match="has nothing for fch"):
        bonerisk(*arguments, "--method", "fch", "--out", tmp_path / "other")


def test_a_correction_takes_the_marrow_level_of_a_new_scan(study, bonerisk, tmp_path):
    settings = TrabecularSettings(blur_fwhm=(0.4, 0.4, 0.5), marrow=0, bone=1800, sensitivity=False).as_dict()
    unchanged = Correction({"restore": {"bv_tv": Line(1, 0, 0, 1, 0)}}, settings, Protocol().voxel_size)
    (tmp_path / "correction").write_bytes(unchanged.to_bytes())
    truth = read_image(study / "bone5.nrrd")
    write_image(tmp_path / "fatty.nrrd", simulate(truth, Protocol(marrow=-100)).scan)
    arguments = (tmp_path / "fatty.nrrd", "--correction", tmp_path / "correction", "--marrow=-100")
    (row,) = bonerisk("trabecular", "correct", *arguments, "--out", tmp_path / "out").rows
    assert row["corrected_bv_tv"] == pytest.approx(truth.voxels.mean(), rel=0.04)


def test_bad_pairs_are_named(study, bonerisk, tmp_path):
    scan, reference = study / "new/simulated.nrrd", study / "bone5.nrrd"
    write_image(tmp_path / "sizeless.nrrd", replace(read_image(reference), has_spacing=False))
    for inputs, words in (
        ([scan], "Give a scan and its reference"),
        ([reference, scan], "clinical scan first"),
        ([scan, tmp_path / "sizeless.nrrd"], "--reference-spacing"),
    ):
        with pytest.raises(InputError, match=words):
            bonerisk("trabecular", "compare", *inputs, "--out", tmp_path / "out")
        assert not (tmp_path / "out").exists()


def test_by_default_a_limb_is_split_and_restored(bonerisk, read_csv, tmp_path):
    bone, labels = long_bone(radius=4, wall=1.2, flare=0, length=3.6, voxel_size=0.08, seed=2)
    write_image(tmp_path / "limb.nrrd", simulate(bone, Protocol(voxel_size=(0.12, 0.12, 0.2))).scan)
    (row,) = bonerisk("trabecular", "measure", tmp_path / "limb.nrrd", "--out", tmp_path / "out").rows
    assert (row["method"], row["apparent"]) == ("restore", 0)
    found = read_mask(tmp_path / "out/compartments.seg.nrrd", bone, "Trabecular compartment")
    assert found[labels == 1].mean() > 0.9
    assert row["bv_tv"] == pytest.approx(bone.voxels[found].mean(), rel=0.1)
    assert row["bv_tv_low"] < bone.voxels[found].mean() < row["bv_tv_high"]
    assert row["ct_th_mm"] == pytest.approx(1.2, rel=0.05)
    assert row["ct_po"] is None
    assert len(read_csv(tmp_path / "out/sensitivity.csv")) == 6


@pytest.mark.parametrize(("blur", "apparent"), [(0.1, 0), (0.5, 1)])
def test_in_fine_voxels_the_blur_decides_whether_figures_are_apparent(plates, blur, apparent):
    scan = simulate(plates(), Protocol(blur_fwhm=blur, voxel_size=0.08, slice_thickness=0)).scan
    assert measure(scan, settings=TrabecularSettings(maps=False)).row["apparent"] == apparent


def test_voxels_of_clinical_size_come_with_a_warning():
    bone, _ = long_bone(radius=5, flare=0, length=4.8, voxel_size=0.1)
    specimen = measure(coarsened(bone, 0.8), settings=TrabecularSettings(maps=False))
    assert any("Tb.Th is unresolved" in note for note in specimen.notes)
    assert specimen.row["apparent"] == 1


def test_a_correction_of_the_first_format_still_applies(study, bonerisk, tmp_path):
    kept = Path(__file__).parent / "models/correction-1.bonerisk"
    (row,) = bonerisk(
        "trabecular", "correct", study / "new/simulated.nrrd", "--correction", kept, "--out", tmp_path
    ).rows
    assert row["corrected_bv_tv"] == pytest.approx(row["bv_tv"] / 2 - 0.05)
