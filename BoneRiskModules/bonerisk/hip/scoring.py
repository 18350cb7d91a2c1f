"""`hip score`: register each hip to a model's reference, and compare it with the library."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.grid import resample
from bonerisk.hip import pictures
from bonerisk.hip.aligning import align_femur, alignment_files, alignment_row, alignment_section, reference_files
from bonerisk.hip.columns import (
    ALIGN_COLUMNS,
    INDEX_COLUMNS,
    MEASURE_COLUMNS,
    NECK_COLUMNS,
    QUALITY_COLUMNS,
    UNIT_NAMES,
    filled,
    plainly,
)
from bonerisk.hip.densities import Hip
from bonerisk.hip.inputs import File, Files, gather, measure_scan, only
from bonerisk.hip.library import Library
from bonerisk.hip.maps import cleared, resemblance
from bonerisk.hip.measuring import measure_details, measure_notes, measure_outputs, measure_sections, side_ending
from bonerisk.hip.registration import Alignment
from bonerisk.hip.scorers import SimilarityScorer, feature_rows, traits_of
from bonerisk.hip.settings import HipScoreSettings
from bonerisk.hip.similarity import MEASURES, compare
from bonerisk.image import Image
from bonerisk.imaging.motions import moved
from bonerisk.io.settings import ReadSettings
from bonerisk.learning.finishing import finish_scoring
from bonerisk.learning.model import Model, load_model
from bonerisk.learning.scoring import covariate_values, score
from bonerisk.progress import Progress, silent
from bonerisk.report.blocks import Gallery, Section, Text
from bonerisk.study.outcome import Outcome
from bonerisk.study.overview import contact_sheet, note_blocks
from bonerisk.study.run import Results, Run, failures_of
from bonerisk.study.settings import StudySettings

# Another interpolation of the same scan differs from it by less than this share of what other people's do.
_SAME_SCAN = 0.15
_OTHER_COLUMNS = [column for column in (*MEASURE_COLUMNS, *ALIGN_COLUMNS) if column not in NECK_COLUMNS]
_COLUMNS = (*INDEX_COLUMNS, *NECK_COLUMNS, *plainly(*_OTHER_COLUMNS))


@dataclass(frozen=True, eq=False)
class _Compared:
    """A registered hip beside a library: its `features` for the model, its indices, and its resemblance map."""

    hip: Hip
    alignment: Alignment
    features: np.ndarray
    indices: dict[str, float]
    resemblance: Image


def score_files(
    images: Sequence[File] | None,
    model: File,
    cohort: File | None = None,
    files: Files | None = None,
    settings: HipScoreSettings | None = None,
    reading: ReadSettings | None = None,
    study: StudySettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Score each scan's femurs. `files` may name a `mask`, a `phantom`, `tissues` and a `start` for all."""
    settings, reading, path = settings or HipScoreSettings(), reading or ReadSettings(), Path(model).resolve()
    trained = open_model(path)
    table = gather(images, cohort, files, classes=settings.classes)
    covariate_values(trained, table.scans, settings)
    with Run("hip score", [*table.sources, path], [settings, reading], study, progress) as run:
        finished = run.each(
            partial(_score, model=path, settings=settings, reading=reading), table.scans, shared_files=[path]
        )
        done = [item for item in finished if not item.error]
        hips = [(item, row) for item in done for row in item.rows]
        scans = [replace(item.scan, fields={**item.scan.fields, "side": row["side"]}) for item, row in hips]
        scoring = score(
            trained, np.concatenate([item.array("features") for item in done]), scans, table.classes, settings
        )
        rows = [
            {**scored, **row, "notes": " ".join(item.notes)}
            for scored, (item, row) in zip(scoring.rows, hips, strict=True)
        ]
        alone = len(finished) == 1
        return finish_scoring(
            run,
            "Hip similarity score",
            replace(scoring, rows=rows),
            sections=done[0].sections if alone else contact_sheet(done, QUALITY_COLUMNS),
            notes=done[0].notes if alone else [note.text for note in note_blocks(done)],
            summary=done[0].details if alone else None,
            columns=filled(_COLUMNS, rows),
            failures=failures_of(finished),
            scans=table.scans,
        )


