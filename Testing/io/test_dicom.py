import shutil

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.encaps import encapsulate

from bonerisk.errors import InputError
from bonerisk.io import ReadSettings, read_header, read_image
from radiographs import save_dicom
from scanners import BIRTH_DATE, PATIENT, SERIES_UID, ct_dataset, save_ct

HU = np.random.default_rng(0).integers(-1000, 2000, (12, 5, 6))
RAMP = np.broadcast_to(100 * np.arange(12)[:, None, None], (12, 5, 6))
PICTURE = np.random.default_rng(1).integers(1000, 3001, (20, 100)).astype(np.uint16)


def test_shuffled_slices_come_in_order(tmp_path):
    save_ct(tmp_path / "a" / "b", HU, KVP=120)
    image = read_image(tmp_path)
    assert np.array_equal(image.voxels, HU)
    assert (image.spacing, image.origin) == ((0.25, 0.5, 2), (10, 20, 30))
    assert (image.unit, image.voxels.dtype, image.acquisition["kvp"], image.notes) == ("hu", np.int16, 120, ())


def test_copies_scouts_and_other_files_are_passed_over(tmp_path):
    files = save_ct(tmp_path, HU)
    shutil.copy(files[3], tmp_path / "copy")
    save_ct(tmp_path, HU[:1, :3], number=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    for name in ("notes.txt", "preview.jpg", "._hidden.dcm"):
        (tmp_path / name).write_text("x")
    assert np.array_equal(read_image(tmp_path).voxels, HU)


def test_several_series_need_a_choice(tmp_path):
    save_ct(tmp_path, HU, ConvolutionKernel="B30f")
    save_ct(tmp_path, RAMP[:4], number=3)
    with pytest.raises(InputError, match=r"--series.*\n  2: CT, 6 × 5 × 12, kernel B30f\n  3: CT, 6 × 5 × 4"):
        read_image(tmp_path)
    assert np.array_equal(read_image(tmp_path, ReadSettings(series="3")).voxels, RAMP[:4])
    with pytest.raises(InputError, match="no series 9"):
        read_image(tmp_path, ReadSettings(series="9"))


def test_two_passes_in_one_series_are_not_interleaved(tmp_path):
    save_ct(tmp_path / "first", HU, AcquisitionNumber=1)
    same_series = {"number": 3, "SeriesNumber": 2, "SeriesInstanceUID": f"{SERIES_UID}.2"}
    save_ct(tmp_path / "second", RAMP, AcquisitionNumber=2, **same_series)
    assert np.array_equal(read_image(tmp_path, ReadSettings(series="2.2")).voxels, RAMP)
    save_ct(tmp_path / "second", RAMP, AcquisitionNumber=1, **same_series)
    with pytest.raises(InputError, match="same position"):
        read_image(tmp_path)


def test_each_slice_has_its_own_rescaling(tmp_path):
    files = save_ct(tmp_path, HU)
    data = pydicom.dcmread(files[2])
    data.RescaleSlope = 0.5
    data.save_as(files[2])
    voxels = read_image(tmp_path).voxels
    assert np.array_equal(voxels[:2], HU[:2])
    assert np.array_equal(voxels[2], (HU[2] + 1024) / 2 - 1024)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_scancos_export_keeps_its_calibration_until_it_is_rescaled(syntax, tmp_path):
    data = pydicom.dcmread(path := save_ct(tmp_path, np.full((1, 4, 4), 2048 - 1024), Manufacturer="SCANCO Medical")[0])
    block = data.private_block(0x29, "SCANCO", create=True)
    for part, value in {0: "4096", 3: "mg HA/ccm", 4: "1600", 5: "-390", 6: "0.2415"}.items():
        block.add_new(part, "LO" if part == 3 else "DS", value)
    data.file_meta.TransferSyntaxUID = syntax
    data.save_as(path)
    assert read_image(path).calibration is None
    data.RescaleSlope, data.RescaleIntercept = round(1000 / 4096 / 0.2415, 6), -1000
    data.save_as(path)
    image = read_image(path)
    assert (image.unit, image.voxels.max()) == ("hu", pytest.approx(1070.4, abs=0.05))
    assert image.calibration.slope * image.voxels.max() + image.calibration.intercept == pytest.approx(410)


def test_enhanced_multi_frame(tmp_path):
    def group(**sequences):
        found = pydicom.Dataset()
        for name, tags in sequences.items():
            setattr(found, name, [pydicom.Dataset()])
            getattr(found, name)[0].update(tags)
        return found

    order = np.random.default_rng(0).permutation(len(HU))
    data = ct_dataset(HU[order])
    data.SharedFunctionalGroupsSequence = [
        group(
            PlaneOrientationSequence={"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]},
            PixelMeasuresSequence={"PixelSpacing": [0.5, 0.25]},
            PixelValueTransformationSequence={"RescaleSlope": 1, "RescaleIntercept": -1024, "RescaleType": "HU"},
        )
    ]
    places = [{"ImagePositionPatient": [0, 0, 2 * int(z)]} for z in order]
    data.PerFrameFunctionalGroupsSequence = [group(PlanePositionSequence=place) for place in places]
    data.save_as(tmp_path / "ct", enforce_file_format=True)
    image = read_image(tmp_path / "ct")
    assert np.array_equal(image.voxels, HU)
    assert (image.spacing, image.unit) == ((0.25, 0.5, 2), "hu")


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_a_multi_frame_file_that_places_its_first_frame_alone(syntax, tmp_path):
    data = ct_dataset(HU)
    data.ImagePositionPatient, data.ImageOrientationPatient = [1, 2, 3], [1, 0, 0, 0, 1, 0]
    data.PixelSpacing, data.SpacingBetweenSlices, data.RescaleIntercept = [1, 1], 2, -1024
    data.file_meta.TransferSyntaxUID = syntax
    data.save_as(tmp_path / "ct.dcm", enforce_file_format=True)
    image = read_image(tmp_path / "ct.dcm")
    assert np.array_equal(image.voxels, HU)
    assert (image.spacing, image.origin) == ((1, 1, 2), (1, 2, 3))


def test_a_ball_scanned_with_a_tilted_gantry_is_round(tmp_path):
    row, column = np.array([1, 0, 0]), np.array([0, np.cos(np.radians(20)), -np.sin(np.radians(20))])
    positions = -24 * row - 24 * column + np.outer(np.arange(60) - 30, [0, 0, 1])
    y, x = np.mgrid[:48, :48]
    radii = np.linalg.norm(positions[:, None, None] + x[..., None] * row + y[..., None] * column, axis=-1)
    save_ct(tmp_path, 1000 * np.clip(15.5 - radii, 0, 1), positions, [*row, *column], PixelSpacing=[1, 1])
    image = read_image(tmp_path)
    assert np.allclose(image.direction.T @ image.direction, np.eye(3))
    assert image.voxels.sum() / 1000 * image.voxel_volume == pytest.approx(14137, rel=0.005)
    points = image.points(np.argwhere(image.voxels > 500))
    assert np.sqrt(20 * np.linalg.eigvalsh(np.cov(points.T))) == pytest.approx([30, 30, 30], abs=0.2)
    assert points.mean(axis=0) == pytest.approx([0, 0, 0], abs=0.05)
    assert "tilted by 20.0°" in image.notes[0]


def test_a_missing_slice_is_filled_in_only_if_asked_and_a_wide_gap_never(tmp_path):
    files = save_ct(tmp_path, RAMP, SliceThickness=2)
    files[5].unlink()
    with pytest.raises(InputError, match=r"missing.*4 mm after slice 5.*--fill-gaps"):
        read_image(tmp_path)
    image = read_image(tmp_path, filling := ReadSettings(fill_gaps=True))
    assert np.array_equal(image.voxels, RAMP)
    assert image.spacing[2] == 2
    assert "missing or uneven" in image.notes[0]
    for file in files[6:8]:
        file.unlink()
    with pytest.raises(InputError, match=r"missing.*8 mm after slice 5"):
        read_image(tmp_path, filling)


def test_uneven_slices_keep_their_places(tmp_path):
    depths = np.array([0, 1, 2, 3, 4, 5, 8, 11, 14])
    save_ct(tmp_path, RAMP[depths * 0] + 10 * depths[:, None, None], [(0, 0, z) for z in depths], SliceThickness=3)
    image = read_image(tmp_path)
    assert image.spacing[2] == 1
    assert image.voxels[:, 0, 0].tolist() == list(range(0, 150, 10))


@pytest.mark.parametrize("keep", [0, 100, 300, 600, -10])
def test_a_file_cut_short_is_refused_without_naming_anyone(keep, tmp_path):
    last = save_ct(tmp_path / f"{SERIES_UID}.2", HU)[-1]
    last.write_bytes(last.read_bytes()[:keep])
    with pytest.raises(InputError) as refusal:
        read_image(last.parent)
    assert SERIES_UID not in str(refusal.value)


def test_nothing_that_identifies_a_person_leaves_the_reader(tmp_path):
    save_ct(tmp_path, HU)
    said = repr(read_image(tmp_path))
    save_ct(tmp_path, HU, number=3)
    with pytest.raises(InputError) as refusal:
        read_image(tmp_path)
    assert not any(secret in said + str(refusal.value) for secret in (PATIENT, BIRTH_DATE, SERIES_UID))


def test_a_file_without_preamble_or_extension(tmp_path):
    data = pydicom.dcmread(save_dicom(tmp_path / "a.dcm", PICTURE))
    del data.file_meta
    data.preamble = None
    data.save_as(tmp_path / "IM1", implicit_vr=True)
    assert np.array_equal(read_image(tmp_path / "IM1").voxels[0], PICTURE)


CODECS = {
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=12, predictor=1),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True),
}


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless, *CODECS])
def test_bone_is_bright_in_every_polarity_and_compression(syntax, inverted, tmp_path):
    data = pydicom.dcmread(save_dicom(tmp_path / "a.dcm", PICTURE, inverted))
    if syntax in CODECS:
        data.PixelData = encapsulate([bytes(CODECS[syntax](data.pixel_array))])
        data["PixelData"].VR, data.file_meta.TransferSyntaxUID = "OB", syntax
    elif syntax.is_compressed:
        data.compress(syntax)
    data.save_as(tmp_path / "a.dcm")
    assert np.array_equal(read_image(tmp_path / "a.dcm").voxels[0], PICTURE)


