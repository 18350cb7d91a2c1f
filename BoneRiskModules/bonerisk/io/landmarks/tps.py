"""TPS files, as tpsDig, geomorph and Morpho exchange them.

The format has no labels, so what we write names the levels in each specimen's comment.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from urllib.parse import parse_qsl, urlencode

import numpy as np

from bonerisk.errors import InputError
from bonerisk.io.landmarks.record import Landmarks, from_ordered_points, level_span, parse_levels
from bonerisk.io.names import subject_names
from bonerisk.io.tables.sheets import read_text

_KEYWORD = re.compile(r"([a-z]+3?) *= *(.*)", re.IGNORECASE)
# What tpsDig writes for a skipped point, on every axis.
_SKIPPED = -1.0
_KEPT_FIELDS = ("visit", "reader", "sex")


@dataclass
class _Specimen:
    line: int
    count: int
    axes: int
    points: list[list[float]] = field(default_factory=list)
    keywords: dict[str, str] = field(default_factory=dict)


def read_tps(path: Path, levels: Sequence[str] | None, scaled: bool = True) -> list[Landmarks]:
    """The file's specimens. SCALE is applied if `scaled`, but names no unit."""
    specimens = _specimens(path)
    if not specimens:
        raise InputError(f"{path.name} is not a TPS file: it has no LM= line.")
    stem = subject_names([path])[0]
    # tpsDig counts specimens from 0. Taken for subjects, those numbers would match a cohort's wrong rows.
    if all(specimen.keywords.get("ID") == str(number) for number, specimen in enumerate(specimens)):
        for specimen in specimens:
            if specimen.keywords.get("IMAGE"):
                del specimen.keywords["ID"]
    return [
        _landmarks(specimen, f"{stem}_{number}" if len(specimens) > 1 else stem, levels, scaled, path)
        for number, specimen in enumerate(specimens, 1)
    ]


def tps_text(annotations: Sequence[Landmarks]) -> str:
    """The content of a TPS file, with a specimen for each annotation."""
    lines = []
    for item in annotations:
        points = item.points.reshape(-1, item.points.shape[-1])
        points = np.where(np.isnan(points).any(axis=1, keepdims=True), _SKIPPED, points)
        facts = {"levels": level_span(item.levels), "unit": item.unit} | {n: item.fields.get(n) for n in _KEPT_FIELDS}
        lines += [
            f"{'LM3' if points.shape[1] == 3 else 'LM'}={len(points)}",
            *(" ".join(map(repr, point)) for point in points.tolist()),
            f"ID={' '.join(item.subject.split())}",
            f"COMMENT={urlencode({name: value for name, value in facts.items() if value}, safe=',')}",
        ]
    return "\n".join(lines) + "\n"


def _specimens(path: Path) -> list[_Specimen]:
    specimens: list[_Specimen] = []
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        keyword = _KEYWORD.fullmatch(line)
        try:
            if keyword and keyword[1].upper() in ("LM", "LM3"):
                specimens.append(_Specimen(number, int(keyword[2]), 3 if keyword[1].endswith("3") else 2))
            elif not line or not specimens or line.startswith("#"):
                continue
            elif keyword:
                specimens[-1].keywords[keyword[1].upper()] = keyword[2]
            # Coordinates after CURVES= or OUTLINES= are no landmarks.
            elif not specimens[-1].keywords.keys() & {"CURVES", "OUTLINES"}:
                specimens[-1].points.append(_point(line, specimens[-1].axes))
        except ValueError:
            raise InputError(f"Line {number} of {path.name} is neither a point nor a TPS keyword.") from None
    return specimens


def _point(line: str, axes: int) -> list[float]:
    point = [_number(word) for word in line.split()]
    if len(point) != axes:
        raise ValueError(line)
    return point if math.isfinite(sum(point)) and point != [_SKIPPED] * axes else [np.nan] * axes


def _number(word: str) -> float:
    """TPS programs write the decimal mark of the machine's language, and no thousands separator."""
    return np.nan if word.upper() == "NA" else float(word.replace(",", "."))


def _landmarks(specimen: _Specimen, unnamed: str, levels: Sequence[str] | None, scaled: bool, path: Path) -> Landmarks:
    keywords, where = specimen.keywords, f"The specimen at line {specimen.line} of {path.name}"
    if len(specimen.points) != specimen.count:
        raise InputError(f"{where} announces {specimen.count} points and has {len(specimen.points)}.")
    try:
        scale = _number(keywords.get("SCALE") or "1") if scaled else 1.0
    except ValueError:
        scale = np.nan
    if not 0 < scale < np.inf:
        raise InputError(f"{where} has a SCALE that is not a positive number.")
    facts = dict(parse_qsl(keywords.get("COMMENT", "")))
    image = PureWindowsPath(keywords.get("IMAGE", "")).stem
    landmarks = from_ordered_points(
        keywords.get("ID") or image or unnamed,
        np.reshape(specimen.points, (-1, specimen.axes)) * scale,
        parse_levels(facts["levels"]) if "levels" in facts else levels,
        "mm" if facts.get("unit") == "mm" else "",
    )
    return replace(landmarks, fields={name: facts[name] for name in _KEPT_FIELDS if name in facts})
