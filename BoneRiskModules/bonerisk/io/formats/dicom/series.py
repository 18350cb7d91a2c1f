"""Sorting a folder's frames into series, and choosing one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from bonerisk.errors import BoneRiskError, InputError
from bonerisk.io.formats.dicom.frames import Frame, read_frames

_DERIVED_MODALITIES = ("SEG", "RTDOSE")
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
# Fewer pictures than this are more likely screenshots or single views than a scan.
_FEWEST_SLICES = 10

Series = list[Frame]


def choose_series(files: Sequence[Path], wanted: str | None) -> Series:
    """The series with the `wanted` number, or else the only scan among scouts, dose reports and the like."""
    frames = _all_frames(files)
    # MATLAB and some anonymisers give each slice a series identifier of its own.
    is_scattered = len({frame.get("SeriesInstanceUID") for frame in frames}) == len(frames) >= _FEWEST_SLICES
    key = partial(_series_key, tag="SeriesNumber" if is_scattered else "SeriesInstanceUID")
    found = [part for series in _grouped(frames, key) for part in _acquisitions(series)]
    if not found:
        raise InputError("It is DICOM, but holds no image.")
    named = _named(found)
    if wanted is not None and len(found) > 1:
        # 3 stands for 3.1 and 3.2, of which one may be a scout.
        found = [series for name, series in named.items() if wanted in (name, name.partition(".")[0])]
    scans = [series for series in found if not _is_accessory(series)] or found
    if len(scans) == 1:
        return scans[0]
    listing = "\n".join(f"  {name}: {_describe(series)}" for name, series in list(named.items())[:50])
    cause = "It holds several series" if scans else f"It has no series {wanted}"
    raise InputError(f"{cause}. Choose one with --series, or in a cohort's series column:\n{listing}")


def _all_frames(files: Sequence[Path]) -> list[Frame]:
    """Every frame once, though a folder may hold copies of a file."""
    frames: dict[Hashable, Frame] = {}
    for number, file in enumerate(files, 1):
        try:
            for frame in read_frames(file):
                # Some anonymisers give all slices one identifier.
                place = str(frame.get("ImagePositionPatient") or frame.get("InstanceNumber"))
                frames.setdefault((frame.get("SOPInstanceUID") or file, frame.index, place), frame)
        except Exception as error:
            if len(files) == 1 or (isinstance(error, OSError) and error.errno):
                raise
            cause = str(error) if isinstance(error, BoneRiskError) else "It is damaged."
            raise InputError(f"The fault is in file {number} of {len(files)}, by name. {cause}") from None
    return list(frames.values())


def _grouped(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> list[Series]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _series_key(frame: Frame, tag: str) -> Hashable:
    if frame.get("Modality") in ("CR", "DX", "MG") or frame.is_scout:
        return frame.path
    # Directions are rounded in the files. The nudge keeps common ones off the edge between two roundings.
    plane = None if frame.plane is None else tuple((frame.plane.ravel() + 1e-4).round(2))
    return frame.get(tag), frame.shape, plane, frame.get("StackID")


def _acquisitions(series: Series) -> list[Series]:
    """A series that passes over the same place twice is two scans."""
    places = [frame.position for frame in series]
    if any(place is None for place in places) or len(np.unique(np.array(places), axis=0)) == len(series):
        return [series]
    return _grouped(series, lambda frame: frame.get("AcquisitionNumber"))


def _named(found: Sequence[Series]) -> dict[str, Series]:
    def order(series: Series) -> list[int]:
        return [int(series[0].length(tag) or 0) for tag in ("SeriesNumber", "AcquisitionNumber", "InstanceNumber")]

    totals, seen, named = Counter(order(series)[0] for series in found), Counter[int](), {}
    for series in sorted(found, key=order):
        number = order(series)[0]
        seen[number] += 1
        named[f"{number}.{seen[number]}" if totals[number] > 1 else str(number)] = series
    return named


def _is_accessory(series: Series) -> bool:
    first = series[0]
    is_screenshot = first.position is None and (
        first.get("SOPClassUID") == _SECONDARY_CAPTURE or first.get("Modality") == "CT"
    )
    return (
        first.is_scout
        or (is_screenshot and len(series) < _FEWEST_SLICES)
        or first.get("Modality") in _DERIVED_MODALITIES
    )


def _describe(series: Series) -> str:
    """A series' own description is free text, which can name the patient."""
    first = series[0]
    parts = [f"{first.get('Modality') or 'image'}, {first.shape[1]} × {first.shape[0]} × {len(series)}"]
    if thickness := first.length("SliceThickness"):
        parts.append(f"{thickness:g} mm thick")
    parts += [
        f"{name} {first.get(tag)}"
        for name, tag in [("kernel", "ConvolutionKernel"), ("view", "ViewPosition")]
        if first.get(tag)
    ]
    return ", ".join(parts + ["scout"] * first.is_scout)
