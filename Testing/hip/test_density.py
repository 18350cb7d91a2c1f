"""Calibration, densities and the T-score, against known answers."""

import re
from dataclasses import replace

import numpy as np
import pytest

from bonerisk.errors import InputError
from bonerisk.grid import bounding_box, resample
from bonerisk.hip import HipSettings, measure, synthetic
from bonerisk.hip.anatomy import NECK, Anatomy
from bonerisk.hip.calibration import calibrate, fit_rods, fit_tissues, stored_unit
from bonerisk.hip.densities import t_score, who_class
from bonerisk.hip.projection import project
from bonerisk.hip.rods import find_rods
from bonerisk.image import Image, Segment, Segmentation
from bonerisk.io import read_image
from hips import ANKLE_RODS, real

RODS = HipSettings(rods=synthetic.ROD_DENSITIES, material="HA")
TISSUE_HU = (-100, -1000, 40, 1200, 45)


def phantom_scan(values, plastic=10):
    y, x = np.indices((90, 200))
    section = np.where((abs(y - 50) < 18) & (abs(x - 100) < 85), plastic, -1000)
    for number, value in enumerate(values):
        section[np.hypot(x - 46 - 36 * number, y - 50) < 9] = value
    return Image(section + np.random.default_rng(0).normal(0, 8, (12, 90, 200)), (1, 1, 3))


def test_rods_give_their_line():
    assert fit_rods([0, 75, 150], [5, 110, 215], "HA")(285) == pytest.approx(200)
    mineral, water = np.array([-51.8, -53.4, 58.9, 157.0, 375.8]), (1012.2, 1057.0, 1103.6, 1119.5, 923.2)
    mindways = fit_rods(mineral, 1.6 * mineral - 1000 + water, "K2HPO4", water)
    assert mindways(200) == pytest.approx(144.94, abs=0.01)
    assert "R²" in fit_rods([0, 50, 100, 200], [10, 70, 165, 250], "HA").notes[0]


@pytest.mark.parametrize("values", [(10, 70, 130, 250), (250, 130, 70, 10)], ids=["in order", "from the other end"])
def test_a_separate_phantom_with_a_rod_that_cannot_be_seen(phantom, values):
    scale = calibrate(phantom.scan, HipSettings(rods="0,50,100,200", material="K2HPO4"), phantom=phantom_scan(values))
    assert scale(190) == pytest.approx(150, abs=1)
    assert (scale.unit, scale.method) == ("mg-k2hpo4", "phantom")


def test_swapped_rods_and_another_protocol_are_refused(phantom):
    settings, rods = HipSettings(rods="0,100,50,200", material="HA"), phantom_scan((10, 70, 130, 250), -60)
    with pytest.raises(InputError, match="swapped"):
        calibrate(phantom.scan, settings, phantom=rods)
    with pytest.raises(InputError, match="tube voltage"):
        calibrate(
            replace(phantom.scan, acquisition={"kvp": 80}), settings, phantom=replace(rods, acquisition={"kvp": 120})
        )


def test_the_real_phantom_is_found(shared):
    rods = find_rods(read_image(shared / "data/hip/phantom_ankle_ct.nrrd"), np.array(ANKLE_RODS["densities"]))
    assert np.linalg.norm(rods.centres - ANKLE_RODS["centres"], axis=1).max() < 2
    np.testing.assert_allclose(rods.values, ANKLE_RODS["values"], atol=10)


@pytest.mark.parametrize("name", ["002 left", "003 left"])
def test_vessels_and_bones_are_no_rods(shared, name):
    with pytest.raises(InputError, match="No row of 3"):
        calibrate(real(shared, name).scan, RODS)


def test_internal_calibration(shared):
    log = (shared / "data/hip/internal_calibration_log.txt").read_text()
    facts = fit_tissues([float(mean) for mean in re.findall(r"(\S+) +\S+ +\d+ \[used\]", log)]).facts
    assert (facts["energy_kev"], facts["r_squared"]) == pytest.approx((97, 0.998965), abs=1e-6)


