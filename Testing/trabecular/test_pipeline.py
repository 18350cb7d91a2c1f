import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from bonerisk import memory
from bonerisk.errors import Cancelled, InputError, LimitError
from bonerisk.image import Calibration, Image
from bonerisk.trabecular import TrabecularSettings, measure, synthetic
from bonerisk.trabecular.columns import COLUMNS
from bonerisk.trabecular.noise import lacks_structure

BONE = synthetic.trabeculae((48, 48, 48), 10)
SCAN = synthetic.scan_of(BONE, 0.03, 0.5)


def test_a_scan_gives_its_bone_and_a_row_of_described_columns():
    specimen = measure(SCAN, settings=TrabecularSettings(dice_with="arg,fch"))
    assert specimen.row["method"] == "otsu"
    assert (specimen.bone.voxels == BONE).mean() > 0.98
    assert specimen.row["dice_arg"] > 0.95 > specimen.row["dice_fch"]
    assert set(specimen.row) <= {column.name for column in COLUMNS}
    assert not specimen.notes


@pytest.mark.parametrize(("size", "noise"), [(0.02, 150), (0.02, 300), (0.06, 300)])
def test_auto_quietens_noise_that_would_fill_the_marrow_with_specks(size, noise):
    bone = synthetic.trabeculae((64, 64, 64), 16)
    truth, scan = measure(Image(bone, (size,) * 3), "all").row, synthetic.scan_of(bone, size, 0.5, noise)
    row = measure(scan.with_voxels(scan.voxels), "all").row
    assert row["smoothing_voxels"] > 0
    assert row["bv_tv"] == pytest.approx(truth["bv_tv"], rel=0.1)
    assert row["tb_sp_mm"] == pytest.approx(truth["tb_sp_mm"], rel=0.25)


def test_a_method_named_is_not_smoothed_but_its_specks_are_noted():
    specimen = measure(synthetic.scan_of(BONE, 0.02, 0.5, 250), "all", TrabecularSettings(method="otsu"))
    assert "smoothing_voxels" not in specimen.row
    assert any("specks" in note for note in specimen.notes)


@pytest.mark.parametrize(("labels", "method"), [((1, 2), "binary"), ((126, 127), "binary"), ((50, 900), "otsu")])
def test_two_close_labels_are_a_mask(labels, method):
    voxels = BONE * np.repeat(labels, 24).astype(np.int16)
    assert measure(Image(voxels, (0.02,) * 3), "all").row["method"] == method


def test_auto_does_not_restore_trabeculae_that_are_thicker_than_the_blur():
    bone = synthetic.lattice(64, 16, 6, 4)
    scan = synthetic.scan_of(bone, 0.1, 0.7)
    row = measure(scan.with_voxels(scan.voxels)).row
    assert row["method"] == "half-maximum"
    assert row["bv_tv"] == pytest.approx(bone.mean(), rel=0.02)


@pytest.mark.parametrize("region", ["all", synthetic.rod(70, 64, (1, 0, 0))], ids=["box", "cylinder"])
def test_auto_does_not_restore_thin_trabeculae_that_a_threshold_finds(region):
    bone = synthetic.trabeculae((70, 70, 70), 12, 0.2, seed=2)
    scan = synthetic.scan_of(bone, 0.15, 1, 60)
    row, truth = (measure(scan.with_voxels(voxels), region).row for voxels in (scan.voxels, bone))
    assert row["method"] == "half-maximum"
    assert row["tb_sp_mm"] == pytest.approx(truth["tb_sp_mm"], rel=0.1)


def test_fch_on_a_sharp_scan_gets_a_note():
    assert any("FCH smooths" in note for note in measure(SCAN, "all", TrabecularSettings(method="fch")).notes)


def test_contrast_and_densities():
    image = replace(synthetic.scan_of(BONE, 0.03, 0, 45), unit="grey", calibration=Calibration(0.5, 20))
    row = measure(image).row
    assert row["cnr"] == pytest.approx(900 / 45, rel=0.01)
    assert row["tb_bmd_mg_cm3"] == pytest.approx(450 * BONE.mean() + 20, abs=0.5)
    assert row["tb_tmd_mg_cm3"] == pytest.approx(470, abs=2)

    plain = image.with_voxels(image.voxels)
    assert "tb_bmd_mg_cm3" not in measure(plain).row
    assert measure(plain, settings=TrabecularSettings(slope=0.5, intercept=20)).row == row


