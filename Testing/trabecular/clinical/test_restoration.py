from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.filters import threshold_otsu

from bonerisk.errors import InputError
from bonerisk.grid import match_labels, respace
from bonerisk.image import Calibration, Image
from bonerisk.stats.agreement import dice
from bonerisk.trabecular import synthetic
from bonerisk.trabecular.clinical import (
    Protocol,
    Scanner,
    deconvolution,
    find_scanner,
    find_sensitivity,
    restore,
    restore_spacing,
    simulate,
    suits_restore,
)
from bonerisk.trabecular.clinical.scanner import FIT_WIDENING, FWHM_PER_SIGMA
from bonerisk.trabecular.clinical.settings import RestoreSettings
from bonerisk.trabecular.clinical.simulator import total_fwhm
from bonerisk.trabecular.methods.choice import choose_for_grey
from bonerisk.trabecular.settings import TrabecularSettings
from bonerisk.trabecular.structure.thickness import local_thickness
from bonerisk.trabecular.wholebone.synthetic import long_bone


def scanned(structure, protocol):
    scan = simulate(structure, protocol).scan
    return respace(scan, restore_spacing(scan), order=3), Scanner(total_fwhm(protocol), protocol.marrow, protocol.bone)


@pytest.fixture(scope="module")
def limb():
    """A scan of a bone with a thick cortex, and its trabecular compartment."""
    bone, labels = long_bone(wall=1.3, flare=0, length=4, voxel_size=0.08, seed=5)
    protocol = Protocol(blur_fwhm=0.4, voxel_size=(0.15, 0.15, 0.2), slice_thickness=0.6, marrow=-80, bone=1500)
    scan = simulate(bone, protocol).scan
    return scan, match_labels(bone.with_voxels(ndimage.binary_erosion(labels == 1, iterations=3, border_value=1)), scan)


@pytest.mark.parametrize(("bv_tv", "blur", "voxel"), [(0.12, 0.3, 0.1), (0.2, 0.5, 0.1), (0.28, 0.5, 0.2)])
def test_restore_keeps_the_volume_and_beats_a_threshold(plates, bv_tv, blur, voxel):
    truth = plates(bv_tv, seed=3)
    scan, scanner = scanned(truth, Protocol(blur_fwhm=blur, voxel_size=voxel, slice_thickness=0.2, marrow=-50))
    restored, thresholded = restore(scan, None, scanner).bone, scan.voxels > threshold_otsu(scan.voxels)
    seen = match_labels(truth, scan)
    assert restored.mean() == pytest.approx(truth.voxels.mean(), rel=0.04)
    assert dice(restored, seen) > dice(thresholded, seen) + 0.1
    true_thickness = local_thickness(truth.voxels, truth.step).mean
    ours, theirs = (abs(local_thickness(mask, scan.step).mean - true_thickness) for mask in (restored, thresholded))
    assert ours < theirs / 3


@given(st.integers(0, 19), st.integers(0, 2), st.floats(0.3, 0.6))
def test_blurred_layers_come_back_solid_up_to_the_faces(offset, axis, fwhm):
    layers = (np.arange(-40, 80) + offset) % 20 < 3
    blurred = ndimage.gaussian_filter1d(layers * 1.0, 10 * fwhm / FWHM_PER_SIGMA)
    truth, scan = (np.moveaxis(np.tile(line[40:-40], (16, 16, 1)), 2, axis) for line in (layers, blurred))
    scan = scan + np.random.default_rng(offset).normal(0, 0.01, scan.shape)
    assert dice(restore(Image(scan, (0.1,) * 3), None, Scanner((fwhm,) * 3, 0, 1)).bone, truth) > 0.9


def test_tiles_leave_no_seams_and_units_do_not_matter(plates, monkeypatch):
    scan, scanner = scanned(plates(), Protocol())
    whole = restore(scan, None, scanner).bone
    rescaled = restore(replace(scan, voxels=3 * scan.voxels - 500), None, replace(scanner, marrow=-500, bone=4900))
    assert dice(rescaled.bone, whole) > 0.995
    monkeypatch.setattr(deconvolution, "_TILE", 24)
    assert dice(restore(scan, None, scanner).bone, whole) > 0.95


