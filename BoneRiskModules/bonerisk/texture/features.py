"""The features of one region, set by set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from bonerisk.texture import distribution, enhancement, fractal, ranges, structure
from bonerisk.texture.cooccurrence import glcm_features, grey_levels
from bonerisk.texture.filters import inside
from bonerisk.texture.pattern import pattern_features
from bonerisk.texture.settings import LUMBAR_PRESETS, PRESETS, ModelSettings, Pipeline, Scales
from bonerisk.texture.variogram import variogram_slope

# Raised whenever a feature's value changes, which empties the cache. Saved models need the old values too.
METHOD_VERSION = 1
SHAPE = ("mode", "sd", "skewness", "kurtosis")
FRACTAL_CANDIDATES = tuple((smallest, largest) for smallest in (0, 1) for largest in range(3, 8))
ENTROPY_CANDIDATES = tuple((inner, outer) for inner in (1, 2) for outer in range(4, 11))
BOX_CANDIDATES = tuple(range(2, 9))

Features = dict[str, float]


@dataclass(frozen=True, eq=False)
class Measured:
    """Features, and the maps behind them by name."""

    features: Features
    maps: Mapping[str, np.ndarray]


def all_features(region: np.ndarray, scales: Scales) -> Measured:
    """What `measure` reports."""
    enhanced = enhancement.enhance(region, scales.flat_field, scales.dehaze)
    blanket = fractal.lag_dimension(enhanced)
    dimension = _prefixed("fd", blanket.features())
    cui, kavya = cui_features(enhanced, scales), kavya_features(region)
    stretched = kavya.maps["stretched"]
    band = structure.trabeculae(structure.relative_contrast(region, scales.flat_field), 2)
    anisotropy, direction = structure.orientation(band)
    features = {
        **dimension,
        **cui.features,
        "variogram_slope": variogram_slope(region),
        "box_dimension": fractal.box_dimension(band > 0),
        "trabecular_contrast": float(inside(band).std()),
        "anisotropy": anisotropy,
        "direction_deg": direction,
        **kavya.features,
        **_prefixed("filtered", _first_order(kavya.maps["filtered"])),
        "psnr_filter_first_db": enhancement.psnr(kavya.maps["equalised"], stretched),
        "psnr_equalise_first_db": enhancement.psnr(enhancement.wiener(enhancement.equalise(stretched)), stretched),
    }
    maps = {"enhanced": enhanced, "fractal": blanket.dimension, "fractal_residual": blanket.residual}
    return Measured(features, {**maps, **cui.maps, "equalised": kavya.maps["equalised"]})


def cui_features(enhanced: np.ndarray, scales: Scales) -> Measured:
    """Cui et al.'s 11."""
    blanket = fractal.binned_dimension(enhanced, *scales.fractal_radii)
    entropy = ranges.entropy_map(enhanced, *scales.entropy_radii)
    small, large = (ranges.lacunarity(enhanced, box) for box in scales.boxes)
    features = {
        **_prefixed("binned_fd", blanket.features(), (*SHAPE, "entropy")),
        "lacunarity_small": small,
        "lacunarity_large": large,
        **_prefixed("entropy", ranges.entropy_features(entropy), SHAPE),
    }
    return Measured(features, {"binned_fractal": blanket.dimension, "entropy": entropy})


def cui_candidates(enhanced: np.ndarray) -> Features:
    """Cui et al.'s features at every candidate scale, which follows the name: `entropy_sd@1-6`."""
    features = {f"lacunarity@{box}": ranges.lacunarity(enhanced, box) for box in BOX_CANDIDATES}
    for smallest, largest in FRACTAL_CANDIDATES:
        found = fractal.binned_dimension(enhanced, smallest, largest).features()
        features |= {f"binned_fd_{name}@{smallest}-{largest}": found[name] for name in (*SHAPE, "entropy")}
    for inner, outer in ENTROPY_CANDIDATES:
        found = ranges.entropy_features(ranges.entropy_map(enhanced, inner, outer))
        features |= {f"entropy_{name}@{inner}-{outer}": found[name] for name in SHAPE}
    return features


def kavya_features(region: np.ndarray) -> Measured:
    """Kavya and Joshi's 29."""
    stretched = enhancement.stretch(region)
    filtered = enhancement.wiener(stretched)
    equalised = enhancement.equalise(filtered)
    features = {
        **_prefixed("equalised", _first_order(equalised)),
        **glcm_features(grey_levels(equalised)),
        **{f"hu_{number}": value for number, value in enumerate(hu_moments(equalised), 1)},
    }
    return Measured(features, {"stretched": stretched, "filtered": filtered, "equalised": equalised})


def hu_moments(region: np.ndarray) -> list[float]:
    from skimage.measure import moments_central, moments_hu, moments_normalized

    return moments_hu(moments_normalized(moments_central(np.nan_to_num(region)))).tolist()


def pipeline_features(region: np.ndarray, pipeline: Pipeline, settings: ModelSettings, tilt: float = 0) -> Features:
    """What a pipeline learns from. The papers' features lie at the scale of the noise, which turning would alter."""
    if pipeline == "ensemble":
        return pattern_features(region, settings.wavelength_pixels, tilt)
    if pipeline == "kavya":
        return kavya_features(region).features

    def of_cui(scales: Scales) -> Features:
        enhanced = enhancement.enhance(region, scales.flat_field, scales.dehaze)
        return cui_candidates(enhanced) if settings.search_scales else cui_features(enhanced, scales).features

    if not settings.pair_presets:
        return of_cui(settings.scales)
    by_preset = {preset: of_cui(PRESETS[preset]) for preset in LUMBAR_PRESETS.values()}
    return {f"{preset}:{name}": value for preset, found in by_preset.items() for name, value in found.items()}


def _first_order(region: np.ndarray) -> Features:
    values = inside(region)
    found = distribution.moments(values)
    return {"mean": found["mean"], "median": float(np.median(values)), "variance": found["sd"] ** 2, **found}


def _prefixed(prefix: str, values: Mapping[str, float], names: Iterable[str] | None = None) -> Features:
    return {f"{prefix}_{name}": values[name] for name in names or values}