def test_the_main_direction_is_in_patient_space():
    turn = Rotation.from_euler("xz", [30, 50], degrees=True).as_matrix()
    bone = synthetic.random_field((60, 60, 60), (1.5, 1.5, 4)) > 0.7
    row = measure(Image(bone, (0.05,) * 3, direction=turn), "all").row
    assert abs(np.array([row["da_x"], row["da_y"], row["da_z"]]) @ turn[:, 0]) > 0.99


def test_a_region_is_matched_in_space_and_its_maps_lie_in_place():
    region = np.zeros_like(BONE)
    region[4:40, 10:46, 6:44] = True
    flipped = Image(np.ones((36, 36, 38), bool), SCAN.spacing, SCAN.points([4, 45, 6]), np.diag([1, -1, 1]))
    specimen = measure(SCAN, flipped)
    assert specimen.row == measure(SCAN, region).row

    thickness = specimen.images["thickness"]
    places = np.rint(SCAN.indices(thickness.points(np.argwhere(thickness.voxels)))).astype(int)
    assert specimen.bone.voxels[tuple(places.T)].all()


def test_long_voxels_are_resampled_by_spline():
    grey = 1000 * synthetic.random_field((60, 50, 50), 4)
    settings = TrabecularSettings(threshold=500)
    fine = measure(Image(grey, (0.03,) * 3), "all", settings)
    coarse = measure(Image(grey[1::3], (0.03, 0.03, 0.09), (0, 0, 0.03)), "all", settings)
    assert coarse.bone.spacing == pytest.approx((0.03,) * 3)
    assert (coarse.bone.voxels == fine.bone.voxels)[3:-3].mean() > 0.999
    as_it_is = measure(Image(grey[1::3], (0.03, 0.03, 0.09)), "all", replace(settings, resample=False))
    assert as_it_is.bone.shape == (20, 50, 50)


@pytest.mark.parametrize("method", ["auto", "otsu", "fch", "arg", "gauss"])
@pytest.mark.parametrize("blur", [0, 1])
def test_noise_is_not_half_bone(method, blur):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 50, (50, 50, 50)), blur)
    with pytest.raises(InputError, match="noise"):
        measure(Image(noise, (0.1,) * 3), settings=TrabecularSettings(method=method))


@pytest.mark.parametrize(("count", "blur"), [(0.05, 1), (0.5, 0.6), (0.5, 1.5), (3, 1), (1, (0, 1, 1))])
def test_smoothed_poisson_noise_is_no_bone(count, blur):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).poisson(count, (80, 80, 80)).astype(float), blur)
    with pytest.raises(InputError, match="noise"):
        measure(Image(noise, (0.03,) * 3), "all")


@pytest.mark.parametrize(("pore", "bv_tv", "blur"), [(6, 0.1, 1), (10, 0.15, 2), (10, 0.15, 3), (16, 0.05, 2)])
def test_blurred_bone_is_no_noise(pore, bv_tv, blur):
    scan = synthetic.scan_of(synthetic.trabeculae((50, 50, 50), pore, bv_tv, 1), 0.1, blur, noise=20)
    assert not lacks_structure(scan, None)


@pytest.mark.parametrize(("period", "diameter", "blur"), [(10, 4.5, 0.7), (15, 8.1, 1.5)])
def test_a_phantom_of_beads_is_no_noise(period, diameter, blur):
    beads = np.tile(synthetic.ball(period, diameter), (4, 4, 4))
    assert not lacks_structure(synthetic.scan_of(beads, 0.02, blur, noise=20), None)


def test_a_stated_size_of_one_millimetre_is_questioned():
    assert "--spacing" in measure(Image(BONE, (1, 1, 1)), "all").notes[0]


def test_a_given_threshold_is_obeyed_on_noise_with_a_note():
    noise = Image(np.random.default_rng(0).normal(0, 50, (20, 20, 20)), (0.03,) * 3)
    specimen = measure(noise, settings=TrabecularSettings(threshold=1000))
    assert specimen.row["bv_tv"] == 0
    assert "noise" in specimen.notes[0]


def with_nan():
    voxels = SCAN.voxels.astype(np.float32)
    voxels[3, 4, 5] = np.nan
    return SCAN.with_voxels(voxels)


