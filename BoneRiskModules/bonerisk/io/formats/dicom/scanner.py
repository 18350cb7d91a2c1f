"""What the scanner says of a frame: its settings, what the values mean, and a radiograph's scale."""

import numpy as np

from bonerisk.image import Calibration
from bonerisk.io.formats.dicom.frames import Frame

_LENGTHS = {
    "kvp": "KVP",
    "slice_thickness_mm": "SliceThickness",
    "sid_mm": "DistanceSourceToDetector",
    "sod_mm": "DistanceSourceToPatient",
    "bits_stored": "BitsStored",
}
_SIDES = {"L": "left", "R": "right"}
# Scanco's private tags.
_MU_SCALING, _DENSITY_UNIT, _SLOPE, _INTERCEPT, _MU_WATER = (0x00291000 + part for part in (0, 3, 4, 5, 6))


def is_hounsfield(frame: Frame) -> bool:
    is_rescaled_ct = frame.get("Modality") == "CT" and frame.numbers("RescaleIntercept", 1) is not None
    return is_rescaled_ct and (frame.get("RescaleType") or "HU").upper().startswith(("HU", "HOUNSFIELD"))


def scanco_calibration(frame: Frame) -> Calibration | None:
    """Scanco's export stores native values, with their density line in private tags and a rescaling to HU."""

    def text(tag: int) -> str:
        value = frame.header[tag].value if tag in frame.header else ""
        # Where the file states no types, private values are bytes.
        return value.decode("latin-1") if isinstance(value, bytes) else str(value)

    if "SCANCO" not in str(frame.get("Manufacturer")).upper() or "mg HA" not in text(_DENSITY_UNIT):
        return None
    try:
        scaling, slope, intercept, water = (float(text(tag)) for tag in (_MU_SCALING, _SLOPE, _INTERCEPT, _MU_WATER))
        to_hu = (1000 / (scaling * water), -1000)
    except (ValueError, ZeroDivisionError):
        return None
    # A program that has rescaled the values since keeps the private tags, which then no longer hold.
    if not (slope > 0 and np.allclose(frame.rescaling, to_hu, rtol=0.002)):
        return None
    per_hu = slope / scaling / frame.rescaling[0]
    return Calibration(per_hu, intercept - per_hu * frame.rescaling[1])


def acquisition(frame: Frame) -> dict[str, float | str]:
    """The scanner's settings, for `Image.acquisition`."""
    kernel = frame.get("ConvolutionKernel") or ""
    facts = {name: frame.length(tag) for name, tag in _LENGTHS.items()} | {
        "modality": str(frame.get("Modality") or ""),
        "kernel": kernel if isinstance(kernel, str) else " ".join(kernel),
        "laterality": _SIDES.get(str(frame.get("ImageLaterality") or frame.get("Laterality"))),
    }
    return {name: value for name, value in facts.items() if value}


def radiograph_scale(frame: Frame) -> tuple[np.ndarray | None, dict[str, float | str]]:
    """The pixel size in the patient where the file allows, and where that size came from."""
    stated, detector = frame.pixel_size("PixelSpacing"), frame.pixel_size("ImagerPixelSpacing")
    is_calibrated = bool(frame.get("PixelSpacingCalibrationType"))
    if detector is None:
        return stated, {} if stated is None else {"spacing_source": "patient" if is_calibrated else "file"}
    facts: dict[str, float | str] = {"detector_spacing_mm": float(detector[0]), "spacing_source": "patient"}
    if stated is not None and (is_calibrated or not np.allclose(stated, detector, rtol=1e-3)):
        return stated, facts | {"magnification": float(detector[0] / stated[0])}
    distances = (frame.length("DistanceSourceToDetector") or 0) / (frame.length("DistanceSourceToPatient") or np.inf)
    for magnification in (frame.length("EstimatedRadiographicMagnificationFactor") or 0, distances):
        # Scanners that do not know write 1, and some mix up their units.
        if 1 < magnification < 5:
            return detector / magnification, facts | {"magnification": magnification}
    return detector, facts | {"spacing_source": "detector"}
