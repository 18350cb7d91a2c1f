"""Moving between voxel grids. Grids are compared in physical space, never by their arrays."""

import math
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.memory import require_memory
from bonerisk.threads import in_slabs

if TYPE_CHECKING:
    import SimpleITK as sitk

# Converters round geometry. Grids that agree to this share of a voxel are the same.
TOLERANCE = 0.02
_SLAB_VOXELS = 2**20


def corners(image: Image) -> np.ndarray:
    """The eight LPS corners of the image's box."""
    return image.points(list(product(*[(-0.5, length - 0.5) for length in image.shape])))


def centre(image: Image) -> np.ndarray:
    """The LPS point at the middle of the image's box."""
    return image.points((np.array(image.shape) - 1) / 2)


def index_map(source: Image, target: Image) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and offset that take a (z, y, x) index of `target` to one of `source`."""
    affine = np.linalg.solve(source.affine, target.affine)
    return affine[2::-1, 2::-1], affine[2::-1, 3]


def same_grid(first: Image, second: Image) -> bool:
    ends = corners(second)
    return first.shape == second.shape and np.abs(first.indices(ends) - second.indices(ends)).max() < TOLERANCE


def match_mask(mask: Image, like: Image, name: str = "The mask") -> np.ndarray:
    """The non-zero voxels of `mask` on the grid of `like`. A mask that misses the image is refused."""
    if not mask.voxels.any():
        raise InputError(f"{name} is empty.")
    inside = match_labels(replace(mask, voxels=mask.voxels.astype(bool, copy=False)), like)
    if not inside.any():
        apart = np.linalg.norm(centre(mask) - centre(like))
        raise InputError(
            f"{name} does not overlap the image: their centres are {apart:,.1f} mm apart. "
            "Check that it was drawn on this scan."
        )
    return inside


def match_labels(labels: Image, like: Image) -> np.ndarray:
    """The nearest label at each voxel of `like`, and 0 outside. On the same grid, the array itself."""
    return labels.voxels if same_grid(labels, like) else resample(labels, like, order=0).voxels


def resample(image: Image, like: Image, order: int = 1, fill: float | None = 0) -> Image:
    """`image` on the grid of `like`, with its own unit.

    Order 0 takes the nearest voxel and keeps the type. Orders 1 (linear) and 3 (cubic) give float32.
    Past the image's faces the value is `fill`, or that of the nearest face if `fill` is None.
    """
    matrix, offset = index_map(image, like)
    dtype = image.voxels.dtype if order == 0 else np.dtype(np.float32)
    require_memory(like.voxels.size * dtype.itemsize, "Resampling the image")
    voxels = np.empty(like.shape, dtype)
    # Neighbouring slabs redo the source slices that they share, so none is thinner than a few of those.
    thickness = max(_SLAB_VOXELS // voxels[0].size, math.ceil(4 / max(np.abs(matrix[:, 0]).max(), 0.25)))
    # What a matrix entry shifts across the whole grid decides whether it counts.
    coupled = np.abs(matrix) * like.shape > TOLERANCE
    parallel = (coupled.sum(axis=0) == 1).all() and (coupled.sum(axis=1) == 1).all()
    source, orders = image.voxels, [order] * 3
    if parallel:
        matrix = matrix * coupled
        # Along an axis where voxel centres fall on voxel centres, there is nothing to interpolate.
        drift = np.abs(offset - offset.round()) + np.abs(matrix - matrix.round()) @ like.shape
        orders = np.where(drift < 1e-6, 0, order).tolist()
    for axis in np.flatnonzero(np.equal(orders, 3)):
        from scipy import ndimage

        source = ndimage.spline_filter1d(source, 3, axis, output=np.float32, mode="nearest")

    def fill_slab(start: int, stop: int) -> None:
        slab, corner = voxels[start:stop], offset + matrix[:, 0] * start
        if parallel:
            _sample_parallel(source, matrix, corner, slab, orders, fill)
        else:
            _sample_oblique(source, matrix, corner, slab, order, fill)

    in_slabs(fill_slab, len(voxels), thickness)
    grid = {"spacing": like.spacing, "origin": like.origin, "direction": like.direction}
    return replace(image, voxels=voxels, **grid)  # type: ignore[arg-type]


def respace(image: Image, spacing: ArrayLike, order: int = 1) -> Image:
    """`image` at another voxel size in mm, one or (x, y, z), over the same box and about the same centre."""
    step = np.broadcast_to(np.asarray(spacing, float), 3)[::-1]
    if len(image.voxels) == 1:
        step = np.array([image.step[0], *step[1:]])
    ratio = step / image.step
    shape = np.maximum(1, np.floor(image.shape / ratio + TOLERANCE)).astype(int)
    first = (np.array(image.shape) - 1 - (shape - 1) * ratio) / 2
    like = Image(np.broadcast_to(False, shape), tuple(step[::-1]), tuple(image.points(first)), image.direction)
    return resample(image, like, order, fill=None)


def shear_angle(image: Image) -> float:
    """By how many degrees the grid's axes miss right angles, as they do after a tilted gantry."""
    cosines = np.abs(image.direction.T @ image.direction - np.eye(3))
    return float(np.degrees(np.arcsin(min(1, cosines.max()))))


