import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bonerisk.errors import InputError
from bonerisk.grid import match_labels
from bonerisk.image import Calibration, Image
from bonerisk.imaging.blocks import coarsened
from bonerisk.io import read_image
from bonerisk.stats.agreement import dice
from bonerisk.trabecular import synthetic
from bonerisk.trabecular.clinical import Protocol, simulate
from bonerisk.trabecular.wholebone import find_bone, finding, measure_compartments
from bonerisk.trabecular.wholebone.synthetic import long_bone


@pytest.fixture(scope="module")
def section():
    return long_bone(radius=4, wall=0.8, length=3.2, voxel_size=0.08, seed=1)


def spongy(shape, fraction=0.2, seed=0):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)
    return field > np.quantile(field, 1 - fraction)


def in_grey(bone, marrow=100, contrast=1000, noise=60):
    values = marrow + contrast * ndimage.gaussian_filter(bone.astype(float), 0.6)
    return (values + np.random.default_rng(0).normal(0, noise, bone.shape)).astype(np.int16)


def tube_around_lattice():
    z, y, x = np.ogrid[:48, :224, :224]
    radius = 0.05 * np.hypot(y - 111.5, x - 111.5)
    rods = sum(index % 20 < 4 for index in (z, y, x)) >= 2
    return Image((radius < 5) & ((radius > 4) | rods), (0.05,) * 3)


@given(st.integers(6, 24), st.integers(1, 5), st.tuples(*[st.integers(0, 23)] * 3), st.sampled_from("plr"))
def test_patterns_that_fill_the_box_raise_no_alarm(period, width, offsets, kind):
    z, y, x = (
        (index + offset) % period < width for index, offset in zip(np.ogrid[:60, :50, :72], offsets, strict=True)
    )
    pattern = {"p": z, "l": z * 1 + y + x >= 2, "r": y & x}[kind]
    assert find_bone(Image(np.broadcast_to(pattern, (60, 50, 72)), (0.1,) * 3)) is None


@given(st.floats(0.05, 0.5), st.integers(0, 1000), st.sampled_from([0, 800, 2000]))
def test_random_cubes_raise_no_alarm_even_when_unevenly_lit(fraction, seed, ramp):
    bone = spongy((48, 48, 48), fraction, seed)
    assert find_bone(Image(bone, (0.1,) * 3)) is None
    assert find_bone(Image(in_grey(bone) + np.linspace(0, ramp, 48), (0.1,) * 3)) is None


def test_plain_objects_and_noise_are_left_alone():
    z, y, x = np.ogrid[-24:24, -24:24, -24:24]
    ball, plate = z**2 + y**2 + x**2 < 150, abs(z + 0.3 * y + 0.1 * x) < 3
    noise = np.random.default_rng(0).normal(size=ball.shape)
    for voxels in (ball, plate, in_grey(ball), in_grey(plate), noise, np.zeros(ball.shape)):
        assert find_bone(Image(voxels, (0.1,) * 3)) is None
    assert find_bone(Image(ball, (1.0,) * 3)) is None


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0)])
@pytest.mark.parametrize("size", [0.008, 0.08])
def test_compartments_of_a_mouse_or_a_man_along_any_axis(section, axes, size):
    bone, truth = section[0].voxels.transpose(axes), section[1].transpose(axes)
    found = find_bone(Image(bone, (size,) * 3))
    assert dice(found.trabecular, truth == 1) > 0.98
    assert dice(found.cortex, truth == 2) > 0.97
    assert found.row["ct_th_mm"] == pytest.approx(10 * size, rel=0.06)
    assert found.row["ct_po"] < 0.01


def test_a_calibrated_limb_in_air_with_a_second_bone(section):
    bone, truth = (np.pad(array, ((0, 0), (25, 25), (25, 75))) for array in (section[0].voxels, section[1]))
    y, x = np.ogrid[: bone.shape[1], : bone.shape[2]]
    bone[:, abs(np.hypot(y - 100, x - 205) - 15) < 4] = True
    values = in_grey(bone)
    values[:, (abs(y - 100) > 85) | (abs(x - 125) > 112)] -= 900
    found = find_bone(Image(values, (0.08,) * 3, calibration=Calibration(1.2, -120)))
    assert dice(found.trabecular, truth == 1) > 0.97
    assert dice(found.cortex, truth == 2) > 0.94
    assert found.row["tb_bmd_mg_cm3"] == pytest.approx(1200 * 0.18, rel=0.08)
    assert found.row["ct_bmd_mg_cm3"] == pytest.approx(1200, rel=0.08)
    assert any("More than one bone" in note for note in found.notes)


