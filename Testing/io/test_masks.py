from dataclasses import replace

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image as Pillow

from bonerisk.errors import InputError
from bonerisk.grid import respace, to_sitk
from bonerisk.image import Image, Segment, Segmentation
from bonerisk.io import ReadSettings, read_image, read_labels, read_mask, write_image
from radiographs import save_dicom
from scanners import save_ct

RAMP = Image(np.arange(8 * 12 * 10.0).reshape(8, 12, 10), (0.5, 0.6, 2), (-10, 5, 100))
BOX = np.s_[2:5, 1:4, 4:9]
INSIDE = np.zeros(RAMP.shape, bool)
INSIDE[BOX] = True
MASK = RAMP.with_voxels(INSIDE)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="mask.nrrd"):
        write_image(tmp_path / name, content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "mask",
    [
        replace(MASK, origin=np.add(MASK.origin, 1e-5)),
        MASK.crop(BOX),
        replace(MASK, voxels=INSIDE[:, ::-1], origin=MASK.points([0, 11, 0]), direction=np.diag([1, -1, 1])),
        replace(MASK, voxels=INSIDE.T, spacing=MASK.spacing[::-1], direction=np.eye(3)[::-1]),
        respace(MASK, np.divide(MASK.spacing, 3), order=0),
    ],
    ids=["rounded", "cropped", "flipped", "transposed", "finer"],
)
@pytest.mark.parametrize("name", ["mask.nrrd", "mask.nii.gz"])
def test_masks_are_matched_in_physical_space(mask, name, tmp_path):
    sitk.WriteImage(to_sitk(mask), tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name, RAMP), INSIDE)


@pytest.mark.parametrize("read", [read_mask, read_labels])
def test_a_mask_from_elsewhere_is_refused(read, saved):
    with pytest.raises(InputError, match=r"mask\.nrrd.*does not overlap.*500\.0 mm"):
        read(saved(replace(MASK, origin=(490, 5, 100))), RAMP)


def test_empty_and_grey_files_are_no_masks(saved):
    with pytest.raises(InputError, match="empty"):
        read_mask(saved(RAMP.with_voxels(INSIDE & False)), RAMP)
    with pytest.raises(InputError, match="grey values"):
        read_mask(saved(RAMP.with_voxels(RAMP.voxels / 999)), RAMP)


def test_several_labels_need_a_choice(saved):
    labels = INSIDE * 100
    labels[0], labels[7] = 127, 3
    path = saved(RAMP.with_voxels(labels.astype(np.float32)))
    with pytest.raises(InputError, match="3, 100, 127 with --segment"):
        read_mask(path, RAMP)
    assert np.array_equal(read_mask(path, RAMP, 100), INSIDE)
    assert np.array_equal(read_mask(path, RAMP, "100, 127"), labels >= 100)
    assert np.array_equal(read_mask(path, RAMP, "all"), labels > 0)
    assert np.array_equal(read_labels(path, RAMP).labels.voxels, labels)


def test_segments_round_trip_and_unused_ones_do_not_count(saved):
    segments = (Segment(1, "Fémur, left: 骨", (1, 0.5, 0)), Segment(2, "Unused", (0, 0, 1)))
    path = saved(Segmentation(MASK, segments), "a.seg.nrrd")
    assert read_labels(path).segments == segments[:1]
    for choice in (None, "fémur, LEFT: 骨", 1):
        assert np.array_equal(read_mask(path, RAMP, choice), INSIDE)
    with pytest.raises(InputError, match="no segment 'Unused'"):
        read_mask(path, RAMP, "Unused")


def test_overlapping_segments_in_cropped_layers(tmp_path):
    layers = np.stack([INSIDE, np.roll(INSIDE, 1, axis=0)], axis=-1).astype(np.uint8)
    volume = sitk.GetImageFromArray(layers[2:6, 1:4], isVector=True)
    volume.SetSpacing(RAMP.spacing)
    volume.SetOrigin(RAMP.points([2, 1, 0]))
    for layer, name in enumerate(["Neck", "Head"]):
        for field, value in {"Name": name, "Layer": str(layer), "LabelValue": "1"}.items():
            volume.SetMetaData(f"Segment{layer}_{field}", value)
    sitk.WriteImage(volume, path := tmp_path / "a.seg.nrrd")
    assert np.array_equal(read_mask(path, RAMP, "neck"), INSIDE)
    assert np.array_equal(read_mask(path, RAMP, "Head"), layers[..., 1])
    assert np.array_equal(read_image(path, ReadSettings(segment="Head")).voxels, layers[2:6, 1:4, :, 1])
    assert np.bincount(read_labels(path, RAMP).labels.voxels.ravel())[1:].tolist() == [15, 45]
    for choice, message in [(None, "'Neck', 'Head'"), (1, "Several of its segments")]:
        with pytest.raises(InputError, match=message):
            read_mask(path, RAMP, choice)


