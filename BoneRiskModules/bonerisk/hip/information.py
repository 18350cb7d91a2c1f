"""What registration maximises: the normalised mutual information of a reference's sample points and a scan."""

import numpy as np

from bonerisk.compiled import fast_kernel

BINS = 32
# NMI alone rewards any dependence, and between two people it can drift to a pose that overlaps worse.
_TETHER = 10.0


@fast_kernel
def likeness(points: np.ndarray, rows: np.ndarray, moving: np.ndarray, matrix: np.ndarray) -> tuple[float, np.ndarray]:
    """NMI = (H(A) + H(B)) / H(A, B) less a multiple of the mean squared difference, and its gradient by `matrix`.

    `rows` are the reference's bins at `points`. `matrix` (3 × 4) takes a point to a (z, y, x) index of
    `moving`, whose values run from 0 to BINS - 3. Each is spread over three bins by a quadratic spline,
    which makes the histogram smooth in the transform.
    """
    count = len(points)
    joint = np.full((BINS, BINS), 1e-9)
    samples = np.empty((count, 4), np.float32)
    depth, height, width = moving.shape
    for n in range(count):
        px, py, pz = points[n, 0], points[n, 1], points[n, 2]
        z = matrix[0, 0] * px + matrix[0, 1] * py + matrix[0, 2] * pz + matrix[0, 3]
        y = matrix[1, 0] * px + matrix[1, 1] * py + matrix[1, 2] * pz + matrix[1, 3]
        x = matrix[2, 0] * px + matrix[2, 1] * py + matrix[2, 2] * pz + matrix[2, 3]
        zc, yc, xc = min(max(z, 0.0), depth - 1.001), min(max(y, 0.0), height - 1.001), min(max(x, 0.0), width - 1.001)
        k, j, i = int(zc), int(yc), int(xc)
        fz, fy, fx = zc - k, yc - j, xc - i
        d00, d01 = moving[k, j, i + 1] - moving[k, j, i], moving[k, j + 1, i + 1] - moving[k, j + 1, i]
        d10 = moving[k + 1, j, i + 1] - moving[k + 1, j, i]
        d11 = moving[k + 1, j + 1, i + 1] - moving[k + 1, j + 1, i]
        v00, v01 = moving[k, j, i] + fx * d00, moving[k, j + 1, i] + fx * d01
        v10, v11 = moving[k + 1, j, i] + fx * d10, moving[k + 1, j + 1, i] + fx * d11
        near, far = v00 + fy * (v01 - v00), v10 + fy * (v11 - v10)
        samples[n, 0] = near + fz * (far - near)
        samples[n, 1] = (far - near) * (z == zc)
        samples[n, 2] = ((1 - fz) * (v01 - v00) + fz * (v11 - v10)) * (y == yc)
        samples[n, 3] = ((1 - fz) * (d00 + fy * (d01 - d00)) + fz * (d10 + fy * (d11 - d10))) * (x == xc)
        column = int(samples[n, 0] + 0.5)
        part = samples[n, 0] + 0.5 - column
        joint[rows[n], column] += 0.5 * (1 - part) ** 2
        joint[rows[n], column + 1] += 0.5 + part * (1 - part)
        joint[rows[n], column + 2] += 0.5 * part**2

    of_rows, of_columns = np.zeros(BINS), np.zeros(BINS)
    both = apart = 0.0
    for row in range(BINS):
        for column in range(BINS):
            share = joint[row, column] / count
            of_rows[row] += share
            of_columns[column] += share
            joint[row, column] = np.log(share)
            both -= share * joint[row, column]
    for index in range(BINS):
        apart -= of_rows[index] * np.log(of_rows[index]) + of_columns[index] * np.log(of_columns[index])
    for column in range(BINS):
        marginal = np.log(of_columns[column])
        for row in range(BINS):
            joint[row, column] = (apart / both * joint[row, column] - marginal) / (both * count)

    value, gradient = apart / both, np.zeros((3, 4))
    for n in range(count):
        column = int(samples[n, 0] + 0.5)
        part = samples[n, 0] + 0.5 - column
        gain = joint[rows[n]]
        pull = (part - 1) * gain[column] + (1 - 2 * part) * gain[column + 1] + part * gain[column + 2]
        misfit = (samples[n, 0] - rows[n]) / BINS
        value -= _TETHER * misfit**2 / count
        pull -= _TETHER * 2 * misfit / BINS / count
        for axis in range(3):
            along = pull * samples[n, axis + 1]
            gradient[axis, 0] += along * points[n, 0]
            gradient[axis, 1] += along * points[n, 1]
            gradient[axis, 2] += along * points[n, 2]
            gradient[axis, 3] += along
    return value, gradient
