"""A femur's densities and dimensions, measured in the scan's own voxels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from bonerisk import __version__
from bonerisk.hip.anatomy import HEAD, INTERTROCHANTER, NECK, TROCHANTER
from bonerisk.hip.calibration import DensityScale, calibrate, stored_unit
from bonerisk.hip.femur import Femur, find_femurs
from bonerisk.hip.projection import Projection, project
from bonerisk.hip.settings import HipSettings
from bonerisk.image import Image, Segmentation, Unit
from bonerisk.imaging.sampling import sample

PARTS = {
    "neck": (NECK,),
    "trochanter": (TROCHANTER,),
    "intertrochanter": (INTERTROCHANTER,),
    "total": (NECK, TROCHANTER, INTERTROCHANTER),
    "head": (HEAD,),
}
# NHANES III, non-Hispanic white women aged 20 to 29, on the Hologic scale: mean and SD in g/cm².
YOUNG_ADULT = {"neck": (0.858, 0.120), "total": (0.942, 0.122)}
_UNCONFIRMED = (
    "The file states no unit, and holds no air or fat that would confirm HU, so the HU columns are its values as "
    "stored. Say what they are with --unit hu, mg-ha or mg-k2hpo4."
)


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
    return "normal" if score >= -1 else "low bone mass" if score > -2.5 else "osteoporosis"


def _measure_femur(scan: Image, femur: Femur, scale: DensityScale | None, settings: HipSettings) -> Hip:
    anatomy = femur.anatomy
    box, inside = femur.on_grid(scan)
    stored = scan.crop(box)
    regions = np.zeros(stored.shape, np.uint8)
    regions[inside] = anatomy.regions(stored.points(np.argwhere(inside)))
    density = stored.with_voxels(scale(stored.voxels)) if scale else stored
    projection = project(density, inside, anatomy, femur.side)

    notes = [*femur.notes, *(scale.notes if scale else [_UNCONFIRMED] * (stored.unit == "grey"))]
    if not anatomy.is_whole:
        notes.append(f"The {femur.side} femur ends within the lesser trochanter, so it has no total-hip values.")
    elif anatomy.length < 3.5 * anatomy.radius:
        totals = " and its total-hip values 10%" * bool(anatomy.length < anatomy.base)
        notes.append(f"Little of the {femur.side} shaft is there, so its neck-shaft angle may be 10° off{totals}.")
    row: dict[str, Any] = {"side": femur.side}
    for part, labels in PARTS.items():
        figures = _part_figures(stored, density if scale else None, regions, projection, labels)
        is_known = anatomy.is_whole or INTERTROCHANTER not in labels
        row |= {f"{part}_{name}": value if is_known else np.nan for name, value in figures.items()}
    row |= _t_scores(row, settings, notes) | _dimensions(scan, femur)
    row |= {"unit": scale.unit if scale else stored.unit, "calibration": scale.method if scale else "none"}
    return Hip(femur, row, box, stored, inside, regions, scale, projection, tuple(notes), settings)


def _part_figures(
    stored: Image, density: Image | None, regions: np.ndarray, projection: Projection, labels: tuple[int, ...]
) -> dict[str, float]:
    inside = np.isin(regions, labels)
    count, flat = max(1, int(inside.sum())), np.isin(projection.regions, labels)
    volume = count * stored.voxel_volume / 1000
    in_hu = not stored.unit.startswith("mg")
    figures = {"mean_hu": stored.voxels[inside].sum(dtype=float) / count if in_hu else np.nan}
    if density:
        mean = density.voxels[inside].sum() / count
        areal = projection.areal[flat].mean() if flat.any() else np.nan
        figures |= {"vbmd_mg_cm3": mean, "abmd_g_cm2": areal, "bmc_g": mean * volume / 1000}
    return figures | {"volume_cm3": volume}


def _t_scores(row: Mapping[str, Any], settings: HipSettings, notes: list[str]) -> dict[str, Any]:
    lines = {part: line for part, line in (("neck", settings.dxa_neck), ("total", settings.dxa_total)) if line}
    if lines and "neck_abmd_g_cm2" not in row:
        notes.append("There is no T-score, because the scan is not calibrated.")
        return {}
    scores = {
        f"{part}_t_score": t_score(slope * row[f"{part}_abmd_g_cm2"] + intercept, part)
        for part, (slope, intercept) in lines.items()
    }
    known = [score for score in scores.values() if np.isfinite(score)]
    return scores | ({"who_class": who_class(min(known))} if known else {})


def _dimensions(scan: Image, femur: Femur) -> dict[str, float]:
    anatomy = femur.anatomy
    steps = np.arange(0, 6 * anatomy.radius, 0.25)
    lateral = steps[sample(femur.solid, anatomy.head + np.outer(steps, anatomy.neck_axis)) > 0.5].max(initial=0)
    return {
        "head_diameter_mm": 2 * anatomy.radius,
        "neck_area_mm2": anatomy.neck_area,
        "neck_shaft_angle_deg": anatomy.neck_shaft_angle,
        "femoral_axis_length_mm": lateral + anatomy.radius,
        "hip_axis_length_mm": lateral + _inner_pelvis(scan, femur),
    }


def _inner_pelvis(scan: Image, femur: Femur) -> float:
    """How far beyond the head's centre the neck axis leaves the pelvis, or NaN if the scan does not show that."""
    anatomy = femur.anatomy
    steps = np.arange(anatomy.radius + 2, 2.8 * anatomy.radius, 0.25)
    # A bundle of rays is steadier than one against noise and vessels.
    bundle = anatomy.head + 1.5 * np.array(list(product((-1, 1), repeat=3)))
    profile = sample(scan, bundle[:, None] - np.outer(steps, anatomy.neck_axis)).mean(axis=0) - femur.muscle
    (dense,) = np.nonzero(profile > 120)
    # A scan that ends within the socket's marrow would show its near wall as the last.
    if not dense.size or np.isnan(profile[steps < 2.2 * anatomy.radius]).any():
        return np.nan
    wall = np.flatnonzero((profile > 0.5 * profile[max(0, dense[-1] - 20) : dense[-1] + 1].max())[: dense[-1] + 1])[-1]
    ends_in_view = dense[-1] + 12 < len(steps) and profile[dense[-1] + 12] > -300
    return float(steps[wall]) if ends_in_view else np.nan
