"""What each spine command does. Landmarks are small, so a whole cohort is read and reported at once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bonerisk.errors import InputError
from bonerisk.io.landmarks import LEVELS, Landmarks, parse_levels, write_landmarks
from bonerisk.io.landmarks.record import level_span
from bonerisk.io.records import Row
from bonerisk.progress import Progress, portion, silent
from bonerisk.report.blocks import Note, Section, Table
from bonerisk.spine import grading_report
from bonerisk.spine.batches import workers
from bonerisk.spine.columns import SHAPE_COLUMNS, VERTEBRA_COLUMNS
from bonerisk.spine.geometry import PLACES, heights
from bonerisk.spine.inputs import Failure, read_study, scan_of
from bonerisk.spine.morphometry import Morphometry, measure
from bonerisk.spine.readers import reader_agreement, reader_figures
from bonerisk.spine.settings import ConvertSettings, MorphometrySettings, ShapeScoreSettings, ShapeTrainSettings
from bonerisk.study.folder import folder_names
from bonerisk.study.overview import failure_list
from bonerisk.study.run import Results, Run
from bonerisk.study.settings import OutputSettings, StudySettings

Paths = Sequence[Path | str] | Path | str
_MOST_NAMED = 10


def measure_files(
    landmarks: Paths = (),
    cohort: Path | str | None = None,
    normals: Path | str | None = None,
    settings: MorphometrySettings | None = None,
    study: StudySettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Grade every vertebra. `normals` holds the landmarks of controls, for normal tables of one's own."""
    settings = settings or MorphometrySettings()
    progress(0, "Reading")
    inputs = read_study(landmarks, cohort, settings)
    controls = read_study(normals, None, settings) if normals else replace(inputs, annotations=(), sources=())
    with Run("spine measure", [*inputs.sources, *controls.sources], [settings], study, progress) as run:
        progress(0.3, "Measuring")
        with workers(study) as mapper:
            result = measure(inputs.annotations, settings, controls.annotations, mapper)
        failures, agreement = [*inputs.failures, *_faults(result)], reader_agreement(result)
        if not any(row.get(f"{place}_height") for row in result.rows for place in PLACES):
            raise InputError(f"No vertebra could be measured.\n{failure_list(failures)}")
        notes = [*result.notes, *_gap_notes(result), *([] if settings.levels else inputs.notes)]
        sections, subtitle = grading_report.grading_sections(result, agreement, notes), inputs.annotations[0].title
        files: dict[str, Sequence[Row]] = {"spines.csv": result.spine_rows, "agreement.csv": agreement}
        if len(inputs.annotations) > 1:
            files["descriptives.csv"], by_level = grading_report.level_descriptives(result)
            sections, subtitle = [*sections, by_level], f"{len(inputs.annotations):,} spines"
        return run.finish(
            "Vertebral morphometry",
            [*result.rows, *({"subject": subject, "error": error} for subject, error in inputs.failures)],
            sections,
            columns=VERTEBRA_COLUMNS,
            summary={"headline": result.headline, **_counts(result), "notes": notes},
            files={name: rows for name, rows in files.items() if rows},
            failures=failures,
            subtitle=subtitle,
        )