@pytest.mark.parametrize(
    ("image", "region", "cause"),
    [
        (SCAN.with_voxels(SCAN.voxels[0]), "auto", "2D"),
        (SCAN.with_voxels(np.full((9, 9, 9), 7)), "auto", "constant"),
        (with_nan(), "auto", "NaN"),
        (replace(SCAN, has_spacing=False), "auto", "--spacing"),
        (SCAN, np.zeros_like(BONE), "empty"),
        (SCAN, BONE[1:], "shape"),
        (SCAN, synthetic.plate(48, 1, (1, 0, 0)), "voxels thick"),
        (SCAN, Image(BONE, SCAN.spacing, (500, 0, 0)), "does not overlap"),
        (SCAN, "whole", "must be a mask"),
        (SCAN.with_voxels(SCAN.voxels * ~synthetic.ball(48, 30)), synthetic.ball(48, 20), "constant"),
    ],
)
def test_bad_input_names_its_cause(image, region, cause):
    with pytest.raises(InputError, match=cause):
        measure(image, region)


def test_a_scan_that_would_not_fit_is_refused_before_anything_is_allocated(monkeypatch):
    huge = Image(np.broadcast_to(np.arange(1500, dtype=np.int16), (1200, 1500, 1500)), (0.01,) * 3)
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**33)
    with pytest.raises(LimitError, match=r"GiB.*smaller region"):
        measure(huge, "all")


def test_a_side_past_the_limit_is_refused():
    with pytest.raises(LimitError, match="16,000"):
        measure(Image(np.broadcast_to(np.arange(16_001), (3, 3, 16_001)), (0.01,) * 3))


def test_memory_stays_within_twelve_bytes_a_voxel(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    image = synthetic.scan_of(np.tile(synthetic.trabeculae((80, 100, 100), 12), (5, 1, 1)), 0.03)
    measure(SCAN)
    tracemalloc.start()
    measure(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak + image.voxels.nbytes) / image.voxels.size < 12


def test_the_number_of_cores_changes_nothing(monkeypatch):
    image, results = synthetic.scan_of(np.tile(BONE, (3, 1, 1)), 0.1), []
    for cores in "17":
        monkeypatch.setenv("OMP_NUM_THREADS", cores)
        results.append(measure(image, settings=TrabecularSettings(method="fch")))
    assert results[0].row == results[1].row
    assert np.array_equal(*(result.images["separation"].voxels for result in results))


def test_progress_rises_and_can_cancel():
    fractions = []
    measure(SCAN, progress=lambda fraction, _: fractions.append(fraction))
    assert fractions == sorted(fractions)
    assert 0.8 < fractions[-1] <= 1

    def cancel(fraction, _):
        if fraction > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        measure(SCAN, progress=cancel)


def tube_around_a_lattice():
    """A tube of 5 mm radius and 1 mm wall, at 0.05 mm."""
    y, x = np.ogrid[-112:112, -112:112]
    radius = np.hypot(y + 0.5, x + 0.5) * 0.05
    return (radius < 5) & ((radius >= 4) | synthetic.lattice(224, 16, 6, 4)[:64])


def test_a_whole_bone_is_measured_inside_its_cortex():
    bone = Image(tube_around_a_lattice(), (0.05,) * 3)
    row = measure(bone).row
    assert row["tv_mm3"] / row["tt_v_mm3"] == pytest.approx(0.64, abs=0.03)
    assert row["bv_tv"] == pytest.approx(0.156, abs=0.02)
    assert row["ct_th_mm"] == pytest.approx(1, abs=0.07)


def test_a_coarse_scan_says_that_thickness_is_unresolved():
    averaged = tube_around_a_lattice().reshape(4, 16, 14, 16, 14, 16).mean(axis=(1, 3, 5))
    notes = measure(Image(np.tile(1000 * averaged, (3, 1, 1)), (0.8,) * 3)).notes
    assert any("Tb.Th is unresolved" in note for note in notes)


def test_an_empty_shaft_keeps_its_cortex():
    tube = synthetic.rod(80, 64, (1, 0, 0)) & ~synthetic.rod(80, 44, (1, 0, 0))
    row = measure(synthetic.scan_of(tube[:40], 0.03, 0.5, 30)).row
    assert row["bv_tv"] < 0.01
    assert row["ct_th_mm"] == pytest.approx(0.3, abs=0.03)
