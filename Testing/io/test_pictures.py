import shutil

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image as Pillow

from bonerisk.errors import InputError
from bonerisk.io import read_image, source_files

STACK = np.random.default_rng(0).integers(0, 256, (12, 8, 10), np.uint8)
GREY = STACK[0]
DEEP = GREY.astype(np.uint16) * 15 + 7
LOG = """[Acquisition]\r
Filename Prefix=bone~00\r
Rotation Step (deg)=0.2\r
Camera Pixel Size (um)=74.8\r
Image Pixel Size (um)=6.5\r
[Reconstruction]\r
Section to Section Step={step}\r
Result Image Width (pixels)={width}\r
Result Image Height (pixels)={height}\r
Pixel Size (um)=13,5\r
[File name convention]\r
Filename Prefix=bone_rec\r
"""


def save_slices(folder, pattern, first=1, step=1):
    for index, pixels in enumerate(STACK):
        Pillow.fromarray(pixels).save(folder / pattern.format(first + index * step))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"resolution": (72, 72), "resolutionunit": "inch"},
        {"resolution": (28.35, 28.35), "resolutionunit": "centimeter"},
        {"imagej": True, "resolution": (72, 72), "metadata": {"unit": "inch", "spacing": 1}},
        {"imagej": True, "resolution": (0.05, 0.05), "metadata": {"unit": "micron"}},
        {"compression": "lzw", "byteorder": ">", "metadata": None},
    ],
)
def test_a_stack_without_a_true_voxel_size_asks_for_one(options, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK, **options)
    image = read_image(tmp_path / "a.tif")
    assert np.array_equal(image.voxels, STACK)
    assert not image.has_spacing


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (0.05, 0.05), "metadata": {"unit": "micron", "spacing": 40, "axes": "ZYX"}},
        {"imagej": True, "resolution": (0.05, 0.05), "metadata": {"unit": "\\u00B5m", "spacing": 40}},
        {"imagej": True, "resolution": (50, 50), "metadata": {"unit": "mm", "spacing": 0.04}, "truncate": True},
        {"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeX": 20, "PhysicalSizeY": 20, "PhysicalSizeZ": 40}},
    ],
)
def test_imagej_and_ome_sizes(options, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK, **options)
    image = read_image(tmp_path / "a.tif")
    assert np.array_equal(image.voxels, STACK)
    assert image.spacing == pytest.approx((0.02, 0.02, 0.04))


def test_pages_written_one_by_one(tmp_path):
    for pixels in STACK:
        tifffile.imwrite(tmp_path / "a.tif", pixels, append=True)
    assert np.array_equal(read_image(tmp_path / "a.tif").voxels, STACK)


def test_several_channels_are_not_taken_for_slices(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK.reshape(6, 2, 8, 10), imagej=True)
    with pytest.raises(InputError, match="channels"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"metadata": None, "compression": "zlib"}])
def test_a_tiff_cut_short_does_not_lose_slices_silently(options, tmp_path, capfd):
    tifffile.imwrite(path := tmp_path / "a.tif", np.tile(STACK, (1, 9, 9)), **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="Copy"):
        read_image(path)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("pattern", ["{}.tif", "scan2_{}.PNG", "s{:04}_x.bmp"])
def test_ten_follows_nine(pattern, tmp_path):
    save_slices(tmp_path, pattern)
    Pillow.fromarray(GREY[:3]).save(tmp_path / "preview.png")
    assert np.array_equal(read_image(tmp_path).voxels, STACK)


def test_missing_odd_and_mixed_slices_are_refused(tmp_path):
    save_slices(tmp_path, "a{}.png")
    (tmp_path / "a5.png").unlink()
    with pytest.raises(InputError, match=r"missing between a4\.png and a6\.png"):
        read_image(tmp_path)
    Pillow.fromarray(DEEP).save(tmp_path / "a5.png")
    with pytest.raises(InputError, match=r"a5\.png differs"):
        read_image(tmp_path)
    save_slices(tmp_path, "b{}.png")
    with pytest.raises(InputError, match="several images or stacks"):
        read_image(tmp_path)


@pytest.mark.parametrize(("step", "shrunk", "spacing"), [(1, 1, 0.0135), (2, 1, 0.027), (1, 2, None)])
def test_bruker_log(step, shrunk, spacing, tmp_path):
    save_slices(tmp_path, "bone_rec{:08}.bmp", 301, step)
    for name in ("bone_rec_spr.bmp", "bone_pp1.bmp", "bone_pp2.bmp"):
        Pillow.fromarray(GREY[:3]).save(tmp_path / name)
    (log := tmp_path / "bone_rec.log").write_text(LOG.format(step=step, width=10 * shrunk, height=8 * shrunk))
    for image in (read_image(tmp_path), read_image(log)):
        assert np.array_equal(image.voxels, STACK)
        assert image.spacing == pytest.approx((0.0135, 0.0135, spacing)) if spacing else not image.has_spacing
    assert log in source_files(tmp_path)