def test_tissues_come_from_named_segments():
    names = ("Subcutaneous fat", "Air", "Aorta", "Cortical bone", "Psoas muscle")
    labels = np.arange(1, 6)[:, None, None] * np.ones((5, 4, 4), int)
    scan = Image(np.array(TISSUE_HU)[labels - 1], (1, 1, 1))
    segments = tuple(Segment(label, name, (1, 1, 1)) for label, name in enumerate(names, 1))
    scale = calibrate(scan, HipSettings(), tissues=Segmentation(scan.with_voxels(labels), segments))
    assert (scale.facts["energy_kev"], scale.facts["r_squared"]) == pytest.approx((98, 0.99756), abs=1e-5)
    np.testing.assert_allclose(scale([0, 200, 1000]), [36.4, 149.8, 938.0], atol=0.05)
    with pytest.raises(InputError, match="lack a segment named muscle"):
        calibrate(scan, HipSettings(), tissues=Segmentation(scan.with_voxels(labels), segments[:4]))
    with pytest.raises(InputError, match="Contrast agent"):
        fit_tissues((-100, -1000, 220, 1200, 45))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"rods": "0,75,150"}, "which mineral"),
        ({"slope": 0.7, "material": "HA"}, "both --slope and --intercept"),
        ({"rods": "0,75", "tissue_hu": TISSUE_HU, "material": "K2HPO4"}, "one calibration"),
        ({"tissue_hu": "1,2,3"}, "five values"),
        ({"dxa_neck": "1.02"}, "slope and an intercept"),
    ],
)
def test_an_incomplete_calibration_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        HipSettings(**values)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.8, 0.8, 3)])
def test_areal_density_of_a_slab_and_a_cylinder(spacing):
    grid = Image(np.zeros((80 / np.array(spacing)).astype(int)[::-1]), spacing, (-39.5, -39.6, -39.5))
    points, axis = grid.points(np.moveaxis(np.indices(grid.shape), 0, -1)), np.array([0.8, 0, -0.6])
    anatomy = Anatomy(-25 * axis, 23, np.zeros(3), 700, 30 * axis, np.array([0, 0, 1.0]), 100)
    cylinder = np.linalg.norm(np.cross(points, axis), axis=-1) < 15
    seen = project(grid.with_voxels(np.full(grid.shape, 300.0)), cylinder, anatomy, "left")
    assert seen.areal[seen.regions == NECK].mean() == pytest.approx(0.7069, rel=0.03)
    seen = project(grid.with_voxels(np.full(grid.shape, 200.0)), abs(points[..., 1]) < 15, anatomy, "right")
    assert np.nanmedian(seen.areal) == pytest.approx(0.6, rel=0.02)


def test_t_scores():
    assert t_score(0.7069, "neck") == pytest.approx(-1.26, abs=0.005)
    assert [who_class(t_score(areal, "neck")) for areal in (0.738, 0.559, 0.558)] == [
        "normal",
        "low bone mass",
        "osteoporosis",
    ]


def test_rods_in_the_scan_give_bmd_and_a_conversion_a_t_score(pelvis):
    (hip,) = measure(pelvis[0], replace(RODS, side="left", dxa_neck=(1.1, 0.05)))
    row = hip.row
    assert row["neck_vbmd_mg_cm3"] == pytest.approx((row["neck_mean_hu"] - 5) / 1.4, abs=2)
    assert row["neck_bmc_g"] == pytest.approx(row["neck_vbmd_mg_cm3"] * row["neck_volume_cm3"] / 1000)
    assert row["neck_volume_cm3"] == pytest.approx(15 * row["neck_area_mm2"] / 1000, rel=0.1)
    assert row["neck_t_score"] == pytest.approx((1.1 * row["neck_abmd_g_cm2"] + 0.05 - 0.858) / 0.12, abs=1e-3)
    assert "total_t_score" not in row
    # The socket's wall is 13 mm beyond the head.
    assert row["hip_axis_length_mm"] - row["femoral_axis_length_mm"] == pytest.approx(13, abs=2)


def test_nothing_uncalibrated_is_called_bmd(phantom):
    (hip,) = measure(phantom.scan, HipSettings(dxa_neck=(1, 0)))
    assert not [name for name in hip.row if re.search("bm[dc]|t_score", name)]
    assert "not calibrated" in hip.notes[0]
    (dense,) = measure(replace(phantom.scan, unit="mg-ha"))
    assert np.isnan(dense.row["neck_mean_hu"])
    assert dense.row["neck_vbmd_mg_cm3"] == pytest.approx(hip.row["neck_mean_hu"])


def test_hu_must_be_confirmed_by_air_or_fat(phantom, pelvis):
    for scan in (phantom.scan, pelvis[0]):
        unstated = replace(scan, unit="grey")
        assert stored_unit(unstated) == "hu"
        assert stored_unit(replace(unstated, voxels=0.8 * scan.voxels)) == "grey"


@pytest.mark.parametrize("name", ["002 right", "003 left"])
def test_the_tightest_crop_of_a_real_ct_is_known_as_hu_and_its_densities_are_not(shared, name):
    case = real(shared, name)
    crop = case.scan.crop(bounding_box(resample(case.truth, case.scan, order=0).voxels, (1, 3, 3)))
    assert [stored_unit(replace(crop, voxels=crop.voxels / slope)) for slope in (1, 1.2)] == ["hu", "grey"]
