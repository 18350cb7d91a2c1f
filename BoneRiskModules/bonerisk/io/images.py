"""One way in for every image format."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io.geometry import placed, unplaced
from bonerisk.io.nrrd import read_nrrd
from bonerisk.io.settings import ReadSettings


def read_image(path: Path | str, reading: ReadSettings | None = None) -> Image:
    """Read a volume or a radiograph from a file, or from a folder of slices."""
    path, reading = Path(path), reading or ReadSettings()
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    image = read_nrrd(path).layers[0] if path.suffix == ".nrrd" else _read_other(path)
    if reading.spacing:
        image = replace(image, spacing=tuple(np.broadcast_to(reading.spacing, 3)), has_spacing=True)
    return replace(image, unit=reading.unit) if reading.unit else image


def source_files(path: Path) -> list[Path]:
    """The files that make up an input."""
    return sorted(path.iterdir()) if path.is_dir() else [path]


def _read_other(path: Path) -> Image:
    import SimpleITK as sitk

    volume = sitk.ReadImage(path)
    voxels = sitk.GetArrayFromImage(volume)
    if path.suffix.lower() in (".png", ".jpg", ".tif", ".tiff"):
        return unplaced(voxels[..., 0] if volume.GetNumberOfComponentsPerPixel() > 1 else voxels)
    direction = np.reshape(volume.GetDirection(), (voxels.ndim, -1))
    return placed(voxels, (direction * volume.GetSpacing()).T, volume.GetOrigin())
