"""A femur's densities and dimensions, measured in the scan's own voxels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from bonerisk import __version__
from bonerisk.hip.anatomy import INTERTROCHANTER
from bonerisk.hip.calibration import DensityScale, calibrate, stored_unit
from bonerisk.hip.columns import PARTS
from bonerisk.hip.femur import Femur
from bonerisk.hip.finding import find_femurs
from bonerisk.hip.projection import Projection, project
from bonerisk.hip.settings import HipSettings
from bonerisk.image import Image, Segmentation, Unit
from bonerisk.imaging.sampling import points_of, sample

# NHANES III, non-Hispanic white women aged 20 to 29, on the Hologic scale: mean and SD in g/cm².
YOUNG_ADULT = {"neck": (0.858, 0.120), "total": (0.942, 0.122)}
# How far above muscle the pelvis's wall reads, in HU and in mg/cm³ alike.
_WALL_CONTRAST = 120
_RAY_STEP_MM = 0.25


@dataclass(frozen=True, eq=False)
class Hip:
    """One measured femur.

    Attributes
    ----------
    row
        Its cells of results.csv.
    stored
        The part of the scan that holds it, in a confirmed unit or "grey". `box` is where that lies.
    inside, regions
        The femur and its regions' labels, on that part.
    """

    femur: Femur
    row: Mapping[str, Any]
    box: tuple[slice, ...]
    stored: Image
    inside: np.ndarray
    regions: np.ndarray
    scale: DensityScale | None
    projection: Projection
    notes: tuple[str, ...]
    settings: HipSettings
    version: str = __version__

    @property
    def unit(self) -> Unit:
        """The best unit that is known."""
        return self.scale.unit if self.scale else self.stored.unit

    def values(self, unit: Unit) -> Image:
        """The scan around the femur, as stored or calibrated."""
        voxels = self.scale(self.stored.voxels) if self.scale and unit == self.scale.unit else self.stored.voxels
        return self.stored.with_voxels(voxels.astype(np.float32), unit)


def measure(
    scan: Image,
    settings: HipSettings | None = None,
    mask: np.ndarray | None = None,
    phantom: Image | None = None,
    tissues: Segmentation | None = None,
) -> list[Hip]:
    """Find, segment, calibrate and measure the proximal femurs of a CT, the left first.

    `mask` is the user's own femur and `tissues` holds samples for internal calibration, both on the
    scan's grid. `phantom` is a separate scan of the calibration phantom.
    """
    settings = settings or HipSettings()
    femurs = find_femurs(scan, settings.side, mask)
    scale = calibrate(scan, settings, np.mean([f.anatomy.neck for f in femurs], axis=0), phantom, tissues)
    scan = replace(scan, unit=stored_unit(scan))
    return [_measure_femur(scan, femur, scale, settings) for femur in femurs]


def t_score(areal: float, part: str) -> float:
    """The T-score of an areal BMD on the Hologic scale."""
    mean, deviation = YOUNG_ADULT[part]
    return round((areal - mean) / deviation, 3)


def who_class(score: float) -> str:
    """The World Health Organization's class of a T-score."""
    return "normal" if score >= -1 else "low bone mass" if score > -2.5 else "osteoporosis"


def _measure_femur(scan: Image, femur: Femur, scale: DensityScale | None, settings: HipSettings) -> Hip:
    box, inside = femur.on_grid(scan)
    stored = scan.crop(box)
    regions = np.zeros(stored.shape, np.uint8)
    regions[inside] = femur.anatomy.regions(points_of(stored.with_voxels(inside)))
    projection = project(
        stored.with_voxels(scale(stored.voxels)) if scale else stored, inside, femur.anatomy, femur.side
    )

    row: dict[str, Any] = {"side": femur.side}
    is_whole = femur.is_whole
    for name, part in PARTS.items():
        figures = _part_figures(stored, scale, regions, projection, part.labels)
        is_known = is_whole or INTERTROCHANTER not in part.labels
        row |= {f"{name}_{figure}": value if is_known else np.nan for figure, value in figures.items()}
    row |= _t_scores(row, settings) if scale else {}
    row |= _dimensions(scan, femur)
    row |= {"unit": scale.unit if scale else stored.unit, "calibration": scale.method if scale else "none"}
    row["segmentation"] = "mask" if femur.given else "automatic"
    notes = (*femur.notes, *(scale.notes if scale else ()), *_why_blank(row, settings))
    return Hip(femur, row, box, stored, inside, regions, scale, projection, notes, settings)


