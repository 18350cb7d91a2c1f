"""Reading and writing landmarks in the format that a file's name says."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bonerisk.errors import InputError
from bonerisk.io.atomic import atomic
from bonerisk.io.landmarks.markups import Frame, fcsv_text, landmarks_in_markups, markups_text
from bonerisk.io.landmarks.record import Landmarks, parse_levels
from bonerisk.io.landmarks.table import landmark_rows, read_landmark_table
from bonerisk.io.landmarks.tps import read_tps, tps_text
from bonerisk.io.names import extension
from bonerisk.io.records import write_table

# Of the files that hold landmarks and nothing else; tables can be anything.
LANDMARK_SUFFIXES = (".json", ".fcsv", ".tps")


def read_landmarks(
    path: Path | str, spacing: Sequence[float] | None = None, levels: str | None = None
) -> list[Landmarks]:
    """Every annotation in a table, a .mrk.json, .fcsv or TPS file.

    Parameters
    ----------
    spacing
        The mm in one unit of the coordinates: one size, or one an axis. A table or TPS file that says mm keeps
        its own. Markups do not, since Slicer says mm of any picture's pixels.
    levels
        Which vertebrae a file without labels holds, such as "L1-L4".
    """
    path, named = Path(path), parse_levels(levels) if levels else None
    match extension(path):
        case ".json" | ".fcsv":
            annotations = [landmarks_in_markups(path, named)]
            annotations = [replace(item, unit="") for item in annotations] if spacing else annotations
        case ".tps":
            annotations = read_tps(path, named, scaled=spacing is None)
        case _:
            annotations = read_landmark_table(path)
    return [_in_mm(item, spacing) if spacing and not item.unit else item for item in annotations]


def write_landmarks(path: Path | str, annotations: Sequence[Landmarks], frame: Frame = "LPS") -> None:
    """Write a .csv table or a .tps file of any number of annotations, or a .mrk.json or .fcsv file of one."""
    path = Path(path)
    match extension(path):
        case ".csv":
            write_table(path, landmark_rows(annotations))
            return
        case ".tps":
            text = tps_text(annotations)
        case ".json" | ".fcsv" as suffix if len(annotations) == 1:
            text = (fcsv_text if suffix == ".fcsv" else markups_text)(annotations[0], frame)
        case _:
            raise InputError(f"Cannot write {path.name}. Use .csv or .tps or, for one spine, .mrk.json or .fcsv.")
    with atomic(path) as partial:
        partial.write_bytes(text.encode())


def _in_mm(landmarks: Landmarks, spacing: Sequence[float]) -> Landmarks:
    third = landmarks.points[..., 2:][np.isfinite(landmarks.points[..., 2:])]
    if len(spacing) == 2 and third.size and np.ptp(third):
        raise InputError(f"The points of {landmarks.title} are in 3D. Give --spacing three sizes: x,y,z.")
    sizes = np.array([*spacing, spacing[-1], spacing[-1]][: landmarks.points.shape[-1]])
    return replace(landmarks, points=landmarks.points * sizes, unit="mm")