@pytest.mark.parametrize("drawn_at", [1, 0.353, 0.02])
@pytest.mark.parametrize("spacing", [None, "0.02"])
def test_a_mask_drawn_at_a_placeholder_size_fits(drawn_at, spacing, saved, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RAMP.voxels)
    image = read_image(tmp_path / "a.tif", ReadSettings(spacing=spacing))
    drawn = Image(INSIDE, (drawn_at,) * 3)
    for mask in (drawn, drawn.crop(BOX)):
        assert np.array_equal(read_mask(saved(mask), image), INSIDE)


@pytest.mark.parametrize("box", [np.s_[:, :, :], BOX])
@pytest.mark.parametrize("size", [0.01, 0.02 / 3, 0.015])
def test_our_own_finer_mask_of_a_picture_fits(box, size, saved, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RAMP.voxels)
    image = read_image(tmp_path / "a.tif", ReadSettings(spacing="0.02"))
    finer = respace(image.with_voxels(INSIDE).crop(box), size, order=0)
    assert np.array_equal(read_mask(saved(finer), image), INSIDE)


def test_a_corrected_voxel_size_takes_the_mask_along(saved):
    image = read_image(saved(RAMP, "image.nrrd"), ReadSettings(spacing="0.02"))
    assert np.array_equal(read_mask(saved(respace(MASK, np.divide(MASK.spacing, 3), order=0)), image), INSIDE)
    assert np.array_equal(read_mask(saved(image.with_voxels(INSIDE).crop(BOX)), image), INSIDE)


def test_a_mask_of_unknown_scale_is_refused(saved, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RAMP.voxels)
    oversampled = respace(Image(INSIDE, (1, 1, 1)), 1 / 3, order=0)
    with pytest.raises(InputError, match="not on the image's own pixels"):
        read_mask(saved(oversampled), read_image(tmp_path / "a.tif", ReadSettings(spacing="0.02")))


def test_a_mask_drawn_at_the_detectors_scale_fits(saved, tmp_path):
    tags = {"ImagerPixelSpacing": [0.2, 0.2], "PixelSpacing": [0.16, 0.16]}
    image = read_image(save_dicom(tmp_path / "a.dcm", RAMP.voxels[0].astype(np.uint16), **tags))
    drawn = Image(INSIDE[2], (0.2, 0.2, 1)).crop((slice(None), *BOX[1:]))
    assert np.array_equal(read_mask(saved(drawn), image)[0], INSIDE[2])


def test_painted_masks(tmp_path):
    image, inside = RAMP.crop(np.s_[2:3, :, :]), INSIDE[2]
    red = (inside[..., None] * [255, 0, 0]).astype(np.uint8)
    clear = np.dstack([np.full((12, 10, 3), 255), inside * 255]).astype(np.uint8)
    pictures = {"bits.png": inside, "bits.tif": inside, "red.png": red, "clear.png": clear, "lossy.jpg": red}
    for name, pixels in pictures.items():
        Pillow.fromarray(pixels).save(tmp_path / name)
        assert np.array_equal(read_mask(tmp_path / name, image)[0], inside), name
    with pytest.raises(InputError, match="is 10 × 12 and the image is 10 × 12 × 8"):
        read_mask(tmp_path / "red.png", RAMP)


def test_real_femurs(shared):
    ct = read_image(shared / "data/hip/pelvis002_ct.nrrd")
    means = [ct.voxels[read_mask(shared / "data/hip/pelvis002_femurs.nrrd", ct, label)].mean() for label in (1, 2)]
    assert means == pytest.approx([342.1, 350.4], abs=0.05)


