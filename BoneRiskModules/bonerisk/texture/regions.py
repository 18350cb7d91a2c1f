"""A scan's regions, from a mask, from markups or from vertebral landmarks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io import read_header, read_mask
from bonerisk.io.landmarks import Landmarks, Markup, parse_label, parse_levels, read_landmarks, read_markups
from bonerisk.io.names import extension
from bonerisk.io.sources import identify
from bonerisk.io.tables.sheets import TABLE_SUFFIXES
from bonerisk.texture.outlines import Outline, from_box, from_corners, from_vertebra
from bonerisk.texture.planes import Region

_LUMBAR = ("L1", "L2", "L3", "L4")
_CURVE_STEPS = 16


def read_regions(scan: Scan, image: Image, levels: str | None, segment: str | None) -> dict[str, Callable[[], Region]]:
    """For each vertebral level, or for "" if there is but one region, a call that gives it or says what is wrong."""
    path = scan.files.get("region") or scan.files.get("mask")
    if path is None:
        if scan.fields.get("region") == "auto":
            raise InputError("A radiograph's region is not found automatically. Name a file, or write all.")
        return {"": lambda: None}
    if extension(path) in (".json", ".fcsv"):
        markups = read_markups(path)
        if not any(parse_label(label) for markup in markups for label in markup.labels):
            return {"": lambda: _as_drawn(_outline(markups, path), scan.files["image"], image)}
    elif extension(path) not in (*TABLE_SUFFIXES, ".tps"):
        return {"": partial(read_mask, path, image, segment)}

    spine = _spine_of(scan, path, levels)
    asked = scan.fields.get("level") or levels
    wanted = parse_levels(asked) if asked else [level for level in _LUMBAR if level in spine.levels]
    if not wanted:
        raise InputError(f"{path.name} marks none of L1 to L4. Name the vertebrae with --levels.")

    def vertebra(level: str) -> Outline:
        outline = from_vertebra(spine, level, image)
        return outline if spine.points.shape[-1] == 2 else _as_drawn(outline, scan.files["image"], image)

    return {level: partial(vertebra, level) for level in wanted}


def _as_drawn(outline: Outline, path: Path, image: Image) -> Outline:
    """Move markups from the image as Slicer shows it to the image as it was read.

    Slicer knows nothing of --spacing, and shows a DICOM radiograph at the detector's scale.
    """
    source = image.acquisition.get("spacing_source")
    if source != "user" and "magnification" not in image.acquisition:
        return outline
    shown = read_header(path)
    if identify(path)[0] == "DICOM":
        magnification = float(shown.acquisition.get("magnification", 1))
        shown = replace(shown, spacing=tuple(np.multiply(shown.spacing, (magnification, magnification, 1))))
    # A picture without a size may have been given its true one in Slicer. If not, the points lie far outside.
    centre = image.indices(outline.points.mean(axis=0))[1:]
    if not shown.has_spacing and (centre < image.shape[1:]).all():
        return outline
    return replace(outline, points=image.points(shown.indices(outline.points)))


def _outline(markups: Sequence[Markup], path: Path) -> Outline:
    if len(markups) != 1:
        raise InputError(f"{path.name} holds {len(markups)} markups. Save the region's alone.")
    (markup,) = markups
    points = markup.positions[np.isfinite(markup.positions).all(axis=1)]
    if markup.kind == "Fiducial":
        return from_corners(points)
    if markup.kind == "ClosedCurve" and len(points) >= 3:
        return Outline(_spline(points))
    if markup.kind == "ROI":
        try:
            box = from_box(*(np.array(markup.entry[key], float) for key in ("center", "size", "orientation")))
            return replace(box, points=box.points * markup.to_lps)
        except (KeyError, TypeError, ValueError):
            raise InputError(f"The box in {path.name} is damaged. Save it again from Slicer.") from None
    raise InputError(f"{path.name} is no region. Draw four corners, a box, or a closed curve of three points or more.")


def _spline(points: np.ndarray) -> np.ndarray:
    """The smooth closed curve through the points. A markups file keeps only these."""
    from scipy.interpolate import CubicSpline

    curve = CubicSpline(np.arange(len(points) + 1), np.vstack([points, points[0]]), bc_type="periodic")
    return curve(np.arange(_CURVE_STEPS * len(points)) / _CURVE_STEPS)


def _spine_of(scan: Scan, path: Path, levels: str | None) -> Landmarks:
    state = path.stat()
    by_subject = _spines(path, levels, (state.st_size, state.st_mtime_ns))
    # Markups are one spine's whatever their file is called. A table may hold a whole study.
    own = next(iter(by_subject.values())) if extension(path) in (".json", ".fcsv") else by_subject.get(scan.subject, [])
    for column in ("visit", "reader"):
        if scan.fields.get(column):
            own = [spine for spine in own if spine.fields.get(column, scan.fields[column]) == scan.fields[column]]
    if len(own) != 1:
        remedy = "Add visit or reader to the cohort table." if own else "The subject must be named alike in both."
        raise InputError(f"{path.name} holds {len(own) or 'no'} sets of landmarks for {scan.title}. {remedy}")
    return own[0]


@lru_cache(maxsize=1)
def _spines(path: Path, levels: str | None, _version: tuple[int, int]) -> dict[str, list[Landmarks]]:
    """Read once for all the scans that share a table."""
    by_subject: dict[str, list[Landmarks]] = {}
    for spine in read_landmarks(path, levels=levels):
        by_subject.setdefault(spine.subject, []).append(spine)
    return by_subject