@pytest.mark.parametrize(("marrow", "bone", "words"), [(900, 1800, "holds no bone"), (-900, -100, "nothing but bone")])
def test_levels_in_the_wrong_unit_are_refused(plates, marrow, bone, words):
    scan, scanner = scanned(plates(), Protocol())
    with pytest.raises(InputError, match=words):
        restore(scan, None, replace(scanner, marrow=marrow, bone=bone))


def test_blur_and_levels_are_measured_in_a_whole_bone(limb):
    scanner = find_scanner(*limb)
    assert scanner.blur_fwhm == pytest.approx((0.4, 0.4, 0.61), rel=0.15)
    assert scanner.bone == pytest.approx(1500, rel=0.03)
    assert abs(scanner.marrow + 80) < scanner.marrow_error < 40
    assert (scanner.bone_source, scanner.marrow_source) == ("cortex", "marrow spaces")


def test_the_blur_across_slices_comes_from_edges_that_face_that_way():
    z, y, x = np.ogrid[-40:40, -40:40, -40:40]
    shell = abs(np.sqrt(z**2 + y**2 + x**2) - 18) < 8
    values = ndimage.gaussian_filter(shell * 1000.0, np.array([0.7, 0.4, 0.4]) / 0.1 / FWHM_PER_SIGMA)
    values += np.random.default_rng(0).normal(0, 15, shell.shape)
    scanner = find_scanner(Image(values, (0.1,) * 3), None, RestoreSettings(marrow=0))
    assert scanner.blur_source == "edges"
    assert scanner.blur_fwhm == pytest.approx(FIT_WIDENING * np.array([0.4, 0.4, 0.7]), rel=0.1)


def test_what_a_bare_cube_cannot_tell_is_asked_for(plates):
    scan = simulate(plates(), Protocol()).scan
    with pytest.raises(InputError, match=r"--blur-fwhm.*--bone"):
        find_scanner(scan)
    calibrated = replace(scan, calibration=Calibration(2 / 3, 0))
    scanner = find_scanner(calibrated, None, RestoreSettings(blur_fwhm=0.4))
    assert (scanner.bone, scanner.bone_source) == (pytest.approx(1800), "calibration")
    assert scanner.marrow == pytest.approx(0, abs=40)


@pytest.mark.parametrize("marrow", [-95, 40])
def test_marrow_that_the_blur_hides_is_bounded_by_the_unit_or_asked_for(plates, marrow):
    truth = plates(0.35)
    scan, _ = scanned(truth, Protocol(blur_fwhm=0.7, voxel_size=0.125, marrow=marrow))
    settings = RestoreSettings(blur_fwhm=0.7, bone=1800)
    for known in (scan, replace(scan, unit="grey", calibration=Calibration(0.8, 0))):
        scanner = find_scanner(known, None, settings)
        assert (scanner.marrow, scanner.marrow_error) == pytest.approx((-25, 75))
    figures = restore(scan, None, scanner).figures
    assert figures["bv_tv_low"] < truth.voxels.mean() < figures["bv_tv_high"]
    assert figures["bv_tv_high"] - figures["bv_tv_low"] < 0.1
    dry = replace(scan, voxels=scan.voxels - 1000)
    for unbounded in (replace(scan, unit="grey"), dry):
        with pytest.raises(InputError, match="give --marrow"):
            find_scanner(unbounded, None, settings)
        assert not suits_restore(unbounded, None, settings)


def test_without_a_unit_the_tissue_around_a_cortex_bounds_the_marrow_and_air_does_not():
    bone, labels = long_bone(wall=1.6, flare=0, length=4, bv_tv=0.3, voxel_size=0.08, seed=5)

    def scanner_in(surroundings):
        limb = bone.with_voxels(np.where(labels > 0, bone.voxels, surroundings).astype(np.float32))
        scan = simulate(limb, Protocol(blur_fwhm=0.7, voxel_size=0.2, marrow=1000, bone=2800)).scan
        return find_scanner(replace(scan, unit="grey"), match_labels(bone.with_voxels(labels == 1), scan))

    scanner = scanner_in(0.06)
    assert scanner.marrow_source == "bounded by soft tissue"
    assert abs(scanner.marrow - 1000) < scanner.marrow_error < 170
    with pytest.raises(InputError, match="give --marrow"):
        scanner_in(-0.55)