def _compare(hip: Hip, alignment: Alignment, model: Model) -> _Compared:
    """Compare a hip whose registration to the model's reference passed."""
    library, scorer = model.extras["library"], model.scorer
    assert isinstance(scorer, SimilarityScorer)
    values = library.reference.take(hip, alignment.matrix, library.unit)
    measures = compare(values[None], library.values, library.unit).values
    # A scan is never in its own library, and nor are that person's others.
    excluded = library.excluded(library.person[measures[0, 0] < _SAME_SCAN * np.median(measures[0, 0])])
    features = feature_rows([traits_of(hip.row, library.unit)], measures, excluded[None])

    indices = dict(zip(["neck_z", *(f"delta_{name}" for name in MEASURES)], scorer.inputs(features)[0], strict=True))
    for group, means in zip(("controls", "cases"), scorer.class_means(features)[:, 0], strict=True):
        indices |= {f"{name}_{group}": mean for name, mean in zip(MEASURES, means, strict=True)}
    weights = np.zeros(len(excluded))
    weights[scorer.members_] = np.where(scorer.is_case_, -1, 1) * scorer.weights_
    return _Compared(hip, alignment, features[0], indices, resemblance(library, values, weights * ~excluded))


def open_model(path: Path) -> Model:
    """The hip model in a file, as it is now."""
    return _opened(path, path.stat().st_mtime_ns if path.exists() else 0)


@lru_cache(maxsize=1)
def _opened(path: Path, _changed: int) -> Model:
    """Each process reads a library once, not once for each scan."""
    return load_model(path, "hip")


def _score(scan: Scan, progress: Progress, model: Path, settings: HipScoreSettings, reading: ReadSettings) -> Outcome:
    progress(0.1, "Finding the femurs")
    image, hips = measure_scan(scan, settings, reading)
    trained, start = open_model(model), scan.files.get("start")
    library = trained.extras["library"]
    reference, notes = library.reference.femur, measure_notes(image, hips)
    progress(0.5, "Registering and comparing")
    compared, failures = [], []
    for hip in [only(hips)] if start else hips:
        library.require_comparable(hip)
        alignment = align_femur(hip.femur, reference, start, settings)
        if alignment.passed:
            compared.append(_compare(hip, alignment, trained))
        else:
            failures.append(f"The {hip.femur.side} femur gets no score. {alignment.failure}")
    if not compared:
        raise InputError(" ".join(failures))

    region = library.reference.grid
    files = measure_outputs(image, hips) | reference_files(reference, region)
    for each in compared:
        femur, matrix, ending = each.hip.femur, each.alignment.matrix, side_ending(each.hip, hips)
        files |= alignment_files(femur, reference, matrix, region, ending)
        files[f"resemblance{ending}.nrrd"] = cleared(resample(moved(each.resemblance, matrix), femur.mask))
    first = compared[0]
    return Outcome(
        [{**each.indices, **each.hip.row, **alignment_row(each.alignment)} for each in compared],
        files,
        notes + failures,
        measure_details(hips),
        {"features": np.array([each.features for each in compared])},
        pictures.overlay_pictures(first.hip.femur, reference, first.alignment.matrix, thumbnail=True)[0],
        partial(_sections, compared, hips, library),
    )


def _sections(compared: Sequence[_Compared], hips: Sequence[Hip], library: Library) -> list[Section]:
    reference, region = library.reference.femur, library.reference.grid
    row = int(region.indices(reference.anatomy.neck)[1])
    maps = [
        pictures.map_picture(
            each.resemblance, region, f"{each.hip.femur.side.capitalize()} femur", UNIT_NAMES[library.unit], row
        )
        for each in compared
    ]
    key = Text(
        "Red is nearer to the library's cases, blue to its controls. It shows the score's grounds, and is no test."
    )
    return [
        Section("Where it resembles the fractured hips", [key, Gallery(maps, 300)]),
        *(alignment_section(each.hip.femur, reference, each.alignment.matrix) for each in compared),
        *measure_sections(hips),
    ]
