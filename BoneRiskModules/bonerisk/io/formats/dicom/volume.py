"""From the frames of one series to an image on an even grid."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io.formats.dicom import scanner
from bonerisk.io.formats.dicom.frames import Frame, read_pixels
from bonerisk.io.formats.dicom.series import choose_series
from bonerisk.io.formats.geometry import NO_ORIENTATION, placed
from bonerisk.io.formats.raw import allocate
from bonerisk.io.settings import ReadSettings
from bonerisk.io.values import distinct_values, rescale
from bonerisk.threads import thread_map

# Positions are rounded in the files. This share of a step counts as in place.
_ROUNDING = 0.1
# Thin slices can be rounded by more: up to half a step, and to one decimal in mm.
_COARSEST_ROUNDING, _ONE_DECIMAL = 0.51, 0.101
_NARROWEST_GAP_IN_SLICES = 1.5
WIDEST_GAP_IN_SLICES = 3
MOST_MISSING_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Layout:
    """What a series' headers say: its frames in order, a blank image in their place, and their depths if uneven."""

    frames: Sequence[Frame]
    blank: Image
    uneven_depths: np.ndarray | None


def read_dicom(files: Sequence[Path], reading: ReadSettings, as_labels: bool, header_only: bool) -> Image:
    """The chosen series, rescaled. With `header_only`, pixels are read only if they must be resampled."""
    layout = read_layout(files, reading)
    if header_only and layout.uneven_depths is None:
        return layout.blank
    image = replace(layout.blank, voxels=_read_voxels(layout.frames, as_labels))
    return image if layout.uneven_depths is None else _resample_slices(image, layout.uneven_depths)


def read_layout(files: Sequence[Path], reading: ReadSettings) -> Layout:
    """Choose, order and check a series without reading its pixels."""
    frames, positions = _in_order(choose_series(files, reading.series))
    first = frames[0]
    if first.get("Modality") == "SEG":
        raise InputError("It is a DICOM segmentation. Load it in Slicer, and save it as .seg.nrrd.")
    blank = _place(np.broadcast_to(first.dtype.type(0), (len(frames), *first.shape)), frames, positions)
    depths = _uneven_depths(frames, positions) if positions is not None and len(frames) > 1 else None
    if depths is not None:
        _check_gaps(frames, np.diff(depths), reading.fill_gaps)
    return Layout(frames, blank, depths)


def _in_order(frames: list[Frame]) -> tuple[list[Frame], np.ndarray | None]:
    """Frames along the normal of their plane, with their positions. File names mean nothing."""
    plane, places = frames[0].plane, [frame.position for frame in frames]
    if plane is None or any(place is None for place in places):
        numbers = [(frame.length("InstanceNumber") or 0, frame.index) for frame in frames]
        if len(set(numbers)) < len(frames) or np.ptp([number for number, _ in numbers]) >= len(frames):
            raise InputError("Its slices have no positions, and their numbers repeat or skip. Export the series again.")
        return [frames[index] for index in sorted(range(len(frames)), key=numbers.__getitem__)], None
    positions = np.array(places)
    order = np.argsort(positions @ np.cross(*plane), kind="stable")
    return [frames[index] for index in order], positions[order]


def _place(voxels: np.ndarray, frames: Sequence[Frame], positions: np.ndarray | None) -> Image:
    first = frames[0]
    is_section = len(frames) > 1 or (first.get("Modality") in ("CT", "MR") and not first.is_scout)
    size, facts = (_common_pixel_size(frames), {}) if is_section else scanner.radiograph_scale(first)
    if (first.length("InstanceNumber") or 0) > (frames[-1].length("InstanceNumber") or 0):
        # Programs that stack slices by their numbers show this series upside down.
        facts["slice_numbers"] = "falling"
    plane = np.eye(3)[:2] if first.plane is None or positions is None else first.plane
    if positions is not None and len(frames) > 1:
        step = (positions[-1] - positions[0]) / (len(frames) - 1)
    else:
        step = np.cross(*plane) * (first.length("SpacingBetweenSlices") or (1 if len(frames) == 1 else 0))
    image = placed(voxels, [*(plane * _or_zero(size)[:, None]), step], (0, 0, 0) if positions is None else positions[0])
    notes = {
        "It is one slice of a series. To read them all, name their folder.": is_section and len(frames) == 1,
        "The file was compressed with loss, which alters fine texture.": first.get("LossyImageCompression") == "01",
        NO_ORIENTATION: len(frames) > 1 and positions is None,
    }
    return replace(
        image,
        unit="hu" if is_section and scanner.is_hounsfield(first) else "grey",
        calibration=scanner.scanco_calibration(first),
        acquisition=scanner.acquisition(first) | facts,
        notes=tuple(note for note, holds in notes.items() if holds),
    )


