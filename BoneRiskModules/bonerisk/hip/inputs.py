"""Reading what a cohort row names: the scan, its mask and its calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bonerisk.cohort import Cohort, Scan
from bonerisk.errors import InputError
from bonerisk.hip.densities import Hip, measure
from bonerisk.hip.settings import HipSettings, femur_names
from bonerisk.image import Image
from bonerisk.io import gather_cohort, read_image, read_labels, read_mask
from bonerisk.io.settings import ReadSettings

# The optional files of a scan, as cohort columns and as options.
FILES = ("mask", "phantom", "tissues", "start")
# The settings that a row can give for itself.
OWN_SETTINGS = ("side", "slope", "intercept", "material")
File = Path | str
Files = Mapping[str, File | None]
Found = TypeVar("Found")


def gather(
    images: Sequence[File] | None, table: File | None, files: Files | None, classes: Sequence[str] | None = None
) -> Cohort:
    """The scans that a command was given, each with those of `files` that its row does not replace."""
    return gather_cohort(images, table, shared_files=dict.fromkeys(FILES) | dict(files or {}), classes=classes)


def read_femur_mask(path: File, like: Image, segment: str | None) -> np.ndarray:
    """The chosen segment, or else those that may be femurs. Their anatomy tells their sides."""
    if segment is None:
        found = read_labels(path, like)
        if names := femur_names([part.name for part in found.segments]):
            return np.isin(found.labels.voxels, [part.label for part in found.segments if part.name in names])
    return read_mask(path, like, segment)


def measure_scan(scan: Scan, settings: HipSettings, reading: ReadSettings) -> tuple[Image, list[Hip]]:
    """Read and measure one row. Its own side and calibration line, if it has them, replace the settings'."""
    own: dict[str, Any] = {name: scan.fields[name] for name in OWN_SETTINGS if scan.fields.get(name)}
    settings = replace(settings, **own)
    reading = reading.for_scan(scan)
    image, files = read_image(scan.files["image"], reading), scan.files
    hips = measure(
        image,
        settings,
        read_femur_mask(files["mask"], image, reading.segment) if "mask" in files else None,
        read_image(files["phantom"]) if "phantom" in files else None,
        read_labels(files["tissues"], image) if "tissues" in files else None,
    )
    return image, hips


def only(found: Sequence[Found], option: str = "--side, or a side column") -> Found:
    """The one femur of a scan."""
    if len(found) > 1:
        raise InputError(f"The scan holds both femurs. Say which one with {option}.")
    return found[0]
