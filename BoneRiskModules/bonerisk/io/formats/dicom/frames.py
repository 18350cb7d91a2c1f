"""The frames of a DICOM file: where each lies, and its pixels."""

import math
import mmap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import pydicom
from pydicom import uid

from bonerisk.errors import InputError, LimitError
from bonerisk.io.formats.raw import cut_short, read_voxels
from bonerisk.io.values import without_colour

MOST_FRAMES = 100_000

_PLAIN = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
_PIXEL_DATA_TAG = b"\xe0\x7f\x10\x00"

# Where an enhanced file keeps what a classic one has at its top level.
_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "SpacingBetweenSlices": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "RescaleType": "PixelValueTransformationSequence",
    "KVP": "CTXRayDetailsSequence",
    "ConvolutionKernel": "CTReconstructionSequence",
    "ImagerPixelSpacing": "FramePixelDataPropertiesSequence",
    "StackID": "FrameContentSequence",
}


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path
    header: pydicom.Dataset
    header_size: int
    index: int

    def get(self, keyword: str) -> Any:
        """A tag's value for this frame, or None."""
        if keyword in _GROUPS and "NumberOfFrames" in self.header:
            own = self.header.get("PerFrameFunctionalGroupsSequence") or []
            for group in (
                *own[self.index : self.index + 1],
                *(self.header.get("SharedFunctionalGroupsSequence") or []),
            ):
                if (items := group.get(_GROUPS[keyword])) and keyword in items[0]:
                    return items[0].get(keyword)
        return self.header.get(keyword)

    def numbers(self, keyword: str, count: int) -> np.ndarray | None:
        """A tag's numbers, unless it lacks them or is garbled."""
        try:
            values = np.array(self.get(keyword), float).reshape(count)
        except (ValueError, TypeError):
            return None
        return values if np.isfinite(values).all() else None

    def length(self, keyword: str) -> float | None:
        values = self.numbers(keyword, 1)
        return float(values[0]) if values is not None and values[0] > 0 else None

    def pixel_size(self, keyword: str) -> np.ndarray | None:
        """Sizes along (x, y). The tags give the distance between rows first."""
        values = self.numbers(keyword, 2)
        return values[::-1] if values is not None and (values > 0).all() else None

    @cached_property
    def plane(self) -> np.ndarray | None:
        """The directions of a row and of a column."""
        cosines = self.numbers("ImageOrientationPatient", 6)
        return None if cosines is None else cosines.reshape(2, 3)

    @cached_property
    def position(self) -> np.ndarray | None:
        stated = self.numbers("ImagePositionPatient", 3)
        if stated is None or self.plane is None:
            return None
        if not self.index or "PerFrameFunctionalGroupsSequence" in self.header:
            return stated
        # An older multi-frame file places its first frame alone.
        step = self.numbers("SpacingBetweenSlices", 1)
        return None if step is None else stated + self.index * step * np.cross(*self.plane)

    @property
    def rescaling(self) -> tuple[float, float]:
        """The slope and intercept that give stored values their meaning."""
        return float(self.get("RescaleSlope") or 1), float(self.get("RescaleIntercept") or 0)

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.header.Rows), int(self.header.Columns)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(f"{'i' if self.header.PixelRepresentation else 'u'}{max(1, self.header.BitsAllocated // 8)}")

    @property
    def is_scout(self) -> bool:
        return "LOCALIZER" in (self.header.get("ImageType") or ())


def read_frames(path: Path) -> list[Frame]:
    """The frames of a file, without their pixels. A report, a plan or a directory has none."""
    header, header_size = _read_dataset(path, header_only=True)
    if "Rows" not in header:
        is_other = "Modality" in header and "Image Storage" not in uid.UID(header.get("SOPClassUID", "")).name
        if is_other or "DirectoryRecordSequence" in header:
            return []
        raise InputError("It ends before its pixels. Copy the file again.")
    count = int(header.get("NumberOfFrames") or 1)
    if count > MOST_FRAMES:
        raise LimitError(f"Its header declares {count:,} frames, past the limit of {MOST_FRAMES:,}.")
    needed = count * header.Rows * header.Columns * header.BitsAllocated // 8
    syntax = header.file_meta.TransferSyntaxUID
    if not (syntax.is_compressed or syntax.is_deflated) and needed > path.stat().st_size:
        raise cut_short(needed)
    return [Frame(path, header, header_size, index) for index in range(count)]


