"""The reference femur with its grid, and the library of scans registered to it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bonerisk.errors import InputError
from bonerisk.hip.anatomy import Anatomy
from bonerisk.hip.columns import UNIT_NAMES
from bonerisk.hip.densities import Hip
from bonerisk.hip.femur import Femur
from bonerisk.hip.similarity import pack
from bonerisk.image import Image, Unit
from bonerisk.imaging.motions import carry
from bonerisk.imaging.sampling import points_of, sample
from bonerisk.learning.modelfile import storable

_MARGIN_MM = 10.0


@storable("hip.reference")
@dataclass(frozen=True, eq=False)
class Reference:
    """A femur in the standard pose, as plain arrays, and the region of a grid in which scans are compared.

    Attributes
    ----------
    voxels, mask, affine
        Its working image and mask, and the matrix from their (x, y, z) index to the standard pose.
    landmarks
        The fields of its `Anatomy`.
    region, origin, step
        The femur down to the lesser trochanter, on a grid of cubes along the standard axes.
    """

    voxels: np.ndarray
    mask: np.ndarray
    affine: np.ndarray
    landmarks: dict
    muscle: float
    region: np.ndarray
    origin: np.ndarray
    step: float

    @classmethod
    def of(cls, femur: Femur, step: float) -> Self:
        """The reference that a femur gives, with a region in cubes of `step` mm."""
        femur = femur.standing()
        points = points_of(femur.mask)
        points = points[femur.anatomy.depth(points) < femur.anatomy.lower_end]
        origin = points.min(axis=0) - _MARGIN_MM
        shape = np.ceil((points.max(axis=0) + _MARGIN_MM - origin) / step).astype(int)[::-1]
        region = femur.compared_part(femur.mask, Image(np.zeros(shape, bool), (step,) * 3, tuple(origin))).voxels
        image, anatomy = femur.image, vars(femur.anatomy)
        return cls(
            pack(image.voxels), femur.mask.voxels.copy(), image.affine, anatomy, femur.muscle, region, origin, step
        )

    @property
    def femur(self) -> Femur:
        spacing = np.linalg.norm(self.affine[:3, :3], axis=0)
        image = Image(
            self.voxels.astype(np.float32), tuple(spacing), tuple(self.affine[:3, 3]), self.affine[:3, :3] / spacing
        )
        return Femur("left", Anatomy(**self.landmarks), image, image.with_voxels(self.mask), self.muscle)

    @property
    def grid(self) -> Image:
        """The region as an image."""
        return Image(self.region, (self.step,) * 3, tuple(self.origin))

    def take(self, hip: Hip, matrix: np.ndarray, unit: Unit) -> np.ndarray:
        """A hip's packed values in the region, interpolated once from the scan's own voxels."""
        points = carry(matrix, points_of(self.grid))
        return pack(np.where(hip.femur.covers(points), sample(hip.values(unit), points), np.nan))

    def spread(self, values: np.ndarray, unit: Unit = "grey") -> Image:
        """A value for each voxel of the region as an image, which is 0 elsewhere and for NaN."""
        voxels = np.zeros(self.region.shape, np.float32)
        voxels[self.region] = np.nan_to_num(values)
        return self.grid.with_voxels(voxels, unit)


@storable("hip.library")
@dataclass(frozen=True, eq=False)
class Library:
    """Registered scans, a row of packed `values` each. These are patients' voxels.

    `person` numbers whose they are, and `reference_row` is the reference's own. It never counts for
    another scan, since it alone fills the region exactly. `kvp` is the tube voltage that all
    of a library in HU share, if known.
    """

    reference: Reference
    values: np.ndarray
    person: np.ndarray
    reference_row: int
    unit: Unit
    kvp: float | None

    def excluded(self, person: np.ndarray) -> np.ndarray:
        """The rows that must not count for a scan of these people."""
        return np.isin(self.person, person) | (np.arange(len(self.person)) == self.reference_row)

    def require_comparable(self, hip: Hip) -> None:
        """Refuse a hip in another unit, or in HU at another tube voltage."""
        if self.unit not in (hip.unit, hip.stored.unit):
            remedy = "Calibrate it to that" if self.unit.startswith("mg") else "If that is its unit, say so with --unit"
            raise InputError(
                f"The library is in {UNIT_NAMES[self.unit]} and this scan in {UNIT_NAMES[hip.unit]}, "
                f"and units are never mixed. {remedy}."
            )
        kvp = hip.stored.acquisition.get("kvp")
        if self.kvp and kvp and kvp != self.kvp:
            raise InputError(
                f"The library holds HU at {self.kvp:g} kVp and this scan is at {kvp} kVp, where bone reads "
                "differently. Use a calibrated library."
            )
