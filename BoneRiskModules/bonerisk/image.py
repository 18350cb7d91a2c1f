"""The image type: voxels with their geometry and intensity unit. Needs numpy alone, so Slicer can use it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from bonerisk.errors import InputError

Unit = Literal["grey", "hu", "scanco-native", "mg-ha", "mg-k2hpo4", "mm"]
Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Calibration:
    """Mineral density in mg/cm³ = slope × voxel value + intercept."""

    slope: float
    intercept: float
    material: Literal["HA", "K2HPO4"] = "HA"


@dataclass(frozen=True, eq=False)
class Image:
    """A volume, or a radiograph as a volume of one slice.

    Attributes
    ----------
    voxels
        Indexed (z, y, x). A 2D array becomes one slice.
    spacing, origin, direction
        As in ITK: sizes along (x, y, z) in mm, the first voxel's centre in LPS, and a matrix whose
        columns are the directions of the x, y and z indices.
    unit
        What the values mean; "grey" where nothing says.
    calibration
        How to get mineral density, where that is known. The density units imply it.
    has_spacing
        False when the file gave no voxel size. `spacing` then counts pixels.
    acquisition
        What the file says of the scanner, such as `kvp`. Never anything that identifies a person.
    notes
        What the user should know about how the image was read.
    """

    voxels: np.ndarray
    spacing: Vector
    origin: Vector = (0.0, 0.0, 0.0)
    direction: np.ndarray = field(default_factory=lambda: np.eye(3))
    unit: Unit = "grey"
    calibration: Calibration | None = None
    has_spacing: bool = True
    acquisition: Mapping[str, float | str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.voxels.ndim not in (2, 3) or not self.voxels.size:
            raise InputError(f"An image needs two or three axes of grey values, not shape {self.voxels.shape}.")
        spacing = np.asarray(self.spacing, float)
        if spacing.shape != (3,) or not (np.isfinite(spacing) & (spacing > 0)).all():
            raise InputError(f"The voxel size must be three positive lengths in mm, not {self.spacing}.")
        set_field = partial(object.__setattr__, self)
        set_field("voxels", self.voxels[None] if self.voxels.ndim == 2 else self.voxels)
        set_field("spacing", tuple(spacing.tolist()))
        set_field("origin", tuple(map(float, self.origin)))
        set_field("direction", np.asarray(self.direction, float).reshape(3, 3))
        if self.unit in ("mg-ha", "mg-k2hpo4"):
            set_field("calibration", Calibration(1.0, 0.0, "HA" if self.unit == "mg-ha" else "K2HPO4"))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.voxels.shape

    @property
    def step(self) -> np.ndarray:
        """The spacing in array order, (z, y, x)."""
        return np.array(self.spacing[::-1])

    @property
    def voxel_volume(self) -> float:
        return float(np.prod(self.spacing))

    @property
    def affine(self) -> np.ndarray:
        """The 4 × 4 matrix from an (x, y, z) index to LPS."""
        matrix = np.eye(4)
        matrix[:3, :3] = self.direction * self.spacing
        matrix[:3, 3] = self.origin
        return matrix

    def points(self, indices: ArrayLike) -> np.ndarray:
        """LPS positions of (z, y, x) array indices, given along the last axis."""
        return np.asarray(indices)[..., ::-1] @ self.affine[:3, :3].T + self.origin

    def indices(self, points: ArrayLike) -> np.ndarray:
        """Fractional (z, y, x) array indices of LPS positions, given along the last axis."""
        return ((np.asarray(points) - self.origin) @ np.linalg.inv(self.affine[:3, :3]).T)[..., ::-1]

    def with_voxels(self, voxels: np.ndarray, unit: Unit = "grey") -> Self:
        """A mask or map on the same grid. `dataclasses.replace` is the way to keep unit and calibration."""
        return replace(self, voxels=voxels, unit=unit, calibration=None, notes=())

    def crop(self, box: tuple[slice, ...]) -> Self:
        """A view of the (z, y, x) slices, in the same place."""
        starts = [part.indices(length)[0] for part, length in zip(box, self.shape, strict=True)]
        return replace(self, voxels=self.voxels[box], origin=tuple(self.points(starts)))

    def require_spacing(self) -> None:
        if not self.has_spacing:
            raise InputError("The image does not state its voxel size. Give it in mm, as in --spacing 0.02.")

    def require_finite(self) -> None:
        # The extremes show NaN and infinity without a temporary the size of the image.
        if self.voxels.dtype.kind == "f" and not np.isfinite([self.voxels.min(), self.voxels.max()]).all():
            raise InputError("The image holds NaN or infinite values. Replace them, or crop them away.")


@dataclass(frozen=True)
class Segment:
    label: int
    name: str
    color: Vector


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Named segments that do not overlap, as one image of labels."""

    labels: Image
    segments: tuple[Segment, ...]
