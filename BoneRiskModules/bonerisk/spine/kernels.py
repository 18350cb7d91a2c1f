"""The compiled loops behind the method of Crimi et al., whose leave-out study solves millions of tiny problems.

The eigenvectors and the regressions share their helpers, and a kernel may call only those of its own file.
"""

import math

import numpy as np

from bonerisk.compiled import bare_kernel

# Each regression starts from the polynomial through this many earlier ones. Row k holds the weights of the last k.
_MEMORY = 5
_EXTRAPOLATION = np.array(
    [[(-1.0) ** back * math.comb(known, back + 1) for back in range(_MEMORY)] for known in range(_MEMORY + 1)]
)
# A regression is solved once an iteration gains less than this share of the objective. Risks are then exact to 1e-6.
_SOLVED = 1e-9
# Beside the diagonal, this share of a matrix's size counts as 0.
_NEGLIGIBLE = 1e-12
# Only points that are not numbers get this far.
_MOST_ITERATIONS = 200
# Rows that start on a cache line and fill whole vector registers are a quarter quicker.
_LINE_BYTES, _LANES = 64, 8
WORK_ROWS = 10


def padded(length: int) -> int:
    return -(-length // _LANES) * _LANES


def scratch(rows: int, columns: int, dtype: type = np.float64) -> np.ndarray:
    """Zeros that start on a cache line."""
    spare: np.ndarray = np.zeros(rows * columns + _LINE_BYTES, dtype)
    start = -spare.ctypes.data % _LINE_BYTES // spare.itemsize
    return spare[start : start + rows * columns].reshape(rows, columns)


def eigensystems(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unsorted eigenvalues of symmetric `matrices`, and their eigenvectors as rows, which overwrite them.

    Householder's reduction and the implicit QL iteration (Golub and Van Loan, Matrix Computations, 8.3). Up to
    about 60 rows, it takes a third of LAPACK's time.
    """
    size = matrices.shape[-1]
    stack, values = np.ascontiguousarray(matrices).reshape(-1, size, size), np.empty(matrices.shape[:-1])
    _eigensystems(stack, values.reshape(-1, size), *(scratch(rows, padded(size)) for rows in (size, size, 4)))
    return values, stack.reshape(matrices.shape)


@bare_kernel
def _eigensystems(
    stack: np.ndarray, values: np.ndarray, matrix: np.ndarray, rows: np.ndarray, work: np.ndarray
) -> None:
    size = len(matrix)
    for sample in range(len(stack)):
        for i in range(size):
            for j in range(size):
                matrix[i, j], rows[i, j] = stack[sample, i, j], i == j
        _tridiagonalise(matrix, rows, values[sample], work)
        _diagonalise(values[sample], work[0], rows)
        for i in range(size):
            for j in range(size):
                stack[sample, i, j] = rows[i, j]


@bare_kernel
def _tridiagonalise(matrix: np.ndarray, rows: np.ndarray, diagonal: np.ndarray, work: np.ndarray) -> None:
    """Reflect `matrix`, and `rows` with it, until only a `diagonal` is left, and `work[0]` beside that."""
    (size, width), beside, mirror, image, turned = matrix.shape, work[0], work[1], work[2], work[3]
    for k in range(size):
        for j in range(width):
            mirror[j] = matrix[k, j] * (j > k)
        length = math.sqrt(_dot(mirror, mirror))
        diagonal[k], beside[k] = matrix[k, k], 0
        if k == size - 1 or length == 0:
            continue
        beside[k] = -math.copysign(length, mirror[k + 1])
        mirror[k + 1] -= beside[k]
        scale = 2 / _dot(mirror, mirror)
        _combine(mirror[k + 1 : size], matrix[k + 1 :], image)
        _combine(mirror[k + 1 : size], rows[k + 1 :], turned)
        _add(image, -scale * _dot(image, mirror) / 2, mirror)
        for i in range(k + 1, size):
            first, second = scale * mirror[i], scale * image[i]
            for j in range(width):
                matrix[i, j] -= first * image[j] + second * mirror[j]
                rows[i, j] -= first * turned[j]


@bare_kernel
def _diagonalise(diagonal: np.ndarray, beside: np.ndarray, rows: np.ndarray) -> None:
    """Rotate a tridiagonal matrix, and `rows` with it, until nothing is left `beside` its diagonal."""
    negligible = _NEGLIGIBLE * math.sqrt(_dot(diagonal, diagonal))
    for first in range(len(diagonal)):
        for _ in range(_MOST_ITERATIONS):
            last = first
            while abs(beside[last]) > negligible:
                last += 1
            if last == first:
                break
            # Wilkinson's shift starts a bulge at the bottom, and each rotation moves it one row up.
            half = (diagonal[first + 1] - diagonal[first]) / 2
            shift = beside[first] ** 2 / (half + math.copysign(math.sqrt(half**2 + beside[first] ** 2), half))
            lead, sine, cosine, moved = diagonal[last] - diagonal[first] + shift, 1.0, 1.0, 0.0
            for i in range(last - 1, first - 1, -1):
                bulge, kept, lower = sine * beside[i], cosine * beside[i], diagonal[i + 1] - moved
                square = bulge**2 + lead**2
                radius, inverse = math.sqrt(square), 1 / square
                beside[i + 1], sine, cosine = radius, bulge * inverse * radius, lead * inverse * radius
                mixed = ((diagonal[i] - lower) * bulge + 2 * lead * kept) * inverse
                moved, lead = bulge * mixed, lead * mixed - kept
                diagonal[i + 1] = lower + moved
                for j in range(rows.shape[1]):
                    above, below = rows[i, j], rows[i + 1, j]
                    rows[i, j], rows[i + 1, j] = cosine * above - sine * below, sine * above + cosine * below
            diagonal[first] -= moved
            beside[first], beside[last] = lead, 0


@bare_kernel
def alternate(
    table: np.ndarray,
    scatter: np.ndarray,
    sizes: np.ndarray,
    target: np.ndarray,
    penalty: float,
    tolerance: float,
    states: np.ndarray,
    work: np.ndarray,
) -> int:
    """Take the steps of `bonerisk.spine.dsa`, which describes the arguments. Returns the last row of `states`.

    A row of `states` is a step's vector w, and then `table @ w`. The first is given, and there are two a round.
    """
    subjects, width, previous = len(target), len(scatter), np.inf
    real_factors, imag_factors = work[0, :subjects], work[0, subjects:]
    for step in range(1, len(states)):
        vector, real, imag = states[step - 1, :width], states[step - 1, width:], states[step - 1, width + subjects :]
        # The vector's scale and phase are free. Make it a unit vector whose share of the mean shape is real.
        length, along = math.sqrt(_dot(vector, vector)), math.sqrt(vector[0] ** 2 + vector[1] ** 2)
        cosine, sine = vector[0] / (along * length), vector[1] / (along * length)
        for i in range(subjects):
            real_factors[i] = sizes[i] * (cosine * real[i] + sine * imag[i])
            imag_factors[i] = sizes[i] * (cosine * imag[i] - sine * real[i])

        state, known = states[step], min((step - 1) // 2, _MEMORY)
        for j in range(len(state)):
            state[j] = 0
        for back in range(known):
            _add(state, _EXTRAPOLATION[known, back], states[step - 2 * back - 2])
        corner = _precondition(table, scatter, along / length, penalty, work)
        objective = _regress(table, corner, target, penalty, state, work)
        if step % 2 == 0:
            if abs(previous - objective) < tolerance * objective:
                return step
            previous = objective
    return len(states) - 1


@bare_kernel
def _precondition(
    table: np.ndarray, scatter: np.ndarray, share: float, penalty: float, work: np.ndarray
) -> tuple[float, float, float]:
    """Factorise the normal equations of a design that is within about 1% of the true one.

    Its first two columns are the factors in `work[0]`. The others are `share` times the table's, so their block is
    diagonal. `work[3]` gets that block's inverse, and `work[1]` and `work[2]` the two columns' coupling through it.
    Returns a, b and c of [[a, b], [b, c]], the inverse of what remains of the two columns' own block.
    """
    subjects, width = len(table) // 2, len(scatter)
    first, second, inverse = work[1, :width], work[2, :width], work[3, :width]
    real, imag = work[4, :subjects], work[5, :subjects]
    _centre(work[0], real)
    _centre(work[0, subjects:], imag)
    _combine(real, table, first)
    _combine(imag, table, second)
    a, b, c = _dot(real, real) + penalty, _dot(real, imag), _dot(imag, imag) + penalty
    for j in range(width):
        inverse[j] = (j > 1) / (share**2 * scatter[j] + penalty)
        one, other = share * first[j], share * second[j]
        first[j], second[j] = one * inverse[j], other * inverse[j]
        a, b, c = a - one * first[j], b - one * second[j], c - other * second[j]
    determinant = a * c - b * b
    return c / determinant, -b / determinant, a / determinant


@bare_kernel
def _regress(
    table: np.ndarray,
    corner: tuple[float, float, float],
    target: np.ndarray,
    penalty: float,
    state: np.ndarray,
    work: np.ndarray,
) -> float:
    """Improve `state` by preconditioned conjugate gradients until it solves the regression. Returns the objective."""
    subjects, width, (a, b, c) = len(target), table.shape[1], corner
    factors, first, second, inverse = work[0], work[1, :width], work[2, :width], work[3, :width]
    residual, change, pull = work[4, :subjects], work[5, :subjects], work[6, : 2 * subjects]
    gradient, step, direction = work[7, :width], work[8, :width], work[9, : len(state)]
    vector, imag_factors, imag_pull = state[:width], factors[subjects:], pull[subjects:]

    _predict(factors, state[width:], change)
    for i in range(subjects):
        residual[i] = target[i] - change[i]
    objective, slope = _dot(residual, residual) + penalty * _dot(vector, vector), 0.0
    for iteration in range(_MOST_ITERATIONS):
        for i in range(subjects):
            pull[i], imag_pull[i] = factors[i] * residual[i], imag_factors[i] * residual[i]
        _combine(pull, table, gradient)
        _add(gradient, -penalty, vector)
        x, y = gradient[0] - _dot(first, gradient), gradient[1] - _dot(second, gradient)
        x, y = a * x + b * y, b * x + c * y
        for j in range(width):
            step[j] = inverse[j] * gradient[j] - x * first[j] - y * second[j]
        step[0], step[1] = x, y

        last_slope, slope = slope, _dot(gradient, step)
        for j in range(width):
            direction[j] = step[j] + slope / last_slope * direction[j] if iteration else step[j]
        _apply(table, direction[:width], direction[width:])
        _predict(factors, direction[width:], change)
        length = slope / (_dot(change, change) + penalty * _dot(direction[:width], direction))
        _add(state, length, direction)
        objective -= length * slope
        if length * slope < _SOLVED * objective:
            break
        _add(residual, -length, change)
    return objective


@bare_kernel
def _predict(factors: np.ndarray, fitted: np.ndarray, out: np.ndarray) -> None:
    """The centred real part of conj(factors)·fitted. Both hold their real parts and then their imaginary ones."""
    imag_factors, imag = factors[len(out) :], fitted[len(out) :]
    for i in range(len(out)):
        out[i] = factors[i] * fitted[i] + imag_factors[i] * imag[i]
    _centre(out, out)


@bare_kernel
def _centre(values: np.ndarray, out: np.ndarray) -> None:
    total = 0.0
    for i in range(len(out)):
        total += values[i]
    for i in range(len(out)):
        out[i] = values[i] - total / len(out)


@bare_kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@bare_kernel
def _add(total: np.ndarray, weight: float, values: np.ndarray) -> None:
    for i in range(len(total)):
        total[i] += weight * values[i]


@bare_kernel
def _combine(weights: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """`out = weights @ rows[: len(weights)]`. Four rows a pass, since storing costs more than the arithmetic."""
    count = len(weights)
    for j in range(len(out)):
        out[j] = 0
    for i in range(0, count - 3, 4):
        a, b, c, d = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(len(out)):
            out[j] += a * rows[i, j] + b * rows[i + 1, j] + c * rows[i + 2, j] + d * rows[i + 3, j]
    for i in range(count - count % 4, count):
        for j in range(len(out)):
            out[j] += weights[i] * rows[i, j]


@bare_kernel
def _apply(rows: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """`out = rows @ vector`, four rows a pass. The last pass may repeat some."""
    for start in range(0, len(out), 4):
        i = min(start, len(out) - 4)
        a = b = c = d = 0.0
        for j in range(len(vector)):
            a += rows[i, j] * vector[j]
            b += rows[i + 1, j] * vector[j]
            c += rows[i + 2, j] * vector[j]
            d += rows[i + 3, j] * vector[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = a, b, c, d
