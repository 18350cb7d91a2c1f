"""NRRD, NIfTI and MetaImage, with SimpleITK as the oracle."""

import gzip
import struct
import subprocess
import sys
import tracemalloc

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from bonerisk.errors import InputError
from bonerisk.grid import from_sitk, to_sitk
from bonerisk.image import Calibration, Image
from bonerisk.io import ReadSettings, read_header, read_image, source_files, write_image

VOXELS = np.arange(60).reshape(3, 4, 5)
TURNED = Rotation.from_euler("xyz", [20, -130, 75], degrees=True).as_matrix()


def example(dtype=np.int16, direction=TURNED, **facts):
    return Image(VOXELS.astype(dtype), (0.1, 0.2, 0.3), (-5, 6, 7), direction, **facts)


def assert_same(image, expected):
    assert image.voxels.dtype == expected.voxels.dtype
    assert np.array_equal(image.voxels, expected.voxels)
    assert np.allclose(image.affine, expected.affine, atol=1e-5)


def nrrd(path, *lines, data=None):
    header = "\n".join(["NRRD0004", "type: short", "dimension: 3", "sizes: 5 4 3", "encoding: raw", *lines, "", ""])
    path.write_bytes(header.encode() + (VOXELS.astype("<i2").tobytes() if data is None else data))
    return path


def nifti(path, **fields):
    sitk.WriteImage(to_sitk(example()), path)
    content = bytearray(path.read_bytes())
    places = {"units": (123, "B"), "codes": (252, "2h"), "pixdim": (80, "3f"), "scale": (112, "2f"), "dim": (40, "5h")}
    places["offset"] = (108, "f")
    for name, values in fields.items():
        struct.pack_into("<" + places[name][1], content, places[name][0], *values)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.nii", "a.nii.gz", "a.hdr", "a.mha", "a.mhd"])
def test_what_itk_writes_is_read_in_place(name, compress, tmp_path):
    for dtype, direction in [(np.uint8, np.diag([-1, -1, 1])), (np.int16, TURNED), (np.float32, TURNED * [1, -1, 1])]:
        sitk.WriteImage(to_sitk(example(dtype, direction)), tmp_path / name, compress)
        assert_same(read_image(tmp_path / name), example(dtype, direction))
    assert set(source_files(tmp_path / name)) == set(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.nrrd", "a.nii", "a.mha"])
def test_flat_and_grey_as_rgb(name, tmp_path):
    picture = sitk.GetImageFromArray(np.dstack([VOXELS[0].astype(np.uint8)] * 3), isVector=True)
    picture.SetSpacing((0.1, 0.2))
    sitk.WriteImage(picture[:, :] if name != "a.nii" else sitk.VectorIndexSelectionCast(picture, 0), tmp_path / name)
    image = read_image(tmp_path / name)
    assert np.array_equal(image.voxels, VOXELS[:1])
    assert image.spacing == pytest.approx((0.1, 0.2, 1))


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "i8", "f4", "f8"])
def test_itk_reads_what_we_write(dtype, compress, tmp_path):
    write_image(tmp_path / "a.nrrd", example(dtype), compress)
    assert_same(from_sitk(sitk.ReadImage(tmp_path / "a.nrrd")), example(dtype))


def test_half_floats_are_widened(tmp_path):
    write_image(tmp_path / "a.nrrd", example(np.float16))
    assert_same(read_image(tmp_path / "a.nrrd"), example(np.float32))


def test_many_pieces_make_one_valid_gzip_stream(tmp_path):
    voxels = np.random.default_rng(0).integers(0, 9, (40, 600, 1000), np.uint8)[:, :, ::2]
    write_image(tmp_path / "a.nrrd", Image(voxels, (1, 1, 1)))
    assert gzip.decompress((tmp_path / "a.nrrd").read_bytes().partition(b"\n\n")[2]) == voxels.tobytes()
    assert np.array_equal(read_image(tmp_path / "a.nrrd").voxels, voxels)


def test_facts_survive_writing(tmp_path):
    facts = {"unit": "hu", "calibration": Calibration(0.8, -3.0, "K2HPO4"), "acquisition": {"kernel": "B\\30\nü"}}
    (tmp_path / "Müller 骨").mkdir()
    write_image(path := tmp_path / "Müller 骨" / "a.nrrd", example(has_spacing=False, **facts))
    for image in (read_image(path), read_header(path)):
        assert {name: getattr(image, name) for name in facts} == facts
        assert (image.has_spacing, image.shape) == (False, (3, 4, 5))