def test_pores_and_a_hole_in_the_cortex(section):
    bone, truth = section
    pores = spongy(truth.shape, 0.08) & ndimage.binary_erosion(truth == 2, iterations=2, border_value=1)
    voxels = bone.voxels & ~pores
    voxels[18:22, 72:76, :40] = False
    found = find_bone(replace(bone, voxels=voxels))
    assert dice(found.trabecular, truth == 1) > 0.97
    deep = ndimage.binary_erosion(truth == 2, border_value=1)
    assert found.row["ct_po"] == pytest.approx(pores[deep].mean(), rel=0.2)


def test_thick_slices_and_a_scan_too_large_to_contour_whole(section, monkeypatch):
    volume = np.count_nonzero(section[1]) * section[0].voxel_volume
    scan = simulate(section[0], Protocol(voxel_size=(0.15, 0.15, 0.4))).scan
    assert find_bone(scan).row["tt_v_mm3"] == pytest.approx(volume, rel=0.05)
    monkeypatch.setattr(finding, "_WORKING_VOXELS", 300_000)
    assert dice(find_bone(section[0]).trabecular, section[1] == 1) > 0.96


def test_a_cored_specimen_is_measured_inside_and_has_no_cortex():
    whole = spongy((60, 110, 110))
    y, x = np.ogrid[-55:55, -55:55]
    found = find_bone(Image(in_grey(whole & (np.hypot(y, x) < 48)), (0.05,) * 3))
    assert not found.has_cortex
    assert not found.trabecular[:, np.hypot(y, x) >= 48].any()
    assert whole[found.trabecular].mean() == pytest.approx(0.2, rel=0.06)
    assert found.trabecular.mean() > 0.4


