"""Heights, ratios, grades and curvature of spines. It takes numpy alone, so a form can call it as a point moves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bonerisk import __version__
from bonerisk.errors import InputError
from bonerisk.io.landmarks.record import LEVELS, Landmarks, level_span, parse_levels
from bonerisk.spine import builtin, ratios
from bonerisk.spine.batches import Mapper, batches
from bonerisk.spine.doubts import facing_doubts, placement_doubts, scale_doubts
from bonerisk.spine.geometry import PLACES, endplates, heights, level_indices, wedge_angles
from bonerisk.spine.placement import as_placed, certain_loss, middle_factor
from bonerisk.spine.ratios import Normals
from bonerisk.spine.settings import MorphometrySettings
from bonerisk.spine.spines import Spines, upright
from bonerisk.spine.visits import UNORDERED, baselines, changes

BEYOND = "Only T1 to L5 are measured."
_WHOLE_NUMBERS = ("grade", "fractured", "plain_grade", "plain_fractured", "eastell_grade", "mccloskey", "incident")
# A Cobb angle over fewer vertebrae than this is no curvature.
_SHORTEST_CURVE = 3
_CURVES = {"kyphosis": (parse_levels("T4-T12"), -1), "lordosis": (parse_levels("L1-L5"), 1)}


@dataclass(frozen=True, eq=False)
class Morphometry:
    """`values` holds a (spine, level) array for each column, over all of `LEVELS`, with NaN where undefined."""

    spines: Spines
    values: Mapping[str, np.ndarray]
    normals: Normals
    notes: Sequence[str]
    settings: MorphometrySettings
    version: str = __version__

    @cached_property
    def levels(self) -> tuple[str, ...]:
        """Those that were asked for. The others serve as neighbours only."""
        return parse_levels(self.settings.levels) if self.settings.levels else LEVELS

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """A row per vertebra: its identity and measures, then its table's other cells."""
        cells = {name: _cells(name, values) for name, values in self.values.items()}
        rows = []
        for spine, item in enumerate(self.spines.annotations):
            unit = "mm" if self.spines.in_mm[spine] else "unknown"
            for level, index in zip(item.levels, level_indices(item.levels), strict=True):
                if level in self.levels:
                    row = identity(item) | {"level": level} | {name: of[spine][index] for name, of in cells.items()}
                    row |= {"height_unit": unit, **self._remarks(spine, level, row)}
                    others = {**item.fields, **item.level_fields.get(level, {})}
                    rows.append(row | {name: cell for name, cell in others.items() if name not in row})
            rows += [
                identity(item) | {"level": n, "error": text} for n, text in item.problems.items() if n not in LEVELS
            ]
            if not self.settings.levels:
                rows += [identity(item) | {"level": name, "notes": BEYOND} for name in item.other_levels]
        return rows

    @cached_property
    def spine_rows(self) -> list[dict[str, Any]]:
        """A row per spine: its fractures and its curvature, then its cohort's cells."""
        curves = {name: _cobb_angles(self.spines.points, *curve) for name, curve in _CURVES.items()}
        rows = []
        for spine, item in enumerate(self.spines.annotations):
            verdicts = self.values["fractured"][spine]
            judged = np.isfinite(verdicts)
            row = identity(item) | {
                "vertebrae_judged": int(judged.sum()),
                "fractures": int(verdicts[judged].sum()) if judged.any() else None,
                "fractured_levels": " ".join(LEVELS[level] for level in np.flatnonzero(verdicts == 1)),
                "deformity_index": int(self.values["grade"][spine, judged].sum()) if judged.any() else None,
            }
            for name, angles in curves.items():
                row[f"{name}_deg"], row[f"{name}_levels"] = angles[spine]
            rows.append(row | {name: cell for name, cell in item.fields.items() if name not in row})
        return rows

    @property
    def headline(self) -> str:
        judged = [row for row in self.rows if row.get("fractured") is not None]
        broken, spines = [row for row in judged if row["fractured"]], len(self.spines.annotations)
        if not judged:
            text = "No vertebra has a verdict."
        elif spines > 1:
            people = len({item.subject for item in self.spines.annotations})
            text = f"Fractured: {len(broken):,} of the {len(judged):,} vertebrae of {spines:,} spines."
            if people < spines:
                text += f" Each reader and visit counts; subjects: {people:,}."
        elif broken:
            text = f"Fractured: {', '.join(map(_graded, broken))}."
        else:
            text = f"No fracture in {len(judged)} {'vertebrae' if len(judged) > 1 else 'vertebra'}."
        if spines == 1 and (others := [row for row in self.rows if row.get("fractured") is None]):
            text += f" Not judged: {', '.join(map(_graded, others))}."
        if "incident" in self.values:
            text += f" New or worse since the first visit: {sum(row.get('incident') == 1 for row in self.rows):,}."
        return text

    def captions(self, spine: int) -> list[str]:
        """For each of `LEVELS`, its name and any grade."""
        grades, kinds = self.values["grade"][spine], self.values["deformity"][spine]
        return [
            f"{level} {kind} {grade:.0f}" if grade > 0 else level
            for level, grade, kind in zip(LEVELS, grades, kinds, strict=True)
        ]

    def _remarks(self, spine: int, level: str, row: Mapping[str, Any]) -> dict[str, str]:
        if level in self.spines.faults[spine]:
            return {"notes": "", "error": self.spines.faults[spine][level]}
        if row["grade"] is None:
            return {"notes": self.spines.problem(spine, level), "error": ""}
        if row["fractured"] is None:
            note = f"{level} has no normal table, so it gets a grade and no verdict."
            if level == "L5":
                note += " Its posterior wall is normally short, which the plain grade can take for a crush."
            return {"notes": note, "error": ""}
        return {"notes": "", "error": ""}


