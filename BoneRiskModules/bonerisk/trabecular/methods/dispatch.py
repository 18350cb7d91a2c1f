"""Running the method that the settings name."""

import numpy as np

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io.values import distinct_values
from bonerisk.progress import Progress, silent
from bonerisk.trabecular import clinical
from bonerisk.trabecular.methods import speckle, thresholds
from bonerisk.trabecular.methods.arg import arg
from bonerisk.trabecular.methods.choice import choose_method
from bonerisk.trabecular.methods.fch import fch
from bonerisk.trabecular.methods.segmented import Segmented
from bonerisk.trabecular.settings import Method, TrabecularSettings

_MOST_LABELS = 8


def segment(
    image: Image,
    region: np.ndarray | None = None,
    settings: TrabecularSettings | None = None,
    progress: Progress = silent,
    scanner: "clinical.Scanner | None" = None,
    chosen: Method | None = None,
) -> Segmented:
    """The bone in a region of a scan, on the scan's own grid.

    Filters see the region's surroundings, and statistics do not. `restore` measures the `scanner` if none is given.
    `chosen` is the method that auto has picked already.
    """
    settings = settings or TrabecularSettings()
    match chosen or choose_method(image, region, settings).method:
        case "binary":
            found = _binary(image)
        case "otsu" if settings.method == "auto":
            found = speckle.without_speckle(thresholds.otsu, image, region, speckle.RESOLVED_SPECKS)
        case "half-maximum" if settings.method == "auto":
            found = speckle.without_speckle(thresholds.half_maximum, image, region, speckle.BLURRED_SPECKS)
        case "otsu":
            found = thresholds.otsu(image, region)
        case "half-maximum":
            found = thresholds.half_maximum(image, region)
        case "threshold":
            found = thresholds.fixed(image, settings)
        case "gauss":
            found = thresholds.gauss(image, region, settings)
        case "laplace-hamming":
            found = thresholds.laplace_hamming(image, region, settings)
        case "fch":
            found = fch(image, region, settings, progress)
        case "arg":
            found = arg(image, region, progress)
        case "restore":
            scanner = scanner or clinical.find_scanner(image, region, settings)
            found = clinical.restore(image, region, scanner, progress)
    if region is not None:
        np.logical_and(found.bone, region, out=found.bone)
    return found


def _binary(image: Image) -> Segmented:
    values = distinct_values(image.voxels, _MOST_LABELS)
    if not values:
        raise InputError("The scan has many grey values, so it is no mask. Choose another --method, or leave it out.")
    marrow = 0 if 0 in values else values[0]
    labels = [f"{value:g}" for value in values if value != marrow]
    notes = (f"All the labels {', '.join(labels)} were taken as bone.",) if len(labels) > 1 else ()
    return Segmented(image.voxels != marrow, notes=notes)