@pytest.mark.parametrize(("axis", "period"), [((1, 0, 0), 20), ((1, 0.3, 0.2), 12)])
def test_a_regular_lattice_that_is_cut_to_a_cylinder_is_a_core(axis, period):
    core, lattice = synthetic.rod(100, 96, axis), synthetic.lattice(100, period, 2, period // 4)
    found = find_bone(Image(lattice & core, (0.05,) * 3))
    assert not found.has_cortex
    assert core[found.trabecular].all()


@pytest.mark.parametrize("lattice", [(64, 16, 6, 4), (96, 12, 4, 3)])
def test_the_outer_rods_of_a_lattice_in_air_are_no_cortex(lattice):
    assert not find_bone(Image(np.pad(synthetic.lattice(*lattice), 10), (0.05,) * 3)).has_cortex


@pytest.mark.parametrize("blur", [0.3, 0.7])
def test_in_a_bath_a_blurred_cube_has_no_cortex_and_a_sawn_ring_has_all_of_its_own(section, blur):
    protocol = Protocol(blur_fwhm=blur, voxel_size=0.14, margin=1.2)
    cube = Image(synthetic.trabeculae([80] * 3, 10, 0.35), (0.08,) * 3)
    assert not find_bone(simulate(cube, protocol).scan).has_cortex
    scan = simulate(section[0], protocol).scan
    found, truth = find_bone(scan), match_labels(section[0].with_voxels(section[1]), scan)
    assert np.mean(truth[found.trabecular] == 2) < 0.01
    assert found.cortex[truth == 2].mean() > 0.9


def test_a_tube_around_a_lattice_at_fine_and_coarse_voxels():
    tube = tube_around_lattice()
    row = find_bone(tube).row
    assert row["tb_v_mm3"] / row["tt_v_mm3"] == pytest.approx(0.64, abs=0.03)
    assert row["ct_th_mm"] == pytest.approx(1, abs=0.05)
    coarse = find_bone(coarsened(tube, 0.4))
    assert math.isnan(coarse.row["ct_po"])
    assert any("left blank" in note for note in coarse.notes)


def test_drawn_compartments_are_measured_as_they_are(section):
    bone, truth = section
    row = measure_compartments(bone, truth).row
    assert row["ct_v_mm3"] == pytest.approx(np.count_nonzero(truth == 2) * 0.08**3)
    assert row["ct_th_mm"] == pytest.approx(0.8, rel=0.04)
    assert row["ct_po"] == 0


def test_the_real_radius_has_scancos_contour(shared):
    radius = read_image(shared / "data/trabecular/xct2_radius_seg.nrrd")
    outer = find_bone(radius).labels > 0
    assert outer.mean() == pytest.approx(0.35591, rel=0.03)
    assert np.mean(radius.voxels[outer] > 0) == pytest.approx(0.45304, rel=0.03)


def test_the_real_tibia_has_its_labelled_cortex(shared):
    tibia, labels = (
        read_image(shared / f"data/trabecular/xct2_tibia_mini_{part}.nrrd") for part in ("density", "labels")
    )
    assert dice(find_bone(tibia).cortex, labels.voxels == 127) > 0.9


@pytest.mark.parametrize("name", ["lhdl_uct", "xct2_trab1240_native", "xct2_trab1240_seg"])
def test_real_cubes_and_their_octants_raise_no_alarm(shared, name):
    cube = read_image(shared / f"data/trabecular/{name}.nrrd")
    assert find_bone(cube) is None
    for corner in np.ndindex(2, 2, 2):
        box = tuple(slice(c * n // 2, (c + 1) * n // 2) for c, n in zip(corner, cube.shape, strict=True))
        assert find_bone(cube.crop(box)) is None, corner


def test_a_hip_ct_whose_cortex_cannot_be_traced_is_refused(shared):
    with pytest.raises(InputError, match="--region MASK"):
        find_bone(read_image(shared / "data/hip/qct_femur_density.nrrd"))


def test_a_crop_that_holds_some_cortex_leaves_it_out():
    bone, truth = long_bone(radius=6, wall=1.4, flare=0, length=3.2, voxel_size=0.08)
    crop = np.s_[:, 65:125, 21:100]
    found = find_bone(bone.crop(crop))
    assert dice(found.trabecular, truth[crop] == 1) > 0.97


def test_sawn_ends_get_no_cortex(section):
    bone, truth = (np.pad(array, ((12, 12), (0, 0), (0, 0))) for array in (section[0].voxels, section[1]))
    found = find_bone(Image(bone, (0.08,) * 3))
    assert np.mean(truth[found.cortex] == 2) > 0.9
    assert np.mean(truth[found.trabecular] == 1) > 0.98


def test_a_blur_many_voxels_wide_does_not_hide_the_cortex():
    bone, truth = long_bone(wall=1.5, flare=0, length=2.4, bv_tv=0.3, voxel_size=0.08)
    row = find_bone(simulate(bone, Protocol(blur_fwhm=0.8, voxel_size=0.08)).scan).row
    assert row["tt_v_mm3"] == pytest.approx(np.count_nonzero(truth) * 0.08**3, rel=0.05)
    assert row["tb_v_mm3"] == pytest.approx(np.count_nonzero(truth == 1) * 0.08**3, rel=0.15)


@pytest.mark.parametrize(("wall", "blur", "thickness"), [(1.3, 0.45, 1.3), (0.5, 0.45, math.nan), (1.3, 0.9, math.nan)])
def test_a_blurred_cortex_has_its_true_thickness_or_none(wall, blur, thickness):
    bone, _ = long_bone(radius=4, wall=wall, flare=0, length=4, voxel_size=0.08)
    row = find_bone(simulate(bone, Protocol(blur_fwhm=blur, voxel_size=0.15, slice_thickness=0.2)).scan).row
    assert row["ct_th_mm"] == pytest.approx(thickness, rel=0.05, nan_ok=True)
    assert math.isnan(row["ct_po"])
    assert math.isnan(row["ct_v_mm3"]) == math.isnan(thickness)


def test_a_wet_core_in_air_is_not_taken_for_a_solid_object():
    y, x = np.ogrid[-45:45, -45:45]
    core = np.broadcast_to(np.hypot(y, x) < 30, (40, 90, 90))
    values = ndimage.gaussian_filter(np.where(core, 1700.0 * spongy(core.shape, 0.15), -1000), 1.3)
    found = find_bone(Image(values + np.random.default_rng(0).normal(0, 30, core.shape), (0.15,) * 3))
    assert not found.has_cortex
    assert core[found.trabecular].all()
    assert found.trabecular.sum() > 0.5 * core.sum()
