"""What registration maximises: the normalised mutual information of a reference's sample points and a scan."""

import numpy as np

from bonerisk.compiled import fast_kernel
from bonerisk.imaging.sampling import sample_with_slopes

BINS = 32
# NMI alone rewards any dependence, and between two people it can drift to a pose that overlaps worse.
_TETHER = 10.0


def nmi(first: np.ndarray, second: np.ndarray) -> float:
    """(H(A) + H(B)) / H(A, B) of two lists of values, from 1 to 2."""
    apart, both = _entropies(np.histogram2d(first, second, BINS)[0] / len(first) + 1e-30)
    return apart / both


def likeness(points: np.ndarray, rows: np.ndarray, moving: np.ndarray, matrix: np.ndarray) -> tuple[float, np.ndarray]:
    """NMI less a multiple of the mean squared difference, and its gradient by `matrix`.

    `rows` are the reference's bins at `points`. `matrix` (3 × 4) takes a point to a (z, y, x) index of
    `moving`, whose values run from 0 to BINS - 3. Each is spread over three bins by a quadratic spline,
    which makes the histogram smooth in the transform.
    """
    sampled, count = sample_with_slopes(moving, matrix, points), len(points)
    values, slopes = sampled[0], sampled[1:]
    joint = np.full((BINS, BINS), 1e-9)
    _spread(rows, values, joint)
    joint /= count
    apart, both = _entropies(joint)
    # How much NMI rises with each bin's share, and from that with each point's value.
    gains = (apart / both * np.log(joint) - np.log(joint.sum(axis=0))) / both
    pulls = np.empty(count)
    _gather(rows, values, gains, pulls)
    misfits = (values - rows) / BINS
    pulled = slopes * (pulls - 2 * _TETHER * misfits / BINS) / count
    return apart / both - _TETHER * np.mean(misfits**2), np.column_stack([pulled @ points, pulled.sum(axis=1)])


def _entropies(joint: np.ndarray) -> tuple[float, float]:
    """H(A) + H(B), and H(A, B), from shares that are all above 0."""
    first, second, both = (-(p * np.log(p)).sum() for p in (joint.sum(axis=1), joint.sum(axis=0), joint))
    return float(first + second), float(both)


@fast_kernel
def _spread(rows: np.ndarray, values: np.ndarray, joint: np.ndarray) -> None:
    for n in range(len(rows)):
        row, column = rows[n], int(values[n] + 0.5)
        part = values[n] + 0.5 - column
        joint[row, column] += 0.5 * (1 - part) * (1 - part)
        joint[row, column + 1] += 0.5 + part * (1 - part)
        joint[row, column + 2] += 0.5 * part * part


@fast_kernel
def _gather(rows: np.ndarray, values: np.ndarray, gains: np.ndarray, pulls: np.ndarray) -> None:
    """The bins' gains, weighted by the slopes of the shares that `_spread` gave them."""
    for n in range(len(rows)):
        row, column = rows[n], int(values[n] + 0.5)
        part = values[n] + 0.5 - column
        low, middle, high = gains[row, column], gains[row, column + 1], gains[row, column + 2]
        pulls[n] = (part - 1) * low + (1 - 2 * part) * middle + part * high
