"""The features of one region, set by set."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from bonerisk.texture import distribution, enhancement, fractal, ranges, version1
from bonerisk.texture.cooccurrence import glcm_features, grey_levels
from bonerisk.texture.filters import inside
from bonerisk.texture.pattern import pattern_features
from bonerisk.texture.settings import LUMBAR_PRESETS, PRESETS, ModelSettings, Pipeline, Scales
from bonerisk.texture.structure import structure_features
from bonerisk.texture.variogram import variogram_slope

# Raised whenever a feature's value changes, which empties the cache. Saved models need the old values too.
METHOD_VERSION = 2
SHAPE = ("mode", "sd", "skewness", "kurtosis")
FRACTAL_CANDIDATES = tuple((smallest, largest) for smallest in (0, 1) for largest in range(3, 8))
ENTROPY_CANDIDATES = tuple((inner, outer) for inner in (1, 2) for outer in range(4, 11))
BOX_CANDIDATES = tuple(range(2, 9))

Features = dict[str, float]
Entropy = Callable[[np.ndarray], float]


@dataclass(frozen=True, eq=False)
class Measured:
    """Features, and the maps behind them by name, in single precision."""

    features: Features
    maps: Mapping[str, np.ndarray]


def all_features(region: np.ndarray, scales: Scales) -> Measured:
    """What `measure` reports. Each step lets go of its working arrays before the next begins."""
    plain = {"variogram_slope": variogram_slope(region), **structure_features(region, scales.flat_field)}
    equalised = _equalisation(region)
    enhanced = enhancement.enhance(region, scales.flat_field, scales.dehaze)
    cui, lag = cui_features(enhanced, scales), _lag_features(enhanced)
    return Measured(
        {**lag.features, **cui.features, **plain, **equalised.features},
        {"enhanced": enhanced.astype(np.float32), **lag.maps, **cui.maps, **equalised.maps},
    )


def pipeline_features(
    region: np.ndarray, pipeline: Pipeline, settings: ModelSettings, tilt: float = 0, version: int = METHOD_VERSION
) -> Features:
    """What a pipeline learns from. The papers' features lie at the scale of the noise, which turning would alter."""
    if pipeline == "ensemble":
        describe = version1.pattern_features if version == 1 else pattern_features
        return describe(region, settings.wavelength_pixels, tilt)
    if pipeline == "kavya":
        return kavya_features(enhancement.equalise(enhancement.wiener(enhancement.stretch(region))))

    def of_cui(scales: Scales) -> Features:
        entropy = version1.entropy if version == 1 else distribution.entropy
        enhanced = enhancement.enhance(region, scales.flat_field, scales.dehaze)
        if settings.search_scales:
            return cui_candidates(enhanced, entropy)
        return cui_features(enhanced, scales, entropy).features

    if not settings.pair_presets:
        return of_cui(settings.scales(settings.pixel_size))
    by_preset = {preset: of_cui(PRESETS[preset]) for preset in LUMBAR_PRESETS.values()}
    return {f"{preset}:{name}": value for preset, found in by_preset.items() for name, value in found.items()}


def cui_features(enhanced: np.ndarray, scales: Scales, entropy: Entropy = distribution.entropy) -> Measured:
    """Cui et al.'s 11."""
    binned = _binned_features(enhanced, scales.fractal_radii, entropy)
    small, large = (ranges.lacunarity(enhanced, box) for box in scales.boxes)
    local = _entropy_features(enhanced, scales.entropy_radii)
    features = {**binned.features, "lacunarity_small": small, "lacunarity_large": large, **local.features}
    return Measured(features, {**binned.maps, **local.maps})


def cui_candidates(enhanced: np.ndarray, entropy: Entropy) -> Features:
    """Cui et al.'s features at every candidate scale, which follows the name: `entropy_sd@1-6`."""
    found = [
        *((radii, _binned_features(enhanced, radii, entropy).features) for radii in FRACTAL_CANDIDATES),
        *((radii, _entropy_features(enhanced, radii).features) for radii in ENTROPY_CANDIDATES),
    ]
    return {f"lacunarity@{box}": ranges.lacunarity(enhanced, box) for box in BOX_CANDIDATES} | {
        f"{name}@{first}-{second}": value for (first, second), features in found for name, value in features.items()
    }


def kavya_features(equalised: np.ndarray) -> Features:
    """Kavya and Joshi's 29, of a region that was stretched, filtered and equalised."""
    return {
        **_first_order("equalised", equalised),
        **glcm_features(grey_levels(equalised)),
        **{f"hu_{number}": value for number, value in enumerate(hu_moments(equalised), 1)},
    }


def hu_moments(region: np.ndarray) -> list[float]:
    """Hu's seven invariants of the grey levels, with 0 outside the region."""
    from skimage.measure import moments_central, moments_hu, moments_normalized

    return moments_hu(moments_normalized(moments_central(np.fmax(region, 0)))).tolist()


def _equalisation(region: np.ndarray) -> Measured:
    """Kavya and Joshi's features, and their comparison of the order of filter and equalisation."""
    stretched = enhancement.stretch(region)
    other_order = enhancement.psnr(enhancement.wiener(enhancement.equalise(stretched)), stretched)
    filtered = enhancement.wiener(stretched)
    equalised = enhancement.equalise(filtered)
    features = {
        **kavya_features(equalised),
        **_first_order("filtered", filtered),
        "psnr_filter_first_db": enhancement.psnr(equalised, stretched),
        "psnr_equalise_first_db": other_order,
    }
    return Measured(features, {"equalised": equalised.astype(np.float32)})


def _lag_features(enhanced: np.ndarray) -> Measured:
    blanket = fractal.lag_dimension(enhanced)
    kept = blanket.best_fitted()
    maps = {"fractal": blanket.dimension.astype(np.float32), "fractal_residual": blanket.residual.astype(np.float32)}
    del blanket
    features = _summed_up("fd", kept, ("mode", "mean", *SHAPE[1:]))
    return Measured(features | {"fd_entropy": distribution.entropy(kept)}, maps)


def _binned_features(enhanced: np.ndarray, radii: Iterable[int], entropy: Entropy) -> Measured:
    blanket = fractal.binned_dimension(enhanced, *radii)
    kept = blanket.best_fitted()
    features = _summed_up("binned_fd", kept, SHAPE) | {"binned_fd_entropy": entropy(kept)}
    return Measured(features, {"binned_fractal": blanket.dimension.astype(np.float32)})


def _entropy_features(enhanced: np.ndarray, radii: Iterable[int]) -> Measured:
    local = ranges.entropy_map(enhanced, *radii)
    return Measured(_summed_up("entropy", ranges.entropy_values(local), SHAPE), {"entropy": local.astype(np.float32)})


def _summed_up(prefix: str, values: np.ndarray, names: Iterable[str]) -> Features:
    found = {"mode": distribution.mode(values), **distribution.moments(values)}
    return {f"{prefix}_{name}": found[name] for name in names}


def _first_order(prefix: str, region: np.ndarray) -> Features:
    values = inside(region)
    found = distribution.moments(values)
    found = {"mean": found["mean"], "median": float(np.median(values)), "variance": found["sd"] ** 2, **found}
    return {f"{prefix}_{name}": value for name, value in found.items()}
