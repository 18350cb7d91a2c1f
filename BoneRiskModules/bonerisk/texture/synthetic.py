"""Synthetic radiographs, for examples and for tests with known answers."""

import numpy as np
from scipy import fft, ndimage

from bonerisk.image import Image

PIXEL_SIZE = 0.1


def fractional_brownian(size: int, hurst: float, seed: int = 0) -> np.ndarray:
    """An exact fractional Brownian surface, of dimension 3 − `hurst`, by Stein's (2002) circulant embedding."""
    power = 2 * hurst
    reach = 1.0 if power <= 1.5 else 2.0
    tail = 0.0 if power <= 1.5 else power * (2 - power) / (3 * reach * (reach**2 - 1))
    bowl = (power - tail * (reach - 1) ** 2 * (reach + 2)) / 2
    # The covariance is exact within a distance of 1, which the surface's diagonal spans.
    step = 1 / (np.sqrt(2) * size)
    length = fft.next_fast_len(int(np.ceil(2 * reach / step)))
    axis = step * length * abs(fft.fftfreq(length))
    distance = np.hypot(axis[:, None], axis)
    near = tail * (reach - 1) ** 3 + 1 - bowl - distance**power + bowl * distance**2
    covariance = np.where(distance <= 1, near, tail * np.maximum(reach - distance, 0) ** 3 / np.maximum(distance, 1))
    generator = np.random.default_rng(seed)
    gain = np.sqrt(np.maximum(fft.rfft2(covariance).real, 0))
    field = fft.irfft2(gain * fft.rfft2(generator.standard_normal(covariance.shape)), covariance.shape)[:size, :size]
    down, across = np.sqrt(2 * bowl) * generator.standard_normal(2)
    return field + down * axis[:size, None] + across * axis[:size]


def trabecular_pattern(shape: tuple[int, int], loss: float, seed: int, pixel_size: float = PIXEL_SIZE) -> np.ndarray:
    """Relative contrast of upright and crossing trabeculae. With `loss` from 0 to 1, the crossing ones fade first."""
    generator = np.random.default_rng(seed)

    def struts(length: float, width: float, upright: bool) -> np.ndarray:
        sigma = np.divide((length, width) if upright else (width, length), pixel_size)
        field = ndimage.gaussian_filter(generator.standard_normal(shape, np.float32), sigma, mode="wrap")
        return field / field.std()

    upright = struts(0.9, 0.16 + 0.05 * loss, upright=True)
    crossing = struts(0.5, 0.15, upright=False)
    return 0.022 * (1 - 0.2 * loss) * upright + 0.016 * (1 - 0.6 * loss) * crossing


def bone_patch(loss: float, seed: int, size: int = 160) -> Image:
    """A square of trabecular bone with its own exposure, shading and quantum noise."""
    generator = np.random.default_rng([seed, 1])
    down, across = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    shading = np.exp(generator.normal(0, 0.15) + generator.normal(0, 0.06) * down + generator.normal(0, 0.06) * across)
    return _exposed(2000 * shading * (1 + trabecular_pattern((size, size), loss, seed)), generator)


def vertebra(loss: float = 0.3, seed: int = 0) -> tuple[Image, np.ndarray]:
    """A lateral view of one vertebral body between its neighbours, and its four corners in LPS."""
    shape = (520, 560)
    down, across = (np.indices(shape) - np.reshape(shape, (2, 1, 1)) / 2) * PIXEL_SIZE
    # Bodies 28 mm high and 36 mm deep, every 38 mm, with hollow sides and endplates.
    height = abs((down + 19) % 38 - 19)
    depth = np.minimum(14 - height - 1.2 * np.cos(across / 11.5).clip(0), 18 - abs(across) - 1.8 * np.cos(height / 9))
    body, cortex = 1 / (1 + np.exp(-depth / 0.15)), np.exp(-np.square((depth - 0.3) / 0.45))
    soft = 1300 + 4 * down + 2 * across
    grey = soft + 350 * cortex + body * (600 + 1900 * trabecular_pattern(shape, loss, seed))
    image = _exposed(grey, np.random.default_rng([seed, 1]))
    corners = [(0, shape[0] / 2 + 138 * row, shape[1] / 2 + 178 * column) for row in (-1, 1) for column in (1, -1)]
    return image, image.points(corners)


def cohort(people: int = 40, seed: int = 0) -> list[tuple[Image, int]]:
    """Patches and their labels. The cases have lost more bone on average, and the two classes overlap."""
    losses = np.random.default_rng(seed).normal(0.3 + 0.3 * (np.arange(people) % 2), 0.16).clip(0, 1)
    return [(bone_patch(loss, 1000 * seed + person + 1), person % 2) for person, loss in enumerate(losses)]


def _exposed(grey: np.ndarray, generator: np.random.Generator) -> Image:
    noisy = grey + generator.normal(0, 0.3 * np.sqrt(grey))
    return Image(np.rint(noisy).clip(0, 4095).astype(np.uint16), (PIXEL_SIZE, PIXEL_SIZE, 1.0))