def _part_figures(
    stored: Image, scale: DensityScale | None, regions: np.ndarray, projection: Projection, labels: tuple[int, ...]
) -> dict[str, float]:
    values = stored.voxels[np.isin(regions, labels, kind="sort")]
    volume = len(values) * stored.voxel_volume / 1000
    figures = {"mean_hu": _mean(values) if stored.unit == "hu" else np.nan}
    if scale:
        density, areal = _mean(scale(values)), _mean(projection.areal[np.isin(projection.regions, labels)])
        figures |= {"vbmd_mg_cm3": density, "abmd_g_cm2": areal, "bmc_g": density * volume / 1000}
    elif stored.unit == "grey":
        figures["mean_grey"] = _mean(values)
    return figures | {"volume_cm3": volume}


def _mean(values: np.ndarray) -> float:
    return float(values.mean(dtype=float)) if values.size else np.nan


def _t_scores(row: Mapping[str, Any], settings: HipSettings) -> dict[str, Any]:
    lines = {"neck": settings.dxa_neck, "total": settings.dxa_total}
    scores = {
        f"{part}_t_score": t_score(line[0] * row[f"{part}_abmd_g_cm2"] + line[1], part)
        for part, line in lines.items()
        if line
    }
    known = [score for score in scores.values() if np.isfinite(score)]
    return scores | ({"who_class": who_class(min(known))} if known else {})


def _why_blank(row: Mapping[str, Any], settings: HipSettings) -> Iterator[str]:
    """The cause of each figure that a row lacks, and the remedy."""
    if row["unit"] == "grey":
        yield (
            "The file states no unit, and holds no air or fat that shows it to be HU, so its means are grey values. "
            "Say what they are with --unit hu, mg-ha or mg-k2hpo4."
        )
    if row["calibration"] == "none" and (settings.dxa_neck or settings.dxa_total):
        yield "There is no T-score, because the scan is not calibrated."
    if np.isnan(row["total_volume_cm3"]):
        yield f"The {row['side']} femur ends within the lesser trochanter, so it has no total-hip values."
    if np.isnan(row["neck_shaft_angle_deg"]):
        yield f"The {row['side']} femur has no neck-shaft angle, which takes 3 cm of shaft below the lesser trochanter."


def _dimensions(scan: Image, femur: Femur) -> dict[str, float]:
    anatomy = femur.anatomy
    steps = np.arange(0, 6 * anatomy.radius, _RAY_STEP_MM)
    lateral = steps[femur.holds(anatomy.head + np.outer(steps, anatomy.neck_axis))].max(initial=0)
    return {
        "head_diameter_mm": 2 * anatomy.radius,
        "neck_area_mm2": anatomy.neck_area,
        "neck_shaft_angle_deg": anatomy.neck_shaft_angle if anatomy.has_shaft_axis else np.nan,
        "femoral_axis_length_mm": lateral + anatomy.radius,
        "hip_axis_length_mm": lateral + _inner_pelvis(scan, femur),
    }


def _inner_pelvis(scan: Image, femur: Femur) -> float:
    """How far beyond the head's centre the neck axis leaves the pelvis, or NaN if the scan does not show that."""
    anatomy = femur.anatomy
    steps = np.arange(anatomy.radius + 2, 2.8 * anatomy.radius, _RAY_STEP_MM)
    # A bundle of rays is steadier than one against noise and vessels.
    bundle = anatomy.head + 1.5 * np.array(list(product((-1, 1), repeat=3)))
    profile = sample(scan, bundle[:, None] - np.outer(steps, anatomy.neck_axis)).mean(axis=0) - femur.muscle
    dense = steps[profile > _WALL_CONTRAST]
    # A scan that ends within the socket's marrow would show its near wall as the last.
    if not dense.size or np.isnan(profile[steps < 2.2 * anatomy.radius]).any():
        return np.nan
    # Soft tissue must follow the last wall, which ends at half its height.
    if not np.interp(dense[-1] + 3, steps, profile, right=np.nan) > -300:
        return np.nan
    wall = (steps >= dense[-1] - 5) & (steps <= dense[-1])
    return float(steps[wall & (profile > 0.5 * profile[wall].max())][-1])
