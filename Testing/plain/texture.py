"""The texture features written the straightforward way, with scipy and scikit-image: oracles and speed peers."""

import numpy as np
from scipy import ndimage, optimize, stats
from skimage.feature import graycomatrix, graycoprops
from skimage.filters import rank


def disc(radius):
    i, j = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return i**2 + j**2 <= (radius + 0.5) ** 2


def shifted(image, down, across):
    """The image at (row + down, column + across), bilinearly, and NaN where that leaves it."""
    for axis, offset in enumerate((down, across)):
        whole, share = divmod(round(offset, 9), 1)
        near = _moved(image, int(whole), axis)
        image = (1 - share) * near + share * _moved(image, int(whole) + 1, axis) if share else near
    return image


def _moved(image, offset, axis):
    moved = np.roll(image, -offset, axis)
    np.moveaxis(moved, axis, 0)[slice(-offset, None) if offset > 0 else slice(-offset)] = np.nan
    return moved


def enhance(image, sigma, haze):
    def blur(values, width):
        return ndimage.gaussian_filter(values, width, radius=int(np.ceil(2 * width)))

    flat = image * image.mean() / blur(image, sigma)
    light = np.percentile(flat, 99.9)
    clear = (flat - light) / np.maximum(1 - haze * blur(ndimage.minimum_filter(flat / light, 15), 4), 0.1) + light
    return np.interp(clear, np.percentile(clear, [0.1, 99.9]), [0, 65535])


def _fitted(scales, areas):
    x, y = np.log(scales), np.log(areas)
    slope = np.tensordot(x - x.mean(), y, 1) / np.square(x - x.mean()).sum()
    return 2 - slope, np.square(y - y.mean(0) - np.multiply.outer(x - x.mean(), slope)).sum(0)


def binned_dimension(image, smallest, largest):
    scales, areas = [], []
    for radius in range(smallest, largest + 1):
        width = (2 * largest + 1) / (2 * radius + 1)
        edges = np.clip(np.arange(-largest - 0.5, largest + 1), -width / 2, width / 2)
        weights = np.trim_zeros(np.diff(edges)) / width
        binned = image
        for axis in (0, 1):
            binned = ndimage.correlate1d(binned, weights, axis, mode="constant", cval=np.nan)
        reach = range(-radius, radius + 2)
        rows = {i: shifted(binned, width * i, 0) for i in reach}
        total = np.zeros(image.shape)
        below = {j: shifted(rows[-radius], 0, width * j) for j in reach}
        for i in reach[:-1]:
            here, below = below, {j: shifted(rows[i + 1], 0, width * j) for j in reach}
            for j in np.flatnonzero(disc(radius)[i + radius]) - radius:
                total += abs(here[j + 1] - here[j]) + abs(below[j] - here[j])
        scales.append(width)
        areas.append(1 + total / disc(radius).sum() / width)
    return _fitted(scales, areas)


def lag_dimension(image):
    lags, areas = (3, 5, 7, 9), []
    for lag in lags:
        steps = sum(abs(shifted(image, *offset) - image) for offset in ((lag, 0), (-lag, 0), (0, lag), (0, -lag))) / 2
        areas.append(1 + ndimage.correlate(steps, disc(9) / disc(9).sum(), mode="constant", cval=np.nan) / lag)
    return _fitted(lags, areas)


def lacunarity(image, box):
    levels, values = np.floor(image / (box * 65536 / 400)), []
    for top, left in np.ndindex(box, box):
        down, across = (len(image) - top) // box, (image.shape[1] - left) // box
        boxes = levels[top : top + down * box, left : left + across * box].reshape(down, box, across, box)
        mass = boxes.max((1, 3)) - boxes.min((1, 3)) + 1
        values.append(np.nanmean(mass**2) / np.nanmean(mass) ** 2)
    return np.mean(values)


def entropy_map(image, range_radius, radius):
    grey, footprint = (np.nan_to_num(image) // 256).astype(np.uint8), disc(range_radius)
    ranges = ndimage.maximum_filter(grey, footprint=footprint) - ndimage.minimum_filter(grey, footprint=footprint)
    whole = ndimage.binary_erosion(ndimage.binary_erosion(~np.isnan(image), footprint), disc(radius))
    return np.where(whole, rank.entropy(ranges, disc(radius)), np.nan)


def shape_of(values):
    """Mode, SD, skewness and kurtosis."""
    ordered = np.sort(values)
    centres = np.arange(round(ordered[0] * 1000) - 5, round(ordered[-1] * 1000) + 6) / 1000
    counts = np.searchsorted(ordered, centres + 0.0055) - np.searchsorted(ordered, centres - 0.0055)
    fullest = centres[counts == counts.max()]
    return [fullest[len(fullest) // 2], values.std(ddof=1), stats.skew(values), stats.kurtosis(values, fisher=False)]


def miller_madow(counts):
    return (stats.entropy(counts) + (len(counts) - 1) / (2 * counts.sum())) / np.log(2)


def eleven_features(enhanced, scales):
    dimension, residual = binned_dimension(enhanced, *scales.fractal_radii)
    kept = dimension[residual <= np.nanquantile(residual, 0.8, method="inverted_cdf")]
    steps = np.rint(kept * 1000).astype(int)
    entropy = entropy_map(enhanced, *scales.entropy_radii)
    return [
        *shape_of(kept),
        np.mean([miller_madow(np.unique((steps + start) // 11, return_counts=True)[1]) for start in range(11)]),
        *(lacunarity(enhanced, box) for box in scales.boxes),
        *shape_of(entropy[~np.isnan(entropy)]),
    ]


def glcm_features(levels):
    """scikit-image's angles run the other way, so its matrices are transposed, which changes no measure."""
    shares = graycomatrix(levels, [1], np.radians([0, 135, 90, 45]), levels=8, normed=True)
    closeness = 1 / (1 + abs(np.subtract.outer(np.arange(8), np.arange(8))))
    measures = [graycoprops(shares, name)[0] for name in ("contrast", "correlation", "ASM")]
    return np.ravel([*measures, np.tensordot(closeness, shares, 2)[0]])


def equalise(image):
    midranks = (stats.rankdata(image) - 0.5).reshape(image.shape) / image.size
    return np.minimum(63, np.floor(64 * midranks)) / 63


def nca_loss(weights, X, y, penalty):
    distances = abs(X[:, None] - X) @ weights**2 + np.diag(np.full(len(y), np.inf))
    closeness = np.exp(distances.min(1, keepdims=True) - distances)
    return penalty * weights @ weights - ((closeness * (y[:, None] == y)).sum(1) / closeness.sum(1)).mean()


def nca_weights(X, y, penalty):
    return abs(optimize.minimize(nca_loss, np.ones(X.shape[1]), (X, y, penalty), method="L-BFGS-B").x)
