"""A proximal femur as it was found in a scan."""

from dataclasses import dataclass

import numpy as np

from bonerisk.errors import InputError
from bonerisk.grid import resample
from bonerisk.hip.anatomy import Anatomy, shortfall
from bonerisk.image import Image
from bonerisk.imaging.motions import moved
from bonerisk.imaging.sampling import around, offsets, sample

SIDES = ("left", "right")
# Each mm of shaft above the base holds about 1.5% of the total hip's mineral.
_MOST_SHORTFALL_MM = 2.0


class FemurError(InputError):
    """The scan holds no femur that can be measured. The message names why."""


@dataclass(frozen=True, eq=False)
class Femur:
    """One proximal femur of a scan.

    Attributes
    ----------
    image, mask
        A working copy of the scan around the femur, and the femur on the same grid.
    muscle
        The value of the soft tissue around it.
    given, outline
        The user's own segment of this femur, if there was one, and what is measured of it. Both are in the
        scan's voxels, which are finer than the working ones.
    doubt
        Why the anatomy alone did not settle its side, if it did not.
    """

    side: str
    anatomy: Anatomy
    image: Image
    mask: Image
    muscle: float
    given: Image | None = None
    outline: Image | None = None
    doubt: str = ""
    remarks: tuple[str, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know."""
        return (
            (f"{self.doubt} It was taken as {self.side}, as you said.", *self.remarks) if self.doubt else self.remarks
        )

    @property
    def is_whole(self) -> bool:
        """Whether the femur is there down to the base of its lesser trochanter."""
        return shortfall(self.mask, self.anatomy) < _MOST_SHORTFALL_MM

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Which LPS points lie in the femur."""
        return sample(self.mask, points) > 0.5

    def covers(self, points: np.ndarray) -> np.ndarray:
        """Which LPS points lie above the end of the shaft. Below it a scan may hold nothing but padding."""
        return self.anatomy.depth(points) < self.anatomy.length + 0.25 * self.anatomy.radius

    def compared_part(self, mask: Image, grid: Image) -> Image:
        """A mask in this femur's space on another grid, as far down as this femur is compared with others."""
        is_above = -offsets(grid, self.anatomy.head, self.anatomy.up) < self.anatomy.lower_end
        return grid.with_voxels((resample(mask, grid).voxels > 0.5) & is_above)

    def standing(self) -> "Femur":
        """The same voxels in the standard pose: as a left femur, upright, its head at the origin."""
        rigid = np.linalg.inv(self.anatomy.frame(self.side))
        return Femur("left", self.anatomy.moved(rigid), moved(self.image, rigid), moved(self.mask, rigid), self.muscle)

    def on_grid(self, scan: Image) -> tuple[tuple[slice, ...], np.ndarray]:
        """The slices of `scan` that hold the femur, and its mask within them."""
        box = box_around(scan, self.mask)
        if self.outline:
            return box, resample(self.outline, scan.crop(box), order=0).voxels
        return box, resample(self.mask, scan.crop(box), fill=None).voxels > 0.5


def box_around(scan: Image, working: Image) -> tuple[slice, ...]:
    """The slices of a scan that a working copy was made from."""
    return around(scan, working.points([[0, 0, 0], np.array(working.shape) - 1]), 0)
