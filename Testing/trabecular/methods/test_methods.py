from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.filters import threshold_otsu

from bonerisk.errors import InputError, LimitError
from bonerisk.image import Calibration, Image
from bonerisk.imaging import filters
from bonerisk.imaging.components import grow
from bonerisk.imaging.grey import mean_and_sd, otsu_threshold
from bonerisk.stats.agreement import dice
from bonerisk.trabecular import TrabecularSettings, segment, synthetic
from bonerisk.trabecular.methods.choice import choose_method
from bonerisk.trabecular.methods.fch import distance_ratio
from bonerisk.trabecular.methods.thresholds import laplace_hamming_response
from plain import trabecular as plain

RODS = synthetic.lattice(40, 10, 4, 3)
GREY_METHODS = ["fch", "arg", "otsu", "half-maximum", "gauss", "laplace-hamming"]
seeds = st.integers(0, 999)


def scan(bone=RODS, blur=1.0, noise=60, voxel=0.1):
    return replace(synthetic.scan_of(bone, voxel, blur, noise), unit="grey", calibration=None)


def bone_of(image, method, region=None, **settings):
    return segment(image, region, TrabecularSettings(method=method, **settings)).bone


def noise(seed, shape=(15, 6, 7)):
    return np.random.default_rng(seed).integers(-900, 900, shape).astype(np.int16)


@given(seeds, st.floats(0.3, 3))
def test_gaussian_equals_scipys(seed, sigma):
    ours = filters.blurred(noise(seed), sigma)
    assert ours == pytest.approx(ndimage.gaussian_filter(noise(seed).astype(float), sigma), abs=1e-3)


@given(seeds, st.integers(0, 2))
def test_median_equals_scipys(seed, radius):
    assert np.array_equal(filters.median(noise(seed), radius), ndimage.median_filter(noise(seed), 2 * radius + 1))


def test_filters_leave_no_seam_between_slabs():
    voxels = noise(0, (30, 200, 220))
    smoothed = filters.blurred(voxels, 2)
    assert np.allclose(smoothed, ndimage.gaussian_filter(voxels.astype(np.float32), 2), atol=1e-3)
    assert np.array_equal(
        filters.median(voxels, 1)[:, :9, :9], ndimage.median_filter(voxels[:, :10, :10], 3)[:, :9, :9]
    )


@given(seeds)
def test_statistics_come_from_the_region_alone(seed):
    voxels, region = scan().voxels, np.random.default_rng(seed).random(RODS.shape) < 0.3
    assert otsu_threshold(voxels, region) == pytest.approx(threshold_otsu(voxels[region]), abs=3)
    assert mean_and_sd(voxels, region) == pytest.approx((voxels[region].mean(), voxels[region].std()))


@pytest.mark.parametrize("thickness", [0.7, 1.3, 2.1])
def test_fch_equals_its_plain_version(thickness):
    image = scan(synthetic.trabeculae((30, 34, 38), 10))
    assert dice(bone_of(image, "fch", fch_thickness=thickness / 10), plain.fch(image.voxels, thickness)) > 0.998


@pytest.mark.parametrize("method", GREY_METHODS)
def test_the_grey_scale_does_not_matter(method):
    image = scan()
    assert dice(bone_of(image, method), bone_of(image.with_voxels(3 * image.voxels - 500), method)) > 0.995


def test_fch_recovers_a_noiseless_slab():
    slab = synthetic.plate(40, 10, (1, 0, 0), 0.5)
    assert np.array_equal(bone_of(scan(slab, 0, 0), "fch"), slab)


def test_fch_withstands_shading_that_defeats_otsu():
    image = scan()
    shaded = image.with_voxels(image.voxels + np.linspace(0, 800, 40))
    assert dice(bone_of(shaded, "fch", fch_thickness=0.07), RODS) > dice(bone_of(shaded, "otsu"), RODS) + 0.2


def test_fchs_ratio_and_hysteresis():
    features = [np.array([[[0, 50]]], np.float32), *np.zeros((3, 1, 1, 2), np.float32)]
    assert distance_ratio(features, [-100, 0, 0, 0], [100, 0, 0, 0], out=features[-1]).ravel().tolist() == [1, 3]

    ratio = np.array([[[6, 1, 1, 0.5, 1, 1], [0, 0, 0, 1, 0, 0]]])
    assert grow(ratio > 5, ratio > 0.9).tolist() == [[[1, 1, 1, 0, 0, 0], [0] * 6]]


def test_fch_without_seeds_finds_nothing_and_says_so():
    found = segment(scan(), None, TrabecularSettings(method="fch", fch_seed=1e9))
    assert not found.bone.any()
    assert "--fch-seed" in found.notes[0]


def test_fch_refuses_a_filter_that_would_take_hours():
    with pytest.raises(LimitError, match="otsu"):
        bone_of(scan(voxel=0.005), "fch")


def test_arg_equals_its_plain_version():
    image = scan(synthetic.trabeculae((18, 20, 22), 8))
    assert np.array_equal(bone_of(image, "arg"), plain.arg(image.voxels))


def test_arg_recovers_sharp_rods():
    assert dice(bone_of(scan(blur=0, noise=20), "arg"), RODS) > 0.99


@pytest.mark.parametrize("method", GREY_METHODS)
def test_metal_outside_the_region_changes_nothing(method):
    image, region = scan(np.tile(RODS, (2, 1, 1))), np.zeros((80, 40, 40), bool)
    region[:40] = True
    with_metal = image.voxels.copy()
    with_metal[70:] = 6000
    bone = bone_of(image.with_voxels(with_metal), method, region)
    assert not bone[~region].any()
    assert dice(bone, bone_of(image, method, region)) > 0.995


