"""Known answers and independent oracles for every feature."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, ndimage, signal
from skimage.measure import euler_number

from bonerisk.errors import InputError
from bonerisk.texture import distribution, enhancement, features, fractal, pattern, ranges, synthetic
from bonerisk.texture.conditions import sharpness
from bonerisk.texture.cooccurrence import ANGLES, MEASURES, glcm_features, grey_levels
from bonerisk.texture.filters import disc_size
from bonerisk.texture.settings import PRESETS, ModelSettings, Scales
from bonerisk.texture.variogram import variogram_slope
from bonerisk.texture.wavelets import ANGLE_NAMES
from plain import texture as plain

HEEL = PRESETS["calcaneus"]
ROWS, COLUMNS = np.indices((90, 110), float)
CONSTANT = np.full(ROWS.shape, 1234.0)
PLANE = 100 + 30 * ROWS + 70 * COLUMNS
OVAL = np.hypot((ROWS - 45) / 44, (COLUMNS - 55) / 54) < 1


def noise(shape=ROWS.shape, seed=0):
    return np.random.default_rng(seed).uniform(0, 65536, shape)


@pytest.fixture(scope="module")
def bone():
    return synthetic.bone_patch(0.4, 3).voxels[0, :90, :110].astype(float)


@pytest.fixture(scope="module")
def surfaces():
    return {hurst: [synthetic.fractional_brownian(256, hurst, seed) for seed in range(4)] for hurst in (0.2, 0.5, 0.8)}


def test_discs_have_the_stated_sizes():
    assert [disc_size(radius) for radius in range(5)] == [1, 9, 21, 37, 69]


def test_flat_field_and_dehazing_leave_a_constant_alone(bone):
    for region in (CONSTANT, np.where(OVAL, CONSTANT, np.nan)):
        np.testing.assert_allclose(enhancement.dehaze(enhancement.flat_field(region, 20), 0.1), region)
    np.testing.assert_array_equal(enhancement.dehaze(bone, 0), bone)


def test_enhancement_matches_scipy(bone):
    np.testing.assert_allclose(enhancement.enhance(bone, 10, 0.1), plain.enhance(bone, 10, 0.1), atol=1e-6)


def test_wiener_filter_matches_scipy_but_does_not_darken_the_border(bone):
    grey = bone / bone.max()
    variance = ndimage.uniform_filter(grey**2, 3) - ndimage.uniform_filter(grey, 3) ** 2
    expected = signal.wiener(np.pad(grey, 1, "symmetric") + 1, 3, variance.mean())[1:-1, 1:-1] - 1
    np.testing.assert_allclose(enhancement.wiener(grey), expected, atol=1e-9)
    np.testing.assert_allclose(enhancement.wiener(np.ones((9, 9))), 1)


def test_distinct_values_equalise_to_64_even_levels():
    equalised = enhancement.equalise(noise((80, 80)))
    assert np.unique(equalised, return_counts=True)[1].tolist() == [100] * 64
    assert equalised.mean() == pytest.approx(0.5)


@given(st.integers(1, 300), st.integers(1, 40), st.integers(0, 99))
def test_equalisation_gives_ties_their_midrank(levels, width, seed):
    grey = np.random.default_rng(seed).integers(0, levels, (16, width)).astype(float)
    np.testing.assert_allclose(enhancement.equalise(grey), plain.equalise(grey))


def test_psnr_of_a_known_error():
    assert enhancement.psnr(np.full((4, 4), 0.6), np.full((4, 4), 0.5)) == pytest.approx(20)


def test_moments_mode_and_entropy_of_known_values():
    found = distribution.moments(np.arange(1.0, 6))
    assert found == pytest.approx({"mean": 3, "sd": 2.5**0.5, "skewness": 0, "kurtosis": 1.7})
    assert distribution.mode(np.array([1.0, 2.495, 2.5, 2.505, 3, 3])) == 2.5
    assert distribution.entropy(np.arange(8.0).repeat(1000)) == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize("surface", [CONSTANT, PLANE], ids=["constant", "tilted"])
def test_a_flat_surface_has_dimension_two(surface):
    for found in (fractal.lag_dimension(surface), fractal.binned_dimension(surface, 1, 4)):
        np.testing.assert_allclose(found.dimension[25:-25, 25:-25], 2, atol=1e-9)
        assert distribution.mode(found.best_fitted()) == 2


@pytest.mark.parametrize(("hurst", "binned", "blurred"), [(0.2, 3.20, 2.33), (0.5, 2.67, 2.19), (0.8, 2.24, 2.08)])
def test_fractional_brownian_surfaces_give_their_dimension(surfaces, hurst, binned, blurred):
    def mean_of(method, blur=0):
        images = [65535 * enhancement.stretch(ndimage.gaussian_filter(s, blur), 0) for s in surfaces[hurst]]
        return np.mean([np.nanmean(method(image).dimension) for image in images])

    assert mean_of(fractal.lag_dimension) == pytest.approx(3 - hurst, abs=0.1)
    assert mean_of(lambda image: fractal.binned_dimension(image, 1, 4)) == pytest.approx(binned, abs=0.1)
    assert mean_of(lambda image: fractal.binned_dimension(image, 1, 4), 1) == pytest.approx(blurred, abs=0.1)
    assert np.mean([variogram_slope(s) for s in surfaces[hurst]]) == pytest.approx(2 * hurst, abs=0.08)


def test_white_noise_has_dimension_three():
    grey = noise((200, 200))
    assert np.nanmean(fractal.lag_dimension(grey).dimension) == pytest.approx(3, abs=0.02)
    assert np.nanmean(fractal.binned_dimension(grey, 1, 4).dimension) == pytest.approx(3.91, abs=0.1)


def test_variogram_slope_is_two_for_a_plane_and_zero_for_noise():
    assert variogram_slope(np.where(OVAL, PLANE, np.nan)) == pytest.approx(2)
    assert variogram_slope(noise((200, 200))) == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("mask", [True, OVAL], ids=["whole", "oval"])
def test_the_eleven_features_match_the_plain_version(bone, preset, mask):
    enhanced = enhancement.enhance(np.where(mask, bone, np.nan), 10, 0.1)
    found = features.cui_features(enhanced, PRESETS[preset])
    np.testing.assert_allclose(list(found.features.values()), plain.eleven_features(enhanced, PRESETS[preset]), 1e-7)


def test_lag_map_matches_the_plain_version(bone):
    enhanced = enhancement.enhance(np.where(OVAL, bone, np.nan), 10, 0.1)
    found = fractal.lag_dimension(enhanced)
    np.testing.assert_allclose([found.dimension, found.residual], plain.lag_dimension(enhanced), atol=1e-9)


@pytest.mark.parametrize("grey", [CONSTANT, 65535 * ((ROWS + COLUMNS) % 2)], ids=["constant", "checkerboard"])
def test_an_even_pattern_has_lacunarity_one_and_no_entropy(grey):
    assert ranges.lacunarity(grey, 3) == pytest.approx(1)
    assert np.nanmax(abs(ranges.entropy_map(grey, 1, 6))) == 0


@pytest.mark.parametrize(("box", "expected"), [(2, 1.111), (3, 1.023), (4, 1.007)])
def test_lacunarity_of_white_noise(box, expected):
    assert ranges.lacunarity(noise((400, 400)), box) == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("side", [64, 100])
def test_a_filled_square_at_an_odd_offset_has_dimension_two_and_lacunarity_one(side):
    square = np.pad(np.ones((side, side), bool), ((7, 20), (13, 2)))
    assert fractal.box_dimension(square) == pytest.approx(2)
    assert ranges.lacunarity(np.where(square, 40_000, np.nan), 4) == pytest.approx(1)


def test_the_sierpinski_carpet_has_its_dimension():
    carpet = np.ones((1, 1), bool)
    for _ in range(5):
        carpet = np.kron(carpet, np.arange(9).reshape(3, 3) != 4)
    assert fractal.box_dimension(np.pad(carpet, 5), (1, 3, 9, 27, 81)) == pytest.approx(1.8928, abs=1e-4)


@pytest.mark.parametrize(
    ("angle", "expected"),
    [
        (0, [0.58333, 0.79699, 0.16667, 0.81944]),
        (45, [0.44444, 0.81044, 0.18519, 0.77778]),
        (135, [1.77778, 0.64360, 0.20988, 0.55556]),
    ],
)
def test_cooccurrence_of_the_textbook_image(angle, expected):
    found = glcm_features(np.array([[0, 0, 1, 1], [0, 0, 1, 1], [0, 2, 2, 2], [2, 2, 3, 3]]))
    assert [found[f"glcm_{name}_{angle}"] for name in MEASURES] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("shape", [(30, 50), (1100, 1000)])
def test_cooccurrence_matches_scikit_image_and_ignores_the_outside(shape):
    grey = enhancement.stretch(ndimage.uniform_filter(noise(shape), (2, 4)))
    found = glcm_features(grey_levels(np.pad(grey, 3, constant_values=np.nan)))
    np.testing.assert_allclose(list(found.values()), plain.glcm_features(grey_levels(grey)))


def test_a_constant_image_has_no_correlation():
    assert all(np.isnan(glcm_features(np.zeros((5, 5)))[f"glcm_correlation_{angle}"]) for angle in ANGLES)


def test_hu_moments_of_a_constant_image():
    assert features.hu_moments(np.ones((400, 400))) == pytest.approx([0.1666656, 0, 0, 0, 0, 0, 0], abs=1e-7)


def test_each_paper_has_its_number_of_features(bone):
    assert [len(features.pipeline_features(bone, name, ModelSettings())) for name in ("cui", "kavya")] == [11, 29]


def test_candidate_scales_include_the_presets_own(bone):
    candidates, preset = (
        features.pipeline_features(bone, "cui", ModelSettings(search_scales=search)) for search in (True, False)
    )
    assert len(candidates) == 10 * 5 + 14 * 4 + 7
    assert [candidates[name] for name in ("binned_fd_sd@1-4", "lacunarity@4", "entropy_sd@1-6")] == [
        preset[name] for name in ("binned_fd_sd", "lacunarity_large", "entropy_sd")
    ]


@pytest.mark.parametrize(("angle", "wavelength"), [(45, 8), (22.5, 16), (112.5, 8), (135, 16)])
def test_stripes_show_at_their_own_angle_and_wavelength(angle, wavelength):
    rows, columns = np.indices((200, 180))
    wave = (rows * np.cos(np.radians(angle)) + columns * np.sin(np.radians(angle))) / wavelength
    grey = 1000 * (1 + 0.04 * np.cos(2 * np.pi * wave)) + noise(rows.shape) / 20_000
    found = {name: value for name, value in pattern.pattern_features(grey).items() if "balance" in name}
    assert max(found, key=found.get) == f"balance_{wavelength}_{int(angle)}deg"
    measured = features.all_features(grey, HEEL).features
    assert measured["direction_deg"] == pytest.approx(angle, abs=2)
    assert measured["anisotropy"] > 0.85


def test_noise_has_no_direction():
    assert features.all_features(noise((300, 300)), HEEL).features["anisotropy"] < 0.05


def test_topology_counts_blobs_less_holes():
    band = np.pad(ndimage.gaussian_filter(noise(), 1.5), 1)
    blobs = euler_number(band > np.percentile(band, 70), connectivity=1)
    assert pattern.topology(band)["70_euler"] * np.prod(np.subtract(band.shape, 1)) == pytest.approx(blobs)


def test_a_slope_has_one_arc_of_brighter_neighbours():
    core = np.pad(np.ones((86, 106), bool), 2)
    assert pattern.binary_patterns(PLANE, 2, core).tolist() == [0, 0, 0, 0, 1, 0, 0, 0, 0, 0]


def test_gain_changes_no_feature(bone):
    before, after = (features.all_features(grey, HEEL).features for grey in (bone, bone * 16))
    assert after == pytest.approx(before, rel=1e-6, abs=1e-9)


def test_no_grey_window_changes_the_ensembles_features(bone):
    assert pattern.pattern_features((bone - bone.min()) / 7) == pytest.approx(pattern.pattern_features(bone), abs=1e-4)


def test_grid_lines_and_hot_pixels_barely_move_the_ensembles_features():
    clean = synthetic.bone_patch(0.4, 5).voxels[0].astype(float)
    marked = clean * (1 + 0.02 * np.cos(2.5 * np.arange(clean.shape[1])))
    marked[20::40, 30::40] = 4095
    before, after = map(pattern.pattern_features, (clean, marked))
    assert max(abs(after[name] - value) for name, value in before.items() if name.startswith("balance")) < 0.1


def test_the_ensembles_wavelengths_are_in_mm_whatever_the_pixels():
    bone = 2000 * (1 + synthetic.trabecular_pattern((480, 480), 0.4, 1, pixel_size=0.04))

    def balance(binned):
        grey = bone.reshape(480 // binned, binned, -1, binned).mean((1, 3))
        found = features.pipeline_features(grey, "ensemble", ModelSettings(pixel_size=0.04 * binned))
        return [value for name, value in found.items() if name.startswith("balance")]

    np.testing.assert_allclose(balance(4), balance(2), atol=0.08)
    assert np.ptp(balance(2)) > 2
    assert [ModelSettings(pixel_size=size).wavelength_pixels for size in (None, 0.05, 0.5)] == [8, 16, 4]
    assert ModelSettings(pixel_size=0.02, wavelength=0.2).wavelength_pixels == 10


def test_the_entropy_of_a_map_does_not_count_its_pixels():
    values = np.random.default_rng(0).normal(2.5, 0.1, 100_000)
    known = np.log2(0.1 * np.sqrt(2 * np.pi * np.e) / 0.011)
    assert [distribution.entropy(values[:count]) for count in (3000, None)] == pytest.approx([known] * 2, abs=0.03)


def test_small_regions_give_the_ensemble_what_a_large_one_does():
    grey = synthetic.bone_patch(0.4, 0, 480).voxels[0].astype(float)
    tiles = [grey[top : top + 96, left : left + 96] for top in range(0, 480, 96) for left in range(0, 480, 96)]

    def tilt_to_fine(region):
        found = pattern.pattern_features(region)
        return np.mean([found[f"balance_8_{angle}"] - found[f"balance_32_{angle}"] for angle in ANGLE_NAMES])

    # Without the corrections they differ by 0.07.
    assert np.mean([*map(tilt_to_fine, tiles)]) == pytest.approx(tilt_to_fine(grey), abs=0.035)


def test_sharpness_falls_with_blur_as_its_transfer_function_says():
    grey = noise((400, 400))
    blurred = fft.ifft2(ndimage.fourier_gaussian(fft.fft2(grey), 0.7)).real
    mean_square_frequency = (1 + 1.25**-2) / 2 * (4**-2 - 8**-2)
    expected = -10 * np.log10(np.e) * (2 * np.pi * 0.7) ** 2 * mean_square_frequency
    assert sharpness(blurred, 4) - sharpness(grey, 4) == pytest.approx(expected, abs=0.15)


def test_the_papers_sizes_can_be_given_in_mm():
    in_mm = {"flat_field": 2, "fractal_radii": "1,0.4", "entropy_radii": "0.1,0.6", "boxes": "0.3,0.4"}
    settings = ModelSettings(scale_unit="mm", **in_mm)
    assert settings.scales(0.1) == HEEL
    assert settings.scales(0.05) == Scales(40, 0.05, (1, 8), (2, 12), (6, 8))
    for pixel_size, message in ((None, "needs the pixel size"), (0.3, "from 1 to 20 pixels. That is 0.3 to 6 mm")):
        with pytest.raises(InputError, match=message):
            settings.scales(pixel_size)


def test_too_few_whole_neighbourhoods_are_refused(bone):
    with pytest.raises(InputError, match=r"too small: the fractal dimension needs 1,000"):
        features.all_features(bone[:60, :60], HEEL)
    assert np.isfinite(list(features.all_features(bone[:70, :70], HEEL).features.values())).all()
