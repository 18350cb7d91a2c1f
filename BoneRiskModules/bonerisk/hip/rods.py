"""Finding a calibration phantom's rods: a row of even discs, of one size and equally far apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy import fft, ndimage

from bonerisk.errors import InputError
from bonerisk.image import Image

_RADII_MM = (4.5, 5.5, 6.5, 7.5, 8.5, 9.5, 10.5, 12.0, 13.5, 15.0)
# The share of a rod's diameter that is averaged, clear of its blurred rim.
_CORE = 0.6
_SLAB_MM = 12.0
_MOST_SLABS = 3
_MOST_DISCS = 30
_MOST_INVISIBLE = 2
# The mean cosine between the slope around a rim and its radii.
_LEAST_ROUNDNESS = 0.7
# No rod lies deeper in its phantom than this.
_THICKEST_MM = 45.0
_AIR = -400


@dataclass(frozen=True, eq=False)
class Rods:
    """Rods in the order of their densities: (row, column) in `section`, the radius in mm, and their mean values.

    `section` is the mean of the slices in which they were found, and `step` its pixel size.
    """

    centres: np.ndarray
    radius: float
    values: np.ndarray
    section: np.ndarray
    step: np.ndarray

    def cores(self) -> np.ndarray:
        """The pixels of `section` that were averaged."""
        radial = [_radial(self.section.shape, self.step, centre * self.step) for centre in self.centres]
        return np.min(radial, axis=0) <= _CORE * self.radius


def find_rods(scan: Image, expected: np.ndarray, level: np.ndarray | None = None) -> Rods:
    """Find and measure the rods, in the slices around the LPS point `level` or else the middle of the scan.

    `expected` rises and falls as their values should along the row, from either end. A rod that looks
    like the phantom's own plastic is placed by continuing the row.
    """
    axis = 2 - int(abs(scan.direction[2]).argmax())
    slices, step = np.moveaxis(scan.voxels, axis, 0), np.delete(scan.step, axis)
    thickness = max(1, round(_SLAB_MM / scan.step[axis]))
    middle = len(slices) / 2 if level is None else np.clip(scan.indices(level)[axis], 0, len(slices) - 1)
    # A phantom that lies askew drifts from slice to slice, so each slab is searched alone.
    starts = round(middle - thickness / 2) + thickness * (np.arange(_MOST_SLABS) - _MOST_SLABS // 2)
    sections = [
        slices[start : start + thickness].mean(axis=0, dtype=np.float32)
        for start in np.unique(starts.clip(0, max(0, len(slices) - thickness)))
    ]
    found = [rods for section in sections if (rods := _rods_of(section, step, expected))]
    # Vessels and bones wander, and rods run straight.
    found = [rods for rods in found if sum(_agree(rods, other) for other in found) > len(sections) / 2]
    if not found:
        raise InputError(
            f"No row of {len(expected)} calibration rods was found. Check --rods and that the phantom lies in the "
            "field of view, or give a scan of it with --phantom."
        )
    central = found[len(found) // 2]
    return Rods(central.centres, central.radius, np.median([r.values for r in found], axis=0), central.section, step)


def _agree(first: Rods, second: Rods) -> bool:
    """Whether two slabs show the same rods, by place and by value."""
    drift = np.linalg.norm((first.centres - second.centres) * first.step, axis=1)
    return bool(drift.max() < 3 and np.allclose(first.values, second.values, rtol=0.03, atol=25))


def _rods_of(section: np.ndarray, step: np.ndarray, expected: np.ndarray) -> Rods | None:
    """The row whose discs are roundest, and whose values follow `expected` best."""
    places, radii, roundness = _discs(section, step)
    best, best_merit = None, 0.0
    for row, radius, seen in _rows(places, radii, len(expected)):
        # Not even a perfect fit would make this row the best.
        if roundness[seen].sum() + 1 <= best_merit:
            continue
        values = _even_values(section, step, row, radius)
        if values is None:
            continue
        fit = np.corrcoef(values, expected)[0, 1]
        merit = roundness[seen].sum() + fit
        # Two discs and a guess could be anything, so they must also read as rods do.
        if merit > best_merit and (len(seen) > 2 or abs(fit) > 0.995):
            best, best_merit = Rods(np.array(row) / step, radius, values, section, step), merit
    return best


def _rows(places: np.ndarray, radii: np.ndarray, count: int) -> Iterator[tuple[list[np.ndarray], float, list[int]]]:
    """Each row of `count` places through two neighbouring discs of one size: its places, radius, and visible discs."""
    for first, second in permutations(range(len(places)), 2):
        radius, apart = float(radii[first]), np.linalg.norm(places[first] - places[second])
        alike = np.flatnonzero(abs(radii - radius) <= 0.2 * radius)
        if second not in alike or not 1.9 * radius < apart < 8 * radius:
            continue
        for before in range(count - 1):
            row = _continued([places[second], places[first]], before, places[alike])[::-1]
            row = _continued(row, count - len(row), places[alike])
            seen = [disc for disc in alike.tolist() if any(np.array_equal(places[disc], place) for place in row)]
            if len(seen) >= max(2, count - _MOST_INVISIBLE):
                yield row, radius, seen


def _discs(section: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centres in mm, radii and roundness of even discs, bright or dark."""
    blurred = ndimage.gaussian_filter(np.maximum(section, -300), 1.0 / step)
    down, across = np.gradient(blurred, *step)
    # Only the way in which an edge faces counts, so that a faint rod is as round as a dense one.
    facing = fft.fft2((down + 1j * across) / (np.hypot(down, across) + 2))
    rows, columns = (fft.fftfreq(n, 1 / (n * size)) for n, size in zip(section.shape, step, strict=True))
    ways = (rows[:, None] + 1j * columns).astype(np.complex64)
    roundness, size = np.zeros(section.shape), np.zeros(section.shape)
    for radius in _RADII_MM:
        ring = np.exp(-0.5 * ((abs(ways) - radius) / 0.7) ** 2)
        response = abs(fft.ifft2(facing * fft.fft2(ring * ways / (abs(ways) + 1e-6)).conj()).real) / ring.sum()
        size[response > roundness] = radius
        np.maximum(roundness, response, out=roundness)
    peaks = (roundness == ndimage.maximum_filter(roundness, np.ceil(9 / step))) & (roundness > _LEAST_ROUNDNESS)
    order = np.argsort(-roundness[peaks])[:_MOST_DISCS]
    steepness = np.hypot(*np.gradient(section, *step))
    discs = zip(np.argwhere(peaks)[order], size[peaks][order], strict=True)
    circles = np.reshape([_on_rim(steepness, step, pixel, radius) for pixel, radius in discs], (-1, 3))
    return circles[:, :2], circles[:, 2], roundness[peaks][order]


