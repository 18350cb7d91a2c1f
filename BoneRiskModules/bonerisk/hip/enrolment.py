"""From a labelled cohort to a library: choose the reference, and register every scan to it.

Worker processes import this file, so it does without scikit-learn.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bonerisk.cohort import IDENTIFYING_COLUMNS, Scan
from bonerisk.errors import InputError
from bonerisk.hip.aligning import align_femur, alignment_row
from bonerisk.hip.columns import UNIT_NAMES
from bonerisk.hip.inputs import OWN_SETTINGS, measure_scan, only
from bonerisk.hip.library import Library, Reference
from bonerisk.hip.measuring import measure_notes
from bonerisk.hip.pictures import overlay_pictures
from bonerisk.hip.settings import HipSettings, HipTrainSettings, RegistrationSettings
from bonerisk.io.settings import PER_SCAN, ReadSettings
from bonerisk.io.transforms import transform_text
from bonerisk.memory import require_memory
from bonerisk.progress import Progress
from bonerisk.study.outcome import Finished, Outcome
from bonerisk.study.overview import failure_list
from bonerisk.study.run import Run
from bonerisk.study.writer import digest

_MOST_REFERENCE_TRIES = 10
# From a head of this size, nearly every adult's femur is within the scales that a registration allows.
_USUAL_RADIUS_MM = (21.5, 26.5)
# The cells of a row that name or change its registration. A blank one does neither.
_BEARING = (*IDENTIFYING_COLUMNS, *OWN_SETTINGS, *PER_SCAN)
# For each voxel of each scan: its value, its bin, and the model file's copies.
_BYTES_A_VOXEL = 7


def choose_reference(
    scans: Sequence[Scan], settings: HipTrainSettings, reading: ReadSettings
) -> tuple[Scan, Reference]:
    """The first whole femur of a usual size in the table, so that adding rows changes nothing. Labels play no part."""
    candidates = [scan for scan in scans if settings.reference in (None, scan.subject)]
    if not candidates:
        raise InputError(f"The cohort has no subject {settings.reference} to be the reference.")
    whole, failures = [], []
    for scan in candidates[:_MOST_REFERENCE_TRIES]:
        try:
            femur = only(measure_scan(scan, settings.measuring, reading)[1]).femur
        except InputError as error:
            failures.append((scan.title, str(error)))
            continue
        if not femur.is_whole:
            failures.append((scan.title, "Its femur ends within the lesser trochanter."))
        elif _USUAL_RADIUS_MM[0] < femur.anatomy.radius < _USUAL_RADIUS_MM[1]:
            return scan, Reference.of(femur, settings.library_voxel)
        else:
            whole.append((scan, femur))
    if not whole:
        raise InputError("No scan could serve as the reference. Name one with --reference.\n" + failure_list(failures))
    scan, femur = whole[0]
    return scan, Reference.of(femur, settings.library_voxel)


def register_all(
    run: Run,
    scans: Sequence[Scan],
    reference: Reference,
    settings: HipSettings,
    reading: ReadSettings,
    progress: Progress,
) -> list[Finished]:
    """Register the scans that the run's folder does not hold yet. Labels and covariates change no registration."""
    key = [settings.as_dict(), reading.as_dict(), reference.step, digest(reference.affine, reference.landmarks)]
    work = partial(_register, reference=reference, settings=settings, reading=reading)
    return run.each(work, scans, progress=progress, key=key, fields=_BEARING)


def library_of(done: Sequence[Finished], reference: Reference, chosen: Scan) -> Library:
    """The registered scans as one library, if their values can be compared. `chosen` gave the reference."""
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
    require_memory(_BYTES_A_VOXEL * shape[0] * shape[1], "The library", "Raise --library-voxel")
    values = np.empty(shape, np.int16)
    for row, item in zip(values, done, strict=True):
        row[:] = item.array("values")
    person = np.unique([item.scan.subject for item in done], return_inverse=True)[1]
    own_row = next((row for row, item in enumerate(done) if item.scan is chosen), -1)
    return Library(reference, values, person, own_row, unit, next(iter(voltages), None))


def _register(
    scan: Scan, _progress: Progress, reference: Reference, settings: HipSettings, reading: ReadSettings
) -> Outcome:
    image, hips = measure_scan(scan, settings, reading)
    hip, fixed = only(hips), reference.femur
    alignment = align_femur(hip.femur, fixed, scan.files.get("start"), RegistrationSettings(seed=settings.seed))
    if not alignment.passed:
        raise InputError(alignment.failure)
    return Outcome(
        [{**hip.row, **alignment_row(alignment)}],
        {"transform.tfm": transform_text(alignment.matrix)},
        measure_notes(image, hips),
        {"kvp": image.acquisition.get("kvp")},
        {"values": reference.take(hip, alignment.matrix, hip.unit)},
        overlay_pictures(hip.femur, fixed, alignment.matrix, thumbnail=True)[0],
    )
