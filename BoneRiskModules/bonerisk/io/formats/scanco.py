"""Scanco's AIM and ISQ. Values stay as stored, and the calibration travels with them.

Drag and drop reads them inside Slicer, which bundles no library that can. The tests check AIM against aimio-py.
"""

import math
import re
import struct
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from bonerisk.errors import InputError
from bonerisk.image import Calibration, Image
from bonerisk.io.formats.geometry import placed
from bonerisk.io.formats.raw import MOST_HEADER_BYTES, allocate, cut_short, read_voxels, remaining_bytes

ISQ_MAGIC = b"CTDATA-HEADER_V1"
AIM_MAGIC = b"AIMDATA_V030"

_BLOCK = 512
_ISQ_HEADER = "<16x i 24x 6i 20x i 76x i 336x i"
_ISQ_VOLUME = 3
_PLAIN_TYPES = {0x010001: "i1", 0x0D0001: "i1", 0x160001: "u1", 0x020002: "<i2", 0x170002: "<u2", 0x030004: "<i4"}
_SHORT, _FLOAT, _BIT_CUBES, _BINARY_RUNS, _BYTE_RUNS = 0x020002, 0x040004, 0x060001, 0x150001, 0x080002
_LOG_FIELDS = {
    "Mu_Scaling": "mu_scaling",
    "HU: mu water": "mu_water",
    "Density: slope": "slope",
    "Density: intercept": "intercept",
    "Energy [V]": "volts",
}
_RUNS_AT_ONCE = 2**16


def read_scanco(path: Path) -> Image:
    """An ISQ or AIM file, told apart by how it starts."""
    with path.open("rb") as file:
        magic = file.read(16)
        file.seek(0)
        return _read_isq(file) if magic == ISQ_MAGIC else _read_aim(file, wide=magic.startswith(AIM_MAGIC))


def _read_isq(file: BinaryIO) -> Image:
    kind, *extents, mu_scaling, volts, more_blocks = struct.unpack(_ISQ_HEADER, file.read(_BLOCK))
    if kind != _ISQ_VOLUME:
        raise InputError("It holds projections or a scout view, not a reconstructed volume.")
    sizes, microns = np.reshape(extents, (2, 3))
    facts = {"mu_scaling": mu_scaling, "volts": volts, **_isq_calibration(_read_part(file, more_blocks * _BLOCK))}
    voxels = read_voxels(file, sizes[::-1].tolist(), "<i2")
    return _calibrated(placed(voxels, np.diag(microns / sizes / 1000)), facts)


def _isq_calibration(extension: bytes) -> dict[str, float]:
    """The header's extension is a block that lists up to four parts, and then the parts."""
    listing = _BLOCK if extension[8:19] == b"MultiHeader" else 0
    start = listing + _BLOCK
    for entry in range(listing, min(start, len(extension)), 128):
        (blocks,) = struct.unpack_from("<I", extension, entry + 24)
        if extension[entry + 8 : entry + 19] == b"Calibration" and start + 2 * _BLOCK <= len(extension):
            offsets = {"slope": 664, "intercept": 672, "mu_water": 688}
            return {name: _vax_number(extension[start + at : start + at + 8]) for name, at in offsets.items()}
        start += blocks * _BLOCK
    return {}


def _read_aim(file: BinaryIO, wide: bool) -> Image:
    """Version 3 is `wide`: its sizes are 64-bit, and its voxel size is in nanometres."""
    file.seek(16 * wide)
    first, structure_size, log_size, data_size, _ = struct.unpack(
        "<5q" if wide else "<5i", file.read(40 if wide else 20)
    )
    if (first, structure_size) != ((40, 224) if wide else (20, 140)):
        raise InputError("It is not an AIM file of version 2 or 3.")
    structure = file.read(structure_size)
    if wide:
        code, *numbers = struct.unpack_from("<i24q", structure, 12)
        spacing = np.array(numbers[21:]) / 1e6
    else:
        code, *numbers = struct.unpack_from("<10i", structure, 20)
        spacing = np.array([float(f"{_vax_number(structure[at : at + 4]):.7g}") for at in (108, 112, 116)])
    facts = _log_facts(_read_part(file, log_size).decode("latin-1"))
    # Filters leave a margin with no valid data, which the header calls the offset.
    position, sizes, margin = np.reshape(numbers[:9], (3, 3))
    if (margin < 0).any():
        raise InputError("Its header is damaged. Copy the file again.")
    if code in (_BINARY_RUNS, _BYTE_RUNS):
        voxels = _unpack_runs(file, code, (sizes - 2 * margin)[::-1].tolist(), data_size, wide)
    else:
        valid = tuple(map(slice, margin[::-1], (sizes - margin)[::-1]))
        voxels = np.ascontiguousarray(_aim_voxels(file, code, sizes[::-1].tolist())[valid])
    image = placed(voxels, np.diag(spacing), spacing * (position + margin))
    # Bytes are masks and segmentations. Their log still holds the calibration of the scan that they came from.
    return _calibrated(image, facts) if code == _SHORT else image


