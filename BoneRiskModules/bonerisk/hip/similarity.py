"""Li's three measures between registered scans: SAD, SCV and mutual information."""

from dataclasses import dataclass

import numpy as np

from bonerisk.compiled import fast_kernel
from bonerisk.progress import Progress, silent
from bonerisk.threads import thread_map

MEASURES = ("sad", "scv", "mi")
# Registered values are stored as 16-bit integers, and this one stands for a voxel outside the scan.
MISSING = -32768
# Fatty marrow lies near 0, where an unguarded coefficient of variation explodes.
SCV_FLOOR = 50.0
BINS = 64
_HU_RANGE, _DENSITY_RANGE = (-200, 1400), (-150, 1100)
_ROWS_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class Comparison:
    """`values` is indexed (first scan, measure, second scan). `floored` is the share of SCV's floored terms."""

    values: np.ndarray
    floored: float


def pack(values: np.ndarray) -> np.ndarray:
    """Registered values as they are stored, with `MISSING` for NaN."""
    return np.where(np.isnan(values), MISSING, np.rint(values).clip(MISSING + 1, -MISSING - 1)).astype(np.int16)


def unpack(stored: np.ndarray) -> np.ndarray:
    return np.where(stored == MISSING, np.float32(np.nan), stored)


def compare(
    scans: np.ndarray, library: np.ndarray | None = None, unit: str = "hu", progress: Progress = silent
) -> Comparison:
    """The measures between each packed scan and each of the library, or else all pairs among the scans.

    Each pair is compared on the voxels that both have.
    """
    among = library is None
    library = scans if library is None else library
    low, high = _DENSITY_RANGE if unit.startswith("mg") else _HU_RANGE
    # Fixed bins keep pairs comparable. The table is indexed by the stored value's bits.
    stored = np.arange(2**16, dtype=np.uint16).view(np.int16).astype(int)
    bin_of = np.where(stored == MISSING, BINS, ((stored - low) * BINS // (high - low)).clip(0, BINS - 1)).astype(
        np.uint8
    )
    bins = np.empty(library.shape, np.uint8)
    for row, values in zip(bins, library, strict=True):
        np.take(bin_of, values.view(np.uint16), out=row)
    results = np.zeros((len(scans), len(library), 4))

    def fill(row: int) -> None:
        first = row if among else 0
        own_bins = bin_of[scans[row].view(np.uint16)]
        _against(scans[row], own_bins, library[first:], bins[first:], results[row, first:])

    for start in range(0, len(scans), _ROWS_AT_ONCE):
        progress(1 - (1 - start / len(scans)) ** (1 + among), "Comparing the hips")
        thread_map(fill, range(start, min(start + _ROWS_AT_ONCE, len(scans))))
    if among:
        lower = np.tril_indices(len(scans), -1)
        results[lower] = results[lower[::-1]]
    return Comparison(np.ascontiguousarray(results[..., :3].transpose(0, 2, 1)), float(results[..., 3].mean()))


@fast_kernel
def _against(scan: np.ndarray, scan_bins: np.ndarray, library: np.ndarray, bins: np.ndarray, out: np.ndarray) -> None:
    count, side = len(scan), BINS + 1
    rows = scan_bins.astype(np.uint16) * np.uint16(side)
    cells = np.empty(count, np.uint16)
    joint = np.empty(side * side, np.uint32)
    for other in range(len(library)):
        values, columns = library[other], bins[other]
        sad = scv = floored = 0.0
        # Single precision vectorises best, and is exact enough over a short run.
        for start in range(0, count, 1024):
            here, there = scan[start : start + 1024], values[start : start + 1024]
            differences = ratios = floors = np.float32(0)
            for n in range(len(here)):
                a, b = np.float32(here[n]), np.float32(there[n])
                valid = np.float32(min(a, b) > np.float32(MISSING))
                difference = abs(a - b) * valid
                differences += difference
                ratios += difference / max(a + b, np.float32(2 * SCV_FLOOR))
                floors += valid * np.float32(a + b < np.float32(2 * SCV_FLOOR))
            sad, scv, floored = sad + float(differences), scv + float(ratios), floored + float(floors)

        for n in range(count):
            cells[n] = rows[n] + columns[n]
        joint[:] = 0
        # Neighbours share a bin, and counting far-apart voxels in turn keeps the increments from queueing.
        quarter = count // 4
        first, second, third, fourth = cells, cells[quarter:], cells[2 * quarter :], cells[3 * quarter :]
        for n in range(quarter):
            joint[first[n]] += 1
            joint[second[n]] += 1
            joint[third[n]] += 1
            joint[fourth[n]] += 1
        for n in range(4 * quarter, count):
            joint[cells[n]] += 1

        of_rows, of_columns = np.zeros(BINS), np.zeros(BINS)
        information = shared = 0.0
        for row in range(BINS):
            for column in range(BINS):
                voxels = float(joint[row * side + column])
                if voxels:
                    of_rows[row] += voxels
                    of_columns[column] += voxels
                    shared += voxels
                    information += voxels * np.log(voxels)
        for index in range(BINS):
            information -= of_rows[index] * np.log(max(of_rows[index], 1))
            information -= of_columns[index] * np.log(max(of_columns[index], 1))
        out[other, 0] = sad / shared
        out[other, 1] = np.sqrt(2) * scv / shared
        out[other, 2] = max(information / shared + np.log(shared), 0)
        out[other, 3] = floored / shared