def test_projections_are_not_taken_for_slices(tmp_path):
    save_slices(tmp_path, "bone~00{:04}.tif")
    (tmp_path / "bone.log").write_text(LOG.format(step=1, width=10, height=8))
    with pytest.raises(InputError, match="projections"):
        read_image(tmp_path)
    save_slices(tmp_path, "bone_rec{:04}.tif")
    assert read_image(tmp_path).spacing == pytest.approx([0.0135] * 3)


def test_one_picture_by_every_route(tmp_path):
    for mode in ("L", "LA", "RGB", "RGBA"):
        Pillow.fromarray(GREY).convert(mode).save(tmp_path / f"{mode}.png", dpi=(300, 300))
    palette = Pillow.fromarray(255 - GREY)
    palette.putpalette(np.repeat(np.arange(256)[::-1], 3).tolist())
    for name in ("palette.png", "palette.bmp", "palette.tif"):
        palette.save(tmp_path / name)
    tifffile.imwrite(tmp_path / "white.tif", 255 - GREY, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "planes.tif", np.stack([GREY] * 3), photometric="rgb", planarconfig="separate")
    Pillow.fromarray(DEEP).save(tmp_path / "deep.png")
    (tmp_path / "deep-rgb.png").write_bytes(imagecodecs.png_encode(np.dstack([DEEP] * 3)))
    tifffile.imwrite(tmp_path / "deep-rgb.tif", np.dstack([DEEP] * 3))
    for path in tmp_path.iterdir():
        image = read_image(path)
        assert np.array_equal(image.voxels[0], DEEP if "deep" in path.name else GREY), path.name
        assert not image.has_spacing


def test_a_mark_in_colour_passes_and_a_colour_picture_does_not(tmp_path):
    pixels = np.dstack([np.tile(GREY, (5, 5))] * 3)
    pixels[:2, :5] = (255, 0, 0)
    Pillow.fromarray(pixels).save(tmp_path / "marked.png")
    assert np.array_equal(read_image(tmp_path / "marked.png").voxels[0, 2:], pixels[2:, :, 0])
    Pillow.fromarray(np.dstack(STACK[:3])).save(tmp_path / "photo.png")
    with pytest.raises(InputError, match="colour picture"):
        read_image(tmp_path / "photo.png")


def test_imagejs_inverting_table_does_not_swap_bone_and_marrow(tmp_path):
    bone = (STACK > 200).astype(np.uint8) * 255
    description = tifffile.imagej_description(bone.shape, axes="ZYX")
    tifffile.imwrite(tmp_path / "a.tif", bone, photometric="miniswhite", description=description, metadata=None)
    assert np.array_equal(read_image(tmp_path / "a.tif").voxels, bone)


def test_real_files(shared, tmp_path):
    folder = shutil.copytree(shared / "data/formats/tiff_stack_lhdl", tmp_path / "stack", copy_function=shutil.copyfile)
    folder.chmod(0o755)
    image = read_image(folder)
    assert np.array_equal(image.voxels, read_image(shared / "data/trabecular/lhdl_uct.nrrd").voxels[:20])
    assert not image.has_spacing
    shutil.copy(shared / "data/formats/skyscan_logs/104016_rec.log", folder)
    assert read_image(folder).spacing == pytest.approx([0.01300145] * 3)
    assert read_image(shared / "data/radiograph/lateral_lumbar.jpg").shape == (1, 3840, 2160)


@pytest.mark.parametrize("pattern", ["s_z{:03}_c001.tif", "2024-05_{}_8bit.tif", "s{}.tif{}"])
def test_the_number_that_varies_orders_the_slices(pattern, tmp_path):
    for index in range(25):
        tifffile.imwrite(tmp_path / pattern.format(index, "f" * (index > 22)), np.full((2, 2), index, np.uint8))
    assert read_image(tmp_path).voxels[:, 0, 0].tolist() == list(range(25))


@pytest.mark.parametrize("step", [1, 2])
def test_imagej_slices_of_a_ct_scan(step, tmp_path):
    stated = {"spacing": 0.02, "unit": "mm", "cf": 0, "c0": -32768.0, "c1": 1.0}
    for index, hu in enumerate([-1000, 0, 1500]):
        stored = np.full((2, 2), hu + 32768, np.uint16)
        tifffile.imwrite(tmp_path / f"{index * step}.tif", stored, imagej=True, resolution=(50, 50), metadata=stated)
    image = read_image(tmp_path)
    assert image.voxels[:, 0, 0].tolist() == [-1000, 0, 1500]
    assert image.has_spacing == (step == 1)
    assert image.acquisition["orientation"] == "unknown"
