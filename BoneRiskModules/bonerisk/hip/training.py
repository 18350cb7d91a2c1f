"""`hip train`: build a library from a labelled cohort, validate it, and map where the classes differ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.hip.apparent import apparent_figures
from bonerisk.hip.columns import INDEX_COLUMNS, NECK_COLUMNS, QUALITY_COLUMNS, filled, plainly
from bonerisk.hip.combiners import COMBINERS
from bonerisk.hip.enrolment import choose_reference, library_of, register_all
from bonerisk.hip.findings import PATIENT_DATA, apparent_section, map_files, map_section, map_summary
from bonerisk.hip.inputs import FILES, File
from bonerisk.hip.library import Library, Reference
from bonerisk.hip.maps import group_maps
from bonerisk.hip.scorers import SimilarityScorer, feature_rows, traits_of
from bonerisk.hip.settings import HipTrainSettings
from bonerisk.hip.similarity import MEASURES, compare
from bonerisk.io import read_cohort
from bonerisk.io.settings import ReadSettings
from bonerisk.learning.finishing import finish_training
from bonerisk.learning.training import Training, check_trainable, train
from bonerisk.progress import Progress, portion, silent
from bonerisk.study.outcome import Finished
from bonerisk.study.overview import contact_sheet, failure_list, note_blocks
from bonerisk.study.run import Results, Run, failures_of
from bonerisk.study.settings import StudySettings

_METHOD_NAMES = {"sad": "SAD", "scv": "SCV", "mi": "MI", "lda": "LDA", "tree": "tree"}
_UNCALIBRATED_NECK = {"hu": "neck HU", "grey": "neck mean"}


def train_model(
    cohort: File,
    phantom: File | None = None,
    settings: HipTrainSettings | None = None,
    reading: ReadSettings | None = None,
    study: StudySettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Register a labelled cohort to one of its scans, and train and validate the score.

    Run again into the same folder, it registers only the rows that are new or changed.
    """
    settings, reading = settings or HipTrainSettings(), reading or ReadSettings()
    table = read_cohort(
        cohort, optional_files=FILES, labelled=True, classes=settings.classes, covariates=settings.covariates
    )
    check_trainable(table.scans, table.classes, settings)
    shared = {"phantom": Path(phantom)} if phantom else {}
    scans = [replace(scan, files=shared | dict(scan.files)) for scan in table.scans]
    with Run("hip train", [*table.sources, *shared.values()], [settings, reading], study, progress) as run:
        progress(0, "Finding the reference")
        chosen, reference = choose_reference(scans, settings, reading)
        finished = register_all(run, scans, reference, settings.measuring, reading, portion(progress, 0.02, 0.7))
        _require_enough(finished, table.classes, settings)
        return _finish(run, finished, table.classes, reference, chosen, settings)


def _finish(
    run: Run,
    finished: Sequence[Finished],
    classes: Sequence[str],
    reference: Reference,
    chosen: Scan,
    settings: HipTrainSettings,
) -> Results:
    done = [item for item in finished if not item.error]
    library = library_of(done, reference, chosen)
    comparison = compare(library.values, None, library.unit, portion(run.progress, 0.7, 0.8))
    features = _features(library, done, comparison.values)
    training = _train(features, done, classes, library, settings, portion(run.progress, 0.8, 0.9))

    labels = np.array([classes.index(item.scan.fields["label"]) for item in done])
    # Like the score, the maps set the highest class against the lowest.
    rows = np.flatnonzero(np.isin(labels, [0, len(classes) - 1]))
    is_case, testing = labels[rows] > 0, portion(run.progress, 0.9, 0.95)
    maps = group_maps(library, rows, is_case, settings.map_permutations, settings.map_focal, settings.seed, testing)
    files = map_files(maps, reference)
    files |= {f"pairwise_{name}.csv": _matrix(done, comparison.values[:, i]) for i, name in enumerate(MEASURES)}
    sections = [map_section(library, maps, settings.map_focal)]
    summary = {"reference": chosen.title, "unit": library.unit, "scv_floored": comparison.floored, **map_summary(maps)}
    if settings.apparent:
        apparent = apparent_figures(features[rows], is_case.astype(int), library.person[rows], settings.seed)
        files["apparent.csv"] = summary["apparent"] = apparent
        sections.append(apparent_section(apparent))
    # The reference's perfect fit is no outlier worth a look.
    sheet = contact_sheet([replace(item, rows=()) if item.scan is chosen else item for item in done], QUALITY_COLUMNS)
    return finish_training(
        run,
        "Hip similarity model",
        training,
        sections=[*sections, *sheet],
        notes=[PATIENT_DATA, *(note.text for note in note_blocks(done))],
        summary=summary,
        files=files,
        columns=[*INDEX_COLUMNS, *plainly(*filled(NECK_COLUMNS, training.rows), *QUALITY_COLUMNS)],
        failures=failures_of(finished),
        scans=[item.scan for item in finished],
    )


def _require_enough(finished: Sequence[Finished], classes: Sequence[str], settings: HipTrainSettings) -> None:
    try:
        check_trainable([item.scan for item in finished if not item.error], classes, settings)
    except InputError as error:
        raise InputError(f"{error} These scans were of no use:\n{failure_list(failures_of(finished))}") from None


def _features(library: Library, done: Sequence[Finished], measures: np.ndarray) -> np.ndarray:
    traits = [traits_of(item.rows[0], library.unit) for item in done]
    excluded = np.array([library.excluded(person) for person in library.person])
    return feature_rows(traits, measures, excluded, np.arange(len(done)))


def _train(
    features: np.ndarray,
    done: Sequence[Finished],
    classes: Sequence[str],
    library: Library,
    settings: HipTrainSettings,
    progress: Progress,
) -> Training:
    """Validate the chosen score beside all others, and give each row its out-of-fold indices and its measures."""
    names = {"neck": _UNCALIBRATED_NECK.get(library.unit, "neck BMD"), **_METHOD_NAMES}
    scorers = {name: SimilarityScorer(method, settings.weighting) for method, name in names.items()}
    scorer = scorers.pop(names[settings.combiner])
    # The model keeps its settings, and must hold no name.
    anonymous = replace(settings, reference=None)
    scans = [item.scan for item in done]
    training = train(
        scorer, features, scans, classes, anonymous, rivals=scorers, extras={"library": library}, progress=progress
    )

    def completed(scored: Mapping[str, Any], item: Finished) -> dict[str, Any]:
        row = dict(scored)
        own = row.get("score_image", row["score"])
        scores = {method: row.pop(f"score_{name}", own) for method, name in names.items()}
        indices = {"neck_z": -scores["neck"], **{f"delta_{measure}": -scores[measure] for measure in MEASURES}}
        indices |= {f"score_{method}": scores[method] for method in COMBINERS}
        return row | indices | dict(item.rows[0]) | {"notes": " ".join(item.notes)}

    return replace(training, rows=[completed(*pair) for pair in zip(training.rows, done, strict=True)])


def _matrix(done: Sequence[Finished], values: np.ndarray) -> list[dict[str, Any]]:
    """Columns are numbered like the rows, since two scans may share a subject."""
    return [
        {"number": number, "subject": item.scan.title, **{str(n): value for n, value in enumerate(row, 1)}}
        for number, (item, row) in enumerate(zip(done, values.round(6).tolist(), strict=True), 1)
    ]