def train_model(
    cohort: Path | str,
    landmarks: Paths = (),
    settings: ShapeTrainSettings | None = None,
    study: StudySettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Validate and fit a shape score on a labelled cohort, and write its model.bonerisk."""
    from bonerisk.learning import finish_training
    from bonerisk.learning.sections import headline
    from bonerisk.spine import risk, risk_report

    settings = settings or ShapeTrainSettings()
    progress(0, "Reading")
    inputs = read_study(
        landmarks, cohort, settings, labelled=True, classes=settings.classes, covariates=settings.covariates
    )
    with Run("spine train", inputs.sources, [settings], study, progress) as run:
        with workers(study) as mapper:
            result = risk.train(inputs.annotations, inputs.classes, settings, portion(progress, 0.02, 0.95), mapper)
        model = result.training.model
        sections, files = [risk_report.shape_section(model)], result.shapes.tables(model)
        summary: dict[str, Any] = {"levels": model.extras["population"].levels}
        if result.comparison:
            files["leave_out.csv"] = summary["leave_out"] = result.comparison.rows
            areas = ", ".join(f"{row['alignment']} {row['auc_mean']:.2f}" for row in summary["leave_out"][:2])
            summary["headline"] = f"{headline(model.performance)} The paper's method, by leave-out: {areas}."
            files["leave_out_risks.csv"] = result.comparison.subject_rows
            sections.append(risk_report.comparison_section(result.comparison, summary["leave_out"]))
        if readers := reader_figures(result.training.rows, inputs.classes):
            summary["readers"] = readers
            sections.append(risk_report.reader_section(readers))
        return finish_training(
            run,
            "Vertebral shape model",
            result.training,
            sections=sections,
            notes=result.notes,
            summary=summary,
            files=files,
            columns=SHAPE_COLUMNS,
            failures=[*inputs.failures, *result.shapes.failures],
            scans=inputs.scans,
        )


def score_files(
    landmarks: Paths = (),
    model: Path | str | None = None,
    cohort: Path | str | None = None,
    settings: ShapeScoreSettings | None = None,
    study: StudySettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Score spines with a `model` file, by default the built-in one."""
    from bonerisk.learning import finish_scoring
    from bonerisk.spine import risk, risk_report

    settings, own = settings or ShapeScoreSettings(), risk.load_model(model) if model else None
    progress(0, "Reading")
    covariates = [c.name for c in own.covariates if c.name not in settings.given] if own else []
    classes = settings.classes or (own.classes if own else None)
    inputs = read_study(landmarks, cohort, settings, classes=classes, covariates=covariates)
    with Run("spine score", [*inputs.sources, *([Path(model)] if model else [])], [settings], study, progress) as run:
        with workers(study) as mapper:
            result = risk.score(inputs.annotations, own, settings, inputs.classes, mapper)
        return finish_scoring(
            run,
            "Vertebral shape score",
            result.scoring,
            sections=[risk_report.shape_section(result.scoring.model, result.shapes)],
            notes=result.notes,
            files=result.shapes.tables(result.scoring.model),
            columns=SHAPE_COLUMNS,
            failures=[*inputs.failures, *result.shapes.failures],
            scans=inputs.scans,
        )


def convert_files(
    landmarks: Paths,
    settings: ConvertSettings | None = None,
    study: OutputSettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Write the landmarks again: as one table or TPS file, or as a markups file for each spine."""
    settings = settings or ConvertSettings()
    inputs = read_study(landmarks, None, settings)
    spines = [item for item in inputs.annotations if item.levels and settings.subject in (None, item.subject)]
    if not spines:
        known = ", ".join(list(dict.fromkeys(item.subject for item in inputs.annotations if item.levels))[:_MOST_NAMED])
        raise InputError(f"There is no such spine. The first subjects with points are: {known or 'none'}.")
    notes = [] if settings.levels else inputs.notes
    if settings.levels:
        spines = [item.at(parse_levels(settings.levels)) for item in spines]
    if settings.to in ("csv", "tps"):
        names, groups = ["landmarks"], [spines]
    else:
        names, groups = folder_names([*map(scan_of, spines)]), [[s] for s in spines]
    with Run("spine convert", inputs.sources, [settings], study, progress) as run:
        files = {f"{name}.{settings.to}": group for name, group in zip(names, groups, strict=True)}
        rows = [_listing(item, name) for name, group in files.items() for item in group]
        unread = [(item.title, text) for item in spines for text in dict.fromkeys(item.problems.values())]
        headline = f"Wrote the landmarks of {len(spines):,} spine{'s' * (len(spines) != 1)}."
        return run.finish(
            "Converted landmarks",
            rows,
            [Section("Files", [*map(Note, ["Coordinates were not checked.", *notes]), Table(rows)])],
            summary={"headline": headline, "notes": notes},
            files={
                name: partial(write_landmarks, annotations=group, frame=settings.frame) for name, group in files.items()
            },
            failures=[*inputs.failures, *unread],
        )


def _listing(item: Landmarks, file: str) -> Row:
    return {"subject": item.subject, **item.fields, "landmarks": file}


def _faults(result: Morphometry) -> list[Failure]:
    """Wrong points, and spines without one height. A vertebra that only lacks points gets a note instead."""
    spines, failures = result.spines, []
    measured = np.isfinite(heights(spines.points)).any(axis=(1, 2))
    for spine, item in enumerate(spines.annotations):
        asked = [level for level in item.levels if level in result.levels]
        gaps = () if measured[spine] else (spines.problem(spine, level) for level in asked)
        failures += [(item.title, text) for text in dict.fromkeys([*spines.faults[spine].values(), *gaps])]
        if not (asked or spines.faults[spine]):
            failures.append((item.title, f"It has no vertebra of {level_span(result.levels)}."))
    return failures


def _gap_notes(result: Morphometry) -> list[str]:
    spines, gaps = result.spines, []
    for spine, index in np.argwhere(np.isnan(result.values["grade"]) & np.isin(LEVELS, result.levels)).tolist():
        item, level = spines.annotations[spine], LEVELS[index]
        if level in item.levels and level not in spines.faults[spine]:
            gaps.append((item.title, spines.problem(spine, level)))
    return [f"Not graded, for want of points:\n{failure_list(gaps, _MOST_NAMED)}"] if gaps else []


def _counts(result: Morphometry) -> dict[str, int]:
    verdicts = [row.get("fractured") for row in result.rows]
    return {
        "spines": len(result.spines.annotations),
        "vertebrae": len(verdicts),
        "judged": len(verdicts) - verdicts.count(None),
        "fractures": verdicts.count(1),
    }