def _aim_voxels(file: BinaryIO, code: int, shape: list[int]) -> np.ndarray:
    if code in _PLAIN_TYPES:
        return read_voxels(file, shape, _PLAIN_TYPES[code])
    if code == _FLOAT:
        voxels = read_voxels(file, shape, "<u4")
        for plane in voxels:
            plane.view(np.float32)[...] = (plane << 16 | plane >> 16).view(np.float32) / 4
        return voxels.view(np.float32)
    if code == _BIT_CUBES:
        return _unpack_cubes(file, shape)
    raise InputError(f"Its voxel type, {code:#x}, is not known. Convert it to short or char in IPL.")


def _unpack_runs(file: BinaryIO, code: int, shape: list[int], data_size: int, wide: bool) -> np.ndarray:
    # The data starts by repeating its own size.
    data = read_voxels(file, [data_size], "u1")[8 if wide else 4 :]
    if code == _BYTE_RUNS:
        return _expand_runs(data[:-1:2], data[1::2], shape)
    # Runs take turns between two values. 255 stands for 254 voxels, after which the value stays.
    values, lengths = data[:2], data[2:]
    turns = np.cumsum(np.append(False, lengths[:-1] != 255), dtype=np.uint8)
    return _expand_runs(values[turns & 1], np.minimum(lengths, 254), shape)


def _expand_runs(values: np.ndarray, lengths: np.ndarray, shape: list[int]) -> np.ndarray:
    if int(lengths.sum(dtype=np.int64)) < math.prod(shape):
        raise cut_short(math.prod(shape))
    voxels = allocate(shape, np.uint8)
    rest = voxels.reshape(-1)
    for start in range(0, len(lengths), _RUNS_AT_ONCE):
        part = slice(start, start + _RUNS_AT_ONCE)
        run = np.repeat(values[part], lengths[part])[: len(rest)]
        rest[: len(run)] = run
        rest = rest[len(run) :]
    return voxels.view(np.int8)


def _unpack_cubes(file: BinaryIO, shape: list[int]) -> np.ndarray:
    """Each byte holds a cube of 2 × 2 × 2 voxels, and one more byte holds the value of bone."""
    cubes = read_voxels(file, [(length + 1) // 2 for length in shape], "u1")
    value = file.read(1)[0] or 127
    voxels = allocate(shape, np.uint8)
    for bit in range(8):
        corner = voxels[bit >> 2 :: 2, bit >> 1 & 1 :: 2, bit & 1 :: 2]
        corner[...] = (cubes[tuple(map(slice, corner.shape))] >> bit & 1) * value
    return voxels.view(np.int8)


def _read_part(file: BinaryIO, size: int) -> bytes:
    if not 0 <= size <= min(MOST_HEADER_BYTES, remaining_bytes(file)):
        raise InputError("Its header is damaged or cut short. Copy the file again.")
    return file.read(size)


def _log_facts(log: str) -> dict[str, float]:
    """The few numbers that we need. The log also names the patient, so nothing else leaves it."""
    facts = {}
    for heading, name in _LOG_FIELDS.items():
        if match := re.search(rf"^{re.escape(heading)} +([-+]?\d+\.?\d*(?:[eE][-+]?\d+)?)", log, re.MULTILINE):
            facts[name] = float(match[1])
    # A map of thickness or density keeps its scan's log, and adds what its values now are.
    names = re.findall(r"^Parameter name +(.*\S)", log, re.MULTILINE)
    return facts if not names or names[-1].lower() == "linear attenuation" else {"volts": facts.get("volts", 0)}


def _calibrated(image: Image, facts: Mapping[str, float]) -> Image:
    known = {name: value for name, value in facts.items() if math.isfinite(value)}
    acquisition = {name: known[name] for name in ("mu_scaling", "mu_water") if known.get(name, 0) > 0}
    acquisition |= {"kvp": known["volts"] / 1000} if known.get("volts", 0) > 0 else {}
    if known.get("mu_scaling", 0) <= 1:
        return image
    calibration = None
    if known.get("slope", 0) > 0 and "intercept" in known:
        calibration = Calibration(known["slope"] / known["mu_scaling"], known["intercept"])
    return replace(image, unit="scanco-native", calibration=calibration, acquisition=acquisition)


def _vax_number(data: bytes) -> float:
    """VAX numbers are IEEE ones times four, as 16-bit words in reverse order."""
    words = struct.unpack(f"<{len(data) // 2}H", data)
    return struct.unpack(">f" if len(data) == 4 else ">d", struct.pack(f">{len(words)}H", *words))[0] / 4