def measure(
    landmarks: Landmarks | Sequence[Landmarks],
    settings: MorphometrySettings | None = None,
    controls: Sequence[Landmarks] = (),
    mapper: Mapper = map,
) -> Morphometry:
    """Measure and grade one spine or many.

    `controls` give the normal tables of the Eastell and McCloskey rules in place of the built-in ones.
    """
    annotations = [landmarks] if isinstance(landmarks, Landmarks) else landmarks
    settings = settings or MorphometrySettings()
    tables = _own_normals(controls, settings) if controls else builtin.normal_tables()
    parts, measures = zip(*mapper(partial(_grade_batch, settings.trust_facing), batches(annotations)), strict=True)
    spines, values = Spines.joined(parts), {name: np.concatenate([of[name] for of in measures]) for name in measures[0]}
    walls, normals, notes = heights(spines.points), Normals.of_each(tables, _sexes(annotations, settings.sex)), []
    # One's own controls were placed like these spines, so only the survey's tables need an allowance.
    if not controls:
        normals = as_placed(normals, middle_factor(walls, builtin.detector().normals))
    values |= _normal_rules(ratios.z_scores(walls, normals))
    values["body_angle_deg"], values["disc_angle_deg"] = wedge_angles(spines.points)

    firsts = baselines(annotations, settings.visits)
    if firsts is None:
        notes.append(f"No change between visits was measured. {UNORDERED}")
    elif (firsts != np.arange(len(firsts))).any():
        values |= changes(spines, firsts)
    if settings.levels:
        wanted = parse_levels(settings.levels)
        spines, kept = spines.within(wanted), np.isin(LEVELS, wanted)
        values = {name: np.where(kept, of, "" if of.dtype.kind == "U" else np.nan) for name, of in values.items()}
    if odd := set(_sexes(annotations)) - set(ratios.SEXES):
        notes.append(f"A sex of {min(odd)[:20]!r} is neither F nor M, so those spines have the normals of both sexes.")
    notes += [*facing_doubts(spines), *scale_doubts(spines), *placement_doubts(values)]
    return Morphometry(spines, values, normals, notes, settings)


def identity(item: Landmarks) -> dict[str, Any]:
    return {"subject": item.subject} | {name: item.fields[name] for name in ("visit", "reader") if name in item.fields}


