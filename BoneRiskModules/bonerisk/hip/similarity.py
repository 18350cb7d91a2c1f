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
# Single precision vectorises best, and is exact enough over a run this short.
_RUN = 1024


@dataclass(frozen=True, eq=False)
class Comparison:
    """`values` is indexed (first scan, measure, second scan). `floored` is the share of SCV's floored terms."""

    values: np.ndarray
    floored: float


def pack(values: np.ndarray) -> np.ndarray:
    """Registered values as they are stored, with `MISSING` for NaN."""
    return np.where(np.isnan(values), MISSING, np.rint(values).clip(MISSING + 1, -MISSING - 1)).astype(np.int16)


def unpack(stored: np.ndarray) -> np.ndarray:
    """Stored values as numbers, with NaN for `MISSING`."""
    return np.where(stored == MISSING, np.float32(np.nan), stored)


def compare(
    scans: np.ndarray, library: np.ndarray | None = None, unit: str = "hu", progress: Progress = silent
) -> Comparison:
    """The measures between each packed scan and each of the library, or else all pairs among the scans.

    Each pair is compared on the voxels that both have.
    """
    among = library is None
    library = scans if library is None else library
    bin_of, bins = _bin_table(unit), np.empty(library.shape, np.uint8)
    for row, values in zip(bins, library, strict=True):
        np.take(bin_of, values.view(np.uint16), out=row)
    counts = np.arange(library.shape[1] + 1)
    n_log_n = counts * np.log(counts.clip(1))
    results = np.zeros((len(scans), len(library), len(MEASURES) + 1))

    def fill(row: int) -> None:
        others = np.s_[row if among else 0 :]
        scan, own_bins = scans[row], bin_of[scans[row].view(np.uint16)]
        results[row, others] = _against(scan, own_bins, library[others], bins[others], n_log_n)

    for start in range(0, len(scans), _ROWS_AT_ONCE):
        progress(1 - (1 - start / len(scans)) ** (1 + among), "Comparing the hips")
        thread_map(fill, range(start, min(start + _ROWS_AT_ONCE, len(scans))))
    if among:
        lower = np.tril_indices(len(scans), -1)
        results[lower] = results[lower[::-1]]
    return Comparison(np.ascontiguousarray(results[..., :3].transpose(0, 2, 1)), float(results[..., 3].mean()))


def _bin_table(unit: str) -> np.ndarray:
    """The bin of each stored value, by its bits, and one more for `MISSING`. Fixed bins keep pairs comparable."""
    low, high = _DENSITY_RANGE if unit.startswith("mg") else _HU_RANGE
    stored = np.arange(2**16, dtype=np.uint16).view(np.int16).astype(int)
    bins = ((stored - low) * BINS // (high - low)).clip(0, BINS - 1)
    return np.where(stored == MISSING, BINS, bins).astype(np.uint8)


def _against(
    scan: np.ndarray, scan_bins: np.ndarray, library: np.ndarray, bins: np.ndarray, n_log_n: np.ndarray
) -> np.ndarray:
    """A row for each library scan: SAD, SCV, MI, and the share of SCV's terms that were floored."""
    sums, joints = np.zeros((len(library), 3)), np.zeros((len(library), (BINS + 1) ** 2), np.int32)
    _add_differences(*(np.require(values, None, ["C", "W"]) for values in (scan, library)), sums)
    _count_pairs(scan_bins * np.uint16(BINS + 1), bins, np.empty(len(scan), np.uint16), joints)
    joints = joints.reshape(-1, BINS + 1, BINS + 1)[:, :BINS, :BINS]
    of_rows, of_columns = np.einsum("nij->ni", joints), np.einsum("nij->nj", joints)
    shared = of_rows.sum(axis=1)
    # N × MI, written in counts: each entropy is ln N less the mean of n ln n.
    information = n_log_n.take(joints).sum(axis=(1, 2)) + n_log_n[shared]
    information -= (n_log_n[of_rows] + n_log_n[of_columns]).sum(axis=1)
    totals = np.column_stack([sums[:, 0], np.sqrt(2) * sums[:, 1], information.clip(0), sums[:, 2]])
    return totals / np.where(shared, shared, np.nan)[:, None]


@fast_kernel
def _add_differences(scan: np.ndarray, library: np.ndarray, sums: np.ndarray) -> None:
    """For each library scan, the sums of |a - b| and of |a - b| / (a + b), and how often that met its floor."""
    floor = np.float32(2 * SCV_FLOOR)
    for other in range(len(library)):
        for start in range(0, len(scan), _RUN):
            here, there = scan[start : start + _RUN], library[other, start : start + _RUN]
            differences = ratios = floored = np.float32(0)
            for n in range(len(here)):
                a, b = np.float32(here[n]), np.float32(there[n])
                valid = np.float32(min(a, b) > np.float32(MISSING))
                difference = abs(a - b) * valid
                differences += difference
                ratios += difference / max(a + b, floor)
                floored += valid * np.float32(a + b < floor)
            sums[other, 0] += differences
            sums[other, 1] += ratios
            sums[other, 2] += floored


@fast_kernel
def _count_pairs(row_starts: np.ndarray, bins: np.ndarray, cells: np.ndarray, joints: np.ndarray) -> None:
    """The flat joint histogram with each library scan. `cells` is room to work in."""
    quarter = len(cells) // 4
    second, third, fourth = cells[quarter:], cells[2 * quarter :], cells[3 * quarter :]
    for other in range(len(bins)):
        for n in range(len(cells)):
            cells[n] = row_starts[n] + bins[other, n]
        # Neighbours share a bin, and counting far-apart voxels in turn keeps the increments from queueing.
        for n in range(quarter):
            joints[other, cells[n]] += 1
            joints[other, second[n]] += 1
            joints[other, third[n]] += 1
            joints[other, fourth[n]] += 1
        for n in range(4 * quarter, len(cells)):
            joints[other, cells[n]] += 1