@pytest.mark.parametrize("compress", [False, True])
def test_no_spare_copy_is_held(compress, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    image = Image(np.ones((256, 512, 512), bool), (1, 1, 1))
    tracemalloc.start()
    write_image(tmp_path / "a.nrrd", image, compress)
    writing = tracemalloc.get_traced_memory()[1]
    read_image(tmp_path / "a.nrrd")
    reading = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert writing < 0.2 * image.voxels.nbytes
    assert reading < 1.1 * image.voxels.nbytes


def test_nrrd_needs_numpy_alone(tmp_path):
    code = """
import sys
sys.modules.update(dict.fromkeys(["isal", "psutil", "scipy", "SimpleITK", "tifffile", "pydicom", "PIL", "nibabel"]))
import numpy as np
from bonerisk import Image, io
io.write_image("a.nrrd", image := Image(np.ones((2, 3, 4)), (1, 2, 3)))
assert io.read_mask("a.nrrd", io.read_image("a.nrrd")).all()
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_files_that_state_no_size_do_not_get_one(tmp_path):
    (tmp_path / "a.mha").write_bytes(b"DimSize = 2 2 2\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n" + bytes(8))
    for path in (
        tmp_path / "a.mha",
        nrrd(tmp_path / "a.nrrd"),
        nrrd(tmp_path / "b.nrrd", "spacings: nan nan nan"),
        nrrd(tmp_path / "c.nrrd", "spacings: 1 1 1", 'units: "pixel" "pixel" "pixel"'),
        nifti(tmp_path / "a.nii", codes=(0, 0), pixdim=(0, 0, 0)),
        nifti(tmp_path / "b.nii", codes=(0, 0), pixdim=(1, 1, 1), units=(0,)),
    ):
        with pytest.raises(InputError, match="--spacing"):
            read_image(path).require_spacing()
        assert read_image(path, ReadSettings(spacing="0.02")).spacing == (0.02, 0.02, 0.02)


def test_stated_units_and_frames_are_honoured(tmp_path):
    lines = ["space: RAS", "space directions: (20,0,0) (0,20,0) (0,0,40)", "space origin: (1000,2000,3000)"]
    image = read_image(nrrd(tmp_path / "a.nrrd", *lines, 'space units: "microns" "µm" "um"'))
    assert np.allclose(image.affine[:3], [[-0.02, 0, 0, -1], [0, -0.02, 0, -2], [0, 0, 0.04, 3]])
    assert read_image(nrrd(tmp_path / "b.nrrd", "spacings: 1 2 3", 'units: "cm" "cm" "cm"')).spacing == (10, 20, 30)
    assert read_image(nifti(tmp_path / "a.nii", units=(3,))).spacing == pytest.approx((1e-4, 2e-4, 3e-4))


def test_time_points_are_not_taken_for_colours(tmp_path):
    with pytest.raises(InputError, match="holds 3 images"):
        read_image(nrrd(tmp_path / "a.nrrd", "kinds: domain domain list"))


def test_a_decimal_comma_in_the_option_is_explained():
    with pytest.raises(InputError, match="decimal points"):
        ReadSettings(spacing="0,02")


def test_big_endian_voxels(tmp_path):
    image = read_image(nrrd(tmp_path / "a.nrrd", "endian: big", data=VOXELS.astype(">i2").tobytes()))
    assert image.voxels.dtype == np.int16
    assert np.array_equal(image.voxels, VOXELS)


def test_nifti_quaternion_and_scaling(tmp_path):
    assert_same(read_image(nifti(tmp_path / "a.nii", codes=(1, 0))), example())
    for slope, dtype in [(2, np.int16), (1000, np.int32), (0.5, np.float32)]:
        voxels = read_image(nifti(tmp_path / "a.nii", scale=(slope, -1024))).voxels
        assert voxels.dtype == dtype
        assert np.array_equal(voxels, VOXELS * slope - 1024)
    with pytest.raises(InputError, match="4 axes"):
        read_image(nifti(tmp_path / "a.nii", dim=(4, 5, 4, 1, 3)))


def test_nifti_with_colours_or_no_offset(tmp_path):
    grey = VOXELS.T.astype(np.uint8)
    nibabel.Nifti1Image(np.rec.fromarrays([grey] * 3, names="R,G,B"), np.eye(4)).to_filename(tmp_path / "rgb.nii")
    assert np.array_equal(read_image(tmp_path / "rgb.nii").voxels, VOXELS)
    assert_same(read_image(nifti(tmp_path / "a.nii", offset=(0,))), example())


@pytest.mark.parametrize(("matrix", "pixdim", "size"), [(1, 0.02, 0.02), (0.02, 1, 0.02), (0.04, 0.02, None)])
@pytest.mark.parametrize("name", ["a.nii", "a.img.gz"])
def test_nifti_states_its_voxel_size_twice(name, matrix, pixdim, size, tmp_path):
    written = nibabel.Nifti1Image(VOXELS.astype(np.int16), np.diag([matrix] * 3 + [1]))
    written.header.set_zooms([pixdim] * 3)
    written.header.set_xyzt_units("mm")
    nibabel.save(written, tmp_path / name)
    image = read_image(tmp_path / name)
    assert image.has_spacing == bool(size)
    assert size is None or image.spacing == pytest.approx([size] * 3)


def test_nifti_2(tmp_path):
    header = bytearray(544)
    struct.pack_into(">i8shh8q", header, 0, 540, b"n+2\0\r\n\x1a\n", 4, 16, 3, 5, 4, 3, 1, 1, 1, 1)
    struct.pack_into(">q", header, 168, 544)
    struct.pack_into(">2i48x12d", header, 344, 0, 1, *(example().affine[:3] * [[-1], [-1], [1]]).ravel())
    (tmp_path / "a.nii").write_bytes(header + VOXELS.astype(">i2").tobytes())
    assert_same(read_image(tmp_path / "a.nii"), example())


def test_a_stated_unit_drops_another_units_calibration(tmp_path):
    write_image(tmp_path / "a.nrrd", example(unit="scanco-native", calibration=Calibration(0.2, -390)))
    assert read_image(tmp_path / "a.nrrd", ReadSettings(unit="hu")).calibration is None
    assert read_image(tmp_path / "a.nrrd", ReadSettings(unit="mg-ha")).calibration == Calibration(1, 0)


def test_real_files(shared):
    for name in ("hip/implant_ct.nii.gz", "hip/qct_femur_density.nrrd", "formats/scanco/test_mha.mha"):
        assert_same(read_image(shared / "data" / name), from_sitk(sitk.ReadImage(shared / "data" / name)))


@pytest.mark.parametrize(
    ("slices", "spacing", "is_real"),
    [(1, (1, 1, 1), False), (3, (25.4 / 72, 25.4 / 72, 1), False), (3, (1, 1, 1), True), (3, (0.35, 0.35, 1), True)],
)
def test_a_size_that_a_converter_made_up_is_no_size(slices, spacing, is_real, tmp_path):
    sitk.WriteImage(to_sitk(Image(VOXELS[:slices], spacing)), tmp_path / "a.nrrd")
    assert read_image(tmp_path / "a.nrrd").has_spacing == read_header(tmp_path / "a.nrrd").has_spacing == is_real


def test_a_voxel_size_alone_does_not_tell_left_from_right(tmp_path):
    assert read_image(nrrd(tmp_path / "a.nrrd", "spacings: 1 2 3")).acquisition["orientation"] == "unknown"


def test_a_typed_header_must_fit_its_data(tmp_path):
    (tmp_path / "a.raw").write_bytes(np.arange(600, dtype="<i2").tobytes())
    header = "DimSize = 10 10 6\nElementSpacing = 0,1 0,1 0,2\nElementType = MET_{}\nElementDataFile = a.raw\n"
    (tmp_path / "a.mhd").write_text(header.format("SHORT"))
    assert read_image(tmp_path / "a.mhd").spacing == (0.1, 0.1, 0.2)
    (tmp_path / "a.mhd").write_text(header.format("UCHAR"))
    with pytest.raises(InputError, match="declares 600 bytes of voxels, and it holds 1,200"):
        read_image(tmp_path / "a.mhd")


def test_a_detached_header_reads_nothing_outside_its_folder(tmp_path):
    (private := tmp_path / "private").write_bytes(VOXELS.astype("<i2").tobytes())
    (folder := tmp_path / "sent").mkdir()
    for name in (private, "../private"):
        (folder / "a.mhd").write_text(f"DimSize = 5 4 3\nElementType = MET_SHORT\nElementDataFile = {name}\n")
        for header in (folder / "a.mhd", nrrd(folder / "a.nhdr", f"data file: {name}", data=b"")):
            with pytest.raises(InputError, match="outside its own folder"):
                read_image(header)
    assert np.array_equal(read_image(nrrd(tmp_path / "a.nhdr", f"data file: {private}", data=b"")).voxels, VOXELS)
