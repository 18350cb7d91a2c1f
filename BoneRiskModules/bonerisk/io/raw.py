"""Voxels as they lie in a file, plain or deflated: read into their array, and written from it, with no copy."""

import math
import os
import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from bonerisk.errors import InputError, LimitError
from bonerisk.memory import require_memory
from bonerisk.threads import thread_count, thread_map

try:
    from isal import isal_zlib as zlib
except ImportError:
    # Slicer does not bundle the faster one.
    import zlib  # type: ignore[no-redef]

MOST_VOXELS = 2**36
MOST_HEADER_BYTES = 2**22
# Deflate cannot pack tighter than this, so a header that claims more is wrong.
_DEFLATE_RATIO = 1032
_PIECE = 2**20
_UNCHECKED_BYTES = 2**26


def allocate(shape: Sequence[int], dtype: DTypeLike) -> np.ndarray:
    """An empty array of the size that a header declares, unless that is absurd or would not fit in memory."""
    shape = [int(length) for length in shape]
    size = " × ".join(f"{length:,}" for length in reversed(shape))
    if min(shape) < 1:
        raise InputError(f"Its header declares {size} voxels.")
    if math.prod(shape) > MOST_VOXELS:
        raise LimitError(f"Its header declares {size} voxels, past the limit of {MOST_VOXELS:,}.")
    if (needed := math.prod(shape) * np.dtype(dtype).itemsize) > _UNCHECKED_BYTES:
        require_memory(needed, f"Reading {size} voxels")
    return np.empty(shape, dtype)


def header_lines(file: BinaryIO) -> Iterator[str]:
    """The lines of a text header. The file is left just past the last one taken."""
    while line := file.readline(MOST_HEADER_BYTES):
        if file.tell() > MOST_HEADER_BYTES:
            raise LimitError(f"Its header is past the limit of {MOST_HEADER_BYTES // 2**20} MiB.")
        yield line.decode(errors="replace").rstrip("\r\n")


def remaining_bytes(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def read_voxels(
    file: BinaryIO, shape: Sequence[int], dtype: DTypeLike, deflated: bool = False, skip: int = 0
) -> np.ndarray:
    """Read on from the file's position, past `skip` bytes of its data. A `skip` of -1 reads the file's end."""
    dtype = np.dtype(dtype)
    needed = math.prod(map(int, shape)) * dtype.itemsize
    if needed + max(skip, 0) > remaining_bytes(file) * (_DEFLATE_RATIO if deflated else 1):
        raise cut_short(needed)
    voxels = allocate(shape, dtype)
    buffer = voxels.reshape(-1).view(np.uint8).data
    if deflated:
        _inflate(file, buffer, max(skip, 0))
    else:
        file.seek(*((-needed, os.SEEK_END) if skip < 0 else (skip, os.SEEK_CUR)))
        file.readinto(buffer)  # type: ignore[attr-defined]
    return voxels if dtype.isnative else voxels.byteswap(inplace=True).view(dtype.newbyteorder())


def cut_short(needed: int) -> InputError:
    return InputError(f"Its header declares {needed:,} bytes of voxels, and it holds fewer. Copy the file again.")


def write_voxels(file: BinaryIO, voxels: np.ndarray, dtype: DTypeLike, deflated: bool) -> None:
    """Write the voxels as `dtype`. Pieces are deflated on all cores, and join into one gzip stream."""
    step = max(1, _PIECE // voxels[0].nbytes)
    starts = range(0, len(voxels), step)

    def piece(start: int) -> np.ndarray:
        return np.ascontiguousarray(voxels[start : start + step], dtype)

    def deflate(data: np.ndarray) -> bytes:
        packer = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
        return packer.compress(data.data) + packer.flush(zlib.Z_SYNC_FLUSH)

    if not deflated:
        file.writelines(piece(start).data for start in starts)
        return
    file.write(b"\x1f\x8b\x08\0\0\0\0\0\0\xff")
    checksum, batch = 0, 4 * thread_count()
    for first in range(0, len(starts), batch):
        pieces = [piece(start) for start in starts[first : first + batch]]
        file.writelines(thread_map(deflate, pieces))
        for data in pieces:
            checksum = zlib.crc32(data.data, checksum)
    file.write(b"\x03\0" + struct.pack("<II", checksum, voxels.size * np.dtype(dtype).itemsize % 2**32))


def _inflate(file: BinaryIO, buffer: memoryview, skip: int) -> None:
    """Fill `buffer` from gzip or zlib streams, and read on to the checksum that follows."""
    unpacker, position, packed = zlib.decompressobj(zlib.MAX_WBITS | 32), -skip, b""
    while position < len(buffer) + _PIECE:
        if unpacker.eof:
            if position >= len(buffer):
                return
            unpacker, packed = zlib.decompressobj(zlib.MAX_WBITS | 32), unpacker.unused_data
        packed = packed or file.read(_PIECE // 4)
        data = unpacker.decompress(packed, _PIECE)
        if not (packed or data):
            raise cut_short(len(buffer))
        start, stop = max(position, 0), min(position + len(data), len(buffer))
        if start < stop:
            buffer[start:stop] = memoryview(data)[start - position : stop - position]
        position, packed = position + len(data), unpacker.unconsumed_tail
