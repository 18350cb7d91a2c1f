"""NIfTI 1 and 2, and the Analyze pairs that they grew out of.

nibabel reads the header unrepaired, since its repair turns a voxel size of 0 into 1 mm. For the voxels it would take
twice the time and memory.
"""

import gzip
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io.formats.geometry import NO_ORIENTATION, placed, unplaced
from bonerisk.io.formats.raw import read_voxels
from bonerisk.io.values import rescale, without_colour

_MILLIMETRES = {1: 1e3, 2: 1.0, 3: 1e-3}
_LENGTH_BITS = 0b111
_RAS_TO_LPS = np.array([-1, -1, 1])


def read_nifti(path: Path, as_labels: bool) -> Image:
    """The image, rescaled and turned from RAS to LPS."""
    header_file, data_file = nifti_files(path)
    header = _read_header(header_file)
    sizes, dtype = header.get_data_shape(), header.get_data_dtype()
    if len(sizes) < 2 or any(size > 1 for size in sizes[3:]):
        raise InputError(f"It has {len(sizes)} axes. Save one image or one volume.")
    if dtype.kind not in "iuf" and not dtype.names:
        raise InputError("Its voxels are neither integers nor real numbers.")
    start = max(header.get_data_offset(), header.single_vox_offset if data_file == header_file else 0)
    with data_file.open("rb") as data:
        voxels = read_voxels(data, (*sizes, 1)[2::-1], dtype, _is_gzip(data_file), start)
    if dtype.names:
        voxels = without_colour(voxels[..., None].view(np.uint8), as_labels)
    slope, intercept = header.get_slope_inter()
    if slope is not None:
        voxels = rescale(voxels, slope, intercept)
        # Labels saved under their scan's header are stretched over its integer type, and come back a little off.
        if as_labels and all(np.abs(plane - plane.round()).max() <= abs(slope) < 0.1 for plane in voxels):
            voxels = voxels.round().astype(np.int32)
    return _place(voxels, header)


def nifti_files(path: Path) -> tuple[Path, Path]:
    """The file with the header and the file with the voxels, which are one unless they end in .hdr and .img."""
    if not (match := re.fullmatch(r"(.*)(\.hdr|\.img)(\.gz|)", path.name, re.IGNORECASE)):
        return path, path
    stem, own, packed = match.groups()
    case = str.upper if own.isupper() else str.lower
    return path.with_name(stem + case(".hdr") + packed), path.with_name(stem + case(".img") + packed)


def _is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() != ".img" and file.read(2) == b"\x1f\x8b"


def _read_header(path: Path) -> Any:
    from nibabel import Nifti1Header, Nifti2Header

    with (gzip.open if _is_gzip(path) else open)(path, "rb") as file:
        block = file.read(Nifti2Header.sizeof_hdr)
    version = Nifti2Header if Nifti2Header.may_contain_header(block) else Nifti1Header
    header = version(block[: version.sizeof_hdr], check=False)
    if header["sizeof_hdr"] != version.sizeof_hdr:
        raise InputError("It does not start as NIfTI files do.")
    return header


def _place(voxels: np.ndarray, header: Any) -> Image:
    handedness, x, y, z = header["pixdim"][:4]
    # One slice needs no depth.
    sizes = np.abs([x, y, 1 if len(voxels) == 1 and not z else z])
    header["pixdim"][:4] = (-1 if handedness < 0 else 1, *sizes)
    is_nifti = header["magic"].item().startswith(b"n")
    is_oriented = is_nifti and bool(header["sform_code"] or header["qform_code"])
    matrix = header.get_best_affine()[:3].T * _RAS_TO_LPS if is_oriented else np.eye(4, 3) * sizes
    unit = _MILLIMETRES.get(int(header["xyzt_units"]) & _LENGTH_BITS) if is_nifti else None
    origin, (axes, is_known) = matrix[3], _reconciled(matrix[:3], sizes, voxels.shape)
    # Writers that are given no geometry store the identity, with no unit.
    if unit is None and np.array_equal(np.abs(axes), np.eye(3)) and not origin.any():
        return replace(unplaced(voxels), direction=axes.T + 0.0)
    image = placed(voxels, axes * (unit or 1), origin * (unit or 1), has_spacing=is_known)
    return image if is_oriented else replace(image, notes=(NO_ORIENTATION,))


def _reconciled(axes: np.ndarray, sizes: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, bool]:
    """The axes, and whether their lengths are known. Scripts often set them or `sizes` alone, and leave the other 1."""
    lengths = np.linalg.norm(axes, axis=1)
    if np.allclose(lengths, 1) and sizes.all():
        return axes * sizes[:, None], True
    agree = np.isclose(lengths, sizes, rtol=0.01) | np.equal(shape[::-1], 1)
    # Converters differ on the distance between tilted slices.
    is_sheared = not np.allclose(axes @ axes.T, np.diag(lengths**2), atol=1e-3 * lengths.min() ** 2)
    return axes, bool(agree.all() or is_sheared or np.isin(sizes, (0, 1)).all())