def _graded(row: Mapping[str, Any]) -> str:
    return f"{row['level']} (grade {row['grade']} {row['deformity']})" if row.get("grade") else row["level"]


def _own_normals(controls: Sequence[Landmarks], settings: MorphometrySettings) -> dict[str, Normals]:
    tables = ratios.normals_by_sex(upright(controls, settings.trust_facing).points, _sexes(controls))
    if (most := tables[""].count.max()) < ratios.FEWEST_NORMALS:
        raise InputError(f"--normals takes {ratios.FEWEST_NORMALS} controls at a level, and no level has over {most}.")
    return tables


def _sexes(annotations: Sequence[Landmarks], default: str | None = None) -> list[str]:
    return [item.fields.get("sex") or default or "" for item in annotations]


def _grade_batch(trust_facing: bool, annotations: Sequence[Landmarks]) -> tuple[Spines, dict[str, np.ndarray]]:
    spines = upright(annotations, trust_facing)
    return spines, _grades(spines.points)


def _grades(points: np.ndarray) -> dict[str, np.ndarray]:
    walls, detector = heights(points), builtin.detector()
    loss = ratios.height_loss(walls)[0]
    plain, (verdict, margin) = ratios.genant_grade(loss), detector.judge(points)
    graded_loss, kind = certain_loss(walls, detector.normals)
    grade = np.where(np.isnan(verdict), ratios.genant_grade(graded_loss), verdict * np.maximum(plain, 1))
    by_name = zip(ratios.DEFORMITIES, np.moveaxis(ratios.height_ratios(walls), -1, 0), strict=True)
    crush = walls[..., 2:] / ratios.adjacent(walls[..., 2])
    return {
        "fractured": verdict,
        "grade": grade,
        "deformity": np.where(grade > 0, np.array(ratios.DEFORMITIES)[kind], ""),
        "height_loss": loss,
        **{f"{name}_ratio": values for name, values in by_name},
        "crush_ratio_above": crush[..., 0],
        "crush_ratio_below": crush[..., 1],
        **{f"{name}_height": walls[..., place] for place, name in enumerate(PLACES)},
        "detector_margin": margin,
        "middle_placement": np.where(np.isnan(verdict), np.nan, middle_factor(walls, detector.normals)[:, None]),
        "plain_grade": plain,
        "plain_fractured": np.minimum(plain, 1),
    }


def _normal_rules(z: np.ndarray) -> dict[str, np.ndarray]:
    mccloskey = ratios.mccloskey_type(z)
    return {
        "wedge_z": z[..., 0],
        "biconcave_z": z[..., 1],
        "crush_z": np.fmin(z[..., 2], z[..., 3]),
        "eastell_grade": ratios.eastell_grade(z),
        "mccloskey": np.minimum(mccloskey, 1),
        "mccloskey_type": np.array(["", *ratios.MCCLOSKEY_TYPES])[np.nan_to_num(mccloskey).astype(int)],
    }


def _cobb_angles(points: np.ndarray, levels: Sequence[str], sign: int) -> list[tuple[float | None, str]]:
    """From the upper endplate of the highest whole vertebra among `levels` to the lower one of the lowest."""
    region = points[:, level_indices(levels)]
    whole, (upper, lower) = np.isfinite(region).all(axis=-1), endplates(region)
    spines, top, bottom = np.arange(len(region)), whole.argmax(axis=1), len(levels) - 1 - whole[:, ::-1].argmax(axis=1)
    angles = sign * np.angle(upper[spines, top] * lower[spines, bottom].conj(), deg=True)
    return [
        (angle, level_span(levels[first : last + 1]))
        if any_whole and last - first >= _SHORTEST_CURVE - 1
        else (None, "")
        for angle, first, last, any_whole in zip(angles.tolist(), top, bottom, whole.any(axis=1), strict=True)
    ]


def _cells(name: str, values: np.ndarray) -> list[list[Any]]:
    if values.dtype.kind == "U":
        return values.tolist()
    known = np.nan_to_num(values).astype(int if name in _WHOLE_NUMBERS else float)
    return np.where(np.isnan(values), np.array(None), known.astype(object)).tolist()
