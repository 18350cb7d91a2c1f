"""Oriented band-pass statistics: how strong, how even and how aligned the trabeculae are at each scale."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from bonerisk.threads import thread_count

# In samples, by half octaves.
WAVELENGTHS = tuple(8 * 2 ** (step / 2) for step in range(5))
# Of the ridges, in degrees anticlockwise from the rows as the image is shown.
ANGLES = tuple(22.5 * step for step in range(8))
QUARTERS = ("upper_left", "upper_right", "lower_left", "lower_right")
_OCTAVES_SD = 0.35
_ANGLE_SD = np.pi / 12
# Samples per wavelength that hold a band out to two standard deviations.
_SAMPLES = 3.25
_PADDING = 32
_NEIGHBOURHOOD = 32


@dataclass(frozen=True, eq=False)
class _Band:
    """One wavelength on a grid just fine enough for it.

    `filters` and `strength` (the modulus of the response) have a layer per angle, and `quarters` marks
    the samples that count in each quarter of the region.
    """

    wavelength: float
    filters: np.ndarray
    strength: np.ndarray
    quarters: np.ndarray

    @cached_property
    def counted(self) -> np.ndarray:
        return np.logical_or.reduce(self.quarters)

    def mean(self, layers: np.ndarray) -> np.ndarray:
        """Of each layer, over the samples that count."""
        return (layers * self.counted).sum((1, 2)) / np.float32(self.counted.sum())


def wavelet_features(pattern: np.ndarray, core: np.ndarray) -> dict[str, float]:
    """Features of a region with zero mean, pooled over the pixels of `core`. Names end in wavelength and angle."""
    padded = [fft.next_fast_len(length + _PADDING) for length in pattern.shape]
    spectrum = fft.fft2(np.nan_to_num(pattern.astype(np.float32)), padded, norm="forward", workers=thread_count())
    bands = [_band(spectrum, core, wavelength) for wavelength in WAVELENGTHS]
    sizes = [str(round(wavelength)) for wavelength in WAVELENGTHS]
    angles = [f"{int(angle)}deg" for angle in ANGLES]

    sums = np.array([np.tensordot(band.strength, band.quarters.astype(np.float32), ((1, 2), (1, 2))) for band in bands])
    counts = np.array([band.quarters.sum((1, 2)) for band in bands])[:, None]
    level = np.log(sums.sum(-1) / counts.sum(-1))
    by_quarter = np.log(sums / np.where(counts, counts, np.nan))
    power = np.log([band.mean(np.square(band.strength)) for band in bands])
    features = {
        **_named("balance", level - level.mean(), sizes, angles),
        **_named("quarter", by_quarter - by_quarter.mean((0, 1)), sizes, angles, list(QUARTERS)),
        **_named("sparsity", power / 2 - level, sizes, angles),
        **_named("alignment", np.array([_alignment(b, padded[0]) for b in bands]), sizes, ["mean", "sd", "patchiness"]),
    }
    for first in range(0, len(bands) - 2, 2):
        seconds = range(first + 2, len(bands), 2)
        scattered = _scattering(bands[first], [bands[second] for second in seconds])
        turns = [f"turned_{turn}" for turn in (0, 45, 90, 135)]
        features |= _named(f"scattering_{sizes[first]}", scattered, [sizes[s] for s in seconds], angles[::2], turns)
    return features


def _named(family: str, values: np.ndarray, *axes: list[str]) -> dict[str, float]:
    return {
        "_".join([family, *(axis[i] for axis, i in zip(axes, index, strict=True))]): float(value)
        for index, value in np.ndenumerate(values)
    }


def _band(spectrum: np.ndarray, core: np.ndarray, wavelength: float) -> _Band:
    shape = [fft.next_fast_len(int(np.ceil(length * _SAMPLES / wavelength))) for length in spectrum.shape]
    down, across = (
        (fft.fftfreq(kept) * kept / whole).astype(np.float32) for kept, whole in zip(shape, spectrum.shape, strict=True)
    )
    octaves = np.log2(np.hypot(down[:, None], across) * np.float32(wavelength) + np.float32(1e-9))
    # Ridges run at right angles to their wave, and rows count downwards.
    ridge = np.arctan2(across, down[:, None])
    turn = np.pi - abs(np.pi - abs(ridge - np.radians(ANGLES, dtype=np.float32)[:, None, None]))
    filters = np.exp(np.maximum(-0.5 * (np.square(octaves / _OCTAVES_SD) + np.square(turn / _ANGLE_SD)), -30))
    response = fft.ifft2(_lowest(spectrum, shape) * filters, norm="forward", overwrite_x=True, workers=thread_count())

    rows, columns = (np.arange(kept) * whole // kept for kept, whole in zip(shape, spectrum.shape, strict=True))
    counted = np.pad(core, [(0, whole - own) for whole, own in zip(spectrum.shape, core.shape, strict=True)])
    counted = counted[np.ix_(rows, columns)]
    lower, right = (rows >= core.shape[0] / 2)[:, None], columns >= core.shape[1] / 2
    quarters = np.array([counted & (lower == i) & (right == j) for i in (0, 1) for j in (0, 1)])
    return _Band(wavelength, filters, abs(response), quarters)


def _lowest(spectrum: np.ndarray, shape: list[int] | tuple[int, ...]) -> np.ndarray:
    """The frequencies that a smaller grid holds."""
    rows, columns = (np.rint(fft.fftfreq(length) * length).astype(int) for length in shape)
    return spectrum[..., rows[:, None], columns]


def _alignment(band: _Band, height: int) -> list[float]:
    """How much one direction prevails in each neighbourhood (mean and SD), and how unevenly the energy is spread."""
    doubled = 2 * np.radians(ANGLES)
    harmonics = np.array([np.ones(len(ANGLES)), np.cos(doubled), np.sin(doubled)], np.float32)
    width = round(_NEIGHBOURHOOD * band.strength.shape[1] / height)
    local = np.tensordot(harmonics, np.square(band.strength), 1)
    energy, cosine, sine = ndimage.uniform_filter(local, (0, width, width), mode="wrap")[:, band.counted]
    coherence = np.hypot(cosine, sine) / energy
    return [coherence.mean(), coherence.std(), np.log(energy).std()]


def _scattering(first: _Band, seconds: list[_Band]) -> np.ndarray:
    """Second-order scattering: how much a band's strength itself varies at longer wavelengths, along and across it."""
    counted, count = first.counted, len(ANGLES)
    relative = (first.strength / first.mean(first.strength)[:, None, None] - 1) * counted
    spectrum = _lowest(fft.fft2(relative, norm="forward", workers=thread_count()), seconds[0].filters.shape[1:])
    power = np.square(abs(spectrum)) / counted.mean()
    turned = (np.arange(count)[:, None] + np.arange(count)) % count
    coefficients = []
    for second in seconds:
        energy = np.tensordot(_lowest(power, second.filters.shape[1:]), np.square(second.filters), ((1, 2), (1, 2)))
        by_turn = np.log(np.take_along_axis(energy, turned, 1)) / 2
        coefficients.append(by_turn.reshape(count // 2, 2, count // 2, 2).mean((1, 3)))
    return np.array(coefficients)