@pytest.mark.parametrize("method", ["otsu", "arg", "half-maximum"])
def test_a_speck_of_metal_does_not_take_the_place_of_the_bone(method):
    image = scan()
    with_metal = image.voxels.copy()
    with_metal[3:6, 3:6, 3:6] = 30_000
    assert dice(bone_of(image.with_voxels(with_metal), method), bone_of(image, method)) > 0.97


def test_a_lone_rod_is_not_taken_for_a_speck():
    rod = synthetic.rod(60, 5, (1, 2, 3))
    assert dice(bone_of(scan(rod, 0.5, 20), "otsu"), rod) > 0.95


def test_half_maximum_keeps_the_volume_of_blurred_trabeculae_better_than_otsu():
    bone = synthetic.trabeculae((60, 60, 60), 10, 0.12)
    half, otsu = (bone_of(scan(bone, 0.9), method).mean() for method in ("half-maximum", "otsu"))
    assert abs(half - bone.mean()) < 0.7 * abs(otsu - bone.mean())


def test_thresholds_in_voxel_values_and_in_density():
    image = replace(scan(), calibration=Calibration(0.5, 100))
    assert np.array_equal(bone_of(image, "threshold", threshold=300), image.voxels >= 300)
    assert np.array_equal(bone_of(image, "threshold", density_threshold=250), image.voxels >= 300)
    smoothed = ndimage.gaussian_filter(image.voxels.astype(float), 0.8, radius=1)
    assert np.array_equal(bone_of(image, "gauss"), 0.5 * smoothed + 100 >= 320)
    with pytest.raises(InputError, match="no density calibration"):
        bone_of(scan(), "gauss", density_threshold=320)


def test_laplace_hamming_equals_the_mirrored_fourier_filter():
    assert laplace_hamming_response(Image(np.full((8, 9, 10), 100), (0.1,) * 3), 0.45, 0.3) == pytest.approx(
        2171.3, 1e-4
    )

    voxels = noise(0)
    mirrored = np.pad(voxels, [(0, n) for n in voxels.shape], "symmetric")
    k = np.linalg.norm(np.meshgrid(*(np.fft.fftfreq(n, 0.06) for n in mirrored.shape), indexing="ij"), axis=0)
    gain = (2 * np.pi) ** 2 * (0.55 + 0.45 * k**2) * np.where(k < 5, 0.5 + 0.5 * np.cos(np.pi * k / 5), 0)
    expected = np.fft.ifftn(np.fft.fftn(mirrored) * gain).real[:15, :6, :7]
    assert laplace_hamming_response(Image(voxels, (0.06,) * 3), 0.45, 0.3) == pytest.approx(expected, abs=0.1)


def test_laplace_hamming_takes_scancos_threshold_and_drops_specks():
    shapes = synthetic.plate(40, 4, (1, 0, 0), 12.5) | synthetic.ball(40, 3.1, (-8, 0, 0))
    image = Image(shapes * np.int16(6000), (0.0607,) * 3, unit="scanco-native")
    found = segment(image, None, TrabecularSettings(method="laplace-hamming"))
    assert found.figures["threshold"] == 95_000
    assert laplace_hamming_response(image, 0.45, 0.3)[12, 20, 20] > 95_000
    assert np.array_equal(found.bone, synthetic.plate(40, 4, (1, 0, 0), 12.5))


@pytest.mark.parametrize(("marrow", "bone"), [(0, 1), (0, 127), (-1000, 800), (0, -1), (1, 2)])
def test_any_two_values_are_a_mask(marrow, bone):
    assert np.array_equal(bone_of(Image(np.where(RODS, bone, marrow), (0.1,) * 3), "auto"), RODS)


def test_binary_takes_all_labels_but_no_grey_scan():
    labels = Image(RODS * np.repeat([100, 127], 20), (0.1,) * 3)
    assert np.array_equal(bone_of(labels, "binary"), RODS)
    with pytest.raises(InputError, match="no mask"):
        bone_of(scan(), "binary")


@pytest.mark.parametrize(
    ("spacing", "unit", "given", "method"),
    [
        ((0.02, 0.02, 0.02), "mg-ha", {}, "otsu"),
        ((0.06, 0.06, 0.06), "mg-ha", {}, "gauss"),
        ((0.06, 0.06, 0.06), "grey", {}, "half-maximum"),
        ((0.098, 0.098, 0.2), "grey", {}, "fch"),
        ((0.098, 0.098, 0.2), "grey", {"blur_fwhm": 0.4, "marrow": 0, "bone": 900}, "restore"),
        ((0.02, 0.02, 0.02), "grey", {"threshold": 300}, "threshold"),
    ],
)
def test_auto_picks_by_resolution(spacing, unit, given, method):
    choice = choose_method(Image(scan(blur=2).voxels, spacing, unit=unit), None, TrabecularSettings(**given))
    assert choice.method == method
    assert method in choice.reason


@pytest.mark.parametrize("voxel", [0.12, 0.3])
def test_auto_keeps_the_volume_of_rods_that_coarse_voxels_resolve(voxel):
    image = scan(blur=0.5, noise=40, voxel=voxel)
    assert bone_of(image, "auto").mean() == pytest.approx(RODS.mean(), rel=0.02)
    assert choose_method(image, None, TrabecularSettings()).method == "half-maximum"


@pytest.mark.parametrize(
    "given",
    [
        {"method": "threshold"},
        {"method": "otsu", "threshold": 1},
        {"threshold": 1, "density_threshold": 1},
        {"slope": 0.2},
        {"fch_grow": 6},
    ],
)
def test_settings_that_contradict_each_other_are_refused(given):
    with pytest.raises(InputError, match="--"):
        TrabecularSettings(**given)
