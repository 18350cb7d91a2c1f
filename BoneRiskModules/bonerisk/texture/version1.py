"""What models of method version 1 were trained on, and are still scored by.

All of it moves with the size of the region, so a cohort whose classes differ in size would be told apart by that.
"""

import numpy as np
from scipy import fft, ndimage

from bonerisk.texture import wavelets
from bonerisk.texture.distribution import bits
from bonerisk.texture.pattern import local_features, standard_pattern, variogram_rises
from bonerisk.texture.wavelets import ANGLE_NAMES, ANGLES, SIZE_NAMES, Band, lowest, named

_ENTROPY_LEVELS = 65536
_NEIGHBOURHOOD = 32


def entropy(values: np.ndarray) -> float:
    """In bits, after the range of the values is cut into 65,536 levels."""
    levels = np.rint((values - values.min()) * ((_ENTROPY_LEVELS - 1) / max(np.ptp(values), 1e-9)))
    return bits(np.bincount(levels.astype(np.intp)) / len(values))


def pattern_features(region: np.ndarray, wavelength: float, tilt: float) -> dict[str, float]:
    """With no regard for the edge, and with the bands' sparsity, alignment and second-order scattering."""
    pattern, core = standard_pattern(region, wavelength, tilt)
    bands = wavelets.split(pattern, core)
    whole, by_quarter = wavelets.log_strengths(bands)
    power = np.log([np.square(band.strength[:, band.quarters.any(0)]).mean(1) for band in bands])
    turns = [f"turned_{turn}" for turn in (0, 45, 90, 135)]
    return {
        **wavelets.balance(whole, by_quarter),
        **named("sparsity", power / 2 - whole, SIZE_NAMES, ANGLE_NAMES),
        **named("alignment", np.array([*map(_alignment, bands)]), SIZE_NAMES, ["mean", "sd", "patchiness"]),
        **named("scattering_8", _scattering(bands[0], bands[2::2]), SIZE_NAMES[2::2], ANGLE_NAMES[::2], turns),
        **named("scattering_16", _scattering(bands[2], bands[4:]), SIZE_NAMES[4:], ANGLE_NAMES[::2], turns),
        **local_features(pattern, core),
        **variogram_rises(pattern),
    }


def _alignment(band: Band) -> list[float]:
    """How much one direction prevails in each neighbourhood (mean and SD), and how unevenly the energy is spread."""
    doubled = 2 * np.radians(ANGLES)
    harmonics = np.array([np.ones(len(ANGLES)), np.cos(doubled), np.sin(doubled)], np.float32)
    width = round(_NEIGHBOURHOOD / band.step[0])
    local = np.tensordot(harmonics, np.square(band.strength), 1)
    energy, cosine, sine = ndimage.uniform_filter(local, (0, width, width), mode="wrap")[:, band.quarters.any(0)]
    coherence = np.hypot(cosine, sine) / energy
    return [coherence.mean(), coherence.std(), np.log(energy).std()]


def _scattering(first: Band, seconds: list[Band]) -> np.ndarray:
    """How much a band's strength itself varies at longer wavelengths, along and across its ridges."""
    counted, count = first.quarters.any(0), len(ANGLES)
    relative = (first.strength / first.strength[:, counted].mean(1)[:, None, None] - 1) * counted
    power = np.square(abs(fft.fft2(relative, norm="forward"))) / counted.mean()
    turned = (np.arange(count)[:, None] + np.arange(count)) % count
    coefficients = []
    for second in seconds:
        energy = np.tensordot(lowest(power, second.filters.shape[1:]), np.square(second.filters), ((1, 2), (1, 2)))
        by_turn = np.log(np.take_along_axis(energy, turned, 1)) / 2
        coefficients.append(by_turn.reshape(count // 2, 2, count // 2, 2).mean((1, 3)))
    return np.array(coefficients)
