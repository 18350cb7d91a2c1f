from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io import read_image, read_labels, write_image
from bonerisk.study.settings import StudySettings
from bonerisk.trabecular import synthetic
from bonerisk.trabecular.demo import run_demo

STRUCTURE = [
    "bv_tv",
    "tb_th_mm",
    "tb_sp_mm",
    "tb_sc_mm",
    "tb_n_per_mm",
    "tb_nd_per_mm3",
    "tb_tm_per_mm3",
    "conn_d_per_mm3",
    "bs_bv_per_mm",
    "da",
]
BONE = synthetic.trabeculae((44, 44, 44), 8)


@pytest.fixture
def measure(bonerisk, tmp_path):
    return lambda *arguments, out="out": bonerisk("trabecular", "measure", *arguments, "--out", tmp_path / out)


@pytest.fixture
def saved(tmp_path):
    def save(name, image):
        write_image(tmp_path / f"{name}.nrrd", image)
        return tmp_path / f"{name}.nrrd"

    return save


def structure(results):
    return {name: results.rows[0][name] for name in STRUCTURE}


def test_the_demo_writes_the_table_the_segment_and_the_maps(tmp_path, read_csv):
    folder = run_demo(StudySettings(out=str(tmp_path / "demo"))).folder
    (row,) = read_csv(folder / "results.csv")
    assert (row["subject"], row["method"]) == ("cube", "otsu")
    assert all(float(row[name]) > 0 for name in (*STRUCTURE, "cnr"))
    assert [segment.name for segment in read_labels(folder / "bone.seg.nrrd").segments] == ["Bone"]
    assert "auto chose otsu" in (folder / "report.html").read_text(encoding="utf-8")

    for name, column in (
        ("thickness", "tb_th_mm"),
        ("separation", "tb_sp_mm"),
        ("bv_tv", "bv_tv"),
        ("anisotropy", "da"),
    ):
        values = sitk.GetArrayFromImage(sitk.ReadImage(folder / f"{name}.nrrd"))
        assert values[values > 0].mean() == pytest.approx(float(row[column]), rel=0.15), name


@pytest.mark.parametrize("method", ["otsu", "fch", "arg"])
@pytest.mark.parametrize("spacing", [(0.1, 0.1, 0.1), (0.1, 0.1, 0.15)])
def test_measuring_the_segment_again_gives_the_same_figures(measure, saved, method, spacing):
    scan = replace(synthetic.scan_of(BONE), spacing=spacing)
    region = saved("region", scan.with_voxels(synthetic.ball(44, 38, (2, 0, -1))))
    first = measure(saved("scan", scan), "--method", method, "--region", region)
    again = measure(first.folder / "bone.seg.nrrd", "--region", region, out="again")
    assert again.rows[0]["method"] == "binary"
    assert structure(again) == structure(first)


def test_a_whole_bones_compartments_can_be_given_back(measure, saved):
    tube = synthetic.rod(100, 84, (1, 0, 0)) & (~synthetic.rod(100, 64, (1, 0, 0)) | synthetic.lattice(100, 12, 4, 3))
    path = saved("bone", Image(tube[:48], (0.08,) * 3))
    first = measure(path)
    again = measure(path, "--region", first.folder / "compartments.seg.nrrd", out="again")
    assert structure(again) == structure(first)
    assert again.rows[0]["ct_th_mm"] == pytest.approx(first.rows[0]["ct_th_mm"], rel=0.02)
    assert measure(path, "--region", "ALL", out="all").rows[0]["bv_tv"] == pytest.approx(tube[:48].mean())


def test_auto_picks_one_method_for_a_cohorts_grey_scans(measure, saved, tmp_path):
    scans = [
        saved("fine", synthetic.scan_of(BONE, 0.02)),
        saved("coarse", synthetic.scan_of(BONE, 0.06)),
        saved("mask", synthetic.scan_of(BONE, 0.02, 0, 0)),
        tmp_path / "broken.nrrd",
    ]
    scans[-1].write_text("no image")
    results = measure(*scans, "--jobs", 1, "--no-maps")
    assert [row.get("method") for row in results.rows] == ["gauss", "gauss", "binary", None]
    assert "auto chose gauss" in results.summary["headline"]
    assert [path.name for path in (results.folder / "fine").iterdir()] == ["bone.seg.nrrd"]


@pytest.mark.parametrize("size", [0.06, 0.2])
def test_a_mask_has_no_say_in_the_cohorts_method(measure, saved, size):
    scans = [saved("grey", synthetic.scan_of(BONE, 0.02)), saved("mask", Image(BONE.astype(np.uint8), (size,) * 3))]
    assert [row["method"] for row in measure(*scans, "--jobs", 1, "--no-maps").rows] == ["otsu", "binary"]


def test_a_refused_scan_leaves_no_files(measure, saved, tmp_path):
    with pytest.raises(InputError, match="constant"):
        measure(saved("flat", Image(np.zeros((9, 9, 9)), (0.1,) * 3)))
    assert not (tmp_path / "out").exists()


def test_real_micro_ct(measure, shared):
    row = measure(shared / "data/trabecular/lhdl_uct.nrrd", "--no-maps").rows[0]
    assert (row["method"], row["threshold"]) == ("otsu", 84.5)
    assert row["bv_tv"] == pytest.approx(0.1864, abs=1e-4)
    # Between the lowest and the highest of three other programs.
    assert 0.188 < row["tb_th_mm"] < 0.225
    assert 0.635 < row["tb_sp_mm"] < 0.835


@pytest.mark.parametrize("calibration", [(), ("--slope", 1662.52405 / 8192, "--intercept", -398.609009)])
def test_real_hr_pqct_agrees_with_its_owners_segmentation(measure, shared, calibration):
    results = measure(shared / "data/trabecular/xct2_trab1240_native.nrrd", "--no-maps", *calibration)
    ours = read_image(results.folder / "bone.seg.nrrd").voxels > 0
    theirs = read_image(shared / "data/trabecular/xct2_trab1240_seg.nrrd").voxels > 0
    assert results.rows[0]["method"] == ("gauss" if calibration else "half-maximum")
    assert 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) > 0.85
