"""From what a header says of lengths and axes to an image in LPS and millimetres."""

import numpy as np
from numpy.typing import ArrayLike

from bonerisk.errors import InputError
from bonerisk.image import Image

NO_ORIENTATION = "The file does not state its orientation, so left and right may be swapped."

_MILLIMETRES = {
    1e-6: ("nm", "nanometer", "nanometre"),
    1e-3: ("um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"),
    1.0: ("mm", "millimeter", "millimetre"),
    10.0: ("cm", "centimeter", "centimetre"),
    1e3: ("m", "meter", "metre"),
}
# What programs make of a picture's 72 or 96 dots per inch.
_PRINT_SIZES = (25.4 / 72, 25.4 / 96)


def millimetres(unit: str) -> float | None:
    """The length of a metric unit in mm. Pixels have none, and inches describe a print, not a bone."""
    word = unit.strip().lower().removesuffix("s")
    return next((size for size, words in _MILLIMETRES.items() if word in words), None)


def placed(voxels: np.ndarray, axes: ArrayLike, origin: ArrayLike = (0, 0, 0), has_spacing: bool = True) -> Image:
    """An image whose x, y and z indices step along the rows of `axes`. Missing rows and columns are filled in."""
    given = np.atleast_2d(np.asarray(axes, float))
    steps, position = np.zeros((3, 3)), np.zeros(3)
    steps[: len(given), : given.shape[1]] = given
    position[: np.size(origin)] = origin
    if not (np.isfinite(steps).all() and np.isfinite(position).all()):
        raise InputError("Its header gives a position or a voxel size that is not a number.")
    if len(given) == 2 and (normal := np.cross(steps[0], steps[1])).any():
        steps[2] = normal / np.linalg.norm(normal)
    spacing = np.linalg.norm(steps, axis=1)
    if not spacing.all():
        return unplaced(voxels)
    direction = steps.T / spacing
    if abs(np.linalg.det(direction)) < 0.1:
        raise InputError("Its header gives axes that do not span a volume.")
    return Image(voxels, tuple(spacing), tuple(position + 0.0), direction + 0.0, has_spacing=has_spacing)


def unplaced(voxels: np.ndarray) -> Image:
    """An image whose file states no voxel size."""
    return Image(voxels, (1.0, 1.0, 1.0), has_spacing=False)


def has_placeholder_size(image: Image) -> bool:
    """Whether a converter made the size up: 1 mm for a radiograph's pixels, or a print's size with a depth of 1 mm."""
    if image.acquisition.get("modality") in ("CT", "MR") or image.acquisition.get("spacing_source") == "user":
        return False
    is_flat = len(image.voxels) == 1
    suspects = (1, *_PRINT_SIZES) if is_flat else _PRINT_SIZES if image.spacing[2] == 1 else ()
    return any(np.allclose(image.spacing[:2], size, rtol=1e-4) for size in suspects)
