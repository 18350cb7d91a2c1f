"""One way in for every image format."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from bonerisk.errors import BoneRiskError, InputError
from bonerisk.grid import shear_angle, straighten
from bonerisk.image import Image
from bonerisk.io.formats.geometry import NO_ORIENTATION, has_placeholder_size
from bonerisk.io.formats.metaimage import read_metaimage
from bonerisk.io.formats.nifti import read_nifti
from bonerisk.io.formats.nrrd import read_nrrd
from bonerisk.io.formats.scanco import read_scanco
from bonerisk.io.formats.stacks import read_picture_file, read_stack
from bonerisk.io.layers import Layers
from bonerisk.io.names import without_uids
from bonerisk.io.settings import ReadSettings
from bonerisk.io.sources import identify
from bonerisk.io.values import distinct_values

LEAST_SHEAR_DEGREES = 0.1


def read_image(path: Path | str, reading: ReadSettings | None = None) -> Image:
    """Read a volume or a radiograph from a file, or from a folder of slices.

    Voxels keep their stored type unless the file asks for rescaling. A Slicer segmentation gives 1 in its
    segment and 0 elsewhere. The grid's axes are always at right angles.
    """
    reading = reading or ReadSettings()
    layers = read_layers(Path(path), reading)
    if layers.segments:
        with naming(Path(path)):
            choice = reading.segment if len(layers.segments) > 1 else None
            image = layers.images[0].with_voxels(layers.mask(choice).view(np.uint8))
    else:
        image = layers.images[0]
    if (angle := shear_angle(image)) > LEAST_SHEAR_DEGREES:
        note = f"The slices are tilted by {angle:.1f}°, and were resampled onto a grid with right angles."
        image = straighten(image, order=0 if distinct_values(image.voxels, 2) else 1)
        image = replace(image, notes=(*image.notes, note))
    if len(image.voxels) > 1 and not layers.has_position:
        # Slices in the other order are the mirror image, so the anatomy cannot tell left from right.
        image = replace(image, acquisition={**image.acquisition, "orientation": "unknown"})
    return _as_told(image, reading)


def read_header(path: Path | str, reading: ReadSettings | None = None) -> Image:
    """The geometry, unit and acquisition of an image. Its voxels mean nothing: NRRD and DICOM leave them unread."""
    reading = reading or ReadSettings()
    return _as_told(read_layers(Path(path), reading, header_only=True).images[0], reading)


def read_layers(
    path: Path, reading: ReadSettings | None = None, as_labels: bool = False, header_only: bool = False
) -> Layers:
    """What a file holds, as it is stored. `as_labels` keeps a mask's values from being treated as grey ones."""
    if not path.exists():
        raise InputError(f"There is no file {without_uids(str(path))}.")
    with naming(path):
        kind, files = identify(path)
        if kind == "NRRD":
            return read_nrrd(path, as_labels, header_only)
        if kind == "stack":
            return Layers((read_stack(files, as_labels),), has_position=False)
        if kind == "picture":
            return Layers((read_picture_file(path, as_labels),), has_position=False)
        if kind == "DICOM":
            from bonerisk.io.formats.dicom.volume import read_dicom

            image = read_dicom(files, reading or ReadSettings(), as_labels, header_only)
        elif kind == "Scanco":
            image = read_scanco(path)
        else:
            image = read_nifti(path, as_labels) if kind == "NIfTI" else read_metaimage(path, as_labels)
        return Layers((image,), has_position=image.has_spacing and NO_ORIENTATION not in image.notes)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name to whatever goes wrong. Libraries' own words can quote identifiers, so they are dropped."""
    start = f"{without_uids(path.absolute().name)} cannot be used."
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except BoneRiskError as error:
        raise type(error)(f"{start} {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror and error.filename:
            raise InputError(f"{start} {error.strerror}: {without_uids(Path(error.filename).name)}") from error
        raise InputError(f"{start} It is damaged or cut short. Copy or export it again.") from error


def _as_told(image: Image, reading: ReadSettings) -> Image:
    """The image with the user's voxel size and unit, and without a size that nobody measured."""
    if has_placeholder_size(image):
        facts = {name: value for name, value in image.acquisition.items() if name != "spacing_source"}
        image = replace(image, spacing=(1, 1, 1), has_spacing=False, acquisition=facts)
    if reading.spacing:
        spacing = tuple(np.broadcast_to(reading.spacing, 3))
        acquisition = {**image.acquisition, "spacing_source": "user"}
        if image.has_spacing and "spacing_source" not in image.acquisition:
            # Masks from other programs are at this scale.
            acquisition["stated_spacing"] = " ".join(map(str, image.spacing))
        image = replace(image, spacing=spacing, has_spacing=True, acquisition=acquisition)
    if reading.unit and reading.unit != image.unit:
        # A calibration holds for the values that it came with.
        image = replace(image, unit=reading.unit, calibration=None)
    return image
