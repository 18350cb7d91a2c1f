"""Gathering a study's landmarks from its files, and joining them to its cohort table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bonerisk.cohort import Scan
from bonerisk.errors import BoneRiskError, InputError
from bonerisk.io.cohorts import read_cohort
from bonerisk.io.landmarks import LANDMARK_SUFFIXES, Landmarks, read_landmarks
from bonerisk.io.landmarks.record import ANNOTATION_COLUMNS
from bonerisk.io.names import extension, subject_names
from bonerisk.memory import require_memory
from bonerisk.spine.settings import LandmarkSettings
from bonerisk.study.overview import failure_list

Failure = tuple[str, str]
_UNMATCHED = "No landmarks have this subject. Check that both tables spell it alike."
_BYTES_A_SPINE = 60_000


@dataclass(frozen=True)
class Study:
    """Annotations with their cohort cells among their `fields`, and who has none, with the reason.

    `scans` lists both kinds, in the cohort table's order.
    """

    annotations: Sequence[Landmarks]
    classes: tuple[str, ...] = ()
    sources: Sequence[Path] = ()
    failures: Sequence[Failure] = ()
    scans: Sequence[Scan] = ()

    @property
    def notes(self) -> list[str]:
        others = sorted({level.upper() for item in self.annotations for level in item.other_levels})
        return [f"Left out, as beyond T1 to L5: {', '.join(others)}."] if others else []


def read_study(
    landmarks: Sequence[Path | str] | Path | str = (),
    cohort: Path | str | None = None,
    settings: LandmarkSettings | None = None,
    *,
    labelled: bool = False,
    classes: Sequence[str] | None = None,
    covariates: Sequence[str] = (),
) -> Study:
    """Read landmark files and folders of them.

    With a `cohort` table, only its subjects are kept, and a row may name its own file under `landmarks`.
    The keywords are those of `bonerisk.io.read_cohort`.
    """
    settings = settings or LandmarkSettings()
    named = [Path(path) for path in ([landmarks] if isinstance(landmarks, Path | str) else landmarks)]
    table = cohort and read_cohort(
        cohort, (), ("landmarks",), labelled=labelled, classes=classes, covariates=covariates
    )
    listed = [scan.files["landmarks"] for scan in table.scans if scan.files] if table else []
    files = list({file.resolve(): file for path in named for file in _files_in(path)}.values())
    if not files and not listed:
        raise InputError("Give a file of landmarks, or a cohort table that names each one in a column landmarks.")

    contents, errors = _read_files([*files, *listed], settings)
    annotations = _named_apart({path: contents[path] for path in files if path in contents})
    failures = [(path.name, errors[path]) for path in files if path in errors]
    scans = [*map(scan_of, annotations)]
    if table:
        annotations, unmatched, scans = _join(table.scans, annotations, contents, errors)
        failures += unmatched
    if not annotations:
        only = len(failures) == 1 and errors
        raise InputError(failures[0][1] if only else f"No landmarks could be used.\n{failure_list(failures)}")
    _refuse_repeats(annotations)
    require_memory(len(annotations) * _BYTES_A_SPINE, f"Analysing {len(annotations):,} spines", "Split the cohort")
    sources = [*(table.sources if table else ()), *files, *listed]
    return Study(annotations, table.classes if table else (), sources, failures, scans)


def scan_of(item: Landmarks) -> Scan:
    return Scan(item.subject, fields=item.fields)


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.iterdir())
        if extension(file) in LANDMARK_SUFFIXES and not file.name.startswith(".") and file.name != "summary.json"
    ]
    if not found:
        raise InputError(f"The folder {path} holds no .mrk.json, .fcsv or .tps file.")
    return found


def _read_files(
    paths: Sequence[Path], settings: LandmarkSettings
) -> tuple[dict[Path, list[Landmarks]], dict[Path, str]]:
    contents, errors = {}, {}
    for path in dict.fromkeys(paths):
        try:
            contents[path] = read_landmarks(path, settings.spacing, settings.levels)
        except BoneRiskError as error:
            errors[path] = str(error)
    return contents, errors


def _named_apart(contents: dict[Path, list[Landmarks]]) -> list[Landmarks]:
    """Spines that are named after their files get their folders' names too, where the files' names clash."""
    names = subject_names(list(contents)) if contents else []
    return [
        replace(item, subject=name) if len(items) == 1 and [item.subject] == subject_names([path]) else item
        for (path, items), name in zip(contents.items(), names, strict=True)
        for item in items
    ]


def _join(
    scans: Sequence[Scan], common: Sequence[Landmarks], contents: dict[Path, list[Landmarks]], errors: dict[Path, str]
) -> tuple[list[Landmarks], list[Failure], list[Scan]]:
    everybody, pools = _by_subject(common), {path: _by_subject(items) for path, items in contents.items()}
    joined, failures, listed = [], [], []
    for scan in scans:
        path = scan.files.get("landmarks")
        # A file of one person is that row's, whatever it calls them.
        pool = pools.get(path, {}) if path else everybody
        own = next(iter(pool.values())) if path and len(pool) == 1 else pool.get(scan.subject, [])
        matching = [
            replace(item, subject=scan.subject, fields={**scan.fields, **_stated(item, scan)})
            for item in own
            if _same_occasion(item, scan)
        ]
        joined += matching
        listed += [*map(scan_of, matching)] or [scan]
        if not matching:
            failures.append((scan.title, errors.get(path, _UNMATCHED) if path else _UNMATCHED))
    return joined, failures, listed


def _by_subject(annotations: Sequence[Landmarks]) -> dict[str, list[Landmarks]]:
    grouped: dict[str, list[Landmarks]] = {}
    for item in annotations:
        grouped.setdefault(item.subject, []).append(item)
    return grouped


def _same_occasion(item: Landmarks, scan: Scan) -> bool:
    pairs = ((item.fields.get(name), scan.fields.get(name)) for name in ("visit", "reader"))
    return all(own.casefold() == listed.casefold() for own, listed in pairs if own and listed)


def _stated(item: Landmarks, scan: Scan) -> dict[str, str]:
    """The annotation's own fields. Its sex gives way to the cohort's, which covariates are read from."""
    return {name: cell for name, cell in item.fields.items() if cell and not (name == "sex" and scan.fields.get(name))}


def _refuse_repeats(annotations: Sequence[Landmarks]) -> None:
    counts = Counter(
        (item.subject, *(item.fields.get(name, "") for name in ANNOTATION_COLUMNS)) for item in annotations
    )
    if repeated := [(key[0], f"{count} times") for key, count in counts.items() if count > 1]:
        raise InputError(
            f"Some spines are there more than once. Tell them apart by visit or reader.\n{failure_list(repeated)}"
        )
