"""From CT values to mineral density: by a phantom's rods, the body's own tissues, or a known line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from bonerisk.errors import InputError
from bonerisk.hip.rods import Rods, find_rods
from bonerisk.hip.settings import TISSUES, CalibrationSettings
from bonerisk.image import Image, Segmentation, Unit
from bonerisk.imaging.blocks import coarsened

# Mass attenuation in cm²/g (NIST) at these energies in keV; the first five rows follow TISSUES.
_ENERGIES = (40, 50, 60, 80, 100, 150)
_ATTENUATION = np.array(
    [
        (0.2396, 0.2123, 0.1974, 0.1800, 0.1688, 0.1500),
        (0.2485, 0.2080, 0.1875, 0.1662, 0.1541, 0.1356),
        (0.2715, 0.2278, 0.2057, 0.1827, 0.1695, 0.1492),
        (0.6655, 0.4242, 0.3148, 0.2229, 0.1855, 0.1480),
        (0.2685, 0.2262, 0.2048, 0.1823, 0.1693, 0.1492),
        (0.2683, 0.2269, 0.2059, 0.1837, 0.1707, 0.1505),  # water
        (0.9327, 0.5573, 0.3890, 0.2508, 0.1972, 0.1480),  # K2HPO4
        (0.2293, 0.2072, 0.1945, 0.1789, 0.1683, 0.1499),  # triglyceride
    ]
)
_TISSUE_WORDS = (("adipose", "fat"), ("air",), ("blood", "aorta", "artery"), ("cortical", "cortex"), ("muscle",))
_TISSUE_RANGES = ((-200, -30), (-1100, -800), (0, 100), (600, 2500), (0, 100))
_GOOD_FIT, _POOR_FIT = 0.99, 0.95
# Bone reads about 1.4 HU per mg/cm³ at 120 kVp, and no tube voltage or mineral leaves this range.
_USUAL_SLOPE, _SLOPE_RANGE = 1.4, (0.4, 4)
# QCT Pro's constants, from the line through HU less water to that of K2HPO4 in water.
_MINDWAYS_SLOPE, _MINDWAYS_INTERCEPT = -0.2174, 999.6
# Muscle lies 133 to 150 HU above fat. In mg/cm³ that is at most 125.
_LEAST_FAT_TO_MUSCLE = 128


@dataclass(frozen=True, eq=False)
class DensityScale:
    """Density in mg/cm³ as a polynomial of the voxel value, lowest power first, and how it was found."""

    coefficients: tuple[float, ...]
    material: str
    method: str
    facts: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    rods: Rods | None = None

    def __call__(self, values: Any) -> np.ndarray:
        return np.polynomial.polynomial.polyval(np.asarray(values, float), self.coefficients)

    @property
    def unit(self) -> Unit:
        return "mg-ha" if self.material == "HA" else "mg-k2hpo4"

    @property
    def record(self) -> dict[str, Any]:
        return {"method": self.method, "material": self.material, "coefficients": self.coefficients, **self.facts}


def calibrate(
    scan: Image,
    settings: CalibrationSettings,
    level: np.ndarray | None = None,
    phantom: Image | None = None,
    tissues: Segmentation | None = None,
) -> DensityScale | None:
    """The scale that the settings, the files or else the scan itself give. `level` is an LPS point in the bone."""
    asked = [settings.rods, settings.slope, settings.tissue_hu, tissues]
    if sum(way is not None for way in asked) > 1:
        raise InputError("Give one calibration: rods, a line, or tissues.")
    if scan.unit.startswith("mg") and any(way is not None for way in asked):
        raise InputError("The scan is already in mg/cm³. Leave the calibration out.")
    if phantom is not None and settings.rods is None:
        raise InputError("Give the phantom's densities with --rods.")
    if settings.rods:
        return _by_phantom(scan, phantom, settings, level)
    if settings.slope is not None and settings.intercept is not None:
        return DensityScale((settings.intercept, settings.slope), str(settings.material), "line")
    if settings.tissue_hu:
        return fit_tissues(settings.tissue_hu)
    if tissues is not None:
        return fit_tissues(_tissue_means(scan, tissues))
    if known := scan.calibration:
        return DensityScale((known.intercept, known.slope), known.material, "file")
    return None


def fit_rods(
    densities: Sequence[float], values: Sequence[float], material: str, water: Sequence[float] | None = None
) -> DensityScale:
    """The least-squares line through the rods' HU. With their `water` densities it is Mindways' conversion."""
    certified, measured = np.asarray(densities, float), np.asarray(values, float) - (water or 0)
    if ((certified[:, None] > certified + 10) & (measured[:, None] < measured)).any():
        raise InputError(
            f"The rods read {_listed(values)} HU, which does not follow the densities {_listed(densities)}. "
            "Two may be swapped: give --rods in the order in which they lie."
        )
    slope, intercept = np.polyfit(certified, measured, 1)
    r_squared = np.corrcoef(certified, measured)[0, 1] ** 2
    if water:
        slope, intercept = slope + _MINDWAYS_SLOPE, intercept + _MINDWAYS_INTERCEPT
    if not _SLOPE_RANGE[0] < slope < _SLOPE_RANGE[1] or abs(intercept) > 300 or r_squared < _POOR_FIT:
        raise InputError(
            f"The rods read {_listed(values)} HU, which CT cannot give for the densities {_listed(densities)}. "
            "Check that --rods is in mg/cm³ and belongs to this phantom."
        )
    facts = {"rod_densities": list(densities), "rod_hu": list(values), "r_squared": r_squared}
    doubt = f"The rods fit their line at R² {r_squared:.3f} only. Check their densities."
    notes = (doubt,) if r_squared < _GOOD_FIT else ()
    return DensityScale((-intercept / slope, 1 / slope), material, "mindways" if water else "phantom", facts, notes)


def fit_tissues(tissue_hu: Sequence[float]) -> DensityScale:
    """Michalski's internal calibration, from the mean HU of adipose, air, blood, cortical bone and muscle."""
    hu = np.asarray(tissue_hu, float)
    for name, value, (low, high) in zip(TISSUES, hu, _TISSUE_RANGES, strict=True):
        if not low <= value <= high:
            hint = " Contrast agent rules internal calibration out." if name == "blood" and value > high else ""
            raise InputError(f"The {name} sample reads {value:.0f} HU, outside {low} to {high}.{hint}")
    energies = np.arange(_ENERGIES[0], _ENERGIES[-1] + 0.25, 0.5)
    table = np.array([np.interp(energies, _ENERGIES, row) for row in _ATTENUATION])
    fits = np.corrcoef(hu, table[:5].T)[0, 1:] ** 2
    best = int(fits.argmax())
    tissues, (water, mineral, fat) = table[:5, best], table[5:, best]
    attenuation = Polynomial.fit(hu, tissues, 1).convert()
    mass = Polynomial.fit(hu, (1 + hu / 1000) * water / tissues, 1).convert()
    density = 1000 * mass * (attenuation - fat) / (mineral - fat)
    facts = {"tissue_hu": dict(zip(TISSUES, hu, strict=True)), "energy_kev": energies[best], "r_squared": fits[best]}
    doubt = f"The effective energy lies at its limit of {energies[best]:g} keV. Check the tissues."
    notes = (doubt,) if best in (0, len(energies) - 1) else ()
    return DensityScale(tuple(density.coef.tolist()), "K2HPO4", "tissues", facts, notes)