def test_labels_that_nibabel_stretched_are_whole_again(tmp_path):
    labels = np.arange(64.0).reshape(4, 4, 4) % 8
    nibabel.Nifti1Image(labels.T, np.diag([1, 2, 3, 1]), dtype=np.int16).to_filename(tmp_path / "a.nii")
    assert np.array_equal(read_labels(tmp_path / "a.nii").labels.voxels, labels)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nii", "a.mha"])
def test_a_mask_saved_as_a_bare_array_is_not_rescaled(name, tmp_path):
    inside = np.random.default_rng(0).random((6, 7, 8)) > 0.5
    sitk.WriteImage(sitk.GetImageFromArray(inside.view(np.uint8)), tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name, Image(inside, (0.8, 0.8, 2))), inside)


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha", "unoriented.nii", "analyze.hdr", "imagej.nrrd"])
@pytest.mark.parametrize("origin", [(1.2, 1.2, 0), RAMP.origin], ids=["near", "far"])
def test_a_mask_that_states_its_voxel_size_alone_is_not_shifted(name, origin, tmp_path):
    path, stored = tmp_path / name, INSIDE.view(np.uint8)
    if name.startswith("a."):
        sitk.WriteImage(to_sitk(replace(MASK, origin=(0, 0, 0))), path)
    elif name == "imagej.nrrd":
        header = b"NRRD0004\ntype: uint8\nencoding: raw\nsizes: 10 12 8\nspacings: 0.5 0.6 2\n\n"
        path.write_bytes(header + stored.tobytes())
    else:
        written = (nibabel.Nifti1Image if name.endswith(".nii") else nibabel.AnalyzeImage)(stored.T, None)
        written.header.set_zooms(RAMP.spacing)
        written.to_filename(path)
    assert np.array_equal(read_mask(path, replace(RAMP, origin=origin)), INSIDE)


def test_a_mask_that_may_be_another_crop_of_the_scan_is_refused(saved):
    with pytest.raises(InputError, match="another crop"):
        read_mask(saved(replace(MASK, origin=(0, 0, 0))), replace(RAMP, origin=(1, 1.2, 0)))


def test_a_mask_at_the_origin_that_covers_a_flipped_image_keeps_its_place(saved):
    mask = replace(MASK, origin=(0, 0, 0))
    flipped = replace(RAMP, origin=mask.points([0, 11, 0]), direction=np.diag([1, -1, 1]))
    assert np.array_equal(read_mask(saved(mask), flipped), INSIDE[:, ::-1])


def test_a_boolean_array_saved_by_tifffile_is_not_inverted(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", INSIDE)
    assert np.array_equal(read_mask(tmp_path / "a.tif", RAMP), INSIDE)
    assert np.array_equal(read_image(tmp_path / "a.tif").voxels, INSIDE)


def test_coloured_slices_among_empty_ones(tmp_path):
    for index, inside in enumerate(INSIDE):
        Pillow.fromarray((inside[..., None] * [255, 0, 0]).astype(np.uint8)).save(tmp_path / f"{index}.png")
    assert np.array_equal(read_mask(tmp_path, RAMP), INSIDE)


def test_a_painted_disc_with_a_soft_edge_ends_at_half_white(tmp_path):
    radii = np.hypot(*np.mgrid[-30:31, -30:31])
    Pillow.fromarray((255 * np.clip(20.7 - radii, 0, 1)).astype(np.uint8)).save(tmp_path / "a.png")
    assert np.array_equal(read_mask(tmp_path / "a.png", Image(radii, (1, 1, 1)))[0], radii < 20.2)


def test_a_stack_is_no_mask_of_a_series_that_programs_stack_both_ways(tmp_path):
    tifffile.imwrite(tmp_path / "mask.tif", INSIDE.view(np.uint8))
    files = save_ct(tmp_path / "ct", RAMP.voxels)

    def numbered(files):
        for number, file in enumerate(files, 1):
            data = pydicom.dcmread(file)
            data.InstanceNumber = number
            data.save_as(file)
        return read_image(tmp_path / "ct")

    assert np.array_equal(read_mask(tmp_path / "mask.tif", numbered(files)), INSIDE)
    with pytest.raises(InputError, match="which way its slices run"):
        read_mask(tmp_path / "mask.tif", numbered(files[::-1]))
