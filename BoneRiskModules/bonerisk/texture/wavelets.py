"""Oriented band-pass statistics: how strong the trabeculae are at each wavelength and angle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import fft

# In samples, by half octaves.
WAVELENGTHS = tuple(8 * 2 ** (step / 2) for step in range(5))
# Of the ridges, in degrees anticlockwise from the rows as the image is shown.
ANGLES = tuple(22.5 * step for step in range(8))
SIZE_NAMES = [str(round(wavelength)) for wavelength in WAVELENGTHS]
ANGLE_NAMES = [f"{int(angle)}deg" for angle in ANGLES]
_QUARTER_NAMES = ["upper_left", "upper_right", "lower_left", "lower_right"]
_OCTAVES_SD, _ANGLE_SD = 0.35, np.pi / 12
# Those two widths spread a wavelet's energy as a nearly round Gaussian, with this SD in wavelengths.
_REACH = 0.45
# A band's strength follows Rayleigh's law, which has this variance over its squared mean.
_SCATTER = 4 / np.pi - 1
# Samples per wavelength that hold a band out to two standard deviations.
_SAMPLES = 3.25
_PADDING = 32


@dataclass(frozen=True, eq=False)
class Band:
    """One wavelength on a grid just fine enough for it, whose points lie `step` samples apart along each axis.

    `filters` and `strength` (the modulus of the response) have a layer per angle, and `quarters` marks
    the points that count in each quarter of the region.
    """

    wavelength: float
    step: np.ndarray
    filters: np.ndarray
    strength: np.ndarray
    quarters: np.ndarray


def wavelet_features(pattern: np.ndarray, core: np.ndarray) -> dict[str, float]:
    """Features of a region with zero mean, pooled over the pixels of `core`. Names end in wavelength and angle.

    Two things would make a small region read as finer than a large one of the same bone, and both are undone: long
    waves fade near the edge, and the log of a mean of few independent values reads low.
    """
    shape_spectrum = spectrum_of(~np.isnan(pattern))
    bands = [_unfaded(band, shape_spectrum) for band in split(pattern, core)]
    whole, by_quarter = log_strengths(bands)
    for band, of_whole, of_quarters in zip(bands, whole, by_quarter, strict=True):
        areas = band.quarters.sum((1, 2)) * band.step.prod()
        of_whole += _log_bias(areas.sum(), band.wavelength)
        of_quarters += _log_bias(areas, band.wavelength)
    return balance(whole, by_quarter)


def spectrum_of(plane: np.ndarray) -> np.ndarray:
    """The Fourier transform, with 0 outside the region and a margin that keeps opposite edges apart."""
    padded = [fft.next_fast_len(length + _PADDING) for length in plane.shape]
    return fft.fft2(np.nan_to_num(plane.astype(np.float32), copy=False), padded, norm="forward")


def split(pattern: np.ndarray, core: np.ndarray) -> list[Band]:
    """The region's log-Gabor bands."""
    spectrum = spectrum_of(pattern)
    return [_band(spectrum, core, wavelength) for wavelength in WAVELENGTHS]


def log_strengths(bands: Sequence[Band]) -> tuple[np.ndarray, np.ndarray]:
    """The log of the mean strength by wavelength and angle, and the same by quarter too, NaN for an empty one."""
    sums = np.array([np.einsum("ayx,qyx->aq", band.strength, band.quarters.astype(np.float32)) for band in bands])
    counts = np.array([band.quarters.sum((1, 2)) for band in bands])[:, None]
    return np.log(sums.sum(-1) / counts.sum(-1)), np.log(sums / np.where(counts, counts, np.nan))


def balance(whole: np.ndarray, by_quarter: np.ndarray) -> dict[str, float]:
    """Those logs less their mean, by name."""
    return {
        **named("balance", whole - whole.mean(), SIZE_NAMES, ANGLE_NAMES),
        **named("quarter", by_quarter - by_quarter.mean((0, 1)), SIZE_NAMES, ANGLE_NAMES, _QUARTER_NAMES),
    }


def named(family: str, values: np.ndarray, *axes: Sequence[str]) -> dict[str, float]:
    """Each value under its family's name and those of its place along each axis."""
    return dict(zip(map("_".join, product([family], *axes)), values.ravel().tolist(), strict=True))


def lowest(spectrum: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The frequencies that a smaller grid holds."""
    rows, columns = (np.rint(fft.fftfreq(length) * length).astype(int) for length in shape)
    return spectrum[..., rows[:, None], columns]


def _band(spectrum: np.ndarray, core: np.ndarray, wavelength: float) -> Band:
    shape = [fft.next_fast_len(int(np.ceil(length * _SAMPLES / wavelength))) for length in spectrum.shape]
    step = np.divide(spectrum.shape, shape)
    down, across = _frequencies(shape, step)
    octaves = np.log2(np.hypot(down, across) * np.float32(wavelength) + np.float32(1e-9))
    # Ridges run at right angles to their wave, and rows count downwards.
    turn = np.pi - abs(np.pi - abs(np.arctan2(across, down) - np.radians(ANGLES, dtype=np.float32)[:, None, None]))
    # The floor keeps the tails out of the denormal numbers, which are slow.
    filters = np.exp(np.maximum(-0.5 * (np.square(octaves / _OCTAVES_SD) + np.square(turn / _ANGLE_SD)), -30))
    response = fft.ifft2(lowest(spectrum, shape) * filters, norm="forward", overwrite_x=True)

    rows, columns = (np.arange(kept) * whole // kept for kept, whole in zip(shape, spectrum.shape, strict=True))
    counted = np.pad(core, [(0, more) for more in np.subtract(spectrum.shape, core.shape)])[np.ix_(rows, columns)]
    lower, right = (rows >= core.shape[0] / 2)[:, None], columns >= core.shape[1] / 2
    quarters = np.array([counted & (lower == i) & (right == j) for i in (0, 1) for j in (0, 1)])
    return Band(wavelength, step, filters, abs(response), quarters)


def _frequencies(shape: Sequence[int], step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In cycles per sample, as a column and a row."""
    down, across = (fft.fftfreq(*axis).astype(np.float32) for axis in zip(shape, step, strict=True))
    return down[:, None], across


def _unfaded(band: Band, shape_spectrum: np.ndarray) -> Band:
    """With each strength divided by the root of the share of its wavelet's energy that falls inside the region."""
    shape = band.strength.shape[1:]
    down, across = _frequencies(shape, band.step)
    spread = -2 * (np.pi * _REACH * band.wavelength) ** 2
    share = fft.ifft2(
        lowest(shape_spectrum, shape) * np.exp(spread * down**2) * np.exp(spread * across**2), norm="forward"
    )
    return replace(band, strength=band.strength / np.sqrt(share.real.clip(0.01)))


def _log_bias(area: np.ndarray, wavelength: float) -> np.ndarray:
    """By how much the log of the mean strength over so many samples falls short, on average."""
    independent = 1 + area / (4 * np.pi * (_REACH * wavelength) ** 2)
    return _SCATTER / (2 * independent)