def stored_unit(scan: Image) -> Unit:
    """The scan's unit. A file that states none is in HU only if its air, or its fat and muscle, read as they must."""
    return "hu" if scan.unit == "grey" and (_has_air_in_hu(scan) or _has_tissue_in_hu(scan)) else scan.unit


def _has_air_in_hu(scan: Image) -> bool:
    values = scan.voxels[::2, ::4, ::4]
    air = values[(values > -1100) & (values < -500)]
    # Lung, bowel and the table's foam read higher than open air.
    return bool(air.size > 0.005 * values.size and -1050 < np.percentile(air, 25) < -930)


def _has_tissue_in_hu(scan: Image) -> bool:
    values = coarsened(scan, 3).voxels
    fat, muscle = values[(values > -200) & (values < -40)], values[(values > 0) & (values < 100)]
    if min(fat.size, muscle.size) < 0.005 * values.size:
        return False
    # Near the femur, fat lies in thin layers, most of which blur into muscle.
    pure_fat = np.percentile(fat, 10)
    return bool(-140 < pure_fat < -85 and np.median(muscle) - pure_fat > _LEAST_FAT_TO_MUSCLE)


def _by_phantom(
    scan: Image, phantom: Image | None, settings: CalibrationSettings, level: np.ndarray | None
) -> DensityScale:
    densities = settings.rods or ()
    if phantom is not None:
        phantom.require_spacing()
        for key, name in (("kvp", "tube voltage"), ("kernel", "reconstruction kernel")):
            ours, theirs = scan.acquisition.get(key), phantom.acquisition.get(key)
            if ours and theirs and ours != theirs:
                raise InputError(f"The phantom's {name} ({theirs}) is not the scan's ({ours}). Use one that matches.")
    expected = _USUAL_SLOPE * np.array(densities) + (settings.rod_water or 0)
    rods = find_rods(scan, expected, level) if phantom is None else find_rods(phantom, expected)
    return replace(
        fit_rods(densities, rods.values.tolist(), settings.material or "K2HPO4", settings.rod_water), rods=rods
    )


def _tissue_means(scan: Image, tissues: Segmentation) -> list[float]:
    means = []
    for name, words in zip(TISSUES, _TISSUE_WORDS, strict=True):
        labels = [s.label for s in tissues.segments if any(word in s.name.casefold() for word in words)]
        if not labels:
            raise InputError(f"The tissue samples lack a segment named {name}. They need: {', '.join(TISSUES)}.")
        values = scan.voxels[np.isin(tissues.labels.voxels, labels)]
        if values.size * scan.voxel_volume / max(scan.spacing) < 10:
            raise InputError(f"The {name} sample is under 10 mm². Draw a larger one.")
        means.append(float(values.mean()))
    return means


def _listed(values: Sequence[float]) -> str:
    return ", ".join(f"{value:.0f}" for value in values)