@pytest.mark.parametrize(
    ("tags", "width", "source"),
    [
        ({}, 10, "detector"),
        ({"PixelSpacing": [0.2, 0.1], "DistanceSourceToDetector": 1000}, 10, "detector"),
        ({"EstimatedRadiographicMagnificationFactor": 1.25}, 8, "patient"),
        ({"DistanceSourceToDetector": 1000, "DistanceSourceToPatient": 800}, 8, "patient"),
        ({"EstimatedRadiographicMagnificationFactor": 1.25, "PixelSpacing": [0.16, 0.08]}, 8, "patient"),
    ],
)
def test_pixel_size_is_the_patients_where_it_can_be_known(tags, width, source, tmp_path):
    path = save_dicom(tmp_path / "a.dcm", PICTURE, ImagerPixelSpacing=[0.2, 0.1], **tags)
    for image in (read_image(path), read_header(path)):
        assert image.spacing[:2] == pytest.approx((width / 100, width / 50))
        assert image.acquisition["spacing_source"] == source


@pytest.mark.parametrize("tags", [{}, {"PixelSpacing": [0, 0]}, {"PixelSpacing": ""}, {"PixelSpacing": [1, 1]}])
def test_a_radiograph_without_pixel_size_says_so(tags, tmp_path):
    assert not read_image(save_dicom(tmp_path / "a.dcm", PICTURE, **tags)).has_spacing


