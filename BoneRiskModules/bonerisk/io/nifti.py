"""NIfTI 1 and 2, and the Analyze pairs that they grew out of."""

import gzip
import struct
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io.geometry import NO_ORIENTATION, placed, unplaced
from bonerisk.io.raw import read_voxels
from bonerisk.io.values import rescale, without_colour

_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_CHANNELS = {128: 3, 2304: 4}
_MILLIMETRES = {1: 1e3, 2: 1.0, 3: 1e-3}
_RAS_TO_LPS = np.array([-1, -1, 1])
# Each field's offset and struct format, by the header's size.
_FIELDS = {
    348: {
        "dim": (40, "8h"),
        "type": (70, "h"),
        "pixdim": (76, "8f"),
        "offset": (108, "f"),
        "scale": (112, "2f"),
        "units": (123, "B"),
        "codes": (252, "2h"),
        "quaternion": (256, "6f"),
        "rows": (280, "12f"),
        "magic": (344, "c"),
    },
    540: {
        "magic": (4, "c"),
        "type": (12, "h"),
        "dim": (16, "8q"),
        "pixdim": (104, "8d"),
        "offset": (168, "q"),
        "scale": (176, "2d"),
        "codes": (344, "2i"),
        "quaternion": (352, "6d"),
        "rows": (400, "12d"),
        "units": (500, "i"),
    },
}


def read_nifti(path: Path, as_labels: bool) -> Image:
    header_file, data_file = nifti_files(path)
    with (gzip.open if _is_gzip(header_file) else open)(header_file, "rb") as file:
        order, field = _fields(file.read(540))
    count, *sizes = field("dim")
    if not 2 <= count <= 7 or any(size > 1 for size in sizes[3:count]):
        raise InputError(f"It has {count} axes. Save one image or one volume.")
    (code,) = field("type")
    if code not in (*_TYPES, *_CHANNELS):
        raise InputError("Its voxels are neither integers nor real numbers.")
    shape = (sizes[2] if count > 2 else 1, sizes[1], sizes[0], _CHANNELS.get(code, 1))
    with data_file.open("rb") as data:
        voxels = read_voxels(data, shape, order + _TYPES.get(code, "u1"), _is_gzip(data_file), int(*field("offset")))
    voxels = without_colour(voxels, as_labels) if code in _CHANNELS else voxels[..., 0]
    slope, intercept = field("scale")
    if slope and np.isfinite([slope, intercept]).all():
        voxels = rescale(voxels, slope, intercept)
    return _place(voxels, field)


def nifti_files(path: Path) -> tuple[Path, Path]:
    """The file with the header and the file with the voxels, which are one unless they end in .hdr and .img."""
    if path.suffix.lower() not in (".hdr", ".img"):
        return path, path
    case = str.upper if path.suffix.isupper() else str.lower
    return path.with_suffix(case(".hdr")), path.with_suffix(case(".img"))


def _is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() != ".img" and file.read(2) == b"\x1f\x8b"


def _fields(header: bytes) -> tuple[str, Callable[[str], tuple]]:
    order = "<" if struct.unpack_from("<i", header)[0] in _FIELDS else ">"
    layout = _FIELDS[struct.unpack_from(order + "i", header)[0]]
    return order, lambda name: struct.unpack_from(order + layout[name][1], header, layout[name][0])


def _place(voxels: np.ndarray, field: Callable[[str], tuple]) -> Image:
    is_nifti = field("magic") == (b"n",)
    has_rotation, has_matrix = field("codes") if is_nifti else (0, 0)
    unit = _MILLIMETRES.get(field("units")[0] & 7) if is_nifti else None
    handedness, *sizes = field("pixdim")[:4]
    sizes[2] = sizes[2] or len(voxels) == 1
    if has_matrix > 0:
        matrix = np.reshape(field("rows"), (3, 4))
        axes, origin = matrix[:, :3].T * _RAS_TO_LPS, matrix[:, 3] * _RAS_TO_LPS
    elif has_rotation > 0:
        rotation = _rotation(np.array(field("quaternion")[:3])) * np.abs(sizes) * (1, 1, -1 if handedness < 0 else 1)
        axes, origin = rotation.T * _RAS_TO_LPS, field("quaternion")[3:] * _RAS_TO_LPS
    else:
        axes, origin = np.diag(np.abs(sizes)), np.zeros(3)
    # Writers that are given no geometry store the identity, with no unit.
    if unit is None and np.array_equal(np.abs(axes), np.eye(3)) and not origin.any():
        return replace(unplaced(voxels), direction=axes.T + 0.0)
    image = placed(voxels, axes * (unit or 1), origin * (unit or 1))
    if has_matrix > 0 or has_rotation > 0:
        return image
    return replace(image, notes=(NO_ORIENTATION,))


def _rotation(vector: np.ndarray) -> np.ndarray:
    """The matrix of the unit quaternion with this vector part."""
    square = vector @ vector
    scalar = np.sqrt(1 - square) if 1 - square > 1e-7 else 0.0
    cross = np.cross(np.eye(3), vector if scalar else vector / np.sqrt(square))
    return np.eye(3) + 2 * scalar * cross + 2 * cross @ cross
