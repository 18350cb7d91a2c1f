"""Six-point vertebral landmarks, and how their points are named."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import numpy as np

from bonerisk.errors import InputError

LEVELS = (*(f"T{number}" for number in range(1, 13)), *(f"L{number}" for number in range(1, 6)))
# Superior or inferior endplate; anterior, middle or posterior.
POINTS = ("sa", "sm", "sp", "ia", "im", "ip")
SA, SM, SP, IA, IM, IP = range(6)
POINT_NAMES = tuple(f"{plate} {place}" for plate in ("upper", "lower") for place in ("anterior", "middle", "posterior"))
# With the subject, these tell two annotations apart.
ANNOTATION_COLUMNS = ("visit", "reader", "image")

_LEVEL = re.compile(r"(t|th|d|l)[\s_.-]*0?(\d{1,2})", re.IGNORECASE | re.ASCII)
_OTHER_LEVEL = re.compile(r"c[\s_.-]*0?[1-7]|s[\s_.-]*0?[1-5]|l[\s_.-]*0?6|(t|th|d)[\s_.-]*13", _LEVEL.flags)
_LABEL = re.compile(rf"(?P<level>{_LEVEL.pattern})[\s_.:-]*(?P<point>[si][amp])", _LEVEL.flags)


@dataclass(frozen=True, eq=False)
class Landmarks:
    """One annotation of one spine.

    Attributes
    ----------
    levels
        Its vertebrae, from the head down. There may be gaps.
    points
        (level, point, axis), in the order of `POINTS`, with NaN for a point that is not placed. Markups
        have three axes, in LPS. Tables and TPS files keep their own two or three.
    unit
        "mm", or "" where the file does not say.
    fields
        What holds for the whole spine, such as `visit`, `reader` and `sex`.
    level_fields
        By level, the other cells of a table's row.
    problems
        By level as the file spells it, why a vertebra could not be read.
    other_levels
        The vertebrae of a table that lie beyond T1 to L5, such as C7. Their points are not kept.
    """

    subject: str
    levels: tuple[str, ...]
    points: np.ndarray
    unit: str = ""
    fields: Mapping[str, str] = field(default_factory=dict)
    level_fields: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    problems: Mapping[str, str] = field(default_factory=dict)
    other_levels: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return " ".join(filter(None, [self.subject, self.fields.get("visit"), self.fields.get("reader")]))

    def vertebra(self, level: str) -> np.ndarray:
        """A level's six points, all NaN if it is not there."""
        if level not in self.levels:
            return np.full(self.points.shape[1:], np.nan)
        return self.points[self.levels.index(level)]

    def at(self, levels: Sequence[str]) -> Self:
        """Exactly these levels, of which those that are not there have no points."""
        points = np.array([self.vertebra(level) for level in levels])
        return replace(self, levels=tuple(levels), points=points, other_levels=())

    def in_3d(self) -> np.ndarray:
        """The points, with a third coordinate of 0 if they have none: where Slicer shows a 2D image."""
        return np.pad(self.points, [(0, 0), (0, 0), (0, 3 - self.points.shape[-1])])

    def labelled_points(self) -> list[tuple[str, np.ndarray]]:
        labels = point_labels(self.levels)
        return list(zip(labels, self.in_3d().reshape(-1, 3), strict=True))


def point_label(level: str, point: str) -> str:
    """The label of a control point, such as L1-SA."""
    return f"{level}-{point.upper()}"


def point_labels(levels: Iterable[str]) -> list[str]:
    return [point_label(level, point) for level in levels for point in POINTS]


def parse_level(text: str) -> str | None:
    """A level's usual name, from spellings such as l1, Th12 and T 04."""
    match = _LEVEL.fullmatch(text.strip())
    level = match and ("L" if match[1].upper() == "L" else "T") + str(int(match[2]))
    return level if level in LEVELS else None


def is_other_level(text: str) -> bool:
    """Whether it names a real vertebra beyond T1 to L5, and so is no misspelling."""
    return bool(_OTHER_LEVEL.fullmatch(text.strip()))


def parse_levels(text: str) -> tuple[str, ...]:
    """Levels from the head down, from ranges and lists such as L1-L4 and T12,L1."""
    levels: set[str] = set()
    for part in text.split(","):
        ends = [parse_level(end) for end in re.split(r"(?<=\d)\s*[-–:]\s*", part.strip())]
        if None in ends or len(ends) > 2:
            raise InputError(f"Give the levels as a range within T1-L5, such as L1-L4, not {text[:40]!r}.")
        first, last = (pick(LEVELS.index(end) for end in ends if end) for pick in (min, max))
        levels.update(LEVELS[first : last + 1])
    return tuple(sorted(levels, key=LEVELS.index))


def level_span(levels: Sequence[str]) -> str:
    """The text that `parse_levels` turns back into `levels`."""
    unbroken = len(levels) > 1 and LEVELS.index(levels[-1]) - LEVELS.index(levels[0]) + 1 == len(levels)
    return f"{levels[0]}-{levels[-1]}" if unbroken else ",".join(levels)


@lru_cache(maxsize=1024)
def parse_label(label: str) -> tuple[str, int] | None:
    """The level and the index in `POINTS` that a control point's label names."""
    match = _LABEL.fullmatch(label.strip())
    if not match or not (level := parse_level(match["level"])):
        return None
    return level, POINTS.index(match["point"].lower())


def from_labelled_points(subject: str, points: Iterable[tuple[str, np.ndarray]], unit: str = "mm") -> Landmarks:
    """Gather 3D points by their labels, so that one which is missing or out of order never shifts the others.

    Points with other labels are ignored. A label that is placed twice counts as not placed.
    """
    placed: dict[str, dict[int, list[np.ndarray]]] = {}
    for label, position in points:
        if named := parse_label(label):
            positions = placed.setdefault(named[0], {}).setdefault(named[1], [])
            if all(map(math.isfinite, position)):
                positions.append(position)
    levels = tuple(sorted(placed, key=LEVELS.index))
    gathered, problems = np.full((len(levels), len(POINTS), 3), np.nan), {}
    for row, level in enumerate(levels):
        for point, positions in placed[level].items():
            if len(positions) == 1:
                gathered[row, point] = positions[0]
            elif positions:
                problems[level] = f"{len(positions)} points are labelled {point_label(level, POINTS[point])}."
    return Landmarks(subject, levels, gathered, unit, problems=problems)


def from_ordered_points(subject: str, points: np.ndarray, levels: Sequence[str] | None, unit: str) -> Landmarks:
    """Points without labels: six a level, in the order of `POINTS`. A wrong count gives no points at all."""
    if not levels:
        raise InputError(
            f"The points of {subject} do not name their vertebrae. Label them L1-SA, L1-SM ... L4-IP or, if they "
            "run from the top down in the order SA, SM, SP, IA, IM, IP, give the levels with --levels L1-L4."
        )
    shape = (len(levels), len(POINTS), points.shape[-1])
    if len(points) == len(levels) * len(POINTS):
        return Landmarks(subject, tuple(levels), points.reshape(shape), unit)
    problem = f"There are {len(points)} unlabelled points, and {level_span(levels)} takes {len(levels) * len(POINTS)}."
    return Landmarks(subject, tuple(levels), np.full(shape, np.nan), unit, problems=dict.fromkeys(levels, problem))