def test_real_files_agree_with_simpleitk(shared):
    folder = shared / "data/formats"
    for name in ("dicom_radiograph/RG3_J2KR.dcm", "dicom_radiograph/RG1_J2KI.dcm", "dicom_other/CT_JPEG70.dcm"):
        assert np.array_equal(read_image(folder / name).voxels, sitk.GetArrayFromImage(sitk.ReadImage(folder / name)))
    assert read_header(folder / "dicom_radiograph/RG1_J2KI.dcm").acquisition["sid_mm"] == 1996
    assert read_image(folder / "dicom_other/eCT_Supplemental.dcm").spacing == (0.388672, 0.388672, 10)
    series, whole = read_image(folder / "dicom_ct_series"), read_image(shared / "data/hip/pelvis002_ct.nrrd")
    first = round(whole.indices(series.origin)[0])
    assert np.array_equal(series.voxels, whole.voxels[first : first + 8])


@pytest.mark.parametrize(("step", "digits"), [(0.625, 1), (0.0246, 2)])
def test_even_slices_with_rounded_positions_are_not_resampled(step, digits, tmp_path):
    hu = np.tile(HU, (3, 1, 1))
    files = save_ct(tmp_path, hu, [(0, 0, round(z * step, digits)) for z in range(len(hu))])
    image = read_image(tmp_path)
    assert np.array_equal(image.voxels, hu)
    assert image.spacing[2] == pytest.approx(step, rel=0.01)
    files[17].unlink()
    with pytest.raises(InputError, match="missing"):
        read_image(tmp_path)


def test_one_long_step_among_thick_slices_is_no_rounding(tmp_path):
    save_ct(tmp_path, HU, [(0, 0, 2 * z + (z >= len(HU) // 2)) for z in range(len(HU))], SliceThickness=2)
    assert "uneven" in read_image(tmp_path).notes[0]


def test_slices_that_each_have_their_own_series_identifier_are_one_scan(tmp_path):
    for index, file in enumerate(save_ct(tmp_path, HU)):
        data = pydicom.dcmread(file)
        data.SeriesInstanceUID = f"1.2.{index}"
        data.save_as(file)
    assert np.array_equal(read_image(tmp_path).voxels, HU)
