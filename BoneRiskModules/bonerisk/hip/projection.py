"""Simulated DXA: the femur alone, turned flat and summed from front to back."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bonerisk.hip.anatomy import Anatomy
from bonerisk.image import Image
from bonerisk.imaging.morphology import widened
from bonerisk.imaging.motions import carry
from bonerisk.imaging.sampling import points_of, sample

PIXEL_MM = 1.0
# From mg/cm³ times mm to g/cm².
_TO_AREAL = 1e-4


@dataclass(frozen=True, eq=False)
class Projection:
    """A femur seen from the front in the standard pose, with rows that run downwards.

    `areal` is in g/cm² for a calibrated scan, and NaN beside the bone. `regions` holds the labels, and
    `frame` takes (column, row, 0) to the LPS point in the plane of neck and shaft.
    """

    areal: np.ndarray
    regions: np.ndarray
    frame: np.ndarray

    def image(self) -> Image:
        """One slice, lying where it belongs in the scan."""
        axes, origin = self.frame[:3, :3] / PIXEL_MM, tuple(self.frame[:3, 3])
        return Image(np.nan_to_num(self.areal).astype(np.float32), (PIXEL_MM,) * 3, origin, axes)


def project(density: Image, inside: np.ndarray, anatomy: Anatomy, side: str) -> Projection:
    """Sum mg/cm³ within the mask `inside`, across the plane of neck and shaft."""
    lateral, _, up, head = anatomy.frame(side)[:3].T
    axes = np.column_stack([lateral, -up, np.cross(lateral, -up)])
    reach = int(np.ceil(max(density.spacing) / PIXEL_MM))
    cells = np.rint((points_of(density.with_voxels(inside)) - head) @ axes / PIXEL_MM).astype(int)
    low = cells.min(axis=0) - reach - 2
    frame = np.eye(4)
    frame[:3] = np.column_stack([axes * PIXEL_MM, head + axes[:, :2] @ low[:2] * PIXEL_MM])

    # Bone fills a small part of its box, so only the rays' stretches near it are sampled.
    near = np.zeros(cells.max(axis=0) - low + reach + 3, bool)
    near[tuple((cells - low).T)] = True
    steps = np.argwhere(widened(near, reach))
    points = carry(frame, steps + np.array([0, 0, low[2]]))
    shape = near.shape[1::-1]

    def along_rays(voxels: np.ndarray) -> np.ndarray:
        values = sample(density.with_voxels(voxels), points, fill=0)
        return np.bincount(steps[:, 1] * shape[1] + steps[:, 0], values, np.prod(shape)).reshape(shape) * PIXEL_MM

    thickness = along_rays(inside)
    # Interpolation smears the outline. The edge is where the thickness falls steeply.
    is_bone = (thickness > 1) & (thickness > 0.35 * ndimage.maximum_filter(thickness, 3))
    areal = np.where(is_bone, _TO_AREAL * along_rays(np.where(inside, density.voxels, 0)), np.nan)
    rows, columns = np.indices(shape)
    regions = anatomy.regions(carry(frame, np.stack([columns, rows, 0 * rows], axis=-1))) * is_bone
    return Projection(areal, regions, frame)
