"""Slicer's markups files, .mrk.json and the older .fcsv. Positions are turned into LPS and mm on reading."""

import csv
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bonerisk.errors import InputError
from bonerisk.io.landmarks.record import Landmarks, from_labelled_points, from_ordered_points
from bonerisk.io.names import extension, subject_names
from bonerisk.io.tables.sheets import read_text

Frame = Literal["LPS", "RAS"]
# Words in a control point's description: nobody has checked it yet; its image has no pixel size.
PROPOSED, UNSCALED = "proposed", "unscaled"

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
)
_TO_LPS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}
_FCSV_FRAMES = {"0": "RAS", "1": "LPS"}
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
# Slicer 5 writes a status after the named columns, and keeps the old position of a point that is not placed.
_FCSV_PLACED = "2"
_MM_IN = {"mm": 1.0, "um": 1e-3}
_UNPLACED = (math.nan,) * 3
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError, csv.Error)


@dataclass(frozen=True, eq=False)
class Markup:
    """A list of points, a curve, a box or the like.

    `positions` is (point, 3) in LPS and mm, NaN where a point is not placed. `entry` is the markup as a
    .mrk.json file has it, and `to_lps` the factors that turn its own coordinates into LPS and mm.
    """

    kind: str
    labels: Sequence[str]
    positions: np.ndarray
    descriptions: Sequence[str]
    to_lps: np.ndarray = field(default_factory=lambda: np.ones(3))
    entry: Mapping[str, Any] = field(default_factory=dict)


def read_markups(path: Path | str) -> list[Markup]:
    """Every markup in a .mrk.json or .fcsv file."""
    path = Path(path)
    text = read_text(path)
    try:
        if extension(path) == ".fcsv":
            return [_fcsv_markup(text, path)]
        return [_json_markup(entry, path) for entry in json.loads(text)["markups"]]
    except _DAMAGE:
        raise InputError(f"{path.name} is damaged or is not a markups file. Save it again from Slicer.") from None


def landmarks_in_markups(path: Path, levels: Sequence[str] | None) -> Landmarks:
    """The one spine that a file's point lists mark, named after the file."""
    markups = [markup for markup in read_markups(path) if markup.kind == "Fiducial"]
    if not any(markup.labels for markup in markups):
        raise InputError(f"{path.name} holds no points.")
    return gather_landmarks(subject_names([path])[0], markups, levels)


def gather_landmarks(subject: str, markups: Iterable[Markup], levels: Sequence[str] | None = None) -> Landmarks:
    """The spine that lists of points mark. A point that is only proposed counts as not placed."""
    points, unit = [], "mm"
    for markup in markups:
        for label, position, description in zip(markup.labels, markup.positions, markup.descriptions, strict=True):
            words = description.split()
            points.append((label, position * math.nan if PROPOSED in words else position))
            unit = "" if UNSCALED in words else unit
    landmarks = from_labelled_points(subject, points, unit)
    if landmarks.levels:
        return landmarks
    return from_ordered_points(subject, np.reshape([position for _, position in points], (-1, 3)), levels, unit)


def markups_text(landmarks: Landmarks, frame: Frame = "LPS") -> str:
    """The content of a .mrk.json file."""
    points = [
        {"id": str(number), "label": label, "description": _description(landmarks)}
        | ({"position": position, "positionStatus": "defined"} if position else {"positionStatus": "undefined"})
        for number, (label, position) in enumerate(_in_frame(landmarks, frame), 1)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": frame, "coordinateUnits": "mm", "controlPoints": points}
    return json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=1) + "\n"


def fcsv_text(landmarks: Landmarks, frame: Frame = "LPS") -> str:
    """The content of a .fcsv file."""
    lines = ["# Markups fiducial file version = 5.0", f"# CoordinateSystem = {frame}", f"# columns = {_FCSV_COLUMNS}"]
    for number, (label, position) in enumerate(_in_frame(landmarks, frame), 1):
        x, y, z = position or (0, 0, 0)
        status = _FCSV_PLACED if position else "0"
        lines.append(f"{number},{x},{y},{z},0,0,0,1,1,1,0,{label},{_description(landmarks)},,{status},0")
    return "\n".join(lines) + "\n"


def _description(landmarks: Landmarks) -> str:
    return "" if landmarks.unit else UNSCALED


def _in_frame(landmarks: Landmarks, frame: Frame) -> list[tuple[str, list[float] | None]]:
    turned = replace(landmarks, points=landmarks.in_3d() * _TO_LPS[frame] + 0.0)
    return [(label, None if np.isnan(point).any() else point.tolist()) for label, point in turned.labelled_points()]


def _json_markup(entry: Mapping[str, Any], path: Path) -> Markup:
    unit = entry.get("coordinateUnits", "mm")
    # A unit may also be a DICOM code: value, scheme, meaning.
    unit = unit[0] if isinstance(unit, list) else unit
    if unit not in _MM_IN:
        raise InputError(f"{path.name} has coordinates in {str(unit)[:20]!r}. Save it in mm.")
    to_lps = _to_lps(entry.get("coordinateSystem", "LPS"), path) * _MM_IN[unit]
    points = entry.get("controlPoints", [])
    positions = [
        _position(point["position"])
        if point.get("position") and point.get("positionStatus", "defined").strip().lower() == "defined"
        else _UNPLACED
        for point in points
    ]
    labels, descriptions = ([str(point.get(key) or "") for point in points] for key in ("label", "description"))
    kind = entry.get("type", "Fiducial")
    return Markup(kind, labels, np.reshape(positions, (-1, 3)) * to_lps, descriptions, to_lps, entry)


def _fcsv_markup(text: str, path: Path) -> Markup:
    settings = {key.lower(): value for key, value in re.findall(r"^# *(\w+) *= *(.*)", text, re.MULTILINE)}
    # Files from before the header had this line are RAS.
    frame = settings.get("coordinatesystem", "RAS").strip(", \t")
    to_lps = _to_lps(_FCSV_FRAMES.get(frame, frame), path)
    names = [name.strip().lower() for name in settings.get("columns", _FCSV_COLUMNS).strip(", \t").split(",")]
    labels, positions, descriptions = [], [], []
    for cells in csv.reader(line for line in text.split("\n") if line.strip(", \t") and not line.startswith("#")):
        row = dict(zip([*names, "status"], map(str.strip, cells), strict=False))
        coordinates = [row[axis] for axis in "xyz"]
        placed = any(coordinates) and (row.get("status") or _FCSV_PLACED) == _FCSV_PLACED
        positions.append(_position(coordinates) if placed else _UNPLACED)
        labels.append(row["label"])
        descriptions.append(row.get("desc", ""))
    return Markup("Fiducial", labels, np.reshape(positions, (-1, 3)) * to_lps, descriptions, to_lps)


def _position(coordinates: Sequence[Any]) -> Sequence[float]:
    if isinstance(coordinates, str):
        raise TypeError(coordinates)
    x, y, z = map(float, coordinates)
    return (x, y, z) if math.isfinite(x + y + z) else _UNPLACED


def _to_lps(frame: str, path: Path) -> np.ndarray:
    if frame.upper() not in _TO_LPS:
        raise InputError(f"{path.name} has the coordinate system {frame[:20]!r}. Save it as LPS or RAS.")
    return np.array(_TO_LPS[frame.upper()], float)
