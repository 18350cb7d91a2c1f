"""Bounded deconvolution, written the straightforward way."""

import numpy as np
from scipy import ndimage


def restore(fraction, sigma, steps=100):
    """Accelerated projected gradients on a Gaussian of `sigma` voxels, then the threshold that keeps the volume."""
    estimate = ahead = fraction.clip(0, 1)
    for step in range(steps):
        gradient = ndimage.gaussian_filter(ndimage.gaussian_filter(ahead, sigma) - fraction, sigma)
        estimate, last = (ahead - gradient).clip(0, 1), estimate
        ahead = estimate + step / (step + 3) * (estimate - last)
    return estimate > np.quantile(estimate, 1 - fraction.mean())
