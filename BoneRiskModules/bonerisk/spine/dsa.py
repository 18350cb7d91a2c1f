"""Discriminative shape alignment (Loog and de Bruijne 2009, as used by Crimi et al. 2012).

The reference m and a regression vector a minimise ‖centred(aᵀZm) − k‖² + λ‖a‖²‖m‖². That is symmetric in
a and m, and blind to their scale, so both updates are one step: align the shapes to a unit vector,
regress the labels on them, and normalise the coefficients.

No step builds its normal equations. Spines are so alike that aligning them to any vector scales them all by nearly
one factor, so their principal axes nearly solve every step, and the steps before it nearly predict it. One or two
products with the shapes do the rest.

For that, a shape z is scaled to the t for which tᴴm₀ = 1, with m₀ the mean. Its aligned form is then s·t·(tᴴv), with
the `size` s = |zᴴm₀|². The `table` holds each t and then each i·t on the principal axes, so that `table @ v` is the
real and then the imaginary parts of tᴴv. `scatter` is the sum of squares along each axis.
"""

from collections.abc import Sequence

import numpy as np

from bonerisk.spine.kernels import WORK_ROWS, alternate, eigensystems, padded, scratch
from bonerisk.spine.procrustes import as_complex, as_real, fit_factors

ROUNDS = 50
_TOLERANCE = 1e-6


def discriminative_references(
    shapes: np.ndarray, cases: np.ndarray, mean: np.ndarray, ridges: Sequence[float | np.ndarray], rounds: int = ROUNDS
) -> np.ndarray:
    """The learned reference for each ridge and each sample: (ridge, sample, point).

    Parameters
    ----------
    shapes
        Preshapes, (sample, subject, point).
    cases
        Which subjects are cases; the same in every sample.
    mean
        Each sample's Procrustes mean, where the search starts.
    ridges
        λ as a multiple of the shapes' total variance: one for all samples, or one each.
    """
    if shapes.shape[1] < shapes.shape[2]:
        # Every vector is a sum of the shapes, so few shapes need only as many points.
        span, reduced = np.linalg.qr(shapes.mT)
        found = discriminative_references(reduced.mT, cases, fit_factors(span.mT, mean), ridges, rounds)
        return (span @ found[..., None])[..., 0]
    factors = fit_factors(shapes, mean)
    sizes, tangents = abs(factors) ** 2, shapes * (1 / factors.conj())[..., None]
    # The aligned shapes' mean lies along m₀, and their sizes are their squared lengths.
    variance = sizes.mean(axis=1) * (1 - sizes.mean(axis=1))
    scatter, axes = _principal_axes(tangents, mean)
    tables = as_real(np.concatenate([tangents, 1j * tangents], axis=1)) @ axes.mT

    target, penalties = 2.0 * (cases - cases.mean()), np.array([ridge * variance for ridge in ridges])
    samples, rows, width = tables.shape
    # Single precision halves what each step reads, and moves a point by a ten-millionth of its distance from the mean.
    table = scratch(rows, width, np.float32)
    states, work = scratch(2 * rounds + 1, width + rows), scratch(WORK_ROWS, padded(width + rows))
    states[0, 0] = states[0, width : width + len(cases)] = 1
    found = np.empty((samples, len(ridges), width))
    for sample in range(samples):
        table[:] = tables[sample]
        for ridge, penalty in enumerate(penalties[:, sample]):
            last = alternate(table, scatter[sample], sizes[sample], target, penalty, _TOLERANCE, states, work)
            found[sample, ridge] = states[last, :width]
    return as_complex((found / np.linalg.norm(found, axis=-1, keepdims=True) @ axes).swapaxes(0, 1))


def _principal_axes(tangents: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's scatter and its axes (axis, coordinate), padded with zeros. The first two axes are m₀ and i·m₀."""
    poses = as_real(np.stack([mean, 1j * mean], axis=1))
    centred = as_real(tangents - tangents.mean(axis=1, keepdims=True))
    # Nothing scatters along those two. A negative scatter sets them apart from other such axes.
    values, vectors = eigensystems(centred.mT @ centred - poses.mT @ poses)
    samples, size = values.shape
    others = np.arange(samples)[:, None], values.argsort(axis=1)[:, 2:]
    scatter, axes = np.zeros((samples, padded(size))), np.zeros((samples, padded(size), size))
    scatter[:, 2:size], axes[:, :2], axes[:, 2:size] = values[others], poses, vectors[others]
    return scatter, axes
