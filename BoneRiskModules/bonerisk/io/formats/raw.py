"""Voxels as they lie in a file, plain or deflated: read into their array, and written from it, with no copy."""

import gzip
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from bonerisk.errors import InputError, LimitError
from bonerisk.memory import require_memory
from bonerisk.threads import thread_count

try:
    from isal import igzip_threaded
    from isal import isal_zlib as zlib
except ImportError:
    # Slicer does not bundle the faster library.
    import zlib  # type: ignore[no-redef]

    igzip_threaded = None  # type: ignore[assignment]

MOST_VOXELS = 2**36
MOST_HEADER_BYTES = 2**22
# Deflate cannot pack tighter than this, so a header that claims more is wrong.
_DEFLATE_RATIO = 1032
_PIECE = 2**20
# Asking the system for its free memory is not worth it below this.
_UNCHECKED_BYTES = 2**26
# Scanco's computers fill a file up to a whole block.
_MOST_PADDING = 511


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


def data_file(header: Path, name: str) -> Path:
    """The file that a detached header names. A stranger's header must not pass off the user's other files as voxels."""
    folder = os.path.normpath(header.absolute().parent)
    if not Path(os.path.normpath(Path(folder, name))).is_relative_to(folder):
        raise InputError("It names a data file outside its own folder. Put that beside it, and name it without a path.")
    return header.parent / name


def remaining_bytes(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def read_voxels(
    file: BinaryIO, shape: Sequence[int], dtype: DTypeLike, deflated: bool = False, skip: int = 0, to_end: bool = False
) -> np.ndarray:
    """Read on from the file's position, past `skip` bytes of its data. A `skip` of -1 reads the file's end.

    `to_end` is for headers that people type: data that they leave over shows a wrong size or type.
    """
    dtype = np.dtype(dtype)
    needed, held = math.prod(map(int, shape)) * dtype.itemsize, remaining_bytes(file)
    if needed + max(skip, 0) > held * (_DEFLATE_RATIO if deflated else 1):
        raise cut_short(needed)
    if to_end and not deflated and skip >= 0 and held - skip - needed > _MOST_PADDING:
        raise InputError(
            f"Its header declares {needed:,} bytes of voxels, and it holds {held - skip:,}. "
            "Correct the header's sizes, type or bytes to skip."
        )
    voxels = allocate(shape, dtype)
    buffer = voxels.reshape(-1).view(np.uint8).data
    if deflated:
        _inflate(file, buffer, max(skip, 0))
    else:
        file.seek(*((-needed, os.SEEK_END) if skip < 0 else (skip, os.SEEK_CUR)))
        file.readinto(buffer)  # type: ignore[attr-defined]
    return voxels if dtype.isnative else voxels.byteswap(inplace=True).view(dtype.newbyteorder())


def cut_short(needed: int) -> InputError:
    """The error for a file that holds fewer than `needed` bytes of voxels."""
    return InputError(f"Its header declares {needed:,} bytes of voxels, and it holds fewer. Copy the file again.")


def write_voxels(file: BinaryIO, voxels: np.ndarray, dtype: DTypeLike, deflated: bool) -> None:
    """Write the voxels as `dtype`, a few slices at a time."""
    step = max(1, _PIECE // voxels[0].nbytes)
    with _deflating(file) if deflated else nullcontext(file) as stream:
        for start in range(0, len(voxels), step):
            stream.write(np.ascontiguousarray(voxels[start : start + step], dtype).data.cast("B"))


def _deflating(file: BinaryIO) -> Any:
    if igzip_threaded:
        return igzip_threaded.open(file, "wb", compresslevel=1, threads=thread_count())
    return gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0)


def _inflate(file: BinaryIO, buffer: memoryview, skip: int) -> None:
    """Fill `buffer` from gzip or zlib streams, and read on to the checksum that follows.

    The gzip module cannot read MetaImage's zlib streams, and holds a second copy of what it reads.
    """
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
