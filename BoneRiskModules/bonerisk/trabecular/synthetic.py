"""Synthetic bone: shapes of known size, and a structure that looks like trabecular bone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bonerisk.image import Image
from bonerisk.imaging import filters

MARROW_DENSITY, BONE_DENSITY = 0.0, 900.0


def lattice(size: int, period: int, first: int, width: int) -> np.ndarray:
    """Square rods along all three axes, `width` voxels wide from index `first` of every `period`."""
    z, y, x = ((index - first) % period < width for index in np.ogrid[:size, :size, :size])
    return z & y | z & x | y & x


def broken_lattice(cells: int, seed: int = 0) -> np.ndarray:
    """Rough round rods, 7 voxels thick and 48 apart, with `cells`³ junctions.

    The rods along x are broken halfway between junctions, in every second layer. Each break leaves two free ends.
    """
    period, radius, gap, roughness = 48, 3.5, 4, 0.6
    size = cells * period
    z, y, x = (index % period - period / 2 for index in np.ogrid[:size, :size, :size])
    layer, _, column = np.ogrid[:size, :size, :size]
    is_halfway = (abs(x) > (period - gap) / 2) & (abs(column - size / 2) < (size - period) / 2)
    is_broken = is_halfway & (layer // period % 2 == 0)
    to_axis = np.minimum(np.minimum(np.hypot(y, x), np.hypot(z, x)), np.hypot(z, y))
    return (to_axis < radius + roughness * random_field([size] * 3, 1.6, seed).clip(-2, 2)) & ~is_broken


def plate(size: int, thickness: float, normal: ArrayLike, shift: ArrayLike = 0, step: ArrayLike = 1) -> np.ndarray:
    """A plate near the middle of a cube `size` wide, sampled every `step` along (z, y, x)."""
    return abs(_places(size, shift, step) @ _unit(normal)) < thickness / 2


def rod(size: int, thickness: float, axis: ArrayLike, shift: ArrayLike = 0, step: ArrayLike = 1) -> np.ndarray:
    """A round rod, placed like `plate`."""
    return np.linalg.norm(np.cross(_places(size, shift, step), _unit(axis)), axis=-1) < thickness / 2


def ball(size: int, diameter: float, shift: ArrayLike = 0, step: ArrayLike = 1) -> np.ndarray:
    """A ball, placed like `plate`."""
    return np.linalg.norm(_places(size, shift, step), axis=-1) < diameter / 2


def random_field(shape: Sequence[int], sigma: ArrayLike, seed: int = 0) -> np.ndarray:
    """Gaussian noise smoothed by `sigma` voxels along (z, y, x), with SD 1."""
    margins = np.array([len(filters.gaussian(width)) // 2 for width in np.broadcast_to(sigma, 3)])
    noise = np.random.default_rng(seed).standard_normal(shape + 2 * margins, np.float32)
    field = filters.blurred(noise, sigma)[tuple(map(slice, margins, shape + margins))]
    return field / field.std()


def trabeculae(
    shape: Sequence[int], pore: float = 16, bv_tv: float = 0.2, stretch: float = 1.5, seed: int = 0
) -> np.ndarray:
    """A connected net of rods and plates around pores some `pore` voxels wide, and `stretch` times as long along z.

    It lies where two random fields are both near zero.
    """
    sigma = pore / 3.2 * np.array([stretch, 1, 1])
    distance = np.square(random_field(shape, sigma, 2 * seed))
    distance += 0.25 * np.square(random_field(shape, sigma, 2 * seed + 1))
    return distance < np.quantile(distance[::2, ::2, ::2], bv_tv)


def scan_of(bone: np.ndarray, voxel: float = 0.04, blur: float = 0.8, noise: float = 50, seed: int = 0) -> Image:
    """A calibrated scan of a mask, with voxels of `voxel` mm, a Gaussian `blur` in voxels and `noise` in mg/cm³."""
    values = filters.blurred(bone, blur) if blur else bone.astype(np.float32)
    values *= BONE_DENSITY - MARROW_DENSITY
    values += MARROW_DENSITY + noise * np.random.default_rng(seed).standard_normal(bone.shape, np.float32)
    return Image(values.round().astype(np.int16), (voxel,) * 3, unit="mg-ha")


def _places(size: int, shift: ArrayLike, step: ArrayLike) -> np.ndarray:
    axes = [np.arange(0, size, side) - size // 2 for side in np.broadcast_to(step, 3)]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1) - np.asarray(shift)


def _unit(vector: ArrayLike) -> np.ndarray:
    return np.divide(vector, np.linalg.norm(np.asarray(vector)))
