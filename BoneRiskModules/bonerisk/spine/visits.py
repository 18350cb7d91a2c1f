"""The order of visits, and how vertebrae change between them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from bonerisk.errors import InputError
from bonerisk.io.landmarks.record import Landmarks
from bonerisk.spine.geometry import endplates, heights, median
from bonerisk.spine.spines import Spines

# A new fracture has lost both this fraction and, where the size is known, this much of one height.
INCIDENT_LOSS, INCIDENT_MM = 0.20, 4.0
UNORDERED = "The visits' names do not give their order. List them from first to last with --visits."
_BASELINE_WORDS = ("baseline", "base", "bl")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:]+)?")
_NUMBERED = re.compile(r"(\D*?)(\d+(?:\.\d+)?)(\D*)")


def baselines(annotations: Sequence[Landmarks], given: Sequence[str] = ()) -> np.ndarray | None:
    """For each annotation, the index of that subject's first visit by the same reader. None if that is not clear."""
    series: dict[tuple[str, str], list[int]] = {}
    for index, item in enumerate(annotations):
        series.setdefault((item.subject, item.fields.get("reader", "")), []).append(index)
    firsts = np.arange(len(annotations))
    for members in series.values():
        visits = [annotations[index].fields.get("visit", "") for index in members]
        if (first := first_visit(visits, given)) is None:
            return None
        later = [index for index, visit in zip(members, visits, strict=True) if visit != first]
        firsts[later] = members[visits.index(first)]
    return firsts


def at_first_visit(annotations: Sequence[Landmarks], given: Sequence[str] = ()) -> list[bool]:
    """Whether each annotation is of its subject's first visit, whoever read it."""
    visits: dict[str, set[str]] = {}
    for item in annotations:
        visits.setdefault(item.subject, set()).add(item.fields.get("visit", ""))
    firsts = {subject: first_visit(names, given) for subject, names in visits.items()}
    if None in firsts.values():
        raise InputError(f"Training and validation take each person's first visit. {UNORDERED}")
    return [item.fields.get("visit", "") == firsts[item.subject] for item in annotations]


def first_visit(visits: Iterable[str], given: Sequence[str] = ()) -> str | None:
    """The earliest of one person's visits: by `given`, or the one called baseline, or by date or number."""
    names, order = sorted(set(visits)), [name.casefold() for name in given]
    if len(names) == 1:
        return names[0]
    if order:
        if unlisted := [name for name in names if name.casefold() not in order]:
            raise InputError(f"--visits does not list the visit {unlisted[0]!r}. Add it.")
        return min(names, key=lambda name: order.index(name.casefold()))
    if len(named := [name for name in names if name.casefold() in _BASELINE_WORDS]) == 1:
        return named[0]
    if all(map(_DATE.fullmatch, names)):
        return names[0]
    numbered = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(numbered) == len(names) and len({(match[1].casefold(), match[3].casefold()) for match in numbered}) == 1:
        return min(numbered, key=lambda match: float(match[2]))[0]
    return None


def changes(spines: Spines, firsts: np.ndarray) -> dict[str, np.ndarray]:
    """Columns (spine, level) of height lost since the first visit, NaN at that visit itself.

    Two images never have quite the same magnification, so the later one is scaled to the first by what
    fractures spare most: the endplates' lengths and the posterior heights.
    """
    walls = heights(spines.points)
    yardsticks = np.hstack([*map(abs, endplates(spines.points)), walls[..., 2]])
    lost = walls[firsts] - walls * median(yardsticks[firsts] / yardsticks)[:, None, None]
    lost[firsts == np.arange(len(firsts))] = np.nan
    fractions, in_mm = (lost / walls[firsts]).round(6), spines.in_mm[firsts, None, None]
    new = ((fractions >= INCIDENT_LOSS) & (~in_mm | (lost.round(6) >= INCIDENT_MM))).any(axis=-1)
    return {
        "lost_fraction": fractions.max(axis=-1),
        "lost_mm": np.where(in_mm, lost, np.nan).max(axis=-1),
        "incident": np.where(np.isnan(lost).any(axis=-1), np.nan, new),
    }
