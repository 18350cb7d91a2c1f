"""How a region was recorded and drawn, and whether a model has learnt from the like.

Blur cannot be undone, since at the trabeculae's own wavelengths it looks just like a change in the bone. It shows at
shorter ones, though, so a model can tell when its cutoff does not apply.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import fft, special

from bonerisk.cohort import Scan
from bonerisk.io.records import Row
from bonerisk.report.blocks import Column
from bonerisk.stats.roc import auc
from bonerisk.texture.pattern import detail_of
from bonerisk.texture.scale import NOTABLY_COARSER
from bonerisk.texture.settings import ModelSettings, Pipeline

COLUMNS = (
    Column("sharpness_db", "Sharpness", "dB", "The power of the finest detail, against detail twice as long."),
    Column("region_pixels", "Region", "pixels", "How many were analysed."),
    Column("recorded_pixel_mm", "Recorded pixel", "mm", "In the patient, before any resampling."),
)
# The lowest and the highest value that a model takes, by column.
Limits = Mapping[str, Sequence[float]]

# The share of a model's own population that may fall outside its limits of sharpness.
_FALSE_ALARMS = 1e-4
# A region's area, as a multiple of the smallest and of the largest in training. The ensemble's features only get
# noisier in a small region, while those of the papers shift with the shading that a region takes in.
_AREA_FACTORS, _PAPERS_AREA_FACTORS = (0.5, 4.0), (0.8, 1.25)
_PIXEL_FACTORS = (1 / NOTABLY_COARSER, NOTABLY_COARSER)
_RING_WIDTH = 1.25
# In standard errors: two-sided p < 0.01.
_CONFOUNDED = 2.58
_OTHER_DETECTOR = "Train a model on images from this detector, with this processing."
_DOUBTS = {
    "sharpness_db": (
        f"The image is more blurred or smoothed than those that the model learnt from. {_OTHER_DETECTOR}",
        f"The image is sharper or noisier than those that the model learnt from. {_OTHER_DETECTOR}",
    ),
    "region_pixels": (
        "The region is much smaller than any that the model learnt from. Draw it as theirs were drawn.",
        "The region is much larger than any that the model learnt from. Draw it as theirs were drawn.",
    ),
    "recorded_pixel_mm": (
        f"The pixels are finer than those that the model learnt from, and it reads their noise. {_OTHER_DETECTOR}",
        f"The pixels are coarser than those that the model learnt from, and it reads their noise. {_OTHER_DETECTOR}",
    ),
}


def sharpness_for(pipeline: Pipeline, region: np.ndarray, settings: ModelSettings) -> float:
    """Just below the scales that a pipeline reads. The papers' features read the pixels themselves."""
    return sharpness(region, settings.wavelength_pixels / 2 if pipeline == "ensemble" else 2)


def sharpness(region: np.ndarray, finest: float) -> float:
    """The power at wavelengths just over `finest` pixels against that at twice them, in dB. Blur lowers it."""
    detail = np.nan_to_num(detail_of(region, finest / 2), copy=False)
    shape = [fft.next_fast_len(length, real=True) for length in region.shape]
    spectrum = fft.rfft2(detail, shape)
    frequency = np.hypot(fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1]))
    fine, coarse = (
        np.square(abs(spectrum[(frequency <= 1 / length) & (frequency > 1 / (_RING_WIDTH * length))])).mean()
        for length in (finest, 2 * finest)
    )
    return float(10 * np.log10(fine / coarse))


def limits_of(training: Sequence[Row], pipeline: Pipeline) -> Limits:
    """What a model takes, from the conditions of its training regions, which all lie within."""
    sharp, areas, pixels = (np.array([row[column.name] for row in training], float) for column in COLUMNS)
    # A prediction interval, which is the wider the fewer regions there are to go by.
    reach = special.stdtrit(len(sharp) - 1, 1 - _FALSE_ALARMS / 2) * sharp.std(ddof=1) * math.sqrt(1 + 1 / len(sharp))
    limits = {
        "sharpness_db": _span(np.append(sharp, [sharp.mean() - reach, sharp.mean() + reach])),
        "region_pixels": _span(areas) * (_AREA_FACTORS if pipeline == "ensemble" else _PAPERS_AREA_FACTORS),
    }
    if pipeline != "ensemble" and np.isfinite(pixels).all():
        limits["recorded_pixel_mm"] = _span(pixels) * _PIXEL_FACTORS
    return {name: span.tolist() for name, span in limits.items()}


def doubt(conditions: Row, limits: Limits) -> str:
    """Why a model's cutoff does not carry over to a region, with the remedy. Blank if it does."""
    return " ".join(
        _DOUBTS[name][conditions[name] > high]
        for name, (low, high) in limits.items()
        if not low <= conditions[name] <= high
    )


def confounder_notes(scans: Sequence[Scan], conditions: Sequence[Row], classes: Sequence[str]) -> Iterator[str]:
    """Where the lowest and the highest class were recorded or drawn differently, which a model might learn."""
    # One region stands for each person.
    people = {
        scan.subject: {**row, "is_case": scan.fields["label"] == classes[-1]}
        for scan, row in zip(scans, conditions, strict=True)
        if scan.fields["label"] in (classes[0], classes[-1])
    }.values()
    is_case = [person["is_case"] for person in people]
    cases, controls = is_case.count(True), is_case.count(False)
    error = math.sqrt((cases + controls + 1) / (12 * cases * controls))
    for name, what in (("region_pixels", "size of the regions"), ("recorded_pixel_mm", "size of the pixels")):
        area = auc(is_case, [person[name] or 0 for person in people])
        if abs(area - 0.5) > _CONFOUNDED * error:
            yield (
                f"The {what} alone tells the classes apart, with an AUC of {max(area, 1 - area):.2f}. "
                "Part of the model's AUC may come from that rather than from bone."
            )


def _span(values: np.ndarray) -> np.ndarray:
    return np.array([values.min(), values.max()])
