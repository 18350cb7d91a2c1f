"""`hip train`: build a library from a labelled cohort, validate it, and map where the classes differ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bonerisk.cohort import IDENTIFYING_COLUMNS, Scan
from bonerisk.errors import InputError
from bonerisk.hip import outputs, pictures
from bonerisk.hip.apparent import apparent_figures
from bonerisk.hip.columns import INDEX_COLUMNS, MEASURE_COLUMNS, QUALITY_COLUMNS, plainly
from bonerisk.hip.combiners import COMBINERS
from bonerisk.hip.commands import align_femur
from bonerisk.hip.findings import PATIENT_DATA, apparent_section, map_files, map_section, map_summary
from bonerisk.hip.inputs import FILES, OWN_SETTINGS, File, measure_scan, only
from bonerisk.hip.library import UNIT_NAMES, Library, Reference
from bonerisk.hip.maps import group_maps
from bonerisk.hip.scorers import SimilarityScorer, feature_rows, traits_of
from bonerisk.hip.settings import HipSettings, HipTrainSettings, RegistrationSettings
from bonerisk.hip.similarity import MEASURES, compare
from bonerisk.io import read_cohort
from bonerisk.io.settings import PER_SCAN, ReadSettings
from bonerisk.io.transforms import transform_text
from bonerisk.learning.finishing import finish_training
from bonerisk.learning.training import Training, check_trainable, train
from bonerisk.memory import require_memory
from bonerisk.progress import Progress, portion, silent
from bonerisk.settings import describe
from bonerisk.study.folder import digest
from bonerisk.study.outcome import Finished, Outcome
from bonerisk.study.overview import contact_sheet, failure_list, note_blocks
from bonerisk.study.run import Results, Run, failures_of
from bonerisk.study.settings import StudySettings

_METHOD_NAMES = {"sad": "SAD", "scv": "SCV", "mi": "MI", "lda": "LDA", "tree": "tree"}
_MOST_REFERENCE_TRIES = 10
# From a head of this size, nearly every adult's femur is within the scales that a registration allows.
_USUAL_RADIUS_MM = (21.5, 26.5)
# The cells of a row that name or change its registration.
_BEARING = (*IDENTIFYING_COLUMNS, *OWN_SETTINGS, *PER_SCAN)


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
    measuring = HipSettings(**{field.name: getattr(settings, field.name) for field in describe(HipSettings)})
    with Run("hip train", [*table.sources, *shared.values()], [settings, reading], study, progress) as run:
        progress(0, "Finding the reference")
        chosen, reference = _choose_reference(scans, settings, measuring, reading)
        # Labels, combiners and folds change no registration.
        key = [
            measuring.as_dict(),
            reading.as_dict(),
            settings.library_voxel,
            digest(reference.affine, reference.landmarks),
        ]
        work = partial(_register, reference=reference, settings=measuring, reading=reading)
        bare = [replace(scan, fields={k: v for k, v in scan.fields.items() if k in _BEARING}) for scan in scans]
        registered = run.each(work, bare, progress=portion(progress, 0.02, 0.7), key=key)
        finished = [replace(item, scan=scan) for item, scan in zip(registered, scans, strict=True)]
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
    library = _library(reference, chosen, done)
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
        columns=[*INDEX_COLUMNS, *plainly(*MEASURE_COLUMNS[:3], *QUALITY_COLUMNS)],
        failures=failures_of(finished),
        scans=[item.scan for item in finished],
    )


def _choose_reference(
    scans: Sequence[Scan], settings: HipTrainSettings, measuring: HipSettings, reading: ReadSettings
) -> tuple[Scan, Reference]:
    """The first whole femur of a usual size in the table, so that adding rows changes nothing. Labels play no part."""
    candidates = [scan for scan in scans if settings.reference in (None, scan.subject)]
    if not candidates:
        raise InputError(f"The cohort has no subject {settings.reference} to be the reference.")
    whole, failures = [], []
    for scan in candidates[:_MOST_REFERENCE_TRIES]:
        try:
            femur = only(measure_scan(scan, measuring, reading)[1]).femur
        except InputError as error:
            failures.append((scan.title, str(error)))
            continue
        if not femur.anatomy.is_whole:
            failures.append((scan.title, "Its femur ends within the lesser trochanter."))
        elif _USUAL_RADIUS_MM[0] < femur.anatomy.radius < _USUAL_RADIUS_MM[1]:
            return scan, Reference.of(femur, settings.library_voxel)
        else:
            whole.append((scan, femur))
    if not whole:
        raise InputError("No scan could serve as the reference. Name one with --reference.\n" + failure_list(failures))
    return whole[0][0], Reference.of(whole[0][1], settings.library_voxel)


def _register(
    scan: Scan, _progress: Progress, reference: Reference, settings: HipSettings, reading: ReadSettings
) -> Outcome:
    image, hips = measure_scan(scan, settings, reading)
    hip, fixed = only(hips), reference.femur
    alignment = align_femur(hip.femur, fixed, scan.files.get("start"), RegistrationSettings(seed=settings.seed))
    if not alignment.passed:
        raise InputError(outputs.failure(alignment))
    return Outcome(
        [{**hip.row, **outputs.alignment_row(alignment)}],
        {"transform.tfm": transform_text(alignment.matrix)},
        outputs.measure_notes(image, hips),
        {"kvp": image.acquisition.get("kvp")},
        {"values": reference.take(hip, alignment.matrix, hip.unit)},
        pictures.overlay_pictures(hip.femur, fixed, alignment.matrix, 1, 220)[0],
    )


def _require_enough(finished: Sequence[Finished], classes: Sequence[str], settings: HipTrainSettings) -> None:
    try:
        check_trainable([item.scan for item in finished if not item.error], classes, settings)
    except InputError as error:
        raise InputError(f"{error} These scans were of no use:\n{failure_list(failures_of(finished))}") from None


def _library(reference: Reference, chosen: Scan, done: Sequence[Finished]) -> Library:
    units = {item.rows[0]["unit"]: item.scan.title for item in done}
    if len(units) > 1:
        examples = ", ".join(f"{title} is in {UNIT_NAMES[unit]}" for unit, title in units.items())
        is_unconfirmed = set(units) == {"hu", "grey"}
        remedy = "If all are in HU, give --unit hu" if is_unconfirmed else "Calibrate all scans alike, or none"
        raise InputError(f"Units are never mixed in one library: {examples}. {remedy}.")
    (unit,) = units
    voltages = set() if unit.startswith("mg") else {item.details["kvp"] for item in done} - {None}
    if len(voltages) > 1:
        listed = " and ".join(f"{kvp:g}" for kvp in sorted(voltages))
        raise InputError(f"The scans were taken at {listed} kVp, so their HU cannot be compared. Calibrate them.")
    shape = (len(done), int(reference.region.sum()))
    # The values, their bins, and the model file's copy.
    require_memory(7 * shape[0] * shape[1], "The library", "Raise --library-voxel")
    values = np.empty(shape, np.int16)
    for row, item in zip(values, done, strict=True):
        row[:] = item.array("values")
    person = np.unique([item.scan.subject for item in done], return_inverse=True)[1]
    own_row = next((row for row, item in enumerate(done) if item.scan is chosen), -1)
    return Library(reference, values, person, own_row, unit, next(iter(voltages), None))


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
    names = {"neck": "neck BMD" if library.unit.startswith("mg") else "neck HU", **_METHOD_NAMES}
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
