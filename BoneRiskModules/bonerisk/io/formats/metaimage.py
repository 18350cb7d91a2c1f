"""MetaImage: .mha, or .mhd with its data file.

SimpleITK would return wrong voxels from a damaged compressed file, and 1 mm for a missing voxel size, with no error.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io.formats.geometry import millimetres, placed
from bonerisk.io.formats.raw import data_file, header_lines, read_voxels
from bonerisk.io.values import without_colour

_TYPES = {
    "CHAR": "i1",
    "UCHAR": "u1",
    "SHORT": "i2",
    "USHORT": "u2",
    "INT": "i4",
    "UINT": "u4",
    "LONG": "i4",
    "ULONG": "u4",
    "LONG_LONG": "i8",
    "ULONG_LONG": "u8",
    "FLOAT": "f4",
    "DOUBLE": "f8",
}


def read_metaimage(path: Path, as_labels: bool) -> Image:
    """The image, in LPS as ITK takes it."""
    with path.open("rb") as file:
        header = _read_header(file)
        if detached := _data_file(path, header):
            with detached.open("rb") as data:
                voxels = _read_data(data, header, int(header.get("HeaderSize", 0)))
        else:
            voxels = _read_data(file, header, 0)
    voxels = voxels[..., 0] if voxels.shape[-1] == 1 else without_colour(voxels, as_labels)
    count = voxels.ndim

    def numbers(default: np.ndarray, *names: str) -> np.ndarray:
        text = next((header[name] for name in names if name in header), None)
        return default if text is None else np.array(text.replace(",", ".").split(), float).reshape(default.shape)

    unit = millimetres(header.get("DistanceUnits", "")) or 1
    sizes = numbers(np.zeros(count), "ElementSpacing", "ElementSize") * unit
    axes = numbers(np.eye(count), "TransformMatrix", "Rotation", "Orientation") * sizes[:, None]
    return placed(voxels, axes, numbers(np.zeros(count), "Offset", "Position", "Origin") * unit)


def metaimage_files(path: Path) -> list[Path]:
    """The file, and its data file if it has one."""
    with path.open("rb") as file:
        return [path, *filter(None, [_data_file(path, _read_header(file))])]


def _read_header(file: BinaryIO) -> dict[str, str]:
    header = {}
    for line in header_lines(file):
        name, _, value = map(str.strip, line.partition("="))
        header[name] = value
        if name == "ElementDataFile":
            break
    return header


def _data_file(path: Path, header: Mapping[str, str]) -> Path | None:
    name = header["ElementDataFile"]
    if name.startswith("LIST") or ("%" in name and not (path.parent / name).exists()):
        raise InputError("Its voxels are spread over several files. Save it as one .mha file.")
    return None if name.upper() == "LOCAL" else data_file(path, name)


def _read_data(file: BinaryIO, header: Mapping[str, str], skip: int) -> np.ndarray:
    flags = {name for name, value in header.items() if value.lower() in ("true", "t", "1")}
    if "BinaryData" in header.keys() - flags:
        raise InputError("Its voxels are stored as text. Save it again as binary MetaImage.")
    shape = [int(size) for size in reversed(header["DimSize"].split())]
    if len(shape) not in (2, 3):
        raise InputError(f"It has {len(shape)} axes. Save one image or one volume.")
    order = ">" if flags & {"BinaryDataByteOrderMSB", "ElementByteOrderMSB"} else "<"
    dtype = order + _TYPES[header["ElementType"].removeprefix("MET_").removesuffix("_ARRAY")]
    channels = int(header.get("ElementNumberOfChannels", 1))
    return read_voxels(file, [*shape, channels], dtype, "CompressedData" in flags, skip, to_end=True)
