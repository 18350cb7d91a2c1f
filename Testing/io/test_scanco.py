import numpy as np
import py_aimio
import pytest

from bonerisk.errors import InputError
from bonerisk.io import read_image, read_mask
from scanners import AIM_LOG, save_aim, save_isq


@pytest.mark.parametrize("save", [save_aim, save_isq])
def test_values_stay_native_and_the_calibration_applies_once(save, tmp_path):
    image = read_image(save(tmp_path / ("a.aim" if save is save_aim else "a.isq"), np.full((3, 4, 5), 4096, np.int16)))
    assert (image.voxels == 4096).all()
    assert (image.unit, image.voxels.dtype, image.spacing) == ("scanco-native", np.int16, (0.05, 0.05, 0.05))
    assert image.calibration.slope * 4096 + image.calibration.intercept == pytest.approx(410)
    attenuation = 4096 / image.acquisition["mu_scaling"]
    assert 1000 * (attenuation / image.acquisition["mu_water"] - 1) == pytest.approx(1070.4, abs=0.05)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("packing", [None, "binary runs", "byte runs", "bit cubes"])
def test_a_segmentation_is_not_rescaled(packing, version, tmp_path):
    voxels = np.zeros((10, 10, 10), np.int8)
    voxels.flat[600:850] = 127
    image = read_image(save_aim(tmp_path / "SEG.AIM;1", voxels, packing, version))
    assert np.array_equal(image.voxels, voxels)
    assert (image.unit, image.calibration) == ("grey", None)
    assert read_mask(tmp_path / "SEG.AIM;1", image).mean() == 0.25


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("packing", [None, "binary runs", "byte runs", "bit cubes", "float", "short"])
def test_aimio_reads_the_same(packing, version, tmp_path):
    noise = np.random.default_rng(0).normal(size=(5, 6, 7))
    voxels = {"float": noise.astype(np.float32), "short": (noise * 999).astype(np.int16)}.get(packing)
    arguments = [(noise > 0).astype(np.int8) * 127, packing] if voxels is None else [voxels]
    path = save_aim(tmp_path / "a.aim", *arguments, version=version, margin=2)
    theirs, facts = py_aimio.read_aim(str(path))
    image = read_image(path)
    assert np.array_equal(image.voxels, theirs[2:-2, 2:-2, 2:-2])
    assert image.origin + image.spacing == pytest.approx(facts["origin"] + facts["spacing"])


def test_a_cropped_mask_finds_its_place(tmp_path):
    scan = read_image(save_aim(tmp_path / "scan.aim", np.zeros((6, 6, 6), np.int16)))
    save_aim(tmp_path / "mask.aim", np.full((2, 2, 2), 127, np.int8), position=(11, 22, 33))
    assert np.argwhere(read_mask(tmp_path / "mask.aim", scan))[[0, -1]].tolist() == [[3, 2, 1], [4, 3, 2]]


def test_a_thickness_map_does_not_take_its_scans_calibration(tmp_path):
    log = AIM_LOG + "Parameter name                Thickness\n"
    assert read_image(save_aim(tmp_path / "th.aim", np.ones((2, 2, 2), np.int16), log=log)).calibration is None


def test_projections_are_refused(tmp_path):
    path = save_isq(tmp_path / "raw.rsq", np.ones((2, 2, 2)))
    path.write_bytes(path.read_bytes()[:16] + b"\x09" + path.read_bytes()[17:])
    with pytest.raises(InputError, match="projections"):
        read_image(path)


def test_real_files(shared):
    folder = shared / "data/formats/scanco"
    files = [file for file in folder.iterdir() if file.suffix.lower() == ".aim"]
    assert len(files) == 4
    for file in files:
        assert np.array_equal(read_image(file).voxels, py_aimio.read_aim(str(file))[0])
    assert np.array_equal(read_image(folder / "test25a.aim").voxels, read_image(folder / "test25a.nii").voxels)
    assert np.array_equal(read_image(folder / "test_isq.ISQ").voxels, read_image(folder / "test_mha.mha").voxels)
    assert np.count_nonzero(read_image(folder / "XT2_RADIUS_82_SEG.AIM").voxels) == 3_032_038
    assert read_image(folder / "aluminum.aim").calibration.slope == pytest.approx(1441.13599 / 8192)
    assert read_image(folder / "test_isq_calibrated_binary_25.ISQ").calibration.intercept == 3
    assert read_image(folder / "test_isq_native_only_binary_25.ISQ").calibration is None
