"""One synthetic picture, saved as the files that radiographs come in."""

import numpy as np
import pydicom
import tifffile
from PIL import Image as Pillow
from pydicom import uid

from bonerisk.texture import synthetic


def picture(size=100, seed=7, loss=0.4):
    """12-bit bone with skewed noise, so that its negative has other features."""
    grey = synthetic.bone_patch(loss, seed, size).voxels[0]
    return (grey + np.random.default_rng(seed).exponential(15, grey.shape)).astype(np.uint16)


def save_dicom(path, pixels, inverted=False, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID, data.Modality = uid.DigitalXRayImageStorageForPresentation, "DX"
    data.SeriesInstanceUID, data.PatientName = uid.generate_uid(), "Secret^Person"
    data.set_pixel_data(4095 - pixels if inverted else pixels, "MONOCHROME1" if inverted else "MONOCHROME2", 12)
    data.update(tags)
    data.save_as(path, enforce_file_format=True)
    return path


def save_every_way(folder, pixels):
    """Files of the 12-bit picture, and files of its 8-bit version."""
    small = (pixels // 16).astype(np.uint8)
    tifffile.imwrite(folder / "deep.tif", pixels)
    tifffile.imwrite(folder / "small.tif", small)
    Pillow.fromarray(pixels * 16).save(folder / "scaled.png")
    Pillow.fromarray(small).save(folder / "grey.png")
    Pillow.fromarray(small).convert("RGB").save(folder / "rgb.png")
    deep = [save_dicom(folder / "positive.dcm", pixels), save_dicom(folder / "negative.dcm", pixels, inverted=True)]
    return [*deep, folder / "deep.tif", folder / "scaled.png"], [
        folder / n for n in ("small.tif", "grey.png", "rgb.png")
    ]