def straighten(image: Image, order: int = 1) -> Image:
    """A sheared image, whole and in its own type, on a grid with right angles and the same slice planes."""
    direction, triangle = np.linalg.qr(image.affine[:3, :3])
    direction, spacing = direction * np.sign(triangle.diagonal()), np.abs(triangle.diagonal())
    frame = Image(np.zeros((1, 1, 1)), tuple(spacing), image.origin, direction)
    ends = frame.indices(image.points(list(product(*[(0, length - 1) for length in image.shape]))))
    first, last = np.floor(ends.min(axis=0) + TOLERANCE), np.ceil(ends.max(axis=0) - TOLERANCE)
    blank = np.broadcast_to(False, (last - first + 1).astype(int))
    like = replace(frame, voxels=blank, origin=tuple(frame.points(first)))
    straight = resample(image, like, order, fill=image.voxels.min())
    if order and image.voxels.dtype.kind != "f":
        return replace(straight, voxels=np.rint(straight.voxels, out=straight.voxels).astype(image.voxels.dtype))
    return straight


def bounding_box(mask: np.ndarray, margin: ArrayLike = 0) -> tuple[slice, ...]:
    """The slices that hold the non-zero voxels, which must exist, and `margin` more along each axis."""
    box: list[slice] = []
    for axis, extra in enumerate(np.broadcast_to(margin, mask.ndim)):
        others = tuple(other for other in range(mask.ndim) if other != axis)
        present = np.flatnonzero(mask[tuple(box)].any(axis=others))
        box.append(slice(max(0, int(present[0] - extra)), min(mask.shape[axis], int(present[-1] + 1 + extra))))
    return tuple(box)


def to_sitk(image: Image) -> "sitk.Image":
    """A SimpleITK copy of the image, in the same place. True and false become 1 and 0."""
    import SimpleITK as sitk

    copy = sitk.GetImageFromArray(image.voxels.view(np.uint8) if image.voxels.dtype == bool else image.voxels)
    copy.SetSpacing(image.spacing)
    copy.SetOrigin(image.origin)
    copy.SetDirection(image.direction.ravel().tolist())
    return copy


def from_sitk(volume: "sitk.Image", like: Image | None = None) -> Image:
    """A copy of a 3D SimpleITK image, with the unit and calibration of `like`."""
    import SimpleITK as sitk

    grid = {"spacing": volume.GetSpacing(), "origin": volume.GetOrigin(), "direction": volume.GetDirection()}
    voxels = sitk.GetArrayFromImage(volume)
    return Image(voxels, **grid) if like is None else replace(like, voxels=voxels, **grid)


def _sample_parallel(
    source: np.ndarray, matrix: np.ndarray, corner: np.ndarray, out: np.ndarray, orders: list[int], fill: float | None
) -> None:
    """Sample one axis at a time, at its own order, which is several times faster where the grids' axes are parallel."""
    axes = np.abs(matrix).argmax(axis=0)
    values = source.transpose(axes)
    lines = [corner[along] + matrix[along, axis] * np.arange(out.shape[axis]) for axis, along in enumerate(axes)]
    inside = [line.clip(0, length - 1) for line, length in zip(lines, values.shape, strict=True)]
    box = tuple(slice(max(0, int(line.min()) - 1), int(line.max()) + 3) for line in inside)
    lengths, values = values.shape, values[box]
    # Axes that shrink go first, so that the others have less to do.
    for axis in np.argsort(np.divide(out.shape, values.shape), kind="stable"):
        values = _sample_axis(values, inside[axis] - box[axis].start, axis, orders[axes[axis]])
    out[...] = values
    if fill is not None:
        z, y, x = map(_is_outside, lines, lengths)
        out[z] = out[:, y] = out[:, :, x] = fill


def _sample_axis(values: np.ndarray, positions: np.ndarray, axis: int, order: int) -> np.ndarray:
    """At order 3, `values` are the coefficients of a cubic B-spline."""
    if order == 0:
        nearest = np.floor(positions + 0.5).astype(int)
        return values if np.array_equal(nearest, np.arange(values.shape[axis])) else values.take(nearest, axis)
    low = positions.astype(int)
    part = (positions - low).astype(np.float32).reshape(-1, *[1] * (2 - axis))
    if order == 1:
        weights = {1: part}
    else:
        weights = {-1: (1 - part) ** 3 / 6, 1: 2 / 3 - (1 - part) ** 2 * (1 + part) / 2, 2: part**3 / 6}
    # As differences from the voxel below, an even stretch stays exactly even.
    result = below = values.take(low, axis).astype(np.float32, copy=False)
    for shift, weight in weights.items():
        term = values.take(low + shift, axis, mode="clip").astype(np.float32, copy=False)
        term -= below
        term *= weight
        result = np.add(term, result, out=term)
    return result


def _sample_oblique(
    source: np.ndarray, matrix: np.ndarray, corner: np.ndarray, out: np.ndarray, order: int, fill: float | None
) -> None:
    from scipy import ndimage

    # The nearest voxel needs no neighbours, so scipy can fill in what lies outside.
    mode = "grid-constant" if order == 0 and fill is not None else "nearest"
    ndimage.affine_transform(source, matrix, corner, None, out, order, mode, float(fill or 0), prefilter=False)
    if order and fill is not None:
        z, y, x = np.ogrid[: out.shape[0], : out.shape[1], : out.shape[2]]
        for row, start, length in zip(matrix, corner, source.shape, strict=True):
            out[_is_outside(start + row[0] * z + row[1] * y + row[2] * x, length)] = fill


def _is_outside(positions: np.ndarray, length: int) -> np.ndarray:
    return (positions < -0.5) | (positions >= length - 0.5)