def read_pixels(frames: Sequence[Frame], as_labels: bool) -> Iterator[np.ndarray]:
    """The stored values of frames of one file, in rising order of index, with dense tissue bright."""
    dataset = frames[0].header
    is_plain = dataset.file_meta.TransferSyntaxUID in _PLAIN and dataset.get("SamplesPerPixel", 1) == 1
    stored = _read_plain(frames) if is_plain and dataset.BitsAllocated > 1 else _decode(frames)
    for frame, pixels in zip(frames, stored, strict=True):
        if pixels.shape[:2] != frame.shape:
            raise InputError("Its pixels are not of the size that its header declares.")
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            raise InputError("It is a colour picture. Export the grey image instead.")
        pixels = without_colour(pixels, as_labels) if pixels.ndim == 3 else pixels
        # Dropping the unused high bits also extends the sign.
        spare = frame.dtype.itemsize * 8 - dataset.BitsStored
        pixels = pixels.astype(frame.dtype, copy=False)
        pixels = pixels << spare >> spare if spare > 0 else pixels
        if dataset.PhotometricInterpretation == "MONOCHROME1" and not as_labels:
            pixels = (-1 if dataset.PixelRepresentation else 2**dataset.BitsStored - 1) - pixels
        yield pixels


def _read_dataset(path: Path, header_only: bool = False) -> tuple[pydicom.Dataset, int]:
    """A dataset, and where in the file it ends."""
    # Unlike a file, a map allocates no more than it holds when a damaged length asks for gigabytes.
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        dataset = pydicom.dcmread(cast(BinaryIO, content), stop_before_pixels=header_only, force=True)
        end = content.tell()
    if "TransferSyntaxUID" not in dataset.file_meta:
        # pydicom 2.4 has only the second name.
        is_implicit = dataset.original_encoding[0] if hasattr(dataset, "original_encoding") else dataset.is_implicit_VR
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
    return dataset, end


def _read_plain(frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    """Parsing the header again would take longer than reading the pixels."""
    first = frames[0]
    size = math.prod(first.shape) * first.dtype.itemsize
    with first.path.open("rb") as file:
        file.seek(first.header_size)
        if file.read(4) != _PIXEL_DATA_TAG:
            raise InputError("Its pixels are missing, or are not integers.")
        start = first.header_size + (8 if first.header.original_encoding[0] else 12)
        for frame in frames:
            file.seek(start + frame.index * size)
            yield read_voxels(file, first.shape, first.dtype.newbyteorder("<"))


def _decode(frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    # Not at the top: Slicer 5.10 reads headers through this file with pydicom 2.4, which lacks these.
    from pydicom.encaps import generate_frames
    from pydicom.pixels import iter_pixels

    (dataset, _), indices = _read_dataset(frames[0].path), [frame.index for frame in frames]
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes):
        yield from iter_pixels(dataset, indices=indices)
        return
    # pydicom's own decoder of lossless JPEG is under the GPL.
    import imagecodecs

    decode: Any = imagecodecs.jpeg_decode
    if syntax in uid.JPEG2000TransferSyntaxes:
        decode = imagecodecs.jpeg2k_decode
    elif syntax in uid.JPEGLSTransferSyntaxes:
        decode = imagecodecs.jpegls_decode
    chosen = set(indices)
    packed = generate_frames(dataset.PixelData, number_of_frames=int(dataset.get("NumberOfFrames") or 1))
    yield from (decode(data) for index, data in enumerate(packed) if index in chosen)