def _common_pixel_size(frames: Sequence[Frame]) -> np.ndarray | None:
    sizes = np.array([_or_zero(frame.pixel_size("PixelSpacing")) for frame in frames])
    if not np.allclose(sizes, sizes[0], rtol=1e-3):
        raise InputError("Its slices differ in pixel size. Export one reconstruction alone.")
    return sizes[0]


def _or_zero(size: np.ndarray | None) -> np.ndarray:
    return np.zeros(2) if size is None else size


def _read_voxels(frames: Sequence[Frame], as_labels: bool) -> np.ndarray:
    if len({frame.dtype for frame in frames}) > 1:
        raise InputError("Its slices differ in bit depth. Export the series again.")
    voxels = allocate((len(frames), *frames[0].shape), frames[0].dtype)
    slices_by_file = defaultdict(list)
    for index in sorted(range(len(frames)), key=lambda index: frames[index].index):
        slices_by_file[frames[index].path].append(index)

    def fill(slices: list[int]) -> None:
        for index, pixels in zip(slices, read_pixels([frames[index] for index in slices], as_labels), strict=True):
            voxels[index] = pixels

    thread_map(fill, slices_by_file.values())
    if as_labels:
        return voxels
    return rescale(voxels, *np.transpose([frame.rescaling for frame in frames]))


def _uneven_depths(frames: Sequence[Frame], positions: np.ndarray) -> np.ndarray | None:
    """The slices' distances from the first, or None if they are evenly spaced."""
    offsets = positions - positions[0]
    span = np.linalg.norm(offsets[-1])
    depths = offsets @ offsets[-1] / (span or 1)
    gaps = np.diff(depths)
    if gaps.min() <= 0.01 * gaps.mean():
        raise InputError("Several of its slices lie at the same position. Export one phase or energy alone.")
    pixel = _or_zero(frames[0].pixel_size("PixelSpacing")).min() or np.inf
    if np.abs(offsets - np.outer(depths, offsets[-1] / span)).max() > pixel / 2:
        raise InputError("Its slices do not lie along one line. Export one reconstruction alone.")
    # Even slices whose positions have few digits stray from their places by no more than their steps differ.
    coarse_rounding = np.ptp(gaps) if np.ptp(gaps) <= min(_COARSEST_ROUNDING * gaps.min(), _ONE_DECIMAL) else 0
    stray = np.abs(depths - np.linspace(0, span, len(depths))).max()
    return None if stray <= max(_ROUNDING * gaps.mean(), coarse_rounding) else depths


def _usual_step(gaps: np.ndarray) -> float:
    return float(np.quantile(gaps, 0.25, method="lower"))


def _check_gaps(frames: Sequence[Frame], gaps: np.ndarray, may_fill: bool) -> None:
    """Thick slices cover a wide step, so only what lies between them is missing."""
    step = _usual_step(gaps)
    thickness = np.array([max(step, frame.length("SliceThickness") or 0) for frame in frames])
    covered = np.maximum(thickness[:-1], thickness[1:])
    widths, missing = gaps / covered, (gaps - covered).clip(0).sum()
    worst = widths.argmax()
    fault = (
        f"Slices are missing: they are {step:.3g} mm apart, but {gaps[worst]:.3g} mm after "
        f"slice {worst + 1} of {len(frames)}. Copy the whole series again"
    )
    if widths[worst] > WIDEST_GAP_IN_SLICES + _ROUNDING or missing > MOST_MISSING_SHARE * gaps.sum():
        raise InputError(f"{fault}.")
    if widths[worst] > _NARROWEST_GAP_IN_SLICES and not may_fill:
        raise InputError(f"{fault}, or let --fill-gaps interpolate the scan, which can shift its results.")


def _resample_slices(image: Image, depths: np.ndarray) -> Image:
    gaps = np.diff(depths)
    even = np.linspace(0, depths[-1], round(depths[-1] / _usual_step(gaps)) + 1)
    voxels = allocate((len(even), *image.shape[1:]), image.voxels.dtype)
    positions = np.interp(even, depths, np.arange(len(depths)))
    for plane, position in zip(voxels, positions.round(0 if distinct_values(image.voxels, 2) else 3), strict=True):
        weight = position % 1
        mixed = image.voxels[int(position)] * (1 - weight) + image.voxels[int(np.ceil(position))] * weight
        plane[...] = mixed if voxels.dtype.kind == "f" else np.rint(mixed)
    note = (
        f"Slices are missing or uneven, from {gaps.min():.3g} to {gaps.max():.3g} mm apart. "
        f"They were interpolated to {even[1]:.3g} mm."
    )
    return replace(image, voxels=voxels, spacing=(*image.spacing[:2], even[1]), notes=(*image.notes, note))