def test_bounds_make_no_bone_of_an_empty_canal():
    noise = Image(np.random.default_rng(0).normal(20, 30, (40,) * 3), (0.2,) * 3, unit="hu")
    assert not suits_restore(noise, None, RestoreSettings(blur_fwhm=0.5, bone=1800))


@pytest.mark.parametrize(("bv_tv", "blur"), [(0.1, 0.3), (0.2, 0.4), (0.3, 0.4), (0.15, 0.5)])
def test_the_marrow_level_lies_within_its_stated_error_in_far_brighter_tissue(plates, bv_tv, blur):
    cube = plates(bv_tv, seed=4)
    in_muscle = cube.with_voxels(np.pad(cube.voxels.astype(np.float32), 15, constant_values=0.09))
    protocol = Protocol(blur_fwhm=blur, slice_thickness=0.2, marrow=-100)
    scan = simulate(in_muscle, protocol).scan
    region = match_labels(in_muscle.with_voxels(np.pad(np.ones((64,) * 3, bool), 18)), scan)
    scanner = find_scanner(scan, region, RestoreSettings(blur_fwhm=total_fwhm(protocol), bone=1800))
    assert abs(scanner.marrow + 100) < scanner.marrow_error < 0.16 * bv_tv * 1900
    assert abs(scanner.marrow + 100) < 0.08 * bv_tv * 1900


def test_a_cortex_thinner_than_the_blur_gives_no_level():
    bone, _ = long_bone(wall=0.4, length=3, voxel_size=0.08)
    with pytest.raises(InputError, match="--bone"):
        find_scanner(simulate(bone, Protocol(blur_fwhm=0.6)).scan, None, RestoreSettings(blur_fwhm=0.6, marrow=0))


def test_a_measured_marrow_level_says_what_it_leaves_of_bv_tv():
    assert not Scanner((0.4,) * 3, 0, 1800).notes
    measured = Scanner((0.4,) * 3, 0, 1800, marrow_error=45)
    assert "bv_tv_low to bv_tv_high" in measured.notes[0]
    row = measured.row(0.2)
    assert row["marrow_level_error"] == 45
    assert (row["bv_tv_low"], row["bv_tv_high"]) == pytest.approx((0.95 * 315 / 1755, 1.05 * 405 / 1845))


def test_auto_restores_clinical_scans_whose_inputs_can_be_had(limb, plates):
    cube, given = simulate(plates(), Protocol()).scan, RestoreSettings(blur_fwhm=0.4, marrow=0, bone=1800)
    assert suits_restore(*limb)
    assert suits_restore(cube, None, given)
    assert not suits_restore(cube)
    assert not suits_restore(cube, None, replace(given, blur_fwhm=0.05))
    fine = replace(limb[0], spacing=(0.07,) * 3, acquisition={})
    assert choose_for_grey(fine, limb[1], TrabecularSettings()).method != "restore"


def test_sensitivity_follows_the_arithmetic_of_the_levels(plates):
    scan, scanner = scanned(plates(), Protocol())
    result = find_sensitivity(scan, None, scanner, lambda bone, _: {"bv_mm3": bone.sum()})
    moved = {row["change"]: row["bv_tv"] for row in result.rows}
    fraction = scan.voxels.mean() / 1800
    assert moved["Bone +180"] == pytest.approx(100 / 1.1 - 100, abs=0.5)
    assert moved["Marrow +27"] == pytest.approx(100 * ((fraction - 0.015) / 0.985 / fraction - 1), abs=0.5)
    assert [row["bv_mm3"] for row in result.rows] == pytest.approx(list(moved.values()), abs=2)
    assert result.row["bv_tv_sensitivity_pct"] == pytest.approx(100 / 0.9 - 100, abs=0.5)


def test_thick_trabeculae_are_not_taken_for_a_cortex_and_restored():
    bone = synthetic.trabeculae((70,) * 3, 8, 0.08, seed=2)
    scan = synthetic.scan_of(bone, 0.15, 0.7, 40)
    assert find_scanner(scan).bone_source == "cortex"
    assert choose_for_grey(scan, None, TrabecularSettings()).method != "restore"