def _on_rim(steepness: np.ndarray, step: np.ndarray, pixel: np.ndarray, radius: float) -> np.ndarray:
    """The centre and radius in mm of the circle through a disc's steepest pixels. Shading within it has no say."""
    reach = np.ceil((radius + 2) / step).astype(int)
    pixels = np.argwhere(np.ones(2 * reach + 1)) - reach + pixel
    pixels = pixels[((pixels >= 0) & (pixels < steepness.shape)).all(axis=1)]
    offsets = (pixels - pixel) * step
    radial = np.linalg.norm(offsets, axis=1)
    rim = abs(radial - radius) < 2
    weights = steepness[tuple(pixels[rim].T)]
    slopes = np.column_stack([offsets[rim] / radial[rim, None], np.ones(rim.sum())])
    change = np.linalg.lstsq(slopes * weights[:, None], (radial[rim] - radius) * weights)[0]
    return np.r_[pixel * step, radius] + change.clip(-2, 2)


def _continued(row: list[np.ndarray], count: int, discs: np.ndarray) -> list[np.ndarray]:
    """Add places along the row's arc, each at a disc if one is near."""
    row = list(row)
    for _ in range(count):
        # As complex numbers, strides turn by multiplication.
        strides = np.diff(np.array(row) @ [1, 1j])
        bend = np.angle(strides[-1] / strides[0]) / max(1, len(strides) - 1)
        stride = strides[-1] * np.exp(1j * bend) * abs(strides).mean() / abs(strides[-1])
        guess = row[-1] + [stride.real, stride.imag]
        misses = np.linalg.norm(discs - guess, axis=1)
        row.append(discs[misses.argmin()] if misses.min() < 0.3 * abs(stride) else guess)
    return row


def _even_values(section: np.ndarray, step: np.ndarray, row: list[np.ndarray], radius: float) -> np.ndarray | None:
    """The mean of each place's core, or None unless they are even, and set in one plastic close to the air."""
    cores, rings = [], []
    for place in row:
        low, high = (((place + way * _THICKEST_MM) / step).clip(0).astype(int) for way in (-1, 1))
        nearby = section[low[0] : high[0] + 1, low[1] : high[1] + 1]
        radial = _radial(nearby.shape, step, place - step * low)
        cores.append(nearby[radial <= _CORE * radius])
        rings.append(nearby[(radial > 1.2 * radius + 1) & (radial < 1.2 * radius + 4)])
        if len(cores[-1]) < 5 or nearby.min() > _AIR > section.min() or cores[-1].min() < _AIR:
            return None
    values = np.array([core.mean(dtype=float) for core in cores])
    noise = np.median([np.diff(core).std() for core in cores])
    # Dense rods streak their neighbours.
    allowance = 20 + 2 * noise + 0.07 * np.ptp(values)
    is_even = all(core.std() < allowance for core in cores)
    is_set = np.ptp([np.median(ring) for ring in rings]) < allowance
    return values if is_even and is_set and values.std() > 0 else None


def _radial(shape: tuple[int, ...], step: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Each pixel's distance from a place, both in mm."""
    down, across = ((np.arange(n) * size - at) ** 2 for n, size, at in zip(shape, step, place, strict=True))
    return np.sqrt(down[:, None] + across)
